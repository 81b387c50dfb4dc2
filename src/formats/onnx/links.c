#include "formats/onnx/links.h"

#include "base/map.h"

#include <string.h>

static bool has_name(const struct map *set, const char *name) {
    return map_get(set, name, strlen(name)) != NULL;
}

static bool add_name(struct map *set, struct arena *arena, const char *name) {
    return map_put(set, arena, name, strlen(name), (void *)name);
}

static bool list_if_new(struct name_list *list, struct map *seen, struct arena *arena, const char *name) {
    return !*name || has_name(seen, name) || (add_name(seen, arena, name) && LIST_PUSH(arena, list, name));
}

static bool find_captures(struct onnx_node *node, struct arena *arena) {
    struct map seen = {0};
    for (size_t i = 0; i < node->attributes.count; i++) {
        const struct onnx_graph *subgraph = node->attributes.items[i].graph;
        for (size_t k = 0; subgraph && k < subgraph->free_names.count; k++)
            if (!list_if_new(&node->captures, &seen, arena, subgraph->free_names.items[k]))
                return false;
    }
    return true;
}

static size_t dependency_count(const struct onnx_node *node) {
    return node->inputs.count + node->captures.count;
}

static const char *dependency(const struct onnx_node *node, size_t index) {
    return index < node->inputs.count ? node->inputs.items[index] : node->captures.items[index - node->inputs.count];
}

static bool define_inputs(struct onnx_graph *graph, struct map *defined, struct arena *arena) {
    for (size_t i = 0; i < graph->initializers.count; i++)
        if (!add_name(defined, arena, graph->initializers.items[i].name))
            return false;
    size_t kept = 0;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!has_name(defined, graph->inputs.items[i].info->name))
            graph->inputs.items[kept++] = graph->inputs.items[i];
    graph->inputs.count = kept;
    for (size_t i = 0; i < kept; i++)
        if (!add_name(defined, arena, graph->inputs.items[i].info->name))
            return false;
    return true;
}

/* For nodes that are in order. */
static bool find_free_names(struct onnx_graph *graph, struct map *defined, struct arena *arena) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct onnx_node *node = graph->nodes.items[i];
        for (size_t k = 0; k < dependency_count(node); k++)
            if (!list_if_new(&graph->free_names, defined, arena, dependency(node, k)))
                return false;
        for (size_t k = 0; k < node->outputs.count; k++)
            if (!add_name(defined, arena, node->outputs.items[k]))
                return false;
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!list_if_new(&graph->free_names, defined, arena, graph->outputs.items[i].info->name))
            return false;
    return true;
}

struct visit {
    struct onnx_node *node;
    bool started;
    size_t next_dependency;
    struct visit *waiting; /* the consumer that led here: a stack that a long chain cannot overflow */
};

/* Depth first from each node in turn, which leaves a sorted graph as it is. A cycle ends up as a use before its
 * definition, and is reported as that. */
static void place_with_producers(struct visit *visit, const struct map *producers, struct onnx_node_list *sorted) {
    while (visit) {
        visit->started = true;
        if (visit->next_dependency == dependency_count(visit->node)) {
            sorted->items[sorted->count++] = visit->node;
            visit = visit->waiting;
            continue;
        }
        const char *name = dependency(visit->node, visit->next_dependency++);
        struct visit *producer = *name ? map_get(producers, name, strlen(name)) : NULL;
        if (producer && !producer->started) {
            producer->waiting = visit;
            visit = producer;
        }
    }
}

static bool sort_nodes(struct onnx_node_list *nodes, struct arena *arena) {
    size_t count = nodes->count;
    struct visit *visits = ARENA_ARRAY(arena, struct visit, count + 1);
    struct map producers = {0};
    for (size_t i = 0; visits && i < count; i++) {
        const struct name_list *outputs = &nodes->items[i]->outputs;
        visits[i].node = nodes->items[i];
        for (size_t k = 0; k < outputs->count; k++)
            if (!map_put(&producers, arena, outputs->items[k], strlen(outputs->items[k]), &visits[i]))
                return false;
    }
    if (!visits)
        return false;
    nodes->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!visits[i].started)
            place_with_producers(&visits[i], &producers, nodes);
    return true;
}

bool onnx_link_graph(struct onnx_graph *graph, struct arena *arena) {
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (!find_captures(graph->nodes.items[i], arena))
            return false;
    struct map defined = {0};
    return sort_nodes(&graph->nodes, arena) && define_inputs(graph, &defined, arena) &&
           find_free_names(graph, &defined, arena);
}
