#include "ops/rules.h"
#include "ops/window.h"
#include "passes/linear.h"
#include "passes/passes.h"

#include <float.h>
#include <math.h>

/* A linear node's output channels, as far as its weights alone tell: the input's shape may still be open. */
struct channels {
    size_t count;
    int rank;           /* of the result, or ASSAY_OPEN */
    int axes_after;     /* between the channel axis and the result's end */
    size_t groups, run; /* the weights are [groups][any][count / groups][run] */
};

static bool find_channels(const struct node *linear, struct channels *channels) {
    const assay_shape *weights = input_shape(linear, LINEAR_WEIGHTS);
    if (!shape_is_known(weights) || weights->rank < 2 || shape_count(weights) == 0)
        return false;
    if (linear->op == &op_matmul) {
        int axis = weights->rank - (((const struct matmul_attrs *)linear->attrs)->transpose_weights ? 2 : 1);
        *channels = (struct channels){.count = (size_t)weights->dims[axis],
                                      .rank = output_shape(linear, 0)->rank,
                                      .groups = 1,
                                      .run = shape_span(weights, axis + 1, weights->rank)};
        return true;
    }
    const struct conv_attrs *attrs = linear->attrs;
    if (weights->rank < 3 || attrs->groups < 1 || weights->dims[0] % attrs->groups != 0)
        return false;
    bool transposed = linear->op == &op_conv_transpose;
    int axis = transposed ? channel_axis(attrs->filter_layout, weights->rank) : 0;
    size_t groups = transposed ? (size_t)attrs->groups : 1;
    *channels = (struct channels){.count = (size_t)weights->dims[axis] * groups,
                                  .rank = weights->rank,
                                  .axes_after = weights->rank - 1 - channel_axis(attrs->layout, weights->rank),
                                  .groups = groups,
                                  .run = shape_span(weights, axis + 1, weights->rank)};
    return true;
}

/* y = x * scale + shift */
struct affine {
    double scale, shift;
};

static bool is_vector_constant(const struct value *value, size_t count) {
    return value->data && value->type.shape.rank == 1 && (size_t)value->type.shape.dims[0] == count;
}

static bool read_batch_norm(const struct node *node, const struct channels *channels, struct affine *affine) {
    const struct batch_norm_attrs *attrs = node->attrs;
    if (channels->rank == ASSAY_OPEN || attrs->activation.kind != UNARY_IDENTITY ||
        resolve_axis(attrs->axis, channels->rank) != channels->rank - 1 - channels->axes_after)
        return false;
    for (size_t i = 1; i < node->input_count; i++)
        if (!is_vector_constant(node->inputs[i], channels->count))
            return false;
    for (size_t c = 0; c < channels->count; c++) {
        double scale = constant_real(node->inputs[1], c) / sqrt(constant_real(node->inputs[4], c) + attrs->epsilon);
        affine[c] =
            (struct affine){scale, constant_real(node->inputs[2], c) - constant_real(node->inputs[3], c) * scale};
    }
    return true;
}

/* Whether the constant varies along the channels at most, and broadcasting it leaves the result's shape alone. */
static bool is_per_channel(const struct value *constant, const struct channels *channels) {
    const assay_shape *shape = &constant->type.shape;
    if (!constant->data || shape->rank > (channels->rank == ASSAY_OPEN ? 1 : channels->rank))
        return false;
    int axis = shape->rank - 1 - channels->axes_after;
    size_t count = shape_count(shape);
    return count == 1 || (count == channels->count && axis >= 0 && (size_t)shape->dims[axis] == count);
}

static bool read_binary(const struct node *node, size_t linear_side, const struct channels *channels,
                        struct affine *affine) {
    const struct value *constant = node->inputs[1 - linear_side];
    if (!is_per_channel(constant, channels))
        return false;
    bool is_scalar = shape_count(&constant->type.shape) == 1;
    for (size_t c = 0; c < channels->count; c++) {
        double operand = constant_real(constant, is_scalar ? 0 : c);
        if (is_binary(node, BINARY_ADD))
            affine[c] = (struct affine){1, operand};
        else if (is_binary(node, BINARY_SUB))
            affine[c] = linear_side == 0 ? (struct affine){1, -operand} : (struct affine){-1, operand};
        else if (is_binary(node, BINARY_MUL))
            affine[c] = (struct affine){operand, 0};
        else if (is_binary(node, BINARY_DIV) && linear_side == 0)
            affine[c] = (struct affine){1 / operand, 0};
        else
            return false;
    }
    return true;
}

