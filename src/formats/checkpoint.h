/* A trainer's checkpoint. docs/checkpoints.md describes the bytes, which every later release must go on reading. */
#ifndef FORMATS_CHECKPOINT_H
#define FORMATS_CHECKPOINT_H

#include "base/file.h"
#include "base/memory.h"
#include "graph/type.h"

#include <assay/train.h>

/* The numbers are the file's. */
enum saved_kind { SAVED_FROZEN = 0, SAVED_TRAINED = 1, SAVED_STATISTIC = 2, SAVED_KIND_COUNT };

enum { MAX_SAVED_ROWS = 3 };

struct saved_weight {
    const char *name;
    enum saved_kind kind;
    assay_shape shape;
    /* Floats, which may be unaligned: the weight, then for a trained one the optimiser's rows. The rest are NULL. */
    const void *rows[MAX_SAVED_ROWS];
};

struct checkpoint {
    assay_optimizer optimizer;
    uint64_t batch; /* of all processes together */
    uint64_t seed;
    bool shuffles;
    uint64_t steps, position;
    double first_rate, rate; /* the learning rate as the options gave it, and as it is now */
    struct LIST_OF(struct saved_weight) weights;
};

/* Whole or not at all. */
MUST_USE assay_status checkpoint_write(const struct checkpoint *checkpoint, const char *path, struct arena *arena,
                                       assay_error *error);
/* The rows borrow from `file`. */
MUST_USE assay_status checkpoint_parse(struct bytes file, struct arena *arena, struct checkpoint *checkpoint,
                                       assay_error *error);

#endif
