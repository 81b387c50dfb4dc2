/* The network's windows, dense layers and normalisations: all that has a layout or may make its own parameters. */
#include "api/network.h"

#include "ops/window.h"
#include "train/initial_weights.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

_Static_assert((int)ASSAY_MAX_SPATIAL == (int)MAX_SPATIAL, "the options' arrays are copied into a window");

static bool take_options(assay_network *network, void *ours, size_t size, const void *theirs) {
    return net_accept(network, options_copy(ours, size, theirs, &network->error));
}

static bool take_layout(assay_network *network, assay_layout given, enum layout *layout) {
    *layout = given == ASSAY_CHANNELS_LAST ? CHANNELS_LAST : CHANNELS_FIRST;
    return (unsigned)given <= ASSAY_CHANNELS_LAST || net_refuse(network, "there is no layout %d", (int)given);
}

static bool has_rank(assay_network *network, const assay_value *x, int least) {
    return x->info.shape.rank >= least ||
           net_refuse(network, "the input must have %d axes or more, but its shape is %s", least,
                      shape_text(&x->info.shape).text);
}

/* For the axes from which a layer takes sizes. */
static bool is_settled(assay_network *network, const assay_value *x, int first, int end) {
    for (int axis = first; axis < end; axis++)
        if (x->info.shape.dims[axis] == ASSAY_OPEN)
            return net_refuse(network, "axis %d of the input, of shape %s, cannot be open", axis,
                              shape_text(&x->info.shape).text);
    return true;
}

static assay_value *filled(assay_network *network, const char *suffix, int64_t length, float fill) {
    return net_parameter(network, suffix, &(assay_shape){1, {length}}, (assay_parameter_options){.fill = fill});
}

/* ---- Windows ---- */

/* How a batch of images lies in a tensor. */
struct images {
    enum layout layout;
    int channel_axis, first_spatial_axis, spatial_rank;
};

static bool take_images(assay_network *network, const assay_value *x, assay_layout layout, struct images *images) {
    int rank = x->info.shape.rank;
    if (!take_layout(network, layout, &images->layout))
        return false;
    images->channel_axis = channel_axis(images->layout, rank);
    images->first_spatial_axis = images->layout == CHANNELS_FIRST ? 2 : 1;
    images->spatial_rank = rank - 2;
    return (rank >= 3 && rank <= 2 + MAX_SPATIAL) ||
           net_refuse(network, "an input of shape %s is not a batch, channels and 1 to 3 spatial axes",
                      shape_text(&x->info.shape).text);
}

/* The members that the options of convolution and pooling have in common. */
struct given_window {
    const int32_t *kernel, *stride, *dilation, *pad_begin, *pad_end;
    assay_padding padding;
};

static bool take_window(assay_network *network, struct given_window given, int rank, struct window *window) {
    *window = (struct window){.rank = rank, .padding = given.padding ? PADDING_SAME_UPPER : PADDING_EXPLICIT};
    if ((unsigned)given.padding > ASSAY_PADDING_SAME)
        return net_refuse(network, "there is no padding %d", (int)given.padding);
    for (int i = 0; i < MAX_SPATIAL; i++) {
        bool has_pads = given.pad_begin[i] || given.pad_end[i];
        if (i >= rank && (given.kernel[i] || given.stride[i] || given.dilation[i] || has_pads))
            return net_refuse(network, "the window has more spatial axes than the input's %d", rank);
        if (has_pads && given.padding == ASSAY_PADDING_SAME)
            return net_refuse(network, "ASSAY_PADDING_SAME takes no pads");
        window->size[i] = given.kernel[i];
        window->stride[i] = given.stride[i] ? given.stride[i] : 1;
        window->dilation[i] = given.dilation[i] ? given.dilation[i] : 1;
        window->pad_begin[i] = given.pad_begin[i];
        window->pad_end[i] = given.pad_end[i];
    }
    return true;
}

struct convolution {
    assay_conv_options options;
    struct images images;
    struct conv_attrs attrs;
};