/* Whether all products are finite. Those of a batch are independent, which lets the compiler vectorise them. */
static bool scale_run(float *to, const char *from, size_t count, double scale) {
    enum { BATCH = 8 };
    float excess[BATCH] = {0}; /* infinity times zero is NaN */
    size_t i = 0;
    for (float batch[BATCH]; i + BATCH <= count; i += BATCH) {
        memcpy(batch, from + i * sizeof(float), sizeof batch);
        for (size_t j = 0; j < BATCH; j++) {
            batch[j] = (float)(batch[j] * scale);
            excess[j] += batch[j] * 0;
        }
        memcpy(to + i, batch, sizeof batch);
    }
    bool is_finite = true;
    for (size_t j = 0; j < BATCH; j++)
        is_finite &= excess[j] == 0;
    for (; i < count; i++) {
        to[i] = (float)(load_float(from, i) * scale);
        is_finite &= fabsf(to[i]) <= FLT_MAX;
    }
    return is_finite;
}

/* NULL if a weight would overflow. */
static struct value *scale_weights(struct builder *builder, const struct value *weights,
                                   const struct channels *channels, const struct affine *affine) {
    float *to = arena_data(builder->arena, type_bytes(&weights->type));
    if (!to) {
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
        return NULL;
    }
    size_t runs = shape_count(&weights->type.shape) / channels->run;
    size_t group_runs = runs / channels->groups, group_channels = channels->count / channels->groups;
    bool overflows = false;
    for (size_t r = 0; r < runs; r++) {
        double scale = affine[r / group_runs * group_channels + r % group_channels].scale;
        size_t first = r * channels->run;
        overflows |= !scale_run(to + first, (const char *)weights->data + first * sizeof(float), channels->run, scale);
    }
    return overflows ? NULL : builder_constant(builder, &weights->type, to);
}

static void fold(struct builder *builder, struct node *node, const struct node *linear, const struct channels *channels,
                 const struct affine *affine) {
    struct value *weights = linear->inputs[LINEAR_WEIGHTS];
    const struct value *old_bias = node_input(linear, LINEAR_BIAS);
    if (old_bias && !is_vector_constant(old_bias, channels->count))
        return;
    void *data;
    struct type type = {.dtype = ASSAY_FLOAT32, .shape = {1, {(int64_t)channels->count}}};
    struct value *bias = builder_new_constant(builder, &type, &data);
    if (!bias)
        return;
    bool scales = false;
    for (size_t c = 0; c < channels->count; c++) {
        float shift = (float)((old_bias ? constant_real(old_bias, c) * affine[c].scale : 0) + affine[c].shift);
        if (!isfinite(shift))
            return;
        ((float *)data)[c] = shift;
        scales |= affine[c].scale != 1;
    }
    /* Scaled weights are a copy, which is worth making once for a model but not for each plan. */
    if (scales)
        weights = weights->data && builder->shares_data ? scale_weights(builder, weights, channels, affine) : NULL;
    if (weights)
        node_take_over(builder, node, linear, linear->attrs,
                       (struct value *[]){linear->inputs[LINEAR_X], weights, bias}, 3);
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    if (node->op != &op_binary && node->op != &op_batch_norm)
        return;
    size_t side = node->op == &op_binary && node->inputs[0]->data ? 1 : 0;
    const struct node *linear = open_linear_producer(node->inputs[side]);
    struct channels channels;
    if (!linear || !node->inputs[1 - side]->data || !find_channels(linear, &channels))
        return;
    struct affine *affine = builder_allocate(builder, channels.count, sizeof *affine);
    if (affine && (node->op == &op_binary ? read_binary(node, side, &channels, affine)
                                          : read_batch_norm(node, &channels, affine)))
        fold(builder, node, linear, &channels, affine);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_fold_affine = {"fold_affine", run};
