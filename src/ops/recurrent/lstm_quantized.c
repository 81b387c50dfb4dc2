/* TFLite's integer LSTM: 8-bit inputs, weights and hidden state, with 16-bit gates and cell. A gate has 3 integer bits
 * before its activation and none after it. Scales are multiplied in float32, as TFLite does. */
#include "ops/quantized/fixed_point.h"
#include "ops/quantized/fixed_point16.h"
#include "ops/quantized/rescale.h"
#include "ops/recurrent/lstm.h"

#include <string.h>

enum { GATE_INTEGER_BITS = 3, MOST_CELL_INTEGER_BITS = 6 };
static const float GATE_SCALE = 0x1p-12f;

static input_set input_range(size_t first, size_t end) {
    return INPUT(end) - INPUT(first);
}

int lstm_cell_exponent(const struct node *node) {
    return (int)lroundf(log2f(scale_of(&node->inputs[LSTM_CELL]->type, 0)));
}

static assay_status check_inner_scales(const struct node *node, assay_error *error) {
    const struct lstm_attrs *attrs = node->attrs;
    float cell_scale = scale_of(&node->inputs[LSTM_CELL]->type, 0);
    int exponent = lstm_cell_exponent(node);
    if (fabsf(log2f(cell_scale) - (float)exponent) >= 1e-3f || exponent < -15 || exponent > MOST_CELL_INTEGER_BITS - 15)
        return FAIL(error, ASSAY_UNSUPPORTED, "the cell has the scale %g, not a power of two from 2^-15 to 2^-9",
                    cell_scale);
    if (!isnormal(attrs->gated_scale) || attrs->gated_scale < 0 || attrs->gated_zero_point < INT8_MIN ||
        attrs->gated_zero_point > INT8_MAX)
        return FAIL(error, ASSAY_BAD_MODEL, "the gated cell has no valid scale and zero point");
    for (size_t gate = 0; gate < GATE_COUNT; gate++)
        if (node_input(node, LSTM_NORMS + gate) &&
            (!isnormal(attrs->gate_scales[gate]) || attrs->gate_scales[gate] < 0))
            return FAIL(error, ASSAY_BAD_MODEL, "gate %zu has no valid scale", gate);
    return ASSAY_OK;
}

static assay_status lstm_check_types(const struct node *node, assay_error *error) {
    const struct lstm_attrs *attrs = node->attrs;
    TRY(check_lstm_variant(node, error));
    input_set narrow = input_range(LSTM_X, LSTM_PEEPHOLES) | INPUT(LSTM_PROJECTION) | INPUT(LSTM_HIDDEN);
    input_set biases = input_range(LSTM_BIASES, LSTM_PROJECTION) | INPUT(LSTM_PROJECTION_BIAS);
    TRY(check_integer_inputs(node, narrow, ASSAY_INT8, error));
    TRY(check_integer_inputs(node, biases, ASSAY_INT32, error));
    TRY(check_integer_inputs(node, ~(narrow | biases), ASSAY_INT16, error));
    if (node->outputs[0]->type.dtype != ASSAY_INT8)
        return FAIL(error, ASSAY_UNSUPPORTED, "the integer recipe gives int8");
    TRY(check_scales(&node->outputs[0]->type, "the result", false, error));
    if (attrs->cell.candidate.unary.kind != UNARY_TANH)
        return FAIL(error, ASSAY_UNSUPPORTED, "the integer recipe has no activation but tanh");
    for (size_t i = 1; i < node->output_count; i++) {
        node->outputs[i]->type = node->inputs[LSTM_HIDDEN + i - 1]->type;
        node->outputs[i]->type.shape = OPEN_SHAPE;
    }
    return check_inner_scales(node, error);
}

struct integer_step {
    const struct node *node;
    const struct wide_tensor *inputs;
    const struct lstm_attrs *attrs;
    struct cell_sizes sizes;
    int cell_exponent;
    const union cell *x;
    union cell *hidden, *cell, *gates[GATE_COUNT];
};

static size_t lstm_scratch_bytes(const struct node *node) {
    struct cell_sizes sizes = cell_sizes(node);
    return (sizes.outputs + (1 + GATE_COUNT) * sizes.cells) * sizeof(union cell);
}

static float input_scale(const struct node *node, size_t index) {
    return scale_of(&node->inputs[index]->type, 0);
}

static int64_t saturate8(int64_t x) {
    return clamp_int(x, INT8_MIN, INT8_MAX);
}

/* A limit that is less than one step clips nothing. */
static int64_t limit_in_steps(float limit, float scale, float most) {
    return limit > 0 ? (int64_t)fminf(limit / scale, most) : 0;
}