static bool begin_conv(assay_network *network, const char *name, assay_value *x, const assay_conv_options *given,
                       struct convolution *conv) {
    const assay_conv_options *options = &conv->options;
    /* The node's type depends on the options, but a refusal of them must name the node. */
    bool is_transposed = options_copy(&conv->options, sizeof *options, given, NULL) == ASSAY_OK && options->transposed;
    if (!net_begin(network, name, is_transposed ? "ConvTranspose" : "Conv", VALUES(x)) ||
        !take_options(network, &conv->options, sizeof *options, given) ||
        !take_images(network, x, options->layout, &conv->images))
        return false;
    conv->attrs = (struct conv_attrs){.groups = options->groups ? options->groups : 1,
                                      .layout = conv->images.layout,
                                      .filter_layout = conv->images.layout};
    memcpy(conv->attrs.output_padding, options->output_padding, sizeof options->output_padding);
    for (int i = 0; i < MAX_SPATIAL; i++)
        if (options->output_padding[i] && (!options->transposed || i >= conv->images.spatial_rank))
            return net_refuse(network, "output padding is for the spatial axes of a transposed convolution");
    struct given_window window = {options->kernel,    options->stride,  options->dilation,
                                  options->pad_begin, options->pad_end, options->padding};
    return take_window(network, window, conv->images.spatial_rank, &conv->attrs.window);
}

static assay_value *end_conv(assay_network *network, const struct convolution *conv, assay_value *x,
                             assay_value *filter, assay_value *bias) {
    const struct op *op = conv->options.transposed ? &op_conv_transpose : &op_conv;
    return net_end(network, net_apply(network, op, &conv->attrs, VALUES(x, filter, bias)));
}

assay_value *assay_network_conv(assay_network *network, const char *name, assay_value *x, assay_value *filter,
                                assay_value *bias, const assay_conv_options *options) {
    struct convolution conv;
    if (!begin_conv(network, name, x, options, &conv))
        return NULL;
    return filter ? end_conv(network, &conv, x, filter, bias) : net_refuse(network, "the filter is NULL");
}

static assay_value *draw_filter(assay_network *network, const struct convolution *conv, int64_t in, int64_t out) {
    const struct images *images = &conv->images;
    int32_t groups = conv->attrs.groups;
    if (out < 1)
        return net_refuse(network, "it needs at least one channel, not %" PRId64, out);
    if (groups < 1 || in % groups != 0 || out % groups != 0)
        return net_refuse(network, "%" PRId64 " input and %" PRId64 " output channels do not divide into %d groups", in,
                          out, groups);
    assay_shape shape = {images->spatial_rank + 2, {conv->options.transposed ? in : out}};
    shape.dims[images->channel_axis] = (conv->options.transposed ? out : in) / groups;
    for (int i = 0; i < images->spatial_rank; i++) {
        if (conv->options.kernel[i] < 1)
            return net_refuse(network, "the kernel needs a size along each of %d spatial axes", images->spatial_rank);
        shape.dims[images->first_spatial_axis + i] = conv->options.kernel[i];
    }
    if (!net_accept(network, shape_check(&shape, ASSAY_BAD_ARGUMENT, &network->error)))
        return NULL;
    return net_parameter(network, "weight", &shape,
                         (assay_parameter_options){.fan_in = shape_span(&shape, 1, shape.rank)});
}

assay_value *assay_network_conv_layer(assay_network *network, const char *name, assay_value *x, int64_t channels,
                                      const assay_conv_options *options) {
    struct convolution conv;
    if (!begin_conv(network, name, x, options, &conv) ||
        !is_settled(network, x, conv.images.channel_axis, conv.images.channel_axis + 1))
        return NULL;
    assay_value *filter = draw_filter(network, &conv, x->info.shape.dims[conv.images.channel_axis], channels);
    assay_value *bias = conv.options.no_bias ? NULL : filled(network, "bias", channels, INITIAL_BIAS);
    return end_conv(network, &conv, x, filter, bias);
}

