"""Each way of installing gives a package and a command that run, verify and compile a model, far from the checkout."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx.reference
import pytest

from support import REPOSITORY, Argument, assert_agrees, execute

pytestmark = pytest.mark.installs

USE_OF_THE_PACKAGE = """
import importlib.metadata, importlib.resources, sys
import numpy as np
import assay

assert assay.__file__.startswith(sys.prefix)
assert assay.__version__ == importlib.metadata.version("assay")
assert (importlib.resources.files("assay") / "py.typed").is_file()
feeds = {"image": np.load("input_0.npy")}
np.save("from_python.npy", assay.Session("model.onnx").run(None, feeds)[0])
assert assay.verify("model.onnx", feeds).passed
assert assay.verify("model.onnx", against=".").passed
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """The working tree as a repository of its own. With ccache, all the builds of it compile each file once."""
    folder = tmp_path_factory.mktemp("source")
    listed = execute("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).stdout
    for name in listed.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    execute("git", "init", cwd=folder)
    execute("git", "add", ".", cwd=folder)
    execute("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Copy", cwd=folder)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("ASSAY_BUILD_DIR", "ASSAY_PYTHON", "PYTHONPATH"):
            patch.delenv(name, raising=False)
        patch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
        if shutil.which("ccache"):
            patch.setenv("CMAKE_C_COMPILER_LAUNCHER", "ccache")
            patch.setenv("CC", os.environ.get("CC", "cc"))  # ccache goes by the name, and pip's builds would say gcc
            patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("pip")))
            patch.setenv("CCACHE_BASEDIR", str(tmp_path_factory.getbasetemp()))
            patch.setenv("SKBUILD_BUILD_DIR", "build-wheel")  # the same relative paths in every copy
        yield folder


@pytest.fixture
def case(tmp_path: Path) -> Path:
    """A model, an input, and the output that ONNX's reference evaluator gives."""
    shutil.copy(REPOSITORY / "examples" / "digits" / "digits.onnx", tmp_path / "model.onnx")
    image = np.random.default_rng(0).random((1, 1, 28, 28), dtype=np.float32)
    (expected,) = onnx.reference.ReferenceEvaluator(str(tmp_path / "model.onnx")).run(None, {"image": image})
    np.save(tmp_path / "input_0.npy", image)
    np.save(tmp_path / "output_0.npy", expected)
    return tmp_path


def check_command(command: Path, case: Path) -> None:
    execute(command, "run", "model.onnx", "-i", "input_0.npy", "-o", "result", cwd=case)
    assert_agrees(np.load(case / "result" / "output_0.npy"), np.load(case / "output_0.npy"))
    assert "PASS" in execute(command, "verify", "model.onnx", "-i", "input_0.npy", cwd=case).stdout
    execute(command, "compile", "model.onnx", "-o", "model.so", cwd=case)
    execute(command, "run", "model.so", "-i", "input_0.npy", "-o", "compiled", cwd=case)
    assert_agrees(np.load(case / "compiled" / "output_0.npy"), np.load(case / "output_0.npy"))


def check_pip_install(requirement: Argument, case: Path, cwd: Path) -> None:
    execute(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=case)
    python, command = case / "venv" / "bin" / "python", case / "venv" / "bin" / "assay"
    execute(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, cwd=cwd)
    shutil.rmtree(cwd / "build-wheel", ignore_errors=True)  # nothing may lean on it
    execute(python, "-c", USE_OF_THE_PACKAGE, cwd=case)
    assert_agrees(np.load(case / "from_python.npy"), np.load(case / "output_0.npy"))
    check_command(command, case)
    # The runner starts, and looks for its runtime in this very environment.
    refused = execute(command, "verify", "model.onnx", "--against", "onnxruntime", cwd=case, expect=2)
    assert str(python) in refused.stderr


def test_from_the_source_folder(source: Path, case: Path) -> None:
    check_pip_install(".", case, cwd=source)


def test_from_a_wheel_built_from_an_sdist(source: Path, case: Path) -> None:
    execute(sys.executable, "-m", "build", "--outdir", "dist", source, cwd=case)
    (wheel,) = (case / "dist").glob("assay-*-py3-none-*.whl")
    check_pip_install(wheel, case, cwd=case)


def test_from_a_git_url(source: Path, case: Path) -> None:
    check_pip_install(f"git+{source.as_uri()}", case, cwd=case)


def test_cmake_install(source: Path, case: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    prefix = case / "prefix"
    options = shlex.split(os.environ.get("CMAKE_ARGS", ""))  # as pip's builds take them
    execute("cmake", "-B", "build", "-DCMAKE_INSTALL_LIBDIR=lib", *options, cwd=source)
    execute("cmake", "--build", "build", "--target", "installable", cwd=source)
    execute("cmake", "--install", "build", "--prefix", prefix, cwd=source)
    shutil.rmtree(source / "build")
    check_command(prefix / "bin" / "assay", case)
    monkeypatch.setenv("ASSAY_PYTHON", sys.executable)
    execute(prefix / "bin" / "assay", "verify", "model.onnx", "--against", "onnxruntime", cwd=case)
