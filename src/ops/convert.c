/* From one element type to another: casts and quantisation. */
#include "ops/quantized/records.h"
#include "ops/quantized/rescale.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

#include <float.h>
#include <inttypes.h>

static const struct attr_field CAST_FIELDS[] = {ATTR_FIELD(struct cast_attrs, to, ATTR_DTYPE), {0}};

static assay_status cast_types(const struct node *node, assay_error *error) {
    const struct cast_attrs *attrs = node->attrs;
    if (dtype_traits(attrs->to)->kind == KIND_NONE || attrs->to == ASSAY_LIST)
        return FAIL(error, ASSAY_UNSUPPORTED, "element type %d is not supported", (int)attrs->to);
    set_output_dtype(node, 0, attrs->to);
    return check_no_lists(node, error);
}

/* Rounding is this operator's whole job, so it is done here and an exact input leaves no slack. */
static struct estimate cast_to_float(assay_dtype dtype, double x, double carried) {
    struct estimate y = {round_to_dtype(dtype, x), 0};
    if (carried != 0) {
        y.bound = widen_bound(y.bound, y.value, round_to_dtype(dtype, x - carried));
        y.bound = widen_bound(y.bound, y.value, round_to_dtype(dtype, x + carried));
    }
    return y;
}

/* A double that rounds to a shorter float as the integer itself does. What it has no room for leaves a 1 in a low
 * place, so that a near tie does not become a tie. */
static double real_for_rounding(assay_dtype dtype, int64_t integer) {
    const uint64_t low_bits = ((uint64_t)1 << (64 - DBL_MANT_DIG)) - 1;
    bool is_negative = integer < 0 && dtype != ASSAY_UINT64;
    uint64_t size = is_negative ? 0 - (uint64_t)integer : (uint64_t)integer;
    if (size >> DBL_MANT_DIG && size & low_bits)
        size = (size & ~low_bits) | (low_bits + 1);
    return is_negative ? -(double)size : (double)size;
}

static assay_status cast_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    const struct dtype_traits *to = dtype_traits(y->type.dtype);
    bool wraps = !dtype_is_float(x->type.dtype) && to->kind != KIND_BOOL;
    bool rounds_integers = wraps && to->kind == KIND_FLOAT && y->type.dtype != ASSAY_FLOAT64;
    for (size_t i = 0; i < y->count; i++) {
        double real = rounds_integers ? real_for_rounding(x->type.dtype, x->cells[i].integer)
                                      : cell_to_real(x->type.dtype, x->cells[i]);
        if (to->kind == KIND_FLOAT)
            store_estimate(y, i, cast_to_float(y->type.dtype, real, bound_at(x, i)));
        else if (wraps)
            y->cells[i].integer = wrap_integer(to, (uint64_t)x->cells[i].integer);
        else
            y->cells[i] = cell_from_real(y->type.dtype, real);
    }
    return ASSAY_OK;
}

const struct op op_cast = {
    .name = "cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct cast_attrs),
    .fields = CAST_FIELDS,
    .aligned_inputs = INPUT(0),
    .infer_types = cast_types,
    .infer_shapes = infer_same_shape,
    .reference = cast_reference,
};

static bool is_quantizable(assay_dtype dtype) {
    return dtype_is_integer(dtype) && assay_dtype_size(dtype) <= 4;
}

