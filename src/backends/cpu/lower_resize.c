/* Resizing, as one pass over a picture with channels last, and otherwise one for each axis that changes. */
#include "backends/common/resample_tables.h"
#include "backends/cpu/lower.h"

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
    struct launch launch = LAUNCH(kernels->resample_plane, params, divide_up(params.lines, params.lines_per_task),
                                  lowering_output(lowering, 0), lowering_input(lowering, RESIZE_X), down->taps,
                                  down->counts, across->taps, across->counts);
    launch.thread_scratch_bytes = params.across.inputs * params.channels * sizeof(float);
    lowering_launch(lowering, launch);
}

bool lower_resize(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const assay_shape *result = output_shape(node, 0);
    assay_shape shape = *input_shape(node, RESIZE_X);
    struct resample_tables all;
    if (!tabulate_resize(lowering, &all) || all.extrapolates)
        return false;
    const struct axis_table *tables = all.items;
    size_t count = all.count;
    bool grows = all.grows;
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
                               from, table->taps, table->counts));
        from = to;
    }
    return true;
}
