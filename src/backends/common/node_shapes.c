#include "backends/common/node_shapes.h"

#include "ops/rules.h"

bool is_depthwise(const struct window_geometry *geometry) {
    return geometry->groups > 1 && geometry->groups == geometry->input_channels &&
           geometry->groups == geometry->output_channels;
}

struct spatial_strides filter_strides(const struct node *node) {
    return spatial_strides(input_shape(node, LINEAR_WEIGHTS), ((const struct conv_attrs *)node->attrs)->filter_layout);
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
