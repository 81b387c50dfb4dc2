/* The layers that ONNX Runtime's optimisers fuse, and com.microsoft's names for standard operators. */
#include "formats/onnx/attention.h"
#include "formats/onnx/microsoft.h"

#include <math.h>
#include <string.h>

/* Imports the node, with no more than its first `input_count` inputs, as a standard operator of that opset. */
static struct value *import_as(struct node_import *node, const char *op_type, int opset, size_t input_count) {
    const struct onnx_operator *row = onnx_find_operator(op_type);
    if (!row)
        return onnx_refuse(node, "unknown operator");
    size_t own_count = node->input_count;
    node->opset = opset;
    node->variant = row->variant;
    node->input_count = own_count < input_count ? own_count : input_count;
    struct value *result = row->import(node);
    node->input_count = own_count;
    return result;
}

/* ---- Normalisation ---- */

static const float BERT_EPSILON = 1e-12f, DEFAULT_EPSILON = 1e-5f;

/* In the precision of `x`. The outputs are the result, the mean and the inverse deviation. */
static const struct node *normalize(struct builder *builder, struct layer_norm_attrs attrs, struct value *x,
                                    struct value *gamma, struct value *beta, bool with_statistics) {
    if (!x)
        return NULL;
    struct value *inputs[] = {x, compose_cast(builder, gamma, x->type.dtype), NULL};
    inputs[2] = compose_cast(builder, beta, x->type.dtype);
    return builder_node(builder, &(struct node_spec){.op = &op_layer_norm,
                                                     .attrs = &attrs,
                                                     .inputs = inputs,
                                                     .input_count = COUNT_OF(inputs),
                                                     .output_count = with_statistics ? 3 : 1});
}

static struct value *import_simplified_layer_norm(struct node_import *node) {
    struct builder *builder = node->builder;
    struct layer_norm_attrs attrs = {onnx_int(node, "axis", -1), onnx_float(node, "epsilon", DEFAULT_EPSILON), true};
    assay_dtype stash = onnx_dtype_attribute(node, "stash_type", ASSAY_FLOAT32);
    bool with_statistics = onnx_wants_output(node, 1);
    const struct node *norm =
        normalize(builder, attrs, compose_widen(builder, node->inputs[0]), node->inputs[1], NULL, with_statistics);
    if (norm && with_statistics)
        onnx_set_output(node, 1, compose_cast(builder, norm->outputs[2], stash));
    return norm ? compose_cast(builder, norm->outputs[0], node->inputs[1]->type.dtype) : NULL;
}

/* The variant says whether it is uncentred, and so has no beta. */
static struct value *import_skip_layer_norm(struct node_import *node) {
    struct builder *builder = node->builder;
    struct layer_norm_attrs attrs = {-1, onnx_float(node, "epsilon", BERT_EPSILON), node->variant};
    struct value *beta = attrs.uncentred ? NULL : onnx_input(node, 3),
                 *bias = onnx_input(node, attrs.uncentred ? 3 : 4);
    assay_dtype dtype = node->inputs[0]->type.dtype;
    /* The bias first, where the product before it can take it in. */
    struct value *sum = compose_widen(builder, node->inputs[0]);
    sum = compose_add_optional(builder, sum, compose_widen(builder, bias));
    sum = compose_binary(builder, BINARY_ADD, sum, compose_widen(builder, node->inputs[1]));
    bool with_statistics = onnx_wants_output(node, 1) || onnx_wants_output(node, 2);
    const struct node *norm = normalize(builder, attrs, sum, node->inputs[2], beta, with_statistics);
    for (size_t i = 1; norm && i < norm->output_count; i++)
        onnx_set_output(node, i, compose_cast(builder, norm->outputs[i], ASSAY_FLOAT32));
    onnx_set_output(node, 3, compose_cast(builder, sum, dtype));
    return norm ? compose_cast(builder, norm->outputs[0], dtype) : NULL;
}

