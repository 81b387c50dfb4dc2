"""Times Assay beside other runtimes, exporting the models first if need be. Exits 1 if Assay fails or is wrong."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import assay
from bench import ROOT, machine, report
from bench.engines import ENGINES, OURS
from bench.measure import Method, measure
from bench.models import CORPUS, GROUPS, MODELS, TRANSFORMERS, Model, default_folder
from bench.results import CROWDED, Results
from bench.twin import write_twin


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    usual = [name for name, group in GROUPS.items() if group.timed_by_default]
    names = [*GROUPS, *MODELS]
    add("--models", nargs="+", choices=names, default=usual, metavar="NAME", help=f"any of {', '.join(names)}")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="what to run them on")
    add("--threads", nargs="+", type=positive, default=[1, 2], help="a row for each count")
    add("--isa", choices=("scalar", "avx2", "avx512", "neon"), help="caps Assay's instruction set, not the peers'")
    add("--rounds", type=positive, default=Method.rounds, help="turns for each engine, at most")
    add("--starts", type=positive, default=Method.starts, help="new processes for each engine, at most")
    add("--row-seconds", type=positive, default=Method.row_seconds, help="a slower row gets fewer turns and starts")
    add("--folder", type=Path, default=default_folder(), help="of the models; $ASSAY_MODELS_DIR")
    add("--json", type=Path, metavar="FILE", help="keeps each row as it is done, beside the rows already there")
    return parser.parse_args()


def chosen_models(names: list[str]) -> list[Model]:
    choices = (GROUPS[name].models if name in GROUPS else (MODELS[name],) for name in names)
    return list(dict.fromkeys(model for models in choices for model in models))


def export(model: Model, folder: Path) -> str | None:
    """Returns why it cannot. In another process, so that PyTorch and its threads are gone before anything is timed."""
    if model.in_corpus:
        return f"it is not in {CORPUS}"
    if model.is_int8:
        return "`make int8` has not exported it"
    exporter = "bench.export_examples" if model.name in ("minilm", *TRANSFORMERS) else "bench.export"
    command = [sys.executable, "-m", exporter, "--folder", str(folder), "--models", model.name]
    return "its export failed" if subprocess.run(command, cwd=ROOT, check=False).returncode else None


def export_float_twin(model: Model, folder: Path) -> None:
    """A TFLite file has settled shapes, so a model with a growing cache gets none."""
    if model.is_int8 or model.tokens or model.twin(folder).exists():
        return
    try:
        write_twin(model.file(folder), [np.load(file) for file in model.input_files(folder)], model.twin(folder))
    except assay.Error as error:
        print(f"Leaving LiteRT out of {model.name}: {error}", file=sys.stderr)


def open_results(file: Path | None) -> Results:
    hardware = machine.describe_hardware()
    results = Results.load(file) if file and file.exists() else Results(hardware)
    if results.hardware != hardware:
        raise SystemExit(f"{file} holds the results of another machine: {results.hardware}")
    results.library_megabytes, results.core_gflops = machine.library_megabytes(), machine.core_gflops()
    return results


def main() -> int:
    options = parse_options()
    if options.isa:
        os.environ["ASSAY_ISA"] = options.isa
    folder, method = options.folder.resolve(), Method(options.rounds, options.starts, options.row_seconds)
    results = open_results(options.json)
    for model in chosen_models(options.models):
        if not model.is_exported(folder) and (reason := export(model, folder)):
            print(f"Skipping {model.name}: {reason}", file=sys.stderr)
            continue
        if "litert" in options.engines:
            export_float_twin(model, folder)
        for threads in options.threads:
            print(f"Timing {model.name} at {threads} thread(s)", file=sys.stderr)
            row = measure(model, folder, threads, options.engines, method)
            row.flops = machine.flops(model, folder) if row.ours.median_ms else None
            results.add(row)
            if options.json:
                results.save(options.json)
    print(report.as_text(results))
    ours = [timing for row in results.rows for name, timing in row.timings.items() if name in (OURS, CROWDED)]
    return 1 if any(timing.failure for timing in ours) else 0


if __name__ == "__main__":
    sys.exit(main())
