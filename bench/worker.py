"""An engine in a process of its own, which is stopped between its turns.

Every engine's threads spin for a while after a run. That is part of their best settings, so it stays on, and stopping
the process keeps them from slowing the engine whose turn it is.
"""

import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from bench import engines
from bench.engines import Array

WARM_UP_RUNS = 3  # at the start of each turn, to wake the threads and refill the caches


class EngineError(Exception):
    """An engine failed, or gave a wrong output."""


@dataclass(frozen=True)
class Turn:
    version: str
    milliseconds: list[float]
    output: Array


@dataclass(frozen=True)
class Task:
    engine: str
    model: Path
    input_file: Path
    threads: int
    calls_per_run: int


class Worker:
    def __init__(self, task: Task) -> None:
        self.engine = task.engine
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, task), daemon=True)
        self._process.start()
        theirs.close()

    def take_turn(self, runs: int) -> Turn:
        """Times `runs` runs. The first turn also loads the model."""
        pid = self._process.pid
        assert pid is not None
        os.kill(pid, signal.SIGCONT)
        try:
            self._connection.send(runs)
            reply: Turn | EngineError = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise EngineError(f"its process ended with code {self._process.exitcode}") from None
        if isinstance(reply, EngineError):
            raise reply
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()


def serve(connection: Connection, task: Task) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when this process ends
    try:
        runs = connection.recv()
        engine = engines.load(task.engine, task.model, np.load(task.input_file), task.threads)
        while True:
            connection.send(time_runs(engine, runs, task.calls_per_run))
            runs = connection.recv()
    except EOFError:
        return
    except Exception as error:  # noqa: BLE001 - each runtime has exceptions of its own
        connection.send(EngineError(str(error)))


def time_runs(engine: engines.Engine, runs: int, calls_per_run: int) -> Turn:
    infer = engine.run
    for _ in range(WARM_UP_RUNS * calls_per_run):
        infer()
    milliseconds = []
    for _ in range(runs):
        start = time.perf_counter()
        for _ in range(calls_per_run):
            infer()
        milliseconds.append((time.perf_counter() - start) * 1e3 / calls_per_run)
    return Turn(engine.version, milliseconds, engine.output())