struct value *microsoft_default_positions(struct builder *builder, struct value *ids) {
    return compose_iota(builder, compose_dim(builder, ids, 1));
}

/* The number of ones in each row of the mask; zeros if there is none. */
static struct value *mask_index(struct builder *builder, struct value *mask, struct value *words) {
    if (!mask)
        return BUILD(builder, &op_expand, NULL, builder_scalar(builder, ASSAY_INT32, 0),
                     compose_dim(builder, words, 0));
    struct value *ones = compose_cast(builder, compose_with_scalar(builder, BINARY_EQUAL, mask, 1), ASSAY_INT32);
    return BUILD(builder, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_SUM}, ones, INTEGERS(builder, 1));
}

struct value *microsoft_embed_layer_norm(struct node_import *node, struct token_embeddings rows, struct value *gamma,
                                         struct value *beta, struct value *mask) {
    struct builder *builder = node->builder;
    struct layer_norm_attrs attrs = {-1, onnx_float(node, "epsilon", BERT_EPSILON), false};
    onnx_dismiss(node, "mask_index_type"); /* a hint for shape inference */
    struct value *sum = compose_binary(builder, BINARY_ADD, rows.words, rows.positions);
    sum = compose_add_optional(builder, sum, rows.segments);
    if (onnx_wants_output(node, 1))
        onnx_set_output(node, 1, mask_index(builder, mask, rows.words));
    onnx_set_output(node, 2, sum);
    const struct node *norm = normalize(builder, attrs, sum, gamma, beta, false);
    return norm ? norm->outputs[0] : NULL;
}

static struct value *import_embed_layer_norm(struct node_import *node) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
    struct builder *builder = node->builder;
    struct value *places = onnx_input(node, POSITION_IDS);
    if (!places)
        places = microsoft_default_positions(builder, node->inputs[IDS]);
    struct token_embeddings rows = {.words = compose_look_up(builder, onnx_input(node, WORDS), node->inputs[IDS])};
    rows.positions = compose_look_up(builder, onnx_input(node, POSITIONS), places);
    if (onnx_input(node, SEGMENT_IDS) || onnx_input(node, SEGMENTS))
        rows.segments = compose_look_up(builder, onnx_input(node, SEGMENTS), onnx_input(node, SEGMENT_IDS));
    return microsoft_embed_layer_norm(node, rows, onnx_input(node, GAMMA), onnx_input(node, BETA),
                                      onnx_input(node, MASK));
}

/* Lays [channels] or [batch, channels] along the axes of an image, and leaves an image as it is. */
static struct value *along_channels(struct builder *builder, struct value *x, enum layout layout) {
    struct value *ones = INTEGERS(builder, 1, 1), *rows = INTEGERS(builder, -1),
                 *channels = compose_dim(builder, x, -1);
    struct value *spread =
        layout == CHANNELS_LAST ? JOIN(builder, rows, ones, channels) : JOIN(builder, rows, channels, ones);
    struct value *own = compose_slice(builder, JOIN(builder, compose_shape(builder, x, 0), ones, ones), 0,
                                      INTEGERS(builder, 0), INTEGERS(builder, 4));
    return compose_reshape(builder, x, compose_select(builder, compose_has_rank(builder, x, 4), own, spread));
}

/* With inputs 3 and 4, SkipGroupNorm. */
static struct value *import_group_norm(struct node_import *node) {
    struct builder *builder = node->builder;
    struct group_norm_attrs attrs = {onnx_required_int(node, "groups"), onnx_float(node, "epsilon", DEFAULT_EPSILON),
                                     onnx_flag(node, "channels_last", true) ? CHANNELS_LAST : CHANNELS_FIRST};
    int32_t activation = onnx_required_int(node, "activation");
    if (attrs.groups < 1 || activation < 0 || activation > 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "it needs at least 1 group, and an activation of 0 or 1");
    assay_dtype dtype = node->inputs[0]->type.dtype;
    struct value *x = compose_widen(builder, node->inputs[0]);
    for (size_t i = 3; i < node->input_count; i++)
        if (node->inputs[i])
            x = compose_binary(builder, BINARY_ADD, x,
                               along_channels(builder, compose_widen(builder, node->inputs[i]), attrs.layout));
    if (onnx_input(node, 3))
        onnx_set_output(node, 1, compose_cast(builder, x, dtype));
    struct value *gamma = compose_widen(builder, node->inputs[1]);
    struct value *y = BUILD(builder, &op_group_norm, &attrs, x, gamma, compose_widen(builder, node->inputs[2]));
    return compose_cast(builder, activation ? compose_unary(builder, UNARY_SILU, y) : y, dtype);
}

