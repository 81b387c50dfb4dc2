/* Custom operators, through the public API. */
#include "formats/flexbuffer.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/parse.h"
#include "formats/protobuf_writer.h"
#include "support/devices.h"
#include "support/sessions.h"

#include <stdio.h>
#include <string.h>

static struct arena arena = {.allocator = &system_allocator};

static int release_arena(void **state) {
    (void)state;
    arena_release(&arena);
    return 0;
}

/* ---- A model: (scaled, places) = my.Take(x, count; factor = 3, mode = "fast"), alone or in an If ---- */

static struct protobuf_message named(uint32_t number, const char *name) {
    struct protobuf_message message = {.arena = &arena};
    protobuf_put_string(&message, number, name);
    return message;
}

static void put(struct protobuf_message *message, uint32_t number, struct protobuf_message inner) {
    protobuf_put_message(message, number, &inner);
}

static void put_input(struct protobuf_message *graph, const char *name, assay_dtype dtype) {
    struct protobuf_message input = named(VALUE_NAME, name), type = {.arena = &arena}, tensor = {.arena = &arena};
    protobuf_put_integer(&tensor, TENSOR_TYPE_ELEMENT, dtype);
    put(&type, TYPE_TENSOR, tensor);
    put(&input, VALUE_TYPE, type);
    put(graph, GRAPH_INPUT, input);
}

static struct protobuf_message graph_around(struct protobuf_message node) {
    static const char *const OUTPUTS[] = {"scaled", "places"};
    struct protobuf_message graph = {.arena = &arena};
    for (size_t i = 0; i < COUNT_OF(OUTPUTS); i++) {
        protobuf_put_string(&node, NODE_OUTPUT, OUTPUTS[i]);
        put(&graph, GRAPH_OUTPUT, named(VALUE_NAME, OUTPUTS[i]));
    }
    put(&graph, GRAPH_NODE, node);
    return graph;
}

static struct protobuf_message take_node(void) {
    struct protobuf_message node = named(NODE_NAME, "take");
    protobuf_put_string(&node, NODE_DOMAIN, "my");
    protobuf_put_string(&node, NODE_OP_TYPE, "Take");
    protobuf_put_string(&node, NODE_INPUT, "x");
    protobuf_put_string(&node, NODE_INPUT, "count");
    struct protobuf_message factor = named(ATTRIBUTE_NAME, "factor"), mode = named(ATTRIBUTE_NAME, "mode");
    protobuf_put_float(&factor, ATTRIBUTE_FLOAT + 1, 3);
    protobuf_put_string(&mode, ATTRIBUTE_STRING + 1, "fast");
    put(&node, NODE_ATTRIBUTE, factor);
    put(&node, NODE_ATTRIBUTE, mode);
    return node;
}

static struct protobuf_message if_node(void) {
    struct protobuf_message node = named(NODE_OP_TYPE, "If");
    protobuf_put_string(&node, NODE_INPUT, "condition");
    for (int i = 0; i < 2; i++) {
        struct protobuf_message branch = named(ATTRIBUTE_NAME, i ? "else_branch" : "then_branch");
        put(&branch, ATTRIBUTE_GRAPH + 1, graph_around(take_node()));
        put(&node, NODE_ATTRIBUTE, branch);
    }
    return node;
}

static assay_status open_with(const assay_custom_operator *op, struct protobuf_message node, assay_model **model) {
    struct protobuf_message file = {.arena = &arena}, opset = {.arena = &arena}, graph = graph_around(node);
    put_input(&graph, "x", ASSAY_FLOAT32);
    put_input(&graph, "count", ASSAY_INT64);
    put_input(&graph, "condition", ASSAY_BOOL);
    protobuf_put_integer(&opset, OPSET_VERSION, 21);
    protobuf_put_integer(&file, MODEL_IR_VERSION, 10);
    put(&file, MODEL_GRAPH, graph);
    put(&file, MODEL_OPSET_IMPORT, opset);
    struct bytes bytes;
    ASSERT_OK(protobuf_finish(&file, &bytes, &test_error));
    assay_model_options options = {
        .size = sizeof options, .custom_operators = &op, .custom_operator_count = op != NULL};
    return assay_model_from_memory(bytes.data, bytes.length, &options, model, &test_error);
}

