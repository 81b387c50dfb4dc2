#include "formats/built.h"

const struct source_node *built_add_source(struct imported_model *model, struct builder *builder, const char *name,
                                           const char *op_type) {
    struct source_node *source = builder_allocate(builder, 1, sizeof *source);
    if (source)
        *source = (struct source_node){.info = {.name = name, .op_type = op_type}, .index = model->nodes.count};
    if (source && (!name || !op_type || !LIST_PUSH(model->arena, &model->nodes, source)))
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    return builder->source = builder->status == ASSAY_OK ? source : NULL;
}

static const assay_value_info *declare(struct arena *arena, const struct value *value) {
    assay_value_info info = {.name = value->name, .dtype = value->type.dtype, .shape = value->type.shape};
    return arena_copy(arena, &info, sizeof info);
}

assay_status built_finish(struct imported_model *model, struct builder *builder, const char *format) {
    TRY(builder->status);
    struct graph *graph = builder->graph;
    for (size_t i = 0; i < graph->inputs.count - graph->state.count; i++) {
        const assay_value_info *info = declare(model->arena, graph->inputs.items[i]);
        if (!info || !LIST_PUSH(model->arena, &model->inputs, info))
            return fail_no_memory(builder->error);
    }
    for (size_t i = 0; i < graph->outputs.count - graph->state.count; i++) {
        const assay_value_info *info = declare(model->arena, graph->outputs.items[i]);
        if (!info || !LIST_PUSH(model->arena, &model->outputs, info))
            return fail_no_memory(builder->error);
    }
    model->graph = graph;
    model->format = format;
    model->producer = "Assay " ASSAY_VERSION;
    return ASSAY_OK;
}
