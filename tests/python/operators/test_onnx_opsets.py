"""The basic operators, at every opset where their schema changed, on every type that it allows and on empty tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import TensorProto, defs, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from assay import Error, Session, UnsupportedError
from onnx_support import Arrays, check, floats, make_model, onnx_reference, onnx_runtime, single_node

FIRST_OPSET = 7
IMAGE = (2, 4, 4, 6)
CHANNELS = (4,)
WINDOW = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 0, 0, 1], "dilations": [1, 2], "ceil_mode": 1}
REDUCTION = {"axes": [1, 3], "keepdims": 0, "noop_with_empty_axes": 1}
SCALES = [1.0, 1.0, 2.0, 1.5]

# The operands of each operator by name, of which a version takes those that it has, as attributes or as inputs. A tuple
# is the shape of random data in the type under test. Input 0, and any required input not named here, is an IMAGE.
OPERANDS: dict[str, dict[str, Any]] = {
    op_type: operands
    for op_types, operands in {
        "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Identity Log": {},
        "Log1p Mish Neg NonZero Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Tan": {},
        "Tanh GlobalAveragePool GlobalMaxPool IsNaN Max Mean Min Sum Where": {},
        "Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Mul Or": {"B": (6,)},
        "Sub Xor": {"B": (4, 1)},
        "ArgMax ArgMin": {"axis": 2, "keepdims": 0, "select_last_index": 1},
        "AveragePool LpPool MaxPool": {**WINDOW, "count_include_pad": 1, "p": 3},
        "BatchNormalization": {
            **dict.fromkeys(["scale", "B", "mean", "var", "input_mean", "input_var"], CHANNELS),
            "epsilon": 0.1,
        },
        "BitShift": {"direction": "LEFT"},
        "Cast": {"to": TensorProto.DOUBLE},
        "Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu": {"alpha": 0.5, "beta": 0.25, "gamma": 2.0},
        "Clip": {"min": 1.0, "max": 2.0},
        "Concat Flatten Hardmax LogSoftmax Softmax": {"axis": 2},
        "Conv": {**WINDOW, "W": (6, 2, 2, 3), "B": (6,), "group": 2},
        "ConvTranspose": {**WINDOW, "W": (4, 3, 2, 3), "B": (6,), "group": 2, "output_padding": [1, 0]},
        "DepthToSpace SpaceToDepth": {"blocksize": 2, "mode": "CRD"},
        "Dropout": {"ratio": 0.25, "seed": 1},
        "Expand": {"shape": [3, 1, 1, 1, 1]},
        "Gather": {"indices": [3, 0], "axis": 1},
        "Gelu": {"approximate": "tanh"},
        "Gemm": {"A": (2, 3), "B": (4, 3), "C": (4,), "transB": 1, "alpha": 2.0, "beta": 3.0},
        "GlobalLpPool LpNormalization": {"p": 1, "axis": 1},
        "GroupNormalization": {"scale": CHANNELS, "bias": CHANNELS, "num_groups": 4, "stash_type": 1},
        "InstanceNormalization": {"scale": CHANNELS, "B": CHANNELS, "epsilon": 0.1},
        "IsInf": {"detect_negative": 0},
        "LRN": {"size": 3, "alpha": 0.1, "bias": 2.0},
        "LayerNormalization RMSNormalization": {"Scale": (4, 6), "scale": (4, 6), "B": (4, 6), "axis": 2},
        "MatMul": {"B": (6, 3)},
        "MeanVarianceNormalization": {"axes": [2, 3], "epsilon": 0.1},
        "Mod": {"fmod": 1},
        "PRelu": {"slope": (6,)},
        "Pad": {"pads": [0, 1, 0, 2, 0, 0, 1, 1], "value": 1.0, "constant_value": 1.0},
        "Pow": {"Y": (6,)},
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum": REDUCTION,
        "ReduceProd ReduceSumSquare": {"axes": [-3]},
        "Reshape": {"shape": [-1, 8, 12], "allowzero": 1},
        "Resize Upsample": {"scales": SCALES, "roi": [], "nearest_mode": "ceil"},
        "Shape": {"start": 1, "end": -1},
        "Shrink": {"bias": 1.0, "lambd": 1.5},
        "Slice": {"starts": [1, -5], "ends": [3, 99], "axes": [1, 3], "steps": [1, 2]},
        "Split": {"axis": 3, "split": [2, 4]},
        "Squeeze": {"data": (2, 1, 3, 1), "axes": [1]},
        "Tile": {"repeats": [1, 2, 1, 2]},
        "Transpose": {"perm": [0, 3, 1, 2]},
        "Unsqueeze": {"axes": [3, 0]},
    }.items()
    for op_type in op_types.split()
}

NUMBERS = {name.lower(): number for name, number in TensorProto.DataType.items()}
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float": 2e-5, "double": 2e-5}


def versions(op_type: str) -> Iterator[int]:
    for opset in range(FIRST_OPSET, defs.onnx_opset_version() + 1):
        if defs.has(op_type, opset):
            is_withdrawal = (op_type, opset) == ("Upsample", 10)
            if opset in (FIRST_OPSET, defs.get_schema(op_type, opset).since_version) and not is_withdrawal:
                yield opset


def type_names(schema: defs.OpSchema) -> list[str]:
    names = (text[len("tensor(") : -1] for text in schema.inputs[-1 if schema.name == "Where" else 0].types)
    return sorted(name for name in names if name in NUMBERS and not name.startswith(("string", "complex")))


def numpy_type(name: str) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(NUMBERS[name])


def levels(name: str) -> list[float]:
    """Numbers that the type holds exactly."""
    if name in TOLERANCES:
        return [0.25, 0.5, 0.75, 1.25, 1.5, 2.5]
    if name == "float8e8m0":
        return [1, 2]
    return [0, 1] if name in ("bool", "int2") else [1, 2, 3]


def build(op_type: str, opset: int, values: list[float], dtype: Any, batch: int) -> tuple[onnx.ModelProto, Arrays]:
    schema, given, rng = defs.get_schema(op_type, opset), OPERANDS[op_type], np.random.default_rng(opset)
    operands: list[np.ndarray | None] = []
    variadic = [formal for formal in schema.inputs if formal.option.name == "Variadic"]
    for formal in [*schema.inputs, *variadic]:
        value = given.get(formal.name, None if formal.option.name == "Optional" else IMAGE)
        if isinstance(value, tuple):
            shape = (batch, *value[1:]) if value == IMAGE or not operands else value
            is_condition = formal.name == "condition"
            operands.append(rng.random(shape) < 0.5 if is_condition else rng.choice(values, shape).astype(dtype))
        elif isinstance(value, list):
            operands.append(np.array(value, np.float32 if formal.name in ("scales", "roi") else np.int64))
        else:
            operands.append(None if value is None else np.array(value, np.float32 if op_type == "Dropout" else dtype))
    while operands[-1] is None:
        operands.pop()
    attributes = {name: value for name, value in given.items() if name in schema.attributes}
    return single_node(op_type, operands, output_count=2 if op_type == "Split" else 1, opset=opset, **attributes)


def oracle(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    try:
        return onnx_runtime(model, inputs)
    except (runtime_errors.NotImplemented, runtime_errors.Fail, runtime_errors.InvalidGraph):
        return onnx_reference(model, inputs)


def check_type(op_type: str, opset: int, name: str, batch: int = IMAGE[0]) -> None:
    """The oracles lack most types, so they get the same numbers as float32 wherever the operator takes that."""
    schema, dtype = defs.get_schema(op_type, opset), numpy_type(name)
    stand_in = np.float32 if "float" in type_names(schema) else dtype
    expected = oracle(*build(op_type, opset, levels(name), stand_in, batch))
    if stand_in != dtype and expected[0].dtype == stand_in:
        expected = [(array if "float" in dtype.name else array.astype(np.int64)).astype(dtype) for array in expected]
    model, inputs = build(op_type, opset, levels(name), dtype, batch)
    if name == "bfloat16" and expected[0].dtype == dtype:
        # NumPy does not count it as a float, and would compare it exactly.
        model.graph.node.append(helper.make_node("Cast", ["y0"], ["wide"], to=TensorProto.FLOAT))
        model.graph.output[0].name, expected[0] = "wide", expected[0].astype(np.float32)
    check(model, inputs, expected, TOLERANCES.get(name, 0))


@pytest.mark.parametrize("op_type", sorted(OPERANDS))
def test_every_version_and_the_types_that_it_adds(op_type: str) -> None:
    seen: set[str] = set()
    for opset in versions(op_type):
        names = type_names(defs.get_schema(op_type, opset))
        for name in sorted({*names} - seen | {"float" if "float" in names else names[0]}):
            print(f"opset {opset}, {name}")
            check_type(op_type, opset, name)
        seen.update(names)


@pytest.mark.parametrize("op_type", sorted(OPERANDS))
def test_an_empty_batch(op_type: str) -> None:
    """The results are those for a full batch, with nothing where that has its rows."""
    opset = max(versions(op_type))
    names = type_names(defs.get_schema(op_type, opset))
    name = "float" if "float" in names else names[0]
    if op_type in ("Flatten", "NonZero", "Shape", "Size"):
        check_type(op_type, opset, name, batch=0)
        return
    full = oracle(*build(op_type, opset, levels(name), numpy_type(name), IMAGE[0]))
    batch_axis = 1 if op_type in ("Expand", "Unsqueeze") else 0
    expected = [array.take([], batch_axis) for array in full]
    check(*build(op_type, opset, levels(name), numpy_type(name), 0), expected)


@pytest.mark.parametrize(
    ("opset", "shape", "outputs", "attributes"),
    [
        (7, (3, 4, 5), 1, {"spatial": 0}),
        (14, (3,), 3, {"training_mode": 1, "momentum": 0.7}),
        (15, (3,), 3, {"training_mode": 1, "epsilon": 0.1}),
    ],
)
@pytest.mark.parametrize("is_open", [False, True])
def test_batch_normalization_by_pixel_and_in_training(
    opset: int, shape: tuple[int, ...], outputs: int, attributes: dict[str, Any], is_open: bool
) -> None:
    rng = np.random.default_rng(opset)
    operands = [floats(rng, 2, 3, 4, 5), *(np.abs(floats(rng, *shape)) for _ in range(4))]
    model, inputs = single_node(
        "BatchNormalization", operands, output_count=outputs, opset=opset, is_open=is_open, **attributes
    )
    check(model, inputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize(("ratio", "trains"), [(0.5, False), (0, True)])
def test_dropout_learns_at_run_time_that_it_drops_nothing(ratio: float, trains: bool) -> None:
    x = floats(np.random.default_rng(0), 2, 3)
    operands = [x, np.array(ratio, np.float32), np.array(trains)]
    check(*single_node("Dropout", operands, fed=(0, 1, 2), output_count=2), [x, np.ones(x.shape, bool)])


def test_gemm_transposes_a_batch_of_open_rank() -> None:
    rng = np.random.default_rng(0)
    a, b = floats(rng, 2, 3, 4), floats(rng, 3, 5)
    check(*single_node("Gemm", [a, b], opset=29, is_open=True, transA=1), [a.swapaxes(1, 2) @ b])


def test_a_later_opset_refuses_only_what_is_unknown() -> None:
    x, later = floats(np.random.default_rng(0), 5), defs.onnx_opset_version() + 10
    check(*single_node("Relu", [x], opset=later), [np.maximum(x, 0)])
    model, _ = single_node("Relu", [x], opset=later, slope=0.5)
    with pytest.raises(UnsupportedError, match='attribute "slope"'):
        Session(model.SerializeToString())


def sparse_model(indices: list[Any], *, as_node: bool) -> onnx.ModelProto:
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices, np.int64)), [2, 3])
    nodes = [helper.make_node("Constant", [], ["w"], sparse_value=sparse)] if as_node else []
    model = make_model([*nodes, helper.make_node("Add", ["x", "w"], ["y"])], {"x": np.ones(3, np.float32)})
    model.graph.sparse_initializer.extend([] if as_node else [sparse])
    return model


@pytest.mark.parametrize("as_node", [False, True])
def test_sparse_constants(as_node: bool) -> None:
    for indices in [1, 5], [[0, 1], [1, 2]]:
        expected = np.array([[1, 6, 1], [1, 1, 8]], np.float32)
        check(sparse_model(indices, as_node=as_node), [np.ones(3, np.float32)], [expected])
    for indices in [1, 6], [[0, 3], [1, 2]], [-1, 0], [1]:
        with pytest.raises(Error, match="sparse tensor"):
            Session(sparse_model(indices, as_node=as_node).SerializeToString())


MODES = [
    ("Softmax", 11, {}),
    ("LogSoftmax", 11, {"axis": -3}),
    ("Hardmax", 11, {}),
    ("ReduceSum", 11, {"axes": [-1]}),
    ("ReduceL2", 18, {"noop_with_empty_axes": 1}),
    ("ReduceLogSumExp", 18, {"noop_with_empty_axes": 1}),
    ("ReduceSumSquare", 18, {"noop_with_empty_axes": 1}),
    ("Flatten", 11, {"axis": -1}),
    ("Clip", 7, {"max": 0.5}),
    ("Pad", 7, {"pads": [0, 0, 2, 1, 0, 0, 1, 2], "mode": "reflect"}),
    ("Upsample", 7, {"scales": SCALES, "mode": "linear"}),
    ("MaxPool", 8, {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ("AveragePool", 7, {"kernel_shape": [3, 3], "strides": [3, 2], "auto_pad": "SAME_UPPER"}),
    ("MeanVarianceNormalization", 9, {}),
]


@pytest.mark.parametrize(("op_type", "opset", "attributes"), MODES)
def test_defaults_and_modes_at_an_open_rank(op_type: str, opset: int, attributes: dict[str, Any]) -> None:
    x = floats(np.random.default_rng(opset), *IMAGE)
    model, inputs = single_node(op_type, [x], opset=opset, is_open=True, **attributes)
    check(model, inputs, onnx_runtime(model, inputs))
