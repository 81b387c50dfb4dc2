/* From floats to integers and their scales, in the way that all output formats share. */
#ifndef QUANTIZE_SCALES_H
#define QUANTIZE_SCALES_H

#include "quantize/quantizer.h"

struct byte_scale {
    float scale;
    int32_t zero_point; /* for int8; uint8 has 128 more */
};

/* Spreads the 256 levels over the range, widened to hold zero exactly. An empty range still gets a usable scale. */
struct byte_scale scale_for_range(struct range range);

/* The constants of a convolution or a matmul. Floats may lie at any address. */
struct float_weights {
    const void *weights;
    assay_shape shape;
    int32_t channel_axis; /* of the output channels; -1 gives all weights one scale */
    const void *bias;     /* one for each channel; may be NULL */
    size_t bias_count;
    float input_scale;
};

struct integer_weights {
    int8_t *weights; /* within ±127, with zero point 0 */
    size_t scale_count;
    float *scales;
    int32_t *bias;      /* NULL if there was none */
    float *bias_scales; /* input_scale * scales */
};

/* A channel's scale is widened where its bias or its sums would overflow 32 bits, and a dead channel gets a usable one.
 * Fails on weights that are not finite. */
MUST_USE assay_status quantize_weights(const struct float_weights *floats, struct arena *arena,
                                       struct integer_weights *integers, assay_error *error);

/* Takes out of the bias what rounding the weights adds to each channel's mean, given the calibration of the node's x.
 * `floats` must hold the weights as the node, a convolution or a matmul, has them. */
void correct_bias(const struct node *node, const struct calibration *input, const struct float_weights *floats,
                  struct integer_weights *integers);

#endif
