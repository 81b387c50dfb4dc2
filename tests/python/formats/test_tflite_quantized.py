"""Every quantised operator against LiteRT's kernels, bit for bit, and the other roundings against their formulas."""

import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import quantized_cases as cases
import tflite_models as tflite
from support import BACKENDS, assay, refusal, run_model
from tflite_models import Operator, Subgraph, Tensor, constant, options

# Operators side by side in one file, which is much cheaper than a file for each.
DRAWS = int(os.environ.get("ASSAY_QUANTIZED_DRAWS", "8"))


def describe(operator: Operator) -> str:
    tensors = [(t.shape, t.dtype, t.scale, t.zero_point) for t in (*operator.inputs, *operator.outputs) if t]
    return f"{operator.options and vars(operator.options)} on {tensors}"


def draw_operators(maker: cases.Maker, code: str, dtype: str) -> tuple[list[Operator], cases.Draw]:
    draw = cases.Draw(zlib.crc32(f"{code} {dtype}".encode()), dtype)
    return [maker(draw, code) for _ in range(DRAWS)], draw


def save_side_by_side(folder: Path, operators: Sequence[Operator], draw: cases.Draw) -> tuple[Path, list[np.ndarray]]:
    graph = Subgraph(operators, outputs=[operator.outputs[0] for operator in operators])
    inputs = [draw.values[tensor] for tensor in graph.inputs]
    # The reference kernels work out the results' shapes, which the file then declares.
    for tensor, result in zip(graph.outputs, tflite.run_litert(tflite.build(graph), inputs), strict=True):
        tensor.shape = result.shape
    return tflite.save(folder, graph), inputs


def check_against_litert(
    folder: Path, operators: Sequence[Operator], draw: cases.Draw, rounding: str, kernels: Any
) -> None:
    model, inputs = save_side_by_side(folder, operators, draw)
    expected = tflite.run_litert(model, inputs, kernels)
    for backend in BACKENDS:
        actual = run_model(model, inputs, "--rounding", rounding, backend=backend)
        for operator, ours, theirs in zip(operators, actual, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, f"{backend}: {describe(operator)}", strict=True)


def name_of(value: Any) -> str:
    return getattr(value, "__name__", value)


@pytest.mark.parametrize(("maker", "code", "dtype"), cases.CASES, ids=name_of)
def test_reference_kernels(tmp_path: Path, maker: cases.Maker, code: str, dtype: str) -> None:
    check_against_litert(tmp_path, *draw_operators(maker, code, dtype), "litert", tflite.REFERENCE)


REWRITTEN = [
    (maker, code, dtype)
    for maker, code, dtype in cases.CASES
    if maker is not cases.power_of_two_sum and (dtype == "int8" or code in ("CONV_2D", "ADD", "CONCATENATION"))
]


@pytest.mark.slow
@pytest.mark.parametrize(("maker", "code", "dtype"), REWRITTEN, ids=name_of)
def test_a_recipe_written_anew_gives_litert_the_same(tmp_path: Path, maker: cases.Maker, code: str, dtype: str) -> None:
    model, inputs = save_side_by_side(tmp_path, *draw_operators(maker, code, dtype))
    written = tmp_path / "written.tflite"
    assay("convert", model, written, "--optimize")
    for ours, theirs in zip(tflite.run_litert(written, inputs), tflite.run_litert(model, inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_sum_that_rounds_its_addends_is_not_written_anew(tmp_path: Path) -> None:
    model, _ = save_side_by_side(tmp_path, *draw_operators(cases.power_of_two_sum, "ADD", "int16"))
    assert "powers of two" in assay("convert", model, tmp_path / "written.tflite", "--optimize", expect=2).stderr


XNNPACK_CODES = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "MUL")


@pytest.mark.parametrize(
    ("maker", "code", "dtype"),
    [case for case in cases.CASES if case[1] in XNNPACK_CODES and case[2] in cases.BYTES],
    ids=name_of,
)
def test_xnnpack(tmp_path: Path, maker: cases.Maker, code: str, dtype: str) -> None:
    check_against_litert(tmp_path, *draw_operators(maker, code, dtype), "float", tflite.XNNPACK)


def test_optimised_convolution(tmp_path: Path) -> None:
    operators, draw = draw_operators(cases.convolution, "CONV_2D", "int8")
    # Groups send LiteRT back to its reference kernel.
    ungrouped = [operator for operator in operators if operator.inputs[0].shape[3] == operator.inputs[1].shape[3]]
    check_against_litert(tmp_path, ungrouped, draw, "double-up", tflite.OPTIMISED)


def shift_up(x: np.ndarray, bits: int) -> np.ndarray:
    return (x + (1 << (bits - 1))) >> bits


def shift_away(x: np.ndarray, bits: int) -> np.ndarray:
    return np.sign(x) * shift_up(abs(x), bits)


FORMULAS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "double": lambda product, right: shift_away(shift_up(product, 31), right),
    "double-up": lambda product, right: shift_up(shift_up(product, 31), right),
    "single": lambda product, right: shift_up(product, 31 + right),
}


