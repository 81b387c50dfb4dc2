/* Tells the float tensor behind a quantised one from one fast run of each model. Unlike the comparison of two models it
 * looks for no fault, and so can trust a name unless the numbers speak clearly for another tensor. */
#include "api/recording.h"
#include "base/arithmetic.h"
#include "diagnose/numbers.h"
#include "ops/ops.h"
#include "quantize/ranking/twin.h"

#include <ctype.h>
#include <math.h>

enum { PROBED_ELEMENTS = 512 };
/* In sums of squares: how far a tensor may lie from one of another name, as a share of its own size; and how much
 * nearer that must be to outweigh a name. */
static const double NEAR_ENOUGH = 0.5, CLEARLY_NEARER = 0.25;

struct candidate {
    const struct recorded *floats;
    size_t name_length; /* if the quantised tensor is named after it */
    double distance;
    bool is_near;
};

/* Between ONNX's operators the integers are plain, and their scale stands one node before. */
static const struct quantization *quantization_of(const struct value *value) {
    const struct node *node = value_made_by(value, &op_reinterpret);
    return node && !value->type.quantization ? node->inputs[0]->type.quantization : value->type.quantization;
}

/* Quantisers add a suffix, as in "x_quantized". */
static size_t shared_name_length(const char *name, const char *quantized) {
    size_t length = strlen(name);
    return strncmp(name, quantized, length) == 0 && !isalnum((unsigned char)quantized[length]) ? length : 0;
}

/* What saturation cuts off counts a little, to tell a ReLU's result from its input. */
static void measure(const struct tensor *stored, struct candidate *candidate) {
    static const uint64_t PRIME = 2654435761U;
    const assay_tensor *floats = candidate->floats->edge.tensor;
    const assay_shape *shape = &stored->type.shape;
    struct permutation layout = layout_between(&floats->shape, shape);
    int64_t strides[ASSAY_MAX_RANK];
    shape_strides(&floats->shape, strides);
    size_t count = shape_count(shape);
    double step = step_at(&stored->type, 0), distance = 0, cut_off = 0, size = 0;
    for (size_t i = 0; i < min_size(count, PROBED_ELEMENTS); i++) {
        size_t place = (size_t)(i * PRIME % count), own_place = layout.rank ? 0 : place, rest = place;
        for (int axis = layout.rank; axis-- > 0; rest /= (size_t)shape->dims[axis])
            own_place += rest % (size_t)shape->dims[axis] * (size_t)strides[layout.axes[axis]];
        double number = number_at(stored, place), real = load_float(floats->data, own_place);
        double held = saturated(&stored->type, 0, real);
        distance += (number - held) * (number - held);
        cut_off += fmin((real - held) * (real - held), step * step);
        size += number * number + step * step / 2;
    }
    candidate->distance = distance + cut_off;
    candidate->is_near = distance <= NEAR_ENOUGH * size;
}

/* Reshapes give several tensors the same numbers: each quantised one takes the first that is left. */
static bool is_nearer(const struct candidate *a, const struct candidate *b, const bool *is_taken) {
    if (a->distance != b->distance)
        return a->distance < b->distance;
    return is_taken[b->floats->edge.value->id] && !is_taken[a->floats->edge.value->id];
}

static const struct value *find_original(const assay_recording *floats, const char *name, const struct tensor *stored,
                                         const bool *is_taken) {
    struct candidate named = {0}, nearest = {0};
    for (size_t i = 0; i < floats->tensors.count; i++) {
        const struct recorded *tensor = &floats->tensors.items[i];
        if (tensor->is_fixed || tensor->edge.tensor->dtype != ASSAY_FLOAT32 || !tensor->edge.name ||
            shape_count(&tensor->edge.tensor->shape) != shape_count(&stored->type.shape))
            continue;
        struct candidate candidate = {.floats = tensor, .name_length = shared_name_length(tensor->edge.name, name)};
        measure(stored, &candidate);
        if (candidate.name_length > named.name_length)
            named = candidate;
        if (candidate.is_near && (!nearest.floats || is_nearer(&candidate, &nearest, is_taken)))
            nearest = candidate;
    }
    bool trusts_name = named.floats && !(nearest.floats && nearest.distance < CLEARLY_NEARER * named.distance);
    const struct recorded *found = trusts_name ? named.floats : nearest.floats;
    return found ? found->edge.value : NULL;
}

