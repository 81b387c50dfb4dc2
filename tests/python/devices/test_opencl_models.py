"""Whole models on the back end opencl: the corpus, and published networks with no step on the host."""

from pathlib import Path

import pytest

from bench.models import MODELS, default_folder
from caffe2_folders import stage_glow_nets
from device_support import OPENCL, default_device
from support import (
    CORPUS,
    assay_json,
    assert_all_agree,
    find_pretrained,
    load_numbered,
    run_model,
    verify_model,
)
from tflite_corpus import Case, assert_expected, each_case

pytestmark = pytest.mark.opencl

# Most of Caffe2's zoo comes without weights, and so without outputs.
FOLDERS = sorted(
    str(file.parent.relative_to(CORPUS))
    for kind in ("onnx", "edge-cases", "caffe2")
    for file in CORPUS.glob(f"{kind}/*/output_0.npy")
)
SUFFIXES = (".onnx", ".tflite")
QUANTISED_INSIDE = {"onnx/micro-kws-qdq", "onnx/micro-kws-qoperator", "onnx/mnist-12-int8"}


@pytest.fixture(scope="module", autouse=True)
def _device() -> None:
    default_device()


@pytest.mark.usefixtures("corpus")
def test_no_folder_is_missed() -> None:
    assert len(FOLDERS) >= 34


@pytest.mark.parametrize("name", FOLDERS)
def test_onnx_and_caffe2(name: str) -> None:
    folder = CORPUS / name
    model = folder if name.startswith("caffe2/") else next(file for file in folder.iterdir() if file.suffix in SUFFIXES)
    outputs = run_model(model, load_numbered(folder, "input"), backend="opencl")
    assert_all_agree(outputs, load_numbered(folder, "output"), 5e-2 if name in QUANTISED_INSIDE else 1e-3)


@each_case
def test_tflite_and_circle(case: Case) -> None:
    assert_expected(case, "opencl", {})


def test_single_caffe2_operators_verify(corpus: Path, tmp_path: Path) -> None:
    """These come without outputs. Other tests hold the reference to Caffe2's, and say which nets are refused."""
    folders, _ = stage_glow_nets(corpus, tmp_path)
    assert len(folders) >= 70
    for folder in folders:
        report = verify_model(folder, load_numbered(folder, "input"), *OPENCL)
        assert report["faults"] == [], folder.name


def test_the_probe_is_clean(tmp_path: Path) -> None:
    report = assay_json("probe", *OPENCL, "-o", tmp_path)
    assert (report["verdict"], report["faults"]) == ("pass", [])


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2-int8", "minilm"])
def test_every_step_verifies_on_the_device(name: str) -> None:
    model, folder = MODELS[name], default_folder()
    file = find_pretrained(model.file(folder))
    report = verify_model(file, load_numbered(model.tensor_folder(folder), "input"), *OPENCL)
    assert (report["verdict"], report["faults"]) == ("pass", [])
    assert report["steps"]
    assert [step["kernel"] for step in report["steps"] if step["on_host"]] == []
