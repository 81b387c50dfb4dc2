"""Finding libassay.so and the program, and calling the library."""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from assay import _structs as c
from assay.errors import BY_STATUS, BadArgumentError, Error, InternalError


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
_releasing_gil, _holding_gil = ctypes.CDLL(LIBRARY), ctypes.PyDLL(LIBRARY)
_ERROR, _HANDLE_OUT, _TENSOR = POINTER(c.Error), POINTER(c_void_p), POINTER(c.Tensor)


def _bind(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = library[f"assay_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


version = _bind(_holding_gil, "version", c_char_p)
tensor_free = _bind(_holding_gil, "tensor_free", None, _TENSOR)
list_create = _bind(_releasing_gil, "list_create", c_int, _TENSOR, c_size_t, POINTER(_TENSOR), _ERROR)
list_length = _bind(_holding_gil, "list_length", c_size_t, _TENSOR)
list_item = _bind(_holding_gil, "list_item", c_int, _TENSOR, c_size_t, _TENSOR, _ERROR)

model_open = _bind(_releasing_gil, "model_open", c_int, c_char_p, POINTER(c.ModelOptions), _HANDLE_OUT, _ERROR)
model_from_memory = _bind(
    _releasing_gil, "model_from_memory", c_int, c_char_p, c_size_t, POINTER(c.ModelOptions), _HANDLE_OUT, _ERROR
)
model_close = _bind(_releasing_gil, "model_close", None, c_void_p)
model_describe = _bind(_holding_gil, "model_describe", POINTER(c.ModelInfo), c_void_p)
model_random_input = _bind(
    _releasing_gil,
    "model_random_input",
    c_int,
    c_void_p,
    c_size_t,
    POINTER(c.Shape),
    c_uint64,
    POINTER(_TENSOR),
    _ERROR,
)
model_compile = _bind(
    _releasing_gil,
    "model_compile",
    c_int,
    c_void_p,
    c_char_p,
    POINTER(c.CompileOptions),
    POINTER(c.CompileSummary),
    _ERROR,
)
model_write = _bind(_releasing_gil, "model_write", c_int, c_void_p, c_char_p, POINTER(c.WriteOptions), _ERROR)

session_create = _bind(
    _releasing_gil, "session_create", c_int, c_void_p, POINTER(c.SessionOptions), _HANDLE_OUT, _ERROR
)
session_close = _bind(_releasing_gil, "session_close", None, c_void_p)
session_describe = _bind(_holding_gil, "session_describe", POINTER(c.SessionInfo), c_void_p)
session_set_input = _bind(_holding_gil, "session_set_input", c_int, c_void_p, c_size_t, _TENSOR, _ERROR)
session_prepare = _bind(_releasing_gil, "session_prepare", c_int, c_void_p, _ERROR)
session_run = _bind(_releasing_gil, "session_run", c_int, c_void_p, _ERROR)
session_output = _bind(_holding_gil, "session_output", _TENSOR, c_void_p, c_size_t)
session_take_output = _bind(_holding_gil, "session_take_output", c_int, c_void_p, c_size_t, POINTER(_TENSOR), _ERROR)
session_reset = _bind(_holding_gil, "session_reset", None, c_void_p)

verify = _bind(_releasing_gil, "verify", c_int, c_void_p, POINTER(c.VerifyOptions), POINTER(POINTER(c.Report)), _ERROR)
report_free = _bind(_holding_gil, "report_free", None, POINTER(c.Report))

_DATASET, _SCORE = POINTER(c.Dataset), POINTER(c.Score)
trainer_create = _bind(_releasing_gil, "trainer_create", c_int, c_void_p, POINTER(c.TrainOptions), _HANDLE_OUT, _ERROR)
trainer_close = _bind(_releasing_gil, "trainer_close", None, c_void_p)
trainer_describe = _bind(_holding_gil, "trainer_describe", POINTER(c.TrainerInfo), c_void_p)
trainer_run = _bind(_releasing_gil, "trainer_run", c_int, c_void_p, _DATASET, c_size_t, _SCORE, _ERROR)
trainer_evaluate = _bind(_releasing_gil, "trainer_evaluate", c_int, c_void_p, _DATASET, _SCORE, _ERROR)
trainer_verify = _bind(
    _releasing_gil,
    "trainer_verify",
    c_int,
    c_void_p,
    _DATASET,
    POINTER(c.VerifyOptions),
    POINTER(POINTER(c.Report)),
    _ERROR,
)
trainer_set_learning_rate = _bind(_holding_gil, "trainer_set_learning_rate", c_int, c_void_p, c_double, _ERROR)
trainer_set_weight = _bind(_holding_gil, "trainer_set_weight", c_int, c_void_p, c_char_p, _TENSOR, _ERROR)
trainer_freeze = _bind(_releasing_gil, "trainer_freeze", c_int, c_void_p, c_void_p, _HANDLE_OUT, _ERROR)
trainer_save = _bind(_releasing_gil, "trainer_save", c_int, c_void_p, c_char_p, _ERROR)
trainer_resume = _bind(_releasing_gil, "trainer_resume", c_int, c_void_p, c_char_p, _ERROR)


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


def exception(error: c.Error) -> Error:
    return BY_STATUS.get(error.status, InternalError)(error.message.decode(errors="replace"))


def call(function: Callable[..., int], *arguments: object) -> None:
    """For a function that returns a status and takes an assay_error last."""
    error = c.Error()
    if function(*arguments, error):
        raise exception(error)
