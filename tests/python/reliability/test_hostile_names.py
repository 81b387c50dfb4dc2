"""Names and paths are text: they command neither a terminal nor a shell, and are never taken for flags."""

import json
import os
import re
import shlex
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import assay as library
from cli_models import make_model
from support import PROGRAM

CONTROLS = "\x1b[2J\x07\r\b\x7f\x9b\u202e\u2066\u200f\u2028"
# The line after the break would pass for one of ours; "@@" becomes bytes that are not UTF-8.
NAME = f'é{CONTROLS}@@"\\*/$(touch pwned)\nFORGED'
FOLDERS = ["mes modèles (1)", "-o", "$(touch pwned);`touch pwned`'\"*", f"@{CONTROLS}\udcff"]


def hostile_model(op_type: str = "Relu") -> bytes:
    x, w, inner, y = (f"{role}{NAME}" for role in ("x", "w", "inner", "y"))
    nodes = [helper.make_node("MatMul", [x, w], [inner], NAME), helper.make_node(op_type, [inner], [y], f"2{NAME}")]
    weights = {w: np.linspace(-1, 2, 12, dtype=np.float32).reshape(4, 3)}
    model = make_model(nodes, {x: (np.float32, [NAME, 4])}, {y: (np.float32, [NAME, 3])}, **weights)
    model.producer_name = model.graph.name = NAME
    return model.SerializeToString().replace(b"@@", b"\xff\xc2")


def assert_inert(printed: bytes) -> None:
    text = printed.decode()
    assert {letter for letter in text if unicodedata.category(letter) in ("Cc", "Cf", "Zl", "Zp")} <= {"\n"}
    assert not re.search("^FORGED", text, re.MULTILINE)


