"""ONNX's RNN, GRU and LSTM, against ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper

from assay import Error, Session
from onnx_support import check, check_against_onnx_runtime, draw, floats, onnx_runtime, pick, single_node
from support import assert_all_agree, load_numbered, run_model

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
X, W, R, B, LENGTHS, HIDDEN, CELL, PEEPHOLES = range(8)

each_cell = pytest.mark.parametrize("op_type", GATES)


def make_operands(
    rng: np.random.Generator, op_type: str, steps: int, batch: int, features: int, units: int, directions: int = 1
) -> list[Any]:
    rows = GATES[op_type] * units
    operands = [
        floats(rng, steps, batch, features),
        floats(rng, directions, rows, features) / features**0.5,
        floats(rng, directions, rows, units) / units**0.5,
        floats(rng, directions, 2 * rows) / 2,
        rng.integers(0, steps + 1, batch).astype(np.int32),
        floats(rng, directions, batch, units),
        floats(rng, directions, batch, units),
        floats(rng, directions, 3 * units) / 2,
    ]
    return operands if op_type == "LSTM" else operands[:CELL]


def layer(op_type: str, operands: list[Any], **options: Any) -> tuple[onnx.ModelProto, Any]:
    count = 3 if op_type == "LSTM" else 2
    return single_node(op_type, operands, output_count=count, hidden_size=operands[R].shape[-1], **options)


@each_cell
@pytest.mark.parametrize("seed", range(24))
def test_random_layers(op_type: str, seed: int) -> None:
    rng = np.random.default_rng(seed)
    direction = pick(rng, "forward", "reverse", "bidirectional")
    sizes = [*draw(rng, 1, 8, 3), pick(rng, 1, 5, 16, 67)]
    operands = make_operands(rng, op_type, *sizes, directions=1 + (direction == "bidirectional"))
    operands[B:] = [pick(rng, operand, None) for operand in operands[B:]]
    options = {"direction": direction, "clip": pick(rng, None, 0.7), "opset": pick(rng, 7, 14, 22)}
    if op_type != "RNN":
        options["linear_before_reset" if op_type == "GRU" else "input_forget"] = pick(rng, 0, 1)
    fed = pick(rng, (X,), (X, LENGTHS, HIDDEN, CELL), range(8))
    check_against_onnx_runtime(*layer(op_type, operands, fed=fed, is_open=pick(rng, False, True), **options))


@pytest.mark.parametrize(
    ("op_type", "activations", "alphas", "betas"),
    [
        ("RNN", ["Relu", "Softsign"], None, None),
        ("RNN", ["Affine", "ScaledTanh"], [0.5, 1.5], [0.1, 0.7]),
        ("RNN", ["ThresholdedRelu", "Softplus"], [0.3], None),
        ("GRU", ["HardSigmoid", "Elu", "Sigmoid", "LeakyRelu"], [0.3, 0.8, 0.2], [0.4]),
        ("LSTM", ["HardSigmoid", "Tanh", "Relu", "Sigmoid", "Softsign", "ScaledTanh"], [0.2, 2.0], [0.5, 0.5]),
    ],
)
def test_activations(op_type: str, activations: list[str], alphas: Any, betas: Any) -> None:
    operands = make_operands(np.random.default_rng(0), op_type, 4, 3, 5, 6, directions=2)
    options = {"activations": activations, "activation_alpha": alphas, "activation_beta": betas}
    check_against_onnx_runtime(*layer(op_type, operands, direction="bidirectional", **options))


@each_cell
@pytest.mark.parametrize("has_state", [False, True])
def test_batch_major_layout(op_type: str, has_state: bool) -> None:
    operands = make_operands(np.random.default_rng(1), op_type, 4, 7, 5, 6, directions=2)[
        : None if has_state else HIDDEN
    ]
    y, *states = onnx_runtime(*layer(op_type, operands, direction="bidirectional"))
    swapped = [x.swapaxes(0, 1) if i in (X, HIDDEN, CELL) else x for i, x in enumerate(operands)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    check(*layer(op_type, swapped, direction="bidirectional", layout=1), expected)


@each_cell
@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 0)])
def test_empty_input_leaves_the_state(op_type: str, steps: int, batch: int) -> None:
    operands = make_operands(np.random.default_rng(2), op_type, steps, batch, 3, 4)
    operands[LENGTHS] = None
    check(*layer(op_type, operands), [np.zeros((steps, 1, batch, 4), np.float32), *operands[HIDDEN:PEEPHOLES]])


@each_cell
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-2), (np.float64, 2e-5)])
def test_other_floats(op_type: str, dtype: Any, tolerance: float) -> None:
    operands = make_operands(np.random.default_rng(3), op_type, 6, 2, 3, 4)
    expected = [y.astype(dtype) for y in onnx_runtime(*layer(op_type, operands))]
    check(
        *layer(op_type, [x if i == LENGTHS else x.astype(dtype) for i, x in enumerate(operands)]), expected, tolerance
    )


@each_cell
def test_same_bits_at_any_thread_count(op_type: str, isa: dict[str, str]) -> None:
    model, inputs = layer(op_type, make_operands(np.random.default_rng(4), op_type, 9, 7, 20, 70))
    one, *others = (run_model(model, inputs, "--threads", threads, env=isa) for threads in (1, 2, 7))
    assert_all_agree(one, onnx_runtime(model, inputs), 2e-5)
    assert all([y.tobytes() for y in other] == [y.tobytes() for y in one] for other in others)


@each_cell
@pytest.mark.parametrize("gain", [1, 8])
@pytest.mark.parametrize("is_steady", [False, True])
def test_no_false_alarm_on_long_sequences(op_type: str, gain: int, is_steady: bool) -> None:
    """The larger gain makes a cell chaotic."""
    operands = make_operands(np.random.default_rng(5), op_type, 600, 1, 4, 24)[:LENGTHS]
    operands[R] *= gain
    if is_steady:
        operands[X][:] = operands[X][0]
    model, inputs = layer(op_type, operands)
    report = Session(model.SerializeToString()).verify(inputs)
    assert report.passed, str(report)


@pytest.mark.parametrize(
    ("index", "operand", "message"),
    [
        (LENGTHS, np.array([1, 5], np.int32), "length 5"),
        (LENGTHS, np.array([-1, 2], np.int32), "length -1"),
        (LENGTHS, np.array([1], np.int32), "shape"),
        (W, np.zeros((1, 15, 3), np.float32), "shape"),
        (W, np.zeros((2, 16, 3), np.float32), "axis"),
        (CELL, np.zeros((1, 3, 4), np.float32), "state"),
    ],
)
def test_bad_operands(index: int, operand: np.ndarray, message: str) -> None:
    operands = make_operands(np.random.default_rng(6), "LSTM", 4, 2, 3, 4)
    operands[index] = operand
    model, inputs = layer("LSTM", operands, fed=range(8), is_open=True)
    with pytest.raises(Error, match=message):
        Session(model.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("per_column", [False, True])
def test_dynamically_quantized_lstm(per_column: bool) -> None:
    rng = np.random.default_rng(7)
    operands = make_operands(rng, "LSTM", 5, 2, 9, 8, directions=2)
    operands[W], operands[R] = (rng.integers(-60, 60, (2, depth, 32), np.int8) for depth in (9, 8))
    shape = (2, 32) if per_column else (2,)
    for _ in (W, R):
        operands += [rng.uniform(0.002, 0.006, shape).astype(np.float32), np.zeros(shape, np.int8)]
    options = {"domain": "com.microsoft", "direction": "bidirectional", "hidden_size": 8}
    model, inputs = single_node("DynamicQuantizeLSTM", operands, output_count=3, **options)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    check(model, inputs, onnx_runtime(model, inputs), 5e-2)


@pytest.mark.parametrize("name", ["silero-vad", "ppocr-rec-en"])
def test_published_models(corpus: Path, name: str) -> None:
    folder = corpus / "onnx" / name
    check(folder / "model.onnx", load_numbered(folder, "input"), load_numbered(folder, "output"), 1e-3)