static int64_t clip_steps(int64_t x, int64_t limit) {
    return limit > 0 ? clamp_int(x, -limit, limit) : x;
}

int64_t lstm_cell_limit(const struct node *node) {
    return limit_in_steps(((const struct lstm_attrs *)node->attrs)->cell_clip, input_scale(node, LSTM_CELL), INT16_MAX);
}

struct gate_recipe lstm_gate_recipe(const struct node *node, enum lstm_gate gate) {
    const struct lstm_attrs *attrs = node->attrs;
    const struct value *peephole = peephole_input(node, gate);
    float scale = node_input(node, LSTM_NORMS + gate) ? attrs->gate_scales[gate] : GATE_SCALE;
    float peephole_scale = peephole ? ldexpf(scale_of(&peephole->type, 0), lstm_cell_exponent(node)) : 0;
    return (struct gate_recipe){
        rescale_of(input_scale(node, LSTM_WEIGHTS + gate) * input_scale(node, LSTM_X) / scale, node->rounding),
        rescale_of(input_scale(node, LSTM_RECURRENT + gate) * input_scale(node, LSTM_HIDDEN) / scale, node->rounding),
        rescale_of(peephole_scale / scale, node->rounding),
    };
}

struct rescale lstm_gated_rescale(const struct node *node) {
    return rescale_of(0x1p-30f / ((const struct lstm_attrs *)node->attrs)->gated_scale, node->rounding);
}

/* TFLite works with ten more bits of fraction, and its variance is right only for a count that is a power of two. */
static void normalize_gate(const struct integer_step *step, enum lstm_gate gate) {
    union cell *values = step->gates[gate];
    int64_t count = (int64_t)step->sizes.cells, sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += values[i].integer;
        squares += values[i].integer * values[i].integer;
    }
    float scale = input_scale(step->node, LSTM_NORMS + gate);
    int64_t mean = sum * 1024 / max_int(count, 1);
    int64_t variance = (squares * ((1 << 20) / max_int(count, 1)) - mean * mean) / (1 << 20);
    if (variance < 1)
        variance = max_int(1, cell_from_real(ASSAY_INT32, 10000 * scale).integer);
    struct rescale inverse_deviation = inverse_sqrt((int32_t)variance, step->node->rounding);
    struct rescale to_gate = rescale_of((double)scale / GATE_SCALE, step->node->rounding);
    for (int64_t i = 0; i < count; i++) {
        int64_t normal = rescale_apply(&inverse_deviation, 1024 * values[i].integer - mean);
        int64_t scaled = normal * step->inputs[LSTM_NORMS + gate].cells[i].integer +
                         step->inputs[LSTM_BIASES + gate].cells[i].integer;
        values[i].integer = saturate16(rescale_apply(&to_gate, (scaled + (scaled > 0 ? 512 : -512)) / 1024));
    }
}

static void compute_gate(const struct integer_step *step, enum lstm_gate gate) {
    const struct wide_tensor *inputs = step->inputs, *peephole = lstm_peephole(inputs, gate);
    bool normalizes = inputs[LSTM_NORMS + gate].cells != NULL;
    struct gate_recipe recipe = lstm_gate_recipe(step->node, gate);

    union cell *values = step->gates[gate];
    for (size_t i = 0; i < step->sizes.cells; i++) {
        int64_t of_x = integer_row_product(&inputs[LSTM_WEIGHTS + gate], i, step->x, step->sizes.sequence.features,
                                           zero_point_of(&inputs[LSTM_X].type, 0));
        int64_t of_hidden = integer_row_product(&inputs[LSTM_RECURRENT + gate], i, step->hidden, step->sizes.outputs,
                                                zero_point_of(&inputs[LSTM_HIDDEN].type, 0));
        int64_t bias = normalizes ? 0 : inputs[LSTM_BIASES + gate].cells[i].integer;
        int64_t sum = saturate16(rescale_apply(&recipe.from_x, of_x + bias));
        sum = saturate16(sum + rescale_apply(&recipe.from_hidden, of_hidden));
        if (peephole)
            sum =
                saturate16(sum + rescale_apply(&recipe.from_cell, peephole->cells[i].integer * step->cell[i].integer));
        values[i].integer = sum;
    }
    if (normalizes)
        normalize_gate(step, gate);
    for (size_t i = 0; i < step->sizes.cells; i++)
        values[i].integer = (gate == GATE_CELL ? tanh16 : logistic16)((int32_t)values[i].integer, GATE_INTEGER_BITS);
}

