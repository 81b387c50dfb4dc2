"""`assay verify A --against B`: planted faults are named first, and honest pairs raise no alarm."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization

from bench.models import default_folder
from model_pairs import (
    Builder,
    Fault,
    disguise,
    optimize_with_onnx_runtime,
    set_attribute,
    small_cnn,
    small_transformer,
)
from onnx_support import make_model, single_node
from quantize_support import quantize_with_onnx_runtime
from support import assay, find_pretrained

SMALL = {"cnn": small_cnn, "transformer": small_transformer}
IS_EXHAUSTIVE = bool(os.environ.get("ASSAY_TEST_EFFORT"))


def save(path: Path, model: onnx.ModelProto) -> Path:
    onnx.save(model, path)
    return path


def compare(folder: Path, first: Path, second: Path, *flags) -> dict:
    """The report, which must fit one screen, folders' names aside."""
    result = assay("verify", first, "--against", second, "--json", folder / "report.json", *flags, expect=None)
    assert result.returncode in (0, 1), result.stderr
    text = result.stdout.replace(str(first), first.name).replace(str(second), second.name)
    lines = text.replace(str(folder), "").splitlines()
    assert len(lines) <= 40, result.stdout
    assert max(map(len, lines)) <= 120, result.stdout
    report = json.loads((folder / "report.json").read_text())
    assert report["verdict"] == ("pass", "fail")[result.returncode]
    return report


def assert_no_alarm(folder: Path, first: Path, second: Path, fewest_steps: int, *flags) -> None:
    report = compare(folder, first, second, *flags)
    assert [(fault["nodes"], fault["counterpart_nodes"], fault["max_ratio"]) for fault in report["faults"]] == []
    assert len(report["steps"]) >= fewest_steps


def plant(folder: Path, original: Path, faults: tuple[Fault, ...]) -> tuple[Path, list[str], list[str]]:
    """The second model, and the guilty nodes under their old and new names."""
    model = onnx.load(original)
    guilty = [fault.plant(model) for fault in faults]
    names = disguise(model)
    return save(folder / "faulty.onnx", model), guilty, [names[name] for name in guilty]


def assert_named(report: dict, guilty: list[str], key: str = "nodes", most_nodes: int = 3) -> None:
    named = [fault[key] for fault in report["faults"]]
    assert len(named) == len(guilty), named
    for nodes, name in zip(named, guilty, strict=True):
        assert name in nodes, named
        assert len(nodes) <= most_nodes, named


def case_name(value) -> str:
    return "+".join(map(str, value)) if isinstance(value, tuple) else str(value)


@pytest.fixture(scope="module")
def small(tmp_path_factory) -> dict[str, Path]:
    folder = tmp_path_factory.mktemp("small")
    return {name: save(folder / f"{name}.onnx", build()) for name, build in SMALL.items()}


SMALL_FAULTS = [
    ("cnn", (Fault("padding", "Conv", 2, "padding"),)),
    ("cnn", (Fault("padding", "MaxPool", 0, "padding"),)),
    ("cnn", (Fault("stride", "Conv", 0, "stride"),)),
    ("cnn", (Fault("stride", "MaxPool", 0, "stride"),)),
    ("cnn", (Fault("epsilon", "BatchNormalization", 3, "epsilon"),)),
    ("cnn", (Fault("channels", "Conv", 4, "channel_order"),)),
    ("cnn", (Fault("bgr", "Conv", 0, "channel_order"),)),
    ("cnn", (Fault("weight", "Conv", 6, "weights"),)),
    ("cnn", (Fault("weight", "Gemm", 0, "weights"),)),
    ("cnn", (Fault("scale", "Conv", 7, "factor"),)),
    ("cnn", (Fault("extra_factor", "Relu", 2, "factor"),)),
    ("cnn", (Fault("ceiling", "Relu", 1, "saturation"),)),
    ("cnn", (Fault("axis", "Softmax", 0, "axis"),)),
    ("cnn", (Fault("stride", "Conv", 0), Fault("weight", "Conv", 1))),
    ("cnn", (Fault("weight", "Conv", 1), Fault("padding", "Conv", 2))),
    ("transformer", (Fault("axis", "Softmax", 1, "axis"),)),
    ("transformer", (Fault("epsilon", "LayerNormalization", 1, "epsilon"),)),
    ("transformer", (Fault("channels", "MatMul", 1, "channel_order"),)),
    ("transformer", (Fault("weight", "MatMul", 10, "weights"),)),
    ("transformer", (Fault("scale", "Div", 0, "factor"),)),
    ("transformer", (Fault("axis", "Softmax", 0), Fault("epsilon", "LayerNormalization", 3))),
]


