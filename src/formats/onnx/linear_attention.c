/* The layers that carry a state of fixed size from token to token: LinearAttention and CausalConvWithState. */
#include "formats/onnx/attention.h"
#include "formats/onnx/subgraph.h"

/* ---- LinearAttention ---- */

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };

/* The state is [batch, key heads, value heads for each, key size, value size]. Each sequence is [batch, tokens] of
 * matrices that broadcast against it. */
enum { QUERY_ROWS, KEY_ROW, KEY_COLUMN, VALUE_ROW, RETENTION, RATE, SEQUENCE_COUNT };

struct head_counts {
    int64_t keys;
    int64_t values_per_key, queries_per_key; /* at least one of these is 1 */
};

static struct head_counts read_head_counts(struct node_import *node) {
    int32_t queries = onnx_head_count(node, "q_num_heads"), keys = onnx_head_count(node, "kv_num_heads");
    int32_t values = node->opset >= 29 ? onnx_int(node, "v_num_heads", 0) : 0;
    if (queries % keys == 0 && (values == 0 || (values > 0 && queries == keys && values % keys == 0)))
        return (struct head_counts){keys, values ? values / keys : 1, queries / keys};
    builder_fail(node->builder, ASSAY_BAD_MODEL, "its numbers of heads do not divide into groups");
    return (struct head_counts){1, 1, 1};
}

static void check_update_rule(struct node_import *node) {
    enum { GATED_DELTA, GATED, DELTA };
    static const char *const RULES[] = {"gated_delta", "gated", "delta", "linear", NULL};
    int rule = onnx_choice(node, "update_rule", RULES);
    bool decays = rule == GATED_DELTA || rule == GATED, corrects = rule == GATED_DELTA || rule == DELTA;
    if (decays != (onnx_input(node, DECAY) != NULL) || corrects != (onnx_input(node, BETA) != NULL))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "update rule \"%s\" takes %s decay and %s beta", RULES[rule],
                     decays ? "a" : "no", corrects ? "a" : "no");
}

/* As float32 [batch, tokens, heads, copies, rows, size], with the batch and the tokens of `leading`. */
static struct value *matrices(struct builder *builder, struct value *x, struct value *leading, int64_t heads,
                              int64_t copies, int64_t rows) {
    struct value *size =
        compose_binary(builder, BINARY_DIV, compose_dim(builder, x, -1), INTEGERS(builder, heads * copies * rows));
    return compose_reshape(builder, compose_cast(builder, x, ASSAY_FLOAT32),
                           JOIN(builder, leading, INTEGERS(builder, heads, copies, rows), size));
}

static struct value *as_column(struct builder *builder, struct value *row) {
    return compose_unsqueeze(builder, compose_squeeze(builder, row, -2), -1);
}

static void lay_out_sequences(struct node_import *node, struct head_counts heads, struct value **sequences) {
    struct builder *builder = node->builder;
    struct value *leading = compose_dims(builder, node->inputs[QUERY], 0, 2);
    struct value *decay = onnx_input(node, DECAY), *beta = onnx_input(node, BETA);
    sequences[QUERY_ROWS] = matrices(builder, node->inputs[QUERY], leading, heads.keys, 1, heads.queries_per_key);
    sequences[KEY_ROW] = matrices(builder, node->inputs[KEY], leading, heads.keys, 1, 1);
    sequences[KEY_COLUMN] = as_column(builder, sequences[KEY_ROW]);
    sequences[VALUE_ROW] = matrices(builder, node->inputs[VALUE], leading, heads.keys, heads.values_per_key, 1);
    if (decay) {
        decay = matrices(builder, decay, leading, heads.keys, heads.values_per_key, 1);
        sequences[RETENTION] = compose_unary(builder, UNARY_EXP, as_column(builder, decay));
    }
    if (beta) {
        beta = BUILD(builder, &op_expand, NULL, beta, INTEGERS(builder, heads.keys * heads.values_per_key));
        sequences[RATE] = matrices(builder, beta, leading, heads.keys, heads.values_per_key, 1);
    }
}

