"""The narrow element types, casts, packed codes and linear quantisation."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from assay import Error, Session, UnsupportedError
from onnx_support import (
    Arrays,
    check,
    check_against_onnx_runtime,
    floats,
    make_model,
    onnx_reference,
    onnx_runtime,
    outputs_of_each_back_end,
    single_node,
)
from support import assay, stage

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
SMALL_FLOATS = ["float16", "bfloat16", *FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
SMALL_INTEGERS = ["int4", "uint4", "int2", "uint2"]
NARROW = [*SMALL_FLOATS[2:], "float8_e8m0fnu", *SMALL_INTEGERS]
CODEBOOKS = ("gguf:iq1", "gguf:iq2", "gguf:iq3")


def number_of(name: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


def every_value(name: str) -> np.ndarray:
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(name).bits
    return np.arange(1 << bits, dtype=f"u{np.dtype(name).itemsize}").view(name)


def assert_same(actual: np.ndarray, expected: np.ndarray) -> None:
    """The same bits, but that any NaN will do for another."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(expected.astype(np.float64))
        np.testing.assert_array_equal(np.isnan(actual.astype(np.float64)), is_nan)
    np.testing.assert_array_equal(*(array[~is_nan].view(f"u{array.itemsize}") for array in (actual, expected)))


def check_exactly(model: onnx.ModelProto, inputs: Arrays, expected: list[np.ndarray]) -> None:
    for outputs in outputs_of_each_back_end(model, inputs):
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same(actual, wanted)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", [*SMALL_FLOATS[:2], *NARROW])
def test_every_code_decodes(name: str) -> None:
    x = every_value(name)
    check_exactly(*single_node("Cast", [x], opset=28, to=TensorProto.DOUBLE), [x.astype(np.float64)])


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_tie_and_its_neighbours_round(name: str, saturate: int) -> None:
    values = every_value(name).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    ties = np.concatenate([values[:-1] + np.diff(values) / 2, [1.5 * values[-1] - values[-2] / 2]]).astype(np.float32)
    extremes = np.array([0, -0.0, 1e-44, -1e-30, 3e38, np.inf, -np.inf, np.nan], np.float32)
    x = np.concatenate([values.astype(np.float32), ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes])
    model, inputs = single_node("Cast", [x], opset=28, to=number_of(name), saturate=saturate)
    check_exactly(model, inputs, onnx_reference(model, inputs))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_long_integer_is_rounded_once(dtype: type) -> None:
    """By way of a double, the neighbours of a tie would become that tie."""
    powers = range(53, 63 if dtype is np.int64 else 64)
    # A power, so many halves of float32's step, and a nudge; then the whole steps that are nearest.
    places = [(1, -1, 0), (1, 0, 0), (1, 1, 1), (3, -1, 1), (3, 0, 2), (3, 1, 2)]
    signs = (1, -1) if dtype is np.int64 else (1,)
    cases = [(sign, power, *place) for sign in signs for power in powers for place in places]
    x = np.array(
        [sign * (2**power + halves * 2 ** (power - 24) + nudge) for sign, power, halves, nudge, _ in cases], dtype
    )
    expected = np.float32([sign * (2**power + steps * 2 ** (power - 23)) for sign, power, _, _, steps in cases])
    check_exactly(*single_node("Cast", [x], to=TensorProto.FLOAT), [expected])


def test_infinity_saturates_to_types_without_negative_zero_from_opset_24() -> None:
    x = np.array([np.inf, -np.inf, 1e9, 1], np.float32)
    for opset, expected in (23, [np.nan, np.nan, 240, 1]), (24, [240, -240, 240, 1]):
        model, inputs = single_node("Cast", [x], opset=opset, to=TensorProto.FLOAT8E4M3FNUZ)
        check_exactly(model, inputs, [np.array(expected).astype(ml_dtypes.float8_e4m3fnuz)])


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
@pytest.mark.parametrize("saturate", [0, 1])
def test_casts_to_a_power_of_two(mode: str, saturate: int) -> None:
    edges = np.outer(2.0 ** np.arange(-126, 128, 11), [1, 1.5]).ravel()
    x = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), [1e60, np.nan], [0] * saturate])
    model, inputs = single_node("Cast", [x], opset=24, to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate)
    check_exactly(model, inputs, onnx_reference(model, inputs))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", NARROW)
