/* com.microsoft's attention operators. Like ONNX Runtime's CPU provider, they work in at least float32. */
#include "formats/onnx/attention.h"
#include "formats/onnx/microsoft.h"

#include <float.h>
#include <math.h>

/* ---- Attention and MultiHeadAttention ---- */

/* `count` numbers of a vector from `start` on, one for each sequence. */
static struct value *index_part(struct builder *builder, struct value *vector, struct value *start,
                                struct value *count) {
    struct value *end = compose_binary(builder, BINARY_ADD, start, count);
    return attention_per_sequence(builder, compose_slice(builder, vector, 0, start, end));
}

/* The keys between the ends that a vector starts with and, if it holds just as many again, those starts. */
static struct value *keys_in_range(struct builder *builder, struct value *vector, struct value *batch,
                                   struct value *keys) {
    struct value *zero = INTEGERS(builder, 0), *twice = compose_with_scalar(builder, BINARY_MUL, batch, 2);
    struct value *has_starts = compose_binary(builder, BINARY_EQUAL, compose_dim(builder, vector, 0), twice);
    struct value *starts = index_part(builder, vector, compose_select(builder, has_starts, batch, zero), batch);
    struct value *from =
        compose_binary(builder, BINARY_LESS_EQUAL, compose_select(builder, has_starts, starts, zero), keys);
    return attention_both(builder, from,
                          compose_binary(builder, BINARY_LESS, keys, index_part(builder, vector, zero, batch)));
}

/* A mask is a vector of ends, or flags of [batch, keys] or [batch, queries, keys]. Its rank is seldom known yet, so it
 * is read in both ways, the wrong one on a single element. A single column of flags masks nothing. */
static struct value *unpadded_keys(struct builder *builder, struct value *mask, const struct attention *attention) {
    struct value *one = INTEGERS(builder, 1), *is_vector = compose_has_rank(builder, mask, 1);
    struct value *flat = compose_reshape(builder, mask, INTEGERS(builder, -1));
    struct value *batch = compose_select(builder, is_vector, compose_dim(builder, attention->query, 0), one);
    struct value *in_range = keys_in_range(builder, flat, batch, attention_key_positions(builder, attention->key));

    struct value *count = compose_select(builder, is_vector, one, compose_dim(builder, flat, 0));
    struct value *rows =
        compose_select(builder, compose_has_rank(builder, mask, 3), compose_dim(builder, attention->query, 2), one);
    struct value *columns = compose_dim(builder, mask, -1);
    struct value *shape =
        compose_select(builder, is_vector, one, JOIN(builder, compose_dim(builder, mask, 0), one, rows, columns));
    struct value *flags = compose_reshape(builder, compose_slice(builder, flat, 0, INTEGERS(builder, 0), count), shape);
    struct value *is_set = compose_binary(builder, BINARY_LESS, compose_scalar_like(builder, flags, 0), flags);
    struct value *is_dummy = attention_both(builder, compose_has_rank(builder, mask, 2),
                                            compose_binary(builder, BINARY_EQUAL, columns, one));
    return compose_select(builder, is_vector, in_range, compose_binary(builder, BINARY_OR, is_set, is_dummy));
}

/* The keys that do not come after the query. The last query sees all, even if there are more keys than queries. */
static struct value *earlier_keys(struct builder *builder, const struct attention *attention, struct value *past) {
    struct value *rows = attention_query_positions(builder, attention->query, NULL);
    struct value *last = compose_with_scalar(builder, BINARY_SUB, compose_dim(builder, attention->query, 2), 1);
    struct value *is_last = compose_binary(builder, BINARY_EQUAL, rows, last);
    rows = compose_add_optional(builder, rows, past ? compose_dim(builder, past, 2) : NULL);
    rows = compose_select(builder, is_last, compose_dim(builder, attention->key, 2), rows);
    return attention_window(builder, rows, attention_key_positions(builder, attention->key), UNBOUNDED, 0);
}

struct context {
    struct value *past_key, *past_value, *mask, *bias; /* each may be NULL */
};

