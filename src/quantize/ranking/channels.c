#include "quantize/ranking/channels.h"

#include "ops/quantized/rescale.h"

#include <math.h>

enum {
    FEWEST_ELEMENTS = 4, /* fewer say nothing of a channel's range */
    FEWEST_STEPS = 8,    /* that a channel needs */
    CLEAR_GAP = 8,       /* between the ranges of two kinds of channel */
    LISTED_RUNS = 4,
    MOST_MOVEMENTS = 6
};
static const double HARMFUL_CLIPPING = 0.05; /* as a share of a channel's RMS */

static bool is_telling(struct series series, int axis) {
    const assay_shape *first = &series.tensors[0].type.shape;
    size_t elements = 0;
    for (size_t s = 0; s < series.count; s++) {
        const assay_shape *shape = &series.tensors[s * series.stride].type.shape;
        if (shape->rank != first->rank || shape->dims[axis] != first->dims[axis])
            return false;
        elements += shape_count(shape);
    }
    return first->dims[axis] > 1 && elements >= FEWEST_ELEMENTS * (size_t)first->dims[axis];
}

static void channel_add(struct channel *channel, float x, float low_limit, float high_limit) {
    if (!isfinite(x))
        return;
    channel->low = x < channel->low ? x : channel->low;
    channel->high = x > channel->high ? x : channel->high;
    channel->count++;
    channel->energy += (double)x * x;
    if (x >= low_limit && x <= high_limit)
        return;
    double excess = x > high_limit ? x - high_limit : low_limit - x;
    channel->clipped_count++;
    channel->clipped_energy += excess * excess;
}

bool channels_survey(struct series series, int axis, float low_limit, float high_limit, struct arena *arena,
                     struct channels *channels) {
    channels->count = is_telling(series, axis) ? (size_t)series.tensors[0].type.shape.dims[axis] : 0;
    channels->items = ARENA_ARRAY(arena, struct channel, channels->count);
    for (size_t s = 0; s < series.count && channels->count && channels->items; s++) {
        const struct tensor *tensor = &series.tensors[s * series.stride];
        const assay_shape *shape = &tensor->type.shape;
        size_t run = shape_span(shape, axis + 1, shape->rank), count = shape_count(shape);
        for (size_t i = 0; i < count;)
            for (size_t c = 0; c < channels->count; c++)
                for (size_t end = i + run; i < end; i++)
                    channel_add(&channels->items[c], load_float(tensor->data, i), low_limit, high_limit);
    }
    return channels->items != NULL;
}

const char *channels_text(const int64_t *channels, size_t count, struct arena *arena) {
    const char *text = count == 1 ? "channel" : "channels";
    size_t first = 0;
    for (size_t runs = 0; text && first < count && runs < LISTED_RUNS; runs++) {
        size_t last = first;
        while (last + 1 < count && channels[last + 1] == channels[last] + 1)
            last++;
        text = arena_format(arena, "%s%s %lld", text, runs ? "," : "", (long long)channels[first]);
        if (text && last > first)
            text = arena_format(arena, "%s..%lld", text, (long long)channels[last]);
        first = last + 1;
    }
    return text && first < count ? arena_format(arena, "%s and %zu more", text, count - first) : text;
}

static bool comes_from_probabilities(const struct value *value, int depth) {
    const struct node *node = value ? value->producer : NULL;
    if (!node || depth == 0)
        return false;
    if (node->op == &op_softmax)
        return !((const struct softmax_attrs *)node->attrs)->log;
    if (node->op == &op_unary)
        return ((const struct unary_attrs *)node->attrs)->kind == UNARY_SIGMOID;
    for (size_t i = 0; i < node->input_count; i++)
        if (input_set_has(node->op->moved_inputs, i) && comes_from_probabilities(node->inputs[i], depth - 1))
            return true;
    return false;
}

bool holds_probabilities(const struct value *value) {
    return comes_from_probabilities(value, MOST_MOVEMENTS);
}

/* ---- Findings ---- */

struct inspection {
    const struct integer_grid *grid;
    float step, low, high;
    struct arena *arena;
};

/* The channels along one axis that a fault affects. */
struct suspects {
    int axis;
    struct channels all;
    struct LIST_OF(int64_t) affected;
    struct channel sum; /* of those */
    float widest;       /* span of one of those */
    double weight;      /* how well the axis accounts for the fault; 0 if there is none */
};

static bool add_suspect(struct suspects *suspects, size_t index, struct arena *arena) {
    const struct channel *channel = &suspects->all.items[index];
    suspects->sum.low = fminf(suspects->sum.low, channel->low);
    suspects->sum.high = fmaxf(suspects->sum.high, channel->high);
    suspects->widest = fmaxf(suspects->widest, channel->high - channel->low);
    suspects->sum.count += channel->count;
    suspects->sum.clipped_count += channel->clipped_count;
    suspects->sum.clipped_energy += channel->clipped_energy;
    return LIST_PUSH(arena, &suspects->affected, (int64_t)index);
}

