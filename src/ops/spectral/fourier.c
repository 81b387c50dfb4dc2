/* The Fourier transform along an axis, and that of overlapping frames. */
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/spectral.h"
#include "ops/spectral/fft.h"
#include "ops/terms.h"

/* Of the sum of a signal's magnitudes, since a fast transform mixes every sample into every bin. */
enum { TRANSFORM_ROUNDINGS = 32 };

static const struct attr_field FOURIER_FIELDS[] = {
    ATTR_FIELD(struct fourier_attrs, inverse, ATTR_BOOL),
    ATTR_FIELD(struct fourier_attrs, one_sided, ATTR_BOOL),
    {0},
};

/* ---- One signal ---- */

/* Numbers of `parts` cells each, which start `stride` cells apart. */
struct signal {
    size_t first, stride, count, parts;
};

static size_t parts_of(const assay_shape *shape) {
    return (size_t)shape->dims[shape->rank - 1];
}

/* Cuts or pads it to the transform's length, and returns the bound of the unscaled transform. `window` may be NULL. */
static double load_signal(const struct fft *fft, const struct wide_tensor *x, struct signal signal,
                          const struct wide_tensor *window) {
    double magnitude = 0, carried = 0;
    for (size_t i = 0; i < fft->length; i++) {
        struct estimate parts[2] = {{0, 0}, {0, 0}};
        for (size_t part = 0; i < signal.count && part < signal.parts; part++) {
            parts[part] = estimate_at(x, signal.first + i * signal.stride + part);
            if (window)
                parts[part] = estimate_product(parts[part], estimate_at(window, i));
            magnitude += fabs(parts[part].value);
            carried += parts[part].bound;
        }
        fft->values[i] = (struct phasor){parts[0].value, parts[1].value};
    }
    return carried + rounding_error(x->type.dtype, TRANSFORM_ROUNDINGS, magnitude);
}

/* The inverse is the forward transform read backwards, and scaled. */
static void store_transform(const struct fft *fft, bool inverse, double bound, struct wide_tensor *y,
                            struct signal signal) {
    fft_forward(fft);
    double divisor = inverse ? (double)fft->length : 1;
    for (size_t i = 0; i < signal.count; i++) {
        struct phasor value = fft->values[inverse && i ? fft->length - i : i];
        for (size_t part = 0; part < signal.parts; part++)
            store_estimate(y, signal.first + i * signal.stride + part,
                           (struct estimate){(part ? value.imaginary : value.real) / divisor, bound / divisor});
    }
}

static assay_status check_signal(const struct node *node, input_set scalars, assay_error *error) {
    const assay_shape *x = input_shape(node, 0);
    if (x->rank < 2 || (parts_of(x) != 1 && parts_of(x) != 2))
        return FAIL(error, ASSAY_BAD_MODEL, "a signal must end in an axis of size 1 or 2, but its shape is %s",
                    shape_text(x).text);
    return check_single_numbers(node, scalars, error);
}

static assay_status check_length(int64_t length, assay_error *error) {
    if (length < 1 || length > MAX_ELEMENTS)
        return FAIL(error, ASSAY_BAD_MODEL, "a transform cannot have length %lld", (long long)length);
    return ASSAY_OK;
}

/* ---- Along an axis ---- */

static bool gives_real_signal(const struct node *node) {
    const struct fourier_attrs *attrs = node->attrs;
    return attrs->inverse && attrs->one_sided;
}

static int dft_axis(const struct node *node) {
    return resolve_axis(constant_integer(node->inputs[DFT_AXIS], 0), input_shape(node, DFT_X)->rank);
}

static int64_t dft_length(const struct node *node) {
    if (node_input(node, DFT_LENGTH))
        return constant_integer(node->inputs[DFT_LENGTH], 0);
    int64_t size = input_shape(node, DFT_X)->dims[dft_axis(node)];
    return gives_real_signal(node) ? 2 * (size - 1) : size;
}

static assay_status dft_shapes(const struct node *node, assay_error *error) {
    const struct fourier_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, DFT_X);
    TRY(check_signal(node, node->op->shape_operands, error));
    TRY(check_axis(constant_integer(node->inputs[DFT_AXIS], 0), x->rank, error));
    if (dft_axis(node) == x->rank - 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the last axis holds the parts of a number, and cannot be transformed");
    int64_t length = dft_length(node);
    TRY(check_length(length, error));
    assay_shape *y = output_shape(node, 0);
    *y = *x;
    y->dims[dft_axis(node)] = attrs->one_sided && !attrs->inverse ? length / 2 + 1 : length;
    y->dims[y->rank - 1] = gives_real_signal(node) ? 1 : 2;
    return ASSAY_OK;
}

static size_t dft_scratch_bytes(const struct node *node) {
    return fft_scratch_bytes((size_t)dft_length(node));
}

