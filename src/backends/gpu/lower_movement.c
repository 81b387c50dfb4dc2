/* Operators that only move elements, of any type. */
#include "backends/common/copies.h"
#include "backends/gpu/axes.h"
#include "backends/gpu/kernels/movement/movement_params.h"
#include "backends/gpu/lower.h"
#include "base/arithmetic.h"
#include "ops/indexing.h"

enum { TO, FROM };

/* The prelude of every kernel here. */
static const char *element_type(const struct lowering *lowering) {
    static const char *const BY_SIZE[] = {[1] = "#define ELEMENT uint8_t\n",
                                          [2] = "#define ELEMENT uint16_t\n",
                                          [4] = "#define ELEMENT uint32_t\n",
                                          [8] = "#define ELEMENT uint64_t\n"};
    return BY_SIZE[element_size(lowering)];
}

/* Divides the innermost of the axes among lanes. On a GPU those take turns, and on a CPU each has a stretch. */
static void divide_rows(const struct lowering *lowering, const int32_t *extents, int rank, struct row_lanes *lanes,
                        struct flat_axes *rows) {
    enum { GPU_LANE_ELEMENTS = 4, CPU_LANE_ELEMENTS = 128 };
    bool is_cpu = limits_of(lowering)->is_cpu;
    int32_t length = rank > 0 ? extents[0] : 1;
    int32_t count = (int32_t)divide_up((size_t)length, is_cpu ? CPU_LANE_ELEMENTS : GPU_LANE_ELEMENTS);
    *lanes = (struct row_lanes){.items = count,
                                .length = length,
                                .lanes = divisor_of((size_t)count),
                                .lane_step = is_cpu ? CPU_LANE_ELEMENTS : 1,
                                .step = is_cpu ? 1 : count,
                                .span = is_cpu ? CPU_LANE_ELEMENTS : length};
    *rows = flat_axes_of(extents + 1, rank > 0 ? rank - 1 : 0);
    for (int i = 1; i < rank; i++)
        lanes->items *= extents[i];
}

/* ---- Strided copies ---- */

/* The axis along which the source is dense, if the result is along another and the two fill enough of a tile; or 0. */
static int transposed_axis(const struct strided_axes *axes) {
    for (int i = 1; i < axes->rank && axes->strides[TO][0] == 1 && axes->strides[FROM][0] > 1; i++)
        if (axes->strides[FROM][i] == 1 && axes->extents[0] * axes->extents[i] >= (1 << TILE_BITS) / 4)
            return i;
    return 0;
}

/* A tile is square, unless the matrix is narrower than that. */
static int32_t tile_column_bits(int32_t rows, int32_t columns) {
    int32_t short_bits = SHORTEST_SIDE_BITS;
    while (short_bits < TILE_BITS / 2 && 1 << short_bits < min_int(rows, columns))
        short_bits++;
    return columns < rows ? short_bits : TILE_BITS - short_bits;
}

static void launch_tiled_transpose(struct lowering *lowering, const struct copy *copy, struct strided_axes axes,
                                   int axis) {
    struct tiled_transpose_params params = {.rows = axes.extents[axis],
                                            .columns = axes.extents[0],
                                            .to_stride = axes.strides[TO][axis],
                                            .from_stride = axes.strides[FROM][0]};
    params.column_bits = tile_column_bits(params.rows, params.columns);
    params.row_tiles = divisor_of(divide_up((size_t)params.rows, (size_t)1 << (TILE_BITS - params.column_bits)));
    params.column_tiles = divisor_of(divide_up((size_t)params.columns, (size_t)1 << params.column_bits));
    remove_axis(&axes, axis);
    remove_axis(&axes, 0);
    params.batch = flat_axes_of(axes.extents, axes.rank);
    memcpy(params.to_strides, axes.strides[TO], sizeof axes.strides[TO]);
    memcpy(params.from_strides, axes.strides[FROM], sizeof axes.strides[FROM]);
    struct grid grid = flat_grid(lowering, 1);
    grid.groups[0] = shape_count(&copy->shape) / (size_t)(params.rows * params.columns) *
                     (size_t)(params.row_tiles.value * params.column_tiles.value);
    gpu_launch(lowering, (struct gpu_launch){"movement/tiled_transpose.cl",
                                             element_type(lowering),
                                             "tiled_transpose",
                                             &params,
                                             sizeof params,
                                             grid,
                                             {copy->to, copy->from}});
}

