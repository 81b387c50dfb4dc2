/* Sequences and optional values. An operator on a list ends a plan, so where the importer can see how a sequence was
 * made it goes straight to the tensors, and the list is left unused. */
#include "formats/compose.h"
#include "formats/onnx/merged.h"
#include "formats/onnx/subgraph.h"

#include <string.h>

/* Beyond this many members, repeating them at every use would cost more than it saves. */
enum { MAX_SEEN_MEMBERS = 256 };

static struct contents sequence_of(assay_dtype dtype) {
    return (struct contents){ASSAY_SEQUENCE, dtype};
}

static struct contents tensor_of(assay_dtype dtype) {
    return (struct contents){ASSAY_PLAIN_TENSOR, dtype};
}

/* Checks the first input, which holds `container`, and that the others are tensors. Returns the first one's dtype. */
static assay_dtype expect_inputs(struct node_import *node, assay_container container) {
    node->takes_lists = true;
    for (size_t i = 0; i < node->input_count; i++) {
        struct contents given = onnx_contents(node->importer, node->inputs[i]);
        assay_container expected = i == 0 ? container : ASSAY_PLAIN_TENSOR;
        if (given.container != expected)
            builder_fail(node->builder, ASSAY_BAD_MODEL, "input %zu must be a %s, not %s", i,
                         expected == ASSAY_SEQUENCE ? "sequence" : "tensor", contents_text(given).text);
    }
    return onnx_contents(node->importer, onnx_input(node, 0)).dtype;
}

static void expect_dtype(struct node_import *node, size_t index, assay_dtype dtype) {
    if (node->inputs[index]->type.dtype != dtype)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "input %zu must be %s like the rest of the sequence, not %s",
                     index, assay_dtype_name(dtype), assay_dtype_name(node->inputs[index]->type.dtype));
}

static struct value *apply(struct node_import *node, struct list_attrs attrs, struct contents result) {
    return onnx_build_list(node->importer, node->builder, attrs, result, node->inputs, node->input_count);
}

static struct value *build_list(struct node_import *node, struct contents result, struct value *const *members,
                                size_t count) {
    return onnx_build_list(node->importer, node->builder, (struct list_attrs){.kind = LIST_BUILD}, result, members,
                           count);
}

/* ---- Seeing through a sequence ---- */

/* The node that made input 0, if it is of that kind. It then counts as absorbed by this one. */
static const struct node *maker(struct node_import *node, enum list_kind kind) {
    const struct value *list = node->builder->status == ASSAY_OK ? onnx_original(onnx_input(node, 0)) : NULL;
    const struct node *made = value_made_by(list, &op_list);
    bool suits = made && ((const struct list_attrs *)made->attrs)->kind == kind;
    if (!suits || made->input_count > MAX_SEEN_MEMBERS)
        return NULL;
    if (!LIST_PUSH(node->builder->arena, &node->absorbed, made->source))
        node->builder->status = fail_no_memory(node->builder->error);
    return made;
}

static const struct value *constant_position(struct node_import *node, size_t index) {
    const struct value *given = onnx_constant_input(node, index);
    bool is_index = given && (given->type.dtype == ASSAY_INT64 || given->type.dtype == ASSAY_INT32);
    return is_index && shape_count(&given->type.shape) == 1 ? given : NULL;
}

/* One of the first `places` of a sequence, by default the last. False if it is not known, or is out of range. */
static bool find_position(struct node_import *node, size_t index, size_t length, size_t places, size_t *position) {
    const struct value *constant = constant_position(node, index);
    if (!constant && onnx_input(node, index))
        return false;
    int64_t given = constant ? constant_integer(constant, 0) : (int64_t)places - 1;
    *position = (size_t)(given < 0 ? given + (int64_t)length : given);
    return *position < places;
}

