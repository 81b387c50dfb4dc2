/* Pooling, reductions, softmax and resizing of quantised tensors. */
#include "backends/gpu/integers.h"
#include "backends/gpu/kernels/integer/reductions_params.h"
#include "ops/quantized/recipes.h"

static void launch_summary(struct lowering *lowering, const char *entry, const void *params, size_t params_size,
                           struct grid grid, struct place table) {
    struct code_prelude prelude = code_prelude(lowering, code_lanes(lowering));
    gpu_launch(lowering, (struct gpu_launch){"integer/reductions.cl",
                                             prelude.text,
                                             entry,
                                             params,
                                             params_size,
                                             grid,
                                             {lowering_output(lowering, 0), lowering_input(lowering, 0), table}});
}

static bool has_recipe_and_data(const struct node *node) {
    return node->rounding && shape_count(input_shape(node, 0)) > 0;
}

static struct code_summary_form of_stored_integers(const struct node *node, enum code_summary summary) {
    return (struct code_summary_form){summary, .x = plain_format(&node->inputs[0]->type),
                                      .y = plain_format(&node->outputs[0]->type)};
}

static bool find_scaled_form(const struct node *node, enum code_summary summary, struct rescale rescale,
                             struct code_summary_form *form) {
    *form = (struct code_summary_form){summary, scaling_rule_of(node->rounding),
                                       .x = quantized_format(&node->inputs[0]->type, NULL),
                                       .y = quantized_format(&node->outputs[0]->type, NULL)};
    return find_scaling_factor(&rescale, &form->factor);
}

static void launch_reduce(struct lowering *lowering, struct code_summary_form form, struct axis_split split) {
    size_t vectors = split.outer * divide_up(split.inner, code_lanes(lowering));
    struct code_reduce_params params = {form, (int32_t)split.length, (int32_t)split.inner, (int32_t)vectors,
                                        parts_of_sum(lowering, vectors, split.length)};
    launch_summary(lowering, "reduce_codes", &params, sizeof params,
                   code_groups(divide_up(vectors, (size_t)(CODE_GROUP_SIZE / params.parts))), (struct place){0});
}

bool gpu_lower_code_pool(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct pool_attrs *attrs = node->attrs;
    if (!has_recipe_and_data(node) || attrs->layout != CHANNELS_LAST)
        return false;
    struct window_geometry geometry = window_geometry(node);
    struct code_pool_params params = {
        of_stored_integers(node, attrs->kind == POOL_MAX ? CODES_GREATEST : CODES_AVERAGE),
        .counts_padding = attrs->count_padding, .channels = (int32_t)geometry.output_channels};
    double taps = 1;
    for (int i = 0; i < SLIDE_AXES; i++) {
        taps *= (double)geometry.axes[i].size;
        params.padded_ends[i] = (int32_t)(geometry.axes[i].input + geometry.axes[i].pad_end);
    }
    bool could_overflow = taps * (params.form.x.high - params.form.x.low + 1) > INT32_MAX;
    if (could_overflow || !find_code_slides(&geometry, params.axes))
        return false;
    if (attrs->kind == POOL_AVERAGE && node->rounding == ROUNDING_FLOAT)
        (void)find_scaled_form(node, CODES_SCALED_AVERAGE, rescale_of(average_factor(node), ROUNDING_FLOAT),
                               &params.form);
    static const char *const NAMES[][2] = {
        [POOL_MAX] = {"max_pool_int8", "max_pool_int16"}, [POOL_AVERAGE] = {"average_pool_int8", "average_pool_int16"}};
    lowering->step->kernel = NAMES[attrs->kind][params.form.x.is_wide];
    size_t channels = (size_t)params.channels, pixels = shape_count(output_shape(node, 0)) / channels;
    if (is_global(&geometry)) {
        launch_reduce(lowering, params.form, (struct axis_split){pixels, window_taps(&geometry), channels});
        return true;
    }
    size_t items = pixels * divide_up(channels, code_lanes(lowering));
    params.items = (int32_t)items;
    launch_summary(lowering, "pool_codes", &params, sizeof params, flat_grid(lowering, items), (struct place){0});
    return true;
}

