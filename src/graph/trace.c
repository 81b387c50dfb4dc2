#include "graph/trace.h"

#include <stdlib.h>

bool trace_start(struct trace *trace, struct arena *arena, const struct graph *graph) {
    *trace = (struct trace){
        .arena = arena,
        .held = ARENA_ARRAY(arena, uint8_t, graph->values.count),
        .needed = ARENA_ARRAY(arena, uint8_t, graph->nodes.count),
    };
    return trace->held && trace->needed;
}

enum knowledge trace_input_need(const struct trace *trace, const struct node *node, size_t index) {
    const struct op *op = node->op;
    if (input_set_has(op->shape_operands, index) || !op->infer_shapes)
        return KNOW_DATA;
    return op->reads_only_type ? KNOW_TYPE : (enum knowledge)trace->needed[node->id];
}

static bool require(struct trace *trace, const struct value *value, enum knowledge need) {
    struct node *node = value ? value->producer : NULL;
    if (!node || trace->held[value->id] >= need || trace->needed[node->id] >= need)
        return true;
    if (trace->needed[node->id] == KNOW_NOTHING && !LIST_PUSH(trace->arena, &trace->nodes, node))
        return false;
    trace->needed[node->id] = (uint8_t)need;
    return LIST_PUSH(trace->arena, &trace->pending, node);
}

bool trace_value(struct trace *trace, const struct value *value) {
    if (!require(trace, value, KNOW_DATA))
        return false;
    while (trace->pending.count > 0) {
        const struct node *node = trace->pending.items[--trace->pending.count];
        for (size_t i = 0; i < node->input_count; i++)
            if (!require(trace, node->inputs[i], trace_input_need(trace, node, i)))
                return false;
    }
    return true;
}

static int by_position(const void *a, const void *b) {
    size_t first = (*(struct node *const *)a)->id, second = (*(struct node *const *)b)->id;
    return (first > second) - (first < second);
}

void trace_sort(struct trace *trace) {
    if (trace->nodes.count > 1)
        qsort(trace->nodes.items, trace->nodes.count, sizeof(struct node *), by_position);
}

void trace_clear(struct trace *trace) {
    for (size_t i = 0; i < trace->nodes.count; i++)
        trace->needed[trace->nodes.items[i]->id] = KNOW_NOTHING;
    trace->nodes.count = 0;
}
