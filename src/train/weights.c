#include "train/weights.h"

#include "base/arithmetic.h"
#include "base/map.h"
#include "base/pattern.h"
#include "ops/ops.h"
#include "ops/rules.h"
#include "train/initial_weights.h"

#include <string.h>

bool *find_trained_nodes(const struct graph *graph, struct arena *arena) {
    bool *wanted = ARENA_ARRAY(arena, bool, graph->nodes.count);
    const struct node *last = graph->outputs.items[0]->producer;
    if (!wanted || !last)
        return wanted;
    wanted[last->id] = true;
    for (size_t n = last->id + 1; n-- > 0;) {
        const struct node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count && wanted[n]; i++)
            if (node->inputs[i] && node->inputs[i]->producer)
                wanted[node->inputs[i]->producer->id] = true;
    }
    return wanted;
}

/* Files and importers often reshape or transpose a weight on the way to its layer. */
static const struct value *constant_behind(const struct value *value) {
    while (value && value->producer && value->producer->op->moved_inputs == INPUT(0) &&
           value->producer->op != &op_gather)
        value = value->producer->inputs[0];
    return value && value->data ? value : NULL;
}

static const struct {
    const struct op *op;
    size_t input;
    enum weight_role role;
} ROLES[] = {
    {&op_conv, LINEAR_WEIGHTS, ROLE_MULTIPLIER},
    {&op_conv, LINEAR_BIAS, ROLE_BIAS},
    {&op_conv_transpose, LINEAR_WEIGHTS, ROLE_MULTIPLIER},
    {&op_conv_transpose, LINEAR_BIAS, ROLE_BIAS},
    {&op_matmul, LINEAR_X, ROLE_MULTIPLIER},
    {&op_matmul, LINEAR_WEIGHTS, ROLE_MULTIPLIER},
    {&op_matmul, LINEAR_BIAS, ROLE_BIAS},
    {&op_gather, 0, ROLE_MULTIPLIER},
    {&op_batch_norm, 1, ROLE_SCALE},
    {&op_batch_norm, 2, ROLE_SHIFT},
    {&op_batch_norm, 3, ROLE_MEAN},
    {&op_batch_norm, 4, ROLE_VARIANCE},
    {&op_layer_norm, 1, ROLE_SCALE},
    {&op_layer_norm, 2, ROLE_SHIFT},
    {&op_group_norm, 1, ROLE_SCALE},
    {&op_group_norm, 2, ROLE_SHIFT},
};

/* ONNX's instance norm cannot do without a scale and a shift, so exporters make up ones and zeros: with nodes, or for
 * the reshaped input by which they spell a group norm. */
static bool has_dummy_parameters(const struct node *node) {
    const struct value *scale = node->op == &op_group_norm ? node->inputs[1] : NULL;
    if (!scale || !scale->data || (!scale->source && !value_made_by(node->inputs[0], &op_reshape)))
        return false;
    for (size_t i = 0; i < shape_count(&scale->type.shape); i++)
        if (constant_real(scale, i) != 1)
            return false;
    return true;
}

/* A stored tensor that joins a sequence of features, [batch, tokens, width], as a class token does. What is joined in
 * other ways, or given by a Constant node, is padding or a grid. */
static bool is_token(const struct node *node, const struct value *constant) {
    enum { TOKEN_RANK = 3 };
    const assay_shape *shape = &constant->type.shape;
    return node->op == &op_concat && resolve_axis(((const struct axis_attrs *)node->attrs)->axis, TOKEN_RANK) == 1 &&
           shape->rank == TOKEN_RANK && shape->dims[2] > 1 &&
           !(constant->source && strcmp(constant->source->info.op_type, "Constant") == 0);
}

/* Arithmetic counts only once the data has met a weight: what comes before prepares the input. Single numbers are parts
 * of formulas. */
static bool find_role(const struct node *node, size_t input, size_t count, bool follows_weight,
                      enum weight_role *role) {
    for (size_t i = 0; i < COUNT_OF(ROLES); i++)
        if (ROLES[i].op == node->op && ROLES[i].input == input) {
            *role = ROLES[i].role;
            return !has_dummy_parameters(node);
        }
    if (node->op != &op_binary)
        return false;
    enum binary_kind kind = ((const struct binary_attrs *)node->attrs)->kind;
    *role = kind == BINARY_ADD ? ROLE_BIAS : kind == BINARY_MUL ? ROLE_SCALE : ROLE_SLOPE;
    bool is_layers_bias = kind == BINARY_ADD && value_made_by(node->inputs[1 - input], &op_matmul);
    return (kind == BINARY_PRELU && input == 1) ||
           ((kind == BINARY_ADD || kind == BINARY_MUL) && follows_weight && (count > 1 || is_layers_bias));
}

