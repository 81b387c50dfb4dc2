"""Small models that once hung or overflowed. The stage `asan` of CI is what sees an overflow."""

import numpy as np
import pytest

import caffe2_wire as wire
from onnx_support import single_node
from support import refusal, run_model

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
