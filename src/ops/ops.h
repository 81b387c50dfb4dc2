/* Assay's operators and their attributes. Inputs are listed in order; those in brackets may be left out. Axes may count
 * from the end. Lists of axes, sizes and pads are integer vectors, and inputs because a model may compute them. */
#ifndef OPS_OPS_H
#define OPS_OPS_H

#include "graph/op.h"
#include "ops/kinds.h"

/* ---- Element-wise ---- */

struct unary_attrs {
    enum unary_kind kind;
    float alpha, beta;
};
extern const struct op op_unary; /* x */
const char *unary_name(enum unary_kind kind);
bool unary_is_exact(enum unary_kind kind); /* on floats: it never rounds */

struct binary_attrs {
    enum binary_kind kind;
    struct unary_attrs activation;
};
extern const struct op op_binary; /* a, b, which broadcast */
const char *binary_name(enum binary_kind kind);
bool binary_is_exact(enum binary_kind kind);

extern const struct op op_select; /* condition, if true, if false, which broadcast */

struct cast_attrs {
    assay_dtype to;
};
extern const struct op op_cast; /* x */

/* ---- Windows over 1 to 3 spatial axes ---- */

enum { MAX_SPATIAL = 3 };

enum layout { CHANNELS_FIRST, CHANNELS_LAST };

enum padding {
    PADDING_EXPLICIT,
    PADDING_SAME_UPPER, /* ceil(input / stride) outputs (transposed: input * stride); an odd pad goes at the end */
    PADDING_SAME_LOWER  /* likewise, with an odd pad at the start */
};

/* Only as many entries count as the input has spatial axes. */
struct window {
    int32_t rank;              /* the number of spatial axes; 0 leaves it to the input */
    int32_t size[MAX_SPATIAL]; /* a convolution may leave zeros here, and take its filter's */
    int32_t stride[MAX_SPATIAL];
    int32_t dilation[MAX_SPATIAL];
    int32_t pad_begin[MAX_SPATIAL];
    int32_t pad_end[MAX_SPATIAL];
    enum padding padding;
    attr_bool ceil_mode; /* also keep a last window that overhangs the padding, if it starts before the end padding */
};

static const struct window UNIT_WINDOW = {.stride = {1, 1, 1}, .dilation = {1, 1, 1}};

/* The inputs of convolutions and matmul. The result is activation(x * weights + bias + residual), where the bias has
 * one element for each output channel and the residual has the result's shape. */
enum { LINEAR_X, LINEAR_WEIGHTS, LINEAR_BIAS, LINEAR_RESIDUAL, LINEAR_INPUT_COUNT };

struct conv_attrs {
    struct window window;
    int32_t groups;
    enum layout layout;        /* of x, the residual and the result */
    enum layout filter_layout; /* whether the filter's axis 1 stands before its spatial axes or after them */
    struct unary_attrs activation;
    /* Transposed only: cells added at the end, and a size that, where not zero, decides the padding. An odd pad then
     * goes at the start, unless the padding is PADDING_SAME_UPPER. */
    int32_t output_padding[MAX_SPATIAL];
    int32_t output_size[MAX_SPATIAL];
};
extern const struct op op_conv;           /* x, filter [out, in / groups, spatial...], [bias], [residual] */
extern const struct op op_conv_transpose; /* x, filter [in, out / groups, spatial...], [bias], [residual] */

enum pool_kind { POOL_MAX, POOL_AVERAGE, POOL_LP };

struct pool_attrs {
    enum pool_kind kind;
    struct window window;
    enum layout layout;
    attr_bool count_padding;        /* average: the divisor counts padding, but never an overhang */
    int32_t power;                  /* of POOL_LP */
    attr_bool column_major_indices; /* POOL_MAX may have a second output: each maximum's channels-first index */
    struct unary_attrs input_clip;  /* of a maximum's gradient only: the clip that made x, whose gradient is fused */
};
extern const struct op op_pool; /* x */

/* ---- Products, reductions, normalisation ---- */