/* ---- Biases and activations ---- */

static struct value *import_bias_gelu(struct node_import *node) {
    struct value *x = compose_add_optional(node->builder, node->inputs[0], onnx_input(node, 1));
    return compose_unary(node->builder, (enum unary_kind)node->variant, x);
}

static struct value *import_quick_gelu(struct node_import *node) {
    return compose_swish(node->builder, node->inputs[0], onnx_float(node, "alpha", 1.702f));
}

static struct value *import_bias_add(struct node_import *node) {
    struct value *x = compose_binary(node->builder, BINARY_ADD, node->inputs[0], node->inputs[1]);
    return compose_binary(node->builder, BINARY_ADD, x, node->inputs[2]);
}

static struct value *import_bias_split_gelu(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = compose_binary(builder, BINARY_ADD, node->inputs[0], node->inputs[1]);
    struct value *width = compose_dim(builder, x, -1), *half = compose_with_scalar(builder, BINARY_DIV, width, 2);
    struct value *gate = compose_unary(builder, UNARY_GELU, compose_slice(builder, x, -1, half, width));
    return compose_binary(builder, BINARY_MUL, compose_slice(builder, x, -1, INTEGERS(builder, 0), half), gate);
}

/* Each row of the bias serves a run of neighbouring rows, or else the whole bias repeats. */
static struct value *import_bias_softmax(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *any = INTEGERS(builder, -1);
    struct value *length =
        compose_reduce(builder, REDUCE_PRODUCT, compose_shape(builder, x, onnx_int(node, "axis", 1)), NULL);
    struct value *bias = compose_reshape(builder, node->inputs[1], JOIN(builder, any, length));
    struct value *count = compose_dim(builder, bias, 0);
    bool is_inner = onnx_required_int(node, "is_inner_broadcast") != 0;
    struct value *rows =
        compose_reshape(builder, x, JOIN(builder, is_inner ? count : any, is_inner ? any : count, length));
    struct value *sum =
        compose_binary(builder, BINARY_ADD, rows, is_inner ? compose_unsqueeze(builder, bias, 1) : bias);
    struct value *y = BUILD(builder, &op_softmax, &(struct softmax_attrs){.axis = -1}, sum);
    return compose_reshape(builder, y, compose_shape(builder, x, 0));
}

/* ---- Products ---- */

/* Swaps the last two axes, unless there is only one. */
static struct value *transpose_matrices(struct builder *builder, struct value *x) {
    struct value *axes = compose_iota(builder, compose_rank(builder, x));
    struct value *batch = compose_slice(builder, axes, 0, INTEGERS(builder, 0), INTEGERS(builder, -2));
    struct value *swapped = BUILD(builder, &op_slice, NULL, axes, INTEGERS(builder, -1), INTEGERS(builder, -3), NULL,
                                  INTEGERS(builder, -1));
    return BUILD(builder, &op_transpose, NULL, x, JOIN(builder, batch, swapped));
}

