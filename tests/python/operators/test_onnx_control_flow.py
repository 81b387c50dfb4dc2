"""If and Loop, and the values that their subgraphs take from outside."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from onnx_support import check, declare, make_graph, make_model
from support import refusal

X = np.array([1, -2, 3], np.float32)
TRUE, COUNTER = np.array(True), np.array(0, np.int64)


def branch(op_type: str, *inputs: str, output: str = "result") -> onnx.GraphProto:
    return make_graph([helper.make_node(op_type, inputs, [output])], [], [output])


def choose(condition: str, then: onnx.GraphProto, otherwise: onnx.GraphProto, output: str = "y") -> onnx.NodeProto:
    return helper.make_node("If", [condition], [output], then_branch=then, else_branch=otherwise)


@pytest.mark.parametrize(
    ("outer", "inner", "expected"), [(True, True, X + 10), (True, False, X * -X), (False, True, X)]
)
def test_branches_capture_inputs_results_and_constants(outer: bool, inner: bool, expected: np.ndarray) -> None:
    nested = choose("inner", branch("Add", "x", "ten"), branch("Mul", "x", "negated"), "nested")
    nodes = [
        choose("outer", make_graph([nested], [], ["nested"]), make_graph([], [], ["x"])),
        helper.make_node("Neg", ["x"], ["negated"]),  # after the node that captures it
    ]
    inputs = {"x": X, "outer": np.array(outer), "inner": np.array(inner)}
    check(make_model(nodes, inputs, {"ten": np.array(10, np.float32)}, outputs=["y"]), inputs, [expected])


def test_a_branch_that_is_not_taken_need_not_fit_the_shapes() -> None:
    inputs = {"x": X, "c": TRUE}
    node = choose("c", branch("Neg", "x"), branch("Squeeze", "x", "axes"))
    check(make_model([node], inputs, {"axes": np.array([0])}), inputs, [-X])


def test_a_name_inside_a_branch_may_come_again_outside() -> None:
    inputs = {"x": X, "c": TRUE}
    nodes = [choose("c", branch("Neg", "x"), branch("Abs", "x")), helper.make_node("Relu", ["y"], ["result"])]
    check(make_model(nodes, inputs), inputs, [np.maximum(-X, 0)])


@pytest.mark.parametrize(("trips", "condition", "count"), [("trips", "", 5), ("trips", "go", 3), ("", "go", 3)])
def test_loop_carries_scans_and_stops(trips: str, condition: str, count: int) -> None:
    body = make_graph(
        [
            helper.make_node("Add", ["sum", "x"], ["next"]),
            helper.make_node("Less", ["i", "two"], ["again"]),
            helper.make_node("Neg", ["next"], ["scanned"]),
        ],
        [declare("i", COUNTER), declare("unused", TRUE), declare("sum", X)],
        ["again", "next", "scanned"],
    )
    node = helper.make_node("Loop", [trips, condition, "x"], ["last", "all"], body=body)
    inputs = {"x": X, "trips": np.array(5), "go": TRUE}
    check(
        make_model([node], inputs, {"two": np.array(2)}),
        inputs,
        [X * (count + 1), np.stack([-X * (i + 2) for i in range(count)])],
    )


def test_branches_must_agree_in_type_and_number() -> None:
    inputs = {"x": X, "c": TRUE}
    assert "must be float32, not bool" in refusal(
        make_model([choose("c", branch("Neg", "x"), branch("Not", "c"))], inputs), inputs
    )
    twice = make_graph([], [], ["x", "x"])
    assert "has 2 outputs" in refusal(make_model([choose("c", branch("Neg", "x"), twice)], inputs), inputs)


def test_nesting_is_limited(tmp_path: Path) -> None:
    def field(number: int, contents: bytes) -> bytes:
        """By hand, since the protobuf library has a limit of its own."""
        length = bytes([len(contents) & 127 | 128, len(contents) >> 7 & 127 | 128, len(contents) >> 14])
        return bytes([number << 3 | 2]) + length + contents

    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "model.onnx").write_bytes(b"\x08\x02" + field(7, graph))
    assert "nested more than 32 deep" in refusal(tmp_path / "model.onnx", [])
