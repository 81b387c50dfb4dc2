"""Any allocation may fail: see tests/c/sweep/ for the library, and faulty_system.c for the whole process."""

import gzip
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper
from PIL import Image

import tflite_models as tflite
from cli_models import conv_model, echo_model
from device_support import build_fake, default_device, small_model
from faulty_system import FaultySystem, calls_of, is_sanitized
from onnx_suite import load_cases
from support import PROGRAM
from training_data import PIXELS, classifier, idx_bytes

SWEEP = PROGRAM.parent / "tests" / "c" / "allocation_sweep"
# Of the calls that tell two requests apart, about eight lie in the sweep and the allocator.
QUICK, DEEP, EVERY = "12", "14", "every"
DEPTHS = [QUICK, pytest.param(EVERY, marks=pytest.mark.exhaustive)]
READING, WRITING = "run,reference,inspect,verify,cumulative", "to-onnx,to-tflite,to-circle,optimize"


def sweep(folder: Path, depth: str, jobs: str, paths: Iterable[object]) -> list[str]:
    """Returns why some jobs fail even with all the memory that they ask for."""
    words = [SWEEP, depth, jobs, *map(str, paths)]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr[:5000]
    lines = [line.split("\t") for line in result.stdout.splitlines()]
    assert len(lines) == len(jobs.split(",")) * (len(words) - 3)
    assert sum(int(refusals) for _, _, refusals, _ in lines) > 0
    return [f"{job} {path}: {message}" for job, path, _, message in lines if message]


@pytest.mark.parametrize("depth", DEPTHS)
def test_all_that_is_done_with_a_model(tmp_path: Path, depth: str) -> None:
    (tmp_path / "conv.onnx").write_bytes(conv_model(2, 2).SerializeToString())
    jobs = f"{READING},threads,{WRITING},pair,quantize,quantize-tflite,train"
    assert not sweep(tmp_path, depth, jobs, ["conv.onnx"])
    written = [(tmp_path / name).rename(tmp_path / f"given-{name}") for name in ("model.circle", "int8.tflite")]
    assert not sweep(tmp_path, depth, f"{READING},to-circle,nnfw", written)


@pytest.mark.exhaustive
def test_ranking_and_compiling(tmp_path: Path) -> None:
    """They take too long for each request. The C tests of either sweep its blocks."""
    (tmp_path / "conv.onnx").write_bytes(conv_model(2, 2).SerializeToString())
    assert not sweep(tmp_path, DEEP, "rank,compile", ["conv.onnx"])


def test_each_request_of_a_small_model(tmp_path: Path) -> None:
    (tmp_path / "dense.onnx").write_bytes(classifier())
    assert not sweep(tmp_path, EVERY, "run,verify", ["dense.onnx"])


@pytest.mark.opencl
def test_on_a_device(tmp_path: Path) -> None:
    default_device()
    (tmp_path / "conv.onnx").write_bytes(conv_model(2, 2).SerializeToString())
    (tmp_path / "mixed.onnx").write_bytes(small_model(with_host_step=True).SerializeToString())
    assert not sweep(tmp_path, QUICK, "opencl", ["conv.onnx", "mixed.onnx"])


