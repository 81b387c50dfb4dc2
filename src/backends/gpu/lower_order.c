/* What hangs on the order along an axis: the place of an extreme, the best few, and running sums. */
#include "backends/gpu/lower_reductions.h"

#include "backends/gpu/kernels/reductions/order_params.h"
#include "base/arithmetic.h"
#include "ops/indexing.h"

bool gpu_lower_arg_reduce(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct arg_reduce_attrs *attrs = node->attrs;
    struct axis_split split = split_at_axis(input_shape(node, 0), attrs->axis);
    struct arg_reduce_params params = {.x_length = (int32_t)split.length,
                                       .is_first = true,
                                       .finds_min = attrs->find_min,
                                       .takes_last = attrs->last_of_ties};
    if (!has_plain_elements(node) || !find_stored_type(node->inputs[0]->type.dtype, &params.type))
        return false;
    lowering->step->kernel = attrs->find_min ? "arg_min" : "arg_max";
    for (struct place candidates = {.space = SPACE_NONE}; params.is_first || split.length > 1;
         params.is_first = false) {
        params.lines = lines_in_pieces(lowering, split);
        split.length = (size_t)params.lines.pieces;
        struct place found = split.length == 1
                                 ? lowering_output(lowering, 0)
                                 : lowering_scratch(lowering, (size_t)params.lines.teams * sizeof(int64_t));
        launch_teams(lowering, &params.lines,
                     (struct gpu_launch){"reductions/order.cl", NULL, "arg_reduce", &params, sizeof params,
                                         .operands = {found, lowering_input(lowering, 0), candidates}});
        candidates = found;
    }
    return true;
}

static void launch_ranking(struct lowering *lowering, const char *entry, struct top_k_params params, size_t items,
                           const struct place operands[4]) {
    params.items = (int32_t)items;
    gpu_launch(lowering, (struct gpu_launch){"reductions/order.cl", "#define HAS_TEAMS 0\n", entry, &params,
                                             sizeof params, flat_grid(lowering, items),
                                             .operands = {operands[0], operands[1], operands[2], operands[3]}});
}

/* A merge sort that drops whatever falls below the first k of its run. */
bool gpu_lower_top_k(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct top_k_attrs *attrs = node->attrs;
    struct axis_split split = split_at_axis(input_shape(node, 0), attrs->axis);
    size_t lines = split.outer * split.inner, count = lines * split.length;
    size_t k = split_at_axis(output_shape(node, 0), attrs->axis).length;
    struct top_k_params params = {.length = (int32_t)split.length,
                                  .inner = (int32_t)split.inner,
                                  .finds_min = attrs->smallest,
                                  .run = 1,
                                  .k = (int32_t)k};
    if (!has_plain_elements(node) || !find_stored_type(node->inputs[0]->type.dtype, &params.type) ||
        count > INT32_MAX / 2)
        return false;
    struct place x = lowering_input(lowering, 0);
    struct place sorted = lowering_scratch(lowering, count * sizeof(int32_t));
    struct place spare = lowering_scratch(lowering, count * sizeof(int32_t));
    for (; params.run < params.length; params.run *= 2) {
        size_t run = (size_t)params.run, kept = min_size(run, k), line_items = divide_up(split.length, run) * kept;
        params.kept = (int32_t)kept;
        params.line_items = (int32_t)line_items;
        struct place merged = spare;
        launch_ranking(lowering, "merge_runs", params, lines * line_items, (struct place[4]){merged, x, sorted});
        spare = sorted;
        sorted = merged;
    }
    lowering->step->kernel = "top_k";
    launch_ranking(lowering, "take_best", params, lines * k,
                   (struct place[4]){lowering_output(lowering, 0), x, sorted, lowering_output(lowering, 1)});
    return true;
}

/* NULL if there is no kernel. Unsigned integers wrap as the signed ones must. */
static const char *summed_type(assay_dtype dtype) {
    if (dtype == ASSAY_INT32 || dtype == ASSAY_UINT32)
        return "typedef uint32_t element;\n";
    if (dtype == ASSAY_INT64 || dtype == ASSAY_UINT64)
        return "typedef uint64_t element;\n";
    return dtype == ASSAY_FLOAT32 ? "typedef float element;\n" : NULL;
}

bool gpu_lower_cumulate(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct cumulate_attrs *attrs = node->attrs;
    const char *type = summed_type(node->inputs[0]->type.dtype);
    if (!has_plain_elements(node) || !type || attrs->kind != CUMULATE_SUM)
        return false;
    struct axis_split split = split_at_axis(input_shape(node, 0), constant_integer(node->inputs[1], 0));
    struct running_sum_params params = {whole_lines(lowering, split), attrs->exclusive != 0, attrs->reverse};
    lowering->step->kernel = "running_sum";
    launch_teams(lowering, &params.lines,
                 (struct gpu_launch){"reductions/running_sum.cl", type, "running_sum", &params, sizeof params,
                                     .operands = {lowering_output(lowering, 0), lowering_input(lowering, 0)}});
    return true;
}