static struct value *update_state(struct builder *builder, struct value *state, struct value *const *token) {
    struct value *written = token[VALUE_ROW];
    if (token[RETENTION])
        state = compose_binary(builder, BINARY_MUL, state, token[RETENTION]);
    if (token[RATE]) {
        written = compose_binary(builder, BINARY_SUB, written, BUILD(builder, &op_matmul, NULL, token[KEY_ROW], state));
        written = compose_binary(builder, BINARY_MUL, written, token[RATE]);
    }
    return compose_binary(builder, BINARY_ADD, state, compose_binary(builder, BINARY_MUL, token[KEY_COLUMN], written));
}

/* Carries the state, and scans what the queries read from it and, if asked, the state too. */
static const struct graph *token_step(struct node_import *node, struct value *const *sequences, bool scans_state) {
    const struct contents floats = {.dtype = ASSAY_FLOAT32};
    struct builder body = subgraph_start_body(node, node->builder);
    struct value *iteration = subgraph_argument(&body, BODY_ITERATION);
    struct value *state = subgraph_input(node, &body, floats), *token[SEQUENCE_COUNT] = {0};
    for (size_t i = 0; i < SEQUENCE_COUNT; i++)
        if (sequences[i])
            token[i] =
                BUILD(&body, &op_gather, &(struct axis_attrs){1}, subgraph_input(node, &body, floats), iteration);
    state = update_state(&body, state, token);
    builder_output(&body, subgraph_argument(&body, BODY_CONDITION));
    builder_output(&body, state);
    builder_output(&body, BUILD(&body, &op_matmul, NULL, token[QUERY_ROWS], state));
    if (scans_state)
        builder_output(&body, state);
    return subgraph_finish(node->builder, &body);
}

static const struct node *run_tokens(struct node_import *node, struct value *state, struct value *const *sequences,
                                     bool scans_state) {
    struct builder *builder = node->builder;
    struct value *tokens = compose_to_scalar(builder, compose_dim(builder, sequences[QUERY_ROWS], 1));
    struct value *inputs[3 + SEQUENCE_COUNT] = {tokens, NULL, state};
    struct loop_attrs attrs = {.carried_count = 1};
    struct node_spec spec = {
        .op = &op_loop, .attrs = &attrs, .inputs = inputs, .input_count = 3, .output_count = scans_state ? 3 : 2};
    for (size_t i = 0; i < SEQUENCE_COUNT; i++)
        if (sequences[i])
            inputs[spec.input_count++] = sequences[i];
    spec.subgraphs[0] = token_step(node, sequences, scans_state);
    return builder_node(builder, &spec);
}

/* From [tokens, batch, ...] to [batch, tokens, rest], also where no token gave the loop a shape. */
static struct value *batch_first(struct builder *builder, struct value *scanned, struct value *query,
                                 struct value *rest) {
    struct value *shape = JOIN(builder, compose_dim(builder, query, 1), compose_dim(builder, query, 0), rest);
    return compose_move_axis(builder, compose_reshape(builder, scanned, shape), 0, 1);
}

static struct value *import_linear_attention(struct node_import *node) {
    struct builder *builder = node->builder;
    struct head_counts heads = read_head_counts(node);
    check_update_rule(node);
    onnx_dismiss(node, "chunk_size");
    float scale = onnx_float(node, "scale", 0);
    struct value *query = node->inputs[QUERY], *past = onnx_input(node, PAST_STATE), *sequences[SEQUENCE_COUNT] = {0};
    lay_out_sequences(node, heads, sequences);

    struct value *batch = compose_dim(builder, query, 0), *key_size = compose_dim(builder, sequences[KEY_ROW], -1);
    struct value *value_size = compose_dim(builder, sequences[VALUE_ROW], -1);
    struct value *shape =
        JOIN(builder, batch, INTEGERS(builder, heads.keys, heads.values_per_key), key_size, value_size);
    struct value *state = past ? compose_reshape(builder, compose_cast(builder, past, ASSAY_FLOAT32), shape)
                               : BUILD(builder, &op_expand, NULL, builder_scalar(builder, ASSAY_FLOAT32, 0), shape);
    bool scans_state = node->opset >= 29 && onnx_wants_output(node, 2);
    const struct node *loop = run_tokens(node, state, sequences, scans_state);
    if (!loop)
        return NULL;

