/* Says in words where the differing elements of a tensor lie, since the pattern often points at the cause. */
#include "verify/compare.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LISTED_INDICES = 4, BORDER_WIDTH = 3 };

/* The indices along one axis at which anything differs. */
struct projection {
    int64_t extent, hits, first, last;
    bool *is_hit;
};

struct pattern {
    const assay_shape *shape;
    int channel_axis;
    struct projection axes[ASSAY_MAX_RANK];
    int64_t border_depth; /* no differing element lies deeper inside the picture */
    char *text;
    size_t capacity;
};

PRINTF_LIKE(2) static void say(struct pattern *pattern, const char *format, ...) {
    size_t used = strlen(pattern->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(pattern->text + used, pattern->capacity - used, format, arguments);
    va_end(arguments);
}

static void start_clause(struct pattern *pattern) {
    say(pattern, "%s", pattern->text[0] ? ", " : "");
}

static bool is_spatial(const struct pattern *pattern, int axis) {
    return pattern->channel_axis >= 0 && axis > 0 && axis != pattern->channel_axis;
}

/* 1 for the columns, 2 for the rows, 3 for the planes. */
static int spatial_order(const struct pattern *pattern, int axis) {
    return pattern->shape->rank - axis - (pattern->channel_axis > axis ? 1 : 0);
}

static void project(struct pattern *pattern, const bool *differs) {
    int64_t index[ASSAY_MAX_RANK] = {0};
    do {
        if (!*differs++)
            continue;
        int64_t depth = INT64_MAX;
        for (int axis = 0; axis < pattern->shape->rank; axis++) {
            struct projection *along = &pattern->axes[axis];
            int64_t at = index[axis], from_end = along->extent - 1 - at;
            along->first = along->hits == 0 || at < along->first ? at : along->first;
            along->last = at > along->last ? at : along->last;
            along->hits += !along->is_hit[at];
            along->is_hit[at] = true;
            int64_t inside = at < from_end ? at : from_end;
            if (is_spatial(pattern, axis) && along->extent > 2 && inside < depth)
                depth = inside;
        }
        pattern->border_depth = depth > pattern->border_depth ? depth : pattern->border_depth;
    } while (shape_next_index(pattern->shape, index));
}

static bool is_near_edge(int64_t distance, int64_t extent) {
    return distance < BORDER_WIDTH && 4 * distance < extent - 1;
}

/* Returns the axis that the border confines, or -1 for none, or the rank for all spatial axes. */
static int say_border(struct pattern *pattern) {
    static const char *const SIDES[][2] = {{"left", "right"}, {"top", "bottom"}, {"front", "back"}};
    int64_t shortest = INT64_MAX;
    for (int axis = 0; axis < pattern->shape->rank; axis++) {
        const struct projection *along = &pattern->axes[axis];
        int order = spatial_order(pattern, axis);
        if (!is_spatial(pattern, axis) || along->extent <= 2 || order < 1 || order > (int)COUNT_OF(SIDES))
            continue;
        shortest = along->extent < shortest ? along->extent : shortest;
        bool at_start = along->first == 0 && is_near_edge(along->last, along->extent);
        bool at_end = along->last == along->extent - 1 && is_near_edge(along->last - along->first, along->extent);
        if (at_start || at_end) {
            say(pattern, "on the %s border", SIDES[order - 1][at_end]);
            return axis;
        }
    }
    if (shortest == INT64_MAX || !is_near_edge(pattern->border_depth, shortest))
        return -1;
    say(pattern, "on the borders");
    return pattern->shape->rank;
}

static void say_indices(struct pattern *pattern, int axis) {
    static const char *const SPATIAL_NAMES[] = {"column", "row", "plane"};
    const struct projection *along = &pattern->axes[axis];
    const char *plural = along->hits > 1 ? "s" : "";
    int order = spatial_order(pattern, axis);
    start_clause(pattern);
    if (axis == pattern->channel_axis)
        say(pattern, "in channel%s ", plural);
    else if (is_spatial(pattern, axis) && order <= (int)COUNT_OF(SPATIAL_NAMES))
        say(pattern, "in %s%s ", SPATIAL_NAMES[order - 1], plural);
    else if (axis == 0 && pattern->channel_axis > 0)
        say(pattern, "in sample%s ", plural);
    else
        say(pattern, "along axis %d at ", axis);

    if (along->hits > 2 && along->hits == along->last - along->first + 1) {
        say(pattern, "%" PRId64 " to %" PRId64, along->first, along->last);
        return;
    }
    for (int64_t at = along->first, listed = 0; at <= along->last; at++)
        if (along->is_hit[at]) {
            say(pattern, "%s%" PRId64, listed == 0 ? "" : listed == along->hits - 1 ? " and " : ", ", at);
            listed++;
        }
}

static bool is_confined(const struct projection *along) {
    bool is_one_run = along->hits == along->last - along->first + 1;
    return along->hits < along->extent &&
           (along->hits <= LISTED_INDICES || (is_one_run && 2 * along->hits <= along->extent));
}

bool describe_places(const bool *differs, int channel_axis, struct arena *scratch, assay_difference *difference) {
    const assay_shape *shape = &difference->shape;
    struct pattern pattern = {
        .shape = shape, .channel_axis = channel_axis, .text = difference->where, .capacity = sizeof difference->where};
    for (int axis = 0; axis < shape->rank; axis++) {
        pattern.axes[axis].extent = shape->dims[axis];
        if (!(pattern.axes[axis].is_hit = ARENA_ARRAY(scratch, bool, (size_t)shape->dims[axis])))
            return false;
    }
    project(&pattern, differs);

    int border_axis = say_border(&pattern);
    for (int axis = 0; axis < shape->rank; axis++) {
        bool is_told = axis == border_axis || (border_axis == shape->rank && is_spatial(&pattern, axis));
        if (!is_told && is_confined(&pattern.axes[axis]))
            say_indices(&pattern, axis);
    }
    if (!pattern.text[0])
        say(&pattern, "%s", 10 * difference->differing >= difference->count ? "everywhere" : "scattered");
    return true;
}
