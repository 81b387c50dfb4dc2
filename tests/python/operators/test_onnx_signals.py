"""ONNX's samplers and Fourier transforms, against ONNX Runtime, ONNX's reference and NumPy."""

from typing import Any

import numpy as np
import pytest
from onnx import helper

from assay import Error, Session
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
from support import run_model

EVERY_INPUT = range(5)


def scalar(value: int) -> np.ndarray:
    return np.array(value, np.int64)


def zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_grid_sample(mode: str, padding: str, align_corners: int, axes: int) -> None:
    rng = np.random.default_rng(axes)
    operands = [floats(rng, 2, 2, *draw(rng, 2, 4, axes)), 2 * floats(rng, 2, *draw(rng, 2, 3, axes), axes)]
    if (mode, padding) == ("cubic", "border") and axes != 2:
        operands[1] = operands[1].clip(-1, 1)  # farther out, ONNX's reference differs from ONNX Runtime and PyTorch
    options = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    model, inputs = single_node("GridSample", operands, fed=EVERY_INPUT, is_open=True, **options)
    check(model, inputs, (onnx_runtime if axes == 2 else onnx_reference)(model, inputs))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_in_opset_16(mode: str) -> None:
    rng = np.random.default_rng(0)
    check_against_onnx_runtime(
        *single_node("GridSample", [floats(rng, 1, 2, 4, 5), floats(rng, 1, 3, 3, 2)], opset=16, mode=mode)
    )


def test_grid_far_outside() -> None:
    grid = np.array([1e30, -np.inf, np.inf, -1e30], np.float32).reshape(1, 1, 2, 2)
    x = np.arange(4, dtype=np.float32).reshape(1, 1, 2, 2)
    check(*single_node("GridSample", [x, grid]), [zeros(1, 1, 1, 2)])
    check(*single_node("GridSample", [x, grid], padding_mode="border"), [np.ones((1, 1, 1, 2), np.float32)])


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 40, 30), (2, 1, 3, 4, 5)])
def test_warp_by_constant_matrices(align_corners: int, size: tuple[int, ...]) -> None:
    """The grid is folded, so the verifier must allow for its rounding."""
    rng = np.random.default_rng(1)
    nodes = [
        helper.make_node("AffineGrid", ["theta", "size"], ["grid"], align_corners=align_corners),
        helper.make_node("GridSample", ["x", "grid"], ["y"], align_corners=align_corners),
    ]
    inputs = {"x": floats(rng, *size)}
    model = make_model(nodes, inputs, {"theta": floats(rng, 2, len(size) - 2, len(size) - 1), "size": integers(*size)})
    check(model, inputs, onnx_runtime(model, inputs), 1e-4)


def draw_boxes(rng: np.random.Generator, count: int) -> np.ndarray:
    corners = rng.uniform(-4, 12, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0, 14, (count, 2))]).astype(np.float32)


@pytest.mark.parametrize("seed", range(16))
def test_roi_align(seed: int) -> None:
    rng = np.random.default_rng(seed)
    count = seed % 8
    operands = [floats(rng, 2, 3, 9, 11), draw_boxes(rng, count), rng.integers(0, 2, count)]
    options = {"mode": pick(rng, "avg", "max"), "sampling_ratio": pick(rng, 0, 2), "spatial_scale": pick(rng, 1.0, 0.3)}
    options |= {"output_height": 3, "output_width": 2, "opset": pick(rng, 10, 16)}
    check_against_onnx_runtime(*single_node("RoiAlign", operands, fed=EVERY_INPUT, is_open=True, **options))


def test_random_batch_indices_suit_roi_align() -> None:
    model, _ = single_node("RoiAlign", [zeros(2, 1, 4, 4), zeros(9, 4), np.zeros(9, np.int64)], fed=EVERY_INPUT)
    run_model(model, {})


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool(scale: float) -> None:
    rng = np.random.default_rng(2)
    regions = np.hstack([rng.integers(0, 2, (30, 1)).astype(np.float32), draw_boxes(rng, 30).round()])
    operands = [floats(rng, 2, 3, 9, 11), regions]
    check_against_onnx_runtime(*single_node("MaxRoiPool", operands, pooled_shape=[3, 7], spatial_scale=scale))


