#include "quantize/calibrate.h"

#include "ops/ops.h"
#include "quantize/histogram.h"

#include <math.h>

static const struct range EMPTY_RANGE = {INFINITY, -INFINITY};

/* A value that is being watched. */
struct tap {
    struct calibration *calibration;
    bool has_channels_first;
    /* No layer lies between it and an output. Its rare extremes are the answer (the winning class, the one detection),
     * so they are never clipped. */
    bool is_result;
    /* Its NaNs and infinities were counted where they arose, or are constants, as in the padding of a max pool. */
    bool is_moved;
    bool was_seen;
    uint64_t per_channel; /* the elements of each channel so far */
    struct histogram *histogram;
};

struct run {
    struct quantizer *quantizer;
    struct arena arena;
    struct tap *taps;         /* by value id */
    struct value_list tapped; /* the session's outputs */
    assay_model *model;
    assay_session *session;
};

/* ---- What to watch ---- */

static bool is_convolution(const struct node *node) {
    return node->op == &op_conv || node->op == &op_conv_transpose;
}

static void describe_taps(const struct graph *graph, struct tap *taps) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        taps[graph->outputs.items[i]->id].is_result = true;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const struct node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->output_count; i++)
            taps[node->outputs[i]->id].is_moved = node->op->moved_inputs || node->op->is_view;
        if (is_convolution(node) && ((const struct conv_attrs *)node->attrs)->layout == CHANNELS_FIRST)
            taps[node->inputs[LINEAR_X]->id].has_channels_first = taps[node->outputs[0]->id].has_channels_first = true;
        if (is_convolution(node) || node->op == &op_matmul || node->op->reads_only_type)
            continue;
        bool gives_result = false;
        for (size_t i = 0; i < node->output_count; i++)
            gives_result |= taps[node->outputs[i]->id].is_result;
        /* A residual stream reaches the output past every layer, but is no result. */
        bool passes_on = node->op != &op_binary || node->inputs[0]->data || node->inputs[1]->data;
        for (size_t i = 0; gives_result && passes_on && i < node->input_count; i++)
            if (node->inputs[i])
                taps[node->inputs[i]->id].is_result = true;
    }
}

static bool add_taps(struct run *run, struct value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (values[i]->type.dtype != ASSAY_FLOAT32)
            continue;
        struct calibration *calibration = &run->quantizer->calibrations[values[i]->id];
        run->taps[values[i]->id].calibration = calibration;
        calibration->seen = EMPTY_RANGE;
        if (!LIST_PUSH(&run->arena, &run->tapped, values[i]))
            return false;
    }
    return true;
}

static bool find_taps(struct run *run) {
    struct quantizer *quantizer = run->quantizer;
    const struct graph *graph = quantizer->graph;
    quantizer->calibrations = ARENA_ARRAY(&quantizer->arena, struct calibration, graph->values.count);
    run->taps = ARENA_ARRAY(&run->arena, struct tap, graph->values.count);
    bool is_whole = quantizer->calibrations && run->taps && add_taps(run, graph->inputs.items, graph->inputs.count);
    for (size_t n = 0; is_whole && n < graph->nodes.count; n++)
        is_whole = add_taps(run, graph->nodes.items[n]->outputs, graph->nodes.items[n]->output_count);
    if (is_whole)
        describe_taps(graph, run->taps);
    return is_whole;
}

/* A model that borrows the graph, and has every tap for an output. */
static assay_status start_session(struct run *run, assay_error *error) {
    static const assay_value_info ANY_TAP = {.name = "", .dtype = ASSAY_FLOAT32, .shape.rank = ASSAY_OPEN};
    const struct graph *source = run->quantizer->graph;
    TRY(model_create(&run->quantizer->model->allocator, &run->model, error));
    struct imported_model *imported = &run->model->imported;
    *imported = run->quantizer->model->imported;
    imported->arena = &run->model->arena;
    imported->mappings.count = 0;
    imported->outputs = (__typeof__(imported->outputs)){0};
    struct graph *graph = imported->graph = arena_copy(imported->arena, source, sizeof *source);
    if (!graph)
        return fail_no_memory(error);
    graph->outputs = (struct value_list){0};
    for (size_t i = 0; i < run->tapped.count; i++)
        if (!LIST_PUSH(imported->arena, &graph->outputs, run->tapped.items[i]) ||
            !LIST_PUSH(imported->arena, &imported->outputs, &ANY_TAP))
            return fail_no_memory(error);
    for (size_t i = source->outputs.count - source->state.count; i < source->outputs.count; i++)
        if (!LIST_PUSH(imported->arena, &graph->outputs, source->outputs.items[i]))
            return fail_no_memory(error);
    TRY(model_finish(run->model, error));
    return quantizer_session(run->quantizer, run->model, NULL, 0, &run->session, error);
}

/* ---- Extremes and means ---- */

static bool start_channels(struct arena *arena, struct calibration *calibration, int axis, size_t count) {
    calibration->channel_axis = axis;
    calibration->channel_count = count;
    calibration->channel_ranges = ARENA_ARRAY(arena, struct range, count);
    calibration->channel_means = ARENA_ARRAY(arena, double, count);
    for (size_t c = 0; calibration->channel_ranges && c < count; c++)
        calibration->channel_ranges[c] = EMPTY_RANGE;
    return calibration->channel_ranges && calibration->channel_means;
}

/* Returns how many elements were not finite. */
static size_t take_in(const float *elements, size_t count, struct range *range, double *sum, bool *has_infinities) {
    struct range widened = *range;
    double total = 0;
    size_t not_finite = 0;
    for (size_t i = 0; i < count; i++) {
        float x = elements[i];
        if (!isfinite(x)) {
            not_finite++;
            *has_infinities |= !isnan(x);
            continue;
        }
        widened.low = x < widened.low ? x : widened.low;
        widened.high = x > widened.high ? x : widened.high;
        total += x;
    }
    *range = widened;
    *sum += total;
    return not_finite;
}

