"""Times the engines on one model, in interleaved turns."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.agreement import first_disagreement
from bench.engines import OURS, Array
from bench.models import SUITE, Model
from bench.protocol import EngineError, Task
from bench.results import CROWDED, CROWDING, IDLE_SECONDS, Row, Timing
from bench.worker import Worker

LEAST_STARTS, LEAST_ROUNDS = 2, 5


@dataclass(frozen=True)
class Method:
    rounds: int = 12
    starts: int = 3
    row_seconds: float = 10  # a slow model gets fewer starts and rounds to fit this, down to the least of each
    turn_seconds: float = 0.12


@functools.lru_cache(maxsize=1)  # for the model's next row
def expected_outputs(model: Model, folder: Path) -> list[Array]:
    """Those of an int8 model are computed anew, since LiteRT's rounding differs from release to release."""
    if model.is_int8:
        from bench.engines.litert import reference_outputs  # noqa: PLC0415 - only these models need LiteRT

        return reference_outputs(model.file(folder), [np.load(file) for file in model.input_files(folder)])
    return [np.load(file) for file in model.expected_files(folder)]


def needs_twin(model: Model, engine: str) -> bool:
    return engine == ("onnxruntime" if model.is_int8 else "litert")


def tasks_for(model: Model, folder: Path, threads: int, engines: Sequence[str]) -> dict[str, Task]:
    """An engine is left out where it needs a twin and there is none."""
    tasks = {}
    for engine in engines:
        task = Task(engine, model.file(folder), model.input_files(folder), threads, model.tokens)
        if not needs_twin(model, engine):
            tasks[engine] = task
        elif model.twin(folder).exists():
            tasks[engine] = dataclasses.replace(task, model=model.twin(folder), channels_last=not model.is_int8)
    if OURS in tasks and model in SUITE and threads > 1:
        tasks[CROWDED] = dataclasses.replace(tasks[OURS], threads=CROWDING * threads, cores=threads)
    return tasks


def measure(model: Model, folder: Path, threads: int, engines: Sequence[str], method: Method) -> Row:
    tasks, expected = tasks_for(model, folder, threads, engines), expected_outputs(model, folder)
    if model.is_int8 and (task := tasks.get("onnxruntime")) and is_wrong(task, expected):
        tasks["onnxruntime"] = dataclasses.replace(task, engine="onnxruntime_unsaturated")
    return Row(model.name, threads, contest(tasks, expected, method))


def is_wrong(task: Task, expected: Sequence[Array]) -> bool:
    with closing(Contestant(task, expected)) as contestant:
        contestant.start()
        contestant.take_turn(0)
        return contestant.timing.is_wrong


class Contestant:
    """An engine's process and its record, which a failure wipes."""

    def __init__(self, task: Task, expected: Sequence[Array]) -> None:
        self.timing = Timing()
        self._task, self._expected = task, expected
        self._worker: Worker | None = None

    def start(self) -> None:
        """Each time in a new process. The quickest start counts, which is one that has found its files cached."""
        self.close()
        if self.timing.failure:
            return
        try:
            self._worker = worker = Worker(self._task)
        except EngineError as error:
            self.timing = Timing(failure=str(error))
            return
        self.timing.start_ms = min(worker.start_ms, self.timing.start_ms or worker.start_ms)
        self.timing.load_ms = min(worker.load_ms, self.timing.load_ms or worker.load_ms)

    def take_turn(self, seconds: float) -> None:
        timing, is_ours = self.timing, self._task.engine == OURS
        if timing.failure or not self._worker:
            return
        idles = is_ours and timing.idle_cpu_ms is None
        try:
            turn = self._worker.take_turn(seconds, IDLE_SECONDS if idles else 0)
        except EngineError as error:
            self.timing = Timing(failure=str(error))
            return
        if failure := first_disagreement(turn.outputs, self._expected, exact=is_ours):
            self.timing = Timing(turn.version, failure=failure, is_wrong=True, peak_megabytes=turn.peak_megabytes)
            return
        timing.version, timing.remark, timing.peak_megabytes = turn.version, turn.remark, turn.peak_megabytes
        timing.turns_ms.append(turn.median_ms)
        if idles:
            timing.idle_cpu_ms = turn.idle_cpu_ms

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None


def rounds_within(seconds: float, least: int, most: int) -> Iterator[int]:
    end = time.monotonic() + seconds
    return itertools.takewhile(lambda index: index < least or time.monotonic() < end, range(most))


def contest(tasks: Mapping[str, Task], expected: Sequence[Array], method: Method) -> dict[str, Timing]:
    with ExitStack() as stack:
        contestants = [stack.enter_context(closing(Contestant(task, expected))) for task in tasks.values()]
        for _ in rounds_within(method.row_seconds / 3, LEAST_STARTS, method.starts):
            for contestant in contestants:
                contestant.start()
        for index in rounds_within(method.row_seconds * 2 / 3, LEAST_ROUNDS, method.rounds):
            for place in range(len(contestants)):  # no engine always goes first
                contestants[(index + place) % len(contestants)].take_turn(method.turn_seconds)
    return {name: contestant.timing for name, contestant in zip(tasks, contestants, strict=True)}
