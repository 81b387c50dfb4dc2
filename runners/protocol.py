"""What the runners share: `RUNNER MODEL IN_DIR OUT_DIR` reads input_N.npy and writes output_N.npy."""

from __future__ import annotations  # for Caffe2's Python

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

try:
    import numpy as np
    from numpy.typing import NDArray
except ImportError:
    sys.exit(f"{sys.executable} has no NumPy: install it, or set ASSAY_PYTHON to another Python")

Array = NDArray[Any]


@dataclass(frozen=True)
class Result:
    outputs: Sequence[Array]
    runtime: str
    rounding: str | None = None  # as `--rounding` names it


def serve(run: Callable[[Path, list[Array]], Result], package: str) -> None:
    """`run` imports its runtime, which `pip install PACKAGE` provides."""
    if len(sys.argv) != 4:
        sys.exit(f"usage: {sys.argv[0]} MODEL IN_DIR OUT_DIR")
    model, in_dir, out_dir = map(Path, sys.argv[1:])
    count = len(list(in_dir.glob("input_*.npy")))
    try:
        result = run(model, [np.load(in_dir / f"input_{index}.npy") for index in range(count)])
    except ImportError as error:
        sys.exit(f"{sys.executable}: {error}\n`pip install {package}`, or set ASSAY_PYTHON to a Python that has it")
    except Exception as error:  # noqa: BLE001 - each runtime has exceptions of its own
        sys.exit(str(error) or repr(error))
    for index, output in enumerate(result.outputs):
        np.save(out_dir / f"output_{index}.npy", output)
    (out_dir / "runtime.txt").write_text(result.runtime, encoding="utf-8")
    if result.rounding:
        (out_dir / "rounding.txt").write_text(result.rounding, encoding="utf-8")
