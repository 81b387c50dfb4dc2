"""What a benchmark has found, and the JSON file that keeps it."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from bench.engines import ENGINES, OURS
from bench.models import Group, write_whole

CROWDED = "assay-crowded"  # with more threads than cores
CROWDING = 4  # threads to a core
IDLE_SECONDS = 0.1
SIGNIFICANT_DIGITS = 5


@dataclass
class Timing:
    """One engine on one row. Once it has failed or been wrong, it has no times."""

    version: str | None = None
    remark: str | None = None
    failure: str | None = None
    is_wrong: bool = False
    turns_ms: list[float] = field(default_factory=list)  # the median run of each
    start_ms: float | None = None  # from the launch of the process to its first result
    load_ms: float | None = None  # the part of that which follows the imports
    peak_megabytes: float | None = None
    idle_cpu_ms: float | None = None  # in IDLE_SECONDS, which begin as long after a run

    @property
    def median_ms(self) -> float | None:
        return statistics.median(self.turns_ms) if self.turns_ms else None


@dataclass
class Row:
    model: str
    threads: int
    timings: dict[str, Timing]  # by engine
    flops: float | None = None  # of a run, by the operators' definitions

    @property
    def ours(self) -> Timing:
        return self.timings.get(OURS, Timing())

    @property
    def peers(self) -> list[Timing]:
        return [timing for engine, timing in self.timings.items() if engine in ENGINES and engine != OURS]

    @property
    def ratio(self) -> float | None:
        """The fastest peer's median over ours: above 1, Assay is faster."""
        medians = [peer.median_ms for peer in self.peers if peer.median_ms]
        return min(medians) / self.ours.median_ms if self.ours.median_ms and medians else None


@dataclass
class Results:
    hardware: str
    library_megabytes: float | None = None  # stripped
    core_gflops: float | None = None  # the measured peak of one core, on the instruction set in use
    rows: list[Row] = field(default_factory=list)

    def add(self, row: Row) -> None:
        """In place of an earlier measurement of the same row."""
        self.rows = [*(old for old in self.rows if (old.model, old.threads) != (row.model, row.threads)), row]

    def thread_counts(self) -> list[int]:
        return sorted({row.threads for row in self.rows})

    def rows_of(self, model: str) -> list[Row]:
        return sorted((row for row in self.rows if row.model == model), key=lambda row: row.threads)

    def means(self, group: Group) -> dict[int, float]:
        """The geometric mean of the ratios, for each thread count at which no model of the group lacks one."""
        rows = [row for model in group.models for row in self.rows_of(model.name)] if group.has_mean else []
        means = {}
        for threads in self.thread_counts():
            ratios = [row.ratio for row in rows if row.threads == threads and row.ratio]
            if len(ratios) == len(group.models):
                means[threads] = statistics.geometric_mean(ratios)
        return means

    def save(self, file: Path) -> None:
        """A line for each row."""
        exact = json.dumps(dataclasses.asdict(self))
        fields = json.loads(exact, parse_float=lambda text: float(f"{float(text):.{SIGNIFICANT_DIGITS}g}"))
        write_whole(file, json.dumps(fields).replace('{"model"', '\n{"model"').replace(" \n", "\n").encode() + b"\n")

    @classmethod
    def load(cls, file: Path) -> "Results":
        fields = json.loads(file.read_text(encoding="utf-8"))
        for row in fields["rows"]:
            row["timings"] = {engine: Timing(**timing) for engine, timing in row["timings"].items()}
        return cls(**fields | {"rows": [Row(**row) for row in fields["rows"]]})
