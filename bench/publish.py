"""Writes the table of docs/performance.md and its chart, both from the results that `python -m bench --json` kept."""

import argparse
from pathlib import Path

from bench import ROOT, chart, report
from bench.results import Results

DOCS = ROOT / "docs"
BEGIN, END = "<!-- Written by bench/publish.py from here -->\n", "<!-- to here. -->\n"


def publish(results: Results, page: Path) -> None:
    before, rest = page.read_text(encoding="utf-8").split(BEGIN)
    _, after = rest.split(END)
    page.write_text(f"{before}{BEGIN}\n{report.as_text(results)}\n\n{END}{after}", encoding="utf-8")
    page.with_suffix(".svg").write_text(chart.as_svg(results), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument(
        "results", nargs="?", type=Path, default=DOCS / "performance.json", help="default: docs/performance.json"
    )
    publish(Results.load(parser.parse_args().results), DOCS / "performance.md")


if __name__ == "__main__":
    main()