static void launch_copy(struct lowering *lowering, const struct copy *copy) {
    if (shape_count(&copy->shape) == 0)
        return;
    struct strided_axes axes = merge_axes(&copy->shape, (const int64_t *[]){copy->to_strides, copy->from_strides}, 2);
    int axis = transposed_axis(&axes);
    if (axis > 0) {
        launch_tiled_transpose(lowering, copy, axes, axis);
        return;
    }
    struct strided_copy_params params = {0};
    divide_rows(lowering, axes.extents, axes.rank, &params.lanes, &params.rows);
    memcpy(params.to_strides, axes.strides[TO], sizeof axes.strides[TO]);
    memcpy(params.from_strides, axes.strides[FROM], sizeof axes.strides[FROM]);
    gpu_launch(lowering, (struct gpu_launch){"movement/strided_copy.cl",
                                             element_type(lowering),
                                             "strided_copy",
                                             &params,
                                             sizeof params,
                                             flat_grid(lowering, (size_t)params.lanes.items),
                                             {copy->to, copy->from}});
}

static bool lower_copies(struct lowering *lowering) {
    return lower_as_copies(lowering, launch_copy);
}

/* ---- Padding ---- */

/* Fills in the padded axes, with the result's extents along them, and returns how many there are. */
static int describe_padding(const struct node *node, struct padding_params *params, int32_t *extents) {
    const assay_shape *x = input_shape(node, PAD_X), *y = output_shape(node, 0);
    int64_t begin[ASSAY_MAX_RANK], end[ASSAY_MAX_RANK], stride = 1, origin = 0;
    pad_amounts(node, begin, end);
    int rank = 0;
    bool was_plain = false;
    params->axes[0] = (struct padded_axis){.kept = 1};
    for (int i = x->rank - 1; i >= 0; stride *= x->dims[i--]) {
        int64_t kept = x->dims[i] + min_int(begin[i], 0) + min_int(end[i], 0);
        if (kept <= 0) { /* all is the constant */
            params->axes[0] = (struct padded_axis){0};
            extents[0] = (int32_t)shape_count(y);
            return 1;
        }
        bool is_plain = begin[i] == 0 && end[i] == 0;
        if (is_plain && was_plain) {
            params->axes[rank - 1].kept = extents[rank - 1] *= (int32_t)kept;
            continue;
        }
        origin += max_int(-begin[i], 0) * stride;
        params->axes[rank] = (struct padded_axis){(int32_t)max_int(begin[i], 0), (int32_t)kept, (int32_t)stride};
        extents[rank++] = (int32_t)y->dims[i];
        was_plain = is_plain;
    }
    params->origin = (int32_t)origin;
    return rank;
}

static struct place padding_constant(struct lowering *lowering) {
    if (node_input(lowering->node, PAD_VALUE))
        return lowering_input(lowering, PAD_VALUE);
    union cell zero = {0}, element = {0};
    cells_store(lowering->node->outputs[0]->type.dtype, &zero, 1, &element);
    return lowering_share(lowering, &element, sizeof element);
}

static bool lower_pad(struct lowering *lowering) {
    struct padding_params params = {.mode = ((const struct pad_attrs *)lowering->node->attrs)->mode};
    int32_t extents[MOST_AXES] = {0};
    int rank = describe_padding(lowering->node, &params, extents);
    divide_rows(lowering, extents, rank, &params.lanes, &params.rows);
    lowering->step->kernel = "pad";
    gpu_launch(lowering, (struct gpu_launch){"movement/padding.cl",
                                             element_type(lowering),
                                             "padding",
                                             &params,
                                             sizeof params,
                                             flat_grid(lowering, (size_t)params.lanes.items),
                                             {lowering_output(lowering, 0), lowering_input(lowering, PAD_X),
                                              padding_constant(lowering)}});
    return true;
}

/* ---- Gathering ---- */

/* The result as a box, with the strides of x and of the indices. Each tuple of those addresses some axes of x. */
struct gathering {
    assay_shape shape;
    int64_t x_strides[ASSAY_MAX_RANK], index_strides[ASSAY_MAX_RANK];
    int first_axis, tuple_length;
};

