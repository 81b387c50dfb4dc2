/* Scan, as a loop over the rows of its inputs. Opset 8 has a batch axis, which is a second loop around that. */
#include "formats/compose.h"
#include "formats/onnx/subgraph.h"

struct scan {
    struct node_import *node;
    const struct onnx_graph *graph;
    size_t state_count, input_count, output_count; /* the last two: scanned ones */
};

/* An attribute with an entry for each scanned input or output; zeros if it is absent. */
static const int32_t *read_entries(struct node_import *node, const char *name, size_t count) {
    int32_t *entries = builder_allocate(node->builder, count, sizeof *entries);
    size_t given = onnx_int_list(node, name, entries, entries ? count : 0);
    if (given != 0 && given != count)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "\"%s\" has %zu entries, but must have %zu", name, given, count);
    return entries;
}

static struct value *in_direction(struct builder *builder, struct value *x, int32_t direction) {
    if (direction != 0 && direction != 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "a direction must be 0 or 1, not %d", (int)direction);
    if (direction == 0)
        return x;
    return BUILD(builder, &op_slice, NULL, x, INTEGERS(builder, -1), INTEGERS(builder, INT64_MIN), INTEGERS(builder, 0),
                 INTEGERS(builder, -1));
}

/* A loop that ends with its sliced operands. */
static const struct node *build_loop(struct builder *builder, const struct builder *body, struct loop_attrs attrs,
                                     struct value *const *operands, size_t operand_count, size_t output_count) {
    struct node_spec spec = {.op = &op_loop,
                             .attrs = &attrs,
                             .input_count = BODY_FIRST_CARRIED + operand_count,
                             .output_count = output_count,
                             .subgraphs = {subgraph_finish(builder, body)}};
    struct value **inputs = builder_allocate(builder, spec.input_count, sizeof(struct value *));
    for (size_t i = 0; inputs && i < operand_count; i++)
        inputs[BODY_FIRST_CARRIED + i] = operands[i];
    spec.inputs = inputs;
    return builder_node(builder, &spec);
}

/* The operands are the states, the inputs to scan along their first axes, and the captured values. */
static const struct node *build_scan(const struct scan *scan, struct builder *builder, struct value *const *operands) {
    struct node_import *node = scan->node;
    size_t argument_count = scan->state_count + scan->input_count;
    struct builder body = subgraph_start_body(node, builder);
    for (size_t i = 0; i < argument_count; i++)
        subgraph_input_like(node, &body, operands[i]);
    struct value **results = NULL;
    if (body.status == ASSAY_OK)
        results = subgraph_import(node, &body, scan->graph, body.graph->inputs.items + BODY_FIRST_CARRIED,
                                  argument_count, node->output_count);
    builder_output(&body, builder_scalar(&body, ASSAY_BOOL, 1));
    for (size_t i = 0; results && i < node->output_count; i++) {
        if (results[i]->type.dtype == ASSAY_LIST)
            builder_fail(&body, ASSAY_BAD_MODEL, "the body's output %zu must be a tensor", i);
        builder_output(&body, results[i]);
    }
    subgraph_declare_shapes(&body, scan->graph);
    struct loop_attrs attrs = {(int32_t)scan->state_count, (int32_t)scan->input_count};
    return build_loop(builder, &body, attrs, operands, argument_count + node->captured_count, node->output_count);
}

static void import_unbatched(const struct scan *scan) {
    struct node_import *node = scan->node;
    struct builder *builder = node->builder;
    const int32_t *input_axes = read_entries(node, "scan_input_axes", scan->input_count);
    const int32_t *input_directions = read_entries(node, "scan_input_directions", scan->input_count);
    const int32_t *output_axes = read_entries(node, "scan_output_axes", scan->output_count);
    const int32_t *output_directions = read_entries(node, "scan_output_directions", scan->output_count);
    if (builder->status != ASSAY_OK)
        return;
    struct value **inputs = node->inputs + scan->state_count, **outputs = node->outputs + scan->state_count;
    for (size_t i = 0; i < scan->input_count; i++)
        inputs[i] = in_direction(builder, compose_move_axis(builder, inputs[i], input_axes[i], 0), input_directions[i]);
    const struct node *loop = build_scan(scan, builder, node->inputs);
    for (size_t i = 0; loop && i < node->output_count; i++)
        node->outputs[i] = loop->outputs[i];
    for (size_t i = 0; loop && i < scan->output_count; i++)
        outputs[i] =
            compose_move_axis(builder, in_direction(builder, outputs[i], output_directions[i]), 0, output_axes[i]);
}

