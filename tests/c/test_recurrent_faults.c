/* The bound of a recurrent cell stays tight along a sequence: a small error in its last step is caught. */
#include "ops/recurrent.h"
#include "support/cross_packing.h"
#include "support/faults.h"
#include "support/sessions.h"

enum { STEPS = 200, FEATURES = 8, UNITS = 32 };

/* A row of recurrent weights has magnitudes that add up to about 5, by which a worst case would grow at each step. */
static struct value *weights(struct network *network, int64_t rows, int64_t columns) {
    return network_weights(network, SHAPE(rows, columns), 0.3);
}

static struct network cell_network(const struct op *op, enum fill input_fill, enum fill weight_fill) {
    struct network network = network_start(1, NULL);
    network.input_fill = input_fill;
    network.weight_fill = weight_fill;
    struct value *inputs[LSTM_INPUT_COUNT] = {network_input(&network, ASSAY_FLOAT32, SHAPE(1, STEPS, FEATURES))};
    if (op == &op_rnn) {
        inputs[RNN_WEIGHTS] = weights(&network, UNITS, FEATURES);
        inputs[RNN_RECURRENT] = weights(&network, UNITS, UNITS);
        inputs[RNN_BIAS] = network_weights(&network, SHAPE(UNITS), 0.3);
        inputs[RNN_HIDDEN] = weights(&network, 1, UNITS);
    } else if (op == &op_gru) {
        inputs[GRU_WEIGHTS] = weights(&network, (int64_t)GRU_GATE_COUNT * UNITS, FEATURES);
        inputs[GRU_RECURRENT] = weights(&network, (int64_t)GRU_GATE_COUNT * UNITS, UNITS);
        inputs[GRU_HIDDEN] = weights(&network, 1, UNITS);
    } else {
        for (size_t gate = 0; gate < GATE_COUNT; gate++) {
            inputs[LSTM_WEIGHTS + gate] = weights(&network, UNITS, FEATURES);
            inputs[LSTM_RECURRENT + gate] = weights(&network, UNITS, UNITS);
            inputs[LSTM_BIASES + gate] = network_weights(&network, SHAPE(UNITS), 0.3);
        }
        inputs[LSTM_HIDDEN] = weights(&network, 1, UNITS);
        inputs[LSTM_CELL] = weights(&network, 1, UNITS);
    }
    struct lstm_attrs attrs = {.cell = {.gate = CELL_SIGMOID, .candidate = CELL_TANH}, .output = CELL_TANH};
    network_finish(&network, network_apply(&network, "cell", op, &attrs, inputs, op->max_inputs));
    return network;
}

static const struct op *const CELLS[] = {&op_rnn, &op_gru, &op_lstm};

static void healthy_runs_pass(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(CELLS); i++)
        for (int fills = 0; fills < FILL_COUNT * FILL_COUNT; fills++) {
            struct network network =
                cell_network(CELLS[i], (enum fill)(fills / FILL_COUNT), (enum fill)(fills % FILL_COUNT));
            assay_session *session = open_cpu_session(&network);
            assert_verifies(session, 0);
            assay_session_close(session);
            network_close(&network);
        }
}

static void a_fault_in_the_last_step_is_caught(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(CELLS); i++) {
        struct network network = cell_network(CELLS[i], FILL_SIGNED, FILL_SIGNED);
        struct fault fault = {"cell", .kind = FAULT_MOVED, .at = {0, STEPS - 1, 7}, .amount = 1e-3};
        struct faulty_backend faulty;
        assert_string_equal(blamed_on(&network, cpu_with_fault(&faulty, &fault)).text, "cell");
        assert_true(fault.planted);
        network_close(&network);
    }
}

static void gates_are_packed_alike_from_another_machine(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(CELLS); i++) {
        struct network network = cell_network(CELLS[i], FILL_SIGNED, FILL_SIGNED);
        for (const struct backend *const *backend = cpu_backends(); *backend; backend++)
            assert_true(packs_alike_across(&network, *backend));
        network_close(&network);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_runs_pass),
        cmocka_unit_test(a_fault_in_the_last_step_is_caught),
        cmocka_unit_test(gates_are_packed_alike_from_another_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
