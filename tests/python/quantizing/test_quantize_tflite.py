"""`assay quantize` into TFLite's own integer form, held to its specification and run by LiteRT."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from onnx import helper

import tflite_models as tflite
from cli_models import make_model, save
from quantize_support import relative_error
from support import assay, assay_json, run_model
from tflite_corpus import CASES, Case, as_tflite
from tflite_models import OPERATOR_NAMES, Operator, Subgraph, Tensor, constant, options, pack
from training_data import read_mnist

INT8, INT32, FLOAT32 = schema.TensorType.INT8, schema.TensorType.INT32, schema.TensorType.FLOAT32
IMAGE = (1, 6, 6, 4)


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


IMAGES = normal(8, *IMAGE[1:])


class Written:
    """A file, as LiteRT's schema module reads it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = as_tflite(path) if path.suffix == ".circle" else path.read_bytes()
        self.model = schema.ModelT.InitFromPackedBuf(self.content, 0)
        self.graph = self.model.subgraphs[0]
        self.tensors = {tensor.name.decode(): tensor for tensor in self.graph.tensors}
        codes = [self.model.operatorCodes[operator.opcodeIndex] for operator in self.graph.operators]
        self.operators = [OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)] for code in codes]
        self.versions = {name: code.version for name, code in zip(self.operators, codes, strict=True)}

    def scale(self, name: str) -> tuple[float, int]:
        return self.tensors[name].quantization.scale.item(), self.tensors[name].quantization.zeroPoint.item()

    def stored(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The inputs in the types that the file takes."""
        ports = [self.graph.tensors[index] for index in self.graph.inputs]
        return [
            np.round(x / port.quantization.scale[0] + port.quantization.zeroPoint[0]).clip(-128, 127).astype(np.int8)
            if port.type == INT8 and x.dtype == np.float32
            else x
            for x, port in zip(inputs, ports, strict=True)
        ]

    def run(self, inputs: Sequence[np.ndarray], kernels: Any = tflite.XNNPACK) -> np.ndarray:
        """The real values of all outputs, in one vector."""
        outputs = tflite.run_litert(self.content, self.stored(inputs), kernels)
        ports = [self.graph.tensors[index] for index in self.graph.outputs]
        reals = [
            (y - port.quantization.zeroPoint[0].astype(float)) * port.quantization.scale[0] if port.type == INT8 else y
            for y, port in zip(outputs, ports, strict=True)
        ]
        return np.concatenate([np.ravel(y) for y in reals])


def quantize(source: Path, folder: Path, samples: Sequence[Sequence[np.ndarray]], *flags: str, to: str = "") -> Written:
    for number, sample in enumerate(samples):
        (folder / "data" / str(number)).mkdir(parents=True, exist_ok=True)
        for index, array in enumerate(sample):
            np.save(folder / "data" / str(number) / f"input_{index}.npy", array)
    target = folder / f"int8{to or source.suffix}"
    assay("quantize", source, "--data", folder / "data", "-o", target, "--threads", 1, *flags)
    return Written(target)


def check(source: Path, written: Written, inputs: Sequence[np.ndarray], limit: float = 0.04) -> None:
    """LiteRT comes close to the float model with all its kernels, and Assay gives what the reference kernels do."""
    expected = Written(source).run(inputs)
    for kernels in (tflite.REFERENCE, tflite.OPTIMISED, tflite.XNNPACK):
        assert relative_error(written.run(inputs, kernels), expected) <= limit
    ours = run_model(written.path, written.stored(inputs), "--rounding", "litert")
    for actual, theirs in zip(ours, tflite.run_litert(written.content, written.stored(inputs)), strict=True):
        np.testing.assert_array_equal(actual.ravel(), theirs.ravel(), strict=True)


def quantize_graph(folder: Path, *parts: Operator | Subgraph, flags: Sequence[str] = ()) -> Written:
    source = tflite.save(folder, *parts)
    written = quantize(source, folder, [[image[None]] for image in IMAGES], *flags)
    check(source, written, [IMAGES[:1]])
    return written


def conv(x: Tensor, name: str, weights: Tensor | None = None, bias: Any = None) -> Operator:
    weights = weights or constant(normal(4, 1, 1, 4, seed=ord(name[0])), name=f"{name}/weights")
    biases = constant(normal(4) if bias is None else bias, np.float32, name=f"{name}/bias")
    settings = options("Conv2DOptions", strideW=1, strideH=1)
    return Operator("CONV_2D", [x, weights, biases], [Tensor(x.shape, name=name)], settings)


def after(code: str, *inputs: Operator | Tensor, shape: Any = IMAGE, settings: Any = None, name: str = "") -> Operator:
    tensors = [item.outputs[0] if isinstance(item, Operator) else item for item in inputs]
    return Operator(code, tensors, [Tensor(shape, name=name or code.lower())], settings)


def max_pool(x: Operator, shape: Any) -> Operator:
    window = options("Pool2DOptions", padding=1, strideW=2, strideH=2, filterWidth=2, filterHeight=2)
    return after("MAX_POOL_2D", x, shape=shape, settings=window)


def concatenation(*parts: Operator) -> Operator:
    return after("CONCATENATION", *parts, shape=(2, 6, 6, 4), settings=options("ConcatenationOptions", axis=0))


@pytest.fixture
def x() -> Tensor:
    return Tensor(IMAGE, name="x")


def test_weights_and_biases_follow_the_specification(x: Tensor, tmp_path: Path) -> None:
    filters = normal(1, 3, 3, 4) * np.float32([1, 0.01, 3, 0])
    settings = options("DepthwiseConv2DOptions", strideW=1, strideH=1, depthMultiplier=1)
    first = conv(x, "first")
    depthwise = after("DEPTHWISE_CONV_2D", first, constant(filters, name="filters"), settings=settings, name="y")
    depthwise.inputs = [*depthwise.inputs, constant(normal(4), name="shifts")]
    written = quantize_graph(tmp_path, first, depthwise)
    assert written.operators == ["QUANTIZE", "CONV_2D", "DEPTHWISE_CONV_2D", "DEQUANTIZE"]
    assert [written.tensors[name].type for name in ("x", "first", "y")] == [FLOAT32, INT8, FLOAT32]
    weights, bias = written.tensors["filters"], written.tensors["shifts"]
    assert (weights.type, bias.type, weights.quantization.quantizedDimension) == (INT8, INT32, 3)
    assert not weights.quantization.zeroPoint.any()
    assert written.model.buffers[weights.buffer].data.view(np.int8).min() >= -127
    np.testing.assert_allclose(weights.quantization.scale[:3], abs(filters).max(axis=(0, 1, 2))[:3] / 127, rtol=1e-6)
    np.testing.assert_allclose(bias.quantization.scale, weights.quantization.scale * written.scale("first")[0], 1e-6)


@pytest.mark.parametrize(
    ("code", "scale"),
    [
        ("SOFTMAX", (1 / 256, -128)),
        ("LOGISTIC", (1 / 256, -128)),
        ("TANH", (1 / 128, 0)),
        ("L2_NORMALIZATION", (1 / 128, 0)),
        ("LOG_SOFTMAX", (16 / 256, 127)),
    ],
)
def test_prescribed_scales(code: str, scale: tuple[float, int], x: Tensor, tmp_path: Path) -> None:
    settings = {"SOFTMAX": options("SoftmaxOptions", beta=1.0), "L2_NORMALIZATION": options("L2NormOptions")}
    function = after(code, x, settings=settings.get(code))
    flat = after("RESHAPE", function, constant([1, 144], np.int32), shape=(1, 144))
    written = quantize_graph(tmp_path, function, flat, flags=["--integer-io"])
    assert written.operators == [code, "RESHAPE"]
    assert written.scale(code.lower()) == written.scale("reshape") == scale


def test_a_prescribed_scale_is_converted_to_join_another(x: Tensor, tmp_path: Path) -> None:
    first, gate = conv(x, "first"), after("LOGISTIC", x)
    joined = concatenation(first, gate)
    written = quantize_graph(tmp_path, first, gate, joined, conv(joined.outputs[0], "last"))
    assert written.operators[2:5] == ["LOGISTIC", "QUANTIZE", "CONCATENATION"]
    assert written.scale("first") == written.scale("logistic_int8_2") == written.scale("concatenation")


def test_outputs_are_joined_as_floats(x: Tensor, tmp_path: Path) -> None:
    boxes, scores = conv(x, "boxes", bias=[640] * 4), after("LOGISTIC", x)
    written = quantize_graph(tmp_path, boxes, scores, concatenation(boxes, scores))
    assert written.operators[-3:] == ["DEQUANTIZE", "DEQUANTIZE", "CONCATENATION"]


def test_a_relu_is_fused_and_no_level_lies_below_it(x: Tensor, tmp_path: Path) -> None:
    first = conv(x, "first")
    pool = max_pool(first, (1, 3, 3, 4))
    written = quantize_graph(tmp_path, first, pool, after("RELU", pool, shape=(1, 3, 3, 4)))
    assert written.operators == ["QUANTIZE", "CONV_2D", "MAX_POOL_2D", "DEQUANTIZE"]
    assert written.scale("first")[1] == -128


def test_a_relu_is_not_fused_into_a_tensor_that_others_read(x: Tensor, tmp_path: Path) -> None:
    first = conv(x, "first")
    relu = after("RELU", first)
    assert "RELU" in quantize_graph(tmp_path, first, relu, after("ADD", first, relu)).operators


def test_padding_for_a_maximum_does_not_stretch_the_scale(x: Tensor, tmp_path: Path) -> None:
    first, amounts = conv(x, "first"), constant([[0, 0], [1, 1], [1, 1], [0, 0]], np.int32)
    pad = after("PADV2", first, amounts, constant(-np.inf, np.float32), shape=(1, 8, 8, 4))
    written = quantize_graph(tmp_path, first, pad, max_pool(pad, (1, 4, 4, 4)))
    assert written.operators == ["QUANTIZE", "CONV_2D", "PADV2", "MAX_POOL_2D", "DEQUANTIZE"]


@pytest.mark.parametrize("lowest", [-np.inf, -1e9])
def test_a_mask_is_added_in_float(lowest: float, x: Tensor, tmp_path: Path) -> None:
    first = conv(x, "first")
    masked = after("ADD", first, constant([0, 0, lowest, 0], np.float32))
    softmax = after("SOFTMAX", masked, settings=options("SoftmaxOptions", beta=1.0))
    written = quantize_graph(tmp_path, first, masked, softmax, conv(softmax.outputs[0], "last"))
    assert written.tensors["add"].type == written.tensors["softmax"].type == FLOAT32


def test_a_mask_that_the_samples_never_use_still_works(x: Tensor, tmp_path: Path) -> None:
    first, hidden = conv(x, "first"), Tensor((4,), name="hidden")
    mask = after("MUL", hidden, constant(-10000, np.float32), shape=(4,))
    masked = after("ADD", first, mask)
    softmax = after("SOFTMAX", masked, settings=options("SoftmaxOptions", beta=1.0))
    source = tflite.save(tmp_path, first, mask, masked, softmax, conv(softmax.outputs[0], "last"))
    written = quantize(source, tmp_path, [[image[None], np.zeros(4, np.float32)] for image in IMAGES])
    check(source, written, [IMAGES[:1], np.float32([0, 0, 1, 1])])


@pytest.mark.parametrize(("root", "scaling"), [("SQRT", "DIV"), ("RSQRT", "MUL")])
def test_a_variance_stays_in_float(root: str, scaling: str, x: Tensor, tmp_path: Path) -> None:
    uneven = after("MUL", x, constant(np.geomspace(1, 8, 6).reshape(6, 1), np.float32), name="uneven")
    squares, rows = after("MUL", uneven, uneven, name="squares"), (1, 6, 6, 1)
    mean = after(
        "MEAN", squares, constant([3], np.int32), shape=rows, settings=options("ReducerOptions", keepDims=True)
    )
    variance = after("ADD", mean, constant(1e-6, np.float32), shape=rows)
    factor = after(root, variance, shape=rows)
    scaled = after(scaling, uneven, factor, name="scaled")
    written = quantize_graph(tmp_path, uneven, squares, mean, variance, factor, scaled, conv(scaled.outputs[0], "last"))
    assert [written.tensors[name].type for name in ("uneven", "squares", "scaled")] == [INT8, FLOAT32, FLOAT32]


def test_float_operators_sit_between_conversions(x: Tensor, tmp_path: Path) -> None:
    first = conv(x, "first")
    negated = after("NEG", first)
    kept = conv(negated.outputs[0], "kept", constant(np.eye(4, dtype=np.float32).reshape(4, 1, 1, 4), name="identity"))
    written = quantize_graph(tmp_path, first, negated, kept, conv(kept.outputs[0], "last"), flags=["--keep-float=kept"])
    assert " ".join(written.operators) == "QUANTIZE CONV_2D DEQUANTIZE NEG CONV_2D QUANTIZE CONV_2D DEQUANTIZE"
    assert written.tensors["identity"].type == FLOAT32


def test_shared_float16_weights_are_quantised_once(x: Tensor, tmp_path: Path) -> None:
    widened = after("DEQUANTIZE", constant(normal(4, 1, 1, 4), np.float16), shape=(4, 1, 1, 4), name="weights")
    first = conv(x, "first", widened.outputs[0])
    written = quantize_graph(tmp_path, widened, first, conv(first.outputs[0], "last", widened.outputs[0]))
    assert written.operators == ["QUANTIZE", "CONV_2D", "CONV_2D", "DEQUANTIZE"]
    assert written.graph.operators[1].inputs[1] == written.graph.operators[2].inputs[1]


@pytest.mark.parametrize(("factor", "bias"), [(0, 1), (1e-9, 5), (1, -1000), (1e-12, 0)])
def test_layers_that_are_all_but_dead(factor: float, bias: float, x: Tensor, tmp_path: Path) -> None:
    dead = conv(x, "dead", constant(normal(4, 1, 1, 4) * np.float32(factor)), [bias] * 4)
    relu = after("RELU", dead)
    softmax = after("SOFTMAX", relu, settings=options("SoftmaxOptions", beta=1.0))
    total = after("ADD", relu, x)
    quantize_graph(tmp_path, dead, relu, softmax, total, after("ADD", total, softmax, name="y"))


def test_names_signatures_and_metadata_survive(x: Tensor, tmp_path: Path) -> None:
    x.signature = (-1, *IMAGE[1:])
    layer = conv(x, "y")
    layer.outputs[0].signature = x.signature
    model = schema.ModelT.InitFromPackedBuf(tflite.build(layer), 0)
    graph, signature = model.subgraphs[0], schema.SignatureDefT()
    signature.signatureKey, signature.inputs, signature.outputs = "serve", [schema.TensorMapT()], [schema.TensorMapT()]
    signature.inputs[0].name, signature.inputs[0].tensorIndex = "picture", graph.inputs[0]
    signature.outputs[0].name, signature.outputs[0].tensorIndex = "features", graph.outputs[0]
    model.signatureDefs, model.description, model.metadata = [signature], "a layer", []
    for name in ("licence", "OfflineMemoryAllocation"):
        model.metadata.append(schema.MetadataT())
        model.metadata[-1].name, model.metadata[-1].buffer = name, len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = list(b"text")
    source = tmp_path / "model.tflite"
    source.write_bytes(pack(model))
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat")

    for flags in ([], ["--integer-io"]):
        written = quantize(source, tmp_path, [[IMAGES]], *flags)
        check(source, written, [IMAGES[:3]])
        ports = [written.graph.tensors[index] for index in (*written.graph.inputs, *written.graph.outputs)]
        assert [(port.name, port.type) for port in ports] == [(n, INT8 if flags else FLOAT32) for n in (b"x", b"y")]
        runner = Interpreter(model_content=written.content).get_signature_runner("serve")
        assert runner(picture=written.stored([IMAGES])[0])["features"].shape == IMAGES.shape
        metadata = {entry.name: bytes(written.model.buffers[entry.buffer].data) for entry in written.model.metadata}
        assert (metadata, written.model.description) == ({b"licence": b"text"}, b"a layer")
        assert zipfile.ZipFile(io.BytesIO(written.content)).read("labels.txt") == b"cat"


def test_the_reported_error_is_that_of_the_int8_outputs(x: Tensor, tmp_path: Path) -> None:
    target = tmp_path / "int8.tflite"
    first = conv(x, "first")
    source = tflite.save(tmp_path, first, after("NEG", first), circle=True)
    np.save(tmp_path / "data.npy", IMAGES)
    report = assay_json("quantize", source, "--data", tmp_path / "data.npy", "-o", target, "--integer-io")
    results = [[Written(path).run([image[None]], tflite.REFERENCE) for image in IMAGES] for path in (target, source)]
    assert (report["format"], report["file_bytes"]) == ("TFLite", target.stat().st_size)
    assert report["outputs"][0]["relative_error"] == pytest.approx(relative_error(*results), rel=0.02)


def test_a_budget_is_met_by_keeping_a_layer_in_float(x: Tensor, tmp_path: Path) -> None:
    lopsided = conv(x, "lopsided", bias=[300, 0, 0, 0])
    ignoring = constant(normal(4, 1, 1, 4) * np.float32([0, 1, 1, 1]), name="ignoring")
    last = conv(lopsided.outputs[0], "last", ignoring)
    written = quantize_graph(tmp_path, lopsided, last, conv(last.outputs[0], "y"), flags=["--budget=3%"])
    assert [written.tensors[name].type for name in ("ignoring", "y/weights")] == [FLOAT32, INT8]


def test_what_cannot_be_done_is_refused(x: Tensor, corpus: Path, tmp_path: Path) -> None:
    def refusal(source: Path, data: Path, name: str, *flags: str) -> str:
        message = assay("quantize", source, "--data", data, "-o", tmp_path / name, *flags, expect=2).stderr
        assert not (tmp_path / name).exists()
        return message

    done, digits = corpus / "tflite" / "hello-world-int8", corpus / "onnx" / "mnist-12"
    assert "quantised already" in refusal(done / "model.tflite", done / "input_0.npy", "out.tflite")
    assert "need a .tflite" in refusal(digits / "model.onnx", digits / "input_0.npy", "out.onnx", "--integer-io")
    np.save(tmp_path / "data.npy", IMAGES)
    first = conv(x, "first")
    for addend in np.inf, 2e9:
        source = tflite.save(tmp_path, first, after("ADD", first, constant(addend, np.float32)))
        message = refusal(source, tmp_path / "data.npy", "out.tflite", "--integer-io")
        assert '"add" cannot become int8: the samples give it no range within 1e+09' in message


@pytest.mark.parametrize("name", ["anomaly", "kws", "resnet", "vww"])
def test_as_good_as_the_twin_from_tensorflows_converter(name: str, corpus: Path, tmp_path: Path) -> None:
    source, twin = (Written(corpus / "tflite" / f"mlperf-{name}-{kind}" / "model.tflite") for kind in ("float", "int8"))
    given = np.load(source.path.with_name("input_0.npy"))
    rng = np.random.default_rng(0)
    noises = rng.normal(0, given.std() / 4, (48, *given.shape))
    samples = [[(given * rng.uniform(0.6, 1) + noise).clip(given.min(), given.max()).astype("f")] for noise in noises]
    written = quantize(source.path, tmp_path, samples[:16], "--integer-io")
    check(source.path, written, samples[0], limit=0.2)
    assert written.operators == twin.operators
    assert written.versions.items() >= {item for item in twin.versions.items() if item[0] != "RESHAPE"}
    floats, ours, theirs = ([model.run(sample) for sample in samples[16:]] for model in (source, written, twin))
    assert relative_error(ours, floats) <= 1.25 * relative_error(theirs, floats)


# Their only operator has no integer form.
FLOAT_ONLY = "cast ceil cos div equal floor greater less neg not_equal pow round sin sqrt square tflite_detection"


def can_be_quantized(case: Case) -> bool:
    return (
        case.name.startswith("tflite-ops/")
        and not case.model.stem.startswith(tuple(FLOAT_ONLY.split()))
        and any(array.dtype == np.float32 for array in case.inputs())
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if can_be_quantized(case)])
def test_every_operator(name: str, tmp_path: Path) -> None:
    source, inputs = CASES[name].model, CASES[name].inputs()
    written = quantize(source, tmp_path, [inputs], "--integer-io")
    assert "DEQUANTIZE" not in written.operators or source.stem in ("log", "rsqrt")  # of values near zero
    check(source, written, inputs)


@pytest.mark.slow
def test_lenet_keeps_its_accuracy(corpus: Path, tmp_path: Path) -> None:
    pixels, labels = read_mnist(corpus, "t10k")
    batches = pixels.reshape(-1, 100, 1, 28, 28) / np.float32(256)
    samples = read_mnist(corpus, "train")[0][:500].reshape(-1, 100, 1, 28, 28) / np.float32(256)
    lenet = corpus / "caffe2" / "lenet-mnist"
    written = quantize(lenet, tmp_path, samples[:, None], "--shape", "data=100x1x28x28", to=".tflite")
    digits = [written.run([batch]).reshape(-1, 10).argmax(1) for batch in batches]
    assert np.mean(np.ravel(digits) == labels) >= 0.9847 - 0.002  # what it gets in float


def test_the_padding_of_a_max_pool_raises_no_warning(tmp_path: Path) -> None:
    samples = normal(4, 2, 8, 8)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["features"]),
        helper.make_node(
            "MaxPool", ["features"], ["y"], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1
        ),
    ]
    model = make_model(nodes, {"x": (np.float32, [1, 2, 8, 8])}, {"y": (np.float32, None)}, w=normal(4, 2, 1, 1))
    np.save(tmp_path / "samples.npy", samples)
    assay("convert", save(tmp_path, model), tmp_path / "float.tflite")
    flags = "--data", tmp_path / "samples.npy", "-o", tmp_path / "int8.tflite"
    assert "NaN" not in assay("quantize", tmp_path / "float.tflite", *flags).stderr
