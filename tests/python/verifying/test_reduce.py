"""`assay verify --reduce`, and the cause of a difference of our own. A rule of 0 makes faults of honest rounding."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import assay as package
from cli_models import conv_model, save
from onnx_support import onnx_runtime
from support import PROGRAM, assay, assay_json, assert_all_agree, load_numbered


def test_a_case_is_small_whole_and_fails_by_its_own_command(tmp_path: Path) -> None:
    report = assay_json("verify", save(tmp_path, conv_model()), "--atol", 0, "--reduce", tmp_path / "a b", expect=1)
    fault = report["faults"][0]
    assert (fault["cause"], fault["guilty_pass"], fault["guilty_kernel"]) == ("rounding", None, fault["kernel"])
    assert fault["reduced"]["still_fails"]
    folder = Path(fault["reduced"]["folder"])
    assert {path.name for path in folder.iterdir()} == {"README.txt", "model.onnx", "input_0.npy", "output_0.npy"}

    model, (x,) = onnx.load(folder / "model.onnx"), load_numbered(folder, "input")
    onnx.checker.check_model(model, full_check=True)
    assert list(model.graph.node) == [conv_model().graph.node[0]]
    assert x.size < 16 * 8 * 8
    assert_all_agree(load_numbered(folder, "output"), onnx_runtime(model, {"x": x}))

    note = (folder / "README.txt").read_text()
    assert f"Assay {package.__version__}" in note
    (command,) = (line for line in note.splitlines() if "assay verify" in line)
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    for line, place in ((command, folder), (fault["reduced"]["command"], tmp_path)):
        assert subprocess.run(["sh", "-c", line], cwd=place, env=environment, check=False).returncode == 1


def test_what_the_folder_holds_is_left_alone(tmp_path: Path) -> None:
    model = save(tmp_path, conv_model())
    (tmp_path / "fault_1").mkdir()
    for name in ("fault_1/model.onnx", "fault_2", "README.txt"):
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "fault_3, which still fails" in assay("verify", model, "--atol", 0, "--reduce", tmp_path, expect=1).stdout
    assert all(path.read_bytes() == content for path, content in before.items())


def test_without_a_fault_nothing_is_written(tmp_path: Path) -> None:
    assay("verify", save(tmp_path, conv_model()), "--reduce", tmp_path / "cases")
    assert not (tmp_path / "cases").exists()


def test_a_file_in_the_folders_place_is_refused(tmp_path: Path) -> None:
    model = save(tmp_path, conv_model())
    assert "is not a folder" in assay("verify", model, "--reduce", model, expect=2).stderr


def test_end_results_alone_cannot_be_reduced(tmp_path: Path) -> None:
    np.save(tmp_path / "output_0.npy", np.zeros((1, 4, 1, 1), np.float32))
    result = assay("verify", save(tmp_path, conv_model()), "--against", tmp_path, "--reduce", tmp_path, expect=2)
    assert "--reduce does not go with" in result.stderr


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("tflite/hello-world-float", "model.tflite"),
        ("circle/boston-housing", "model.circle"),
        ("caffe2/lenet-mnist", "model.onnx"),
    ],
)
def test_a_case_is_in_the_models_format(corpus: Path, tmp_path: Path, name: str, written: str) -> None:
    model = next((corpus / name).glob(f"*.{Path(name).parent}"), corpus / name)
    for fault in package.verify(model, atol=0, reduce=tmp_path).faults or pytest.fail("no step rounds"):
        assert fault.guilty_kernel or fault.guilty_pass
        assert fault.reduced is not None
        assert (fault.reduced.model.name, fault.reduced.still_fails) == (written, True)
