/* Float products on a device: the edges of every tile, split sums, attention and recurrent cells. */
#include "ops/attention.h"
#include "ops/recurrent.h"
#include "support/devices.h"
#include "support/faults.h"
#include "support/random_cases.h"
#include "support/sessions.h"

#include <stdlib.h>

static struct value *add_matmul(struct network *network, int64_t rows, int64_t columns, int64_t terms) {
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(rows, terms));
    struct value *weights = random_operand(network, SHAPE(terms, columns));
    return add_random_epilogue(
        network, NODE(network, NULL, &op_matmul, NULL, x, weights, random_operand(network, SHAPE(columns))));
}

/* A little below and above the sizes at which each tile is chosen. */
static struct value *tile_edges(struct network *network) {
    struct random *random = &network->random;
    int64_t rows = ONE_OF(random, 1, 4, 7, 32, 64, 128), columns = ONE_OF(random, 16, 32, 48, 64, 128);
    return add_matmul(network, rows + random_int(random, rows > 1 ? -1 : 0, 1), columns + random_int(random, -1, 1),
                      ONE_OF(random, 1, 15, 16, 17, 33));
}

/* Enough results for a large device to take its largest tile. */
static struct value *many_results(struct network *network) {
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(1, 2, 127, 127));
    struct conv_layer layer = {.outputs = 63, .size = ONE_OF(&network->random, 1, 3), .has_bias = true};
    return add_relu(network, NULL, add_conv(network, NULL, x, layer));
}

/* A GPU has a tile for few rows, and one for few columns. */
static struct value *thin_products(struct network *network) {
    struct random *random = &network->random;
    if (random_one_in(random, 3)) {
        struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(1, 3, 2, 2));
        return add_random_epilogue(network,
                                   add_conv(network, NULL, x, (struct conv_layer){.outputs = 2045, .size = 3}));
    }
    if (random_one_in(random, 2))
        return add_matmul(network, random_int(random, 1, 4), random_int(random, 2040, 2050), 19);
    return add_matmul(network, random_int(random, 1000, 1030), random_int(random, 13, 16), 19);
}

/* More than one slice of a grid holds. */
static struct value *many_matrices(struct network *network) {
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(65537, 1, 2));
    return NODE(network, NULL, &op_matmul, NULL, x, network_input(network, ASSAY_FLOAT32, SHAPE(65537, 2, 1)));
}

/* Terms of one sign, so that rounding errors add up most. A convolution's splits end within its taps. */
static struct value *split_sums(struct network *network) {
    struct random *random = &network->random;
    network->input_fill = ONE_OF(random, FILL_SIGNED, FILL_POSITIVE, FILL_ONES);
    network->weight_fill = ONE_OF(random, FILL_SIGNED, FILL_POSITIVE);
    if (random_one_in(random, 2))
        return add_matmul(network, random_int(random, 1, 9), random_int(random, 1, 20), ONE_OF(random, 3073, 20000));
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(1, 742, 3, 9));
    struct conv_layer layer = {.outputs = 6, .size = 3, .groups = random_int(random, 1, 2), .has_bias = true};
    return add_random_epilogue(network, add_conv(network, NULL, x, layer));
}

/* Lines long enough to have blocks of pixels that meet no padding. */
static struct value *depthwise_lines(struct network *network) {
    struct random *random = &network->random;
    int32_t channels = ONE_OF(random, 3, 16, 35);
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(2, channels, 4, random_int(random, 8, 27)));
    struct conv_layer layer = {.outputs = (int64_t)channels * ONE_OF(random, 1, 1, 3),
                               .size = ONE_OF(random, 3, 5),
                               .stride = random_int(random, 1, 2),
                               .groups = channels};
    return add_random_epilogue(network, add_conv(network, NULL, x, layer));
}