static struct value *part_of_split(struct node_import *node, const struct node *split) {
    struct builder *builder = node->builder;
    const struct list_attrs *attrs = split->attrs;
    struct axis_attrs along = {attrs->axis};
    struct value *x = split->inputs[0], *sizes = node_input(split, 1), *position = node->inputs[1];
    if (!sizes) {
        struct value *shape = attrs->stacked ? builder_integers(builder, NULL, 0) : INTEGERS(builder, 1);
        return BUILD(builder, &op_gather, &along, x, compose_reshape(builder, position, shape));
    }
    if (!shape_is_known(&sizes->type.shape) || !constant_position(node, 1))
        return NULL;
    if (sizes->type.shape.rank == 0) {
        struct value *size = compose_cast(builder, sizes, ASSAY_INT64);
        struct value *starts = BUILD(builder, &op_range, NULL, builder_scalar(builder, ASSAY_INT64, 0),
                                     compose_to_scalar(builder, compose_dim(builder, x, attrs->axis)), size);
        struct value *start =
            BUILD(builder, &op_gather, NULL, starts, compose_reshape(builder, position, INTEGERS(builder, 1)));
        return BUILD(builder, &op_slice, NULL, x, start, compose_binary(builder, BINARY_ADD, start, size),
                     INTEGERS(builder, attrs->axis));
    }
    size_t count = shape_count(&sizes->type.shape), index;
    if (count > MAX_SEEN_MEMBERS || !find_position(node, 1, count, count, &index))
        return NULL;
    struct node_spec spec = {
        .op = &op_split, .attrs = &along, .inputs = split->inputs, .input_count = 2, .output_count = count};
    const struct node *parts = builder_node(builder, &spec);
    return parts ? parts->outputs[index] : NULL;
}

/* ---- Sequences ---- */

static struct value *import_construct(struct node_import *node) {
    assay_dtype dtype = expect_inputs(node, ASSAY_PLAIN_TENSOR);
    for (size_t i = 0; i < node->input_count; i++)
        expect_dtype(node, i, dtype);
    return build_list(node, sequence_of(dtype), node->inputs, node->input_count);
}

static struct value *import_empty(struct node_import *node) {
    return build_list(node, sequence_of(onnx_dtype_attribute(node, "dtype", ASSAY_FLOAT32)), NULL, 0);
}

static struct value *import_insert(struct node_import *node) {
    assay_dtype dtype = expect_inputs(node, ASSAY_SEQUENCE);
    expect_dtype(node, 1, dtype);
    const struct node *seen = maker(node, LIST_BUILD);
    size_t position;
    if (!seen || !find_position(node, 2, seen->input_count, seen->input_count + 1, &position))
        return apply(node, (struct list_attrs){.kind = LIST_INSERT}, sequence_of(dtype));
    struct value *members[MAX_SEEN_MEMBERS + 1];
    for (size_t i = 0; i < seen->input_count; i++)
        members[i + (i >= position)] = seen->inputs[i];
    members[position] = node->inputs[1];
    return build_list(node, sequence_of(dtype), members, seen->input_count + 1);
}

static struct value *import_erase(struct node_import *node) {
    assay_dtype dtype = expect_inputs(node, ASSAY_SEQUENCE);
    const struct node *seen = maker(node, LIST_BUILD);
    size_t position;
    if (!seen || !find_position(node, 1, seen->input_count, seen->input_count, &position))
        return apply(node, (struct list_attrs){.kind = LIST_ERASE}, sequence_of(dtype));
    struct value *members[MAX_SEEN_MEMBERS];
    for (size_t i = 0; i + 1 < seen->input_count; i++)
        members[i] = seen->inputs[i + (i >= position)];
    return build_list(node, sequence_of(dtype), members, seen->input_count - 1);
}

static struct value *import_at(struct node_import *node) {
    assay_dtype dtype = expect_inputs(node, ASSAY_SEQUENCE);
    const struct node *seen = maker(node, LIST_BUILD), *split = maker(node, LIST_SPLIT);
    size_t position;
    if (seen && find_position(node, 1, seen->input_count, seen->input_count, &position))
        return seen->inputs[position];
    struct value *part = split ? part_of_split(node, split) : NULL;
    return part ? part : apply(node, (struct list_attrs){.kind = LIST_AT}, tensor_of(dtype));
}

static struct value *count_items(struct node_import *node) {
    const struct node *seen = maker(node, LIST_BUILD);
    if (seen)
        return builder_scalar(node->builder, ASSAY_INT64, (double)seen->input_count);
    return apply(node, (struct list_attrs){.kind = LIST_LENGTH}, tensor_of(ASSAY_INT64));
}

