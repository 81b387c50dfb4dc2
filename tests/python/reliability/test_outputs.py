"""A full disk or a kill leaves no half-written output, and never harms the file that was there."""

import ctypes
import json
import os
import re
import resource
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from cli_models import make_model
from faulty_system import FaultySystem, calls_of, run_in
from support import PROGRAM
from training_data import FLOATS, LABELS, classifier

# Each writes in out/ alone.
COMMANDS = {
    "run": "run model.onnx -o out",
    "json": "inspect model.onnx --json out/report.json",
    "html": "verify model.onnx --html out/report.html",
    "convert": "convert model.onnx out/model.tflite",
    "library": "compile model.onnx -o out/model.a",
    "folder": "compile double.onnx -o out/code",
    "quantize": "quantize model.onnx --data x.npy -o out/int8.onnx --threads 1",
    "train": "train model.onnx --data x.npy --labels y.npy -o out/trained.onnx --steps 2 --threads 1 "
    "--checkpoint-every 1e-9",
    "reduce": "verify double.onnx --against triple.onnx --reduce out --threads 1",
    "probe": "probe --ops transpose --cases 1 --against exec:./crash -o out",
    "eval-tester": "eval-tester out/double.onnx 1 input out/output",
}
TOOLS = {"CC": "./cc", "AR": "./ar", "ASSAY_NO_CACHE": "1"}
SCRIPTS = {"cc": 'for last; do :; done; echo object >"$last"', "ar": 'echo archive >"$2"', "crash": "kill -KILL $PPID"}
DRAFT, STAGED = r".*\.\d+-\d+\.tmp", r"(.*/)?\.assay-\w{6}/.*"
PR_SET_SECUREBITS, SECBIT_NOROOT = 28, 1
Files = dict[str, bytes]


def scaling(factor: float) -> bytes:
    node, vector = helper.make_node("Mul", ["x", "factor"], ["y"], "scale"), (np.float32, [4])
    return make_model([node], {"x": vector}, {"y": vector}, factor=np.full(4, factor, np.float32)).SerializeToString()


