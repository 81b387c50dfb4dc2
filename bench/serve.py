"""An engine's process. Its start is timed, so it imports little but NumPy and that engine."""

import importlib
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench.engines import Array, Engine
from bench.generation import Generation
from bench.protocol import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, EngineError, Request, Start, Task, Turn


def with_pictures_turned(arrays: list[Array], axes: tuple[int, ...]) -> list[Array]:
    return [np.ascontiguousarray(array.transpose(axes)) if array.ndim == len(axes) else array for array in arrays]


def median_seconds(run: Callable[[], object], seconds: float) -> float:
    """The first runs wake the threads and refill the caches. The median leaves them out, even if there are but two."""
    readings = [time.perf_counter()]
    end = readings[0] + seconds
    while len(readings) == 1 or readings[-1] < end:
        run()
        readings.append(time.perf_counter())
    times = np.sort(np.diff(readings))
    return float(times[(len(times) - 1) // 2])


def peak_megabytes() -> float:
    """getrusage would report the parent process's peak where that was higher."""
    return int(Path("/proc/self/status").read_text(encoding="utf-8").split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def idle_cpu_ms(seconds: float) -> float:
    """After as long a wait: the kernel books the time of a thread that is still running up to a tick late."""
    time.sleep(seconds)
    used = time.process_time()
    time.sleep(seconds)
    return 1e3 * (time.process_time() - used)


def take_turn(engine: Engine, task: Task, request: Request) -> Turn:
    milliseconds = 1e3 * median_seconds(engine.run, request.seconds) / max(task.tokens, 1)
    idle = idle_cpu_ms(request.idle_seconds)
    peak = peak_megabytes()
    outputs = with_pictures_turned(engine.outputs(), TO_CHANNELS_FIRST) if task.channels_last else engine.outputs()
    return Turn(engine.version, getattr(engine, "remark", None), milliseconds, outputs, peak, idle)


def replies() -> Iterator[Start | Turn | EngineError]:
    try:
        task: Task = pickle.load(sys.stdin.buffer)
        if task.cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: task.cores])
        inputs = [np.load(file) for file in task.input_files]
        if task.channels_last:
            inputs = with_pictures_turned(inputs, TO_CHANNELS_LAST)
        module = importlib.import_module(f"bench.engines.{task.engine}")
        imported = time.monotonic()
        if task.tokens:
            engine: Engine = Generation(module.Decoder(task.model, task.threads), inputs, task.tokens)
        else:
            engine = module.Runner(task.model, inputs, task.threads)
        yield Start(imported, time.monotonic())
        while True:
            yield take_turn(engine, task, pickle.load(sys.stdin.buffer))
    except EOFError:
        return
    except Exception as error:  # noqa: BLE001 - each runtime has exceptions of its own
        yield EngineError(str(error))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when this process ends
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as parent:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # an engine may print
        for reply in replies():
            pickle.dump(reply, parent)
            parent.flush()


if __name__ == "__main__":
    main()
