"""Finding libassay.so and the program, and calling the library."""

from __future__ import annotations

import _thread
import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from assay import _signals as signals
from assay import _structs as c
from assay.errors import BY_STATUS, BadArgumentError, InternalError


def _locate() -> tuple[str, str]:
    """Without pathlib, which takes as long to import as this whole package."""
    for package in sys.modules["assay"].__path__:  # an editable installation has two
        if os.path.isdir(f"{package}/lib"):
            return f"{package}/lib/libassay.so", f"{package}/bin/assay"
    checkout = os.path.realpath(f"{os.path.dirname(__file__)}/../..")
    build = os.path.join(checkout, os.environ.get("ASSAY_BUILD_DIR", "build"))
    return f"{build}/libassay.so", f"{build}/assay"


LIBRARY, PROGRAM = _locate()
if not os.path.exists(LIBRARY):
    raise ImportError(f"{LIBRARY} is missing: run make, or name the build's folder in ASSAY_BUILD_DIR")

# Giving up the GIL costs far more than a short call when other threads are waiting for it.
releasing_gil, holding_gil = ctypes.CDLL(LIBRARY), ctypes.PyDLL(LIBRARY)
ERROR, HANDLE_OUT, TENSOR = POINTER(c.Error), POINTER(c_void_p), POINTER(c.Tensor)


def bind(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = library[f"assay_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


version = bind(holding_gil, "version", c_char_p)
tensor_free = bind(holding_gil, "tensor_free", None, TENSOR)
list_create = bind(releasing_gil, "list_create", c_int, TENSOR, c_size_t, POINTER(TENSOR), ERROR)
list_length = bind(holding_gil, "list_length", c_size_t, TENSOR)
list_item = bind(holding_gil, "list_item", c_int, TENSOR, c_size_t, TENSOR, ERROR)

model_open = bind(releasing_gil, "model_open", c_int, c_char_p, POINTER(c.ModelOptions), HANDLE_OUT, ERROR)
model_from_memory = bind(
    releasing_gil, "model_from_memory", c_int, c_char_p, c_size_t, POINTER(c.ModelOptions), HANDLE_OUT, ERROR
)
model_close = bind(releasing_gil, "model_close", None, c_void_p)
model_describe = bind(holding_gil, "model_describe", POINTER(c.ModelInfo), c_void_p)
model_random_input = bind(
    releasing_gil,
    "model_random_input",
    c_int,
    c_void_p,
    c_size_t,
    POINTER(c.Shape),
    c_uint64,
    POINTER(TENSOR),
    ERROR,
)

session_create = bind(releasing_gil, "session_create", c_int, c_void_p, POINTER(c.SessionOptions), HANDLE_OUT, ERROR)
session_close = bind(releasing_gil, "session_close", None, c_void_p)
session_describe = bind(holding_gil, "session_describe", POINTER(c.SessionInfo), c_void_p)
session_set_input = bind(holding_gil, "session_set_input", c_int, c_void_p, c_size_t, TENSOR, ERROR)
session_prepare = bind(releasing_gil, "session_prepare", c_int, c_void_p, ERROR)
session_run = bind(releasing_gil, "session_run", c_int, c_void_p, ERROR)
session_cancel = bind(holding_gil, "session_cancel", None, c_void_p)
session_output = bind(holding_gil, "session_output", TENSOR, c_void_p, c_size_t)
session_take_output = bind(holding_gil, "session_take_output", c_int, c_void_p, c_size_t, POINTER(TENSOR), ERROR)
session_reset = bind(holding_gil, "session_reset", None, c_void_p)

# Only the main thread handles signals. If `threading` has not been imported, this one is taken for it.
_polling_thread = _thread.get_ident()
if "threading" not in sys.modules or sys.modules["threading"].main_thread().ident == _polling_thread:
    bind(holding_gil, "set_thread_poll", None, signals.Poll, c_void_p)(signals.poll, None)


def decode(text: bytes | None) -> str:
    """A file may hold names that are not UTF-8; they survive the way back through `encode`."""
    return (text or b"").decode(errors="surrogateescape")


def encode(text: str | os.PathLike[str] | None) -> bytes | None:
    if text is None:
        return None
    encoded = text.encode(errors="surrogateescape") if isinstance(text, str) else os.fsencode(text)
    if b"\0" in encoded:
        raise BadArgumentError(f"{text!r} holds a null character")
    return encoded


def encode_device(device: int | str | None) -> bytes | None:
    return None if device is None else encode(str(device))


def _was_interrupted() -> bool:
    return bool(signals.raised) and _thread.get_ident() == _polling_thread


def exception(error: c.Error) -> BaseException:
    if _was_interrupted():
        return signals.raised.pop()
    return BY_STATUS.get(error.status, InternalError)(error.message.decode(errors="replace"))


def call(function: Callable[..., int], *arguments: object) -> None:
    """For a function that returns a status and takes an assay_error last."""
    error = c.Error()
    if function(*arguments, error) or _was_interrupted():
        raise exception(error)
