/* The search for the smallest piece that shows a fault. */
#include "diagnose/reduce.h"

#include <string.h>

enum { DEFAULT_TRIALS = 64 };

/* A candidate that cannot be cut or run is merely no good. Running out of memory ends the search. */
static assay_status try_candidate(struct reducer *reducer, assay_status made, assay_case *candidate, bool *fails) {
    *fails = false;
    if (made != ASSAY_OK)
        return made == ASSAY_NO_RESOURCES ? made : ASSAY_OK;
    reducer->trials++;
    *fails = !reducer->options.fails || reducer->options.fails(reducer->options.user, candidate);
    assay_case_free(*fails ? reducer->best : candidate);
    if (*fails)
        reducer->best = candidate;
    return ASSAY_OK;
}

static assay_cut_options cut_of(const assay_node_info *const *nodes, size_t count) {
    return (assay_cut_options){.nodes = nodes, .node_count = count};
}

/* Marks with `round` the nodes next to those of earlier rounds, and lists them. False if memory has run out. */
static bool widen(struct reducer *reducer, size_t *rounds, size_t round) {
    const assay_topology *topology = &reducer->recording->model->topology;
    for (size_t n = 0; n < topology->node_count; n++) {
        const assay_node_links *reader = topology->nodes[n];
        for (size_t i = 0; i < reader->input_count; i++) {
            size_t place = recording_find(reducer->recording, reader->inputs[i])->maker;
            if (place == NO_MAKER)
                continue;
            const assay_node_info *ends[] = {reader->node, topology->nodes[place]->node};
            for (size_t k = 0; k < COUNT_OF(ends); k++) {
                size_t *own = &rounds[source_index_of(ends[k])], other = rounds[source_index_of(ends[1 - k])];
                if (*own || !other || other == round)
                    continue;
                *own = round;
                if (!LIST_PUSH(&reducer->arena, &reducer->nodes, ends[k]))
                    return false;
            }
        }
    }
    return true;
}

assay_status reducer_find_piece(struct reducer *reducer, assay_error *error) {
    const assay_reduce_options *options = &reducer->options;
    const assay_model *model = reducer->recording->model;
    reducer->arena.allocator = &model->allocator;
    const assay_cut_options first = cut_of(options->nodes, options->node_count);
    assay_case *candidate;
    TRY(case_create(reducer->recording, &first, &candidate, error));
    bool fails;
    TRY(try_candidate(reducer, ASSAY_OK, candidate, &fails));
    size_t *rounds = ARENA_ARRAY(&reducer->arena, size_t, model->info.node_count), round = 1;
    if (!rounds)
        return fail_no_memory(error);
    for (size_t i = 0; i < options->node_count; i++) {
        rounds[source_index_of(options->nodes[i])] = round;
        if (!LIST_PUSH(&reducer->arena, &reducer->nodes, options->nodes[i]))
            return fail_no_memory(error);
    }
    while (!fails) {
        size_t before = reducer->nodes.count;
        for (size_t last = 2 * round; round < last;)
            if (!widen(reducer, rounds, ++round))
                return fail_no_memory(error);
        if (reducer->nodes.count == before)
            break;
        const assay_cut_options wider = cut_of(reducer->nodes.items, reducer->nodes.count);
        assay_status made = case_create(reducer->recording, &wider, &candidate, error);
        TRY(try_candidate(reducer, made, candidate, &fails));
    }
    return ASSAY_OK;
}

static bool has_trials_left(const struct reducer *reducer) {
    return reducer->trials < (reducer->options.max_trials ? reducer->options.max_trials : DEFAULT_TRIALS);
}

/* Without one of the nodes where the fault was found, a piece could only show another. */
static bool has_suspect(const struct reducer *reducer, const assay_node_info *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < reducer->options.node_count; k++)
            if (nodes[i] == reducer->options.nodes[k])
                return true;
    return false;
}

/* Keeps only these nodes, if the fault survives. */
static assay_status try_fewer(struct reducer *reducer, const assay_node_info **rest, size_t count, assay_error *error) {
    if (count == reducer->nodes.count || !has_suspect(reducer, rest, count))
        return ASSAY_OK;
    const assay_cut_options fewer = cut_of(rest, count);
    assay_case *candidate = NULL;
    assay_status made = case_create(reducer->recording, &fewer, &candidate, error);
    if (made == ASSAY_OK && candidate->model->info.node_count >= reducer->best->model->info.node_count) {
        assay_case_free(candidate); /* what was dropped has come along all the same */
        return ASSAY_OK;
    }
    bool fails;
    TRY(try_candidate(reducer, made, candidate, &fails));
    if (fails) {
        memcpy((void *)reducer->nodes.items, (const void *)rest, count * sizeof(const assay_node_info *));
        reducer->nodes.count = count;
    }
    return ASSAY_OK;
}