static const struct pooling {
    const char *op_type, *global_op_type, *adaptive_op_type;
    enum pool_kind kind;
    enum reduce_kind reduction;
} POOLINGS[] = {
    [ASSAY_POOL_MAX] = {"MaxPool", "GlobalMaxPool", "AdaptiveMaxPool", POOL_MAX, REDUCE_MAX},
    [ASSAY_POOL_AVERAGE] = {"AveragePool", "GlobalAveragePool", "AdaptiveAveragePool", POOL_AVERAGE, REDUCE_MEAN},
};

static const struct pooling *find_pooling(assay_network *network, const char *name, assay_pool kind) {
    if ((unsigned)kind < COUNT_OF(POOLINGS))
        return &POOLINGS[kind];
    net_refuse_kind(network, name, "Pool", (int)kind);
    return NULL;
}

assay_value *assay_network_pool(assay_network *network, const char *name, assay_pool kind, assay_value *x,
                                const assay_pool_options *given) {
    const struct pooling *pooling = find_pooling(network, name, kind);
    assay_pool_options options;
    struct images images;
    if (!pooling || !net_begin(network, name, pooling->op_type, VALUES(x)) ||
        !take_options(network, &options, sizeof options, given) || !take_images(network, x, options.layout, &images))
        return NULL;
    struct pool_attrs attrs = {.kind = pooling->kind, .layout = images.layout, .count_padding = options.count_padding};
    struct given_window window = {options.kernel,    options.stride,  options.dilation,
                                  options.pad_begin, options.pad_end, options.padding};
    if (!take_window(network, window, images.spatial_rank, &attrs.window))
        return NULL;
    attrs.window.ceil_mode = options.ceil_mode;
    return net_end(network, net_apply(network, &op_pool, &attrs, VALUES(x)));
}

static assay_value *pool_axes(assay_network *network, const struct pooling *pooling, assay_value *x, int first,
                              int count) {
    struct reduce_attrs attrs = {.kind = pooling->reduction, .keep_dims = true};
    const int64_t axes[MAX_SPATIAL] = {first, first + 1, first + 2};
    return net_apply(network, &op_reduce, &attrs, VALUES(x, net_integers(network, axes, (size_t)count)));
}

assay_value *assay_network_global_pool(assay_network *network, const char *name, assay_pool kind, assay_value *x,
                                       assay_layout layout) {
    const struct pooling *pooling = find_pooling(network, name, kind);
    struct images images;
    if (!pooling || !net_begin(network, name, pooling->global_op_type, VALUES(x)) ||
        !take_images(network, x, layout, &images))
        return NULL;
    return net_end(network, pool_axes(network, pooling, x, images.first_spatial_axis, images.spatial_rank));
}

/* Windows that differ in length are pooled one by one. */
static assay_value *pool_unevenly(assay_network *network, const struct pooling *pooling, assay_value *x, int axis,
                                  int64_t length, int64_t size) {
    assay_value **cells = builder_allocate(&network->builder, (size_t)size, sizeof(assay_value *));
    if (!cells)
        return NULL;
    for (int64_t i = 0; i < size; i++) {
        assay_value *window = net_slice(network, x, axis, i * length / size, ((i + 1) * length + size - 1) / size, 1);
        cells[i] = pool_axes(network, pooling, window, axis, 1);
    }
    return net_apply(network, &op_concat, &(struct axis_attrs){axis}, cells, (size_t)size);
}

