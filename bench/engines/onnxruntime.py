"""ONNX Runtime's CPU provider, with all its graph optimisations and spinning threads."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.engines import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; the uploader would share the cores with the timed runs

import onnxruntime

# What the exported models call their open dimensions. Told their sizes, the optimiser folds the arithmetic on shapes.
OPEN_DIMENSIONS = {"batch": 0, "batch_size": 0, "sequence_length": 1}
ERRORS_ONLY = 3

Settings = tuple[tuple[str, str], ...]


def open_session(
    model: Path, threads: int, sizes: dict[str, int], settings: Settings = ()
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = threads
    options.log_severity_level = ERRORS_ONLY
    for key, value in (("session.intra_op.allow_spinning", "1"), *settings):
        options.add_session_config_entry(key, value)
    for name, size in sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Runner:
    settings: Settings = ()
    version: str = onnxruntime.__version__

    def __init__(self, model: Path, inputs: Sequence[Array], threads: int) -> None:
        sizes = {name: inputs[0].shape[axis] for name, axis in OPEN_DIMENSIONS.items()}
        session = open_session(model, threads, sizes, self.settings)
        self._session, self._inputs, self._binding = session, inputs, session.io_binding()
        for value, array in zip(session.get_inputs(), inputs, strict=True):
            self._binding.bind_cpu_input(value.name, array)
        for value in session.get_outputs():
            self._binding.bind_output(value.name)
        native = session._sess.run_with_iobinding
        self.run: Callable[[], object] = functools.partial(native, self._binding._iobinding, None)
        self.run()

    def outputs(self) -> list[Array]:
        return list(self._binding.copy_outputs_to_cpu())


class Decoder:
    """`run` borrows its inputs and hands over its outputs, so the cache is not copied on its way round."""

    version: str = onnxruntime.__version__

    def __init__(self, model: Path, threads: int) -> None:
        self._session = open_session(model, threads, {"batch": 1})
        self._names = [value.name for value in self._session.get_inputs()]

    def step(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))
