"""ONNX Runtime's CPU provider, with all its graph optimisations and spinning threads."""

import os
from pathlib import Path

from bench.engines import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; the uploader would share the cores with the timed runs

import onnxruntime


class Runner:
    def __init__(self, model: Path, data: Array, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "1")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._data = data
        self._binding = self._session.io_binding()
        self._binding.bind_cpu_input(self._session.get_inputs()[0].name, self._data)
        self._binding.bind_output(self._session.get_outputs()[0].name)
        self.version: str = onnxruntime.__version__

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def output(self) -> Array:
        result: Array = self._binding.copy_outputs_to_cpu()[0]
        return result
