"""Driving the `assay` program from tests, and the rule by which its results agree with an oracle's."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnx
import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
PROGRAM = REPOSITORY / os.environ.get("ASSAY_BUILD_DIR", "build") / "assay"
CORPUS = REPOSITORY.parent / "shared" / "corpus"
BACKENDS = ("reference", os.environ.get("ASSAY_TEST_BACKEND", "cpu"))
# Taken before a fixture drops the preloaded sanitizer, which a child that loads the library needs too.
SANITIZER = {name: os.environ[name] for name in ("LD_PRELOAD", "ASAN_OPTIONS") if name in os.environ}

Argument = str | int | Path
Environment = Mapping[str, str] | None
Model = Path | onnx.ModelProto
Inputs = Mapping[str, np.ndarray] | Sequence[np.ndarray]


def execute(
    *words: Argument, cwd: Path | None = None, env: Environment = None, expect: int | None = 0
) -> subprocess.CompletedProcess[str]:
    """Runs a command with `env` added to the environment, and checks its exit code unless `expect` is None."""
    result = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        check=False,
    )
    assert expect in (None, result.returncode), f"exit code {result.returncode}\n{result.stdout}{result.stderr}"
    return result


def assay(*arguments: Argument, env: Environment = None, expect: int | None = 0) -> subprocess.CompletedProcess[str]:
    return execute(PROGRAM, *arguments, env=env, expect=expect)


def assay_json(*arguments: Argument, env: Environment = None, expect: int | None = 0) -> Any:
    """What a command gives under `--json -`."""
    result = assay(*arguments, "--json", "-", env=env, expect=expect)
    assert result.stdout, f"exit code {result.returncode} and no JSON\n{result.stderr}"
    return json.loads(result.stdout, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def run_python(script: str, *arguments: Argument, env: Environment = None) -> str:
    """In a new process, as for OpenCL: one keeps its library for good, and can no longer use it after a fork."""
    environment = {**SANITIZER, "PYTHONPATH": str(REPOSITORY / "python"), **(env or {})}
    return execute(sys.executable, "-c", textwrap.dedent(script), *arguments, env=environment).stdout


def stage(folder: Path, model: Model, inputs: Inputs = ()) -> list[Argument]:
    """Saves what is not yet a file, and returns the arguments that name the model and its inputs."""
    if isinstance(model, onnx.ModelProto):
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        model = folder / "model.onnx"
    arguments: list[Argument] = [model]
    named = inputs.items() if isinstance(inputs, Mapping) else ((None, array) for array in inputs)
    for index, (name, array) in enumerate(named):
        path = folder / f"input_{index}.npy"
        np.save(path, array)
        arguments += ["-i", path if name is None else f"{name}={path}"]
    return arguments


def load_numbered(folder: Path, stem: str) -> list[np.ndarray]:
    """The arrays STEM_0.npy, STEM_1.npy ... of a folder."""
    return [np.load(folder / f"{stem}_{index}.npy") for index in range(len(list(folder.glob(f"{stem}_*.npy"))))]


def run_model(
    model: Model, inputs: Inputs, *flags: Argument, backend: str = "cpu", env: Environment = None
) -> list[np.ndarray]:
    """The model's outputs. Inputs go by name or in the graph's order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        assay("run", *stage(folder, model, inputs), "--backend", backend, "-o", folder, *flags, env=env)
        return load_numbered(folder, "output")


def verify_model(model: Model, inputs: Inputs, *flags: Argument, env: Environment = None) -> Any:
    """The JSON of `assay verify`, whatever its verdict, which must match the exit code."""
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "report.json"
        result = assay("verify", *stage(Path(name), model, inputs), "--json", path, *flags, env=env, expect=None)
        assert result.returncode in (0, 1), f"exit code {result.returncode}\n{result.stderr}"
        report = json.loads(path.read_text(encoding="utf-8"))
    assert report["verdict"] == ("pass", "fail")[result.returncode]
    return report


def refusal(model: Model, inputs: Inputs, *flags: Argument) -> str:
    """The message with which `assay run` exits 2."""
    with tempfile.TemporaryDirectory() as name:
        return assay("run", *stage(Path(name), model, inputs), *flags, expect=2).stderr


def assert_agrees(actual: np.ndarray, expected: np.ndarray, tolerance: float = 1e-3) -> None:
    """The same shape and type, integers exactly, floats within tolerance * (|expected| + the RMS of expected)."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    wide = expected.astype(np.float64)
    finite = wide[np.isfinite(wide)]
    rms = float(np.sqrt(np.mean(finite**2))) if finite.size else 0.0
    np.testing.assert_allclose(actual.astype(np.float64), wide, rtol=tolerance, atol=tolerance * rms)


def assert_all_agree(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], tolerance: float = 1e-3) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        assert_agrees(ours, theirs, tolerance)


def give_up(reason: str) -> NoReturn:
    """A developer may lack a tool or a model; continuous integration may not."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_tools(group: str, *tools: str) -> None:
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        give_up(f"there is no {missing[0]}: `scripts/install-packages.sh {group}` installs it")


def find_pretrained(file: Path) -> Path:
    if not file.exists():
        give_up(f"{file} is missing: `make models int8` exports it")
    return file
