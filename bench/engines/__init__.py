"""The table of engines. Each is a module here, imported only in the process that runs it.

It has a class `Runner(model, inputs, threads)`, which is an Engine, and perhaps a class `Decoder(model, threads)`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

OURS = "assay"
ENGINES = {OURS: "Assay", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "litert": "LiteRT"}


class Engine(Protocol):
    """A model loaded into a runtime, with its inputs in place, and run once. It may have a `remark` for the report."""

    version: str

    @property
    def run(self) -> Callable[[], object]:
        """One inference, with as little Python around it as the package allows: some take microseconds."""

    def outputs(self) -> list[Array]:
        """The results of the last run."""


class Decoder(Protocol):
    """A model whose inputs change shape from run to run."""

    version: str

    def step(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The outputs need only last until they have been the inputs of the next step."""
