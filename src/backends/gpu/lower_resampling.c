/* Resizing, and sampling on a grid. */
#include "backends/gpu/lower_reductions.h"

#include "backends/common/resample_tables.h"
#include "backends/gpu/kernels/windows/resample_params.h"
#include "base/arithmetic.h"
#include "ops/sampling.h"

/* Two axes in one launch multiply their taps, which beyond this costs more than a pass for each. */
enum { MOST_PAIRED_TAPS = 16 };

/* NULL if there is no kernel. Picking only moves elements, so one text serves all types of a size. */
static const char *resampling_choices(assay_dtype dtype, enum resize_mode mode) {
    static const char *const PICKING[] = {
        [1] = "typedef uint8_t element;\n#define INTERPOLATES 0\n",
        [2] = "typedef uint16_t element;\n#define INTERPOLATES 0\n",
        [4] = "typedef uint32_t element;\n#define INTERPOLATES 0\n",
        [8] = "typedef uint64_t element;\n#define INTERPOLATES 0\n",
    };
    if (dtype == ASSAY_FLOAT32)
        return mode == RESIZE_NEAREST ? "typedef float element;\n#define INTERPOLATES 0\n"
                                      : "typedef float element;\n#define INTERPOLATES 1\n";
    return mode == RESIZE_NEAREST && assay_dtype_size(dtype) < COUNT_OF(PICKING) ? PICKING[assay_dtype_size(dtype)]
                                                                                 : NULL;
}

/* One launch: its axes, of which `down` may be missing, and the shapes before and after it. */
struct resampling {
    const struct axis_table *down, *across;
    assay_shape from, to;
};

/* Returns how many. */
static size_t pair_axes(const struct node *node, const struct resample_tables *tables, struct resampling *passes) {
    size_t count = 0;
    assay_shape shape = *input_shape(node, RESIZE_X);
    for (size_t i = 0; i < tables->count; count++) {
        const struct axis_table *first = &tables->items[i++], *second = first;
        if (i < tables->count && first->tap_limit * tables->items[i].tap_limit <= MOST_PAIRED_TAPS)
            second = &tables->items[i++];
        passes[count].from = shape;
        shape.dims[first->axis] = output_shape(node, 0)->dims[first->axis];
        shape.dims[second->axis] = output_shape(node, 0)->dims[second->axis];
        passes[count].to = shape;
        passes[count].across = tables->grows ? first : second;
        passes[count].down = first == second ? NULL : tables->grows ? second : first;
    }
    return count;
}

static struct resampled_axis resampled_axis(const struct resampling *pass, const struct axis_table *table) {
    if (!table)
        return (struct resampled_axis){1, 1, 0};
    return (struct resampled_axis){(int32_t)pass->from.dims[table->axis], (int32_t)pass->to.dims[table->axis],
                                   (int32_t)table->tap_limit};
}

static void launch_resampling(struct lowering *lowering, const struct resampling *pass, const char *choices,
                              struct place y, struct place x) {
    size_t inner = shape_span(&pass->to, pass->across->axis + 1, pass->to.rank);
    size_t items = shape_count(&pass->to) / inner * divide_up(inner, run_length(lowering));
    struct resampling_params params = {
        .down = resampled_axis(pass, pass->down),
        .across = resampled_axis(pass, pass->across),
        .between = pass->down ? (int32_t)shape_span(&pass->to, pass->down->axis + 1, pass->across->axis) : 1,
        .inner = (int32_t)inner,
        .items = (int32_t)items,
        .fill = ((const struct resize_attrs *)lowering->node->attrs)->extrapolation_value};
    struct run_prelude prelude = run_prelude(lowering, choices);
    struct gpu_launch launch = {"windows/resample.cl",
                                prelude.text,
                                "resample",
                                &params,
                                sizeof params,
                                flat_grid(lowering, items),
                                .operands = {y, x, [4] = pass->across->taps, pass->across->counts}};
    if (pass->down) {
        launch.operands[2] = pass->down->taps;
        launch.operands[3] = pass->down->counts;
    }
    gpu_launch(lowering, launch);
}

bool gpu_lower_resize(struct lowering *lowering) {
    const struct node *node = lowering->node;
    assay_dtype dtype = node->inputs[RESIZE_X]->type.dtype;
    const char *choices = resampling_choices(dtype, ((const struct resize_attrs *)node->attrs)->mode);
    struct resample_tables tables;
    if (!has_plain_elements(node) || !choices || !tabulate_resize(lowering, &tables))
        return false;
    struct resampling passes[ASSAY_MAX_RANK];
    size_t count = pair_axes(node, &tables, passes);
    /* A second launch would interpolate between extrapolation values, and round them. */
    if (tables.extrapolates && (count > 1 || dtype != ASSAY_FLOAT32))
        return false;
    for (size_t i = 0; i < count; i++)
        if (shape_count(&passes[i].to) > INT32_MAX)
            return false;

    lowering->step->kernel = count ? "resample" : "view";
    lowering->step->kind = count ? STEP_KERNELS : STEP_VIEW;
    struct place x = lowering_input(lowering, RESIZE_X);
    for (size_t i = 0; i < count; i++) {
        struct place y = i + 1 == count
                             ? lowering_output(lowering, 0)
                             : lowering_scratch(lowering, shape_count(&passes[i].to) * assay_dtype_size(dtype));
        launch_resampling(lowering, &passes[i], choices, y, x);
        x = y;
    }
    return true;
}

bool gpu_lower_grid_sample(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct grid_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0), *y = output_shape(node, 0);
    int axes = x->rank - 2;
    if (!has_float32_elements(node) || axes > GRID_AXES || attrs->padding == OUTSIDE_MARGIN)
        return false;
    size_t channels = (size_t)x->dims[1], points = shape_span(y, 2, y->rank);
    size_t items = (size_t)x->dims[0] * divide_up(channels, run_length(lowering)) * points;
    struct grid_sample_params params = {.axes = axes,
                                        .channels = (int32_t)channels,
                                        .points = (int32_t)points,
                                        .items = (int32_t)items,
                                        .taps = attrs->mode == SAMPLE_NEAREST  ? 1
                                                : attrs->mode == SAMPLE_LINEAR ? 2
                                                                               : 4,
                                        .has_zeros_outside = attrs->padding == OUTSIDE_ZEROS,
                                        .reflects = attrs->padding == OUTSIDE_REFLECTION,
                                        .aligns_corners = attrs->align_corners != 0};
    for (int i = 0; i < GRID_AXES; i++) {
        params.sizes[i] = i < axes ? (int32_t)x->dims[x->rank - 1 - i] : 1;
        if (params.sizes[i] > LONGEST_GRID_AXIS)
            return false;
    }
    struct run_prelude prelude = run_prelude(lowering, "");
    lowering->step->kernel = "grid_sample";
    gpu_launch(lowering, (struct gpu_launch){"windows/grid_sample.cl", prelude.text, "grid_sample", &params,
                                             sizeof params, flat_grid(lowering, items),
                                             .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0),
                                                          lowering_input(lowering, 1)}});
    return true;
}
