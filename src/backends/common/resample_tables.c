#include "backends/common/resample_tables.h"

#include "base/arithmetic.h"
#include "ops/rules.h"

static bool tabulate_axis(struct lowering *lowering, struct axis_table *table, bool *extrapolates) {
    const struct node *node = lowering->node;
    size_t outputs = (size_t)output_shape(node, 0)->dims[table->axis];
    struct resize_tap *exact = ARENA_ARRAY(lowering->arena, struct resize_tap, table->tap_limit);
    struct resample_tap *taps = arena_array(lowering->arena, outputs, table->tap_limit * sizeof *taps);
    uint32_t *counts = ARENA_ARRAY(lowering->arena, uint32_t, outputs);
    if (!exact || !taps || !counts) {
        lowering->out_of_memory = true;
        return false;
    }
    for (size_t position = 0; position < outputs; position++) {
        size_t count = resize_taps(node, table->axis, (int64_t)position, exact);
        *extrapolates |= count == 0;
        counts[position] = (uint32_t)count;
        for (size_t i = 0; i < count; i++)
            taps[position * table->tap_limit + i] =
                (struct resample_tap){(uint32_t)exact[i].index, (float)exact[i].weight};
    }
    table->taps = place_of_table(taps, outputs * table->tap_limit * sizeof *taps);
    table->counts = place_of_table(counts, outputs * sizeof *counts);
    return input_shape(node, RESIZE_X)->dims[table->axis] <= UINT32_MAX;
}

/* Where one axis grows and another shrinks, a tensor between the passes can be far larger than those at the ends. */
static bool swells(const struct node *node, bool grows) {
    enum { MOST_SWELLING = 16, HARMLESS_ELEMENTS = 1 << 20 };
    const assay_shape *x = input_shape(node, RESIZE_X), *y = output_shape(node, 0);
    double count = (double)shape_count(x);
    size_t most = max_size(MOST_SWELLING * shape_count(grows ? y : x), HARMLESS_ELEMENTS);
    for (int i = 0; i < x->rank && count <= (double)most; i++) {
        int axis = grows ? x->rank - 1 - i : i;
        count *= (double)y->dims[axis] / (double)x->dims[axis];
    }
    return count > (double)most;
}

bool tabulate_resize(struct lowering *lowering, struct resample_tables *tables) {
    const struct node *node = lowering->node;
    const assay_shape *x = input_shape(node, RESIZE_X);
    *tables = (struct resample_tables){.grows = shape_count(output_shape(node, 0)) >= shape_count(x)};
    if (swells(node, tables->grows))
        return false;
    for (int i = 0; i < x->rank; i++) {
        int axis = tables->grows ? x->rank - 1 - i : i;
        struct axis_table table = {.axis = axis, .tap_limit = resize_tap_limit(node, axis)};
        if (table.tap_limit == 0)
            continue;
        if (!tabulate_axis(lowering, &table, &tables->extrapolates))
            return false;
        tables->items[tables->count++] = table;
    }
    return true;
}
