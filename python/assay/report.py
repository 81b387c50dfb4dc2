"""What a verification finds. The members are named as the keys of `assay verify --json`."""

from collections.abc import Mapping
from ctypes import POINTER, c_void_p
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from assay import _tools as tools
from assay._library import call, decode


@dataclass(frozen=True)
class Step:
    """One kernel's work, or one output where only outputs are compared."""

    nodes: tuple[str, ...]
    kernel: str
    tensor: str
    passed: bool
    max_error: float
    max_ratio: float
    """The largest error / allowed; at most 1 for a step that passes."""
    sample: str | None = field(default=None, kw_only=True)
    """Of a data set, the one that these figures come from."""
    on_host: bool = field(default=False, kw_only=True)
    """The back end has a device, but no kernel there for this step."""


@dataclass(frozen=True)
class WrongElement:
    index: tuple[int, ...]
    actual: float
    expected: float
    allowed: float


@dataclass(frozen=True)
class MapAxis:
    """One of a tensor's axes, cut into cells of `span` indices."""

    axis: int
    span: int


@dataclass(frozen=True)
class ErrorMap:
    """Where the wrong elements lie. A cell is the share of its elements that are wrong, in 255ths, rounded up."""

    rows: MapAxis | None
    columns: MapAxis | None
    across: MapAxis | None
    plane: tuple[bytes, ...]
    """By row and column."""
    strip: bytes
    """Along `across`: the channels, or else another axis."""


@dataclass(frozen=True)
class ReducedCase:
    """The smallest model that shows a fault, in a folder with its inputs, expected outputs and a note."""

    folder: Path
    model: Path
    command: str
    still_fails: bool


@dataclass(frozen=True)
class Fault(Step):
    comparable: bool
    """False if type or shape differ; `where` then says how."""
    count: int
    differing: int
    not_finite: int
    where: str
    worst: tuple[WrongElement, ...]
    map: ErrorMap | None
    histogram: tuple[int, ...]
    """Bin i counts the elements whose error / allowed is at most 10^(i/2 - 3), and too large for the bin before."""
    cause: str | None = field(default=None, compare=False)
    """This and the rest are found by the program alone, and are no part of what makes two faults equal."""
    explanation: str | None = field(default=None, compare=False)
    agrees_with_reference: str | None = field(default=None, compare=False)
    """Against another runtime: "assay", "runtime" or "neither"."""
    guilty_pass: str | None = field(default=None, compare=False)
    guilty_kernel: str | None = field(default=None, compare=False)
    counterpart_nodes: tuple[str, ...] = field(default=(), compare=False)
    """Those of a second model that the fault's nodes were held against."""
    reduced: ReducedCase | None = field(default=None, compare=False)

    def __str__(self) -> str:
        names = "".join(letter if letter.isprintable() else "?" for letter in ", ".join(self.nodes) or self.tensor)
        place = f"{names} ({self.kernel or 'output'})"
        if not self.comparable:
            return f"{place}: {self.where}"
        return f"{place}: {self.differing} of {self.count} elements differ {self.where}, by up to {self.max_error:.3g}"


@dataclass(frozen=True)
class Report:
    """True if nothing differs."""

    steps: tuple[Step, ...]
    faults: tuple[Fault, ...]
    uncovered: tuple[str, ...]
    """Nodes that lead to no output, or lie in a branch that was not taken."""
    top1_agreement: float | None = field(default=None, kw_only=True)
    """The share of a data set in which both sides score the same class highest."""

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def verdict(self) -> str:
        return "pass" if self.passed else "fail"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        summary = f"{self.verdict.upper()}: {len(self.steps) - len(self.faults)} of {len(self.steps)} agree"
        return "\n  ".join([summary, *map(str, self.faults)])


def _read_map(found: tools.ErrorMap) -> ErrorMap:
    rows, columns, across = (
        MapAxis(along.axis, along.span) if along.cells else None for along in (found.rows, found.columns, found.across)
    )
    plane = tuple(bytes(row[: found.columns.cells]) for row in found.plane[: found.rows.cells])
    return ErrorMap(rows, columns, across, plane, bytes(found.strip[: found.across.cells]))


