/* The gradient of a convolution's filter, with channels last. Operands: the sums of each block, x, incoming. */
#include "gradients_params.h"

/* Of a tap within its window, or of a window's first tap within the input. */
struct position {
    int z, y, x;
};

FUNCTION struct position tap_position(struct gradient_window w, int tap) {
    int line = tap / w.x.size;
    struct position position = {line / w.y.size * w.z.dilation, line % w.y.size * w.y.dilation,
                                tap % w.x.size * w.x.dilation};
    return position;
}

struct corner {
    int image;
    struct position at;
};

FUNCTION struct corner window_corner(struct gradient_window w, int pixel) {
    int line = pixel / w.x.output, plane = line / w.y.output;
    struct corner corner = {plane / w.z.output,
                            {plane % w.z.output * w.z.stride - w.z.pad_begin,
                             line % w.y.output * w.y.stride - w.y.pad_begin,
                             pixel % w.x.output * w.x.stride - w.x.pad_begin}};
    return corner;
}

/* `x` points to the channel in the first pixel. */
FUNCTION float read_tap(struct gradient_window w, GLOBAL const float *x, int channels, struct corner corner,
                        struct position tap) {
    uint32_t z = corner.at.z + tap.z, y = corner.at.y + tap.y, column = corner.at.x + tap.x;
    if (z >= (uint32_t)w.z.input || y >= (uint32_t)w.y.input || column >= (uint32_t)w.x.input)
        return 0.0f;
    return x[(((corner.image * w.z.input + z) * w.y.input + y) * w.x.input + column) * channels];
}

#ifdef ITEMS_ACROSS
#define TILE (ITEMS_ACROSS * FILTER_ITEM_SIDE)
#define GROUP_ITEMS (ITEMS_ACROSS * ITEMS_ACROSS)

/* A group takes one square tile of the sums of one block. Its items stage a stretch of pixels together, each always the
 * same row and column, so that neighbours read neighbouring channels. */
KERNEL(filter_gradient, struct filter_sum_params) {
    SHARED float staged_incoming[FILTER_STRETCH][TILE], staged_x[FILTER_STRETCH][TILE];
    SHARED struct corner corners[FILTER_STRETCH];
    int column_tiles = (p.columns - 1) / TILE + 1, row_tiles = (p.rows - 1) / TILE + 1;
    int first_column = GROUP(0) % column_tiles * TILE, first_row = GROUP(0) / column_tiles % row_tiles * TILE;
    int group = GROUP(0) / column_tiles / row_tiles, block = GROUP(1);

    int item = ITEM_IN_GROUP(0), lane = item % TILE;
    /* A lane beyond the matrix repeats its edge, into sums that are never stored. */
    int row = min(first_row + lane, p.rows - 1), column = min(first_column + lane, p.columns - 1);
    struct position tap = tap_position(p.window, column / p.inputs);
    GLOBAL const float *x = OPERAND(const float, 1) + group * p.inputs + column % p.inputs;
    GLOBAL const float *incoming = OPERAND(const float, 2) + group * p.rows + row;

    int down = item / ITEMS_ACROSS * FILTER_ITEM_SIDE, across = item % ITEMS_ACROSS * FILTER_ITEM_SIDE;
    float sums[FILTER_ITEM_SIDE][FILTER_ITEM_SIDE] = {{0.0f}};
    int first = block * p.block_pixels, length = min(p.block_pixels, p.pixels - first);
    for (int done = 0; done < length; done += FILTER_STRETCH) {
        int stretch = min((int)FILTER_STRETCH, length - done);
        if (item < stretch)
            corners[item] = window_corner(p.window, first + done + item);
        BARRIER();
        for (int k = item / TILE; k < stretch; k += GROUP_ITEMS / TILE) {
            staged_incoming[k][lane] = incoming[(first + done + k) * p.groups * p.rows];
            staged_x[k][lane] = read_tap(p.window, x, p.groups * p.inputs, corners[k], tap);
        }
        BARRIER();
        for (int k = 0; k < stretch; k++) {
#pragma unroll
            for (int i = 0; i < FILTER_ITEM_SIDE; i++)
#pragma unroll
                for (int j = 0; j < FILTER_ITEM_SIDE; j++)
                    sums[i][j] = fma(staged_incoming[k][down + i], staged_x[k][across + j], sums[i][j]);
        }
    }

    GLOBAL float *matrix = OPERAND(float, 0) + (block * p.groups + group) * p.rows * p.columns;
#pragma unroll
    for (int i = 0; i < FILTER_ITEM_SIDE; i++)
#pragma unroll
        for (int j = 0; j < FILTER_ITEM_SIDE; j++)
            if (down + i < p.rows - first_row && across + j < p.columns - first_column)
                matrix[(first_row + down + i) * p.columns + first_column + across + j] = sums[i][j];
}
#endif

/* For groups too narrow to fill a tile, as in a depthwise convolution. An item takes one sum of one block, and its
 * neighbours those of the next output channels. */
KERNEL(filter_gradient_depthwise, struct filter_sum_params) {
    int outputs = p.groups * p.rows, output = ITEM(0) % outputs;
    int column = ITEM(0) / outputs % p.columns, block = ITEM(0) / outputs / p.columns;
    if (block >= p.blocks)
        return;
    struct position tap = tap_position(p.window, column / p.inputs);
    GLOBAL const float *x = OPERAND(const float, 1) + output / p.rows * p.inputs + column % p.inputs;
    GLOBAL const float *incoming = OPERAND(const float, 2) + output;
    int pixel = block * p.block_pixels, end = pixel + min(p.block_pixels, p.pixels - pixel);
    float sum = 0.0f;
    while (pixel < end) {
        struct corner corner = window_corner(p.window, pixel);
        int line_end = min(end, pixel - pixel % p.window.x.output + p.window.x.output);
        for (; pixel < line_end; pixel++, corner.at.x += p.window.x.stride)
            sum = fma(incoming[pixel * outputs], read_tap(p.window, x, p.groups * p.inputs, corner, tap), sum);
    }
    OPERAND(float, 0)[(block * outputs + output) * p.columns + column] = sum;
}

/* Operands: the totals, the sums of each block. */
KERNEL(add_blocks, struct block_sum_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    float total = 0.0f;
    for (int block = 0; block < p.blocks; block++)
        total += OPERAND(const float, 1)[block * p.count + at];
    OPERAND(float, 0)[at] = total;
}
