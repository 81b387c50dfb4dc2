/* The parameters of the kernels that only training needs. Channels are last, and `axes` are the forward node's. */
#ifndef BACKENDS_CPU_KERNELS_GRADIENT_PARAMS_H
#define BACKENDS_CPU_KERNELS_GRADIENT_PARAMS_H

#include "backends/cpu/kernels/params.h"

/* Operands of clip_gradient: gradient, y, incoming; unary_params. */

/* Operands: gradient, x, incoming. A task is some channels of an image. */
struct pool_gradient_params {
    struct slide axes[WINDOW_AXES];
    size_t channels, task_channels;
    bool is_max, counts_padding;
    bool windows_overlap, leaves_gaps; /* some cell is in several windows, or may be in none */
    struct function clip;              /* what lies outside it gets no gradient; FUNCTION_IDENTITY for none */
};

/* Operands: next state, state, gradient, settings as ops/gradients.h lists them. */
struct descent_params {
    size_t count, per_task;
};

struct descent_settings {
    float rate, momentum, l1, l2, beta2, epsilon, first_correction, second_correction;
};

/* A filter's gradient is a sum over all pixels, which is cut into blocks by its shape alone. The kernels below take the
 * operands: each block's sum, x, incoming. */

enum { STRETCH_PIXELS = 256, STRETCH_STRIDE = STRETCH_PIXELS + 16 };

/* As a product, a row is an output channel and a column is a (tap, channel), both of one group. A task is some rows and
 * columns of one block. Its scratch memory holds [task_rows][STRETCH_STRIDE], then a stretch of a panel and a vector.
 */
struct filter_gradient_params {
    struct slide axes[WINDOW_AXES];
    size_t groups, inputs, rows, columns;
    size_t pixels, block_pixels;
    size_t task_rows, task_columns;
};

/* The depthwise one has channelwise_params. A task is a block, and its scratch memory holds [taps][channels]. */

/* The gradient behind a max pool whose windows do not overlap has one element at most, in each cell and channel, that
 * is not zero. For the filter's gradient a task is a block of images, of which it holds a few at a time, padded. */
struct sparse_params {
    struct slide down, across;
    size_t images, inputs, outputs;
    size_t cell_height, cell_width, cells_down, cells_across;
    size_t pixel_stride, line_stride, image_stride; /* of a padded image */
    size_t row_vectors;                             /* that cover a kernel row */
    size_t task_images, held_images;
    size_t cell_stride; /* the outputs, rounded up to whole vectors */
};

/* Its scratch memory holds the images, the cells' values, their places, and then the sums. */
static inline size_t held_image_floats(const struct sparse_params *p) {
    return staggered(p->held_images * p->image_stride + 16);
}

static inline size_t held_cell_floats(const struct sparse_params *p) {
    return staggered(p->held_images * p->cells_down * p->cells_across * p->cell_stride);
}

/* Operands of sparse_input_gradient: gradient, filter [outputs][taps][pixel_stride], incoming. A task is an image. Its
 * scratch memory holds the image, then a list of what is not zero, in which each pixel's entries follow a heading. */
struct sparse_entry {
    uint32_t place; /* of the output channel's filter; in a heading, of the pixel's window */
    union {
        float value;
        uint32_t count; /* in a heading */
    };
};

#endif
