"""Kinds of fault that users have met in other runtimes: the corpus's case of each, and variations worked out here."""

import itertools
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from onnx_support import check, floats, integers, make_model, single_node
from support import load_numbered

ROW = np.arange(1, 12, dtype=np.float32) * np.float32([1, -1] * 5 + [1])


def test_every_case_of_the_corpus(corpus: Path) -> None:
    folders = sorted((corpus / "edge-cases").iterdir())
    assert len(folders) >= 18
    for folder in folders:
        (model,) = folder.glob("model.*")
        check(model, load_numbered(folder, "input"), load_numbered(folder, "output"))


def ceil_windows(length: int, size: int, stride: int, pad: int) -> list[range]:
    """Positions in the input. A window starts before the end padding, and is cut where that padding ends."""
    starts = (index * stride - pad for index in range(math.ceil((length + 2 * pad - size) / stride) + 1))
    return [range(start, min(start + size, length + pad)) for start in starts if start < length]


@pytest.mark.parametrize("opset", [10, 19, 22])
@pytest.mark.parametrize(("length", "size", "stride", "pad"), [(6, 3, 2, 1), (11, 4, 3, 1), (5, 2, 2, 1), (7, 3, 4, 2)])
def test_ceil_mode_neither_counts_an_overhang_nor_starts_in_the_padding(
    opset: int, length: int, size: int, stride: int, pad: int
) -> None:
    x = ROW[:length]
    windows = ceil_windows(length, size, stride, pad)
    inside = [x[max(window.start, 0) : window.stop] for window in windows]
    window = {"kernel_shape": [size], "strides": [stride], "pads": [pad, pad], "ceil_mode": 1, "opset": opset}
    for op_type, attributes, expected in [
        ("MaxPool", {}, [cells.max() for cells in inside]),
        ("AveragePool", {}, [cells.mean() for cells in inside]),
        ("AveragePool", {"count_include_pad": 1}, [c.sum() / len(w) for c, w in zip(inside, windows, strict=True)]),
    ]:
        check(*single_node(op_type, [x[None, None]], **window, **attributes), [np.float32([[expected]])])


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("size", "stride", "dilation"), [(2, 1, 3), (3, 2, 2), (4, 3, 2), (2, 7, 1), (1, 4, 1)])
def test_automatic_padding_follows_the_dilated_kernel_and_is_never_negative(
    mode: str, size: int, stride: int, dilation: int
) -> None:
    weights, outputs = np.arange(1, size + 1, dtype=np.float32), math.ceil(len(ROW) / stride)
    span = (size - 1) * dilation + 1
    total = max((outputs - 1) * stride + span - len(ROW), 0)
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    padded = np.pad(ROW, (before, total - before))
    expected = [padded[i * stride : i * stride + span : dilation] @ weights for i in range(outputs)]
    operands = [ROW[None, None], weights[None, None]]
    model = single_node("Conv", operands, auto_pad=mode, strides=[stride], dilations=[dilation])
    check(*model, [np.float32([[expected]])])


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("size", "stride"), [(3, 2), (4, 2), (6, 3), (2, 1)])
def test_a_transposed_convolution_is_cropped_to_the_input_times_the_stride(mode: str, size: int, stride: int) -> None:
    weights, spread = np.arange(1, size + 1, dtype=np.float32), np.zeros((len(ROW) - 1) * stride + 1, np.float32)
    spread[::stride] = ROW
    total = size - stride
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    expected = np.convolve(spread, weights)[before : before + len(ROW) * stride]
    model = single_node("ConvTranspose", [ROW[None, None], weights[None, None]], auto_pad=mode, strides=[stride])
    check(*model, [expected[None, None]])


@pytest.mark.parametrize(("channels", "groups", "size"), [(3, 1, 1), (20, 1, 3), (20, 20, 3), (18, 2, 3)])
def test_every_channel_of_every_image_gets_its_own_bias(channels: int, groups: int, size: int) -> None:
    x, bias = np.ones((3, channels, 9, 9), np.float32), np.arange(channels, dtype=np.float32)
    weights = np.zeros((channels, channels // groups, size, size), np.float32)
    model = single_node("Conv", [x, weights, bias], group=groups, pads=[size // 2] * 4)
    check(*model, [x * bias[:, None, None]])


@pytest.mark.parametrize("beta", [0.0, 1.0, -2.0])
@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (3, 1), (3,), (3, 3)])
def test_an_addend_of_any_shape_broadcasts_in_gemm(shape: tuple[int, ...], beta: float) -> None:
    rng = np.random.default_rng(0)
    a, b, c = floats(rng, 3, 4), floats(rng, 4, 3), floats(rng, *shape)
    check(*single_node("Gemm", [a, b, c], beta=beta, opset=10), [a @ b + beta * c])


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1, 1), (1, 1, 1, 1, 1), (4, 1, 1), (4,)])
@pytest.mark.parametrize("order", ["y,c", "c,y"])
def test_a_small_constant_after_a_convolution_broadcasts_as_it_should(shape: tuple[int, ...], order: str) -> None:
    rng = np.random.default_rng(0)
    x, c = floats(rng, 2, 4, 4, 4), floats(rng, *shape)
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"]), helper.make_node("Sub", order.split(","), ["z"])]
    model = make_model(nodes, {"x": x}, {"w": np.eye(4, dtype=np.float32)[..., None, None], "c": c})
    check(model, [x], [x - c if order == "y,c" else c - x])


