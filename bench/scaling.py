"""Whether cost is linear: loading, planning and verifying graphs of two sizes, the second ten times the first."""

import argparse
import re
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from ctypes import POINTER, c_void_p
from pathlib import Path

from assay import _library as library
from assay import _structs as c
from assay import _tools as tools
from bench import large_graphs
from bench.models import default_folder

PHASES = ("load", "plan", "verify")
GROWTH = 10
SHORTEST_SECONDS = 0.01  # the system counts in ticks


def write_files(folder: Path, count: int, pattern: str) -> Iterator[Path]:
    """Files that are there already are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    for make in large_graphs.ONNX_GRAPHS:
        file = folder / f"{make.__name__}.onnx"
        twins = [file.with_suffix(".tflite")] if make in large_graphs.TFLITE_GRAPHS else []
        for wanted in (path for path in [file, *twins] if path.match(pattern)):
            if not file.exists():
                file.write_bytes(make(count).SerializeToString())
            if not wanted.exists():
                subprocess.run([library.PROGRAM, "convert", file, wanted], check=True, capture_output=True)
            yield wanted
    for write in large_graphs.CAFFE2_GRAPHS:
        file = folder / write.__name__ / f"{write.__name__}.pbtxt"
        if file.match(pattern):
            file.parent.mkdir(exist_ok=True)
            file.write_text(write(count), encoding="ascii")
            yield file


def timed(function: Callable[..., int], *arguments: object) -> float:
    """Without the system's time, which goes into clearing the pages that only the larger graph gets anew."""
    start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    library.call(function, *arguments)
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime - start


def measure(file: Path) -> tuple[float, float, float]:
    """Through the C API itself, since a report's way into Python would take longer than making it."""
    model, session, tensor, report = c_void_p(), c_void_p(), library.TENSOR(), POINTER(tools.Report)()
    load = timed(library.model_open, library.encode(file), None, model)
    plan = timed(library.session_create, model, c.SessionOptions(threads=1), session)
    library.call(library.model_random_input, model, 0, c.Shape.of((1, large_graphs.WIDTH)), 0, tensor)
    for index in range(library.model_describe(model).contents.input_count):
        library.call(library.session_set_input, session, index, tensor)
    plan += timed(library.session_prepare, session)
    verify = timed(tools.verify, session, None, report)
    if report.contents.fault_count:
        raise SystemExit(f"{file} does not verify")
    tools.report_free(report)
    library.session_close(session)
    library.tensor_free(tensor)
    library.model_close(model)
    return load, plan, verify


def cells(short: float, long: float) -> str:
    return f"{1e3 * long:.0f} | {long / short:.0f} |" if min(GROWTH * short, long) > SHORTEST_SECONDS else "| |"


def print_times(pairs: Iterable[tuple[Path, Path]]) -> None:
    print("| Graph |", *(f"{phase}, ms | ratio |" for phase in PHASES))
    print("|---|" + "--:|--:|" * len(PHASES))
    for small, large in pairs:
        means = map(statistics.fmean, zip(*(measure(small) for _ in range(GROWTH)), strict=True))
        print(f"| `{small.name}` |", *map(cells, means, measure(large)), flush=True)


def count_instructions(file: Path) -> int:
    """Of all that `assay verify` does, which includes loading, planning and drawing the inputs."""
    shape = ["--shape", f"x=1x{large_graphs.WIDTH}"] if file.suffix == ".pbtxt" else []
    with tempfile.TemporaryDirectory() as folder:
        counts = Path(folder) / "counts"
        counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
        command = [library.PROGRAM, "verify", file, "--threads", "1", *shape]
        subprocess.run([*counter, *map(str, command)], check=True, capture_output=True)
        return int(re.findall(r"^summary: (\d+)", counts.read_text(encoding="utf-8"), re.MULTILINE)[0])


def print_instructions(pairs: Iterable[tuple[Path, Path]]) -> None:
    print("| Graph | instructions, millions | ratio |\n|---|--:|--:|")
    for small, large in pairs:
        few, many = count_instructions(small), count_instructions(large)
        print(f"| `{small.name}` | {many / 1e6:.0f} | {many / few:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000, help="of the smaller graphs")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="of the files' names, as in 'chain.*'")
    parser.add_argument("--folder", type=Path, default=default_folder() / "large", help="for the files")
    parser.add_argument("--instructions", action="store_true", help="count them with valgrind, in place of the time")
    options = parser.parse_args()
    counts = (options.nodes, GROWTH * options.nodes)
    smaller, larger = (write_files(options.folder / str(count), count, options.only) for count in counts)
    (print_instructions if options.instructions else print_times)(zip(smaller, larger, strict=True))


if __name__ == "__main__":
    main()
