/* Branches, loops, shapes that depend on data, and state: run against stated values, and verified. */
#include "support/devices.h"
#include "support/faults.h"
#include "support/layers.h"
#include "support/sessions.h"

/* Until end_subgraph, nodes go into a new graph. Returns what end_subgraph needs. */
static struct builder begin_subgraph(struct network *network) {
    struct builder outer = network->builder;
    network->builder = builder_start(outer.arena, outer.error);
    return outer;
}

static const struct graph *end_subgraph(struct network *network, struct builder outer, struct value *const *outputs,
                                        size_t count) {
    for (size_t i = 0; i < count; i++)
        builder_output(&network->builder, outputs[i]);
    ASSERT_OK(network->builder.status);
    const struct graph *graph = network->builder.graph;
    network->builder = outer;
    return graph;
}

static struct value *argument(struct network *network, assay_dtype dtype, assay_shape shape) {
    return builder_input(&network->builder, "argument", &(struct type){.dtype = dtype, .shape = shape});
}

static void set_input(assay_session *session, size_t index, assay_dtype dtype, assay_shape shape, void *data) {
    ASSERT_OK(assay_session_set_input(session, index, &(assay_tensor){dtype, shape, data}, &test_error));
}

/* Each test runs on the back end that is its state. */
static assay_session *start(const struct network *network, void **state) {
    return open_session(network, *state, (assay_session_options){0});
}

/* -(input0 ? relu(input1) : input1 twice over) */
static void if_takes_one_branch(void **state) {
    struct network network = network_start(1, NULL);
    struct value *condition = network_input(&network, ASSAY_BOOL, SCALAR);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(2));
    struct node_spec spec = {.op = &op_if, .inputs = (struct value *[]){condition, x}, .input_count = 2};
    struct builder outer = begin_subgraph(&network);
    x = add_relu(&network, "then", argument(&network, ASSAY_FLOAT32, OPEN_SHAPE));
    spec.subgraphs[0] = end_subgraph(&network, outer, &x, 1);
    outer = begin_subgraph(&network);
    x = argument(&network, ASSAY_FLOAT32, OPEN_SHAPE);
    x = NODE(&network, "else", &op_concat, NULL, x, x);
    spec.subgraphs[1] = end_subgraph(&network, outer, &x, 1);
    network_finish(&network, add_unary(&network, "neg", UNARY_NEG, network_node(&network, "if", &spec)->outputs[0]));

    assay_session *session = start(&network, state);
    uint8_t flag = true;
    set_input(session, 0, ASSAY_BOOL, SCALAR, &flag);
    set_input(session, 1, ASSAY_FLOAT32, SHAPE(2), (float[]){-1, 2});
    ASSERT_VALUES(run_session(session), 0, -2);
    assert_verifies(session, 1);
    flag = false;
    ASSERT_VALUES(run_session(session), 1, -2, 1, -2);
    assay_report *report = verify_session(session, NULL);
    assert_true(report->fault_count == 0 && report->uncovered_count == 1);
    assert_string_equal(report->uncovered[0]->name, "then");
    assay_report_free(report);
    assay_session_close(session);
    network_close(&network);
}

/* At most input0 times, and while x < 100: x = x * input2 + iteration, from x = input1. Gives x, and every x. */
static struct network loop_network(void) {
    struct network built = network_start(1, NULL), *network = &built;
    struct value *inputs[4] = {network_input(network, ASSAY_INT64, SCALAR)};
    inputs[1] = builder_scalar(&network->builder, ASSAY_BOOL, true);
    inputs[2] = network_input(network, ASSAY_FLOAT32, SHAPE(1));
    inputs[3] = network_input(network, ASSAY_FLOAT32, SHAPE(1));

