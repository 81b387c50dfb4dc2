/* What finite differences cannot tell: kinks, refusals, and the size of the gradient's graph. */
#include "ops/gradients.h"
#include "support/gradient_cases.h"
#include "support/sessions.h"
#include "train/differentiate.h"

#include <string.h>

static void start(struct gradient_case *test) {
    *test = (struct gradient_case){.network = network_start(0, NULL), .dtype = ASSAY_FLOAT32};
    test->random = &test->network.random;
}

static struct value *variable_of(struct gradient_case *test, const float *values, size_t count) {
    struct value *variable = add_variable(test, SHAPE((int64_t)count), 0, 0);
    memcpy(test->network.inputs[test->variable_count - 1].data, values, count * sizeof *values);
    return variable;
}

/* The outputs are the gradients of the result's sum. */
static void finish(struct gradient_case *test, struct value *result) {
    test->network.input_fill = FILL_ONES;
    add_gradients(test, result, network_input(&test->network, ASSAY_FLOAT32, result->type.shape));
    network_finish(&test->network, NULL);
}

enum { POINTS = 4 };

static void check_gradient(struct gradient_case *test, struct value *result, const double expected[POINTS]) {
    finish(test, result);
    const struct backend *backends[] = {&reference_backend, cpu_backend()};
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        assay_session *session = open_session(&test->network, backends[i], (assay_session_options){0});
        check_values(__FILE__, __LINE__, run_session(session), expected, POINTS);
        assay_session_close(session);
    }
    network_close(&test->network);
}

/* The expected values in these three tests are PyTorch's. */
static void kinks_of_functions(void **state) {
    (void)state;
    static const struct {
        struct unary_attrs attrs;
        double expected[POINTS];
    } CASES[] = {
        {{UNARY_CLIP, 0, INFINITY}, {0, 0, 1, 1}},
        {{UNARY_CLIP, 0, 6}, {0, 0, 1, 0}},
        {{UNARY_LEAKY_RELU, 0.25F, 0}, {0.25, 0.25, 1, 1}},
        {{UNARY_HARD_SWISH, 1 / 6.0F, 0.5F}, {0, 0.5, 1, 1}},
        {{UNARY_THRESHOLDED_RELU, 3, 0}, {0, 0, 0, 1}},
        {{UNARY_ABS, 0, 0}, {-1, 0, 1, 1}},
        {{UNARY_FLOOR, 0, 0}, {0, 0, 0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct gradient_case test;
        start(&test);
        struct value *x = variable_of(&test, COUNTED(float, -3, 0, 3, 6));
        check_gradient(&test, NODE(&test.network, NULL, &op_unary, &CASES[i].attrs, x), CASES[i].expected);
    }
}

static void kinks_of_pairs(void **state) {
    (void)state;
    static const struct {
        enum binary_kind kind;
        double expected[POINTS];
    } CASES[] = {
        {BINARY_MAX, {0, 0.5, 0, 0.5}},
        {BINARY_MIN, {1, 0.5, 1, 0.5}},
        {BINARY_PRELU, {2, 0, 2, 1}},
        {BINARY_POW, {-2, 0, 0, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct gradient_case test;
        start(&test);
        struct value *x = variable_of(&test, COUNTED(float, -1, 0, 0, 1)), *other = FLOATS(&test.network, 2, 0, 2, 1);
        check_gradient(&test, add_binary(&test.network, NULL, CASES[i].kind, x, other), CASES[i].expected);
    }
}

static void kinks_of_reductions(void **state) {
    (void)state;
    static const struct {
        enum reduce_kind kind;
        float x[POINTS];
        double expected[POINTS];
    } CASES[] = {
        {REDUCE_MAX, {2, 1, 2, 0}, {0.5, 0, 0.5, 0}},
        {REDUCE_PRODUCT, {2, 0, 3, 4}, {0, 24, 0, 0}},
        {REDUCE_PRODUCT, {2, 0, 0, 4}, {0, 0, 0, 0}},
        {REDUCE_L2, {0, 0, 0, 0}, {0, 0, 0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct gradient_case test;
        start(&test);
        struct value *x = variable_of(&test, CASES[i].x, POINTS);
        struct reduce_attrs attrs = {.kind = CASES[i].kind};
        check_gradient(&test, NODE(&test.network, NULL, &op_reduce, &attrs, x), CASES[i].expected);
    }
}

static void an_unused_variable_gets_zeros(void **state) {
    (void)state;
    struct gradient_case test;
    start(&test);
    add_variable(&test, SHAPE(POINTS), -1, 1);
    check_gradient(&test, add_relu(&test.network, NULL, add_variable(&test, SHAPE(2), -1, 1)), (double[POINTS]){0});
}

static struct value *add_lp_pool(struct network *network, struct value *x) {
    return NODE(network, "awkward", &op_pool, (&(struct pool_attrs){POOL_LP, square_window(1, 1), .power = 2}), x);
}

static void a_node_without_a_gradient_is_named(void **state) {
    (void)state;
    struct gradient_case test;
    start(&test);
    struct value *x = add_variable(&test, SHAPE(1, 1, 2, 2), -1, 1), *gradient;
    struct value *y = add_lp_pool(&test.network, x);
    differentiate(
        &test.network.builder,
        &(struct differentiation){.result = y, .seed = y, .variables = &x, .gradients = &gradient, .count = 1});
    ASSERT_FAILS(test.network.builder.status, ASSAY_UNSUPPORTED,
                 "\"awkward\" (pool): it cannot be trained through, as Lp pooling has no gradient");
    network_close(&test.network);
}

static void nothing_before_the_variables_is_differentiated(void **state) {
    (void)state;
    struct gradient_case test;
    start(&test);
    struct value *filter = add_variable(&test, SHAPE(4, 2, 3, 3), -1, 1);
    struct value *x = add_lp_pool(&test.network, network_input(&test.network, ASSAY_FLOAT32, SHAPE(1, 2, 5, 5)));
    struct conv_attrs attrs = {square_window(3, 1), .groups = 1};
    finish(&test, add_relu(&test.network, "relu", NODE(&test.network, "conv", &op_conv, &attrs, x, filter)));
    const struct op *const expected[] = {&op_pool,    &op_conv, &op_unary, &op_clip_gradient, &op_filter_gradient,
                                         &op_identity};
    const struct node_list *nodes = &test.network.builder.graph->nodes;
    assert_int_equal(nodes->count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_ptr_equal(nodes->items[i]->op, expected[i]);

    assay_session *session = open_cpu_session(&test.network);
    ASSERT_CONTAINS(planned_nodes(session).text, "conv relu");
    assay_session_close(session);
    network_close(&test.network);
}

/* It has 2^DEPTH paths. */
static void a_deep_graph_takes_linear_work(void **state) {
    (void)state;
    enum { DEPTH = 20000 };
    struct gradient_case test;
    start(&test);
    struct value *x = add_variable(&test, SCALAR, -1, 1);
    for (int i = 0; i < DEPTH; i++)
        x = add_binary(&test.network, NULL, BINARY_ADD, x, x);
    finish(&test, x);
    assert_int_equal(test.network.builder.graph->nodes.count, 2 * DEPTH + 1);
    network_close(&test.network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinks_of_functions),
        cmocka_unit_test(kinks_of_pairs),
        cmocka_unit_test(kinks_of_reductions),
        cmocka_unit_test(an_unused_variable_gets_zeros),
        cmocka_unit_test(a_node_without_a_gradient_is_named),
        cmocka_unit_test(nothing_before_the_variables_is_differentiated),
        cmocka_unit_test(a_deep_graph_takes_linear_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
