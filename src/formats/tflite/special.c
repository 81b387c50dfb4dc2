/* The rarer builtins: normalisations, Circle's own, moves between space and batch, and the detector's post-processing.
 */
#include "ops/special.h"

#include "formats/flexbuffer.h"
#include "formats/tflite/node.h"
#include "formats/tflite/operands.h"
#include "ops/indexing.h"
#include "ops/quantized/rescale.h"

#include <math.h>

static struct value *as_scalar(struct builder *builder, struct value *x) {
    return value_fold(builder, compose_reshape(builder, x, builder_integers(builder, NULL, 0)));
}

/* ---- Normalisations and rotations ---- */

static struct value *import_l2_normalization(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct value *x = tflite_input(node, 0);
    if (tflite_is_quantized(x))
        return TFLITE_COMPUTE(node, &op_l2_normalize, NULL, x);
    struct value *norm = compose_reduce(builder, REDUCE_L2, x, operand_list_of(builder, -1));
    return compose_binary(builder, BINARY_DIV, x, compose_with_scalar(builder, BINARY_MAX, norm, 1e-6));
}

/* ONE takes the channels of an image from its last axis, and those of a sequence from its second. */
static struct value *import_instance_norm(struct tflite_node *node) {
    struct builder *builder = node->builder;
    bool is_sequence = tflite_input_shape(node, 0)->rank == 3;
    struct group_norm_attrs attrs = {.epsilon = tflite_option(node, 0)->real,
                                     .layout = is_sequence ? CHANNELS_FIRST : CHANNELS_LAST};
    struct value *x = tflite_input(node, 0), *parameters[2];
    struct value *channels = is_sequence ? compose_dims(builder, x, 1, 2) : compose_shape(builder, x, -1);
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        struct value *flat = operand_flatten(builder, tflite_input(node, 1 + i));
        parameters[i] = BUILD(builder, &op_expand, NULL, flat, channels);
    }
    struct value *y = BUILD(builder, &op_group_norm, &attrs, x, parameters[0], parameters[1]);
    return tflite_activate(node, y, tflite_activation(node, 1));
}

static struct value *import_rms_norm(struct tflite_node *node) {
    struct layer_norm_attrs attrs = {.first_axis = -1, .epsilon = tflite_option(node, 0)->real, .uncentred = true};
    return builder_apply(node->builder, &op_layer_norm, &attrs, node->inputs, node->input_count);
}

/* Each element of the last axis's first half turns with its twin in the second. The other mode, in which neighbours
 * pair up, is left unread and so refused, as it is by ONE. */
static struct value *import_rope(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct value *x = tflite_input(node, 0);
    struct value *half = compose_with_scalar(builder, BINARY_DIV, compose_shape(builder, x, -1), 2);
    struct value *inputs[] = {x, BUILD(builder, &op_concat, NULL, half, half)};
    struct axis_attrs last = {-1};
    struct node_spec spec = {.op = &op_split, .attrs = &last, .inputs = inputs, .input_count = 2, .output_count = 2};
    const struct node *halves = builder_node(builder, &spec);
    if (!halves)
        return NULL;
    struct value *turned =
        BUILD(builder, &op_concat, &last, compose_unary(builder, UNARY_NEG, halves->outputs[1]), halves->outputs[0]);
    struct value *sine_part = compose_binary(builder, BINARY_MUL, turned, tflite_input(node, 1));
    return compose_binary(builder, BINARY_ADD, compose_binary(builder, BINARY_MUL, x, tflite_input(node, 2)),
                          sine_part);
}

/* ---- Indices ---- */

static struct value *import_gather_nd(struct tflite_node *node) {
    struct value *indices = tflite_input(node, 1);
    if (tflite_input_type(node, 1)->dtype == ASSAY_INT16)
        indices = compose_cast(node->builder, indices, ASSAY_INT32);
    return BUILD(node->builder, &op_gather_nd, NULL, tflite_input(node, 0),
                 compose_forbid_negative(node->builder, indices));
}

static struct value *import_cumsum(struct tflite_node *node) {
    struct cumulate_attrs attrs = {.exclusive = tflite_option(node, 0)->integer != 0,
                                   .reverse = tflite_option(node, 1)->integer != 0};
    return builder_apply(node->builder, &op_cumulate, &attrs, node->inputs, node->input_count);
}

static struct value *import_one_hot(struct tflite_node *node) {
    struct builder *builder = node->builder;
    int64_t axis = tflite_option(node, 0)->integer, rank = tflite_input_shape(node, 0)->rank;
    if (axis < -1 || (axis >= 0 && axis > rank)) {
        builder_fail(builder, ASSAY_BAD_MODEL, "axis %d does not exist in the result", (int)axis);
        return NULL;
    }
    struct value *depth =
        compose_cast(builder, as_scalar(builder, tflite_input(node, 1)), tflite_input_type(node, 0)->dtype);
    struct value *positions = compose_checked_iota(builder, depth);
    for (int64_t i = axis; axis >= 0 && i < rank; i++)
        positions = BUILD(builder, &op_unsqueeze, NULL, positions, operand_list_of(builder, -1));
    struct value *indices = BUILD(builder, &op_unsqueeze, NULL, tflite_input(node, 0), operand_list_of(builder, axis));
    struct value *is_hot = compose_binary(builder, BINARY_EQUAL, indices, positions);
    struct value *on = as_scalar(builder, tflite_input(node, 2));
    return BUILD(builder, &op_select, NULL, is_hot, on, as_scalar(builder, tflite_input(node, 3)));
}