@pytest.fixture(scope="module")
def system(tmp_path_factory: pytest.TempPathFactory) -> FaultySystem:
    return FaultySystem.build(tmp_path_factory.mktemp("system"))


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    for name, content in {"model.onnx": classifier(), "double.onnx": scaling(2), "triple.onnx": scaling(3)}.items():
        (tmp_path / name).write_bytes(content)
    for name, script in SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    np.save(tmp_path / "x.npy", FLOATS)
    np.save(tmp_path / "y.npy", LABELS)
    np.ones(4, np.float32).tofile(tmp_path / "input0")
    for name, value in {**TOOLS, "TMPDIR": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    lay_out(tmp_path, {})
    return tmp_path


def lay_out(folder: Path, files: Files) -> None:
    shutil.rmtree(folder / "out", ignore_errors=True)
    for name, content in {**files, "double.onnx": scaling(2)}.items():
        (folder / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "out" / name).write_bytes(content)


def outputs(folder: Path) -> Files:
    paths = (path for path in (folder / "out").rglob("*") if path.is_file() and path.name != "double.onnx")
    return {str(path.relative_to(folder / "out")): path.read_bytes() for path in paths}


def aged(files: Files) -> Files:
    """Other contents, which Assay still takes for its own. A reduced case never takes another's place."""
    return {name: content + b"old" for name, content in files.items() if not name.startswith("fault_")}


def moments(calls: list[str]) -> list[int]:
    """Each call's number, but for those in the middle of a row of writes."""
    return [i + 1 for i in range(len(calls)) if calls[max(i - 1, 0) : i + 2] != ["write"] * 3]


def assert_unharmed(folder: Path, old: Files, new: Files, *, litter: str = "") -> None:
    """Each file is the old one or the new, and any other matches `litter`."""
    found = outputs(folder)
    assert old.keys() <= found.keys()
    for name, content in found.items():
        if name.endswith(".checkpoint"):
            line = COMMANDS["train"].replace("out/", "resumed/") + f" --resume out/{name}"
            assert run_in(folder, line).returncode == 0
        elif name.endswith("/.assay-unfinished"):
            make = subprocess.run(["make", "-n", "-C", folder / "out/code"], capture_output=True, check=False)
            assert b"compile again" in make.stderr
        elif name in new:
            assert content in (old.get(name), new[name]), name
        else:
            assert re.fullmatch(litter, name)
    is_mixed = len({found[name] == old[name] for name in old if name.startswith("code/")}) > 1
    assert not is_mixed or "code/.assay-unfinished" in found


@pytest.mark.parametrize("replaces", [False, True], ids=["new", "replacing"])
@pytest.mark.parametrize("command", COMMANDS)
def test_at_each_write(system: FaultySystem, folder: Path, command: str, replaces: bool) -> None:
    line = COMMANDS[command]
    usual = run_in(folder, line)
    new = outputs(folder)
    assert usual.returncode == (command in ("reduce", "probe")), usual.stderr
    assert new
    old = aged(new) if replaces else {}
    lay_out(folder, old)
    calls = calls_of(system.run(folder, line, "kill"))
    assert outputs(folder) == new
    assert calls.count("fsync") >= len(new)
    assert not re.search("write (link|rename)", " ".join(calls)), "a file was published before it was synced"
    for moment in moments(calls):
        lay_out(folder, old)
        result = system.run(folder, line, "full", moment)
        assert result.returncode == 3, result.stderr
        assert b"No space left" in result.stderr
        assert_unharmed(folder, old, new)

        lay_out(folder, old)
        assert system.run(folder, line, "kill", moment).returncode == -signal.SIGKILL
        assert_unharmed(folder, old, new, litter=f"{STAGED}|{DRAFT}" if calls[moment - 1] == "rename" else STAGED)


def test_where_files_must_have_names(system: FaultySystem, folder: Path) -> None:
    calls = calls_of(system.run(folder, COMMANDS["run"], "kill", NO_TMPFILE="1"))
    assert calls[-3:] == ["fsync", "rename", "fsync"]  # the last is of the folder
    new = outputs(folder)
    for moment in moments(calls[:-1]):
        for fault, litter in (("full", ""), ("kill", DRAFT)):
            lay_out(folder, aged(new))
            assert system.run(folder, COMMANDS["run"], fault, moment, NO_TMPFILE="1").returncode != 0
            assert_unharmed(folder, aged(new), {"output_0.npy": b"never"}, litter=litter)


def limit_file_size() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_limit_on_the_size_of_files(folder: Path, command: str) -> None:
    """Unlike the preloaded faults, this meets every way of writing."""
    run_in(folder, COMMANDS[command])
    old = aged(outputs(folder))
    lay_out(folder, old)
    result = run_in(folder, COMMANDS[command], preexec_fn=limit_file_size)
    assert (result.returncode, outputs(folder)) == (3, old), result.stderr
    assert b"File too large" in result.stderr


def test_the_example_spares_its_old_output(folder: Path) -> None:
    run_in(folder, "convert double.onnx double.circle")
    (folder / "output").write_bytes(b"old")
    words = [PROGRAM.parent / "examples" / "nnfw_run", "double.circle", "input0", "output"]
    result = subprocess.run(words, cwd=folder, preexec_fn=limit_file_size, restore_signals=False, check=False)
    assert (result.returncode, (folder / "output").read_bytes()) == (1, b"old")
    assert not list(folder.glob("output?*"))


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "reduce"])
def test_links_and_permissions_stay(folder: Path, command: str) -> None:
    run_in(folder, COMMANDS[command])
    new = outputs(folder)
    lay_out(folder, aged(new))
    targets = {name: folder / f"target_{index}" for index, name in enumerate(new)}
    for name, target in targets.items():
        (folder / "out" / name).rename(target)
        (folder / "out" / name).symlink_to(os.path.relpath(target, (folder / "out" / name).parent))
        target.chmod(0o640)
    run_in(folder, COMMANDS[command])
    for name, target in targets.items():
        assert (folder / "out" / name).is_symlink()
        assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (new[name], 0o640)


