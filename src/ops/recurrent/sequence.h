/* What the recurrent cells share: walking a sequence, checking operands, and arithmetic on one step's vectors. */
#ifndef OPS_RECURRENT_SEQUENCE_H
#define OPS_RECURRENT_SEQUENCE_H

#include "ops/recurrent.h"
#include "ops/rules.h"
#include "ops/terms.h"

struct sequence {
    size_t batches, steps, features;
    bool time_major;
};

MUST_USE assay_status check_sequence(const struct node *node, assay_error *error);
/* Of input 0, which check_sequence has accepted. */
struct sequence sequence_of(const struct node *node, bool time_major);

/* The row of x, and of the first output, that belongs to this step. */
static inline size_t sequence_row(const struct sequence *sequence, size_t batch, size_t step) {
    return sequence->time_major ? step * sequence->batches + batch : batch * sequence->steps + step;
}

/* For the inputs past the operator's min_inputs that it needs all the same. */
MUST_USE assay_status check_present(const struct node *node, input_set inputs, assay_error *error);
/* The next three accept an input that is left out. */
MUST_USE assay_status check_matrix(const struct node *node, size_t index, size_t rows, size_t columns,
                                   assay_error *error);
MUST_USE assay_status check_vector(const struct node *node, size_t index, size_t length, assay_error *error);
/* That these inputs have that dtype and, unless they are int32 biases, one valid scale. */
MUST_USE assay_status check_integer_inputs(const struct node *node, input_set inputs, assay_dtype dtype,
                                           assay_error *error);
/* The size of an axis of an input that should be a matrix; 0 if it is none, which check_matrix will then report. */
size_t matrix_size(const struct node *node, size_t index, int axis);
/* Checks that input `index` holds a row of `width` for each batch, and gives its shape to output `output`. */
MUST_USE assay_status infer_state_shape(const struct node *node, size_t index, size_t output, size_t batches,
                                        size_t width, assay_error *error);
/* The first output is like x, with rows of `width`. */
void set_sequence_shape(const struct node *node, size_t width);

/* ---- Floats ---- */

/* Scratch memory for a sum of up to `term_count` terms at a time, and for `estimate_count` estimates. */
size_t step_scratch_bytes(size_t term_count, size_t estimate_count);
struct estimate *step_estimates(const struct evaluation *evaluation, size_t term_count);

void load_row(const struct wide_tensor *tensor, size_t row, size_t width, struct estimate *to);
/* Does nothing if the node lacks that output. */
void store_row(const struct evaluation *evaluation, size_t output, size_t row, size_t width,
               const struct estimate *from);

void add_term(struct terms *terms, struct estimate term);
/* Adds nothing for a tensor that is left out. */
void add_element(struct terms *terms, const struct wide_tensor *tensor, size_t index);
/* The products of a row of the weights with a vector. */
void add_products(struct terms *terms, const struct wide_tensor *weights, size_t row, const struct estimate *vector,
                  size_t length);
/* Empties the list. */
struct estimate take_sum(struct terms *terms);

/* Each with its own rounding, in the terms' dtype. */
struct estimate step_product(const struct terms *terms, struct estimate a, struct estimate b);
struct estimate step_complement(const struct terms *terms, struct estimate gate); /* 1 - gate */
struct estimate step_activate(const struct terms *terms, const struct unary_attrs *activation, struct estimate x);

/* ---- Integers ---- */

/* The product of a row of the weights with a vector less its zero point. */
int64_t integer_row_product(const struct wide_tensor *weights, size_t row, const union cell *vector, size_t length,
                            int64_t zero_point);

#endif
