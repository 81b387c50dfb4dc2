"""Benchmarks of this checkout's Python package, on the library in $ASSAY_BUILD_DIR or else build/."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "python"))
