"""Times the OpenCL back end: its matmul beside CLBlast's SGEMM on the same device, and whole models beside the CPU back
end. Exits 1 if a result is wrong.

A run of either matmul sends x from the host, multiplies, and fetches the result. With resident weights, Assay has
packed them beforehand, while CLBlast, which has no call for that, gets them in whichever order of axes it finds faster.
With sent weights, both sides also send and arrange the weights in each run. Kernels are built before the clock starts.
CLBlast runs with its own parameters and with a tile for CPUs, and the faster counts. Its database (in version 1.5.3)
has no entry for PoCL on an EPYC, so there its own parameters are generic ones; --tuned adds those of its tuner."""

import argparse
import functools
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import assay
from bench import clblast
from bench.__main__ import export, positive
from bench.agreement import disagreement, first_disagreement
from bench.engines import Array
from bench.machine import describe_hardware
from bench.models import MODELS, default_folder

Shape = tuple[int, int, int]  # rows, columns, terms
SHAPES: dict[str, Shape] = {
    "square-256": (256, 256, 256),
    "square-512": (512, 512, 512),
    "square-1024": (1024, 1024, 1024),
    "resnet-56-1x1": (3136, 256, 64),
    "resnet-56-3x3": (3136, 64, 576),
    "resnet-28-3x3": (784, 128, 1152),
    "resnet-14-1x1": (196, 1024, 256),
    "resnet-7-3x3": (49, 512, 4608),
    "resnet-classes": (1, 1000, 2048),
    "minilm-query": (128, 384, 384),
    "minilm-up": (128, 1536, 384),
    "minilm-down": (128, 384, 1536),
}
LARGE_SHAPES: dict[str, Shape] = {"square-2048": (2048, 2048, 2048)}
# Those whose expected outputs are kept, and are the results of one run.
CHECKED_MODELS = [name for name, model in MODELS.items() if model.in_corpus or not (model.is_int8 or model.tokens)]

Run = Callable[[], object]


class Race(NamedTuple):
    first: float  # median seconds
    second: float
    ratio: float  # of the second's time to the first's, by rounds, since the machine's speed drifts


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.opencl", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shapes", nargs="*", choices=[*SHAPES, *LARGE_SHAPES], default=list(SHAPES), metavar="NAME")
    parser.add_argument(
        "--models", nargs="*", choices=CHECKED_MODELS, default=["resnet50", "mobilenetv2", "minilm"], metavar="NAME"
    )
    parser.add_argument("--device", help="a number or a part of a name, as `assay devices` lists them")
    parser.add_argument("--rounds", type=positive, default=5, help="turns for each side")
    parser.add_argument(
        "--tuned", type=Path, help="the JSON file of clblast_tuner_xgemm, for one more setting of CLBlast"
    )
    return parser.parse_args()


def seconds(run: Run) -> float:
    """Of the second of two runs, since the first finds another's data in the cache."""
    run()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def race(first: Run, second: Run, rounds: int) -> Race:
    times = [(seconds(first), seconds(second)) for _ in range(rounds)]
    return Race(median(a for a, _ in times), median(b for _, b in times), median(b / a for a, b in times))


def matmul_model(rows: int, weights: Array, *, sends_weights: bool) -> bytes:
    shapes = {"x": (rows, weights.shape[0]), "w": weights.shape, "y": (rows, weights.shape[1])}
    x, w, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items())
    constants = [] if sends_weights else [numpy_helper.from_array(weights, "w")]
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "matmul", [x, w] if sends_weights else [x], [y], constants)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())


def tuner_setting(file: Path) -> clblast.Setting:
    pairs = (pair.split("=") for pair in json.loads(file.read_text(encoding="utf-8"))["best_parameters"].split())
    return {**clblast.ALWAYS_INDIRECT, "Xgemm": {name: int(value) for name, value in pairs if name != "PRECISION"}}


