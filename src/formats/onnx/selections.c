/* ONNX's operators that choose some elements. Where data decides how many, the core operator pads its result, and
 * op_non_zero finds the part that counts. */
#include "formats/compose.h"
#include "formats/onnx/node.h"
#include "ops/indexing.h"

/* Where a vector is not zero. */
static struct value *true_places(struct builder *builder, struct value *vector) {
    return compose_squeeze(builder, BUILD(builder, &op_non_zero, NULL, vector), 0);
}

/* The first input, flattened unless the node names an axis. */
static struct value *input_along_axis(struct node_import *node, int32_t *axis) {
    *axis = onnx_int(node, "axis", 0);
    if (onnx_attribute(node, "axis", ATTRIBUTE_INT))
        return node->inputs[0];
    return compose_reshape(node->builder, node->inputs[0], INTEGERS(node->builder, -1));
}

static struct value *import_top_k(struct node_import *node) {
    struct top_k_attrs attrs = {onnx_int(node, "axis", -1), node->opset >= 11 && !onnx_flag(node, "largest", true)};
    if (node->opset >= 11)
        onnx_dismiss(node, "sorted"); /* which only allows any order */
    struct value *k = node->opset >= 10 ? onnx_input(node, 1) : INTEGERS(node->builder, onnx_required_int(node, "k"));
    struct value *inputs[] = {node->inputs[0], k};
    struct node_spec spec = {.op = &op_top_k, .attrs = &attrs, .inputs = inputs, .input_count = 2, .output_count = 2};
    return onnx_build_outputs(node, &spec);
}

static struct value *import_compress(struct node_import *node) {
    struct axis_attrs attrs;
    struct value *x = input_along_axis(node, &attrs.axis);
    return BUILD(node->builder, &op_gather, &attrs, x, true_places(node->builder, node->inputs[1]));
}

static struct value *import_unique(struct node_import *node) {
    struct builder *builder = node->builder;
    struct unique_attrs attrs = {.sorted = onnx_flag(node, "sorted", true)};
    struct value *x = input_along_axis(node, &attrs.axis);
    struct node_spec spec = {
        .op = &op_unique, .attrs = &attrs, .inputs = &x, .input_count = 1, .output_count = UNIQUE_OUTPUT_COUNT};
    const struct node *unique = builder_node(builder, &spec);
    if (!unique)
        return NULL;
    struct value *groups = true_places(builder, unique->outputs[UNIQUE_SIZES]);
    struct value *firsts = BUILD(builder, &op_gather, NULL, unique->outputs[UNIQUE_FIRSTS], groups);
    onnx_set_output(node, 1, firsts);
    onnx_set_output(node, 2, unique->outputs[UNIQUE_GROUPS]);
    if (onnx_wants_output(node, 3))
        onnx_set_output(node, 3, BUILD(builder, &op_gather, NULL, unique->outputs[UNIQUE_SIZES], groups));
    return BUILD(builder, &op_gather, &(struct axis_attrs){attrs.axis}, x, firsts);
}

static struct value *import_non_max_suppression(struct node_import *node) {
    struct builder *builder = node->builder;
    struct suppress_attrs attrs = {onnx_flag(node, "center_point_box", false)};
    struct value *kept = builder_apply(builder, &op_suppress, &attrs, node->inputs, node->input_count);
    struct value *is_box = compose_binary(builder, BINARY_LESS_EQUAL, compose_scalar_like(builder, kept, 0), kept);
    /* Rows of (image, class, rank), in which the box then takes the place of its rank. */
    struct value *places = BUILD(builder, &op_transpose, NULL, BUILD(builder, &op_non_zero, NULL, is_box));
    struct value *boxes = compose_unsqueeze(builder, BUILD(builder, &op_gather_nd, NULL, kept, places), 1);
    struct axis_attrs columns = {1};
    struct value *classes = BUILD(builder, &op_gather, &columns, places, INTEGERS(builder, 0, 1));
    return BUILD(builder, &op_concat, &columns, classes, boxes);
}

const struct onnx_operator ONNX_SELECTIONS[] = {
    {"Compress", import_compress, 9, 2, 2, 0},
    {"NonMaxSuppression", import_non_max_suppression, 10, 2, SUPPRESS_INPUT_COUNT, 0},
    {"TopK", import_top_k, 1, 1, 2, 0},
    {"Unique", import_unique, 11, 1, 1, 0},
    {0},
};
