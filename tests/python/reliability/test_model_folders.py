"""What a model brings along lies in its folder, wherever links point; a download cache loads all the same."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import tflite_models as tflite
from assay import Session
from cli_models import assert_identical, echo_model, make_model, output_of
from support import assay, assay_json, refusal, run_model, stage

X, W = np.float32([1, 2, 3]), np.float32([10, 20, 30])
LEAVES = "a symbolic link leads out of the model's folder"


def write_onnx(folder: Path) -> tuple[Path, Path]:
    """This and the next two return what the user names, and the file that it brings along."""
    vector = (np.float32, [3])
    model = make_model([helper.make_node("Add", ["x", "w"], ["y"])], {"x": vector}, {"y": vector}, w=W)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    return folder / "model.onnx", folder / "model.onnx_data"


def write_nnpackage(folder: Path) -> tuple[Path, Path]:
    (folder / "metadata").mkdir()
    (folder / "metadata" / "MANIFEST").write_text(json.dumps({"models": ["model.tflite"]}))
    adder = tflite.Operator("ADD", [tflite.Tensor([3]), tflite.constant(W)], [tflite.Tensor([3])])
    return folder, tflite.save(folder, adder)


def write_caffe2(folder: Path) -> tuple[Path, Path]:
    (folder / "predict_net.pbtxt").write_text('name: "net" op { type: "Add" input: "x" input: "w" output: "y" }')
    (folder / "init_net.pbtxt").write_text(
        'name: "init" op { type: "GivenTensorFill" output: "w" arg { name: "shape" ints: 3 }'
        ' arg { name: "values" floats: 10 floats: 20 floats: 30 } }'
    )
    return folder, folder / "init_net.pbtxt"


Place = Callable[[Path], tuple[Path, Path]]


@pytest.fixture(params=[write_onnx, write_nnpackage, write_caffe2])
def place(request: pytest.FixtureRequest) -> Place:
    def write_in(folder: Path) -> tuple[Path, Path]:
        folder.mkdir(parents=True)
        return request.param(folder)

    return write_in


def test_the_library_and_the_program_open_a_folder(tmp_path: Path, place: Place) -> None:
    folder = tmp_path / "model"
    place(folder)
    session = Session(folder)
    assert_identical(session.run(None, {session.get_inputs()[0].name: X})[0], X + W)
    file = Path(assay_json("run", *stage(tmp_path, folder, [X]))["model"])
    assert file.is_file()
    assert file.parent == folder


def move_and_link(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    file.rename(target)
    file.symlink_to(os.path.relpath(target, file.parent))


def assert_loads(model: Path) -> None:
    assert_identical(run_model(model, [X])[0], X + W)


@pytest.mark.parametrize("target", ["secret", "model-2/secret", "blobs/secret"])
def test_a_link_cannot_leave(tmp_path: Path, place: Place, target: str) -> None:
    model, companion = place(tmp_path / "model")
    move_and_link(companion, tmp_path / target)
    assert LEAVES in refusal(model, [X])


def test_links_within_the_folder_and_to_it(tmp_path: Path, place: Place) -> None:
    model, companion = place(tmp_path / "model")
    move_and_link(companion, tmp_path / "model" / "weights" / "1")
    move_and_link(tmp_path / "model", tmp_path / "disk" / "elsewhere")
    assert_loads(model)


@pytest.mark.parametrize("subfolder", ["", "onnx"])
@pytest.mark.parametrize("shares_blobs", [False, True])
def test_a_hugging_face_cache(tmp_path: Path, place: Place, subfolder: str, shares_blobs: bool) -> None:
    repository = tmp_path / "hub" / "models--someone--adder"
    model, companion = place(repository / "snapshots" / "0123abcd" / subfolder)
    for number, file in enumerate([file for file in repository.rglob("*") if file.is_file()]):
        move_and_link(file, repository / "blobs" / str(number))
        if shares_blobs:
            move_and_link(repository / "blobs" / str(number), tmp_path / "hub" / "blobs" / f"{number:02}" / "hash")
    assert_loads(model)
    move_and_link(companion.resolve(), tmp_path / "token")
    assert LEAVES in refusal(model, [X])


def test_a_folder_on_the_way_cannot_be_a_link_out(tmp_path: Path) -> None:
    (tmp_path / "model").mkdir()
    model = onnx.load(write_onnx(tmp_path)[0], load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "up/model.onnx_data"
    (tmp_path / "model" / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "model" / "up").symlink_to(tmp_path)
    assert LEAVES in refusal(tmp_path / "model" / "model.onnx", [X])


@pytest.mark.parametrize(("location", "cause"), [("../model.tflite", "climb out"), ("/model.tflite", "absolute")])
def test_a_manifest_cannot_name_another_folder(tmp_path: Path, location: str, cause: str) -> None:
    write_nnpackage(tmp_path)
    (tmp_path / "metadata" / "MANIFEST").write_text(json.dumps({"models": [location]}))
    assert cause in refusal(tmp_path, [X])


NOT_FILES = [(os.mkfifo, "pipe"), (os.mkdir, "folder"), (lambda path: path.symlink_to(path.name), "")]


@pytest.mark.parametrize(("make", "cause"), NOT_FILES, ids=["fifo", "folder", "loop"])
def test_what_stands_in_for_a_file(tmp_path: Path, place: Place, make: Callable[[Path], None], cause: str) -> None:
    model, _ = place(tmp_path / "model")
    for file in [file for file in (tmp_path / "model").rglob("*") if file.is_file()]:
        file.rename(tmp_path / "aside")
        make(file)
        result = assay("inspect", model, expect=None)
        if cause:  # without its init net, which a loop hides, a predict net is still a model
            assert result.returncode == 2
            assert cause in result.stderr.replace(str(tmp_path), "")
        assert result.returncode in (0, 2)
        (file.rmdir if make is os.mkdir else file.unlink)()
        (tmp_path / "aside").rename(file)


def test_a_pipe_or_a_device_as_a_model_or_an_input(tmp_path: Path) -> None:
    model, _ = write_onnx(tmp_path)
    os.mkfifo(tmp_path / "fifo")
    for path in (tmp_path / "fifo", os.devnull):
        assert "a pipe or a device" in assay("run", path, expect=2).stderr
        assert "a pipe or a device" in assay("run", model, "-i", path, expect=2).stderr


def test_names_in_an_archive_are_no_paths(tmp_path: Path) -> None:
    array = io.BytesIO()
    np.save(array, X)
    (tmp_path / "inputs").mkdir()
    with zipfile.ZipFile(tmp_path / "inputs" / "x.npz", "w") as archive:
        archive.writestr("../escaped.npy", array.getvalue())
    np.save(tmp_path / "escaped.npy", W)
    assert_identical(output_of(echo_model([3], name="../escaped"), "-i", tmp_path / "inputs" / "x.npz"), X)
    assert_identical(np.load(tmp_path / "escaped.npy"), W)
