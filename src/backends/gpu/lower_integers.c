/* The quantised operators that a device has, and those of them that work element by element. */
#include "backends/common/tabulate.h"
#include "backends/gpu/integers.h"
#include "backends/gpu/kernels/integer/maps_params.h"
#include "ops/quantized/recipes.h"
#include "ops/recurrent.h"

/* `launch` has all but its text. */
static void launch_map(struct lowering *lowering, struct gpu_launch launch) {
    struct code_prelude prelude = code_prelude(lowering, 1);
    launch.file = "integer/maps.cl";
    launch.prelude = prelude.text;
    gpu_launch(lowering, launch);
}

/* The elements of an input go to the result from `start` on, in runs that lie `stride` apart. */
static void launch_look_up(struct lowering *lowering, size_t input, struct place table, size_t start, size_t run,
                           size_t stride) {
    const struct type *x = &lowering->node->inputs[input]->type;
    size_t count = shape_count(&x->shape), y_size = assay_dtype_size(lowering->node->outputs[0]->type.dtype);
    struct code_look_up_params params = {(int32_t)count, (int32_t)run, (int32_t)stride, assay_dtype_size(x->dtype) > 1,
                                         y_size > 1};
    launch_map(lowering, (struct gpu_launch){.entry = "look_up_codes",
                                             .params = &params,
                                             .params_size = sizeof params,
                                             .grid = flat_grid(lowering, count),
                                             .operands = {place_at(lowering_output(lowering, 0), start * y_size),
                                                          lowering_input(lowering, input), table}});
}

static void offer_to_overwrite(struct lowering *lowering, size_t input) {
    const struct type *x = &lowering->node->inputs[input]->type, *y = &lowering->node->outputs[0]->type;
    if (shape_count(&x->shape) == shape_count(&y->shape) && type_bytes(x) == type_bytes(y))
        lowering->step->overwritable |= INPUT(input);
}

static bool lower_by_table(struct lowering *lowering, struct place table) {
    if (table.space == SPACE_NONE)
        return false;
    lowering->step->kernel = dtype_is_byte(lowering->node->inputs[0]->type.dtype) ? "look_up_int8" : "look_up_int16";
    offer_to_overwrite(lowering, 0);
    launch_look_up(lowering, 0, table, 0, 1, 1);
    return true;
}

static bool lower_function(struct lowering *lowering) {
    const struct node *node = lowering->node;
    return node->rounding && holds_codes(&node->inputs[0]->type) && holds_codes(&node->outputs[0]->type) &&
           lower_by_table(lowering, tabulate_node(lowering, 0, 1));
}

static bool lower_given_table(struct lowering *lowering) {
    return lower_by_table(lowering, lowering_input(lowering, 1));
}

/* Each part comes to the result's scale through a table of its own. */
static bool lower_concat(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (!node->rounding)
        return false;
    int32_t axis = ((const struct axis_attrs *)node->attrs)->axis;
    struct axis_split whole = split_at_axis(output_shape(node, 0), axis);
    lowering->step->kernel = dtype_is_byte(node->outputs[0]->type.dtype) ? "concat_int8" : "concat_int16";
    for (size_t i = 0, start = 0; i < node->input_count; i++) {
        size_t run = split_at_axis(input_shape(node, i), axis).length * whole.inner;
        if (run > 0)
            launch_look_up(lowering, i, tabulate_node(lowering, i, 1), start, run, whole.length * whole.inner);
        start += run;
    }
    return true;
}

/* ---- Two operands ---- */

