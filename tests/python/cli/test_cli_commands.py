"""What run, verify, bench and inspect each report."""

from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

from cli_models import assert_identical, conv_model, difference_model, echo_model, make_model, save
from support import assay, assay_json, refusal, run_model, stage, verify_model

SCORES = np.float32([[0, 3, 1, 3], [9, 0, 0, 8]])
A, B = np.float32([5, 7]), np.float32([1, 4])
CONV_NODES = ["conv", "rectified", "pool"]
CONV_FLOPS_PER_PIXEL = 2 * 4 * 16 * 3 * 3


def test_run_creates_the_folder_and_summarises(tmp_path: Path) -> None:
    arguments = stage(tmp_path, echo_model([2, 4]), [SCORES])
    (output,) = assay_json("run", *arguments, "-o", tmp_path / "a" / "b")["outputs"]
    assert_identical(np.load(tmp_path / "a" / "b" / "output_0.npy"), SCORES)
    assert [output[key] for key in ("name", "dtype", "shape")] == ["y", "float32", [2, 4]]
    assert [output[key] for key in ("min", "max", "mean")] == [0, 9, 3]


def test_run_ranks_each_row_with_labels(tmp_path: Path) -> None:
    labels = tmp_path / "labels.txt"
    labels.write_bytes("\ufeffant\r\nbee, wild\r\ncat\r\ndög\r\n".encode())
    arguments = [*stage(tmp_path, echo_model([2, 4]), [SCORES]), "--top", 2, "--labels", labels]
    top = assay_json("run", *arguments)["outputs"][0]["top"]
    expected = [(0, 1, "bee, wild"), (0, 3, "dög"), (1, 0, "ant"), (1, 3, "dög")]
    assert [(item["row"], item["index"], item["label"]) for item in top] == expected
    assert "73.1%  ant\n" in assay("run", *arguments).stdout  # e^9 / (e^9 + e^8 + 2)


def test_run_refuses_labels_that_are_one_off(tmp_path: Path) -> None:
    (tmp_path / "labels.txt").write_text("background\na\nb\nc\nd\n")
    assert "5 labels" in refusal(echo_model([2, 4]), [SCORES], "--labels", tmp_path / "labels.txt")


def test_run_gives_inner_tensors_in_the_order_asked(backend: str) -> None:
    flags = ["--output", "rectified", "--output", "features"]
    rectified, features = run_model(conv_model(), (), *flags, backend=backend)
    assert features.min() < 0
    assert_identical(rectified, np.maximum(features, 0))
    assert "nowhere" in refusal(conv_model(), (), "--output", "nowhere")


def test_verify_lists_every_step_and_node(tmp_path: Path) -> None:
    report = verify_model(conv_model(), ())
    assert (report["verdict"], report["faults"], report["uncovered"]) == ("pass", [], [])
    assert {name for step in report["steps"] for name in step["nodes"]} == set(CONV_NODES)
    assert all(step["verdict"] == "pass" and step["kernel"] for step in report["steps"])
    text = assay("verify", save(tmp_path, conv_model())).stdout
    assert text.count("\n  pass ") == len(report["steps"])
    assert "3 of the model's 3 nodes" in text


@pytest.mark.parametrize("mode", [[], ["--cumulative"]])
def test_verify_under_a_fixed_rule(tmp_path: Path, mode: list[str]) -> None:
    assert verify_model(conv_model(), (), "--atol", "1e-3", *mode)["verdict"] == "pass"
    fault = verify_model(conv_model(), (), "--atol", "0", *mode)["faults"][0]  # float32 sums are not exact
    assert "conv" in fault["nodes"]
    assert 0 < fault["differing"] <= fault["count"] == 4 * 8 * 8
    text = assay("verify", save(tmp_path, conv_model()), "--atol", "0", *mode, expect=1).stdout
    assert all(part in text for part in ("conv (Conv)", fault["kernel"], fault["where"], "worst at", "FAIL: "))


def test_verify_against_a_folder(tmp_path: Path) -> None:
    stage(tmp_path, difference_model(), [A, B])
    arguments = ["verify", tmp_path, "--against", tmp_path]
    assert "no output_0.npy" in assay(*arguments, expect=2).stderr

    (tmp_path / "output_0.pb").write_bytes(numpy_helper.from_array(A - B).SerializeToString())
    assert assay_json(*arguments)["verdict"] == "pass"

    np.save(tmp_path / "output_0.npy", np.float32([4, 3.5]))
    (fault,) = assay_json(*arguments, expect=1)["faults"]
    assert (fault["nodes"], fault["tensor"], fault["differing"]) == (["sub"], "y", 1)
    assert [fault["worst"][0][key] for key in ("index", "actual", "expected")] == [[1], 3, 3.5]
    assay(*arguments, "--atol", "0.6")
    assay(*arguments, "--rtol", "0.1", expect=1)

    np.save(tmp_path / "output_0.npy", (A - B)[None])
    assert "1x2" in assay(*arguments, expect=1).stdout
    np.save(tmp_path / "output_1.npy", A)
    assert "output_1.npy" in assay(*arguments, expect=2).stderr


