"""Times `assay compile` from cold, and its library beside the runtime. Exits 1 unless both give the same bits."""

import argparse
import ctypes
import mmap
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import assay
from bench.__main__ import positive
from bench.models import default_folder

# Channels in and out, the image's side and the kernel's. Each takes another algorithm, the last with ragged edges.
CONVOLUTIONS = {
    "conv-stem": (3, 32, 112, 3),
    "conv-1x1": (256, 256, 14, 1),
    "conv-3x3": (64, 64, 56, 3),
    "conv-3x3-odd": (67, 75, 29, 3),
}
COMPILATIONS = 3

Run = Callable[[], Sequence[Any]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.compiled", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    models = [*CONVOLUTIONS, str(default_folder() / "resnet50.onnx")]
    parser.add_argument("models", nargs="*", default=models, help="files, or the names of single convolutions")
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2], help="a row for each count")
    parser.add_argument("--rounds", type=positive, default=30, help="turns for the library and for the runtime")
    parser.add_argument("--runs", type=positive, default=3, help="in a turn")
    parser.add_argument(
        "--cpu-time", action="store_true", help="not the wall clock's; for one thread on a busy machine"
    )
    return parser.parse_args()


def write_convolution(name: str, path: Path) -> Path:
    inputs, outputs, side, size = CONVOLUTIONS[name]
    weights = np.random.default_rng(0).standard_normal((outputs, inputs, size, size), dtype=np.float32)
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"], pads=[size // 2] * 4)],
        name,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, inputs, side, side))],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (1, outputs, side, side))],
        [numpy_helper.from_array(weights, "w")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def cpu_seconds() -> float:
    """Of this process, and of the compilers that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(action: Callable[[], object], clock: Callable[[], float], count: int) -> Iterator[float]:
    for _ in range(count):
        start = clock()
        action()
        yield clock() - start


def load(compilation: assay.Compilation, inputs: Sequence[Any], outputs_like: Sequence[Any]) -> Run:
    """The arena is plain memory, as a C program's would be: NumPy asks for huge pages."""
    arena = np.frombuffer(mmap.mmap(-1, compilation.arena_bytes, mmap.MAP_PRIVATE), np.uint8)
    outputs = [np.zeros_like(output) for output in outputs_like]
    arguments = [array.ctypes.data_as(ctypes.c_void_p) for array in (*inputs, *outputs, arena)]
    function = ctypes.CDLL(str(compilation.path)).model_run
    return lambda: outputs if function(*arguments) == 0 else []


def measure(model: Path, library: Path, threads: int, options: argparse.Namespace) -> tuple[list[str], bool]:
    clock = cpu_seconds if options.cpu_time else time.perf_counter
    results: list[assay.Compilation] = []
    compiling = median(
        timed(lambda: results.append(assay.compile(model, library, threads=threads)), clock, COMPILATIONS)
    )
    with assay.Session(model, threads=threads) as session:
        feeds = session.random_feeds()
        expected = session.run(None, feeds)
        turns: list[Run] = [load(results[-1], list(feeds.values()), expected), lambda: session.run(None, feeds)]
        agrees = [output.tobytes() for output in turns[0]()] == [output.tobytes() for output in expected]
        # The first run of a turn finds the other's data in the cache.
        rounds = [
            [median(list(timed(run, clock, options.runs + 1))[1:]) for run in turns] for _ in range(options.rounds)
        ]
    compiled, runtime = (1e3 * median(seconds) for seconds in zip(*rounds, strict=True))
    ratio = median(ours / theirs for ours, theirs in rounds)  # by rounds, since the machine's speed drifts
    return [f"{compiling:.2f}", f"{compiled:.2f}", f"{runtime:.2f}", f"{ratio:.3f}"], agrees


def main() -> int:
    options = parse_options()
    os.environ["ASSAY_NO_CACHE"] = "1"
    print("| Model | Threads | Compiling, s | Library, ms | Runtime, ms | Library / runtime |")
    print("|---|" + "---:|" * 5)
    differing = []
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(options.models):
            model = write_convolution(name, Path(folder, f"{name}.onnx")) if name in CONVOLUTIONS else Path(name)
            for threads in options.threads:
                cells, agrees = measure(model, Path(folder, f"{index}-{threads}.so"), threads, options)
                print(f"| {' | '.join([model.stem, str(threads), *cells])} |", flush=True)
                differing += [] if agrees else [model.stem]
    for name in differing:
        print(f"{name}: the library's results differ from the runtime's", file=sys.stderr)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