static struct signal signal_along(const assay_shape *shape, int axis, size_t index) {
    struct axis_split split = split_at_axis(shape, axis);
    size_t parts = parts_of(shape), cell = index * parts;
    return (struct signal){cell / split.inner * split.length * split.inner + cell % split.inner, split.inner,
                           split.length, parts};
}

static void mirror_spectrum(const struct fft *fft) {
    for (size_t i = 1; 2 * i < fft->length; i++)
        fft->values[fft->length - i] = (struct phasor){fft->values[i].real, -fft->values[i].imaginary};
}

static assay_status dft_reference(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    const struct fourier_attrs *attrs = node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[DFT_X];
    struct wide_tensor *y = &evaluation->outputs[0];
    struct fft fft = fft_start((size_t)dft_length(node), evaluation->scratch);
    int axis = dft_axis(node);
    size_t signals = y->count / (size_t)y->type.shape.dims[axis] / parts_of(&y->type.shape);
    for (size_t i = 0; i < signals; i++) {
        double bound = load_signal(&fft, x, signal_along(&x->type.shape, axis, i), NULL);
        if (gives_real_signal(node)) {
            mirror_spectrum(&fft);
            bound *= 2;
        }
        store_transform(&fft, attrs->inverse, bound, y, signal_along(&y->type.shape, axis, i));
    }
    return ASSAY_OK;
}

const struct op op_dft = {
    .name = "dft",
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs_size = sizeof(struct fourier_attrs),
    .fields = FOURIER_FIELDS,
    .shape_operands = INPUT(DFT_AXIS) | INPUT(DFT_LENGTH),
    .infer_types = infer_indexed_float_type,
    .infer_shapes = dft_shapes,
    .reference = dft_reference,
    .scratch_bytes = dft_scratch_bytes,
};

/* ---- Of frames ---- */

static assay_status stft_types(const struct node *node, assay_error *error) {
    return infer_floats_and_indices(node, node->op->shape_operands, error);
}

static int64_t frame_length(const struct node *node) {
    if (node_input(node, STFT_LENGTH))
        return constant_integer(node->inputs[STFT_LENGTH], 0);
    if (node_input(node, STFT_WINDOW))
        return (int64_t)shape_count(input_shape(node, STFT_WINDOW));
    return input_shape(node, STFT_X)->dims[1];
}

static assay_status stft_shapes(const struct node *node, assay_error *error) {
    const struct fourier_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, STFT_X);
    /* PyTorch exports a real signal without its last axis. */
    if (x->rank == 2)
        TRY(check_single_numbers(node, node->op->shape_operands, error));
    else
        TRY(check_signal(node, node->op->shape_operands, error));
    int64_t length = frame_length(node), step = constant_integer(node->inputs[STFT_STEP], 0);
    TRY(check_length(length, error));
    if (x->rank > 3 || step < 1 || length > x->dims[1])
        return FAIL(error, ASSAY_BAD_MODEL, "a signal of shape %s has no frames of length %lld that lie %lld apart",
                    shape_text(x).text, (long long)length, (long long)step);
    if (node_input(node, STFT_WINDOW) && !shape_equal(input_shape(node, STFT_WINDOW), &(assay_shape){1, {length}}))
        return FAIL(error, ASSAY_BAD_MODEL, "a window of shape %s does not fit frames of length %lld",
                    shape_text(input_shape(node, STFT_WINDOW)).text, (long long)length);
    *output_shape(node, 0) =
        (assay_shape){4, {x->dims[0], (x->dims[1] - length) / step + 1, attrs->one_sided ? length / 2 + 1 : length, 2}};
    return ASSAY_OK;
}

static size_t stft_scratch_bytes(const struct node *node) {
    return fft_scratch_bytes((size_t)frame_length(node));
}

static assay_status stft_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[STFT_X], *window = &evaluation->inputs[STFT_WINDOW];
    struct wide_tensor *y = &evaluation->outputs[0];
    struct fft fft = fft_start((size_t)frame_length(evaluation->node), evaluation->scratch);
    struct axis_split split = split_at_axis(&x->type.shape, 1);
    size_t frames = (size_t)y->type.shape.dims[1], step = (size_t)evaluation->inputs[STFT_STEP].cells->integer;
    for (size_t i = 0; i < split.outer * frames; i++) {
        size_t start = i / frames * split.length + i % frames * step;
        struct signal frame = {start * split.inner, split.inner, fft.length, split.inner};
        double bound = load_signal(&fft, x, frame, window->cells ? window : NULL);
        store_transform(&fft, false, bound, y, signal_along(&y->type.shape, 2, i));
    }
    return ASSAY_OK;
}

const struct op op_stft = {
    .name = "stft",
    .min_inputs = 2,
    .max_inputs = 4,
    .attrs_size = sizeof(struct fourier_attrs),
    .fields = FOURIER_FIELDS,
    .shape_operands = INPUT(STFT_STEP) | INPUT(STFT_LENGTH),
    .infer_types = stft_types,
    .infer_shapes = stft_shapes,
    .reference = stft_reference,
    .scratch_bytes = stft_scratch_bytes,
};