def _read_step(verdict: tools.StepVerdict) -> Step:
    info, found = verdict.step.contents, verdict.difference.contents
    nodes = tuple(decode(node.contents.name) for node in info.nodes[: info.node_count])
    step = (nodes, decode(info.kernel), decode(verdict.tensor), found.agrees, found.max_error, found.max_ratio)
    if found.agrees:
        return Step(*step, on_host=info.on_host)
    worst = tuple(
        WrongElement(tuple(item.index[: found.shape.rank]), item.actual, item.expected, item.allowed)
        for item in found.worst[: found.worst_count]
    )
    counts = (found.count, found.differing, found.not_finite)
    pictures = (_read_map(found.map), tuple(found.histogram)) if found.differing else (None, ())
    return Fault(*step, found.comparable, *counts, decode(found.where), worst, *pictures, on_host=info.on_host)


def _gather(steps: list[Step], uncovered: list[str]) -> Report:
    return Report(tuple(steps), tuple(step for step in steps if isinstance(step, Fault)), tuple(uncovered))


def read_report(report: tools.Report) -> Report:
    steps = [_read_step(verdict.contents) for verdict in report.steps[: report.step_count]]
    return _gather(steps, [decode(node.contents.name) for node in report.uncovered[: report.uncovered_count]])


def verify_session(handle: c_void_p, atol: float | None, rtol: float | None, cumulative: bool) -> Report:
    report = POINTER(tools.Report)()
    call(tools.verify, handle, tools.VerifyOptions.of(atol, rtol, cumulative), report)
    try:
        return read_report(report.contents)
    finally:
        tools.report_free(report)


def _reals(entry: Mapping[str, Any], *keys: str) -> list[float]:
    """A number that is not finite comes as a string."""
    return [float(entry[key]) for key in keys]


def _parse_map(entry: Mapping[str, Any]) -> ErrorMap:
    rows, columns, across = (MapAxis(**entry[key]) if key in entry else None for key in ("rows", "columns", "across"))
    return ErrorMap(rows, columns, across, tuple(map(bytes.fromhex, entry["plane"])), bytes.fromhex(entry["strip"]))


def _parse_step(entry: Mapping[str, Any]) -> Step:
    error, ratio = _reals(entry, "max_error", "max_ratio")
    step = (tuple(entry["nodes"]), entry["kernel"], entry["tensor"], entry["verdict"] == "pass", error, ratio)
    on_host = entry.get("on_host", False)
    if entry["verdict"] == "pass":
        return Step(*step, on_host=on_host)
    worst = tuple(
        WrongElement(tuple(item["index"]), *_reals(item, "actual", "expected", "allowed")) for item in entry["worst"]
    )
    counts = (entry["count"], entry["differing"], entry["not_finite"])
    pictures = (_parse_map(entry["map"]), tuple(entry["histogram"])) if "map" in entry else (None, ())
    found: dict[str, Any] = {
        key: entry.get(key) for key in ("cause", "explanation", "agrees_with_reference", "guilty_pass", "guilty_kernel")
    }
    found["counterpart_nodes"] = tuple(entry.get("counterpart_nodes", ()))
    if case := entry.get("reduced"):
        found["reduced"] = ReducedCase(Path(case["folder"]), Path(case["model"]), case["command"], case["still_fails"])
    return Fault(*step, entry["comparable"], *counts, entry["where"], worst, *pictures, on_host=on_host, **found)


def parse_report(document: Mapping[str, Any]) -> Report:
    faults = {fault["step"]: fault for fault in document["faults"]}
    samples = document.get("samples", {})
    steps = [
        replace(_parse_step(faults.get(index, entry)), sample=entry.get("sample", samples.get("worst")))
        for index, entry in enumerate(document["steps"])
    ]
    return replace(_gather(steps, document.get("uncovered", [])), top1_agreement=samples.get("top1_agreement"))
