/* Maximum, average and Lp pooling. */
#include "backends/gpu/lower_pooling.h"

#include "backends/common/node_shapes.h"
#include "backends/gpu/lower_reductions.h"
#include "base/arithmetic.h"

#include <stdio.h>

static const struct pooled_type {
    assay_dtype dtype;
    const char *name, *lowest;
} POOLED_TYPES[] = {
    {ASSAY_FLOAT32, "float", "-INFINITY"},
    {ASSAY_INT8, "int8_t", "-128"},
    {ASSAY_UINT8, "uint8_t", "0"},
};

static const struct {
    const char *kernel, *pooling;
} KINDS[] = {
    [POOL_MAX] = {"max_pool", "MAXIMUM"},
    [POOL_AVERAGE] = {"average_pool", "AVERAGE"},
    [POOL_LP] = {"lp_pool", "NORM"},
};

static const struct pooled_type *find_pooled_type(assay_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(POOLED_TYPES); i++)
        if (POOLED_TYPES[i].dtype == dtype)
            return &POOLED_TYPES[i];
    return NULL;
}

/* As a reduction, in which many items share a window. */
static void launch_global_pool(struct lowering *lowering, const struct window_geometry *geometry) {
    const struct pool_attrs *attrs = lowering->node->attrs;
    const assay_shape *x = input_shape(lowering->node, 0);
    enum reduce_kind norm = attrs->power == 1 ? REDUCE_L1 : REDUCE_L2;
    enum reduce_kind kind = attrs->kind == POOL_MAX ? REDUCE_MAX : attrs->kind == POOL_AVERAGE ? REDUCE_MEAN : norm;
    launch_reduction(lowering, kind, *x, ~(1U | 1U << channel_axis(attrs->layout, x->rank)),
                     window_input_pixels(geometry));
}

bool narrow_axes(const struct window_geometry *geometry, struct pool_axis axes[POOL_AXES]) {
    for (int i = 0; i < POOL_AXES; i++) {
        const struct window_axis *axis = &geometry->axes[i];
        if (axis->pad_begin + axis->input + axis->pad_end + axis->stride + axis->dilation > INT32_MAX)
            return false;
        axes[i] = (struct pool_axis){(int32_t)axis->input,  (int32_t)axis->output,   (int32_t)axis->size,
                                     (int32_t)axis->stride, (int32_t)axis->dilation, (int32_t)axis->pad_begin,
                                     (int32_t)axis->pad_end};
    }
    return true;
}

bool gpu_lower_pool(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct pool_attrs *attrs = node->attrs;
    const struct pooled_type *type = find_pooled_type(node->inputs[0]->type.dtype);
    struct window_geometry geometry = window_geometry(node);
    struct pool_params params = {.counts_padding = attrs->count_padding,
                                 .power = attrs->power,
                                 .has_column_major_indices = attrs->column_major_indices};
    if (!has_plain_elements(node) || !type || !narrow_axes(&geometry, params.axes))
        return false;
    lowering->step->kernel = KINDS[attrs->kind].kernel;
    bool has_indices = node->output_count > 1;
    if (is_global(&geometry) && !has_indices && (attrs->kind != POOL_LP || attrs->power <= 2)) {
        launch_global_pool(lowering, &geometry);
        return true;
    }

    size_t inner = attrs->layout == CHANNELS_LAST ? (size_t)geometry.input_channels : 1;
    size_t items = shape_count(output_shape(node, 0)) / inner * divide_up(inner, run_length(lowering));
    params.inner = (int32_t)inner;
    params.items = (int32_t)items;
    struct run_prelude choices;
    (void)snprintf(choices.text, sizeof choices.text, "typedef %s element;\n#define START %s\n#define POOLING %s\n",
                   type->name, attrs->kind == POOL_MAX ? type->lowest : "0",
                   has_indices ? "MAXIMUM_AND_INDEX" : KINDS[attrs->kind].pooling);
    struct run_prelude prelude = run_prelude(lowering, choices.text);
    struct gpu_launch launch = {"windows/pool.cl",
                                prelude.text,
                                "pool",
                                &params,
                                sizeof params,
                                flat_grid(lowering, items),
                                .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0)}};
    if (has_indices)
        launch.operands[2] = lowering_output(lowering, 1);
    gpu_launch(lowering, launch);
    return true;
}
