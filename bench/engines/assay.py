"""Assay, rounding integers as LiteRT's reference kernels do."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from assay import Session, __version__, _library
from assay._lanes import Lane
from assay._model import Model
from bench.engines import Array


class Runner:
    def __init__(self, model: Path, inputs: Sequence[Array], threads: int) -> None:
        opened = Model(str(model), rounding="litert")
        self._lane = Lane(opened, "cpu", device=None, threads=threads, outputs=None, timeout=0)
        self._output_count = len(opened.outputs)
        self._borrowed = self._lane.feed(dict(zip(opened.input_names, inputs, strict=True)))
        _library.call(_library.session_run, self._lane.handle)  # raises what the bare calls would only return
        self.version = f"{__version__} ({self._lane.isa})"
        self.run: Callable[[], object] = functools.partial(_library.session_run, self._lane.handle, None)

    def outputs(self) -> list[Array]:
        """A timed run that failed has left no output to take."""
        return [self._lane.take(index) for index in range(self._output_count)]


class Decoder:
    def __init__(self, model: Path, threads: int) -> None:
        self._session = Session(model, threads=threads)
        self._names = [value.name for value in self._session.get_inputs()]
        self.version = f"{__version__} ({self._session.isa})"

    def step(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return self._session.run(None, dict(zip(self._names, inputs, strict=True)))
