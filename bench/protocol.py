"""What the benchmark and an engine's process tell each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.engines import Array

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


class EngineError(Exception):
    """An engine raised an error, or its process ended."""


@dataclass(frozen=True)
class Task:
    engine: str
    model: Path
    input_files: Sequence[Path]
    threads: int
    tokens: int = 0  # that a run generates
    channels_last: bool = False  # the model's pictures are, unlike those in the files
    cores: int | None = None  # to which the process is confined


@dataclass(frozen=True)
class Start:
    """Readings of the monotonic clock, which processes share."""

    imported: float
    first_result: float


@dataclass(frozen=True)
class Request:
    seconds: float  # for which to run, though at least once
    idle_seconds: float = 0  # for which to watch it do nothing after that


@dataclass(frozen=True)
class Turn:
    version: str
    remark: str | None
    median_ms: float
    outputs: list[Array]
    peak_megabytes: float
    idle_cpu_ms: float
