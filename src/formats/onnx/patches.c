/* ONNX's operators that put the parts of an image in place. Their arithmetic is on vectors with an entry for each
 * spatial axis, so that it holds for any number of those. */
#include "formats/compose.h"
#include "formats/onnx/node.h"
#include "ops/indexing.h"

#include <inttypes.h>

/* A list whose entries are at least `least`. If it is left out, that number, which broadcasts. */
static struct value *list_from(struct node_import *node, const char *name, int64_t least) {
    const struct onnx_attribute *list = onnx_attribute(node, name, ATTRIBUTE_INTS);
    for (size_t i = 0; list && i < list->integers.count; i++)
        if (list->integers.items[i] < least || list->integers.items[i] > INT32_MAX)
            builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"%s\" holds %" PRId64 ", which is out of range",
                         name, list->integers.items[i]);
    return list ? onnx_ints_constant(node, name) : builder_scalar(node->builder, ASSAY_INT64, (double)least);
}

/* The starts as one row, and the ends as another. */
static struct value *read_pads(struct node_import *node, struct value *spatial) {
    struct builder *builder = node->builder;
    struct value *shape = JOIN(builder, INTEGERS(builder, 2), compose_shape(builder, spatial, 0));
    struct value *pads = list_from(node, "pads", 0);
    return pads && pads->type.shape.rank ? compose_reshape(builder, pads, shape)
                                         : BUILD(builder, &op_expand, NULL, pads, shape);
}

static struct value *total_pads(struct builder *builder, struct value *pads) {
    return BUILD(builder, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_SUM}, pads, INTEGERS(builder, 0));
}

static struct value *flat(struct builder *builder, struct value *x) {
    return compose_reshape(builder, x, INTEGERS(builder, -1));
}

static struct value *volume(struct builder *builder, struct value *shape) {
    return compose_reduce(builder, REDUCE_PRODUCT, shape, NULL);
}

static struct value *zeros(struct builder *builder, const struct value *like, struct value *shape) {
    return BUILD(builder, &op_expand, NULL, compose_scalar_like(builder, like, 0), shape);
}

/* How far `count` cells reach that lie `step` apart, from the first to the last. */
static struct value *reach(struct builder *builder, struct value *count, struct value *step) {
    return compose_binary(builder, BINARY_MUL, compose_with_scalar(builder, BINARY_SUB, count, 1), step);
}

static struct value *import_max_unpool(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *shape = onnx_input(node, 2), *spatial = compose_shape(builder, x, 2);
    onnx_required(node, "kernel_shape", ATTRIBUTE_INTS);
    struct value *kernel =
        compose_reshape(builder, list_from(node, "kernel_shape", 1), compose_shape(builder, spatial, 0));
    struct value *padded =
        compose_binary(builder, BINARY_ADD, reach(builder, spatial, list_from(node, "strides", 1)), kernel);
    struct value *image = compose_binary(builder, BINARY_SUB, padded, total_pads(builder, read_pads(node, spatial)));
    if (!shape)
        shape = JOIN(builder, compose_dims(builder, x, 0, 2), image);
    struct value *y = BUILD(builder, &op_scatter, NULL, flat(builder, zeros(builder, x, shape)),
                            compose_forbid_negative(builder, flat(builder, node->inputs[1])), flat(builder, x));
    return compose_reshape(builder, y, shape);
}

static struct value *strides_of(struct builder *builder, struct value *shape) {
    struct cumulate_attrs attrs = {.kind = CUMULATE_PRODUCT, .exclusive = true, .reverse = true};
    return BUILD(builder, &op_cumulate, &attrs, shape, INTEGERS(builder, 0));
}

/* A column with the offset in a flattened image of each cell of a grid, whose cells lie `steps` apart. */
static struct value *grid_offsets(struct builder *builder, struct value *grid, struct value *steps,
                                  struct value *image) {
    struct value *cells = compose_unsqueeze(builder, compose_iota(builder, volume(builder, grid)), 1);
    struct value *passed = compose_binary(builder, BINARY_DIV, cells, strides_of(builder, grid));
    struct value *coordinates = compose_binary(builder, BINARY_FLOOR_MOD, passed, grid);
    struct value *strides = compose_binary(builder, BINARY_MUL, steps, strides_of(builder, image));
    return compose_reduce(builder, REDUCE_SUM, compose_binary(builder, BINARY_MUL, coordinates, strides),
                          INTEGERS(builder, 1));
}

/* Adds the blocks into a padded image, and crops that. */
static struct value *import_col2im(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *image = node->inputs[1], *axis_count = compose_shape(builder, image, 0);
    struct value *block = compose_reshape(builder, node->inputs[2], axis_count), *pads = read_pads(node, image);
    struct value *strides = list_from(node, "strides", 1), *dilations = list_from(node, "dilations", 1);
    struct value *padded = compose_binary(builder, BINARY_ADD, image, total_pads(builder, pads));
    struct value *starts = compose_binary(builder, BINARY_SUB, padded, reach(builder, block, dilations));
    struct value *rounded_up =
        compose_with_scalar(builder, BINARY_SUB, compose_binary(builder, BINARY_ADD, starts, strides), 1);
    struct value *blocks =
        compose_with_scalar(builder, BINARY_MAX, compose_binary(builder, BINARY_DIV, rounded_up, strides), 0);
    struct value *places =
        flat(builder, compose_binary(builder, BINARY_ADD, grid_offsets(builder, block, dilations, padded),
                                     flat(builder, grid_offsets(builder, blocks, strides, padded))));

    struct value *channels = compose_binary(builder, BINARY_DIV, compose_dim(builder, x, 1), volume(builder, block));
    struct value *planes = JOIN(builder, compose_dim(builder, x, 0), channels);
    struct value *rows = JOIN(builder, planes, compose_shape(builder, places, 0));
    struct scatter_attrs attrs = {.reduction = SCATTER_ADD, .axis = 2};
    struct value *y =
        BUILD(builder, &op_scatter, &attrs, zeros(builder, x, JOIN(builder, planes, volume(builder, padded))),
              BUILD(builder, &op_expand, NULL, places, rows), compose_reshape(builder, x, rows));
    y = compose_reshape(builder, y, JOIN(builder, planes, padded));
    struct value *axes = compose_with_scalar(builder, BINARY_ADD, compose_iota(builder, axis_count), 2);
    return BUILD(builder, &op_pad, NULL, y, compose_unary(builder, UNARY_NEG, flat(builder, pads)), NULL, axes);
}

static struct value *import_center_crop_pad(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *axes = onnx_ints_constant(node, "axes"), *dims = compose_shape(builder, x, 0);
    if (axes)
        dims = BUILD(builder, &op_gather, NULL, dims, axes);
    struct value *wanted =
        compose_reshape(builder, compose_cast(builder, node->inputs[1], ASSAY_INT64), compose_shape(builder, dims, 0));
    struct value *growth = compose_binary(builder, BINARY_SUB, wanted, dims);
    /* Dividing towards zero leaves an odd cell to the end, whether it is added or taken away. */
    struct value *before = compose_with_scalar(builder, BINARY_DIV, growth, 2);
    struct value *amounts = JOIN(builder, before, compose_binary(builder, BINARY_SUB, growth, before));
    return BUILD(builder, &op_pad, NULL, x, amounts, NULL, axes);
}

const struct onnx_operator ONNX_PATCHES[] = {
    {"CenterCropPad", import_center_crop_pad, 18, 2, 2, 0},
    {"Col2Im", import_col2im, 18, 3, 3, 0},
    {"MaxUnpool", import_max_unpool, 9, 2, 3, 0},
    {0},
};
