/* The same values under another scale: alone, and as the parts of a concatenation. */
#include "base/arithmetic.h"
#include "ops/quantized/records.h"
#include "ops/rules.h"

static assay_status requantize_types(const struct node *node, assay_error *error) {
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
    if (assay_dtype_size(x->dtype) > 4 || assay_dtype_size(y->dtype) > 4)
        return FAIL(error, ASSAY_UNSUPPORTED, "there is no recipe from %s to %s", assay_dtype_name(x->dtype),
                    assay_dtype_name(y->dtype));
    TRY(check_scales(x, "the input", false, error));
    return check_scales(y, "the result", false, error);
}

static assay_status requantize_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    struct rescale rescale =
        rescale_of((double)scale_of(&x->type, 0) / scale_of(&y->type, 0), evaluation->node->rounding);
    struct integer_range range = stored_range(&y->type);
    for (size_t i = 0; i < y->count; i++) {
        int64_t steps = rescale_apply(&rescale, x->cells[i].integer - zero_point_of(&x->type, 0));
        y->cells[i].integer = clamp_int(steps + zero_point_of(&y->type, 0), range.low, range.high);
    }
    return ASSAY_OK;
}

const struct quantized_op QUANTIZED_QUANTIZE = {.check_types = requantize_types, .reference = requantize_reference};

static assay_status concat_types(const struct node *node, assay_error *error) {
    for (size_t i = 0; i < node->input_count; i++)
        if (!node->inputs[i])
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is missing", i);
    return check_activations(node, node->input_count, error);
}

/* In float32, whatever the rounding. */
static void requantize_run(const struct type *from, const struct type *to, union cell *cells, size_t count) {
    float factor = scale_of(from, 0) * (1 / scale_of(to, 0)), offset = (float)-zero_point_of(from, 0) * factor;
    for (size_t i = 0; i < count; i++) {
        double steps = roundf((float)cells[i].integer * factor + offset);
        cells[i] = cell_from_real(to->dtype, steps + (double)zero_point_of(to, 0));
    }
}

static assay_status concat_reference(const struct evaluation *evaluation) {
    const struct axis_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *y = &evaluation->outputs[0];
    TRY(op_concat.reference(evaluation));
    struct axis_split whole = split_at_axis(&y->type.shape, attrs->axis);
    for (size_t i = 0, offset = 0; i < evaluation->node->input_count; i++) {
        const struct type *part = &evaluation->inputs[i].type;
        size_t run = split_at_axis(&part->shape, attrs->axis).length * whole.inner;
        bool changes = run > 0 && !quantization_equal(part->quantization, y->type.quantization);
        for (size_t at = offset; changes && at < y->count; at += whole.length * whole.inner)
            requantize_run(part, &y->type, y->cells + at, run);
        offset += run;
    }
    return ASSAY_OK;
}

const struct quantized_op QUANTIZED_CONCAT = {.check_types = concat_types, .reference = concat_reference};
