"""Corners of single operators: integers, old opsets, open ranks, flat data, and attributes that make no sense."""

from typing import Any

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_support import check, check_against_onnx_runtime, floats, integers, make_model, reals, single_node
from support import refusal, verify_model

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def sample(*shape: int) -> np.ndarray:
    return floats(np.random.default_rng(shape), *shape)


@pytest.mark.parametrize(
    ("op_type", "dtype", "operands", "expected"),
    [
        ("Add", np.int8, [[127, -128], [1, -1]], [-128, 127]),
        ("Sub", np.uint16, [[0], [1]], [65535]),
        ("Mul", np.int64, [[HIGHEST, 2**53 + 1], [2, 3]], [-2, 3 * 2**53 + 3]),
        ("Div", np.int64, [[7, -7, 7, LOWEST], [2, 2, 0, -1]], [3, -3, 0, LOWEST]),
        ("Div", np.int32, [[5, -(2**31)], [0, -1]], [0, -(2**31)]),
        ("Div", np.uint64, [[2**64 - 1], [2]], [2**63 - 1]),
        ("Mod", np.int64, [[-7, 7, 7, LOWEST], [3, -3, 0, -1]], [2, -2, 0, 0]),
        ("Pow", np.int64, [[3, 2, -1, -1, 0], [39, -1, -3, -4, 0]], [3**39, 0, -1, 1, 1]),
        ("Max", np.uint64, [[2**63, 1], [5, 2]], [2**63, 2]),
        ("Neg", np.int8, [[-128, 5]], [-128, -5]),
        ("Abs", np.int64, [[LOWEST, -(2**60) - 1]], [LOWEST, 2**60 + 1]),
        ("Relu", np.int64, [[HIGHEST - 1, -1]], [HIGHEST - 1, 0]),
        ("Clip", np.int64, [[0, 2**40], 2**24 + 1, 2**30 + 1], [2**24 + 1, 2**30 + 1]),
        ("Clip", np.float64, [[0, 1], 0.1, 0.3], [0.1, 0.3]),
        ("ReduceSum", np.int64, [[2**60, 1]], [2**60 + 1]),
        ("ReduceMean", np.int32, [[-3, -4]], [-3]),
        ("Range", np.int64, [HIGHEST - 3, HIGHEST, 2], [HIGHEST - 3, HIGHEST - 1]),
        ("Max", np.float32, [[np.nan, 1], [1, np.nan]], [np.nan, np.nan]),
        ("Relu", np.float32, [[np.nan, np.inf, -np.inf]], [np.nan, np.inf, 0]),
        ("Sigmoid", np.float32, [[-1e30, 0, 1e30]], [0, 0.5, 1]),
        ("Softmax", np.float32, [[-np.inf, 1e30, 1e30]], [0, 0.5, 0.5]),
    ],
)
def test_extreme_values(op_type: str, dtype: type, operands: list[Any], expected: list[Any]) -> None:
    check(*single_node(op_type, [np.array(operand, dtype) for operand in operands]), [np.array(expected, dtype)], 0)


def test_cast_saturates_floats_and_wraps_integers() -> None:
    x = reals(1e10, -1e10, np.nan, -1.9)
    check(*single_node("Cast", [x], to=TensorProto.INT8), [np.array([127, -128, 0, -1], np.int8)])
    check(*single_node("Cast", [integers(300, -1)], to=TensorProto.UINT8), [np.array([44, 255], np.uint8)])
    check(*single_node("Cast", [integers(256, 0)], to=TensorProto.BOOL), [np.array([True, False])])


IMAGE = sample(2, 4, 5, 6)
CHANNELS = np.exp(sample(4))


