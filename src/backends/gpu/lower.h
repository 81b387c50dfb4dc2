/* Launching a device kernel for a node. Nothing here or in kernels/ knows the driver. */
#ifndef BACKENDS_GPU_LOWER_H
#define BACKENDS_GPU_LOWER_H

#include "backends/common/widened.h"
#include "ops/rules.h"
#include "plan/backend.h"
#include "plan/device.h"

/* So that kernels can index with int, with room to spare for a tile that overhangs. */
enum { MAX_DEVICE_ELEMENTS = 1 << 30 };
/* Of a recurrent cell. Each has launches of its own in the plan. */
enum { MOST_TIME_STEPS = 1 << 14 };

/* Lowers the nodes of one operator, as a back end's `lower` does. No tensor of such a node has more than
 * MAX_DEVICE_ELEMENTS. Where it returns false the next row is tried, and at last the CPU. */
struct gpu_lowering {
    const struct op *op; /* NULL ends a table */
    bool (*lower)(struct lowering *lowering);
};

extern const struct gpu_lowering GPU_PRODUCTS[], GPU_ELEMENTWISE[], GPU_MOVEMENT[], GPU_REDUCTIONS[], GPU_INTEGERS[],
    GPU_TRAINING[];
extern const struct widening GPU_WIDENING;

/* Each distinct text costs a compilation, so whatever follows from shapes belongs in the parameters. */
struct gpu_launch {
    const char *file;    /* below kernels/; it may include others from there and ops/kinds.h, and gets each once */
    const char *prelude; /* or NULL: text before the file's, such as macros that choose a type or a tile */
    const char *entry;
    const void *params; /* of four-byte members alone, so that host and device lay them out alike */
    size_t params_size;
    struct grid grid;
    struct place operands[MAX_OPERANDS];
};

/* Adds a launch to the step, and sends its constants to the device unless they are there. Nothing given is kept. */
void gpu_launch(struct lowering *lowering, struct gpu_launch launch);

/* As lowering_derive: the `bytes` that the launch writes to its operand 0, which is left empty here. If the others are
 * constants, it runs now and they do not stay on the device. */
struct place gpu_derive(struct lowering *lowering, struct gpu_launch launch, size_t bytes);

static inline const struct device_limits *limits_of(const struct lowering *lowering) {
    return lowering->limits;
}

/* At least `items` along the first axis, in groups of a size that depends on the device alone. */
struct grid flat_grid(const struct lowering *lowering, size_t items);

#endif