/* How many of the weights go into one result. */
static size_t find_fan_in(const struct node *layer, size_t input, const struct value *constant) {
    const struct value *operand = layer->inputs[input];
    const assay_shape *shape = shape_is_known(&operand->type.shape) ? &operand->type.shape : &constant->type.shape;
    if (shape->rank < 2 || shape_count(shape) == 0 || layer->op == &op_gather)
        return 1;
    if (layer->op != &op_matmul)
        return shape_span(shape, 1, shape->rank);
    bool sums_last = input == LINEAR_X || ((const struct matmul_attrs *)layer->attrs)->transpose_weights;
    return (size_t)shape->dims[shape->rank - (sums_last ? 1 : 2)];
}

struct search {
    struct weights *weights;
    struct arena *arena;
    size_t *number_of;    /* by value id: a weight's place in the list, from 1 */
    bool *follows_weight; /* by node id */
    const char *const *frozen;
    bool *has_matched;
    size_t frozen_count;
};

static void apply_patterns(const struct search *search, struct weight *weight, const struct node *user) {
    for (size_t i = 0; i < search->frozen_count; i++)
        if (pattern_matches(search->frozen[i], weight->constant->name) ||
            (user->source && pattern_matches(search->frozen[i], user->source->info.name)))
            weight->is_frozen = search->has_matched[i] = true;
}

static bool search_node(const struct search *search, const struct node *node) {
    bool *follows_weight = &search->follows_weight[node->id];
    for (size_t i = 0; i < node->input_count && !node->op->reads_only_type; i++)
        *follows_weight |=
            node->inputs[i] && node->inputs[i]->producer && search->follows_weight[node->inputs[i]->producer->id];
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *constant = constant_behind(node->inputs[i]);
        if (!constant || !constant->name || constant->type.dtype != ASSAY_FLOAT32 || constant->claim == CLAIM_CONSTANT)
            continue;
        struct weight weight = {.constant = constant, .layer = node, .count = shape_count(&constant->type.shape)};
        bool is_filler = weight.count == 1 && value_made_by(node->inputs[i], &op_expand); /* for a missing bias */
        if (is_filler || !find_role(node, i, weight.count, *follows_weight, &weight.role))
            weight.role = ROLE_UNKNOWN;
        bool is_parameter = constant->claim == CLAIM_PARAMETER || (*follows_weight && is_token(node, constant));
        if (!weight.count || (weight.role == ROLE_UNKNOWN && !is_parameter))
            continue;
        *follows_weight = true;
        weight.fan_in = weight.role == ROLE_MULTIPLIER ? find_fan_in(node, i, constant) : 1;
        size_t *number = &search->number_of[constant->id];
        if (!*number && !LIST_PUSH(search->arena, &search->weights->list, weight))
            return false;
        *number = *number ? *number : search->weights->list.count;
        struct weight *listed = &search->weights->list.items[*number - 1];
        if (listed->role == ROLE_UNKNOWN) {
            weight.is_frozen = listed->is_frozen;
            *listed = weight;
        }
        apply_patterns(search, listed, node);
    }
    return true;
}

/* A batch norm gathers statistics only if it learns too, and if both of them are plain weights of their own. */
static void freeze_statistics(const struct search *search, const struct node *norm) {
    const size_t *number_of = search->number_of;
    struct weight *list = search->weights->list.items;
    const struct value *scale = constant_behind(norm->inputs[1]);
    bool gathers = scale && number_of[scale->id] && !list[number_of[scale->id] - 1].is_frozen;
    for (size_t i = 3; i < 5; i++) {
        size_t number = number_of[norm->inputs[i]->id];
        const struct weight *statistic = number ? &list[number - 1] : NULL;
        gathers &= statistic && statistic->role == (i == 3 ? ROLE_MEAN : ROLE_VARIANCE) && !statistic->is_frozen &&
                   statistic->layer == norm;
    }
    for (size_t i = 3; i < 5 && !gathers; i++) {
        const struct value *statistic = constant_behind(norm->inputs[i]);
        if (statistic && number_of[statistic->id])
            list[number_of[statistic->id] - 1].is_frozen = true;
    }
}