@pytest.mark.parametrize("is_open", [False, True], ids=["known", "open"])
@pytest.mark.parametrize(
    ("op_type", "opset", "operands", "attributes"),
    [
        *(
            (op_type, 11, [], {"axis": axis})
            for op_type in ("Softmax", "LogSoftmax", "Hardmax")
            for axis in (0, 2, 3, -2)
        ),
        *(("Hardmax", 13, [], {"axis": axis}) for axis in (0, 1, 3, -1, -2)),
        ("Softmax", 9, [], {}),
        ("Clip", 9, [], {"min": -0.5}),
        ("Clip", 11, [None, np.array(0.25, np.float32)], {}),
        ("Pad", 10, [], {"pads": [0, 0, 1, 2, 0, 1, 0, 0], "value": 1.5}),
        ("Slice", 9, [], {"starts": [1, -3], "ends": [1000, -1], "axes": [3, 1]}),
        ("Unsqueeze", 11, [], {"axes": [-1, 1]}),
        ("Split", 11, [], {"split": [1, 3], "axis": 1, "output_count": 2}),
        ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
        ("Upsample", 9, [reals(1, 1, 2, 3)], {}),
        ("Resize", 10, [reals(1, 1, 0.6, 1.5)], {}),
        ("Resize", 10, [reals(1, 1, 0.6, 1.5)], {"mode": "linear"}),
        (
            "Resize",
            11,
            [reals(), reals(), integers(2, 4, 3, 4)],
            {"coordinate_transformation_mode": "tf_half_pixel_for_nn"},
        ),
        ("BatchNormalization", 7, [CHANNELS] * 4, {"spatial": 1, "epsilon": 0.1}),
        ("GroupNormalization", 21, [CHANNELS] * 2, {"num_groups": 2}),
        ("LayerNormalization", 17, [sample(5, 6), sample(5, 6)], {"axis": 2, "output_count": 3}),
        ("Dropout", 7, [], {"ratio": 0.3}),
        ("GlobalAveragePool", 7, [], {}),
        *(("GlobalLpPool", 7, [], {"p": power}) for power in (1, 2, 3)),
        ("LpNormalization", 7, [], {"p": 1, "axis": 1}),
        ("Flatten", 11, [], {"axis": -1}),
        ("Transpose", 7, [], {}),
        ("Size", 7, [], {}),
    ],
)
def test_each_opset_has_its_meaning_whether_or_not_the_rank_is_known(
    op_type: str, opset: int, operands: list[np.ndarray | None], attributes: dict[str, Any], is_open: bool
) -> None:
    check_against_onnx_runtime(*single_node(op_type, [IMAGE, *operands], opset=opset, is_open=is_open, **attributes))


def test_group_normalization_of_opset_18_scales_groups() -> None:
    groups = IMAGE.reshape(2, 2, -1).astype(np.float64)
    unit = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + 1e-5)
    expected = (unit * [[2], [3]] + [[-1], [1]]).reshape(IMAGE.shape).astype(np.float32)
    check(*single_node("GroupNormalization", [IMAGE, reals(2, 3), reals(-1, 1)], opset=18, num_groups=2), [expected])


def test_quantised_tensors_are_plain_integers_between_the_two_operators() -> None:
    constants = {"s": np.array(0.05, np.float32), "z": np.array(100, np.uint8), "t": CHANNELS}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"]),
        helper.make_node("MaxPool", ["q"], ["p"], kernel_shape=[2, 2]),
        helper.make_node("Min", ["p", "z"], ["m"]),
        helper.make_node("DequantizeLinear", ["m", "t"], ["y"], axis=-3),
    ]
    check_against_onnx_runtime(make_model(nodes, {"x": IMAGE}, constants, outputs=["q", "y"]), {"x": IMAGE})