    struct builder outer = begin_subgraph(network);
    struct value *iteration = argument(network, ASSAY_INT64, SCALAR);
    argument(network, ASSAY_BOOL, SCALAR);
    struct value *x = argument(network, ASSAY_FLOAT32, SHAPE(1));
    x = add_binary(network, "product", BINARY_MUL, x, argument(network, ASSAY_FLOAT32, SHAPE(1)));
    x = add_binary(network, "sum", BINARY_ADD, x,
                   NODE(network, "cast", &op_cast, &(struct cast_attrs){ASSAY_FLOAT32}, iteration));
    struct value *goes_on = add_binary(network, "less", BINARY_LESS, x, FLOATS(network, 100));
    const struct graph *body = end_subgraph(network, outer, COUNTED(struct value *, goes_on, x, x));

    struct node_spec spec = {&op_loop,           &(struct loop_attrs){.carried_count = 1}, inputs, COUNT_OF(inputs), 2,
                             .subgraphs = {body}};
    const struct node *loop = network_node(network, "loop", &spec);
    network_output(network, loop->outputs[0]);
    network_finish(network, loop->outputs[1]);
    *(int64_t *)network->inputs[0].data = 3;
    *(float *)network->inputs[1].data = 1;
    *(float *)network->inputs[2].data = 3;
    return built;
}

static void loop_carries_and_stacks(void **state) {
    struct network network = loop_network();
    int64_t *trip_count = network.inputs[0].data;
    assay_session *session = start(&network, state);
    ASSERT_VALUES(run_session(session), 32);
    ASSERT_VALUES(assay_session_output(session, 1), 3, 10, 32);
    assert_verifies(session, 0);

    *trip_count = 1000;
    ASSERT_VALUES(run_session(session), 301);
    ASSERT_VALUES(assay_session_output(session, 1), 3, 10, 32, 99, 301);
    ASSERT_SHAPE(&assay_session_output(session, 1)->shape, "5x1");
    assert_verifies(session, 0);

    *trip_count = 0;
    ASSERT_VALUES(run_session(session), 1);
    ASSERT_SHAPE(&assay_session_output(session, 1)->shape, "0x1");
    assert_verifies(session, 4);
    assay_session_close(session);
    network_close(&network);
}

static void a_fault_in_a_loop_is_named_once(void **state) {
    (void)state;
    struct network network = loop_network();
    struct faulty_backend faulty;
    struct fault fault = {"product", .kind = FAULT_MOVED, .amount = 1e-3};
    assert_string_equal(blamed_on(&network, cpu_with_fault(&faulty, &fault)).text, "product");
    network_close(&network);
}

/* The squares of the input's non-zero elements. */
static void non_zero_ends_a_plan(void **state) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(4));
    x = add_binary(&network, "square", BINARY_MUL, x, x);
    struct value *indices = NODE(&network, "non_zero", &op_non_zero, NULL, x);
    network_output(&network, NODE(&network, "gather", &op_gather, NULL, x, indices));
    network_finish(&network, indices);

    assay_session *session = start(&network, state);
    set_input(session, 0, ASSAY_FLOAT32, SHAPE(4), (float[]){0, -2, 0, 3});
    assay_profile *profile = describe_plan(session);
    assert_true(!profile->complete && profile->step_count == 1);
    assay_profile_free(profile);
    ASSERT_VALUES(run_session(session), 4, 9);
    ASSERT_VALUES(assay_session_output(session, 1), 1, 3);
    assert_verifies(session, 0);
    set_input(session, 0, ASSAY_FLOAT32, SHAPE(4), (float[]){1, 2, 3, 0});
    ASSERT_VALUES(run_session(session), 1, 4, 9);
    set_input(session, 0, ASSAY_FLOAT32, SHAPE(4), (float[]){0, 0, 0, 0});
    ASSERT_SHAPE(&run_session(session)->shape, "1x0");
    assert_verifies(session, 0);
    assay_session_close(session);
    network_close(&network);
}