assay_value *assay_network_adaptive_pool(assay_network *network, const char *name, assay_pool kind, assay_value *x,
                                         assay_layout layout, const int64_t *sizes, size_t size_count) {
    enum { LARGEST_SIZE = 1 << 16 };
    const struct pooling *pooling = find_pooling(network, name, kind);
    struct images images;
    if (!pooling || !net_begin(network, name, pooling->adaptive_op_type, VALUES(x)) ||
        !take_images(network, x, layout, &images) ||
        !is_settled(network, x, images.first_spatial_axis, images.first_spatial_axis + images.spatial_rank))
        return NULL;
    if (!sizes || size_count != (size_t)images.spatial_rank)
        return net_refuse(network, "it needs a size for each of %d spatial axes", images.spatial_rank);
    const int64_t *lengths = &x->info.shape.dims[images.first_spatial_axis];
    struct pool_attrs even = {.kind = pooling->kind, .window = UNIT_WINDOW, .layout = images.layout};
    even.window.rank = images.spatial_rank;
    bool has_even_axes = false;
    for (int i = 0; i < images.spatial_rank; i++) {
        if (sizes[i] < 1 || sizes[i] > LARGEST_SIZE || lengths[i] < 1 || lengths[i] > INT32_MAX)
            return net_refuse(network, "an axis of %" PRId64 " cannot be pooled to %" PRId64, lengths[i], sizes[i]);
        bool is_even = lengths[i] % sizes[i] == 0;
        even.window.size[i] = even.window.stride[i] = is_even ? (int32_t)(lengths[i] / sizes[i]) : 1;
        has_even_axes |= is_even;
    }
    if (has_even_axes)
        x = net_apply(network, &op_pool, &even, VALUES(x));
    for (int i = 0; i < images.spatial_rank; i++)
        if (lengths[i] % sizes[i] != 0)
            x = pool_unevenly(network, pooling, x, images.first_spatial_axis + i, lengths[i], sizes[i]);
    return net_end(network, x);
}

/* ---- Dense layers ---- */

static assay_value *end_dense(assay_network *network, assay_value *x, assay_value *weights, assay_value *bias) {
    if (x->info.shape.rank > 2)
        x = net_apply(network, &op_flatten, &(struct axis_attrs){1}, VALUES(x));
    return net_end(network, net_apply(network, &op_matmul, NULL, VALUES(x, weights, bias)));
}

assay_value *assay_network_dense(assay_network *network, const char *name, assay_value *x, assay_value *weights,
                                 assay_value *bias) {
    if (!net_begin(network, name, "Dense", VALUES(x, weights)) || !has_rank(network, x, 2))
        return NULL;
    if (weights->info.shape.rank != 2)
        return net_refuse(network, "the weights must be a matrix, not %s", shape_text(&weights->info.shape).text);
    return end_dense(network, x, weights, bias);
}

assay_value *assay_network_dense_layer(assay_network *network, const char *name, assay_value *x, int64_t width,
                                       const assay_dense_options *given) {
    assay_dense_options options;
    if (!net_begin(network, name, "Dense", VALUES(x)) || !take_options(network, &options, sizeof options, given) ||
        !has_rank(network, x, 2) || !is_settled(network, x, 1, x->info.shape.rank))
        return NULL;
    if (width < 1)
        return net_refuse(network, "the width must be at least 1, not %" PRId64, width);
    size_t fan_in = shape_span(&x->info.shape, 1, x->info.shape.rank);
    assay_value *weights = net_parameter(network, "weight", &(assay_shape){2, {(int64_t)fan_in, width}},
                                         (assay_parameter_options){.fan_in = fan_in});
    return end_dense(network, x, weights, options.no_bias ? NULL : filled(network, "bias", width, INITIAL_BIAS));
}

/* ---- Normalisation ---- */

static bool take_epsilon(assay_network *network, float given, float *epsilon) {
    *epsilon = given == 0 ? 1e-5F : given;
    return (given >= 0 && given < INFINITY) || net_refuse(network, "epsilon must be positive, not %g", given);
}

static bool take_channel_axis(assay_network *network, const assay_value *x, assay_layout given, int32_t *axis) {
    enum layout layout;
    if (!take_layout(network, given, &layout) || !has_rank(network, x, 2))
        return false;
    *axis = channel_axis(layout, x->info.shape.rank);
    return true;
}

/* The input is the first of the operands. */
static bool begin_batch_norm(assay_network *network, const char *name, assay_value *const *operands, size_t count,
                             const assay_batch_norm_options *given, struct batch_norm_attrs *attrs) {
    assay_batch_norm_options options;
    *attrs = (struct batch_norm_attrs){0};
    return net_begin(network, name, "BatchNormalization", operands, count) &&
           take_options(network, &options, sizeof options, given) &&
           take_epsilon(network, options.epsilon, &attrs->epsilon) &&
           take_channel_axis(network, operands[0], options.layout, &attrs->axis);
}

