/* The verifier sees only a chain's result, and carries a bound along its links by trying both ends of each operand's
 * range. That holds for a function that is continuous everywhere. Past a jump, a pole or the edge of a domain, a
 * rounding may honestly change the result altogether. So such a function gets only operands that are exact: the chain's
 * inputs, or what follows from them without rounding. A rounded one ends its own chain, and is judged there. */
#include "ops/chain.h"
#include "passes/passes.h"

struct chain {
    struct node *members[CHAIN_LINKS]; /* each before those that supply it */
    bool must_be_exact[CHAIN_LINKS];
    size_t count, links;
};

struct chain_inputs {
    struct value *values[3 * CHAIN_LINKS];
    size_t count, scalars;
};

/* Without atan, whose limit rounds to a float beyond the ends of any range. */
static bool is_continuous(enum unary_kind kind) {
    static const bool CONTINUOUS[UNARY_KIND_COUNT] = {
        [UNARY_CELU] = true, [UNARY_SOFTPLUS] = true, [UNARY_SOFTSIGN] = true, [UNARY_MISH] = true,
        [UNARY_ERF] = true,  [UNARY_EXP] = true,      [UNARY_NEG] = true,      [UNARY_ABS] = true,
        [UNARY_SINH] = true, [UNARY_COSH] = true,     [UNARY_ASINH] = true,    [UNARY_EXPM1] = true};
    return kind <= UNARY_LAST_ACTIVATION || CONTINUOUS[kind];
}

static bool takes_rounded_input(const struct node *node, size_t input) {
    if (!dtype_is_float(node->outputs[0]->type.dtype) || !dtype_is_float(node->inputs[input]->type.dtype))
        return false;
    if (node->op == &op_unary)
        return is_continuous(((const struct unary_attrs *)node->attrs)->kind);
    if (node->op != &op_binary)
        return true;
    enum binary_kind kind = ((const struct binary_attrs *)node->attrs)->kind;
    if (kind == BINARY_DIV) /* over a divisor of zero, the dividend's rounding decides between NaN and infinity */
        return input == 0 && node->inputs[1]->data;
    return kind <= BINARY_PRELU || kind == BINARY_SQUARED_DIFFERENCE || is_square(node);
}

/* A cast rounds too, but in just one way. */
static bool is_exact(const struct node *node) {
    if (!dtype_is_float(node->outputs[0]->type.dtype))
        return true;
    if (node->op == &op_unary)
        return unary_is_exact(((const struct unary_attrs *)node->attrs)->kind);
    const struct binary_attrs *attrs = node->attrs;
    return node->op != &op_binary || (binary_is_exact(attrs->kind) && unary_is_exact(attrs->activation.kind));
}

/* The chain's count if none of its members makes the value. */
static size_t member_behind(const struct chain *chain, const struct value *value) {
    size_t m = 0;
    while (m < chain->count && chain->members[m] != value->producer)
        m++;
    return m;
}

static size_t position_among(const struct chain_inputs *inputs, const struct value *value) {
    size_t i = 0;
    while (i < inputs->count && inputs->values[i] != value)
        i++;
    return i;
}

static struct chain_inputs inputs_of(const struct chain *chain) {
    struct chain_inputs inputs = {0};
    for (size_t m = chain->count; m-- > 0;)
        for (size_t i = 0; i < chain->members[m]->input_count; i++) {
            struct value *value = chain->members[m]->inputs[i];
            if (member_behind(chain, value) < chain->count || position_among(&inputs, value) < inputs.count)
                continue;
            inputs.values[inputs.count++] = value;
            inputs.scalars += is_chain_scalar(value);
        }
    return inputs;
}

static bool any_holds(struct value *const *values, size_t count, const struct value *source) {
    for (size_t i = 0; i < count; i++)
        for (const struct origin *origin = values[i]->origins; origin; origin = origin->next)
            if (origin->source == source)
                return true;
    return false;
}

/* Whether one of the chain's inputs lies on the way from the member's own to `source`, in the imported graph. A search
 * that runs out of `visits` says that it does. */
static bool leads_through_input(const struct node *member, const struct value *source,
                                const struct chain_inputs *inputs, int *visits) {
    if (!source || source->data || any_holds(member->inputs, member->input_count, source))
        return false;
    if (any_holds(inputs->values, inputs->count, source) || --*visits < 0)
        return true;
    const struct node *node = source->producer;
    for (size_t i = 0; node && !node->op->reads_only_type && i < node->input_count; i++)
        if (leads_through_input(member, node->inputs[i], inputs, visits))
            return true;
    return false;
}

