"""An index that comes from data is refused, or has a defined result, on every back end and in compiled code."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import assay
from cli_models import make_model, save
from compile_support import Guarded, Workshop, assert_same_run, generate
from device_support import default_device
from index_cases import CAFFE2, INDICES, SIZES, TFLITE_INDICES, Case, ramp
from onnx_support import TOLERANCE, Arrays
from support import assay as run_program
from support import assert_all_agree
from tflite_models import run_litert

CASES = {**INDICES, **TFLITE_INDICES, **CAFFE2, **SIZES}
SANITIZE = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")


def outcome(session: assay.Session, feeds: Arrays) -> list[np.ndarray] | None:
    try:
        return session.run(None, feeds)
    except assay.BadInputError as refusal:
        message = str(refusal)
    assert "node " in message
    return None


def assert_withstands(name: str, backend: str) -> None:
    case = CASES[name]
    with assay.Session(case.model, "reference", threads=1) as reference, assay.Session(case.model, backend) as session:
        harmless = reference.run(None, case.inputs)
        for value, attack in case.data.attacks():
            feeds = {**case.inputs, case.attacked: attack}
            expected, actual = outcome(reference, feeds), outcome(session, feeds)
            assert (actual is None) == (expected is None), (name, value)
            if case.data.valid is not None:
                assert (actual is not None) == (value in case.data.valid), (name, value)
            if actual and expected:
                assert_all_agree(actual, expected, TOLERANCE)
        assert_all_agree(session.run(None, case.inputs), harmless, TOLERANCE)


@pytest.mark.parametrize(
    "family", [INDICES, TFLITE_INDICES, CAFFE2, SIZES], ids=["indices", "tflite", "caffe2", "sizes"]
)
@pytest.mark.parametrize("back_end", ["cpu", pytest.param("opencl", marks=pytest.mark.opencl)])
def test_back_ends(family: dict[str, Case], back_end: str) -> None:
    """One test for a family, so that the sanitizers' run, which samples long lists, meets every case."""
    if back_end == "opencl":
        default_device()
    for name in family:
        assert_withstands(name, back_end)


def side_by_side(cases: dict[str, Case]) -> bytes:
    """One model of them all, which is compiled in the time of a few."""
    models = [onnx.compose.add_prefix(onnx.load_from_string(case.model), f"{name}/") for name, case in cases.items()]
    for model in models[1:]:
        models[0].graph.MergeFrom(model.graph)
    return models[0].SerializeToString()


def assert_compiled_alike(folder: Path, model: bytes, cases: dict[str, Case]) -> None:
    """The keys of `cases` are what the names of their inputs start with."""
    feeds = {prefix + name: array for prefix, case in cases.items() for name, array in case.inputs.items()}
    code = generate(model, feeds, folder / "code")
    library = Workshop(folder).load(code, "gcc", "-O0", "-ffp-contract=off", *(SANITIZE if IS_SANITIZED else ()))
    arena = Guarded(code.arena_bytes)
    with assay.Session(model, threads=1) as session:
        for prefix, case in cases.items():
            for _, attack in case.data.attacks():
                assert_same_run(session, code, library["model_run"], arena, {**feeds, prefix + case.attacked: attack})


@pytest.mark.slow
def test_compiled_onnx(tmp_path: Path) -> None:
    assert_compiled_alike(tmp_path, side_by_side(INDICES), {f"{name}/": case for name, case in INDICES.items()})


@pytest.mark.parametrize("name", ["GATHER-batched", "GATHER_ND"])
def test_compiled_tflite(tmp_path: Path, name: str) -> None:
    """These have a guard before a kernel, and a carried reference."""
    assert_compiled_alike(tmp_path, TFLITE_INDICES[name].model, {"": TFLITE_INDICES[name]})


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_gather_written_as_tflite_keeps_its_range(tmp_path: Path, dtype: type) -> None:
    table = ramp(4, 3)
    nodes = [helper.make_node("Gather", ["table", "rows"], ["y"])]
    model = make_model(nodes, {"rows": (dtype, [1])}, {"y": (np.float32, [1, 3])}, table=table)
    assay.convert(model.SerializeToString(), tmp_path / "model.tflite")
    for row in range(-4, 4):
        assert_all_agree(run_litert(tmp_path / "model.tflite", [np.array([row], dtype)]), [table[[row]]])
    for row in (-5, 4):
        with pytest.raises(RuntimeError, match="GATHER"):
            run_litert(tmp_path / "model.tflite", [np.array([row], dtype)])


@pytest.mark.parametrize("label", [-1, 3, 2**32, -(2**63), np.nan])
def test_training_labels(tmp_path: Path, label: float) -> None:
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    model = make_model(nodes, {"x": (np.float32, ["n", 4])}, {"y": (np.float32, ["n", 3])}, w=ramp(4, 3))
    np.save(tmp_path / "x.npy", ramp(2, 4))
    np.save(tmp_path / "y.npy", np.float32([[1, 0, 0], [1, 0, label]]) if np.isnan(label) else np.array([0, label]))
    data = "--data", tmp_path / "x.npy", "--labels", tmp_path / "y.npy", "--batch", 2
    result = run_program("train", save(tmp_path, model), *data, "-o", tmp_path / "out.onnx", expect=2)
    assert "label of sample 1" in result.stderr