static struct value *import_fused_matmul(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *a = node->inputs[0], *b = node->inputs[1];
    if (onnx_flag(node, "transBatchA", false))
        a = compose_move_axis(builder, a, 0, -2);
    if (onnx_flag(node, "transBatchB", false))
        b = compose_move_axis(builder, b, 0, -2);
    if (onnx_flag(node, "transA", false))
        a = transpose_matrices(builder, a);
    struct matmul_attrs attrs = {.transpose_weights = onnx_flag(node, "transB", false)};
    float alpha = onnx_float(node, "alpha", 1);
    if (alpha == 1)
        return BUILD(builder, &op_matmul, &attrs, a, b);
    /* A product that would overflow 16 bits may fit once it is scaled. */
    a = compose_widen(builder, a);
    struct value *y = BUILD(builder, &op_matmul, &attrs, a, compose_widen(builder, b));
    return compose_cast(builder, compose_with_scalar(builder, BINARY_MUL, y, alpha), node->inputs[0]->type.dtype);
}

static struct value *import_gemm_fast_gelu(struct node_import *node) {
    struct value *y = BUILD(node->builder, &op_matmul, NULL, node->inputs[0], node->inputs[1]);
    return compose_unary(node->builder, UNARY_GELU_TANH, compose_add_optional(node->builder, y, onnx_input(node, 2)));
}

/* Applies the attribute "activation", whose first `count` parameters are given. */
static struct value *activate(struct node_import *node, struct value *x, const float *parameters, size_t count) {
    static const char *const NAMES[] = {
        "",     "Relu", "Clip", "LeakyRelu", "HardSigmoid", "HardSwish",       "Sigmoid",
        "Tanh", "Elu",  "Selu", "Softplus",  "Softsign",    "ThresholdedRelu", NULL};
    static const struct {
        struct unary_attrs attrs;
        size_t parameter_count;
    } MEANINGS[COUNT_OF(NAMES) - 1] = {
        {{UNARY_IDENTITY, 0, 0}, 0},
        {{UNARY_CLIP, 0, INFINITY}, 0},
        {{UNARY_CLIP, 0, 0}, 2},
        {{UNARY_LEAKY_RELU, 0, 0}, 1},
        {{UNARY_HARD_SIGMOID, 0, 0}, 2},
        {{UNARY_HARD_SWISH, 1.0f / 6, 0.5f}, 0},
        {{UNARY_SIGMOID, 0, 0}, 0},
        {{UNARY_TANH, 0, 0}, 0},
        {{UNARY_ELU, 0, 1}, 1},
        {{UNARY_ELU, 0, 0}, 2},
        {{UNARY_SOFTPLUS, 0, 0}, 0},
        {{UNARY_SOFTSIGN, 0, 0}, 0},
        {{UNARY_THRESHOLDED_RELU, 0, 0}, 1},
    };
    int choice = onnx_choice(node, "activation", NAMES);
    struct unary_attrs attrs = MEANINGS[choice].attrs;
    size_t needed = MEANINGS[choice].parameter_count;
    if (count < needed) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "activation %s lacks a parameter", NAMES[choice]);
        return NULL;
    }
    attrs.alpha = needed > 0 ? parameters[0] : attrs.alpha;
    attrs.beta = needed > 1 ? parameters[1] : attrs.beta;
    return choice ? BUILD(node->builder, &op_unary, &attrs, x) : x;
}

static struct value *import_fused_gemm(struct node_import *node) {
    /* Selu calls its second parameter gamma. */
    float parameters[] = {onnx_float(node, "activation_alpha", NAN),
                          onnx_float(node, "activation_gamma", onnx_float(node, "activation_beta", NAN))};
    size_t count = 0;
    while (count < COUNT_OF(parameters) && !isnan(parameters[count]))
        count++;
    return activate(node, import_as(node, "Gemm", 13, 3), parameters, count);
}

static struct value *import_fused_conv(struct node_import *node) {
    const struct onnx_attribute *given = onnx_attribute(node, "activation_params", ATTRIBUTE_FLOATS);
    struct value *y = compose_add_optional(node->builder, import_as(node, "Conv", 11, 3), onnx_input(node, 3));
    return activate(node, y, given ? given->reals.items : NULL, given ? given->reals.count : 0);
}

/* ---- Relative positions ---- */