/* ---- The operator: the first `count` elements times the factor, and their places ---- */

static assay_status take_dtypes(const assay_custom_call *call, assay_error *error) {
    (void)error;
    assert_string_equal(assay_custom_attribute(call, "mode")->data, "fast");
    assert_null(assay_custom_attribute(call, "absent"));
    call->outputs[1].dtype = ASSAY_INT16;
    return ASSAY_OK;
}

static assay_status take_shapes(const assay_custom_call *call, assay_error *error) {
    assert_null(call->inputs[0].data);
    int64_t count = *(const int64_t *)call->inputs[1].data;
    if (count > call->inputs[0].shape.dims[0]) {
        snprintf(error->message, sizeof error->message, "too many");
        return ASSAY_BAD_INPUT;
    }
    call->outputs[0].shape = call->outputs[1].shape = SHAPE(count);
    return ASSAY_OK;
}

/* With a user pointer it drifts: each call adds one more. */
static assay_status take(const assay_custom_call *call, assay_error *error) {
    (void)error;
    float factor = (float)assay_custom_number(call, "factor", 1), drift = call->user ? ++*(float *)call->user : 0;
    for (size_t i = 0; i < assay_tensor_count(&call->outputs[0]); i++) {
        ((float *)call->outputs[0].data)[i] = ((const float *)call->inputs[0].data)[i] * factor + drift;
        ((int16_t *)call->outputs[1].data)[i] = (int16_t)i;
    }
    return ASSAY_OK;
}

static assay_status give_up(const assay_custom_call *call, assay_error *error) {
    (void)call;
    snprintf(error->message, sizeof error->message, "not today");
    return ASSAY_UNSUPPORTED;
}

static const assay_custom_operator TAKE = {.size = sizeof TAKE,
                                           .name = "my.Take",
                                           .infer_shapes = take_shapes,
                                           .run = take,
                                           .infer_dtypes = take_dtypes,
                                           .shape_inputs = 1 << 1};

static int64_t count;

static assay_session *start(const assay_model *model, const char *backend) {
    static float x[] = {1, 2, 3};
    static bool condition = true;
    const assay_tensor inputs[] = {
        {ASSAY_FLOAT32, SHAPE(3), x}, {ASSAY_INT64, {0}, &count}, {ASSAY_BOOL, {0}, &condition}};
    assay_session *session;
    assay_session_options options = {.size = sizeof options, .backend = backend, .threads = 1};
    ASSERT_OK(assay_session_create(model, &options, &session, &test_error));
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        ASSERT_OK(assay_session_set_input(session, i, &inputs[i], &test_error));
    count = 2;
    return session;
}

static void runs_and_verifies_alone_and_in_a_subgraph(void **state) {
    (void)state;
    const char *fast = tests_are_on_device() ? "opencl" : "cpu";
    for (size_t i = 0; i < 4; i++) {
        bool in_branch = i >= 2;
        assay_model *model;
        ASSERT_OK(open_with(&TAKE, in_branch ? if_node() : take_node(), &model));
        assay_session *session = start(model, i % 2 ? fast : "reference");
        ASSERT_VALUES(run_session(session), 3, 6);
        count = 3;
        ASSERT_VALUES(run_session(session), 3, 6, 9);
        ASSERT_VALUES(assay_session_output(session, 1), 0, 1, 2);
        assert_int_equal(assay_session_output(session, 1)->dtype, ASSAY_INT16);
        assert_verifies(session, in_branch);

        assay_profile *profile;
        ASSERT_OK(assay_session_profile(session, 1, &profile, &test_error));
        assert_string_equal(profile->steps[0]->step->kernel, "my.Take");
        assay_profile_free(profile);
        count = 4;
        ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_BAD_INPUT, "\"take\" (my.Take): too many");
        assay_session_close(session);
        assay_model_close(model);
    }
}

