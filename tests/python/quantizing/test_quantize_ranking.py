"""The ranking of quantised layers and the error budget, held against what ONNX Runtime measures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from assay import Error, quantize, rank_layers
from onnx_support import floats, make_model, onnx_runtime
from support import assay, assay_json

LAYERS = ("stem", "mild", "sensitive", "harmless", "middling", "head")
FORMS = pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)


class Case(quantization.CalibrationDataReader):
    """A float model and its samples, in a folder."""

    def __init__(self, folder: Path, nodes: list[onnx.NodeProto], constants: dict[str, np.ndarray]) -> None:
        self.samples = floats(np.random.default_rng(0), 8, 4, 8, 8)
        self.model = onnx.shape_inference.infer_shapes(make_model(nodes, {"x": self.samples[:1]}, constants, opset=17))
        self.path, self.data, self.quantized = folder / "float.onnx", folder / "samples.npy", folder / "int8.onnx"
        onnx.save(self.model, self.path)
        np.save(self.data, self.samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)

    def quantize_elsewhere(self, form: QuantFormat = QuantFormat.QDQ, gain: float = 1, **options: Any) -> None:
        self.feeds = ({"x": sample[None] * np.float32(gain)} for sample in self.samples)
        unsigned = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
        quantization.quantize_static(self.path, self.quantized, self, quant_format=form, **unsigned, **options)

    def true_error(self, channels: slice = slice(None)) -> float:
        expected, actual = (
            np.stack([onnx_runtime(model, {"x": sample[None]})[0][0, channels] for sample in self.samples])
            for model in (self.model, onnx.load(self.quantized))
        )
        return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))

    def arguments(self) -> list[Any]:
        return ["quantize", self.path, "--data", self.data]

    def rank(self) -> Any:
        return assay_json(*self.arguments(), "--against", self.quantized)


def node(op_type: str, name: str, *inputs: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(op_type, inputs, [f"{name}_out"], name, **attributes)


def conv(name: str, x: str) -> onnx.NodeProto:
    return node("Conv", name, x, f"{name}_w", f"{name}_b", pads=[1, 1, 1, 1])


def planted(folder: Path) -> Case:
    """Huge weights on a dead channel change no float, but coarsen the steps of the others. The harmless layer suffers
    most from that, and hardly counts in the output."""
    rng = np.random.default_rng(1)
    constants = {"faint": np.array(0.002, np.float32)}
    for name, outlier in zip(LAYERS, (0, 4, 20, 60, 9, 0), strict=True):
        weights, bias = floats(rng, 8, 4 if name == "stem" else 8, 3, 3) / 8, floats(rng, 8) / 8
        weights[:, 0, 0, 0] += outlier
        bias[0] = 0 if name in ("harmless", "head") else -1
        weights[0] = weights[0] if name in ("harmless", "head") else 0
        constants |= {f"{name}_w": weights, f"{name}_b": bias}
    nodes = [conv("stem", "x"), node("Relu", "stem_relu", "stem_out")]
    for name, before in (("mild", "stem"), ("sensitive", "mild"), ("middling", "sensitive")):
        nodes += [conv(name, f"{before}_relu_out"), node("Relu", f"{name}_relu", f"{name}_out")]
    nodes += [
        conv("harmless", "middling_relu_out"),
        node("Mul", "fade", "harmless_out", "faint"),
        node("Add", "join", "fade_out", "middling_relu_out"),
        conv("head", "join_out"),
    ]
    return Case(folder, nodes, constants)


def detector(folder: Path) -> Case:
    rng = np.random.default_rng(2)
    constants = {"size": np.array(640, np.float32), "rows": np.array([1, 7, 64])}
    for name, shape in {"stem": (8, 4), "box": (4, 8), "score": (3, 8)}.items():
        constants |= {f"{name}_w": floats(rng, *shape, 3, 3) / 8, f"{name}_b": floats(rng, shape[0]) / 8}
    nodes = [
        conv("stem", "x"),
        node("Relu", "relu", "stem_out"),
        conv("box", "relu_out"),
        node("Sigmoid", "unit_box", "box_out"),
        node("Mul", "boxes", "unit_box_out", "size"),
        conv("score", "relu_out"),
        node("Sigmoid", "scores", "score_out"),
        node("Concat", "concat", "boxes_out", "scores_out", axis=1),
        node("Reshape", "flatten", "concat_out", "rows"),
    ]
    return Case(folder, nodes, constants)


def names(layers: Sequence[Any]) -> list[str]:
    return [layer["nodes"][0] for layer in layers]


@FORMS
def test_order_is_that_of_true_repairs(tmp_path: Path, form: QuantFormat) -> None:
    case = planted(tmp_path)
    repaired = {}
    for name in LAYERS:
        case.quantize_elsewhere(form, nodes_to_exclude=[name])
        repaired[name] = case.true_error()
    case.quantize_elsewhere(form)
    report = case.rank()
    ranking = report["ranking"]
    assert names(ranking[:3]) == sorted(LAYERS, key=repaired.__getitem__)[:3] == ["sensitive", "middling", "mild"]
    assert report["ranked"]["error"] == pytest.approx(case.true_error(), rel=0.02)
    assert report["ranked"]["explained_error"] == pytest.approx(case.true_error(), rel=0.05)
    for layer in ranking[:3]:
        assert layer["error_without"] == pytest.approx(repaired[layer["nodes"][0]], rel=0.05)
    assert ranking[0]["repair"] == ["sensitive"]
    assert ranking[names(ranking).index("harmless")]["error"] < ranking[0]["error"] / 20


@FORMS
def test_scores_among_boxes(tmp_path: Path, form: QuantFormat) -> None:
    case = detector(tmp_path)
    case.quantize_elsewhere(form)
    assert case.true_error() < 0.02  # which hides it
    report = case.rank()
    worst = report["ranking"][0]
    assert worst["nodes"] == ["concat"]
    assert worst["findings"] == [{"cause": "few_steps", "tensor": "concat_out", "axis": 1, "channels": [4, 5, 6]}]
    assert report["ranked"]["error"] == pytest.approx(case.true_error(slice(4, 7)), rel=0.02)
    case.quantize_elsewhere(form, nodes_to_exclude=worst["repair"])
    assert case.true_error(slice(4, 7)) == pytest.approx(worst["error_without"], rel=0.2)


def test_saturation(tmp_path: Path) -> None:
    rng = np.random.default_rng(3)
    weights = floats(rng, 8, 4, 3, 3) / 8
    weights[5] *= 4
    case = Case(tmp_path, [conv("only", "x")], {"only_w": weights, "only_b": floats(rng, 8) / 8})
    narrow = {"only_out": [{"rmin": np.array(-4, np.float32), "rmax": np.array(4, np.float32)}]}
    case.quantize_elsewhere(extra_options={"TensorQuantOverrides": narrow})
    assert case.rank()["ranking"][0]["findings"] == [
        {"cause": "saturation", "tensor": "only_out", "axis": 1, "channels": [5]}
    ]


def test_weights_are_found_with_or_without_their_batch_norm(tmp_path: Path) -> None:
    rng = np.random.default_rng(4)
    constants = {name: floats(rng, 8) ** 2 + 1 for name in ("scale", "shift", "mean", "variance", "first_b", "last_b")}
    constants |= {"first_w": floats(rng, 8, 4, 3, 3), "last_w": floats(rng, 8, 8, 3, 3)}
    norm = node("BatchNormalization", "norm", "first_out", "scale", "shift", "mean", "variance")
    case = Case(tmp_path, [conv("first", "x"), norm, conv("last", "norm_out")], constants)
    folded = assay_json(*case.arguments(), "-o", case.quantized)
    case.quantize_elsewhere()
    for report in (folded, case.rank()):
        assert report["ranked"]["unmatched"] == 0
        assert report["ranking"][names(report["ranking"]).index("first")]["weights_error"] > 0


def test_a_float_residual_is_not_rounded(tmp_path: Path) -> None:
    """Only the faint branch reads the rounded tensor, and takes the blame for it."""
    weights = floats(np.random.default_rng(5), 8, 8) / 100
    nodes = [
        node("Exp", "spiky", "x"),
        node("MatMul", "branch", "spiky_out", "w"),
        node("Add", "join", "branch_out", "spiky_out"),
    ]
    case = Case(tmp_path, nodes, {"w": weights})
    report = assay_json(*case.arguments(), "-o", case.quantized)
    assert names(report["ranking"]) == ["branch"]
    assert report["ranking"][0]["error"] == pytest.approx(case.true_error(), rel=0.2)


def test_from_python(tmp_path: Path) -> None:
    case = planted(tmp_path)
    assert quantize(case.path, case.data, output=case.quantized).ranking[0].node == "sensitive"
    assert rank_layers(case.path, case.quantized, case.data)[0].repair == ["sensitive"]
    with pytest.raises(Error, match="cannot be met"):
        quantize(case.path, case.data, output=case.quantized, budget=1e-7)


def test_verify_shows_the_ranking(tmp_path: Path) -> None:
    case = detector(tmp_path)
    case.quantize_elsewhere()
    np.save(tmp_path / "x.npy", case.samples[:1])
    for first, second in ((case.quantized, case.path), (case.path, case.quantized)):
        arguments = ["verify", first, "--against", second, "-i", tmp_path / "x.npy"]
        report = assay_json(*arguments, expect=1)
        assert [fault["cause"] for fault in report["faults"]] == ["few_steps"]
        assert "concat" in report["faults"][0]["nodes"]
        assert report["ranking"][0]["nodes"] == ["concat"]
    text = assay(*arguments, expect=1).stdout
    assert "channels 4..6 along axis 1" in " ".join(text.split())
    assert len(text.splitlines()) <= 40


def two_layers(folder: Path) -> Case:
    rng = np.random.default_rng(2)
    constants = {"stem_w": floats(rng, 8, 4, 3, 3), "head_w": floats(rng, 8, 8, 3, 3)}
    constants |= {"stem_b": floats(rng, 8), "head_b": floats(rng, 8)}
    return Case(folder, [conv("stem", "x"), conv("head", "stem_out")], constants)


@pytest.mark.parametrize(("reach", "least", "most"), [(1000, 0.5, 2), (150, 0.25, 0.45)])
def test_verify_blames_a_ruinous_scale_of_the_input(tmp_path: Path, reach: int, least: float, most: float) -> None:
    case, far = two_layers(tmp_path), np.array(reach, np.float32)
    case.quantize_elsewhere(extra_options={"TensorQuantOverrides": {"x": [{"rmin": -far, "rmax": far}]}})
    assert least < case.true_error() < most
    arguments = ["verify", case.path, "--against", case.quantized]
    (fault,) = assay_json(*arguments, "--data", case.data, expect=1)["faults"]
    assert (fault["nodes"][0], fault["cause"]) == ("stem", "few_steps")
    assert 'In "x"' in fault["explanation"]
    assay(*arguments)  # random values may well be of another size than the real ones


def test_random_codes_may_saturate_an_honest_model(tmp_path: Path) -> None:
    case, written = two_layers(tmp_path), tmp_path / "int8.tflite"
    assay(*case.arguments(), "-o", written, "--integer-io")
    assay("verify", written, "--against", case.path)


def test_budget_keeps_no_more_than_it_needs(tmp_path: Path) -> None:
    case = planted(tmp_path)
    report = assay_json(*case.arguments(), "-o", case.quantized, "--budget", "10%")
    assert names(report["ranking"])[0] == "sensitive"
    assert report["budget"]["error"] == pytest.approx(case.true_error(), rel=0.02)
    assert case.true_error() <= 0.1
    kept = report["kept_in_float"]
    assert "sensitive" in kept
    assert "harmless" not in kept
    for spared in kept:
        flags = [word for name in kept if name != spared for word in ("--keep-float", name)]
        assay(*case.arguments(), "-o", case.quantized, *flags)
        assert case.true_error() > 0.1


def test_budget_rescues_the_scores(tmp_path: Path) -> None:
    case = detector(tmp_path)
    report = assay_json(*case.arguments(), "-o", case.quantized, "--budget", "0.03")
    assert case.true_error(slice(4, 7)) <= 0.03
    assert set(report["kept_in_float"]) <= {"concat", "flatten", "scores", "boxes"}


def test_budget_that_cannot_be_met(tmp_path: Path) -> None:
    case = detector(tmp_path)
    assert "cannot be met" in assay(*case.arguments(), "-o", case.quantized, "--budget", "1e-6", expect=1).stdout
    assert not case.quantized.exists()


@pytest.mark.parametrize("budget", ["0", "-1", "much", "5"])
def test_bad_budget(tmp_path: Path, budget: str) -> None:
    case = detector(tmp_path)
    assert "--budget" in assay(*case.arguments(), "-o", case.quantized, "--budget", budget, expect=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["tflite/mlperf-resnet", "tflite/mlperf-anomaly", "tflite/mlperf-vww", "onnx/mnist-12"]
)
def test_published_twins(corpus: Path, tmp_path: Path, name: str) -> None:
    """The grids that were read off the quantised file account for its error."""
    original = corpus / (name if name.startswith("onnx") else f"{name}-float")
    float_model, int8_model = (next(folder.glob("model.*")) for folder in (original, corpus / f"{name}-int8"))
    x = np.load(original / "input_0.npy")
    np.save(tmp_path / "samples.npy", np.concatenate([np.roll(x, shift, -2 % x.ndim or -1) for shift in range(-8, 8)]))
    ranked = assay_json("quantize", float_model, "--against", int8_model, "--data", tmp_path / "samples.npy")["ranked"]
    assert ranked["unmatched"] == 0
    assert 0.5 < ranked["explained_error"] / ranked["error"] < 2