static void update_cell(const struct integer_step *step) {
    bool has_input_gate = step->inputs[LSTM_WEIGHTS + GATE_INPUT].cells != NULL;
    for (enum lstm_gate gate = has_input_gate ? GATE_INPUT : GATE_FORGET; gate < GATE_OUTPUT; gate++)
        compute_gate(step, gate);
    int64_t limit = lstm_cell_limit(step->node);
    for (size_t i = 0; i < step->sizes.cells; i++) {
        int32_t forget = (int32_t)step->gates[GATE_FORGET][i].integer;
        int32_t input = has_input_gate ? (int32_t)step->gates[GATE_INPUT][i].integer : INT16_MAX - forget;
        int64_t kept = fixed_shift_right(forget * (int32_t)step->cell[i].integer, 15);
        int64_t added = fixed_shift_right(input * (int32_t)step->gates[GATE_CELL][i].integer, 30 + step->cell_exponent);
        step->cell[i].integer = clip_steps(saturate16(kept + added), limit);
    }
}

static void project(const struct integer_step *step, const union cell *gated, int64_t zero_point) {
    const struct wide_tensor *bias = &step->inputs[LSTM_PROJECTION_BIAS];
    float factor =
        input_scale(step->node, LSTM_PROJECTION) * step->attrs->gated_scale / input_scale(step->node, LSTM_HIDDEN);
    struct rescale rescale = rescale_of(factor, step->node->rounding);
    int64_t limit = limit_in_steps(step->attrs->projection_clip, scale_of(&step->node->outputs[0]->type, 0), INT8_MAX);
    for (size_t i = 0; i < step->sizes.outputs; i++) {
        int64_t sum = integer_row_product(&step->inputs[LSTM_PROJECTION], i, gated, step->sizes.cells, zero_point);
        sum = rescale_apply(&rescale, sum + (bias->cells ? bias->cells[i].integer : 0));
        /* TFLite clips the stored value, zero point and all. */
        step->hidden[i].integer = clip_steps(saturate8(sum + zero_point_of(&step->inputs[LSTM_HIDDEN].type, 0)), limit);
    }
}

static void update_hidden(const struct integer_step *step) {
    compute_gate(step, GATE_OUTPUT);
    bool projects = step->inputs[LSTM_PROJECTION].cells != NULL;
    union cell *gated = projects ? step->gates[GATE_OUTPUT] : step->hidden;
    /* On the way to a projection TFLite negates the zero point, which shows only in where the values saturate. */
    int64_t zero_point = projects ? -step->attrs->gated_zero_point : step->attrs->gated_zero_point;
    struct rescale rescale = lstm_gated_rescale(step->node);
    for (size_t i = 0; i < step->sizes.cells; i++) {
        int64_t product =
            step->gates[GATE_OUTPUT][i].integer * tanh16((int32_t)step->cell[i].integer, 15 + step->cell_exponent);
        gated[i].integer = saturate8((int64_t)rescale_apply(&rescale, product) + zero_point);
    }
    if (projects)
        project(step, gated, zero_point);
}

static void store_integers(const struct evaluation *evaluation, size_t output, size_t row, size_t width,
                           const union cell *from) {
    if (output < evaluation->node->output_count)
        memcpy(evaluation->outputs[output].cells + row * width, from, width * sizeof *from);
}

static assay_status lstm_reference(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    struct cell_sizes sizes = cell_sizes(node);
    struct integer_step step = {.node = node,
                                .inputs = evaluation->inputs,
                                .attrs = node->attrs,
                                .sizes = sizes,
                                .cell_exponent = lstm_cell_exponent(node),
                                .hidden = evaluation->scratch};
    step.cell = step.hidden + sizes.outputs;
    for (size_t gate = 0; gate < GATE_COUNT; gate++)
        step.gates[gate] = step.cell + (1 + gate) * sizes.cells;

    for (size_t batch = 0; batch < sizes.sequence.batches; batch++) {
        memcpy(step.hidden, step.inputs[LSTM_HIDDEN].cells + batch * sizes.outputs, sizes.outputs * sizeof(union cell));
        memcpy(step.cell, step.inputs[LSTM_CELL].cells + batch * sizes.cells, sizes.cells * sizeof(union cell));
        for (size_t time = 0; time < sizes.sequence.steps && !pool_is_stopped(evaluation->pool); time++) {
            size_t row = sequence_row(&sizes.sequence, batch, time);
            step.x = step.inputs[LSTM_X].cells + row * sizes.sequence.features;
            update_cell(&step);
            update_hidden(&step);
            store_integers(evaluation, 0, row, sizes.outputs, step.hidden);
        }
        store_integers(evaluation, 1, batch, sizes.outputs, step.hidden);
        store_integers(evaluation, 2, batch, sizes.cells, step.cell);
    }
    return ASSAY_OK;
}

const struct quantized_op QUANTIZED_LSTM = {
    .check_types = lstm_check_types,
    .reference = lstm_reference,
    .scratch_bytes = lstm_scratch_bytes,
};