def test_odd_destinations(folder: Path) -> None:
    (folder / "dangling.onnx").symlink_to("out/made.onnx")
    (folder / "loop.onnx").symlink_to("loop.onnx")
    (folder / "full.onnx").symlink_to("/dev/full")
    longest = "n" * 250 + ".onnx"
    codes = {"dangling.onnx": 0, "loop.onnx": 2, "full.onnx": 3, f"out/{longest}": 0, f"n{longest}": 2, "no/x.onnx": 2}
    for _ in ("making", "replacing"):
        assert {path: run_in(folder, f"convert model.onnx {path}", umask=0o027).returncode for path in codes} == codes
    assert outputs(folder).keys() == {"made.onnx", longest}
    assert stat.S_IMODE((folder / "out/made.onnx").stat().st_mode) == 0o640


def lose_privileges() -> None:
    """Root stays root, and so can reach the program, but is held to permissions like any owner."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(PR_SET_SECUREBITS, SECBIT_NOROOT, 0, 0, 0) == 0


def test_owners_and_protection(folder: Path) -> None:
    path = folder / "kept.onnx"
    path.write_bytes(b"old")
    path.chmod(0o444)
    refused = run_in(folder, "convert model.onnx kept.onnx", preexec_fn=lose_privileges)
    assert (refused.returncode, path.read_bytes()) == (2, b"old")
    assert b"Permission denied" in refused.stderr
    if os.geteuid() == 0:
        os.chown(path, 12, 34)
        assert run_in(folder, "convert model.onnx kept.onnx").returncode == 0
        assert (path.stat().st_uid, path.stat().st_gid) == (12, 34)


def test_a_folder_that_cannot_be_read_is_written(folder: Path) -> None:
    (folder / "out").chmod(0o300)
    result = run_in(folder, "convert model.onnx out/new.onnx", preexec_fn=lose_privileges)
    (folder / "out").chmod(0o700)
    assert (result.returncode, list(outputs(folder))) == (0, ["new.onnx"])


def test_a_pipe_is_written_into(folder: Path) -> None:
    run_in(folder, "convert model.onnx plain.onnx")
    os.mkfifo(folder / "pipe.onnx")
    with os.fdopen(os.open(folder / "pipe.onnx", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert run_in(folder, "convert model.onnx pipe.onnx").returncode == 0
        assert reader.read() == (folder / "plain.onnx").read_bytes()


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_standard_output_keeps_its_order(folder: Path, mode: str) -> None:
    line = "inspect model.onnx --json /dev/stdout"
    piped = run_in(folder, line).stdout
    assert json.loads(piped.removeprefix(run_in(folder, "inspect model.onnx").stdout))["inputs"][0]["name"] == "x"
    with (folder / "log").open(mode, buffering=0) as log:
        log.write(b"before")
        run_in(folder, line, stdout=log)
        log.write(b"after")
    assert (folder / "log").read_bytes() == b"before" + piped + b"after"


def test_an_output_may_be_the_input(folder: Path) -> None:
    run_in(folder, "convert model.onnx other.onnx --optimize")
    assert run_in(folder, "convert model.onnx model.onnx --optimize").returncode == 0
    assert onnx.load(folder / "model.onnx") == onnx.load(folder / "other.onnx")
    np.save(folder / "out/output_0.npy", np.ones(4, np.float32))
    assert run_in(folder, "run double.onnx -i out/output_0.npy -o out").returncode == 0
    assert np.load(folder / "out/output_0.npy").tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize("line", ["--version", "help", "inspect model.onnx --json -", COMMANDS["run"]])
def test_a_standard_output_that_takes_nothing(folder: Path, line: str) -> None:
    run_in(folder, line)
    usual = outputs(folder)
    with Path("/dev/full").open("wb") as full:
        for result in (run_in(folder, line, stdout=full), run_in(folder, line, preexec_fn=lambda: os.close(1))):
            assert (result.returncode, outputs(folder)) == (3, usual)
            assert b"standard output" in result.stderr
    reader, writer = os.pipe()
    os.close(reader)
    assert run_in(folder, line, stdout=writer).returncode == -signal.SIGPIPE
    os.close(writer)
