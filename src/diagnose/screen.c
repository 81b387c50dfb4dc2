/* When the results of two runtimes count as different. */
#include "diagnose/contest.h"

#include "ops/ops.h"
#include "verify/replay.h"

#include <math.h>

/* Of |expected| + the tensor's RMS. A fault this small hardly shows in an end result, which is allowed 1e-3. */
static const double SHORT_PIECE_SHARE = 2e-5;
/* Honest flips within a short piece move fewer of the elements by a step. A wrong rounding rule moves up to half. */
enum { FLIPPED_ONE_IN = 8 };

struct wide_tensor *widen_tensor(struct arena *arena, const assay_tensor *tensor) {
    const struct tensor view = {{tensor->dtype, tensor->shape, NULL}, tensor->data};
    return widen_binding(arena, (struct binding){.tensor = &view});
}

struct tolerance screen_tolerance(enum screen screen, const assay_model *model, const struct wide_tensor *expected) {
    const assay_verify_options options = {.roundings_flip = model->info.roundings_flip};
    struct tolerance tolerance = end_result_tolerance(&options, expected);
    if (screen == SCREEN_END_RESULT || options.roundings_flip)
        return tolerance;
    return (struct tolerance){tolerance.absolute / tolerance.relative * SHORT_PIECE_SHARE, SHORT_PIECE_SHARE};
}

/* How far apart the values lie that a quantised or dequantised result can take; 0 for any other. */
static double quantization_step(const struct value *value) {
    if (dtype_is_integer(value->type.dtype))
        return assay_dtype_size(value->type.dtype) <= 2;
    while (value->producer && (value->producer->op->is_view || input_set_has(value->producer->op->moved_inputs, 0)))
        value = value->producer->inputs[0];
    const struct node *dequantize = value_made_by(value, &op_dequantize);
    const struct quantization *quantization = dequantize ? dequantize->inputs[0]->type.quantization : NULL;
    double step = 0;
    for (size_t i = 0; quantization && i < quantization->count; i++)
        step = fmax(step, fabsf(quantization->scales[i]));
    return step;
}

static bool compare_in_steps(enum screen screen, const assay_model *model, double step,
                             const struct wide_tensor *actual, struct wide_tensor *expected, struct arena *scratch,
                             assay_difference *difference) {
    int channel_axis = guess_channel_axis(&expected->type.shape);
    if (step > 0 && screen == SCREEN_SHORT_PIECE) {
        if (!compare_tensors(actual, expected, (struct tolerance){step / 2, 0}, channel_axis, scratch, difference))
            return false;
        if (difference->differing > 1 + difference->count / FLIPPED_ONE_IN)
            return true;
    }
    if (step > 0 && !(expected->bounds = ARENA_ARRAY(scratch, double, expected->count)))
        return false;
    for (size_t i = 0; step > 0 && i < expected->count; i++)
        expected->bounds[i] = step;
    return compare_tensors(actual, expected, screen_tolerance(screen, model, expected), channel_axis, scratch,
                           difference);
}

bool screen_output(enum screen screen, const assay_model *model, size_t output, const assay_tensor *actual,
                   const assay_tensor *expected, assay_difference *difference) {
    struct arena scratch = {.allocator = &model->allocator};
    struct wide_tensor *got = widen_tensor(&scratch, actual), *wanted = widen_tensor(&scratch, expected);
    double step = model->info.roundings_flip ? quantization_step(model->imported.graph->outputs.items[output]) : 0;
    bool is_done = got && wanted && compare_in_steps(screen, model, step, got, wanted, &scratch, difference);
    arena_release(&scratch);
    return is_done;
}