/* The innermost loop becomes the row. */
static bool find_rows(const struct node *node, struct code_pair_params *params) {
    const assay_shape *y = output_shape(node, 0);
    int64_t strides[2][ASSAY_MAX_RANK];
    for (size_t i = 0; i < 2; i++)
        shape_broadcast_strides(input_shape(node, i), y, strides[i]);
    struct code_loops all = {.extents = {1}};
    for (int axis = y->rank - 1; axis >= 0; axis--)
        if (!add_code_loop(&all, y->dims[axis], strides[0][axis], strides[1][axis]))
            return false;
    params->length = all.extents[0];
    for (size_t i = 0; i < 2; i++)
        params->moves[i] = all.strides[i][0];
    for (int i = 1; i < all.depth; i++)
        (void)add_code_loop(&params->rows, all.extents[i], all.strides[0][i], all.strides[1][i]);
    return true;
}

static bool describe_arithmetic(const struct node *node, struct code_pair_params *params) {
    const struct binary_attrs *attrs = node->attrs;
    struct binary_recipe recipe;
    if (!binary_recipe(node, &recipe) || !find_scaling_factor(&recipe.result, &params->result))
        return false;
    for (size_t i = 0; i < 2; i++) {
        params->formats[i] = quantized_format(&node->inputs[i]->type, NULL);
        if (!find_scaling_factor(&recipe.inputs[i], &params->factors[i]))
            return false;
    }
    params->pairing = attrs->kind == BINARY_MUL ? PAIR_MULTIPLY : attrs->kind == BINARY_SUB ? PAIR_SUBTRACT : PAIR_ADD;
    params->rule = scaling_rule_of(node->rounding);
    params->headroom = recipe.headroom;
    params->y = quantized_format(&node->outputs[0]->type, &attrs->activation);
    return true;
}

/* Any other function of two bytes is a table, to which they are plain bits. */
static struct place describe_table(struct lowering *lowering, struct code_pair_params *params) {
    const struct node *node = lowering->node;
    if (!dtype_is_byte(node->inputs[0]->type.dtype) || !dtype_is_byte(node->inputs[1]->type.dtype) ||
        assay_dtype_size(node->outputs[0]->type.dtype) > 1)
        return (struct place){.space = SPACE_NONE};
    params->pairing = PAIR_LOOK_UP;
    params->formats[0] = params->formats[1] = params->y = (struct code_format){.high = UINT8_MAX};
    return tabulate_node(lowering, 0, 2);
}

static bool lower_pair(struct lowering *lowering) {
    static const char *const NAMES[][2] = {[PAIR_ADD] = {"add_int8", "add_int16"},
                                           [PAIR_SUBTRACT] = {"add_int8", "add_int16"},
                                           [PAIR_MULTIPLY] = {"mul_int8", "mul_int16"},
                                           [PAIR_LOOK_UP] = {"look_up_pairs_int8"}};
    const struct node *node = lowering->node;
    struct code_pair_params params = {0};
    struct place table = {.space = SPACE_NONE};
    if (!node->rounding || !find_rows(node, &params))
        return false;
    if (!describe_arithmetic(node, &params)) {
        table = describe_table(lowering, &params);
        if (table.space == SPACE_NONE)
            return false;
    }
    size_t lanes = code_lanes(lowering), length = (size_t)params.length;
    size_t items = shape_count(output_shape(node, 0)) / length * divide_up(length, lanes);
    params.items = (int32_t)items;
    lowering->step->kernel = NAMES[params.pairing][params.formats[0].is_wide];
    offer_to_overwrite(lowering, 0);
    offer_to_overwrite(lowering, 1);
    struct code_prelude prelude = code_prelude(lowering, lanes);
    gpu_launch(lowering, (struct gpu_launch){"integer/pairs.cl",
                                             prelude.text,
                                             "pair_codes",
                                             &params,
                                             sizeof params,
                                             flat_grid(lowering, items),
                                             {lowering_output(lowering, 0), lowering_input(lowering, 0),
                                              lowering_input(lowering, 1), table}});
    return true;
}

/* ---- To floats and back ---- */