@pytest.mark.parametrize(("there", "back"), [("Cast", "Cast"), ("QuantizeLinear", "DequantizeLinear")])
@pytest.mark.parametrize("narrowed", ["x", "weights"])
def test_outputs_may_differ_more_where_roundings_flip(tmp_path: Path, there: str, back: str, narrowed: str) -> None:
    scale, to = ([], [{"to": 10}, {"to": 1}]) if there == "Cast" else (["scale"], [{}, {}])
    nodes = [
        helper.make_node(there, [narrowed, *scale], ["narrow"], **to[0]),
        helper.make_node(back, ["narrow", *scale], ["wide"], **to[1]),
        helper.make_node("Add", ["wide", "x"], ["y"]),
    ]
    x = np.array([1, 2], np.float32)
    pair = (np.float32, [2])
    stage(tmp_path, make_model(nodes, {"x": pair}, {"y": pair}, weights=x, scale=np.array(0.5, np.float32)), [x])
    np.save(tmp_path / "output_0.npy", x * 2.02)
    report = assay_json("verify", tmp_path, "--against", tmp_path, expect=None)
    assert (report["verdict"], report["rule"][:4]) == (("pass", "5e-2") if narrowed == "x" else ("fail", "1e-3"))
    np.save(tmp_path / "output_0.npy", x * 2.5)
    assay("verify", tmp_path, "--against", tmp_path, expect=1)


def test_verify_one_back_end_against_the_other() -> None:
    report = verify_model(conv_model(), (), "--backend", "reference", "--against", "cpu")
    assert (report["verdict"], [step["tensor"] for step in report["steps"]]) == ("pass", ["y"])


def test_bench_reports_times_and_steps(tmp_path: Path) -> None:
    flags = ["--runs", 5, "--warmup", 2, "--threads", 3, "--profile"]
    report = assay_json("bench", save(tmp_path, conv_model()), *flags, env={"ASSAY_ISA": "scalar"})
    assert [report[key] for key in ("runs", "warmup_runs", "threads", "isa")] == [5, 2, 3, "scalar"]
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert min(report[key] for key in ("load_ms", "peak_memory_bytes", "peak_gflops")) > 0
    (conv,) = (step for step in report["steps"] if "conv" in step["nodes"])
    assert conv["flops"] == 8 * 8 * CONV_FLOPS_PER_PIXEL
    assert conv["gflops"] == pytest.approx(conv["flops"] / conv["median_ms"] / 1e6)


def test_bench_chooses_its_own_number_of_runs(tmp_path: Path) -> None:
    assert assay_json("bench", save(tmp_path, echo_model([2])))["runs"] > 100


def test_inspect_describes_and_plans(tmp_path: Path) -> None:
    model = save(tmp_path, conv_model("height", "width"))
    report = assay_json("inspect", model, "--shape", "x=1x16x100x100")
    assert report["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": [1, 16, -1, -1], "dim_names": [None, None, "height", "width"]}
    ]
    assert [(output["name"], output["shape"]) for output in report["outputs"]] == [("y", [1, 4, 1, 1])]
    assert (report["operators"], report["unsupported"]) == ({"Conv": 1, "Relu": 1, "GlobalAveragePool": 1}, [])
    assert report["flops"] == pytest.approx(100 * 100 * CONV_FLOPS_PER_PIXEL, rel=0.01)
    assert report["arena_bytes"] >= 4 * 100 * 100 * 4
    assert "assuming" in assay("inspect", model).stdout
    assert "assuming" not in assay("inspect", model, "--shape", "1x16x8x8").stdout


def test_inspect_prints_graph_plan_and_dot(tmp_path: Path) -> None:
    model = save(tmp_path, conv_model())
    text = assay("inspect", model, "--graph", "--plan").stdout
    assert "features" in text.split("\nGraph\n")[1]
    assert "pool" in text.split("\nPlan\n")[1]
    dot = assay("inspect", model, "--dot").stdout
    assert dot.startswith("digraph")
    assert dot.endswith("}\n")


def test_inspect_lists_all_that_is_unsupported(tmp_path: Path) -> None:
    chain = [("Twist", "x", "a"), ("Relu", "a", "b"), ("Shout", "b", "c"), ("Twist", "c", "y")]
    nodes = [helper.make_node(op, [source], [result]) for op, source, result in chain]
    model = save(tmp_path, make_model(nodes, {"x": (np.float32, [2])}, {"y": (np.float32, [2])}))
    report = assay_json("inspect", model, expect=2)
    assert (report["unsupported"], report["arena_bytes"]) == (["Shout", "Twist"], None)
    assert [node["name"] for node in report["unsupported_nodes"]] == ["a", "c", "y"]
    result = assay("inspect", model, expect=2)
    assert all(part in result.stdout for part in ("Inputs", "Relu", "Unsupported"))
    assert "Shout, Twist" in result.stderr


def test_an_error_does_not_list_thousands_of_names(tmp_path: Path) -> None:
    vector, count = (np.float32, [1]), 2000
    inputs = {f"x{i}": vector for i in range(count)}
    unknown = [helper.make_node(f"Op{i}", [name], [f"y{i}"]) for i, name in enumerate(inputs)]
    result = assay("inspect", save(tmp_path, make_model(unknown, inputs, {"y0": vector})), expect=2)
    assert result.stderr.endswith(f" and {count - 50} more\n")
    assert result.stdout.count("  Op") == 2 * count
    total = make_model([helper.make_node("Sum", list(inputs), ["y"])], inputs, {"y": vector})
    said = assay("run", save(tmp_path, total), "--shape", "1", expect=2).stderr
    assert said.endswith(f'"x19" and {count - 20} more\n')
