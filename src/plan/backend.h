/* What a back end provides, and the means by which it turns a node into a step. */
#ifndef PLAN_BACKEND_H
#define PLAN_BACKEND_H

#include "base/file.h"
#include "base/map.h"
#include "passes/rewrite.h"
#include "plan/embedding.h"
#include "plan/step.h"

#include <pthread.h>

/* Weights in the form that kernels want, shared by all plans of a model. */
struct packed_weights {
    pthread_mutex_t lock; /* held while a plan is made */
    struct arena arena;
    struct map by_recipe, tables_by_content;
    size_t bytes;
    const struct mapping_list *files;    /* of the model: what has been packed need not stay in memory */
    struct buffer staging[MAX_OPERANDS]; /* for misaligned constants, while they are packed */
    struct device_holding *on_devices;
    struct map device_buffers; /* those, by what they were made from */
};

/* Lets go of bytes of the model's files that have been used up, if that is worth a call to the system. */
void weights_give_back(const struct packed_weights *weights, struct bytes source);

/* Like a builder, it remembers its first failure. */
struct lowering {
    const struct backend *backend;
    const struct node *node;
    struct step *step;
    struct arena *arena; /* the plan's */
    struct packed_weights *weights;
    struct thread_pool *pool;
    const struct place *stand_ins;      /* if set, where the node's inputs and then its outputs lie */
    const struct embedding *embeddings; /* the plan's */
    bool out_of_memory;
    struct device_holding **on_device; /* the plan's */
    assay_status device_status;        /* described in `error` */
    assay_error *error;
    const struct device_limits *limits; /* the device's, or lower */
    bool group_is_too_large;            /* for a kernel, so lower limits may help */
};

static inline bool lowering_has_failed(const struct lowering *lowering) {
    return lowering->out_of_memory || lowering->device_status != ASSAY_OK;
}

struct backend {
    const char *name;
    const char *isa;
    const struct pass *const *model_passes; /* run once, on a graph whose shapes may be open */
    const struct pass *const *plan_passes;  /* run for each set of input shapes */
    /* Names the step's kernel and adds its launches; or returns false, having done neither, to leave the node to the
     * reference. Not called for views, nor when all outputs are empty. May be NULL. */
    bool (*lower)(struct lowering *lowering);
    /* The float32 rate, in GFLOP/s, that the pool's threads can reach at most. May be NULL. */
    double (*measure_peak)(const struct backend *backend, struct thread_pool *pool);
    const void *kernels;
    /* Offered two steps of one launch each, of which the second alone reads the first one's result. Either changes the
     * second's launch to do the work of both, naming its kernel, or returns false. May be NULL. */
    bool (*absorb)(struct lowering *second, const struct launch *first);
    struct device *device; /* NULL if all runs on the host */
};

/* SPACE_NONE for an input that is left out. */
struct place lowering_input(const struct lowering *lowering, size_t index);
struct place lowering_output(const struct lowering *lowering, size_t index);
struct place lowering_scratch(struct lowering *lowering, size_t bytes);

/* The elements from one row of an operand to the next. To ask is to promise that any answer is honoured, for that input
 * or for all outputs; the node may then be lowered once more, with other answers. Other operands are dense. */
size_t lowering_input_stride(struct lowering *lowering, size_t index);
size_t lowering_output_stride(struct lowering *lowering, size_t index);

/* A copy of `data` that all plans of the model share, as do the weights derived from it. */
struct place lowering_share(struct lowering *lowering, const void *data, size_t bytes);

/* Adds a launch to the step. Its parameters are copied. */
void lowering_launch(struct lowering *lowering, struct launch launch);

/* The `bytes` that a launch writes to its operand 0, which is left empty here. If its other operands are constants, it
 * runs now, and once only for the whole model; otherwise it becomes part of the step. Its parameters are compared
 * by their bytes, and it gets no thread scratch. */
struct place lowering_derive(struct lowering *lowering, struct launch launch, size_t bytes);

/* A constant that the back end has made, in the plan's arena as a rule. It holds no size_t, whose width a compiled
 * model's target may not share. */
static inline struct place place_of_table(const void *address, size_t bytes) {
    return (struct place){.space = SPACE_CONSTANT, .address = address, .length = bytes};
}

/* For an operand that its kernel takes as bytes. A misaligned constant is then read where it lies, and not copied. */
static inline struct place place_as_bytes(struct place place) {
    place.is_misaligned = false;
    return place;
}

static inline struct place place_at(struct place place, size_t bytes) {
    place.offset += bytes;
    return place;
}

#endif
