"""The results, as a Markdown table and as JSON."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.engines import ENGINES
from bench.measure import Method, Row


def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", cpuinfo, re.MULTILINE))
    processor = fields.get("model name", "unnamed processor")
    if "cpu family" in fields:  # a virtual machine's model name often leaves out the generation
        processor += f" (family {fields['cpu family']}, model {fields['model']})"
    return f"{processor}, {len(os.sched_getaffinity(0))} logical cores, {platform.system()} {platform.machine()}"


def versions(rows: Sequence[Row]) -> dict[str, str]:
    return {engine: timing.version for row in rows for engine, timing in row.timings.items() if timing.version}


def failures(rows: Sequence[Row]) -> list[str]:
    return [
        f"{ENGINES[engine]} failed on {row.model} at {row.threads} thread(s): {timing.failure}"
        for row in rows
        for engine, timing in row.timings.items()
        if timing.failure is not None
    ]


def mean_ratios(rows: Sequence[Row]) -> dict[int, float]:
    """The geometric mean for each thread count at which every row has a ratio."""
    means = {}
    for threads in dict.fromkeys(row.threads for row in rows):
        ratios = [row.ratio for row in rows if row.threads == threads]
        if None not in ratios:
            means[threads] = statistics.geometric_mean(filter(None, ratios))
    return means


def by_dtype(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {dtype: [row for row in rows if row.dtype == dtype] for dtype in dict.fromkeys(row.dtype for row in rows)}


def as_text(rows: Sequence[Row], method: Method) -> str:
    lines = [
        f"Median milliseconds for an inference, of {method.rounds} interleaved turns of {method.runs_per_turn} runs.",
        describe_hardware(),
        ", ".join(f"{ENGINES[engine]} {version}" for engine, version in versions(rows).items()),
        "",
        *(line for dtype, alike in by_dtype(rows).items() for line in section(dtype, alike)),
        *failures(rows),
    ]
    return "\n".join(lines).rstrip()


def section(dtype: str, rows: Sequence[Row]) -> list[str]:
    """The table of rows that have the same engines, and its means."""
    header = [f"Model ({dtype})", "Threads", *(ENGINES[engine] for engine in rows[0].timings), "Fastest peer / Assay"]
    body = [
        [
            row.model,
            str(row.threads),
            *(time_cell(timing.median_ms) for timing in row.timings.values()),
            f"{row.ratio:.2f}" if row.ratio else "-",
        ]
        for row in rows
    ]
    means = [f"Geometric mean at {threads} thread(s): {mean:.2f}" for threads, mean in mean_ratios(rows).items()]
    return [*markdown_table(header, body), "", *means, ""]


def time_cell(milliseconds: float | None) -> str:
    if not milliseconds:
        return "failed"
    return f"{milliseconds:.2f}" if milliseconds >= 1 else f"{milliseconds:.4f}"


def markdown_table(header: list[str], body: list[list[str]]) -> list[str]:
    """The first column is aligned left and the others right."""
    first, *others = (max(map(len, column)) for column in zip(header, *body, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in others)]
    return [
        "| " + " | ".join([cells[0].ljust(first), *map(str.rjust, cells[1:], others)]) + " |"
        for cells in (header, rule, *body)
    ]


def as_json(rows: Sequence[Row], method: Method) -> dict[str, object]:
    return {
        "hardware": describe_hardware(),
        "versions": versions(rows),
        "rounds": method.rounds,
        "runs_per_turn": method.runs_per_turn,
        "rows": [
            {
                "model": row.model,
                "dtype": row.dtype,
                "threads": row.threads,
                "ratio": row.ratio,
                "engines": {
                    engine: {"median_ms": timing.median_ms, "runs_ms": timing.milliseconds, "failure": timing.failure}
                    for engine, timing in row.timings.items()
                },
            }
            for row in rows
        ],
        "mean_ratio_by_threads": {dtype: mean_ratios(alike) for dtype, alike in by_dtype(rows).items()},
    }
