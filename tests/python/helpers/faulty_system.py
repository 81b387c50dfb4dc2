"""Running the program on a system that fails it: see faulty_system.c."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import PROGRAM


def is_sanitized() -> bool:
    return b"__asan_init" in PROGRAM.read_bytes()


def run_in(folder: Path, line: str, env: dict[str, str] | None = None, **options: Any) -> Any:
    """The words of `line` are parted by blanks."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, **options}
    environment = {**os.environ, **(env or {})}
    return subprocess.run([PROGRAM, *line.split()], cwd=folder, env=environment, timeout=300, check=False, **options)


@dataclass(frozen=True)
class FaultySystem:
    library: Path

    @staticmethod
    def build(folder: Path, *flags: str) -> "FaultySystem":
        source, library = Path(__file__).with_suffix(".c"), folder / "faulty_system.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", *flags, source, "-o", library], check=True)
        return FaultySystem(library)

    def run(self, folder: Path, line: str, fault: str, at: int = 0, **env: str) -> Any:
        sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        env |= {"LD_PRELOAD": str(self.library), "FAULT": fault, "FAULT_AT": str(at), "ASAN_OPTIONS": sanitizer}
        return run_in(folder, line, env)


def calls_of(result: Any) -> list[str]:
    """Those that a run without a fault has listed."""
    return [line[1:] for line in result.stderr.decode().splitlines() if line.startswith("@")]
