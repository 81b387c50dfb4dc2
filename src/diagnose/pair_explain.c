/* Says why two segments differ: by their attributes and weights where they are built alike, and by their results. */
#include "diagnose/pair.h"
#include "ops/rules.h"
#include "ops/window.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { MOST_SENTENCES = 3 };

/* Weights that a converter has written out again differ by less. */
static const struct tolerance SAME_WEIGHT = {0, 1e-6};

struct explainer {
    struct pair *pair;
    struct pair_step *step;
    struct arena scratch;
    size_t sentences;
    bool out_of_memory;
};

/* The first cause that is named stays. */
PRINTF_LIKE(3) static void explain(struct explainer *explainer, const char *cause, const char *format, ...) {
    struct pair_step *step = explainer->step;
    char sentence[320];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    if (explainer->sentences++ >= MOST_SENTENCES)
        return;
    step->cause = step->cause ? step->cause : cause;
    step->explanation = arena_format(explainer->pair->arena, "%s%s%s", step->explanation ? step->explanation : "",
                                     step->explanation ? " " : "", sentence);
    explainer->out_of_memory |= !step->explanation;
}

struct words {
    char text[96];
};

PRINTF_LIKE(2) static void append(struct words *words, const char *format, ...) {
    size_t length = strlen(words->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(words->text + length, sizeof words->text - length, format, arguments);
    va_end(arguments);
}

static void contrast(struct explainer *explainer, const char *name, const struct words words[2]) {
    if (strcmp(words[0].text, words[1].text) != 0)
        explain(explainer, name, "The %s is %s in the first model and %s in the second.", name, words[0].text,
                words[1].text);
}

static const assay_shape *shape_on(const struct explainer *explainer, int side, const struct value *value) {
    return &stepper_tensor(&explainer->pair->sides[side].stepper, value)->type.shape;
}

/* Between the twins' operands, element by element in the order in which they lie. */
static double operand_distance(const struct pair *pair, const struct node *const twins[2], size_t index) {
    const struct tensor *first = stepper_tensor(&pair->sides[0].stepper, twins[0]->inputs[index]);
    const struct tensor *second = stepper_tensor(&pair->sides[1].stepper, twins[1]->inputs[index]);
    if (!first->data || !second->data || first->type.dtype == ASSAY_LIST || second->type.dtype == ASSAY_LIST ||
        shape_count(&first->type.shape) != shape_count(&second->type.shape))
        return INFINITY;
    return tensor_distance(first, &(struct arrangement){.view = first->type.shape}, second);
}

/* A converter that reorders an input also changes the axis that is named, or the rows of the matrix that follows. */
static bool read_in_one_order(const struct pair *pair, const struct node *const twins[2]) {
    if (!node_input(twins[0], 0) || !node_input(twins[1], 0))
        return false;
    double distance = operand_distance(pair, twins, 0);
    return isfinite(distance) &&
           distance < 0.1 * tensor_spread(stepper_tensor(&pair->sides[0].stepper, twins[0]->inputs[0]));
}

/* With the padding worked out, however the node states it. */
static struct window_geometry geometry_on(const struct explainer *explainer, int side, const struct node *node) {
    struct value operands[2] = {0}, *pointers[] = {&operands[0], &operands[1]};
    struct node settled = *node;
    settled.inputs = pointers;
    settled.input_count = node->op == &op_pool ? 1 : 2;
    for (size_t i = 0; i < settled.input_count; i++)
        operands[i].type = (struct type){.shape = *shape_on(explainer, side, node->inputs[i])};
    return window_geometry(&settled);
}

static void contrast_windows(struct explainer *explainer, const struct node *const nodes[2]) {
    struct words sizes[2] = {0}, strides[2] = {0}, dilations[2] = {0}, pads[2] = {0};
    int64_t inputs[2] = {0};
    const int ranks[] = {shape_on(explainer, 0, nodes[0]->inputs[0])->rank,
                         shape_on(explainer, 1, nodes[1]->inputs[0])->rank};
    for (int side = 0; side < 2; side++) {
        struct window_geometry geometry = geometry_on(explainer, side, nodes[side]);
        int added_axes = ranks[side] - ranks[1 - side]; /* by a format that has windows over pictures only */
        for (int i = MAX_SPATIAL + 2 - ranks[side]; i < MAX_SPATIAL; i++) {
            const struct window_axis *axis = &geometry.axes[i];
            if (axis->input == 1 && axis->size == 1 && added_axes-- > 0)
                continue;
            bool is_first = !*sizes[side].text;
            append(&sizes[side], "%s%" PRId64, is_first ? "" : "x", axis->size);
            append(&strides[side], "%s%" PRId64, is_first ? "" : "x", axis->stride);
            append(&dilations[side], "%s%" PRId64, is_first ? "" : "x", axis->dilation);
            append(&pads[side], "%s%" PRId64 "+%" PRId64, is_first ? "" : ", ", axis->pad_begin, axis->pad_end);
            inputs[side] += axis->input;
        }
    }
    contrast(explainer, "stride", strides);
    contrast(explainer, "window", sizes);
    contrast(explainer, "dilation", dilations);
    if (inputs[0] == inputs[1]) /* or else one is padded by a node of its own */
        contrast(explainer, "padding", pads);
}

/* Leaves out what may differ honestly, as layouts and fused activations do. */
static struct words spell_field(const struct explainer *explainer, int side, const struct node *node,
                                const struct attr_field *field) {
    const void *member = node_field(node, field);
    int32_t number = *(const int32_t *)member;
    bool same_layout = permutation_is_identity(&explainer->step->link.arrangement.order) &&
                       explainer->step->halves[0].shape.rank == explainer->step->halves[1].shape.rank;
    struct words words = {0};
    if (field->kind == ATTR_FLOAT)
        append(&words, "%g", *(const float *)member);
    else if (field->kind == ATTR_INT || (field->kind == ATTR_BOOL && node->op != &op_matmul && node->op != &op_reduce))
        append(&words, "%d", number);
    else if (field->kind == ATTR_ENUM && !strstr(field->name, "layout") && !strstr(field->name, "axes"))
        append(&words, "%s", field->names[number]);
    else if (field->kind == ATTR_AXIS && same_layout)
        append(&words, "%d", resolve_axis(number, shape_on(explainer, side, node->inputs[0])->rank));
    for (int i = 0; field->kind == ATTR_PERMUTATION && same_layout && i < number; i++)
        append(&words, "%s%d", i ? ", " : "", ((const struct permutation *)member)->axes[i]);
    return words;
}

/* Where one input is flattened or transposed first, the axes' numbers tell nothing. */
static void contrast_spans(struct explainer *explainer, const struct node *const nodes[2]) {
    int64_t spans[2];
    for (int side = 0; side < 2; side++) {
        const assay_shape *shape = shape_on(explainer, side, nodes[side]->inputs[0]);
        spans[side] = shape->dims[resolve_axis(((const struct softmax_attrs *)nodes[side]->attrs)->axis, shape->rank)];
    }
    if (spans[0] != spans[1])
        explain(explainer, "axis",
                "The softmax spans %" PRId64 " elements in the first model and %" PRId64 " in the second.", spans[0],
                spans[1]);
}

/* A function may honestly be a part of another, unless each stands alone. A clip is better told by its results. */
static void contrast_functions(struct explainer *explainer, const struct node *const nodes[2], bool are_built_alike) {
    const struct unary_attrs *functions[] = {nodes[0]->attrs, nodes[1]->attrs};
    struct words names[2] = {0}, alphas[2] = {0}, betas[2] = {0};
    for (int side = 0; side < 2; side++) {
        append(&names[side], "%s", unary_name(functions[side]->kind));
        append(&alphas[side], "%g", functions[side]->alpha);
        append(&betas[side], "%g", functions[side]->beta);
    }
    if (functions[0]->kind == functions[1]->kind && functions[0]->kind != UNARY_CLIP) {
        contrast(explainer, "alpha", alphas);
        contrast(explainer, "beta", betas);
    } else if (are_built_alike) {
        contrast(explainer, "function", names);
    }
}

static void contrast_attributes(struct explainer *explainer, const struct node *const nodes[2]) {
    const struct op *op = nodes[0]->op;
    bool has_same_axes =
        op_find_field(op, ATTR_AXIS) && read_in_one_order(explainer->pair, nodes) &&
        shape_equal(shape_on(explainer, 0, nodes[0]->inputs[0]), shape_on(explainer, 1, nodes[1]->inputs[0]));
    if (op == &op_conv || op == &op_conv_transpose || op == &op_pool)
        contrast_windows(explainer, nodes);
    else if (op == &op_softmax && !has_same_axes)
        contrast_spans(explainer, nodes);
    for (const struct attr_field *field = op->fields; field && field->name; field++)
        if (field->kind != ATTR_AXIS || has_same_axes)
            contrast(explainer, field->name,
                     (struct words[]){spell_field(explainer, 0, nodes[0], field),
                                      spell_field(explainer, 1, nodes[1], field)});
    if (nodes[0]->rounding && nodes[1]->rounding && nodes[0]->rounding != nodes[1]->rounding)
        explain(explainer, "rounding", "The two round by different rules.");
}

/* `order` takes the second's axes to the first's. */
static void contrast_constants(struct explainer *explainer, const struct value *const constants[2],
                               struct permutation order) {
    const struct tensor *tensors[] = {stepper_tensor(&explainer->pair->sides[0].stepper, constants[0]),
                                      stepper_tensor(&explainer->pair->sides[1].stepper, constants[1])};
    struct arrangement arrangement = {tensors[1]->type.shape, order};
    assay_shape arranged = order.rank ? shape_permute(&arrangement.view, &order) : arrangement.view;
    assay_shape shape = tensors[0]->type.shape;
    if (shape.rank != arranged.rank) {
        shape = without_unit_axes(&shape);
        arranged = without_unit_axes(&arranged);
    }
    if (!shape_equal(&shape, &arranged))
        return;
    const struct wide_tensor *actual = numbers_of(&explainer->scratch, tensors[0], NULL);
    struct wide_tensor *expected = numbers_of(&explainer->scratch, tensors[1], &arrangement);
    if (expected)
        expected->type.shape = tensors[0]->type.shape;
    struct tolerance tolerance = SAME_WEIGHT;
    if (expected && explainer->pair->is_coarse)
        tolerance = (struct tolerance){0.1 * typical_magnitude(expected), 0.1};
    assay_difference difference;
    struct cause cause;
    if (!actual || !expected || !compare_tensors(actual, expected, tolerance, -1, &explainer->scratch, &difference) ||
        !recognize_cause(actual, expected, tolerance, -1, &explainer->scratch, &cause)) {
        explainer->out_of_memory = true;
        return;
    }
    const char *name = source_value_name(constants[0]);
    const assay_wrong_element *worst = &difference.worst[0];
    struct words index = {0};
    for (int axis = 0; axis < difference.shape.rank; axis++)
        append(&index, "%s%" PRId64, axis ? ", " : "", worst->index[axis]);
    if (difference.agrees)
        return;
    if (difference.count == 1)
        explain(explainer, "constant", "The constant \"%.80s\" is %g in the first model and %g in the second.", name,
                worst->actual, worst->expected);
    else if (cause.word && difference.differing > 1)
        explain(explainer, cause.word, "The weights \"%.80s\" differ. %s", name, cause.sentence);
    else
        explain(explainer, "weights",
                "%" PRIu64 " of the %" PRIu64 " weights of \"%.80s\" differ%s: [%s] is %g in the first model and %g in "
                "the second.",
                difference.differing, difference.count, name, difference.differing == 1 ? "s" : "", index.text,
                worst->actual, worst->expected);
}

/* The next node that does more than a change of type. */
static const struct node *next_working_node(const struct pair_side *side, const struct node_list *nodes, size_t *next) {
    while (*next < nodes->count) {
        const struct node *node = nodes->items[(*next)++];
        if (!is_fixed(side, node->outputs[0]) && (!only_conveys(node) || node->op == &op_transpose))
            return node;
    }
    return NULL;
}

/* Of a segment's working nodes: all, those that may be folded into a product's bias, and into its weights too. */
struct census {
    size_t all, shifting, scaling;
};

static struct census take_census(const struct pair_side *side, const struct node_list *nodes) {
    struct census census = {0};
    const struct node *node;
    for (size_t next = 0; (node = next_working_node(side, nodes, &next)); census.all++) {
        bool is_activation = node->op == &op_unary && ((const struct unary_attrs *)node->attrs)->kind != UNARY_NEG;
        if (is_activation || node->op == &op_transpose || node->op == &op_pad)
            continue;
        census.shifting++;
        census.scaling += node->op != &op_binary || ((const struct binary_attrs *)node->attrs)->kind != BINARY_ADD;
    }
    return census;
}

static const struct node *only_node_of(const struct pair_side *side, const struct node_list *nodes,
                                       const struct op *op) {
    const struct node *found = NULL, *node;
    size_t next = 0, count = 0;
    while ((node = next_working_node(side, nodes, &next)))
        if (node->op == op && count++ == 0)
            found = node;
    return count == 1 ? found : NULL;
}

/* What takes the axes of the second twin's weights to the first's. */
static struct permutation order_of_weights(const struct node *const twins[2], int rank) {
    if (twins[0]->op == &op_matmul) {
        const struct matmul_attrs *first = twins[0]->attrs, *second = twins[1]->attrs;
        struct permutation swap = {rank >= 2 && !first->transpose_weights != !second->transpose_weights ? rank : 0,
                                   {0}};
        for (int i = 0; i < swap.rank; i++)
            swap.axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
        return swap;
    }
    const struct conv_attrs *first = twins[0]->attrs, *second = twins[1]->attrs;
    if (first->filter_layout == second->filter_layout)
        return (struct permutation){0};
    struct permutation forth = permutation_to_channels_last(rank);
    return first->filter_layout == CHANNELS_LAST ? forth : permutation_inverse(&forth);
}

/* Operands compare only if neither model has folded more into them than the other. */
static void contrast_operands(struct explainer *explainer, const struct node *const twins[2],
                              const struct census census[2]) {
    const struct pair_side *sides = explainer->pair->sides;
    const struct op *op = twins[0]->op;
    bool is_linear = op == &op_conv || op == &op_conv_transpose || op == &op_matmul;
    for (size_t i = 0; i < twins[0]->input_count; i++) {
        const struct value *operands[] = {node_input(twins[0], i), node_input(twins[1], i)};
        if (!operands[0] || !operands[1] || !is_fixed(&sides[0], operands[0]) || !is_fixed(&sides[1], operands[1]))
            continue;
        if (is_linear && i == LINEAR_WEIGHTS) {
            if (census[0].scaling == census[1].scaling &&
                (op != &op_matmul || read_in_one_order(explainer->pair, twins)))
                contrast_constants(explainer, operands,
                                   order_of_weights(twins, shape_on(explainer, 1, operands[1])->rank));
        } else if (is_linear ? census[0].shifting == census[1].shifting : census[0].all == census[1].all) {
            contrast_constants(explainer, operands, (struct permutation){0});
        }
    }
}

/* Subtracting a constant may honestly be adding another, and dividing multiplying. */
static bool may_be_inverse_forms(const struct pair *pair, const struct node *const twins[2]) {
    if (twins[0]->op != &op_binary || !is_fixed(&pair->sides[0], twins[0]->inputs[1]))
        return false;
    const struct binary_attrs *first = twins[0]->attrs, *second = twins[1]->attrs;
    uint64_t kinds = (uint64_t)1 << first->kind | (uint64_t)1 << second->kind;
    return (kinds == (1 << BINARY_ADD | 1 << BINARY_SUB) || kinds == (1 << BINARY_MUL | 1 << BINARY_DIV)) &&
           operand_distance(pair, twins, 1) > 0;
}

/* Nodes are twins if each is the only one of its operator. Their functions and weights are contrasted after the
 * results, which may show a plainer cause. */
static void contrast_twins(struct explainer *explainer, const struct judgement *judgement, bool after_results) {
    const struct pair_side *sides = explainer->pair->sides;
    const struct node_list *nodes[] = {&judgement->segments[0].nodes, &judgement->segments[1].nodes};
    const struct census census[] = {take_census(&sides[0], nodes[0]), take_census(&sides[1], nodes[1])};
    bool are_built_alike = census[0].all == census[1].all;
    const struct node *node;
    for (size_t next = 0; (node = next_working_node(&sides[0], nodes[0], &next));) {
        const struct node *twins[] = {only_node_of(&sides[0], nodes[0], node->op),
                                      only_node_of(&sides[1], nodes[1], node->op)};
        if (!twins[0] || !twins[1] || may_be_inverse_forms(explainer->pair, twins))
            continue;
        if (after_results && node->op == &op_unary)
            contrast_functions(explainer, twins, are_built_alike);
        else if (after_results)
            contrast_operands(explainer, twins, census);
        else if (are_built_alike || (node->op != &op_binary && node->op != &op_transpose))
            contrast_attributes(explainer, twins);
    }
}

static void explain_results(struct explainer *explainer, const struct judgement *judgement) {
    struct tolerance tolerance = {0};
    if (explainer->pair->options.fixed_rule)
        tolerance = end_result_tolerance(&explainer->pair->options, judgement->expected);
    struct cause cause;
    if (!recognize_cause(judgement->actual, judgement->expected, tolerance, judgement->channel_axis,
                         &explainer->scratch, &cause))
        explainer->out_of_memory = true;
    else if (cause.word)
        explain(explainer, cause.word, "%s", cause.sentence);
    double step = step_at(&judgement->link.following->type, 0);
    if (!explainer->step->cause && step > 0 && judgement->difference.max_error < 1.5 * step)
        explain(explainer, "rounding", "The values that differ are one step apart: another rounding rule.");
}

bool explain_fault(struct pair *pair, const struct judgement *judgement, struct pair_step *step) {
    struct explainer explainer = {.pair = pair, .step = step, .scratch = {.allocator = pair->arena->allocator}};
    contrast_twins(&explainer, judgement, false);
    explain_results(&explainer, judgement);
    contrast_twins(&explainer, judgement, true);
    const struct value *held = pair->values[step->link.following->id].link.leading;
    if (held && held != step->link.leading && judgement->segments[pair->leader - pair->sides].nodes.count == 0)
        explain(&explainer, "other_tensor", "One model has here what the other calls \"%.80s\".",
                source_value_name(held));
    for (int side = 0; side < 2; side++)
        if (judgement->segments[side].nodes.count == 0 && judgement->segments[1 - side].nodes.count > 0)
            explain(&explainer, "extra_nodes", "The %s model has no such step.", side ? "second" : "first");
    arena_release(&explainer.scratch);
    return !explainer.out_of_memory;
}
