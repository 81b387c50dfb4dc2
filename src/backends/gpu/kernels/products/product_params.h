/* The parameters of float products: convolutions, matmul, and those within attention and recurrent cells. The kernels
 * take y, x, the packed weights, the bias, the residual, and zeros that stand for the padding. */
#ifndef BACKENDS_GPU_KERNELS_PRODUCTS_PRODUCT_PARAMS_H
#define BACKENDS_GPU_KERNELS_PRODUCTS_PRODUCT_PARAMS_H

enum { SWEEP_DEPTH, SWEEP_HEIGHT, SWEEP_WIDTH, SWEEP_AXES };
enum { MOST_BATCH_LOOPS = 5, MOST_PACKED_PARTS = 4 };

/* Along one axis, tap k of output o reads input o * stride + k * dilation + origin. */
struct sweep {
    int32_t input, output, size, stride, dilation, origin;
    int32_t y_stride; /* in elements */
};

struct epilogue {
    int32_t has_bias, has_residual;
    int32_t activation;
    float alpha, beta;
};

/* One of the loops over independent products, with its strides in elements. */
struct batch_loop {
    int32_t extent;
    int32_t x, y, bias;
    int32_t weights; /* in whole matrices, once they are packed */
};

/* For each index of the loops, y [rows][columns] = x [rows][terms] * weights [terms][columns]. In a window, a row is an
 * output pixel and its terms are `depth` channels of each tap in turn. */
struct product_params {
    int32_t rows, columns, terms;
    int32_t x_stride; /* from row to row; in a window, from pixel to pixel */
    int32_t y_stride; /* from row to row; in a window, from image to image */
    int32_t is_window, depth;
    struct sweep axes[SWEEP_AXES];
    int32_t loop_count, batches;
    struct batch_loop loops[MOST_BATCH_LOOPS]; /* the innermost first */
    struct epilogue epilogue;

    int32_t row_tiles, panels;
    int32_t rows_vary_fastest; /* from one group to the next */
    /* With more splits than one, operand Y takes partial sums: [splits][batches][rows][columns]. */
    int32_t splits, split_terms;
};

/* Packed weights are [matrices][panels][terms][panel_width], with zeros past the last column. The columns come from
 * operands 1 and on, `part_columns` from each. */
struct packing_params {
    int32_t columns, terms, depth, panel_width, panels;
    int32_t panels_abreast;              /* that axis 0 of the grid runs across: one, or all */
    int32_t part_columns, present_parts; /* a bit for each; the others are zeros */
    int32_t column_stride, depth_stride;
    int32_t taps[SWEEP_AXES], tap_strides[SWEEP_AXES];
    int32_t loop_count, extents[MOST_BATCH_LOOPS], strides[MOST_BATCH_LOOPS];
};

/* The weights are [taps][channels, rounded up to whole vectors]. An item takes `span` pixels of one line. */
struct depthwise_params {
    int32_t channels, multiplier; /* of the result, and how many of these each input channel has */
    int32_t vectors, span, spans, items;
    int32_t y_stride; /* from image to image */
    struct sweep axes[SWEEP_AXES];
    struct epilogue epilogue;
};

enum { WINOGRAD_TILE = 4, WINOGRAD_SPAN = WINOGRAD_TILE + 2 };

/* The channels are whole vectors. */
struct winograd_params {
    int32_t inputs, outputs;
    int32_t panels, panel_width, input_stride, output_stride, tap_stride; /* of the filter */
    int32_t tiles, tiles_down, tiles_across, input_tile_stride, output_tile_stride;
    struct sweep down, across;
    struct epilogue epilogue;
};

#endif
