/* Determinants, by Gaussian elimination with partial pivoting. */
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/special.h"
#include "ops/terms.h"

static assay_status determinant_shapes(const struct node *node, assay_error *error) {
    assay_shape shape = *input_shape(node, 0);
    if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2])
        return FAIL(error, ASSAY_BAD_MODEL, "shape %s does not end in a square", shape_text(&shape).text);
    shape.rank -= 2;
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static size_t side_of(const struct node *node) {
    return split_at_axis(input_shape(node, 0), -1).length;
}

static size_t determinant_scratch_bytes(const struct node *node) {
    return side_of(node) * side_of(node) * sizeof(double);
}

/* Brings the row with the largest entry in the column up to the diagonal, and says whether that took a swap. */
static bool raise_pivot(double *matrix, size_t side, size_t column) {
    size_t best = column;
    for (size_t row = column + 1; row < side; row++)
        if (fabs(matrix[row * side + column]) > fabs(matrix[best * side + column]) ||
            isnan(matrix[row * side + column]))
            best = row;
    for (size_t i = column; i < side; i++) {
        double raised = matrix[best * side + i];
        matrix[best * side + i] = matrix[column * side + i];
        matrix[column * side + i] = raised;
    }
    return best != column;
}

static double eliminate(double *matrix, size_t side, struct thread_pool *pool) {
    double product = 1;
    for (size_t column = 0; column < side && !pool_is_stopped(pool); column++) {
        product *= raise_pivot(matrix, side, column) ? -1 : 1;
        const double *pivots = matrix + column * side;
        product *= pivots[column];
        for (size_t row = column + 1; row < side && pivots[column] != 0; row++) {
            double factor = matrix[row * side + column] / pivots[column];
            for (size_t i = column + 1; i < side; i++)
                matrix[row * side + i] -= factor * pivots[i];
        }
    }
    return product;
}

/* Elimination is exact for a matrix whose rows are a little off, and a determinant is at most the product of the rows'
 * lengths (Hadamard). */
static double determinant_bound(const struct wide_tensor *x, size_t first, size_t side) {
    struct estimate volume = {1, 0};
    for (size_t row = 0; row < side; row++) {
        struct estimate length = {0, 0};
        for (size_t at = first + row * side; at < first + (row + 1) * side; at++)
            length = (struct estimate){hypot(length.value, x->cells[at].real), hypot(length.bound, bound_at(x, at))};
        length.bound += rounding_error(x->type.dtype, 4, length.value);
        volume = estimate_product(volume, length);
    }
    return volume.bound + rounding_error(x->type.dtype, 1, volume.value);
}

static assay_status determinant_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    size_t side = side_of(evaluation->node), area = side * side;
    double *matrix = evaluation->scratch;
    for (size_t at = 0; at < y->count; at++) {
        for (size_t i = 0; i < area; i++)
            matrix[i] = x->cells[at * area + i].real;
        double bound = y->bounds ? determinant_bound(x, at * area, side) : 0;
        store_estimate(y, at, (struct estimate){eliminate(matrix, side, evaluation->pool), bound});
    }
    return ASSAY_OK;
}

static double determinant_flops(const struct node *node) {
    return 2.0 / 3 * (double)shape_count(input_shape(node, 0)) * (double)side_of(node);
}

const struct op op_determinant = {
    .name = "determinant",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer_types = infer_common_float_type,
    .infer_shapes = determinant_shapes,
    .reference = determinant_reference,
    .scratch_bytes = determinant_scratch_bytes,
    .flops = determinant_flops,
};
