/* All that decides a case: making one from it, and shrinking it. */
#ifndef PROBE_SCRIPT_H
#define PROBE_SCRIPT_H

#include "formats/import.h"
#include "probe/choices.h"

enum { MAX_LAYERS = 9, MAX_BLANKS = 48 };

/* A run of the case's data, counted over all its tensors, that is left as zeros. */
struct blank {
    size_t first, end;
};

enum { MAX_HINTS = 128 };

/* Each layer has a record of its own, so that dropping or changing one leaves the others' meaning alone. */
struct script {
    bool allows[MAX_HINTS]; /* by entry of the table of hints */
    bool is_ordinary;
    struct record outline;
    size_t layer_count;
    struct record layers[MAX_LAYERS];
    size_t blank_count;
    struct blank blanks[MAX_BLANKS];
};

struct tensor_pointers LIST_OF(const assay_tensor *);

/* What comes with the model. */
struct generated {
    struct script script; /* makes it again */
    struct tensor_pointers inputs;
    size_t node_count, element_count, threads;
    bool has_recipes;
    assay_rounding rounding;
};

/* Draws a case, unless `random` is NULL and the script's records decide. Those may lead to no node at all, which gives
 * ASSAY_BAD_MODEL. */
MUST_USE assay_status script_generate(const struct script *script, struct random *random, struct imported_model *model,
                                      struct generated *generated, assay_error *error);

struct shrinker {
    const struct generated *best;
    /* Makes the case, and makes that the best if it is simpler and still fails. */
    bool (*attempt)(struct shrinker *shrinker, const struct script *script);
    size_t trials_left;
};

bool is_simpler(const struct generated *a, const struct generated *b);
void shrink(struct shrinker *shrinker);

#endif
