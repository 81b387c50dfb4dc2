/* ONNX's attention, rotary embedding and gated feed-forward layers, and com.microsoft's rotary embedding. */
#include "formats/onnx/attention.h"
#include "formats/onnx/subgraph.h"

#include <math.h>

/* ---- Attention ---- */

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };

static int32_t read_window_size(struct node_import *node, const char *name) {
    int32_t size = node->opset >= 25 ? onnx_int(node, name, UNBOUNDED) : UNBOUNDED;
    if (size < UNBOUNDED)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"%s\" must be at least -1", name);
    return size;
}

/* The mask input as a bias. Keys past its end are hidden. */
static struct value *given_bias(struct node_import *node, struct value *key, assay_dtype dtype) {
    struct builder *builder = node->builder;
    struct value *mask = onnx_input(node, MASK);
    if (!mask)
        return NULL;
    struct value *bias = mask->type.dtype == ASSAY_BOOL ? attention_mask_bias(builder, NULL, mask, dtype, -INFINITY)
                                                        : compose_cast(builder, mask, dtype);
    struct value *length = compose_dim(builder, mask, -1);
    struct value *missing = compose_binary(builder, BINARY_SUB, compose_dim(builder, key, 2), length);
    missing = compose_with_scalar(builder, BINARY_MAX, missing, 0);
    if (node->opset < 24) /* until then, a single column broadcasts */
        missing = compose_select(builder, compose_with_scalar(builder, BINARY_EQUAL, length, 1), INTEGERS(builder, 0),
                                 missing);
    return BUILD(builder, &op_pad, NULL, bias, JOIN(builder, INTEGERS(builder, 0), missing),
                 builder_scalar(builder, dtype, -INFINITY), INTEGERS(builder, -1));
}

static void mask_attention(struct node_import *node, struct attention *attention, assay_dtype dtype) {
    struct builder *builder = node->builder;
    int32_t before = read_window_size(node, "left_window_size"), after = read_window_size(node, "right_window_size");
    if (onnx_flag(node, "is_causal", false))
        after = 0;
    struct value *past = onnx_input(node, PAST_KEY), *lengths = onnx_input(node, KEY_LENGTHS);
    struct value *keys = attention_key_positions(builder, attention->key);
    struct value *offset = past ? compose_dim(builder, past, 2) : NULL, *visible = NULL;
    if (lengths) {
        struct value *ends = attention_per_sequence(builder, lengths);
        offset = compose_binary(builder, BINARY_SUB, ends, compose_dim(builder, attention->query, 2));
        visible = compose_binary(builder, BINARY_LESS, keys, ends);
    }
    struct value *queries = attention_query_positions(builder, attention->query, offset);
    visible = attention_both(builder, visible, attention_window(builder, queries, keys, before, after));
    attention->bias = attention_mask_bias(builder, given_bias(node, attention->key, dtype), visible, dtype, -INFINITY);
    attention->zeroes_blind_rows = onnx_input(node, MASK) || lengths || before != UNBOUNDED;
}

static void check_cache(struct node_import *node) {
    heads_check_past(node, PAST_KEY);
    if (onnx_input(node, KEY_LENGTHS) && (node->opset < 24 || onnx_input(node, PAST_KEY)))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "nonpad_kv_seqlen needs opset 24, and cannot go with a past");
}

/* Without a count of heads the operand cannot be packed. */
static struct value *operand_heads(struct node_import *node, size_t index, int32_t heads) {
    struct value *x = node->inputs[index];
    if (heads < 1 && x->type.shape.rank == 3)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "inputs of rank 3 need \"q_num_heads\" and \"kv_num_heads\"");
    return heads < 1 ? x : heads_split_if_packed(node->builder, x, heads);
}

/* Reads "scale". One that is given as 0 is no default, so it goes into the query. */
static float read_scale(struct node_import *node, struct value **query) {
    if (onnx_float(node, "scale", 1) == 0)
        *query = compose_with_scalar(node->builder, BINARY_MUL, *query, 0);
    return onnx_float(node, "scale", 0);
}

static struct value *import_attention(struct node_import *node) {
    struct builder *builder = node->builder;
    int32_t heads = onnx_int(node, "q_num_heads", 0), shared_heads = onnx_int(node, "kv_num_heads", 0);
    check_cache(node);
    struct value *key = heads_append(builder, onnx_input(node, PAST_KEY), operand_heads(node, KEY, shared_heads));
    struct value *value = heads_append(builder, onnx_input(node, PAST_VALUE), operand_heads(node, VALUE, shared_heads));
    onnx_set_output(node, 1, key);
    onnx_set_output(node, 2, value);

