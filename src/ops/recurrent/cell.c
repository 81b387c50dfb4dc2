/* A worst-case bound would grow by the sum of |w| at each step. So each step is bounded on its own, as if its state
 * were exact, and what becomes of the earlier steps' errors is measured: on shadows of the state, which take the same
 * steps and are nudged by rounding-sized amounts after each. docs/verification.md has the rule. */
#include "ops/recurrent/cell.h"

#include "ops/rounding.h"

enum { SHADOW_COUNT = 4 };

/* Shares of a step's own bound: with a new sign at each step, and with a lasting one, since a steady input is rounded
 * the same way each time. */
static const double FRESH_NUDGE = 1.0 / 2, LASTING_NUDGE = 1.0 / 16;
static const double DRIFT_MARGIN = 3;

struct cell_sizes cell_sizes(const struct node *node) {
    const struct cell_attrs *attrs = node->attrs;
    struct sequence sequence = sequence_of(node, attrs->time_major);
    if (node->op == &op_lstm)
        return (struct cell_sizes){sequence, matrix_size(node, LSTM_RECURRENT + GATE_OUTPUT, 0),
                                   matrix_size(node, LSTM_RECURRENT + GATE_OUTPUT, 1)};
    size_t units = matrix_size(node, node->op == &op_gru ? GRU_RECURRENT : RNN_RECURRENT, 1);
    return (struct cell_sizes){sequence, units, units};
}

assay_status infer_cell_types(const struct node *node, assay_error *error) {
    const struct value *lengths = cell_lengths(node);
    if (lengths && lengths->type.dtype != ASSAY_INT32)
        return FAIL(error, ASSAY_BAD_MODEL, "the sequences' lengths are %s, not int32",
                    assay_dtype_name(lengths->type.dtype));
    struct node of_floats = *node;
    of_floats.input_count -= lengths != NULL;
    return infer_common_float_type(&of_floats, error);
}

assay_status check_cell_sequence(const struct node *node, assay_error *error) {
    TRY(check_sequence(node, error));
    struct sequence sequence = cell_sizes(node).sequence;
    TRY(check_vector(node, node->op->max_inputs - 1, sequence.batches, error));
    const struct value *lengths = cell_lengths(node);
    for (size_t i = 0; lengths && i < sequence.batches; i++)
        if ((uint64_t)constant_integer(lengths, i) > sequence.steps)
            return FAIL(error, ASSAY_BAD_MODEL, "sequence %zu cannot have length %lld in an input of %zu steps", i,
                        (long long)constant_integer(lengths, i), sequence.steps);
    return ASSAY_OK;
}

static struct estimate scale_by(const struct terms *terms, float factor, struct estimate x) {
    return step_product(terms, (struct estimate){factor, 0}, x);
}

struct estimate apply_cell_function(const struct terms *terms, const struct cell_function *function,
                                    struct estimate x) {
    const struct unary_attrs *unary = &function->unary;
    if (!function->is_scaled)
        return step_activate(terms, unary, x);
    if (unary->kind != UNARY_IDENTITY)
        return scale_by(terms, unary->alpha, step_activate(terms, unary, scale_by(terms, unary->beta, x)));
    struct estimate y = scale_by(terms, unary->alpha, x);
    y.value += unary->beta;
    y.bound += rounding_error(terms->dtype, 1, fabs(y.value));
    return y;
}

struct estimate clip_to(const struct terms *terms, float limit, struct estimate x) {
    return limit > 0 ? step_activate(terms, &(struct unary_attrs){UNARY_CLIP, -limit, limit}, x) : x;
}

struct estimate activate_gate(const struct cell_step *step, const struct cell_function *function, struct estimate sum) {
    return apply_cell_function(&step->terms, function, clip_to(&step->terms, step->attrs->gate_clip, sum));
}

/* A state is the hidden row, followed in an LSTM by the cell's. */
struct walk {
    struct cell_step step;
    void (*advance)(struct cell_step *step);
    size_t width;
    struct estimate *state, *shadows; /* the shadows lie `width` apart */
};

static size_t state_width(const struct node *node, const struct cell_sizes *sizes) {
    return sizes->outputs + (node->op == &op_lstm ? sizes->cells : 0);
}

static size_t term_count(const struct cell_sizes *sizes) {
    return sizes->sequence.features + sizes->outputs + sizes->cells + 2;
}

size_t cell_scratch_bytes(const struct node *node) {
    struct cell_sizes sizes = cell_sizes(node);
    return step_scratch_bytes(term_count(&sizes), sizes.sequence.features + GATE_COUNT * sizes.cells +
                                                      (1 + SHADOW_COUNT) * state_width(node, &sizes));
}

static void advance_state(const struct walk *walk, struct estimate *state, bool bounded) {
    struct cell_step step = walk->step;
    step.hidden = state;
    step.cell = state + step.sizes.outputs;
    step.terms.bounded = bounded;
    walk->advance(&step);
}