@pytest.mark.parametrize("dtype", cases.BYTES)
@pytest.mark.parametrize("rounding", FORMULAS)
def test_formulas(tmp_path: Path, backend: str, rounding: str, dtype: str) -> None:
    """FULLY_CONNECTED in TFLite 2.19, which multiplies the scales of a whole tensor in float32."""
    operators, draw = draw_operators(cases.fully_connected, "FULLY_CONNECTED", dtype)
    expected = []
    for operator in operators:
        (x, weights, bias), (y,) = operator.inputs, operator.outputs
        operator.options = options("FullyConnectedOptions", keepNumDims=True)
        sums = (draw.values[x].astype(np.int64) - x.zero_point) @ (weights.data.astype(np.int64) - weights.zero_point).T
        product = x.scale * weights.scale if np.size(weights.scale) == 1 else np.float64(x.scale) * weights.scale
        fraction, exponent = np.frexp(np.float64(product) / np.float64(y.scale))
        multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
        steps = FORMULAS[rounding]((sums + (bias.data if bias else 0)) * multiplier, -exponent.astype(np.int64))
        expected.append(np.clip(steps + y.zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max))
        y.shape = steps.shape
    graph = Subgraph(operators, outputs=[operator.outputs[0] for operator in operators])
    inputs = [draw.values[tensor] for tensor in graph.inputs]
    actual = run_model(tflite.save(tmp_path, graph), inputs, "--rounding", rounding, backend=backend)
    for operator, ours, theirs in zip(operators, actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, describe(operator))


def test_long_softmax(tmp_path: Path) -> None:
    """TFLite's sum of exponentials would overflow."""
    x, y = Tensor([1, 8192], "int8", 0.1), Tensor([1, 8192], "int16", 2**-16, -32768)
    model = tflite.save(tmp_path, Operator("SOFTMAX", [x], [y], options("SoftmaxOptions", beta=1.0)))
    np.testing.assert_array_equal(run_model(model, [np.zeros(x.shape, "int8")])[0], 65536 // 8192 - 32768)


def test_quotients_that_tflite_lacks(tmp_path: Path) -> None:
    x, divisors, y = Tensor([3], "int8", 0.5), constant([[0], [100]], "int8", scale=0.5), Tensor([2, 3], "int8", 0.5)
    model = tflite.save(tmp_path, Operator("DIV", [x, divisors], [y], options("DivOptions")))
    np.testing.assert_array_equal(run_model(model, [np.int8([-1, 0, 1])])[0], [[-128, 0, 127], [0, 0, 0]])


@pytest.mark.parametrize(
    ("code", "y", "message"),
    [
        ("RELU", Tensor([4], "int8", -1.0), "scale"),
        ("RELU", Tensor([4], "int8", 1.0, 300), "zero point"),
        ("RELU", Tensor([4], "int16", 1.0), "int16"),
        ("LOG_SOFTMAX", Tensor([4], "int8", 1.0), "1/16"),
    ],
)
def test_results_without_a_recipe_are_refused(tmp_path: Path, code: str, y: Tensor, message: str) -> None:
    model = tflite.save(tmp_path, Operator(code, [Tensor([4], "int8", 0.5)], [y]))
    assert message in refusal(model, [np.zeros(4, "int8")])
