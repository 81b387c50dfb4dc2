"""Sequences and optional values."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from assay import BadInputError, Session
from onnx_support import (
    check,
    check_against_onnx_runtime,
    declare,
    integers,
    make_graph,
    make_model,
    onnx_runtime,
    outputs_of_each_back_end,
)
from support import assay, assay_json, assert_all_agree, refusal, stage, verify_model

node = helper.make_node
X = np.arange(42, dtype=np.float32).reshape(2, 7, 3)
TENSOR = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


def hidden(name: str) -> onnx.NodeProto:
    """Passes a value on as "hidden", so that the importer cannot see how it was made."""
    branch = make_graph([node("Identity", [name], ["passed"])], [], ["passed"])
    return node("If", ["yes"], ["hidden"], then_branch=branch, else_branch=branch)


def model_of(
    before: list[onnx.NodeProto], after: list[onnx.NodeProto], is_hidden: bool, **constants: np.ndarray
) -> onnx.ModelProto:
    """The nodes `before` make "s", and those `after` take it as "hidden"."""
    middle = hidden("s") if is_hidden else node("Identity", ["s"], ["hidden"])
    return make_model([*before, middle, *after], {"x": X}, {"yes": np.array(True), **constants}, is_open=True)


def kernels(model: onnx.ModelProto) -> set[str]:
    return {step["kernel"] for step in verify_model(model, {"x": X})["steps"]}


@pytest.mark.parametrize("is_hidden", [False, True])
@pytest.mark.parametrize("position", [1, -1])
@pytest.mark.parametrize(
    ("sizes", "attributes"),
    [(None, {"axis": 1}), (None, {"axis": -1, "keepdims": 0}), (3, {"axis": -2}), ([2, 0, 5], {"axis": 1})],
)
def test_a_part_of_a_split(sizes: Any, attributes: dict[str, int], position: int, is_hidden: bool) -> None:
    split = node("SplitToSequence", ["x", "sizes"] if sizes else ["x"], ["s"], **attributes)
    at = node("SequenceAt", ["hidden", "position"], ["y"])
    model = model_of([split], [at], is_hidden, sizes=np.array(sizes or 0), position=np.array(position))
    check_against_onnx_runtime(model, {"x": X})
    assert ("list" in kernels(model)) == is_hidden


@pytest.mark.parametrize("is_hidden", [False, True])
@pytest.mark.parametrize(("axis", "new_axis"), [(1, 0), (-1, 0), (0, 1), (-1, 1), (2, 1)])
def test_editing_and_joining(axis: int, new_axis: int, is_hidden: bool) -> None:
    before = [node("Neg", ["x"], ["a"]), node("Sqrt", ["x"], ["b"]), node("SequenceConstruct", ["x", "a"] * 5, ["s"])]
    after = [
        node("SequenceInsert", ["hidden", "b", "back"], ["t"]),
        node("SequenceErase", ["t", "zero"], ["u"]),
        node("SequenceErase", ["u"], ["v"]),
        node("SequenceInsert", ["v", "b"], ["w"]),
        node("ConcatFromSequence", ["w"], ["y"], axis=axis, new_axis=new_axis),
    ]
    model = model_of(before, after, is_hidden, back=np.array(-3), zero=np.array(0, np.int32))
    check_against_onnx_runtime(model, {"x": X})
    assert ("list" in kernels(model)) == is_hidden


@pytest.mark.parametrize("trips", [0, 3])
def test_a_loop_collects_tensors_of_different_shapes(trips: int) -> None:
    inputs = {"trips": np.array(trips)}
    arguments = [declare("i", np.array(0)), declare("go", np.array(True)), onnx.ValueInfoProto(name="s")]
    steps = [node("Range", ["zero", "i", "one"], ["row"]), node("SequenceInsert", ["s", "row"], ["longer"])]
    nodes = [
        node("SequenceEmpty", [], ["empty"], dtype=TensorProto.INT64),
        node("Loop", ["trips", "", "empty"], ["rows"], body=make_graph(steps, arguments, ["go", "longer"])),
        node("SequenceLength", ["rows"], ["count"]),
    ]
    model = make_model(nodes, inputs, {"zero": np.array(0), "one": np.array(1)}, outputs=["rows", "count"])
    for rows, count in outputs_of_each_back_end(model, inputs):
        assert count == trips
        assert_all_agree(rows, [np.arange(i) for i in range(trips)])


def map_model() -> onnx.ModelProto:
    arguments = [helper.make_value_info(name, TENSOR) for name in "pq"]
    body = make_graph([node("Add", ["p", "q"], ["t"]), node("Mul", ["t", "x"], ["r"])], arguments, ["r"])
    body.output[0].type.CopyFrom(TENSOR)
    model = make_model([node("SequenceMap", ["a", "b"], ["y"], body=body)], {"x": np.array(2, np.float32)})
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, ["n"]))
    model.graph.input.extend(helper.make_value_info(name, sequence) for name in "ab")
    model.graph.output[0].type.CopyFrom(sequence)
    return model


def test_sequences_cross_the_models_edge() -> None:
    feeds: Any = {"x": np.array(2, np.float32), "a": [X[0, 0], X[0, :, 0]], "b": [X[1, 0], X[1, :, 0]]}
    (expected,) = onnx_runtime(map_model(), feeds)
    for (actual,) in outputs_of_each_back_end(map_model(), feeds):
        assert_all_agree(actual, expected)
    session = Session(map_model().SerializeToString())
    with pytest.raises(BadInputError, match="no position 1"):
        session.run(None, {**feeds, "a": feeds["a"][:1]})


def test_the_commands_take_sequences(tmp_path: Path) -> None:
    (model,) = stage(tmp_path, map_model())
    assert [value.get("container") for value in assay_json("inspect", model)["inputs"]] == [
        None,
        "sequence",
        "sequence",
    ]
    assert assay_json("verify", model)["verdict"] == "pass"
    (output,) = assay_json("run", model, "-o", tmp_path)["outputs"]
    assert output["items"][0]["shape"] == list(np.load(tmp_path / "output_0_0.npy").shape)
    assert "must be given as a list" in refusal(map_model(), [np.array(2, np.float32), X, X])
    assert "sequence" in assay("convert", model, tmp_path / "out.onnx", "--optimize", expect=2).stderr
    assert "sequence" in assay("verify", model, "--against", tmp_path, expect=2).stderr


@pytest.mark.parametrize("is_hidden", [False, True])
def test_optional_values(is_hidden: bool) -> None:
    has, get = node("OptionalHasElement", ["hidden"], ["y"]), node("OptionalGetElement", ["hidden"], ["y"])
    full, empty = node("Optional", ["x"], ["s"]), node("Optional", [], ["s"], type=TENSOR)
    check(model_of([full], [has], is_hidden), {"x": X}, [np.array(True)])
    check(model_of([empty], [has], is_hidden), {"x": X}, [np.array(False)])
    check(model_of([full], [get], is_hidden), {"x": X}, [X])
    assert "optional value is empty" in refusal(model_of([empty], [get], is_hidden), {"x": X})


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (node("SequenceAt", ["hidden", "three"], ["y"]), "has no position 3"),
        (node("SequenceErase", ["hidden", "three"], ["y"]), "has no position 3"),
        (node("SequenceInsert", ["hidden", "three"], ["y"]), "must be float32"),
        (node("ConcatFromSequence", ["hidden"], ["y"], axis=0), "does not fit"),
        (node("Relu", ["hidden"], ["y"]), "must be a tensor"),
        (node("SequenceLength", ["x"], ["y"]), "must be a sequence"),
        (node("SplitToSequence", ["x", "sizes"], ["y"]), "do not add up"),
    ],
)
def test_misuse_is_named(last: onnx.NodeProto, message: str) -> None:
    split = node("SplitToSequence", ["x", "sizes"], ["s"], axis=1)
    error = refusal(model_of([split], [last], True, sizes=integers(3, 4), three=np.array(3)), {"x": X})
    assert message in error
    assert error.count('node "y"') == 1
