"""The table of engines. Each is a module here with a class `Runner`, imported only in the process that runs it."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32 | np.int8]

OURS = "assay"
ENGINES = {OURS: "Assay", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "litert": "LiteRT"}


class Engine(Protocol):
    """A model loaded into a runtime, with its input in place."""

    version: str

    @property
    def run(self) -> Callable[[], object]:
        """One inference: the only call that is timed."""

    def output(self) -> Array:
        """The result of the last run."""


def load(engine: str, model: Path, data: Array, threads: int) -> Engine:
    runner: Callable[[Path, Array, int], Engine] = importlib.import_module(f"{__name__}.{engine}").Runner
    return runner(model, data, threads)
