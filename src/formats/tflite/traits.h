/* What a writer must know of TFLite's operators: their integer forms, fused activations and versions. */
#ifndef FORMATS_TFLITE_TRAITS_H
#define FORMATS_TFLITE_TRAITS_H

#include "formats/tflite/schema.h"

/* How an operator works on quantised tensors, by TFLite's quantisation specification. */
enum integer_form {
    FORM_NONE,
    FORM_WEIGHTED, /* constant weights at TFLITE_WEIGHTS, and a bias after them and after its operand */
    FORM_RESCALES, /* each operand and the result have a scale of their own */
    FORM_FIXED,    /* the result's scale is prescribed */
    FORM_AVERAGES, /* operands and results share one scale */
    FORM_SELECTS,  /* likewise, and each element of a result is one of an operand's, or padding */
    FORM_INSPECTS, /* the result is plain integers */
};

enum { TFLITE_WEIGHTS = 1, EVERY_INPUT = UINT8_MAX };

struct tflite_traits {
    int16_t code;
    uint8_t form;     /* enum integer_form */
    uint8_t operands; /* a bit for each input that holds activations, or EVERY_INPUT */
    /* The versions that brought these; 0 for the first. */
    uint8_t int8, int16, int64, bools, past_rank_4;
    uint8_t max_rank; /* that TFLite's kernel takes; 0 for any */
};

/* Never NULL: an operator that is not listed has FORM_NONE, and nothing to observe. */
const struct tflite_traits *tflite_traits(int32_t code);

static inline bool tflite_is_operand(const struct tflite_operator *op, size_t input) {
    uint8_t operands = tflite_traits(op->code)->operands;
    return op->inputs.items[input] >= 0 && (operands == EVERY_INPUT || (input < 8 && operands >> input & 1));
}

/* As the options number them. Integer kernels know no others. */
enum tflite_activation { FUSED_NONE, FUSED_RELU, FUSED_RELU_N1_TO_1, FUSED_RELU6, FUSED_CLIP_COUNT };

int64_t tflite_fused_activation(const struct tflite_operator *op);
/* FUSED_NONE unless the operator is itself such a clip. */
enum tflite_activation tflite_as_activation(const struct tflite_operator *op);
/* If `reader` is a clip that `op` can apply itself, gives `op` that and the reader's output. */
bool tflite_fuse_activation(struct tflite_operator *op, const struct tflite_operator *reader);

/* A version tells an older runtime that it cannot run an operator, so each gets the lowest that covers what it uses. */
int32_t tflite_lowest_version(const struct tflite_subgraph *subgraph, const struct tflite_operator *op);

#endif