@pytest.mark.parametrize("before", [0, 2])
@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_zeros_from_a_pad_are_data_to_the_pool_after_it(pool: str, before: int) -> None:
    x = -np.abs(ROW)
    nodes = [
        helper.make_node("Pad", ["x", "pads"], ["padded"]),
        helper.make_node(pool, ["padded"], ["y"], kernel_shape=[3]),
    ]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, (before, 1)), 3)
    model = make_model(nodes, {"x": x[None, None]}, {"pads": integers(0, 0, before, 0, 0, 1)})
    check(model, [x[None, None]], [(windows.max(1) if pool == "MaxPool" else windows.mean(1))[None, None]])


@pytest.mark.parametrize(("before", "after"), [(-2, 3), (1, -4), (-5, -6)])
def test_negative_pads_crop_also_before_a_convolution(before: int, after: int) -> None:
    nodes = [helper.make_node("Pad", ["x", "pads"], ["padded"])]
    if before + after > -len(ROW):
        nodes.append(helper.make_node("Conv", ["padded", "w"], ["y"]))
    constants = {"pads": integers(0, 0, before, 0, 0, after), "w": np.ones((1, 1, 1), np.float32)}
    expected = np.pad(ROW[max(-before, 0) : len(ROW) + min(after, 0)], (max(before, 0), max(after, 0)))
    check(make_model(nodes, {"x": ROW[None, None]}, constants), [ROW[None, None]], [expected[None, None]])


@pytest.mark.parametrize("order", sorted(set(itertools.permutations(["x", "none", "none"]))))
def test_an_empty_slice_adds_nothing_wherever_it_is_joined(order: tuple[str, ...]) -> None:
    nodes = [
        helper.make_node("Slice", ["x", "start", "end"], ["none"]),
        helper.make_node("Concat", order, ["y"], axis=0),
    ]
    check(make_model(nodes, {"x": ROW}, {"start": integers(5), "end": integers(2)}), [ROW], [ROW])


@pytest.mark.parametrize(
    ("op_type", "identity"),
    [("ReduceSum", 0), ("ReduceProd", 1), ("ReduceL2", 0), ("ReduceMax", -np.inf), ("ReduceLogSumExp", -np.inf)],
)
def test_a_reduction_of_nothing_is_its_identity(op_type: str, identity: float) -> None:
    x = np.zeros((2, 0, 3), np.float32)
    check(*single_node(op_type, [x, integers(1)], keepdims=0), [np.full((2, 3), identity, np.float32)])


@pytest.mark.parametrize("level", [0.1, 1234.0, -3e6, 1e15])
@pytest.mark.parametrize("length", [7, 384, 1001])
def test_constant_data_normalises_to_zeros(level: float, length: int) -> None:
    x, ones = np.full((2, 2, length), level, np.float32), np.ones(length, np.float32)
    check(*single_node("LayerNormalization", [x, ones, ones]), [np.ones_like(x)])
    check(*single_node("InstanceNormalization", [x, ones[:2], ones[:2]]), [np.ones_like(x)])


@pytest.mark.parametrize(
    ("a", "b"), [(np.uint8(255), np.int8(-128)), (np.int8(-128), np.int8(-128)), (np.uint8(255),) * 2]
)
def test_extreme_bytes_never_saturate_a_sum(a: np.integer, b: np.integer) -> None:
    operands = [np.full((7, 1001), a), np.full((1001, 19), b)]
    for fed in ((0,), (0, 1)):
        check(*single_node("MatMulInteger", operands, fed=fed), [np.full((7, 19), 1001 * int(a) * int(b), np.int32)])


@pytest.mark.parametrize("mode", ["round_prefer_ceil", "round_prefer_floor"])
@pytest.mark.parametrize(("length", "size"), [(20, 6), (14, 3), (10, 15), (22, 7), (28, 42), (6, 19)])
def test_an_exact_tie_between_cells_goes_the_stated_way(mode: str, length: int, size: int) -> None:
    half = Fraction(1, 2)
    places = [(index + half) * Fraction(length, size) - half for index in range(size)]
    cells = [math.floor(place + half) if mode == "round_prefer_ceil" else math.ceil(place - half) for place in places]
    model = single_node("Resize", [np.arange(length, dtype=np.float32), None, None, integers(size)], nearest_mode=mode)
    check(*model, [np.clip(np.float32(cells), 0, length - 1)])


@pytest.mark.parametrize("exponent", [0.5, 1, 1.5, 3, 4, 10, -1, -2.5])
def test_a_power_that_is_whole_does_not_fall_short(exponent: float) -> None:
    roots = np.arange(1.0, 64) if exponent > 0 else 0.5 ** np.arange(12)
    bases = roots if exponent % 1 == 0 else roots**2
    x = np.float32(bases[bases**exponent <= 2**24])
    nodes = [helper.make_node("Pow", ["x", "exponent"], ["power"]), helper.make_node("Floor", ["power"], ["y"])]
    model = make_model(nodes, {"x": x}, {"exponent": np.float32(exponent)})
    check(model, [x], [np.float32(np.float64(x) ** exponent)], 0)