    assay_dtype dtype = node->inputs[QUERY]->type.dtype, working = compose_working_dtype(dtype);
    if (onnx_dtype_attribute(node, "softmax_precision", dtype) == ASSAY_FLOAT64)
        working = ASSAY_FLOAT64;
    struct attention attention = {.softcap = onnx_float(node, "softcap", 0)};
    attention.query = compose_cast(builder, operand_heads(node, QUERY, heads), working);
    attention.key = compose_cast(builder, key, working);
    attention.value = compose_cast(builder, value, working);
    attention.scale = read_scale(node, &attention.query);
    mask_attention(node, &attention, working);
    struct attended stages = attend(builder, &attention);

    struct value *shown[] = {stages.products, stages.capped, stages.biased, stages.weights};
    int32_t mode = onnx_int(node, "qk_matmul_output_mode", 0);
    if (mode < 0 || mode >= (int32_t)COUNT_OF(shown))
        builder_fail(builder, ASSAY_BAD_MODEL, "attribute \"qk_matmul_output_mode\" must be 0 to 3");
    else
        onnx_set_output(node, 3, compose_cast(builder, shown[mode], dtype));
    struct value *y = compose_cast(builder, stages.result, dtype);
    return heads < 1 ? y : heads_merge_if_packed(builder, y, node->inputs[QUERY], heads);
}

/* Applies the graph in an optional attribute, which keeps the type of `x`. */
static struct value *modify(struct node_import *node, const char *name, struct value *x) {
    struct builder *builder = node->builder;
    const struct onnx_attribute *attribute = onnx_attribute(node, name, ATTRIBUTE_GRAPH);
    if (!attribute || builder->status != ASSAY_OK)
        return x;
    struct value *result = subgraph_inline(node, attribute->graph, x);
    return compose_reshape(builder, result, compose_shape(builder, x, 0));
}

static struct value *import_flex_attention(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *query = compose_widen(builder, node->inputs[QUERY]), *key = compose_widen(builder, node->inputs[KEY]);
    assay_dtype dtype = node->inputs[QUERY]->type.dtype;
    assay_dtype precise = onnx_dtype_attribute(node, "softmax_precision", compose_working_dtype(dtype));
    float scale = read_scale(node, &query);
    struct value *scores = compose_cast(builder, attention_scores(builder, query, key, scale), precise);
    scores = modify(node, "score_mod", scores);
    struct value *weights =
        modify(node, "prob_mod", BUILD(builder, &op_softmax, &(struct softmax_attrs){.axis = -1}, scores));
    return compose_cast(builder, attention_mix(builder, weights, compose_cast(builder, node->inputs[VALUE], precise)),
                        dtype);
}

/* ---- Rotary embedding ---- */

/* The tables are [batch, length, pairs]. Packed heads turn where they lie, so only the tables mind the layout. */
static struct value *rotate_input(struct node_import *node, struct value *heads, struct value *cosines,
                                  struct value *sines) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0];
    int32_t width = onnx_int(node, "rotary_embedding_dim", 0);
    if (width < 0 || width % 2)
        builder_fail(builder, ASSAY_BAD_MODEL, "attribute \"rotary_embedding_dim\" must be even and not negative");
    struct value *head_axis =
        compose_select(builder, compose_has_rank(builder, x, 3), INTEGERS(builder, 2), INTEGERS(builder, 1));
    struct rotation rotation = {.interleaved = onnx_flag(node, "interleaved", false)};
    rotation.cosines = BUILD(builder, &op_unsqueeze, NULL, cosines, head_axis);
    rotation.sines = BUILD(builder, &op_unsqueeze, NULL, sines, head_axis);
    rotation.width = width ? INTEGERS(builder, width) : NULL;
    struct value *turned = heads_rotate(builder, heads_unpack_if_packed(builder, x, heads), &rotation);
    return compose_reshape(builder, turned, compose_shape(builder, x, 0));
}

static struct value *import_rotary_embedding(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *cosines = node->inputs[1], *sines = node->inputs[2], *positions = onnx_input(node, 3);
    if (positions) {
        positions = compose_forbid_negative(builder, positions);
        cosines = BUILD(builder, &op_gather, NULL, cosines, positions);
        sines = BUILD(builder, &op_gather, NULL, sines, positions);
    }
    return rotate_input(node, INTEGERS(builder, onnx_int(node, "num_heads", 0)), cosines, sines);
}