static void a_function_that_drifts_is_blamed(void **state) {
    (void)state;
    float drift = 0;
    assay_custom_operator op = TAKE;
    op.user = &drift;
    assay_model *model;
    ASSERT_OK(open_with(&op, take_node(), &model));
    assay_session *session = start(model, "cpu");
    assay_report *report = verify_session(session, NULL);
    assert_string_equal(blamed_nodes(report).text, "take");
    assay_report_free(report);
    assay_session_close(session);
    assay_model_close(model);
}

static void failures_name_their_cause(void **state) {
    (void)state;
    assay_model *model;
    ASSERT_FAILS(open_with(NULL, take_node(), &model), ASSAY_UNSUPPORTED, "custom operator can be registered");
    assay_custom_operator op = TAKE;
    op.run = NULL;
    ASSERT_FAILS(open_with(&op, take_node(), &model), ASSAY_BAD_ARGUMENT, "a shape rule and a function");
    op.run = op.infer_dtypes = give_up;
    ASSERT_FAILS(open_with(&op, take_node(), &model), ASSAY_UNSUPPORTED, "my.Take: not today");
    op.infer_dtypes = NULL;
    ASSERT_OK(open_with(&op, take_node(), &model));
    assay_session *session = start(model, "cpu");
    ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_UNSUPPORTED, "\"take\" (my.Take): not today");
    count = -1;
    ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_BAD_ARGUMENT, "no valid shape");
    assay_session_close(session);
    assay_model_close(model);
}

static void flexbuffer_options_are_read_by_name(void **state) {
    (void)state;
    /* As the flatbuffers package encodes the values below, and a map "inner". */
    uint8_t options[] = {102, 108, 97,  103, 0,   99,  111, 117, 110, 116, 0,   115, 99,  97,  108, 101, 0,   109, 111,
                         100, 101, 0,   4,   102, 97,  115, 116, 0,   97,  120, 101, 115, 0,   3,   1,   254, 3,   109,
                         105, 120, 101, 100, 0,   0,   2,   0,   0,   0,   1,   0,   0,   0,   0,   0,   32,  64,  6,
                         14,  112, 97,  105, 114, 0,   4,   5,   105, 110, 110, 101, 114, 0,   97,  0,   1,   3,   1,
                         1,   1,   1,   4,   8,   53,  77,  83,  19,  48,  69,  29,  77,  0,   0,   0,   11,  0,   0,
                         0,   1,   0,   0,   0,   8,   0,   0,   0,   70,  0,   0,   0,   212, 254, 255, 255, 1,   0,
                         0,   0,   38,  0,   0,   0,   72,  0,   0,   0,   101, 0,   0,   0,   65,  0,   0,   0,   0,
                         0,   0,   63,  44,  6,   106, 36,  42,  20,  64,  14,  40,  38,  1};
    struct custom_attributes entries = {0};
    assert_true(flexbuffer_read_map((struct bytes){options, sizeof options}, &arena, &entries));
    const assay_custom_call call = {.attribute_count = entries.count, .attributes = entries.items};
    ASSERT_VALUES(assay_custom_attribute(&call, "flag"), 1);
    ASSERT_VALUES(assay_custom_attribute(&call, "count"), -300);
    ASSERT_VALUES(assay_custom_attribute(&call, "scale"), 0.5);
    ASSERT_VALUES(assay_custom_attribute(&call, "axes"), 1, -2, 3);
    ASSERT_VALUES(assay_custom_attribute(&call, "mixed"), 1, 2.5);
    ASSERT_VALUES(assay_custom_attribute(&call, "pair"), 4, 5);
    assert_string_equal(assay_custom_attribute(&call, "mode")->data, "fast");
    assert_null(assay_custom_attribute(&call, "inner"));

    for (size_t bit = 0; bit < 8 * sizeof options; bit++) {
        options[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_true(
            flexbuffer_read_map((struct bytes){options, sizeof options}, &arena, &(struct custom_attributes){0}));
        options[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_and_verifies_alone_and_in_a_subgraph),
        cmocka_unit_test(a_function_that_drifts_is_blamed),
        cmocka_unit_test(failures_name_their_cause),
        cmocka_unit_test(flexbuffer_options_are_read_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, release_arena);
}