static struct value *winograd_tiles(struct network *network) {
    struct random *random = &network->random;
    network->input_fill = ONE_OF(random, FILL_SIGNED, FILL_POSITIVE, FILL_ONES);
    network->weight_fill = ONE_OF(random, FILL_SIGNED, FILL_POSITIVE);
    struct conv_attrs attrs = {square_window(3, 1), .groups = 1};
    attrs.window.pad_begin[0] = random_int(random, 0, 2);
    attrs.window.pad_end[1] = random_int(random, 0, 2);
    int64_t inputs = ONE_OF(random, 48, 64), outputs = ONE_OF(random, 48, 80), height = random_int(random, 6, 9);
    struct value *x = network_input(network, ASSAY_FLOAT32, SHAPE(2, inputs, height, random_int(random, 30, 34)));
    struct value *filter = network_weights(network, SHAPE(outputs, inputs, 3, 3), 1);
    return add_random_epilogue(
        network, NODE(network, NULL, &op_conv, &attrs, x, filter, random_operand(network, SHAPE(outputs))));
}

static struct value *add_attention(struct network *network, int64_t queries, int64_t keys, int64_t depth) {
    struct random *random = &network->random;
    struct value *query = heads_input(network, queries, depth), *key = heads_input(network, keys, depth);
    struct value *value = heads_input(network, keys, random_extent(network, 40));
    struct value *x = NODE(network, NULL, &op_matmul, &(struct matmul_attrs){.transpose_weights = true}, query, key);
    x = add_binary(network, NULL, BINARY_MUL, x, FLOATS(network, 0.7));
    if (random_one_in(random, 2)) {
        struct value *shown = network_input(network, ASSAY_BOOL, SHAPE(queries, keys));
        x = NODE(network, NULL, &op_select, NULL, shown, x, FLOATS(network, -1e4));
    }
    if (random_one_in(random, 2))
        x = add_binary(network, NULL, BINARY_ADD, x, random_operand(network, SHAPE(HEADS, 1, keys)));
    x = NODE(network, NULL, &op_softmax, &(struct softmax_attrs){.axis = -1}, x);
    return NODE(network, "mixed", &op_matmul, NULL, x, value);
}

static struct value *attention(struct network *network) {
    int64_t queries = random_extent(network, 20), keys = ONE_OF(&network->random, 2, 15, 16, 33, 129, 300);
    return add_attention(network, queries, keys, random_extent(network, 40));
}

static struct value *cell_weights(struct network *network, assay_shape shape) {
    return network_weights(network, shape, 0.3);
}

static void give_lstm_inputs(struct network *network, struct value **inputs, int64_t units, int64_t features) {
    bool has_peepholes = random_one_in(&network->random, 2);
    for (size_t gate = random_one_in(&network->random, 3) ? GATE_FORGET : GATE_INPUT; gate < GATE_COUNT; gate++) {
        inputs[LSTM_WEIGHTS + gate] = cell_weights(network, SHAPE(units, features));
        inputs[LSTM_RECURRENT + gate] = cell_weights(network, SHAPE(units, units));
        inputs[LSTM_BIASES + gate] = random_operand(network, SHAPE(units));
        if (has_peepholes && gate < GATE_OUTPUT)
            inputs[LSTM_PEEPHOLES + gate] = cell_weights(network, SHAPE(units));
    }
}