static double random_sign(uint64_t key) {
    key = (key ^ key >> 31) * 0x9e3779b97f4a7c15U;
    return (key ^ key >> 29) * 0xbf58476d1ce4e5b9U >> 63 ? 1 : -1;
}

/* The lasting signs of the first shadow all agree, as the errors of units with equal weights do. */
static double nudge(size_t shadow, size_t element, size_t time) {
    uint64_t key = element * SHADOW_COUNT + shadow;
    return FRESH_NUDGE * random_sign(key + ((uint64_t)(time + 1) << 32)) +
           LASTING_NUDGE * (shadow ? random_sign(key) : 1);
}

static double drift_at(const struct walk *walk, size_t element) {
    double drift = 0;
    for (size_t shadow = 0; shadow < SHADOW_COUNT; shadow++)
        drift = widen_bound(drift, walk->state[element].value, walk->shadows[shadow * walk->width + element].value);
    return drift;
}

/* Nudges one row of the shadows by the step's own bounds, and adds to these how far the shadows had drifted. The row's
 * typical drift covers an element at which all shadows happen to pass close by. */
static void add_drift(const struct walk *walk, size_t first, size_t end, size_t time) {
    double typical = 0;
    for (size_t i = first; i < end; i++)
        typical += drift_at(walk, i) / (double)(end - first);
    for (size_t i = first; i < end; i++) {
        double drift = drift_at(walk, i);
        for (size_t shadow = 0; shadow < SHADOW_COUNT; shadow++)
            walk->shadows[shadow * walk->width + i].value += nudge(shadow, i, time) * walk->state[i].bound;
        walk->state[i].bound += DRIFT_MARGIN * (drift + typical);
    }
}

/* The first step takes in the bounds of the initial state. */
static void take_step(const struct walk *walk, size_t steps_before) {
    if (!walk->step.terms.bounded) {
        advance_state(walk, walk->state, false);
        return;
    }
    for (size_t shadow = 0; shadow < SHADOW_COUNT; shadow++) {
        struct estimate *state = walk->shadows + shadow * walk->width;
        for (size_t i = 0; steps_before == 0 && i < walk->width; i++)
            state[i] = walk->state[i];
        advance_state(walk, state, false);
    }
    for (size_t i = 0; steps_before > 0 && i < walk->width; i++)
        walk->state[i].bound = 0;
    advance_state(walk, walk->state, true);
    add_drift(walk, 0, walk->step.sizes.outputs, steps_before);
    add_drift(walk, walk->step.sizes.outputs, walk->width, steps_before);
}

static void walk_sequence(const struct evaluation *evaluation, const struct walk *walk, size_t batch) {
    const struct cell_step *step = &walk->step;
    const struct sequence *sequence = &step->sizes.sequence;
    const struct value *lengths = cell_lengths(evaluation->node);
    size_t length = lengths ? (size_t)constant_integer(lengths, batch) : sequence->steps, width = step->sizes.outputs;
    for (size_t taken = 0; taken < length && !pool_is_stopped(evaluation->pool); taken++) {
        size_t row = sequence_row(sequence, batch, step->attrs->reversed ? length - 1 - taken : taken);
        load_row(&step->inputs[0], row, sequence->features, step->x);
        take_step(walk, taken);
        store_row(evaluation, 0, row, width, walk->state);
    }
    for (size_t time = length; time < sequence->steps; time++)
        for (size_t i = 0; i < width; i++)
            store_estimate(&evaluation->outputs[0], sequence_row(sequence, batch, time) * width + i,
                           (struct estimate){0, 0});
}

assay_status run_cell(const struct evaluation *evaluation, size_t first_state,
                      void (*advance)(struct cell_step *step)) {
    struct cell_sizes sizes = cell_sizes(evaluation->node);
    struct walk walk = {.step = {.inputs = evaluation->inputs,
                                 .attrs = evaluation->node->attrs,
                                 .sizes = sizes,
                                 .x = step_estimates(evaluation, term_count(&sizes)),
                                 .terms = terms_start(evaluation, term_count(&sizes))},
                        .advance = advance,
                        .width = state_width(evaluation->node, &sizes)};
    walk.state = walk.step.x + sizes.sequence.features;
    walk.shadows = walk.state + walk.width;
    for (size_t gate = 0; gate < GATE_COUNT; gate++)
        walk.step.gates[gate] = walk.shadows + SHADOW_COUNT * walk.width + gate * sizes.cells;

    size_t cell_width = walk.width - sizes.outputs;
    for (size_t batch = 0; batch < sizes.sequence.batches; batch++) {
        load_row(&evaluation->inputs[first_state], batch, sizes.outputs, walk.state);
        load_row(&evaluation->inputs[first_state + 1], batch, cell_width, walk.state + sizes.outputs);
        walk_sequence(evaluation, &walk, batch);
        store_row(evaluation, 1, batch, sizes.outputs, walk.state);
        store_row(evaluation, 2, batch, cell_width, walk.state + sizes.outputs);
    }
    return ASSAY_OK;
}
