"""An engine in a process of its own, which is stopped between its turns.

Every engine's threads spin for a while after a run. That is part of their best settings, so it stays on, and stopping
the process keeps them from slowing the engine whose turn it is.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from typing import Any

from bench import ROOT
from bench.protocol import EngineError, Request, Start, Task, Turn

SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's own threads would spin beside the engine's
    "PYTHONDONTWRITEBYTECODE": "",  # a second start finds every package compiled, however it was installed
}


class Worker:
    def __init__(self, task: Task) -> None:
        """Returns once the engine has its first result."""
        self.task = task
        command = [sys.executable, "-m", "bench.serve"]
        environment = os.environ | SETTINGS
        launched = time.monotonic()
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT, env=environment
        )
        try:
            start: Start = self._ask(task)
        except BaseException:
            self.close()
            raise
        self.start_ms = 1e3 * (start.first_result - launched)
        self.load_ms = 1e3 * (start.first_result - start.imported)

    def take_turn(self, seconds: float, idle_seconds: float = 0) -> Turn:
        turn: Turn = self._ask(Request(seconds, idle_seconds))
        return turn

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.communicate()

    def _ask(self, request: Task | Request) -> Any:
        process = self._process
        assert process.stdin
        assert process.stdout
        process.send_signal(signal.SIGCONT)
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise EngineError(f"its process ended with code {process.wait()}") from None
        if isinstance(reply, EngineError):
            raise reply
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return reply
