"""Training and writing models of each format. ONNX Runtime or LiteRT must get the trainer's loss from the file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper

import assay
import support
from assay.trainer import Trainer
from onnx_support import floats, integers, make_graph, make_model, onnx_runtime
from support import assert_agrees
from tflite_corpus import as_tflite
from tflite_models import Operator, Subgraph, Tensor, build, constant, options, pack, run_litert

FORMATS = ("onnx", "tflite", "circle")


def oracle(path: Path, sample: np.ndarray) -> list[np.ndarray]:
    if path.suffix != ".onnx":
        return run_litert(as_tflite(path), [sample])
    model = onnx.load(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    return onnx_runtime(model, {next(item.name for item in model.graph.input if item.name not in constants): sample})


def loss_of(path: Path, samples: np.ndarray, labels: np.ndarray) -> float:
    outputs = np.stack([oracle(path, sample[None])[0].ravel() for sample in samples]).astype(np.float64)
    if labels.dtype.kind == "f":
        return float(np.mean((outputs - labels.reshape(outputs.shape)) ** 2))
    if not (outputs.min() >= 0 and np.allclose(outputs.sum(1), 1, atol=1e-4)):
        outputs = np.exp(outputs) / np.exp(outputs).sum(1, keepdims=True)
    return float(-np.log(outputs[np.arange(len(labels)), labels]).mean())


def check_written(trainer: Trainer, path: Path, samples: np.ndarray, labels: np.ndarray, **details: Any) -> Path:
    trainer.write(path, **details)
    assert loss_of(path, samples, labels) == pytest.approx(trainer.evaluate(samples, labels).loss, rel=1e-3, abs=1e-5)
    return path


def train_and_write(source: Path, shape: Sequence[int], formats: Sequence[str] = FORMATS) -> dict[str, np.ndarray]:
    """Leaves trained.FORMAT beside the source, whose first output has its input's size. Returns the weights."""
    rng = np.random.default_rng(0)
    samples, targets = floats(rng, 4, *shape), floats(rng, 4, *shape)
    with Trainer(source, threads=1, batch_size=4, loss="squared-error", learning_rate=0.05) as trainer:
        first, before = trainer.evaluate(samples, targets).loss, trainer.weights()
        trainer.run(samples, targets, 5)
        assert trainer.evaluate(samples, targets).loss < 0.95 * first
        assert not any(np.array_equal(before[name], weight) for name, weight in trainer.weights().items())
        for extension in formats:
            check_written(trainer, source.with_name(f"trained.{extension}"), samples, targets)
            check_written(trainer, source.with_name(f"optimized.{extension}"), samples, targets, optimize=True)
        return trainer.weights()


# ---- ONNX ----

ROW = {"x": np.zeros((1, 4), np.float32)}
MATRIX = floats(np.random.default_rng(1), 4, 4)
BIAS = np.array([1, 0, 0, -2], np.float32)


def save_onnx(folder: Path, model: onnx.ModelProto, **details: Any) -> Path:
    helper.set_model_props(model, {"author": "someone"})
    onnx.save(model, folder / "model.onnx", **details)
    return folder / "model.onnx"


def operators(path: Path) -> list[str]:
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def sparse_bias() -> onnx.SparseTensorProto:
    places = np.flatnonzero(BIAS)
    return helper.make_sparse_tensor(numpy_helper.from_array(BIAS[places], "b"), numpy_helper.from_array(places), [4])


@pytest.mark.parametrize("place", ["raw", "listed", "external", "sparse", "value", "value_floats", "sparse_value"])
def test_onnx_weights_are_replaced_where_they_lie(tmp_path: Path, place: str) -> None:
    attributes = {"value": numpy_helper.from_array(BIAS), "value_floats": BIAS.tolist(), "sparse_value": sparse_bias()}
    nodes = [helper.make_node("Constant", [], ["b"], **{place: attributes[place]})] if place in attributes else []
    nodes += [helper.make_node("Transpose", ["w"], ["t"]), helper.make_node("Gemm", ["x", "t", "b"], ["y"])]
    model = make_model(nodes, ROW, {"w": MATRIX} | ({"b": BIAS} if place in ("raw", "external") else {}))
    if place == "listed":
        model.graph.initializer.append(helper.make_tensor("b", onnx.TensorProto.FLOAT, [4], BIAS.tolist()))
    if place == "sparse":
        model.graph.sparse_initializer.append(sparse_bias())
    source = save_onnx(tmp_path, model, save_as_external_data=place == "external", size_threshold=0)
    assert set(train_and_write(source, [4])) == {"w", "b"}
    assert operators(tmp_path / "trained.onnx") == operators(source)
    assert onnx.load(tmp_path / "trained.onnx").metadata_props == model.metadata_props


