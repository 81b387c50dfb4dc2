"""The `assay` program, as a child process or in place of this one."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from assay._library import PROGRAM
from assay.errors import Error

DONE, DIFFERENT = 0, 1


def _environment() -> dict[str, str]:
    """The runners of other runtimes are to find what is installed beside this package."""
    return {**os.environ, "ASSAY_PYTHON": os.environ.get("ASSAY_PYTHON") or sys.executable}


def ask(arguments: Sequence[str]) -> Any:
    """The JSON of a command that came to a verdict."""
    result = subprocess.run(
        [PROGRAM, arguments[0], "--json", "-", *arguments[1:]],
        env=_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if result.returncode not in (DONE, DIFFERENT):
        message = result.stderr.decode(errors="replace").strip().removeprefix("assay: ")
        raise Error(message or f"assay {arguments[0]} ended with code {result.returncode}")
    return json.loads(result.stdout)


def main() -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execve(PROGRAM, ["assay", *sys.argv[1:]], _environment())
