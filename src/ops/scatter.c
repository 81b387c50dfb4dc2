/* Gathering and scattering by a tensor of indices. Both pair the parts of a dense tensor with places in x. */
#include "ops/indexing.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

#include <string.h>

/* ---- The dense tensor's shape ---- */

static assay_status refuse_indices(const struct node *node, assay_error *error) {
    return FAIL(error, ASSAY_BAD_MODEL, "indices of shape %s do not address a tensor of shape %s",
                shape_text(input_shape(node, 1)).text, shape_text(input_shape(node, 0)).text);
}

static assay_status shape_by_elements(const struct node *node, int32_t axis, assay_shape *dense, assay_error *error) {
    const assay_shape *x = input_shape(node, 0), *indices = input_shape(node, 1);
    TRY(check_axis(axis, x->rank, error));
    if (indices->rank != x->rank)
        return refuse_indices(node, error);
    for (int i = 0; i < x->rank; i++)
        if (i != resolve_axis(axis, x->rank) && indices->dims[i] > x->dims[i])
            return refuse_indices(node, error);
    *dense = *indices;
    return ASSAY_OK;
}

static assay_status shape_by_tuples(const struct node *node, int32_t batch_axes, assay_shape *dense,
                                    assay_error *error) {
    const assay_shape *x = input_shape(node, 0), *indices = input_shape(node, 1);
    if (batch_axes < 0 || batch_axes >= indices->rank || indices->dims[indices->rank - 1] > x->rank - batch_axes)
        return refuse_indices(node, error);
    for (int i = 0; i < batch_axes; i++)
        if (indices->dims[i] != x->dims[i])
            return refuse_indices(node, error);
    assay_shape shape = *indices;
    int addressed = batch_axes + (int)shape.dims[--shape.rank];
    TRY(check_rank((size_t)(shape.rank + x->rank - addressed), error));
    for (int i = addressed; i < x->rank; i++)
        shape.dims[shape.rank++] = x->dims[i];
    *dense = shape;
    return ASSAY_OK;
}

/* ---- Pairing ---- */

/* Called for `count` elements that start at `place` in x, and at `part` in the dense tensor. */
typedef void visit_fn(const struct evaluation *evaluation, size_t place, size_t part, size_t count);

static assay_status read_index(const struct evaluation *evaluation, size_t at, int axis, int64_t *index) {
    int64_t given = evaluation->inputs[1].cells[at].integer, length = evaluation->inputs[0].type.shape.dims[axis];
    TRY(check_index(given, length, evaluation->error));
    *index = given < 0 ? given + length : given;
    return ASSAY_OK;
}

static assay_status visit_elements(const struct evaluation *evaluation, int32_t given_axis, visit_fn *visit) {
    const assay_shape *x = &evaluation->inputs[0].type.shape;
    const struct wide_tensor *indices = &evaluation->inputs[1];
    int axis = resolve_axis(given_axis, x->rank);
    int64_t strides[ASSAY_MAX_RANK], position[ASSAY_MAX_RANK] = {0};
    shape_strides(x, strides);
    for (size_t part = 0; part < indices->count; part++, shape_next_index(&indices->type.shape, position)) {
        int64_t index;
        TRY(read_index(evaluation, part, axis, &index));
        int64_t place = index_offset(x->rank, position, strides) + (index - position[axis]) * strides[axis];
        visit(evaluation, (size_t)place, part, 1);
    }
    return ASSAY_OK;
}

static assay_status visit_tuples(const struct evaluation *evaluation, int32_t batch_axes, visit_fn *visit) {
    const assay_shape *x = &evaluation->inputs[0].type.shape, *indices = &evaluation->inputs[1].type.shape;
    int last = indices->rank - 1, addressed = batch_axes + (int)indices->dims[last];
    size_t tuples = shape_span(indices, 0, last), per_batch = shape_span(indices, batch_axes, last);
    size_t slice = shape_span(x, addressed, x->rank);
    for (size_t tuple = 0, next = 0; tuple < tuples; tuple++) {
        size_t place = tuple / per_batch;
        for (int axis = batch_axes; axis < addressed; axis++) {
            int64_t index;
            TRY(read_index(evaluation, next++, axis, &index));
            place = place * (size_t)x->dims[axis] + (size_t)index;
        }
        visit(evaluation, place * slice, tuple * slice, slice);
    }
    return ASSAY_OK;
}

/* ---- Gathering ---- */

static void take(const struct evaluation *evaluation, size_t place, size_t part, size_t count) {
    memcpy(evaluation->outputs[0].cells + part, evaluation->inputs[0].cells + place, count * sizeof(union cell));
}

static assay_status gather_elements_shapes(const struct node *node, assay_error *error) {
    const struct axis_attrs *attrs = node->attrs;
    return shape_by_elements(node, attrs->axis, output_shape(node, 0), error);
}

static assay_status gather_elements_reference(const struct evaluation *evaluation) {
    const struct axis_attrs *attrs = evaluation->node->attrs;
    return visit_elements(evaluation, attrs->axis, take);
}

