/* The recurrence of an RNN, a GRU or an LSTM. A task takes a few sequences through their steps, as one tile. */

static void pack_gates_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct pack_gates_params *p = params;
    size_t gate_panels = divide_up(p->units, p->panel_width), gate = task / gate_panels;
    size_t first = task % gate_panels * p->panel_width;
    const float *from = p->is_stacked ? optional_at(operands[1], gate * p->units * p->depth) : operands[1 + gate];
    float *to = (float *)operands[0] + task * p->depth * p->panel_width;
    (void)scratch;
    for (size_t k = 0; k < p->depth; k++)
        for (size_t unit = first; unit < first + p->panel_width; unit++)
            *to++ = from && unit < p->units ? from[unit * p->depth + k] : 0;
}

/* One row has too few sums in a panel to hide the latency of a multiply-add, so it takes several panels at once. The
 * order of each sum is that of a tile. */
enum { ROW_PANELS = 4 };

static void multiply_row(const float *row, const float *weights, size_t depth, float *y) {
    vf sums[ROW_PANELS][TILE_VECTORS];
    UNROLLED_FOR (int i = 0; i < ROW_PANELS; i++)
        UNROLLED_FOR (ptrdiff_t j = 0; j < TILE_VECTORS; j++)
            sums[i][j] = vf_zero();
    for (size_t k = 0; k < depth; k++) {
        vf x = vf_splat(row[k]);
        UNROLLED_FOR (int i = 0; i < ROW_PANELS; i++)
            UNROLLED_FOR (ptrdiff_t j = 0; j < TILE_VECTORS; j++)
                sums[i][j] = vf_madd(x, vf_load(weights + (i * depth + k) * PANEL_WIDTH + j * LANES), sums[i][j]);
    }
    UNROLLED_FOR (ptrdiff_t i = 0; i < ROW_PANELS; i++)
        UNROLLED_FOR (ptrdiff_t j = 0; j < TILE_VECTORS; j++)
            vf_store(y + i * PANEL_WIDTH + j * LANES, sums[i][j]);
}

/* A task's scratch memory has a record for each sequence, of rows that lie `gate_stride` apart. */
struct recurrence {
    const struct recurrence_params *p;
    const float *weights, *extras;
    float *records;
    size_t sequences, record_stride;
};

INLINE float *record_row(const struct recurrence *task, size_t sequence, size_t row) {
    return task->records + sequence * task->record_stride + row * task->p->gate_stride;
}

/* The sums of gates `first` to `end` - 1 become the products of their recurrent weights with row `source`. */
static void multiply_gates(const struct recurrence *task, size_t source, size_t first, size_t end) {
    const struct recurrence_params *p = task->p;
    const float *rows[TILE_ROWS];
    for (size_t i = 0; i < task->sequences; i++)
        rows[i] = record_row(task, i, source);
    size_t column = first * p->gate_stride, end_column = end * p->gate_stride;
    const size_t row_columns = (size_t)ROW_PANELS * PANEL_WIDTH;
    for (; task->sequences == 1 && column + row_columns <= end_column; column += row_columns)
        multiply_row(rows[0], task->weights + column * p->units, p->units, task->records + column);
    struct tile tile = {.rows = rows,
                        .segments = 1,
                        .depth = p->units,
                        .height = task->sequences,
                        .width = PANEL_WIDTH,
                        .y_stride = task->record_stride,
                        .ahead = (uintptr_t)task->weights};
    for (; column < end_column; column += PANEL_WIDTH) {
        tile.weights = task->weights + column * p->units;
        tile.y = task->records + column;
        multiply_tile(&tile);
    }
}

/* Rows are padded to whole panels, so none of these loops has a remainder. */

INLINE void multiply_rows(const struct recurrence_params *p, float *y, const float *a, const float *b) {
    for (size_t i = 0; i < p->units; i += LANES)
        vf_store(y + i, vf_load(a + i) * vf_load(b + i));
}