def run(folder: Path, *arguments: str, expect: int = 0) -> bytes:
    environment = {**os.environ, "TMPDIR": str((folder / arguments[1]).parent)}
    result = subprocess.run([PROGRAM, *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    assert result.returncode == expect, (arguments, result.stderr)
    assert_inert(result.stdout + result.stderr)
    assert not list(folder.rglob("pwned"))
    return result.stdout + result.stderr


def furnish(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(hostile_model())
    (folder / "unknown.onnx").write_bytes(hostile_model(NAME))
    np.save(folder / "x.npy", np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4))
    np.save(folder / "y.npy", np.array([0, 1, 2, 0]))
    (folder / "labels.txt").write_bytes(f"{CONTROLS}\n".replace("\r", "").encode() * 2 + b"\xff\n")
    (folder / "runner.py").write_text(
        "import shutil, sys\n"
        "open(sys.argv[1]).close()\n"
        f"open(sys.argv[3] + '/runtime.txt', 'w', encoding='utf-8').write({CONTROLS!r})\n"
        f"sys.stderr.buffer.write({CONTROLS!r}.encode() + b'\\xff')\n"
        "shutil.copy(sys.argv[2] + '/input_0.npy', sys.argv[3] + '/output_0.npy')\n"
    )


@pytest.mark.parametrize("name", FOLDERS, ids=["accents", "dash", "shell", "controls"])
def test_every_command(tmp_path: Path, name: str) -> None:
    furnish(tmp_path / name)
    model, x, y = f"./{name}/model.onnx", f"{name}/x.npy", f"{name}/y.npy"
    for command, *flags in [
        ("run", "-i", x, "--labels", f"{name}/labels.txt", "-o", f"{name}/out"),
        ("verify", "-i", x, "--html", f"{name}/page.html"),
        ("verify", "-i", x, "--against", f"{name}/out"),
        ("bench", "--runs", "1", "--threads", "1", "--profile"),
        ("inspect", "--graph", "--plan"),
        ("convert", f"./{name}/model.tflite"),
        ("verify", "-i", x, "--against", f"{name}/model.onnx"),
        ("compile", "-o", f"{name}/model.so", "--shape", "4x4"),
        ("train", "--data", x, "--labels", y, "--batch", "2", "--epochs", "1", "-o", f"{name}/trained.onnx"),
        ("quantize", "--data", x, "-o", f"{name}/int8.onnx"),
    ]:
        run(tmp_path, command, model, *flags, "--json", f"{name}/report.json")
        assert_inert((tmp_path / name / "report.json").read_bytes())
        assert json.loads((tmp_path / name / "report.json").read_bytes())["version"]
    run(tmp_path, "run", f"./{name}/model.so", "-i", x)
    runner = shlex.join([sys.executable, f"./{name}/runner.py"])
    run(tmp_path, "verify", model, "-i", x, "--against", f"exec:{runner}", expect=1)
    assert_inert((tmp_path / name / "model.h").read_bytes())
    assert CONTROLS[:4].encode() not in (tmp_path / name / "page.html").read_bytes()


def test_errors_and_a_runners_words(tmp_path: Path) -> None:
    furnish(tmp_path)
    runner = f"exec:{shlex.quote(sys.executable)} runner.py"
    for arguments, code in [
        (("run", "unknown.onnx"), 2),
        (("inspect", "unknown.onnx"), None),
        (("run", "model.onnx", "-i", "y.npy"), 2),
        (("run", "model.onnx", "-i", "z=x.npy"), 2),
        (("run", "model.onnx", "--shape", "1x5"), 2),
        (("run", "model.onnx", "--labels", "runner.py"), 2),
        (("run", f"{NAME}.onnx".replace("/", "")), 2),
        (("verify", "model.onnx", "--against", runner), None),
        (("verify", "model.onnx", "--against", f"{runner} model.onnx"), 2),
    ]:
        result = subprocess.run([PROGRAM, *arguments], cwd=tmp_path, capture_output=True, check=False)
        assert result.returncode in ((code,) if code else (0, 1, 2)), (arguments, result.stderr)
        assert b"?[2J" in result.stdout + result.stderr, arguments
        assert_inert(result.stdout + result.stderr)


def test_the_probe_the_stand_ins_and_a_named_runner(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    name = FOLDERS[-1]
    furnish(tmp_path / name)
    model, data = f"./{name}/model.onnx", f"./{name}/input"
    (tmp_path / f"{data}0").write_bytes(bytes(8))
    python = tmp_path / name / "python"
    python.write_text(f'#!/bin/sh\nshift\nexec {shlex.quote(sys.executable)} -S "${{0%/*}}/runner.py" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("ASSAY_PYTHON", str(python))
    for arguments, code in [
        (("eval-tester", model, "1", data, data), 2),
        (("eval-tester", f"./{name}/unknown.onnx", "1", data, data), 2),
        (("tflite-loader", model), 1),
        (("tflite-loader", model, "--data", f"{data}0"), 2),
        (("verify", model, "--against", "openvino"), 1),
        (("probe", "--ops", CONTROLS), 2),
    ]:
        assert b"?[2J" in run(tmp_path, *arguments, expect=code)


def test_the_librarys_messages() -> None:
    with pytest.raises(library.UnsupportedError, match=r"é\?\[2J") as refusal:
        library.Session(hostile_model(NAME))
    assert_inert(str(refusal.value).encode())


def test_dot_keeps_names_within_their_quotes(tmp_path: Path) -> None:
    furnish(tmp_path)
    dot = run(tmp_path, "inspect", "model.onnx", "--dot").decode()
    assert "pwned" in dot
    assert "pwned" not in re.sub(r'"(\\.|[^"\\\n])*"', "", dot)


@pytest.mark.parametrize("name", FOLDERS[:3], ids=["accents", "dash", "shell"])
def test_a_printed_command_can_be_pasted(tmp_path: Path, name: str) -> None:
    (tmp_path / name).mkdir()
    vector = (np.float32, [4])
    for op_type in ("Relu", "Abs"):
        model = make_model([helper.make_node(op_type, ["x"], ["y"], "node")], {"x": vector}, {"y": vector})
        onnx.save(model, tmp_path / name / f"{op_type}.onnx")
    flags = "--against", f"{name}/Abs.onnx", "--reduce", f"{name}/cases", "--json", "-"
    (fault,) = json.loads(run(tmp_path, "verify", f"./{name}/Relu.onnx", *flags, expect=1))["faults"]
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    pasted = subprocess.run(["sh", "-c", fault["reduced"]["command"]], cwd=tmp_path, env=environment, check=False)
    assert pasted.returncode == 1
    assert not list(tmp_path.rglob("pwned"))
