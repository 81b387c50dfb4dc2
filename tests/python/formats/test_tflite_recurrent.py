"""Seeded recurrent cells against LiteRT's reference kernels, and Circle's GRU against NumPy."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from assay import Session
from recurrent_cases import NONE, integers, like, lstm, reals, rnn, sample, svdf
from support import assert_agrees, assert_all_agree, refusal, run_model, verify_model
from tflite_models import REFERENCE, Operator, Subgraph, Tensor, circle_options, constant, run_litert, save

GRU = -5


def check_twice(folder, rng, cell):
    """Applies the cell to two inputs in turn, so that the second result shows the state that the first one left."""
    again = Operator(**{**vars(cell), "inputs": [like(cell.inputs[0]), *cell.inputs[1:]]})
    again.outputs = [like(cell.outputs[0])]
    graph = Subgraph([cell, again], outputs=[*cell.outputs, *again.outputs])
    model, inputs = save(folder, graph), [sample(rng, tensor) for tensor in graph.inputs]
    assert_all_agree(run_model(model, inputs), run_litert(model, inputs), 2e-5)
    assert verify_model(model, inputs)["verdict"] == "pass"


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("variant", range(16))
def test_lstm(tmp_path, variant, quantized):
    rng = np.random.default_rng([variant, quantized])
    check_twice(tmp_path, rng, lstm(rng, variant, quantized))


@pytest.mark.parametrize("variant", [0, 4])
def test_integer_lstm_saturates_where_litert_does(tmp_path, variant):
    rng = np.random.default_rng(5)
    cell = lstm(rng, variant, True)
    cell.intermediates[4].scale, cell.intermediates[4].zero_point = 0.002, 40
    check_twice(tmp_path, rng, cell)


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("variant", [0, 15])
def test_lstm_of_one_step(tmp_path, variant, quantized):
    rng = np.random.default_rng(variant)
    check_twice(tmp_path, rng, lstm(rng, variant, quantized, "LSTM"))


@pytest.mark.parametrize("code", ["UNIDIRECTIONAL_SEQUENCE_RNN", "RNN"])
@pytest.mark.parametrize("seed", range(4))
def test_rnn(tmp_path, seed, code):
    rng = np.random.default_rng(seed)
    check_twice(tmp_path, rng, rnn(rng, code))


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_svdf(tmp_path, seed, quantized):
    rng = np.random.default_rng(seed)
    check_twice(tmp_path, rng, svdf(rng, quantized))


@pytest.mark.parametrize("label", [np.int8, np.uint8])
def test_quantized_weights_of_a_float_cell_stand_for_their_values(tmp_path, label):
    rng = np.random.default_rng(0)
    cell = lstm(rng, 4, False)
    matrices = [*range(1, 9), 16]
    stored = {index: integers(rng, np.int8, 0.005, *cell.inputs[index].shape) for index in matrices}
    inputs = [sample(rng, cell.inputs[0])]
    for index, weights in stored.items():
        cell.inputs[index] = constant(weights.data * np.float32(weights.scale), np.float32)
    expected = run_litert(save(tmp_path, cell), inputs)
    for index, weights in stored.items():
        cell.inputs[index] = constant(weights.data.view(label), scale=weights.scale)
    model = save(tmp_path, cell)
    assert_all_agree(run_model(model, inputs), expected, 2e-5)
    assert_all_agree(run_litert(model, inputs), expected, 0.05)  # it rounds the activations to 8 bits too


@pytest.mark.parametrize(
    "make",
    [lambda rng: lstm(rng, 0, False), lambda rng: lstm(rng, 4, True), rnn, lambda rng: svdf(rng, True)],
    ids=["lstm", "int8 lstm", "rnn", "int8 svdf"],
)
def test_state_lasts_from_run_to_run_until_a_reset(tmp_path, make):
    rng = np.random.default_rng(1)
    cell = make(rng)
    model = save(tmp_path, cell)
    feeds = [None if index == 4 else sample(rng, cell.inputs[0]) for index in range(7)]
    interpreter = Interpreter(str(model), experimental_op_resolver_type=REFERENCE)
    interpreter.allocate_tensors()
    session = Session(model)
    assert session.stateful
    for x in feeds:
        if x is None:
            interpreter.reset_all_variables()
            session.reset()
            continue
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        assert_agrees(session.run(None, {session.get_inputs()[0].name: x})[0], expected, 2e-5)


@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize(("time_major", "says_so"), [(False, False), (True, True), (True, False)])
def test_gru(tmp_path, time_major, says_so, sequences):
    rng = np.random.default_rng(2)
    steps, batch, features, units = 4, 2, 3, 5
    parameters = [reals(rng, 3 * units, features), reals(rng, 3 * units), reals(rng, 3 * units, units)]
    parameters += [reals(rng, 3 * units), reals(rng, batch, units)]
    weights, bias, recurrent, recurrent_bias, hidden = (tensor.data.astype(np.float64) for tensor in parameters)
    x, history = rng.uniform(-1, 1, (steps, batch, features)).astype(np.float32), []
    for row in x:
        of_x, of_hidden = np.split(row @ weights.T + bias, 3, 1), np.split(hidden @ recurrent.T + recurrent_bias, 3, 1)
        update, reset = (1 / (1 + np.exp(-of_x[gate] - of_hidden[gate])) for gate in range(2))
        hidden = update * hidden + (1 - update) * np.tanh(of_x[2] + reset * of_hidden[2])
        history.append(hidden)
    expected = np.array(history if sequences else history[-1:], np.float32)
    if not time_major:
        x, expected = np.ascontiguousarray(x.swapaxes(0, 1)), expected.swapaxes(0, 1)
    table = circle_options(251, np.int8(NONE), np.int8(sequences), np.int8(says_so))
    model = save(tmp_path, Operator(GRU, [Tensor(x.shape), *parameters], [Tensor(expected.shape)], table), circle=True)
    assert_agrees(run_model(model, [x])[0], expected, 1e-5)
    assert verify_model(model, [x])["verdict"] == "pass"


@pytest.mark.parametrize(
    ("quantized", "index", "replacement", "message"),
    [
        (False, 2, None, "input 2 is missing"),
        (False, 1, None, "input 5 is given without"),
        (False, 3, constant(np.zeros((2, 99)), np.float32), "input 3 has shape"),
        (False, 13, constant(np.zeros(99), np.float32), "input 13 has shape"),
        (False, 19, Tensor([99, 1], is_variable=True), "the state has shape"),
        (True, 19, Tensor([1, 1], np.int16, 0.001, is_variable=True), "not a power of two"),
    ],
)
def test_a_malformed_lstm_is_refused(tmp_path, quantized, index, replacement, message):
    rng = np.random.default_rng(3)
    cell = lstm(rng, 0, quantized)
    cell.inputs[index] = replacement
    assert message in refusal(save(tmp_path, cell), [sample(rng, cell.inputs[0])])


def test_integer_peepholes_with_a_projection_to_another_size_are_refused(tmp_path):
    """LiteRT applies as many peephole weights as there are outputs, rather than cells."""
    rng = np.random.default_rng(3)
    cell = lstm(rng, 4, True)
    cell.inputs[9:12] = [integers(rng, np.int16, 2e-5, *cell.inputs[12].shape) for _ in range(3)]
    assert "has no peepholes" in refusal(save(tmp_path, cell), [sample(rng, cell.inputs[0])])