/* y += a * b, where no `b` stands for ones, and no `a` for zeros. */
INLINE void accumulate_row(const struct recurrence_params *p, float *y, const float *a, const float *b) {
    for (size_t i = 0; a && i < p->units; i += LANES)
        vf_store(y + i, vf_madd(vf_load(a + i), b ? vf_load(b + i) : vf_splat(1), vf_load(y + i)));
}

INLINE void complement_row(const struct recurrence_params *p, float *y, const float *gate) {
    for (size_t i = 0; i < p->units; i += LANES)
        vf_store(y + i, vf_splat(1) - vf_load(gate + i));
}

/* Adds the part that comes from x to a gate's sums, and activates them. */
static float *open_gate(const struct recurrence *task, size_t sequence, size_t gate, const float *projected,
                        const struct function *function) {
    const struct recurrence_params *p = task->p;
    float *sums = record_row(task, sequence, gate);
    projected += gate * p->gate_stride;
    vf limit = vf_splat(p->gate_clip);
    for (size_t i = 0; i < p->units; i += LANES)
        vf_store(sums + i, vf_clamp(vf_load(sums + i) + vf_load(projected + i), -limit, limit));
    map_function(function, sums, sums, round_up(p->units, LANES));
    return sums;
}

static void finish_rnn_step(const struct recurrence *task, size_t sequence, const float *projected) {
    const float *next = open_gate(task, sequence, 0, projected, &task->p->candidate);
    __builtin_memcpy(record_row(task, sequence, RECORD_HIDDEN), next, task->p->units * sizeof(float));
}

enum { UPDATE_ROW, RESET_ROW, CANDIDATE_ROW };

INLINE void add_recurrent_bias(const struct recurrence *task, size_t sequence, size_t gate) {
    accumulate_row(task->p, record_row(task, sequence, gate), optional_at(task->extras, gate * task->p->gate_stride),
                   NULL);
}

static void open_gru_gates(const struct recurrence *task, size_t sequence, const float *projected) {
    for (size_t gate = UPDATE_ROW; gate <= RESET_ROW; gate++) {
        add_recurrent_bias(task, sequence, gate);
        open_gate(task, sequence, gate, projected, &task->p->gate);
    }
    float *reset = record_row(task, sequence, RESET_ROW);
    if (task->p->resets_first)
        multiply_rows(task->p, reset, reset, record_row(task, sequence, RECORD_HIDDEN));
}

static void finish_gru_step(const struct recurrence *task, size_t sequence, const float *projected) {
    const struct recurrence_params *p = task->p;
    float *update = record_row(task, sequence, UPDATE_ROW), *candidate = record_row(task, sequence, CANDIDATE_ROW);
    float *hidden = record_row(task, sequence, RECORD_HIDDEN);
    add_recurrent_bias(task, sequence, CANDIDATE_ROW);
    if (!p->resets_first)
        multiply_rows(p, candidate, candidate, record_row(task, sequence, RESET_ROW));
    open_gate(task, sequence, CANDIDATE_ROW, projected, &p->candidate);
    multiply_rows(p, hidden, hidden, update);
    complement_row(p, update, update);
    accumulate_row(p, hidden, update, candidate);
}

enum { INPUT_ROW, FORGET_ROW, CELL_ROW, OUTPUT_ROW };

static float *open_lstm_gate(const struct recurrence *task, size_t sequence, size_t gate, const float *projected) {
    const float *peephole = optional_at(task->extras, min_size(gate, CELL_ROW) * task->p->gate_stride);
    accumulate_row(task->p, record_row(task, sequence, gate), peephole, record_row(task, sequence, RECORD_CELL));
    return open_gate(task, sequence, gate, projected, &task->p->gate);
}