/* T5's buckets: one for each of the nearest distances, then wider and wider ones up to `max_distance`. */
static struct value *distance_buckets(struct builder *builder, struct value *distances, struct value *count,
                                      int32_t max_distance) {
    struct value *exact = compose_with_scalar(builder, BINARY_DIV, count, 2);
    struct value *unit = compose_cast(builder, exact, ASSAY_FLOAT32);
    struct value *far = compose_cast(builder, compose_binary(builder, BINARY_MAX, distances, exact), ASSAY_FLOAT32);
    struct value *limit = builder_scalar(builder, ASSAY_FLOAT32, max_distance);
    far = compose_unary(builder, UNARY_LOG, compose_binary(builder, BINARY_DIV, far, unit));
    limit = compose_unary(builder, UNARY_LOG, compose_binary(builder, BINARY_DIV, limit, unit));
    struct value *wide = compose_cast(builder, compose_binary(builder, BINARY_SUB, count, exact), ASSAY_FLOAT32);
    wide = compose_binary(builder, BINARY_MUL, compose_binary(builder, BINARY_DIV, far, limit), wide);
    struct value *near = compose_binary(builder, BINARY_MIN, distances, exact);
    struct value *buckets = compose_binary(builder, BINARY_ADD, near, compose_cast(builder, wide, ASSAY_INT64));
    return compose_binary(builder, BINARY_MIN, buckets, compose_with_scalar(builder, BINARY_SUB, count, 1));
}

static struct value *import_relative_position_bias(struct node_import *node) {
    struct builder *builder = node->builder;
    int32_t max_distance = onnx_required_int(node, "max_distance");
    struct value *table = node->inputs[0], *count = compose_dim(builder, table, 0), *buckets;
    /* Its shape says [buckets, heads], but it lies head by head. */
    table = compose_reshape(builder, table, JOIN(builder, compose_dim(builder, table, 1), count));
    struct value *queries = compose_unsqueeze(builder, compose_checked_iota(builder, node->inputs[1]), 1);
    struct value *back = compose_binary(builder, BINARY_SUB, queries, compose_checked_iota(builder, node->inputs[2]));
    if (onnx_flag(node, "is_bidirectional", false)) {
        count = compose_with_scalar(builder, BINARY_DIV, count, 2);
        struct value *side =
            compose_select(builder, compose_with_scalar(builder, BINARY_LESS, back, 0), count, INTEGERS(builder, 0));
        buckets = distance_buckets(builder, compose_unary(builder, UNARY_ABS, back), count, max_distance);
        buckets = compose_binary(builder, BINARY_ADD, buckets, side);
    } else {
        buckets = distance_buckets(builder, compose_with_scalar(builder, BINARY_MAX, back, 0), count, max_distance);
    }
    return compose_unsqueeze(builder, BUILD(builder, &op_gather, &(struct axis_attrs){1}, table, buckets), 0);
}

static struct value *import_gated_position_bias(struct node_import *node) {
    enum { QUERY, QUERY_BIAS, POSITION_BIAS, WEIGHTS, BIAS, HEAD_FACTORS, TOKEN_OFFSETS };
    struct builder *builder = node->builder;
    if (onnx_input(node, TOKEN_OFFSETS))
        onnx_refuse(node, "packed batches are not supported");
    struct value *query = compose_binary(builder, BINARY_ADD, node->inputs[QUERY], node->inputs[QUERY_BIAS]);
    query = heads_split(builder, query, onnx_head_count(node, "num_heads"));
    struct value *gates = BUILD(builder, &op_matmul, NULL, query, node->inputs[WEIGHTS]);
    gates = heads_unpack(builder, compose_binary(builder, BINARY_ADD, gates, node->inputs[BIAS]), 2);
    gates = BUILD(builder, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_SUM}, gates, INTEGERS(builder, -1));
    gates = compose_unary(builder, UNARY_SIGMOID, gates);
    struct value *update = BUILD(builder, &op_gather, &(struct axis_attrs){-1}, gates, INTEGERS(builder, 0));
    struct value *reset = BUILD(builder, &op_gather, &(struct axis_attrs){-1}, gates, INTEGERS(builder, 1));
    reset = compose_with_scalar(builder, BINARY_SUB,
                                compose_binary(builder, BINARY_MUL, reset, node->inputs[HEAD_FACTORS]), 1);
    struct value *gate =
        compose_with_scalar(builder, BINARY_ADD, compose_binary(builder, BINARY_MUL, update, reset), 2);
    return compose_binary(builder, BINARY_MUL, gate, node->inputs[POSITION_BIAS]);
}

