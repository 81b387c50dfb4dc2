/* Softmax and the normalisations. */
#include "backends/gpu/lower_reductions.h"

#include "backends/gpu/kernels/reductions/normalize_params.h"
#include "base/arithmetic.h"
#include "ops/window.h"

bool gpu_lower_softmax(struct lowering *lowering) {
    const struct softmax_attrs *attrs = lowering->node->attrs;
    if (!has_float32_elements(lowering->node))
        return false;
    struct lines lines = whole_lines(lowering, split_at_axis(input_shape(lowering->node, 0), attrs->axis));
    lowering->step->kernel = attrs->log ? "log_softmax" : "softmax";
    lowering->step->overwritable = INPUT(0);
    launch_teams(lowering, &lines,
                 (struct gpu_launch){"reductions/softmax.cl", NULL, lowering->step->kernel, &lines, sizeof lines,
                                     .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0)}});
    return true;
}

/* Along axes `first` to `end` - 1 of x. False unless those that the operand has in full are adjacent. */
static bool find_repetition(const assay_shape *operand, const assay_shape *x, int first, int end,
                            struct repetition *repetition) {
    *repetition = (struct repetition){1, 1};
    bool has_ended = false;
    for (int axis = end - 1; axis >= first; axis--) {
        int own = axis - (x->rank - operand->rank);
        int32_t extent = (int32_t)x->dims[axis];
        if (extent == 1)
            continue;
        if (own >= 0 && operand->dims[own] > 1) {
            if (has_ended)
                return false;
            repetition->count *= extent;
        } else if (repetition->count == 1) {
            repetition->repeat *= extent;
        } else {
            has_ended = true;
        }
    }
    return true;
}

static bool find_row_operand(const struct value *value, const assay_shape *x, int first, struct row_operand *operand) {
    return !value || (find_repetition(&value->type.shape, x, 0, first, &operand->rows) &&
                      find_repetition(&value->type.shape, x, first, x->rank, &operand->columns));
}

bool gpu_lower_layer_norm(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct layer_norm_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0);
    int first = resolve_axis(attrs->first_axis, x->rank);
    struct layer_norm_params params = {
        .epsilon = attrs->epsilon, .is_centred = !attrs->uncentred, .statistics = (int32_t)node->output_count - 1};
    if (!has_float32_elements(node) || !find_row_operand(node_input(node, 1), x, first, &params.scale) ||
        !find_row_operand(node_input(node, 2), x, first, &params.bias))
        return false;
    params.lines =
        whole_lines(lowering, (struct axis_split){shape_span(x, 0, first), shape_span(x, first, x->rank), 1});
    struct gpu_launch launch = {"reductions/normalize.cl",
                                NULL,
                                "layer_norm",
                                &params,
                                sizeof params,
                                .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0),
                                             lowering_input(lowering, 1), lowering_input(lowering, 2)}};
    for (size_t i = 1; i < node->output_count; i++)
        launch.operands[3 + i] = lowering_output(lowering, i);
    lowering->step->kernel = "layer_norm";
    lowering->step->overwritable = INPUT(0);
    launch_teams(lowering, &params.lines, launch);
    return true;
}

static void launch_scale_shift(struct lowering *lowering, struct place affines, int64_t axis, size_t images,
                               struct unary_attrs activation) {
    const assay_shape *x = input_shape(lowering->node, 0);
    struct axis_split split = split_at_axis(x, axis);
    size_t count = shape_count(x);
    struct scale_shift_params params = {.count = (int32_t)count,
                                        .image_size = (int32_t)(count / images),
                                        .channels = {(int32_t)split.inner, (int32_t)split.length},
                                        .activation = (int32_t)activation.kind,
                                        .alpha = activation.alpha,
                                        .beta = activation.beta};
    struct run_prelude prelude = run_prelude(lowering, "");
    lowering->step->overwritable = INPUT(0);
    gpu_launch(lowering,
               (struct gpu_launch){"reductions/scale_shift.cl", prelude.text, "scale_shift", &params, sizeof params,
                                   flat_grid(lowering, divide_up(count, run_length(lowering))),
                                   .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0), affines}});
}

