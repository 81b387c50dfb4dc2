/* ONNX's Fourier transforms, their windows, and the mel matrix. */
#include "ops/spectral.h"

#include "formats/compose.h"
#include "formats/onnx/node.h"

#include <math.h>

static struct value *import_dft(struct node_import *node) {
    struct fourier_attrs attrs = {onnx_flag(node, "inverse", false), onnx_flag(node, "onesided", false)};
    struct value *axis = onnx_input(node, 2);
    if (node->opset < 20 && axis)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "\"axis\" is an attribute, not an input, before opset 20");
    if (!axis)
        axis = INTEGERS(node->builder, node->opset < 20 ? onnx_int(node, "axis", 1) : -2);
    return BUILD(node->builder, &op_dft, &attrs, node->inputs[0], axis, onnx_input(node, 1));
}

static struct value *import_stft(struct node_import *node) {
    struct fourier_attrs attrs = {.one_sided = onnx_flag(node, "onesided", true)};
    return builder_apply(node->builder, &op_stft, &attrs, node->inputs, node->input_count);
}

static struct value *in_output_type(struct node_import *node, struct value *x) {
    return compose_cast(node->builder, x, onnx_dtype_attribute(node, "output_datatype", ASSAY_FLOAT32));
}

enum { HANN, HAMMING, BLACKMAN };
enum { MAX_HARMONICS = 3 };

/* A sum of cosines, worked out in float64. */
static struct value *import_window(struct node_import *node) {
    double weights[][MAX_HARMONICS] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    if (node->variant == HAMMING && node->opset >= 29) {
        weights[HAMMING][0] = onnx_float(node, "alpha", 0.54f);
        weights[HAMMING][1] = -onnx_float(node, "beta", 0.46f);
    }
    struct builder *builder = node->builder;
    struct value *size = compose_cast(builder, compose_to_scalar(builder, node->inputs[0]), ASSAY_FLOAT64);
    struct value *period = onnx_flag(node, "periodic", true) ? size : compose_with_scalar(builder, BINARY_SUB, size, 1);
    struct value *turns = compose_binary(builder, BINARY_DIV, compose_checked_iota(builder, size), period);
    struct value *sum = builder_scalar(builder, ASSAY_FLOAT64, weights[node->variant][0]);
    for (int i = 1; i < (node->variant == BLACKMAN ? 3 : 2); i++) {
        struct value *wave =
            compose_unary(builder, UNARY_COS, compose_with_scalar(builder, BINARY_MUL, turns, 2 * M_PI * i));
        sum = compose_binary(builder, BINARY_ADD, sum,
                             compose_with_scalar(builder, BINARY_MUL, wave, weights[node->variant][i]));
    }
    return in_output_type(node, sum);
}

static struct value *import_mel_weights(struct node_import *node) {
    return in_output_type(node, builder_apply(node->builder, &op_mel_weights, NULL, node->inputs, node->input_count));
}

const struct onnx_operator ONNX_SPECTRAL[] = {
    {"BlackmanWindow", import_window, 17, 1, 1, BLACKMAN},
    {"DFT", import_dft, 17, 1, 3, 0},
    {"HammingWindow", import_window, 17, 1, 1, HAMMING},
    {"HannWindow", import_window, 17, 1, 1, HANN},
    {"MelWeightMatrix", import_mel_weights, 17, MEL_INPUT_COUNT, MEL_INPUT_COUNT, 0},
    {"STFT", import_stft, 17, 2, 4, 0},
    {0},
};
