/* The network's arithmetic, reductions and data movement. */
#include "api/network.h"

#include "ops/rules.h"

#include <math.h>

/* A node that is one operator on the caller's values. */
static assay_value *add_node(assay_network *network, const char *name, const char *op_type, const struct op *op,
                             const void *attrs, assay_value *const *inputs, size_t count) {
    if (!net_begin(network, name, op_type, inputs, count))
        return NULL;
    return net_end(network, net_apply(network, op, attrs, inputs, count));
}

/* ---- Arithmetic ---- */

assay_value *assay_network_matmul(assay_network *network, const char *name, assay_value *a, assay_value *b) {
    return add_node(network, name, "MatMul", &op_matmul, NULL, VALUES(a, b));
}

assay_value *assay_network_unary(assay_network *network, const char *name, assay_unary kind, assay_value *x) {
    static const struct {
        const char *op_type;
        struct unary_attrs attrs;
    } KINDS[] = {
        [ASSAY_UNARY_RELU] = {"Relu", {UNARY_CLIP, 0, INFINITY}},
        [ASSAY_UNARY_SIGMOID] = {"Sigmoid", {.kind = UNARY_SIGMOID}},
        [ASSAY_UNARY_TANH] = {"Tanh", {.kind = UNARY_TANH}},
        [ASSAY_UNARY_SILU] = {"Silu", {.kind = UNARY_SILU}},
        [ASSAY_UNARY_GELU] = {"Gelu", {.kind = UNARY_GELU}},
        [ASSAY_UNARY_ELU] = {"Elu", {UNARY_ELU, 1, 1}},
        [ASSAY_UNARY_SOFTPLUS] = {"Softplus", {.kind = UNARY_SOFTPLUS}},
        [ASSAY_UNARY_HARD_SIGMOID] = {"HardSigmoid", {UNARY_HARD_SIGMOID, 1.0F / 6, 0.5F}},
        [ASSAY_UNARY_HARD_SWISH] = {"HardSwish", {UNARY_HARD_SWISH, 1.0F / 6, 0.5F}},
        [ASSAY_UNARY_EXP] = {"Exp", {.kind = UNARY_EXP}},
        [ASSAY_UNARY_LOG] = {"Log", {.kind = UNARY_LOG}},
        [ASSAY_UNARY_SQRT] = {"Sqrt", {.kind = UNARY_SQRT}},
        [ASSAY_UNARY_NEG] = {"Neg", {.kind = UNARY_NEG}},
        [ASSAY_UNARY_ABS] = {"Abs", {.kind = UNARY_ABS}},
    };
    if ((unsigned)kind >= COUNT_OF(KINDS))
        return net_refuse_kind(network, name, "Unary", (int)kind);
    return add_node(network, name, KINDS[kind].op_type, &op_unary, &KINDS[kind].attrs, VALUES(x));
}

assay_value *assay_network_leaky_relu(assay_network *network, const char *name, assay_value *x, float slope) {
    struct unary_attrs attrs = {.kind = UNARY_LEAKY_RELU, .alpha = slope};
    return add_node(network, name, "LeakyRelu", &op_unary, &attrs, VALUES(x));
}

assay_value *assay_network_clip(assay_network *network, const char *name, assay_value *x, float low, float high) {
    if (!net_begin(network, name, "Clip", VALUES(x)))
        return NULL;
    if (!(low <= high))
        return net_refuse(network, "nothing lies between %g and %g", low, high);
    return net_end(network, net_apply(network, &op_unary, &(struct unary_attrs){UNARY_CLIP, low, high}, VALUES(x)));
}

assay_value *assay_network_dropout(assay_network *network, const char *name, assay_value *x, float share) {
    if (!net_begin(network, name, "Dropout", VALUES(x)))
        return NULL;
    if (!(share >= 0 && share < 1))
        return net_refuse(network, "the share must be at least 0 and below 1, not %g", share);
    if (!dtype_is_float(x->info.dtype))
        return net_refuse(network, "it takes floats, not %s", assay_dtype_name(x->info.dtype));
    return net_end(network, net_apply(network, &op_identity, &(struct identity_attrs){share}, VALUES(x)));
}

assay_value *assay_network_cast(assay_network *network, const char *name, assay_value *x, assay_dtype dtype) {
    return add_node(network, name, "Cast", &op_cast, &(struct cast_attrs){dtype}, VALUES(x));
}

assay_value *assay_network_binary(assay_network *network, const char *name, assay_binary kind, assay_value *a,
                                  assay_value *b) {
    static const struct {
        const char *op_type;
        enum binary_kind kind;
    } KINDS[] = {
        [ASSAY_BINARY_ADD] = {"Add", BINARY_ADD}, [ASSAY_BINARY_SUB] = {"Sub", BINARY_SUB},
        [ASSAY_BINARY_MUL] = {"Mul", BINARY_MUL}, [ASSAY_BINARY_DIV] = {"Div", BINARY_DIV},
        [ASSAY_BINARY_MAX] = {"Max", BINARY_MAX}, [ASSAY_BINARY_MIN] = {"Min", BINARY_MIN},
        [ASSAY_BINARY_POW] = {"Pow", BINARY_POW}, [ASSAY_BINARY_PRELU] = {"PRelu", BINARY_PRELU},
    };
    if ((unsigned)kind >= COUNT_OF(KINDS))
        return net_refuse_kind(network, name, "Binary", (int)kind);
    struct binary_attrs attrs = {.kind = KINDS[kind].kind};
    return add_node(network, name, KINDS[kind].op_type, &op_binary, &attrs, VALUES(a, b));
}

/* ---- Reductions ---- */

assay_value *assay_network_softmax(assay_network *network, const char *name, assay_value *x, int32_t axis) {
    return add_node(network, name, "Softmax", &op_softmax, &(struct softmax_attrs){.axis = axis}, VALUES(x));
}

