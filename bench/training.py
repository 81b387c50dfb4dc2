"""Times training in Assay and in PyTorch, from the same weights and data. Exits 1 if an engine fails or disagrees."""

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from bench import networks
from bench.__main__ import positive
from bench.measure import Timing, take_checked_turn
from bench.worker import EngineError, Task, Worker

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
    parser.add_argument("--runs", type=positive, default=5, help=f"of {networks.STEPS_PER_RUN} steps, in a turn")
    return parser.parse_args()


def measure(model: Path, pictures: Path, threads: int, rounds: int, runs: int) -> dict[str, Timing]:
    """An engine's output is its first losses, which must be those of PyTorch with its default layout."""
    timings = {engine: Timing() for engine in ENGINES}
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(Task(name, model, pictures, threads, 1)))) for name in ENGINES]
        expected = next(worker for worker in workers if worker.engine == ORACLE).take_turn(0).output
        for runs_in_turn in [0] + [runs] * rounds:
            for worker in workers:
                if timings[worker.engine].failure is None:
                    take_checked_turn(worker, timings[worker.engine], runs_in_turn, expected)
            workers.append(workers.pop(0))  # no engine always goes first
    return timings


def as_row(name: str, threads: int, timings: dict[str, Timing]) -> str:
    images = networks.NETWORKS[name].batch * networks.STEPS_PER_RUN
    rates = {engine: 1e3 * images / timing.median_ms for engine, timing in timings.items() if timing.median_ms}
    cells = [f"{rates[engine]:,.0f}" if engine in rates else "failed" for engine in ENGINES]
    ours = rates.pop(OURS, None)
    ratio = f"{ours / max(rates.values()):.2f}" if ours and rates else "-"
    return f"| {' | '.join([name, str(threads), *cells, ratio])} |"


def main() -> int:
    options = parse_options()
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
                    timings = measure(model, pictures, threads, options.rounds, options.runs)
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
