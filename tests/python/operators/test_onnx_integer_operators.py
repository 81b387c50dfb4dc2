"""ONNX's and ONNX Runtime's operators on quantised tensors, one at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from onnx_support import (
    Arrays,
    check,
    draw,
    floats,
    onnx_reference,
    onnx_runtime,
    outputs_of_each_back_end,
    pick,
    single_node,
)
from support import assay, assert_all_agree, refusal, run_model, stage, verify_model

BYTES = (np.uint8, np.int8)
Operands = Sequence[np.ndarray | None]


def codes(rng: np.random.Generator, dtype: Any, *shape: int) -> np.ndarray:
    return np.asarray(rng.integers(0, 256, shape)).astype(dtype)


def scales(rng: np.random.Generator, typical: float, *shape: int) -> np.ndarray:
    return np.asarray(rng.uniform(0.5, 2, shape) * typical, np.float32)


def quantized(rng: np.random.Generator, dtype: Any, *shape: int) -> list[np.ndarray]:
    return [codes(rng, dtype, *shape), scales(rng, 0.02), codes(rng, dtype)]


def microsoft(op_type: str, operands: Operands, **keywords: Any) -> tuple[onnx.ModelProto, Arrays]:
    model, inputs = single_node(op_type, operands, domain="com.microsoft", **keywords)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, inputs


def some_fed(rng: np.random.Generator, count: int) -> dict[str, Any]:
    """Only the data, or some or all of the other operands too."""
    fed = pick(rng, [0], [0], range(count), [0, *draw(rng, 1, count - 1, 2)])
    return {"fed": fed, "is_open": pick(rng, False, True)}


def requantized(sums: np.ndarray, factor: np.ndarray, zero_point: np.ndarray) -> np.ndarray:
    limits = np.iinfo(zero_point.dtype)
    steps = np.rint(sums.astype(np.float32) * factor) + zero_point
    return np.clip(steps, limits.min, limits.max).astype(zero_point.dtype)


@pytest.mark.parametrize("seed", range(40))
def test_matmuls(seed: int) -> None:
    rng = np.random.default_rng(seed)
    rows, depth, columns = draw(rng, 1, 40, 3)
    a_batch, b_batch = pick(rng, ((), ()), ((3,), ()), ((), (2,)), ((2, 3), (2, 3)), ((2, 1), (3,)))
    a, b = codes(rng, pick(rng, *BYTES), *a_batch, rows, depth), codes(rng, pick(rng, *BYTES), *b_batch, depth, columns)
    a_shape = pick(rng, (), (1,), (rows,), (*a_batch, rows, 1) if a_batch != (2, 1) else ())
    b_shape = pick(rng, (), (columns,), (*b_batch, 1, columns))
    a_zero, b_zero, y_zero = codes(rng, a.dtype, *a_shape), codes(rng, b.dtype, *b_shape), codes(rng, pick(rng, *BYTES))
    a_scale, b_scale, y_scale = scales(rng, 0.02, *a_shape), scales(rng, 0.02, *b_shape), scales(rng, 0.2)
    by_row = (-1, 1) if len(a_shape) == 1 else a_shape
    sums = (a.astype(np.int32) - a_zero.reshape(by_row)) @ (b.astype(np.int32) - b_zero)

    check(*single_node("MatMulInteger", [a, b, a_zero, b_zero], **some_fed(rng, 4)), [sums])
    operands = [a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero]
    expected = requantized(sums, a_scale.reshape(by_row) * b_scale / y_scale, y_zero)
    check(*single_node("QLinearMatMul", operands, **some_fed(rng, 8)), [expected])


@pytest.mark.parametrize("seed", range(40))
def test_convolutions(seed: int) -> None:
    rng = np.random.default_rng(seed)
    rank, groups = pick(rng, 1, 2, 2, 3), pick(rng, 1, 3, 19)
    inputs, outputs = (1, 1) if groups == 19 else pick(rng, (1, 2), (3, 19), (18, 5))
    x = codes(rng, pick(rng, *BYTES), 2, groups * inputs, *draw(rng, 5, 7, rank))
    w = codes(rng, pick(rng, *BYTES), groups * outputs, inputs, *draw(rng, 1, 3, rank))
    w_shape = pick(rng, (), (len(w),))
    x_zero, w_zero, y_zero = codes(rng, x.dtype), codes(rng, w.dtype, *w_shape), codes(rng, pick(rng, *BYTES))
    x_scale, w_scale, y_scale = scales(rng, 0.02), scales(rng, 0.02, *w_shape), scales(rng, 0.2)
    bias = rng.integers(-9000, 9000, len(w), np.int32)
    window = {"group": groups, "pads": draw(rng, 0, 1, 2 * rank), "strides": draw(rng, 1, 2, rank)}
    by_channel = (-1, *[1] * rank)
    centred = [x.astype(np.float32) - x_zero, w.astype(np.float32) - w_zero.reshape(*by_channel, 1)]
    sums = onnx_runtime(*single_node("Conv", centred, **window))[0].astype(np.int32)  # exact below 2^24

    check(*single_node("ConvInteger", [x, w, x_zero, w_zero], **window, **some_fed(rng, 4)), [sums])
    operands = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias]
    expected = requantized(sums + bias.reshape(by_channel), (x_scale * w_scale / y_scale).reshape(by_channel), y_zero)
    check(*single_node("QLinearConv", operands, **window, **some_fed(rng, 9)), [expected])


@pytest.mark.parametrize("depth", [0, 1000, 33025, 33026])
def test_extreme_products_do_not_saturate(isa: dict[str, str], depth: int) -> None:
    a, b = np.full((7, depth), 255, np.uint8), np.tile(np.array([127, -128], np.int8), (depth, 9))
    actual = run_model(*single_node("MatMulInteger", [a, b]), env=isa)
    assert_all_agree(actual, [a.astype(np.int32) @ b.astype(np.int32)])


def test_dynamic_quantization(isa: dict[str, str]) -> None:
    x = floats(np.random.default_rng(0), 3, 7001)
    for data in (x, np.abs(x), -np.abs(x[0, :5]), x * 0):
        model, inputs = single_node("DynamicQuantizeLinear", [data], output_count=3)
        assert_all_agree(run_model(model, inputs, "--threads", 3, env=isa), onnx_runtime(model, inputs), 0)


@pytest.mark.parametrize("odd", [np.nan, -np.nan, np.inf, -np.inf, 1e-44, -3e38])
def test_dynamic_quantization_of_odd_values_verifies(odd: float) -> None:
    x = np.array([0, odd, -0.0, odd / 3], np.float32)
    assert_all_agree(*outputs_of_each_back_end(*single_node("DynamicQuantizeLinear", [x], output_count=3)), 0)


def test_conversion_to_tflite_is_refused(tmp_path: Path) -> None:
    """TFLite's average pool would ignore the result's scale."""
    rng = np.random.default_rng(0)
    operands = [*quantized(rng, np.int8, 1, 4, 4, 3), *quantized(rng, np.int8)[1:]]
    model, _ = microsoft("QLinearAveragePool", operands, kernel_shape=[2, 2], channels_last=1)
    assert "QLinearAveragePool" in assay("convert", *stage(tmp_path, model), tmp_path / "model.tflite", expect=2).stderr


def test_zero_points_must_fit() -> None:
    rng = np.random.default_rng(0)
    a, b = codes(rng, np.uint8, 3, 4), codes(rng, np.int8, 4, 5)
    assert "zero point" in refusal(*single_node("MatMulInteger", [a, b, codes(rng, np.uint8, 4)]))
    assert "zero point" in refusal(*single_node("MatMulInteger", [a, b, None, codes(rng, np.uint8)]))
    assert "missing" in refusal(*microsoft("QLinearAdd", quantized(rng, np.uint8, 3)))


def layer_cases(rng: np.random.Generator, dtype: Any) -> list[tuple[str, Operands, dict[str, Any]]]:
    x, other, result = quantized(rng, dtype, 2, 5, 6, 7), quantized(rng, dtype, 5, 1, 7), quantized(rng, dtype)[1:]
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    shares = [np.array(1 / 256, np.float32), np.array(np.iinfo(dtype).min, dtype)]
    return [
        ("QLinearAdd", [*x, *other, *result], {}),
        ("QLinearMul", [*x, *other, *result], {}),
        ("QLinearAveragePool", [*x, *result], window),
        ("QLinearAveragePool", [*x, *result], window | {"count_include_pad": 1, "channels_last": 1}),
        ("QLinearGlobalAveragePool", [*x, *result], {}),
        ("QLinearGlobalAveragePool", [*x, *result], {"channels_last": 1}),
        ("QLinearSigmoid", [*x, *shares], {}),
        ("QLinearLeakyRelu", [*x, *result], {"alpha": 0.3}),
        ("QLinearSoftmax", [*x, *shares], {"axis": 2, "opset": 11}),
        ("QLinearSoftmax", [*x, *shares], {"axis": 1, "opset": 13}),
        ("QLinearConcat", [*result, *x, *quantized(rng, dtype, 2, 3, 6, 7)], {"axis": 1}),
        ("QLinearWhere", [rng.random((6, 7)) < 0.5, *x, *other, *result], {}),
    ]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("are_scales_fed", [False, True])
def test_layers_are_within_a_step_of_onnx_runtime(dtype: Any, *, are_scales_fed: bool) -> None:
    for op_type, operands, attributes in layer_cases(np.random.default_rng(5), dtype):
        fed = [i for i, operand in enumerate(operands) if operand is not None and (are_scales_fed or operand.ndim)]
        model, inputs = microsoft(op_type, operands, fed=fed)
        model.graph.node[0].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        (expected,) = onnx_runtime(model, inputs)
        for (actual,) in outputs_of_each_back_end(model, inputs):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), op_type
            errors = np.abs(actual.astype(int) - expected)
            assert errors.max() <= 1, op_type
            assert errors.mean() < 0.02, op_type


def test_zero_points_that_are_left_out_are_zero() -> None:
    rng = np.random.default_rng(9)
    (a, a_scale, _), b, y_scale, zero = (
        quantized(rng, np.int8, 30),
        quantized(rng, np.int8, 30),
        scales(rng, 0.1),
        np.int8(0),
    )
    expected = onnx_runtime(*microsoft("QLinearAdd", [a, a_scale, zero, *b, y_scale, zero]))
    check(*microsoft("QLinearAdd", [a, a_scale, None, *b, y_scale]), expected)


def test_reduce_mean() -> None:
    """ONNX Runtime has no kernel for it."""
    rng = np.random.default_rng(6)
    (x, scale, zero), result = quantized(rng, np.uint8, 2, 5, 7), quantized(rng, np.uint8)[1:]
    mean = ((x.astype(np.float64) - zero) * scale).mean(axis=1).astype(np.float32)
    expected = onnx_reference(*single_node("QuantizeLinear", [mean, *result]))
    check(*microsoft("QLinearReduceMean", [x, scale, zero, *result], axes=[1], keepdims=0), expected)


@pytest.mark.parametrize("seed", range(12))
def test_microsoft_products(seed: int) -> None:
    rng = np.random.default_rng(seed)
    (a, a_scale, a_zero), per_column = quantized(rng, np.uint8, 9, 9), pick(rng, (), (20,))
    b, b_scale, b_zero = codes(rng, np.uint8, 9, 20), scales(rng, 0.01, *per_column), codes(rng, np.uint8, *per_column)
    bias, transposed = floats(rng, 20), pick(rng, 0, 1)
    addend = pick(rng, None, *(rng.integers(-9000, 9000, shape, np.int32) for shape in [(20,), (9, 1)]))
    gemm = [a, a_scale, a_zero, b.T if transposed else b, b_scale, b_zero, addend]
    gemm += pick(rng, [], [scales(rng, 0.1), a_zero])
    for model, inputs in [
        microsoft("QGemm", gemm, transA=pick(rng, 0, 1), transB=transposed, alpha=pick(rng, 1.0, 1.0, 0.5)),
        microsoft("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, bias], **some_fed(rng, 7)),
        microsoft("DynamicQuantizeMatMul", [floats(rng, 2, 5, 9), b, b_scale, b_zero, bias], **some_fed(rng, 5)),
    ]:
        check(model, inputs, onnx_runtime(model, inputs))


def test_attention_and_embedding() -> None:
    rng = np.random.default_rng(7)
    (x, x_scale, x_zero), (w, w_scale, w_zero) = quantized(rng, np.uint8, 2, 5, 8), quantized(rng, np.uint8, 8, 24)
    operands = [x, w, floats(rng, 24), x_scale, w_scale / 8, np.array([5, 3], np.int32), x_zero, w_zero]
    model, inputs = microsoft("QAttention", operands, fed=(0, 5), num_heads=2)
    check(model, inputs, onnx_runtime(model, inputs))

    tables = [quantized(rng, np.uint8, *shape) for shape in [(11, 8), (6, 8), (2, 8), (8,), (8,)]]
    values, steps, zeros = zip(*tables, strict=True)
    ids, segments = rng.integers(0, 11, (2, 5), np.int32), rng.integers(0, 2, (2, 5), np.int32)
    operands = [ids, segments, *values, np.array([[1, 1, 1, 0, 0]] * 2, np.int32), *steps, *zeros]
    model, inputs = microsoft("QEmbedLayerNormalization", operands, fed=(0, 1, 7), output_count=2, epsilon=1e-5)
    check(model, inputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_weights_in_blocks(bits: int, *, has_zero_points: bool) -> None:
    rng = np.random.default_rng(bits)
    data, steps = codes(rng, np.uint8, 7, 3, 2 * bits), scales(rng, 0.1, 7, 3)
    zeros = codes(rng, np.uint8, 7, (3 * bits + 7) // 8) if has_zero_points else None
    blocks = {"bits": bits, "block_size": 16}
    product = [floats(rng, 2, 5, 41), data, steps, zeros, None, floats(rng, 7)]
    gather = [data.reshape(7, -1), np.array([[6, -2], [0, 3]]), steps, zeros]
    for model, inputs in [
        microsoft("MatMulNBits", product, K=41, N=7, **blocks),
        microsoft("GatherBlockQuantized", gather, fed=(1,), **blocks),
    ]:
        check(model, inputs, onnx_runtime(model, inputs))
    assert "do not make weights" in refusal(*microsoft("MatMulNBits", product, K=49, N=7, **blocks))


def test_gather_of_int4_in_blocks_along_the_first_axis() -> None:
    rng = np.random.default_rng(8)
    data, zeros = (rng.integers(-8, 8, shape).astype(ml_dtypes.int4) for shape in [(20, 5), (2, 5)])
    operands = [data, np.array([4, 0]), scales(rng, 0.1, 2, 5), zeros]
    model, inputs = microsoft("GatherBlockQuantized", operands, fed=(1,), block_size=16, quantize_axis=0, gather_axis=1)
    check(model, inputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize(
    ("dtype", "zero_point"), [(np.int16, -32768), (np.int16, 9), (np.uint16, 0), (np.uint16, 65535)]
)
def test_16_bit_conversions_run_on_kernels(dtype: Any, zero_point: int, isa: dict[str, str]) -> None:
    steps = np.concatenate([np.arange(-70000, 70000, 36.5), [1e30, -np.inf, 0.5]]).astype(np.float32)
    expected = np.clip(np.rint(steps) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    reals = (expected.astype(np.float32) - zero_point) / 4
    for op_type, x, y in [("QuantizeLinear", steps / 4, expected), ("DequantizeLinear", expected, reals)]:
        model, inputs = single_node(op_type, [x, np.array(0.25, np.float32), np.array(zero_point, dtype)])
        assert_all_agree(run_model(model, inputs, env=isa), [y], 0)
        report = verify_model(model, inputs, env=isa)
        assert report["verdict"] == "pass"
        assert not any(step["on_reference"] for step in report["steps"])
