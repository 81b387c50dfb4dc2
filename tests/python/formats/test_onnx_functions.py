"""The functions that an ONNX model defines for itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper

from onnx_support import check, check_against_onnx_runtime, make_graph, make_model, onnx_runtime
from support import assay, assert_all_agree, refusal, run_model, stage, verify_model

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)
LOCAL = helper.make_opsetid("local", 1)
node = helper.make_node


def call(name: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any) -> onnx.NodeProto:
    return node(name, inputs, outputs, domain="local", **attributes)


def referring(target: onnx.NodeProto, name: str, to: str, kind: int = AttributeProto.FLOAT) -> onnx.NodeProto:
    target.attribute.append(AttributeProto(name=name, ref_attr_name=to, type=kind))
    return target


def function(
    name: str, inputs: Sequence[str], nodes: Sequence[onnx.NodeProto], *, opset: int = 21, **options: Any
) -> onnx.FunctionProto:
    opsets = [helper.make_opsetid("", opset), LOCAL]
    domain, outputs = options.pop("domain", "local"), options.pop("outputs", nodes[-1].output)
    return helper.make_function(domain, name, inputs, outputs, nodes, opsets, **options)


def model_of(nodes: Sequence[onnx.NodeProto], *functions: onnx.FunctionProto, **options: Any) -> onnx.ModelProto:
    model = make_model(nodes, options.pop("inputs", {"x": X}), **options)
    model.opset_import.append(LOCAL)
    model.functions.extend(functions)
    return model


def leaky(x: np.ndarray, slope: float) -> np.ndarray:
    return np.where(x > 0, x, x * np.float32(slope))


def nested_model() -> onnx.ModelProto:
    inner = function(
        "Inner",
        ["x"],
        [referring(node("LeakyRelu", ["x"], ["y"], "leak"), "alpha", "slope")],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    body = [referring(node("Inner", ["y"], ["t"], "inner", domain="local"), "slope", "a"), node("Neg", ["t"], ["x"])]
    calls = [node("Outer", ["x"], ["t"], "first", domain="local", a=0.25), call("Outer", ["t"], ["y"])]
    return model_of(calls, inner, function("Outer", ["y"], body, attributes=["a"]))


def test_attributes_pass_through_nested_calls_and_fall_back_on_defaults() -> None:
    check(nested_model(), {"x": X}, [-leaky(-leaky(X, 0.25), 0.5)])


def test_a_reference_to_nothing_leaves_the_operators_own_default() -> None:
    body = [referring(node("LeakyRelu", ["x"], ["y"]), "alpha", "slope")]
    model = model_of([call("F", ["x"], ["y"])], function("F", ["x"], body, attributes=["slope"]))
    check_against_onnx_runtime(model, {"x": X})


def test_inner_nodes_and_tensors_are_named_after_their_call() -> None:
    report = verify_model(nested_model(), {"x": X})
    assert "first/inner/leak" in {name for step in report["steps"] for name in step["nodes"]}
    assert_all_agree(run_model(nested_model(), {"x": X}, "--output", "first/t"), [leaky(X, 0.25)])


@pytest.mark.parametrize("flags", [(), ("--optimize",)])
def test_conversion_keeps_the_meaning(tmp_path: Path, flags: tuple[str, ...]) -> None:
    body = [node("Neg", ["x"], ["t"]), node("Relu", ["t"], ["y"])]
    model = model_of([call("F", ["x"], ["t"]), call("F", ["t"], ["u"]), node("Sub", ["u", "t"], ["y"])])
    model.functions.append(function("F", ["x"], body))
    assay("convert", *stage(tmp_path, model), tmp_path / "out.onnx", *flags)
    assert_all_agree(onnx_runtime(onnx.load(tmp_path / "out.onnx"), {"x": X}), [np.minimum(X, 0)])


def test_overloads_are_told_apart() -> None:
    functions = [function("F", ["x"], [node(op, ["x"], ["y"])], overload=op) for op in ("Abs", "Neg")]
    model = model_of([call("F", ["x"], ["t"], overload="Abs"), call("F", ["t"], ["y"], overload="Neg")], *functions)
    check(model, {"x": X}, [-abs(X)])


def test_a_function_has_its_own_opset() -> None:
    old = function("F", ["x"], [node("Unsqueeze", ["x"], ["y"], axes=[1])], opset=11)
    check(model_of([call("F", ["x"], ["y"])], old), {"x": X}, [X[:, None]])


def test_a_function_takes_the_place_of_an_operator() -> None:
    own = function("Relu", ["x"], [node("Neg", ["x"], ["y"])], domain="")
    check(model_of([node("Relu", ["x"], ["y"])], own), {"x": X}, [-X])


def test_inputs_and_outputs_may_be_left_out() -> None:
    body = [node("Clip", ["x", "low", "high"], ["clipped"]), node("Neg", ["x"], ["negated"])]
    clip = function("F", ["x", "low", "high"], body, outputs=["negated", "clipped", "x"])
    calls = [call("F", ["x", "", "two"], ["", "a"]), call("F", ["x", "two"], ["b", "c", "d"])]
    model = model_of(calls, clip, constants={"two": np.array(2, np.float32)}, outputs="abcd")
    check(model, {"x": X}, [np.minimum(X, 2), -X, np.maximum(X, 2), X])


@pytest.mark.parametrize("condition", [True, False])
def test_subgraphs_and_calls_lie_within_each_other(condition: bool) -> None:
    scaled = make_graph([referring(node("LeakyRelu", ["v"], ["r"]), "alpha", "slope")], [], ["r"])
    negated = make_graph([call("Negate", ["v"], ["r"])], [], ["r"])
    choose = function(
        "Choose", ["c", "v"], [node("If", ["c"], ["y"], then_branch=scaled, else_branch=negated)], attributes=["slope"]
    )
    branch = make_graph([call("Choose", ["condition", "x"], ["chosen"], slope=0.5)], [], ["chosen"])
    inputs = {"x": X, "condition": np.array(condition)}
    nodes = [node("If", ["condition"], ["y"], then_branch=branch, else_branch=branch)]
    model = model_of(nodes, choose, function("Negate", ["x"], [node("Neg", ["x"], ["y"])]), inputs=inputs)
    check(model, inputs, [leaky(X, 0.5) if condition else -X])


def test_an_unknown_operator_is_named_with_its_call() -> None:
    model = model_of([node("F", ["x"], ["y"], "outer", domain="local")])
    model.functions.append(function("F", ["x"], [node("Mystery", ["x"], ["y"], "inner")]))
    message = refusal(model, {"x": X})
    assert 'Mystery: unknown operator (node "outer/inner")' in message
    assert "local.F" not in message
    assert "custom operator" in message


def chain(length: int, calls_in_each: int) -> onnx.ModelProto:
    functions = [function("F0", ["t0"], [node("Neg", ["t0"], ["y"])])]
    for level in range(1, length):
        body = [call(f"F{level - 1}", [f"t{i}"], [f"t{i + 1}"]) for i in range(calls_in_each)]
        functions.append(function(f"F{level}", ["t0"], body))
    return model_of([call(f"F{length - 1}", ["x"], ["y"])], *functions)


def test_endless_and_enormous_expansions_are_refused() -> None:
    recursive = model_of([call("F", ["x"], ["y"])], function("F", ["x"], [call("F", ["x"], ["y"])]))
    assert "calls itself" in refusal(recursive, {"x": X})
    assert "more than 32 deep" in refusal(chain(40, 1), {"x": X})
    assert "more than 250000 nodes" in refusal(chain(8, 30), {"x": X})


def test_a_body_sees_no_name_of_its_caller() -> None:
    model = model_of([call("F", ["x"], ["y"])], function("F", ["a"], [node("Add", ["a", "x"], ["y"])]))
    assert '"x" is never defined' in refusal(model, {"x": X})
