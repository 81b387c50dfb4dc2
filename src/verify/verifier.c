#include "verify/verifier.h"

#include "verify/compare.h"

#include <string.h>

/* A copy of a step's output, kept until the steps that read it have been judged. */
struct tap {
    struct tensor tensor;
    size_t unjudged_uses;
};

struct verified_routine {
    struct known_value *values;
    struct arena arena; /* for one call of the routine: its taps, and the data of the lasting ones */
    struct tap *taps;   /* by the id of a value of the plan that is running */
    size_t tap_count;
};

static void release_taps(struct verified_routine *routine) {
    for (size_t i = 0; i < routine->tap_count; i++)
        if (routine->taps[i].unjudged_uses > 0)
            memory_release(routine->arena.allocator, routine->taps[i].tensor.data);
    routine->tap_count = 0;
}

static void bind_lasting(struct verified_routine *routine, const struct value *source, struct binding binding) {
    struct known_value *known = &routine->values[source->id];
    struct permutation back = permutation_inverse(&binding.layout);
    known->lasting = binding;
    known->type = binding.tensor->type;
    known->type.shape = shape_permute(&known->type.shape, &back);
}

static assay_status enter_routine(struct observer *self, const struct routine *entered, const struct tensor *inputs,
                                  assay_error *error) {
    struct verifier *verifier = (struct verifier *)self;
    struct verified_routine *routine = &verifier->routines[entered->index];
    const struct graph *source = entered->source;
    release_taps(routine);
    arena_release(&routine->arena);
    routine->values = ARENA_ARRAY(&routine->arena, struct known_value, source->values.count);
    if (!routine->values || !journal_enter(&verifier->journal, entered))
        return fail_no_memory(error);
    for (size_t i = 0; i < source->values.count; i++)
        routine->values[i].channel_axis = -1;
    for (size_t i = 0; i < source->inputs.count; i++)
        bind_lasting(routine, source->inputs.items[i], (struct binding){.tensor = &inputs[i]});
    return ASSAY_OK;
}

static bool is_worse(const assay_difference *a, const assay_difference *b) {
    return a->agrees != b->agrees ? b->agrees : a->max_ratio > b->max_ratio;
}

/* No operator tells where a model's input has its channels, but moving them last does. */
static int channel_axis_of(const struct replay *replay, const struct origin *origin) {
    int known = replay->values[origin->source->id].channel_axis;
    if (known >= 0 || origin->layout.rank < 3)
        return known;
    struct permutation to_last = permutation_to_channels_last(origin->layout.rank);
    return permutation_equal(&origin->layout, &to_last) ? 1 : -1;
}

static assay_status judge_origin(struct verifier *verifier, struct replay *replay, const struct tensor *result,
                                 const struct origin *origin, struct finding *finding) {
    struct wide_tensor *expected;
    TRY(replay_value(replay, origin->source, &expected));
    const struct wide_tensor *actual = widen_binding(replay->arena, (struct binding){result, origin->layout});
    struct tolerance tolerance = {0};
    if (!replay->with_bounds)
        tolerance = end_result_tolerance(&verifier->options, expected);
    assay_difference difference;
    if (!actual ||
        !compare_tensors(actual, expected, tolerance, channel_axis_of(replay, origin), replay->arena, &difference))
        return fail_no_memory(replay->error);
    if (!finding->tensor || is_worse(&difference, &finding->difference))
        *finding = (struct finding){source_value_name(origin->source), difference};
    return ASSAY_OK;
}

/* In a cumulative comparison, later steps are replayed on what the result should have been. */
static assay_status replace_by_expected(struct replay *replay, const struct origin *origin, const struct tensor *copy) {
    struct wide_tensor *expected;
    TRY(replay_value(replay, origin->source, &expected));
    struct type type = expected->type;
    type.shape = shape_permute(&type.shape, &origin->layout);
    if (type.dtype != copy->type.dtype || !shape_equal(&type.shape, &copy->type.shape))
        return ASSAY_OK;
    return narrow_into_binding(replay->arena, expected, (struct binding){copy, origin->layout})
               ? ASSAY_OK
               : fail_no_memory(replay->error);
}