/* The sums of the rows of input0, once it has the shape |input1|. */
static void a_reshape_follows_the_data(void **state) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(6));
    struct value *shape = add_unary(&network, "abs", UNARY_ABS, network_input(&network, ASSAY_INT64, SHAPE(2)));
    x = NODE(&network, "reshape", &op_reshape, NULL, x, shape);
    network_finish(&network, NODE(&network, "sums", &op_reduce, NULL, x, INTEGERS(&network, 1)));

    assay_session *session = start(&network, state);
    int64_t dims[] = {2, -3};
    set_input(session, 0, ASSAY_FLOAT32, SHAPE(6), (float[]){1, 2, 3, 4, 5, 6});
    set_input(session, 1, ASSAY_INT64, SHAPE(2), dims);
    ASSERT_VALUES(run_session(session), 6, 15);
    assert_verifies(session, 0);
    dims[0] = 3;
    dims[1] = 2;
    ASSERT_VALUES(run_session(session), 3, 7, 11);
    assert_verifies(session, 0);
    dims[0] = 4;
    assert_int_not_equal(assay_session_run(session, &test_error), ASSAY_OK);
    ASSERT_CONTAINS(test_error.message, "node \"reshape\"");
    assay_session_close(session);
    network_close(&network);
}

/* x.reshape(x.shape[0], -1), as exporters write it. */
static void shape_arithmetic_needs_no_steps(void **state) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(ASSAY_OPEN, 2, 2));
    struct value *batch = NODE(&network, "shape", &op_shape, (&(struct shape_attrs){0, 1}), x);
    struct value *shape = NODE(&network, "concat", &op_concat, NULL, batch, INTEGERS(&network, -1));
    network_finish(&network, NODE(&network, "reshape", &op_reshape, NULL, x, shape));
    network.inputs[0] = network_data(&network, SHAPE(3, 2, 2));
    assay_session *session = start(&network, state);
    assert_string_equal(planned_nodes(session).text, "shape concat reshape");
    ASSERT_SHAPE(&run_session(session)->shape, "3x4");
    assert_verifies(session, 0);
    assay_session_close(session);
    network_close(&network);
}

/* Two variables that start as 10 and 0: (total, last) = (total + input0, total). Gives the old `last`. */
static void variables_carry_state_until_a_reset(void **state) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1));
    struct value *total = builder_variable(&network.builder, "total", FLOATS(&network, 10));
    struct value *last = builder_variable(&network.builder, "last", FLOATS(&network, 0));
    network_output(&network, last);
    builder_output(&network.builder, add_binary(&network, "sum", BINARY_ADD, total, x));
    builder_output(&network.builder, total);
    network_finish(&network, NULL);
    network.inputs[0].data = (float[]){2};

    assay_session *session = start(&network, state), *other = start(&network, state);
    ASSERT_OK(assay_session_prepare(session, &test_error));
    ASSERT_VALUES(run_session(session), 0);
    ASSERT_VALUES(run_session(session), 10);
    ASSERT_VALUES(run_session(other), 0);
    assert_verifies(session, 0); /* which counts as a run */
    ASSERT_VALUES(assay_session_output(session, 0), 12);
    ASSERT_VALUES(run_session(session), 14);
    assay_session_reset(session);
    ASSERT_VALUES(run_session(session), 0);
    ASSERT_VALUES(run_session(session), 10);
    assay_session_close(session);
    assay_session_close(other);
    network_close(&network);
}

static int on_kernels(void **state) {
    *state = (void *)(tests_are_on_device() ? device_backends()[0] : cpu_backend());
    return 0;
}

static int on_reference(void **state) {
    *state = (void *)&reference_backend;
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(if_takes_one_branch),
        cmocka_unit_test(loop_carries_and_stacks),
        cmocka_unit_test(non_zero_ends_a_plan),
        cmocka_unit_test(a_reshape_follows_the_data),
        cmocka_unit_test(shape_arithmetic_needs_no_steps),
        cmocka_unit_test(variables_carry_state_until_a_reset),
    };
    const struct CMUnitTest faults[] = {cmocka_unit_test(a_fault_in_a_loop_is_named_once)};
    return cmocka_run_group_tests_name("kernels", tests, on_kernels, NULL) +
           cmocka_run_group_tests_name("reference", tests, on_reference, NULL) +
           cmocka_run_group_tests(faults, NULL, NULL);
}
