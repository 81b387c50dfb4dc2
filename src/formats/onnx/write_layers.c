/* Our windows, products, reductions and normalisations, in ONNX's operators. A node that the passes have left with its
 * channels last gets transposes of its own. */
#include "formats/onnx/writer.h"
#include "ops/window.h"

/* The permutation that takes the channels from that axis to axis 1. */
static struct permutation channels_to_front(struct onnx_writer *writer, int axis, int rank) {
    struct permutation permutation = {0};
    if (axis == 1)
        return permutation;
    if (rank < 2) {
        writer_refuse(writer, "channels in a tensor whose rank is open or below 2");
        return permutation;
    }
    permutation.rank = 2;
    permutation.axes[1] = resolve_axis(axis, rank);
    permutation.axes[0] = permutation.axes[1] == 0;
    for (int i = 0; i < rank; i++)
        if (i != permutation.axes[0] && i != permutation.axes[1])
            permutation.axes[permutation.rank++] = i;
    return permutation;
}

static struct permutation from_layout(struct onnx_writer *writer, enum layout layout, int rank) {
    return channels_to_front(writer, layout == CHANNELS_FIRST ? 1 : -1, rank);
}

static struct symbol *transposed_back(struct onnx_writer *writer, struct symbol *y, const struct permutation *forth) {
    struct permutation back = permutation_inverse(forth);
    return emit_transpose(writer, y, &back);
}

/* ---- Windows ---- */

/* 0 if nothing tells. */
static int spatial_rank(const struct node *node, const struct window *window) {
    for (size_t i = LINEAR_X; i <= LINEAR_WEIGHTS; i++) {
        int rank = node_input(node, i) ? input_shape(node, i)->rank - 2 : 0;
        if (rank > 0 && rank <= MAX_SPATIAL)
            return rank;
    }
    return window->rank;
}

/* Runtimes disagree on automatic padding, so it is spelt out where the shapes allow. A transposed convolution whose
 * output goes past the last tap gets the rest as output padding. */
static void settle_padding(const struct node *node, int rank, struct conv_attrs *attrs) {
    if (!shape_is_known(output_shape(node, 0)))
        return;
    struct window_geometry geometry = window_geometry(node);
    attrs->window.padding = PADDING_EXPLICIT;
    for (int i = 0; i < rank; i++) {
        const struct window_axis *axis = &geometry.axes[MAX_SPATIAL - rank + i];
        attrs->window.size[i] = (int32_t)axis->size;
        attrs->window.pad_begin[i] = (int32_t)axis->pad_begin;
        attrs->window.pad_end[i] = axis->pad_end < 0 ? 0 : (int32_t)axis->pad_end;
        attrs->output_padding[i] += axis->pad_end < 0 ? (int32_t)-axis->pad_end : 0;
        attrs->output_size[i] = 0;
    }
}

