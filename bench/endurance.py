"""Resident memory over 100,000 runs, with fixed shapes and changing ones, and over 1,000 loads, all from Python."""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

import assay
from bench.shapes import resident_megabytes

RUNS, LOADS, SHAPES, SETTLED_SHARE = 100_000, 1000, 20, 10


def watch(title: str, action: Callable[[], object], count: int) -> None:
    marks = []
    for done in range(1, count + 1):
        action()
        if done in (count // SETTLED_SHARE, count):
            marks.append(f"{resident_megabytes():.2f} MB after {done}")
    print(f"  {title:24}{', '.join(marks)}")


def load_and_run(file: Path) -> None:
    with assay.Session(file, threads=2) as session:
        session.run(None, session.random_feeds())


def measure(file: Path) -> None:
    """Shapes change only where the batch is open: there are more of them than a session keeps plans for."""
    print(file)
    with assay.Session(file, threads=1) as session:
        fixed = session.random_feeds()
        watch("runs", lambda: session.run(None, fixed), RUNS)
        if all(value.shape and not isinstance(value.shape[0], int) for value in session.get_inputs()):
            batches = [{name: x.repeat(size, 0) for name, x in fixed.items()} for size in range(1, SHAPES + 1)]
            changing = itertools.cycle(batches)
            watch("runs, each planned anew", lambda: session.run(None, next(changing)), RUNS)
    watch("loads", lambda: load_and_run(file), LOADS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.endurance", description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    for file in parser.parse_args().models:
        measure(file)


if __name__ == "__main__":
    main()
