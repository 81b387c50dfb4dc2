"""Times Assay beside other runtimes, exporting the models first if need be. Exits 1 if any engine fails."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from bench import report
from bench.engines import ENGINES
from bench.measure import Method, measure
from bench.models import CORPUS, FLOAT_MODELS, INT8_MODELS, MODELS, ROOT, default_folder


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    usual_models = [name for name, model in MODELS.items() if model.timed_by_default]
    parser.add_argument("--models", nargs="+", choices=MODELS, default=usual_models, help="what to run")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="what to run it on")
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2], help="a row for each count")
    parser.add_argument("--rounds", type=positive, default=12, help="turns for each engine")
    parser.add_argument("--runs", type=positive, default=10, help="timed runs in a turn")
    parser.add_argument("--folder", type=Path, default=default_folder(), help="of the models; $ASSAY_MODELS_DIR")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results, with every run's time")
    return parser.parse_args()


def export_missing(names: list[str], folder: Path) -> bool:
    """In another process, so that PyTorch and its threads are gone before anything is timed."""
    names = [name for name in names if name in FLOAT_MODELS]
    if all(MODELS[name].is_exported(folder) for name in names):
        return True
    command = [sys.executable, "-m", "bench.export", "--folder", str(folder.resolve()), "--models", *names]
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def reason_to_skip(name: str, folder: Path, engines: list[str]) -> str | None:
    if not set(engines) & set(MODELS[name].engines):
        return "none of the chosen engines runs it"
    if MODELS[name].is_exported(folder):
        return None
    if INT8_MODELS[name].in_corpus:
        return f"it is not in {CORPUS}"
    return "`make mobilenet` has not exported it"


def main() -> int:
    options = parse_options()
    if not export_missing(options.models, options.folder):
        return 2

    method = Method(list(dict.fromkeys(options.engines)), options.rounds, options.runs)
    rows = []
    for name in options.models:
        if reason := reason_to_skip(name, options.folder, options.engines):
            print(f"Skipping {name}: {reason}", file=sys.stderr)
            continue
        for threads in options.threads:
            print(f"Timing {name} at {threads} thread(s)", file=sys.stderr)
            rows.append(measure(MODELS[name], options.folder, threads, method))

    print(report.as_text(rows, method))
    if options.json:
        options.json.write_text(json.dumps(report.as_json(rows, method), indent=2) + "\n", encoding="utf-8")
    return 1 if report.failures(rows) else 0


if __name__ == "__main__":
    sys.exit(main())
