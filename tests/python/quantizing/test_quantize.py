"""`assay quantize` to ONNX. NumPy works out what the files should hold, and ONNX Runtime runs them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.helper import make_node
from onnxruntime.quantization import QuantType
from PIL import Image

import assay as package
from bench.models import default_folder
from onnx_support import floats, make_model
from quantize_support import (
    fused_operators,
    quantize_with_onnx_runtime,
    relative_error,
    runtime_outputs,
    variations,
)
from support import REPOSITORY, Argument, assay, assay_json, assert_agrees, find_pretrained, run_model, verify_model
from training_data import read_mnist

MODEL, DATA, OUT = Path("model.onnx"), Path("data.npy"), Path("int8.onnx")
Arrays = dict[str, np.ndarray]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def save(nodes: list[onnx.NodeProto], shapes: dict[str, list[Any]], constants: Arrays) -> None:
    model = make_model(nodes, {}, constants)
    model.graph.input.extend(helper.make_tensor_value_info(name, 1, shape) for name, shape in shapes.items())
    onnx.save(onnx.shape_inference.infer_shapes(model), MODEL)


def save_product(weights: np.ndarray, bias: np.ndarray | None = None, batch: int | str = "N") -> None:
    constants = {"w": weights, "b": np.zeros(len(weights), np.float32) if bias is None else bias}
    save([make_node("Gemm", ["x", "w", "b"], ["y"], "dense", transB=1)], {"x": [batch, weights.shape[1]]}, constants)


def quantize(samples: np.ndarray, *flags: Argument) -> Any:
    np.save(DATA, samples)
    return assay_json("quantize", MODEL, "--data", DATA, "-o", OUT, "--threads", 1, *flags)


def operands(tensor: str) -> list[np.ndarray]:
    """The constants that the node behind a tensor of the written file takes."""
    graph = onnx.load(OUT).graph
    constants = {constant.name: numpy_helper.to_array(constant) for constant in graph.initializer}
    (node,) = (node for node in graph.node if tensor in node.output)
    return [constants[name] for name in node.input if name in constants]


def stored_range(tensor: str) -> tuple[float, float]:
    scale, zero_point = map(float, operands(f"{tensor}_quantized"))
    return -zero_point * scale, (255 - zero_point) * scale


# ---- The form of the file ----


@pytest.fixture
def pictures(rng: np.random.Generator) -> np.ndarray:
    """Saves a small residual network, and gives samples for it."""
    nodes = [
        make_node("Conv", ["x", "w1"], ["c1"], "stem", pads=[1] * 4),
        make_node("BatchNormalization", ["c1", "gain", "shift", "shift", "gain"], ["n1"], "norm"),
        make_node("Relu", ["n1"], ["r1"], "relu"),
        make_node("MaxPool", ["r1"], ["p1"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Conv", ["p1", "w2", "shift"], ["c2"], "depthwise", pads=[1] * 4, group=8),
        make_node("Clip", ["c2", "zero", "six"], ["r2"], "relu6"),
        make_node("Add", ["r2", "p1"], ["sum"], "residual"),
        make_node("GlobalAveragePool", ["sum"], ["mean"], "average"),
        make_node("Flatten", ["mean"], ["features"], "flatten"),
        make_node("Gemm", ["features", "w3", "b3"], ["scores"], "classifier", transB=1),
    ]
    constants = {"w1": floats(rng, 8, 3, 3, 3), "w2": floats(rng, 8, 1, 3, 3), "w3": floats(rng, 5, 8)}
    constants |= {"gain": 1 + abs(floats(rng, 8)), "shift": floats(rng, 8), "b3": floats(rng, 5)}
    constants |= {"zero": np.array(0, np.float32), "six": np.array(6, np.float32)}
    save(nodes, {"x": ["N", 3, "H", "W"]}, constants)
    return floats(rng, 16, 3, 12, 12)


@pytest.mark.parametrize("calibration", ["minmax", "percentile", "kl"])
def test_runtimes_agree_and_the_reported_error_is_true(pictures: np.ndarray, calibration: str) -> None:
    (reported,) = quantize(pictures, "--calibration", calibration)["outputs"]
    onnx.checker.check_model(OUT, full_check=True)
    expected, actual = runtime_outputs(MODEL, pictures), runtime_outputs(OUT, pictures, fused=False)
    assert relative_error(actual, expected) < 0.02
    assert reported["relative_error"] == pytest.approx(relative_error(actual, expected), rel=0.05)
    assert_agrees(runtime_outputs(OUT, pictures), actual, 5e-2)
    assert_agrees(run_model(OUT, [pictures])[0], actual, 5e-2)


@pytest.mark.parametrize("attributes", [{}, {"ceil_mode": 1, "count_include_pad": 1}, {"pads": [1] * 4}])
def test_onnx_runtime_runs_an_average_pool_on_integers(rng: np.random.Generator, attributes: dict[str, Any]) -> None:
    nodes = [
        make_node("Conv", ["x", "w"], ["c"]),
        make_node("AveragePool", ["c"], ["p"], kernel_shape=[3, 3], strides=[2, 2], **attributes),
        make_node("Conv", ["p", "w"], ["y"]),
    ]
    save(nodes, {"x": [1, 4, 8, 8]}, {"w": floats(rng, 4, 4, 1, 1)})
    quantize(samples := floats(rng, 8, 4, 8, 8))
    assert "QLinearAveragePool" in fused_operators(OUT)
    assert relative_error(runtime_outputs(OUT, samples), runtime_outputs(MODEL, samples)) < 0.05


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("quantize model.onnx --data data.npy -o ./model.onnx", "would write over the model"),
        ("quantize model.onnx --data x=data.npy -o data.npy", "would write over the samples"),
        ("quantize model.onnx --data data.npy -o int8.onnx --json int8.onnx", "would write over the result"),
        ("quantize int8.onnx --data data.npy --against model.onnx", "the float model comes first"),
        ("verify model.onnx --against int8.onnx --html int8.onnx", "would write over the second model"),
        ("verify model.onnx -i data.npy --json data.npy", "would write over an input"),
        ("quantize . --data data.npy -o model.onnx", "would write over the model"),
        ("run . --json model.onnx", "would write over a binary file"),
        ("verify int8.onnx --against . --html model.onnx", "would write over a binary file"),
        ("run model.onnx --json data.npy", "would write over a binary file"),
        ("run model.onnx --labels data.npy --json data.npy", "would write over the labels"),
        ("train model.onnx --data data.npy --labels y.npy -o new.onnx --json data.npy", "would write over the samples"),
    ],
)
def test_files_in_the_wrong_place_are_refused_and_unharmed(rng: np.random.Generator, words: str, message: str) -> None:
    save_product(floats(rng, 3, 4))
    quantize(floats(rng, 8, 4))
    before = [path.read_bytes() for path in (MODEL, DATA, OUT)]
    assert message in assay(*words.split(), expect=2).stderr
    assert [path.read_bytes() for path in (MODEL, DATA, OUT)] == before


def test_everything_fuses_into_integer_kernels(pictures: np.ndarray) -> None:
    quantize(pictures)
    layers = ["QLinearConv", "MaxPool", "QLinearConv", "QLinearAdd", "QLinearGlobalAveragePool"]
    assert fused_operators(OUT)[:6] == ["QuantizeLinear", *layers]
    assert "QGemm" in fused_operators(OUT)
    report = verify_model(OUT, [pictures])
    assert report["verdict"] == "pass"
    kernels = {step["kernel"] for step in report["steps"]} - {"quantize", "transpose", "view"}
    assert all(kernel.endswith("_int8") for kernel in kernels), kernels


def test_names_and_open_dimensions_stay(pictures: np.ndarray) -> None:
    quantize(pictures)
    before, after = onnx.load(MODEL).graph, onnx.load(OUT).graph
    assert (after.input, after.output) == (before.input, before.output)
    assert {node.name for node in before.node} - {node.name for node in after.node} == {"norm"}
    assert stored_range("r1") == stored_range("p1")


@pytest.mark.parametrize("names", ["stem,depthwise", "Conv", "norm,*wise", "relu*"])
def test_kept_layers_keep_their_float_weights(pictures: np.ndarray, names: str) -> None:
    quantize(pictures, "--keep-float", names)
    assert [operands(tensor)[0].dtype for tensor in ("n1", "c2")] == [np.float32] * 2
    assert operands("w3_dequantized")[0].dtype == np.int8


def test_unlike_parts_of_a_concatenation_keep_their_scales(rng: np.random.Generator) -> None:
    nodes = [make_node("Conv", ["x", f"w{name}"], [name]) for name in ("a", "b", "tiny")]
    nodes += [make_node("Concat", ["a", "b", "tiny"], ["all"], axis=1), make_node("Conv", ["all", "w"], ["y"])]
    weights = floats(rng, 2, 2, 1, 1)
    constants = {"wa": weights, "wb": weights / 2, "wtiny": weights / 100, "w": floats(rng, 2, 6, 1, 1)}
    save(nodes, {"x": [1, 2, 4, 4]}, constants)
    quantize(floats(rng, 4, 2, 4, 4))
    assert stored_range("a") == stored_range("b") == stored_range("all")
    assert stored_range("tiny")[1] < stored_range("all")[1] / 50


def test_a_transformer_block_rounds_only_before_its_products(rng: np.random.Generator) -> None:
    nodes = [
        make_node("LayerNormalization", ["x", "gain"], ["normal"]),
        make_node("MatMul", ["normal", "w1"], ["wide"]),
        make_node("Gelu", ["wide"], ["active"]),
        make_node("MatMul", ["active", "w2"], ["narrow"]),
        make_node("Add", ["narrow", "x"], ["y"]),
    ]
    save(nodes, {"x": ["N", "T", 8]}, {"gain": floats(rng, 8), "w1": floats(rng, 8, 16), "w2": floats(rng, 16, 8)})
    quantize(floats(rng, 8, 5, 8))
    rounded = [node.input[0] for node in onnx.load(OUT).graph.node if node.op_type == "QuantizeLinear"]
    assert rounded == ["normal", "active"]
    assert fused_operators(OUT).count("MatMulIntegerToFloat") == 2


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_an_lstm_stays_in_float(rng: np.random.Generator, direction: str) -> None:
    count = 2 if direction == "bidirectional" else 1
    nodes = [
        make_node("LSTM", ["x", "w", "r", "b"], ["steps", "hidden", "cell"], hidden_size=4, direction=direction),
        make_node("Sum", ["steps", "hidden", "cell"], ["sum"]),
        make_node("MatMul", ["sum", "head"], ["y"]),
    ]
    constants = {"w": floats(rng, count, 16, 3), "r": floats(rng, count, 16, 4), "b": floats(rng, count, 32)}
    save(nodes, {"x": ["T", 2, 3]}, constants | {"head": floats(rng, 4, 5)})
    samples = floats(rng, 4, 6, 2, 3)
    quantize(samples)
    assert relative_error(runtime_outputs(OUT, samples[0], batch=6), runtime_outputs(MODEL, samples[0], batch=6)) < 0.02


# ---- Weights ----


def test_weights_have_a_scale_for_each_channel(rng: np.random.Generator) -> None:
    weights = floats(rng, 4, 16) * np.array([[1], [1e-2], [1e2], [3]], np.float32)
    save_product(weights)
    quantize(floats(rng, 8, 16))
    stored, scales, zero_points = operands("w_dequantized")
    np.testing.assert_allclose(scales, abs(weights).max(axis=1) / 127, rtol=1e-6)
    np.testing.assert_array_equal(stored, np.rint(weights / scales[:, None]))
    bias, bias_scales, _ = operands("dense_bias_dequantized")
    assert (stored.dtype, bias.dtype, zero_points.any()) == (np.int8, np.int32, False)
    np.testing.assert_array_equal(bias_scales, scales * operands("x_quantized")[0])


@pytest.mark.parametrize("factor", [0, 1e-12, 1e-30])
def test_a_dead_channel_keeps_its_bias(rng: np.random.Generator, factor: float) -> None:
    save_product(floats(rng, 2, 16) * np.array([[1], [factor]], np.float32), np.array([0, 1000], np.float32))
    samples = floats(rng, 8, 16) / 1000
    quantize(samples)
    for outputs in runtime_outputs(OUT, samples), run_model(OUT, [samples])[0]:
        np.testing.assert_allclose(outputs[:, 1], 1000, rtol=1e-5)


def test_the_bias_makes_up_for_weights_that_all_round_down(rng: np.random.Generator) -> None:
    weights = np.full((2, 256), 0.49, np.float32)
    weights[:, 0] = 127
    save_product(weights)
    samples = 1 + floats(rng, 32, 256) / 100
    quantize(samples)
    assert relative_error(runtime_outputs(OUT, samples), samples @ weights.T) < 0.01


# ---- Calibration ----


@pytest.fixture
def outlying(rng: np.random.Generator) -> np.ndarray:
    save_product(floats(rng, 2, 1000))
    samples = rng.normal(size=(200, 1000)).astype(np.float32)
    samples[77, 0] = 40
    return samples


def test_min_max_spans_all_that_is_finite(outlying: np.ndarray) -> None:
    outlying[0, :3] = np.nan, np.inf, -np.inf
    assert quantize(outlying)["not_finite"] >= 3
    assert stored_range("x") == pytest.approx((outlying[np.isfinite(outlying)].min(), 40), abs=45 / 255)


def test_percentile(outlying: np.ndarray) -> None:
    quantize(outlying, "--calibration", "percentile", "--percentile", "99.9")
    assert stored_range("x") == pytest.approx(np.percentile(outlying, [0.1, 99.9]), abs=0.03)


def test_kl_drops_the_outlier_and_keeps_the_bulk_in_any_order(outlying: np.ndarray) -> None:
    quantize(outlying, "--calibration", "kl")
    low, high = stored_range("x")
    assert -6 < low < -3
    assert 3 < high < 10
    quantize(outlying[::-1], "--calibration", "kl")
    assert stored_range("x") == (low, high)


@pytest.mark.parametrize("calibration", ["minmax", "percentile", "kl"])
@pytest.mark.parametrize("level", [0, -2, 1e-20, 1e30])
def test_flat_samples(rng: np.random.Generator, calibration: str, level: float) -> None:
    save_product(floats(rng, 2, 4), floats(rng, 2))
    samples = np.full((2, 4), level, np.float32)
    quantize(samples, "--calibration", calibration)
    assert_agrees(runtime_outputs(OUT, samples), runtime_outputs(MODEL, samples), 5e-2)


# ---- Samples ----


def samples_found(*flags: Argument) -> int:
    return assay_json("quantize", MODEL, "-o", OUT, "--threads", 1, *flags)["samples"]


def test_a_folder_may_mix_pictures_arrays_and_sizes(pictures: np.ndarray) -> None:
    Path("data/cats").mkdir(parents=True)
    Image.new("RGB", (9, 7), "white").save("data/cats/white.png")
    np.save("data/unbatched.npy", pictures[0] / 100)
    np.save("data/batch.npy", pictures[:3, :, :8] / 100)
    np.savez("data/archive.npz", x=np.full((1, 3, 6, 6), -3, np.float32))
    Path("data/notes.txt").write_text("no sample")
    assert samples_found("--data", "data", "--range", "0,2") == 4
    assert stored_range("x") == pytest.approx((-3, 2), abs=5 / 255)


@pytest.mark.parametrize(("batch", "flags", "count"), [(1, [], 10), (4, [], 3), ("N", ["--samples", 4], 4)])
def test_rows_fill_the_batch(rng: np.random.Generator, batch: int | str, flags: list[Argument], count: int) -> None:
    save_product(floats(rng, 2, 3), batch=batch)
    assert quantize(np.arange(30.0).reshape(10, 3), *flags)["samples"] == count
    assert stored_range("x")[1] == pytest.approx(23 if flags else 29)


@pytest.mark.parametrize("data", [["both.npz"], ["archives"], ["folders"], ["b=b.npy", "a=a.npy"]])
def test_several_inputs(rng: np.random.Generator, data: list[str]) -> None:
    nodes = [make_node("MatMul", [name, "w"], [f"{name}w"]) for name in "ab"] + [make_node("Add", ["aw", "bw"], ["y"])]
    save(nodes, {"a": [1, 3], "b": [1, 3]}, {"w": floats(rng, 3, 2)})
    a = np.arange(9, dtype=np.float32).reshape(3, 3)
    np.savez("both.npz", a=a, b=-a)
    np.save("a.npy", a)
    np.save("b.npy", -a)
    Path("archives").mkdir()
    for index, row in enumerate(a):
        np.savez(f"archives/{index}.npz", a=row[None], b=-row[None])
        Path(f"folders/{index}").mkdir(parents=True)
        np.save(f"folders/{index}/input_0.npy", row[None])
        np.save(f"folders/{index}/input_1.npy", -row[None])
    assert samples_found(*(f"--data={word}" for word in data)) == 3
    assert (*stored_range("a"), *stored_range("b")) == pytest.approx((0, 8, -8, 0))


def test_from_python(pictures: np.ndarray) -> None:
    result = package.quantize(MODEL, pictures, output=OUT, calibration="kl", keep_float=["stem"], threads=1)
    assert (result.samples, result.kept_in_float, result.file_bytes) == (16, ["stem"], OUT.stat().st_size)
    error = relative_error(runtime_outputs(OUT, pictures), runtime_outputs(MODEL, pictures))
    assert result.outputs[0].relative_error == pytest.approx(error, rel=0.05)


# ---- Refusals ----


def refused(*flags: Argument, model: Path = MODEL) -> str:
    message = assay("quantize", model, *flags, expect=2).stderr
    assert not Path("refused.onnx").exists()
    return message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "no samples were given"),
        (["--data", "empty"], "holds no samples"),
        (["--data", "missing.npy"], "missing.npy"),
        (["--data", "wide.npy"], "wide.npy[0]"),
        (["--data", "nan.npy"], "nothing but NaNs"),
        (["--data", DATA, "--keep-float", "dense,denser"], '"denser"'),
        (["--data", DATA, "--calibration", "entropy"], "minmax, percentile or kl"),
        (["--data", DATA, "--percentile", "99"], "needs --calibration percentile"),
        (["--data", DATA, "--calibration", "percentile", "--percentile", "0.99"], "above 50"),
    ],
)
def test_bad_requests(rng: np.random.Generator, flags: list[Argument], message: str) -> None:
    save_product(floats(rng, 2, 3))
    Path("empty").mkdir()
    np.save(DATA, floats(rng, 4, 3))
    np.save("wide.npy", floats(rng, 4, 5))
    np.save("nan.npy", np.full((4, 3), np.nan))
    assert message in refused(*flags, "-o", "refused.onnx")


def test_flags_are_documented() -> None:
    pages = ("quantizing.md", "command-line.md", "inputs.md", "training.md")
    docs = "".join((REPOSITORY / "docs" / page).read_text() for page in pages)
    assert [
        flag for flag in re.findall(r"--[a-z][a-z-]+", assay("quantize", "--help").stdout) if flag not in docs
    ] == []


def test_unfit_models(rng: np.random.Generator) -> None:
    flags = "--data", DATA, "-o", "refused.onnx"
    save_product(floats(rng, 2, 3))
    quantize(floats(rng, 4, 3))
    assert "quantised already" in refused(*flags, model=OUT)
    save_product(np.array([[1, np.nan, 1], [1, 1, 1]], np.float32))
    assert "NaN" in refused(*flags)
    save([make_node("Relu", ["x"], ["y"])], {"x": [1, 3]}, {})
    assert "nothing to quantise" in refused(*flags)


# ---- Trained models ----


@pytest.mark.slow
def test_lenet_keeps_its_accuracy(corpus: Path) -> None:
    float_accuracy = 0.9847  # in Caffe2
    data = corpus / "mnist" / "train-images-idx3-ubyte.gz"
    assay("quantize", corpus / "caffe2" / "lenet-mnist", "--data", data, "--samples", 500, "-o", OUT, "--threads", 1)
    pixels, labels = read_mnist(corpus, "t10k")
    digits = pixels / np.float32(255)
    ours = run_model(OUT, [digits], "--threads", 1)[0]
    assert np.mean(ours.argmax(axis=1) == labels) >= float_accuracy - 0.002
    assert_agrees(ours[:1000], runtime_outputs(OUT, digits[:1000], batch=100), 5e-2)


@pytest.mark.slow
@pytest.mark.pretrained
def test_resnet_is_as_close_as_onnx_runtimes_quantiser_gets(corpus: Path) -> None:
    model = find_pretrained(default_folder() / "resnet18.onnx")
    *seen, unseen = sorted((corpus / "images" / "imagenet_299").iterdir())
    samples, others = variations(seen, 6, seed=0), variations([unseen], 3, seed=1)
    np.save(DATA, samples)
    assay("quantize", model, "--data", DATA, "-o", OUT, "--threads", 1)
    feeds = [{"image": sample[None]} for sample in samples]
    quantize_with_onnx_runtime(model, Path("theirs.onnx"), feeds, per_channel=True, activation_type=QuantType.QUInt8)
    expected, ours, theirs = (runtime_outputs(path, others) for path in (model, OUT, Path("theirs.onnx")))
    assert relative_error(ours, expected) <= relative_error(theirs, expected)
    assert_agrees(run_model(OUT, [others[:1]], "--threads", 1)[0], ours[:1], 5e-2)
