#include "backends/cpu/lower.h"

#include <math.h>

/* A transcendental function costs about this many instructions a vector. */
enum { FUNCTION_COST = 16 };

static size_t cost_of(const struct function *function) {
    return function->kind > FUNCTION_HARD_SWISH ? FUNCTION_COST : 2;
}

/* The shapes are those of y, a and b. Without `row_strides` all three are dense. */
static struct loop_nest nest_of(const assay_shape *const shapes[3], const size_t *row_strides) {
    const assay_shape *y = shapes[0];
    int64_t strides[3][ASSAY_MAX_RANK];
    for (size_t i = 0; i < COUNT_OF(strides); i++) {
        shape_broadcast_strides(shapes[i], y, strides[i]);
        if (row_strides && shapes[i]->rank > 0)
            spread_rows(y->rank, strides[i], (size_t)shapes[i]->dims[shapes[i]->rank - 1], row_strides[i]);
    }
    struct loop_nest nest = {0};
    for (int i = 0; i < y->rank; i++)
        nest_add(&nest, (size_t)y->dims[i], strides[0][i], strides[1][i], strides[2][i]);
    return nest;
}

struct loop_nest broadcast_nest(const assay_shape *y, const assay_shape *a, const assay_shape *b) {
    return nest_of((const assay_shape *[]){y, a, b}, NULL);
}

/* The loops of a node whose result comes from its first input and input `second`. */
static struct loop_nest strided_nest(struct lowering *lowering, size_t second) {
    const struct node *node = lowering->node;
    return nest_of((const assay_shape *[]){output_shape(node, 0), input_shape(node, 0), input_shape(node, second)},
                   (size_t[]){lowering_output_stride(lowering, 0), lowering_input_stride(lowering, 0),
                              lowering_input_stride(lowering, second)});
}

/* The node's result is the function of its first input. */
static void launch_function(struct lowering *lowering, struct function function) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct place y = lowering_output(lowering, 0), x = lowering_input(lowering, 0);
    struct loop_nest nest = strided_nest(lowering, 0);
    lowering->step->overwritable = INPUT(0);
    if (nest.depth > 1) { /* rows that lie apart, which the binary kernel can walk: max(x, x) is x */
        launch_binary(lowering, (struct binary_params){{.nest = nest}, COMBINE_MAX, function},
                      (struct place[]){y, x, x, NO_OPERAND, NO_OPERAND});
        return;
    }
    struct unary_params params = {.count = shape_count(output_shape(lowering->node, 0)), .function = function};
    size_t vectors = divide_up(params.count, kernels->lanes);
    params.per_task = items_per_task(lowering, vectors, cost_of(&function)) * kernels->lanes;
    lowering_launch(lowering, LAUNCH(kernels->unary, params, divide_up(params.count, params.per_task), y, x));
}

bool lower_unary(struct lowering *lowering) {
    const struct unary_attrs *attrs = lowering->node->attrs;
    struct function function;
    if (!find_function(attrs, &function))
        return false;
    lowering->step->kernel = unary_name(attrs->kind);
    launch_function(lowering, function);
    return true;
}

size_t divide_rows(const struct lowering *lowering, struct row_division *rows, size_t lanes, size_t vector_cost,
                   size_t most_elements) {
    nest_deepen(&rows->nest);
    size_t length = rows->nest.extents[rows->nest.depth - 1], vectors = divide_up(length, lanes);
    rows->count = nest_iterations(&rows->nest, rows->nest.depth - 1);
    size_t task_vectors = min_size(items_per_task(lowering, rows->count * vectors, vector_cost), most_elements / lanes);
    rows->per_task = max_size(task_vectors / vectors, 1);
    rows->piece_length = min_size(task_vectors, vectors) * lanes;
    rows->row_pieces = divide_up(length, rows->piece_length);
    return divide_up(rows->count, rows->per_task) * rows->row_pieces;
}

void launch_binary(struct lowering *lowering, struct binary_params params, const struct place operands[5]) {
    /* An activation other than a clamp goes over a task's result again, which should still be in the cache. */
    enum { CACHED_FLOATS = 8192 };
    const struct cpu_kernels *kernels = kernels_of(lowering);
    size_t tasks = divide_rows(lowering, &params.rows, kernels->lanes, cost_of(&params.activation),
                               params.activation.kind > FUNCTION_CLIP ? CACHED_FLOATS : SIZE_MAX);
    lowering_launch(lowering, LAUNCH(kernels->binary, params, tasks, operands[0], operands[1], operands[2], operands[3],
                                     operands[4]));
}

/* 0 unless the node raises to one constant power. */
static double constant_exponent(const struct node *node) {
    const struct value *exponent = node->inputs[1];
    bool is_constant = exponent->data && shape_count(&exponent->type.shape) == 1;
    return ((const struct binary_attrs *)node->attrs)->kind == BINARY_POW && is_constant ? constant_real(exponent, 0)
                                                                                         : 0;
}

static bool squares(const struct node *node) {
    return constant_exponent(node) == 2;
}

static bool lower_power(struct lowering *lowering) {
    enum { LARGEST_EXPONENT = 32 }; /* which multiplies the logarithm's rounding */
    double exponent = constant_exponent(lowering->node);
    if (exponent == 0 || !(fabs(exponent) <= LARGEST_EXPONENT) || (float)exponent != exponent ||
        ((const struct binary_attrs *)lowering->node->attrs)->activation.kind != UNARY_IDENTITY)
        return false;
    float sign = (int32_t)exponent != exponent ? NAN : (int32_t)exponent % 2 ? -1.0F : 1.0F;
    lowering->step->kernel = binary_name(BINARY_POW);
    launch_function(lowering, (struct function){FUNCTION_POWER, (float)exponent, sign});
    return true;
}

bool lower_binary(struct lowering *lowering) {
    static const enum combiner COMBINERS[] = {
        [BINARY_ADD] = COMBINE_ADD,     [BINARY_SUB] = COMBINE_SUB,
        [BINARY_MUL] = COMBINE_MUL,     [BINARY_DIV] = COMBINE_DIV,
        [BINARY_MAX] = COMBINE_MAX,     [BINARY_MIN] = COMBINE_MIN,
        [BINARY_PRELU] = COMBINE_PRELU, [BINARY_SQUARED_DIFFERENCE] = COMBINE_SQUARED_DIFFERENCE};
    const struct node *node = lowering->node;
    const struct binary_attrs *attrs = node->attrs;
    size_t second = squares(node) ? 0 : 1;
    enum binary_kind kind = squares(node) ? BINARY_MUL : attrs->kind;
    struct binary_params params = {0};
    if (kind == BINARY_POW)
        return lower_power(lowering);
    if ((kind > BINARY_PRELU && kind != BINARY_SQUARED_DIFFERENCE) ||
        !find_function(&attrs->activation, &params.activation))
        return false;
    params.combiner = COMBINERS[kind];

    const assay_shape *shape = output_shape(node, 0);
    params.rows.nest = strided_nest(lowering, second);
    lowering->step->kernel = binary_name(attrs->kind);
    for (size_t i = 0; i <= second; i++)
        if (shape_count(input_shape(node, i)) == shape_count(shape))
            lowering->step->overwritable |= INPUT(i);
    launch_binary(lowering, params,
                  (struct place[]){lowering_output(lowering, 0), lowering_input(lowering, 0),
                                   lowering_input(lowering, second), NO_OPERAND, NO_OPERAND});
    return true;
}
