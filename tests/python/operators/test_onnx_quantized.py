"""Networks that ONNX Runtime's quantiser has been over: they agree with it, verify, and run on the integer kernels."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from assay import Session
from onnx_support import Arrays, check, declare, floats, integers, make_model, onnx_runtime
from quantize_support import quantize_with_onnx_runtime
from support import assay_json, assert_all_agree, load_numbered, run_model, verify_model

# Roundings flip inside the network.
TOLERANCE = 5e-2
U8, S8 = QuantType.QUInt8, QuantType.QInt8
FLOAT_PRODUCTS = {"conv_direct", "conv_pointwise", "conv_depthwise", "conv_winograd_2x2", "conv_winograd_4x4", "matmul"}


def convolutional(rng: np.random.Generator) -> tuple[onnx.ModelProto, Arrays]:
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["stem"], pads=[1, 1, 1, 1]),
        node("Relu", ["stem"], ["positive"]),
        node("MaxPool", ["positive"], ["small"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["small", "w2", "b2"], ["deep"], pads=[1, 1, 1, 1], group=12),
        node("Sigmoid", ["deep"], ["gate"]),
        node("Mul", ["deep", "gate"], ["gated"]),
        node("Conv", ["gated", "w3"], ["mixed"], group=2),
        node("Add", ["mixed", "small"], ["sum"]),
        node("LeakyRelu", ["sum"], ["leaky"], alpha=0.2),
        node("AveragePool", ["leaky"], ["smooth"], kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("GlobalAveragePool", ["smooth"], ["mean"]),
        node("Reshape", ["mean", "rows"], ["flat"]),
        node("Gemm", ["flat", "w4", "b4"], ["y"], transB=1),
    ]
    shapes = {"w1": (12, 3, 3, 3), "w2": (12, 1, 3, 3), "w3": (12, 6, 1, 1), "w4": (19, 12), "b4": (19,)}
    constants = {name: floats(rng, *shape) / 3 for name, shape in (shapes | {"b1": (12,), "b2": (12,)}).items()}
    return typed(nodes, {"x": floats(rng, 2, 3, 12, 10)}, constants | {"rows": integers(-1, 12)})


def attention(rng: np.random.Generator) -> tuple[onnx.ModelProto, Arrays]:
    node = helper.make_node
    nodes = [
        node("MatMul", ["x", "wq"], ["unbiased"]),
        node("Add", ["unbiased", "bq"], ["q"]),
        node("MatMul", ["x", "wk"], ["k"]),
        node("Transpose", ["k"], ["kt"], perm=[0, 2, 1]),
        node("MatMul", ["q", "kt"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "x"], ["context"]),
        node("Concat", ["context", "q"], ["y"], axis=2),
    ]
    constants = {"wq": floats(rng, 24, 21) / 10, "wk": floats(rng, 24, 21) / 10, "bq": floats(rng, 21) / 10}
    return typed(nodes, {"x": floats(rng, 3, 7, 24)}, constants)


def typed(nodes: list[onnx.NodeProto], inputs: Arrays, constants: Arrays) -> tuple[onnx.ModelProto, Arrays]:
    """With an open batch, and the type of the output, which the quantiser needs."""
    model = make_model(nodes, inputs, constants, opset=17)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.output[0].CopyFrom(declare("y", inputs["x"], is_open=True))
    return model, inputs


def agreeing_kernels(path: Path, inputs: Arrays) -> set[str]:
    """None of the steps may be left to the reference."""
    check(path, inputs, onnx_runtime(onnx.load(path), inputs), TOLERANCE)
    shape = "x".join(map(str, inputs["x"].shape))
    steps = assay_json("inspect", path, "--plan", "--shape", f"x={shape}")["steps"]
    assert [step for step in steps if step["on_reference"]] == []
    return {step["kernel"] for step in steps}


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
@pytest.mark.parametrize(("activations", "weights", "per_channel"), [(U8, U8, False), (U8, S8, True), (S8, S8, True)])
def test_static(
    tmp_path: Path, form: QuantFormat, activations: QuantType, weights: QuantType, *, per_channel: bool
) -> None:
    kernels = {}
    for network in (convolutional, attention):
        model, inputs = network(np.random.default_rng(1))
        quantize_with_onnx_runtime(
            model,
            tmp_path / "model.onnx",
            [inputs],
            quant_format=form,
            activation_type=activations,
            weight_type=weights,
            per_channel=per_channel,
            reduce_range=weights == S8,  # or ONNX Runtime saturates on AVX2
        )
        kernels[network] = agreeing_kernels(tmp_path / "model.onnx", inputs)
    assert kernels[convolutional] >= {
        f"{name}_int8"
        for name in [
            "conv_direct",
            "conv_depthwise",
            "conv_pointwise",
            "matmul",
            "add",
            "mul",
            "look_up",
            "average_pool",
            "reduce",
        ]
    }
    assert "matmul_int8" in kernels[attention]
    assert not FLOAT_PRODUCTS & (kernels[convolutional] | kernels[attention])


@pytest.mark.parametrize(("weights", "per_channel"), [(U8, False), (S8, True)])
def test_dynamic(tmp_path: Path, weights: QuantType, *, per_channel: bool) -> None:
    for network in (convolutional, attention):
        model, inputs = network(np.random.default_rng(2))
        quantization.quantize_dynamic(
            model,
            tmp_path / "model.onnx",
            weight_type=weights,
            per_channel=per_channel,
            reduce_range=weights == S8,
            extra_options={"MatMulConstBOnly": False},
        )
        kernels = agreeing_kernels(tmp_path / "model.onnx", inputs)
        assert kernels >= {"dynamic_quantize", "matmul_int8"}
        assert not FLOAT_PRODUCTS & kernels


def test_products_that_stay_float_run_on_integers() -> None:
    """As PyTorch writes it: a float bias, and weights that are transposed once dequantised."""
    rng = np.random.default_rng(3)
    node = helper.make_node
    nodes = [
        node("DequantizeLinear", ["x", "step", "zero"], ["real_x"]),
        node("DequantizeLinear", ["filter", "steps"], ["real_filter"], axis=0),
        node("DequantizeLinear", ["weights", "steps"], ["real_weights"], axis=0),
        node("Conv", ["real_x", "real_filter", "bias"], ["features"], pads=[1, 0, 0, 1]),
        node("Transpose", ["real_weights"], ["columns"]),
        node("MatMul", ["real_x", "columns"], ["product"]),
        node("Add", ["product", "bias"], ["y"]),
    ]
    inputs = {"x": rng.integers(0, 256, (2, 3, 5, 9), np.uint8)}
    constants = {
        "step": np.float32(0.03),
        "zero": np.uint8(77),
        "steps": np.abs(floats(rng, 21)) / 100,
        "filter": rng.integers(-128, 128, (21, 3, 2, 2), np.int8),
        "weights": rng.integers(-128, 128, (21, 9), np.int8),
        "bias": floats(rng, 21),
    }
    model = make_model(nodes, inputs, constants, outputs=["features", "y"])
    check(model, inputs, onnx_runtime(model, inputs))
    steps = Session(model.SerializeToString()).verify(inputs).steps
    assert {"conv_direct_int8", "matmul_int8"} <= {step.kernel for step in steps}
    assert [step.kernel for step in steps if "y" in step.nodes] == ["matmul_int8"]


def test_ties_raise_no_false_alarm() -> None:
    """A quarter of these means are ties in exact arithmetic, which floats miss on either side."""
    node = helper.make_node
    nodes = [
        node("DequantizeLinear", ["x", "step", "zero"], ["real"]),
        node("AveragePool", ["real"], ["mean"], kernel_shape=[2, 2]),
        node("Relu", ["real"], ["positive"]),
        node("DequantizeLinear", ["other", "step", "zero"], ["addend"]),
        node("Add", ["real", "addend"], ["sum"]),
        node("QuantizeLinear", ["mean", "step", "zero"], ["pooled"]),
        node("QuantizeLinear", ["positive", "coarse", "zero"], ["rectified"]),
        node("QuantizeLinear", ["sum", "coarse", "zero"], ["added"]),
    ]
    x, other = np.random.default_rng(4).integers(0, 256, (2, 1, 9, 20, 20), np.uint8)
    inputs = {"x": x, "other": other}
    constants = {"step": np.float32(0.037), "coarse": np.float32(0.037) * 4, "zero": np.uint8(100)}
    model = make_model(nodes, inputs, constants, outputs=["pooled", "rectified", "added"])
    session = Session(model.SerializeToString())
    report = session.verify(inputs)
    assert report.passed, str(report)
    assert {"average_pool_int8", "look_up_int8", "add_int8"} <= {step.kernel for step in report.steps}
    for ours, theirs in zip(session.run(None, inputs), onnx_runtime(model, inputs), strict=True):
        assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize(
    "name",
    ["onnx/micro-kws-qdq", "onnx/micro-kws-qoperator", "onnx/mnist-12-int8", "edge-cases/matmulinteger-extremes"],
)
def test_published_models(corpus: Path, isa: dict[str, str], name: str) -> None:
    model, inputs = corpus / name / "model.onnx", load_numbered(corpus / name, "input")
    assert_all_agree(run_model(model, inputs, env=isa), load_numbered(corpus / name, "output"), TOLERANCE)
    report = verify_model(model, inputs, env=isa)
    assert report["faults"] == []
    assert not FLOAT_PRODUCTS & {step["kernel"] for step in report["steps"]}
    covered = {node for step in report["steps"] for node in step["nodes"]}
    assert covered == {node.name or node.output[0] for node in onnx.load(model).graph.node}
