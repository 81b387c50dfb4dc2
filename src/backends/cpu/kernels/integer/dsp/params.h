/* The parameters of the kernels for microcontrollers, which keep flash, RAM and stack small. Only those named
 * for the float rule use floating point. Each is one task. */
#ifndef BACKENDS_CPU_KERNELS_INTEGER_DSP_PARAMS_H
#define BACKENDS_CPU_KERNELS_INTEGER_DSP_PARAMS_H

#include "backends/cpu/kernels/integer/params.h"

enum {
    DSP_WORD = 4,        /* bytes, which are also a depthwise convolution's channels at a time */
    DSP_TILE_ROWS = 4,   /* 8 sums, 2 pairs of weights, 2 of activations and 2 pointers make 14 registers */
    DSP_PANEL_WIDTH = 2, /* columns */
    DSP_TAP_BYTES = 8    /* room for an address on any machine */
};

/* The fixed-point part of a struct scaler. For SCALE_FLOAT, the nudge is the bias and the multiplier a float's bits. */
struct dsp_scaler {
    int64_t nudge;
    int32_t multiplier;
    uint8_t left, right;
};

static inline struct dsp_scaler dsp_scaler_of(const struct scaler *scaler, int64_t bias) {
    uint64_t scaled_bias = ((uint64_t)(bias + scaler->bias) << scaler->left) * (uint64_t)scaler->multiplier;
    return (struct dsp_scaler){(int64_t)((uint64_t)scaler->nudge + scaled_bias), scaler->multiplier,
                               (uint8_t)scaler->left, (uint8_t)scaler->right};
}

/* A convolution, or a matmul as one of single pixels. Operands: y, x, packed weights, and scratch memory. That is the
 * step's and not the thread's, so that it fits between tensors where they are small. */
enum { DSP_SCRATCH = GEMM_WEIGHTS + 1 };

struct dsp_conv_params {
    struct slide down, across;
    size_t images, x_channels, y_channels;
    bool is_dense; /* each window is one pixel of whole words, and they follow each other */
    int32_t x_zero_point, x_flip;
    int32_t weight_zero_point; /* which a depthwise convolution has packed */
    struct byte_result result;
};

/* Operands: y, x. All but BYTES_SCALED_AVERAGE. */
struct dsp_pool_params {
    struct slide axes[WINDOW_AXES];
    enum byte_pooling pooling;
    size_t channels, pixels;
    int32_t x_flip;
    struct dsp_scaler scaler;
    struct byte_result result;
};

/* As struct integer_binary_params. */
struct dsp_binary_params {
    struct loop_nest nest;
    size_t rows;
    bool multiplies, subtracts, addends_tie_away;
    int32_t zero_points[2], flip;
    struct dsp_scaler inputs[2], scaler;
    struct byte_result result;
};

#endif