static void finish_lstm_step(const struct recurrence *task, size_t sequence, const float *projected) {
    const struct recurrence_params *p = task->p;
    float *input = open_lstm_gate(task, sequence, INPUT_ROW, projected);
    float *forget = open_lstm_gate(task, sequence, FORGET_ROW, projected);
    if (p->coupling == INPUT_FROM_FORGET)
        complement_row(p, input, forget);
    else if (p->coupling == FORGET_FROM_INPUT)
        complement_row(p, forget, input);
    float *hidden = record_row(task, sequence, RECORD_HIDDEN), *cell = record_row(task, sequence, RECORD_CELL);
    multiply_rows(p, cell, cell, forget);
    accumulate_row(p, cell, input, open_gate(task, sequence, CELL_ROW, projected, &p->candidate));
    if (p->cell_clip.kind == FUNCTION_CLIP)
        map_function(&p->cell_clip, cell, cell, p->units);
    map_function(&p->output, cell, hidden, round_up(p->units, LANES));
    multiply_rows(p, hidden, hidden, open_lstm_gate(task, sequence, OUTPUT_ROW, projected));
}

/* Takes the step at `time` for the task's sequences, of which `first` is the first. One that is shorter rests. */
static void take_step(const struct recurrence *task, void *const *operands, size_t first, size_t time) {
    const struct recurrence_params *p = task->p;
    const int32_t *lengths = operands[RECURRENCE_LENGTHS];
    size_t first_row = first * p->batch_rows + time * p->step_rows, width = p->gates * p->gate_stride;
    const float *projected = (const float *)operands[RECURRENCE_PROJECTED] + first_row * width;
    float *y = (float *)operands[RECURRENCE_Y] + first_row * p->units;

    multiply_gates(task, RECORD_HIDDEN, 0, p->resets_first ? CANDIDATE_ROW : p->gates);
    for (size_t i = 0; p->cell == CELL_GRU && i < task->sequences; i++)
        open_gru_gates(task, i, projected + i * p->batch_rows * width);
    if (p->resets_first)
        multiply_gates(task, RESET_ROW, CANDIDATE_ROW, p->gates);
    for (size_t i = 0; i < task->sequences; i++, projected += p->batch_rows * width, y += p->batch_rows * p->units) {
        if (lengths && time >= (size_t)lengths[first + i]) {
            __builtin_memset(y, 0, p->units * sizeof(float));
            continue;
        }
        if (p->cell == CELL_LSTM)
            finish_lstm_step(task, i, projected);
        else if (p->cell == CELL_GRU)
            finish_gru_step(task, i, projected);
        else
            finish_rnn_step(task, i, projected);
        __builtin_memcpy(y, record_row(task, i, RECORD_HIDDEN), p->units * sizeof(float));
    }
}

static void exchange_states(const struct recurrence *task, float *states, bool loads) {
    const struct recurrence_params *p = task->p;
    for (size_t part = 0; part < (p->cell == CELL_LSTM ? 2 : 1); part++)
        for (size_t i = 0; i < task->sequences; i++) {
            float *outer = states + (part * p->batches + i) * p->units,
                  *row = record_row(task, i, RECORD_HIDDEN + part);
            __builtin_memcpy(loads ? row : outer, loads ? outer : row, p->units * sizeof(float));
        }
}

static void recurrence_kernel(const void *params, void *const *operands, size_t index, void *scratch) {
    const struct recurrence_params *p = params;
    size_t first = index * p->task_batches;
    struct recurrence task = {.p = p,
                              .weights = operands[RECURRENCE_WEIGHTS],
                              .extras = operands[RECURRENCE_EXTRAS],
                              .records = scratch,
                              .sequences = min_size(p->task_batches, p->batches - first),
                              .record_stride = RECORD_ROWS * p->gate_stride};
    __builtin_memset(scratch, 0, task.sequences * task.record_stride * sizeof(float));
    float *states = (float *)operands[RECURRENCE_STATES] + first * p->units;
    exchange_states(&task, states, true);
    for (size_t taken = p->first_step; taken < p->end_step; taken++)
        take_step(&task, operands, first, p->reversed ? p->steps - 1 - taken : taken);
    exchange_states(&task, states, false);
}