static struct value *cells(struct network *network) {
    struct random *random = &network->random;
    int64_t batch = random_int(random, 1, 3), steps = random_int(random, 1, 6);
    int64_t units = random_extent(network, 35), features = random_extent(network, 20);
    struct lstm_attrs attrs = {.cell = {.gate = CELL_SIGMOID, .candidate = CELL_TANH}, .output = CELL_TANH};
    attrs.cell.time_major = random_one_in(random, 2);
    attrs.cell.reversed = random_one_in(random, 2);
    attrs.cell.resets_first = random_one_in(random, 2);
    attrs.cell.gate_clip = random_one_in(random, 3) ? 0.5F : 0;
    attrs.cell_clip = random_one_in(random, 3) ? 0.5F : 0;
    if (random_one_in(random, 3))
        attrs.cell.candidate = (struct cell_function){{ONE_OF(random, UNARY_IDENTITY, UNARY_TANH), 0.5F, 0.25F}, true};
    assay_shape sequence = attrs.cell.time_major ? SHAPE(steps, batch, features) : SHAPE(batch, steps, features);
    struct value *inputs[LSTM_INPUT_COUNT] = {network_input(network, ASSAY_FLOAT32, sequence)};
    struct value *hidden = random_operand(network, SHAPE(batch, units));
    const struct op *op = (const struct op *[]){&op_rnn, &op_gru, &op_lstm}[random_int(random, 0, 2)];
    if (op == &op_rnn) {
        inputs[RNN_WEIGHTS] = cell_weights(network, SHAPE(units, features));
        inputs[RNN_RECURRENT] = cell_weights(network, SHAPE(units, units));
        inputs[RNN_BIAS] = cell_weights(network, SHAPE(units));
        inputs[RNN_HIDDEN] = hidden;
    } else if (op == &op_gru) {
        inputs[GRU_WEIGHTS] = cell_weights(network, SHAPE(GRU_GATE_COUNT * units, features));
        inputs[GRU_RECURRENT] = cell_weights(network, SHAPE(GRU_GATE_COUNT * units, units));
        inputs[GRU_RECURRENT_BIAS] = cell_weights(network, SHAPE(GRU_GATE_COUNT * units));
        inputs[GRU_HIDDEN] = hidden;
    } else {
        give_lstm_inputs(network, inputs, units, features);
        inputs[LSTM_HIDDEN] = hidden;
        inputs[LSTM_CELL] = random_operand(network, SHAPE(batch, units));
    }
    if (random_one_in(random, 2))
        inputs[op->max_inputs - 1] =
            network_vector(network, ASSAY_INT32, (double[]){1, (double)steps, 0}, (size_t)batch);
    return network_apply(network, NULL, op, &attrs, inputs, op->max_inputs);
}

/* More scores than are kept at a time, in an odd number of queries. The CPU's kernel is quicker than the reference. */
static void attention_takes_queries_in_blocks(void **state) {
    (void)state;
    if (getenv("ASSAY_TEST_CASES")) /* as under a simulator, which would take hours */
        skip();
    struct network network = network_start(1, NULL);
    network_finish(&network, add_attention(&network, 2899, 2900, 2));
    assay_session *ours = open_session(&network, device_backends()[0], (assay_session_options){0});
    assay_session *theirs = open_cpu_session(&network);
    run_session(ours);
    run_session(theirs);
    assay_report *report;
    ASSERT_OK(
        assay_compare(assay_session_output(ours, 0), assay_session_output(theirs, 0), NULL, &report, &test_error));
    assert_int_equal(report->fault_count, 0);
    assay_report_free(report);
    assay_session_close(ours);
    assay_session_close(theirs);
    network_close(&network);
}

static bool lower_without_last_key(struct lowering *lowering) {
    assert_ptr_equal(lowering->node->op, &op_attention);
    struct attention_attrs attrs = *(const struct attention_attrs *)lowering->node->attrs;
    attrs.keys--;
    return lower_with_attrs(lowering, device_backends()[0], &attrs);
}

static void a_dropped_key_is_caught(void **state) {
    (void)state;
    struct backend faulty = *device_backends()[0];
    faulty.lower = lower_without_last_key;
    struct network network = network_start(1, NULL);
    network_finish(&network, add_attention(&network, 4, 129, 8));
    assert_string_equal(blamed_on(&network, device_backends()[0]).text, "");
    assert_string_not_equal(blamed_on(&network, &faulty).text, "");
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_FAMILY(tile_edges, .cases = 60, .kernels = "matmul"),
        DEVICE_FAMILY(many_results, .cases = 2, .kernels = ""),
        DEVICE_FAMILY(many_matrices, .cases = 1, .kernels = "matmul"),
        DEVICE_FAMILY(thin_products, .cases = 8, .kernels = "matmul"),
        DEVICE_FAMILY(split_sums, .cases = 10, .kernels = "matmul conv_direct"),
        DEVICE_FAMILY(depthwise_lines, .cases = 16, .kernels = "conv_depthwise"),
        DEVICE_FAMILY(winograd_tiles, .cases = 4, .kernels = "conv_winograd_4x4"),
        DEVICE_FAMILY(attention, .cases = 20, .kernels = "attention"),
        DEVICE_FAMILY(cells, .cases = 30, .kernels = "rnn gru lstm"),
        cmocka_unit_test(attention_takes_queries_in_blocks),
        cmocka_unit_test(a_dropped_key_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
