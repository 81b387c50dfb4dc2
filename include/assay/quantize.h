/* Quantising a trained float model to int8. */
#ifndef ASSAY_QUANTIZE_H
#define ASSAY_QUANTIZE_H

#include <assay/ranking.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How the range of a tensor is chosen from the values that it takes on the samples. */
typedef enum assay_calibration {
    ASSAY_CALIBRATION_MINMAX = 0,     /* all of them */
    ASSAY_CALIBRATION_PERCENTILE = 1, /* all but the rarest at either end */
    ASSAY_CALIBRATION_KL = 2          /* the range that loses the least information */
} assay_calibration;

typedef struct assay_quantize_options {
    size_t size;
    assay_calibration calibration;
    double percentile;             /* the share that is kept, in percent; default 99.999 */
    const char *const *keep_float; /* nodes that stay as they are, by their name or their operator's */
    size_t keep_float_count;
    const assay_session_options *session; /* its back end, instruction set and threads run the samples */
    assay_progress_fn *progress;          /* called after each run of a sample */
    void *user;
    bool integer_io; /* for TFLite and Circle: float inputs and outputs become int8 too */
    bool rank;       /* also rank the layers, as assay_rank_layers does */
    /* If not 0: the error, as ranking.h measures it, to stay within on the samples by keeping few layers in float. */
    double budget;
} assay_quantize_options;

/* How far an output of the quantised model lies from the float model's, over all samples. */
typedef struct assay_output_error {
    const char *name;
    double relative_error; /* the RMS of the difference over the RMS of the float output */
    double max_error;
    uint64_t rows; /* vectors along the last axis; 0 unless the output is of floats and that axis has several */
    uint64_t top1_agreement; /* the rows whose largest element is the same one */
} assay_output_error;

typedef struct assay_quantization {
    const char *format; /* "ONNX", "TFLite" or "Circle" */
    uint64_t file_bytes;
    size_t integer_count; /* the model's nodes that now work on integers */
    size_t kept_count;    /* those that were chosen to stay in float */
    const assay_node_info *const *kept;
    uint64_t not_finite; /* NaNs and infinities that the samples gave rise to, which no range includes */
    size_t output_count;
    const assay_output_error *const *outputs;
    /* With `rank` or a budget: of the model before the budget has kept any layer in float. It is freed with this. */
    const assay_ranking *ranking;
    /* With a budget: the error of the model that was written. If no model with a layer on integers meets it, none is
     * written, and this is the least error that was reached. */
    double budget_error;
    bool misses_budget;
} assay_quantization;

/* Calibrates on the samples and writes the model to `path`, whole or not at all, with int8 weights that have a scale
 * for each channel. TFLite and Circle models stay so, and all others become ONNX in QDQ form, unless `path` ends in
 * .tflite or .circle: then the model is converted first, at the first sample's shapes, and nodes go by their names in
 * that format. Inputs and outputs stay floats by default. `result` may be NULL; free it before closing the model. */
ASSAY_API assay_status assay_quantize(const assay_model *model, const assay_samples *samples, const char *path,
                                      const assay_quantize_options *options, assay_quantization **result,
                                      assay_error *error);
ASSAY_API void assay_quantization_free(assay_quantization *result);

#ifdef __cplusplus
}
#endif

#endif
