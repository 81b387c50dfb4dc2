#include "train/step_graph.h"

#include "formats/compose.h"
#include "ops/gradients.h"
#include "ops/rules.h"
#include "train/differentiate.h"
#include "train/fixed_batch.h"

/* The value that is scored, and the axis of its classes, if a softmax has told. */
static struct value *strip_softmax(struct value *output, int *axis) {
    const struct node *softmax = forward_final_softmax(output);
    if (!softmax)
        return output;
    *axis = resolve_axis(((const struct softmax_attrs *)softmax->attrs)->axis, input_shape(softmax, 0)->rank);
    return softmax->inputs[0];
}

/* Whether the labels have the scores' dimensions but for that axis, leaving aside those of size 1. */
static bool labels_suit(const assay_shape *labels, const assay_shape *scores, int axis) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < labels->rank && labels->dims[i] == 1)
            i++;
        while (j < scores->rank && (j == axis || scores->dims[j] == 1))
            j++;
        if (i == labels->rank || j == scores->rank || labels->dims[i] != scores->dims[j])
            return i == labels->rank && j == scores->rank;
    }
}

static struct value *class_scores(struct builder *builder, struct value *output, const struct type *labels) {
    int axis = -1;
    struct value *scores = strip_softmax(output, &axis);
    const assay_shape *shape = &scores->type.shape;
    bool are_shares = dtype_is_float(labels->dtype);
    if (axis < 0) {
        for (axis = shape->rank - 1; axis > 1 && shape->dims[axis] == 1;)
            axis--;
        /* A segmentation with channels first. */
        axis = !are_shares && axis > 1 && !labels_suit(&labels->shape, shape, axis) ? 1 : axis;
    }
    if (axis < 1 || shape->dims[axis] < 2) {
        builder_fail(builder, ASSAY_BAD_INPUT,
                     "cross-entropy needs scores for two classes or more, but the output is %s",
                     shape_text(shape).text);
        return NULL;
    }
    bool shares_suit =
        shape_count(&labels->shape) == shape_count(shape) && shape_span(shape, axis + 1, shape->rank) == 1;
    const char *hint = are_shares    ? "class numbers must be of an integer type"
                       : shares_suit ? "one-hot labels must be of a float type"
                                     : "give one class number for each set of scores";
    if (are_shares ? !shares_suit : !labels_suit(&labels->shape, shape, axis))
        builder_fail(builder, ASSAY_BAD_INPUT,
                     "a batch of %s labels of shape %s does not suit scores of shape %s\nhint: %s",
                     assay_dtype_name(labels->dtype), shape_text(&labels->shape).text, shape_text(shape).text, hint);
    struct permutation to_end = {.rank = shape->rank};
    for (int i = 0; i < shape->rank; i++)
        to_end.axes[i] = i + 1 == shape->rank ? axis : i + (i >= axis);
    return compose_reshape(builder, compose_transpose(builder, scores, to_end),
                           INTEGERS(builder, -1, shape->dims[axis]));
}

static struct value *regression_scores(struct builder *builder, struct value *output, const struct type *labels) {
    if (shape_count(&labels->shape) != shape_count(&output->type.shape))
        builder_fail(builder, ASSAY_BAD_INPUT, "a batch of targets of shape %s does not suit an output of shape %s",
                     shape_text(&labels->shape).text, shape_text(&output->type.shape).text);
    return compose_reshape(builder, output, INTEGERS(builder, labels->shape.dims[0], -1));
}

/* Returns the rows' losses, and says what to differentiate for the gradient of their mean. */
static struct value *add_loss(struct builder *builder, const assay_train_options *options, struct value *scores,
                              struct value *targets, struct differentiation *mean) {
    double rows = (double)scores->type.shape.dims[0], columns = (double)scores->type.shape.dims[1];
    struct value *across = INTEGERS(builder, 1);
    if (options->loss == ASSAY_SQUARED_ERROR) {
        double share = options->glow_formula ? 0.5 : 1 / columns;
        struct value *errors = compose_binary(builder, BINARY_SUB, scores, targets);
        mean->result = scores;
        mean->seed = compose_with_scalar(builder, BINARY_MUL, errors, 2 * share / rows);
        return compose_with_scalar(builder, BINARY_MUL, compose_reduce(builder, REDUCE_SUM_SQUARE, errors, across),
                                   share);
    }
    mean->result = BUILD(builder, &op_softmax, (&(struct softmax_attrs){.axis = 1, .log = true}), scores);
    mean->seed = compose_with_scalar(builder, BINARY_MUL, targets, -1 / rows);
    struct value *terms = compose_binary(builder, BINARY_MUL, mean->result, targets);
    return compose_unary(builder, UNARY_NEG, compose_reduce(builder, REDUCE_SUM, terms, across));
}

static const char *gradient_name(struct builder *builder, const char *name) {
    const char *joined = arena_format(builder->arena, "%s/gradient", name);
    if (!joined)
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    return joined;
}

static const struct source_node *name_gradient(void *context, const struct source_node *forward) {
    const struct forward_pass *pass = context;
    const char *name = gradient_name(pass->builder, forward->info.name);
    return built_add_source(pass->model, pass->builder, name, forward->info.op_type);
}

/* Through a node of its own, since one value may be the gradient of several. */
static void add_output(struct builder *builder, struct value *value, const char *name) {
    struct value *output = BUILD(builder, &op_identity, NULL, value);
    if (output)
        output->name = name;
    builder_output(builder, output);
}