@pytest.mark.parametrize("calls", [1, 2])
def test_weights_inside_a_function(tmp_path: Path, calls: int) -> None:
    body = [
        helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(MATRIX / 2)),
        helper.make_node("MatMul", ["a", "w"], ["b"]),
    ]
    names = ["x", "y", "z"]
    model = make_model([helper.make_node("Layer", [names[i]], [names[i + 1]], domain="own") for i in range(calls)], ROW)
    model.functions.append(helper.make_function("own", "Layer", ["a"], ["b"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("own", 1))
    assert len(train_and_write(save_onnx(tmp_path, model), [4])) == calls
    assert ("Layer" in operators(tmp_path / "trained.onnx")) == (calls == 1)


def test_a_subgraph_captures_the_new_weights(tmp_path: Path) -> None:
    def branches(graph: onnx.GraphProto) -> dict[str, onnx.GraphProto]:
        return {"then_branch": graph, "else_branch": graph}

    inner = make_graph([helper.make_node("MatMul", ["x", "w"], ["product"])], [], ["product"])
    outer = make_graph([helper.make_node("If", ["c"], ["chosen"], **branches(inner))], [], ["chosen"])
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["y"]),
        helper.make_node("ReduceSum", ["x"], ["sum"], keepdims=0),
        helper.make_node("Cast", ["sum"], ["c"], to=onnx.TensorProto.BOOL),
        helper.make_node("If", ["c"], ["z"], **branches(outer)),
    ]
    source = save_onnx(tmp_path, make_model(nodes, ROW, {"w": MATRIX}, outputs=["y", "z"]))
    expected = BIAS[None] @ train_and_write(source, [4], ["onnx"])["w"]
    for name in ("trained.onnx", "optimized.onnx"):
        assert_agrees(oracle(tmp_path / name, BIAS[None])[1], expected)


SEQUENCE_FIRST = [("Transpose", ["h"], {"perm": [1, 0, 2]}), ("Reshape", ["v0", "matrix"], {})]
ONLY_FOR_ONE_SAMPLE = {
    "sequence first": [*SEQUENCE_FIRST, ("Reshape", ["v1", "row"], {})],
    "softmax at the end": [*SEQUENCE_FIRST, ("Reshape", ["v1", "row"], {}), ("Softmax", ["v2"], {})],
    "mean of all": [("ReduceMean", ["h"], {}), ("Mul", ["h", "v0"], {}), ("Reshape", ["v1", "row"], {})],
    "squeezed": [("Squeeze", ["h", "zero"], {}), ("Flatten", ["v0"], {"axis": 0})],
    "no batch in the output": [("Reshape", ["h", "flat"], {}), ("Softmax", ["v0"], {})],
    "along the first axis": [
        ("Reshape", ["h", "matrix"], {}),
        ("Softmax", ["v0"], {"axis": 0}),
        ("Reshape", ["v1", "row"], {}),
        ("Add", ["v2", "v2"], {}),
    ],
}


