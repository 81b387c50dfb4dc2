/* A TFLite subgraph in the making. Like a builder, a draft remembers its first failure and carries on harmlessly. */
#ifndef FORMATS_TFLITE_EXPORT_DRAFT_H
#define FORMATS_TFLITE_EXPORT_DRAFT_H

#include "base/map.h"
#include "formats/tflite/schema.h"
#include "ops/rules.h"

/* A tensor of the draft, or a constant, which becomes one only when an operator takes it. */
struct operand {
    assay_dtype dtype;
    assay_shape shape;
    const void *data; /* of a constant */
    int32_t tensor;   /* of any other */
    const struct quantization *quantization;
};

struct draft {
    struct arena *arena;
    assay_error *error;
    assay_status status;
    struct tflite_model model;
    struct tflite_subgraph subgraph;
    struct map constants;     /* to their tensors' indices */
    struct operand *operands; /* by the id of the graph's value */
    const char *name;         /* for new tensors; they are told apart at the end */
    /* While a node with a rounding is written: its result, and whether an operator has given that. */
    const struct type *recipe;
    bool recipe_is_written;
};

/* Writes the node and returns its first result. */
typedef struct operand node_exporter(struct draft *draft, const struct node *node);

struct tflite_exporter {
    const struct op *op;
    node_exporter *write;
};

/* A table for each family, ended by a row without an operator. */
extern const struct tflite_exporter EXPORTED_LAYERS[], EXPORTED_ARITHMETIC[], EXPORTED_MOVEMENTS[];

/* Says what cannot be written, and returns a placeholder. */
PRINTF_LIKE(2) struct operand draft_refuse(struct draft *draft, const char *format, ...);
/* Notes that memory has run out, if it has; tells whether all has gone well so far. */
bool draft_succeeded(struct draft *draft, bool had_memory);
/* Zeroed; NULL after a failure. */
void *draft_allocate(struct draft *draft, size_t count, size_t item_size);

static inline struct operand operand_of_type(const struct type *type) {
    return (struct operand){.dtype = type->dtype, .shape = type->shape, .quantization = type->quantization};
}

struct operand draft_value(const struct draft *draft, const struct value *value);
/* A new tensor of that type, for an input or a result. */
struct operand draft_tensor(struct draft *draft, struct operand like);
/* The next two copy their values. */
struct operand draft_float(struct draft *draft, float value);
struct operand draft_ints(struct draft *draft, const int64_t *values, size_t count);

/* Adds an operator with one result, of the dtype and shape of `result`. `options` holds a number for each of its slots,
 * or is NULL for the defaults. */
struct operand draft_operator(struct draft *draft, enum tflite_code code, const double *options, struct operand result,
                              const struct operand *inputs, size_t input_count);

/* DRAFT(draft, TFLITE_TILE, NULL, result, x, repeats) */
#define DRAFT(draft, code, options, result, ...)                                                                       \
    draft_operator(draft, code, options, result, (struct operand[]){__VA_ARGS__},                                      \
                   sizeof((struct operand[]){__VA_ARGS__}) / sizeof(struct operand))
#define OPTIONS(...) ((const double[TFLITE_MAX_OPTIONS]){__VA_ARGS__})

/* ---- arithmetic.c ---- */

struct operand draft_unary(struct draft *draft, enum tflite_code code, struct operand x);
struct operand draft_binary(struct draft *draft, enum tflite_code code, struct operand a, struct operand b);
struct operand draft_activation(struct draft *draft, const struct unary_attrs *attrs, struct operand x);

/* ---- movements.c. None adds an operator that would change nothing, and the first two fold constants. ---- */

struct operand draft_reshape(struct draft *draft, struct operand x, const assay_shape *shape);
struct operand draft_transpose(struct draft *draft, struct operand x, const struct permutation *permutation);
struct operand draft_crop(struct draft *draft, struct operand x, const int64_t *starts, const assay_shape *shape);
/* With zeros if `value` is NULL. */
struct operand draft_pad(struct draft *draft, struct operand x, const int64_t *begin, const int64_t *end,
                         const struct operand *value);
/* Borrows the indices, which are NULL after a failure. */
struct operand draft_gather(struct draft *draft, struct operand x, int axis, const int32_t *indices, int64_t count);
/* An operator of its own that gives x under another shape, or under the same. */
struct operand draft_copy(struct draft *draft, struct operand x, const assay_shape *shape);
/* Between a node's layout and TFLite's, which has the channels last. */
struct operand draft_to_channels_last(struct draft *draft, struct operand x, enum layout layout);
struct operand draft_from_channels_last(struct draft *draft, struct operand x, enum layout layout);

/* ---- quantized.c ---- */

/* The result of an operator, given that of its float form. A recipe cannot be composed of several, since each would
 * round; nor can plain and quantised operands be mixed. Both are refused. */
struct operand draft_quantized_result(struct draft *draft, const struct tflite_operator *op, struct operand result,
                                      const struct operand *inputs);
/* Zeros in the units of the sums. */
struct operand draft_quantized_bias(struct draft *draft, const struct node *node, int64_t channels);
node_exporter draft_change_of_scale, draft_l2_normalize;

/* ---- resize.c ---- */

node_exporter draft_resize;

/* ---- finish.c ---- */

/* Fuses activations, gives each operator its version, and makes names unique, keeping those of inputs and outputs. */
void draft_finish(struct draft *draft);

#endif
