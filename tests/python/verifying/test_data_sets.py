"""`assay verify --data`: many samples, the worst of each step, and top-1 agreement."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import assay as package
from cli_models import conv_model, echo_model, make_model, save
from support import assay, assay_json

SCORES = np.array([[3, 1, 2], [1, 5, 2], [1, 9, 30], [4, 2, 1]], np.float32)
# Held to 4, the second sample is a little off, and the third far off and of another class.
CLIPPING_RUNNER = (
    "import sys, numpy as n; n.save(sys.argv[3] + '/output_0', n.load(sys.argv[2] + '/input_0.npy').clip(0, 4))"
)


def verify(*arguments, expect: int):
    return assay_json("verify", *arguments, "--threads", 1, expect=expect)


def stack(folder: Path, samples: np.ndarray) -> Path:
    np.save(folder / "data.npy", samples)
    return folder / "data.npy"


def scorer(last: onnx.NodeProto) -> onnx.ModelProto:
    scores = (np.float32, [1, 3])
    nodes = [helper.make_node("Abs", ["x"], ["size"], "abs"), last]
    return make_model(nodes, {"x": scores}, {"y": scores}, low=np.float32(0), high=np.float32(4))


def assert_clipping_is_tallied(report) -> None:
    samples = report["samples"]
    assert (samples["count"], samples["differing"], samples["top1_agreement"]) == (4, 2, 0.75)
    assert report["faults"][0]["max_error"] == 26
    assert report["inputs"][0]["file"] == samples["worst"]


def test_each_step_keeps_its_worst_sample(tmp_path: Path) -> None:
    model, samples = save(tmp_path, conv_model()), np.random.default_rng(1).standard_normal((5, 16, 8, 8), np.float32)
    samples[3] *= 1e4
    flags = ("--atol", 1e-3)
    alone = {}
    for index, sample in enumerate(samples):
        np.save(tmp_path / "one.npy", sample[None])
        alone[f"{tmp_path}/data.npy[{index}]"] = verify(
            model, "-i", tmp_path / "one.npy", *flags, expect=int(index == 3)
        )
    report = verify(model, "--data", stack(tmp_path, samples), *flags, expect=1)
    for index, step in enumerate(report["steps"]):
        assert step["max_ratio"] == max(single["steps"][index]["max_ratio"] for single in alone.values())
        assert step["max_ratio"] == alone[step["sample"]]["steps"][index]["max_ratio"]
    assert (
        {fault["sample"] for fault in report["faults"]} == {report["samples"]["worst"]} == {f"{tmp_path}/data.npy[3]"}
    )
    assert (report["samples"]["differing"], report["samples"]["top1_agreement"]) == (1, 1)
    assert "data.npy[3]" in assay("verify", model, "--data", tmp_path / "data.npy", *flags, expect=1).stdout


def test_samples_cover_both_branches(tmp_path: Path) -> None:
    def branch(op_type: str) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(f"{op_type}_out", onnx.TensorProto.FLOAT, [1])
        return helper.make_graph([helper.make_node(op_type, ["x"], [result.name], op_type)], op_type, [], [result])

    nodes = [
        helper.make_node("Constant", [], ["zero"], value=numpy_helper.from_array(np.float32(0))),
        helper.make_node("Greater", ["x", "zero"], ["is_positive"]),
        helper.make_node("If", ["is_positive"], ["y"], then_branch=branch("Sqrt"), else_branch=branch("Exp")),
    ]
    model = save(tmp_path, make_model(nodes, {"x": (np.float32, [1])}, {"y": (np.float32, [1])}))
    report = verify(model, "--data", stack(tmp_path, np.float32([[2], [-1], [3]])), expect=0)
    names = [name for step in report["steps"] for name in step["nodes"]]
    assert (names.count("Sqrt"), names.count("Exp"), report["uncovered"]) == (1, 1, [])
    assert "top1_agreement" not in report["samples"]


def test_a_runner_is_narrowed_down_on_the_worst_sample(tmp_path: Path) -> None:
    runner = f'exec:{sys.executable} -c "{CLIPPING_RUNNER}"'
    report = verify(
        save(tmp_path, echo_model([1, 3])), "--data", stack(tmp_path, SCORES), "--against", runner, expect=1
    )
    assert_clipping_is_tallied(report)
    assert report["samples"]["outputs"][0]["sample"].endswith("data.npy[2]")


def test_a_second_model_is_compared_on_the_worst_sample(tmp_path: Path) -> None:
    onnx.save(scorer(helper.make_node("Clip", ["size", "low", "high"], ["y"], "last")), tmp_path / "clipped.onnx")
    model = save(tmp_path, scorer(helper.make_node("Relu", ["size"], ["y"], "last")))
    report = verify(model, "--data", stack(tmp_path, SCORES), "--against", tmp_path / "clipped.onnx", expect=1)
    assert_clipping_is_tallied(report)
    assert "last" in report["faults"][0]["nodes"]


@pytest.mark.parametrize("inputs", ["case_{}/input_0.npy", "case_{}.npy"])
def test_expected_outputs_lie_in_a_folder_for_each_sample(tmp_path: Path, inputs: str) -> None:
    for index, scores in enumerate(SCORES[:, None]):
        for path, array in ((f"in/{inputs}", scores), ("case_{}/output_0.npy", scores.clip(0, 4))):
            (tmp_path / path.format(index)).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / path.format(index), array)
    arguments = (save(tmp_path, echo_model([1, 3])), "--data", tmp_path / "in", "--against")
    assert_clipping_is_tallied(verify(*arguments, tmp_path, expect=1))  # though it has a model too
    assert "no folder" in assay("verify", *arguments, tmp_path / "case_0", expect=2).stderr


def test_back_ends_agree_on_some_of_the_samples(tmp_path: Path) -> None:
    flags = ("--data", stack(tmp_path, SCORES), "--samples", 2, "--backend", "reference", "--against", "cpu")
    samples = verify(save(tmp_path, echo_model([1, 3])), *flags, expect=0)["samples"]
    assert (samples["count"], samples["differing"], samples["top1_agreement"]) == (2, 0, 1)


def test_bad_usage_is_refused(tmp_path: Path) -> None:
    model, data = save(tmp_path, echo_model([1, 3])), stack(tmp_path, SCORES)
    assert "-i does not go with --data" in assay("verify", model, "--data", data, "-i", data, expect=2).stderr
    assert "--samples needs --data" in assay("verify", model, "--samples", 2, expect=2).stderr


def test_python_takes_a_data_set_and_writes_the_page(tmp_path: Path) -> None:
    report = package.verify(save(tmp_path, echo_model([1, 3])), data={"x": SCORES}, html=tmp_path / "page.html")
    assert (report.passed, report.top1_agreement) == (True, 1)
    assert (tmp_path / "page.html").read_text(encoding="utf-8").startswith("<!doctype html>")