static bool watch_extremes(struct run *run, struct tap *tap, const assay_tensor *tensor) {
    struct calibration *calibration = tap->calibration;
    const assay_shape *shape = &tensor->shape;
    size_t count = shape_count(shape);
    if (count == 0)
        return true;
    int axis = tap->has_channels_first && shape->rank > 1 ? 1 : shape->rank - 1;
    size_t channels = axis < 0 ? 1 : (size_t)shape->dims[axis];
    if (!tap->was_seen && !start_channels(&run->quantizer->arena, calibration, axis, channels))
        return false;
    tap->was_seen = true;
    uint64_t *not_finite = tap->is_moved ? &(uint64_t){0} : &run->quantizer->not_finite;
    if (calibration->channel_count != channels) {
        for (size_t c = 0; c < calibration->channel_count; c++)
            calibration->seen = range_union(calibration->seen, calibration->channel_ranges[c]);
        calibration->channel_count = 0;
        *not_finite += take_in(tensor->data, count, &calibration->seen, &(double){0}, &calibration->has_infinities);
        return true;
    }
    size_t length = shape_span(shape, axis + 1, shape->rank);
    for (size_t first = 0, c = 0; first < count; first += length, c = c + 1 < channels ? c + 1 : 0)
        *not_finite += take_in((const float *)tensor->data + first, length, &calibration->channel_ranges[c],
                               &calibration->channel_means[c], &calibration->has_infinities);
    tap->per_channel += count / channels;
    return true;
}

static void finish_extremes(const struct tap *tap) {
    struct calibration *calibration = tap->calibration;
    for (size_t c = 0; c < calibration->channel_count; c++) {
        struct range *range = &calibration->channel_ranges[c];
        calibration->seen = range_union(calibration->seen, *range);
        calibration->channel_means[c] /= (double)tap->per_channel;
        if (range->low > range->high)
            *range = (struct range){0, 0};
    }
    calibration->is_known = calibration->seen.low <= calibration->seen.high;
    calibration->range = calibration->seen = calibration->is_known ? calibration->seen : (struct range){0, 0};
}

/* ---- Histograms ---- */

static bool watch_histogram(struct run *run, struct tap *tap, const assay_tensor *tensor) {
    struct range seen = tap->calibration->seen;
    if (tap->is_result || seen.low == seen.high)
        return true;
    if (!tap->histogram && !(tap->histogram = histogram_create(&run->arena, seen)))
        return false;
    histogram_add(tap->histogram, tensor->data, shape_count(&tensor->shape));
    return true;
}

static void finish_histogram(const struct tap *tap, const assay_quantize_options *options) {
    if (tap->histogram)
        tap->calibration->range = options->calibration == ASSAY_CALIBRATION_KL
                                      ? range_by_divergence(tap->histogram)
                                      : range_by_percentile(tap->histogram, options->percentile);
}

/* ---- The passes over the samples ---- */

/* False if memory has run out. */
typedef bool watch_fn(struct run *run, struct tap *tap, const assay_tensor *tensor);

static assay_status watch_samples(struct run *run, watch_fn *watch, const char *task, assay_error *error) {
    const assay_samples *samples = &run->quantizer->samples;
    for (size_t sample = 0; sample < samples->count; sample++) {
        TRY(samples_run(samples, sample, &run->session, 1, error));
        for (size_t i = 0; i < run->tapped.count; i++)
            if (!watch(run, &run->taps[run->tapped.items[i]->id], assay_session_output(run->session, i)))
                return fail_no_memory(error);
        quantizer_progress(run->quantizer, task, sample + 1, samples->count);
    }
    return ASSAY_OK;
}

static assay_status check_inputs_finite(const struct run *run, assay_error *error) {
    const assay_model_info *info = &run->quantizer->model->info;
    for (size_t i = 0; i < info->input_count; i++) {
        const struct tap *tap = &run->taps[run->quantizer->graph->inputs.items[i]->id];
        if (tap->was_seen && !tap->calibration->is_known)
            return FAIL(error, ASSAY_BAD_INPUT, "the samples of input \"%s\" hold nothing but NaNs and infinities",
                        info->inputs[i]->name);
    }
    return ASSAY_OK;
}

static assay_status run_passes(struct run *run, assay_error *error) {
    const assay_quantize_options *options = &run->quantizer->options;
    if (!find_taps(run))
        return fail_no_memory(error);
    if (run->tapped.count == 0)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model computes nothing in float32, so there is nothing to quantise");
    TRY(start_session(run, error));
    TRY(watch_samples(run, watch_extremes, "calibrating", error));
    for (size_t i = 0; i < run->tapped.count; i++)
        finish_extremes(&run->taps[run->tapped.items[i]->id]);
    TRY(check_inputs_finite(run, error));
    if (options->calibration == ASSAY_CALIBRATION_MINMAX)
        return ASSAY_OK;
    TRY(watch_samples(run, watch_histogram, "taking histograms", error));
    for (size_t i = 0; i < run->tapped.count; i++)
        finish_histogram(&run->taps[run->tapped.items[i]->id], options);
    return ASSAY_OK;
}

assay_status calibrate(struct quantizer *quantizer, assay_error *error) {
    struct run run = {.quantizer = quantizer, .arena.allocator = quantizer->arena.allocator};
    assay_status status = run_passes(&run, error);
    assay_session_close(run.session);
    assay_model_close(run.model);
    arena_release(&run.arena);
    return status;
}