/* Appends the keys and values in `heads` to their past. Masks are finite, so a row that is all padding is no NaN. */
static struct attended attend_in_context(struct node_import *node, struct projections *heads, struct context context) {
    struct builder *builder = node->builder;
    heads->key = heads_append(builder, compose_widen(builder, context.past_key), heads->key);
    heads->value = heads_append(builder, compose_widen(builder, context.past_value), heads->value);
    struct attention attention = {heads->query, heads->key, heads->value, .scale = onnx_float(node, "scale", 0)};
    assay_dtype dtype = heads->query ? heads->query->type.dtype : ASSAY_FLOAT32;
    float filler = onnx_float(node, "mask_filter_value", -10000);
    struct value *bias = NULL, *given = compose_widen(builder, context.bias);
    if (context.mask)
        bias = attention_mask_bias(builder, NULL, unpadded_keys(builder, context.mask, &attention), dtype, filler);
    if (onnx_flag(node, "unidirectional", false))
        bias = attention_mask_bias(builder, bias, earlier_keys(builder, &attention, context.past_key), dtype, -FLT_MAX);
    attention.bias = bias ? compose_add_optional(builder, bias, given) : given;
    return attend(builder, &attention);
}

static struct projections split_all_heads(struct builder *builder, struct projections packed, int32_t heads,
                                          int32_t shared_heads) {
    packed.query = heads_split(builder, packed.query, heads);
    packed.key = heads_split(builder, packed.key, shared_heads);
    packed.value = heads_split(builder, packed.value, shared_heads);
    return packed;
}

static struct value *take(struct builder *builder, struct value *x, int32_t axis, int index) {
    return x ? BUILD(builder, &op_gather, &(struct axis_attrs){axis}, x, builder_scalar(builder, ASSAY_INT64, index))
             : NULL;
}

struct value *microsoft_attention(struct node_import *node, struct value *projected, struct value *mask_index,
                                  struct value *past, struct value *attention_bias) {
    struct builder *builder = node->builder;
    if (onnx_flag(node, "do_rotary", false))
        onnx_refuse(node, "do_rotary is not supported");
    onnx_dismiss(node, "rotary_embedding_dim");
    if (onnx_flag(node, "past_present_share_buffer", false))
        onnx_refuse(node, "a buffer shared by the past and the present is not supported");
    if (mask_index && mask_index->type.shape.rank > 3)
        onnx_refuse(node, "a mask of rank 4 is not supported");
    int32_t count = onnx_head_count(node, "num_heads");
    struct value *sizes = onnx_ints_constant(node, "qkv_hidden_sizes");
    struct projections heads = projections_split(builder, compose_widen(builder, projected), -1, sizes);
    heads = split_all_heads(builder, heads, count, count);
    struct context context = {.past_key = take(builder, past, 0, 0), .mask = mask_index, .bias = attention_bias};
    context.past_value = take(builder, past, 0, 1);
    struct value *result = heads_merge(builder, attend_in_context(node, &heads, context).result);
    if (!result)
        return NULL;
    if (onnx_wants_output(node, 1)) {
        struct value *key = compose_unsqueeze(builder, heads.key, 0);
        struct value *present = JOIN(builder, key, compose_unsqueeze(builder, heads.value, 0));
        onnx_set_output(node, 1, compose_cast(builder, present, projected->type.dtype));
    }
    return compose_cast(builder, result, projected->type.dtype);
}

static struct value *import_attention(struct node_import *node) {
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS };
    struct value *projected = BUILD(node->builder, &op_matmul, NULL, node->inputs[INPUT], node->inputs[WEIGHTS]);
    projected = compose_add_optional(node->builder, projected, onnx_input(node, BIAS));
    return microsoft_attention(node, projected, onnx_input(node, MASK), onnx_input(node, PAST),
                               onnx_input(node, ATTENTION_BIAS));
}

/* One of the parts of [batch, length, heads, parts, size], as packed heads. */
static struct value *interleaved_part(struct builder *builder, struct value *x, int index) {
    return BUILD(builder, &op_reshape, NULL, take(builder, x, 3, index), INTEGERS(builder, 0, 0, -1));
}

static struct projections multi_head_operands(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *query = compose_widen(builder, node->inputs[0]), *key = compose_widen(builder, onnx_input(node, 1));
    struct projections operands = {query, key, compose_widen(builder, onnx_input(node, 2))};
    if (!key)
        operands.query = interleaved_part(builder, query, 0);
    if (!key || !operands.value) {
        operands.key = key ? interleaved_part(builder, key, 0) : interleaved_part(builder, query, 1);
        operands.value = key ? interleaved_part(builder, key, 1) : interleaved_part(builder, query, 2);
    }
    return operands;
}

