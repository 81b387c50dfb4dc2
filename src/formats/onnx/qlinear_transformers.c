/* ONNX Runtime's quantised attention and embedding, in which only the first step is on integers. */
#include "formats/compose.h"
#include "formats/onnx/microsoft.h"
#include "formats/onnx/qlinear.h"

static struct value *import_attention(struct node_import *node) {
    enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO_POINT, WEIGHT_ZERO_POINT, PAST };
    struct value *product = qlinear_float_product(node, (struct qlinear){X, X_SCALE, X_ZERO_POINT},
                                                  (struct qlinear){WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO_POINT});
    struct value *projected = compose_binary(node->builder, BINARY_ADD, product, node->inputs[BIAS]);
    return projected ? microsoft_attention(node, projected, onnx_input(node, MASK), onnx_input(node, PAST), NULL)
                     : NULL;
}

enum {
    IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    GAMMA,
    BETA,
    MASK,
    FIRST_SCALE,
    FIRST_ZERO_POINT = FIRST_SCALE + 5
};

/* The rows of a table, or without any the whole of it, as floats. */
static struct value *read_table(struct node_import *node, size_t table, struct value *rows) {
    struct value *values = qlinear_input(node, table);
    return qlinear_dequantize(node, rows ? compose_look_up(node->builder, values, rows) : values,
                              (struct qlinear){table, FIRST_SCALE + table - WORDS, FIRST_ZERO_POINT + table - WORDS});
}

static struct value *import_embedding(struct node_import *node) {
    struct value *ids = node->inputs[IDS], *segment_ids = onnx_input(node, SEGMENT_IDS);
    struct token_embeddings rows = {
        .words = read_table(node, WORDS, ids),
        .positions = read_table(node, POSITIONS, microsoft_default_positions(node->builder, ids)),
        .segments = segment_ids ? read_table(node, SEGMENTS, segment_ids) : NULL,
    };
    struct value *gamma = read_table(node, GAMMA, NULL), *beta = read_table(node, BETA, NULL);
    return beta ? microsoft_embed_layer_norm(node, rows, gamma, beta, onnx_input(node, MASK)) : NULL;
}

const struct onnx_operator ONNX_QLINEAR_TRANSFORMERS[] = {
    {"com.microsoft.QAttention", import_attention, 1, 5, 9, 0},
    {"com.microsoft.QEmbedLayerNormalization", import_embedding, 1, 1, 18, 0},
    {0},
};
