"""OpenVINO's CPU plug-in, set for latency and held to float32: left alone, it uses bfloat16 where it can."""

import sys
from pathlib import Path

import numpy as np

from bench.engines import Array

# Importing OpenVINO sends a usage event, unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402


class Runner:
    def __init__(self, model: Path, data: Array, threads: int) -> None:
        self._request = compile_for(model, threads).create_infer_request()
        self._data = data
        self._request.set_input_tensor(openvino.Tensor(self._data, shared_memory=True))
        self.version: str = openvino.get_version().split("-")[0]

    def run(self) -> None:
        self._request.infer(share_outputs=True)

    def output(self) -> Array:
        return np.array(self._request.get_output_tensor().data)


def compile_for(model: Path, threads: int) -> openvino.CompiledModel:
    # OpenVINO silently caps the threads at the physical cores, unless it is allowed their siblings too.
    for siblings in (False, True):
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": siblings,
        }
        compiled = openvino.Core().compile_model(model, "CPU", settings)
        if compiled.get_property("INFERENCE_NUM_THREADS") == threads:
            return compiled
    raise RuntimeError(f"OpenVINO will not use {threads} threads on this machine")