/* ---- Space and batch ---- */

enum { MOST_BLOCK_AXES = 2 };

/* x is [batch, spatial axes..., channels...]. Cut into blocks it is [batch, (block, place in it)..., channels...], and
 * as a larger batch [place..., batch, block..., channels...]. */
struct blocks {
    int32_t axes, rank;
    int64_t sizes[MOST_BLOCK_AXES], product;
    struct value *margins; /* a pair for each axis; computed, where the model leaves sizes open */
};

static bool read_blocks(struct tflite_node *node, struct blocks *blocks) {
    const struct value *sizes = tflite_constant_input(node, 1, "block shape");
    if (!sizes)
        return false;
    struct value *margins = tflite_input(node, 2);
    size_t axes = shape_count(&sizes->type.shape);
    int rank = tflite_input_shape(node, 0)->rank;
    bool valid = axes >= 1 && axes <= MOST_BLOCK_AXES && rank > (int)axes && rank + (int)axes <= ASSAY_MAX_RANK &&
                 (!margins->data || shape_count(&margins->type.shape) == 2 * axes) &&
                 sizes->type.dtype == ASSAY_INT32 && margins->type.dtype == ASSAY_INT32;
    *blocks = (struct blocks){.axes = (int32_t)axes, .rank = rank, .product = 1, .margins = margins};
    for (size_t i = 0; valid && i < axes; i++) {
        blocks->sizes[i] = constant_integer(sizes, i);
        blocks->product *= blocks->sizes[i];
        valid =
            blocks->sizes[i] > 0 &&
            (!margins->data || (constant_integer(margins, 2 * i) >= 0 && constant_integer(margins, 2 * i + 1) >= 0));
    }
    if (!valid)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "the block shape or the margins do not fit an input of rank %d",
                     rank);
    return valid;
}

static struct permutation blocks_to_batch(const struct blocks *blocks) {
    struct permutation order = {.rank = blocks->rank + blocks->axes};
    for (int32_t i = 0; i < blocks->axes; i++) {
        order.axes[i] = 2 + 2 * i;
        order.axes[blocks->axes + 1 + i] = 1 + 2 * i;
    }
    for (int32_t i = 2 * blocks->axes + 1; i < order.rank; i++)
        order.axes[i] = i;
    return order;
}

/* Pads with what stands for zero, or with a `sign` of -1 crops. */
static struct value *change_margins(struct builder *builder, const struct blocks *blocks, struct value *x, int sign) {
    static const int64_t SPATIAL_AXES[MOST_BLOCK_AXES] = {1, 2};
    bool changes = !blocks->margins->data;
    for (size_t i = 0; !changes && i < 2 * (size_t)blocks->axes; i++)
        changes = constant_integer(blocks->margins, i) != 0;
    if (!x || !changes)
        return x;
    struct value *zero = compose_scalar_like(builder, x, x->type.quantization ? (double)zero_point_of(&x->type, 0) : 0);
    if (zero)
        zero->type.quantization = x->type.quantization;
    struct value *axes = builder_integers(builder, SPATIAL_AXES, (size_t)blocks->axes);
    struct value *amounts = operand_widen(builder, operand_pad_amounts(builder, blocks->margins));
    return BUILD(builder, &op_pad, NULL, x, operand_with_scalar(builder, BINARY_MUL, amounts, sign), zero, axes);
}

/* One dimension of x, times or over a factor, as a vector. */
static struct value *scaled_dimension(struct builder *builder, struct value *x, int32_t axis, enum binary_kind kind,
                                      int64_t factor) {
    return compose_binary(builder, kind, compose_dims(builder, x, axis, axis + 1), operand_list_of(builder, factor));
}

struct shape_parts {
    struct value *items[2 * MOST_BLOCK_AXES + 2];
    size_t count;
};

/* Reshapes x to `split`, permutes it, and reshapes it to `joined`. Both leave out the channels. */
static struct value *regroup(struct builder *builder, const struct blocks *blocks, struct value *x,
                             struct shape_parts *split, struct permutation order, struct shape_parts *joined) {
    split->items[split->count++] = joined->items[joined->count++] = compose_shape(builder, x, 1 + blocks->axes);
    x = compose_reshape(builder, x, builder_apply(builder, &op_concat, NULL, split->items, split->count));
    x = BUILD(builder, &op_transpose, &(struct transpose_attrs){order}, x);
    return compose_reshape(builder, x, builder_apply(builder, &op_concat, NULL, joined->items, joined->count));
}

