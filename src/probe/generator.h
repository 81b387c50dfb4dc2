/* What the parts of the generator share. It proposes nodes freely, and leaves it to the operators' own type and shape
 * rules to refuse what makes no sense. */
#ifndef PROBE_GENERATOR_H
#define PROBE_GENERATOR_H

#include "graph/builder.h"
#include "probe/script.h"
#include "probe/sizes.h"

enum { MAX_PROBED_RANK = 5, MAX_PROBED_ELEMENTS = 90000, MAX_OPERANDS = 32 };

enum arithmetic {
    PLAIN_NUMBERS,
    QDQ_GROUPS,    /* float nodes between dequantize and quantize, as in ONNX */
    WHOLE_RECIPES, /* nodes on quantised tensors, as in TFLite */
};

struct generator {
    struct choices *choices;
    struct builder builder;
    struct imported_model *model;
    struct generated *generated;
    enum arithmetic arithmetic;
    enum rounding rounding; /* of the recipes */
    enum layout layout;     /* of most nodes that have one */
    bool allows_extremes;
};

/* ---- Tensors (tensors.c). Once the builder has failed, these give NULL. ---- */

/* A constant, or else an input with its data. Floats are of the size of `scale`. */
struct value *new_tensor(struct generator *generator, struct type type, double scale, bool is_constant);
struct value *new_positive_tensor(struct generator *generator, struct type type, bool is_constant);
/* Integers from `low` to `high`. */
struct value *new_indices(struct generator *generator, assay_shape shape, int64_t low, int64_t high);
/* Like a layer's result, in the case's arithmetic. */
struct value *new_activation(struct generator *generator, assay_dtype dtype, assay_shape shape, bool is_constant);
/* Of a sum of `depth` products with x, whose output channels lie along `axis`. */
struct value *new_weights(struct generator *generator, const struct value *x, assay_shape shape, int axis,
                          size_t depth);
struct value *new_bias(struct generator *generator, const struct value *x, const struct value *weights,
                       int64_t channels);
/* With a scale near `scale` and a zero point of any kind. */
struct type choose_quantized_type(struct generator *generator, assay_dtype dtype, double scale);
/* For the result of a recipe on x. */
struct type choose_result_type(struct generator *generator, const struct value *x);
/* A quantize and a dequantize. */
struct value *requantized(struct generator *generator, struct value *x, const struct value *like);

/* ---- Nodes (draft.c) ---- */

struct hint;

/* A node on its way. */
struct draft {
    struct generator *generator;
    struct choices *choices;
    const struct value *x;
    const assay_shape *shape; /* of x */
    int axis;                 /* its first axis attribute, resolved */
    void *attrs;
    struct value *inputs[MAX_OPERANDS];
    struct node_spec spec;
};

typedef struct value *operand_fn(struct draft *draft);

/* What an operator's record cannot say. With none of it, x has any rank, the attributes follow from their fields, an
 * aligned input broadcasts, a list of axes is one, and other optional inputs are left out. */
struct hint {
    const struct op *op;
    int weight;                                                  /* how often it is chosen; 0 stands for 1 */
    int min_rank, max_rank;                                      /* of x; a maximum of 0 stands for any */
    assay_shape (*shape)(struct generator *generator, int rank); /* of an x that is made for it */
    assay_dtype dtype;                                           /* likewise, where it takes only one */
    bool sums;               /* it adds floats up, and extreme ones overflow or not by the order in which it does */
    operand_fn *operands[5]; /* by input */
    void (*complete)(struct draft *draft); /* ties attributes and operands together, after all of the above */
    /* In place of an operator, several nodes that a pass looks for. */
    const char *pattern_name;
    struct value *(*pattern)(struct generator *generator, struct value *x);
};

extern const struct hint HINTS[];
extern const size_t HINT_COUNT;
const char *hint_name(const struct hint *hint);

/* A node of the "user's file", with names for it and its results. Gives the first of those. */
struct value *add_node(struct generator *generator, const struct node_spec *spec);
#define ADD_NODE(generator, node_op, node_attrs, ...)                                                                  \
    add_node(generator, &(struct node_spec){.op = (node_op),                                                           \
                                            .attrs = (node_attrs),                                                     \
                                            .inputs = (struct value *[]){__VA_ARGS__},                                 \
                                            .input_count = COUNT_OF(((struct value *[]){__VA_ARGS__}))})
/* The operator or the pattern, on x. */
struct value *add_hinted(struct generator *generator, const struct hint *hint, struct value *x);
/* Likewise, by the table's hint for that operator. */
struct value *add_operator(struct generator *generator, const struct op *op, struct value *x);
/* A new tensor like x in that shape, or one that the graph has already. */
struct value *choose_partner(struct generator *generator, const struct value *x, assay_shape shape);
struct unary_attrs choose_function(struct choices *choices, enum unary_kind last);

#endif