/* Heads that come already split hold their bias. */
static struct value *bias_if_packed(struct builder *builder, struct value *x, struct value *heads, struct value *bias) {
    if (!x || x->type.shape.rank == 4)
        return heads;
    struct value *shape =
        JOIN(builder, compose_dim(builder, heads, 1), INTEGERS(builder, 1), compose_dim(builder, heads, 3));
    bias = compose_select(builder, compose_has_rank(builder, x, 3), bias, compose_scalar_like(builder, bias, 0));
    return compose_binary(builder, BINARY_ADD, heads, compose_reshape(builder, bias, shape));
}

static struct projections multi_head_projections(struct node_import *node, struct value *bias) {
    struct builder *builder = node->builder;
    int32_t count = onnx_head_count(node, "num_heads");
    struct projections given = multi_head_operands(node), heads;
    heads.query = heads_split(builder, given.query, count);
    heads.key = heads_split_if_packed(builder, given.key, count);
    heads.value = heads_split_if_packed(builder, given.value, count);
    if (!bias)
        return heads;
    struct value *width = compose_dim(builder, given.query, -1);
    struct value *value_width = compose_with_scalar(builder, BINARY_MUL, compose_dim(builder, heads.value, -1), count);
    struct projections biases =
        projections_split(builder, compose_widen(builder, bias), 0, JOIN(builder, width, width, value_width));
    heads.query = bias_if_packed(builder, given.query, heads.query, biases.query);
    heads.key = bias_if_packed(builder, given.key, heads.key, biases.key);
    heads.value = bias_if_packed(builder, given.value, heads.value, biases.value);
    return heads;
}

/* Outputs 1 and 2 are the present. */
static struct value *finish_with_present(struct node_import *node, struct value *result, struct projections heads) {
    struct builder *builder = node->builder;
    assay_dtype dtype = node->inputs[0]->type.dtype;
    onnx_set_output(node, 1, compose_cast(builder, heads.key, dtype));
    onnx_set_output(node, 2, compose_cast(builder, heads.value, dtype));
    return compose_cast(builder, heads_merge(builder, result), dtype);
}

static struct value *import_multi_head_attention(struct node_import *node) {
    enum { BIAS = 3, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, CACHE_INDIRECTION };
    if (onnx_input(node, PAST_LENGTH) || onnx_input(node, CACHE_INDIRECTION))
        onnx_refuse(node, "a buffer shared by the past and the present is not supported");
    heads_check_past(node, PAST_KEY);
    struct projections heads = multi_head_projections(node, onnx_input(node, BIAS));
    struct context context = {onnx_input(node, PAST_KEY), onnx_input(node, PAST_VALUE), onnx_input(node, MASK),
                              onnx_input(node, ATTENTION_BIAS)};
    struct attended stages = attend_in_context(node, &heads, context);
    onnx_set_output(node, 3, compose_cast(node->builder, stages.biased, node->inputs[0]->type.dtype));
    return finish_with_present(node, stages.result, heads);
}

/* ---- GroupQueryAttention ---- */

enum {
    GROUP_PAST_KEY = 3,
    GROUP_PAST_VALUE,
    GROUP_LAST_POSITIONS,
    GROUP_TOTAL_LENGTH,
    GROUP_COSINES,
    GROUP_SINES,
    GROUP_POSITIONS,
    GROUP_BIAS,
    GROUP_SINKS,
    GROUP_FIRST_UNSUPPORTED,
    GROUP_INPUT_COUNT = 17
};

static void check_group_options(struct node_import *node) {
    static const char *const UNQUANTIZED[] = {"NONE", NULL};
    /* These only describe inputs and outputs that are refused. */
    static const char *const IDLE[] = {"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon",
                                       "qk_output"};
    onnx_choice(node, "k_quant_type", UNQUANTIZED);
    onnx_choice(node, "v_quant_type", UNQUANTIZED);
    for (size_t i = 0; i < COUNT_OF(IDLE); i++)
        onnx_dismiss(node, IDLE[i]);
    if (onnx_flag(node, "sliding_window_cache", false))
        onnx_refuse(node, "a sliding window cache is not supported");
    for (size_t i = GROUP_FIRST_UNSUPPORTED; i < node->input_count; i++)
        if (node->inputs[i])
            onnx_refuse(node, "input %zu is not supported", i);
    if (!onnx_input(node, GROUP_LAST_POSITIONS) || !onnx_input(node, GROUP_TOTAL_LENGTH))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it needs seqlens_k and total_sequence_length");
    heads_check_past(node, GROUP_PAST_KEY);
}