/* Returns the copy, or NULL if memory has run out. */
static struct tensor *keep_result(struct verified_routine *routine, const struct step_event *event, size_t index) {
    const struct value *value = event->step->node->outputs[index];
    const struct tensor *result = &event->outputs[index];
    size_t bytes = type_bytes(&result->type);
    struct tap *tap = event->plan ? &routine->taps[value->id] : ARENA_NEW(&routine->arena, struct tap);
    bool stays = is_lasting(event, value) || value->use_count == 0;
    void *data = stays ? arena_data(&routine->arena, bytes) : memory_allocate(routine->arena.allocator, bytes);
    if (!tap || !data)
        return NULL;
    *tap = (struct tap){{result->type, memcpy(data, result->data, bytes)}, stays ? 0 : value->use_count};
    for (const struct origin *origin = value->origins; origin && is_lasting(event, value); origin = origin->next)
        bind_lasting(routine, origin->source, (struct binding){&tap->tensor, origin->layout});
    return &tap->tensor;
}

static assay_status keep_shared_results(struct verified_routine *routine, const struct replay *replay) {
    const struct node_list *shared = &replay->routine->shared;
    for (size_t n = replay->routine->first_new; n < shared->count; n++)
        for (size_t i = 0; i < shared->items[n]->output_count; i++) {
            const struct value *value = shared->items[n]->outputs[i];
            const struct wide_tensor *wide = replay->values[value->id].wide;
            struct tensor kept = {wide->type, arena_data(&routine->arena, type_bytes(&wide->type))};
            struct binding binding = {.tensor = arena_copy(&routine->arena, &kept, sizeof kept)};
            if (!kept.data || !binding.tensor || !narrow_into_binding(replay->arena, wide, binding))
                return fail_no_memory(replay->error);
            if (!replay->routine->is_lasting[value->id])
                bind_lasting(routine, value, binding);
        }
    return ASSAY_OK;
}

static assay_status mark_folded_inputs(struct replay *replay, const struct node *node) {
    for (const struct origin *origin = node->outputs[0]->origins; origin; origin = origin->next)
        replay->step_is_fixed |= replay->routine->is_fixed[origin->source->id];
    for (size_t i = 0; i < node->input_count && replay->step_is_fixed; i++)
        for (const struct origin *origin = node->inputs[i] && node->inputs[i]->data ? node->inputs[i]->origins : NULL;
             origin; origin = origin->next)
            TRY(replay_mark_folded(replay, origin->source));
    return ASSAY_OK;
}

static assay_status judge_step(struct verifier *verifier, struct replay *replay, const struct step_event *event,
                               struct finding *finding) {
    struct verified_routine *routine = &verifier->routines[event->routine->index];
    const struct node *node = event->step->node;
    for (size_t i = 0; i < node->input_count; i++)
        for (const struct origin *origin = is_passing(event, node->inputs[i]) ? node->inputs[i]->origins : NULL; origin;
             origin = origin->next)
            TRY(replay_bind(replay, origin->source,
                            (struct binding){&routine->taps[node->inputs[i]->id].tensor, origin->layout}));
    TRY(mark_folded_inputs(replay, node));
    TRY(replay_trace(replay));
    TRY(keep_shared_results(routine, replay));
    for (size_t i = 0; i < node->output_count; i++)
        for (const struct origin *origin = node->outputs[i]->origins; origin; origin = origin->next)
            TRY(judge_origin(verifier, replay, &event->outputs[i], origin, finding));

    for (size_t i = 0; i < node->output_count; i++) {
        const struct tensor *copy = keep_result(routine, event, i);
        if (!copy)
            return fail_no_memory(replay->error);
        if (verifier->options.cumulative && node->outputs[i]->origins)
            TRY(replace_by_expected(replay, node->outputs[i]->origins, copy));
    }
    for (size_t i = 0; i < node->input_count; i++) {
        struct tap *tap = is_passing(event, node->inputs[i]) ? &routine->taps[node->inputs[i]->id] : NULL;
        if (tap && tap->unjudged_uses > 0 && --tap->unjudged_uses == 0)
            memory_release(routine->arena.allocator, tap->tensor.data);
    }
    return ASSAY_OK;
}

