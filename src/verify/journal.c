#include "verify/journal.h"

#include <stdlib.h>
#include <string.h>

/* Up to so many nodes behind its folded constants are gone over anew for each step, which keeps no tensor alive. */
enum { MOST_REPEATED_NODES = 64 };

bool journal_start(struct journal *journal, struct arena *arena, const struct program *program) {
    *journal = (struct journal){.arena = arena,
                                .routines = ARENA_ARRAY(arena, struct journal_routine, program->routine_count),
                                .has_device = program->backend->device != NULL};
    return journal->routines != NULL;
}

bool journal_enter(struct journal *journal, const struct routine *routine) {
    const struct graph *source = routine->source;
    struct journal_routine *state = &journal->routines[routine->index];
    if (!state->is_fixed) {
        state->is_fixed = ARENA_ARRAY(journal->arena, bool, source->values.count);
        state->is_lasting = ARENA_ARRAY(journal->arena, bool, source->values.count);
        if (!state->is_fixed || !state->is_lasting || !trace_start(&state->trace, journal->arena, source))
            return false;
        graph_find_fixed_values(source, state->is_fixed);
    }
    memset(state->trace.held, KNOW_NOTHING, source->values.count);
    memset(state->is_lasting, false, source->values.count);
    state->shared.count = 0;
    for (size_t i = 0; i < source->inputs.count; i++) {
        state->trace.held[source->inputs.items[i]->id] = KNOW_DATA;
        state->is_lasting[source->inputs.items[i]->id] = true;
    }
    return true;
}

bool is_lasting(const struct step_event *event, const struct value *output) {
    return !event->plan || event->plan->output_number[output->id] != 0;
}

const char *source_value_name(const struct value *value) {
    if (value->name)
        return value->name;
    return value->source ? value->source->info.name : "";
}

struct source_list LIST_OF(const struct source_node *);

static bool add_source(struct arena *arena, struct source_list *list, const struct source_node *source) {
    if (!source)
        return true;
    for (size_t i = 0; i < source->absorbed_count; i++)
        if (!LIST_PUSH(arena, list, source->absorbed[i]))
            return false;
    return LIST_PUSH(arena, list, source);
}

static int by_file_order(const void *a, const void *b) {
    size_t first = (*(const struct source_node *const *)a)->index;
    size_t second = (*(const struct source_node *const *)b)->index;
    return (first > second) - (first < second);
}

bool list_step_nodes(struct arena *arena, const struct source_node **sources, size_t count, assay_step_info *info) {
    const assay_node_info **nodes = ARENA_ARRAY(arena, const assay_node_info *, count);
    if (!nodes)
        return false;
    if (count > 1)
        qsort(sources, count, sizeof(struct source_node *), by_file_order);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || sources[i] != sources[i - 1])
            nodes[info->node_count++] = &sources[i]->info;
    info->nodes = nodes;
    return true;
}

static bool collect_sources(struct journal *journal, const struct step_event *event, struct source_list *sources,
                            assay_step_info *info) {
    const struct journal_routine *state = &journal->routines[event->routine->index];
    bool succeeded = true;
    for (size_t n = 0; n < state->trace.nodes.count; n++) {
        const struct node *node = state->trace.nodes.items[n];
        if (state->trace.needed[node->id] != KNOW_DATA)
            continue;
        succeeded &= add_source(journal->arena, sources, node->source);
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && node->inputs[i]->data)
                succeeded &= add_source(journal->arena, sources, node->inputs[i]->source);
        bool is_main = node->source && !state->is_fixed[node->outputs[0]->id];
        if (is_main && (!info->main_node || node->source == event->step->node->source))
            info->main_node = &node->source->info;
    }
    for (const struct origin *origin = event->step->node->outputs[0]->origins; origin; origin = origin->next)
        if (origin->source->data)
            succeeded &= add_source(journal->arena, sources, origin->source->source);
    return succeeded;
}

static bool name_nodes(struct journal *journal, const struct step_event *event, assay_step_info *info) {
    struct source_list sources = {0};
    return collect_sources(journal, event, &sources, info) &&
           list_step_nodes(journal->arena, sources.items, sources.count, info);
}

/* A name counts for most, and then having the very layout of the value. */
static int naming_merit(const struct origin *origin) {
    return origin->source->name ? 1 + permutation_is_identity(&origin->layout) : 0;
}

static const struct origin *named_origin(const struct value *value) {
    const struct origin *chosen = value->origins;
    for (const struct origin *origin = value->origins; origin; origin = origin->next)
        if (origin->source->name && naming_merit(origin) >= naming_merit(chosen))
            chosen = origin;
    return chosen;
}

/* The same number for equal permutations, whatever their unused axes hold. */
static uint64_t layout_code(const struct permutation *layout) {
    uint64_t code = 0;
    for (int i = 0; i < layout->rank && !permutation_is_identity(layout); i++)
        code = code * ASSAY_MAX_RANK + (uint64_t)layout->axes[i];
    return code;
}

static double node_flops(const struct node *node) {
    return node->op->flops ? node->op->flops(node) : 0;
}

/* Arithmetic counts where its time is spent. */
static double step_flops(const struct plan *plan, const struct step *step) {
    double absorbed = step > plan->steps && step[-1].is_absorbed ? node_flops(step[-1].node) : 0;
    return step->is_absorbed ? 0 : node_flops(step->node) + absorbed;
}

