"""`assay eval-tester`, used as ONE's luci value tests use the tool that it stands in for."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

from support import assay, assert_agrees
from tflite_corpus import CASES
from tflite_models import Operator, Tensor, constant, options, save


def evaluate(model: Path, inputs: Sequence[np.ndarray], count: int | str | None = None, expect: int = 0) -> str:
    for index, array in enumerate(inputs):
        array.tofile(f"{model}.input{index}")
    count = len(inputs) if count is None else count
    return assay("eval-tester", model, count, f"{model}.input", f"{model}.output", expect=expect).stderr


def output(model: Path, index: int = 0, dtype: np.dtype | type = np.float32) -> tuple[np.ndarray, str]:
    return np.fromfile(f"{model}.output{index}", dtype), Path(f"{model}.output{index}.shape").read_text()


@pytest.fixture
def adder(tmp_path: Path) -> Path:
    tensors = [Tensor([2, 3]) for _ in range(3)]
    return save(tmp_path, Operator("ADD", tensors[:2], tensors[2:], options("AddOptions")), circle=True)


@pytest.mark.parametrize(
    "name",
    [
        "circle/conv2d",
        "circle-ops/split_float",
        "circle-ops/s8_conv_2d",
        "circle-ops/while_kernel",
        "tflite/micro-speech",
    ],
)
@pytest.mark.usefixtures("corpus")
def test_published_model(tmp_path: Path, name: str) -> None:
    case = CASES[name]
    model = Path(shutil.copyfile(case.model, tmp_path / case.model.name))
    evaluate(model, case.inputs())
    assert Path(f"{model}.inter.circle").read_bytes()[4:8] == b"CIR0"
    for index, expected in enumerate(case.outputs()):
        values, sizes = output(model, index, expected.dtype)
        assert sizes == (",".join(map(str, expected.shape)) or "1")
        assert_agrees(values, expected.ravel())


def test_scalar_has_the_size_one(tmp_path: Path) -> None:
    total = Operator("SUM", [Tensor([4]), constant([0], np.int32)], [Tensor([])], options("ReducerOptions"))
    model = save(tmp_path, total, circle=True)
    evaluate(model, [np.float32([1, 2, 3, 4])])
    assert output(model) == (10, "1")


def test_open_batch_follows_the_file(tmp_path: Path) -> None:
    model = save(tmp_path, Operator("NEG", *([Tensor([1, 2], signature=[-1, 2])] for _ in range(2))), circle=True)
    evaluate(model, [np.ones((3, 2), np.float32)])
    assert output(model)[1] == "3,2"


def test_inputs_are_raw_whatever_they_look_like(adder: Path) -> None:
    lookalike = np.frombuffer(b"\x93NUMPY\x01\x3f".ljust(24, b"\0"), np.float32)
    evaluate(adder, [lookalike, np.zeros(7, np.float32)])
    np.testing.assert_array_equal(output(adder)[0], lookalike)


@pytest.mark.parametrize("count", [1, 3, "two", ""])
def test_wrong_count(adder: Path, count: int | str) -> None:
    assert "has 2 inputs" in evaluate(adder, [np.zeros(6, np.float32)] * 2, count, expect=2)


def test_missing_or_short_file(adder: Path) -> None:
    assert "input1" in evaluate(adder, [np.zeros(6, np.float32)], 2, expect=2)
    assert "input1 has 20 bytes" in evaluate(adder, [np.zeros(6, np.float32), np.zeros(5, np.float32)], expect=2)
    assert not list(adder.parent.glob("*.output*"))


def test_usage() -> None:
    assert "NUM_INPUTS" in assay("eval-tester", "model.circle", expect=2).stderr
    assert "NUM_INPUTS" in assay("help", "eval-tester").stdout
