/* What an operator is: one record, with its type rule, its shape rule and its reference. */
#ifndef GRAPH_OP_H
#define GRAPH_OP_H

#include "base/threads.h"
#include "graph/graph.h"

/* Attribute structs are compared by their bytes. They hold only four-byte members, so as to have no padding. */
typedef int32_t attr_bool;

enum attr_kind {
    ATTR_INT,
    ATTR_BOOL,
    ATTR_FLOAT,
    ATTR_ENUM,        /* `names` spells the values, and ends with NULL */
    ATTR_DTYPE,       /* assay_dtype */
    ATTR_AXIS,        /* an int32 that may count from the end, and which a change of layout renumbers */
    ATTR_LAYOUT,      /* enum layout: the operator works with its channels first or last */
    ATTR_PERMUTATION, /* struct permutation */
    ATTR_WINDOW,      /* struct window */
    ATTR_UNARY        /* struct unary_attrs */
};

struct attr_field {
    const char *name; /* NULL ends the list */
    enum attr_kind kind;
    size_t offset;
    const char *const *names;
};

#define ATTR_FIELD(type, member, kind)                                                                                 \
    { #member, kind, offsetof(type, member), NULL }
#define ATTR_ENUM_FIELD(type, member, names)                                                                           \
    { #member, ATTR_ENUM, offsetof(type, member), names }

/* A tensor as the reference sees it. */
struct wide_tensor {
    struct type type;
    size_t count;
    union cell *cells; /* NULL for an input that is left out */
    /* How far an honest computation in the tensor's own precision may lie from each cell. NULL in an input that is
     * exact, and in an output whose bound nobody asked for or that holds no floats. */
    double *bounds;
};

static inline double bound_at(const struct wide_tensor *tensor, size_t index) {
    return tensor->bounds ? tensor->bounds[index] : 0;
}

/* What the verifier must know of a kernel's algorithm in order to bound its rounding. */
struct rounding_model {
    int32_t winograd_tile; /* outputs along each side of a tile; 0 for a direct sum */
};

struct evaluation {
    const struct node *node; /* with settled shapes, and with data in its shape operands */
    /* At least as many as the operator can take, so that an optional one is tested by its `cells` alone. */
    const struct wide_tensor *inputs;
    struct wide_tensor *outputs; /* typed and allocated, not initialised */
    void *scratch;               /* op->scratch_bytes for each thread of the pool, `scratch_stride` apart */
    size_t scratch_stride;
    struct thread_pool *pool;
    struct rounding_model rounding;
    assay_error *error;
};

/* Bit i stands for input i. Inputs past 31 share the last bit. */
typedef uint32_t input_set;
#define INPUT(index) ((input_set)1 << (index))
#define ALL_INPUTS (~(input_set)0)

static inline bool input_set_has(input_set set, size_t index) {
    return set >> (index < 31 ? index : 31) & 1;
}

enum { ANY_COUNT = 1 << 30 };

/* An operator's integer recipe, for nodes that have a rounding. It shares the attributes and the shape rule. The
 * result's dtype and quantization are declared when the node is built, and a fused clip is in real units. */
struct quantized_op {
    /* Checks the types of the inputs and of the result, their scales, and that there is a recipe for the attributes. */
    assay_status (*check_types)(const struct node *node, assay_error *error);
    assay_status (*reference)(const struct evaluation *evaluation);
    size_t (*scratch_bytes)(const struct node *node); /* NULL: that of the operator */
};

struct op {
    const char *name;
    size_t min_inputs, max_inputs; /* the first min_inputs cannot be left out */
    size_t max_outputs;            /* 0 means 1 */
    size_t attrs_size;
    const struct attr_field *fields;

    /* Inputs whose values settle the outputs' shapes. The shape rule runs only once they are constants. */
    input_set shape_operands;
    /* For an operator that only moves floats: the inputs that it takes them from. Its reference copies cells and
     * ignores bounds, which get moved by a second call. */
    input_set moved_inputs;
    /* Inputs that broadcast against each other or line up with the result axis by axis. If there are any, the operator
     * works in any layout once they are permuted alike and its ATTR_AXIS, or its `axes_input`, is renumbered. */
    input_set aligned_inputs;
    size_t axes_input;    /* an optional list of axes that stands for all of them when left out; 0 if none */
    bool reads_only_type; /* of its input, never the data */
    bool is_view;         /* the result is input 0's bytes under another type */
    bool is_compiled;     /* its `run` calls a model's fast kernels, and is no reference */

    /* Checks the inputs' dtypes, and sets each output's dtype and quantization. NULL: those of input 0. */
    assay_status (*infer_types)(const struct node *node, assay_error *error);
    /* Checks the attributes against the inputs' settled shapes, and sets each output's shape. NULL for an operator
     * whose shapes depend on data: it has `measure` or subgraphs, and ends a plan. */
    assay_status (*infer_shapes)(const struct node *node, assay_error *error);
    /* Sets the outputs' shapes from the inputs' data. */
    void (*measure)(const struct node *node, const struct tensor *inputs, assay_shape *shapes);

    /* The formula in plain loops, in double, with its bound. It shares no arithmetic with any fast kernel, and is not
     * called if all outputs are empty. It fails only on bad data, such as an index out of range. If its work can grow
     * faster than its tensors, it asks pool_is_stopped as it goes. */
    assay_status (*reference)(const struct evaluation *evaluation);
    /* Instead of a reference, for an operator that is exact by definition: works on tensors of their own dtypes. An
     * input that is left out has no dtype. */
    assay_status (*run)(const struct node *node, const struct tensor *inputs, const struct tensor *outputs,
                        assay_error *error);
    size_t (*scratch_bytes)(const struct node *node); /* NULL: none */
    double (*flops)(const struct node *node);         /* NULL: not worth counting */
    const struct quantized_op *quantized;             /* NULL: none */
};

/* The first field of that kind, or NULL. */
const struct attr_field *op_find_field(const struct op *op, enum attr_kind kind);
/* The member of the node's attributes that the field describes. Either is NULL if there is no such field. */
const void *node_field(const struct node *node, const struct attr_field *field);
const void *node_attr(const struct node *node, enum attr_kind kind);

MUST_USE assay_status node_check_arity(const struct node *node, assay_error *error);
/* Runs the shape rule if the node's shapes can be settled yet; its outputs are left open otherwise. */
MUST_USE assay_status node_infer_shapes(const struct node *node, assay_error *error);

#endif
