"""The node tests that come with the onnx package, for the operators that docs/operators.md claims."""

import warnings
from collections.abc import Iterator

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase as Case

from onnx_support import onnx_reference, onnx_runtime, outputs_of_each_back_end, walk_nodes
from support import REPOSITORY, refusal

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
DTYPES = {getattr(TensorProto, name) for name in ("BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE", *INTEGERS)}
# These take their parameters as inputs in the node tests, and as constants in real models.
WITH_CONSTANT_PARAMETERS = {"QuantizeLinear", "DequantizeLinear", "Dropout"}


def claimed_operators() -> set[str]:
    page = (REPOSITORY / "docs" / "operators.md").read_text(encoding="utf-8")
    rows = [line for line in page.split("## Supported")[1].split("##")[0].splitlines() if line.startswith("|")]
    return {name.strip() for row in rows[2:] for name in row.split("|")[2].split(",")}


def operators_of(case: Case) -> set[str]:
    return {f"{node.domain}.{node.op_type}".lstrip(".") for node in walk_nodes(case.model.graph)}


def attribute_of(node: onnx.NodeProto, name: str) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), 0)


def as_array(value: np.ndarray | TensorProto) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def documented_limits(case: Case) -> Iterator[str]:
    """A phrase of the refusal, for each limit in docs/operators.md that the case goes past."""
    graph = case.model.graph
    if any(value.type.tensor_type.elem_type not in DTYPES for value in [*graph.input, *graph.output]):
        yield "not supported"
    for node in walk_nodes(graph):
        if attribute_of(node, "training_mode"):
            yield "training mode"
        if attribute_of(node, "block_size"):
            yield "blocked"
        if node.op_type == "Dropout" and len(node.input) == 3 and all(case.data_sets[0][0][1:]):
            yield "training mode"
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and len(graph.node) > 1:
            yield "not a constant"


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
    CASES = {case.name: case for case in collect_testcases(None)}
CLAIMED = claimed_operators()
WITH_CLAIMED = [name for name, case in CASES.items() if operators_of(case) <= CLAIMED]
BEYOND_LIMITS = {name: limit for name in WITH_CLAIMED for limit in list(documented_limits(CASES[name]))[:1]}
UNCLAIMED = {operator: name for name, case in CASES.items() for operator in operators_of(case) - CLAIMED}


# Cases whose stated output is not what their own graph gives. They keep their tolerance, against another oracle.
ERRATA = {
    # It counts the overhang of ceil_mode as padding, which the cases without dilations do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": onnx_runtime,
    # They state the result of LogSoftmax, but their ReduceSum must round 1 + tiny to 1.
    **{name: onnx_reference for name in CASES if "logsoftmax_small_log_probability" in name and "_expanded" in name},
}
# Cases that Assay fails. The test fails in turn once one of them passes.
MISSES = {
    "test_attention_4d_causal_fp16_expanded": "2 of 192 elements lie 1.2e-3 off: it rounds inside a float16 softmax",
}


def expected_outputs(case: Case) -> list[np.ndarray]:
    ((inputs, outputs),) = case.data_sets
    if case.name not in ERRATA:
        return [as_array(value) for value in outputs]
    named = {value.name: array for value, array in zip(case.model.graph.input, inputs, strict=True)}
    corrected = ERRATA[case.name](case.model, named)
    assert not np.allclose(corrected[0], outputs[0], case.rtol, case.atol), "the case is no longer an erratum"
    return corrected


def prepare(case: Case) -> tuple[onnx.ModelProto, list[np.ndarray]]:
    """NumPy's files have no bfloat16, so such values cross the model's edge as float32, which holds them exactly."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    inputs = [as_array(value) for value in case.data_sets[0][0]]
    if operators_of(case) <= WITH_CONSTANT_PARAMETERS:
        parameters = zip(graph.input[1:], inputs[1:], strict=True)
        graph.initializer.extend(numpy_helper.from_array(array, value.name) for value, array in parameters)
        del graph.input[1:], inputs[1:]
    for index, value in enumerate(graph.input):
        if value.type.tensor_type.elem_type == TensorProto.BFLOAT16:
            graph.node.insert(
                0, helper.make_node("Cast", [f"{value.name}/wide"], [value.name], to=TensorProto.BFLOAT16)
            )
            value.name, value.type.tensor_type.elem_type = f"{value.name}/wide", TensorProto.FLOAT
            inputs[index] = inputs[index].astype(np.float32)
    for value in graph.output:
        if value.type.tensor_type.elem_type == TensorProto.BFLOAT16:
            graph.node.append(helper.make_node("Cast", [value.name], [f"{value.name}/wide"], to=TensorProto.FLOAT))
            value.name, value.type.tensor_type.elem_type = f"{value.name}/wide", TensorProto.FLOAT
    return model, inputs


@pytest.mark.parametrize("name", [name for name in WITH_CLAIMED if name not in BEYOND_LIMITS])
def test_case(name: str, request: pytest.FixtureRequest) -> None:
    if name in MISSES:
        request.applymarker(pytest.mark.xfail(reason=MISSES[name], strict=True))
    case = CASES[name]
    for outputs in outputs_of_each_back_end(*prepare(case)):
        for actual, value in zip(outputs, expected_outputs(case), strict=True):
            expected, rtol = value, case.rtol
            if expected.dtype.name == "bfloat16":
                expected, rtol = expected.astype(np.float32), max(rtol, 2**-6)  # the rule of onnx's own runner
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", BEYOND_LIMITS)
def test_case_beyond_a_limit_is_refused(name: str) -> None:
    assert BEYOND_LIMITS[name] in refusal(CASES[name].model, [])


@pytest.mark.parametrize("operator", sorted(UNCLAIMED))
def test_other_operator_is_refused_by_name(operator: str) -> None:
    assert operator in refusal(CASES[UNCLAIMED[operator]].model, [])


def test_every_claimed_operator_has_a_case() -> None:
    tested = set().union(*(operators_of(CASES[name]) for name in WITH_CLAIMED if name not in BEYOND_LIMITS))
    assert CLAIMED - tested <= {"GlobalLpPool"}  # which test_operators.py has