/* The step's results, with those that lie within other values copied out. NULL if memory has run out. */
static const struct tensor *dense_results(struct arena *arena, const struct step_event *event) {
    const struct node *node = event->step->node;
    struct tensor *results = arena_copy(arena, event->outputs, node->output_count * sizeof *results);
    for (size_t i = 0; results && i < node->output_count; i++) {
        const struct value *value = node->outputs[i], *holder = holder_of(event->plan->embeddings, value);
        if (holder == value)
            continue;
        size_t bytes = type_bytes(&value->type), size = assay_dtype_size(value->type.dtype);
        size_t length = row_length(value) * size, stride = row_length(holder) * size;
        if (!(results[i].data = arena_data(arena, bytes)))
            return NULL;
        for (size_t row = 0; row < bytes / length; row++)
            memcpy((char *)results[i].data + row * length, (const char *)event->outputs[i].data + row * stride, length);
    }
    return results;
}

static assay_status judge_planned_step(struct verifier *verifier, const struct step_event *event,
                                       struct finding *finding, assay_error *error) {
    struct verified_routine *routine = &verifier->routines[event->routine->index];
    if (event->step == event->plan->steps) {
        release_taps(routine);
        if (!(routine->taps = ARENA_ARRAY(&routine->arena, struct tap, event->plan->graph->values.count)))
            return fail_no_memory(error);
        routine->tap_count = event->plan->graph->values.count;
    }
    struct arena arena = {.allocator = routine->arena.allocator};
    struct replay replay = {
        .routine = &verifier->journal.routines[event->routine->index],
        .values = routine->values,
        .arena = &arena,
        .pool = verifier->pool,
        .rounding = event->step->rounding,
        .with_bounds = !verifier->options.fixed_rule && !verifier->options.cumulative,
        .error = error,
    };
    struct step_event dense = *event;
    dense.outputs = dense_results(&arena, event);
    assay_status status = dense.outputs ? judge_step(verifier, &replay, &dense, finding) : fail_no_memory(error);
    replay_finish(&replay);
    arena_release(&arena);
    return status;
}

/* Control flow only passes on what its bodies' steps made, and a data-dependent shape comes from the reference. */
static assay_status accept_dynamic_step(struct verifier *verifier, const struct step_event *event,
                                        struct journal_entry *entry, assay_error *error) {
    for (size_t i = 0; i < event->step->node->output_count; i++)
        if (!keep_result(&verifier->routines[event->routine->index], event, i))
            return fail_no_memory(error);
    const assay_shape *shape = &entry->info.output_shape;
    *(struct finding *)entry->findings = (struct finding){
        entry->info.output_name, {.agrees = true, .comparable = true, .shape = *shape, .count = shape_count(shape)}};
    return ASSAY_OK;
}

static assay_status observe_step(struct observer *self, const struct step_event *event, assay_error *error) {
    struct verifier *verifier = (struct verifier *)self;
    struct journal_entry *entry;
    if (!journal_open_step(&verifier->journal, event, &entry) ||
        (!entry->findings && !(entry->findings = ARENA_NEW(verifier->journal.arena, struct finding))))
        return fail_no_memory(error);
    TRY(event->plan ? judge_planned_step(verifier, event, entry->findings, error)
                    : accept_dynamic_step(verifier, event, entry, error));
    journal_close_step(&verifier->journal, event);
    if (verifier->options.progress)
        verifier->options.progress(verifier->options.user, "steps judged", ++verifier->steps_judged, 0);
    return ASSAY_OK;
}

assay_status verifier_start(struct verifier *verifier, struct arena *arena, const struct executor *executor,
                            const assay_verify_options *options, assay_error *error) {
    const struct program *program = executor->program;
    *verifier = (struct verifier){
        .observer = {enter_routine, observe_step, .reads_results = true}, .options = *options, .pool = executor->pool};
    verifier->routines = ARENA_ARRAY(arena, struct verified_routine, program->routine_count);
    if (!verifier->routines || !journal_start(&verifier->journal, arena, program))
        return fail_no_memory(error);
    verifier->routine_count = program->routine_count;
    for (size_t i = 0; i < program->routine_count; i++)
        verifier->routines[i].arena.allocator = arena->allocator;
    return ASSAY_OK;
}

void verifier_release(struct verifier *verifier) {
    for (size_t i = 0; i < verifier->routine_count; i++) {
        release_taps(&verifier->routines[i]);
        arena_release(&verifier->routines[i].arena);
    }
}
