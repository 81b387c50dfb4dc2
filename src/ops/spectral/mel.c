/* The matrix that takes a spectrum to bands on the mel scale. */
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/spectral.h"
#include "ops/terms.h"

static const double CORNER_HERTZ = 700;

static assay_status mel_types(const struct node *node, assay_error *error) {
    set_output_dtype(node, 0, ASSAY_FLOAT64);
    return check_index_types(node, INPUT(MEL_BANDS) | INPUT(MEL_LENGTH) | INPUT(MEL_SAMPLE_RATE), error);
}

static double number(const struct node *node, size_t index) {
    return constant_real(node->inputs[index], 0);
}

static double bin_of(const struct node *node, double hertz) {
    return floor((number(node, MEL_LENGTH) + 1) * hertz / number(node, MEL_SAMPLE_RATE));
}

static assay_status mel_shapes(const struct node *node, assay_error *error) {
    TRY(check_single_numbers(node, ALL_INPUTS, error));
    int64_t bands = constant_integer(node->inputs[MEL_BANDS], 0),
            length = constant_integer(node->inputs[MEL_LENGTH], 0);
    if (bands < 0 || length < 1 || number(node, MEL_SAMPLE_RATE) < 1)
        return FAIL(error, ASSAY_BAD_MODEL, "there cannot be %lld bands of a transform of length %lld at %g Hz",
                    (long long)bands, (long long)length, number(node, MEL_SAMPLE_RATE));
    int64_t bins = length / 2 + 1;
    double lower = number(node, MEL_LOWER_EDGE), upper = number(node, MEL_UPPER_EDGE);
    if (!(lower >= 0 && lower <= upper && bin_of(node, upper) < (double)bins))
        return FAIL(error, ASSAY_BAD_MODEL, "%g Hz to %g Hz is no range within the spectrum", lower, upper);
    *output_shape(node, 0) = (assay_shape){2, {bins, bands}};
    return ASSAY_OK;
}

/* Band i rises from point i to point i + 1, and falls to point i + 2. As ONNX has it, the last stops short of the upper
 * edge. The first is the lower edge exactly, which may lie on the border between two bins. */
static double bin_of_point(const struct node *node, size_t point) {
    double lower = number(node, MEL_LOWER_EDGE), upper = number(node, MEL_UPPER_EDGE);
    double share = (double)point / (number(node, MEL_BANDS) + 2);
    double growth = expm1(share * log((CORNER_HERTZ + upper) / (CORNER_HERTZ + lower)));
    return bin_of(node, lower + (CORNER_HERTZ + lower) * growth);
}

static assay_status mel_reference(const struct evaluation *evaluation) {
    struct wide_tensor *y = &evaluation->outputs[0];
    size_t bins = (size_t)y->type.shape.dims[0], bands = (size_t)y->type.shape.dims[1];
    for (size_t band = 0; band < bands; band++) {
        double low = bin_of_point(evaluation->node, band), peak = bin_of_point(evaluation->node, band + 1);
        double high = bin_of_point(evaluation->node, band + 2);
        for (size_t i = 0; i < bins; i++) {
            double bin = (double)i, weight = bin == peak;
            if (bin > low && bin < peak)
                weight = (bin - low) / (peak - low);
            else if (bin > peak && bin < high)
                weight = (high - bin) / (high - peak);
            store_estimate(y, i * bands + band, (struct estimate){weight, rounding_error(y->type.dtype, 1, weight)});
        }
    }
    return ASSAY_OK;
}

const struct op op_mel_weights = {
    .name = "mel_weights",
    .min_inputs = MEL_INPUT_COUNT,
    .max_inputs = MEL_INPUT_COUNT,
    .shape_operands = ALL_INPUTS,
    .infer_types = mel_types,
    .infer_shapes = mel_shapes,
    .reference = mel_reference,
};
