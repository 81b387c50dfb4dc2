"""What is known apart from the contest: the processor and its peak, the library's size, a model's arithmetic."""

import json
import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from assay._library import LIBRARY, PROGRAM
from assay._model import Model as OpenModel
from bench import ROOT
from bench.models import Model

PEAK_READINGS = 5


def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", cpuinfo, re.MULTILINE))
    processor = fields.get("model name", "unnamed processor")
    if "cpu family" in fields:  # a virtual machine's model name often leaves out the generation
        processor += f" (family {fields['cpu family']}, model {fields['model']})"
    return f"{processor}, {len(os.sched_getaffinity(0))} logical cores, {platform.system()} {platform.machine()}"


def ask_assay(*arguments: str | Path) -> Any:
    return json.loads(subprocess.run([PROGRAM, *arguments, "--json", "-"], capture_output=True, check=True).stdout)


def core_gflops() -> float:
    """The profiler measures it whatever the model. A disturbance can only lower it, so the highest reading counts."""
    flags = ("--profile", "--threads", "1", "--runs", "1", "--warmup", "1")
    digits = ROOT / "examples" / "digits" / "digits.onnx"
    return max(float(ask_assay("bench", digits, *flags)["peak_gflops"]) for _ in range(PEAK_READINGS))


def library_megabytes() -> float:
    with tempfile.TemporaryDirectory() as folder:
        stripped = Path(folder, "stripped.so")
        subprocess.run(["strip", "-o", stripped, LIBRARY], check=True)
        return stripped.stat().st_size / 1e6


def flops(model: Model, folder: Path) -> float | None:
    """None where the float32 peak is no yardstick: for integers, and for decoding, which waits for memory."""
    if model.is_int8 or model.tokens:
        return None
    file = model.file(folder)
    names = [value.name for value in OpenModel(str(file)).inputs]
    shapes = ("x".join(map(str, np.load(data).shape)) for data in model.input_files(folder))
    flags = (part for name, shape in zip(names, shapes, strict=True) for part in ("--shape", f"{name}={shape}"))
    return float(ask_assay("inspect", file, *flags)["flops"])
