"""Times training in Assay and in PyTorch, from the same weights and data. Exits 1 if an engine fails or disagrees."""

import argparse
import math
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from bench import networks
from bench.__main__ import positive
from bench.measure import Method, contest
from bench.protocol import EngineError, Task
from bench.results import Timing
from bench.worker import Worker

OURS, ORACLE = "assay_trainer", "pytorch"
ENGINES = {ORACLE: "PyTorch", "pytorch_channels_last": "PyTorch, channels last", OURS: "Assay"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.training", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    names = list(networks.NETWORKS)
    parser.add_argument("--networks", nargs="+", choices=names, default=names, help="what to train")
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2], help="a row for each count")
    parser.add_argument("--rounds", type=positive, default=12, help="turns for each engine")
    return parser.parse_args()


def measure(model: Path, pictures: Path, threads: int, method: Method) -> dict[str, Timing]:
    """An engine's output is its first losses, which must be those of PyTorch with its default layout."""
    tasks = {name: Task(name, model, [pictures], threads) for name in ENGINES}
    with closing(Worker(tasks[ORACLE])) as oracle:
        expected = oracle.take_turn(0).outputs
    return contest(tasks, expected, method)


def as_row(name: str, threads: int, timings: dict[str, Timing]) -> str:
    images = networks.NETWORKS[name].batch * networks.STEPS_PER_RUN
    rates = {engine: 1e3 * images / timing.median_ms for engine, timing in timings.items() if timing.median_ms}
    cells = [f"{rates[engine]:,.0f}" if engine in rates else "failed" for engine in ENGINES]
    ours = rates.pop(OURS, None)
    ratio = f"{ours / max(rates.values()):.2f}" if ours and rates else "-"
    return f"| {' | '.join([name, str(threads), *cells, ratio])} |"


def main() -> int:
    options = parse_options()
    method = Method(rounds=options.rounds, turn_seconds=0.5, row_seconds=math.inf, starts=1)
    print("Images a second, by the median run.\n")
    print(f"| Network | Threads | {' | '.join(ENGINES.values())} | Assay / faster PyTorch |")
    print("|---|" + "---:|" * (len(ENGINES) + 2))
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        pictures = Path(folder, "pictures.npy")
        np.save(pictures, networks.pictures())
        for name in options.networks:
            model = Path(folder, f"{name}.onnx")
            networks.write_model(networks.NETWORKS[name], model)
            for threads in options.threads:
                try:
                    timings = measure(model, pictures, threads, method)
                except EngineError as error:
                    timings = {ORACLE: Timing(failure=str(error))}
                print(as_row(name, threads, timings), flush=True)
                failures += [
                    f"{ENGINES[key]} on {name}: {item.failure}" for key, item in timings.items() if item.failure
                ]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
