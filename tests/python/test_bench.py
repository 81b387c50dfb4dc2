"""The benchmark counts an engine's time only if its output is right. Nothing here depends on how long a run takes."""

import shutil
from pathlib import Path

import numpy as np
import onnx.reference
import pytest

from bench import report
from bench.agreement import disagreement
from bench.measure import Method, Row, Timing, measure
from bench.models import INT8_MODELS, Model
from support import REPOSITORY

DIGITS = Model("digits", source="", input_shape=(1, 1, 28, 28))
METHOD = Method(engines=("assay", "onnxruntime"), rounds=2, runs_per_turn=3)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """The demo's model, laid out as an exported one, with the output of ONNX's reference evaluator."""
    shutil.copy(REPOSITORY / "examples" / "digits" / "digits.onnx", DIGITS.file(tmp_path))
    image = np.random.default_rng(0).random(DIGITS.input_shape, dtype=np.float32)
    (expected,) = onnx.reference.ReferenceEvaluator(str(DIGITS.file(tmp_path))).run(None, {"image": image})
    DIGITS.input_file(tmp_path).parent.mkdir()
    np.save(DIGITS.input_file(tmp_path), image)
    np.save(DIGITS.expected_file(tmp_path), expected)
    return tmp_path


def test_right_outputs_are_timed(folder: Path) -> None:
    row = measure(DIGITS, folder, 2, METHOD)
    assert report.failures([row]) == []
    assert [len(timing.milliseconds) for timing in row.timings.values()] == [6, 6]


def test_wrong_outputs_are_not_timed(folder: Path) -> None:
    expected = np.load(DIGITS.expected_file(folder))
    expected[0, 4] += 0.01
    np.save(DIGITS.expected_file(folder), expected)
    row = measure(DIGITS, folder, 1, METHOD)
    assert row.ratio is None
    for timing in row.timings.values():
        assert timing.median_ms is None
        assert timing.failure == "1 of 10 output elements differ from PyTorch's"


def test_an_engine_that_cannot_load_the_model_is_reported(folder: Path) -> None:
    DIGITS.file(folder).write_bytes(b"")
    row = measure(DIGITS, folder, 1, METHOD)
    assert len(report.failures([row])) == 2


@pytest.mark.parametrize(
    ("actual", "agrees"),
    [([1.0019, -1], True), ([1.0021, -1], False), ([np.nan, -1], False), ([[1, -1]], False)],
)
def test_the_rule_of_agreement(actual: list, agrees: bool) -> None:
    assert (disagreement(np.float32(actual), np.float32([1, -1])) is None) == agrees


@pytest.mark.parametrize(
    ("actual", "exact", "agrees"),
    [([100, -100], True, True), ([99, -100], True, False), ([75, -75], False, True), ([74, -75], False, False)],
)
def test_the_rule_for_int8(actual: list, exact: bool, agrees: bool) -> None:
    assert (disagreement(np.int8(actual), np.int8([100, -100]), exact=exact) is None) == agrees


@pytest.mark.usefixtures("corpus")
def test_an_int8_model_is_timed_beside_litert(tmp_path: Path) -> None:
    row = measure(INT8_MODELS["mlperf-kws-int8"], tmp_path, 1, Method(("assay", "openvino", "litert"), 1, 1))
    assert report.failures([row]) == []
    assert list(row.timings) == ["assay", "litert"]
    assert "Model (int8)" in report.as_text([row], METHOD)


def test_the_ratio_is_against_the_fastest_peer() -> None:
    times = {"assay": [1, 2, 9], "onnxruntime": [5, 5, 5], "openvino": [3, 3, 30]}
    row = Row("model", 1, {engine: Timing(milliseconds=runs) for engine, runs in times.items()})
    assert row.ratio == 1.5
