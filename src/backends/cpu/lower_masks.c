/* Comparisons, logic and selection. */
#include "backends/cpu/lower.h"

/* A row of a few elements costs the kernel as much as a whole batch, and more than it does the reference. */
enum { BATCH_ELEMENTS = 32, SHORTEST_ROW = 4 };

static bool launch_mask(struct lowering *lowering, enum mask_operation operation, const assay_shape *shapes[3],
                        const struct place operands[3]) {
    const assay_shape *y = output_shape(lowering->node, 0);
    struct mask_params params = {.operation = operation};
    int64_t strides[3][ASSAY_MAX_RANK] = {0};
    for (int k = 0; k < 3 && shapes[k]; k++)
        shape_broadcast_strides(shapes[k], y, strides[k]);
    for (int i = 0; i < y->rank; i++)
        nest_add(&params.rows.nest, (size_t)y->dims[i], strides[0][i], strides[1][i], strides[2][i]);
    size_t tasks = divide_rows(lowering, &params.rows, BATCH_ELEMENTS, BATCH_ELEMENTS / 2, SIZE_MAX);
    if (params.rows.count > BATCH_ELEMENTS && params.rows.nest.extents[params.rows.nest.depth - 1] < SHORTEST_ROW)
        return false;
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->mask, params, tasks, lowering_output(lowering, 0),
                                     operands[0], operands[1], operands[2]));
    return true;
}

static bool launch_on_inputs(struct lowering *lowering, enum mask_operation operation) {
    const assay_shape *shapes[3] = {NULL};
    struct place operands[3];
    for (size_t k = 0; k < COUNT_OF(operands); k++) {
        shapes[k] = node_input(lowering->node, k) ? input_shape(lowering->node, k) : NULL;
        operands[k] = lowering_input(lowering, k);
    }
    return launch_mask(lowering, operation, shapes, operands);
}

bool lower_select(struct lowering *lowering) {
    lowering->step->kernel = "select";
    return assay_dtype_size(lowering->node->outputs[0]->type.dtype) == sizeof(float) &&
           launch_on_inputs(lowering, MASK_SELECT);
}

bool lower_predicate(struct lowering *lowering) {
    static const struct {
        enum binary_kind kind;
        assay_dtype dtype;
        enum mask_operation operation;
    } PREDICATES[] = {
        {BINARY_EQUAL, ASSAY_FLOAT32, MASK_EQUAL},
        {BINARY_LESS, ASSAY_FLOAT32, MASK_LESS},
        {BINARY_LESS_EQUAL, ASSAY_FLOAT32, MASK_LESS_EQUAL},
        {BINARY_AND, ASSAY_BOOL, MASK_AND},
        {BINARY_OR, ASSAY_BOOL, MASK_OR},
        {BINARY_XOR, ASSAY_BOOL, MASK_XOR},
    };
    enum binary_kind kind = ((const struct binary_attrs *)lowering->node->attrs)->kind;
    lowering->step->kernel = binary_name(kind);
    for (size_t i = 0; i < COUNT_OF(PREDICATES); i++)
        if (PREDICATES[i].kind == kind && PREDICATES[i].dtype == lowering->node->inputs[0]->type.dtype)
            return launch_on_inputs(lowering, PREDICATES[i].operation);
    return false;
}

bool lower_negation(struct lowering *lowering) {
    static const uint8_t TRUE = 1;
    static const assay_shape SCALAR = {0};
    const struct node *node = lowering->node;
    lowering->step->kernel = unary_name(UNARY_NOT);
    return ((const struct unary_attrs *)node->attrs)->kind == UNARY_NOT && node->inputs[0]->type.dtype == ASSAY_BOOL &&
           launch_mask(lowering, MASK_XOR, (const assay_shape *[]){input_shape(node, 0), &SCALAR, NULL},
                       (struct place[]){lowering_input(lowering, 0), place_of_table(&TRUE, sizeof TRUE), NO_OPERAND});
}
