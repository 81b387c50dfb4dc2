/* Hints for the operators that compute. */
#include "probe/hints.h"

#include "base/arithmetic.h"
#include "ops/recurrent.h"
#include "ops/window.h"

/* The multiplications that a product may take, which keeps a case near a millisecond. */
enum { USUAL_WORK = 100000, HEAVY_WORK = 1500000 };

assay_shape picture_shape(struct generator *generator, int rank) {
    enum { ANY, FOR_WINOGRAD, FOR_BLOCKED_SUMS };
    static const int32_t LONGEST[] = {0, 40, 9, 4};
    struct choices *choices = generator->choices;
    int spatial = rank - 2;
    int kind = choose_one_in(choices, 4) ? CHOOSE(choices, FOR_WINOGRAD, FOR_WINOGRAD, FOR_BLOCKED_SUMS) : ANY;
    int64_t extents[MAX_SPATIAL] = {0}, batch = CHOOSE(choices, 1, 1, 1, 2);
    bool has_bytes = generator->arithmetic == WHOLE_RECIPES; /* whose Winograd needs a dozen tiles */
    for (int i = 0; i < spatial; i++)
        extents[i] = kind == FOR_WINOGRAD && spatial == 2
                         ? choose_int(choices, has_bytes ? 12 : 3, has_bytes ? 16 : 14)
                         : choose_extent(choices, kind == FOR_BLOCKED_SUMS ? 3 : LONGEST[spatial]);
    int64_t channels = choose_extent(choices, CHOOSE(choices, 4, 18, 18, 40));
    if (kind == FOR_WINOGRAD && has_bytes)
        channels = CHOOSE(choices, 16, 16, 16, 17);
    else if (kind != ANY)
        channels = kind == FOR_WINOGRAD ? CHOOSE(choices, 16, 17, 24, 33) : CHOOSE(choices, 80, 161, 330, 641, 1300);
    return spatial_shape(batch, channels, spatial, extents, generator->layout);
}

assay_shape rows_shape(struct generator *generator, int rank) {
    struct choices *choices = generator->choices;
    int64_t depth = choose_extent(choices, choose_one_in(choices, 6) ? 1300 : 65);
    assay_shape shape = choose_shape(choices, rank - 1, depth > 65 ? 7 : 49);
    shape.dims[shape.rank++] = depth;
    return shape;
}

assay_shape sequence_shape(struct generator *generator, int rank) {
    assay_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = choose_extent(generator->choices, i == rank - 1 ? 18 : 7);
    return shape;
}

static assay_shape vector_shape(int64_t length) {
    return (assay_shape){1, {length}};
}

struct value *axis_vector(struct draft *draft) {
    return draft_parameter(draft, vector_shape(draft->shape->dims[draft->axis]), 1);
}

struct value *axis_variances(struct draft *draft) {
    struct type type = {draft->x->type.dtype, vector_shape(draft->shape->dims[draft->axis]), NULL};
    return new_positive_tensor(draft->generator, type, !choose_one_in(draft->choices, 4));
}

struct value *normalized_row(struct draft *draft) {
    assay_shape row = {.rank = draft->shape->rank - draft->axis};
    for (int i = 0; i < row.rank; i++)
        row.dims[i] = draft->shape->dims[draft->axis + i];
    return draft_parameter(draft, choose_one_in(draft->choices, 6) ? choose_narrowing(draft->choices, row) : row, 1);
}

struct value *sampling_grid(struct draft *draft) {
    assay_shape grid = {draft->shape->rank, {draft->shape->dims[0]}};
    for (int i = 1; i < grid.rank - 1; i++)
        grid.dims[i] = choose_int(draft->choices, 1, 3);
    grid.dims[grid.rank - 1] = grid.rank - 2;
    return draft_parameter(draft, grid, 0.6);
}

/* One that divides the channels; half the time, none. */
static int32_t choose_groups(struct choices *choices, int64_t channels) {
    int64_t groups = CHOOSE(choices, 1, 1, 1, 1, 2, 3, 0, 0);
    return (int32_t)(groups && channels % groups == 0 ? groups : max_int(channels, 1));
}