/* A recognised activation stands for several nodes. If the chain also read the result of one of those, the verifier
 * would judge the activation on another step's rounding of it. */
static bool recomputes_an_input(const struct chain *chain, const struct chain_inputs *inputs) {
    enum { MOST_VISITS = 64 };
    for (size_t m = 0; m < chain->count; m++)
        for (const struct origin *origin = chain->members[m]->outputs[0]->origins; origin; origin = origin->next)
            if (leads_through_input(chain->members[m], origin->source, inputs, &(int){MOST_VISITS}))
                return true;
    return false;
}

/* Adds the node that makes one of the chain's inputs, if it may. One that is broadcast would be worked out many times.
 */
static bool take_in(struct chain *chain, const struct value *value, const bool *is_fixed) {
    const struct value *result = chain->members[0]->outputs[0];
    size_t links = value->producer ? chain_links_of(value->producer) : 0, uses = 0;
    if (links == 0 || chain->links + links > CHAIN_LINKS ||
        shape_count(&value->type.shape) != shape_count(&result->type.shape))
        return false;
    /* What follows from constants alone, the verifier takes to be exact when it replays a step that does not. */
    bool must_be_exact = is_fixed[value->id] && !is_fixed[result->id];
    for (size_t m = 0; m < chain->count; m++)
        for (size_t i = 0; i < chain->members[m]->input_count; i++)
            if (chain->members[m]->inputs[i] == value) {
                uses++;
                must_be_exact |= chain->must_be_exact[m] || !takes_rounded_input(chain->members[m], i);
            }
    if (uses != value->use_count || (must_be_exact && !is_exact(value->producer)))
        return false;

    struct chain grown = *chain;
    grown.members[grown.count] = value->producer;
    grown.must_be_exact[grown.count++] = must_be_exact;
    grown.links += links;
    struct chain_inputs inputs = inputs_of(&grown);
    if (inputs.scalars > CHAIN_SCALARS || inputs.count - inputs.scalars > CHAIN_TENSORS ||
        recomputes_an_input(&grown, &inputs))
        return false;
    *chain = grown;
    return true;
}

static bool grow(struct chain *chain, const bool *is_fixed) {
    struct chain_inputs inputs = inputs_of(chain);
    for (size_t i = 0; i < inputs.count; i++)
        if (take_in(chain, inputs.values[i], is_fixed))
            return true;
    return false;
}

static void fuse(struct builder *builder, const struct chain *chain) {
    struct chain_inputs inputs = inputs_of(chain);
    struct chain_attrs attrs = {0};
    int32_t results[CHAIN_LINKS] = {0};
    for (size_t m = chain->count; m-- > 0;) {
        const struct node *node = chain->members[m];
        int32_t operands[3] = {0};
        for (size_t i = 0; i < node->input_count; i++) {
            size_t member = member_behind(chain, node->inputs[i]);
            operands[i] = member < chain->count ? results[member] : (int32_t)position_among(&inputs, node->inputs[i]);
        }
        results[m] = chain_append(&attrs, node, operands);
    }
    node_become(builder, chain->members[0], &op_chain, &attrs, inputs.values, inputs.count);
    for (size_t m = 1; m < chain->count; m++)
        chain->members[m]->outputs[0]->use_count = 0;
}

/* Backwards, since a node may join a chain only once all its users have. */
static void run(struct builder *builder) {
    struct graph *graph = builder->graph;
    bool *is_fixed = builder_allocate(builder, graph->values.count, sizeof *is_fixed);
    if (!is_fixed)
        return;
    graph_find_fixed_values(graph, is_fixed);
    for (size_t n = graph->nodes.count; n-- > 0 && builder->status == ASSAY_OK;) {
        struct node *last = graph->nodes.items[n];
        struct chain chain = {.members = {last}, .count = 1, .links = chain_links_of(last)};
        if (chain.links == 0 || last->outputs[0]->use_count == 0)
            continue;
        while (grow(&chain, is_fixed))
            continue;
        if (chain.count > 1)
            fuse(builder, &chain);
    }
    remove_dead_code(graph);
}

const struct pass pass_fuse_chains = {"fuse_chains", run};
