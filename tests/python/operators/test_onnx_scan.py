"""Scan, and loops that never run."""

from typing import Any

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnx_support import check, check_against_onnx_runtime, declare, floats, integers, make_graph, make_model
from support import refusal

node = helper.make_node
WEIGHT = np.array(0.5, np.float32)


def scan_model(inputs: dict[str, np.ndarray], operands: list[str], opset: int, **attributes: Any) -> onnx.ModelProto:
    """One state, two scanned inputs, two scanned outputs and the captured "w"."""
    nodes = [
        node("Mul", ["state", "w"], ["decayed"]),
        node("Add", ["decayed", "p"], ["next"]),
        node("Mul", ["next", "q"], ["product"]),
        node("Neg", ["q"], ["negated"]),
    ]
    arguments, results = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in names]
        for names in (["state", "p", "q"], ["next", "product", "negated"])
    )
    body = helper.make_graph(nodes, "body", arguments, results)
    scan = node("Scan", operands, ["last", "products", "negations"], body=body, num_scan_inputs=2, **attributes)
    return make_model([scan], inputs, opset=opset, is_open=opset > 8)


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize(
    ("axes", "directions", "output_axes", "output_directions"),
    [([0, 0], [0, 0], [0, 0], [0, 0]), ([1, -1], [1, 0], [2, -2], [0, 1]), ([-3, 2], [1, 1], [-1, 0], [1, 1])],
)
def test_axes_and_directions(
    opset: int, axes: list[int], directions: list[int], output_axes: list[int], output_directions: list[int]
) -> None:
    rng = np.random.default_rng(1)
    a, b = (np.ascontiguousarray(np.moveaxis(floats(rng, 5, 2, 3), 0, axis)) for axis in axes)
    inputs = {"start": floats(rng, 2, 3), "a": a, "b": b, "w": WEIGHT}
    model = scan_model(
        inputs,
        ["start", "a", "b"],
        opset,
        scan_input_axes=axes,
        scan_input_directions=directions,
        scan_output_axes=output_axes,
        scan_output_directions=output_directions,
    )
    check_against_onnx_runtime(model, inputs)


@pytest.mark.parametrize("lengths", ["", "lengths"])
@pytest.mark.parametrize("directions", [[0, 0], [1, 0]])
def test_opset_8_has_a_batch_and_lengths(lengths: str, directions: list[int]) -> None:
    rng = np.random.default_rng(2)
    inputs = {"start": floats(rng, 3, 2, 3), "a": floats(rng, 3, 4, 2, 3), "b": floats(rng, 3, 4, 2, 3), "w": WEIGHT}
    inputs["lengths"] = integers(4, 1, 3)
    check_against_onnx_runtime(scan_model(inputs, [lengths, "start", "a", "b"], 8, directions=directions), inputs)


def test_a_length_cannot_be_negative() -> None:
    rows = np.ones((1, 4, 2, 3), np.float32)
    inputs = {"start": rows[:, 0], "a": rows, "b": rows, "w": WEIGHT, "lengths": integers(-1)}
    assert "negative" in refusal(scan_model(inputs, ["lengths", "start", "a", "b"], 8), inputs)


def test_an_empty_sequence_keeps_the_state() -> None:
    empty = np.zeros((0, 2, 3), np.float32)
    inputs = {"start": np.ones((2, 3), np.float32), "a": empty, "b": empty, "w": WEIGHT}
    model = scan_model(inputs, ["start", "a", "b"], 21, scan_output_axes=[0, 1], scan_input_directions=[1, 0])
    check(model, inputs, [inputs["start"], empty, empty.reshape(2, 0, 3)])


def test_sequences_must_be_equally_long() -> None:
    rng = np.random.default_rng(3)
    inputs = {"start": floats(rng, 2, 3), "a": floats(rng, 4, 2, 3), "b": floats(rng, 5, 2, 3), "w": WEIGHT}
    assert "differ in length" in refusal(scan_model(inputs, ["start", "a", "b"], 21), inputs)


@pytest.mark.parametrize("declared", [[2, 3], ["n", 3]])
def test_a_loop_that_never_runs_gives_the_declared_shape(declared: list[int | str]) -> None:
    inputs = {"trips": np.array(0), "x": np.ones((2, 3), np.float32)}
    arguments = [declare("i", inputs["trips"]), declare("go", np.array(True))]
    body = make_graph([node("Neg", ["x"], ["row"]), node("Identity", ["go"], ["again"])], arguments, ["again"])
    body.output.append(helper.make_tensor_value_info("row", TensorProto.FLOAT, declared))
    model = make_model([node("Loop", ["trips", ""], ["rows"], body=body)], inputs, is_open=True)
    check_against_onnx_runtime(model, inputs)


@pytest.mark.parametrize("condition", [True, False])
def test_branches_may_differ_in_rank(condition: bool) -> None:
    inputs = {"condition": np.array(condition), "x": np.arange(6, dtype=np.float32).reshape(2, 3)}
    total = make_graph([node("ReduceSum", ["x"], ["total"], keepdims=0)], [], ["total"])
    turned = make_graph([node("Transpose", ["x"], ["turned"])], [], ["turned"])
    nodes = [node("If", ["condition"], ["t"], then_branch=total, else_branch=turned), node("Neg", ["t"], ["y"])]
    check_against_onnx_runtime(make_model(nodes, inputs), inputs)
