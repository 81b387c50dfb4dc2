#include "passes/rewrite.h"

#include "graph/evaluate.h"

#include <string.h>

assay_status passes_run(struct builder *builder, const struct pass *const *passes) {
    for (; *passes && builder->status == ASSAY_OK; passes++) {
        (*passes)->run(builder);
        /* Planning is timed in microseconds, so there one check must do for all passes. */
        if (!builder->shares_data && passes[1])
            continue;
        if (builder->status == ASSAY_OK && (builder->status = graph_check(builder->graph, builder->error)) != ASSAY_OK)
            error_prefix(builder->error, "after the pass %s", (*passes)->name);
    }
    return builder->status;
}

static void follow_replacements(struct value **values, size_t count) {
    for (size_t i = 0; i < count; i++)
        while (values[i] && values[i]->replacement)
            values[i] = values[i]->replacement;
}

void rewrite_graph(struct builder *builder, rewrite_rule *rule, void *state) {
    struct graph *graph = builder->graph;
    struct node_list old = graph->nodes;
    graph->nodes = (struct node_list){builder_allocate(builder, old.count, sizeof(struct node *)), 0, old.count};
    for (size_t i = 0; i < old.count && builder->status == ASSAY_OK; i++) {
        struct node *node = old.items[i];
        follow_replacements(node->inputs, node->input_count);
        builder->source = node->source;
        rule(builder, node, state);
        if (!LIST_PUSH(builder->arena, &graph->nodes, node))
            builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    }
    if (builder->status != ASSAY_OK)
        return;
    follow_replacements(graph->outputs.items, graph->outputs.count);
    remove_dead_code(graph);
}

static bool is_used(const struct node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->use_count > 0)
            return true;
    return false;
}

void remove_dead_code(struct graph *graph) {
    for (size_t i = 0; i < graph->values.count; i++)
        graph->values.items[i]->use_count = 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i]->use_count++;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct node *node = graph->nodes.items[i];
        if (!is_used(node))
            continue;
        for (size_t j = 0; j < node->input_count; j++)
            if (node->inputs[j])
                node->inputs[j]->use_count++;
    }
    size_t kept = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        if (is_used(node)) {
            node->id = kept;
            graph->nodes.items[kept++] = node;
        }
    }
    graph->nodes.count = kept;
}

static bool has_origin(const struct value *value, const struct origin *wanted) {
    for (const struct origin *origin = value->origins; origin; origin = origin->next)
        if (origin->source == wanted->source && permutation_equal(&origin->layout, &wanted->layout))
            return true;
    return false;
}

void value_inherit_origins(struct builder *builder, struct value *heir, const struct value *original,
                           const struct permutation *layout) {
    if (builder->status != ASSAY_OK)
        return;
    for (const struct origin *origin = original->origins; origin; origin = origin->next) {
        struct origin inherited = {origin->source, permutation_chain(&origin->layout, layout), heir->origins};
        struct origin *added = has_origin(heir, &inherited) ? NULL : builder_allocate(builder, 1, sizeof *added);
        if (added) {
            *added = inherited;
            heir->origins = added;
        }
    }
}

/* Each step that reads a value pays for all its origins, in the passes and in the verifier. */
enum { MOST_MERGED_ORIGINS = 256 };

static size_t count_origins(const struct value *value) {
    size_t count = 0;
    for (const struct origin *origin = value->origins; origin; origin = origin->next)
        count++;
    return count;
}

bool values_may_merge(const struct value *a, const struct value *b) {
    return count_origins(a) + count_origins(b) <= MOST_MERGED_ORIGINS;
}

void value_replace(struct builder *builder, struct value *old, struct value *replacement) {
    if (builder->status != ASSAY_OK)
        return;
    value_inherit_origins(builder, replacement, old, &(struct permutation){0});
    replacement->use_count += old->use_count;
    old->replacement = replacement;
}

void value_merge(struct builder *builder, struct value *old, struct value *equal) {
    if (builder->status == ASSAY_OK && values_may_merge(old, equal))
        value_replace(builder, old, equal);
}

