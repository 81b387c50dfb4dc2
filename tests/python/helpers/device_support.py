"""Finding a real OpenCL device, and building a fake one."""

import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from cli_models import make_model
from support import Argument, assay_json, give_up

OPENCL = ("--backend", "opencl")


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
    default = next((device for device in found["devices"] if device["is_default"]), None)
    return default or give_up(found["missing"] or "no OpenCL device can be used")


def small_model(*, with_host_step: bool = False) -> onnx.ModelProto:
    """y = tanh(x + w), for x of 8 matrices; or the determinants of that, for which no device has a kernel."""
    nodes = [helper.make_node("Add", ["x", "w"], ["sum"], "add"), helper.make_node("Tanh", ["sum"], ["y"], "tanh")]
    outputs = {"y": (np.float32, [8, 8, 8])}
    if with_host_step:
        nodes.append(helper.make_node("Det", ["y"], ["z"], "det"))
        outputs = {"z": (np.float32, [8])}
    return make_model(nodes, {"x": (np.float32, [8, 8, 8])}, outputs, w=np.eye(8, dtype=np.float32))
