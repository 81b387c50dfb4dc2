/* ONNX's linear quantisation, for the operators that have it built in. */
#ifndef FORMATS_ONNX_QUANTIZERS_H
#define FORMATS_ONNX_QUANTIZERS_H

#include "formats/onnx/node.h"

/* real = (stored - zero point) * scale. A constant pair for a tensor of integers, or for each index along its axis,
 * becomes a quantization in the type; any other is spelt out in arithmetic. */
struct linear_quantizer {
    size_t scale, zero_point; /* places among the node's inputs; the second may be left out */
    int32_t axis;             /* that a vector of scales runs along, or that is cut into blocks */
    int32_t block_size;       /* 0 for none */
    assay_dtype precision;    /* of the division, or of the dequantised result; ASSAY_NO_DTYPE for the scale's */
    bool overflows;           /* an 8-bit float does not saturate */
};

/* Both take and give plain numbers. */
struct value *onnx_quantize(struct node_import *node, struct value *x, assay_dtype to, struct linear_quantizer by);
struct value *onnx_dequantize(struct node_import *node, struct value *x, struct linear_quantizer by);

/* The last steps of a quantisation, for what has been divided by its scale. The zero point is a float, or NULL. */
struct value *onnx_round_to_codes(struct builder *builder, struct value *steps, struct value *zero_point,
                                  assay_dtype to);

/* DynamicQuantizeLinear of float32, with ONNX Runtime's bits. */
struct dynamic_quantization {
    struct value *codes, *scale, *zero_point; /* uint8, a float32 scalar and a uint8 scalar */
};
struct dynamic_quantization onnx_quantize_dynamically(struct builder *builder, struct value *x);

#endif
