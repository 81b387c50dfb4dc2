"""Seeded TFLite cells with random sizes and options, in float and in integers."""

import numpy as np

from tflite_models import Operator, Tensor, constant, options

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


def reals(rng, *shape):
    return constant(rng.uniform(-0.7, 0.7, shape), np.float32)


def integers(rng, dtype, scale, *shape, most=None):
    most = most or np.iinfo(dtype).max
    return constant(rng.integers(-most, most + 1, shape), dtype, scale=scale * rng.uniform(0.5, 1.5))


def sample(rng, tensor):
    if np.dtype(tensor.dtype).kind == "f":
        return rng.uniform(-1, 1, tensor.shape).astype(tensor.dtype)
    return rng.integers(-128, 128, tensor.shape).astype(tensor.dtype)


def like(tensor, shape=None, **details):
    return Tensor(shape or tensor.shape, tensor.dtype, tensor.scale, tensor.zero_point, **details)


def lstm(rng, variant, quantized, code="UNIDIRECTIONAL_SEQUENCE_LSTM"):
    coupled, peepholes, projects, normalizes = (bool(variant >> bit & 1) for bit in range(4))
    batch, steps, features, cells = (int(n) for n in rng.integers([1, 1, 1, 5], [4, 6, 20, 24]))
    width = int(rng.integers(1, 12)) if projects and not (quantized and peepholes) else cells
    fields = {"cellClip": rng.choice([0, 0.6, 10]), "projClip": rng.choice([0, 0.4])}
    fields["fusedActivationFunction"] = TANH if quantized else int(rng.choice([TANH, TANH, RELU, RELU6]))
    if code == "LSTM":
        leading, table = [batch], options("LSTMOptions", **fields)
    else:
        table = options("UnidirectionalSequenceLSTMOptions", timeMajor=bool(rng.integers(2)), **fields)
        leading = [steps, batch] if table.timeMajor else [batch, steps]

    def parameter(dtype, scale, *shape, most=None):
        return integers(rng, dtype, scale, *shape, most=most) if quantized else reals(rng, *shape)

    def activations(scale, *shape):
        if not quantized:
            return Tensor(shape)
        return Tensor(shape, np.int8, scale * rng.uniform(0.8, 1.2), int(rng.integers(-20, 20)))

    def gates(count, present, *arguments, **details):
        return [parameter(*arguments, **details) if present and (i or not coupled) else None for i in range(count)]

    y = activations(0.008, *leading, width)
    cell = Tensor([batch, cells], is_variable=True)
    intermediates = []
    if quantized:
        cell.dtype, cell.scale = np.int16, 2.0 ** int(rng.integers(-15, -8))
        intermediates = [Tensor([0], np.int16, rng.uniform(2e-4, 6e-4)) for _ in range(4)]
        intermediates.append(activations(0.008, 0) if projects else like(y, [0]))
    inputs = [
        activations(0.02, *leading, features),
        *gates(4, True, np.int8, 0.008, cells, features),
        *gates(4, True, np.int8, 0.008, cells, width),
        *gates(3, peepholes, np.int16, 2e-5, cells),
        *gates(4, True, np.int32, 1e-4, cells, most=8000),
        parameter(np.int8, 0.004, width, cells) if projects else None,
        parameter(np.int32, 1e-4, width, most=4000) if projects and rng.integers(2) else None,
        like(y, [batch, width], is_variable=True),
        cell,
        *(gates(4, True, np.int16, 4e-5, cells) if normalizes else []),
    ]
    return Operator(code, inputs, [y], table, intermediates=intermediates)


def rnn(rng, code="UNIDIRECTIONAL_SEQUENCE_RNN"):
    batch, steps, features, units = (int(n) for n in rng.integers(1, 8, 4))
    activation = int(rng.integers(5))
    if code == "RNN":
        leading, table = [batch], options("RNNOptions", fusedActivationFunction=activation)
    else:
        table = options("SequenceRNNOptions", timeMajor=bool(rng.integers(2)), fusedActivationFunction=activation)
        leading = [steps, batch] if table.timeMajor else [batch, steps]
    weights = [reals(rng, units, features), reals(rng, units, units), reals(rng, units)]
    inputs = [Tensor([*leading, features]), *weights, Tensor([batch, units], is_variable=True)]
    return Operator(code, inputs, [Tensor([*leading, units])], table)


def svdf(rng, quantized):
    batch, features, units, rank, memory = (int(n) for n in rng.integers([1, 1, 4, 1, 1], [4, 20, 20, 4, 5]))
    filters = units * rank
    x, y = Tensor([batch, features]), Tensor([batch, units])
    state = Tensor([batch, filters * memory], is_variable=True)
    weights = [reals(rng, filters, features), reals(rng, filters, memory), reals(rng, units)]
    if quantized:
        x, y = Tensor(x.shape, np.int8, 0.02, 11), Tensor(y.shape, np.int8, 0.04, -7)
        state.dtype, state.scale = np.int16, 3e-4
        weights = [
            integers(rng, np.int8, 0.008, filters, features),
            integers(rng, np.int16, 1e-4, filters, memory, most=4000),
            integers(rng, np.int32, 3e-8, units, most=10**7),
        ]
    if rng.integers(2):
        weights[2] = None
    table = options("SVDFOptions", rank=rank, fusedActivationFunction=RELU if quantized else int(rng.integers(5)))
    return Operator("SVDF", [x, *weights, state], [y], table)