static void add_results(const struct forward_pass *pass, const struct weights *weights, struct differentiation mean) {
    struct builder *builder = pass->builder;
    const struct source_node *loss = builder->source;
    struct value **variables = builder_allocate(builder, weights->list.count, sizeof(struct value *));
    mean.gradients = builder_allocate(builder, weights->list.count, sizeof(struct value *));
    if (!variables || !mean.gradients)
        return;
    for (size_t i = 0; i < weights->list.count; i++)
        if (weight_is_trained(&weights->list.items[i]))
            variables[mean.count++] = pass->values[weights->list.items[i].constant->id];
    mean.variables = variables;
    mean.name_gradient = name_gradient;
    mean.context = (void *)pass;
    differentiate(builder, &mean);
    for (size_t i = 0, trained = 0; i < weights->list.count && builder->status == ASSAY_OK; i++) {
        const struct weight *weight = &weights->list.items[i];
        if (weight->is_frozen)
            continue;
        bool is_trained = weight_is_trained(weight);
        struct value *result = is_trained ? mean.gradients[trained++] : pass->next_statistics[weight->constant->id];
        builder->source = result && result->source ? result->source : loss;
        add_output(builder, result, is_trained ? gradient_name(builder, weight->constant->name) : "next statistic");
    }
}

static void declare_weights(struct forward_pass *pass, const struct weights *weights) {
    struct builder *builder = pass->builder;
    bool *is_gathered = builder_allocate(builder, pass->source->values.count, sizeof *is_gathered);
    for (size_t i = 0; is_gathered && i < weights->list.count; i++) {
        const struct weight *weight = &weights->list.items[i];
        const struct value *constant = weight->constant;
        pass->values[constant->id] = weight->is_frozen ? builder_constant(builder, &constant->type, weight->data)
                                                       : builder_input(builder, constant->name, &constant->type);
        is_gathered[constant->id] = weight_is_statistic(weight) && !weight->is_frozen;
    }
    pass->is_gathered = is_gathered;
}

assay_status step_graph_build(const struct step_request *request, struct imported_model *model, assay_error *error) {
    const struct graph *source = request->source;
    const assay_train_options *options = request->options;
    struct builder builder = builder_start(model->arena, error);
    builder.shares_data = true;
    struct forward_pass pass = {
        .model = model,
        .builder = &builder,
        .source = source,
        .values = builder_allocate(&builder, source->values.count, sizeof(struct value *)),
        .batch = request->labels.shape.dims[0],
        .seed = (int32_t)(options->seed ^ options->seed >> 32),
        .next_statistics = builder_allocate(&builder, source->values.count, sizeof(struct value *)),
    };
    TRY(builder.status);
    for (size_t i = 0; i < source->inputs.count; i++) {
        const struct value *input = source->inputs.items[i];
        pass.values[input->id] = builder_input(&builder, input->name, &request->inputs[i]);
    }
    /* Its shape is that of the scores, which are yet to be built. */
    struct value *targets = builder_input(&builder, "targets", &(struct type){.dtype = ASSAY_FLOAT32});
    struct value *step = builder_input(&builder, "step", &(struct type){.dtype = ASSAY_INT64});
    pass.step = request->is_training ? step : NULL;
    declare_weights(&pass, request->weights);
    struct value *output = forward_build_any_batch(&pass);
    TRY(builder.status);
    if (output->type.dtype != ASSAY_FLOAT32)
        return FAIL(error, ASSAY_UNSUPPORTED, "training needs a first output of float32, not %s",
                    assay_dtype_name(output->type.dtype));

    built_add_source(model, &builder, "loss", options->loss == ASSAY_CROSS_ENTROPY ? "CrossEntropy" : "SquaredError");
    struct value *scores = options->loss == ASSAY_CROSS_ENTROPY ? class_scores(&builder, output, &request->labels)
                                                                : regression_scores(&builder, output, &request->labels);
    TRY(builder.status);
    targets->type.shape = scores->type.shape;
    struct differentiation mean = {0};
    add_output(&builder, add_loss(&builder, options, scores, targets, &mean), "losses");
    add_output(&builder, scores, "scores");
    if (request->is_training)
        add_results(&pass, request->weights, mean);
    return built_finish(model, &builder, "a training step");
}

size_t optimizer_rows(assay_optimizer optimizer) {
    return optimizer == ASSAY_SGD ? SGD_ROWS : ADAMW_ROWS;
}

assay_status descent_graph_build(assay_optimizer optimizer, size_t floats, struct imported_model *model,
                                 assay_error *error) {
    struct builder builder = builder_start(model->arena, error);
    const struct op *op = optimizer == ASSAY_SGD ? &op_sgd : &op_adamw;
    struct type state = {.dtype = ASSAY_FLOAT32, .shape = {2, {(int64_t)optimizer_rows(optimizer), (int64_t)floats}}};
    struct type gradient = {.dtype = ASSAY_FLOAT32, .shape = {1, {(int64_t)floats}}};
    struct type settings = {.dtype = ASSAY_FLOAT32, .shape = {1, {SETTING_COUNT}}};
    struct value *inputs[3];
    inputs[0] = builder_input(&builder, "state", &state);
    inputs[1] = builder_input(&builder, "gradient", &gradient);
    inputs[2] = builder_input(&builder, "settings", &settings);
    built_add_source(model, &builder, "optimizer", op->name);
    add_output(&builder, builder_apply(&builder, op, NULL, inputs, COUNT_OF(inputs)), "next state");
    return built_finish(model, &builder, "an optimiser's step");
}
