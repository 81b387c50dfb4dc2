#include "backends/cpu/lower.h"

/* Below this cost, handing a task to another core takes longer than doing it. */
enum { SMALLEST_TASK = 4096, TASKS_PER_THREAD = 8 };
/* A run can be stopped only between tasks. This is a tenth of a second or so. */
enum { LARGEST_TASK = 1 << 28 };

size_t most_items_per_task(size_t item_cost) {
    return max_size(LARGEST_TASK / max_size(item_cost, 1), 1);
}

bool is_too_long_for_a_task(double cost) {
    return cost > 4.0 * LARGEST_TASK;
}

size_t items_per_task(const struct lowering *lowering, size_t items, size_t item_cost) {
    size_t threads = pool_size(lowering->pool);
    size_t even_share = threads == 1 ? items : divide_up(items, threads * TASKS_PER_THREAD);
    even_share = min_size(even_share, most_items_per_task(item_cost));
    return max_size(min_size(items, max_size(even_share, divide_up(SMALLEST_TASK, max_size(item_cost, 1)))), 1);
}

bool find_function(const struct unary_attrs *attrs, struct function *function) {
    static const enum function_kind KINDS[UNARY_KIND_COUNT] = {
        [UNARY_CLIP] = FUNCTION_CLIP,
        [UNARY_LEAKY_RELU] = FUNCTION_LEAKY_RELU,
        [UNARY_HARD_SIGMOID] = FUNCTION_HARD_SIGMOID,
        [UNARY_HARD_SWISH] = FUNCTION_HARD_SWISH,
        [UNARY_SIGMOID] = FUNCTION_SIGMOID,
        [UNARY_SILU] = FUNCTION_SILU,
        [UNARY_TANH] = FUNCTION_TANH,
        [UNARY_GELU] = FUNCTION_GELU,
        [UNARY_GELU_TANH] = FUNCTION_GELU_TANH,
        [UNARY_ELU] = FUNCTION_ELU,
        [UNARY_ERF] = FUNCTION_ERF,
        [UNARY_EXP] = FUNCTION_EXP,
        [UNARY_SQRT] = FUNCTION_SQRT,
        [UNARY_RECIPROCAL] = FUNCTION_RECIPROCAL,
        [UNARY_NEG] = FUNCTION_NEG,
        [UNARY_ABS] = FUNCTION_ABS,
        [UNARY_RSQRT] = FUNCTION_RSQRT,
        [UNARY_ROUND] = FUNCTION_ROUND,
        [UNARY_FLOOR] = FUNCTION_FLOOR,
        [UNARY_CEIL] = FUNCTION_CEIL,
        [UNARY_LOG] = FUNCTION_LOG,
        [UNARY_SOFTPLUS] = FUNCTION_SOFTPLUS,
        [UNARY_MISH] = FUNCTION_MISH,
        [UNARY_SIN] = FUNCTION_SIN,
        [UNARY_COS] = FUNCTION_COS,
    };
    *function = (struct function){KINDS[attrs->kind], attrs->alpha, attrs->beta};
    return function->kind != FUNCTION_IDENTITY || attrs->kind == UNARY_IDENTITY;
}

void nest_add(struct loop_nest *nest, size_t extent, ptrdiff_t stride0, ptrdiff_t stride1, ptrdiff_t stride2) {
    if (extent == 1)
        return;
    const ptrdiff_t strides[] = {stride0, stride1, stride2};
    bool merges = nest->depth > 0;
    for (size_t i = 0; merges && i < COUNT_OF(strides); i++)
        merges = nest->strides[i][nest->depth - 1] == strides[i] * (ptrdiff_t)extent;
    if (!merges)
        nest->extents[nest->depth++] = 1;
    nest->extents[nest->depth - 1] *= extent;
    for (size_t i = 0; i < COUNT_OF(strides); i++)
        nest->strides[i][nest->depth - 1] = strides[i];
}

void nest_deepen(struct loop_nest *nest) {
    if (nest->depth >= 2)
        return;
    bool is_empty = nest->depth == 0;
    nest->extents[1] = is_empty ? 1 : nest->extents[0];
    nest->extents[0] = 1;
    for (size_t i = 0; i < COUNT_OF(nest->strides); i++) {
        nest->strides[i][1] = is_empty ? 1 : nest->strides[i][0];
        nest->strides[i][0] = 0;
    }
    nest->depth = 2;
}

size_t nest_iterations(const struct loop_nest *nest, size_t depth) {
    size_t iterations = 1;
    for (size_t i = 0; i < depth; i++)
        iterations *= nest->extents[i];
    return iterations;
}

void find_slides(const struct window_geometry *geometry, struct slide axes[WINDOW_AXES]) {
    for (int i = 0; i < WINDOW_AXES; i++) {
        const struct window_axis *axis = &geometry->axes[i];
        axes[i] = (struct slide){axis->input,    axis->output,    axis->size,   axis->stride,
                                 axis->dilation, axis->pad_begin, axis->pad_end};
    }
}
