#include "ops/product.h"

#include "base/arithmetic.h"
#include "ops/quantized/linear.h"
#include "ops/rounding.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <math.h>

/* A task gathers each row once for this many columns. */
enum { COLUMNS_PER_TASK = 32 };

struct factor {
    union cell *values;
    union cell *bounds; /* NULL if the values are exact */
    double repetition;
    struct linear_channel channel; /* of a column of a quantised product */
};

struct product_job {
    const struct evaluation *evaluation;
    const struct product *product;
};

size_t product_scratch_bytes(size_t depth) {
    return 2 * depth * (COLUMNS_PER_TASK + 1) * sizeof(union cell) + term_repetition_scratch_bytes(depth);
}

static int64_t integer_dot(const struct factor *a, const struct factor *b, size_t depth, int64_t bias) {
    uint64_t total = (uint64_t)bias;
    for (size_t k = 0; k < depth; k++)
        total += (uint64_t)a->values[k].integer * (uint64_t)b->values[k].integer;
    return (int64_t)total;
}

static struct sum_profile real_dot(const struct factor *a, const struct factor *b, size_t depth, double bias) {
    /* Several sums side by side, since each addition to one must wait for the last. */
    enum { SUMS = 8 };
    double totals[SUMS] = {0}, magnitudes[SUMS] = {0}, total = bias, magnitude = fabs(bias);
    size_t k = 0;
    for (; k + SUMS <= depth; k += SUMS) {
#pragma GCC unroll 8
        for (size_t i = 0; i < SUMS; i++) {
            double term = a->values[k + i].real * b->values[k + i].real;
            totals[i] += term;
            magnitudes[i] += fabs(term);
        }
    }
    for (; k < depth; k++) {
        double term = a->values[k].real * b->values[k].real;
        total += term;
        magnitude += fabs(term);
    }
    for (size_t i = 0; i < SUMS && depth >= SUMS; i++) {
        total += totals[i];
        magnitude += magnitudes[i];
    }
    /* Two products are equal, bar coincidence, only where both of their factors are. */
    return (struct sum_profile){total, magnitude, depth, fmin(a->repetition, b->repetition)};
}

static double carried_error(const struct factor *a, const struct factor *b, size_t depth) {
    double error = 0;
    for (size_t k = 0; k < depth && (a->bounds || b->bounds); k++) {
        double from_a = a->bounds ? a->bounds[k].real : 0, from_b = b->bounds ? b->bounds[k].real : 0;
        error += fabs(a->values[k].real) * from_b + (fabs(b->values[k].real) + from_b) * from_a;
    }
    return error;
}

static void write_result(const struct evaluation *evaluation, const struct factor *row, const struct factor *column,
                         size_t depth, size_t channel, size_t offset) {
    const struct wide_tensor *bias = &evaluation->inputs[LINEAR_BIAS];
    struct wide_tensor *result = &evaluation->outputs[0];
    union cell start = bias->cells ? bias->cells[channel] : (union cell){.integer = 0};
    if (evaluation->node->rounding) {
        result->cells[offset].integer =
            quantized_dot(&column->channel, row->values, column->values, depth, start.integer);
        return;
    }
    if (!dtype_is_float(result->type.dtype)) {
        result->cells[offset].integer = integer_dot(row, column, depth, start.integer);
        return;
    }
    struct sum_profile sum = real_dot(row, column, depth, start.real);
    result->cells[offset].real = sum.total;
    if (result->bounds)
        result->bounds[offset] =
            summation_error(result->type.dtype, &sum) + carried_error(row, column, depth) + bound_at(bias, channel);
}

static struct factor take_factor(union cell **scratch, size_t depth, const struct wide_tensor *source) {
    struct factor factor = {.values = *scratch, .bounds = source->bounds ? *scratch + depth : NULL};
    *scratch += 2 * depth;
    return factor;
}

static void centre(const struct factor *factor, size_t depth, const struct wide_tensor *zero_points, size_t index) {
    for (size_t k = 0; zero_points->cells && k < depth; k++)
        factor->values[k].integer -= zero_points->cells[index % zero_points->count].integer;
}