static void set_window(struct onnx_writer *writer, const struct window *window, int rank) {
    if (window->padding != PADDING_EXPLICIT)
        set_string(writer, "auto_pad", window->padding == PADDING_SAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
    if (window->ceil_mode)
        set_int(writer, "ceil_mode", 1);
    if (rank == 0)
        return;
    int32_t pads[2 * MAX_SPATIAL];
    bool is_dilated = false;
    for (int i = 0; i < rank; i++) {
        is_dilated |= window->dilation[i] != 1;
        pads[i] = window->pad_begin[i];
        pads[rank + i] = window->pad_end[i];
        if (pads[i] < 0)
            writer_refuse(writer, "an output that starts before the first tap");
    }
    if (window->size[0])
        set_ints(writer, "kernel_shape", window->size, rank);
    set_ints(writer, "strides", window->stride, rank);
    /* ONNX Runtime refuses a quantised AveragePool that has this attribute, even with ones in it. */
    if (is_dilated)
        set_ints(writer, "dilations", window->dilation, rank);
    if (window->padding == PADDING_EXPLICIT)
        set_ints(writer, "pads", pads, 2 * rank);
}

static struct symbol *add_input(struct onnx_writer *writer, struct symbol *y, size_t index) {
    return node_input(writer->node, index) ? EMIT(writer, "Add", y, writer_input(writer, index)) : y;
}

static struct symbol *write_conv(struct onnx_writer *writer, const struct node *node) {
    struct conv_attrs attrs = *(const struct conv_attrs *)node->attrs;
    int rank = spatial_rank(node, &attrs.window), full_rank = rank ? rank + 2 : ASSAY_OPEN;
    settle_padding(node, rank, &attrs);
    struct permutation layout = from_layout(writer, attrs.layout, full_rank);
    struct permutation filter_layout = from_layout(writer, attrs.filter_layout, full_rank);
    struct symbol *x = writer_transposed(writer, node->inputs[LINEAR_X], &layout);
    struct symbol *filter = writer_transposed(writer, node->inputs[LINEAR_WEIGHTS], &filter_layout);
    struct symbol *y =
        EMIT(writer, node->op == &op_conv ? "Conv" : "ConvTranspose", x, filter, writer_input(writer, LINEAR_BIAS));
    set_window(writer, &attrs.window, rank);
    set_int(writer, "group", attrs.groups);
    if (node->op == &op_conv_transpose && rank)
        set_ints(writer, "output_padding", attrs.output_padding, rank);
    if (attrs.output_size[0])
        set_ints(writer, "output_shape", attrs.output_size, rank);
    return emit_unary(writer, &attrs.activation,
                      add_input(writer, transposed_back(writer, y, &layout), LINEAR_RESIDUAL));
}

static bool is_padded(const struct window *window) {
    for (int i = 0; i < MAX_SPATIAL; i++)
        if (window->pad_begin[i] || window->pad_end[i])
            return true;
    return window->padding != PADDING_EXPLICIT;
}

static struct symbol *write_pool(struct onnx_writer *writer, const struct node *node) {
    static const char *const NAMES[] = {[POOL_MAX] = "MaxPool", [POOL_AVERAGE] = "AveragePool", [POOL_LP] = "LpPool"};
    const struct pool_attrs *attrs = node->attrs;
    int rank = spatial_rank(node, &attrs->window);
    if (node->output_count > 1 && attrs->layout != CHANNELS_FIRST)
        return writer_refuse(writer, "indices of a pool with its channels last");
    struct conv_attrs settled = {.window = attrs->window};
    settle_padding(node, rank, &settled);
    struct permutation layout = from_layout(writer, attrs->layout, rank ? rank + 2 : ASSAY_OPEN);
    struct symbol *x = writer_transposed(writer, node->inputs[0], &layout);
    struct symbol *y = writer_emit(writer, NAMES[attrs->kind], &x, 1, node->output_count);
    set_window(writer, &settled.window, rank);
    /* Without padding it should mean nothing, but ONNX Runtime's integer kernel then counts what ceil_mode adds. */
    if (attrs->kind == POOL_AVERAGE)
        set_int(writer, "count_include_pad", attrs->count_padding && is_padded(&settled.window));
    if (attrs->kind == POOL_LP)
        set_int(writer, "p", attrs->power);
    if (attrs->column_major_indices && node->output_count > 1)
        set_int(writer, "storage_order", 1);
    return transposed_back(writer, y, &layout);
}

static struct symbol *write_blocks(struct onnx_writer *writer, const struct node *node) {
    const struct block_attrs *attrs = node->attrs;
    bool deepens = node->op == &op_space_to_depth;
    if (deepens && attrs->channel_major)
        return writer_refuse(writer, "space to depth in the order CRD");
    struct permutation layout = from_layout(writer, attrs->layout, 4);
    struct symbol *y =
        EMIT(writer, deepens ? "SpaceToDepth" : "DepthToSpace", writer_transposed(writer, node->inputs[0], &layout));
    set_int(writer, "blocksize", attrs->block_size);
    if (attrs->channel_major)
        set_string(writer, "mode", "CRD");
    return transposed_back(writer, y, &layout);
}

/* ---- Products and reductions ---- */

static struct symbol *write_matmul(struct onnx_writer *writer, const struct node *node) {
    const struct matmul_attrs *attrs = node->attrs;
    int rank = input_shape(node, LINEAR_WEIGHTS)->rank;
    struct symbol *x = writer_input(writer, LINEAR_X), *y;
    if (rank == 2 && input_shape(node, LINEAR_X)->rank == 2 && dtype_is_float(node->outputs[0]->type.dtype)) {
        struct symbol *weights = writer_input(writer, LINEAR_WEIGHTS);
        y = EMIT(writer, "Gemm", x, weights, writer_input(writer, LINEAR_BIAS));
        set_int(writer, "transB", attrs->transpose_weights);
    } else if (attrs->transpose_weights && rank == ASSAY_OPEN) {
        return writer_refuse(writer, "transposed weights of open rank");
    } else {
        struct permutation swap = {.rank = attrs->transpose_weights && rank >= 2 ? rank : 0};
        for (int i = 0; i < swap.rank; i++)
            swap.axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
        y = EMIT(writer, "MatMul", x, writer_transposed(writer, node->inputs[LINEAR_WEIGHTS], &swap));
        y = add_input(writer, y, LINEAR_BIAS);
    }
    return emit_unary(writer, &attrs->activation, add_input(writer, y, LINEAR_RESIDUAL));
}

/* The axes from `first` on. */
static struct symbol *later_axes(struct onnx_writer *writer, struct symbol *x, int32_t first) {
    int rank = input_shape(writer->node, 0)->rank;
    if (first >= 0 && rank == ASSAY_OPEN) {
        struct builder *builder = writer->builder;
        struct symbol *start = writer_value(writer, builder_scalar(builder, ASSAY_INT64, first));
        struct symbol *step = writer_value(writer, builder_scalar(builder, ASSAY_INT64, 1));
        return EMIT(writer, "Range", start, EMIT(writer, "Size", EMIT(writer, "Shape", x)), step);
    }
    int64_t axes[ASSAY_MAX_RANK];
    size_t count = 0;
    for (int32_t axis = first; axis < (first < 0 ? 0 : rank) && count < COUNT_OF(axes); axis++)
        axes[count++] = axis;
    return writer_integers(writer, axes, count);
}

static struct symbol *write_reduce(struct onnx_writer *writer, const struct node *node) {
    static const char *const NAMES[REDUCE_KIND_COUNT] = {
        [REDUCE_SUM] = "ReduceSum",        [REDUCE_MEAN] = "ReduceMean",
        [REDUCE_MAX] = "ReduceMax",        [REDUCE_MIN] = "ReduceMin",
        [REDUCE_PRODUCT] = "ReduceProd",   [REDUCE_L1] = "ReduceL1",
        [REDUCE_L2] = "ReduceL2",          [REDUCE_SUM_SQUARE] = "ReduceSumSquare",
        [REDUCE_LOG_SUM] = "ReduceLogSum", [REDUCE_LOG_SUM_EXP] = "ReduceLogSumExp",
    };
    const struct reduce_attrs *attrs = node->attrs;
    if (!NAMES[attrs->kind])
        return writer_refuse(writer, "the reduction %s", reduce_name(attrs->kind));
    struct symbol *x = writer_input(writer, 0), *axes = writer_list_input(writer, 1);
    if (!axes && attrs->default_axes == AXES_FROM_2 && attrs->kind == REDUCE_MEAN && attrs->keep_dims &&
        (input_shape(node, 0)->rank > 2 || input_shape(node, 0)->rank == ASSAY_OPEN))
        return EMIT(writer, "GlobalAveragePool", x);
    if (!axes && attrs->default_axes == AXES_FROM_2)
        axes = later_axes(writer, x, 2);
    struct symbol *y = EMIT(writer, NAMES[attrs->kind], x, axes);
    set_int(writer, "keepdims", attrs->keep_dims);
    if (attrs->default_axes != AXES_ALL)
        set_int(writer, "noop_with_empty_axes", 1);
    return y;
}

static struct symbol *write_arg_reduce(struct onnx_writer *writer, const struct node *node) {
    const struct arg_reduce_attrs *attrs = node->attrs;
    struct symbol *y = writer_emit_alike(writer, attrs->find_min ? "ArgMin" : "ArgMax");
    set_int(writer, "axis", attrs->axis);
    set_int(writer, "keepdims", attrs->keep_dims);
    set_int(writer, "select_last_index", attrs->last_of_ties);
    return y;
}

/* ---- Normalisations ---- */

static struct symbol *write_softmax(struct onnx_writer *writer, const struct node *node) {
    const struct softmax_attrs *attrs = node->attrs;
    struct symbol *y = writer_emit_alike(writer, attrs->log ? "LogSoftmax" : "Softmax");
    set_int(writer, "axis", attrs->axis);
    return y;
}

/* With the node's inputs, of which the first is permuted. */
static struct symbol *emit_normalization(struct onnx_writer *writer, const char *op_type,
                                         const struct permutation *layout) {
    struct symbol *inputs[5] = {writer_transposed(writer, writer->node->inputs[0], layout)};
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] = writer_input(writer, i);
    return writer_emit(writer, op_type, inputs, COUNT_OF(inputs), 1);
}

