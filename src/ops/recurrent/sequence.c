#include "ops/recurrent/sequence.h"

#include "ops/quantized/rescale.h"
#include "ops/rounding.h"

assay_status check_sequence(const struct node *node, assay_error *error) {
    const assay_shape *x = input_shape(node, 0);
    if (x->rank != 2 && x->rank != 3)
        return FAIL(error, ASSAY_BAD_MODEL, "an input of shape %s is no sequence", shape_text(x).text);
    return ASSAY_OK;
}

struct sequence sequence_of(const struct node *node, bool time_major) {
    const assay_shape *x = input_shape(node, 0);
    if (x->rank == 2)
        return (struct sequence){(size_t)x->dims[0], 1, (size_t)x->dims[1], false};
    return (struct sequence){(size_t)x->dims[time_major], (size_t)x->dims[!time_major], (size_t)x->dims[2], time_major};
}

assay_status check_present(const struct node *node, input_set inputs, assay_error *error) {
    for (size_t i = 0; i < node->op->max_inputs; i++)
        if (input_set_has(inputs, i) && !node_input(node, i))
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is missing", i);
    return ASSAY_OK;
}

static assay_status check_shape(const struct node *node, size_t index, const assay_shape *shape, assay_error *error) {
    if (node_input(node, index) && !shape_equal(input_shape(node, index), shape))
        return FAIL(error, ASSAY_BAD_MODEL, "input %zu has shape %s, not %s", index,
                    shape_text(input_shape(node, index)).text, shape_text(shape).text);
    return ASSAY_OK;
}

assay_status check_matrix(const struct node *node, size_t index, size_t rows, size_t columns, assay_error *error) {
    if (node_input(node, index) && (input_shape(node, index)->rank != 2 || shape_count(input_shape(node, index)) == 0))
        return FAIL(error, ASSAY_BAD_MODEL, "input %zu has shape %s, but must be a matrix that is not empty", index,
                    shape_text(input_shape(node, index)).text);
    return check_shape(node, index, &(assay_shape){2, {(int64_t)rows, (int64_t)columns}}, error);
}

assay_status check_vector(const struct node *node, size_t index, size_t length, assay_error *error) {
    return check_shape(node, index, &(assay_shape){1, {(int64_t)length}}, error);
}

assay_status check_integer_inputs(const struct node *node, input_set inputs, assay_dtype dtype, assay_error *error) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || !input_set_has(inputs, i))
            continue;
        const struct type *type = &node->inputs[i]->type;
        if (type->dtype != dtype)
            return FAIL(error, ASSAY_UNSUPPORTED, "input %zu is %s, where the integer recipe takes %s", i,
                        assay_dtype_name(type->dtype), assay_dtype_name(dtype));
        if (dtype != ASSAY_INT32)
            TRY(check_scales(type, "an input", false, error));
    }
    return ASSAY_OK;
}

size_t matrix_size(const struct node *node, size_t index, int axis) {
    return input_shape(node, index)->rank == 2 ? (size_t)input_shape(node, index)->dims[axis] : 0;
}

assay_status infer_state_shape(const struct node *node, size_t index, size_t output, size_t batches, size_t width,
                               assay_error *error) {
    const assay_shape *state = input_shape(node, index);
    if ((double)shape_count(state) != (double)batches * (double)width)
        return FAIL(error, ASSAY_BAD_MODEL, "the state has shape %s, but must hold %zu rows of %zu",
                    shape_text(state).text, batches, width);
    if (output < node->output_count)
        *output_shape(node, output) = *state;
    return ASSAY_OK;
}

void set_sequence_shape(const struct node *node, size_t width) {
    assay_shape *y = output_shape(node, 0);
    *y = *input_shape(node, 0);
    y->dims[y->rank - 1] = (int64_t)width;
}

size_t step_scratch_bytes(size_t term_count, size_t estimate_count) {
    return terms_scratch_bytes(term_count) + estimate_count * sizeof(struct estimate);
}

struct estimate *step_estimates(const struct evaluation *evaluation, size_t term_count) {
    return (struct estimate *)((char *)evaluation->scratch + terms_scratch_bytes(term_count));
}

void load_row(const struct wide_tensor *tensor, size_t row, size_t width, struct estimate *to) {
    for (size_t i = 0; i < width; i++)
        to[i] = estimate_at(tensor, row * width + i);
}

void store_row(const struct evaluation *evaluation, size_t output, size_t row, size_t width,
               const struct estimate *from) {
    for (size_t i = 0; output < evaluation->node->output_count && i < width; i++)
        store_estimate(&evaluation->outputs[output], row * width + i, from[i]);
}

void add_term(struct terms *terms, struct estimate term) {
    terms->cells[terms->count].real = term.value;
    terms->bounds[terms->count++] = term.bound;
}

void add_element(struct terms *terms, const struct wide_tensor *tensor, size_t index) {
    if (tensor->cells)
        add_term(terms, estimate_at(tensor, index));
}

void add_products(struct terms *terms, const struct wide_tensor *weights, size_t row, const struct estimate *vector,
                  size_t length) {
    for (size_t i = 0; i < length; i++)
        add_term(terms, step_product(terms, estimate_at(weights, row * length + i), vector[i]));
}

struct estimate take_sum(struct terms *terms) {
    struct estimate sum = terms_sum(terms);
    terms->count = 0;
    return sum;
}

struct estimate step_product(const struct terms *terms, struct estimate a, struct estimate b) {
    if (!terms->bounded)
        return (struct estimate){a.value * b.value, 0};
    struct estimate product = estimate_product(a, b);
    product.bound += rounding_error(terms->dtype, 1, fabs(product.value));
    return product;
}

struct estimate step_complement(const struct terms *terms, struct estimate gate) {
    return (struct estimate){1 - gate.value, gate.bound + rounding_error(terms->dtype, 1, 1)};
}

struct estimate step_activate(const struct terms *terms, const struct unary_attrs *activation, struct estimate x) {
    union cell cell = {.real = x.value};
    struct wide_tensor one = {
        .type.dtype = terms->dtype, .count = 1, .cells = &cell, .bounds = terms->bounded ? &x.bound : NULL};
    unary_apply(activation, &one);
    return (struct estimate){cell.real, x.bound};
}

int64_t integer_row_product(const struct wide_tensor *weights, size_t row, const union cell *vector, size_t length,
                            int64_t zero_point) {
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += (uint64_t)(weights->cells[row * length + i].integer * (vector[i].integer - zero_point));
    return (int32_t)(uint32_t)sum;
}
