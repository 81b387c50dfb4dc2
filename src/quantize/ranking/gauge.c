#include "quantize/ranking/gauge.h"

#include "quantize/ranking/channels.h"

#include <math.h>
#include <stdlib.h>

/* A tier of channels ends where the next smaller one is so many times smaller. */
enum { TIER_GAP = 8, MOST_TIERS = 4 };

struct tiers {
    int axis;
    struct channels channels;
    size_t count;
    float floors[MOST_TIERS]; /* the smallest peak in each but the last */
    float widest_gap;
};

static float peak_of(const struct channel *channel) {
    return fmaxf(channel->high, -channel->low);
}

static int compare_descending(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a < b) - (a > b);
}

static bool find_tiers(struct tiers *tiers, bool has_probabilities, struct arena *arena) {
    size_t count = tiers->channels.count;
    float *peaks = ARENA_ARRAY(arena, float, count);
    if (!peaks)
        return false;
    for (size_t c = 0; c < count; c++)
        peaks[c] = peak_of(&tiers->channels.items[c]);
    qsort(peaks, count, sizeof *peaks, compare_descending);
    for (size_t c = 1; c < count && peaks[c] > 0 && tiers->count < MOST_TIERS; c++) {
        if (has_probabilities && peaks[c - 1] <= 1)
            break;
        if (peaks[c - 1] < TIER_GAP * peaks[c])
            continue;
        tiers->floors[tiers->count++ - 1] = peaks[c - 1];
        tiers->widest_gap = fmaxf(tiers->widest_gap, peaks[c - 1] / peaks[c]);
    }
    return true;
}

static bool add_tier(struct gauge *gauge, struct division *division, const char *name, size_t tier, struct arena *arena,
                     struct arena *scratch) {
    struct LIST_OF(int64_t) members = {0};
    for (size_t c = 0; c < division->channel_count; c++)
        if (division->tiers[c] == tier && !LIST_PUSH(scratch, &members, (int64_t)c))
            return false;
    const char *which = channels_text(members.items, members.count, scratch);
    struct output_part part = {.name = which ? arena_format(arena, "%s, %s of axis %d", name, which, division->axis)
                                             : NULL};
    return part.name && LIST_PUSH(arena, &gauge->parts, part);
}

static bool divide_output(struct gauge *gauge, const assay_model *model, size_t output, struct series series,
                          struct arena *arena, struct arena *scratch) {
    const struct type *type = &series.tensors[0].type;
    struct tiers best = {.count = 1};
    for (int axis = 0; axis < type->shape.rank && type->dtype == ASSAY_FLOAT32; axis++) {
        struct tiers tiers = {.axis = axis, .count = 1};
        if (!channels_survey(series, axis, -INFINITY, INFINITY, scratch, &tiers.channels) ||
            !find_tiers(&tiers, holds_probabilities(model->imported.graph->outputs.items[output]), scratch))
            return false;
        best = tiers.widest_gap > best.widest_gap ? tiers : best;
    }
    struct division *division = &gauge->divisions[output];
    *division = (struct division){gauge->parts.count, best.axis, best.channels.count,
                                  ARENA_ARRAY(arena, uint8_t, best.channels.count)};
    struct output_part whole = {model->info.outputs[output]->name, !dtype_is_float(type->dtype)};
    if (!division->tiers || best.count == 1)
        return division->tiers && LIST_PUSH(arena, &gauge->parts, whole);
    for (size_t c = 0; c < best.channels.count; c++)
        while (peak_of(&best.channels.items[c]) < best.floors[division->tiers[c]])
            division->tiers[c]++;
    for (size_t tier = 0; tier < best.count; tier++)
        if (!add_tier(gauge, division, whole.name, tier, arena, scratch))
            return false;
    return true;
}

bool gauge_start(struct gauge *gauge, const assay_model *model, const struct tensor *expected, size_t sample_count,
                 struct arena *arena) {
    size_t count = model->info.output_count;
    *gauge = (struct gauge){.output_count = count, .divisions = ARENA_ARRAY(arena, struct division, count)};
    struct arena scratch = {.allocator = arena->allocator};
    bool succeeded = gauge->divisions != NULL;
    for (size_t i = 0; i < count && succeeded; i++)
        succeeded = divide_output(gauge, model, i, (struct series){&expected[i], sample_count, count}, arena, &scratch);
    arena_release(&scratch);
    return succeeded;
}

struct tally *gauge_new_tallies(const struct gauge *gauge, struct arena *arena) {
    return ARENA_ARRAY(arena, struct tally, gauge->parts.count);
}

static double element_of(const struct tensor *tensor, size_t index) {
    if (tensor->type.dtype == ASSAY_FLOAT32)
        return load_float(tensor->data, index);
    return constant_real(&(struct value){.type = tensor->type, .data = tensor->data}, index);
}

static void add_output(const struct division *division, const struct tensor *actual, const struct tensor *expected,
                       struct tally *tallies) {
    const assay_shape *shape = &expected->type.shape;
    bool is_float = dtype_is_float(expected->type.dtype);
    bool is_comparable = is_float == dtype_is_float(actual->type.dtype) && shape_equal(shape, &actual->type.shape);
    bool is_divided = division->channel_count && division->axis < shape->rank &&
                      (size_t)shape->dims[division->axis] == division->channel_count;
    size_t run = is_divided ? shape_span(shape, division->axis + 1, shape->rank) : 0;
    for (size_t i = 0, count = shape_count(shape); i < count; i++) {
        struct tally *tally = &tallies[run ? division->tiers[i / run % division->channel_count] : 0];
        double wanted = element_of(expected, i), got = is_comparable ? element_of(actual, i) : 0;
        if (!is_float) {
            tally->error += !is_comparable || got != wanted;
            tally->signal++;
        } else if (isfinite(wanted)) {
            tally->error += isfinite(got) ? (got - wanted) * (got - wanted) : INFINITY;
            tally->signal += wanted * wanted;
        }
    }
}

void gauge_add(const struct gauge *gauge, const struct tensor *actual, const struct tensor *expected,
               struct tally *tallies) {
    for (size_t i = 0; i < gauge->output_count; i++)
        if (dtype_traits(expected[i].type.dtype)->kind != KIND_LIST)
            add_output(&gauge->divisions[i], &actual[i], &expected[i], tallies + gauge->divisions[i].first_part);
}

void gauge_combine(const struct gauge *gauge, struct tally *sums, const struct tally *effect) {
    for (size_t p = 0; p < gauge->parts.count; p++)
        sums[p] = (struct tally){sums[p].error + effect[p].error, effect[p].signal};
}

static double tally_share(struct tally tally) {
    return tally.signal > 0 ? tally.error / tally.signal : tally.error > 0;
}

struct reading gauge_read(const struct gauge *gauge, const struct tally *tallies) {
    struct reading worst = {0};
    for (size_t p = 0; p < gauge->parts.count; p++) {
        double share = tally_share(tallies[p]), error = gauge->parts.items[p].is_of_integers ? share : sqrt(share);
        if (error > worst.error)
            worst = (struct reading){error, p};
    }
    return worst;
}