/* Lists the nodes that read the floats which `codes` are made of. */
static bool find_bypassers(const struct graph *graph, const struct value *codes, struct arena *arena,
                           struct node_info_list *bypassers) {
    const struct node *quantize =
        value_made_by(value_made_by(codes, &op_reinterpret) ? codes->producer->inputs[0] : codes, &op_quantize);
    for (size_t n = 0; quantize && !quantize->rounding && n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count && node->op != &op_quantize && node->source; i++)
            if (node->inputs[i] == quantize->inputs[0] && !node_info_list_add(bypassers, &node->source->info, arena))
                return false;
    }
    return true;
}

static bool match_results(const assay_recording *floats, const assay_recording *integers, struct arena *arena,
                          struct stored_values *results, size_t *unmatched) {
    bool *is_taken = ARENA_ARRAY(arena, bool, floats->model->imported.graph->values.count);
    for (size_t i = 0; is_taken && i < integers->tensors.count; i++) {
        const struct cut_tensor *edge = &integers->tensors.items[i].edge;
        struct tensor stored = {{edge->tensor->dtype, edge->tensor->shape, quantization_of(edge->value)},
                                edge->tensor->data};
        if (integers->tensors.items[i].is_fixed || !stored.type.quantization || !shape_count(&stored.type.shape))
            continue;
        const struct value *original = stored.type.quantization->count == 1
                                           ? find_original(floats, edge->name ? edge->name : "", &stored, is_taken)
                                           : NULL;
        *unmatched += !original;
        if (!original)
            continue;
        is_taken[original->id] = true;
        struct stored_value result = {.value = original, .stored = stored.type};
        if (!find_bypassers(integers->model->imported.graph, edge->value, arena, &result.bypassers) ||
            !LIST_PUSH(arena, results, result))
            return false;
    }
    return is_taken != NULL;
}

static assay_status record(const assay_model *model, const assay_tensor *inputs, const assay_session *like,
                           struct arena *arena, assay_recording **recording, assay_error *error) {
    const assay_tensor **pointers = ARENA_ARRAY(arena, const assay_tensor *, model->info.input_count);
    if (!pointers)
        return fail_no_memory(error);
    for (size_t i = 0; i < model->info.input_count; i++)
        pointers[i] = &inputs[i];
    assay_session_options options = {.size = sizeof options,
                                     .backend = like->info.backend,
                                     .device = like->info.device,
                                     .threads = like->info.threads,
                                     .timeout = session_timeout(like)};
    return assay_model_record(model, pointers, &options, recording, error);
}

assay_status twin_find_results(const assay_session *original, const assay_model *quantized, struct arena *arena,
                               struct stored_values *results, size_t *unmatched, assay_error *error) {
    const assay_model *model = original->model;
    assay_tensor *inputs = ARENA_ARRAY(arena, assay_tensor, model->info.input_count), *converted;
    if (!inputs)
        return fail_no_memory(error);
    for (size_t i = 0; i < model->info.input_count; i++) {
        const struct tensor *input = &executor_inputs(&original->executor)[i];
        inputs[i] = (assay_tensor){input->type.dtype, input->type.shape, input->data};
    }
    TRY(twin_inputs(model, quantized, inputs, arena, &converted, error));
    assay_recording *floats = NULL, *integers = NULL;
    assay_status status = record(model, inputs, original, arena, &floats, error);
    if (status == ASSAY_OK)
        status = record(quantized, converted, original, arena, &integers, error);
    if (status == ASSAY_OK && !match_results(floats, integers, arena, results, unmatched))
        status = fail_no_memory(error);
    assay_recording_free(floats);
    assay_recording_free(integers);
    return status;
}
