#include "formats/tflite/hybrid.h"

#include "formats/tflite/operands.h"

#include <float.h>

/* Never zero, since it divides. */
static struct value *step_of(struct builder *builder, struct value *span, double step_count) {
    return compose_with_scalar(builder, BINARY_MAX, compose_with_scalar(builder, BINARY_DIV, span, step_count),
                               FLT_MIN);
}

static struct value *count_steps(struct builder *builder, struct value *x, struct value *step) {
    return compose_unary(builder, UNARY_ROUND, compose_binary(builder, BINARY_DIV, x, step));
}

struct value *tflite_round_to_8_bits(struct builder *builder, struct value *x, size_t axis_count, bool is_asymmetric) {
    static const int64_t LAST_AXES[ASSAY_MAX_RANK] = {-1, -2, -3};
    struct value *axes = builder_integers(builder, LAST_AXES, axis_count);
    if (!is_asymmetric) {
        struct value *reach = compose_reduce(builder, REDUCE_MAX, compose_unary(builder, UNARY_ABS, x), axes);
        struct value *step = step_of(builder, reach, INT8_MAX);
        return compose_binary(builder, BINARY_MUL, count_steps(builder, x, step), step);
    }
    struct value *low = compose_with_scalar(builder, BINARY_MIN, compose_reduce(builder, REDUCE_MIN, x, axes), 0);
    struct value *high = compose_with_scalar(builder, BINARY_MAX, compose_reduce(builder, REDUCE_MAX, x, axes), 0);
    struct value *step = step_of(builder, compose_binary(builder, BINARY_SUB, high, low), UINT8_MAX);
    struct value *highest = compose_with_scalar(builder, BINARY_ADD, count_steps(builder, low, step), UINT8_MAX);
    struct value *steps = compose_binary(builder, BINARY_MIN, count_steps(builder, x, step), highest);
    return compose_binary(builder, BINARY_MUL, steps, step);
}
