/* A step on integers is held to the float nodes that it stands for: ties are excused, and nothing else is. */
#include "support/faults.h"
#include "support/sessions.h"

#include <string.h>

enum { CHANNELS = 8, WRONG_CHANNEL = 3 };

/* The result's step is 64 units of the sum, so one sum in 64 is a tie. */
static const float X_SCALE = 0.037F, WEIGHT_SCALE = 0.011F, SUM_SCALE = 0.037F * 0.011F, Y_SCALE = 0.037F * 0.011F * 64;
static const int64_t ZERO = 0;
static const struct quantization OF_X = {1, 0, &X_SCALE, &ZERO}, OF_WEIGHTS = {1, 0, &WEIGHT_SCALE, &ZERO},
                                 OF_BIAS = {1, 0, &SUM_SCALE, &ZERO}, OF_Y = {1, 0, &Y_SCALE, &ZERO};

static struct value *dequantized(struct network *network, const char *name, struct value *x,
                                 const struct quantization *quantization) {
    x->type.quantization = quantization;
    return NODE(network, name, &op_dequantize, &(struct cast_attrs){ASSAY_FLOAT32}, x);
}

static struct value *small_integers(struct network *network, assay_dtype dtype, assay_shape shape) {
    double values[CHANNELS * CHANNELS * 9];
    for (size_t i = 0; i < shape_count(&shape); i++)
        values[i] = (double)random_int(&network->random, -3, 3);
    return network_constant(network, dtype, shape, values);
}

static struct network quantized_convolution(void) {
    struct network network = network_start(1, NULL);
    struct value *x =
        dequantized(&network, "x", network_input(&network, ASSAY_INT8, SHAPE(1, CHANNELS, 20, 20)), &OF_X);
    struct value *filter = small_integers(&network, ASSAY_INT8, SHAPE(CHANNELS, CHANNELS, 3, 3));
    filter = dequantized(&network, "filter", filter, &OF_WEIGHTS);
    struct value *bias =
        dequantized(&network, "bias", small_integers(&network, ASSAY_INT32, SHAPE(CHANNELS)), &OF_BIAS);
    struct conv_attrs attrs = {.window = UNIT_WINDOW, .groups = 1};
    struct value *y = NODE(&network, "conv", &op_conv, &attrs, x, filter, bias);
    struct type result = {.dtype = ASSAY_INT8, .quantization = &OF_Y};
    struct node_spec spec = {.op = &op_quantize, .inputs = &y, .input_count = 1, .result = &result};
    network_finish(&network, network_node(&network, "y", &spec)->outputs[0]);
    return network;
}

/* Two units of the sum, which move one result in 32 by a single step. */
static void raise_bias(struct builder *builder, struct node *node, void *state) {
    (void)state;
    const struct value *bias = node->inputs[0];
    if (node->op != &op_dequantize || bias->type.dtype != ASSAY_INT32)
        return;
    void *data;
    node->inputs[0] = builder_new_constant(builder, &bias->type, &data);
    memcpy(data, bias->data, type_bytes(&bias->type));
    ((int32_t *)data)[WRONG_CHANNEL] += 2;
}

static void run_faulty_pass(struct builder *builder) {
    rewrite_graph(builder, raise_bias, NULL);
}

static void ties_raise_no_alarm(void **state) {
    (void)state;
    struct network network = quantized_convolution();
    assert_verifies_on_every_isa(&network);
    network_close(&network);
}

static void results_that_are_off_by_one_are_caught(void **state) {
    (void)state;
    struct network network = quantized_convolution();
    struct faulty_backend faulty;
    faulty_backend_start(&faulty, cpu_backend(), &(struct pass){"raise_bias", run_faulty_pass});
    assay_session *session = open_session(&network, &faulty.backend, (assay_session_options){0});
    assay_report *report = verify_session(session, NULL);
    assert_int_equal(report->fault_count, 1);
    assert_string_equal(blamed_nodes(report).text, "x filter bias conv y");
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_difference *difference = report->steps[i]->difference;
        if (difference->agrees)
            continue;
        assert_string_equal(report->steps[i]->step->kernel, "conv_direct_int8");
        assert_true(difference->max_error == 1);
        ASSERT_CONTAINS(difference->where, "in channel 3");
    }
    assay_report_free(report);
    assay_session_close(session);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ties_raise_no_alarm),
        cmocka_unit_test(results_that_are_off_by_one_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
