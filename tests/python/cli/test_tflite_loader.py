"""`assay tflite-loader`: the arguments, random inputs, rule and exit codes of ONE's tflite_loader."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

import tflite_models as tflite
from support import assay, load_numbered

# From libstdc++ 12: one std::minstd_rand(1) and one std::normal_distribution<float>(0, 2), drawn from in this order.
RANDOM_INPUTS = [
    np.float32([1.78266037, 0.461369038, -4.97308874]),
    np.uint8([146, 172, 83, 133, 83, 193]),
    np.int32([59, 51, 87, 99, 72, 96]),
    np.bool_([0, 0, 1, 1, 1, 1]),
    np.int8([0, 0, 0, 0, 1, 0]),
    np.int64([1, 0, -3, 2, 0, 0]),
]


def copying_model(folder: Path, arrays: Sequence[np.ndarray]) -> Path:
    """Each output is its input."""
    nodes = []
    for array in arrays:
        x, y = (tflite.Tensor(array.shape, array.dtype, scale=1 if array.dtype == np.int8 else None) for _ in range(2))
        nodes.append(tflite.Operator("RESHAPE", [x, tflite.constant(array.shape, np.int32)], [y]))
    return tflite.save(folder, tflite.Subgraph(nodes, outputs=[node.outputs[0] for node in nodes]))


def pretend_litert(folder: Path, outputs: Sequence[np.ndarray]) -> dict[str, str]:
    """An environment in which LiteRT gives these outputs, and leaves its inputs in the folder."""
    for index, array in enumerate(outputs):
        np.save(folder / f"output_{index}.npy", array)
    python = folder / "python"
    python.write_text(f'#!/bin/sh\ncp "$3"/* "{folder}" && cp "{folder}"/output_* "$4"\n')
    python.chmod(0o755)
    return {"ASSAY_PYTHON": str(python)}


def test_the_random_inputs_are_that_tools(tmp_path: Path) -> None:
    assay("tflite-loader", copying_model(tmp_path, RANDOM_INPUTS), env=pretend_litert(tmp_path, RANDOM_INPUTS))
    for seen, expected in zip(load_numbered(tmp_path, "input"), RANDOM_INPUTS, strict=True):
        np.testing.assert_array_equal(seen, expected, strict=True)


@pytest.mark.parametrize(
    ("ours", "theirs", "code", "line"),
    [
        (np.float32([0, np.inf, np.nan]), np.float32([1e-4, np.inf, np.nan]), 0, "Largest float difference: 0.0001\n"),
        (np.float32([0, 1000]), np.float32([0, 1000.125]), 1, "Output 0, element 1: TFLite gives 1000.125, Assay 1000"),
        (np.float32([1]), np.float32([np.nan]), 1, "TFLite gives nan, Assay 1"),
        (np.int64([2**60]), np.int64([2**60 + 1]), 1, f"TFLite gives {2**60 + 1}, Assay {2**60}"),
        (np.uint8([7, 8]), np.uint8([7, 9]), 1, "element 1: TFLite gives 9, Assay 8"),
        (np.bool_([1, 0]), np.uint8([255, 0]).view(bool), 0, "PASS"),
        (np.float32([1, 2]), np.float32([1]), 1, "TFLite gives float32 1, Assay float32 2"),
    ],
)
def test_the_rule(tmp_path: Path, ours: np.ndarray, theirs: np.ndarray, code: int, line: str) -> None:
    ours.tofile(tmp_path / "data")
    arguments = ("--data", tmp_path / "data", "--tflite", copying_model(tmp_path, [ours]))
    result = assay("tflite-loader", *arguments, env=pretend_litert(tmp_path, [theirs]), expect=code)
    assert line in result.stdout
    assert ("PASS", "FAIL")[code] in result.stdout


@pytest.mark.parametrize("name", ["mlperf-anomaly-int8", "mobilenet-v1-0.25-uint8", "mlperf-resnet-float"])
def test_published_models_equal_litert(corpus: Path, name: str) -> None:
    result = assay("tflite-loader", corpus / "tflite" / name / "model.tflite", env={"THREAD": "2"})
    assert "against LiteRT 2." in result.stdout


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("", 1, "no model"),
        ("model.tflite --fast", 1, "unknown flag --fast"),
        ("--tflite=model.tflite -d good good", 1, "2 files, but the model has 1 input"),
        ("model.tflite -d absent", 2, "absent"),
        ("model.tflite -d short", 2, "short"),
        ("model.tflite -d good", 2, 'THREAD takes a whole number, not "many"'),
        ("absent.tflite", 255, "absent.tflite"),
    ],
)
def test_exit_codes(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, line: str, code: int, cause: str) -> None:
    copying_model(tmp_path, [np.float32([1, 2])])
    (tmp_path / "good").write_bytes(bytes(8))
    (tmp_path / "short").write_bytes(bytes(7))
    monkeypatch.chdir(tmp_path)
    assert cause in assay("tflite-loader", *line.split(), env={"THREAD": "many"}, expect=code).stderr


def test_help() -> None:
    assert "--data" in assay("tflite-loader", "-h").stdout
