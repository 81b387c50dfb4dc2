/* The parameters of the CPU kernels. All tensors are dense and all strides count elements, unless said otherwise. */
#ifndef BACKENDS_CPU_KERNELS_PARAMS_H
#define BACKENDS_CPU_KERNELS_PARAMS_H

#include "backends/common/resample_tap.h"
#include "base/arithmetic.h"
#include "plan/kernel.h"

#include <stdbool.h>

/* ---- Element-wise ---- */

enum function_kind {
    FUNCTION_IDENTITY,
    FUNCTION_CLIP,
    FUNCTION_LEAKY_RELU,
    FUNCTION_HARD_SIGMOID,
    FUNCTION_HARD_SWISH,
    FUNCTION_SIGMOID,
    FUNCTION_SILU,
    FUNCTION_TANH,
    FUNCTION_GELU,
    FUNCTION_GELU_TANH,
    FUNCTION_ELU,
    FUNCTION_ERF,
    FUNCTION_EXP,
    FUNCTION_SQRT,
    FUNCTION_RECIPROCAL,
    FUNCTION_NEG,
    FUNCTION_ABS,
    FUNCTION_RSQRT,
    FUNCTION_ROUND,
    FUNCTION_FLOOR,
    FUNCTION_CEIL,
    FUNCTION_LOG,
    FUNCTION_POWER, /* to alpha; beta is that power of -1 */
    FUNCTION_SOFTPLUS,
    FUNCTION_MISH,
    FUNCTION_SIN,
    FUNCTION_COS,
    FUNCTION_COUNT
};

struct function {
    enum function_kind kind;
    float alpha, beta;
};

/* Operands: y, x. */
struct unary_params {
    size_t count, per_task;
    struct function function;
};

enum { MAX_LOOPS = 12 };

/* Nested loops, outermost first, that step through three operands. */
struct loop_nest {
    size_t depth;
    size_t extents[MAX_LOOPS];
    ptrdiff_t strides[3][MAX_LOOPS];
};

enum combiner {
    COMBINE_ADD,
    COMBINE_SUB,
    COMBINE_MUL,
    COMBINE_DIV,
    COMBINE_MAX,
    COMBINE_MIN,
    COMBINE_PRELU,
    COMBINE_SQUARED_DIFFERENCE,
    COMBINE_NORMALIZE, /* (a - centre) * b + shift, where the centres and the shifts lie like b */
    COMBINER_COUNT
};

/* Element-wise work in tasks. The nest has at least two loops, of which the last has strides of 0 or 1. */
struct row_division {
    struct loop_nest nest;
    size_t count;                /* iterations of all loops but the last */
    size_t per_task, row_pieces; /* one of the two is 1 */
    size_t piece_length;
};

/* Operands: y, a, b, [shifts], [centres]. */
struct binary_params {
    struct row_division rows;
    enum combiner combiner;
    struct function activation;
};

enum storage {
    STORAGE_FLOAT16,
    STORAGE_BFLOAT16,
    STORAGE_BOOL,
    STORAGE_UINT8,
    STORAGE_INT8,
    STORAGE_INT32,
    STORAGE_COUNT
};

static inline size_t storage_size(enum storage storage) {
    return storage == STORAGE_INT32 ? 4 : storage <= STORAGE_BFLOAT16 ? 2 : 1;
}

/* Operands: y, x, of which one is float32. Nothing narrows to int32. It has no padding, as it may derive weights. */
struct cast_params {
    size_t count, per_task;
    enum storage storage;
    uint32_t widens;
};

enum mask_operation {
    MASK_EQUAL, /* of float32, as are the next two */
    MASK_LESS,
    MASK_LESS_EQUAL,
    MASK_AND, /* of bool, as are the next two */
    MASK_OR,
    MASK_XOR,
    MASK_SELECT, /* between elements of four bytes */
    MASK_OPERATION_COUNT
};

/* Operands: y, then two or three inputs, whose strides the nest has. */
struct mask_params {
    struct row_division rows;
    enum mask_operation operation;
};

/* ---- Data movement ---- */

/* Operands: to, from. The nest has at least two loops; a task is a block of the last two. */
struct copy_params {
    struct loop_nest nest;
    size_t element_size;
    size_t block_rows, block_columns;
    size_t blocks, blocks_per_task;
};

