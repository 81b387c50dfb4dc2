/* A step does the work of one node of the optimised graph. */
#ifndef PLAN_STEP_H
#define PLAN_STEP_H

#include "graph/op.h"
#include "plan/kernel.h"

enum space {
    SPACE_NONE,
    SPACE_CONSTANT, /* at `address` */
    SPACE_ARENA,
    SPACE_INPUT,  /* the plan's input `index` */
    SPACE_OUTPUT, /* the plan's output `index` */
    SPACE_DEVICE, /* a constant in the device's buffer `address` */
    /* Memory planning turns these two into the others. */
    SPACE_VALUE,  /* the value with id `index` */
    SPACE_SCRATCH /* the step's own temporary memory */
};

struct place {
    enum space space;
    bool is_shared;     /* a constant that outlives every plan */
    bool is_misaligned; /* a constant that is, until a launch takes it and gets a copy */
    union {
        size_t index;
        size_t length; /* of the whole constant, in bytes */
    };
    size_t offset; /* in bytes */
    const void *address;
};

struct device_kernel; /* the driver's own */

/* The items that run a device kernel, in groups that share local memory. An extent of 0 stands for 1. A group extends
 * along axis 0 alone. */
struct grid {
    size_t groups[3], group_size[3];
};

static inline size_t items_in_group(const struct grid *grid) {
    size_t items = 1;
    for (int axis = 0; axis < 3; axis++)
        items *= grid->group_size[axis] ? grid->group_size[axis] : 1;
    return items;
}

/* One kernel, spread over the threads or a device. A launch starts when the one before it has finished. */
struct launch {
    kernel_fn *kernel;
    const void *params;
    size_t params_size;
    size_t tasks;
    size_t thread_scratch_bytes;
    struct place operands[MAX_OPERANDS];
    /* In place of `kernel` and `tasks`. */
    const struct device_kernel *device_kernel;
    const struct grid *grid;
};

enum step_kind {
    STEP_KERNELS,
    STEP_VIEW,      /* the result is input 0's bytes: nothing to do, unless they must lie somewhere else */
    STEP_REFERENCE, /* the operator's reference runs */
    STEP_DYNAMIC    /* control flow or a data-dependent shape, which stands between plans */
};

/* Kernels cannot fail, so the executor first checks that an input's elements lie in [-extent, extent). */
struct index_guard {
    size_t input;
    int64_t extent; /* 0 if there is nothing to check */
    /* If the elements come in tuples, each member of which has an extent of its own. */
    const int64_t *member_extents;
    size_t tuple_length;
};

struct step {
    enum step_kind kind;
    const struct node *node;
    const char *kernel; /* its name for people; a string constant */
    struct LIST_OF(struct launch) launches;
    size_t scratch_bytes;
    /* Inputs of the result's size that the kernels may overwrite with it, if nothing needs them afterwards. */
    input_set overwritable;
    /* Operands whose rows may lie apart, because the lowering has asked for their strides. */
    input_set strided_inputs;
    bool has_strided_outputs;
    struct index_guard indices;
    struct rounding_model rounding;
    /* The next step does this one's work too, in the cache and to the same bits. The launches here run only for a
     * verifier, which so judges each of the two on its own. */
    bool is_absorbed;
    bool is_on_host; /* although the back end has a device: the step's operands are fetched, and its results sent */

    /* Settled by memory planning. */
    struct place *places; /* of the node's inputs, then of its outputs */
    struct place scratch;
};

#endif