/* ---- Standard operators ---- */

/* The variant is the opset whose operator of that name means the same. */
static struct value *import_namesake(struct node_import *node) {
    return import_as(node, node->parsed->source->info.op_type + strlen("com.microsoft."), node->variant,
                     node->input_count);
}

static struct value *import_expand_dims(struct node_import *node) {
    return BUILD(node->builder, &op_unsqueeze, NULL, node->inputs[0], node->inputs[1]);
}

static struct value *import_range(struct node_import *node) {
    struct value *delta =
        onnx_input(node, 2) ? node->inputs[2] : compose_scalar_like(node->builder, node->inputs[0], 1);
    return BUILD(node->builder, &op_range, NULL, node->inputs[0], node->inputs[1], delta);
}

const struct onnx_operator ONNX_MICROSOFT_LAYERS[] = {
    {"SimplifiedLayerNormalization", import_simplified_layer_norm, 1, 2, 2, 0},
    {"com.microsoft.BiasAdd", import_bias_add, 1, 3, 3, 0},
    {"com.microsoft.BiasGelu", import_bias_gelu, 1, 2, 2, UNARY_GELU},
    {"com.microsoft.BiasSoftmax", import_bias_softmax, 1, 2, 2, 0},
    {"com.microsoft.BiasSplitGelu", import_bias_split_gelu, 1, 2, 2, 0},
    {"com.microsoft.EmbedLayerNormalization", import_embed_layer_norm, 1, 1, 9, 0},
    {"com.microsoft.ExpandDims", import_expand_dims, 1, 2, 2, 0},
    {"com.microsoft.FastGelu", import_bias_gelu, 1, 1, 2, UNARY_GELU_TANH},
    {"com.microsoft.FusedConv", import_fused_conv, 1, 2, 4, 0},
    {"com.microsoft.FusedGemm", import_fused_gemm, 1, 2, 3, 0},
    {"com.microsoft.FusedMatMul", import_fused_matmul, 1, 2, 2, 0},
    {"com.microsoft.GatedRelativePositionBias", import_gated_position_bias, 1, 6, 7, 0},
    {"com.microsoft.GatherND", import_namesake, 1, 2, 2, 11},
    {"com.microsoft.Gelu", import_bias_gelu, 1, 1, 1, UNARY_GELU},
    {"com.microsoft.GemmFastGelu", import_gemm_fast_gelu, 1, 2, 3, 0},
    {"com.microsoft.GridSample", import_namesake, 1, 2, 2, 16},
    {"com.microsoft.GroupNorm", import_group_norm, 1, 3, 3, 0},
    {"com.microsoft.QuickGelu", import_quick_gelu, 1, 1, 1, 0},
    {"com.microsoft.Range", import_range, 1, 2, 3, 0},
    {"com.microsoft.RelativePositionBias", import_relative_position_bias, 1, 3, 3, 0},
    {"com.microsoft.SkipGroupNorm", import_group_norm, 1, 4, 5, 0},
    {"com.microsoft.SkipLayerNormalization", import_skip_layer_norm, 1, 3, 5, false},
    {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_layer_norm, 1, 3, 4, true},
    {"com.microsoft.TransposeMatMul", import_fused_matmul, 1, 2, 2, 0},
    {"com.microsoft.Trilu", import_namesake, 1, 1, 2, 14},
    {0},
};