/* Operands: y [outer][count][bytes], x [outer][extent][bytes], indices, which may count from the end. */
struct gather_params {
    size_t extent, count, bytes;
    bool has_short_indices; /* int32 rather than int64 */
    size_t slices, slices_per_task;
};

/* Operands: y [outer][outputs][inner], x [outer][inputs][inner], taps [outputs][tap_limit], counts as uint32_t. */
struct resample_params {
    size_t inputs, outputs, inner, tap_limit;
    size_t rows, rows_per_task;
};

/* ---- Reductions, on x [outer][length][inner] ---- */

enum reducer { REDUCER_SUM, REDUCER_DEVIATION, REDUCER_SQUARED_DEVIATION, REDUCER_MAX, REDUCER_MIN, REDUCER_COUNT };

/* A task is some outer indices if inner is 1, and otherwise a stretch of the inner axis. */
struct axis_params {
    size_t outer, length, inner;
    size_t per_task;
};

/* Operands: y [outer][inner], x, and for squared deviations [centres like y]. Plain deviations are taken from
 * the first element, which is added back: so the mean of equal numbers is exact. */
struct reduce_params {
    struct axis_params axis;
    enum reducer reducer;
    float divisor;
    bool takes_root;
};

/* Operands of softmax and its logarithm: y, x; axis_params. */

/* Operands: y, x, [scale], [bias], the last two as long as a row. */
struct layer_norm_params {
    struct axis_params axis;
    float epsilon;
    bool is_centred;
};

/* Local response normalisation along rows, to the power 3/4 or 1/2. Operands: y, x. The scratch memory holds a row, a
 * window and a vector. */
struct lrn_params {
    struct axis_params axis;
    size_t size;
    float scale, bias;
    bool three_quarters;
};

/* Turns statistics into a scale, a shift and a centre for each channel. Operands: those [3][images][channels],
 * gamma, beta, means [images][channels], variances likewise. The channels of a group share their statistics. */
struct normalizer_params {
    uint32_t images, channels, group_size;
    uint32_t channels_per_gamma;
    float epsilon;
};

/* ---- Windows, with channels last ---- */

enum { DEPTH, HEIGHT, WIDTH, WINDOW_AXES };

struct slide {
    ptrdiff_t input, output, size, stride, dilation, pad_begin, pad_end;
};

/* Depthwise convolution. Operands: y, x, weights [taps][channels], [bias], [residual]. */
struct channelwise_params {
    struct slide axes[WINDOW_AXES];
    size_t channels;
    size_t lines, lines_per_task; /* of the output */
    struct function activation;
};

/* ---- Matrix products ---- */

enum { TILE_ROWS = 6, MAX_BLOCK_TAPS = 32 };

/* Packs weights into panels [groups][panels][taps][depth][panel_width], the last of each group padded with zeros.
 * Operands: packed, weights. A task is a panel. */
struct pack_params {
    size_t columns, taps, depth, panel_width;
    size_t group_stride, column_stride, tap_stride, depth_stride;
    size_t flips; /* the taps; as wide as the others, since parameters are compared by their bytes */
};

/* Where the rows of a product come from. */
enum row_source {
    ROWS_DENSE,
    ROWS_WINDOW,
    ROWS_MERGED_WINDOW, /* the taps of a kernel row are adjacent in memory, and count as one deep tap */
    ROWS_TRANSPOSED_WINDOW
};

/* `count` rows in tiles of nearly equal height, since a tile of one or two rows cannot keep the processor busy. */
struct tiling {
    size_t tiles, height, taller_tiles; /* the first few have one row more */
};

static inline struct tiling tiling_of(size_t count) {
    size_t tiles = divide_up(count, TILE_ROWS);
    return (struct tiling){tiles, count / tiles, count % tiles};
}

/* Operands: y, x, packed weights, [bias], [residual], [for each group, the offsets of its x and its weights]. */
enum { GEMM_Y, GEMM_X, GEMM_WEIGHTS, GEMM_BIAS, GEMM_RESIDUAL, GEMM_OFFSETS };

