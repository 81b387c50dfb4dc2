/* Turns dequantize -> float nodes -> quantize into one node on the integers. Each such node stands for the result of
 * the quantize, so the verifier holds it to the floats of the user's file. */
#include "passes/integer_nodes.h"

#include "ops/quantized/integer_ops.h"
#include "ops/quantized/rescale.h"
#include "passes/linear.h"
#include "passes/passes.h"

/* Whether the type is of bytes with one scale, which is far from float32's underflow and overflow. */
static bool is_byte_activation(const struct type *type) {
    return dtype_is_byte(type->dtype) && check_scales(type, "it", false, NULL) == ASSAY_OK &&
           scale_of(type, 0) >= 0x1p-24F && scale_of(type, 0) <= 0x1p24F;
}

struct value *activation_behind(const struct value *value) {
    const struct node *node = value_made_by(value, &op_dequantize);
    return node && value->type.dtype == ASSAY_FLOAT32 && is_byte_activation(&node->inputs[0]->type) ? node->inputs[0]
                                                                                                    : NULL;
}

static bool is_stored_like(const struct value *value, const struct type *type) {
    return value && value->type.dtype == type->dtype &&
           quantization_equal(value->type.quantization, type->quantization);
}

/* The inputs that the node picks its results from, if it makes up none of its own. */
static input_set picked_inputs(const struct node *node) {
    static const struct op *const MOVEMENTS[] = {&op_reshape,   &op_flatten, &op_squeeze,        &op_unsqueeze,
                                                 &op_transpose, &op_slice,   &op_gather,         &op_concat,
                                                 &op_expand,    &op_tile,    &op_depth_to_space, &op_space_to_depth};
    if (node->op == &op_pool)
        return ((const struct pool_attrs *)node->attrs)->kind == POOL_MAX ? INPUT(0) : 0;
    for (size_t i = 0; i < COUNT_OF(MOVEMENTS); i++)
        if (node->op == MOVEMENTS[i])
            return node->op->moved_inputs;
    return 0;
}

static struct value *build_movement(struct builder *builder, const struct value *value, const struct type *result) {
    const struct node *node = value->producer;
    input_set picked = node && node->output_count == 1 ? picked_inputs(node) : 0;
    struct value **inputs = picked ? builder_allocate(builder, node->input_count, sizeof(struct value *)) : NULL;
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        inputs[i] = input_set_has(picked, i) ? activation_behind(node->inputs[i]) : node->inputs[i];
        if (input_set_has(picked, i) && !is_stored_like(inputs[i], result))
            return NULL;
    }
    builder->source = node->source;
    return value_fold(builder, builder_apply(builder, node->op, node->attrs, inputs, node->input_count));
}

/* Arithmetic without weights. */
static struct value *build_recipe(struct builder *builder, const struct value *value, const struct unary_attrs *clip,
                                  const struct type *result) {
    const struct node *node = value->producer;
    if (!node || !has_float_recipe(node->op, node->attrs))
        return NULL;
    bool is_pair = node->op == &op_binary;
    if ((is_pair ? node_activation(node) : clip)->kind != UNARY_IDENTITY)
        return NULL;
    struct value *inputs[] = {activation_behind(node->inputs[0]),
                              is_pair ? activation_behind(node->inputs[1]) : node_input(node, 1)};
    for (size_t i = 0; i < (is_pair ? 2U : 1U); i++)
        if (!inputs[i] || inputs[i]->type.dtype != result->dtype)
            return NULL;
    struct binary_attrs clipped = {is_pair ? ((const struct binary_attrs *)node->attrs)->kind : BINARY_ADD, *clip};
    builder->source = node->source;
    return build_float_recipe(builder, node->op, is_pair ? &clipped : node->attrs, inputs, node->input_count, result);
}

enum { LONGEST_FORMULA = 5 };

/* Whether the value is an element-wise formula of scalars and of one dequantised tensor, which is left in *x. */
static bool is_formula(const struct value *value, int depth, struct value **x) {
    struct value *stored = activation_behind(value);
    if (stored && !*x)
        *x = stored;
    if (stored || value->data)
        return stored ? stored == *x : value->type.shape.rank == 0;
    const struct node *node = value->producer;
    if (!node || depth == 0 || (node->op != &op_unary && node->op != &op_binary))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (!is_formula(node->inputs[i], depth - 1, x))
            return false;
    return true;
}

