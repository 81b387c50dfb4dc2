/* From the effects of grids to the layers that a user knows. */
#include "base/arithmetic.h"
#include "quantize/ranking/ranker.h"

#include <math.h>
#include <stdlib.h>

enum { CONFIRMED_LAYERS = 5 };
/* A grid that does less than this has channels that nobody need hear about. */
static const double NOTABLE_ERROR = 0.01;
/* The share of a layer's squared error that a repair may leave. */
static const double NEGLIGIBLE_SHARE = 0.1;

struct owned_ranking {
    assay_ranking ranking;
    struct arena arena;
};

struct layer {
    assay_ranked_layer ranked;
    const assay_node_info *node;
    size_t order; /* in the graph */
    struct tally *all, *weights, *result;
    struct finding_list findings;
};

struct report {
    struct ranker *ranker;
    struct arena *arena; /* the ranking's */
    struct LIST_OF(struct layer *) layers;
    struct layer **layer_of; /* by grid */
};

static struct layer *find_layer(struct report *report, const assay_node_info *node) {
    for (size_t i = report->layers.count; i-- > 0;)
        if (report->layers.items[i]->node == node)
            return report->layers.items[i];
    struct ranker *ranker = report->ranker;
    struct layer *layer = ARENA_NEW(report->arena, struct layer);
    if (!layer)
        return NULL;
    *layer = (struct layer){.node = node,
                            .order = report->layers.count,
                            .all = gauge_new_tallies(&ranker->gauge, &ranker->arena),
                            .weights = gauge_new_tallies(&ranker->gauge, &ranker->arena),
                            .result = gauge_new_tallies(&ranker->gauge, &ranker->arena)};
    return layer->all && layer->weights && layer->result && LIST_PUSH(report->arena, &report->layers, layer) ? layer
                                                                                                             : NULL;
}

static bool gather_layers(struct report *report) {
    struct ranker *ranker = report->ranker;
    report->layer_of = ARENA_ARRAY(&ranker->arena, struct layer *, ranker->scheme.grids.count);
    for (size_t g = 0; report->layer_of && g < ranker->scheme.grids.count; g++) {
        const struct integer_grid *grid = ranker->scheme.grids.items[g];
        struct layer *layer = report->layer_of[g] = find_layer(report, grid->layer);
        if (!layer)
            return false;
        gauge_combine(&ranker->gauge, layer->all, ranker->effects[g]);
        gauge_combine(&ranker->gauge, is_of_weights(grid) ? layer->weights : layer->result, ranker->effects[g]);
    }
    return report->layer_of != NULL;
}

/* One more pass through the graph, which stops wherever a harmful grid's tensor has just been made. */
static assay_status inspect_channels(struct report *report, assay_error *error) {
    struct ranker *ranker = report->ranker;
    struct simulation *simulation = &ranker->simulation;
    TRY(simulation_move(simulation, 0, error));
    for (size_t position = 0; position <= ranker->scheme.graph->nodes.count; position++)
        for (size_t g = 0; g < ranker->scheme.grids.count; g++) {
            const struct integer_grid *grid = ranker->scheme.grids.items[g];
            const struct value *subject = grid->subject;
            if (value_birth(subject) != position ||
                gauge_read(&ranker->gauge, ranker->effects[g]).error < NOTABLE_ERROR)
                continue;
            TRY(simulation_move(simulation, position, error));
            struct tensor weights = {subject->type, (void *)subject->data};
            struct series series = subject->data
                                       ? (struct series){&weights, 1, 1}
                                       : (struct series){simulation->held[subject->id], simulation->sample_count, 1};
            if (!channels_inspect(grid, series, report->arena, &report->layer_of[g]->findings))
                return fail_no_memory(error);
        }
    return simulation_move(simulation, 0, error);
}

static const char *part_name(const struct report *report, struct reading reading) {
    const struct gauge *gauge = &report->ranker->gauge;
    return arena_format(report->arena, "%s", gauge->parts.count ? gauge->parts.items[reading.part].name : "");
}

static bool list_repair(const struct report *report, struct layer *layer, size_t part) {
    const struct ranker *ranker = report->ranker;
    struct node_info_list nodes = {0};
    for (size_t g = 0; g < ranker->scheme.grids.count; g++) {
        if (report->layer_of[g] != layer || ranker->effects[g][part].error < NEGLIGIBLE_SHARE * layer->all[part].error)
            continue;
        const struct node_info_list *readers = &ranker->scheme.grids.items[g]->readers;
        for (size_t i = 0; i < readers->count; i++)
            if (!node_info_list_add(&nodes, readers->items[i], report->arena))
                return false;
    }
    layer->ranked.repair_count = nodes.count;
    layer->ranked.repair = nodes.items;
    return true;
}