static struct symbol *write_batch_norm(struct onnx_writer *writer, const struct node *node) {
    const struct batch_norm_attrs *attrs = node->attrs;
    struct permutation layout = channels_to_front(writer, attrs->axis, input_shape(node, 0)->rank);
    struct symbol *y = emit_normalization(writer, "BatchNormalization", &layout);
    set_float(writer, "epsilon", attrs->epsilon);
    return emit_unary(writer, &attrs->activation, transposed_back(writer, y, &layout));
}

static bool may_scale_by_group(const struct node *node) {
    const struct group_norm_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0);
    bool has_wide_groups = x->rank < 2 || x->dims[channel_axis(attrs->layout, x->rank)] != attrs->groups;
    for (size_t i = 1; i < node->input_count && attrs->groups && has_wide_groups; i++)
        if (!shape_is_known(input_shape(node, i)) || shape_count(input_shape(node, i)) == (size_t)attrs->groups)
            return true;
    return false;
}

static struct symbol *write_group_norm(struct onnx_writer *writer, const struct node *node) {
    const struct group_norm_attrs *attrs = node->attrs;
    if (may_scale_by_group(node))
        return writer_refuse(writer, "a scale or bias for each group rather than each channel");
    struct permutation layout = from_layout(writer, attrs->layout, input_shape(node, 0)->rank);
    struct symbol *y =
        emit_normalization(writer, attrs->groups ? "GroupNormalization" : "InstanceNormalization", &layout);
    set_float(writer, "epsilon", attrs->epsilon);
    if (attrs->groups)
        set_int(writer, "num_groups", attrs->groups);
    return transposed_back(writer, y, &layout);
}

