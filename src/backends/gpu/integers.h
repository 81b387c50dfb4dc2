/* Lowering quantised nodes to a device, where they give the reference's very bits. */
#ifndef BACKENDS_GPU_INTEGERS_H
#define BACKENDS_GPU_INTEGERS_H

#include "backends/common/node_shapes.h"
#include "backends/gpu/kernels/integer/codes_params.h"
#include "backends/gpu/lower.h"
#include "base/arithmetic.h"
#include "ops/quantized/integer_ops.h"
#include "ops/quantized/rescale.h"

bool gpu_lower_byte_conv(struct lowering *lowering);
bool gpu_lower_byte_matmul(struct lowering *lowering);
bool gpu_lower_byte_lstm(struct lowering *lowering);

bool gpu_lower_code_pool(struct lowering *lowering);
bool gpu_lower_code_reduce(struct lowering *lowering);
bool gpu_lower_code_resize(struct lowering *lowering);
bool gpu_lower_byte_softmax(struct lowering *lowering);

/* ---- Shared among them ---- */

/* Every device allows a group of so many. */
enum { CODE_GROUP_SIZE = 64 };

/* The elements that an item takes at a time. */
static inline size_t code_lanes(const struct lowering *lowering) {
    return limits_of(lowering)->is_cpu ? 16 : 4;
}

struct code_prelude {
    char text[256];
};

/* Defines LANES, GROUP_ITEMS and what exact.cl asks about the device. */
struct code_prelude code_prelude(const struct lowering *lowering, size_t lanes);
void define_in_prelude(struct code_prelude *prelude, const char *name, size_t value);

static inline struct grid code_groups(size_t count) {
    return (struct grid){{count}, {CODE_GROUP_SIZE}};
}

/* How many items of a group, a power of two, should share each of `results` sums of `terms`. */
int32_t parts_of_sum(const struct lowering *lowering, size_t results, size_t terms);

/* Whether the type is one of 8 or 16 bits, as the next two need. */
bool holds_codes(const struct type *type);
/* Of the stored integers as they are. */
struct code_format plain_format(const struct type *type);
/* With the type's first zero point, and the range that an activation leaves. That may be NULL. */
struct code_format quantized_format(const struct type *type, const struct unary_attrs *activation);

enum scaling_rule scaling_rule_of(enum rounding rounding);
/* False for a factor of 2^20 or more that is to be applied as a double. */
bool find_scaling_factor(const struct rescale *rescale, struct scaling_factor *factor);

/* False if the padding takes a place along an axis, counted in elements of x, out of an int's range. */
bool find_code_slides(const struct window_geometry *geometry, struct code_slide axes[SLIDE_AXES]);

/* Adds a loop outside the others, merging it with the last where the strides allow. False if there is no room. */
bool add_code_loop(struct code_loops *loops, int64_t extent, int64_t first_stride, int64_t second_stride);

#endif
