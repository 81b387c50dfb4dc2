/* From a model to a TFLite or Circle file: the one that it came from, or one drafted from its graph. */
#include "formats/export.h"

#include "base/map.h"
#include "formats/tflite/export/draft.h"
#include "formats/tflite/weights.h"

static node_exporter *find_exporter(const struct op *op) {
    static const struct tflite_exporter *const TABLES[] = {EXPORTED_LAYERS, EXPORTED_ARITHMETIC, EXPORTED_MOVEMENTS};
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const struct tflite_exporter *row = TABLES[i]; row->op; row++)
            if (row->op == op)
                return row->write;
    return NULL;
}

static void check_type(struct draft *draft, const struct type *type) {
    enum {
        RUNNABLE = 1 << ASSAY_FLOAT32 | 1 << ASSAY_INT32 | 1 << ASSAY_INT64 | 1 << ASSAY_UINT8 | 1 << ASSAY_INT8 |
                   1 << ASSAY_BOOL
    };
    uint64_t dtypes = type->quantization ? RUNNABLE | 1 << ASSAY_INT16 : RUNNABLE;
    if (type->dtype == ASSAY_LIST || !(dtypes >> type->dtype & 1))
        draft_refuse(draft, "a computation in %s", assay_dtype_name(type->dtype));
    else if (!shape_is_known(&type->shape))
        draft_refuse(draft, "a shape that depends on the data");
}

/* A name from the user's file. A tensor whose layout has changed is not what that name stood for, and says so. */
static const char *value_name(struct draft *draft, const struct value *value) {
    if (value->name)
        return value->name;
    const char *permuted = NULL;
    for (const struct origin *origin = value->origins; origin; origin = origin->next) {
        if (origin->source->name && permutation_is_identity(&origin->layout))
            return origin->source->name;
        permuted = permuted ? permuted : origin->source->name;
    }
    if (!permuted)
        return value->source ? value->source->info.name : "tensor";
    const char *name = arena_format(draft->arena, "%s/channels_last", permuted);
    if (!name)
        draft->status = fail_no_memory(draft->error);
    return name ? name : permuted;
}

static void write_node(struct draft *draft, const struct node *node) {
    node_exporter *write = find_exporter(node->op);
    if (!write)
        draft_refuse(draft, "the operator %s", node->op->name);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            check_type(draft, &node->inputs[i]->type);
    for (size_t i = 0; i < node->output_count; i++)
        check_type(draft, &node->outputs[i]->type);
    draft->name = value_name(draft, node->outputs[0]);
    draft->recipe = node->rounding ? &node->outputs[0]->type : NULL;
    draft->recipe_is_written = false;
    if (write && draft->status == ASSAY_OK)
        draft->operands[node->outputs[0]->id] = write(draft, node);
    if (draft->status == ASSAY_OK &&
        !quantization_equal(draft->operands[node->outputs[0]->id].quantization, node->outputs[0]->type.quantization))
        draft_refuse(draft, "%s with a change of scale", node->op->name);
    if (draft->status != ASSAY_OK)
        error_name_node(draft->error, node);
}

static void write_inputs(struct draft *draft, const struct imported_model *model, const struct graph *graph) {
    int32_t *tensors = draft_allocate(draft, graph->inputs.count, sizeof *tensors);
    for (size_t i = 0; tensors && i < graph->inputs.count; i++) {
        const struct value *input = graph->inputs.items[i];
        draft->name = model->inputs.items[i]->name;
        check_type(draft, &input->type);
        if (draft->status != ASSAY_OK) {
            error_prefix(draft->error, "input '%s'", draft->name);
            return;
        }
        draft->operands[input->id] = draft_tensor(draft, operand_of_type(&input->type));
        tensors[i] = draft->operands[input->id].tensor;
    }
    draft->subgraph.inputs = (struct int32_vector){tensors, graph->inputs.count};
}

/* Each output needs a tensor of its own, to bear its name. */
static void write_outputs(struct draft *draft, const struct imported_model *model, const struct graph *graph) {
    int32_t *tensors = draft_allocate(draft, graph->outputs.count, sizeof *tensors);
    struct map taken = {0};
    for (size_t i = 0; tensors && i < graph->outputs.count; i++) {
        struct operand output = draft_value(draft, graph->outputs.items[i]);
        bool is_taken = output.data || (size_t)output.tensor < graph->inputs.count ||
                        map_get(&taken, &output.tensor, sizeof output.tensor);
        draft->name = model->outputs.items[i]->name;
        check_type(draft, &graph->outputs.items[i]->type);
        tensors[i] = is_taken ? draft_copy(draft, output, &output.shape).tensor : output.tensor;
        if (draft->status == ASSAY_OK && !map_put(&taken, draft->arena, &tensors[i], sizeof *tensors, tensors))
            draft->status = fail_no_memory(draft->error);
        if (draft->status != ASSAY_OK)
            return;
        draft->subgraph.tensors.items[tensors[i]].name = draft->name;
    }
    draft->subgraph.outputs = (struct int32_vector){tensors, graph->outputs.count};
}

static struct tflite_named_indices name_tensors(struct draft *draft, struct int32_vector tensors) {
    struct tflite_named_index *items = draft_allocate(draft, tensors.count, sizeof *items);
    for (size_t i = 0; items && i < tensors.count; i++)
        items[i] = (struct tflite_named_index){draft->subgraph.tensors.items[tensors.items[i]].name,
                                               (uint32_t)tensors.items[i]};
    return (struct tflite_named_indices){items, tensors.count, tensors.count};
}

static assay_status draft_model(struct draft *draft, const struct imported_model *model, const struct graph *graph) {
    if (!LIST_PUSH(draft->arena, &draft->model.buffers, (struct bytes){0}))
        return fail_no_memory(draft->error);
    if (graph->state.count > 0)
        draft_refuse(draft, "a model with state is written only as a TFLite or Circle file has it, unoptimised");
    draft->operands = draft_allocate(draft, graph->values.count, sizeof *draft->operands);
    write_inputs(draft, model, graph);
    for (size_t i = 0; draft->status == ASSAY_OK && i < graph->nodes.count; i++)
        write_node(draft, graph->nodes.items[i]);
    write_outputs(draft, model, graph);
    draft_finish(draft);

    struct tflite_signature signature = {.key = "serving_default",
                                         .inputs = name_tensors(draft, draft->subgraph.inputs),
                                         .outputs = name_tensors(draft, draft->subgraph.outputs)};
    TRY(draft->status);
    if (!LIST_PUSH(draft->arena, &draft->model.subgraphs, draft->subgraph) ||
        !LIST_PUSH(draft->arena, &draft->model.signatures, signature))
        return fail_no_memory(draft->error);
    return ASSAY_OK;
}

assay_status tflite_copy(const struct imported_model *model, const struct value_list *weights,
                         enum tflite_dialect dialect, struct arena *arena, struct bytes *file, assay_error *error) {
    struct tflite_model copy = *model->tflite;
    if (weights->count > 0)
        TRY(tflite_put_weights(&copy, model->tflite_subgraph, weights, arena, error));
    return tflite_serialize(&copy, dialect, arena, file, error);
}

assay_status tflite_export(const struct imported_model *model, const struct graph *graph, enum tflite_dialect dialect,
                           struct arena *arena, struct bytes *file, assay_error *error) {
    struct draft draft = {.arena = arena,
                          .error = error,
                          .model = {.dialect = dialect, .description = "Assay " ASSAY_VERSION},
                          .subgraph = {.name = "main"}};
    TRY(draft_model(&draft, model, graph));
    return tflite_serialize(&draft.model, dialect, arena, file, error);
}