@pytest.mark.parametrize(("network", "faults"), SMALL_FAULTS, ids=case_name)
def test_a_planted_fault_is_named_in_either_model(tmp_path, small, network, faults):
    faulty, guilty, renamed = plant(tmp_path, small[network], faults)
    for first, second, ours, theirs in (
        (small[network], faulty, guilty, renamed),
        (faulty, small[network], renamed, guilty),
    ):
        report = compare(tmp_path, first, second)
        if first == faulty and faults[0].kind in ("extra_factor", "ceiling"):
            assert_named(report, theirs, "counterpart_nodes")
        else:
            assert_named(report, ours)
        assert faults[0].cause in (None, report["faults"][0].get("cause"))


@pytest.mark.parametrize("target", ["optimized.onnx", "converted.tflite"])
@pytest.mark.parametrize(("network", "faults"), [SMALL_FAULTS[i] for i in (0, 2, 4, 5, 8, 14, 15, 17)], ids=case_name)
def test_a_fault_is_named_through_folding_and_a_change_of_layout(tmp_path, small, network, faults, target):
    faulty, guilty, _ = plant(tmp_path, small[network], faults)
    assay("convert", faulty, tmp_path / target, "--optimize")
    report = compare(tmp_path, small[network], tmp_path / target)
    if faults[0].kind == "axis" and target.endswith("tflite"):  # the transposes around the softmax are two faults
        guilty *= 2
    assert_named(report, guilty, most_nodes=5)


@pytest.mark.parametrize("network", SMALL)
@pytest.mark.parametrize(
    "target", ["same.onnx", "BASIC", "EXTENDED", "plain.tflite", "optimized.onnx", "optimized.circle"]
)
def test_an_honest_rewrite_raises_no_alarm(tmp_path, small, network, target):
    second = tmp_path / target
    if target.isupper():
        second = optimize_with_onnx_runtime(small[network], tmp_path / "second.onnx", target)
    elif target == "same.onnx":
        second = plant(tmp_path, small[network], ())[0]
    else:
        assay("convert", small[network], second, *(["--optimize"] if "optimized" in target else []))
    assert_no_alarm(tmp_path, small[network], second, 10)
    assert_no_alarm(tmp_path, second, small[network], 10)


def samples_for(path: Path, count: int = 8) -> list[dict[str, np.ndarray]]:
    value = onnx.load(path).graph.input[0]
    shape, rng = [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim], np.random.default_rng(1)
    return [{value.name: rng.uniform(-1, 1, shape).astype(np.float32)} for _ in range(count)]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("network", SMALL)
def test_an_honest_quantization_raises_no_alarm(tmp_path, small, network, per_channel):
    original = optimize_with_onnx_runtime(small[network], tmp_path / "folded.onnx", "BASIC")
    quantized = quantize_with_onnx_runtime(
        original, tmp_path / "qdq.onnx", samples_for(original), per_channel=per_channel
    )
    assert_no_alarm(tmp_path, small[network], quantized, 10)
    assert_no_alarm(tmp_path, quantized, small[network], 10)
    assert_no_alarm(tmp_path, quantized, optimize_with_onnx_runtime(quantized, tmp_path / "int.onnx", "EXTENDED"), 10)


