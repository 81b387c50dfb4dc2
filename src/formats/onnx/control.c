/* ONNX's If and Loop. The values that their subgraphs capture already follow their own inputs. */
#include "formats/onnx/subgraph.h"

static struct node_spec spec_of(const struct node_import *node, const struct op *op) {
    return (struct node_spec){
        .op = op,
        .inputs = node->inputs,
        .input_count = node->input_count + node->captured_count,
        .output_count = node->output_count,
    };
}

static void check_same_contents(struct node_import *node, struct builder *builder, const char *what, size_t index,
                                const struct value *value, const struct value *model) {
    struct contents actual = onnx_contents(node->importer, value), expected = onnx_contents(node->importer, model);
    if (!contents_equal(actual, expected))
        builder_fail(builder, ASSAY_BAD_MODEL, "%s %zu must be %s, not %s", what, index, contents_text(expected).text,
                     contents_text(actual).text);
}

static void take_contents(struct node_import *node, size_t index, const struct value *model) {
    node->outputs[index] =
        onnx_note_contents(node->importer, node->builder, node->outputs[index], onnx_contents(node->importer, model));
}

static bool holds_optional(const struct node_import *node, const struct value *value) {
    return is_optional(onnx_contents(node->importer, value).container);
}

static struct value *import_if(struct node_import *node) {
    const struct onnx_attribute *branches[] = {onnx_required(node, "then_branch", ATTRIBUTE_GRAPH),
                                               onnx_required(node, "else_branch", ATTRIBUTE_GRAPH)};
    struct builder builders[2];
    struct value **results[2];
    struct node_spec spec = spec_of(node, &op_if);
    for (size_t b = 0; b < 2; b++) {
        builders[b] = subgraph_start(node->builder);
        results[b] =
            branches[b] ? subgraph_import(node, &builders[b], branches[b]->graph, NULL, 0, node->output_count) : NULL;
        subgraph_finish(node->builder, &builders[b]);
    }
    if (!results[0] || !results[1])
        return NULL;
    for (size_t b = 0; b < 2; b++) {
        for (size_t i = 0; i < node->output_count; i++) {
            if (holds_optional(node, results[1 - b][i]))
                results[b][i] = onnx_set_optional(node->importer, &builders[b], results[b][i], true);
            builder_output(&builders[b], results[b][i]);
        }
        spec.subgraphs[b] = subgraph_finish(node->builder, &builders[b]);
    }
    for (size_t i = 0; i < node->output_count; i++)
        check_same_contents(node, node->builder, "the else branch's output", i, results[1][i], results[0][i]);
    node->outputs[0] = onnx_build_outputs(node, &spec);
    for (size_t i = 0; i < node->output_count; i++)
        take_contents(node, i, results[0][i]);
    return node->outputs[0];
}

/* A carried value may be optional at one end of the body and not at the other. It travels as the body takes it, and
 * leaves the loop as the body gives it. */
static struct value **import_loop_body(struct node_import *node, struct builder *body, const struct onnx_graph *graph) {
    for (size_t i = BODY_FIRST_CARRIED; i < node->input_count; i++) {
        if (!node->inputs[i])
            builder_fail(body, ASSAY_BAD_MODEL, "input %zu is missing", i);
        if (body->status == ASSAY_OK && i < graph->inputs.count && is_optional(graph->inputs.items[i].info->container))
            node->inputs[i] = onnx_set_optional(node->importer, node->builder, node->inputs[i], true);
        subgraph_input_like(node, body, node->inputs[i]);
    }
    if (body->status != ASSAY_OK)
        return NULL;
    struct value **results =
        subgraph_import(node, body, graph, body->graph->inputs.items, node->input_count, 1 + node->output_count);
    for (size_t i = 0; results && i <= node->output_count; i++) {
        struct value *next = results[i];
        if (i + 1 < node->input_count) {
            const struct value *argument = subgraph_argument(body, i + 1);
            next = onnx_set_optional(node->importer, body, next, holds_optional(node, argument));
            check_same_contents(node, body, "the body's output", i, next, argument);
        } else if (next->type.dtype == ASSAY_LIST) {
            builder_fail(body, ASSAY_BAD_MODEL, "the body's output %zu is scanned, so it must be a tensor", i);
        }
        builder_output(body, next);
    }
    subgraph_declare_shapes(body, graph);
    return results;
}

static struct value *import_loop(struct node_import *node) {
    const struct onnx_attribute *graph = onnx_required(node, "body", ATTRIBUTE_GRAPH);
    node->takes_lists = true;
    if (node->input_count < BODY_FIRST_CARRIED || node->input_count > INT32_MAX)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it needs a trip count and a condition, even if they are empty");
    struct builder body = subgraph_start_body(node, node->builder);
    struct value **results = graph ? import_loop_body(node, &body, graph->graph) : NULL;
    struct loop_attrs attrs = {.carried_count = (int32_t)node->input_count - BODY_FIRST_CARRIED};
    struct node_spec spec = spec_of(node, &op_loop);
    spec.attrs = &attrs;
    spec.subgraphs[0] = subgraph_finish(node->builder, &body);
    node->outputs[0] = onnx_build_outputs(node, &spec);
    for (size_t i = 0; results && node->builder->status == ASSAY_OK && i < (size_t)attrs.carried_count; i++) {
        take_contents(node, i, node->inputs[BODY_FIRST_CARRIED + i]);
        node->outputs[i] =
            onnx_set_optional(node->importer, node->builder, node->outputs[i], holds_optional(node, results[1 + i]));
    }
    return node->outputs[0];
}

const struct onnx_operator ONNX_CONTROL[] = {
    {"If", import_if, 1, 1, 1, 0},
    {"Loop", import_loop, 1, 0, ONNX_VARIADIC, 0},
    {0},
};
