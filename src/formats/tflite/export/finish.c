/* The last touches to a draft, which need all of its operators. */
#include "base/arithmetic.h"
#include "formats/tflite/export/draft.h"

#include <string.h>

enum { NO_SLOT = -1 };

/* A version tells an older runtime that it cannot run an operator, so each gets the lowest that covers what it uses. */
static const struct operator_traits {
    enum tflite_code code;
    int activation_slot;
    size_t max_rank;                         /* that TFLite's kernel takes; 0 for any */
    int32_t past_rank_4, int8, int64, bools; /* the versions that brought these; 0 for the first */
} TRAITS[] = {
    {TFLITE_ADD, 0, 6, 0, 0, 4, 0},
    {TFLITE_SUB, 0, 6, 3, 0, 4, 0},
    {TFLITE_MUL, 0, 6, 0, 0, 5, 0},
    {TFLITE_DIV, 0, 5, 2, 0, 0, 0},
    {TFLITE_CONV_2D, 3, 0, 0, 0, 0, 0},
    {TFLITE_DEPTHWISE_CONV_2D, 4, 0, 0, 0, 0, 0},
    {TFLITE_TRANSPOSE_CONV, 3, 0, 0, 0, 0, 0},
    {TFLITE_FULLY_CONNECTED, 0, 0, 0, 0, 0, 0},
    {TFLITE_AVERAGE_POOL_2D, 5, 0, 0, 0, 0, 0},
    {TFLITE_MAX_POOL_2D, 5, 0, 0, 0, 0, 0},
    {TFLITE_BATCH_MATMUL, NO_SLOT, 5, 0, 0, 0, 0},
    {TFLITE_MAXIMUM, NO_SLOT, 5, 3, 0, 0, 0},
    {TFLITE_MINIMUM, NO_SLOT, 5, 3, 0, 0, 0},
    {TFLITE_PRELU, NO_SLOT, 4, 0, 0, 0, 0},
    {TFLITE_TRANSPOSE, NO_SLOT, 6, 4, 2, 0, 3},
    {TFLITE_SLICE, NO_SLOT, 5, 5, 2, 0, 0},
    {TFLITE_STRIDED_SLICE, NO_SLOT, 5, 4, 2, 0, 3},
    {TFLITE_PAD, NO_SLOT, 5, 4, 2, 0, 0},
    {TFLITE_PADV2, NO_SLOT, 5, 4, 2, 0, 0},
    {TFLITE_MIRROR_PAD, NO_SLOT, 0, 0, 2, 0, 0},
    {TFLITE_CONCATENATION, NO_SLOT, 0, 0, 2, 0, 0},
    {TFLITE_GATHER, NO_SLOT, 0, 0, 2, 0, 3},
    {TFLITE_DEPTH_TO_SPACE, NO_SLOT, 0, 0, 2, 0, 0},
    {TFLITE_SPACE_TO_DEPTH, NO_SLOT, 0, 0, 2, 0, 0},
    {TFLITE_ARG_MAX, NO_SLOT, 0, 0, 2, 0, 0},
    {TFLITE_ARG_MIN, NO_SLOT, 0, 0, 2, 0, 0},
    {TFLITE_SELECT_V2, NO_SLOT, 5, 0, 0, 0, 0},
    {TFLITE_RESHAPE, NO_SLOT, 8, 0, 0, 0, 0},
    {TFLITE_BROADCAST_TO, NO_SLOT, 8, 0, 3, 0, 0},
};

static struct operator_traits traits_of(int32_t code) {
    for (size_t i = 0; i < COUNT_OF(TRAITS); i++)
        if ((int32_t)TRAITS[i].code == code)
            return TRAITS[i];
    return (struct operator_traits){.activation_slot = NO_SLOT};
}

static const struct tflite_tensor *input_tensor(const struct draft *draft, const struct tflite_operator *op, size_t i) {
    return &draft->subgraph.tensors.items[op->inputs.items[i]];
}

static int32_t version_for_options(const struct draft *draft, const struct tflite_operator *op) {
    const struct tflite_option *options = op->options;
    switch (op->code) {
    case TFLITE_CONV_2D: /* groups */
        return input_tensor(draft, op, 0)->shape.items[3] != input_tensor(draft, op, 1)->shape.items[3] ? 6 : 1;
    case TFLITE_DEPTHWISE_CONV_2D: /* dilation */
        return options[5].integer > 1 || options[6].integer > 1 ? 2 : 1;
    case TFLITE_TRANSPOSE_CONV: /* a fused activation, and a bias */
        return options[3].integer ? 4 : 3;
    case TFLITE_FULLY_CONNECTED: /* the input's rank is kept */
        return options[2].integer ? 5 : 1;
    case TFLITE_RESIZE_BILINEAR: /* half-pixel centres */
        return options[3].integer ? 3 : 1;
    case TFLITE_RESIZE_NEAREST_NEIGHBOR: /* aligned corners or half-pixel centres */
        return options[0].integer || options[1].integer ? 3 : 1;
    default:
        return op->code == TFLITE_BROADCAST_TO ? 2 : 1; /* whose first version was withdrawn */
    }
}

static void set_version(struct draft *draft, struct tflite_operator *op) {
    struct operator_traits traits = traits_of(op->code);
    const struct tflite_tensor *result = &draft->subgraph.tensors.items[op->outputs.items[0]];
    if (traits.max_rank && result->shape.count > traits.max_rank)
        draft_refuse(draft, "%s of rank %zu, for '%s'", tflite_operator_name(op), result->shape.count, result->name);
    assay_dtype dtype = tflite_dtype(input_tensor(draft, op, 0)->type);
    int64_t version = max_int(version_for_options(draft, op), result->shape.count > 4 ? traits.past_rank_4 : 0);
    version = max_int(version, dtype == ASSAY_INT8 ? traits.int8 : 0);
    version = max_int(version, dtype == ASSAY_INT64 ? traits.int64 : 0);
    op->version = (int32_t)max_int(version, dtype == ASSAY_BOOL ? traits.bools : 0);
}

/* As an option; 0 for an operator that cannot be fused. */
static int64_t fused_activation(int32_t code) {
    static const int32_t FUSIBLE[] = {TFLITE_RELU, TFLITE_RELU_N1_TO_1, TFLITE_RELU6};
    for (size_t i = 0; i < COUNT_OF(FUSIBLE); i++)
        if (FUSIBLE[i] == code)
            return (int64_t)i + 1;
    return 0;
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
    if (!fused_activation(op->code) || input->readers != 1 || !input->writer)
        return false;
    int slot = traits_of(input->writer->code).activation_slot;
    if (slot == NO_SLOT || input->writer->options[slot].integer != 0)
        return false;
    input->writer->options[slot] = (struct tflite_option){.present = true, .integer = fused_activation(op->code)};
    input->writer->outputs = op->outputs;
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