static struct projections group_projections(struct node_import *node) {
    struct builder *builder = node->builder;
    int32_t heads = onnx_head_count(node, "num_heads"), shared = onnx_head_count(node, "kv_num_heads");
    struct projections packed = {.query = compose_widen(builder, node->inputs[0])};
    if (onnx_input(node, 1)) {
        packed.key = compose_widen(builder, node->inputs[1]);
        packed.value = compose_widen(builder, onnx_input(node, 2));
        return split_all_heads(builder, packed, heads, shared);
    }
    struct value *all = heads_split(builder, packed.query, heads + 2 * (int64_t)shared);
    return projections_split(builder, all, 1, INTEGERS(builder, heads, shared, shared));
}

/* The position_ids as [batch, 1, queries]. A first prompt counts on from the very first of them. */
static struct value *given_positions(struct builder *builder, struct value *ids, struct value *length,
                                     struct value *total) {
    struct value *first = take(builder, compose_reshape(builder, ids, INTEGERS(builder, -1)), 0, 0);
    struct value *counted = compose_binary(builder, BINARY_ADD, first, compose_iota(builder, length));
    struct value *is_prompt = compose_binary(builder, BINARY_EQUAL, length, total);
    return compose_unsqueeze(builder, compose_select(builder, is_prompt, counted, ids), 1);
}

/* `positions` is [batch, 1, queries, 1]. */
static void rotate_group(struct node_import *node, struct projections *heads, struct value *positions,
                         struct value *total) {
    struct builder *builder = node->builder;
    struct rotation rotation = {.interleaved = onnx_flag(node, "rotary_interleaved", false)};
    if (!onnx_flag(node, "do_rotary", false))
        return;
    struct value *given = onnx_input(node, GROUP_POSITIONS), *cosines = onnx_input(node, GROUP_COSINES);
    struct value *rows = given ? given_positions(builder, given, compose_dim(builder, heads->query, 2), total)
                               : compose_squeeze(builder, positions, -1);
    rows = compose_forbid_negative(builder, rows);
    rotation.cosines = compose_widen(builder, BUILD(builder, &op_gather, NULL, cosines, rows));
    rotation.sines = compose_widen(builder, BUILD(builder, &op_gather, NULL, onnx_input(node, GROUP_SINES), rows));
    rotation.width = compose_with_scalar(builder, BINARY_MUL, compose_dim(builder, cosines, -1), 2);
    heads->query = heads_rotate(builder, heads->query, &rotation);
    heads->key = heads_rotate(builder, heads->key, &rotation);
}

/* Each sequence keeps its own number of past rows; the new ones follow them, and zeros fill the cache. Gives, for each
 * row of the present, its place among the rows of all heads' [past, new, one of zeros]. */
static struct value *cache_sources(struct builder *builder, struct value *x, struct value *past_length,
                                   struct value *kept, struct value *total) {
    struct value *zero_row = compose_binary(builder, BINARY_ADD, past_length, compose_dim(builder, x, 2));
    struct value *rows = compose_iota(builder, compose_binary(builder, BINARY_MAX, past_length, total));
    struct value *skipped = compose_binary(builder, BINARY_SUB, past_length, kept);
    struct value *later =
        compose_binary(builder, BINARY_MIN, compose_binary(builder, BINARY_ADD, rows, skipped), zero_row);
    struct value *places = compose_select(builder, compose_binary(builder, BINARY_LESS, rows, kept), rows, later);
    /* To keep more rows than the past has is an index out of range. */
    places = compose_select(builder, compose_with_scalar(builder, BINARY_LESS, skipped, 0),
                            INTEGERS(builder, MAX_ELEMENTS), places);

    struct value *heads = compose_dims(builder, x, 0, 2);
    struct value *numbers = compose_iota(builder, compose_reduce(builder, REDUCE_PRODUCT, heads, NULL));
    struct value *starts =
        compose_binary(builder, BINARY_MUL, numbers, compose_with_scalar(builder, BINARY_ADD, zero_row, 1));
    starts = compose_reshape(builder, starts, JOIN(builder, heads, INTEGERS(builder, 1, 1)));
    return compose_squeeze(builder, compose_binary(builder, BINARY_ADD, starts, places), 2);
}