static assay_status check_quantized(const struct type *type, assay_error *error) {
    if (!is_quantizable(type->dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "%s cannot hold quantised values", assay_dtype_name(type->dtype));
    if (!type->quantization)
        return FAIL(error, ASSAY_BAD_MODEL, "the quantised tensor has no scale");
    return check_zero_points(type, "the quantised tensor", error);
}

static assay_status check_scale_count(const struct quantization *quantization, const assay_shape *shape,
                                      assay_error *error) {
    if (!quantization || quantization->count == 1)
        return ASSAY_OK;
    TRY(check_axis(quantization->axis, shape->rank, error));
    size_t length = split_at_axis(shape, quantization->axis).length;
    if (length != quantization->count)
        return FAIL(error, ASSAY_BAD_MODEL, "there are %zu scales, but axis %" PRId32 " has size %zu",
                    quantization->count, quantization->axis, length);
    return ASSAY_OK;
}

static assay_status quantized_shapes(const struct node *node, assay_error *error) {
    TRY(check_scale_count(node->inputs[0]->type.quantization, input_shape(node, 0), error));
    TRY(check_scale_count(node->outputs[0]->type.quantization, input_shape(node, 0), error));
    return infer_same_shape(node, error);
}

/* How many consecutive elements share a scale. */
static size_t scale_run(const struct type *type) {
    if (type->quantization->count == 1)
        return shape_count(&type->shape);
    return split_at_axis(&type->shape, type->quantization->axis).inner;
}

static assay_status quantize_types(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (!dtype_is_float(dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "it works on floats, not on %s", assay_dtype_name(dtype));
    return check_quantized(&node->outputs[0]->type, error);
}

/* A node on the integers groups the scales in its own way, which costs a few roundings on either side of it. */
enum { QUANTIZE_ROUNDINGS = 4, DEQUANTIZE_ROUNDINGS = 6 };

static union cell quantize_steps(const struct evaluation *evaluation, double steps, size_t channel) {
    const struct type *type = &evaluation->outputs[0].type;
    steps = ((const struct quantize_attrs *)evaluation->node->attrs)->ties_away ? round(steps) : nearbyint(steps);
    return cell_from_real(type->dtype, steps + (double)type->quantization->zero_points[channel]);
}

/* How many steps from element `index` the result may land: none, unless x lies within its bound of a tie. */
static double steps_in_doubt(const struct evaluation *evaluation, size_t index, size_t channel) {
    const struct wide_tensor *x = &evaluation->inputs[0], *y = &evaluation->outputs[0];
    double scale = y->type.quantization->scales[channel], steps = x->cells[index].real / scale, farthest = 0;
    double doubt = bound_at(x, index) / fabs(scale) + rounding_error(x->type.dtype, QUANTIZE_ROUNDINGS, fabs(steps));
    for (int side = -1; side <= 1 && isfinite(steps); side += 2) {
        int64_t end = quantize_steps(evaluation, steps + side * doubt, channel).integer;
        farthest = fmax(farthest, fabs((double)(end - y->cells[index].integer)));
    }
    return farthest;
}

static assay_status quantize_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    const struct quantization *quantization = y->type.quantization;
    size_t run = scale_run(&y->type);
    for (size_t first = 0, k = 0; first < y->count; first += run, k = (k + 1) % quantization->count)
        for (size_t i = first; i < first + run; i++) {
            /* The formats define the quotient in the input's precision, and that decides which values are ties. */
            double steps = round_to_dtype(x->type.dtype, x->cells[i].real / quantization->scales[k]);
            y->cells[i] = quantize_steps(evaluation, steps, k);
            if (y->bounds)
                y->bounds[i] = steps_in_doubt(evaluation, i, k);
        }
    return ASSAY_OK;
}

static const struct attr_field QUANTIZE_FIELDS[] = {ATTR_FIELD(struct quantize_attrs, ties_away, ATTR_BOOL), {0}};

const struct op op_quantize = {
    .name = "quantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct quantize_attrs),
    .fields = QUANTIZE_FIELDS,
    .aligned_inputs = INPUT(0),
    .infer_types = quantize_types,
    .infer_shapes = quantized_shapes,
    .reference = quantize_reference,
    .flops = count_output_elements,
    .quantized = &QUANTIZED_QUANTIZE,
};

static assay_status reinterpret_types(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (!is_quantizable(dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "%s cannot hold quantised values", assay_dtype_name(dtype));
    node->outputs[0]->type.dtype = dtype;
    return ASSAY_OK;
}

const struct op op_reinterpret = {
    .name = "reinterpret",
    .min_inputs = 1,
    .max_inputs = 1,
    .moved_inputs = INPUT(0),
    .aligned_inputs = INPUT(0),
    .is_view = true,
    .infer_types = reinterpret_types,
    .infer_shapes = quantized_shapes,
    .reference = copy_reference,
};

static assay_status dequantize_types(const struct node *node, assay_error *error) {
    const struct cast_attrs *attrs = node->attrs;
    if (!dtype_is_float(attrs->to))
        return FAIL(error, ASSAY_UNSUPPORTED, "it gives floats, not %s", assay_dtype_name(attrs->to));
    set_output_dtype(node, 0, attrs->to);
    return check_quantized(&node->inputs[0]->type, error);
}

static assay_status dequantize_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    const struct quantization *quantization = x->type.quantization;
    size_t run = scale_run(&x->type);
    for (size_t first = 0, k = 0; first < y->count; first += run, k = (k + 1) % quantization->count)
        for (size_t i = first; i < first + run; i++) {
            double real =
                ((double)x->cells[i].integer - (double)quantization->zero_points[k]) * quantization->scales[k];
            double carried = bound_at(x, i) * fabsf(quantization->scales[k]);
            double own =
                rounding_error(y->type.dtype, y->type.dtype == ASSAY_FLOAT32 ? DEQUANTIZE_ROUNDINGS : 2, fabs(real));
            store_estimate(y, i, (struct estimate){real, carried + own});
        }
    return ASSAY_OK;
}

const struct op op_dequantize = {
    .name = "dequantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct cast_attrs),
    .fields = CAST_FIELDS,
    .aligned_inputs = INPUT(0),
    .infer_types = dequantize_types,
    .infer_shapes = quantized_shapes,
    .reference = dequantize_reference,
    .flops = count_output_elements,
};
