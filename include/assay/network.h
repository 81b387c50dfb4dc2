/* Building a model in code. docs/building-networks.md has an example.
 *
 * - A network remembers its first failure. From then on every call does nothing and returns NULL, so chain the calls
 *   and check the status of assay_network_finish alone.
 * - Names are unique within a network. NULL asks for one to be made up. A value has the name of what made it.
 * - Names, tensors and options are copied. Axes may count from the end. By default channels come first.
 * - A function that ends in _layer makes its own float32 parameters, "NAME.weight" and "NAME.bias".
 *   The one without that ending takes any values in their place. */
#ifndef ASSAY_NETWORK_H
#define ASSAY_NETWORK_H

#include <assay/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model in the making. It belongs to one thread at a time. */
typedef struct assay_network assay_network;
/* A tensor of a network, valid until that is closed. */
typedef struct assay_value assay_value;

typedef struct assay_network_options {
    size_t size;
    const assay_allocator *allocator; /* for the network, its model and that model's sessions; copied */
    uint64_t seed;                    /* of the one stream from which parameters are drawn as they are made */
} assay_network_options;

ASSAY_API assay_status assay_network_create(const assay_network_options *options, assay_network **network,
                                            assay_error *error);
ASSAY_API void assay_network_close(assay_network *network);
/* The first failure, if there has been one. */
ASSAY_API assay_status assay_network_status(const assay_network *network, assay_error *error);
/* Ends the building. The model is like one that was opened, and may outlive the network. */
ASSAY_API assay_status assay_network_finish(assay_network *network, assay_value *const *outputs, size_t output_count,
                                            assay_model **model, assay_error *error);

/* The rank is always known. Dimensions that follow an open batch size are ASSAY_OPEN. NULL for NULL. */
ASSAY_API const assay_value_info *assay_value_describe(const assay_value *value);

/* ---- Inputs, constants and parameters ---- */

/* The first dimension may be ASSAY_OPEN: the batch size, which all such inputs share. */
ASSAY_API assay_value *assay_network_input(assay_network *network, const char *name, assay_dtype dtype,
                                           const assay_shape *shape);
/* Never trained. */
ASSAY_API assay_value *assay_network_constant(assay_network *network, const char *name, const assay_tensor *tensor);

/* How a parameter starts. Set at most one member. */
typedef struct assay_parameter_options {
    size_t size;
    const float *values; /* one for each element */
    size_t fan_in;       /* drawn uniformly within sqrt(3 / fan_in) of zero */
    float fill;
} assay_parameter_options;

/* A float32 tensor that is trained wherever it is used. */
ASSAY_API assay_value *assay_network_parameter(assay_network *network, const char *name, const assay_shape *shape,
                                               const assay_parameter_options *options);

/* ---- Windows over a batch of images, which have 1 to 3 spatial axes ---- */

enum { ASSAY_MAX_SPATIAL = 3 };

typedef enum assay_padding {
    ASSAY_PADDING_EXPLICIT = 0,
    ASSAY_PADDING_SAME = 1 /* for ceil(input / stride) outputs (transposed: input * stride); an odd pad goes last */
} assay_padding;

/* Arrays have an entry for each spatial axis: height, then width. */
typedef struct assay_conv_options {
    size_t size;
    assay_layout layout;                 /* of the input, the filter and the result */
    int32_t kernel[ASSAY_MAX_SPATIAL];   /* the filter's; a layer needs it */
    int32_t stride[ASSAY_MAX_SPATIAL];   /* 1 */
    int32_t dilation[ASSAY_MAX_SPATIAL]; /* 1 */
    assay_padding padding;
    int32_t pad_begin[ASSAY_MAX_SPATIAL], pad_end[ASSAY_MAX_SPATIAL];
    int32_t groups; /* 1 */
    bool transposed;
    int32_t output_padding[ASSAY_MAX_SPATIAL]; /* transposed: cells added at the end of the result */
    bool no_bias;                              /* a layer makes none */
} assay_conv_options;

/* The filter is [out, in / groups, kernel...], or with channels last [out, kernel..., in / groups]. In that of a
 * transposed convolution, `in` and `out` change places. `bias` may be NULL. */
