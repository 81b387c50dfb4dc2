/* How far a quantised model's outputs lie from the float model's. */
#include "quantize/quantizer.h"

#include <math.h>

enum { FLOAT_SIDE, QUANTIZED_SIDE, SIDES };

struct squares {
    double error, expected;
};

static size_t largest_in_row(const assay_tensor *tensor, size_t first, size_t length) {
    size_t best = first;
    double largest = -INFINITY;
    for (size_t i = first; i < first + length; i++) {
        double element = assay_tensor_get(tensor, i);
        best = element > largest ? i : best;
        largest = element > largest ? element : largest;
    }
    return best;
}

/* Where the shapes differ, as the number of detections may, all of the float output counts as error. What is not finite
 * in the float output does not count. */
static void add_sample(const assay_tensor *expected, const assay_tensor *actual, struct squares *squares,
                       assay_output_error *output) {
    size_t count = assay_tensor_count(expected);
    bool is_comparable = shape_equal(&expected->shape, &actual->shape);
    for (size_t i = 0; i < count; i++) {
        double wanted = assay_tensor_get(expected, i);
        if (!isfinite(wanted))
            continue;
        double difference = fabs(wanted - (is_comparable ? assay_tensor_get(actual, i) : 0));
        squares->expected += wanted * wanted;
        squares->error += difference * difference;
        output->max_error = fmax(output->max_error, difference);
    }
    size_t length = expected->shape.rank ? (size_t)expected->shape.dims[expected->shape.rank - 1] : 1;
    for (size_t first = 0; dtype_is_float(expected->dtype) && length > 1 && first < count; first += length) {
        output->rows++;
        output->top1_agreement +=
            is_comparable && largest_in_row(expected, first, length) == largest_in_row(actual, first, length);
    }
}

static assay_status compare_sessions(const struct quantizer *quantizer, assay_session *const *sessions,
                                     struct squares *squares, assay_output_error *outputs, assay_error *error) {
    const assay_model_info *info = &quantizer->model->info;
    for (size_t i = 0; i < info->output_count; i++)
        outputs[i] = (assay_output_error){.name = info->outputs[i]->name};
    for (size_t sample = 0; sample < quantizer->samples.count; sample++) {
        TRY(samples_run(&quantizer->samples, sample, sessions, SIDES, error));
        for (size_t i = 0; i < info->output_count; i++)
            add_sample(assay_session_output(sessions[FLOAT_SIDE], i), assay_session_output(sessions[QUANTIZED_SIDE], i),
                       &squares[i], &outputs[i]);
        quantizer_progress(quantizer, "measuring", sample + 1, quantizer->samples.count);
    }
    for (size_t i = 0; i < info->output_count; i++)
        outputs[i].relative_error = squares[i].error == 0 ? 0 : sqrt(squares[i].error / squares[i].expected);
    return ASSAY_OK;
}

assay_status quantizer_measure(const struct quantizer *quantizer, struct bytes file, assay_output_error *outputs,
                               assay_error *error) {
    const assay_model *model = quantizer->model;
    struct arena arena = {.allocator = &model->allocator};
    struct squares *squares = ARENA_ARRAY(&arena, struct squares, model->info.output_count);
    assay_model *quantized = NULL;
    assay_session *sessions[SIDES] = {NULL};
    assay_status status = squares ? quantizer_open(quantizer, file, &quantized, error) : fail_no_memory(error);
    for (int side = 0; side < SIDES && status == ASSAY_OK; side++)
        status = quantizer_session(quantizer, side == FLOAT_SIDE ? model : quantized, NULL, 0, &sessions[side], error);
    if (status == ASSAY_OK)
        status = compare_sessions(quantizer, sessions, squares, outputs, error);
    for (int side = 0; side < SIDES; side++)
        assay_session_close(sessions[side]);
    assay_model_close(quantized);
    arena_release(&arena);
    return status;
}