static struct value *import_microsoft_rotary_embedding(struct node_import *node) {
    struct builder *builder = node->builder;
    if (onnx_float(node, "scale", 1) != 1)
        onnx_refuse(node, "a scale other than 1 is not supported");
    if (onnx_flag(node, "is_packed_batching", false))
        onnx_refuse(node, "packed batches are not supported");
    struct value *x = node->inputs[0], *given = node->inputs[1], *cosines = node->inputs[2], *sines = node->inputs[3];

    /* Anything but a matrix of positions is the first one. */
    struct value *steps = compose_unsqueeze(builder, compose_iota(builder, compose_dim(builder, x, -2)), 0);
    steps = compose_select(builder, compose_has_rank(builder, given, 2), INTEGERS(builder, 0), steps);
    struct value *positions = compose_forbid_negative(builder, compose_binary(builder, BINARY_ADD, given, steps));

    int32_t count = onnx_int(node, "num_heads", 0);
    struct value *heads = INTEGERS(builder, count);
    if (count == 0 && onnx_int(node, "rotary_embedding_dim", 0) == 0) {
        struct value *size = compose_with_scalar(builder, BINARY_MUL, compose_dim(builder, cosines, -1), 2);
        heads = compose_binary(builder, BINARY_DIV, compose_dim(builder, x, -1), size);
    }
    cosines = BUILD(builder, &op_gather, NULL, cosines, positions);
    return rotate_input(node, heads, cosines, BUILD(builder, &op_gather, NULL, sines, positions));
}

/* ---- Feed-forward layers ---- */

static struct value *import_geglu(struct node_import *node) {
    static const char *const APPROXIMATIONS[] = {"none", "tanh", NULL};
    struct builder *builder = node->builder;
    enum unary_kind kind = onnx_choice(node, "approximate", APPROXIMATIONS) ? UNARY_GELU_TANH : UNARY_GELU;
    struct value *gate = compose_unary(builder, kind, compose_widen(builder, node->inputs[0]));
    struct value *y = compose_binary(builder, BINARY_MUL, gate, compose_widen(builder, node->inputs[1]));
    return compose_cast(builder, y, node->inputs[0]->type.dtype);
}

static struct value *import_swiglu(struct node_import *node) {
    struct value *gate = compose_swish(node->builder, node->inputs[0], onnx_float(node, "alpha", 1));
    return compose_binary(node->builder, BINARY_MUL, gate, node->inputs[1]);
}

/* Every group multiplies every row, and the chosen results are picked out: that reads each matrix once, packed, where
 * gathering the matrices would copy one for each choice. */
static struct value *import_grouped_matmul(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *bias = onnx_input(node, 3);
    struct matmul_attrs attrs = {.transpose_weights = onnx_flag(node, "transB", false)};
    struct value *all = BUILD(builder, &op_matmul, &attrs, x, node->inputs[1]);
    if (bias)
        all = compose_binary(builder, BINARY_ADD, all, compose_unsqueeze(builder, bias, 1));
    struct value *rows = compose_dim(builder, x, 0);
    struct value *groups = compose_check_below(builder, node->inputs[2], compose_dim(builder, all, 0));
    struct value *starts = compose_binary(builder, BINARY_MUL, groups, rows);
    struct value *chosen =
        compose_binary(builder, BINARY_ADD, starts, compose_unsqueeze(builder, compose_iota(builder, rows), 1));
    return BUILD(builder, &op_gather, NULL, BUILD(builder, &op_flatten, &(struct axis_attrs){2}, all), chosen);
}

const struct onnx_operator ONNX_TRANSFORMERS[] = {
    {"Attention", import_attention, 23, 3, 7, 0},
    {"GeGLU", import_geglu, 29, 2, 2, 0},
    {"GroupedMatMul", import_grouped_matmul, 29, 3, 4, 0},
    {"RotaryEmbedding", import_rotary_embedding, 23, 3, 4, 0},
    {"SwiGLU", import_swiglu, 28, 2, 2, 0},
    {"ai.onnx.preview.FlexAttention", import_flex_attention, 1, 3, 3, 0},
    {"com.microsoft.RotaryEmbedding", import_microsoft_rotary_embedding, 1, 4, 4, 0},
    {0},
};
