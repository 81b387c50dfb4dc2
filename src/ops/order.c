/* The best few elements along an axis, and the groups of equal slices. */
#include "ops/indexing.h"
#include "ops/ranking.h"

#include <inttypes.h>
#include <string.h>

static assay_status check_output_count(const struct node *node, size_t count, assay_error *error) {
    if (node->output_count != count)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu outputs, not %zu", node->output_count, count);
    return ASSAY_OK;
}

/* ---- Top k ---- */

static assay_status top_k_types(const struct node *node, assay_error *error) {
    TRY(check_output_count(node, 2, error));
    TRY(check_not_quantized(node, error));
    set_output_dtype(node, 1, ASSAY_INT64);
    return infer_indexed_type(node, error);
}

static assay_status top_k_shapes(const struct node *node, assay_error *error) {
    const struct top_k_attrs *attrs = node->attrs;
    assay_shape shape = *input_shape(node, 0);
    TRY(check_axis(attrs->axis, shape.rank, error));
    if (shape_count(input_shape(node, 1)) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "k must be one number, not of shape %s",
                    shape_text(input_shape(node, 1)).text);
    int64_t k = constant_integer(node->inputs[1], 0), *length = &shape.dims[resolve_axis(attrs->axis, shape.rank)];
    if (k < 0 || k > *length)
        return FAIL(error, ASSAY_BAD_MODEL, "k is %" PRId64 ", but the axis has size %" PRId64, k, *length);
    *length = k;
    *output_shape(node, 0) = *output_shape(node, 1) = shape;
    return ASSAY_OK;
}

static size_t top_k_scratch_bytes(const struct node *node) {
    const struct top_k_attrs *attrs = node->attrs;
    return split_at_axis(input_shape(node, 0), attrs->axis).length * sizeof(size_t);
}

static assay_status top_k_reference(const struct evaluation *evaluation) {
    const struct top_k_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *values = &evaluation->outputs[0], *indices = &evaluation->outputs[1];
    struct axis_split split = split_at_axis(&x->type.shape, attrs->axis);
    size_t k = split_at_axis(&values->type.shape, attrs->axis).length;
    for (size_t line = 0; line < split.outer * split.inner; line++) {
        size_t outer = line / split.inner, inner = line % split.inner;
        size_t first = outer * split.length * split.inner + inner;
        struct ranking ranking = ranking_of_elements(x, first, split.inner, evaluation->scratch);
        ranking.descending = !attrs->smallest;
        ranking_start_with_all(&ranking, split.length);
        for (size_t i = 0; i < k; i++) {
            size_t index = ranking_take(&ranking);
            size_t from = first + index * split.inner, to = (outer * k + i) * split.inner + inner;
            indices->cells[to].integer = (int64_t)index;
            values->cells[to] = x->cells[from];
            if (values->bounds)
                values->bounds[to] = bound_at(x, from);
        }
    }
    return ASSAY_OK;
}

static const struct attr_field TOP_K_FIELDS[] = {
    ATTR_FIELD(struct top_k_attrs, axis, ATTR_INT),
    ATTR_FIELD(struct top_k_attrs, smallest, ATTR_BOOL),
    {0},
};

const struct op op_top_k = {
    .name = "top_k",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .attrs_size = sizeof(struct top_k_attrs),
    .fields = TOP_K_FIELDS,
    .shape_operands = INPUT(1),
    .infer_types = top_k_types,
    .infer_shapes = top_k_shapes,
    .reference = top_k_reference,
    .scratch_bytes = top_k_scratch_bytes,
};

/* ---- Groups of equal slices ---- */

static assay_status unique_types(const struct node *node, assay_error *error) {
    TRY(check_output_count(node, UNIQUE_OUTPUT_COUNT, error));
    for (size_t i = 0; i < UNIQUE_OUTPUT_COUNT; i++)
        set_output_dtype(node, i, ASSAY_INT64);
    return check_not_quantized(node, error);
}

static assay_status unique_shapes(const struct node *node, assay_error *error) {
    const struct unique_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0);
    TRY(check_axis(attrs->axis, x->rank, error));
    for (size_t i = 0; i < UNIQUE_OUTPUT_COUNT; i++)
        *output_shape(node, i) = (assay_shape){1, {x->dims[resolve_axis(attrs->axis, x->rank)]}};
    return ASSAY_OK;
}

static size_t unique_scratch_bytes(const struct node *node) {
    return 2 * shape_count(output_shape(node, 0)) * sizeof(size_t);
}

static assay_status unique_reference(const struct evaluation *evaluation) {
    const struct unique_attrs *attrs = evaluation->node->attrs;
    size_t count = evaluation->outputs[0].count, *leaders = evaluation->scratch, groups_found = 0;
    union cell *firsts = memset(evaluation->outputs[UNIQUE_FIRSTS].cells, 0, count * sizeof(union cell));
    union cell *sizes = memset(evaluation->outputs[UNIQUE_SIZES].cells, 0, count * sizeof(union cell));
    union cell *groups = evaluation->outputs[UNIQUE_GROUPS].cells;

    /* A slice's leader is the first of its equals, and so the first of them to be taken. */
    struct ranking ranking = ranking_of_slices(&evaluation->inputs[0], attrs->axis, leaders + count);
    ranking_start_with_all(&ranking, count);
    for (size_t taken = 0, leader = 0; taken < count; taken++) {
        size_t slice = ranking_take(&ranking);
        if (taken == 0 || ranking_compare(&ranking, leader, slice) != 0)
            leader = slice;
        leaders[slice] = leader;
        if (attrs->sorted && leader == slice)
            groups[slice].integer = (int64_t)groups_found++;
    }
    for (size_t slice = 0; slice < count; slice++) {
        if (!attrs->sorted && leaders[slice] == slice)
            groups[slice].integer = (int64_t)groups_found++;
        int64_t group = groups[slice].integer = groups[leaders[slice]].integer;
        firsts[group].integer = (int64_t)leaders[slice];
        sizes[group].integer++;
    }
    return ASSAY_OK;
}

static const struct attr_field UNIQUE_FIELDS[] = {
    ATTR_FIELD(struct unique_attrs, axis, ATTR_INT),
    ATTR_FIELD(struct unique_attrs, sorted, ATTR_BOOL),
    {0},
};

const struct op op_unique = {
    .name = "unique",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = UNIQUE_OUTPUT_COUNT,
    .attrs_size = sizeof(struct unique_attrs),
    .fields = UNIQUE_FIELDS,
    .infer_types = unique_types,
    .infer_shapes = unique_shapes,
    .reference = unique_reference,
    .scratch_bytes = unique_scratch_bytes,
};