@pytest.mark.parametrize(("network", "faults"), [SMALL_FAULTS[i] for i in (0, 2, 5, 6, 10, 15, 17)], ids=case_name)
def test_a_fault_is_named_through_quantization(tmp_path, small, network, faults):
    faulty, guilty, _ = plant(tmp_path, small[network], faults)
    folded = optimize_with_onnx_runtime(faulty, tmp_path / "folded.onnx", "BASIC")
    quantized = quantize_with_onnx_runtime(folded, tmp_path / "qdq.onnx", samples_for(folded), per_channel=True)
    assert_named(compare(tmp_path, small[network], quantized), guilty, most_nodes=5)


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
@pytest.mark.parametrize("faults", [(), SMALL_FAULTS[0][1], SMALL_FAULTS[5][1]], ids=case_name)
def test_our_own_quantization_hides_no_fault_and_adds_none(tmp_path, small, faults, suffix):
    second, guilty, _ = plant(tmp_path, small["cnn"], faults)
    np.save(tmp_path / "data.npy", np.concatenate([sample["x"] for sample in samples_for(small["cnn"])]))
    assay("convert", second, tmp_path / f"float.{suffix}", "--optimize")
    assay("quantize", tmp_path / f"float.{suffix}", "--data", tmp_path / "data.npy", "-o", tmp_path / f"int8.{suffix}")
    assert_named(compare(tmp_path, small["cnn"], tmp_path / f"int8.{suffix}"), guilty, most_nodes=5)


def test_only_real_inputs_show_that_a_range_is_too_narrow(tmp_path, small):
    folded = optimize_with_onnx_runtime(small["cnn"], tmp_path / "folded.onnx", "BASIC")
    samples = [{"x": np.abs(sample["x"])} for sample in samples_for(folded)]
    quantized = quantize_with_onnx_runtime(folded, tmp_path / "qdq.onnx", samples)
    assert_no_alarm(tmp_path, folded, quantized, 10)
    np.save(tmp_path / "x.npy", samples_for(folded)[0]["x"])
    assert compare(tmp_path, folded, quantized, "-i", tmp_path / "x.npy")["faults"][0]["cause"] == "saturation"


def test_the_second_model_settles_open_shapes(tmp_path):
    first, _ = pair_of(tmp_path, ["n", 3, "h", "w"], *CAUSES["channel_order"])
    assay("convert", first, tmp_path / "fixed.tflite", "--shape", "x=2x3x5x7")
    assert compare(tmp_path, first, tmp_path / "fixed.tflite")["inputs"][0]["shape"] == [2, 3, 5, 7]


def pair_of(folder: Path, shape: list[int], first, second) -> tuple[Path, Path]:
    paths = []
    for name, build in ("first", first), ("second", second):
        builder = Builder()
        paths.append(save(folder / f"{name}.onnx", builder.finish(shape, build(builder))))
    return paths[0], paths[1]


def requantize(b: Builder, x: str, scale: float) -> str:
    grid = b.constant(np.float32(scale)), b.constant(np.int8(0))
    return b.node("DequantizeLinear", b.node("QuantizeLinear", x, *grid), *grid)


def padded(b: Builder, pads: list[int], mode: str = "constant") -> str:
    x = b.node("Pad", "x", b.constant(np.array(pads)), mode=mode)
    return b.node("Relu", b.node("Conv", x, b.weights(4, 3, 3, 3)))


