/* The parts of com.microsoft's float operators that their quantised twins share. */
#ifndef FORMATS_ONNX_MICROSOFT_H
#define FORMATS_ONNX_MICROSOFT_H

#include "formats/onnx/node.h"

/* Attention from its projection on: `projected` is input * weights + bias, in floats. The other operands may be NULL.
 * Reads all of the operator's attributes, sets output 1 (the present) and returns output 0. */
struct value *microsoft_attention(struct node_import *node, struct value *projected, struct value *mask_index,
                                  struct value *past, struct value *attention_bias);

/* The rows of the three tables that the tokens select, in floats. */
struct token_embeddings {
    struct value *words, *positions;
    struct value *segments; /* may be NULL */
};

/* 0, 1, 2 ... along a sequence of `ids`: the rows to take from the table of positions. */
struct value *microsoft_default_positions(struct builder *builder, struct value *ids);

/* EmbedLayerNormalization from its look-ups on. `mask` may be NULL. Reads the attributes, sets outputs 1 (the mask
 * index) and 2 (the sum) and returns output 0. */
struct value *microsoft_embed_layer_norm(struct node_import *node, struct token_embeddings rows, struct value *gamma,
                                         struct value *beta, struct value *mask);

#endif