ASSAY_API assay_value *assay_network_conv(assay_network *network, const char *name, assay_value *x, assay_value *filter,
                                          assay_value *bias, const assay_conv_options *options);
ASSAY_API assay_value *assay_network_conv_layer(assay_network *network, const char *name, assay_value *x,
                                                int64_t channels, const assay_conv_options *options);

typedef enum assay_pool { ASSAY_POOL_MAX = 0, ASSAY_POOL_AVERAGE = 1 } assay_pool;

typedef struct assay_pool_options {
    size_t size;
    assay_layout layout;
    int32_t kernel[ASSAY_MAX_SPATIAL];
    int32_t stride[ASSAY_MAX_SPATIAL];   /* 1 */
    int32_t dilation[ASSAY_MAX_SPATIAL]; /* 1 */
    assay_padding padding;
    int32_t pad_begin[ASSAY_MAX_SPATIAL], pad_end[ASSAY_MAX_SPATIAL];
    bool ceil_mode;     /* also keep a last window that overhangs */
    bool count_padding; /* in an average's divisor */
} assay_pool_options;

ASSAY_API assay_value *assay_network_pool(assay_network *network, const char *name, assay_pool kind, assay_value *x,
                                          const assay_pool_options *options);
/* Leaves each spatial axis with size 1. */
ASSAY_API assay_value *assay_network_global_pool(assay_network *network, const char *name, assay_pool kind,
                                                 assay_value *x, assay_layout layout);
/* Gives the spatial axes these sizes. Cell i pools from floor(i * input / size) up to ceil((i + 1) * input / size). */
ASSAY_API assay_value *assay_network_adaptive_pool(assay_network *network, const char *name, assay_pool kind,
                                                   assay_value *x, assay_layout layout, const int64_t *sizes,
                                                   size_t size_count);

/* ---- Products and normalisation ---- */

typedef struct assay_dense_options {
    size_t size;
    bool no_bias;
} assay_dense_options;

/* Flattens `x` from axis 1. The weights are [in, out]. `bias` may be NULL. */
ASSAY_API assay_value *assay_network_dense(assay_network *network, const char *name, assay_value *x,
                                           assay_value *weights, assay_value *bias);
ASSAY_API assay_value *assay_network_dense_layer(assay_network *network, const char *name, assay_value *x,
                                                 int64_t width, const assay_dense_options *options);
/* By NumPy's rules. */
ASSAY_API assay_value *assay_network_matmul(assay_network *network, const char *name, assay_value *a, assay_value *b);

typedef struct assay_batch_norm_options {
    size_t size;
    assay_layout layout;
    float epsilon; /* 1e-5 */
} assay_batch_norm_options;

/* If the scale, the mean and the variance are parameters, training uses each batch's own statistics, and keeps running
 * ones in the last two. */
ASSAY_API assay_value *assay_network_batch_norm(assay_network *network, const char *name, assay_value *x,
                                                assay_value *scale, assay_value *bias, assay_value *mean,
                                                assay_value *variance, const assay_batch_norm_options *options);
/* Also makes "NAME.running_mean" and "NAME.running_var". */
ASSAY_API assay_value *assay_network_batch_norm_layer(assay_network *network, const char *name, assay_value *x,
                                                      const assay_batch_norm_options *options);

typedef struct assay_layer_norm_options {
    size_t size;
    int32_t axis_count; /* how many of the last axes are normalised together; 1 */
    float epsilon;      /* 1e-5 */
} assay_layer_norm_options;

/* `scale` and `bias` may be NULL. */
ASSAY_API assay_value *assay_network_layer_norm(assay_network *network, const char *name, assay_value *x,
                                                assay_value *scale, assay_value *bias,
                                                const assay_layer_norm_options *options);
ASSAY_API assay_value *assay_network_layer_norm_layer(assay_network *network, const char *name, assay_value *x,
                                                      const assay_layer_norm_options *options);

/* x / (bias + alpha / window * the sum of squares over `window` neighbouring channels) ^ beta */
ASSAY_API assay_value *assay_network_lrn(assay_network *network, const char *name, assay_value *x, assay_layout layout,
                                         int32_t window, float alpha, float beta, float bias);

/* ---- Element-wise operators and reductions ---- */

