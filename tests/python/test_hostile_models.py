"""Small models that once hung, overflowed or read out of bounds. Some of that shows only under the sanitizers."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import caffe2_wire as wire
from onnx_support import integers, single_node
from support import assay, refusal, run_model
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


def test_an_output_shape_without_elements_is_not_read(tmp_path):
    x, weights = Tensor((1, 2, 2, 1)), constant(np.ones((1, 1, 1, 1), np.float32))
    settings = options("TransposeConvOptions", strideW=1, strideH=1)
    operator = Operator("TRANSPOSE_CONV", [Tensor((4, 0), np.int32), weights, x], [Tensor(x.shape)], settings)
    model = save(tmp_path, Subgraph([operator], inputs=[x]))
    assert "must be a vector, not of shape 4x0" in refusal(model, [])


def test_a_vast_resize_is_written_without_a_walk_along_it(tmp_path):
    x = np.broadcast_to(np.float32(0), (1, 2, VAST, 1))
    model, _ = single_node("Resize", [x, None, None, integers(1, 4, VAST, 1)])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assay("convert", tmp_path / "model.onnx", tmp_path / "model.tflite")
    written = schema.ModelT.InitFromPackedBuf((tmp_path / "model.tflite").read_bytes())
    assert [code.builtinCode for code in written.operatorCodes] == [schema.BuiltinOperator.GATHER]
