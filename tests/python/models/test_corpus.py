"""Published vision models, against the outputs that ONNX Runtime gave for them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from support import assay_json, assert_all_agree, load_numbered, refusal, run_model, verify_model

MODELS = ["mnist-8", "mnist-12", "mnist-external-data", "espcn-x2", "ultraface-rfb-320", "yunet-n-dynamic", "ppocr-cls"]


@pytest.fixture(params=MODELS)
def folder(request: pytest.FixtureRequest, corpus: Path) -> Path:
    return corpus / "onnx" / request.param


def test_each_instruction_set_really_runs(corpus: Path, isa: dict[str, str]) -> None:
    report = assay_json("bench", corpus / "onnx" / "mnist-8", "--runs", 1, "--warmup", 1, env=isa)
    assert (report["backend"], report["isa"]) == ("cpu", isa["ASSAY_ISA"])


def assert_expected_at_any_thread_count(folder: Path, backend: str, env: dict[str, str]) -> None:
    inputs = load_numbered(folder, "input")
    first, *others = (
        run_model(folder / "model.onnx", inputs, "--threads", threads, backend=backend, env=env)
        for threads in (1, 2, 5)
    )
    assert_all_agree(first, load_numbered(folder, "output"))
    for outputs in others:
        assert [output.tobytes() for output in outputs] == [output.tobytes() for output in first]


def test_reference_back_end(folder: Path) -> None:
    assert_expected_at_any_thread_count(folder, "reference", {})


def test_cpu_back_end(folder: Path, isa: dict[str, str]) -> None:
    assert_expected_at_any_thread_count(folder, "cpu", isa)


def test_every_step_verifies(folder: Path, isa: dict[str, str]) -> None:
    report = verify_model(folder / "model.onnx", load_numbered(folder, "input"), env=isa)
    assert (report["verdict"], report["faults"]) == ("pass", [])
    nodes = onnx.load(folder / "model.onnx").graph.node
    covered = {name for step in report["steps"] for name in step["nodes"]}
    assert covered == {node.name or node.output[0] for node in nodes}


def test_verify_against_the_folder(folder: Path) -> None:
    report = assay_json("verify", folder, "--against", folder)
    assert len(report["steps"]) == len(load_numbered(folder, "output"))


def test_inner_tensors_agree_with_onnx_runtime(folder: Path) -> None:
    model = onnx.load(folder / "model.onnx")
    outputs = {output.name for output in model.graph.output}
    inner = [node.output[0] for node in model.graph.node if node.output[0] not in outputs]
    names = inner[:: max(len(inner) // 12, 1)]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = load_numbered(folder, "input")
    expected = session.run(names, {value.name: x for value, x in zip(session.get_inputs(), inputs, strict=True)})
    assert_all_agree(run_model(folder / "model.onnx", inputs, *(f"--output={name}" for name in names)), expected)


def test_random_inputs_suit_the_model(folder: Path) -> None:
    report = assay_json("run", folder)
    assert all(output["not_finite"] == 0 for output in report["outputs"])


def test_wrong_shape_and_type(corpus: Path) -> None:
    model = corpus / "onnx" / "ultraface-rfb-320" / "model.onnx"
    image = np.load(model.with_name("input_0.npy"))

    message = refusal(model, [image.transpose(0, 2, 3, 1)])
    assert all(part in message for part in ("1x240x320x3", "1x3x240x320", "NHWC"))
    message = refusal(model, [image[..., :100]])
    assert "1x3x240x100" in message
    assert "NHWC" not in message
    message = refusal(model, [image.astype(np.float64)])
    assert all(part in message for part in ("float64", "float32"))


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("onnx/micro-kws-qdq/model.onnx", "5e-2"),
        ("onnx/micro-kws-qoperator/model.onnx", "5e-2"),
        ("tflite/dtln-hybrid/model.tflite", "5e-2"),
        ("tflite/blazeface-short-fp16/model.tflite", "1e-3"),
    ],
)
def test_the_rule_for_outputs_suits_the_model(corpus: Path, name: str, share: str) -> None:
    assert assay_json("verify", corpus / name, "--against", (corpus / name).parent)["rule"].startswith(share)