struct gemm_params {
    enum row_source source;
    struct slide axes[WINDOW_AXES];
    size_t groups, rows, columns, taps, depth;
    size_t x_row_stride, y_row_stride;
    size_t x_group_stride, weight_group_stride, y_group_stride, bias_group_stride;
    /* The sum runs in blocks of whole taps, or of pieces of one tap. */
    size_t block_taps, block_depth;
    /* A task is some tiles of rows times some panels of columns. In a transposed window, the tiling is that of one
     * line's outputs of one phase of the stride; otherwise, that of all rows. */
    struct tiling tiling;
    size_t tiles, task_tiles, task_panels;
    bool tiles_vary_fastest;
    struct function activation;
};

/* A direct convolution over two axes. Operands: those of gemm, where the offsets are a window's, as uint32_t. A task is
 * some lines of the output, whose input it holds in scratch memory, with padding. */
struct banded_params {
    struct slide down, across;
    size_t inputs, outputs, depth;
    size_t band_lines, line_stride;
    size_t x_stride, y_stride; /* between pixels */
    struct function activation;
};

static inline size_t band_input_lines(const struct banded_params *p, size_t output_lines) {
    return (output_lines - 1) * (size_t)p->down.stride + (size_t)((p->down.size - 1) * p->down.dilation + 1);
}

/* A 3x3 convolution of stride 1 as Winograd's F(tile x tile, 3 x 3), for a tile of 2 or 4. */

/* Operands: packed [points][panels][inputs][panel_width], filter. A task is a panel. */
struct winograd_pack_params {
    size_t tile, inputs, outputs, panel_width;
    size_t output_stride, tap_stride, input_stride;
    size_t flips;
};

/* Arrays that are walked side by side start an odd number of cache lines apart, or they would share cache sets. */
static inline size_t staggered(size_t floats) {
    return (divide_up(floats, 16) | 1) * 16;
}

static inline size_t winograd_weight_point_stride(size_t inputs, size_t outputs, size_t panel_width) {
    return staggered(inputs * round_up(outputs, panel_width));
}

/* Operands: y, x, packed weights, [bias], [residual], [the transformed x, if a launch before has made it]. */
enum { WINOGRAD_TRANSFORMED = GEMM_OFFSETS };

struct winograd_params {
    struct slide axes[WINDOW_AXES];
    size_t tile, inputs, outputs;
    size_t x_stride, y_stride; /* between pixels */
    size_t tiles_across, tiles_down, tiles;
    size_t task_tiles;
    size_t block_columns, task_blocks;                        /* the outputs are made a block of columns at a time */
    size_t transformed_row, transformed_point, product_point; /* strides */
    size_t transformed_offset;                                /* of a task's own transformed tiles, from its products */
    bool fetches_ahead;                                       /* the next tile's pixels of x and y */
    struct function activation;
};

/* ---- Recurrent cells, whose gates are each padded to whole panels ---- */

/* Operands: packed [gates][panels][depth][panel_width], then each gate's [units][depth], or one that stacks them all.
 * An absent one is zeros. A task is a panel. */
struct pack_gates_params {
    size_t panel_width;
    size_t units, depth;
    size_t is_stacked; /* as wide as the others, since parameters are compared by their bytes */
};

/* Operands: y; the gates' sums over x, a row for each of y's; packed recurrent weights; the hidden states and then an
 * LSTM's cells, which are updated; [a GRU's recurrent biases or an LSTM's peepholes, packed]; [lengths as int32_t]. */
enum {
    RECURRENCE_Y,
    RECURRENCE_PROJECTED,
    RECURRENCE_WEIGHTS,
    RECURRENCE_STATES,
    RECURRENCE_EXTRAS,
    RECURRENCE_LENGTHS
};

/* The rows of thread scratch that a sequence needs: up to four gates, then its state. */
enum { RECORD_HIDDEN = 4, RECORD_CELL, RECORD_ROWS };

enum cell_form { CELL_RNN, CELL_GRU, CELL_LSTM };
enum gate_coupling { GATES_INDEPENDENT, INPUT_FROM_FORGET, FORGET_FROM_INPUT };

struct recurrence_params {
    enum cell_form cell;
    enum gate_coupling coupling;
    size_t gates, units, gate_stride;
    size_t batches, steps, task_batches;
    size_t first_step, end_step;  /* of this launch, in the order in which they are taken */
    size_t batch_rows, step_rows; /* strides, in rows of y */
    struct function gate, candidate, output, cell_clip;
    float gate_clip;
    bool reversed, resets_first;
};

#endif
