"""Honest results on the data that is hardest for a bound on rounding."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import verify_model


def convolution(weights: np.ndarray, side: int) -> onnx.ModelProto:
    pads = [weights.shape[-1] // 2] * 4
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"], pads=pads)],
        "convolution",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, weights.shape[1], side, side])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights.astype(np.float32), "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3])
@pytest.mark.parametrize(("channels", "size"), [(24, 5), (640, 1), (256, 3)])
def test_nearly_flat_data_meets_flat_weights(channels: int, size: int, noise: float) -> None:
    """Each level drifts in its own way, so a batch of them stands in for many runs."""
    random = np.random.default_rng(channels)
    model = convolution(np.full((8, channels, size, size), 0.02), 8)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 100
    levels = random.uniform(0.5, 2, (100, 1, 1, 1))
    x = levels * (1 + noise * random.standard_normal((100, channels, 8, 8)))
    assert verify_model(model, [x.astype(np.float32)])["faults"] == []


def test_an_outlier_meets_only_zero_weights_in_a_winograd_tile() -> None:
    random = np.random.default_rng(1)
    weights = np.zeros((32, 32, 3, 3))
    weights[:, :, 1, 1] = random.standard_normal((32, 32))
    x = random.standard_normal((1, 32, 32, 32)).astype(np.float32)
    x[0, :, 3::8, 4::8] = 1e6
    report = verify_model(convolution(weights, 32), [x])
    assert any(step["kernel"].startswith("conv_winograd") for step in report["steps"])
    assert report["faults"] == []
