"""Finding a real OpenCL device, and building a fake one."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnx
import pytest
from onnx import helper

from cli_models import make_model
from support import REPOSITORY, Argument, assay_json

OPENCL = ("--backend", "opencl")

# Taken before a fixture drops the preloaded sanitizer, which a child that loads the library needs too.
OWN_ENVIRONMENT = dict(os.environ)


def give_up(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def compile_c(*arguments: Argument) -> subprocess.CompletedProcess[str]:
    command = [os.environ.get("CC", "cc"), "-std=c11", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def require_headers(folder: Path) -> None:
    (folder / "empty.c").write_text("#include <CL/cl.h>\n")
    if compile_c("-fsyntax-only", folder / "empty.c").returncode:
        give_up("there is no CL/cl.h")


def build_fake(folder: Path) -> Path:
    require_headers(folder)
    result = compile_c("-shared", "-fPIC", Path(__file__).with_name("fake_opencl.c"), "-o", folder / "fake.so")
    assert result.returncode == 0, result.stderr
    return folder / "fake.so"


def default_device() -> Any:
    found = assay_json("devices")
    for device in found["devices"]:
        if device["is_default"]:
            return device
    give_up(found["missing"] or "no OpenCL device can be used")


def run_python(script: str, *arguments: Argument, env: dict[str, str] | None = None) -> str:
    """A process keeps its OpenCL library for good, and one that has any can no longer use it after a fork."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        env={**OWN_ENVIRONMENT, "PYTHONPATH": str(REPOSITORY / "python"), **(env or {})},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def small_model(*, with_host_step: bool = False) -> onnx.ModelProto:
    """y = tanh(x + w), for x of 8 matrices; or the determinants of that, for which no device has a kernel."""
    nodes = [helper.make_node("Add", ["x", "w"], ["sum"], "add"), helper.make_node("Tanh", ["sum"], ["y"], "tanh")]
    outputs = {"y": (np.float32, [8, 8, 8])}
    if with_host_step:
        nodes.append(helper.make_node("Det", ["y"], ["z"], "det"))
        outputs = {"z": (np.float32, [8])}
    return make_model(nodes, {"x": (np.float32, [8, 8, 8])}, outputs, w=np.eye(8, dtype=np.float32))
