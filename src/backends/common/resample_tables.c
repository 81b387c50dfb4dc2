#include "backends/common/resample_tables.h"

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

bool tabulate_resize(struct lowering *lowering, struct resample_tables *tables) {
    const struct node *node = lowering->node;
    const assay_shape *x = input_shape(node, RESIZE_X);
    *tables = (struct resample_tables){.grows = shape_count(output_shape(node, 0)) >= shape_count(x)};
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
