"""Small models that once hung, overflowed or read out of bounds. Some of that shows only under the sanitizers."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx.helper import make_node

import caffe2_wire as wire
from onnx_support import check, integers, make_model, single_node
from support import assay, refusal, run_model, stage
from tflite_models import Operator, Subgraph, Tensor, constant, options, save

VAST = 2**30
LAST_INT32 = 2**31 - 1


@pytest.mark.parametrize("fed", [(), (0, 1)], ids=["folded", "fed"])
@pytest.mark.parametrize(
    ("operator", "x", "weights", "dtype", "attributes"),
    [
        ("Conv", (1, 0, VAST, 512), (1, 0, VAST, 512), np.float32, {}),
        ("ConvInteger", (1, 0, VAST, 512), (1, 0, VAST, 512), np.uint8, {}),
        ("ConvTranspose", (1, 0, 1, 1), (0, 1, VAST, 512), np.float32, {"pads": [VAST - 1, 511, 0, 0]}),
    ],
)
def test_a_vast_filter_without_channels_sums_to_zero(operator, x, weights, dtype, attributes, fed):
    model, inputs = single_node(operator, [np.zeros(x, dtype), np.zeros(weights, dtype)], fed=fed, **attributes)
    assert run_model(model, inputs)[0].tolist() == [[[[0]]]]


def test_the_last_int32_is_no_axis(tmp_path):
    x = np.zeros((1, 2, 2), np.float32)
    for is_open, cause in ((False, f"axis {LAST_INT32} does not exist"), (True, "TensorScatter")):
        assert cause in refusal(*single_node("TensorScatter", [x, x], opset=24, axis=LAST_INT32, is_open=is_open))
    joined = wire.operator("Concat", ["x", "x"], ["y", "sizes"], axis=LAST_INT32)
    (tmp_path / "net.pb").write_bytes(wire.net([joined], ["x"], ["y", "sizes"]))
    assert str(LAST_INT32) in refusal(tmp_path / "net.pb", [x])


def test_the_first_int32_is_no_axis_of_an_open_rank(tmp_path):
    gathered = wire.operator("Gather", ["x", "indices"], ["y"], axis=-(2**31))
    (tmp_path / "net.pb").write_bytes(wire.net([gathered], ["x", "indices"], ["y"]))
    assert str(-(2**31)) in refusal(tmp_path / "net.pb", [np.zeros(2, np.float32), integers(0)])


def test_an_output_shape_without_elements_is_not_read(tmp_path):
    x, weights = Tensor((1, 2, 2, 1)), constant(np.ones((1, 1, 1, 1), np.float32))
    settings = options("TransposeConvOptions", strideW=1, strideH=1)
    operator = Operator("TRANSPOSE_CONV", [Tensor((4, 0), np.int32), weights, x], [Tensor(x.shape)], settings)
    model = save(tmp_path, Subgraph([operator], inputs=[x]))
    assert "must be a vector, not of shape 4x0" in refusal(model, [])


@pytest.mark.parametrize("side", [0, 2**32 + 2])
def test_an_output_shape_must_have_real_sides(tmp_path, side):
    x, weights = Tensor((1, 2, 2, 1)), constant(np.ones((1, 1, 1, 1), np.float32))
    settings = options("TransposeConvOptions", strideW=1, strideH=1)
    operator = Operator(
        "TRANSPOSE_CONV", [constant([1, side, 2, 1], np.int64), weights, x], [Tensor(x.shape)], settings
    )
    assert f"a side of {side}" in refusal(save(tmp_path, operator), [])


def test_an_axis_is_not_cut_to_32_bits(tmp_path):
    operator = Operator("ARG_MAX", [Tensor((2, 3)), constant(2**32 + 1, np.int64)], [Tensor((2,), np.int32)])
    assert f"{2**32 + 1}, which is out of range" in refusal(save(tmp_path, operator), [])


def test_a_depth_cannot_be_negative(tmp_path):
    inputs = [Tensor((2,), np.int32), constant(-1, np.int32), constant(1, np.float32), constant(0, np.float32)]
    assert "negative" in refusal(save(tmp_path, Operator("ONE_HOT", inputs, [Tensor((2, 0))])), [])


def test_any_byte_but_zero_is_true(tmp_path):
    odd = np.uint8([0, 1, 2, 128]).view(bool)
    model, inputs = single_node("Gather", [odd, np.arange(4)], fed=(1,))
    assert model.graph.initializer[0].raw_data == odd.tobytes()
    flat = save(tmp_path, Operator("GATHER", [constant(odd), Tensor((4,), np.int64)], [Tensor((4,), bool)]))
    for file in (model, flat):
        assert run_model(file, list(inputs.values()))[0].view(np.uint8).tolist() == [0, 1, 1, 1]


def test_readers_do_not_each_hold_a_long_chain_of_names():
    count = 2000
    nodes = [make_node("Identity", [f"c{i}"], [f"c{i + 1}"]) for i in range(count)]
    nodes += [make_node("Clip", [f"x{i}", f"c{count}"], [f"x{i + 1}"]) for i in range(count)]
    nodes.append(make_node("Constant", [], ["c0"], value_float=0.0))
    model = make_model(nodes, {"x0": np.float32([0])}, outputs=[f"x{count}"])
    assert run_model(model, [np.float32([-1])], "--max-memory", "24M")[0].tolist() == [0]


@pytest.mark.parametrize("code", ["QUANTIZE", "DEQUANTIZE"])
def test_a_zero_point_must_fit_its_type(tmp_path, code):
    ends = [Tensor((2,)), Tensor((2,), np.uint8, scale=0.5, zero_point=2**32)]
    x, y = ends if code == "QUANTIZE" else reversed(ends)
    assert f"zero point {2**32}, which uint8 cannot hold" in refusal(save(tmp_path, Operator(code, [x], [y])), [])


def test_a_vast_resize_is_written_without_a_walk_along_it(tmp_path):
    x = np.broadcast_to(np.float32(0), (1, 2, VAST, 1))
    model, _ = single_node("Resize", [x, None, None, integers(1, 4, VAST, 1)])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assay("convert", tmp_path / "model.onnx", tmp_path / "model.tflite")
    written = schema.ModelT.InitFromPackedBuf((tmp_path / "model.tflite").read_bytes())
    assert [code.builtinCode for code in written.operatorCodes] == [schema.BuiltinOperator.GATHER]


def test_attention_too_deep_for_its_kernel_is_not_cut_short(tmp_path):
    nodes = [make_node("Expand", ["x", "row"], ["q"]), make_node("Expand", ["x", "column"], ["k"])]
    nodes += [make_node("MatMul", ["q", "k"], ["s"]), make_node("Softmax", ["s"], ["p"])]
    nodes += [make_node("MatMul", ["p", "x"], ["y"])]
    shapes = {"row": integers(1, 2**32 + 1), "column": integers(2**32 + 1, 1)}
    model = make_model(nodes, {"x": np.ones((1, 1), np.float32)}, shapes)
    assert "memory limit" in assay("run", *stage(tmp_path, model), "--max-memory", "1G", expect=3).stderr


def test_padding_no_axes_survives_a_change_of_layout():
    x = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)
    nodes = [
        make_node("MaxPool", ["x"], ["p"], kernel_shape=[1, 2]),
        make_node("Pad", ["p", "none", "", "none"], ["y"]),
    ]
    check(make_model(nodes, {"x": x}, {"none": integers()}), [x], [x[..., 1:]])


def test_an_integer_sum_wraps_before_it_is_scaled():
    x = np.full((1, 70000), 255, np.uint8)
    nodes = [make_node("MatMulInteger", ["x", "w"], ["sum"]), make_node("Cast", ["sum"], ["real"], to=1)]
    nodes += [make_node("Mul", ["real", "two"], ["y"])]
    model = make_model(nodes, {"x": x}, {"w": x.T, "two": np.full(1, 2, np.float32)})
    check(model, [x], [np.full((1, 1), 2 * (70000 * 255 * 255 - 2**32), np.float32)])


def test_empty_parts_of_a_requantised_concatenation_cost_nothing(tmp_path):
    rows = 1 << 20
    x, empty, y = Tensor((rows, 1), np.uint8, 1.0), Tensor((rows, 0), np.uint8, 1.0), Tensor((rows, 1), np.uint8, 0.5)
    operator = Operator("CONCATENATION", [x, *[empty] * 20000], [y], options("ConcatenationOptions", axis=1))
    model = save(tmp_path, Subgraph([operator], inputs=[x, empty]))
    inputs = [np.ones(x.shape, np.uint8), np.ones(empty.shape, np.uint8)]
    assert (run_model(model, inputs, backend="reference")[0] == 2).all()