/* The node's result, as a constant, if `arguments` take the place of the formula's bytes. */
static struct value *tabulate(struct builder *builder, const struct node *node, struct value *arguments) {
    struct value *inputs[2] = {arguments};
    for (size_t i = 0; node->op != &op_dequantize && i < node->input_count; i++)
        inputs[i] = node->inputs[i]->data ? node->inputs[i] : tabulate(builder, node->inputs[i]->producer, arguments);
    struct node_spec spec = node_spec_of(node, inputs);
    const struct node *copy = builder_node(builder, &spec);
    return copy ? value_fold(builder, copy->outputs[0]) : NULL;
}

static struct value *build_look_up(struct builder *builder, const struct node *quantize) {
    struct value *x = NULL;
    if (!is_formula(quantize->inputs[0], LONGEST_FORMULA, &x) || !x)
        return NULL;
    void *data;
    struct type type = {x->type.dtype, {1, {BYTE_VALUES}}, x->type.quantization};
    struct value *every_byte = builder_new_constant(builder, &type, &data);
    for (int i = 0; every_byte && i < BYTE_VALUES; i++)
        ((uint8_t *)data)[i] = (uint8_t)i;
    return BUILD(builder, &op_look_up, NULL, x, tabulate(builder, quantize, every_byte));
}

static struct value *build_integer_form(struct builder *builder, const struct node *quantize) {
    const struct type *result = &quantize->outputs[0]->type;
    const struct value *value = quantize->inputs[0];
    if (is_stored_like(activation_behind(value), result))
        return activation_behind(value);
    struct value *built = build_movement(builder, value, result);
    if (built || (built = build_look_up(builder, quantize)))
        return built;

    struct unary_attrs clip = {.kind = UNARY_IDENTITY};
    const struct unary_attrs *last = value_made_by(value, &op_unary) ? value->producer->attrs : NULL;
    if (last && last->kind == UNARY_CLIP && last->alpha <= last->beta) {
        clip = *last;
        value = value->producer->inputs[0];
    }
    built = build_linear_recipe(builder, value, &clip, result);
    return built ? built : build_recipe(builder, value, &clip, result);
}

static void group_rule(struct builder *builder, struct node *node) {
    const struct node *earlier = node->op == &op_reinterpret ? value_made_by(node->inputs[0], &op_reinterpret) : NULL;
    if (earlier && is_stored_like(earlier->inputs[0], &node->outputs[0]->type))
        value_merge(builder, node->outputs[0], earlier->inputs[0]);
    /* Ties away from zero are TFLite's, whose float islands keep their exact bits. */
    if (node->op != &op_quantize || node->rounding || ((const struct quantize_attrs *)node->attrs)->ties_away ||
        !is_byte_activation(&node->outputs[0]->type))
        return;
    struct value *built = build_integer_form(builder, node);
    if (built)
        value_replace(builder, node->outputs[0], built);
}

struct sweep {
    void (*rule)(struct builder *builder, struct node *node);
    const bool *is_fixed;
    size_t value_count;
};

/* What is about to be folded gains nothing, and must come out as the file's own nodes give it. */
static void apply_unless_fixed(struct builder *builder, struct node *node, void *state) {
    const struct sweep *sweep = state;
    size_t id = node->outputs[0]->id;
    if (id >= sweep->value_count || !sweep->is_fixed[id])
        sweep->rule(builder, node);
}

static void sweep_graph(struct builder *builder, void (*rule)(struct builder *builder, struct node *node)) {
    size_t count = builder->graph->values.count;
    bool *is_fixed = builder_allocate(builder, count, sizeof *is_fixed);
    if (!is_fixed)
        return;
    graph_find_fixed_values(builder->graph, is_fixed);
    rewrite_graph(builder, apply_unless_fixed, &(struct sweep){rule, is_fixed, count});
}

static void run(struct builder *builder) {
    sweep_graph(builder, group_rule);
    sweep_graph(builder, become_integer_product);
}

const struct pass pass_integer_nodes = {"integer_nodes", run};