static void product_task(void *context, size_t task, size_t thread) {
    const struct evaluation *evaluation = ((const struct product_job *)context)->evaluation;
    const struct product *product = ((const struct product_job *)context)->product;
    const struct wide_tensor *x = &evaluation->inputs[LINEAR_X], *weights = &evaluation->inputs[LINEAR_WEIGHTS];
    if (pool_is_stopped(evaluation->pool))
        return;
    size_t depth = product->depth, blocks = divide_up(product->columns, COLUMNS_PER_TASK);
    size_t batch = task / blocks, first = task % blocks * COLUMNS_PER_TASK;
    size_t count = min_size(COLUMNS_PER_TASK, product->columns - first);

    union cell *scratch = (union cell *)((char *)evaluation->scratch + thread * evaluation->scratch_stride);
    struct factor row = take_factor(&scratch, depth, x), columns[COLUMNS_PER_TASK];
    for (size_t j = 0; j < count; j++)
        columns[j] = take_factor(&scratch, depth, weights);

    size_t channel = batch % product->bias_groups * product->columns;
    bool columns_repeat = false;
    for (size_t j = 0; j < count; j++) {
        if (evaluation->node->rounding)
            columns[j].channel = linear_channel(evaluation->node, channel + first + j);
        product->gather_column(product->context, batch, first + j, weights->cells, columns[j].values);
        if (product->zero_points)
            centre(&columns[j], depth, &product->zero_points->of_columns, batch * product->columns + first + j);
        if (columns[j].bounds)
            product->gather_column(product->context, batch, first + j, (union cell *)weights->bounds,
                                   columns[j].bounds);
        if (evaluation->outputs[0].bounds)
            columns[j].repetition = term_repetition(columns[j].values, depth, scratch);
        columns_repeat |= repetition_matters(columns[j].repetition);
    }
    for (size_t i = 0; i < product->rows && !pool_is_stopped(evaluation->pool); i++) {
        product->gather_row(product->context, batch, i, x->cells, row.values);
        if (product->zero_points)
            centre(&row, depth, &product->zero_points->of_rows, batch * product->rows + i);
        if (row.bounds)
            product->gather_row(product->context, batch, i, (union cell *)x->bounds, row.bounds);
        row.repetition = columns_repeat ? term_repetition(row.values, depth, scratch) : 0;
        size_t offset = product->locate_row(product->context, batch, i);
        for (size_t j = first; j < first + count; j++)
            write_result(evaluation, &row, &columns[j - first], depth, channel + j,
                         offset + j * product->column_stride);
    }
}

void product_evaluate(const struct evaluation *evaluation, const struct product *product) {
    struct product_job job = {evaluation, product};
    pool_run(evaluation->pool, product_task, &job, product->batches * divide_up(product->columns, COLUMNS_PER_TASK));
}

void product_finish(const struct evaluation *evaluation, const struct unary_attrs *activation) {
    const struct wide_tensor *residual = &evaluation->inputs[LINEAR_RESIDUAL];
    struct wide_tensor *result = &evaluation->outputs[0];
    for (size_t i = 0; residual->cells && i < result->count; i++) {
        double sum = result->cells[i].real, addend = residual->cells[i].real;
        result->cells[i].real = sum + addend;
        if (result->bounds)
            result->bounds[i] +=
                bound_at(residual, i) + rounding_error(result->type.dtype, 2, fabs(sum) + fabs(addend));
    }
    if (activation->kind != UNARY_IDENTITY && !evaluation->node->rounding)
        unary_apply(activation, result);
}

assay_status product_check_addends(const struct node *node, int64_t channels, assay_error *error) {
    const struct value *bias = node_input(node, LINEAR_BIAS), *residual = node_input(node, LINEAR_RESIDUAL);
    if (bias && (bias->type.shape.rank != 1 || bias->type.shape.dims[0] != channels))
        return FAIL(error, ASSAY_BAD_MODEL, "a bias of shape %s does not suit %" PRId64 " output channels",
                    shape_text(&bias->type.shape).text, channels);
    const struct quantization *scales = node->rounding ? node->inputs[LINEAR_WEIGHTS]->type.quantization : NULL;
    if (scales && scales->count != 1 && scales->count != (size_t)channels)
        return FAIL(error, ASSAY_BAD_MODEL, "the weights have %zu scales for %" PRId64 " output channels",
                    scales->count, channels);
    if (residual && !dtype_is_float(residual->type.dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "a residual must hold floats");
    if (residual && !shape_equal(&residual->type.shape, output_shape(node, 0)))
        return FAIL(error, ASSAY_BAD_MODEL, "a residual of shape %s does not suit a result of shape %s",
                    shape_text(&residual->type.shape).text, shape_text(output_shape(node, 0)).text);
    return ASSAY_OK;
}
