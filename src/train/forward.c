#include "train/forward.h"

#include "formats/compose.h"
#include "ops/random.h"
#include "ops/rules.h"
#include "passes/linear.h"

#include <string.h>

/* The share of a batch in a running statistic. */
static const double STATISTICS_RATE = 0.1;

static struct value *drop_out(const struct forward_pass *pass, const struct node *node, struct value *x) {
    struct builder *builder = pass->builder;
    double ratio = ((const struct identity_attrs *)node->attrs)->dropout;
    struct random_attrs attrs = {RANDOM_UNIFORM, x->type.dtype, pass->seed, (int32_t)node->id};
    struct value *shape = builder_integers(builder, x->type.shape.dims, (size_t)x->type.shape.rank);
    struct value *draws = BUILD(builder, &op_random, &attrs, shape, pass->step);
    struct value *is_kept = compose_binary(builder, BINARY_LESS_EQUAL, compose_scalar_like(builder, x, ratio), draws);
    struct value *factors = compose_select(builder, is_kept, compose_scalar_like(builder, x, 1 / (1 - ratio)),
                                           compose_scalar_like(builder, x, 0));
    return compose_binary(builder, BINARY_MUL, x, factors);
}

/* The file's own random nodes would draw the same numbers at every step. */
static struct value *draw_afresh(const struct forward_pass *pass, const struct node *node, struct value *shape) {
    struct random_attrs attrs = *(const struct random_attrs *)node->attrs;
    attrs.distribution = attrs.distribution == RANDOM_TWISTER ? RANDOM_UNIFORM : attrs.distribution;
    attrs.seed ^= pass->seed;
    attrs.stream = (int32_t)node->id;
    return BUILD(pass->builder, &op_random, &attrs, shape, pass->step);
}

static struct value *blend(struct builder *builder, struct value *running, struct value *of_batch, double factor) {
    return compose_binary(builder, BINARY_ADD, compose_with_scalar(builder, BINARY_MUL, running, 1 - STATISTICS_RATE),
                          compose_with_scalar(builder, BINARY_MUL, of_batch, STATISTICS_RATE * factor));
}

/* Puts the batch's mean and variance in the place of the running ones, which move towards them. */
static void gather_statistics(const struct forward_pass *pass, const struct node *norm, struct value **inputs) {
    struct builder *builder = pass->builder;
    const assay_shape *shape = &inputs[0]->type.shape;
    int channels = resolve_axis(((const struct batch_norm_attrs *)norm->attrs)->axis, shape->rank);
    if (channels < 0 || channels >= shape->rank)
        return; /* the shape rule has the message */
    int64_t others[ASSAY_MAX_RANK];
    for (int i = 0; i + 1 < shape->rank; i++)
        others[i] = i + (i >= channels);
    double count = (double)shape_span(shape, 0, channels) * (double)shape_span(shape, channels + 1, shape->rank);
    if (count < 2)
        builder_fail(builder, ASSAY_BAD_INPUT, "batch norm \"%s\" needs more than one value for each channel",
                     norm->source ? norm->source->info.name : "");
    struct value *axes = builder_integers(builder, others, (size_t)shape->rank - 1), *flat = INTEGERS(builder, -1);
    struct value *mean = compose_reduce(builder, REDUCE_MEAN, inputs[0], axes);
    struct value *deviation = compose_binary(builder, BINARY_SUB, inputs[0], mean);
    struct value *squares = compose_reduce(builder, REDUCE_SUM_SQUARE, deviation, axes);
    struct value *variance = compose_with_scalar(builder, BINARY_DIV, compose_reshape(builder, squares, flat), count);
    mean = compose_reshape(builder, mean, flat);
    pass->next_statistics[norm->inputs[3]->id] = blend(builder, inputs[3], mean, 1);
    pass->next_statistics[norm->inputs[4]->id] = blend(builder, inputs[4], variance, count / (count - 1));
    inputs[3] = mean;
    inputs[4] = variance;
}

/* A file that fixes the batch size has written it into its shapes, too. */
static struct value *rebatch(const struct forward_pass *pass, const struct value *x, struct value *shape) {
    const assay_shape *declared = &pass->source->inputs.items[0]->type.shape;
    int64_t old = declared->rank > 0 ? declared->dims[0] : ASSAY_OPEN, dims[ASSAY_MAX_RANK];
    size_t rank = shape && shape->data ? shape_count(&shape->type.shape) : 0;
    if (old <= 0 || old == pass->batch || rank == 0 || rank > ASSAY_MAX_RANK || x->type.shape.rank == 0)
        return shape;
    for (size_t i = 0; i < rank; i++)
        dims[i] = constant_integer(shape, i);
    if (dims[0] <= 0 || dims[0] > MAX_ELEMENTS || dims[0] % old != 0)
        return shape;
    dims[0] = dims[0] / old * pass->batch;
    return builder_integers(pass->builder, dims, rank);
}