@pytest.mark.opencl
def test_on_a_fake_device(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """It starts at once and builds nothing, which leaves time for training and for the opening of a device."""
    monkeypatch.setenv("ASSAY_OPENCL_LIBRARY", str(build_fake(tmp_path)))
    monkeypatch.setenv("FAKE_DEVICES", "card")
    monkeypatch.setenv("ASSAY_DEVICE", "")
    monkeypatch.setenv("ASSAY_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "small.onnx").write_bytes(small_model().SerializeToString())
    (tmp_path / "conv.onnx").write_bytes(conv_model(2, 2).SerializeToString())
    assert not sweep(tmp_path, "first", "opencl", ["small.onnx"])
    assert not sweep(tmp_path, QUICK, "train-opencl", ["conv.onnx"])


def test_a_call_that_fails_leaves_the_state_alone(tmp_path: Path, corpus: Path) -> None:
    assert not sweep(tmp_path, EVERY, "run,verify,cumulative", [corpus / "circle-ops/svdf_float/model.circle"])


@pytest.mark.parametrize("takes_all", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_onnx_operators(tmp_path: Path, takes_all: bool) -> None:
    """With branches, loops, sequences and functions. The quick form takes one case of each operator."""
    cases = list(load_cases().values())
    if not takes_all:
        cases = list({case.operator or case.name[:9]: case for case in reversed(cases)}.values())
    for case in cases:
        (tmp_path / case.name).mkdir()
        (tmp_path / case.name / "model.onnx").write_bytes(case.serialized)
        for index, value in enumerate(case.data_sets[0][0] if case.data_sets else []):
            if isinstance(value, np.ndarray | np.generic):
                tensor = numpy_helper.from_array(np.asarray(value))
                (tmp_path / case.name / f"input_{index}.pb").write_bytes(tensor.SerializeToString())
    refused = sweep(tmp_path, DEEP if takes_all else QUICK, "verify", (f"{case.name}/model.onnx" for case in cases))
    assert len(refused) < len(cases) / 5


@pytest.mark.parametrize("depth", [QUICK, pytest.param(DEEP, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("pattern", ["tflite*/**/*.tflite", "circle*/**/*.circle", "caffe2-ops/*.pbtxt"])
def test_other_formats(tmp_path: Path, corpus: Path, depth: str, pattern: str) -> None:
    """With loops and state. Caffe2's fully connected nets are small files that fill large weights."""
    small = sorted(path for path in corpus.glob(pattern) if path.stat().st_size < 30_000 and "fc" not in path.name)
    assert len(sweep(tmp_path, depth, "run", small)) < len(small)


@pytest.mark.parametrize(("depth", "count"), [(QUICK, 30), pytest.param(DEEP, 300, marks=pytest.mark.exhaustive)])
def test_probes_cases(tmp_path: Path, depth: str, count: int) -> None:
    assert not sweep(tmp_path, depth, "probe", range(count))


def save_data_files(folder: Path) -> None:
    np.save(folder / "x.npy", np.asfortranarray(PIXELS[0]))
    np.savez_compressed(folder / "x.npz", x=PIXELS[0])
    (folder / "x.pb").write_bytes(numpy_helper.from_array(PIXELS[0]).SerializeToString())
    (folder / "x.gz").write_bytes(gzip.compress(idx_bytes(PIXELS[0])))
    for extension in ("png", "jpg", "pgm"):
        Image.fromarray(PIXELS[0]).save(folder / f"x.{extension}")


def test_tensor_files_and_pictures(tmp_path: Path) -> None:
    save_data_files(tmp_path)
    assert not sweep(tmp_path, EVERY, "tensor", ["x.npy", "x.npz", "x.pb", "x.gz"])
    assert not sweep(tmp_path, EVERY, "picture", ["x.png", "x.jpg", "x.pgm"])


@pytest.mark.parametrize(
    "line",
    [
        "run model.onnx -i x.png --threads 2",
        "run model.onnx -i x.jpg --threads 1",
        "run bytes.onnx -i x.npz --threads 1",
        "run bytes.onnx -i x.gz --threads 1",
        "run package -i x.tensor --threads 1",
        pytest.param("inspect model.onnx --graph --json -", marks=pytest.mark.exhaustive),
    ],
)
def test_the_program_and_its_libraries(tmp_path: Path, line: str) -> None:
    """The C library does without some of what it asks for."""
    if is_sanitized():
        pytest.skip("AddressSanitizer has an allocator of its own")
    save_data_files(tmp_path)
    (tmp_path / "model.onnx").write_bytes(classifier())
    (tmp_path / "bytes.onnx").write_bytes(echo_model([4, 6], np.uint8).SerializeToString())
    save_package(tmp_path)
    system = FaultySystem.build(tmp_path, "-DREFUSES_MEMORY")
    usual = system.run(tmp_path, line, "memory")
    assert usual.returncode == 0, usual.stderr
    assert calls_of(usual)
    faults = []
    for number in range(1, len(calls_of(usual)) + 1):
        result = system.run(tmp_path, line, "memory", number)
        is_unmoved = result.returncode == 0 and without_times(result.stdout) == without_times(usual.stdout)
        if not is_unmoved and not (result.returncode == 3 and re.search(b"memory|threads", result.stderr)):
            faults.append((number, result.returncode, result.stderr))
    assert not faults


def save_package(folder: Path) -> None:
    """Its input is a TensorProto that only parsing tells from raw bytes."""
    (folder / "package" / "metadata").mkdir(parents=True)
    negation = tflite.Operator("NEG", [tflite.Tensor([3])], [tflite.Tensor([3])])
    (folder / "package" / "a_model_with_a_long_name.tflite").write_bytes(tflite.build(negation))
    (folder / "package" / "metadata" / "MANIFEST").write_text('{"models": ["a_model_with_a_long_name.tflite"]}')
    (folder / "x.tensor").write_bytes(numpy_helper.from_array(np.float32([1, 2, 3])).SerializeToString())


def without_times(output: bytes) -> bytes:
    return re.sub(rb"[\d.]+ m?s\b", b"", output)