static struct value *update_cache(struct builder *builder, struct value *past, struct value *x, struct value *sources) {
    struct value *padded = BUILD(builder, &op_pad, NULL, x, INTEGERS(builder, 0, 0, 0, 0, 0, 0, 1, 0));
    struct value *all = heads_append(builder, compose_widen(builder, past), padded);
    return BUILD(builder, &op_gather, NULL, BUILD(builder, &op_flatten, &(struct axis_attrs){3}, all), sources);
}

static struct value *group_bias(struct node_import *node, struct value *key, struct value *queries,
                                struct value *ends) {
    struct builder *builder = node->builder;
    int32_t window = onnx_int(node, "local_window_size", UNBOUNDED);
    if (window == 0 || window < UNBOUNDED)
        builder_fail(builder, ASSAY_BAD_MODEL, "attribute \"local_window_size\" must be -1 or positive");
    struct value *keys = attention_key_positions(builder, key);
    struct value *near = attention_window(builder, queries, keys, window > 0 ? window - 1 : UNBOUNDED,
                                          onnx_flag(node, "causal", true) ? 0 : UNBOUNDED);
    struct value *visible = attention_both(builder, near, compose_binary(builder, BINARY_LESS, keys, ends));
    return attention_mask_bias(builder, compose_widen(builder, onnx_input(node, GROUP_BIAS)), visible,
                               compose_working_dtype(node->inputs[0]->type.dtype), -FLT_MAX);
}

static struct value *import_group_query_attention(struct node_import *node) {
    struct builder *builder = node->builder;
    check_group_options(node);
    struct projections heads = group_projections(node);
    struct value *zero = INTEGERS(builder, 0), *past = onnx_input(node, GROUP_PAST_KEY);
    struct value *total = compose_cast(builder, onnx_input(node, GROUP_TOTAL_LENGTH), ASSAY_INT64);
    total = compose_reshape(builder, total, INTEGERS(builder, 1));
    struct value *ends = attention_per_sequence(builder, onnx_input(node, GROUP_LAST_POSITIONS));
    ends = compose_with_scalar(builder, BINARY_ADD, compose_check_below(builder, ends, total), 1);
    /* A first prompt may be padded on the right, and so end before its last query. */
    struct value *kept = compose_binary(builder, BINARY_SUB, ends, compose_dim(builder, heads.query, 2));
    kept = compose_binary(builder, BINARY_MAX, kept, zero);
    struct value *queries = attention_query_positions(builder, heads.query, kept);
    rotate_group(node, &heads, queries, total);

    struct value *sources = cache_sources(builder, heads.key, past ? compose_dim(builder, past, 2) : zero, kept, total);
    heads.key = update_cache(builder, past, heads.key, sources);
    heads.value = update_cache(builder, onnx_input(node, GROUP_PAST_VALUE), heads.value, sources);
    struct attention attention = {heads.query, .scale = onnx_float(node, "scale", 0),
                                  .softcap = onnx_float(node, "softcap", 0)};
    attention.key = compose_slice(builder, heads.key, 2, zero, total);
    attention.value = compose_slice(builder, heads.value, 2, zero, total);
    attention.bias = group_bias(node, attention.key, queries, ends);
    attention.sinks = compose_widen(builder, onnx_input(node, GROUP_SINKS));
    if (onnx_int(node, "smooth_softmax", 0) == 1 && !attention.sinks)
        attention.sinks = compose_scalar_like(builder, heads.query, 0);
    return finish_with_present(node, attend(builder, &attention).result, heads);
}

const struct onnx_operator ONNX_MICROSOFT_ATTENTION[] = {
    {"com.microsoft.Attention", import_attention, 1, 2, 7, 0},
    {"com.microsoft.GroupQueryAttention", import_group_query_attention, 1, 1, GROUP_INPUT_COUNT, 0},
    {"com.microsoft.MultiHeadAttention", import_multi_head_attention, 1, 1, 10, 0},
    {0},
};