static struct value *import_length(struct node_import *node) {
    expect_inputs(node, ASSAY_SEQUENCE);
    return count_items(node);
}

static struct value *import_split(struct node_import *node) {
    struct list_attrs attrs = {.kind = LIST_SPLIT, .axis = onnx_int(node, "axis", 0)};
    attrs.stacked = !onnx_flag(node, "keepdims", true) && !onnx_input(node, 1);
    return apply(node, attrs, sequence_of(expect_inputs(node, ASSAY_PLAIN_TENSOR)));
}

static struct value *import_concat(struct node_import *node) {
    struct list_attrs attrs = {
        .kind = LIST_JOIN, .axis = onnx_required_int(node, "axis"), .stacked = onnx_flag(node, "new_axis", false)};
    assay_dtype dtype = expect_inputs(node, ASSAY_SEQUENCE);
    const struct node *seen = maker(node, LIST_BUILD);
    if (!seen || seen->input_count == 0)
        return apply(node, attrs, tensor_of(dtype));
    struct value *members[MAX_SEEN_MEMBERS];
    for (size_t i = 0; i < seen->input_count; i++)
        members[i] = attrs.stacked ? compose_unsqueeze(node->builder, seen->inputs[i], attrs.axis) : seen->inputs[i];
    return builder_apply(node->builder, &op_concat, &(struct axis_attrs){attrs.axis}, members, seen->input_count);
}

/* ---- SequenceMap: a loop that carries its results ---- */

/* The length of the longest sequence, so that a shorter one fails where it has no item. */
static struct value *longest_input(struct node_import *node) {
    struct value *longest = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        struct contents given = onnx_contents(node->importer, node->inputs[i]);
        if (given.container == ASSAY_PLAIN_TENSOR && i > 0)
            continue;
        if (given.container != ASSAY_SEQUENCE)
            builder_fail(node->builder, ASSAY_BAD_MODEL, "input %zu must be a sequence, not %s", i,
                         contents_text(given).text);
        struct value *length = onnx_build_list(node->importer, node->builder, (struct list_attrs){.kind = LIST_LENGTH},
                                               tensor_of(ASSAY_INT64), &node->inputs[i], 1);
        longest = longest ? compose_binary(node->builder, BINARY_MAX, longest, length) : length;
    }
    return longest;
}

static struct value **import_map_body(struct node_import *node, struct builder *body, const struct onnx_graph *graph) {
    for (size_t i = 0; i < node->output_count; i++)
        builder_input(body, NULL, &(struct type){.dtype = ASSAY_LIST, .shape = OPEN_SHAPE});
    struct value **arguments = builder_allocate(body, node->input_count, sizeof(struct value *));
    for (size_t i = 0; arguments && i < node->input_count; i++) {
        arguments[i] = subgraph_input_like(node, body, node->inputs[i]);
        struct contents given = onnx_contents(node->importer, arguments[i]);
        if (given.container == ASSAY_SEQUENCE)
            arguments[i] =
                onnx_build_list(node->importer, body, (struct list_attrs){.kind = LIST_AT}, tensor_of(given.dtype),
                                (struct value *[]){arguments[i], subgraph_argument(body, BODY_ITERATION)}, 2);
    }
    struct value **results = subgraph_import(node, body, graph, arguments, node->input_count, node->output_count);
    builder_output(body, builder_scalar(body, ASSAY_BOOL, 1));
    for (size_t i = 0; results && i < node->output_count; i++) {
        if (results[i]->type.dtype == ASSAY_LIST)
            builder_fail(body, ASSAY_BAD_MODEL, "the body's output %zu must be a tensor", i);
        struct list_attrs append = {.kind = LIST_INSERT, .dtype = ASSAY_LIST};
        builder_output(body,
                       BUILD(body, &op_list, &append, subgraph_argument(body, BODY_FIRST_CARRIED + i), results[i]));
    }
    return results;
}