def time_shape(name: str, queue: clblast.Queue, options: argparse.Namespace, faults: list[str]) -> list[Race]:
    """With resident weights, and with sent ones."""
    rows, columns, terms = (SHAPES | LARGE_SHAPES)[name]
    random = np.random.default_rng(0)
    x, weights = (random.standard_normal(shape, dtype=np.float32) for shape in ((rows, terms), (terms, columns)))
    expected = np.einsum("ik,kj->ij", x, weights, dtype=np.float64).astype(np.float32)  # BLAS's threads would spin on
    races = []
    with ExitStack() as stack:
        peers = [
            stack.enter_context(closing(clblast.Gemm(queue, rows, weights, transposed=transposed)))
            for transposed in (False, True)
        ]
        peer = min(peers, key=lambda gemm: seconds(functools.partial(gemm.run, x)))
        for sends_weights in (False, True):
            model = matmul_model(rows, weights, sends_weights=sends_weights)
            session = stack.enter_context(assay.Session(model, "opencl", device=options.device))
            ours = functools.partial(session.run, None, {"x": x, "w": weights} if sends_weights else {"x": x})
            theirs = functools.partial(peer.run, x, sends_weights=sends_weights)
            for side, result in (("Assay", ours()[0]), ("CLBlast", theirs())):
                if fault := disagreement(result, expected):
                    faults.append(f"{side} on {name}: {fault}")
            races.append(race(ours, theirs, options.rounds))
    return races


def time_shapes(device: str, options: argparse.Namespace, faults: list[str]) -> Iterator[list[str]]:
    """CLBlast cannot go back to its own parameters, so each setting has a pass over all the shapes."""
    queue = clblast.Queue(device)
    settings = clblast.SETTINGS | ({"tuned": tuner_setting(options.tuned)} if options.tuned else {})
    passes = {}
    for title, setting in settings.items():
        queue.use(setting)
        passes[title] = {name: time_shape(name, queue, options, faults) for name in options.shapes}
    for name in options.shapes:
        shape = (SHAPES | LARGE_SHAPES)[name]
        cells = [name, " x ".join(map(str, shape))]
        for mode in range(2):
            times = {title: races[name][mode].second for title, races in passes.items()}
            best = min(times, key=times.__getitem__)
            *sides, ratio = passes[best][name][mode]
            cells += [*(f"{2e-9 * math.prod(shape) / side:.1f}" for side in sides), f"{ratio:.1f}", best]
        yield cells


def time_model(name: str, options: argparse.Namespace, faults: list[str]) -> list[str]:
    model, folder = MODELS[name], default_folder()
    if not model.is_exported(folder) and (obstacle := export(model, folder)):
        faults.append(f"{name} is missing: {obstacle}")
        return [model.title, "-", "-", "-"]
    expected = [np.load(file) for file in model.expected_files(folder)]
    with (
        assay.Session(model.file(folder)) as cpu,
        assay.Session(model.file(folder), "opencl", device=options.device) as opencl,
    ):
        files = zip(cpu.get_inputs(), model.input_files(folder), strict=True)
        feeds = {value.name: np.load(file) for value, file in files}
        for session in (cpu, opencl):
            outputs = session.run(None, feeds)
            if fault := first_disagreement(outputs, expected, exact=True):
                faults.append(f"{name} on {session.backend}: {fault}")
        *times, ratio = race(lambda: cpu.run(None, feeds), lambda: opencl.run(None, feeds), 3 * options.rounds)
    return [model.title, *(f"{1e3 * each:.1f}" for each in times), f"{ratio:.2f}"]


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print("|---|" + "---:|" * (len(columns) - 1))


def main() -> int:
    options = parse_options()
    smallest = matmul_model(1, np.ones((1, 1), np.float32), sends_weights=False)
    with assay.Session(smallest, "opencl", device=options.device) as session:
        device = str(session.device)
    print(f"{device}, on {describe_hardware()}")
    faults: list[str] = []
    if options.shapes:
        sides = [cell for mode in ("Resident", "Sent") for cell in (f"{mode}: Assay", "CLBlast", "Ratio", "Setting")]
        title = "GFLOP/s with transfers, for weights that are resident and for weights that are sent in each run."
        print_heading(title, ["Product", "Rows x columns x terms", *sides])
        for cells in time_shapes(device, options, faults):
            print_row(cells)
    if options.models:
        print_heading("Median milliseconds, on all cores.", ["Model", "cpu", "opencl", "opencl / cpu"])
        for name in options.models:
            print_row(time_model(name, options, faults))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
