/* Running sums, products and log-sums along one axis. */
#include "ops/indexing.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

static assay_status cumulate_types(const struct node *node, assay_error *error) {
    const struct cumulate_attrs *attrs = node->attrs;
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (dtype == ASSAY_BOOL || (attrs->kind == CUMULATE_LOG_SUM_EXP && !dtype_is_float(dtype)))
        return FAIL(error, ASSAY_UNSUPPORTED, "it does not work on %s", assay_dtype_name(dtype));
    TRY(check_not_quantized(node, error));
    return infer_indexed_type(node, error);
}

static assay_status cumulate_shapes(const struct node *node, assay_error *error) {
    if (shape_count(input_shape(node, 1)) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "it takes one axis, not %zu", shape_count(input_shape(node, 1)));
    TRY(check_axis(constant_integer(node->inputs[1], 0), input_shape(node, 0)->rank, error));
    return infer_same_shape(node, error);
}

struct running_total {
    assay_dtype dtype;
    uint64_t integer;
    struct estimate real;
    struct sum_profile sum; /* of CUMULATE_SUM, */
    double carried;         /* with the bounds of its terms */
};

static void add(struct running_total *total, struct estimate term) {
    total->sum.total += term.value;
    total->sum.magnitude += fabs(term.value);
    /* Counting the equal terms of every prefix would take quadratic time, so all are taken to be equal. */
    total->sum.repetition = (double)++total->sum.count;
    total->carried += term.bound;
    total->real = (struct estimate){total->sum.total, total->carried + summation_error(total->dtype, &total->sum)};
}

static void multiply(struct running_total *total, struct estimate term) {
    total->real = estimate_product(total->real, term);
    total->real.bound += rounding_error(total->dtype, 2, fabs(total->real.value));
}

static void add_exponential(struct running_total *total, struct estimate term) {
    double so_far = total->real.value, higher = fmax(so_far, term.value);
    double value = isinf(higher) ? higher : higher + log1p(exp(-fabs(so_far - term.value)));
    if (isnan(so_far) || isnan(term.value))
        value = NAN;
    /* The result moves no further than its operands do. */
    double rounding = isfinite(value) ? rounding_error(total->dtype, 4, 1 + fabs(value)) : 0;
    total->real = (struct estimate){value, fmax(total->real.bound, term.bound) + rounding};
}

static const struct {
    void (*include)(struct running_total *total, struct estimate term);
    double start;
} KINDS[] = {
    [CUMULATE_SUM] = {add, 0},
    [CUMULATE_PRODUCT] = {multiply, 1},
    [CUMULATE_LOG_SUM_EXP] = {add_exponential, -INFINITY},
};

static void include(struct running_total *total, enum cumulate_kind kind, const struct wide_tensor *x, size_t at) {
    if (dtype_is_float(total->dtype))
        KINDS[kind].include(total, estimate_at(x, at));
    else if (kind == CUMULATE_PRODUCT)
        total->integer *= (uint64_t)x->cells[at].integer;
    else
        total->integer += (uint64_t)x->cells[at].integer;
}

static void store_total(const struct running_total *total, struct wide_tensor *y, size_t at) {
    if (dtype_is_float(total->dtype))
        store_estimate(y, at, total->real);
    else
        y->cells[at].integer = wrap_integer(dtype_traits(total->dtype), total->integer);
}

static assay_status cumulate_reference(const struct evaluation *evaluation) {
    const struct cumulate_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct axis_split split = split_at_axis(&x->type.shape, constant_integer(evaluation->node->inputs[1], 0));
    for (size_t line = 0; line < split.outer * split.inner; line++) {
        size_t first = line / split.inner * split.length * split.inner + line % split.inner;
        struct running_total total = {
            .dtype = x->type.dtype, .integer = attrs->kind == CUMULATE_PRODUCT, .real = {KINDS[attrs->kind].start, 0}};
        for (size_t i = 0; i < split.length; i++) {
            size_t at = first + (attrs->reverse ? split.length - 1 - i : i) * split.inner;
            struct running_total before = total;
            include(&total, attrs->kind, x, at);
            store_total(attrs->exclusive ? &before : &total, &evaluation->outputs[0], at);
        }
    }
    return ASSAY_OK;
}

static const char *const KIND_NAMES[] = {"sum", "product", "log_sum_exp", NULL};

static const struct attr_field CUMULATE_FIELDS[] = {
    ATTR_ENUM_FIELD(struct cumulate_attrs, kind, KIND_NAMES),
    ATTR_FIELD(struct cumulate_attrs, exclusive, ATTR_BOOL),
    ATTR_FIELD(struct cumulate_attrs, reverse, ATTR_BOOL),
    {0},
};

const struct op op_cumulate = {
    .name = "cumulate",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct cumulate_attrs),
    .fields = CUMULATE_FIELDS,
    .shape_operands = INPUT(1),
    .infer_types = cumulate_types,
    .infer_shapes = cumulate_shapes,
    .reference = cumulate_reference,
    .flops = count_output_elements,
};