@pytest.mark.parametrize("case", ONLY_FOR_ONE_SAMPLE)
def test_a_model_that_fixes_its_batch_never_mixes_samples(tmp_path: Path, case: str) -> None:
    rng = np.random.default_rng(4)
    samples, labels = floats(rng, 5, 3, 4), rng.integers(0, 12, 5)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"])]
    for index, (op_type, inputs, attributes) in enumerate(ONLY_FOR_ONE_SAMPLE[case]):
        nodes.append(helper.make_node(op_type, inputs, [f"v{index}"], **attributes))
    constants = {"matrix": integers(3, 4), "row": integers(1, 12), "flat": integers(12), "zero": integers(0)}
    source = save_onnx(tmp_path, make_model(nodes, {"x": samples[:1]}, {"w": MATRIX, **constants}))
    with Trainer(source, threads=1, batch_size=5, learning_rate=0.1) as trainer:
        assert trainer.verify(samples, labels).passed
        first = trainer.run(samples, labels).loss
        assert first == pytest.approx(loss_of(source, samples, labels), rel=1e-5)
        assert trainer.run(samples, labels).loss < first
        check_written(trainer, tmp_path / "trained.onnx", samples, labels)


# ---- TFLite ----


def save_tflite(folder: Path, model: Any) -> Path:
    (folder / "model.tflite").write_bytes(pack(model))
    return folder / "model.tflite"


def draft(*parts: Operator) -> Any:
    return schema.ModelT.InitFromPackedBuf(build(*parts), 0)


@pytest.mark.parametrize("name", [b"same", b""])
def test_tensors_that_share_a_buffer_and_a_name_go_apart(tmp_path: Path, name: bytes) -> None:
    x, y, z = Tensor([1, 4]), Tensor([1, 4]), Tensor([1, 4])
    model = draft(
        Operator("FULLY_CONNECTED", [x, constant(MATRIX / 2), None], [y]),
        Operator("FULLY_CONNECTED", [y, constant(MATRIX / 2), None], [z]),
    )
    for tensor in model.subgraphs[0].tensors:
        if tensor.buffer:
            tensor.buffer, tensor.name = 1, name
    first, second = train_and_write(save_tflite(tmp_path, model), [4]).values()
    assert not np.array_equal(first, second)
    written = schema.ModelT.InitFromPackedBuf((tmp_path / "trained.tflite").read_bytes(), 0)
    assert [tensor.name for tensor in written.subgraphs[0].tensors if tensor.buffer] == [name, name]
    assert sum(buffer.data is not None for buffer in written.buffers) == 2


def test_weights_that_the_importer_reshapes_keep_their_names_and_shapes(tmp_path: Path) -> None:
    rng = np.random.default_rng(2)
    x, y, z = (Tensor([1, 3, 3, 2]) for _ in range(3))
    shapes = {"depthwise": (1, 3, 3, 2), "bias": (1, 2), "transposed": (2, 3, 3, 2)}
    depthwise, bias, transposed = (constant(floats(rng, *shape) / 3, name=name) for name, shape in shapes.items())
    strides = {"strideW": 1, "strideH": 1}
    model = draft(
        Operator(
            "DEPTHWISE_CONV_2D",
            [x, depthwise, constant(BIAS[:2], name="shift")],
            [y],
            options("DepthwiseConv2DOptions", depthMultiplier=1, **strides),
        ),
        Operator(
            "TRANSPOSE_CONV",
            [constant([1, 3, 3, 2], np.int32), transposed, y, bias],
            [z],
            options("TransposeConvOptions", **strides),
            version=3,
        ),
    )
    weights = train_and_write(save_tflite(tmp_path, model), [3, 3, 2])
    assert {name: weight.shape for name, weight in weights.items()} == shapes | {"shift": (2,)}


def test_float16_weights_are_trained_and_written_in_float32(tmp_path: Path) -> None:
    weights = Tensor([4, 4], name="w")
    model = draft(
        Operator("DEQUANTIZE", [constant(MATRIX, np.float16)], [weights], version=3),
        Operator("FULLY_CONNECTED", [Tensor([1, 4]), weights, None], [Tensor([1, 4])]),
    )
    assert set(train_and_write(save_tflite(tmp_path, model), [4])) == {"w"}


