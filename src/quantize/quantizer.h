/* A float model with what its samples have shown, from which any number of quantised models can be made. */
#ifndef QUANTIZE_QUANTIZER_H
#define QUANTIZE_QUANTIZER_H

#include "api/model.h"

#include <assay/quantize.h>

struct range {
    float low, high;
};

static inline struct range range_union(struct range a, struct range b) {
    return (struct range){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

/* What the samples made of one float32 value. NaNs and infinities are left out. */
struct calibration {
    bool is_known;       /* false for a constant, another type, or a value that never had a finite element */
    bool has_infinities; /* as an attention mask may, which no scale can hold */
    struct range seen;   /* the extremes */
    struct range range;  /* what the chosen method keeps of them; it need not hold zero */
    /* Channels lie along the axis that a convolution takes or gives them on, and otherwise along the last. */
    int32_t channel_axis;
    size_t channel_count; /* 0 if it differs between samples */
    struct range *channel_ranges;
    double *channel_means;
};

struct quantizer {
    const assay_model *model; /* the user's */
    assay_samples samples;
    assay_quantize_options options;
    struct arena arena;
    /* What gets quantised. For TFLite and Circle it is the imported graph; for the others, that graph with constants
     * and batch norm folded. Its nodes' `source` are the model's. */
    const struct graph *graph;
    struct calibration *calibrations; /* by the id of a value of `graph` */
    uint64_t not_finite;
    /* Until this is set, a made model with int8 inputs and outputs has floats around them, so that it can be measured.
     */
    bool shows_integer_io;
};

/* The float model in the format that `path` names, TFLite or Circle. It borrows from `arena`. */
MUST_USE assay_status convert_for_quantizing(const assay_model *model, const assay_samples *samples, const char *path,
                                             struct arena *arena, assay_model **converted, assay_error *error);

/* Prepares the graph and calibrates it. After a failure too, the quantizer must be released. */
MUST_USE assay_status quantizer_start(struct quantizer *quantizer, const assay_model *model,
                                      const assay_samples *samples, const assay_quantize_options *options,
                                      assay_error *error);
void quantizer_release(struct quantizer *quantizer);

/* A session of any model with the options' back end and threads. `outputs` may be NULL, for the model's own. */
MUST_USE assay_status quantizer_session(const struct quantizer *quantizer, const assay_model *model,
                                        const char *const *outputs, size_t output_count, assay_session **session,
                                        assay_error *error);
/* `inputs` has room for a tensor for each of the model's. */
MUST_USE assay_status samples_read(const assay_samples *samples, size_t sample, size_t input_count,
                                   assay_tensor *inputs, assay_error *error);
/* Reads a sample once, and runs each session on it. */
MUST_USE assay_status samples_run(const assay_samples *samples, size_t sample, assay_session *const *sessions,
                                  size_t session_count, assay_error *error);
void quantizer_progress(const struct quantizer *quantizer, const char *task, size_t done, size_t total);

/* ---- Making a quantised model ---- */

/* Both arrays of flags go by source_node.index, and are as long as the model's list of nodes. */
struct quantized_model {
    struct bytes file; /* which assay_model_from_memory opens */
    bool *is_integer;  /* the nodes that work on integers in it: those worth ranking, if nothing was kept in float */
};

/* The nodes that `keep_float` marks stay in float, with their weights. All that is made lies in `arena`. */
MUST_USE assay_status quantizer_make(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                                     struct quantized_model *made, assay_error *error);
/* The same for each family. They find `made->is_integer` allocated and all false. */
MUST_USE assay_status quantize_to_onnx(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                                       struct quantized_model *made, assay_error *error);
MUST_USE assay_status quantize_to_tflite(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                                         struct quantized_model *made, assay_error *error);

/* Opens a made file as the float model was opened. */
MUST_USE assay_status quantizer_open(const struct quantizer *quantizer, struct bytes file, assay_model **model,
                                     assay_error *error);
/* Fills in one entry for each of the model's outputs, from all samples. */
MUST_USE assay_status quantizer_measure(const struct quantizer *quantizer, struct bytes file,
                                        assay_output_error *outputs, assay_error *error);

#endif