CAUSES = {
    "transposed": (
        lambda b: b.node("Sin", b.node("Mul", b.node("Exp", "x"), b.weights(8))),
        lambda b: b.node(
            "Sin", b.node("Mul", b.node("Transpose", b.node("Exp", "x"), perm=[0, 1, 3, 2]), b.weights(8))
        ),
    ),
    "shifted": (lambda b: padded(b, [0, 0, 1, 1] * 2), lambda b: padded(b, [0] * 6 + [2, 2])),
    "mode": (lambda b: padded(b, [0, 0, 1, 1] * 2), lambda b: padded(b, [0, 0, 1, 1] * 2, "edge")),
    "channel_order": (
        lambda b: b.node("Conv", "x", b.weights(4, 3, 3, 3)),
        lambda b: b.node("Conv", b.node("Gather", "x", b.constant(np.array([2, 1, 0])), axis=1), b.weights(4, 3, 3, 3)),
    ),
    "saturation": (
        lambda b: b.node("Sin", b.node("Exp", "x")),
        lambda b: b.node("Sin", requantize(b, b.node("Exp", "x"), 0.01)),
    ),
    "rounding": (
        lambda b: b.node("Sin", b.node("Round", b.node("Exp", "x"))),
        lambda b: b.node("Sin", b.node("Floor", b.node("Exp", "x"))),
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_usual_causes_are_recognized(tmp_path, cause):
    faults = compare(tmp_path, *pair_of(tmp_path, [1, 3, 8, 8], *CAUSES[cause]))["faults"]
    assert [fault.get("cause") for fault in faults] == [cause]


@pytest.mark.parametrize("epsilons", [(1e-12, 1e-5), (1e-5, 1e-12)])
def test_an_epsilon_is_found_that_does_no_more_than_rounding(tmp_path, epsilons):
    def root(epsilon):
        def build(b):
            variance = b.node("Mul", b.node("Cosh", "x"), b.constant(np.float32(30)))
            return b.node("Sqrt", b.node("Add", variance, b.constant(np.float32(epsilon))))

        return build

    assert_named(compare(tmp_path, *pair_of(tmp_path, [4, 5], *map(root, epsilons))), ["Add_2"])


def test_small_scores_beside_large_boxes_are_judged(tmp_path):
    def scaled(small):
        return lambda b: b.node("Mul", "x", b.constant(np.float32([640] * 4 + [small] * 2)))

    assert_named(compare(tmp_path, *pair_of(tmp_path, [10, 6], scaled(1e-4), scaled(2e-4))), ["Mul_0"])


@pytest.mark.parametrize(
    ("operators", "shape", "cause"),
    [
        (["Cos", "Sin"], [6, 10], "other_tensor"),
        (["Sin"], [6, 10], "missing_output"),
        (["Sin", "Cos"], [10, 6], "size"),
    ],
)
def test_outputs_keep_their_names_and_shapes(tmp_path, operators, shape, cause):
    def model(operators, shape):
        names = "yz"[: len(operators)]
        nodes = [
            helper.make_node(operator, ["shaped"], [name]) for operator, name in zip(operators, names, strict=True)
        ]
        graph = helper.make_graph(
            [helper.make_node("Reshape", ["x", "shape"], ["shaped"]), *nodes],
            "waves",
            [helper.make_tensor_value_info("x", 1, [60])],
            [helper.make_tensor_value_info(name, 1, shape) for name in names],
            [numpy_helper.from_array(np.array(shape), "shape")],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])

    first = save(tmp_path / "first.onnx", model(["Sin", "Cos"], [6, 10]))
    assert (
        compare(tmp_path, first, save(tmp_path / "second.onnx", model(operators, shape)))["faults"][0]["cause"] == cause
    )


def test_a_wrong_permutation_is_laid_at_its_transpose(tmp_path):
    original = small_transformer(tokens=8)
    first = save(tmp_path / "first.onnx", original)
    node = [node for node in original.graph.node if node.op_type == "Transpose"][1]
    set_attribute(node, "perm", [0, 2, 1, 3])
    assert_named(compare(tmp_path, first, save(tmp_path / "second.onnx", original)), [node.name])


def test_inputs_are_matched_across_order_layout_and_type(tmp_path):
    def model(inputs, nodes):
        values = [helper.make_tensor_value_info(*value) for value in inputs]
        output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 3, 4, 5])
        graph = helper.make_graph([*nodes, helper.make_node("Mul", ["a", "b"], ["y"])], "product", values, [output])
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])

    first = model([("a", 1, [1, 3, 4, 5]), ("b", 1, [5])], [])
    restore = [
        helper.make_node("Transpose", ["p"], ["a"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["q"], ["b"], to=1),
    ]
    second = model([("q", onnx.TensorProto.FLOAT16, [5]), ("p", 1, [1, 4, 5, 3])], restore)
    assert_no_alarm(tmp_path, save(tmp_path / "first.onnx", first), save(tmp_path / "second.onnx", second), 1)


def test_bare_codes_stand_for_the_numbers_that_their_scale_gives(tmp_path):
    b = Builder()
    grid = b.constant(np.float32(1 / 100)), b.constant(np.int8(3))
    model = b.finish([4, 5], b.node("QuantizeLinear", b.node("Sin", b.node("DequantizeLinear", "x", *grid)), *grid))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.INT8
    del model.graph.value_info[:]
    b = Builder()
    pair = save(tmp_path / "floats.onnx", b.finish([4, 5], b.node("Sin", "x"))), save(tmp_path / "codes.onnx", model)
    assert_no_alarm(tmp_path, *pair, 1)
    assert_no_alarm(tmp_path, *reversed(pair), 1)


def test_control_flow_is_judged_as_one_node(tmp_path):
    def build(b, factor):
        scale = helper.make_node("Constant", [], ["scale"], value=numpy_helper.from_array(np.float32(factor)))
        nodes = [scale, helper.make_node("Mul", ["x", "scale"], ["z"])]
        branch = helper.make_graph(nodes, "branch", [], [helper.make_tensor_value_info("z", 1, None)])
        is_positive = b.node("Greater", b.node("ReduceMax", "x", keepdims=0), b.constant(np.float32(0)))
        return b.node("Sin", b.node("If", is_positive, then_branch=branch, else_branch=branch))

    first, second = pair_of(tmp_path, [4, 5], lambda b: build(b, 2), lambda b: build(b, 3))
    assert_no_alarm(tmp_path, first, first, 1)
    assert_named(compare(tmp_path, first, second), ["If_2"])


@pytest.mark.parametrize("case", [0, 10], ids=["padding", "extra_factor"])
def test_a_reduced_pair_still_fails(tmp_path, small, case):
    faulty = plant(tmp_path, small["cnn"], SMALL_FAULTS[case][1])[0]
    reduced = compare(tmp_path, small["cnn"], faulty, "--reduce", tmp_path / "cases")["faults"][0]["reduced"]
    assert reduced["still_fails"]
    assert reduced["node_count"] <= 3
    assay(*shlex.split(reduced["command"])[1:], expect=1)


def test_a_fixed_rule_replaces_the_default(tmp_path, small):
    faulty = plant(tmp_path, small["cnn"], SMALL_FAULTS[4][1])[0]
    assert_no_alarm(tmp_path, small["cnn"], faulty, 10, "--atol", 0.1)


def cause_between(folder: Path, first: onnx.ModelProto, second: onnx.ModelProto, suffix: str) -> tuple[str, str]:
    """That of the only fault, with the second model in the format that the suffix names."""
    assay("convert", save(folder / "second.onnx", second), converted := folder / f"converted{suffix}")
    (fault,) = compare(folder, save(folder / "first.onnx", first), converted)["faults"]
    return fault.get("cause"), fault.get("explanation")


def change_one(weights: np.ndarray) -> np.ndarray:
    changed = weights.copy()
    changed[(3, 2, 1, 0)[: weights.ndim]] += 1
    return changed


@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
@pytest.mark.parametrize(
    ("operator", "x", "weights", "spoil", "cause", "words"),
    [
        ("Conv", (1, 3, 8, 8), (4, 3, 3, 3), lambda w: w[:, ::-1], "channel_order", "RGB and BGR"),
        ("Conv", (1, 5, 8, 8), (4, 5, 3, 3), lambda w: w.swapaxes(2, 3), "transposed", "0, 1, 3, 2"),
        ("Conv", (1, 5, 8, 8), (4, 5, 3, 2), change_one, "weights", "[3, 2, 1, 0]"),
        ("ConvTranspose", (1, 4, 8, 8), (4, 5, 3, 2), change_one, "weights", "[3, 2, 1, 0]"),
        ("Conv", (1, 5, 8), (4, 5, 3), change_one, "weights", "[3, 2, 1]"),
        ("MatMul", (9, 6), (6, 7), change_one, "weights", "[3, 2]"),
    ],
)
def test_other_weights_are_explained_in_any_layout(tmp_path, operator, x, weights, spoil, cause, words, suffix):
    right = np.random.default_rng(0).normal(size=weights).astype(np.float32)
    nodes = [helper.make_node(operator, ["x", "w"], ["sum"]), helper.make_node("Relu", ["sum"], ["y"])]
    models = (make_model(nodes, {"x": np.ones(x, np.float32)}, {"w": w}) for w in (right, spoil(right)))
    found, explanation = cause_between(tmp_path, *models, suffix)
    assert (found, words in explanation) == (cause, True), explanation


@pytest.mark.parametrize(
    ("operator", "opset", "name", "values", "suffix", "cause", "words"),
    [
        ("LeakyRelu", 21, "alpha", (0.1, 0.3), ".tflite", "alpha", "0.1 in the first model and 0.3"),
        ("Gelu", 21, "approximate", ("none", "tanh"), ".tflite", "function", "gelu in the first model and gelu_tanh"),
        ("Softmax", 11, "axis", (3, 2), ".onnx", "axis", "5 elements in the first model and 20"),
    ],
)
def test_another_attribute_is_explained(tmp_path, operator, opset, name, values, suffix, cause, words):
    x = np.ones((2, 3, 4, 5), np.float32)
    models = (single_node(operator, [x], opset=opset, **{name: value})[0] for value in values)
    found, explanation = cause_between(tmp_path, *models, suffix)
    assert (found, words in explanation) == (cause, True), explanation


def test_an_axis_that_the_converter_has_moved_is_not_blamed(tmp_path):
    models = (single_node(name, [np.ones((1, 8, 8), np.float32)], axis=1)[0] for name in ("Softmax", "LogSoftmax"))
    assert "axis" not in cause_between(tmp_path, *models, ".tflite")[1]


@pytest.mark.parametrize("operators", [("Sub", "Add"), ("Div", "Mul")])
def test_an_inverse_form_is_not_blamed(tmp_path, operators):
    x, constant = np.ones((5, 4), np.float32), np.float32([2, 4, 8, 16])
    inverse = change_one(-constant if operators[0] == "Sub" else 1 / constant)
    for other, cause in ((inverse, None), (constant, "kind")):
        models = (single_node(name, [x, c])[0] for name, c in zip(operators, (constant, other), strict=True))
        assert cause_between(tmp_path, *models, ".onnx")[0] == cause


def test_models_without_inputs(tmp_path):
    def constant(name, *values):
        node = helper.make_node("Constant", [], ["y"], value_floats=values)
        return save(tmp_path / name, make_model([node], {}))

    first = constant("first.onnx", 1.0, 2.0)
    assert compare(tmp_path, first, first)["verdict"] == "pass"
    assert compare(tmp_path, first, constant("second.onnx", 1.0, 3.0))["verdict"] == "fail"


def test_what_cannot_be_compared_is_refused(tmp_path, small):
    def refusal(second, *flags):
        return assay("verify", small["cnn"], "--against", second, *flags, expect=2).stderr

    assert 'no input that can take "x"' in refusal(small["transformer"])
    assert "--cumulative does not go" in refusal(small["cnn"], "--cumulative")
    (tmp_path / "notes.txt").write_text("no model")
    assert "notes.txt" in refusal(tmp_path / "notes.txt")
    blocked = small_cnn()
    blocked.graph.node[0].domain = "com.microsoft.nchwc"
    blocked.opset_import.append(helper.make_opsetid("com.microsoft.nchwc", 1))
    assert "ORT_ENABLE_EXTENDED" in refusal(save(tmp_path / "blocked.onnx", blocked))


TRAINED = {"resnet18": "resnet18.onnx", "mobilenetv2": "mobilenetv2.onnx", "minilm": "minilm/model.onnx"}
TRAINED_FAULTS = [
    ("resnet18", (Fault("padding", "Conv", 5), Fault("weight", "Conv", 16))),
    ("minilm", (Fault("axis", "Softmax", 1), Fault("weight", "MatMul", 28))),
    *(
        (network, (fault,))
        for network, last in (("resnet18", 19), ("mobilenetv2", 50))
        for fault in (
            Fault("padding", "Conv", 0),
            Fault("padding", "Conv", 9),
            Fault("stride", "Conv", 0),
            Fault("bgr", "Conv", 0),
            Fault("channels", "Conv", 7),
            Fault("channels", "Conv", last),
            Fault("weight", "Conv", 3),
            Fault("weight", "Conv", last - 1),
            Fault("weight", "Gemm", 0),
            Fault("scale", "Conv", 12),
            Fault("extra_factor", "Add", 3),
        )
    ),
    ("resnet18", (Fault("stride", "MaxPool", 0),)),
    ("resnet18", (Fault("scale", "Conv", 6), Fault("channels", "Conv", 7))),
    ("mobilenetv2", (Fault("channels", "Conv", 5), Fault("scale", "Conv", 6))),
    ("mobilenetv2", (Fault("weight", "Conv", 10), Fault("padding", "Conv", 12))),
    ("minilm", (Fault("axis", "Softmax", 5),)),
    ("minilm", (Fault("epsilon", "Add", 0),)),
    ("minilm", (Fault("epsilon", "Add", 7),)),
    ("minilm", (Fault("channels", "MatMul", 13),)),
    ("minilm", (Fault("weight", "MatMul", 0),)),
    ("minilm", (Fault("scale", "MatMul", 21),)),
    ("minilm", (Fault("extra_factor", "Softmax", 2),)),
    ("minilm", (Fault("epsilon", "Add", 2), Fault("scale", "MatMul", 35))),
]


@pytest.mark.pretrained
@pytest.mark.parametrize(("network", "faults"), TRAINED_FAULTS if IS_EXHAUSTIVE else TRAINED_FAULTS[:2], ids=case_name)
def test_a_fault_in_a_trained_network_is_named(tmp_path, network, faults):
    original = find_pretrained(default_folder() / TRAINED[network])
    faulty, guilty, _ = plant(tmp_path, original, faults)
    assert_named(compare(tmp_path, original, faulty), guilty)
    faulty.unlink()


@pytest.mark.pretrained
@pytest.mark.parametrize("network", TRAINED if IS_EXHAUSTIVE else ["minilm"])
def test_a_trained_network_agrees_with_its_optimized_form(tmp_path, network):
    original = find_pretrained(default_folder() / TRAINED[network])
    assert_no_alarm(tmp_path, original, optimize_with_onnx_runtime(original, tmp_path / "second.onnx", "EXTENDED"), 20)


@pytest.mark.pretrained
@pytest.mark.parametrize("kind", ["dynamic", "static"] if IS_EXHAUSTIVE else ["dynamic"])
def test_a_transformer_with_outliers_agrees_with_its_quantized_form(tmp_path, kind):
    original, quantized = find_pretrained(default_folder() / TRAINED["minilm"]), tmp_path / "int8.onnx"
    if kind == "dynamic":
        quantization.quantize_dynamic(original, quantized)
    else:
        rng, mask = np.random.default_rng(0), np.ones((1, 16), np.int64)
        limits = {"input_ids": 30000, "token_type_ids": 2}
        samples = [{name: rng.integers(0, limit, (1, 16)) for name, limit in limits.items()} for _ in range(8)]
        samples = [sample | {"attention_mask": mask} for sample in samples]
        quantize_with_onnx_runtime(original, quantized, samples)
    for seed in (0, 5, 11, 12) if IS_EXHAUSTIVE else (0, 5):
        assert_no_alarm(tmp_path, original, quantized, 200, "--seed", seed)


@pytest.mark.pretrained
@pytest.mark.parametrize("network", ["distilbert", "vit"] if IS_EXHAUSTIVE else ["distilbert"])
def test_the_two_pytorch_exporters_agree(tmp_path, network):
    first, second = (
        find_pretrained(default_folder() / f"{network}-{way}/model.onnx") for way in ("dynamo", "torchscript")
    )
    assert_no_alarm(tmp_path, first, second, 50)