def test_narrow_tensors_go_through_files(name: str, tmp_path: Path) -> None:
    x = every_value(name)[[1, 3, 2, 0, -2, 1, 3]]
    listed = helper.make_tensor("listed", number_of(name), x.shape, x.tolist())
    nodes = [helper.make_node("Identity", [source], [f"{source}_out"]) for source in ("x", "raw", "listed")]
    model = make_model(nodes, {"x": x}, {"raw": x}, outputs=[node.output[0] for node in nodes], opset=28)
    model.graph.initializer.append(listed)
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, size_threshold=0)
    assay("convert", tmp_path / "split.onnx", tmp_path / "whole.onnx")
    onnx.save_tensor(numpy_helper.from_array(x), tmp_path / "x.pb")
    np.save(tmp_path / "x.npy", x)
    for stem, suffix in ("split", "pb"), ("whole", "npy"):
        assay("run", tmp_path / f"{stem}.onnx", "-i", tmp_path / f"x.{suffix}", "-o", tmp_path / stem)
        for index, expected in enumerate([x, x, numpy_helper.to_array(listed)]):
            assert_same(numpy_helper.to_array(onnx.load_tensor(tmp_path / stem / f"output_{index}.pb")), expected)
    assay("verify", tmp_path / "whole.onnx")


def test_an_optimised_model_keeps_its_casts_and_packed_constants(tmp_path: Path) -> None:
    nodes = [
        helper.make_node("Cast", ["x"], ["short"], to=TensorProto.FLOAT8E5M2, saturate=0),
        helper.make_node("Cast", ["short"], ["y"], to=TensorProto.FLOAT),
        helper.make_node("Identity", ["codes"], ["z"]),
    ]
    inputs = {"x": np.array([0.3, 1e9], np.float32)}
    model = make_model(nodes, inputs, {"codes": every_value("int4")[3:]}, outputs=["y", "z"])
    assay("convert", *stage(tmp_path, model), tmp_path / "out.onnx", "--optimize")
    rewritten = onnx_reference(onnx.load(tmp_path / "out.onnx"), inputs)
    for actual, expected in zip(rewritten, onnx_reference(model, inputs), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(("name", "to"), [("uint16", "float16"), ("int16", "bfloat16"), ("int4", "float4_e2m1fn")])
def test_bit_casts_between_reshapes_keep_every_bit(name: str, to: str) -> None:
    x = every_value(name)
    nodes = [
        helper.make_node("Reshape", ["x", "rows"], ["a"]),
        helper.make_node("BitCast", ["a"], ["b"], to=number_of(to)),
        helper.make_node("Flatten", ["b"], ["c"], axis=0),
        helper.make_node("BitCast", ["c"], ["d"], to=number_of(name)),
    ]
    model = make_model(nodes, {"x": x}, {"rows": np.array([4, -1])}, outputs=["c", "d"], opset=26)
    check_exactly(model, {"x": x}, [x.view(to)[None], x[None]])


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "group_size"), [(2, 1), (32, 1), (3, 5), (3, 39), (256, 7)])
def test_codes_are_packed_and_unpacked(radix: int, group_size: int, word: int) -> None:
    x = np.random.default_rng(radix).integers(0, radix, (2, 43, 3)).astype(np.uint8)
    attributes = {"radix": radix, "group_size": group_size, "axis": -2, "opset": 29, "is_open": True}
    model, inputs = single_node("Pack", [x], output_type=word, **attributes)
    (packed,) = onnx_reference(model, inputs)
    check(model, inputs, [packed])
    check(*single_node("Unpack", [packed, np.array(43)], fed=(0, 1), **attributes), [x])


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_blocks(name: str) -> None:
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = np.random.default_rng(size).integers(0, 256, 40 * size).astype(np.uint8)
    model, inputs = single_node("DequantizePacked", [x], opset=29, format=name, shape=[20, 2 * elements])
    if name.startswith(CODEBOOKS):
        with pytest.raises(UnsupportedError, match=name):
            Session(model.SerializeToString())
    else:
        check_exactly(model, inputs, onnx_reference(model, inputs))


GRANULARITIES = [((), {}), ((1,), {}), ((7,), {}), ((3,), {"axis": -1}), ((2, 3, 3), {"block_size": 3})]


