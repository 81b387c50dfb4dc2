/* ONNX's If and Loop. The values that their subgraphs capture already follow their own inputs. */
#include "formats/onnx/scope.h"

static struct node_spec spec_of(const struct node_import *node, const struct op *op) {
    return (struct node_spec){
        .op = op,
        .inputs = node->inputs,
        .input_count = node->input_count + node->captured_count,
        .output_count = node->output_count,
    };
}

static struct value *import_if(struct node_import *node) {
    const struct onnx_attribute *branches[] = {onnx_required(node, "then_branch", ATTRIBUTE_GRAPH),
                                               onnx_required(node, "else_branch", ATTRIBUTE_GRAPH)};
    struct node_spec spec = spec_of(node, &op_if);
    for (size_t i = 0; i < COUNT_OF(branches); i++)
        spec.subgraphs[i] = branches[i] ? onnx_import_subgraph(node, branches[i]->graph, NULL, 0) : NULL;
    return onnx_build_outputs(node, &spec);
}

static struct value *import_loop(struct node_import *node) {
    const struct onnx_attribute *body = onnx_required(node, "body", ATTRIBUTE_GRAPH);
    if (node->input_count < 2 || node->input_count > INT32_MAX)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it needs a trip count and a condition, even if they are empty");
    struct type *types = builder_allocate(node->builder, node->input_count, sizeof *types);
    if (!body || !types)
        return NULL;
    types[0].dtype = ASSAY_INT64;
    types[1].dtype = ASSAY_BOOL;
    for (size_t i = 2; i < node->input_count; i++) {
        if (node->inputs[i])
            types[i] = node->inputs[i]->type;
        else
            builder_fail(node->builder, ASSAY_BAD_MODEL, "input %zu is missing", i);
    }
    struct loop_attrs attrs = {.carried_count = (int32_t)node->input_count - 2};
    struct node_spec spec = spec_of(node, &op_loop);
    spec.attrs = &attrs;
    spec.subgraphs[0] = onnx_import_subgraph(node, body->graph, types, node->input_count);
    return onnx_build_outputs(node, &spec);
}

const struct onnx_operator ONNX_CONTROL[] = {
    {"If", import_if, 1, 1, 1, 0},
    {"Loop", import_loop, 1, 0, ONNX_VARIADIC, 0},
    {0},
};
