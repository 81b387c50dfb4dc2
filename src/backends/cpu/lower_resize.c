/* Resizing, as one pass over a picture with channels last, and otherwise one for each axis that changes. */
#include "backends/cpu/lower.h"

struct axis_table {
    int axis;
    size_t tap_limit;
    struct resample_tap *taps;
    uint32_t *counts;
};

/* False if the kernel cannot do it, or memory has run out. */
static bool tabulate(struct lowering *lowering, struct axis_table *table) {
    const struct node *node = lowering->node;
    size_t outputs = (size_t)output_shape(node, 0)->dims[table->axis];
    struct resize_tap *exact = ARENA_ARRAY(lowering->arena, struct resize_tap, table->tap_limit);
    table->taps = arena_array(lowering->arena, outputs, table->tap_limit * sizeof *table->taps);
    table->counts = ARENA_ARRAY(lowering->arena, uint32_t, outputs);
    if (!exact || !table->taps || !table->counts) {
        lowering->out_of_memory = true;
        return false;
    }
    for (size_t position = 0; position < outputs; position++) {
        size_t count = resize_taps(node, table->axis, (int64_t)position, exact);
        if (count == 0)
            return false;
        table->counts[position] = (uint32_t)count;
        for (size_t i = 0; i < count; i++)
            table->taps[position * table->tap_limit + i] =
                (struct resample_tap){(uint32_t)exact[i].index, (float)exact[i].weight};
    }
    return input_shape(node, RESIZE_X)->dims[table->axis] <= UINT32_MAX;
}

static struct place place_of_taps(const struct axis_table *table, size_t outputs) {
    return place_of_table(table->taps, outputs * table->tap_limit * sizeof *table->taps);
}

static struct place place_of_counts(const struct axis_table *table, size_t outputs) {
    return place_of_table(table->counts, outputs * sizeof *table->counts);
}

static void launch_plane(struct lowering *lowering, const struct axis_table *down, const struct axis_table *across) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    const assay_shape *x = input_shape(lowering->node, RESIZE_X), *y = output_shape(lowering->node, 0);
    struct resample_plane_params params = {
        .down = {(size_t)x->dims[down->axis], (size_t)y->dims[down->axis], down->tap_limit},
        .across = {(size_t)x->dims[across->axis], (size_t)y->dims[across->axis], across->tap_limit},
        .channels = (size_t)y->dims[y->rank - 1],
        .y_stride = lowering_output_stride(lowering, 0),
        .lines = shape_span(y, 0, across->axis)};
    size_t pixel_cost = (across->tap_limit + 1) * divide_up(params.channels, kernels->lanes);
    params.lines_per_task = items_per_task(lowering, params.lines, params.across.outputs * pixel_cost);
    struct launch launch =
        LAUNCH(kernels->resample_plane, params, divide_up(params.lines, params.lines_per_task),
               lowering_output(lowering, 0), lowering_input(lowering, RESIZE_X),
               place_of_taps(down, params.down.outputs), place_of_counts(down, params.down.outputs),
               place_of_taps(across, params.across.outputs), place_of_counts(across, params.across.outputs));
    launch.thread_scratch_bytes = params.across.inputs * params.channels * sizeof(float);
    lowering_launch(lowering, launch);
}

bool lower_resize(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const assay_shape *result = output_shape(node, 0);
    assay_shape shape = *input_shape(node, RESIZE_X);
    /* Inner axes vectorise worst, so they are done when the tensor is smallest: last to shrink, first to grow. */
    bool grows = shape_count(result) >= shape_count(&shape);
    struct axis_table tables[ASSAY_MAX_RANK];
    size_t count = 0;
    for (int i = 0; i < shape.rank; i++) {
        int axis = grows ? shape.rank - 1 - i : i;
        tables[count] = (struct axis_table){.axis = axis, .tap_limit = resize_tap_limit(node, axis)};
        if (tables[count].tap_limit && !tabulate(lowering, &tables[count++]))
            return false;
    }
    lowering->step->kernel = count ? "resample" : "view";
    lowering->step->kind = count ? STEP_KERNELS : STEP_VIEW;
    if (count == 2 && tables[grows].axis == shape.rank - 3 && tables[!grows].axis == shape.rank - 2) {
        launch_plane(lowering, &tables[grows], &tables[!grows]);
        return true;
    }

    struct place from = lowering_input(lowering, RESIZE_X);
    for (const struct axis_table *table = tables; table < tables + count; table++) {
        struct resample_params params = {.inputs = (size_t)shape.dims[table->axis],
                                         .outputs = (size_t)result->dims[table->axis],
                                         .inner = shape_span(&shape, table->axis + 1, shape.rank),
                                         .tap_limit = table->tap_limit};
        shape.dims[table->axis] = result->dims[table->axis];
        params.rows = shape_span(&shape, 0, table->axis + 1);
        size_t row_cost = (params.tap_limit + 1) * divide_up(params.inner, kernels_of(lowering)->lanes);
        params.rows_per_task = items_per_task(lowering, params.rows, row_cost);
        struct place to = table + 1 == tables + count ? lowering_output(lowering, 0)
                                                      : lowering_scratch(lowering, shape_count(&shape) * sizeof(float));
        lowering_launch(lowering,
                        LAUNCH(kernels_of(lowering)->resample, params, divide_up(params.rows, params.rows_per_task), to,
                               from, place_of_taps(table, params.outputs), place_of_counts(table, params.outputs)));
        from = to;
    }
    return true;
}