@pytest.mark.parametrize("seed", range(6))
def test_deform_conv(seed: int) -> None:
    rng = np.random.default_rng(seed)
    groups, offset_groups = draw(rng, 1, 2, 2)
    kernel, strides, dilations, pads = draw(rng, 1, 3, 2), draw(rng, 1, 2, 2), draw(rng, 1, 2, 2), draw(rng, 0, 1, 4)
    pixels = [(5 + pads[i] + pads[i + 2] - (kernel[i] - 1) * dilations[i] - 1) // strides[i] + 1 for i in range(2)]
    taps = offset_groups * kernel[0] * kernel[1]
    operands = [floats(rng, 2, 4, 5, 5), floats(rng, 6, 4 // groups, *kernel), floats(rng, 2, 2 * taps, *pixels)]
    operands += [pick(rng, None, floats(rng, 6)), pick(rng, None, floats(rng, 2, taps, *pixels))]
    options = {"group": groups, "offset_group": offset_groups, "strides": strides, "dilations": dilations, "pads": pads}
    fed = pick(rng, (0, 2), EVERY_INPUT)
    check_against_onnx_runtime(*single_node("DeformConv", operands, fed=fed, is_open=True, **options))


def test_deform_conv_in_three_dimensions_is_a_shifted_convolution() -> None:
    rng = np.random.default_rng(3)
    x, weights = floats(rng, 1, 2, 4, 4, 5), floats(rng, 3, 2, 2, 3, 2)
    offsets = zeros(1, 36, 3, 2, 4)
    offsets[:, 2::3] = 1
    (padded,) = onnx_runtime(*single_node("Conv", [x, weights], pads=[0, 0, 0, 0, 0, 1]))
    check(*single_node("DeformConv", [x, weights, offsets]), [padded[..., 1:]])


def in_parts(values: np.ndarray) -> np.ndarray:
    parts = [values.real, values.imag] if np.iscomplexobj(values) else [values]
    return np.stack(parts, -1).astype(np.float32)


@pytest.mark.parametrize("length", [None, 1, 2, 5, 16, 97])
@pytest.mark.parametrize("transform", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (17, -2), (20, 0), (20, -3)])
def test_dft(length: int | None, transform: str, opset: int, axis: int) -> None:
    x = floats(np.random.default_rng(4), 3, 12, 7, 1 if transform == "rfft" else 2)
    signal = x[..., 0].astype(np.float64) if transform == "rfft" else x.astype(np.float64) @ [1, 1j]
    expected = in_parts(getattr(np.fft, transform)(signal, length, axis % x.ndim))
    operands = [x, None if length is None else scalar(length), *([scalar(axis)] if opset == 20 else [])]
    options = {
        "inverse": int(transform[0] == "i"),
        "onesided": int("r" in transform),
        "axis": axis if opset == 17 else None,
    }
    check(*single_node("DFT", operands, fed=EVERY_INPUT, opset=opset, is_open=True, **options), [expected])


def test_dft_of_a_long_prime_length() -> None:
    x = floats(np.random.default_rng(5), 1, 65537, 1)
    check(*single_node("DFT", [x]), [in_parts(np.fft.fft(x[..., 0].astype(np.float64)))])


@pytest.mark.parametrize("tail", [(), (1,), (2,)])
@pytest.mark.parametrize("has_window", [False, True])
def test_stft(tail: tuple[int, ...], has_window: bool) -> None:
    rng = np.random.default_rng(6)
    x, window = floats(rng, 2, 50, *tail), floats(rng, 12)
    is_real = tail != (2,)
    signal = x.reshape(2, 50) if is_real else x @ [1, 1j]
    frames = np.lib.stride_tricks.sliding_window_view(signal, 12, 1)[:, ::5] * (window if has_window else 1)
    operands = [x, scalar(5), *([window] if has_window else [None, scalar(12)])]
    expected = in_parts((np.fft.rfft if is_real else np.fft.fft)(frames))
    check(*single_node("STFT", operands, is_open=True, onesided=int(is_real)), [expected])


@pytest.mark.parametrize("op_type", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(op_type: str, periodic: int) -> None:
    check_against_onnx_runtime(*single_node(op_type, [scalar(37)], periodic=periodic))


@pytest.mark.parametrize(
    ("bands", "length", "rate", "edges"), [(80, 400, 16000, (0, 8000)), (20, 511, 22050, (60, 7600))]
)
def test_mel_weight_matrix(bands: int, length: int, rate: int, edges: tuple[int, int]) -> None:
    operands = [scalar(bands), scalar(length), scalar(rate), *(np.array(edge, np.float32) for edge in edges)]
    check_against_onnx_runtime(*single_node("MelWeightMatrix", operands))


@pytest.mark.parametrize(
    ("op_type", "operands", "options", "message"),
    [
        ("GridSample", [zeros(1, 1, 2, 2), zeros(1, 2, 2, 3)], {}, "does not fit"),
        ("GridSample", [zeros(1, 1, 0, 2), zeros(1, 2, 2, 2)], {}, "no pixels"),
        ("AffineGrid", [zeros(1, 2, 3), integers(1, 1, 2, 2, 2)], {}, "do not fit"),
        ("RoiAlign", [zeros(1, 1, 2, 2), zeros(1, 4), integers(1)], {}, "out of range"),
        ("RoiAlign", [zeros(1, 1, 2, 2), np.array([[0, 0, 1e20, 1]], np.float32), integers(0)], {}, "samples"),
        ("MaxRoiPool", [zeros(1, 1, 2, 2), zeros(1, 5) - 1], {"pooled_shape": [1, 1]}, "out of range"),
        ("DeformConv", [zeros(1, 1, 3, 3), zeros(1, 1, 2, 2), zeros(1, 8, 2, 3)], {}, "offsets"),
        ("DFT", [zeros(1, 4, 3)], {}, "size 1 or 2"),
        ("DFT", [zeros(1, 4, 1), scalar(0)], {}, "length 0"),
        ("DFT", [zeros(1, 4, 1), None, scalar(-1)], {}, "last axis"),
        ("STFT", [zeros(1, 4, 1), scalar(0)], {}, "no frames"),
        ("STFT", [zeros(1, 9, 1), scalar(1), zeros(3), scalar(4)], {}, "window"),
    ],
)
def test_bad_operands(op_type: str, operands: list[Any], options: dict[str, Any], message: str) -> None:
    model, inputs = single_node(op_type, operands, fed=EVERY_INPUT, is_open=True, **options)
    with pytest.raises(Error, match=message):
        Session(model.SerializeToString()).run(None, inputs)