/* Rounding has no gradient, and weights in integers cannot follow one. What the importer has dequantised is
 * still among the values. */
static bool is_quantized(const struct graph *graph) {
    for (size_t i = 0; i < graph->values.count; i++)
        if (graph->values.items[i]->type.quantization)
            return true;
    return false;
}

/* Weights are saved and frozen by name. */
static assay_status check_names(const struct weights *weights, struct arena *arena, assay_error *error) {
    struct map taken = {0};
    for (size_t i = 0; i < weights->list.count; i++) {
        const char *name = weights->list.items[i].constant->name;
        if (map_get(&taken, name, strlen(name)))
            return FAIL(error, ASSAY_UNSUPPORTED, "two weights are named \"%s\"", name);
        if (!map_put(&taken, arena, name, strlen(name), &weights->list.items[i]))
            return fail_no_memory(error);
    }
    return ASSAY_OK;
}

assay_status weights_find(const struct graph *graph, const char *const *frozen, size_t frozen_count,
                          struct arena *arena, struct weights *weights, assay_error *error) {
    *weights = (struct weights){0};
    if (is_quantized(graph))
        return FAIL(error, ASSAY_UNSUPPORTED, "a quantised model cannot be trained: train the float model instead");
    struct search search = {.weights = weights,
                            .arena = arena,
                            .number_of = ARENA_ARRAY(arena, size_t, graph->values.count),
                            .follows_weight = ARENA_ARRAY(arena, bool, graph->nodes.count),
                            .frozen = frozen,
                            .has_matched = ARENA_ARRAY(arena, bool, frozen_count),
                            .frozen_count = frozen_count};
    const bool *wanted = find_trained_nodes(graph, arena);
    if (!wanted || !search.number_of || !search.follows_weight || !search.has_matched)
        return fail_no_memory(error);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (wanted[n] && !search_node(&search, graph->nodes.items[n]))
            return fail_no_memory(error);
    if (weights->list.count == 0)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model has no float32 weights to train");
    TRY(check_names(weights, arena, error));
    for (size_t i = 0; i < frozen_count; i++)
        if (!search.has_matched[i])
            return FAIL(error, ASSAY_BAD_ARGUMENT,
                        "no weight or layer is named \"%s\"; the first weight is \"%s\" and the last \"%s\"", frozen[i],
                        weights->list.items[0].constant->name,
                        weights->list.items[weights->list.count - 1].constant->name);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (wanted[n] && graph->nodes.items[n]->op == &op_batch_norm)
            freeze_statistics(&search, graph->nodes.items[n]);

    for (size_t i = 0; i < weights->list.count; i++) {
        struct weight *weight = &weights->list.items[i];
        size_t *total = weight_is_statistic(weight) ? &weights->statistic_floats : &weights->trained_floats;
        weight->offset = *total;
        *total += weight->is_frozen ? 0 : round_up(weight->count, CACHE_LINE / sizeof(float));
    }
    return ASSAY_OK;
}

struct weight *weights_look_up(const struct weights *weights, const char *name) {
    for (size_t i = 0; i < weights->list.count; i++)
        if (strcmp(weights->list.items[i].constant->name, name) == 0)
            return &weights->list.items[i];
    return NULL;
}

void weights_redraw(const struct weights *weights, uint64_t seed) {
    const float starts[] = {[ROLE_BIAS] = INITIAL_BIAS, [ROLE_SCALE] = 1, [ROLE_SLOPE] = 0.25F, [ROLE_VARIANCE] = 1};
    struct twister twister = initial_weights_start(seed);
    for (size_t i = 0; i < weights->list.count; i++) {
        const struct weight *weight = &weights->list.items[i];
        if (weight->is_frozen || weight->role == ROLE_UNKNOWN)
            continue;
        if (weight->role == ROLE_MULTIPLIER)
            initial_weights_draw(&twister, weight->fan_in, weight->data, weight->count);
        for (size_t j = 0; j < weight->count && weight->role != ROLE_MULTIPLIER; j++)
            weight->data[j] = starts[weight->role];
    }
}