struct matmul_attrs {
    attr_bool transpose_weights; /* their last two axes */
    struct unary_attrs activation;
};
extern const struct op op_matmul; /* x, weights, [bias], [residual]; NumPy's rules for vectors and batches */

enum reduce_kind {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PRODUCT,
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_SUM_SQUARE,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
    REDUCE_KIND_COUNT
};

/* Which axes a reduction takes when its list is left out or empty. */
enum default_axes { AXES_ALL, AXES_NONE, AXES_FROM_2 /* the spatial axes, with channels first */ };

struct reduce_attrs {
    enum reduce_kind kind;
    attr_bool keep_dims;
    enum default_axes default_axes;
};
extern const struct op op_reduce; /* x, [axes] */
const char *reduce_name(enum reduce_kind kind);
/* Bit i is set if the node, whose shapes are settled, reduces axis i. */
uint32_t reduce_axes(const struct node *node);

struct arg_reduce_attrs {
    attr_bool find_min;
    int32_t axis;
    attr_bool keep_dims;
    attr_bool last_of_ties;
};
extern const struct op op_arg_reduce; /* x; gives int64 */

struct softmax_attrs {
    int32_t axis;
    attr_bool log;
    float beta; /* a factor on x that only a node with a rounding may have; 0 stands for 1 */
};
extern const struct op op_softmax; /* x */

struct batch_norm_attrs {
    float epsilon;
    int32_t axis; /* the channels */
    struct unary_attrs activation;
};
extern const struct op op_batch_norm; /* x, scale, bias, mean, variance */

/* (x - mean) / sqrt(variance + epsilon) * scale + bias, with statistics over all axes from `first_axis` on. */
struct layer_norm_attrs {
    int32_t first_axis;
    float epsilon;
    attr_bool uncentred; /* RMS normalisation: the mean is taken to be zero */
};
/* x, [scale], [bias], which broadcast to x. Two further outputs may give the mean and 1 / sqrt(variance + epsilon). */
extern const struct op op_layer_norm;

/* The same, with statistics over the spatial axes and a group of channels. */
struct group_norm_attrs {
    int32_t groups; /* 0 for one per channel: instance normalisation */
    float epsilon;
    enum layout layout;
};
extern const struct op op_group_norm; /* x, scale, bias, with one element for each channel or each group */

struct lrn_attrs {
    int32_t size;
    float alpha, beta, bias;
    int32_t axis; /* the channels */
};
extern const struct op op_lrn; /* x */

/* ---- Resampling ---- */

enum resize_mode { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC };
enum resize_coordinates {
    COORDINATES_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_TF_HALF_PIXEL_FOR_NEAREST,
    COORDINATES_CROP_AND_RESIZE
};
enum resize_rounding {
    NEAREST_PREFER_FLOOR,
    NEAREST_PREFER_CEIL,
    NEAREST_FLOOR,
    NEAREST_CEIL,
    NEAREST_CEIL_IF_SHRINKING /* and the floor along an axis that grows */
};
enum resize_aspect { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER };

struct resize_attrs {
    enum resize_mode mode;
    enum resize_coordinates coordinates;
    enum resize_rounding rounding;
    enum resize_aspect aspect;
    attr_bool antialias;
    attr_bool exclude_outside;
    float cubic_coefficient;
    float extrapolation_value;
};
enum { RESIZE_X, RESIZE_ROI, RESIZE_SCALES, RESIZE_SIZES, RESIZE_AXES };
extern const struct op op_resize; /* x, [roi], [scales], [sizes], [axes]; an empty one counts as left out */

/* Resizing is separable: along each axis, an output cell is a weighted sum of a few input cells. */
struct resize_tap {
    int64_t index;
    double weight;
};
/* The most taps that a cell has along `axis`; 0 if the node, whose shapes are settled, leaves that axis as it is. */
size_t resize_tap_limit(const struct node *node, int axis);
/* Writes the taps of one output position and returns how many; none where the extrapolation value applies. */
size_t resize_taps(const struct node *node, int axis, int64_t position, struct resize_tap *taps);

/* ---- Shapes and data movement ---- */

struct identity_attrs {
    float dropout; /* the share of the elements that training drops here; below 1 */
};
extern const struct op op_identity; /* x */

