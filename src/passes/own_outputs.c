#include "passes/passes.h"

static void run(struct builder *builder) {
    struct graph *graph = builder->graph;
    size_t value_count = graph->values.count;
    bool *taken = builder_allocate(builder, value_count, sizeof *taken);
    for (size_t i = 0; taken && i < graph->outputs.count; i++) {
        struct value *output = graph->outputs.items[i];
        if (!output->producer || taken[output->id]) {
            builder->source = output->source;
            struct value *copy = BUILD(builder, &op_identity, NULL, output);
            if (!copy)
                return;
            copy->name = output->name;
            copy->origins = output->origins;
            graph->outputs.items[i] = copy;
        }
        taken[output->id] = true;
    }
    remove_dead_code(graph);
}

const struct pass pass_own_outputs = {"own_outputs", run};