/* Where x is empty every index is wrong, and the reference says so. */
static bool launch_gathering(struct lowering *lowering, const struct gathering *gathering) {
    enum { X, INDICES };
    const assay_shape *x = input_shape(lowering->node, X);
    assay_dtype index_type = lowering->node->inputs[INDICES]->type.dtype;
    if (shape_count(x) == 0 || (index_type != ASSAY_INT32 && index_type != ASSAY_INT64))
        return false;
    struct indexed_copy_params params = {.has_short_indices = index_type == ASSAY_INT32,
                                         .tuple_length = gathering->tuple_length};
    for (int k = 0; k < gathering->tuple_length; k++) {
        params.indexed_extents[k] = (int32_t)x->dims[gathering->first_axis + k];
        params.indexed_strides[k] = (int32_t)shape_span(x, gathering->first_axis + k + 1, x->rank);
    }
    struct strided_axes axes =
        merge_axes(&gathering->shape, (const int64_t *[]){gathering->x_strides, gathering->index_strides}, 2);
    /* Where each element has an index of its own, it is a row of its own. */
    int first = axes.strides[INDICES][0] != 0;
    int32_t extents[1 + MOST_AXES] = {1};
    memcpy(extents + first, axes.extents, sizeof axes.extents);
    memcpy(params.x_strides + first, axes.strides[X], sizeof axes.strides[X]);
    memcpy(params.index_strides + first, axes.strides[INDICES], sizeof axes.strides[INDICES]);
    divide_rows(lowering, extents, first + axes.rank, &params.lanes, &params.rows);

    lowering->step->kernel = lowering->node->op->name;
    if (gathering->tuple_length > 0)
        lowering->step->indices = (struct index_guard){
            INDICES, x->dims[gathering->first_axis], x->dims + gathering->first_axis, (size_t)gathering->tuple_length};
    gpu_launch(lowering, (struct gpu_launch){"movement/indexed_copy.cl",
                                             element_type(lowering),
                                             "indexed_copy",
                                             &params,
                                             sizeof params,
                                             flat_grid(lowering, (size_t)params.lanes.items),
                                             {lowering_output(lowering, 0), lowering_input(lowering, X),
                                              lowering_input(lowering, INDICES)}});
    return true;
}

static int gathered_axis(const struct node *node) {
    return resolve_axis(((const struct axis_attrs *)node->attrs)->axis, input_shape(node, 0)->rank);
}

static bool lower_gather(struct lowering *lowering) {
    const struct node *node = lowering->node;
    int axis = gathered_axis(node);
    struct axis_split x = split_at_axis(input_shape(node, 0), axis);
    assay_shape shape = {3, {(int64_t)x.outer, (int64_t)shape_count(input_shape(node, 1)), (int64_t)x.inner}};
    return launch_gathering(lowering,
                            &(struct gathering){shape, {(int64_t)(x.length * x.inner), 0, 1}, {0, 1, 0}, axis, 1});
}

static bool lower_gather_elements(struct lowering *lowering) {
    const struct node *node = lowering->node;
    struct gathering gathering = {*output_shape(node, 0), .first_axis = gathered_axis(node), .tuple_length = 1};
    shape_strides(input_shape(node, 0), gathering.x_strides);
    shape_strides(&gathering.shape, gathering.index_strides);
    gathering.x_strides[gathering.first_axis] = 0;
    return launch_gathering(lowering, &gathering);
}

static bool lower_gather_nd(struct lowering *lowering) {
    const assay_shape *x = input_shape(lowering->node, 0), *indices = input_shape(lowering->node, 1);
    int axis = ((const struct gather_nd_attrs *)lowering->node->attrs)->batch_axes;
    int length = (int)indices->dims[indices->rank - 1];
    int64_t tuples = (int64_t)shape_span(indices, axis, indices->rank - 1);
    assay_shape shape = {3, {(int64_t)shape_span(x, 0, axis), tuples, (int64_t)shape_span(x, axis + length, x->rank)}};
    return launch_gathering(
        lowering,
        &(struct gathering){
            shape, {(int64_t)shape_span(x, axis, x->rank), 0, 1}, {tuples * length, length, 0}, axis, length});
}

const struct gpu_lowering GPU_MOVEMENT[] = {
    {&op_transpose, lower_copies},
    {&op_slice, lower_copies},
    {&op_expand, lower_copies},
    {&op_tile, lower_copies},
    {&op_concat, lower_copies},
    {&op_split, lower_copies},
    {&op_depth_to_space, lower_copies},
    {&op_space_to_depth, lower_copies},
    {&op_pad, lower_pad},
    {&op_gather, lower_gather},
    {&op_gather_elements, lower_gather_elements},
    {&op_gather_nd, lower_gather_nd},
    {NULL, NULL},
};
