#include "backends/common/node_shapes.h"

#include "ops/rules.h"

bool is_depthwise(const struct window_geometry *geometry) {
    return geometry->groups > 1 && geometry->groups == geometry->input_channels &&
           geometry->groups == geometry->output_channels;
}

bool is_pointwise(const struct window_geometry *geometry) {
    for (const struct window_axis *axis = geometry->axes; axis < geometry->axes + MAX_SPATIAL; axis++)
        if (axis->size != 1 || axis->stride != 1 || axis->pad_begin != 0 || axis->input != axis->output)
            return false;
    return true;
}

bool is_global(const struct window_geometry *geometry) {
    for (const struct window_axis *axis = geometry->axes; axis < geometry->axes + MAX_SPATIAL; axis++)
        if (axis->output != 1 || axis->size != axis->input || axis->dilation != 1 || axis->pad_begin != 0)
            return false;
    return true;
}

struct spatial_strides filter_strides(const struct node *node) {
    return spatial_strides(input_shape(node, LINEAR_WEIGHTS), ((const struct conv_attrs *)node->attrs)->filter_layout);
}

void find_last_run(const assay_shape *shape, uint32_t reduced, int *first, int *end) {
    *end = shape->rank;
    while (*end > 0 && (!(reduced >> (*end - 1) & 1) || shape->dims[*end - 1] == 1))
        --*end;
    *first = *end;
    while (*first > 0 && (reduced >> (*first - 1) & 1 || shape->dims[*first - 1] == 1))
        --*first;
}

bool find_reduced_run(const struct node *node, int *first, int *end) {
    const assay_shape *shape = input_shape(node, 0);
    uint32_t reduced = reduce_axes(node);
    *first = *end = shape->rank;
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        if (reduced >> axis & 1 && shape->dims[axis] != 1) {
            *end = *first == shape->rank ? axis + 1 : *end;
            *first = axis;
        }
    for (int axis = *first; axis < *end; axis++)
        if (!(reduced >> axis & 1) && shape->dims[axis] != 1)
            return false;
    return true;
}