/* Any wide layer has a few channels that hardly stir. They count if they are many, or of another kind than the rest. */
static bool find_starved(const struct inspection *inspection, struct suspects *suspects, struct arena *arena) {
    if (holds_probabilities(inspection->grid->subject) && inspection->step * FEWEST_STEPS <= 1)
        return true;
    float narrowest_other = INFINITY;
    for (size_t c = 0; c < suspects->all.count; c++) {
        float span = suspects->all.items[c].high - suspects->all.items[c].low;
        if (span >= FEWEST_STEPS * inspection->step)
            narrowest_other = fminf(narrowest_other, span);
        else if (span > 0 && !add_suspect(suspects, c, arena))
            return false;
    }
    if (suspects->affected.count * 4 >= suspects->all.count || suspects->widest * CLEAR_GAP <= narrowest_other)
        suspects->weight = (double)suspects->affected.count / (double)suspects->all.count;
    return true;
}

/* The best axis is the one on which the fewest channels hold the most of what is cut off. */
static bool find_saturated(struct suspects *suspects, struct arena *arena) {
    double clipped_energy = 0;
    for (size_t c = 0; c < suspects->all.count; c++) {
        const struct channel *channel = &suspects->all.items[c];
        clipped_energy += channel->clipped_energy;
        if (channel->clipped_energy > HARMFUL_CLIPPING * HARMFUL_CLIPPING * channel->energy &&
            !add_suspect(suspects, c, arena))
            return false;
    }
    if (suspects->affected.count)
        suspects->weight = 1 + suspects->sum.clipped_energy / clipped_energy -
                           (double)suspects->affected.count / (double)suspects->all.count;
    return true;
}

static const char *explain(const struct inspection *inspection, const struct suspects *suspects, bool saturates) {
    struct arena *arena = inspection->arena;
    const struct integer_grid *grid = inspection->grid;
    const struct channel *sum = &suspects->sum;
    const char *which = channels_text(suspects->affected.items, suspects->affected.count, arena);
    if (suspects->affected.count == suspects->all.count)
        which = "all channels";
    const char *whose = is_of_weights(grid) ? "its weights" : arena_format(arena, "\"%s\"", grid->subject->name);
    const char *harm =
        saturates ? arena_format(arena, "%.3g%% of these values saturate", 100 * sum->clipped_count / sum->count)
                  : arena_format(arena, "that leaves each at most %.2g steps of %.3g",
                                 suspects->widest / inspection->step, inspection->step);
    if (!which || !whose || !harm)
        return NULL;
    return arena_format(arena,
                        "In %s, the values of %s along axis %d span %.3g..%.3g, under one scale for %.3g..%.3g: %s.",
                        whose, which, suspects->axis, sum->low, sum->high, inspection->low, inspection->high, harm);
}

static bool add_finding(const struct inspection *inspection, const struct suspects *suspects, bool saturates,
                        struct finding_list *findings) {
    if (suspects->weight == 0)
        return true;
    struct arena *arena = inspection->arena;
    assay_channel_finding finding = {
        .tensor = is_of_weights(inspection->grid) ? NULL : inspection->grid->subject->name,
        .saturates = saturates,
        .axis = suspects->axis,
        .channel_count = suspects->affected.count,
        .channels = arena_copy(arena, suspects->affected.items, suspects->affected.count * sizeof(int64_t)),
        .explanation = explain(inspection, suspects, saturates)};
    const assay_channel_finding *kept = arena_copy(arena, &finding, sizeof finding);
    return kept && finding.channels && finding.explanation && LIST_PUSH(arena, findings, kept);
}

static bool inspect_axes(const struct inspection *inspection, struct series series, struct arena *scratch,
                         struct finding_list *findings) {
    struct suspects most_starved = {0}, most_saturated = {0};
    for (int axis = 0; axis < series.tensors[0].type.shape.rank; axis++) {
        struct suspects starved = {.axis = axis};
        /* Less than a step beyond the ends is rounding. */
        if (!channels_survey(series, axis, inspection->low - inspection->step, inspection->high + inspection->step,
                             scratch, &starved.all))
            return false;
        struct suspects saturated = starved;
        if (starved.all.count && !(find_starved(inspection, &starved, scratch) && find_saturated(&saturated, scratch)))
            return false;
        most_starved = starved.weight > most_starved.weight ? starved : most_starved;
        most_saturated = saturated.weight > most_saturated.weight ? saturated : most_saturated;
    }
    return add_finding(inspection, &most_starved, false, findings) &&
           add_finding(inspection, &most_saturated, true, findings);
}

bool channels_inspect(const struct integer_grid *grid, struct series series, struct arena *arena,
                      struct finding_list *findings) {
    if (grid->stored.quantization->count > 1)
        return true;
    struct integer_range range = stored_range(&grid->stored);
    float step = scale_of(&grid->stored, 0);
    int64_t zero_point = zero_point_of(&grid->stored, 0);
    struct inspection inspection = {grid, step, (float)(range.low - zero_point) * step,
                                    (float)(range.high - zero_point) * step, arena};
    struct arena scratch = {.allocator = arena->allocator};
    bool succeeded = inspect_axes(&inspection, series, &scratch, findings);
    arena_release(&scratch);
    return succeeded;
}