static struct symbol *write_lrn(struct onnx_writer *writer, const struct node *node) {
    const struct lrn_attrs *attrs = node->attrs;
    struct permutation layout = channels_to_front(writer, attrs->axis, input_shape(node, 0)->rank);
    struct symbol *y = emit_normalization(writer, "LRN", &layout);
    set_int(writer, "size", attrs->size);
    set_float(writer, "alpha", attrs->alpha);
    set_float(writer, "beta", attrs->beta);
    set_float(writer, "bias", attrs->bias);
    return transposed_back(writer, y, &layout);
}

static struct symbol *write_layer_norm(struct onnx_writer *writer, const struct node *node) {
    const struct layer_norm_attrs *attrs = node->attrs;
    if (!attrs->uncentred && node_input(node, 1)) {
        struct symbol *y = writer_emit_alike(writer, "LayerNormalization");
        set_int(writer, "axis", attrs->first_axis);
        set_float(writer, "epsilon", attrs->epsilon);
        return y;
    }
    if (node->output_count > 1)
        return writer_refuse(writer, "the statistics of this normalisation");
    struct symbol *x = writer_input(writer, 0), *axes = later_axes(writer, x, attrs->first_axis);
    if (!attrs->uncentred)
        x = EMIT(writer, "Sub", x, EMIT(writer, "ReduceMean", x, axes));
    struct symbol *variance = EMIT(writer, "ReduceMean", EMIT(writer, "Mul", x, x), axes);
    struct symbol *deviation =
        EMIT(writer, "Sqrt", EMIT(writer, "Add", variance, writer_scalar(writer, attrs->epsilon)));
    struct symbol *y = EMIT(writer, "Div", x, deviation);
    return add_input(writer, node_input(node, 1) ? EMIT(writer, "Mul", y, writer_input(writer, 1)) : y, 2);
}

const struct onnx_spelling ONNX_WRITTEN_LAYERS[] = {
    {&op_conv, write_conv},
    {&op_conv_transpose, write_conv},
    {&op_pool, write_pool},
    {&op_depth_to_space, write_blocks},
    {&op_space_to_depth, write_blocks},
    {&op_matmul, write_matmul},
    {&op_reduce, write_reduce},
    {&op_arg_reduce, write_arg_reduce},
    {&op_softmax, write_softmax},
    {&op_batch_norm, write_batch_norm},
    {&op_group_norm, write_group_norm},
    {&op_lrn, write_lrn},
    {&op_layer_norm, write_layer_norm},
    {0},
};