static bool describe_layer(const struct report *report, struct layer *layer) {
    const struct gauge *gauge = &report->ranker->gauge;
    struct reading reading = gauge_read(gauge, layer->all);
    layer->ranked = (assay_ranked_layer){.node = layer->node,
                                         .error = reading.error,
                                         .weights_error = gauge_read(gauge, layer->weights).error,
                                         .result_error = gauge_read(gauge, layer->result).error,
                                         .part = part_name(report, reading),
                                         .error_without = NAN,
                                         .finding_count = layer->findings.count,
                                         .findings = layer->findings.items};
    if (layer->node->op_type == INPUT_LAYER) /* which is no node of the model, and goes with the ranker */
        layer->ranked.node = arena_copy(report->arena, layer->node, sizeof *layer->node);
    return layer->ranked.node && layer->ranked.part && list_repair(report, layer, reading.part);
}

static int compare_harm(const void *left, const void *right) {
    const struct layer *a = *(struct layer *const *)left, *b = *(struct layer *const *)right;
    if (a->ranked.error != b->ranked.error)
        return a->ranked.error > b->ranked.error ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* With every grid in force but those of `spared`, which may be NULL. */
static assay_status try_without(const struct report *report, const struct layer *spared, double *result,
                                assay_error *error) {
    struct ranker *ranker = report->ranker;
    struct integer_grid **grids = ARENA_ARRAY(&ranker->arena, struct integer_grid *, ranker->scheme.grids.count);
    if (!grids)
        return fail_no_memory(error);
    size_t count = 0;
    for (size_t g = 0; g < ranker->scheme.grids.count; g++)
        if (report->layer_of[g] != spared)
            grids[count++] = ranker->scheme.grids.items[g];
    struct tally *tallies;
    TRY(ranker_try(ranker, grids, count, &tallies, error));
    *result = gauge_read(&ranker->gauge, tallies).error;
    return ASSAY_OK;
}

static assay_status fill_ranking(struct report *report, assay_ranking *ranking, assay_error *error) {
    struct ranker *ranker = report->ranker;
    if (!gather_layers(report))
        return fail_no_memory(error);
    TRY(inspect_channels(report, error));
    size_t count = report->layers.count;
    for (size_t i = 0; i < count; i++)
        if (!describe_layer(report, report->layers.items[i]))
            return fail_no_memory(error);
    if (count)
        qsort(report->layers.items, count, sizeof(struct layer *), compare_harm);

    const assay_ranked_layer **layers = ARENA_ARRAY(report->arena, const assay_ranked_layer *, count);
    struct reading real = gauge_read(&ranker->gauge, ranker->real);
    *ranking = (assay_ranking){.sample_count = ranker->chosen_count,
                               .error = real.error,
                               .part = part_name(report, real),
                               .unmatched_count = ranker->scheme.unmatched_count,
                               .layer_count = count,
                               .layers = layers};
    if (!layers || !ranking->part)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++)
        layers[i] = &report->layers.items[i]->ranked;
    for (size_t i = 0; i < min_size(count, CONFIRMED_LAYERS); i++)
        TRY(try_without(report, report->layers.items[i], &report->layers.items[i]->ranked.error_without, error));
    return try_without(report, NULL, &ranking->explained_error, error);
}

assay_status ranker_report(struct ranker *ranker, assay_ranking **ranking, assay_error *error) {
    struct arena arena = {.allocator = &ranker->model->allocator};
    struct owned_ranking *owned = ARENA_NEW(&arena, struct owned_ranking);
    if (!owned)
        return fail_no_memory(error);
    owned->arena = arena;
    assay_status status =
        fill_ranking(&(struct report){.ranker = ranker, .arena = &owned->arena}, &owned->ranking, error);
    if (status == ASSAY_OK)
        *ranking = &owned->ranking;
    else
        assay_ranking_free(&owned->ranking);
    return status;
}

void assay_ranking_free(assay_ranking *ranking) {
    if (ranking)
        arena_release(&((struct owned_ranking *)ranking)->arena);
}