typedef enum assay_unary {
    ASSAY_UNARY_RELU = 0,
    ASSAY_UNARY_SIGMOID = 1,
    ASSAY_UNARY_TANH = 2,
    ASSAY_UNARY_SILU = 3,
    ASSAY_UNARY_GELU = 4,
    ASSAY_UNARY_ELU = 5,
    ASSAY_UNARY_SOFTPLUS = 6,
    ASSAY_UNARY_HARD_SIGMOID = 7, /* x / 6 + 1 / 2, clipped to [0, 1] */
    ASSAY_UNARY_HARD_SWISH = 8,
    ASSAY_UNARY_EXP = 9,
    ASSAY_UNARY_LOG = 10,
    ASSAY_UNARY_SQRT = 11,
    ASSAY_UNARY_NEG = 12,
    ASSAY_UNARY_ABS = 13
} assay_unary;

ASSAY_API assay_value *assay_network_unary(assay_network *network, const char *name, assay_unary kind, assay_value *x);
ASSAY_API assay_value *assay_network_leaky_relu(assay_network *network, const char *name, assay_value *x, float slope);
ASSAY_API assay_value *assay_network_clip(assay_network *network, const char *name, assay_value *x, float low,
                                          float high);
/* Drops that share of the elements and scales up the rest, in training alone. */
ASSAY_API assay_value *assay_network_dropout(assay_network *network, const char *name, assay_value *x, float share);
ASSAY_API assay_value *assay_network_cast(assay_network *network, const char *name, assay_value *x, assay_dtype dtype);

typedef enum assay_binary {
    ASSAY_BINARY_ADD = 0,
    ASSAY_BINARY_SUB = 1,
    ASSAY_BINARY_MUL = 2,
    ASSAY_BINARY_DIV = 3,
    ASSAY_BINARY_MAX = 4,
    ASSAY_BINARY_MIN = 5,
    ASSAY_BINARY_POW = 6,
    ASSAY_BINARY_PRELU = 7 /* `b` holds the slopes */
} assay_binary;

/* Broadcasts by NumPy's rules. */
ASSAY_API assay_value *assay_network_binary(assay_network *network, const char *name, assay_binary kind, assay_value *a,
                                            assay_value *b);

ASSAY_API assay_value *assay_network_softmax(assay_network *network, const char *name, assay_value *x, int32_t axis);
ASSAY_API assay_value *assay_network_log_softmax(assay_network *network, const char *name, assay_value *x,
                                                 int32_t axis);

typedef enum assay_reduction {
    ASSAY_REDUCE_SUM = 0,
    ASSAY_REDUCE_MEAN = 1,
    ASSAY_REDUCE_MAX = 2,
    ASSAY_REDUCE_MIN = 3
} assay_reduction;

/* No axes stand for all. */
ASSAY_API assay_value *assay_network_reduce(assay_network *network, const char *name, assay_reduction kind,
                                            assay_value *x, const int32_t *axes, size_t axis_count, bool keep_dims);

/* ---- Moving data ---- */

/* A dimension of 0 keeps that of `x`. One may be ASSAY_OPEN, and takes what is left. */
ASSAY_API assay_value *assay_network_reshape(assay_network *network, const char *name, assay_value *x,
                                             const assay_shape *shape);
/* Axis i of the result is axis axes[i] of `x`. */
ASSAY_API assay_value *assay_network_transpose(assay_network *network, const char *name, assay_value *x,
                                               const int32_t *axes, size_t axis_count);
ASSAY_API assay_value *assay_network_concat(assay_network *network, const char *name, assay_value *const *values,
                                            size_t value_count, int32_t axis);
/* Python's x[start:end:step] along the axis. */
ASSAY_API assay_value *assay_network_slice(assay_network *network, const char *name, assay_value *x, int32_t axis,
                                           int64_t start, int64_t end, int64_t step);
ASSAY_API assay_value *assay_network_tile(assay_network *network, const char *name, assay_value *x, int32_t axis,
                                          int64_t repeats);
/* NumPy's take, with int32 or int64 indices. */
ASSAY_API assay_value *assay_network_gather(assay_network *network, const char *name, assay_value *x,
                                            assay_value *indices, int32_t axis);

#ifdef __cplusplus
}
#endif

#endif
