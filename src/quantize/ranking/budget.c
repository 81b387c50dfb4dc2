/* The grids' effects put the nodes in an order. How many of them must stay in float is settled on really quantised
 * models alone, and so is whether any of those can be done without. */
#include "quantize/ranking/budget.h"

#include "base/arithmetic.h"
#include "quantize/ranking/ranker.h"

#include <math.h>

enum { MOST_PRUNING_TRIALS = 32 };

/* Flags go by source_node.index. */
struct search {
    const struct quantizer *quantizer;
    struct ranker ranker;
    size_t node_count;
    const bool *is_integer; /* with only the user's nodes kept */
    bool *keep_float;
    struct LIST_OF(size_t) order; /* the integer nodes, the most deserving first */
    double error;                 /* of the last trial that met the budget, or else the least of all */
    bool is_met;
};

/* ---- The order ---- */

static size_t count_integer_readers(const struct search *search, const struct integer_grid *grid,
                                    const bool *is_listed) {
    size_t count = 0;
    for (size_t i = 0; i < grid->readers.count; i++)
        count += search->is_integer[source_index_of(grid->readers.items[i])] &&
                 !is_listed[source_index_of(grid->readers.items[i])];
    return count;
}

/* The grid whose removal does the most, for each node that it takes, for the part that is worst off without them. */
static const struct integer_grid *best_grid(const struct search *search, const bool *is_listed, struct tally *left) {
    const struct ranker *ranker = &search->ranker;
    const struct scheme *scheme = &ranker->scheme;
    memset(left, 0, ranker->gauge.parts.count * sizeof *left);
    for (size_t g = 0; g < scheme->grids.count; g++)
        if (count_integer_readers(search, scheme->grids.items[g], is_listed))
            gauge_combine(&ranker->gauge, left, ranker->effects[g]);
    size_t part = gauge_read(&ranker->gauge, left).part;
    const struct integer_grid *best = NULL;
    double best_gain = -1;
    for (size_t g = 0; g < scheme->grids.count; g++) {
        size_t cost = count_integer_readers(search, scheme->grids.items[g], is_listed);
        double gain = cost ? ranker->effects[g][part].error / (double)cost : -1;
        if (gain > best_gain) {
            best = scheme->grids.items[g];
            best_gain = gain;
        }
    }
    return best;
}

static bool list_node(struct search *search, size_t node, bool *is_listed) {
    if (!search->is_integer[node] || is_listed[node])
        return true;
    is_listed[node] = true;
    return LIST_PUSH(&search->ranker.arena, &search->order, node);
}

static bool order_nodes(struct search *search) {
    struct ranker *ranker = &search->ranker;
    bool *is_listed = ARENA_ARRAY(&ranker->arena, bool, search->node_count);
    struct tally *left = gauge_new_tallies(&ranker->gauge, &ranker->arena);
    bool succeeded = is_listed && left;
    for (const struct integer_grid *grid; succeeded && (grid = best_grid(search, is_listed, left));)
        for (size_t i = 0; i < grid->readers.count; i++)
            succeeded &= list_node(search, source_index_of(grid->readers.items[i]), is_listed);
    for (size_t node = 0; succeeded && node < search->node_count; node++)
        succeeded = list_node(search, node, is_listed);
    return succeeded;
}

/* ---- Trials ---- */

static bool has_any(const bool *flags, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (flags[i])
            return true;
    return false;
}

enum outcome { TOO_WRONG, WITHIN_BUDGET, ALL_FLOAT };

static assay_status try_kept(struct search *search, enum outcome *outcome, assay_error *error) {
    struct ranker *ranker = &search->ranker;
    struct arena arena = {.allocator = ranker->arena.allocator};
    struct quantized_model made;
    assay_model *model = NULL;
    struct tally *tallies = NULL;
    assay_status status = quantizer_make(search->quantizer, search->keep_float, &arena, &made, error);
    if (status == ASSAY_OK && has_any(made.is_integer, search->node_count))
        status = quantizer_open(search->quantizer, made.file, &model, error);
    if (model)
        status = ranker_run(ranker, model, true, &tallies, error);
    assay_model_close(model);
    arena_release(&arena);
    *outcome = ALL_FLOAT;
    if (status != ASSAY_OK || !tallies)
        return status;
    double measured = gauge_read(&ranker->gauge, tallies).error;
    *outcome = measured <= search->quantizer->options.budget ? WITHIN_BUDGET : TOO_WRONG;
    search->error = *outcome == WITHIN_BUDGET ? measured : fmin(search->error, measured);
    search->is_met |= *outcome == WITHIN_BUDGET;
    return ASSAY_OK;
}

static void keep_first(struct search *search, size_t count) {
    for (size_t i = 0; i < search->order.count; i++)
        search->keep_float[search->order.items[i]] = i < count;
}

/* Doubles the number until it is enough, and then halves the doubt. To keep all would be enough, but is no answer. */
static assay_status keep_enough(struct search *search, size_t *enough, assay_error *error) {
    *enough = search->order.count;
    for (size_t fewest = 0; fewest < *enough;) {
        size_t count = min_size(fewest + fewest, fewest + (*enough - fewest) / 2);
        enum outcome outcome;
        keep_first(search, count);
        TRY(try_kept(search, &outcome, error));
        if (outcome == TOO_WRONG)
            fewest = count + 1;
        else
            *enough = count;
    }
    keep_first(search, *enough);
    return ASSAY_OK;
}

/* The last one is known to be needed. */
static assay_status prune(struct search *search, size_t kept, assay_error *error) {
    for (size_t back = 2; back <= kept && back < 2 + MOST_PRUNING_TRIALS; back++) {
        bool *is_kept = &search->keep_float[search->order.items[kept - back]];
        enum outcome outcome;
        *is_kept = false;
        TRY(try_kept(search, &outcome, error));
        *is_kept = outcome != WITHIN_BUDGET;
    }
    return ASSAY_OK;
}

static assay_status meet_budget(struct search *search, assay_quantization *result, assay_error *error) {
    if (!order_nodes(search))
        return fail_no_memory(error);
    size_t kept;
    TRY(keep_enough(search, &kept, error));
    TRY(prune(search, kept, error));
    if (!search->is_met)
        keep_first(search, 0);
    result->budget_error = search->error;
    result->misses_budget = !search->is_met;
    return ASSAY_OK;
}

assay_status quantizer_rank(const struct quantizer *quantizer, const struct quantized_model *made, bool *keep_float,
                            assay_quantization *result, assay_error *error) {
    const assay_quantize_options *options = &quantizer->options;
    struct search search = {
        .quantizer = quantizer,
        .ranker = {.model = quantizer->model,
                   .samples = quantizer->samples,
                   .options = {.session = options->session, .progress = options->progress, .user = options->user},
                   .arena = {.allocator = &quantizer->model->allocator}},
        .node_count = quantizer->model->info.node_count,
        .is_integer = made->is_integer,
        .error = INFINITY};
    search.keep_float = keep_float;
    assay_model *model;
    TRY(quantizer_open(quantizer, made->file, &model, error));
    assay_status status = ranker_measure(&search.ranker, model, error);
    assay_ranking *ranking = NULL;
    if (status == ASSAY_OK)
        status = ranker_report(&search.ranker, &ranking, error);
    result->ranking = ranking;
    simulation_release(&search.ranker.simulation);
    assay_model_close(model);
    if (status == ASSAY_OK && options->budget > 0 && has_any(made->is_integer, search.node_count))
        status = meet_budget(&search, result, error);
    ranker_release(&search.ranker);
    return status;
}
