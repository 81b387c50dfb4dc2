/* A pointwise convolution and the depthwise one that absorbs it. */
#include "backends/cpu/lower.h"
#include "support/layers.h"
#include "support/random_cases.h"
#include "support/sessions.h"

static struct value *activated(struct network *network, struct value *x) {
    struct unary_attrs attrs = random_activation(network);
    return NODE(network, NULL, &op_unary, &attrs, x);
}

static struct value *mobile_blocks(struct network *network) {
    struct random *random = &network->random;
    int64_t batch = ONE_OF(random, 1, 1, 2), inputs = ONE_OF(random, 1, 5, 16), height = ONE_OF(random, 3, 6, 9, 31);
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(batch, inputs, height, random_int(random, 4, 23)));
    struct conv_layer expansion = {.outputs = ONE_OF(random, 2, 8, 16, 23, 48, 70), .size = 1};
    expansion.has_bias = random_one_in(random, 2);
    x = activated(network, add_conv(network, NULL, x, expansion));

    struct conv_attrs attrs = {UNIT_WINDOW, .groups = (int32_t)expansion.outputs};
    struct window *window = &attrs.window;
    for (int i = 0; i < 2; i++) {
        window->size[i] = ONE_OF(random, 1, 2, 3, 3, 3, 5, 7);
        window->stride[i] = ONE_OF(random, 1, 1, 2, i ? 2 : 4);
        window->dilation[i] = ONE_OF(random, 1, 1, 1, 2);
        int32_t reach = (window->size[i] - 1) * window->dilation[i];
        window->pad_begin[i] = random_int(random, 0, reach);
        window->pad_end[i] = random_int(random, reach - window->pad_begin[i], reach);
    }
    struct value *filter = network_weights(network, SHAPE(expansion.outputs, 1, window->size[0], window->size[1]), 0.5);
    struct value *bias = random_one_in(random, 2) ? network_weights(network, SHAPE(expansion.outputs), 1) : NULL;
    return activated(network, NODE(network, NULL, &op_conv, &attrs, x, filter, bias));
}

enum { INPUTS = 16, CHANNELS = 96, SIDE = 14 };

static struct network block(void) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, INPUTS, SIDE, SIDE));
    x = add_conv(&network, "expand", x, (struct conv_layer){.outputs = CHANNELS, .size = 1, .has_bias = true});
    struct conv_layer depthwise = {.outputs = CHANNELS, .size = 3, .groups = CHANNELS, .has_bias = true};
    x = add_conv(&network, "depthwise", add_relu(&network, "relu", x), depthwise);
    network_finish(&network, add_conv(&network, "project", x, (struct conv_layer){.outputs = INPUTS, .size = 1}));
    return network;
}

static void the_expanded_tensor_takes_no_memory(void **state) {
    (void)state;
    struct network network = block();
    assay_session *session = open_session(&network, cpu_backend(), (assay_session_options){0});
    assert_verifies(session, 0);
    assert_true(session->executor.plans[0]->arena_bytes < sizeof(float) * 2 * CHANNELS * SIDE * SIDE);
    assay_session_close(session);
    network_close(&network);
}

static size_t spoilt_operand;

/* One number that only the fused kernel reads is off by a thousandth. */
static bool absorb_wrongly(struct lowering *lowering, const struct launch *first) {
    if (!cpu_backend()->absorb(lowering, first))
        return false;
    struct place *operand = &lowering->step->launches.items[0].operands[spoilt_operand];
    float *copy = arena_copy(lowering->arena, operand->address, operand->length);
    assert_non_null(copy);
    copy[1] += 1e-3f;
    *operand = place_of_table(copy, operand->length);
    return true;
}

static void a_fault_in_either_half_is_caught(void **state) {
    (void)state;
    static const size_t OPERANDS[] = {EXPANSION_WEIGHTS, EXPANSION_BIAS, GEMM_WEIGHTS, GEMM_BIAS};
    struct backend faulty = *cpu_backend();
    faulty.absorb = absorb_wrongly;
    for (size_t i = 0; i < COUNT_OF(OPERANDS); i++) {
        spoilt_operand = OPERANDS[i];
        struct network network = block();
        assert_string_equal(blamed_on(&network, &faulty).text, "depthwise");
        network_close(&network);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(mobile_blocks, .cases = 120, .is_continuous = true, .kernels = "conv_expand_depthwise conv_depthwise"),
        cmocka_unit_test(the_expanded_tensor_takes_no_memory),
        cmocka_unit_test(a_fault_in_either_half_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
