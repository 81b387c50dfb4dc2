#include "layer_ranking.h"

#include "table.h"

#include <math.h>
#include <string.h>

enum { NAME_WIDTH = 44, ROWS_PER_EXPLANATION = 4, MOST_EXPLANATIONS = 3, LISTED_REPAIRS = 4 };

/* The error with a layer spared, as a share of that without, below which sparing it is worth advising. */
static const double WORTH_REPAIRING = 0.8;
static const double NOTABLE_ERROR = 0.005; /* below it, no advice is called for */

/* A layer that causes so much, and so many times more than all others together, is more than noise. */
static const double RUINOUS_ERROR = 0.2, RUINOUS_FACTOR = 8;

static const char *percent(double share) {
    if (isnan(share) || share == 0)
        return "";
    return isinf(share) ? "not finite" : text(share < 0.1 ? "%.2f%%" : "%.1f%%", 100 * share);
}

const char *findings_text(const assay_ranked_layer *layer) {
    const char *all = "";
    for (size_t i = 0; i < layer->finding_count; i++)
        all = text("%s%s%s", all, i ? " " : "", layer->findings[i]->explanation);
    return all;
}

static void record_finding(struct json *findings, const assay_channel_finding *finding) {
    struct json *entry = add_object(findings, NULL);
    add_string(entry, "cause", finding->saturates ? "saturation" : "few_steps");
    add_string(entry, "tensor", finding->tensor);
    add_integer(entry, "axis", finding->axis);
    struct json *channels = add_array(entry, "channels");
    for (size_t i = 0; i < finding->channel_count; i++)
        add_integer(channels, NULL, finding->channels[i]);
}

static void record_layer(struct json *layers, const assay_ranked_layer *layer) {
    struct json *entry = add_object(layers, NULL);
    add_string(add_array(entry, "nodes"), NULL, layer->node->name);
    add_string(add_array(entry, "operators"), NULL, layer->node->op_type);
    add_real(entry, "error", layer->error);
    add_real(entry, "weights_error", layer->weights_error);
    add_real(entry, "result_error", layer->result_error);
    if (!isnan(layer->error_without))
        add_real(entry, "error_without", layer->error_without);
    add_string(entry, "part", layer->part);
    struct json *repair = add_array(entry, "repair"), *findings = add_array(entry, "findings");
    for (size_t i = 0; i < layer->repair_count; i++)
        add_string(repair, NULL, layer->repair[i]->name);
    for (size_t i = 0; i < layer->finding_count; i++)
        record_finding(findings, layer->findings[i]);
    if (layer->finding_count)
        add_string(entry, "explanation", findings_text(layer));
}

static void record_ranking(const assay_ranking *ranking, struct json *json) {
    struct json *layers = add_array(json, "ranking"), *summary = add_object(json, "ranked");
    for (size_t i = 0; i < ranking->layer_count; i++)
        record_layer(layers, ranking->layers[i]);
    add_integer(summary, "samples", (int64_t)ranking->sample_count);
    add_real(summary, "error", ranking->error);
    add_string(summary, "part", ranking->part);
    add_real(summary, "explained_error", ranking->explained_error);
    add_integer(summary, "unmatched", (int64_t)ranking->unmatched_count);
}

static void print_layers(const assay_ranking *ranking, size_t rows) {
    struct table table = {.alignment = "llrrrr"};
    table_titles(&table, (const char *const[]){"layer", "operator", "alone", "weights", "activations", "all but it"});
    for (size_t i = 0; i < ranking->layer_count && i < rows; i++) {
        const assay_ranked_layer *layer = ranking->layers[i];
        table_cell(&table, i ? PLAIN : BOLD, shortened(layer->node->name, NAME_WIDTH));
        table_cell(&table, PLAIN, layer->node->op_type);
        table_cell(&table, i ? PLAIN : BOLD, percent(layer->error));
        table_cell(&table, PLAIN, percent(layer->weights_error));
        table_cell(&table, PLAIN, percent(layer->result_error));
        table_cell(&table, PLAIN, percent(layer->error_without));
    }
    table_print(&table);
}

static bool is_unexplained(const assay_ranking *ranking) {
    return ranking->explained_error < ranking->error / 2 && ranking->error > NOTABLE_ERROR;
}

static void advise(const assay_ranking *ranking, size_t rows) {
    for (size_t i = 0; i < ranking->layer_count && i < rows / ROWS_PER_EXPLANATION && i < MOST_EXPLANATIONS; i++) {
        const assay_ranked_layer *layer = ranking->layers[i];
        if (layer->finding_count)
            say_wrapped("", text("%s (%s): %s", shortened(layer->node->name, NAME_WIDTH), layer->node->op_type,
                                 findings_text(layer)));
    }
    const assay_ranked_layer *worst = ranking->layers[0];
    if (!worst->repair_count || is_unexplained(ranking) || worst->error < NOTABLE_ERROR ||
        !(worst->error_without < WORTH_REPAIRING * ranking->explained_error))
        return;
    struct listing nodes = {.most = LISTED_REPAIRS};
    for (size_t i = 0; i < worst->repair_count; i++)
        listing_add(&nodes, shortened(worst->repair[i]->name, NAME_WIDTH));
    say_wrapped("", text("To repair the first, keep in float: %s.", listing_string(&nodes)));
}

void show_layer_ranking(const assay_ranking *ranking, size_t rows, struct json *json) {
    record_ranking(ranking, json);
    if (!ranking->layer_count) {
        say_line("No layer can be ranked: none has a fixed scale and a counterpart in the float model.");
        return;
    }
    say_heading("Layers by the error that they cause at the outputs, on %s", counted(ranking->sample_count, "sample"));
    print_layers(ranking, rows);
    say_wrapped("", text("All %s together: %.2f%%, and in the quantised model itself %.2f%%. The worst part is %s.",
                         counted(ranking->layer_count, "layer"), 100 * ranking->explained_error, 100 * ranking->error,
                         ranking->part));
    if (is_unexplained(ranking))
        say_wrapped("", text("Their rounding does not account for that: %s.",
                             ranking->unmatched_count ? text("no counterpart was found in the float model for %s",
                                                             counted(ranking->unmatched_count, "quantised tensor"))
                                                      : "the models differ in something else too"));
    advise(ranking, rows);
}

bool ruins_outputs(const assay_ranked_layer *layer) {
    return layer->finding_count > 0 && layer->error >= RUINOUS_ERROR &&
           layer->error_without <= layer->error / RUINOUS_FACTOR;
}

assay_status rank_quantized_model(struct job *job, const assay_model *model, const assay_model *quantized,
                                  const assay_samples *samples, assay_ranking **ranking) {
    const struct settings *settings = job->settings;
    assay_session_options session = session_options(settings, settings->backend);
    assay_ranking_options options = {.size = sizeof options, .session = &session, .progress = show_task};
    return assay_rank_layers(model, quantized, samples, &options, ranking, &job->error);
}
