/* Reductions over any axes, and the place of an extreme along one. */
#include "ops/quantized/records.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"
#include "ops/walk.h"

static struct estimate real_sum(struct terms *terms) {
    return terms_sum(terms);
}

static struct estimate real_mean(struct terms *terms) {
    return terms_mean(terms, (double)terms->count);
}

static struct estimate real_product(struct terms *terms) {
    struct estimate product = {1, 0};
    for (size_t i = 0; i < terms->count; i++)
        product = estimate_product(product, (struct estimate){terms->cells[i].real, terms->bounds[i]});
    product.bound += rounding_error(terms->dtype, (double)terms->count + 1, fabs(product.value));
    return product;
}

static struct estimate real_l1(struct terms *terms) {
    return terms_norm(terms, 1);
}

static struct estimate real_l2(struct terms *terms) {
    return terms_norm(terms, 2);
}

static struct estimate real_sum_square(struct terms *terms) {
    terms_raise(terms, 2);
    return terms_sum(terms);
}

static struct estimate real_log_sum(struct terms *terms) {
    return terms_log_sum(terms);
}

static struct estimate real_log_sum_exp(struct terms *terms) {
    double shift = terms_exponentiate(terms);
    struct estimate logarithm = terms_log_sum(terms);
    double rounding = rounding_error(terms->dtype, 2, fabs(shift) + fabs(logarithm.value));
    return (struct estimate){shift + logarithm.value, logarithm.bound + rounding};
}

/* ---- Integers, whose results the caller wraps ---- */

static uint64_t integer_sum(const struct terms *terms) {
    uint64_t sum = 0;
    for (size_t i = 0; i < terms->count; i++)
        sum += (uint64_t)terms->cells[i].integer;
    return sum;
}

static uint64_t integer_mean(const struct terms *terms) {
    uint64_t sum = integer_sum(terms);
    if (terms->count == 0)
        return 0;
    return terms->dtype == ASSAY_UINT64 ? sum / terms->count : (uint64_t)((int64_t)sum / (int64_t)terms->count);
}

static uint64_t integer_product(const struct terms *terms) {
    uint64_t product = 1;
    for (size_t i = 0; i < terms->count; i++)
        product *= (uint64_t)terms->cells[i].integer;
    return product;
}

static uint64_t integer_l1(const struct terms *terms) {
    uint64_t sum = 0;
    for (size_t i = 0; i < terms->count; i++) {
        int64_t term = terms->cells[i].integer;
        sum += term < 0 && terms->dtype != ASSAY_UINT64 ? 0 - (uint64_t)term : (uint64_t)term;
    }
    return sum;
}

static uint64_t integer_sum_square(const struct terms *terms) {
    uint64_t sum = 0;
    for (size_t i = 0; i < terms->count; i++)
        sum += (uint64_t)terms->cells[i].integer * (uint64_t)terms->cells[i].integer;
    return sum;
}

static const char *const NAMES[REDUCE_KIND_COUNT + 1] = {
    [REDUCE_SUM] = "sum",         [REDUCE_MEAN] = "mean",
    [REDUCE_MAX] = "max",         [REDUCE_MIN] = "min",
    [REDUCE_PRODUCT] = "product", [REDUCE_L1] = "l1",
    [REDUCE_L2] = "l2",           [REDUCE_SUM_SQUARE] = "sum_square",
    [REDUCE_LOG_SUM] = "log_sum", [REDUCE_LOG_SUM_EXP] = "log_sum_exp",
};

/* The extremes, which serve every type alike, have no row. */
static const struct reduction {
    struct estimate (*real)(struct terms *terms);
    uint64_t (*integer)(const struct terms *terms); /* NULL: the real result, truncated */
} REDUCTIONS[REDUCE_KIND_COUNT] = {
    [REDUCE_SUM] = {real_sum, integer_sum},
    [REDUCE_MEAN] = {real_mean, integer_mean},
    [REDUCE_PRODUCT] = {real_product, integer_product},
    [REDUCE_L1] = {real_l1, integer_l1},
    [REDUCE_L2] = {real_l2, NULL},
    [REDUCE_SUM_SQUARE] = {real_sum_square, integer_sum_square},
    [REDUCE_LOG_SUM] = {real_log_sum, NULL},
    [REDUCE_LOG_SUM_EXP] = {real_log_sum_exp, NULL},
};

