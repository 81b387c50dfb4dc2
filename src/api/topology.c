/* How the nodes of a model's file hang together. */
#include "api/model.h"
#include "base/map.h"
#include "graph/trace.h"

#include <string.h>

/* Nodes first to end - 1 come from one node of the file. False if memory has run out. */
static bool wire_stretch(struct imported_model *model, struct trace *trace, size_t first, size_t end) {
    struct node *const *nodes = model->graph->nodes.items;
    struct wired_node wired = {.source = nodes[first]->source};
    for (size_t n = first; n < end; n++)
        for (size_t i = 0; i < nodes[n]->output_count; i++) {
            const struct value *output = nodes[n]->outputs[i];
            if (output->name && !(trace_value(trace, output) && LIST_PUSH(model->arena, &wired.outputs, output->name)))
                return false;
        }
    for (size_t n = 0; n < trace->nodes.count; n++)
        for (size_t i = 0; i < trace->nodes.items[n]->input_count; i++) {
            const struct value *input = trace->nodes.items[n]->inputs[i];
            if (input && input->name && (trace->held[input->id] || !input->producer) &&
                !LIST_PUSH(model->arena, &wired.inputs, input->name))
                return false;
        }
    trace_clear(trace);
    for (size_t n = first; n < end; n++)
        for (size_t i = 0; i < nodes[n]->output_count; i++)
            trace->held[nodes[n]->outputs[i]->id] = nodes[n]->outputs[i]->name ? KNOW_DATA : KNOW_NOTHING;
    return LIST_PUSH(model->arena, &model->wiring, wired);
}

static bool wire_graph(struct imported_model *model, struct arena *scratch) {
    const struct node_list *nodes = &model->graph->nodes;
    struct trace trace;
    if (!trace_start(&trace, scratch, model->graph))
        return false;
    for (size_t first = 0, end = 0; first < nodes->count; first = end) {
        while (end < nodes->count && nodes->items[end]->source == nodes->items[first]->source)
            end++;
        if (nodes->items[first]->source && !wire_stretch(model, &trace, first, end))
            return false;
    }
    return true;
}

static bool put_names(struct map *map, struct arena *arena, const struct name_list *names, void *entry) {
    for (size_t i = 0; i < names->count; i++)
        if (!map_put(map, arena, names->items[i], strlen(names->items[i]), entry))
            return false;
    return true;
}

/* The first `count` of a graph's inputs or outputs, which leaves the state out. */
static bool put_values(struct map *map, struct arena *arena, const struct value_list *values, size_t count,
                       void *entry) {
    for (size_t i = 0; i < count; i++)
        if (values->items[i]->name &&
            !map_put(map, arena, values->items[i]->name, strlen(values->items[i]->name), entry))
            return false;
    return true;
}

static bool mark_live_nodes(const struct imported_model *model, struct arena *scratch, bool *is_live) {
    struct map wanted = {0};
    if (!put_values(&wanted, scratch, &model->graph->outputs, model->outputs.count, &wanted))
        return false;
    for (size_t n = model->wiring.count; n-- > 0;) {
        const struct wired_node *node = &model->wiring.items[n];
        for (size_t i = 0; i < node->outputs.count; i++)
            is_live[n] |= map_get(&wanted, node->outputs.items[i], strlen(node->outputs.items[i])) != NULL;
        if (is_live[n] && !put_names(&wanted, scratch, &node->inputs, &wanted))
            return false;
    }
    return true;
}

/* `makers` holds the links of the node that makes each tensor so far. */
static struct topology_node *link_node(struct arena *arena, const struct wired_node *wired, const struct map *makers) {
    struct topology_node *node = ARENA_NEW(arena, struct topology_node);
    const char **inputs = ARENA_ARRAY(arena, const char *, wired->inputs.count);
    if (!node || !inputs)
        return NULL;
    node->wired = wired;
    node->links = (assay_node_links){.node = &wired->source->info,
                                     .inputs = inputs,
                                     .output_count = wired->outputs.count,
                                     .outputs = wired->outputs.items,
                                     .makes_constants = !wired->has_state};
    for (size_t i = 0; i < wired->inputs.count; i++) {
        const assay_node_links *maker = map_get(makers, wired->inputs.items[i], strlen(wired->inputs.items[i]));
        if (!maker)
            continue;
        inputs[node->links.input_count++] = wired->inputs.items[i];
        node->links.makes_constants &= maker->makes_constants;
    }
    return node;
}

static bool link_nodes(assay_model *model, struct arena *scratch) {
    const struct imported_model *imported = &model->imported;
    bool *is_live = ARENA_ARRAY(scratch, bool, imported->wiring.count);
    const assay_node_links **nodes = ARENA_ARRAY(&model->arena, const assay_node_links *, imported->wiring.count);
    struct map makers = {0};
    assay_node_links caller = {0}; /* stands for the maker of the model's inputs */
    if (!is_live || !nodes || !mark_live_nodes(imported, scratch, is_live) ||
        !put_values(&makers, scratch, &imported->graph->inputs, imported->inputs.count, &caller))
        return false;
    model->topology = (assay_topology){.nodes = nodes};
    for (size_t n = 0; n < imported->wiring.count; n++) {
        if (!is_live[n])
            continue;
        struct topology_node *node = link_node(&model->arena, &imported->wiring.items[n], &makers);
        if (!node || !put_names(&makers, scratch, &node->wired->outputs, &node->links))
            return false;
        nodes[model->topology.node_count++] = &node->links;
    }
    return true;
}

assay_status model_find_topology(assay_model *model, assay_error *error) {
    struct arena scratch = {.allocator = &model->allocator};
    bool is_linked =
        (model->imported.wiring.count > 0 || wire_graph(&model->imported, &scratch)) && link_nodes(model, &scratch);
    arena_release(&scratch);
    return is_linked ? ASSAY_OK : fail_no_memory(error);
}

const assay_topology *assay_model_topology(const assay_model *model) {
    return model ? &model->topology : NULL;
}