    int64_t state_heads = heads.keys * heads.values_per_key;
    assay_dtype state_dtype = (past ? past : query)->type.dtype;
    struct value *state_shape = JOIN(builder, INTEGERS(builder, state_heads), key_size, value_size);
    struct value *present = compose_reshape(builder, loop->outputs[0], JOIN(builder, batch, state_shape));
    onnx_set_output(node, 1, compose_cast(builder, present, state_dtype));
    if (scans_state)
        onnx_set_output(node, 2,
                        compose_cast(builder, batch_first(builder, loop->outputs[2], query, state_shape), state_dtype));

    struct value *width =
        compose_binary(builder, BINARY_MUL, value_size, INTEGERS(builder, state_heads * heads.queries_per_key));
    struct value *y = attention_scale(builder, batch_first(builder, loop->outputs[1], query, width), scale, key_size);
    return compose_cast(builder, y, query->type.dtype);
}

/* ---- CausalConvWithState ---- */

static struct value *pad_samples(struct builder *builder, struct value *x, struct value *before, struct value *after) {
    return BUILD(builder, &op_pad, NULL, x, JOIN(builder, before, after), NULL, INTEGERS(builder, 2));
}

static struct value *import_causal_conv(struct node_import *node) {
    static const char *const ACTIVATIONS[] = {"none", "silu", "swish", NULL};
    struct builder *builder = node->builder;
    bool activates = onnx_choice(node, "activation", ACTIVATIONS) != 0;
    struct conv_attrs attrs = {.window = UNIT_WINDOW};
    attrs.window.rank = 1;
    attrs.window.dilation[0] = node->opset >= 29 ? onnx_int(node, "dilation", 1) : 1;
    struct value *x = node->inputs[0], *filter = node->inputs[1], *past = onnx_input(node, 3);
    const assay_shape *taps = &filter->type.shape;
    if (!shape_is_known(taps))
        return onnx_refuse(node, "a weight of open shape is not supported");
    if (taps->rank != 3 || taps->dims[0] > INT32_MAX || taps->dims[2] < 1 || taps->dims[2] > INT32_MAX ||
        attrs.window.dilation[0] < 1) {
        builder_fail(builder, ASSAY_BAD_MODEL, "it needs a weight of [channels, 1, taps] and a positive dilation");
        return NULL;
    }
    attrs.groups = (int32_t)taps->dims[0];

    struct value *zero = INTEGERS(builder, 0), *length = compose_dim(builder, x, 2);
    struct value *history = INTEGERS(builder, (taps->dims[2] - 1) * attrs.window.dilation[0]);
    if (past) /* refuses one of another length */
        past = compose_reshape(builder, past, JOIN(builder, compose_dims(builder, x, 0, 2), history));
    struct value *samples = past ? heads_append(builder, past, x) : pad_samples(builder, x, history, zero);
    onnx_set_output(node, 1, compose_slice(builder, samples, 2, length, INTEGERS(builder, INT64_MAX)));

    /* A window must fit at least once, so an empty input gets one sample, whose result is dropped. */
    struct value *extra = compose_cast(builder, compose_binary(builder, BINARY_EQUAL, length, zero), ASSAY_INT64);
    struct value *y =
        BUILD(builder, &op_conv, &attrs, pad_samples(builder, samples, zero, extra), filter, onnx_input(node, 2));
    return compose_slice(builder, activates ? compose_unary(builder, UNARY_SILU, y) : y, 2, zero, length);
}

const struct onnx_operator ONNX_LINEAR_ATTENTION[] = {
    {"CausalConvWithState", import_causal_conv, 27, 2, 4, 0},
    {"LinearAttention", import_linear_attention, 27, 3, 6, 0},
    {0},
};
