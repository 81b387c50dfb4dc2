"""The ratios as a bar chart in SVG. It has no background, and colours that can be read on white and on black."""

import itertools
import math
from collections.abc import Iterator, Mapping
from xml.sax.saxutils import escape

from bench.models import GROUPS, Group
from bench.results import Results

INK = "#768390"
COLOURS = ("#2f81f7", "#d9822b", "#3fa66b", "#a371f7")  # by thread count
WIDTH, LEFT, RIGHT, TOP = 760, 190, 50, 62
BAR, GAP, HEADING = 11, 8, 26
MOST_TICKS = 8

Ratios = Mapping[int, float]  # by thread count


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 13, *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}"{weight}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str, opacity: float = 1) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}" opacity="{opacity}"/>'


def ratios_in(group: Group, results: Results) -> Iterator[tuple[str, Ratios]]:
    for model in group.models:
        if ratios := {row.threads: row.ratio for row in results.rows_of(model.name) if row.ratio}:
            yield model.title, ratios


class Chart:
    """Drawn from the top down."""

    def __init__(self, results: Results) -> None:
        self._colours = dict(zip(results.thread_counts(), itertools.cycle(COLOURS)))
        highest = max([1, *(row.ratio for row in results.rows if row.ratio)])
        self._tick = 0.5 * math.ceil(highest / 0.5 / MOST_TICKS)
        self._ticks = math.ceil(highest / self._tick)
        self._shapes: list[str] = []
        self._y = TOP

    def add_heading(self, title: str) -> None:
        self._shapes.append(text(8, self._y + HEADING - GAP, title, bold=True))
        self._y += HEADING

    def add_bars(self, title: str, ratios: Ratios, *, bold: bool = False) -> None:
        self._shapes.append(text(LEFT - 8, self._y + BAR * len(ratios) / 2 + 4, title, "end", bold=bold))
        for threads, ratio in ratios.items():
            self._shapes.append(box(LEFT, self._y, self._x(ratio) - LEFT, BAR - 1, self._colours[threads]))
            clear = self._x(max(ratio, 1)) + 4  # of the bar, and of the line at 1
            self._shapes.append(text(clear, self._y + BAR - 2, f"{ratio:.2f}", size=11, bold=bold))
            self._y += BAR
        self._y += GAP

    def as_svg(self) -> str:
        title = "The fastest peer's time / Assay's: above 1, Assay is faster"
        size = f'width="{WIDTH}" height="{self._y}" viewBox="0 0 {WIDTH} {self._y}"'
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="{INK}">',
            f"<title>{title}</title>",
            text(8, 20, title, size=14, bold=True),
            *self._legend(),
            *self._grid(),
            *self._shapes,
            box(self._x(1) - 1, TOP, 2, self._y - TOP, INK),
            "</svg>\n",
        ]
        return "\n".join(parts)

    def _x(self, ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * ratio / (self._ticks * self._tick)

    def _legend(self) -> Iterator[str]:
        for place, (threads, colour) in enumerate(self._colours.items()):
            yield box(8 + 90 * place, 30, 10, 10, colour)
            yield text(22 + 90 * place, 39, f"{threads} thread{'s' * (threads > 1)}", size=12)

    def _grid(self) -> Iterator[str]:
        for ratio in (index * self._tick for index in range(self._ticks + 1)):
            yield box(self._x(ratio), TOP, 1, self._y - TOP, INK, opacity=0.25)
            yield text(self._x(ratio), TOP - 6, f"{ratio:g}", "middle", size=11)


def as_svg(results: Results) -> str:
    chart = Chart(results)
    for group in GROUPS.values():
        if lines := list(ratios_in(group, results)):
            chart.add_heading(group.title)
        for title, ratios in lines:
            chart.add_bars(title, ratios)
        if means := results.means(group):
            chart.add_bars("Geometric mean", means, bold=True)
    return chart.as_svg()