assay_value *assay_network_log_softmax(assay_network *network, const char *name, assay_value *x, int32_t axis) {
    struct softmax_attrs attrs = {.axis = axis, .log = true};
    return add_node(network, name, "LogSoftmax", &op_softmax, &attrs, VALUES(x));
}

/* Checks them against `x`, and makes them count from the start. */
static bool take_axes(assay_network *network, const assay_value *x, const int32_t *given, size_t count,
                      int64_t axes[ASSAY_MAX_RANK]) {
    int rank = x->info.shape.rank;
    if (count && !given)
        return net_refuse(network, "the axes are NULL");
    if (count > (size_t)rank)
        return net_refuse(network, "an input of shape %s does not have %zu axes", shape_text(&x->info.shape).text,
                          count);
    for (size_t i = 0; i < count; i++) {
        if (!net_accept(network, check_axis(given[i], rank, &network->error)))
            return false;
        axes[i] = resolve_axis(given[i], rank);
    }
    return true;
}

assay_value *assay_network_reduce(assay_network *network, const char *name, assay_reduction kind, assay_value *x,
                                  const int32_t *given, size_t axis_count, bool keep_dims) {
    static const struct {
        const char *op_type;
        enum reduce_kind kind;
    } KINDS[] = {
        [ASSAY_REDUCE_SUM] = {"ReduceSum", REDUCE_SUM},
        [ASSAY_REDUCE_MEAN] = {"ReduceMean", REDUCE_MEAN},
        [ASSAY_REDUCE_MAX] = {"ReduceMax", REDUCE_MAX},
        [ASSAY_REDUCE_MIN] = {"ReduceMin", REDUCE_MIN},
    };
    if ((unsigned)kind >= COUNT_OF(KINDS))
        return net_refuse_kind(network, name, "Reduce", (int)kind);
    int64_t axes[ASSAY_MAX_RANK];
    if (!net_begin(network, name, KINDS[kind].op_type, VALUES(x)) || !take_axes(network, x, given, axis_count, axes))
        return NULL;
    struct reduce_attrs attrs = {.kind = KINDS[kind].kind, .keep_dims = keep_dims};
    assay_value *list = axis_count ? net_integers(network, axes, axis_count) : NULL;
    return net_end(network, net_apply(network, &op_reduce, &attrs, VALUES(x, list)));
}

/* ---- Moving data ---- */

assay_value *assay_network_reshape(assay_network *network, const char *name, assay_value *x, const assay_shape *shape) {
    if (!net_begin(network, name, "Reshape", VALUES(x)))
        return NULL;
    if (!shape || shape->rank < 0 || shape->rank > ASSAY_MAX_RANK)
        return net_refuse(network, "it needs a shape of rank 0 to %d", ASSAY_MAX_RANK);
    assay_value *dims = net_integers(network, shape->dims, (size_t)shape->rank);
    return net_end(network, net_apply(network, &op_reshape, NULL, VALUES(x, dims)));
}

assay_value *assay_network_transpose(assay_network *network, const char *name, assay_value *x, const int32_t *given,
                                     size_t axis_count) {
    int64_t axes[ASSAY_MAX_RANK] = {0};
    if (!net_begin(network, name, "Transpose", VALUES(x)) || !take_axes(network, x, given, axis_count, axes))
        return NULL;
    if (axis_count != (size_t)x->info.shape.rank)
        return net_refuse(network, "it needs all %d axes in their new order", x->info.shape.rank);
    struct transpose_attrs attrs = {.permutation.rank = x->info.shape.rank};
    for (size_t i = 0; i < axis_count; i++)
        attrs.permutation.axes[i] = (int32_t)axes[i];
    return net_end(network, net_apply(network, &op_transpose, &attrs, VALUES(x)));
}

assay_value *assay_network_concat(assay_network *network, const char *name, assay_value *const *values,
                                  size_t value_count, int32_t axis) {
    return add_node(network, name, "Concat", &op_concat, &(struct axis_attrs){axis}, values, value_count);
}

assay_value *net_slice(assay_network *network, assay_value *x, int64_t axis, int64_t start, int64_t end, int64_t step) {
    assay_value *starts = net_integers(network, &start, 1), *ends = net_integers(network, &end, 1);
    assay_value *axes = net_integers(network, &axis, 1), *steps = net_integers(network, &step, 1);
    return net_apply(network, &op_slice, NULL, VALUES(x, starts, ends, axes, steps));
}

assay_value *assay_network_slice(assay_network *network, const char *name, assay_value *x, int32_t axis, int64_t start,
                                 int64_t end, int64_t step) {
    if (!net_begin(network, name, "Slice", VALUES(x)))
        return NULL;
    return net_end(network, net_slice(network, x, axis, start, end, step));
}

assay_value *assay_network_tile(assay_network *network, const char *name, assay_value *x, int32_t axis,
                                int64_t repeats) {
    if (!net_begin(network, name, "Tile", VALUES(x)))
        return NULL;
    int rank = x->info.shape.rank;
    if (!net_accept(network, check_axis(axis, rank, &network->error)))
        return NULL;
    int64_t counts[ASSAY_MAX_RANK];
    for (int i = 0; i < rank; i++)
        counts[i] = i == resolve_axis(axis, rank) ? repeats : 1;
    return net_end(network, net_apply(network, &op_tile, NULL, VALUES(x, net_integers(network, counts, (size_t)rank))));
}

assay_value *assay_network_gather(assay_network *network, const char *name, assay_value *x, assay_value *indices,
                                  int32_t axis) {
    return add_node(network, name, "Gather", &op_gather, &(struct axis_attrs){axis}, VALUES(x, indices));
}