@pytest.mark.parametrize("level", [0, 0.1, 255])
@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("GlobalAveragePool", [], {}),
        ("AveragePool", [], {"kernel_shape": [40, 40], "strides": [30, 30]}),
        ("ReduceSum", [], {}),
        ("ReduceL2", [], {}),
        ("Softmax", [], {"opset": 11}),
        ("LogSoftmax", [], {"opset": 11}),
        ("InstanceNormalization", [CHANNELS] * 2, {}),
        ("LayerNormalization", [sample(100)], {"axis": 1}),
    ],
)
def test_flat_data_raises_no_alarm(
    op_type: str, operands: list[np.ndarray], attributes: dict[str, Any], level: float
) -> None:
    x = np.full((1, 4, 100, 100), level, np.float32)
    assert verify_model(*single_node(op_type, [x, *operands], **attributes))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        *((op_type, {}) for op_type in ("Sigmoid", "Tanh", "Erf", "Exp", "Gelu", "HardSwish", "HardSigmoid", "Swish")),
        *((op_type, {}) for op_type in ("Elu", "Selu", "Celu", "Softplus", "Mish", "LeakyRelu", "Softmax")),
        ("Gelu", {"approximate": "tanh"}),
    ],
)
def test_functions_stay_within_their_bounds_at_every_magnitude(op_type: str, attributes: dict[str, Any]) -> None:
    magnitudes = np.concatenate([np.geomspace(1e-44, 3e38, 4000), np.linspace(0, 110, 20000)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32).reshape(-1, 20)
    assert verify_model(*single_node(op_type, [x], opset=24, **attributes))["verdict"] == "pass"


@pytest.mark.parametrize("is_open", [False, True], ids=["known", "open"])
@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "cause"),
    [
        ("Add", [sample(5)], {}, "do not broadcast"),
        ("Add", [integers(1)], {}, "input 1 is int64"),
        ("Add", [], {}, "input 1 is missing"),
        ("Relu", [IMAGE], {}, "takes at most 1"),
        ("Softmax", [], {"axis": 4}, "axis 4 does not exist"),
        ("Softmax", [], {"axis": 2**40}, "out of range"),
        ("Softmax", [], {"axis": 1.0}, '"axis" must be an integer'),
        ("Concat", [sample(2, 4, 5, 7)], {"axis": 1}, "cannot be joined"),
        ("Concat", [], {}, '"axis" is missing'),
        ("Split", [integers(HIGHEST, HIGHEST)], {"output_count": 2}, "do not add up"),
        ("Reshape", [integers(7, -1)], {}, "cannot be reshaped"),
        ("Reshape", [integers(-1, -1)], {}, "only one dimension"),
        ("Reshape", [integers(2**62, 4)], {}, "more than 2^40"),
        ("Reshape", [reals(240)], {}, "must be int32 or int64"),
        ("Squeeze", [integers(1)], {}, "cannot be squeezed"),
        ("Unsqueeze", [integers(0, -6)], {}, "listed twice"),
        ("Unsqueeze", [integers(*range(9))], {}, "rank 13"),
        ("Transpose", [], {"perm": [0, 1, 2, 2]}, "each axis"),
        ("Transpose", [], {"perm": [1, 0]}, "does not fit"),
        ("Gather", [integers(2)], {}, "index 2 is out of range"),
        ("Slice", [integers(0), integers(1), integers(0), integers(0)], {}, "step cannot be 0"),
        ("Slice", [integers(0, 0), integers(1)], {}, "differ in number"),
        ("Expand", [integers(-1, 1)], {}, "negative"),
        ("Tile", [integers(1, 1, 1, HIGHEST)], {}, "cannot be repeated"),
        ("Pad", [integers(1, 1)], {}, "need 8 pads"),
        ("Pad", [integers(*[HIGHEST] * 8)], {}, "out of range"),
        ("Pad", [integers(-3, *[0] * 7)], {}, "crop more"),
        ("Pad", [integers(-2, 0, 0, 0, 1, 0, 0, 0)], {"mode": "edge"}, "no cells"),
        ("Resize", [None, reals(1, 1, np.nan, 1)], {}, "must be positive"),
        ("Resize", [None, reals(1, 1, 1e30, 1)], {}, "cannot be resized"),
        ("Resize", [None, reals(2, 2)], {}, "vector of 4"),
        ("Resize", [], {}, "neither"),
        ("Resize", [None, reals(1, 1, 1, 1)], {"mode": "area"}, 'mode "area" is not supported'),
        ("DepthToSpace", [], {"blocksize": 3}, "do not fit"),
        ("SpaceToDepth", [], {"blocksize": 0}, "block size"),
        ("MaxPool", [], {"kernel_shape": [2, 2], "strides": [0, 1]}, "at least 1"),
        ("MaxPool", [], {"kernel_shape": [2, 2], "pads": [1, 1]}, '"pads" has the wrong number'),
        ("LpPool", [], {"kernel_shape": [2, 2], "p": 0}, "power"),
        ("LRN", [], {"size": -1}, "size"),
        ("BatchNormalization", [sample(3)] * 4, {}, "4 channels"),
        ("GroupNormalization", [CHANNELS] * 2, {"num_groups": 3}, "do not divide"),
        ("LayerNormalization", [CHANNELS], {}, "does not broadcast"),
        ("QuantizeLinear", [sample(3)], {}, "3 scales"),
        ("ReduceSum", [integers(1, -3)], {}, "listed twice"),
    ],
)
def test_nonsense_is_refused_with_its_node_and_cause(
    op_type: str, operands: list[np.ndarray | None], attributes: dict[str, Any], cause: str, is_open: bool
) -> None:
    message = refusal(*single_node(op_type, [IMAGE, *operands], is_open=is_open, **attributes))
    assert cause in message
    assert op_type in message