static const struct attr_field GATHER_ELEMENTS_FIELDS[] = {ATTR_FIELD(struct axis_attrs, axis, ATTR_INT), {0}};

const struct op op_gather_elements = {
    .name = "gather_elements",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct axis_attrs),
    .fields = GATHER_ELEMENTS_FIELDS,
    .moved_inputs = INPUT(0),
    .infer_types = infer_indexed_type,
    .infer_shapes = gather_elements_shapes,
    .reference = gather_elements_reference,
};

static assay_status gather_nd_shapes(const struct node *node, assay_error *error) {
    const struct gather_nd_attrs *attrs = node->attrs;
    return shape_by_tuples(node, attrs->batch_axes, output_shape(node, 0), error);
}

static assay_status gather_nd_reference(const struct evaluation *evaluation) {
    const struct gather_nd_attrs *attrs = evaluation->node->attrs;
    return visit_tuples(evaluation, attrs->batch_axes, take);
}

static const struct attr_field GATHER_ND_FIELDS[] = {ATTR_FIELD(struct gather_nd_attrs, batch_axes, ATTR_INT), {0}};

const struct op op_gather_nd = {
    .name = "gather_nd",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct gather_nd_attrs),
    .fields = GATHER_ND_FIELDS,
    .moved_inputs = INPUT(0),
    .infer_types = infer_indexed_type,
    .infer_shapes = gather_nd_shapes,
    .reference = gather_nd_reference,
};

/* ---- Scattering ---- */

static enum scatter_reduction reduction_of(const struct node *node) {
    return ((const struct scatter_attrs *)node->attrs)->reduction;
}

static assay_status scatter_types(const struct node *node, assay_error *error) {
    assay_dtype x = node->inputs[SCATTER_X]->type.dtype, updates = node->inputs[SCATTER_UPDATES]->type.dtype;
    if (x != updates)
        return FAIL(error, ASSAY_BAD_MODEL, "the data is %s but the updates are %s", assay_dtype_name(x),
                    assay_dtype_name(updates));
    if (x == ASSAY_BOOL && reduction_of(node) == SCATTER_MEAN)
        return FAIL(error, ASSAY_BAD_MODEL, "there is no mean of bool");
    TRY(check_not_quantized(node, error));
    return check_index_types(node, INPUT(SCATTER_INDICES), error);
}

static assay_status scatter_shapes(const struct node *node, assay_error *error) {
    const struct scatter_attrs *attrs = node->attrs;
    assay_shape dense = {0};
    TRY(attrs->by_tuples ? shape_by_tuples(node, 0, &dense, error)
                         : shape_by_elements(node, attrs->axis, &dense, error));
    if (!shape_equal(&dense, input_shape(node, SCATTER_UPDATES)))
        return FAIL(error, ASSAY_BAD_MODEL, "the updates have shape %s, not %s",
                    shape_text(input_shape(node, SCATTER_UPDATES)).text, shape_text(&dense).text);
    return infer_same_shape(node, error);
}

static struct estimate combine_reals(enum scatter_reduction reduction, assay_dtype dtype, struct estimate old,
                                     struct estimate update) {
    if (reduction == SCATTER_MAX || reduction == SCATTER_MIN) {
        bool wins = reduction == SCATTER_MAX ? update.value > old.value : update.value < old.value;
        return (struct estimate){wins || isnan(update.value) ? update.value : old.value, fmax(old.bound, update.bound)};
    }
    struct estimate result = reduction == SCATTER_MULTIPLY
                                 ? estimate_product(old, update)
                                 : (struct estimate){old.value + update.value, old.bound + update.bound};
    result.bound += rounding_error(dtype, 2, fabs(result.value));
    return result;
}

static int64_t combine_integers(enum scatter_reduction reduction, const struct dtype_traits *traits, int64_t old,
                                int64_t update) {
    if (reduction == SCATTER_MULTIPLY)
        return wrap_integer(traits, (uint64_t)old * (uint64_t)update);
    if (reduction == SCATTER_ADD)
        return traits->kind == KIND_BOOL ? old | update : wrap_integer(traits, (uint64_t)old + (uint64_t)update);
    return integer_less(old, update, traits->kind == KIND_SIGNED) == (reduction == SCATTER_MAX) ? update : old;
}

static void copy_cells(struct wide_tensor *to, size_t at, const struct wide_tensor *from, size_t first, size_t count) {
    memcpy(to->cells + at, from->cells + first, count * sizeof(union cell));
    for (size_t i = 0; to->bounds && i < count; i++)
        to->bounds[at + i] = bound_at(from, first + i);
}

static void replace(const struct evaluation *evaluation, size_t place, size_t part, size_t count) {
    copy_cells(&evaluation->outputs[0], place, &evaluation->inputs[SCATTER_UPDATES], part, count);
}

