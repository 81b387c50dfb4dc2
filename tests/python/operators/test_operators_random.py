"""Operators with seeded random shapes and attributes, against ONNX Runtime, onnx's evaluator or NumPy."""

import itertools
from typing import Any

import numpy as np
import pytest
from onnx import helper

from onnx_support import (
    check,
    check_against_onnx_runtime,
    draw,
    floats,
    integers,
    make_model,
    onnx_reference,
    onnx_runtime,
    pick,
    single_node,
)

Generator = np.random.Generator


@pytest.fixture(params=range(40))
def rng(request: pytest.FixtureRequest) -> Generator:
    return np.random.default_rng([request.param, *request.function.__name__.encode()])


def same_pads(sizes: list[int], window: dict[str, Any], mode: str) -> list[int]:
    """The pads that the specification gives SAME_UPPER and SAME_LOWER."""
    axes = zip(sizes, window["kernel_shape"], window["strides"], window["dilations"], strict=True)
    totals = [max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in axes]
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return small + large if mode == "SAME_UPPER" else large + small


def random_window(rng: Generator) -> tuple[list[int], dict[str, Any]]:
    """Spatial sizes, and a window that fits them."""
    rank = pick(rng, 1, 2, 2, 2, 3)
    kernel = pick(rng, [1] * rank, [3] * rank, draw(rng, 1, 4, rank))
    dilations = pick(rng, [1] * rank, draw(rng, 1, 3, rank))
    slack = draw(rng, 0, 4 if rank == 3 else 12, rank)
    sizes = [(k - 1) * d + 1 + extra for k, d, extra in zip(kernel, dilations, slack, strict=True)]
    strides = pick(rng, [1] * rank, draw(rng, 1, 3, rank))
    return sizes, {"kernel_shape": kernel, "strides": strides, "dilations": dilations}


