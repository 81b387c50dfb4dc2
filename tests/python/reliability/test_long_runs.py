"""The Python package leaves nothing behind, in the C library's heap or in Python's."""

import contextlib
import ctypes
import gc
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import assay
from training_data import FLOATS, classifier

ROUNDS = 1000


class HeapUse(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("small", ctypes.c_size_t * 2)]
    _fields_ += [("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]


def holdings() -> np.ndarray:
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapUse
    heap = mallinfo2()
    return np.array([heap.mapped + heap.in_use, sys.getallocatedblocks(), len(list(Path("/proc/self/fd").iterdir()))])


def assert_flat(action: Callable[[int], object]) -> None:
    """A leak would take at least 32 bytes or one object each round. Caches fill in the first half."""
    marks = []
    for _ in range(2):
        for index in range(ROUNDS):
            action(index)
        marks.append(holdings())
    heap_bytes, objects, descriptors = marks[1] - marks[0]
    assert heap_bytes < 32 * ROUNDS
    assert objects < ROUNDS / 2
    assert descriptors <= 0


def test_runs_with_changing_shapes_and_errors() -> None:
    def serve(index: int) -> None:
        session.run(["flat"] if index % 3 else None, {"x": FLOATS[: 1 + index % 40]})
        with contextlib.suppress(assay.Error):
            session.run(None, {"x": FLOATS[0]})

    with assay.Session(classifier(), threads=1) as session:
        assert_flat(serve)


def test_sessions_that_are_never_closed(tmp_path: Path) -> None:
    path = tmp_path / "model.onnx"
    path.write_bytes(classifier())
    assert_flat(lambda _: assay.Session(path, threads=1).run(None, {"x": FLOATS}))
    assert str(path) not in Path("/proc/self/maps").read_text()
