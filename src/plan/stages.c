/* Divides a graph where a shape depends on data, so that each part can be planned from what is known when it starts. */
#include "plan/program.h"

/* Stages count from 1 here; 0 is "before all", where the graph's inputs come from. */
struct value_state {
    size_t made_in;
    size_t settled_in;            /* the stage in which its content is known at planning time */
    size_t input_of, input_index; /* the last stage to take it as an input, and its place there */
    bool is_output;
};

struct division {
    struct routine *routine;
    struct arena *arena;
    struct value_state *values;
};

static struct stage *current_stage(const struct division *division) {
    return &division->routine->stages.items[division->routine->stages.count - 1];
}

static bool export_value(struct division *division, struct value *value) {
    struct value_state *state = &division->values[value->id];
    if (state->made_in == 0 || state->is_output)
        return true;
    state->is_output = true;
    return LIST_PUSH(division->arena, &division->routine->stages.items[state->made_in - 1].outputs, value);
}

static bool take_input(struct division *division, struct value *value, bool settles_shape) {
    size_t now = division->routine->stages.count;
    struct value_state *state = &division->values[value->id];
    struct stage *stage = current_stage(division);
    if (value->data || state->made_in == now)
        return true;
    if (state->input_of != now) {
        state->input_of = now;
        state->input_index = stage->inputs.count;
        if (!LIST_PUSH(division->arena, &stage->inputs, ((struct stage_input){value, false})))
            return false;
    }
    /* What was worked out from shapes goes on settling shapes; without it, each use would end a stage. */
    if (settles_shape || (state->settled_in && division->routine->settles_shape[value->id])) {
        stage->inputs.items[state->input_index].by_content = true;
        state->settled_in = now;
    }
    return export_value(division, value);
}

static bool needs_new_stage(const struct division *division, const struct node *node) {
    size_t now = division->routine->stages.count;
    if (now == 0 || !node->op->infer_shapes || current_stage(division)->dynamic.node)
        return true;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input && input_set_has(node->op->shape_operands, i) && division->values[input->id].made_in == now &&
            division->values[input->id].settled_in != now)
            return true;
    }
    return false;
}

static bool place_node(struct division *division, struct node *const *position) {
    const struct node *node = *position;
    if (needs_new_stage(division, node)) {
        struct stage stage = {.nodes = position};
        if (!node->op->infer_shapes)
            stage.dynamic = (struct step){.kind = STEP_DYNAMIC, .node = node, .kernel = node->op->name};
        if (!LIST_PUSH(division->arena, &division->routine->stages, stage))
            return false;
    }
    current_stage(division)->node_count++;

    size_t now = division->routine->stages.count;
    bool is_settled = node->op->infer_shapes != NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        struct value *input = node->inputs[i];
        if (!input)
            continue;
        if (!take_input(division, input, input_set_has(node->op->shape_operands, i)))
            return false;
        is_settled &= node->op->reads_only_type || input->data || division->values[input->id].settled_in == now;
    }
    for (size_t i = 0; i < node->output_count; i++)
        division->values[node->outputs[i]->id] =
            (struct value_state){.made_in = now, .settled_in = is_settled ? now : 0};
    return true;
}

bool routine_divide(struct routine *routine, struct arena *arena) {
    const struct graph *graph = routine->graph;
    struct division division = {routine, arena, ARENA_ARRAY(arena, struct value_state, graph->values.count)};
    bool succeeded = division.values != NULL;
    for (size_t i = 0; i < graph->nodes.count && succeeded; i++)
        succeeded = place_node(&division, &graph->nodes.items[i]);
    for (size_t i = 0; i < graph->outputs.count && succeeded; i++)
        succeeded = export_value(&division, graph->outputs.items[i]);
    return succeeded;
}