bool gpu_lower_code_reduce(struct lowering *lowering) {
    const struct node *node = lowering->node;
    enum reduce_kind kind = ((const struct reduce_attrs *)node->attrs)->kind;
    int first, end;
    if (!has_recipe_and_data(node) || !find_reduced_run(node, &first, &end))
        return false;
    struct code_summary_form form = of_stored_integers(node, kind == REDUCE_MAX ? CODES_GREATEST : CODES_LEAST);
    struct rescale rescale;
    if (kind != REDUCE_MAX && kind != REDUCE_MIN &&
        !(mean_recipe(node, &rescale) && find_scaled_form(node, CODES_SCALED_SUM, rescale, &form)))
        return false;
    const assay_shape *shape = input_shape(node, 0);
    lowering->step->kernel = form.x.is_wide ? "reduce_int16" : "reduce_int8";
    launch_reduce(lowering, form,
                  (struct axis_split){shape_span(shape, 0, first), shape_span(shape, first, end),
                                      shape_span(shape, end, shape->rank)});
    return true;
}

bool gpu_lower_byte_softmax(struct lowering *lowering) {
    const struct node *node = lowering->node;
    int32_t exponentials[BYTE_VALUES];
    if (!node->rounding || !softmax_recipe(node, exponentials))
        return false;
    struct axis_split split = split_at_axis(input_shape(node, 0), ((const struct softmax_attrs *)node->attrs)->axis);
    size_t rows = split.outer * split.inner;
    struct code_softmax_params params = {(int32_t)rows, (int32_t)split.length, (int32_t)split.inner,
                                         parts_of_sum(lowering, rows, split.length),
                                         plain_format(&node->inputs[0]->type).sign};
    lowering->step->kernel = "softmax_int8";
    launch_summary(lowering, "softmax_bytes", &params, sizeof params,
                   code_groups(divide_up(rows, (size_t)(CODE_GROUP_SIZE / params.parts))),
                   lowering_share(lowering, exponentials, sizeof exponentials));
    return true;
}

bool gpu_lower_code_resize(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const assay_shape *from = input_shape(node, RESIZE_X), *to = output_shape(node, 0);
    if (!has_recipe_and_data(node) || from->rank != 4 || from->dims[0] != to->dims[0] || from->dims[3] != to->dims[3])
        return false;
    size_t count = (size_t)(to->dims[1] + to->dims[2]);
    struct code_neighbours *table = arena_array(lowering->arena, count, sizeof *table), *entry = table;
    lowering->out_of_memory |= !table;
    if (!table)
        return false;
    for (int axis = 1; axis <= 2; axis++)
        for (int64_t position = 0; position < to->dims[axis]; position++) {
            struct neighbours found = resize_neighbours(node, axis, position);
            *entry++ = (struct code_neighbours){{(int32_t)found.cells[0], (int32_t)found.cells[1]}, found.fraction};
        }
    const struct type *x = &node->inputs[RESIZE_X]->type;
    size_t items = shape_span(to, 0, 3) * divide_up((size_t)to->dims[3], code_lanes(lowering));
    struct code_resize_params params = {plain_format(x),
                                        {(int32_t)from->dims[1], (int32_t)from->dims[2]},
                                        {(int32_t)to->dims[1], (int32_t)to->dims[2]},
                                        .channels = (int32_t)to->dims[3],
                                        .items = (int32_t)items,
                                        .is_in_float = x->dtype == ASSAY_UINT8,
                                        .ties_away = node->rounding != ROUNDING_SINGLE};
    lowering->step->kernel = params.format.is_wide ? "resize_int16" : "resize_int8";
    struct code_prelude prelude = code_prelude(lowering, code_lanes(lowering));
    gpu_launch(lowering, (struct gpu_launch){"integer/resize.cl",
                                             prelude.text,
                                             "resize_codes",
                                             &params,
                                             sizeof params,
                                             flat_grid(lowering, items),
                                             {lowering_output(lowering, 0), lowering_input(lowering, RESIZE_X),
                                              place_of_table(table, count * sizeof *table)}});
    return true;
}
