/* Steps that save moving data are as well watched as any: each planted fault is laid at the right door. */
#include "support/faults.h"
#include "support/layers.h"
#include "support/sessions.h"

#include <string.h>

static struct value *join(struct network *network, const char *name, struct value *const *pieces, size_t count) {
    return network_apply(network, name, &op_concat, &(struct axis_attrs){1}, pieces, count);
}

/* Two growing concatenations, a transition that halves the picture, and a transposed convolution that doubles it. */
static struct network dense_network(void) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 3, 8, 8)), *pieces[3];
    pieces[0] = add_conv(&network, "first", x, (struct conv_layer){.outputs = 12, .size = 1});
    pieces[1] = add_conv(&network, "second", pieces[0], (struct conv_layer){.outputs = 8, .size = 1});
    x = add_relu(&network, "relu", add_batch_norm(&network, "norm", join(&network, "inner", pieces, 2)));
    pieces[2] = add_conv(&network, "third", x, (struct conv_layer){.outputs = 9, .size = 1});
    x = add_conv(&network, "mix", join(&network, "outer", pieces, 3), (struct conv_layer){.outputs = 10, .size = 1});
    struct window halving = UNIT_WINDOW;
    halving.size[0] = halving.size[1] = halving.stride[0] = halving.stride[1] = 2;
    x = add_pool(&network, "pool", POOL_AVERAGE, x, halving);
    struct conv_attrs doubling = {square_window(4, 2), .groups = 1};
    network_finish(&network, NODE(&network, "up", &op_conv_transpose, &doubling, x,
                                  network_weights(&network, SHAPE(10, 5, 4, 4), 1)));
    return network;
}

static struct text blame(const struct backend *backend) {
    struct network network = dense_network();
    struct text blamed = blamed_on(&network, backend);
    network_close(&network);
    return blamed;
}

static void concatenations_copy_nothing(void **state) {
    (void)state;
    struct network network = dense_network();
    assay_session *session = open_session(&network, cpu_backend(), (assay_session_options){0});
    assert_verifies(session, 0);
    const struct plan *plan = session->executor.plans[0];
    size_t joins = 0;
    for (const struct step *step = plan->steps; step < plan->steps + plan->graph->nodes.count; step++)
        joins += step->node->op == &op_concat && step->kind == STEP_KERNELS && step->launches.count == 0;
    assert_int_equal(joins, 2);
    assay_session_close(session);
    network_close(&network);
}

static void write_before_result(const void *params, void *const *operands, size_t task, void *scratch) {
    (void)params, (void)task, (void)scratch;
    ((float *)operands[0])[-1] += 1e-3f;
}

static bool lower_with_overrun(struct lowering *lowering) {
    bool lowered = cpu_backend()->lower(lowering);
    struct place result = lowering_output(lowering, 0);
    if (result.offset > 0 && strcmp(lowering->node->source->info.name, "third") == 0)
        lowering_launch(lowering, (struct launch){write_before_result, "", 1, .tasks = 1, .operands = {result}});
    return lowered;
}

static void a_write_into_the_neighbouring_piece_is_caught(void **state) {
    (void)state;
    struct backend faulty = *cpu_backend();
    faulty.lower = lower_with_overrun;
    assert_string_equal(blame(&faulty).text, "outer");
}

static void faults_in_fused_steps_are_caught(void **state) {
    (void)state;
    struct {
        struct fault fault;
        const char *nodes;
    } cases[] = {
        {{"second", .kind = FAULT_DROPPED_WEIGHT, .at = {0, 3, 2, 3}, .other = 4}, "second"},
        {{"relu", .kind = FAULT_NO_ACTIVATION, .at = {ALL, ALL, ALL, ALL}}, "norm relu"},
        {{"pool", .kind = FAULT_MOVED, .at = {0, 9, 3, 3}, .amount = 1e-4}, "mix pool"},
        {{"up", .kind = FAULT_MOVED, .at = {0, 4, 0, 1}, .amount = 1e-4}, "up"},
        {{"up", .kind = FAULT_SHIFTED_PADDING, .at = {0, ALL, 0, 0}}, "up"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct faulty_backend faulty;
        assert_string_equal(blame(cpu_with_fault(&faulty, &cases[i].fault)).text, cases[i].nodes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concatenations_copy_nothing),
        cmocka_unit_test(a_write_into_the_neighbouring_piece_is_caught),
        cmocka_unit_test(faults_in_fused_steps_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