bool gpu_lower_batch_norm(struct lowering *lowering) {
    const struct batch_norm_attrs *attrs = lowering->node->attrs;
    if (!has_float32_elements(lowering->node))
        return false;
    size_t channels = shape_count(input_shape(lowering->node, 1));
    struct batch_affines_params params = {(int32_t)channels, attrs->epsilon};
    struct run_prelude prelude = run_prelude(lowering, "");
    struct gpu_launch launch = {
        "reductions/scale_shift.cl",          prelude.text, "batch_affines", &params, sizeof params,
        .grid = flat_grid(lowering, channels)};
    for (size_t i = 1; i < lowering->node->input_count; i++)
        launch.operands[i] = lowering_input(lowering, i);
    lowering->step->kernel = "scale_shift";
    launch_scale_shift(lowering, gpu_derive(lowering, launch, channels * sizeof(struct affine)), attrs->axis, 1,
                       attrs->activation);
    return true;
}

/* The moments of pieces of each channel, from them those of each group, and then the result. */
bool gpu_lower_group_norm(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct group_norm_attrs *attrs = node->attrs;
    if (!has_float32_elements(node))
        return false;
    const assay_shape *x = input_shape(node, 0);
    int axis = channel_axis(attrs->layout, x->rank);
    size_t images = (size_t)x->dims[0], channels = (size_t)x->dims[axis], pixels = shape_count(x) / (images * channels);
    size_t groups = attrs->groups ? (size_t)attrs->groups : channels;

    struct lines planes =
        lines_in_pieces(lowering, attrs->layout == CHANNELS_FIRST ? (struct axis_split){images * channels, pixels, 1}
                                                                  : (struct axis_split){images, pixels, channels});
    struct place moments = lowering_scratch(lowering, (size_t)planes.teams * sizeof(struct moments));
    launch_teams(lowering, &planes,
                 (struct gpu_launch){"reductions/normalize.cl", NULL, "piece_moments", &planes, sizeof planes,
                                     .operands = {moments, lowering_input(lowering, 0)}});

    struct axis_split by_group = {images * groups, channels / groups * (size_t)planes.pieces, 1};
    struct group_affines_params params = {.lines = whole_lines(lowering, by_group),
                                          .channels = (int32_t)channels,
                                          .pixels = (int32_t)pixels,
                                          .pieces = planes.pieces,
                                          .piece_length = planes.piece_length,
                                          .channels_per_scale = (int32_t)(channels / shape_count(input_shape(node, 1))),
                                          .channels_per_bias = (int32_t)(channels / shape_count(input_shape(node, 2))),
                                          .epsilon = attrs->epsilon};
    struct place affines = lowering_scratch(lowering, images * channels * sizeof(struct affine));
    launch_teams(
        lowering, &params.lines,
        (struct gpu_launch){"reductions/normalize.cl", NULL, "group_affines", &params, sizeof params,
                            .operands = {affines, moments, lowering_input(lowering, 1), lowering_input(lowering, 2)}});
    lowering->step->kernel = "group_norm";
    launch_scale_shift(lowering, affines, axis, images, (struct unary_attrs){.kind = UNARY_IDENTITY});
    return true;
}

bool gpu_lower_lrn(struct lowering *lowering) {
    const struct lrn_attrs *attrs = lowering->node->attrs;
    if (!has_float32_elements(lowering->node))
        return false;
    const assay_shape *x = input_shape(lowering->node, 0);
    struct axis_split split = split_at_axis(x, attrs->axis);
    struct lrn_params params = {.count = (int32_t)shape_count(x),
                                .channels = (int32_t)split.length,
                                .inner = (int32_t)split.inner,
                                .before = (attrs->size - 1) / 2,
                                .after = attrs->size / 2,
                                .scale = attrs->alpha / (float)attrs->size,
                                .bias = attrs->bias,
                                .exponent = -attrs->beta};
    lowering->step->kernel = "lrn";
    gpu_launch(lowering, (struct gpu_launch){"reductions/lrn.cl", NULL, "lrn", &params, sizeof params,
                                             flat_grid(lowering, shape_count(x)),
                                             .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0)}});
    return true;
}
