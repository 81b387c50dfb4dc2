/* Gives blocks of memory their offsets, so that those whose lifetimes do not overlap share the arena. */
#ifndef PLAN_BLOCKS_H
#define PLAN_BLOCKS_H

#include "plan/step.h"

/* Memory for one value, and for those that are views of it, lie within it or overwrite it. */
struct block {
    struct place place; /* SPACE_ARENA until it is found to lie elsewhere */
    size_t bytes;
    size_t first_step, last_step;
    const struct block *seen_by;
};

struct block_list LIST_OF(struct block *);

/* Places those in SPACE_ARENA, and uses the list up. False if `scratch` has run out of memory. */
MUST_USE bool blocks_place(struct block_list blocks, size_t step_count, struct arena *scratch, size_t *arena_bytes);

#endif