static void combine(const struct evaluation *evaluation, size_t place, size_t part, size_t count) {
    const struct wide_tensor *updates = &evaluation->inputs[SCATTER_UPDATES];
    struct wide_tensor *y = &evaluation->outputs[0];
    enum scatter_reduction reduction = reduction_of(evaluation->node);
    const struct dtype_traits *traits = dtype_traits(y->type.dtype);
    for (size_t end = place + count; place < end; place++, part++)
        if (traits->kind == KIND_FLOAT)
            store_estimate(y, place,
                           combine_reals(reduction, y->type.dtype, estimate_at(y, place), estimate_at(updates, part)));
        else
            y->cells[place].integer =
                combine_integers(reduction, traits, y->cells[place].integer, updates->cells[part].integer);
}

static assay_status visit_updates(const struct evaluation *evaluation, visit_fn *visit) {
    const struct scatter_attrs *attrs = evaluation->node->attrs;
    return attrs->by_tuples ? visit_tuples(evaluation, 0, visit) : visit_elements(evaluation, attrs->axis, visit);
}

/* For each element of a mean. Integers are divided term by term, so that no sum overflows. */
struct share {
    int64_t terms, remainder;
};

static size_t scatter_scratch_bytes(const struct node *node) {
    return reduction_of(node) == SCATTER_MEAN ? shape_count(output_shape(node, 0)) * sizeof(struct share) : 0;
}

static void count_terms(const struct evaluation *evaluation, size_t place, size_t part, size_t count) {
    (void)part;
    struct share *shares = evaluation->scratch;
    for (size_t i = 0; i < count; i++)
        shares[place + i].terms++;
}

/* What a term adds to a mean that is rounded down. */
static uint64_t share_of(struct share *share, assay_dtype dtype, int64_t term) {
    /* Below zero, floor(t / n) is ~(~t / n). */
    bool is_negative = dtype_traits(dtype)->kind == KIND_SIGNED && term < 0;
    uint64_t bits = (uint64_t)term, terms = (uint64_t)share->terms;
    uint64_t quotient = is_negative ? ~(~bits / terms) : bits / terms;
    uint64_t remainder = (uint64_t)share->remainder + (bits - quotient * terms);
    share->remainder = (int64_t)(remainder % terms);
    return quotient + remainder / terms;
}

static void add_shares(const struct evaluation *evaluation, size_t place, size_t part, size_t count) {
    struct share *shares = evaluation->scratch;
    struct wide_tensor *y = &evaluation->outputs[0];
    for (size_t end = place + count; place < end; place++, part++) {
        int64_t term = evaluation->inputs[SCATTER_UPDATES].cells[part].integer;
        y->cells[place].integer =
            (int64_t)((uint64_t)y->cells[place].integer + share_of(&shares[place], y->type.dtype, term));
    }
}

static assay_status scatter_mean(const struct evaluation *evaluation) {
    struct share *shares = evaluation->scratch;
    struct wide_tensor *y = &evaluation->outputs[0];
    for (size_t i = 0; i < y->count; i++)
        shares[i] = (struct share){.terms = 1};
    TRY(visit_updates(evaluation, count_terms));
    if (!dtype_is_float(y->type.dtype)) {
        for (size_t i = 0; i < y->count; i++)
            y->cells[i].integer = (int64_t)share_of(&shares[i], y->type.dtype, y->cells[i].integer);
        return visit_updates(evaluation, add_shares);
    }
    TRY(visit_updates(evaluation, combine));
    for (size_t i = 0; i < y->count; i++) {
        double terms = (double)shares[i].terms, mean = y->cells[i].real / terms;
        double rounding = terms > 1 ? rounding_error(y->type.dtype, 2, fabs(mean)) : 0;
        store_estimate(y, i, (struct estimate){mean, bound_at(y, i) / terms + rounding});
    }
    return ASSAY_OK;
}

static assay_status scatter_reference(const struct evaluation *evaluation) {
    enum scatter_reduction reduction = reduction_of(evaluation->node);
    copy_cells(&evaluation->outputs[0], 0, &evaluation->inputs[SCATTER_X], 0, evaluation->outputs[0].count);
    if (reduction == SCATTER_MEAN)
        return scatter_mean(evaluation);
    return visit_updates(evaluation, reduction == SCATTER_REPLACE ? replace : combine);
}

static const char *const REDUCTION_NAMES[] = {"replace", "add", "multiply", "max", "min", "mean", NULL};

static const struct attr_field SCATTER_FIELDS[] = {
    ATTR_ENUM_FIELD(struct scatter_attrs, reduction, REDUCTION_NAMES),
    ATTR_FIELD(struct scatter_attrs, by_tuples, ATTR_BOOL),
    ATTR_FIELD(struct scatter_attrs, axis, ATTR_INT),
    {0},
};

const struct op op_scatter = {
    .name = "scatter",
    .min_inputs = SCATTER_INPUT_COUNT,
    .max_inputs = SCATTER_INPUT_COUNT,
    .attrs_size = sizeof(struct scatter_attrs),
    .fields = SCATTER_FIELDS,
    .infer_types = scatter_types,
    .infer_shapes = scatter_shapes,
    .reference = scatter_reference,
    .scratch_bytes = scatter_scratch_bytes,
};
