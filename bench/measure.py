"""Times the engines on one model, in interleaved turns."""

import statistics
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.agreement import disagreement
from bench.engines import OURS, Array
from bench.models import Int8Model, Model
from bench.worker import EngineError, Task, Worker


@dataclass
class Timing:
    version: str | None = None
    milliseconds: list[float] = field(default_factory=list)  # none, once the engine has failed
    failure: str | None = None

    @property
    def median_ms(self) -> float | None:
        return statistics.median(self.milliseconds) if self.milliseconds else None


@dataclass(frozen=True)
class Row:
    model: str
    threads: int
    timings: dict[str, Timing]  # by engine
    dtype: str = "float32"

    @property
    def ratio(self) -> float | None:
        """The fastest peer's median over ours: above 1, Assay is faster."""
        medians = {engine: timing.median_ms for engine, timing in self.timings.items() if timing.median_ms}
        ours = medians.pop(OURS, None)
        return min(medians.values()) / ours if ours and medians else None


@dataclass(frozen=True)
class Method:
    engines: Sequence[str]
    rounds: int
    runs_per_turn: int


def expected_output(model: Model | Int8Model, folder: Path) -> Array:
    if isinstance(model, Int8Model):
        from bench.engines.litert import reference_output  # noqa: PLC0415 - only these models need LiteRT

        return reference_output(model.file(folder), np.load(model.input_file(folder)))
    expected: Array = np.load(model.expected_file(folder))
    return expected


def measure(model: Model | Int8Model, folder: Path, threads: int, method: Method) -> Row:
    expected = expected_output(model, folder)
    timings = {engine: Timing() for engine in method.engines if engine in model.engines}
    with ExitStack() as stack:
        contestants = []
        for engine, timing in timings.items():
            task = Task(engine, model.file(folder), model.input_file(folder), threads, model.calls_per_run)
            worker = stack.enter_context(closing(Worker(task)))
            take_checked_turn(worker, timing, 0, expected)
            contestants.append((worker, timing))
        for _ in range(method.rounds):
            for worker, timing in contestants:
                if timing.failure is None:
                    take_checked_turn(worker, timing, method.runs_per_turn, expected)
            contestants.append(contestants.pop(0))  # no engine always goes first
    return Row(model.name, threads, timings, expected.dtype.name)


def take_checked_turn(worker: Worker, timing: Timing, runs: int, expected: Array) -> None:
    try:
        turn = worker.take_turn(runs)
    except EngineError as error:
        timing.failure = str(error)
    else:
        timing.version = turn.version
        timing.milliseconds += turn.milliseconds
        timing.failure = disagreement(turn.output, expected, exact=worker.engine == OURS)
    if timing.failure is not None:
        timing.milliseconds.clear()