def random_padding(rng: Generator, sizes: list[int], window: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
    """Attributes, and the same as explicit pads, which is all that ONNX Runtime takes beside dilations."""
    mode = pick(rng, "NOTSET", "NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
    if mode == "NOTSET":
        pads = [int(rng.integers(k)) for k in window["kernel_shape"] * 2]
        return {"pads": pads}, pads
    return {"auto_pad": mode}, [0] * 2 * len(sizes) if mode == "VALID" else same_pads(sizes, window, mode)


def random_channels(rng: Generator) -> tuple[int, int, int]:
    """Groups, and the input and output channels of each."""
    groups = pick(rng, 1, 1, 2, 3, 19)
    return (groups, 1, pick(rng, 1, 1, 2)) if groups == 19 else (groups, *draw(rng, 1, 36 // groups, 2))


@pytest.mark.parametrize("fed", [(0,), (0, 1, 2)], ids=["constant_filter", "filter_as_input"])
def test_conv(rng: Generator, fed: tuple[int, ...]) -> None:
    sizes, window = random_window(rng)
    padding, pads = random_padding(rng, sizes, window)
    groups, depth, width = random_channels(rng)
    operands = [
        floats(rng, pick(rng, 1, 2), groups * depth, *sizes),
        floats(rng, groups * width, depth, *window["kernel_shape"]),
        pick(rng, None, floats(rng, groups * width)),
    ]
    expected = onnx_runtime(*single_node("Conv", operands, group=groups, pads=pads, **window))
    if pick(rng, True, False):
        del window["kernel_shape"]
    check(*single_node("Conv", operands, fed=fed, group=groups, **padding, **window), expected, 1e-4)


def test_conv_transpose(rng: Generator) -> None:
    sizes, window = random_window(rng)
    groups, depth, width = random_channels(rng)
    kernel, strides, dilations = window["kernel_shape"], window["strides"], window["dilations"]
    extra = [int(rng.integers(stride)) for stride in strides]
    full = [
        (n - 1) * s + (k - 1) * d + 1 + e
        for n, k, s, d, e in zip(sizes, kernel, strides, dilations, extra, strict=True)
    ]
    paddings: list[dict[str, Any]] = [
        {"pads": [int(rng.integers(k)) for k in kernel * 2]},
        {"output_shape": [n - int(rng.integers(k)) for n, k in zip(full, kernel, strict=True)]},
    ]
    if all(k >= s for k, s in zip(kernel, strides, strict=True)):
        paddings += [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}]
    padding = pick(rng, *paddings)
    if "auto_pad" not in padding:
        padding["output_padding"] = extra
    operands = [
        floats(rng, pick(rng, 1, 2), groups * depth, *sizes),
        floats(rng, groups * depth, width, *kernel),
        pick(rng, None, floats(rng, groups * width)),
    ]
    fed = pick(rng, (0,), (0, 1))
    check_against_onnx_runtime(*single_node("ConvTranspose", operands, fed=fed, group=groups, **padding, **window))


def pool_by_hand(op_type: str, x: np.ndarray, pads: list[int], attributes: dict[str, Any]) -> np.ndarray:
    """Padding is NaN, and what a window overhangs is cut off by the slice."""
    rank = x.ndim - 2
    padded = np.pad(
        x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=np.nan
    )
    windows = []
    for axis in range(rank):
        k, s, d = (attributes[name][axis] for name in ("kernel_shape", "strides", "dilations"))
        span, size = (k - 1) * d + 1, padded.shape[2 + axis]
        end = min(size - span + s, size - pads[rank + axis]) if attributes.get("ceil_mode") else size - span + 1
        windows.append([slice(start, start + span, d) for start in range(0, end, s)])
    results = []
    for window in itertools.product(*windows):
        cells = padded[(..., *window)].reshape(*x.shape[:2], -1)
        if op_type == "MaxPool":
            results.append(np.nanmax(cells, -1))
        elif op_type == "LpPool":
            results.append(np.nansum(np.abs(cells) ** attributes["p"], -1) ** (1 / attributes["p"]))
        else:
            results.append(np.nanmean(np.nan_to_num(cells) if attributes["count_include_pad"] else cells, -1))
    return np.stack(results, -1).reshape(*x.shape[:2], *map(len, windows)).astype(np.float32)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
def test_pool(rng: Generator, op_type: str) -> None:
    sizes, attributes = random_window(rng)
    padding, pads = random_padding(rng, sizes, attributes)
    if "pads" in padding:
        attributes["ceil_mode"] = pick(rng, 0, 1)
    attributes |= {"AveragePool": {"count_include_pad": pick(rng, 0, 1)}, "LpPool": {"p": pick(rng, 1, 2, 3)}}.get(
        op_type, {}
    )
    x = floats(rng, pick(rng, 1, 2), pick(rng, 1, 3, 20), *sizes)
    check(*single_node(op_type, [x], **padding, **attributes), [pool_by_hand(op_type, x, pads, attributes)])


def test_max_pool_indices(rng: Generator) -> None:
    sizes, window = random_window(rng)
    pads = [int(rng.integers(k)) for k in window["kernel_shape"] * 2]
    x = floats(rng, 2, 3, *sizes)
    check_against_onnx_runtime(
        *single_node("MaxPool", [x], output_count=2, pads=pads, storage_order=pick(rng, 0, 1), **window)
    )


def test_gemm(rng: Generator) -> None:
    m, k, n = draw(rng, 1, 70, 3)
    a, b = floats(rng, m, k), floats(rng, k, n)
    c = pick(rng, None, floats(rng), floats(rng, n), floats(rng, 1, n), floats(rng, m, 1), floats(rng, m, n))
    alpha, beta, flip_a, flip_b = pick(rng, 1.0, 1.0, -0.5), pick(rng, 1.0, 1.0, 0.0, 2.5), *draw(rng, 0, 1, 2)
    expected = alpha * a.astype(np.float64) @ b + (0 if c is None else beta * c)
    operands = [a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, c]
    fed = pick(rng, (0,), (0, 1), (0, 1, 2), (1,))
    model, inputs = single_node("Gemm", operands, fed=fed, alpha=alpha, beta=beta, transA=flip_a, transB=flip_b)
    check(model, inputs, [expected.astype(np.float32)])


def broadcastable(rng: Generator, shape: list[int]) -> list[int]:
    return [pick(rng, dim, dim, 1) for dim in shape[pick(rng, 0, int(rng.integers(len(shape) + 1))) :]]


def test_matmul(rng: Generator) -> None:
    m, k, n = draw(rng, 1, 40, 3)
    batch = draw(rng, 1, 3, pick(rng, 0, 1, 2, 3))
    a = floats(rng, k) if rng.random() < 0.2 else floats(rng, *broadcastable(rng, batch), m, k)
    b = floats(rng, k) if rng.random() < 0.2 else floats(rng, *broadcastable(rng, batch), k, n)
    expected = np.asarray(a.astype(np.float64) @ b, np.float32)
    check(*single_node("MatMul", [a, b], fed=pick(rng, (0,), (1,), (0, 1))), [expected])


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_broadcasting(rng: Generator, dtype: type) -> None:
    shape = [*draw(rng, 1, 4, pick(rng, 0, 1, 3, 4)), pick(rng, 1, 5, 37)]
    a, b = (np.asarray(floats(rng, *broadcastable(rng, shape)) * 100).astype(dtype) for _ in range(2))
    b[b == 0] = 1
    op_type = pick(rng, "Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "GreaterOrEqual")
    model, inputs = single_node(op_type, [a, b], fed=pick(rng, (0,), (1,), (0, 1)))
    check(model, inputs, onnx_reference(model, inputs))


def random_axes(rng: Generator, rank: int) -> list[int]:
    """At least one, in any order, some counted from the end."""
    return [pick(rng, axis, axis - rank) for axis in rng.permutation(rank).tolist()[: rng.integers(1, rank + 1)]]


REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceL1": lambda x, **where: np.sum(np.abs(x), **where),
    "ReduceL2": lambda x, **where: np.sqrt(np.sum(x * x, **where)),
    "ReduceSumSquare": lambda x, **where: np.sum(x * x, **where),
    "ReduceLogSum": lambda x, **where: np.log(np.sum(x, **where)),
    "ReduceLogSumExp": lambda x, **where: np.log(np.sum(np.exp(x), **where)),
}


@pytest.mark.parametrize("opset", [11, 18])
def test_reduction(rng: Generator, opset: int) -> None:
    op_type, keep = pick(rng, *REDUCTIONS), pick(rng, 0, 1)
    x = floats(rng, *draw(rng, 1, 5, pick(rng, 1, 2, 4, 5)))
    x = np.exp(x / 8) if op_type in ("ReduceLogSum", "ReduceProd") else x
    axes = random_axes(rng, x.ndim)
    expected = np.asarray(REDUCTIONS[op_type](x.astype(np.float64), axis=tuple(axes), keepdims=bool(keep)), np.float32)
    if opset < 18:
        check(*single_node(op_type, [x], opset=opset, axes=axes, keepdims=keep), [expected])
    else:
        check(*single_node(op_type, [x, integers(*axes)], opset=opset, keepdims=keep), [expected])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(rng: Generator, mode: str) -> None:
    x = floats(rng, 1, *draw(rng, 2, 7, 3))
    axes = pick(rng, [2, 3], [3, 2], [3], [1, 3], [3, 1, 2])
    coordinates = pick(
        rng,
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    )
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates, "axes": axes}
    roi = scales = sizes = None
    if coordinates == "tf_crop_and_resize":
        roi = np.concatenate([rng.uniform(-0.2, 0.4, len(axes)), rng.uniform(0.6, 1.2, len(axes))]).astype(np.float32)
        attributes["extrapolation_value"] = 7.0
    if roi is None and pick(rng, True, False):
        scales = np.array([pick(rng, 0.5, 1, 2, 4) for _ in axes], np.float32)
    elif mode == "nearest":
        # The oracle divides by a rounded scale. Powers of two keep it exact where a coordinate is a tie.
        sizes = integers(*(x.shape[axis] * pick(rng, 1, 2, 4) for axis in axes))
    else:
        sizes = integers(*draw(rng, 1, 11, len(axes)))
    if mode == "nearest":
        attributes["nearest_mode"] = pick(rng, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        attributes |= {
            "antialias": pick(rng, 0, 1),
            "exclude_outside": pick(rng, 0, 1),
            "cubic_coeff_a": pick(rng, -0.5, -0.75),
        }
    model, inputs = single_node("Resize", [x, roi, scales, sizes], **attributes)
    check(model, inputs, onnx_reference(model, inputs))


def test_resize_nearest_by_inexact_scales(rng: Generator) -> None:
    x = floats(rng, 1, 2, *draw(rng, 5, 20, 2))
    scales = np.array([1, 1, *(pick(rng, 1 / 3, 0.6, 0.7, 1.1, 1.5, 3) for _ in range(2))], np.float32)
    check_against_onnx_runtime(
        *single_node("Resize", [x, None, scales], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(rng: Generator, mode: str) -> None:
    x = floats(rng, *draw(rng, 3, 5, pick(rng, 1, 2, 4)))
    axes = random_axes(rng, x.ndim)
    amounts = draw(rng, -1, 6, 2 * len(axes))
    crop, widths = [slice(None)] * x.ndim, [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :], strict=False):
        crop[axis] = slice(max(-before, 0), x.shape[axis] + min(after, 0))
        widths[axis] = (max(before, 0), max(after, 0))
    value = floats(rng) if mode == "constant" else None
    expected = np.pad(x[tuple(crop)], widths, mode, **({} if value is None else {"constant_values": value}))
    check(*single_node("Pad", [x, integers(*amounts), value, integers(*axes)], mode=mode), [expected], 0)


def test_slice(rng: Generator) -> None:
    x = floats(rng, *draw(rng, 1, 6, pick(rng, 1, 2, 4)))
    axes = random_axes(rng, x.ndim)
    starts = [int(rng.integers(-x.shape[axis], 8)) for axis in axes]
    ends = [pick(rng, -(2**63), 2**63 - 1, *draw(rng, -8, 8, 2)) for _ in axes]
    steps = [pick(rng, 1, 1, 2, -1, -3, 2**63 - 1, -(2**63) + 1) for _ in axes]
    index = [slice(None)] * x.ndim
    for axis, *limits in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*limits)
    check(
        *single_node("Slice", [x, *(integers(*values) for values in (starts, ends, axes, steps))]), [x[tuple(index)]], 0
    )


def test_operator_after_a_convolution(rng: Generator) -> None:
    """The fast back end changes the layout for the convolution, and carries that on into what follows."""
    axis = pick(rng, 0, 1, 2, 3, -1, -3)
    constants = {
        "w": floats(rng, 8, 3, 3, 3) / 4,
        "axes": integers(*random_axes(rng, 4)),
        "pair": integers(3, 1),
        "starts": integers(1, 0),
        "ends": integers(2, 5),
        "pads": integers(*draw(rng, 0, 2, 8)),
        "scales": np.array([1, 1, 2, 1.5], np.float32),
        "channels": np.exp(floats(rng, 8)),
        "row": floats(rng, 6),
    }
    followers = [
        helper.make_node("Softmax", ["c"], ["y"], axis=axis),
        helper.make_node("Concat", ["c", "c"], ["y"], axis=axis),
        helper.make_node("Split", ["c"], ["y", "z"], axis=axis, num_outputs=2),
        helper.make_node("ReduceMean", ["c", "axes"], ["y"], keepdims=pick(rng, 0, 1)),
        helper.make_node("GlobalMaxPool", ["c"], ["y"]),
        helper.make_node("Slice", ["c", "starts", "ends"], ["y"]),
        helper.make_node("Slice", ["c", "starts", "ends", "pair"], ["y"]),
        helper.make_node("Pad", ["c", "pads"], ["y"]),
        helper.make_node("Resize", ["c", "", "scales"], ["y"], mode="linear"),
        helper.make_node("MaxPool", ["c"], ["y", "z"], kernel_shape=[2, 2]),
        helper.make_node("LRN", ["c"], ["y"], size=3, alpha=0.5),
        helper.make_node("InstanceNormalization", ["c", "channels", "channels"], ["y"]),
        helper.make_node("BatchNormalization", ["c", *["channels"] * 4], ["y"]),
        helper.make_node("DepthToSpace", ["c"], ["y"], blocksize=2, mode=pick(rng, "DCR", "CRD")),
        helper.make_node("SpaceToDepth", ["c"], ["y"], blocksize=2),
        helper.make_node("Sub", ["row", "c"], ["y"]),
    ]
    inputs = {"x": floats(rng, 2, 3, 4, 6)}
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"], pads=[1, 1, 1, 1])]
    for index, node in enumerate(followers):
        node.output[:] = [f"{name}{index}" for name in node.output]
        nodes.append(node)
    outputs = [name for node in followers for name in node.output]
    check_against_onnx_runtime(make_model(nodes, inputs, constants, outputs=outputs), inputs)