const char *reduce_name(enum reduce_kind kind) {
    return NAMES[kind];
}

static union cell reduce_terms(enum reduce_kind kind, struct terms *terms, double *bound) {
    const struct reduction *reduction = &REDUCTIONS[kind];
    const struct dtype_traits *traits = dtype_traits(terms->dtype);
    *bound = 0;
    if (!reduction->real)
        return terms_extreme(terms, kind == REDUCE_MIN, bound);
    if (traits->kind != KIND_FLOAT && reduction->integer)
        return (union cell){.integer = wrap_integer(traits, reduction->integer(terms))};

    struct terms reals = *terms;
    if (traits->kind != KIND_FLOAT) {
        reals.dtype = ASSAY_FLOAT64;
        for (size_t i = 0; i < terms->count; i++)
            reals.cells[i].real = cell_to_real(terms->dtype, terms->cells[i]);
    }
    struct estimate result = reduction->real(&reals);
    *bound = result.bound;
    return cell_from_real(terms->dtype, result.value);
}

static assay_status reduce_types(const struct node *node, assay_error *error) {
    const struct reduce_attrs *attrs = node->attrs;
    if (node->inputs[0]->type.dtype == ASSAY_BOOL && REDUCTIONS[attrs->kind].real)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s does not work on bool", NAMES[attrs->kind]);
    TRY(check_not_quantized(node, error));
    return infer_indexed_type(node, error);
}

static assay_status find_reduced_axes(const struct node *node, uint32_t *mask, assay_error *error) {
    const struct reduce_attrs *attrs = node->attrs;
    int rank = input_shape(node, 0)->rank;
    struct integer_list axes;
    TRY(read_axes(node_input(node, 1), rank, 0, &axes, error));
    *mask = axes_mask(&axes);
    if (axes.count == 0 && attrs->default_axes != AXES_NONE)
        *mask = ((1U << rank) - 1) & (attrs->default_axes == AXES_FROM_2 ? ~3U : ~0U);
    return ASSAY_OK;
}

uint32_t reduce_axes(const struct node *node) {
    uint32_t mask;
    return find_reduced_axes(node, &mask, NULL) == ASSAY_OK ? mask : 0;
}

static assay_shape reduced_shape(const assay_shape *shape, uint32_t mask, bool keep_dims) {
    assay_shape reduced = {0};
    for (int i = 0; i < shape->rank; i++)
        if (!(mask >> i & 1) || keep_dims)
            reduced.dims[reduced.rank++] = mask >> i & 1 ? 1 : shape->dims[i];
    return reduced;
}

static assay_status reduce_shapes(const struct node *node, assay_error *error) {
    const struct reduce_attrs *attrs = node->attrs;
    uint32_t mask;
    TRY(find_reduced_axes(node, &mask, error));
    *output_shape(node, 0) = reduced_shape(input_shape(node, 0), mask, attrs->keep_dims);
    return ASSAY_OK;
}

static size_t reduce_scratch_bytes(const struct node *node) {
    assay_shape gathered = reduced_shape(input_shape(node, 0), ~reduce_axes(node), true);
    return terms_scratch_bytes(shape_count(&gathered));
}

static assay_status reduce_reference(const struct evaluation *evaluation) {
    const struct reduce_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    uint32_t mask = reduce_axes(evaluation->node);
    assay_shape kept = reduced_shape(&x->type.shape, mask, true), gathered = reduced_shape(&x->type.shape, ~mask, true);
    int64_t strides[ASSAY_MAX_RANK], index[ASSAY_MAX_RANK] = {0};
    shape_strides(&x->type.shape, strides);
    struct walk walk = walk_strided(&gathered, strides);
    struct terms terms = terms_start(evaluation, walk.count);
    struct quantized_reduction recipe = {0};
    if (evaluation->node->rounding)
        recipe = quantized_reduction_of(evaluation->node);
    for (size_t i = 0; i < y->count; i++, shape_next_index(&kept, index)) {
        int64_t first = index_offset(kept.rank, index, strides);
        terms.count = 0;
        for (walk.position = 0; walk_has_row(&walk); walk_advance(&walk))
            terms_append(&terms, x, first + walk.offsets[0], walk.length, walk.steps[0]);
        double bound = 0;
        if (evaluation->node->rounding)
            y->cells[i].integer = quantized_reduce(&recipe, &terms);
        else
            y->cells[i] = reduce_terms(attrs->kind, &terms, &bound);
        if (y->bounds)
            y->bounds[i] = bound;
    }
    return ASSAY_OK;
}

