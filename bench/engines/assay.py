"""Assay, through this checkout's Python package and the library in $ASSAY_BUILD_DIR or else build/."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

from bench.engines import Array
from bench.models import ROOT

sys.path.insert(0, str(ROOT / "python"))

from assay import __version__, _library
from assay._lanes import Lane
from assay._model import Model


class Runner:
    """Like its peers it binds the input once and times a bare native call, since some models take microseconds."""

    def __init__(self, model: Path, data: Array, threads: int) -> None:
        opened = Model(str(model), rounding="litert")
        self._lane = Lane(opened, "cpu", threads, None)
        feeds = {opened.inputs[0].name: data}
        self._lane.run(feeds, None)  # raises what the bare calls would only return
        self._borrowed = self._lane.feed(feeds)
        self.version = f"{__version__} ({self._lane.isa})"
        self.run: Callable[[], object] = functools.partial(_library.session_run, self._lane.handle, None)

    def output(self) -> Array:
        """A timed run that failed has left no output to take."""
        result: Array = self._lane.take(0)
        return result
