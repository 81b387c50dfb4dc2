#include "train/differentiate.h"

#include "passes/linear.h"
#include "train/gradients/rules.h"

/* A quantised tensor counts, so that training through one is refused rather than cut short without a word. */
static bool can_vary(const struct value *value) {
    const struct type *type = &value->type;
    return (dtype_is_float(type->dtype) || type->quantization || dtype_traits(type->dtype)->kind == KIND_LIST) &&
           (!shape_is_known(&type->shape) || shape_count(&type->shape) > 0);
}

static bool reads_varying(const struct node *node, const bool *varies) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && varies[node->inputs[i]->id])
            return !node->op->reads_only_type;
    return false;
}

static void mark_varying(const struct graph *graph, const struct differentiation *request, bool *varies) {
    for (size_t i = 0; i < request->count; i++)
        varies[request->variables[i]->id] = can_vary(request->variables[i]);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        if (reads_varying(node, varies))
            for (size_t i = 0; i < node->output_count; i++)
                varies[node->outputs[i]->id] = can_vary(node->outputs[i]);
    }
}

static bool has_incoming(const struct node *node, struct value *const *totals) {
    for (size_t i = 0; i < node->output_count; i++)
        if (totals[node->outputs[i]->id])
            return true;
    return false;
}

/* Addends are broadcast as late as this, since adding them to one another often does it for nothing. */
static struct value *complete(const struct backward *back, const struct value *value) {
    struct value **total = &back->totals[value->id];
    return *total = expand_to(back->builder, *total, &value->type.shape);
}

static void step_back(struct backward *back, const struct node *node) {
    const struct gradient_rule *rule = gradient_rule_of(node->op);
    const struct unary_attrs *activation = node_activation(node);
    back->node = node;
    if (node->rounding || !rule) {
        refuse_gradient(back, node->rounding ? "integer arithmetic" : node->op->name);
        return;
    }
    if (activation && activation->kind != UNARY_IDENTITY) {
        refuse_gradient(back, "a fused activation");
        return;
    }
    for (size_t i = 1; i < node->output_count; i++)
        complete(back, node->outputs[i]);
    back->x = node->inputs[0];
    back->y = node->outputs[0];
    back->incoming = complete(back, back->y);
    if (back->builder->status == ASSAY_OK)
        rule->apply(back);
}

void differentiate(struct builder *builder, const struct differentiation *request) {
    if (builder->status != ASSAY_OK)
        return;
    const struct graph *graph = builder->graph;
    bool *varies = builder_allocate(builder, graph->values.count, sizeof *varies);
    struct value **totals = builder_allocate(builder, graph->values.count, sizeof(struct value *));
    if (!varies || !totals)
        return;
    mark_varying(graph, request, varies);
    totals[request->result->id] = request->seed;

    struct backward back = {.builder = builder, .varies = varies, .totals = totals};
    const struct source_node *callers_source = builder->source, *named = NULL;
    for (size_t n = graph->nodes.count; n-- > 0 && builder->status == ASSAY_OK;) {
        const struct node *node = graph->nodes.items[n];
        if (!has_incoming(node, totals) || !reads_varying(node, varies))
            continue;
        if (node->source && node->source != named) {
            named = node->source;
            builder->source = request->name_gradient ? request->name_gradient(request->context, named) : named;
        }
        step_back(&back, node);
    }
    builder->source = callers_source;
    for (size_t i = 0; i < request->count; i++) {
        const struct value *variable = request->variables[i];
        request->gradients[i] = totals[variable->id] ? complete(&back, variable)
                                                     : zeros_of(builder, variable->type.dtype, &variable->type.shape);
    }
}
