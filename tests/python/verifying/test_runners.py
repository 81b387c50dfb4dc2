"""`assay verify` against other runtimes, and against runners that go wrong in every way."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import tflite_models as tflite
from support import PROGRAM, REPOSITORY, assay, assay_json, stage

DIGITS = REPOSITORY / "examples" / "digits" / "digits.onnx"


@pytest.fixture(autouse=True)
def scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """Where the program makes its temporary folders, none of which may be left."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.glob("assay-*"))


def shell_runner(folder: Path, body: str) -> str:
    script = folder / "my runner.sh"
    script.write_text(body)
    return f"exec:sh '{script}'"


@pytest.fixture
def quartering(tmp_path: Path) -> list:
    """Every int8 times 1/4 by FULLY_CONNECTED, on which the rules of rounding differ."""
    x, y = (tflite.Tensor((256, 1), np.int8, scale=1) for _ in range(2))
    weights = tflite.constant([[1]], np.int8, scale=0.25)
    node = tflite.Operator("FULLY_CONNECTED", [x, weights, None], [y], tflite.options("FullyConnectedOptions"), 6)
    return stage(tmp_path, tflite.save(tmp_path, node), [np.arange(-128, 128).astype(np.int8)[:, None]])


def test_the_rounding_follows_litert(quartering: list) -> None:
    result = assay("verify", *quartering, "--against", "litert")
    assert "Rounding: litert, as in LiteRT 2." in result.stdout
    assert "PASS" in result.stdout


def test_a_given_rounding_is_kept(quartering: list) -> None:
    report = assay_json("verify", *quartering, "--against", "litert", "--rounding", "double", expect=1)
    assert (report["verdict"], report["rounding"]) == ("fail", "double")


@pytest.mark.parametrize("name", ["mlperf-kws-int8", "hello-world-float", "while-dynamic"])
def test_published_models_agree_with_litert(corpus: Path, name: str) -> None:
    folder = corpus / "tflite" / name
    assay("verify", folder / "model.tflite", "-i", folder / "input_0.npy", "--against", "litert")


def test_onnx_runtime_agrees() -> None:
    report = assay_json("verify", DIGITS, "--against", "onnxruntime")
    assert report["runtime"].startswith("ONNX Runtime")
    assert "rounding" not in report


def test_litert_says_what_it_cannot_read() -> None:
    assert "LiteRT reads .tflite files" in assay("verify", DIGITS, "--against", "litert", expect=2).stderr


def test_a_python_without_the_packages_is_named(tmp_path: Path) -> None:
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    result = assay("verify", DIGITS, "--against", "onnxruntime", env={"ASSAY_PYTHON": str(python)}, expect=2)
    assert "set ASSAY_PYTHON" in result.stderr


def test_a_command_gets_its_words_then_the_model_and_the_folders(tmp_path: Path) -> None:
    image = np.random.default_rng(0).random((1, 1, 28, 28), np.float32)
    np.save(tmp_path / "zeros.npy", np.zeros((1, 10), np.float32))
    runner = shell_runner(
        tmp_path,
        f'cd "{tmp_path}"; [ -e words ] && exit 1; echo "$1|$2|$3" > words; echo chatter\n'
        'cp "$4/input_0.npy" seen.npy; cp zeros.npy "$5/output_0.npy"; echo My board > "$5/runtime.txt"',
    )
    report = assay_json("verify", *stage(tmp_path, DIGITS, [image]), "--against", f'{runner}  $HOME "a b"c', expect=1)
    assert (report["verdict"], report["runtime"]) == ("fail", "My board")
    assert (tmp_path / "words").read_text() == f"$HOME|a bc|{DIGITS}\n"
    np.testing.assert_array_equal(np.load(tmp_path / "seen.npy"), image)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo no board >&2; exit 7", "exited with code 7; it said:\nno board"),
        ("kill -KILL $$", "was ended by signal 9"),
        ("sleep 60", "did not finish in 1 s"),
        ("true", "wrote no output_0.npy"),
        ('echo junk > "$3/output_0.npy"', "wrote an output that cannot be read"),
        ('for n in 0 1; do cp "$2/input_0.npy" "$3/output_$n.npy"; done', "but the model has 1 output"),
        ('cp "$2/input_0.npy" "$3/output_0.npy"; echo up > "$3/rounding.txt"', 'unknown rounding, "up"'),
    ],
)
def test_a_runner_that_fails_gets_no_verdict(tmp_path: Path, body: str, cause: str) -> None:
    limit = {"ASSAY_RUNNER_TIMEOUT": "1" if "sleep" in body else "60"}
    result = assay("verify", DIGITS, "--against", shell_runner(tmp_path, body), env=limit, expect=2)
    assert cause in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("runner", "cause"),
    [("exec:./absent", "could not be started: ./absent"), ("exec: ", "needs a command"), ("exec:'a", "quote open")],
)
def test_a_command_that_cannot_start(runner: str, cause: str) -> None:
    assert cause in assay("verify", DIGITS, "--against", runner, expect=2).stderr


def test_an_interrupt_ends_the_runner_too(tmp_path: Path) -> None:
    marker = tmp_path / "pid"
    runner = shell_runner(tmp_path, f'echo $$ > "{marker}.new"; mv "{marker}.new" "{marker}"; exec sleep 60')
    with subprocess.Popen([PROGRAM, "verify", DIGITS, "--against", runner]) as program:
        while not marker.exists() and program.poll() is None:
            time.sleep(0.01)
        program.terminate()
        assert program.wait(30) == -signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(int(marker.read_text()), 0)
