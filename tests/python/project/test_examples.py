"""The demo's model and picture, and the example programs."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from flatbuffers import flexbuffers
from PIL import Image

import caffe2_wire
from bench.models import default_folder
from cli_models import encoder_model
from onnx_support import floats, single_node
from support import PROGRAM, REPOSITORY, assay_json, assert_agrees, find_pretrained, run_model, stage
from tflite_models import Operator, Tensor, save

MODEL = REPOSITORY / "examples" / "digits" / "digits.onnx"
PICTURE = MODEL.with_name("three.png")


def classify(*arguments: Path) -> subprocess.CompletedProcess[str]:
    command = [PROGRAM.parent / "examples" / "classify", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def test_the_model_is_small_and_holds_no_stack_traces() -> None:
    content = MODEL.read_bytes()
    assert len(content) < 200_000
    assert b".py" not in content


def test_the_demo_sees_a_three(backend: str) -> None:
    (probabilities,) = run_model(MODEL, (), "-i", PICTURE, backend=backend)
    assert probabilities.argmax() == 3


def test_the_demo_verifies() -> None:
    assert assay_json("verify", MODEL, "-i", PICTURE)["verdict"] == "pass"


@pytest.mark.parametrize("digit", range(10))
def test_mnist_digits_are_read_as_onnx_runtime_reads_them(corpus: Path, digit: int) -> None:
    (picture,) = (corpus / "images" / "mnist").glob(f"{digit}_*.png")
    image = np.asarray(Image.open(picture).convert("L"), np.float32)[None, None] / 255
    (expected,) = onnxruntime.InferenceSession(MODEL).run(None, {"image": image})
    (probabilities,) = run_model(MODEL, (), "-i", picture)
    assert_agrees(probabilities, expected)
    assert probabilities.argmax() == digit


def test_classify_names_the_digit_and_verifies_it() -> None:
    result = classify(MODEL, PICTURE)
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"class 3, score [01]\.\d{4}\n[1-9]\d* steps verified, 0 faults\n", result.stdout)


def test_classify_reports_a_missing_picture(tmp_path: Path) -> None:
    result = classify(MODEL, tmp_path / "absent.png")
    assert result.returncode == 2
    assert "absent.png" in result.stderr


@pytest.mark.parametrize("file", ["tflite/mlperf-kws-int8/model.tflite", "circle/conv2d/model.circle"])
def test_a_program_for_ones_runtime_runs(corpus: Path, tmp_path: Path, file: str) -> None:
    model = corpus / file
    np.load(model.with_name("input_0.npy")).tofile(tmp_path / "in")
    expected = np.load(model.with_name("output_0.npy"))
    command = [PROGRAM.parent / "examples" / "nnfw_run", model, tmp_path / "in", tmp_path / "out"]
    subprocess.run(command, timeout=60, check=True)
    assert_agrees(np.fromfile(tmp_path / "out", expected.dtype).reshape(expected.shape), expected)


def run_with_custom_operator(model: Path, folder: Path) -> str:
    """On the folder's two inputs. The verification must pass."""
    command = [PROGRAM.parent / "examples" / "custom_operator", model, folder / "input_0.npy", folder / "input_1.npy"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


def test_a_custom_operator_runs_in_a_circle_loop(corpus: Path) -> None:
    folder = corpus / "circle" / "while-000"
    assert run_with_custom_operator(folder / "model.circle", folder).endswith(" 0 faults\n")


@pytest.mark.parametrize("kind", ["onnx", "tflite", "circle", "caffe2"])
def test_a_custom_operator_reads_its_attributes_in_every_format(tmp_path: Path, kind: str) -> None:
    rng = np.random.default_rng(0)
    a, b = floats(rng, 2, 3, 4), floats(rng, 2, 5, 4)
    stage(tmp_path, *single_node("BatchMatMulV2", [a, b], fed=(0, 1), adj_y=1))
    options = bytes(flexbuffers.Dumps({"adj_x": False, "adj_y": True}))
    operator = Operator(
        "BatchMatMulV2", [Tensor(a.shape), Tensor(b.shape)], [Tensor((2, 3, 5))], custom_options=options
    )
    model = tmp_path / "model.onnx" if kind == "onnx" else save(tmp_path, operator, circle=kind == "circle")
    if kind == "caffe2":
        model = tmp_path / "predict_net.pb"
        model.write_bytes(caffe2_wire.net([caffe2_wire.operator("BatchMatMulV2", ["a", "b"], ["y"], adj_y=1)]))
    values = run_with_custom_operator(model, tmp_path).splitlines()[0].split(": ")[1].split()
    assert_agrees(np.array(values, np.float32), (a @ b.transpose(0, 2, 1)).ravel(), 1e-5)


def test_compiled_convolutions_agree_with_seven_loops() -> None:
    command = [PROGRAM.parent / "examples" / "conv_property", "4"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert (result.returncode, result.stdout) == (0, "4 random convolutions and 81 paddings agree\n"), result.stderr


def check_embedding(model: Path, tokens: list[int]) -> None:
    ids = np.array([tokens])
    session = onnxruntime.InferenceSession(model)
    given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, {value.name: given[value.name] for value in session.get_inputs()})[0][0].mean(axis=0)
    printed = subprocess.check_output([PROGRAM.parent / "examples" / "embed", model, *map(str, tokens)], timeout=60)
    assert_agrees(np.array(printed.split(), np.float32), mean / np.linalg.norm(mean))


def test_embed_feeds_an_encoder_by_its_inputs_names(tmp_path: Path) -> None:
    stage(tmp_path, encoder_model())
    check_embedding(tmp_path / "model.onnx", [3, 1, 4, 1, 5])


@pytest.mark.pretrained
def test_embed_runs_minilm() -> None:
    check_embedding(find_pretrained(default_folder() / "minilm/model.onnx"), [101, 7592, 2088, 102])