/* How many output channels to give a product that takes so many multiplications for each. */
static int64_t choose_outputs(struct choices *choices, size_t work, int64_t limit) {
    size_t allowed = choose_one_in(choices, 8) ? HEAVY_WORK : USUAL_WORK;
    return choose_extent(choices, min_int(limit, (int64_t)(allowed / max_size(work, 1))));
}

static assay_shape choose_filter_shape(struct draft *draft, bool is_transposed) {
    struct conv_attrs *attrs = draft->attrs;
    int rank = draft->shape->rank - 2;
    int64_t channels = draft->shape->dims[channel_axis(attrs->layout, rank + 2)], sizes[MAX_SPATIAL] = {0}, taps = 1;
    for (int i = 0; i < rank; i++)
        taps *= sizes[i] = attrs->window.size[i];
    attrs->groups = choose_groups(draft->choices, channels);
    int64_t outputs = choose_outputs(draft->choices, shape_count(draft->shape) * (size_t)taps, 66 / attrs->groups);
    if (attrs->groups == channels && channels > 1)
        outputs = CHOOSE(draft->choices, 1, 1, 1, 2);
    else if (choose_one_in(draft->choices, 3)) /* as wide as its input, which can then be its residual */
        outputs = channels / attrs->groups;
    int64_t first = is_transposed ? channels : outputs * attrs->groups;
    int64_t second = is_transposed ? outputs : channels / attrs->groups;
    return spatial_shape(first, second, rank, sizes, attrs->filter_layout);
}

void complete_conv(struct draft *draft) {
    struct conv_attrs *attrs = draft->attrs;
    bool is_transposed = draft->spec.op == &op_conv_transpose;
    if (!choose_one_in(draft->choices, 6))
        attrs->filter_layout = attrs->layout;
    assay_shape shape = choose_filter_shape(draft, is_transposed);
    for (int i = 0; is_transposed && i < shape.rank - 2; i++)
        attrs->output_padding[i] = choose_int(draft->choices, 0, attrs->window.stride[i] - 1);
    int axis = is_transposed ? channel_axis(attrs->filter_layout, shape.rank) : 0;
    struct value *filter = new_weights(draft->generator, draft->x, shape, axis, shape_span(&shape, 1, shape.rank));
    draft->inputs[LINEAR_WEIGHTS] = filter;
    if (choose_usually(draft->choices, 3))
        draft->inputs[LINEAR_BIAS] =
            new_bias(draft->generator, draft->x, filter, shape.dims[axis] * (is_transposed ? attrs->groups : 1));
}

void complete_matmul(struct draft *draft) {
    const struct matmul_attrs *attrs = draft->attrs;
    int64_t depth = draft->shape->dims[draft->shape->rank - 1];
    int64_t columns = choose_outputs(draft->choices, shape_count(draft->shape), 130);
    assay_shape shape = {0};
    if (draft->shape->rank > 2 && choose_one_in(draft->choices, 3)) {
        shape = *draft->shape;
        shape.rank -= 2;
        shape = choose_narrowing(draft->choices, shape);
    }
    int axis = shape.rank + !attrs->transpose_weights;
    shape.dims[shape.rank++] = attrs->transpose_weights ? columns : depth;
    shape.dims[shape.rank++] = attrs->transpose_weights ? depth : columns;
    bool takes_vector = !draft->x->type.quantization && draft->generator->arithmetic == PLAIN_NUMBERS &&
                        !attrs->transpose_weights && choose_one_in(draft->choices, 10);
    struct value *weights = new_weights(draft->generator, draft->x, takes_vector ? vector_shape(depth) : shape,
                                        takes_vector ? 0 : axis, (size_t)depth);
    draft->inputs[LINEAR_WEIGHTS] = weights;
    if (!takes_vector && choose_one_in(draft->choices, 2))
        draft->inputs[LINEAR_BIAS] = new_bias(draft->generator, draft->x, weights, columns);
}

