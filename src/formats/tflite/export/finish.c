/* The last touches to a draft, which need all of its operators. */
#include "formats/tflite/export/draft.h"
#include "formats/tflite/traits.h"

#include <string.h>

static void set_version(struct draft *draft, struct tflite_operator *op) {
    const struct tflite_tensor *result = &draft->subgraph.tensors.items[op->outputs.items[0]];
    size_t max_rank = tflite_traits(op->code)->max_rank;
    if (max_rank && result->shape.count > max_rank)
        draft_refuse(draft, "%s of rank %zu, for '%s'", tflite_operator_name(op), result->shape.count, result->name);
    op->version = tflite_lowest_version(&draft->subgraph, op);
}

struct tensor_use {
    size_t readers;
    struct tflite_operator *writer;
    int32_t new_index;
};

static void count_readers(struct tensor_use *uses, struct int32_vector tensors) {
    for (size_t i = 0; i < tensors.count; i++)
        uses[tensors.items[i]].readers++;
}

static bool fuse(struct tensor_use *uses, const struct tflite_operator *op) {
    struct tensor_use *input = &uses[op->inputs.items[0]];
    if (input->readers != 1 || !input->writer || !tflite_fuse_activation(input->writer, op))
        return false;
    input->new_index = -1;
    return true;
}

static void renumber(struct draft *draft, const struct tensor_use *uses, struct int32_vector *tensors) {
    int32_t *items = draft_allocate(draft, tensors->count, sizeof *items);
    for (size_t i = 0; items && i < tensors->count; i++)
        items[i] = uses[tensors->items[i]].new_index;
    tensors->items = items;
}

static void drop_fused_tensors(struct draft *draft, struct tensor_use *uses) {
    struct tflite_subgraph *subgraph = &draft->subgraph;
    size_t kept = 0;
    for (size_t i = 0; i < subgraph->tensors.count; i++) {
        if (uses[i].new_index < 0)
            continue;
        uses[i].new_index = (int32_t)kept;
        subgraph->tensors.items[kept++] = subgraph->tensors.items[i];
    }
    subgraph->tensors.count = kept;
    renumber(draft, uses, &subgraph->inputs);
    renumber(draft, uses, &subgraph->outputs);
    for (size_t i = 0; i < subgraph->operators.count; i++) {
        renumber(draft, uses, &subgraph->operators.items[i].inputs);
        renumber(draft, uses, &subgraph->operators.items[i].outputs);
    }
}

static void fuse_activations(struct draft *draft) {
    struct tflite_subgraph *subgraph = &draft->subgraph;
    struct tensor_use *uses = draft_allocate(draft, subgraph->tensors.count, sizeof *uses);
    if (!uses)
        return;
    struct tflite_operator *operators = subgraph->operators.items;
    count_readers(uses, subgraph->outputs);
    for (size_t i = 0; i < subgraph->operators.count; i++)
        count_readers(uses, operators[i].inputs);
    size_t kept = 0;
    for (size_t i = 0; i < subgraph->operators.count; i++) {
        if (fuse(uses, &operators[i]))
            continue;
        operators[kept] = operators[i];
        uses[operators[kept].outputs.items[0]].writer = &operators[kept];
        kept++;
    }
    subgraph->operators.count = kept;
    drop_fused_tensors(draft, uses);
}

/* `owners` maps each name to the tensor that has it. */
static void claim_name(struct draft *draft, struct map *owners, int32_t index) {
    struct tflite_tensor *tensor = &draft->subgraph.tensors.items[index], *owner;
    while (tensor->name && (owner = map_get(owners, tensor->name, strlen(tensor->name))) && owner != tensor)
        tensor->name = arena_format(draft->arena, "%s_%d", tensor->name, (int)index);
    if (!tensor->name || !map_put(owners, draft->arena, tensor->name, strlen(tensor->name), tensor))
        draft->status = fail_no_memory(draft->error);
}

static void make_names_unique(struct draft *draft) {
    const struct tflite_subgraph *subgraph = &draft->subgraph;
    struct map owners = {0};
    for (size_t i = 0; i < subgraph->inputs.count; i++)
        claim_name(draft, &owners, subgraph->inputs.items[i]);
    for (size_t i = 0; i < subgraph->outputs.count; i++)
        claim_name(draft, &owners, subgraph->outputs.items[i]);
    /* Backwards, so that of the tensors that one node became, its result keeps the name. */
    for (size_t i = subgraph->tensors.count; i > 0; i--)
        claim_name(draft, &owners, (int32_t)i - 1);
}

void draft_finish(struct draft *draft) {
    fuse_activations(draft);
    for (size_t i = 0; draft->status == ASSAY_OK && i < draft->subgraph.operators.count; i++)
        set_version(draft, &draft->subgraph.operators.items[i]);
    if (draft->status == ASSAY_OK)
        make_names_unique(draft);
}