struct reshape_attrs {
    attr_bool literal_zero; /* otherwise 0 copies the input's dimension; -1 is always inferred */
};
extern const struct op op_reshape; /* x, shape */

struct axis_attrs {
    int32_t axis;
};
extern const struct op op_flatten;   /* x; axis_attrs; to two dimensions, the second starting at the axis */
extern const struct op op_squeeze;   /* x, [axes] */
extern const struct op op_unsqueeze; /* x, axes */
extern const struct op op_concat;    /* x...; axis_attrs */
extern const struct op op_split;     /* x, [sizes]; axis_attrs; without sizes, equal parts and a smaller last one */
extern const struct op op_gather;    /* x, indices; axis_attrs */
extern const struct op op_expand;    /* x, shape, which broadcast */
extern const struct op op_tile;      /* x, repeats */

struct transpose_attrs {
    struct permutation permutation; /* rank 0 here reverses the axes */
};
extern const struct op op_transpose; /* x, [axes], which take the attribute's place where the rank is open */
/* With a reversal spelt out, for a node whose shapes are settled. */
struct permutation transpose_permutation(const struct node *node);

enum { SLICE_X, SLICE_STARTS, SLICE_ENDS, SLICE_AXES, SLICE_STEPS };
extern const struct op op_slice; /* x, starts, ends, [axes], [steps]; the axes default to the first few */
/* The first index and the step along every axis, for a node whose shapes are settled. */
void slice_geometry(const struct node *node, int64_t starts[ASSAY_MAX_RANK], int64_t steps[ASSAY_MAX_RANK]);

struct pad_attrs {
    enum pad_mode mode;
};
enum { PAD_X, PAD_AMOUNTS, PAD_VALUE, PAD_AXES };
extern const struct op op_pad; /* x, amounts (all the starts, then all the ends; negative crops), [value], [axes] */
/* The amounts along every axis, for a node whose shapes are settled. */
void pad_amounts(const struct node *node, int64_t begin[ASSAY_MAX_RANK], int64_t end[ASSAY_MAX_RANK]);
/* Likewise, the index in x that a position along one axis of the result takes its value from; -1 for the constant. */
int64_t pad_source(const struct node *node, int axis, int64_t position);

struct block_attrs {
    int32_t block_size;
    attr_bool channel_major; /* the deep channel axis is (channel, row, column) rather than (row, column, channel) */
    enum layout layout;
};
extern const struct op op_depth_to_space; /* x of rank 4; block_attrs */
extern const struct op op_space_to_depth; /* likewise */

struct shape_attrs {
    int32_t start, end; /* clamped like a slice's; INT32_MAX ends at the last axis */
};
extern const struct op op_shape;     /* x; gives int64 */
extern const struct op op_dimension; /* x; axis_attrs; gives an int64 vector of one */
extern const struct op op_range;     /* start, limit, delta */
extern const struct op op_non_zero;  /* x; gives int64 [rank, count] */

/* ---- Quantisation ---- */

/* The first two take their result's type from node_spec.result. */
struct quantize_attrs {
    attr_bool ties_away; /* from zero, rather than to even */
};
extern const struct op op_quantize;    /* x of floats; with a rounding, x quantised in another way */
extern const struct op op_reinterpret; /* x of integers; the same integers under another quantization */
extern const struct op op_dequantize;  /* x; cast_attrs */

/* ---- Control flow, which the executor carries out ---- */

/* condition, arguments...; subgraph 0 if it holds and subgraph 1 otherwise, each taking all the arguments. */
extern const struct op op_if;

/* [trip count], [condition], carried..., invariants... The body takes (iteration as an int64 scalar, condition,
 * carried..., invariants...) and gives (condition, carried..., scanned...). The node gives the last carried values,
 * then each scanned value stacked along a new first axis. Without a condition input the body's is ignored.
 * The first invariants may be sliced: they are equally long, and each iteration gets one row, until none is left. */
struct loop_attrs {
    int32_t carried_count, sliced_count;
};
extern const struct op op_loop;

#endif