static struct value *import_map(struct node_import *node) {
    const struct onnx_attribute *graph = onnx_required(node, "body", ATTRIBUTE_GRAPH);
    node->takes_lists = true;
    size_t first_invariant = BODY_FIRST_CARRIED + node->output_count,
           invariants = node->input_count + node->captured_count;
    struct value **inputs = builder_allocate(node->builder, first_invariant + invariants, sizeof(struct value *));
    if (!graph || !inputs)
        return NULL;
    inputs[BODY_ITERATION] = longest_input(node);
    memcpy((void *)(inputs + first_invariant), (const void *)node->inputs, invariants * sizeof(struct value *));
    struct builder body = subgraph_start_body(node, node->builder);
    struct value **results = import_map_body(node, &body, graph->graph);
    struct node_spec spec = {.op = &op_loop,
                             .attrs = &(struct loop_attrs){.carried_count = (int32_t)node->output_count},
                             .inputs = inputs,
                             .input_count = first_invariant + invariants,
                             .output_count = node->output_count,
                             .subgraphs = {subgraph_finish(node->builder, &body)}};
    for (size_t i = 0; results && i < node->output_count; i++)
        inputs[BODY_FIRST_CARRIED + i] = build_list(node, sequence_of(results[i]->type.dtype), NULL, 0);
    node->outputs[0] = onnx_build_outputs(node, &spec);
    for (size_t i = 0; results && i < node->output_count; i++)
        onnx_note_contents(node->importer, node->builder, node->outputs[i], sequence_of(results[i]->type.dtype));
    return node->outputs[0];
}

/* ---- Optional values ---- */

static struct value *import_optional(struct node_import *node) {
    const struct onnx_attribute *type = onnx_attribute(node, "type", ATTRIBUTE_TYPE);
    node->takes_lists = true;
    if (onnx_input(node, 0))
        return onnx_set_optional(node->importer, node->builder, node->inputs[0], true);
    if (type && type->declared.unsupported)
        return onnx_refuse(node, "%s", type->declared.unsupported);
    if (!type || type->declared.info->dtype == ASSAY_NO_DTYPE) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it needs an input or a type");
        return NULL;
    }
    return build_list(node, with_option((struct contents){type->declared.info->container, type->declared.info->dtype}),
                      NULL, 0);
}

static struct value *import_has_element(struct node_import *node) {
    node->takes_lists = true;
    if (!is_optional(onnx_contents(node->importer, onnx_input(node, 0)).container))
        return builder_scalar(node->builder, ASSAY_BOOL, onnx_input(node, 0) != NULL);
    return compose_cast(node->builder, count_items(node), ASSAY_BOOL);
}

static struct value *import_get_element(struct node_import *node) {
    node->takes_lists = true;
    const struct node *seen = maker(node, LIST_BUILD);
    if (seen && seen->input_count == 1 && is_optional(onnx_contents(node->importer, node->inputs[0]).container))
        return seen->inputs[0];
    return onnx_set_optional(node->importer, node->builder, node->inputs[0], false);
}

static struct value *import_identity(struct node_import *node) {
    node->takes_lists = true;
    if (onnx_is_merged_weight(node->scope, node->parsed))
        return builder_constant(node->builder, &node->inputs[0]->type, node->inputs[0]->data);
    struct contents contents = onnx_contents(node->importer, node->inputs[0]); /* so that no reader has far to look */
    return onnx_note_contents(node->importer, node->builder, BUILD(node->builder, &op_identity, NULL, node->inputs[0]),
                              contents);
}

const struct onnx_operator ONNX_SEQUENCES[] = {
    {"ConcatFromSequence", import_concat, 11, 1, 1, 0},
    {"Identity", import_identity, 1, 1, 1, 0},
    {"Optional", import_optional, 15, 0, 1, 0},
    {"OptionalGetElement", import_get_element, 15, 1, 1, 0},
    {"OptionalHasElement", import_has_element, 15, 0, 1, 0},
    {"SequenceAt", import_at, 11, 2, 2, 0},
    {"SequenceConstruct", import_construct, 11, 1, ONNX_VARIADIC, 0},
    {"SequenceEmpty", import_empty, 11, 0, 0, 0},
    {"SequenceErase", import_erase, 11, 1, 2, 0},
    {"SequenceInsert", import_insert, 11, 2, 3, 0},
    {"SequenceLength", import_length, 11, 1, 1, 0},
    {"SequenceMap", import_map, 17, 1, ONNX_VARIADIC, 0},
    {"SplitToSequence", import_split, 11, 1, 2, 0},
    {0},
};