static bool find_entry(struct journal *journal, const struct step_event *event, struct journal_entry **found) {
    const struct step *step = event->step;
    const struct origin *origin = named_origin(step->node->outputs[0]);
    /* Plans come and go with the shapes in a loop, so a step is known by what it makes, and how. */
    struct {
        const struct value *source;
        const char *kernel;
        uint64_t layout;
    } key = {origin->source, step->kernel, layout_code(&origin->layout)};
    if ((*found = map_get(&journal->by_step, &key, sizeof key)))
        return true;

    struct journal_entry *entry = *found = ARENA_NEW(journal->arena, struct journal_entry);
    if (!entry)
        return false;
    struct permutation back = permutation_inverse(&origin->layout);
    bool is_dynamic_arithmetic = step->kind == STEP_DYNAMIC && !step->node->subgraphs[0];
    entry->info = (assay_step_info){
        .kernel = step->kernel,
        .on_reference = (step->kind == STEP_REFERENCE && !step->node->op->is_compiled) || is_dynamic_arithmetic,
        .on_host = step->is_on_host || (journal->has_device && is_dynamic_arithmetic),
        .output_name = source_value_name(origin->source),
        .output_dtype = event->outputs[0].type.dtype,
        .output_shape = shape_permute(&event->outputs[0].type.shape, &back),
        .flops = event->plan ? step_flops(event->plan, step) : 0,
    };
    return name_nodes(journal, event, &entry->info) && LIST_PUSH(journal->arena, &journal->entries, entry) &&
           map_put(&journal->by_step, journal->arena, &key, sizeof key, entry);
}

static void hold_inputs(struct journal_routine *state, const struct step_event *event, enum knowledge knowledge) {
    const struct node *node = event->step->node;
    for (size_t i = 0; i < node->input_count; i++)
        for (const struct origin *origin = is_passing(event, node->inputs[i]) ? node->inputs[i]->origins : NULL; origin;
             origin = origin->next)
            if (!state->is_lasting[origin->source->id])
                state->trace.held[origin->source->id] = (uint8_t)knowledge;
}

static bool has_fixed_origin(const struct journal_routine *state, const struct value *value) {
    for (const struct origin *origin = value->origins; origin; origin = origin->next)
        if (state->is_fixed[origin->source->id])
            return true;
    return false;
}

/* Whether the step makes or reads what could have been folded, and was not. */
static bool has_unfolded_constants(const struct journal_routine *state, const struct step_event *event) {
    const struct node *node = event->step->node;
    bool found = false;
    for (size_t i = 0; i < node->input_count; i++)
        found |= is_passing(event, node->inputs[i]) && has_fixed_origin(state, node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++)
        found |= has_fixed_origin(state, node->outputs[i]);
    return found;
}

static void hold_results(struct journal_routine *state, const struct node *node, enum knowledge knowledge) {
    for (size_t i = 0; i < node->output_count; i++)
        if (!state->is_lasting[node->outputs[i]->id])
            state->trace.held[node->outputs[i]->id] = (uint8_t)knowledge;
}

static bool share_folded_nodes(struct journal *journal, struct journal_routine *state) {
    for (size_t n = 0; n < state->trace.nodes.count; n++) {
        struct node *node = state->trace.nodes.items[n];
        if (state->trace.needed[node->id] == KNOW_DATA && state->is_fixed[node->outputs[0]->id] &&
            !LIST_PUSH(journal->arena, &state->shared, node))
            return false;
    }
    if (state->shared.count - state->first_new <= MOST_REPEATED_NODES)
        state->shared.count = state->first_new;
    for (size_t n = state->first_new; n < state->shared.count; n++)
        hold_results(state, state->shared.items[n], KNOW_DATA);
    return true;
}

bool journal_open_step(struct journal *journal, const struct step_event *event, struct journal_entry **entry) {
    struct journal_routine *state = &journal->routines[event->routine->index];
    const struct node *node = event->step->node;
    /* A step that works out a constant itself rounds in its own way, so it neither takes nor gives shared ones. */
    bool stands_alone = has_unfolded_constants(state, event);
    while (stands_alone && state->shared.count > 0)
        hold_results(state, state->shared.items[--state->shared.count], KNOW_TYPE);
    state->first_new = state->shared.count;
    hold_inputs(state, event, KNOW_DATA);
    for (size_t i = 0; i < node->output_count; i++)
        for (const struct origin *origin = node->outputs[i]->origins; origin; origin = origin->next)
            if (!trace_value(&state->trace, origin->source))
                return false;
    trace_sort(&state->trace);
    return find_entry(journal, event, entry) && (stands_alone || !event->plan || share_folded_nodes(journal, state));
}

static void hold_for_good(struct journal_routine *state, struct value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (const struct origin *origin = values[i]->origins; origin; origin = origin->next) {
            state->trace.held[origin->source->id] = KNOW_DATA;
            state->is_lasting[origin->source->id] = true;
        }
}

void journal_close_step(struct journal *journal, const struct step_event *event) {
    struct journal_routine *state = &journal->routines[event->routine->index];
    struct trace *trace = &state->trace;
    hold_inputs(state, event, KNOW_TYPE);
    /* The nodes before a dynamic step are named, but nobody works out their types. */
    for (size_t n = 0; n < trace->nodes.count && event->plan; n++)
        for (size_t i = 0; i < trace->nodes.items[n]->output_count; i++) {
            uint8_t *held = &trace->held[trace->nodes.items[n]->outputs[i]->id];
            *held = *held == KNOW_DATA ? KNOW_DATA : KNOW_TYPE;
        }
    trace_clear(trace);

    /* Within its plan an output is held only by the steps that read it. A fused step may work it out again, and is then
     * not to be judged on another step's rounding of it. */
    const struct node *node = event->step->node;
    if (!event->plan)
        hold_for_good(state, node->outputs, node->output_count);
    else if (event->step == &event->plan->steps[event->plan->graph->nodes.count - 1])
        hold_for_good(state, event->plan->graph->outputs.items, event->plan->graph->outputs.count);
}