assay_value *assay_network_batch_norm(assay_network *network, const char *name, assay_value *x, assay_value *scale,
                                      assay_value *bias, assay_value *mean, assay_value *variance,
                                      const assay_batch_norm_options *options) {
    struct batch_norm_attrs attrs;
    if (!begin_batch_norm(network, name, VALUES(x, scale, bias, mean, variance), options, &attrs))
        return NULL;
    return net_end(network, net_apply(network, &op_batch_norm, &attrs, VALUES(x, scale, bias, mean, variance)));
}

assay_value *assay_network_batch_norm_layer(assay_network *network, const char *name, assay_value *x,
                                            const assay_batch_norm_options *options) {
    struct batch_norm_attrs attrs;
    if (!begin_batch_norm(network, name, VALUES(x), options, &attrs) ||
        !is_settled(network, x, attrs.axis, attrs.axis + 1))
        return NULL;
    int64_t channels = x->info.shape.dims[attrs.axis];
    assay_value *scale = filled(network, "weight", channels, 1), *bias = filled(network, "bias", channels, 0);
    assay_value *mean = filled(network, "running_mean", channels, 0);
    assay_value *variance = filled(network, "running_var", channels, 1);
    return net_end(network, net_apply(network, &op_batch_norm, &attrs, VALUES(x, scale, bias, mean, variance)));
}

static bool begin_layer_norm(assay_network *network, const char *name, assay_value *x,
                             const assay_layer_norm_options *given, struct layer_norm_attrs *attrs) {
    assay_layer_norm_options options;
    *attrs = (struct layer_norm_attrs){0};
    if (!net_begin(network, name, "LayerNormalization", VALUES(x)) ||
        !take_options(network, &options, sizeof options, given))
        return false;
    if (options.axis_count < 0)
        return net_refuse(network, "the count of axes cannot be negative");
    int32_t axis_count = options.axis_count ? options.axis_count : 1;
    attrs->first_axis = x->info.shape.rank - axis_count;
    return has_rank(network, x, axis_count) && take_epsilon(network, options.epsilon, &attrs->epsilon);
}

assay_value *assay_network_layer_norm(assay_network *network, const char *name, assay_value *x, assay_value *scale,
                                      assay_value *bias, const assay_layer_norm_options *options) {
    struct layer_norm_attrs attrs;
    if (!begin_layer_norm(network, name, x, options, &attrs))
        return NULL;
    return net_end(network, net_apply(network, &op_layer_norm, &attrs, VALUES(x, scale, bias)));
}

assay_value *assay_network_layer_norm_layer(assay_network *network, const char *name, assay_value *x,
                                            const assay_layer_norm_options *options) {
    struct layer_norm_attrs attrs;
    if (!begin_layer_norm(network, name, x, options, &attrs) ||
        !is_settled(network, x, attrs.first_axis, x->info.shape.rank))
        return NULL;
    assay_shape shape = {.rank = x->info.shape.rank - attrs.first_axis};
    memcpy(shape.dims, &x->info.shape.dims[attrs.first_axis], (size_t)shape.rank * sizeof *shape.dims);
    assay_value *scale = net_parameter(network, "weight", &shape, (assay_parameter_options){.fill = 1});
    assay_value *bias = net_parameter(network, "bias", &shape, (assay_parameter_options){.fill = 0});
    return net_end(network, net_apply(network, &op_layer_norm, &attrs, VALUES(x, scale, bias)));
}

assay_value *assay_network_lrn(assay_network *network, const char *name, assay_value *x, assay_layout layout,
                               int32_t window, float alpha, float beta, float bias) {
    struct lrn_attrs attrs = {.size = window, .alpha = alpha, .beta = beta, .bias = bias};
    if (!net_begin(network, name, "LRN", VALUES(x)) || !take_channel_axis(network, x, layout, &attrs.axis))
        return NULL;
    return net_end(network, net_apply(network, &op_lrn, &attrs, VALUES(x)));
}
