/* The gradient of a convolution's filter, with channels last. Operands: the sums of each block, x, incoming. */
#include "backends/gpu/kernels/common/lanes.cl"
#include "backends/gpu/kernels/training/gradients_params.h"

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

/* The pixel of x that a tap reads, or -1 in the padding. */
FUNCTION int pixel_under(struct gradient_window w, struct corner corner, struct position tap) {
    uint32_t z = corner.at.z + tap.z, y = corner.at.y + tap.y, x = corner.at.x + tap.x;
    bool is_inside = z < (uint32_t)w.z.input && y < (uint32_t)w.y.input && x < (uint32_t)w.x.input;
    return is_inside ? (int)(((corner.image * (uint32_t)w.z.input + z) * w.y.input + y) * w.x.input + x) : -1;
}

/* The prelude gives the side of a TILE, of which an item holds ITEM_ROWS rows of one vector. */
enum { ITEMS_ACROSS = TILE / LANES, GROUP_ITEMS = ITEMS_ACROSS * TILE / ITEM_ROWS };

/* A group takes one square tile of the sums of one block. Its items stage a stretch of pixels together, each always the
 * same row and column, so that neighbours read neighbouring channels. */
KERNEL(filter_gradient, struct filter_sum_params) {
    /* Declared as vectors, so that a compiler knows that it may read them so. */
    SHARED floats incoming_vectors[FILTER_STRETCH * ITEMS_ACROSS], x_vectors[FILTER_STRETCH * ITEMS_ACROSS];
    SHARED struct corner corners[FILTER_STRETCH];
    LOCAL float *staged_incoming = (LOCAL float *)incoming_vectors, *staged_x = (LOCAL float *)x_vectors;
    int column_tiles = (p.columns - 1) / TILE + 1, row_tiles = (p.rows - 1) / TILE + 1;
    int first_column = GROUP(0) % column_tiles * TILE, first_row = GROUP(0) / column_tiles % row_tiles * TILE;
    int group = GROUP(0) / column_tiles / row_tiles, block = GROUP(1);

    int item = ITEM_IN_GROUP(0), lane = item % TILE;
    /* A lane beyond the matrix repeats its edge, into sums that are never stored. */
    int row = min(first_row + lane, p.rows - 1), column = min(first_column + lane, p.columns - 1);
    struct position tap = tap_position(p.window, column / p.inputs);
    GLOBAL const float *x = OPERAND(const float, 1) + group * p.inputs + column % p.inputs;
    GLOBAL const float *incoming = OPERAND(const float, 2) + group * p.rows + row;

    int down = item / ITEMS_ACROSS * ITEM_ROWS, across = item % ITEMS_ACROSS * LANES;
    floats sums[ITEM_ROWS];
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++)
        sums[i] = splat(0.0f);
    int first = block * p.block_pixels, length = min(p.block_pixels, p.pixels - first);
    for (int done = 0; done < length; done += FILTER_STRETCH) {
        int stretch = min((int)FILTER_STRETCH, length - done);
        if (item < stretch)
            corners[item] = window_corner(p.window, first + done + item);
        BARRIER();
        for (int k = item / TILE; k < stretch; k += GROUP_ITEMS / TILE) {
            staged_incoming[k * TILE + lane] = incoming[(first + done + k) * p.groups * p.rows];
            int pixel = pixel_under(p.window, corners[k], tap);
            staged_x[k * TILE + lane] = pixel < 0 ? 0.0f : x[pixel * p.groups * p.inputs];
        }
        BARRIER();
        for (int k = 0; k < stretch; k++) {
            floats taps = x_vectors[k * ITEMS_ACROSS + item % ITEMS_ACROSS];
            UNROLLED
            for (int i = 0; i < ITEM_ROWS; i++)
                sums[i] = fma(splat(staged_incoming[k * TILE + down + i]), taps, sums[i]);
        }
    }

    GLOBAL float *matrix = OPERAND(float, 0) + (block * p.groups + group) * p.rows * p.columns;
    int width = p.columns - first_column - across;
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++)
        if (first_row + down + i < p.rows && width > 0)
            store_lanes(matrix + (first_row + down + i) * p.columns + first_column + across, sums[i], width);
}

/* The same input channel of the groups that `count` neighbouring outputs belong to. */
FUNCTION floats load_inputs(const struct filter_sum_params *p, GLOBAL const float *x, int output, int count) {
    if (p->rows == 1 && p->inputs == 1)
        return load_lanes(x + output, count);
    float lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = i < count ? x[(output + i) / p->rows * p->inputs] : 0.0f;
    return LOAD_VECTOR(LANES, lanes);
}

/* For groups too narrow to fill a tile, as in a depthwise convolution. An item takes one column of one block, for a
 * vector of output channels. */
KERNEL(filter_gradient_depthwise, struct filter_sum_params) {
    int outputs = p.groups * p.rows, vectors = (outputs - 1) / LANES + 1;
    int output = ITEM(0) % vectors * LANES, count = min(outputs - output, LANES);
    int column = ITEM(0) / vectors % p.columns, block = ITEM(0) / vectors / p.columns;
    if (block >= p.blocks)
        return;
    struct position tap = tap_position(p.window, column / p.inputs);
    GLOBAL const float *x = OPERAND(const float, 1) + column % p.inputs, *incoming = OPERAND(const float, 2) + output;
    int pixel = block * p.block_pixels, end = pixel + min(p.block_pixels, p.pixels - pixel);
    floats sums = splat(0.0f);
    while (pixel < end) {
        struct corner corner = window_corner(p.window, pixel);
        int line_end = min(end, pixel - pixel % p.window.x.output + p.window.x.output);
        for (; pixel < line_end; pixel++, corner.at.x += p.window.x.stride) {
            int source = pixel_under(p.window, corner, tap);
            floats taps = source < 0 ? splat(0.0f) : load_inputs(&p, x + source * p.groups * p.inputs, output, count);
            sums = fma(load_lanes(incoming + pixel * outputs, count), taps, sums);
        }
    }
    float lanes[LANES];
    STORE_VECTOR(LANES, lanes, sums);
    for (int i = 0; i < LANES; i++)
        if (i < count)
            OPERAND(float, 0)[(block * outputs + output + i) * p.columns + column] = lanes[i];
}