void node_become(struct builder *builder, struct node *node, const struct op *op, const void *attrs,
                 struct value *const *inputs, size_t input_count) {
    void *own_attrs = builder_allocate(builder, 1, op->attrs_size);
    struct value **own_inputs = builder_allocate(builder, input_count, sizeof(struct value *));
    if (!own_attrs || !own_inputs)
        return;
    node->op = op;
    node->attrs = attrs ? memcpy(own_attrs, attrs, op->attrs_size) : own_attrs;
    node->inputs = memcpy(own_inputs, inputs, input_count * sizeof(struct value *));
    node->input_count = input_count;
}

void *node_copy_attrs(struct builder *builder, const struct node *node) {
    void *copy = builder_allocate(builder, 1, node->op->attrs_size);
    return copy ? memcpy(copy, node->attrs, node->op->attrs_size) : NULL;
}

/* In operations: for a whole graph, and for a node that is folded whatever is left. */
enum { MAX_FOLDING_WORK = 1 << 30, ALWAYS_FOLDED_WORK = 1024 };

static bool is_foldable(const struct node *node) {
    if (!node->op->infer_shapes || !shape_is_known(&node->outputs[0]->type.shape))
        return false;
    for (size_t i = 0; i < node->input_count && !node->op->reads_only_type; i++)
        if (node->inputs[i] && !node->inputs[i]->data)
            return false;
    return true;
}

bool builder_affords_folding(struct builder *builder, const struct node *node) {
    if (!is_foldable(node))
        return false;
    double work = node->op->flops && node_has_results(node) ? node->op->flops(node) : 0;
    for (size_t i = 0; i < node->input_count && !node->op->reads_only_type; i++)
        work += node->inputs[i] ? (double)shape_count(&node->inputs[i]->type.shape) : 0;
    for (size_t i = 0; i < node->output_count; i++)
        work += (double)shape_count(&node->outputs[i]->type.shape);
    if (node->op->is_view || work <= ALWAYS_FOLDED_WORK)
        return true;
    if (builder->folding_work + work > MAX_FOLDING_WORK)
        return false;
    builder->folding_work += work;
    return true;
}

static void evaluate_constants(struct builder *builder, const struct node *node, void **pointers) {
    for (size_t i = 0; i < node->input_count; i++)
        pointers[i] = node->inputs[i] ? (void *)node->inputs[i]->data : NULL;
    void *workspace =
        memory_allocate(builder->arena->allocator, evaluation_workspace_bytes(node, pool_size(builder->pool)));
    builder->status = workspace ? evaluate_node(node, pointers, pointers + node->input_count, workspace, builder->pool,
                                                builder->error)
                                : fail_no_memory(builder->error);
    memory_release(builder->arena->allocator, workspace);
}

struct value *value_fold(struct builder *builder, struct value *value) {
    const struct node *node = value ? value->producer : NULL;
    if (!node || !is_foldable(node))
        return value;
    if (node->op->is_view) {
        if (value->type.dtype != node->inputs[0]->type.dtype) /* only float32 may be misaligned */
            builder_align(builder, node->inputs[0]);
        value->data = node->inputs[0]->data;
        value->data_is_shared = node->inputs[0]->data_is_shared;
        value->producer = NULL;
    } else {
        void **pointers = builder_allocate(builder, node->input_count + node->output_count, sizeof(void *));
        for (size_t i = 0; pointers && i < node->output_count; i++)
            pointers[node->input_count + i] = builder_allocate(builder, type_bytes(&node->outputs[i]->type), 1);
        if (!pointers || builder->status != ASSAY_OK)
            return NULL;
        evaluate_constants(builder, node, pointers);
        for (size_t i = 0; i < node->output_count; i++) {
            node->outputs[i]->data = pointers[node->input_count + i];
            node->outputs[i]->data_is_shared = builder->shares_data;
            node->outputs[i]->producer = NULL;
        }
    }
    builder->graph->nodes.count--;
    return builder->status == ASSAY_OK ? value : NULL;
}
