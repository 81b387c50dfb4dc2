#include "formats/caffe2/picture_size.h"

#include "passes/passes.h"

enum { UNHEARD_OF_SIDE = 640 };
static const int64_t CUSTOMARY_SIDES[] = {224, 227, 299, 28, 32, 64, 96, 112, 128, 256};

static assay_shape with_sides(assay_shape shape, int64_t side) {
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i] == ASSAY_OPEN ? side : shape.dims[i];
    return shape;
}

/* Runs the shape rules on one picture. */
static assay_status try_shape(const struct graph *graph, const assay_allocator *allocator, assay_shape shape) {
    struct arena arena = {.allocator = allocator};
    assay_error unheeded;
    struct builder builder = builder_start(&arena, &unheeded);
    struct value **values = builder_allocate(&builder, graph->values.count, sizeof(struct value *));
    bool *settles_shape = builder_allocate(&builder, graph->values.count, sizeof(bool));
    if (values && settles_shape) {
        const struct value *input = graph->inputs.items[0];
        shape.dims[0] = 1;
        struct type type = {.dtype = input->type.dtype, .shape = shape};
        specialize_bind(&builder, input, builder_input(&builder, input->name, &type), values);
        mark_shape_sources(graph, settles_shape);
        specialize_nodes(&builder, graph->nodes.items, graph->nodes.count, values, settles_shape);
    }
    arena_release(&arena);
    return builder.status;
}

assay_status caffe2_guess_picture_size(const struct graph *graph, const assay_allocator *allocator, assay_shape *likely,
                                       assay_error *error) {
    /* The height is axis 1 or 2, and the width 2 or 3. */
    if (graph->inputs.count != 1 || likely->rank != 4 || likely->dims[2] != ASSAY_OPEN ||
        (likely->dims[1] == ASSAY_OPEN) == (likely->dims[3] == ASSAY_OPEN))
        return ASSAY_OK;
    assay_status status = try_shape(graph, allocator, with_sides(*likely, UNHEARD_OF_SIDE));
    for (size_t i = 0; i < COUNT_OF(CUSTOMARY_SIDES) && status == ASSAY_BAD_MODEL; i++) {
        assay_shape shape = with_sides(*likely, CUSTOMARY_SIDES[i]);
        status = try_shape(graph, allocator, shape);
        if (status == ASSAY_OK)
            *likely = shape;
    }
    return status == ASSAY_NO_RESOURCES ? fail_no_memory(error) : ASSAY_OK;
}