static bool lower_conversion(struct lowering *lowering, const char *entry, const struct type *codes,
                             const struct type *floats, bool ties_away) {
    if (!holds_codes(codes) || floats->dtype != ASSAY_FLOAT32)
        return false;
    size_t channels = codes->quantization->count, count = shape_count(&codes->shape);
    struct code_conversion_params params = {(int32_t)count, 1, (int32_t)channels, plain_format(codes), ties_away};
    if (channels > 1)
        params.run = (int32_t)split_at_axis(&codes->shape, codes->quantization->axis).inner;
    struct code_scale *scales = arena_array(lowering->arena, channels, sizeof *scales);
    lowering->out_of_memory |= !scales;
    if (!scales)
        return false;
    for (size_t i = 0; i < channels; i++) {
        int64_t zero_point = zero_point_of(codes, i);
        if (zero_point < params.format.low || zero_point > params.format.high)
            return false;
        scales[i] = (struct code_scale){scale_of(codes, i), (int32_t)zero_point};
    }
    lowering->step->kernel = entry;
    launch_map(lowering, (struct gpu_launch){.entry = entry,
                                             .params = &params,
                                             .params_size = sizeof params,
                                             .grid = flat_grid(lowering, count),
                                             .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0),
                                                          place_of_table(scales, channels * sizeof *scales)}});
    return true;
}

static bool lower_quantize(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (node->rounding)
        return lower_function(lowering);
    return lower_conversion(lowering, "quantize", &node->outputs[0]->type, &node->inputs[0]->type,
                            ((const struct quantize_attrs *)node->attrs)->ties_away);
}

static bool lower_dequantize(struct lowering *lowering) {
    const struct node *node = lowering->node;
    return lower_conversion(lowering, "dequantize", &node->inputs[0]->type, &node->outputs[0]->type, false);
}

static bool lower_dynamic_quantize(struct lowering *lowering) {
    enum { ITEM_ELEMENTS = 16 };
    size_t count = shape_count(input_shape(lowering->node, 0));
    size_t groups = max_size(divide_up(count, (size_t)ITEM_ELEMENTS * CODE_GROUP_SIZE), 1);
    size_t extent_count = min_size(groups, CODE_GROUP_SIZE);
    struct dynamic_range_params params = {(int32_t)count, (int32_t)extent_count};
    struct place x = lowering_input(lowering, 0);
    struct place extents = lowering_scratch(lowering, extent_count * sizeof(struct float_extent));
    lowering->step->kernel = "dynamic_quantize";
    launch_map(lowering, (struct gpu_launch){.entry = "measure_range",
                                             .params = &params,
                                             .params_size = sizeof params,
                                             .grid = code_groups(extent_count),
                                             .operands = {extents, x}});
    launch_map(lowering, (struct gpu_launch){.entry = "quantize_by_range",
                                             .params = &params,
                                             .params_size = sizeof params,
                                             .grid = code_groups(groups),
                                             .operands = {lowering_output(lowering, DYNAMIC_CODES), x, extents,
                                                          lowering_output(lowering, DYNAMIC_SCALE),
                                                          lowering_output(lowering, DYNAMIC_ZERO_POINT)}});
    return true;
}

const struct gpu_lowering GPU_INTEGERS[] = {
    {&op_conv, gpu_lower_byte_conv},
    {&op_conv_transpose, gpu_lower_byte_conv},
    {&op_integer_conv, gpu_lower_byte_conv},
    {&op_matmul, gpu_lower_byte_matmul},
    {&op_integer_matmul, gpu_lower_byte_matmul},
    {&op_lstm, gpu_lower_byte_lstm},
    {&op_pool, gpu_lower_code_pool},
    {&op_reduce, gpu_lower_code_reduce},
    {&op_resize, gpu_lower_code_resize},
    {&op_softmax, gpu_lower_byte_softmax},
    {&op_unary, lower_function},
    {&op_look_up, lower_given_table},
    {&op_concat, lower_concat},
    {&op_binary, lower_pair},
    {&op_quantize, lower_quantize},
    {&op_dequantize, lower_dequantize},
    {&op_dynamic_quantize, lower_dynamic_quantize},
    {NULL, NULL},
};