def test_only_the_signature_that_was_trained_changes(tmp_path: Path) -> None:
    def layer() -> Subgraph:
        return Subgraph(
            [Operator("FULLY_CONNECTED", [Tensor([1, 4]), constant(MATRIX, name="w"), None], [Tensor([1, 4])])]
        )

    model = draft(layer(), layer())
    model.subgraphs[1].tensors[1].buffer = model.subgraphs[0].tensors[1].buffer
    model.signatureDefs = [
        schema.SignatureDefT([schema.TensorMapT("x", 0)], [schema.TensorMapT("y", 2)], key, index)
        for index, key in enumerate(("kept", "trained"))
    ]
    np.save(tmp_path / "x.npy", MATRIX)
    data = ["--data", tmp_path / "x.npy", "--labels", tmp_path / "x.npy", "--loss", "squared-error"]
    path = tmp_path / "trained.tflite"
    support.assay("train", save_tflite(tmp_path, model), "--signature", "trained", *data, "--threads", 1, "-o", path)
    interpreter = Interpreter(str(path), num_threads=1)
    kept, trained = (interpreter.get_signature_runner(key)(x=BIAS[None])["y"] for key in ("kept", "trained"))
    assert_agrees(kept, BIAS[None] @ MATRIX.T, 1e-6)
    assert not np.allclose(kept, trained)


# ---- The corpus ----


def model_in(folder: Path) -> Path:
    return next(folder.glob("model.*"), folder)


def near_example(folder: Path, count: int) -> np.ndarray:
    example = np.load(folder / "input_0.npy")[:1]
    return (example + example.std() * floats(np.random.default_rng(3), count, *example.shape[1:])).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "classifies"),
    [
        ("onnx/mnist-8", True),
        ("onnx/mnist-12", True),
        ("onnx/mnist-external-data", True),
        ("onnx/ppocr-cls", True),
        ("tflite/mlperf-resnet-float", True),
        ("tflite/mlperf-vww-float", True),
        ("tflite/mlperf-anomaly-float", False),
        ("circle/boston-housing", False),
        ("circle/speech-recognition", True),
        ("caffe2/lenet-mnist", True),
    ],
)
def test_published_models_learn_and_are_written(corpus: Path, tmp_path: Path, name: str, classifies: bool) -> None:
    folder = corpus / name
    samples = near_example(folder, 3)
    labels = np.array([0, 1, 0]) if classifies else np.zeros((3, np.load(folder / "output_0.npy")[0].size), np.float32)
    loss = "cross-entropy" if classifies else "squared-error"
    with Trainer(
        model_in(folder), threads=1, batch_size=3, loss=loss, optimizer="adamw", learning_rate=1e-4
    ) as trainer:
        losses = [trainer.run(samples, labels).loss for _ in range(6)]
        assert losses[-1] < 0.98 * losses[0]
        shapes = {assay.Session(model_in(folder), threads=1).get_inputs()[0].name: (1, *samples.shape[1:])}
        for extension in FORMATS:
            is_copy = extension == "onnx" and name.startswith("onnx")
            check_written(
                trainer, tmp_path / f"trained.{extension}", samples, labels, shapes=None if is_copy else shapes
            )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("onnx/mnist-12-int8", "quantised"),
        ("onnx/micro-kws-qdq", "quantised"),
        ("onnx/micro-kws-qoperator", "quantised"),
        ("tflite/mlperf-resnet-int8", "quantised"),
        ("tflite/mobilenet-v1-0.25-uint8", "quantised"),
        ("tflite/mlperf-kws-float", "quantised"),
        ("tflite/mnist-lstm-float", "state"),
    ],
)
def test_what_cannot_be_trained_says_why(corpus: Path, name: str, cause: str) -> None:
    with pytest.raises(assay.UnsupportedError, match=cause):
        Trainer(model_in(corpus / name), threads=1)


def test_a_recurrent_layer_is_refused_by_name() -> None:
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["inputs"]),
        helper.make_node("RNN", ["inputs", "cell", "cell"], ["y"], "memory", hidden_size=4, layout=1),
    ]
    samples = np.ones((2, 3, 4), np.float32)
    model = make_model(nodes, {"x": samples[:1]}, {"w": MATRIX, "cell": MATRIX[None]})
    with pytest.raises(assay.UnsupportedError, match="memory"):
        Trainer(model.SerializeToString(), threads=1, batch_size=2, loss="squared-error").run(samples, samples)
