"""What a new input shape costs on pretrained transformers: the time to plan it, and the memory that it leaves."""

import argparse
import resource
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import assay
from bench.models import EXPORTERS, default_folder, transformer_file

Feeds = dict[str, NDArray[np.generic]]
BATCHES, LENGTHS, SETTLED_AFTER = 20, 500, 1000
MODELS = [("minilm", None), *((name, exporter) for name in ("distilbert", "distilgpt2") for exporter in EXPORTERS)]


def each_shape(inputs: list[assay.ValueInfo]) -> Iterator[Feeds]:
    """The largest first. A model with a cache takes one token, after a past of that length."""
    has_cache = any(value.name.startswith("past") for value in inputs)
    ids, cache = np.zeros(BATCHES * (LENGTHS + 1), np.int64), np.zeros(BATCHES * 12 * LENGTHS * 64, np.float32)
    for batch in range(BATCHES, 0, -1):
        for length in range(LENGTHS, 0, -1):
            feeds: Feeds = {}
            for value in inputs:
                tokens = length + 1 if value.name == "attention_mask" else 1
                count = batch * (tokens if has_cache else length)
                is_past = value.name.startswith("past")
                past = cache[: batch * 12 * length * 64].reshape(batch, 12, length, 64)
                feeds[value.name] = past if is_past else ids[:count].reshape(batch, -1)
            yield feeds


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text(encoding="ascii").split()[1]) * resource.getpagesize() / 1e6


def measure(file: Path) -> str:
    with assay.Session(file, threads=1) as session:
        times, settled = [], 0.0
        for feeds in each_shape(session.get_inputs()):
            start = time.perf_counter()
            session.prepare(feeds)
            middle = time.perf_counter()
            session.prepare(feeds)  # with its plan made, this is Python's own share
            times.append(1e3 * (2 * middle - start - time.perf_counter()))
            settled = resident_megabytes() if len(times) == SETTLED_AFTER else settled
        slow = statistics.quantiles(times, n=100)[98]
        memory = f"{settled:.0f} MB after {SETTLED_AFTER} shapes, {resident_megabytes():.0f} MB after {len(times)}"
        return f"median {statistics.median(times):.2f} ms, 99th percentile {slow:.2f} ms; {memory}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.shapes", description=__doc__)
    parser.add_argument("--folder", type=Path, default=default_folder(), help="where `make models` has put them")
    folder = parser.parse_args().folder
    for name, exporter in MODELS:
        file = transformer_file(folder, name, exporter)
        print(f"{file.parent.name:24}{measure(file)}")


if __name__ == "__main__":
    main()
