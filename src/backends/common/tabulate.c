#include "backends/common/tabulate.h"

#include "graph/evaluate.h"

enum { MOST_ARGUMENTS = 2 };

/* The rank stays, so that an axis among the attributes does too. */
static struct value as_row(const struct value *value, int rank, size_t length) {
    struct value row = {.type = value->type};
    row.type.shape.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        row.type.shape.dims[axis] = axis == rank - 1 ? (int64_t)length : 1;
    return row;
}

static void spell_arguments(void *codes, size_t code_size, size_t entries, int shift) {
    for (size_t i = 0; i < entries; i++)
        if (code_size == 1)
            ((uint8_t *)codes)[i] = (uint8_t)(i >> shift);
        else
            ((uint16_t *)codes)[i] = (uint16_t)i;
}

struct place tabulate_node(struct lowering *lowering, size_t first, size_t count) {
    const struct node *node = lowering->node;
    size_t code_size = assay_dtype_size(node->inputs[first]->type.dtype), entries = (size_t)1 << 8 * code_size * count;
    int rank = node->outputs[0]->type.shape.rank ? node->outputs[0]->type.shape.rank : 1;
    struct value a = as_row(node->inputs[first], rank, entries), y = as_row(node->outputs[0], rank, entries);
    struct value b = as_row(node->inputs[first + count - 1], rank, entries);
    struct node every_code = *node;
    every_code.inputs = (struct value *[]){&a, &b};
    every_code.input_count = count;
    every_code.outputs = (struct value *[]){&y};

    struct arena brief = {.allocator = lowering->arena->allocator};
    void *table = arena_data(lowering->arena, type_bytes(&y.type)), *arguments[MOST_ARGUMENTS] = {NULL};
    void *workspace = arena_data(&brief, evaluation_workspace_bytes(&every_code, 1));
    lowering->out_of_memory |= !table || !workspace;
    for (size_t i = 0; i < count; i++) {
        arguments[i] = arena_data(&brief, entries * code_size);
        lowering->out_of_memory |= !arguments[i];
        if (arguments[i])
            spell_arguments(arguments[i], code_size, entries, i + 1 < count ? 8 : 0);
    }
    bool is_filled = !lowering->out_of_memory &&
                     evaluate_node(&every_code, arguments, (void *[]){table}, workspace, NULL, NULL) == ASSAY_OK;
    arena_release(&brief);
    return is_filled ? place_of_table(table, type_bytes(&y.type)) : (struct place){.space = SPACE_NONE};
}