struct copying {
    const struct forward_pass *pass;
    bool *has_batch;     /* by node id: it depends on the model's inputs */
    bool *follows_shape; /* by node id: it depends on a shape, and so suits any batch */
    const struct source_node *last_source;
};

static struct value *copy_of(const struct forward_pass *pass, const struct value *value) {
    if (value && !pass->values[value->id] && value->data)
        pass->values[value->id] = builder_constant(pass->builder, &value->type, value->data);
    return value ? pass->values[value->id] : NULL;
}

static void adapt_inputs(const struct copying *copying, const struct node *node, struct value **inputs) {
    const struct forward_pass *pass = copying->pass;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        const struct node *producer = input ? input->producer : NULL;
        bool settles_shape = input_set_has(node->op->shape_operands, i);
        copying->has_batch[node->id] |=
            input && !settles_shape && (producer ? copying->has_batch[producer->id] : !input->data);
        copying->follows_shape[node->id] |=
            node->op->reads_only_type || (producer && copying->follows_shape[producer->id]);
    }
    size_t sizes = node->op == &op_reshape                                    ? 1
                   : node->op == &op_resize && !node_input(node, RESIZE_AXES) ? RESIZE_SIZES
                                                                              : 0;
    const struct value *given = sizes ? node_input(node, sizes) : NULL;
    if (given && copying->has_batch[node->id] && !(given->producer && copying->follows_shape[given->producer->id]))
        inputs[sizes] = rebatch(pass, inputs[0], inputs[sizes]);
    if (pass->step && node->op == &op_batch_norm && pass->is_gathered[node->inputs[3]->id])
        gather_statistics(pass, node, inputs);
}

static void copy_node(const struct copying *copying, const struct node *node) {
    const struct forward_pass *pass = copying->pass;
    struct builder *builder = pass->builder;
    struct value **inputs = builder_allocate(builder, node->input_count, sizeof(struct value *));
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = copy_of(pass, node->inputs[i]);
    char *attrs = node_copy_attrs(builder, node);
    if (!inputs || !attrs)
        return;
    adapt_inputs(copying, node, inputs);
    if (pass->step && node->op == &op_random) {
        pass->values[node->outputs[0]->id] = draw_afresh(pass, node, inputs[0]);
        return;
    }
    if (pass->step && node->op == &op_identity && ((const struct identity_attrs *)node->attrs)->dropout > 0)
        inputs[0] = drop_out(pass, node, inputs[0]);
    const struct unary_attrs *activation = node->rounding ? NULL : node_activation(node);
    if (activation)
        memset(attrs + op_find_field(node->op, ATTR_UNARY)->offset, 0, sizeof *activation);

    struct node_spec spec = node_spec_of(node, inputs);
    spec.attrs = attrs;
    const struct node *copy = builder_node(builder, &spec);
    if (!copy)
        return;
    if (!shape_is_known(output_shape(copy, 0))) {
        builder_fail(builder, ASSAY_UNSUPPORTED, "it cannot be trained through, as its shapes depend on data");
        error_name_node(builder->error, node);
        return;
    }
    if (builder_affords_folding(builder, copy))
        value_fold(builder, copy->outputs[0]);
    for (size_t i = 0; i < node->output_count; i++)
        pass->values[node->outputs[i]->id] = copy->outputs[i];
    struct value **result = &pass->values[node->outputs[0]->id];
    if (activation && activation->kind != UNARY_IDENTITY)
        *result = value_fold(builder, BUILD(builder, &op_unary, activation, *result));
    for (size_t i = 0; i < node->output_count && builder->status == ASSAY_OK; i++)
        pass->values[node->outputs[i]->id]->name = node->outputs[i]->name;
}

struct value *forward_build(const struct forward_pass *pass) {
    struct builder *builder = pass->builder;
    const struct node_list *nodes = &pass->source->nodes;
    struct copying copying = {.pass = pass,
                              .has_batch = builder_allocate(builder, nodes->count, sizeof(bool)),
                              .follows_shape = builder_allocate(builder, nodes->count, sizeof(bool))};
    const bool *wanted = find_trained_nodes(pass->source, builder->arena);
    if (!wanted)
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    for (size_t n = 0; wanted && n < nodes->count && builder->status == ASSAY_OK; n++) {
        const struct node *node = nodes->items[n];
        if (!wanted[n])
            continue;
        if (node->source && node->source != copying.last_source)
            built_add_source(pass->model, builder, node->source->info.name, node->source->info.op_type);
        copying.last_source = node->source;
        copy_node(&copying, node);
    }
    return builder->status == ASSAY_OK ? copy_of(pass, pass->source->outputs.items[0]) : NULL;
}

const struct node *forward_final_softmax(const struct value *output) {
    while (output->producer && output->producer->op->is_view)
        output = output->producer->inputs[0];
    return value_made_by(output, &op_softmax);
}
