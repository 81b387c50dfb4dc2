"""The results, as a Markdown table with notes."""

import math
import statistics
from collections.abc import Iterable, Iterator

from bench.engines import ENGINES
from bench.models import GROUPS, MODELS
from bench.results import CROWDED, CROWDING, IDLE_SECONDS, Results, Row, Timing

RATIO = "Rival / Assay"
HEADER = ["Model", "Threads", *ENGINES.values(), RATIO, "Of peak", "Start, ms", "Load, ms", "Memory, MB"]
NAMES = {**ENGINES, CROWDED: f"Assay at {CROWDING} threads to a core"}
ABSENT = "-"


def as_text(results: Results) -> str:
    paragraphs = [
        "\n".join(setting(results)),
        "\n".join(markdown_table(HEADER, list(table_body(results)))),
        "\n".join(f"- {note}" for note in (*manners(results), *engine_notes(results))),
    ]
    return "\n\n".join(filter(None, paragraphs))


def setting(results: Results) -> Iterator[str]:
    peak = f"; a core peaks at {results.core_gflops:.0f} GFLOP/s" if results.core_gflops else ""
    yield f"{results.hardware}{peak}."
    timings = [(engine, row.timings[engine]) for engine in ENGINES for row in results.rows if engine in row.timings]
    versions = dict.fromkeys(f"{ENGINES[engine]} {timing.version}" for engine, timing in timings if timing.version)
    yield f"{', '.join(versions) or 'No engine ran'}. Median milliseconds for an inference:"


def table_body(results: Results) -> Iterator[list[str]]:
    """Each line by the names of its columns, so that a heading or a mean fills only its own."""
    for group in GROUPS.values():
        lines = [row_cells(row, results) for model in group.models for row in results.rows_of(model.name)]
        for threads, mean in results.means(group).items():
            lines.append({"Model": "*Geometric mean*", "Threads": str(threads), RATIO: f"**{mean:.2f}**"})
        for line in [{"Model": f"**{group.title}**"}, *lines] if lines else []:
            yield [line.get(column, "") for column in HEADER]


def row_cells(row: Row, results: Results) -> dict[str, str]:
    ours = row.ours
    cells = [
        MODELS[row.model].title,
        str(row.threads),
        *(time_cell(row.timings.get(engine)) for engine in ENGINES),
        f"{row.ratio:.2f}" if row.ratio else ABSENT,
        share_of_peak(row, results.core_gflops),
        beside(ours.start_ms, least(peer.start_ms for peer in row.peers)),
        beside(ours.load_ms, least(peer.load_ms for peer in row.peers)),
        beside(ours.peak_megabytes, row.timings.get("onnxruntime", Timing()).peak_megabytes),
    ]
    return dict(zip(HEADER, cells, strict=True))


def time_cell(timing: Timing | None) -> str:
    if timing is None:
        return ABSENT
    if timing.median_ms is None:
        return "wrong" if timing.is_wrong else "failed"
    return figure(timing.median_ms, digits=3)


def figure(value: float, digits: int) -> str:
    """With so many significant digits, or all those before the point."""
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(value)))}f}"


def share_of_peak(row: Row, core_gflops: float | None) -> str:
    if not (row.flops and row.ours.median_ms and core_gflops):
        return ABSENT
    return f"{row.flops / row.ours.median_ms / 1e6 / (core_gflops * row.threads):.0%}"


def least(values: Iterable[float | None]) -> float | None:
    return min(filter(None, values), default=None)


def beside(*values: float | None) -> str:
    return " / ".join(figure(value, digits=2) if value else ABSENT for value in values)


def manners(results: Results) -> Iterator[str]:
    """What Assay costs a program apart from its runs."""
    if results.library_megabytes:
        yield f"The stripped library takes {results.library_megabytes:.2f} MB."
    if idle := [row.ours.idle_cpu_ms for row in results.rows if row.ours.idle_cpu_ms is not None]:
        span = f"From {IDLE_SECONDS:g} to {2 * IDLE_SECONDS:g} s after a run"
        yield f"{span}, the process of an idle session uses at most {max(idle):.2f} ms of CPU."
    slowdowns = [
        (crowded / row.ours.median_ms, MODELS[row.model].title)
        for row in results.rows
        if row.ours.median_ms and (crowded := row.timings.get(CROWDED, Timing()).median_ms)
    ]
    if slowdowns:
        usual, (worst, title) = statistics.geometric_mean(slowdown for slowdown, _ in slowdowns), max(slowdowns)
        yield f"{CROWDING} threads to a core take {usual:.2f} times as long as one; at worst {worst:.2f} ({title})."


def engine_notes(results: Results) -> list[str]:
    notes = (
        f"{NAMES[engine]} on {model.title}: {' '.join(text.split()).rstrip('.')}."
        for model in MODELS.values()
        for row in results.rows_of(model.name)
        for engine, timing in row.timings.items()
        if (text := timing.failure or timing.remark)
    )
    return list(dict.fromkeys(notes))


def markdown_table(header: list[str], body: list[list[str]]) -> list[str]:
    """The first column is aligned left and the others right."""
    first, *others = (max(map(len, column)) for column in zip(header, *body, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in others)]
    return [
        "| " + " | ".join([cells[0].ljust(first), *map(str.rjust, cells[1:], others)]) + " |"
        for cells in (header, rule, *body)
    ]