static struct value *import_space_to_batch(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct blocks blocks;
    if (!read_blocks(node, &blocks))
        return NULL;
    struct value *x = change_margins(builder, &blocks, tflite_input(node, 0), 1);
    struct shape_parts split = {{compose_dims(builder, x, 0, 1)}, 1};
    struct shape_parts joined = {{scaled_dimension(builder, x, 0, BINARY_MUL, blocks.product)}, 1};
    for (int32_t i = 0; i < blocks.axes; i++) {
        split.items[split.count++] = joined.items[joined.count++] =
            scaled_dimension(builder, x, 1 + i, BINARY_DIV, blocks.sizes[i]);
        split.items[split.count++] = operand_list_of(builder, blocks.sizes[i]);
    }
    return regroup(builder, &blocks, x, &split, blocks_to_batch(&blocks), &joined);
}

static struct value *import_batch_to_space(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct blocks blocks;
    if (!read_blocks(node, &blocks))
        return NULL;
    struct value *x = tflite_input(node, 0), *batch = scaled_dimension(builder, x, 0, BINARY_DIV, blocks.product);
    struct shape_parts split = {{builder_integers(builder, blocks.sizes, (size_t)blocks.axes), batch}, 2};
    struct shape_parts joined = {{batch}, 1};
    for (int32_t i = 0; i < blocks.axes; i++) {
        split.items[split.count++] = compose_dims(builder, x, 1 + i, 2 + i);
        joined.items[joined.count++] = scaled_dimension(builder, x, 1 + i, BINARY_MUL, blocks.sizes[i]);
    }
    struct permutation order = blocks_to_batch(&blocks);
    return change_margins(builder, &blocks, regroup(builder, &blocks, x, &split, permutation_inverse(&order), &joined),
                          -1);
}

/* ---- Detection ---- */

static double custom_number(struct tflite_node *node, const char *key, double fallback) {
    double number;
    return flexbuffer_find_number(node->parsed->custom_options, key, &number) ? number : fallback;
}

static double required_number(struct tflite_node *node, const char *key) {
    double number = custom_number(node, key, NAN);
    if (isnan(number))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "its options hold no number for %s", key);
    return number;
}

static int32_t as_count(double number) {
    return (int32_t)cell_from_real(ASSAY_INT32, number).integer;
}

static struct value *import_detection(struct tflite_node *node) {
    struct detect_attrs attrs = {.per_class = custom_number(node, "use_regular_nms", 0) != 0,
                                 .detections_per_class = as_count(custom_number(node, "detections_per_class", 100))};
    attrs.class_count = as_count(required_number(node, "num_classes"));
    attrs.max_detections = as_count(required_number(node, "max_detections"));
    attrs.classes_per_detection = as_count(required_number(node, "max_classes_per_detection"));
    attrs.score_threshold = (float)custom_number(node, "nms_score_threshold", 0);
    attrs.overlap_threshold = (float)required_number(node, "nms_iou_threshold");
    attrs.y_scale = (float)required_number(node, "y_scale");
    attrs.x_scale = (float)required_number(node, "x_scale");
    attrs.height_scale = (float)required_number(node, "h_scale");
    attrs.width_scale = (float)required_number(node, "w_scale");

    struct value *inputs[DETECT_INPUT_COUNT];
    for (size_t i = 0; i < DETECT_INPUT_COUNT; i++)
        inputs[i] = operand_dequantize(node->builder, tflite_input(node, i));
    struct node_spec spec = {.op = &op_detect, .attrs = &attrs, .inputs = inputs, .input_count = DETECT_INPUT_COUNT};
    return tflite_build_outputs(node, spec);
}

const struct tflite_importer TFLITE_SPECIAL[] = {
    {TFLITE_L2_NORMALIZATION, import_l2_normalization, 1, .max_inputs = 1},
    {CIRCLE_INSTANCE_NORM, import_instance_norm, 3, .max_inputs = 3},
    {CIRCLE_RMS_NORM, import_rms_norm, 2, .max_inputs = 3},
    {CIRCLE_ROPE, import_rope, 3, .max_inputs = 3},
    {TFLITE_GATHER_ND, import_gather_nd, 2, .max_inputs = 2},
    {TFLITE_CUMSUM, import_cumsum, 2, .max_inputs = 2},
    {TFLITE_ONE_HOT, import_one_hot, 4, .max_inputs = 4},
    {TFLITE_SPACE_TO_BATCH_ND, import_space_to_batch, 3, .max_inputs = 3},
    {TFLITE_BATCH_TO_SPACE_ND, import_batch_to_space, 3, .max_inputs = 3},
    {TFLITE_CUSTOM, import_detection, DETECT_INPUT_COUNT, DETECT_INPUT_COUNT,
     .custom_name = "TFLite_Detection_PostProcess"},
    {0},
};