void complete_pool(struct draft *draft) {
    struct pool_attrs *attrs = draft->attrs;
    struct window *window = &attrs->window;
    window->ceil_mode = window->padding == PADDING_EXPLICIT && choose_one_in(draft->choices, 3);
    for (int i = 0; i < window->rank; i++) { /* no format allows a window that lies in the padding alone */
        window->pad_begin[i] = (int32_t)min_int(window->pad_begin[i], window->size[i] - 1);
        window->pad_end[i] = (int32_t)min_int(window->pad_end[i], window->size[i] - 1);
    }
    if (attrs->kind != POOL_MAX || !choose_one_in(draft->choices, 3))
        draft->spec.output_count = 1;
    if (draft->spec.result && !choose_one_in(draft->choices, 8))
        draft->spec.result = &draft->x->type;
}

void complete_group_norm(struct draft *draft) {
    struct group_norm_attrs *attrs = draft->attrs;
    int64_t channels = draft->shape->dims[channel_axis(attrs->layout, draft->shape->rank)];
    attrs->groups = choose_one_in(draft->choices, 4) ? 0 : choose_groups(draft->choices, channels);
    assay_shape shape = vector_shape(attrs->groups && choose_one_in(draft->choices, 3) ? attrs->groups : channels);
    draft->inputs[1] = draft_parameter(draft, shape, 1);
    draft->inputs[2] = draft_parameter(draft, shape, 1);
}

void complete_softmax(struct draft *draft) {
    struct softmax_attrs *attrs = draft->attrs;
    if (!draft->spec.rounding)
        attrs->beta = 0;
}

void complete_binary(struct draft *draft) {
    struct value *first = draft->inputs[0];
    if (choose_one_in(draft->choices, 3)) {
        draft->inputs[0] = draft->inputs[1];
        draft->inputs[1] = first;
    }
}

void complete_quantize(struct draft *draft) {
    struct type *type = builder_allocate(&draft->generator->builder, 1, sizeof *type);
    if (type)
        *type =
            choose_quantized_type(draft->generator, CHOOSE(draft->choices, ASSAY_INT8, ASSAY_UINT8, ASSAY_INT16), 0.05);
    draft->spec.result = type;
}

/* ---- Recurrent cells ---- */

struct cell_sizes {
    int64_t batch, features, hidden;
};

static struct cell_sizes start_cell(struct draft *draft, int lengths_input) {
    struct cell_attrs *attrs = draft->attrs;
    const assay_shape *shape = draft->shape;
    attrs->gate = draft->spec.op == &op_rnn ? (struct cell_function){0} : CELL_SIGMOID;
    if (attrs->candidate.unary.kind == UNARY_IDENTITY)
        attrs->candidate = CELL_TANH;
    attrs->candidate.is_scaled = false;
    if (!choose_one_in(draft->choices, 4))
        attrs->gate_clip = 0;
    bool is_time_major = shape->rank == 3 && attrs->time_major;
    struct cell_sizes sizes = {shape->dims[is_time_major], shape->dims[shape->rank - 1],
                               choose_extent(draft->choices, 18)};
    if (shape->rank == 3 && choose_one_in(draft->choices, 4)) {
        void *data;
        struct type type = {ASSAY_INT32, vector_shape(sizes.batch), NULL};
        draft->inputs[lengths_input] = builder_new_constant(&draft->generator->builder, &type, &data);
        for (int64_t i = 0; data && i < sizes.batch; i++)
            ((int32_t *)data)[i] = choose_int(draft->choices, 0, shape->dims[!is_time_major]);
    }
    return sizes;
}

static struct value *cell_matrix(struct draft *draft, int64_t rows, int64_t columns) {
    return draft_parameter(draft, (assay_shape){2, {rows, columns}}, 1 / sqrt((double)columns + 1));
}

void complete_rnn(struct draft *draft) {
    struct cell_sizes sizes = start_cell(draft, RNN_LENGTHS);
    draft->inputs[RNN_WEIGHTS] = cell_matrix(draft, sizes.hidden, sizes.features);
    draft->inputs[RNN_RECURRENT] = cell_matrix(draft, sizes.hidden, sizes.hidden);
    draft->inputs[RNN_BIAS] = draft_parameter(draft, vector_shape(sizes.hidden), 1);
    draft->inputs[RNN_HIDDEN] = cell_matrix(draft, sizes.batch, sizes.hidden);
    draft->spec.output_count = 2;
}