/* Tries without the nodes from `first` up to `end`. `rest` has room for all. */
static assay_status try_without(struct reducer *reducer, size_t first, size_t end, const assay_node_info **rest,
                                assay_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < reducer->nodes.count; i++)
        if (i < first || i >= end)
            rest[count++] = reducer->nodes.items[i];
    return try_fewer(reducer, rest, count, error);
}

/* Most nodes of an exported transformer only work out shapes, and can give way to their results all at once. */
static assay_status try_without_shape_arithmetic(struct reducer *reducer, const assay_node_info **rest,
                                                 assay_error *error) {
    const assay_recording *recording = reducer->recording;
    bool *is_fixed = ARENA_ARRAY(&reducer->arena, bool, recording->model->info.node_count);
    if (!is_fixed)
        return fail_no_memory(error);
    for (size_t i = 0; i < recording->tensors.count; i++)
        if (recording->tensors.items[i].is_fixed)
            is_fixed[source_index_of(recording->model->topology.nodes[recording->tensors.items[i].maker]->node)] = true;
    size_t count = 0;
    for (size_t i = 0; i < reducer->nodes.count; i++)
        if (!is_fixed[source_index_of(reducer->nodes.items[i])])
            rest[count++] = reducer->nodes.items[i];
    return try_fewer(reducer, rest, count, error);
}

/* From the end of the list, where the nodes are that lie furthest from the fault, in ever smaller groups. */
static assay_status drop_nodes(struct reducer *reducer, assay_error *error) {
    const assay_node_info **rest = ARENA_ARRAY(&reducer->arena, const assay_node_info *, reducer->nodes.count);
    if (!rest)
        return fail_no_memory(error);
    TRY(try_without_shape_arithmetic(reducer, rest, error));
    for (size_t group = reducer->nodes.count / 2; group > 0; group /= 2)
        for (size_t end = reducer->nodes.count; end > 0 && has_trials_left(reducer);) {
            size_t first = end > group ? end - group : 0;
            TRY(try_without(reducer, first, end, rest, error));
            end = first;
        }
    return ASSAY_OK;
}

static assay_status halve_axis(struct reducer *reducer, const assay_model *open, int rank, int axis,
                               assay_error *error) {
    for (int misses = 0; misses < 2 && has_trials_left(reducer);) {
        assay_case *half = NULL;
        assay_status made = case_halve(reducer, open, rank, axis, misses == 1, &half, error);
        bool fails;
        TRY(try_candidate(reducer, made, half, &fails));
        misses = fails ? 0 : misses + 1;
    }
    return ASSAY_OK;
}

static assay_status halve_tensors(struct reducer *reducer, assay_error *error) {
    const assay_cut_options same = cut_of(reducer->nodes.items, reducer->nodes.count);
    assay_model *open;
    assay_status status = recording_cut(reducer->recording, &same, true, &open, error);
    if (status != ASSAY_OK)
        return status == ASSAY_NO_RESOURCES ? status : ASSAY_OK;
    for (int rank = ASSAY_MAX_RANK; rank > 0; rank--)
        for (int axis = 0; axis < rank && status == ASSAY_OK; axis++)
            status = halve_axis(reducer, open, rank, axis, error);
    assay_model_close(open);
    return status;
}

assay_status reducer_shrink(struct reducer *reducer, assay_error *error) {
    if (!reducer->best || !reducer->options.fails)
        return ASSAY_OK;
    reducer->trials = 0;
    TRY(drop_nodes(reducer, error));
    return halve_tensors(reducer, error);
}

assay_case *reducer_finish(struct reducer *reducer) {
    arena_release(&reducer->arena);
    return reducer->best;
}

assay_status assay_reduce_fault(const assay_recording *recording, const assay_reduce_options *options,
                                assay_case **smallest, assay_error *error) {
    if (smallest)
        *smallest = NULL;
    if (!recording || !smallest)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_reduce_fault needs a recording and a place for the case");
    struct reducer reducer = {.recording = recording};
    TRY(options_copy(&reducer.options, sizeof reducer.options, options, error));
    assay_status status = reducer_find_piece(&reducer, error);
    if (status == ASSAY_OK)
        status = reducer_shrink(&reducer, error);
    assay_case *best = reducer_finish(&reducer);
    if (status != ASSAY_OK)
        assay_case_free(best);
    else
        *smallest = best;
    return status;
}