static const char *const DEFAULT_AXES_NAMES[] = {"all", "none", "from_2", NULL};

static const struct attr_field REDUCE_FIELDS[] = {
    ATTR_ENUM_FIELD(struct reduce_attrs, kind, NAMES),
    ATTR_FIELD(struct reduce_attrs, keep_dims, ATTR_BOOL),
    ATTR_ENUM_FIELD(struct reduce_attrs, default_axes, DEFAULT_AXES_NAMES),
    {0},
};

static const struct quantized_op QUANTIZED_REDUCE = {.check_types = check_quantized_reduce,
                                                     .reference = reduce_reference};

const struct op op_reduce = {
    .name = "reduce",
    .min_inputs = 1,
    .max_inputs = 2,
    .attrs_size = sizeof(struct reduce_attrs),
    .fields = REDUCE_FIELDS,
    .shape_operands = INPUT(1),
    .aligned_inputs = INPUT(0),
    .axes_input = 1,
    .infer_types = reduce_types,
    .infer_shapes = reduce_shapes,
    .reference = reduce_reference,
    .scratch_bytes = reduce_scratch_bytes,
    .flops = count_input_elements,
    .quantized = &QUANTIZED_REDUCE,
};

static assay_status arg_reduce_types(const struct node *node, assay_error *error) {
    set_output_dtype(node, 0, ASSAY_INT64);
    const struct type *x = &node->inputs[0]->type;
    /* One positive scale keeps the order. */
    return x->quantization ? check_scales(x, "the input", false, error) : ASSAY_OK;
}

static assay_status arg_reduce_shapes(const struct node *node, assay_error *error) {
    const struct arg_reduce_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0);
    TRY(check_axis(attrs->axis, x->rank, error));
    int axis = resolve_axis(attrs->axis, x->rank);
    *output_shape(node, 0) = reduced_shape(x, 1U << axis, attrs->keep_dims);
    if (x->dims[axis] == 0 && shape_count(output_shape(node, 0)) > 0)
        return FAIL(error, ASSAY_BAD_MODEL, "axis %d is empty, so it has no extreme", axis);
    return ASSAY_OK;
}

static size_t arg_reduce_scratch_bytes(const struct node *node) {
    const struct arg_reduce_attrs *attrs = node->attrs;
    return terms_scratch_bytes(split_at_axis(input_shape(node, 0), attrs->axis).length);
}

static assay_status arg_reduce_reference(const struct evaluation *evaluation) {
    const struct arg_reduce_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    union cell *y = evaluation->outputs[0].cells;
    struct axis_split split = split_at_axis(&x->type.shape, attrs->axis);
    struct terms terms = terms_start(evaluation, split.length);
    for (size_t outer = 0; outer < split.outer; outer++)
        for (size_t inner = 0; inner < split.inner; inner++, y++) {
            terms.count = 0;
            terms_append(&terms, x, outer * split.length * split.inner + inner, split.length, split.inner);
            y->integer = (int64_t)terms_find_extreme(&terms, attrs->find_min, attrs->last_of_ties);
        }
    return ASSAY_OK;
}

static const struct attr_field ARG_REDUCE_FIELDS[] = {
    ATTR_FIELD(struct arg_reduce_attrs, find_min, ATTR_BOOL),
    ATTR_FIELD(struct arg_reduce_attrs, axis, ATTR_AXIS),
    ATTR_FIELD(struct arg_reduce_attrs, keep_dims, ATTR_BOOL),
    ATTR_FIELD(struct arg_reduce_attrs, last_of_ties, ATTR_BOOL),
    {0},
};

const struct op op_arg_reduce = {
    .name = "arg_reduce",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct arg_reduce_attrs),
    .fields = ARG_REDUCE_FIELDS,
    .aligned_inputs = INPUT(0),
    .infer_types = arg_reduce_types,
    .infer_shapes = arg_reduce_shapes,
    .reference = arg_reduce_reference,
    .scratch_bytes = arg_reduce_scratch_bytes,
    .flops = count_input_elements,
};