/* One member of the batch. Its scanned outputs are filled up with zeros where its sequence is not the longest. */
static void build_member(const struct scan *scan, struct builder *member, struct value *length, struct value **operands,
                         const int32_t *directions) {
    struct value **inputs = operands + scan->state_count, *full_length = compose_dim(member, inputs[0], 0);
    for (size_t i = 0; i < scan->input_count; i++) {
        if (length)
            inputs[i] = BUILD(member, &op_gather, NULL, inputs[i], compose_checked_iota(member, length));
        inputs[i] = in_direction(member, inputs[i], directions[i]);
    }
    const struct node *loop = build_scan(scan, member, operands);
    builder_output(member, builder_scalar(member, ASSAY_BOOL, 1));
    for (size_t i = 0; loop && i < loop->output_count; i++) {
        struct value *result = loop->outputs[i];
        if (length && i >= scan->state_count) {
            struct value *missing = compose_binary(member, BINARY_SUB, full_length, compose_dim(member, result, 0));
            result = BUILD(member, &op_pad, NULL, result, JOIN(member, INTEGERS(member, 0), missing), NULL,
                           INTEGERS(member, 0));
        }
        builder_output(member, result);
    }
}

static void import_batched(const struct scan *scan) {
    struct node_import *node = scan->node;
    const int32_t *directions = read_entries(node, "directions", scan->input_count);
    bool has_lengths = node->inputs[0] != NULL;
    struct value **outer = node->inputs + !has_lengths;
    size_t sliced_count = node->input_count - !has_lengths, count = sliced_count + node->captured_count;
    struct builder member = subgraph_start_body(node, node->builder);
    struct value **operands = builder_allocate(&member, count, sizeof(struct value *));
    for (size_t i = 0; operands && i < count; i++)
        operands[i] = subgraph_input_like(node, &member, outer[i]);
    if (operands && member.status == ASSAY_OK)
        build_member(scan, &member, has_lengths ? operands[0] : NULL, operands + has_lengths, directions);
    const struct node *loop =
        build_loop(node->builder, &member, (struct loop_attrs){.sliced_count = (int32_t)sliced_count}, outer, count,
                   node->output_count);
    for (size_t i = 0; loop && i < node->output_count; i++)
        node->outputs[i] = loop->outputs[i];
}

static struct value *import_scan(struct node_import *node) {
    const struct onnx_attribute *body = onnx_required(node, "body", ATTRIBUTE_GRAPH);
    int32_t scanned = onnx_required_int(node, "num_scan_inputs");
    size_t first = node->opset < 9 ? 1 : 0; /* after the lengths */
    size_t count = node->input_count > first ? node->input_count - first : 0;
    struct scan scan = {.node = node, .graph = body ? body->graph : NULL};
    if (scanned < 1 || (size_t)scanned > count || count > INT32_MAX || count - (size_t)scanned > node->output_count) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it cannot scan %d of %zu inputs and have %zu outputs",
                     (int)scanned, count, node->output_count);
    } else {
        scan.input_count = (size_t)scanned;
        scan.state_count = count - scan.input_count;
        scan.output_count = node->output_count - scan.state_count;
    }
    for (size_t i = first; i < node->input_count; i++)
        if (!node->inputs[i])
            builder_fail(node->builder, ASSAY_BAD_MODEL, "input %zu is missing", i);
    if (node->opset < 9)
        import_batched(&scan);
    else
        import_unbatched(&scan);
    return node->outputs[0];
}

const struct onnx_operator ONNX_SCAN[] = {
    {"Scan", import_scan, 8, 0, ONNX_VARIADIC, 0},
    {0},
};