@pytest.mark.parametrize("fed", [(0,), (0, 1, 2)])
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
@pytest.mark.parametrize("name", ["uint8", "int16", "int4", "uint2", "float8_e4m3fn", "float4_e2m1fn"])
def test_linear_quantisation(name: str, shape: Any, attributes: dict[str, int], fed: tuple[int, ...]) -> None:
    rng = np.random.default_rng(0)
    x = floats(rng, 2, 7, 3) * 10 ** rng.integers(-1, 4, (2, 7, 3)).astype(np.float32)
    scale = rng.uniform(0.05, 0.5, shape).astype(np.float32)
    zero_point = rng.integers(0, 4 if "int" in name else 1, shape).astype(name)
    options = {"fed": fed, "opset": 25, "is_open": len(fed) > 1, **attributes}
    model, inputs = single_node("QuantizeLinear", [x, scale, zero_point], **options)
    (codes,) = onnx_reference(model, inputs)
    check(model, inputs, [codes])
    model, inputs = single_node("DequantizeLinear", [codes, scale, zero_point], **options)
    check(model, inputs, onnx_reference(model, inputs))


@pytest.mark.parametrize("fed", [(0,), (0, 1)])
def test_the_precision_of_the_division_decides_ties(fed: tuple[int, ...]) -> None:
    operands = [np.linspace(0, 25, 4000, dtype=np.float32), np.array(0.1, np.float32)]
    model, inputs = single_node("QuantizeLinear", operands, fed=fed, opset=23, precision=TensorProto.FLOAT16)
    check(model, inputs, onnx_reference(model, inputs))


def test_the_quantisers_of_onnx_runtime() -> None:
    rng = np.random.default_rng(0)
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"], domain="com.microsoft", axis=0),
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["y"], domain="com.microsoft", axis=0),
    ]
    inputs = {"x": floats(rng, 2, 9)}
    constants = {"s": np.array([1e-3, 1e-5], np.float32), "z": np.array([9000, 30000], np.uint16)}
    model = make_model(nodes, inputs, constants, outputs=["q", "y"], opset=13)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    check_against_onnx_runtime(model, inputs)


@pytest.mark.parametrize(("spread", "centre"), [(1, 0), (1e-3, 5), (7, -40), (0, 0), (0, 2), (1e20, 0), (1e-20, 0)])
def test_dynamic_quantisation_has_the_bits_of_onnx_runtime(spread: float, centre: float) -> None:
    x = floats(np.random.default_rng(1), 100, 333) * np.float32(spread) + np.float32(centre)
    model, inputs = single_node("DynamicQuantizeLinear", [x], output_count=3, opset=11, is_open=True)
    check_exactly(model, inputs, onnx_runtime(model, inputs))


BYTES, REALS = np.zeros(18, np.uint8), np.ones((2, 6), np.float32)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "message"),
    [
        ("BitCast", [BYTES], {"to": TensorProto.INT4}, "cannot be taken as int4"),
        ("Pack", [BYTES], {"bits": 9}, "must be 1 to 8"),
        ("Pack", [BYTES], {"radix": 256, "group_size": 8}, "cannot be packed"),
        ("Pack", [BYTES], {"radix": 3}, "cannot be packed"),
        ("Unpack", [BYTES, np.array(100)], {"bits": 3}, "do not hold 100 codes"),
        ("DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [2, 16]}, "whole blocks"),
        ("DequantizePacked", [BYTES], {"format": "gguf:q8_0", "shape": [32]}, "blocks of 34 bytes"),
        ("QuantizeLinear", [REALS, REALS[:, :2]], {"block_size": 2}, "index"),
        ("QuantizeLinear", [REALS, REALS], {"block_size": -1}, "block size"),
        ("DequantizeLinear", [REALS, REALS[0]], {}, "cannot hold quantised"),
    ],
)
def test_bad_nodes(op_type: str, operands: list[np.ndarray], attributes: dict[str, Any], message: str) -> None:
    model, inputs = single_node(op_type, operands, opset=29, **attributes)
    with pytest.raises(Error, match=message):
        Session(model.SerializeToString()).run(None, inputs)


def test_a_clip_whose_limits_are_no_float16_values() -> None:
    x = np.array([-1, 0, 0.5, 1, np.inf], np.float16)
    model, inputs = single_node("Clip", [x], opset=10, min=0.1, max=0.7)
    check(model, inputs, [np.clip(x, np.float16(0.1), np.float16(0.7))])
