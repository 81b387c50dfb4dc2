/* The samples of a deformable convolution. */
#include "ops/rounding.h"
#include "ops/sampling/sampler.h"

static assay_status deform_types(const struct node *node, assay_error *error) {
    return infer_floats_and_indices(node, INPUT(DEFORM_KERNEL_SHAPE), error);
}

/* The number of outputs along a spatial axis; not positive if the window is unusable. */
static double count_windows(const struct window *window, int axis, int64_t input, int64_t size) {
    if (size < 1 || window->stride[axis] < 1 || window->dilation[axis] < 1 || window->pad_begin[axis] < 0 ||
        window->pad_end[axis] < 0 || (window->size[axis] && window->size[axis] != size))
        return 0;
    double padded = (double)(input + window->pad_begin[axis] + window->pad_end[axis]);
    return floor((padded - (double)(size - 1) * window->dilation[axis] - 1) / window->stride[axis]) + 1;
}

static assay_status check_by_tap(const struct node *node, size_t index, assay_shape shape, int64_t channels,
                                 assay_error *error) {
    shape.dims[1] = channels;
    if (node_input(node, index) && !shape_equal(input_shape(node, index), &shape))
        return FAIL(error, ASSAY_BAD_MODEL, "the %s must have shape %s, not %s",
                    index == DEFORM_MASK ? "mask" : "offsets", shape_text(&shape).text,
                    shape_text(input_shape(node, index)).text);
    return ASSAY_OK;
}

static assay_status deform_shapes(const struct node *node, assay_error *error) {
    const struct deform_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, DEFORM_X);
    assay_shape kernel, outputs = *x;
    TRY(check_picture(node, error));
    TRY(read_shape(node->inputs[DEFORM_KERNEL_SHAPE], "kernel's shape", &kernel, error));
    TRY(shape_check(&kernel, ASSAY_BAD_MODEL, error));
    int axes = x->rank - 2;
    if (axes > MAX_SPATIAL)
        return FAIL(error, ASSAY_UNSUPPORTED, "more than %d spatial axes are not supported", MAX_SPATIAL);
    if (attrs->offset_groups < 1 || attrs->offset_groups > x->dims[1] || x->dims[1] % attrs->offset_groups != 0)
        return FAIL(error, ASSAY_BAD_MODEL, "%lld channels do not make %d offset groups", (long long)x->dims[1],
                    attrs->offset_groups);
    bool fits = kernel.rank == axes && (!attrs->window.rank || attrs->window.rank == axes);
    assay_shape *y = output_shape(node, 0);
    *y = (assay_shape){x->rank + 1, {x->dims[0], x->dims[1], (int64_t)shape_count(&kernel)}};
    for (int axis = 0; fits && axis < axes; axis++) {
        double count = count_windows(&attrs->window, axis, x->dims[2 + axis], kernel.dims[axis]);
        fits = count > 0;
        y->dims[3 + axis] = outputs.dims[2 + axis] = fits ? (int64_t)count : 0;
    }
    if (!fits)
        return FAIL(error, ASSAY_BAD_MODEL, "the window of a %s kernel does not fit an input of shape %s",
                    shape_text(&kernel).text, shape_text(x).text);
    TRY(shape_check(y, ASSAY_BAD_MODEL, error));
    TRY(check_by_tap(node, DEFORM_OFFSETS, outputs, attrs->offset_groups * y->dims[2] * axes, error));
    return check_by_tap(node, DEFORM_MASK, outputs, attrs->offset_groups * y->dims[2], error);
}

static size_t deform_scratch_bytes(const struct node *node) {
    return sampler_scratch_bytes(node, SAMPLE_LINEAR);
}

/* `plane` counts through the batch, the offset groups and the taps. */
static void find_position(const struct evaluation *evaluation, size_t plane, size_t point, struct estimate *position) {
    const struct window *window = &((const struct deform_attrs *)evaluation->node->attrs)->window;
    const struct wide_tensor *offsets = &evaluation->inputs[DEFORM_OFFSETS];
    const assay_shape *shape = &offsets->type.shape;
    size_t axes = (size_t)shape->rank - 2, points = shape_span(shape, 2, shape->rank);
    int64_t tap = (int64_t)plane, output = (int64_t)point;
    for (size_t axis = axes; axis-- > 0;) {
        int64_t size = evaluation->inputs[DEFORM_KERNEL_SHAPE].cells[axis].integer, outputs = shape->dims[2 + axis];
        int64_t regular =
            output % outputs * window->stride[axis] + tap % size * window->dilation[axis] - window->pad_begin[axis];
        position[axis] = estimate_at(offsets, (plane * axes + axis) * points + point);
        position[axis].value += (double)regular;
        position[axis].bound += rounding_error(offsets->type.dtype, 1, fabs(position[axis].value));
        tap /= size;
        output /= outputs;
    }
}

static assay_status deform_reference(const struct evaluation *evaluation) {
    const struct deform_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *mask = &evaluation->inputs[DEFORM_MASK];
    struct wide_tensor *y = &evaluation->outputs[0];
    const assay_shape *shape = &y->type.shape;
    struct sampler sampler = sampler_start(evaluation, (struct grid_attrs){SAMPLE_LINEAR, OUTSIDE_ZEROS, false});
    size_t channels = (size_t)(shape->dims[1] / attrs->offset_groups), taps = (size_t)shape->dims[2];
    size_t points = shape_span(shape, 3, shape->rank);
    for (size_t i = 0; i < y->count / channels; i++) {
        size_t plane = i / points, point = i % points, first_plane = plane / taps * channels;
        struct estimate position[MAX_SPATIAL], factor = mask->cells ? estimate_at(mask, i) : (struct estimate){1, 0};
        find_position(evaluation, plane, point, position);
        sample_channels(&sampler, first_plane, channels, position);
        for (size_t channel = 0; channel < channels; channel++)
            store_estimate(y, ((first_plane + channel) * taps + plane % taps) * points + point,
                           estimate_product(sampler.samples[channel], factor));
    }
    return ASSAY_OK;
}

static const struct attr_field DEFORM_FIELDS[] = {
    ATTR_FIELD(struct deform_attrs, window, ATTR_WINDOW),
    ATTR_FIELD(struct deform_attrs, offset_groups, ATTR_INT),
    {0},
};

const struct op op_deform_taps = {
    .name = "deform_taps",
    .min_inputs = DEFORM_MASK,
    .max_inputs = DEFORM_INPUT_COUNT,
    .attrs_size = sizeof(struct deform_attrs),
    .fields = DEFORM_FIELDS,
    .shape_operands = INPUT(DEFORM_KERNEL_SHAPE),
    .infer_types = deform_types,
    .infer_shapes = deform_shapes,
    .reference = deform_reference,
    .scratch_bytes = deform_scratch_bytes,
};