void complete_gru(struct draft *draft) {
    struct cell_sizes sizes = start_cell(draft, GRU_LENGTHS);
    int64_t stacked = GRU_GATE_COUNT * sizes.hidden;
    draft->inputs[GRU_WEIGHTS] = cell_matrix(draft, stacked, sizes.features);
    draft->inputs[GRU_RECURRENT] = cell_matrix(draft, stacked, sizes.hidden);
    if (choose_usually(draft->choices, 3)) {
        draft->inputs[GRU_BIAS] = draft_parameter(draft, vector_shape(stacked), 1);
        draft->inputs[GRU_RECURRENT_BIAS] = draft_parameter(draft, vector_shape(stacked), 1);
    }
    draft->inputs[GRU_HIDDEN] = cell_matrix(draft, sizes.batch, sizes.hidden);
    draft->spec.output_count = 2;
}

void complete_lstm(struct draft *draft) {
    struct lstm_attrs *attrs = draft->attrs;
    struct cell_sizes sizes = start_cell(draft, LSTM_LENGTHS);
    *attrs = (struct lstm_attrs){.cell = attrs->cell, .output = CELL_TANH, .forgets_by_input = attrs->forgets_by_input};
    attrs->cell_clip = (float)CHOOSE_REAL(draft->choices, 0, 0, 0, 0.75);
    bool has_peepholes = choose_one_in(draft->choices, 4);
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        draft->inputs[LSTM_WEIGHTS + gate] = cell_matrix(draft, sizes.hidden, sizes.features);
        draft->inputs[LSTM_RECURRENT + gate] = cell_matrix(draft, sizes.hidden, sizes.hidden);
        draft->inputs[LSTM_BIASES + gate] = draft_parameter(draft, vector_shape(sizes.hidden), 1);
        if (has_peepholes && gate < GATE_COUNT - 1)
            draft->inputs[LSTM_PEEPHOLES + gate] = draft_parameter(draft, vector_shape(sizes.hidden), 1);
    }
    draft->inputs[LSTM_HIDDEN] = cell_matrix(draft, sizes.batch, sizes.hidden);
    draft->inputs[LSTM_CELL] = cell_matrix(draft, sizes.batch, sizes.hidden);
    draft->spec.output_count = 3;
}

/* ---- Gradients ---- */

/* The incoming gradient has the shape of the forward node's result, which is built aside to learn that. */
static void add_incoming(struct draft *draft, const struct op *forward, const assay_shape *filter) {
    struct builder aside = builder_start(draft->generator->builder.arena, NULL);
    struct value *inputs[2] = {builder_input(&aside, "x", &draft->x->type)};
    if (filter)
        inputs[1] = builder_input(&aside, "filter", &(struct type){draft->x->type.dtype, *filter, NULL});
    const struct value *result = builder_apply(&aside, forward, draft->attrs, inputs, filter ? 2 : 1);
    if (aside.status == ASSAY_NO_RESOURCES)
        builder_fail(&draft->generator->builder, aside.status, "out of memory");
    draft->inputs[1] = result ? draft_parameter(draft, result->type.shape, 1) : NULL;
}

void complete_filter_gradient(struct draft *draft) {
    struct conv_attrs *attrs = draft->attrs;
    attrs->window.padding = PADDING_EXPLICIT;
    assay_shape filter = choose_filter_shape(draft, false);
    add_incoming(draft, &op_conv, &filter);
}

void complete_pool_gradient(struct draft *draft) {
    struct pool_attrs *attrs = draft->attrs;
    attrs->window.padding = PADDING_EXPLICIT;
    attrs->kind = attrs->kind == POOL_MAX ? POOL_MAX : POOL_AVERAGE;
    attrs->input_clip = (struct unary_attrs){0};
    complete_pool(draft);
    add_incoming(draft, &op_pool, NULL);
}
