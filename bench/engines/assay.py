"""Assay, through libassay.so in $ASSAY_BUILD_DIR or else build/. The structures mirror include/assay."""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import POINTER, Structure, byref, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from bench.engines import Array
from bench.models import ROOT

MAX_RANK = 12
ELEMENTS: dict[int, type[ctypes.c_float | ctypes.c_int8]] = {1: ctypes.c_float, 3: ctypes.c_int8}  # by assay_dtype
ROUNDING_LITERT = 1


class Error(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 2048))


class Shape(Structure):
    _fields_ = (("rank", c_int32), ("dims", c_int64 * MAX_RANK))


class Tensor(Structure):
    _fields_ = (("dtype", c_int), ("shape", Shape), ("data", c_void_p))


class ModelOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("allocator", c_void_p),
        ("keep_unsupported", ctypes.c_bool),
        ("rounding", c_int),
        ("signature", c_char_p),
    )


class SessionOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("backend", c_char_p),
        ("isa", c_char_p),
        ("threads", c_size_t),
        ("outputs", POINTER(c_char_p)),
        ("output_count", c_size_t),
        ("cached_plans", c_size_t),
    )


class SessionInfo(Structure):
    """Its first members, which are all that is read."""

    _fields_ = (("backend", c_char_p), ("isa", c_char_p))


class Runner:
    """The model and the session live as long as the process."""

    def __init__(self, model: Path, data: Array, threads: int) -> None:
        library = ctypes.CDLL(str(ROOT / os.environ.get("ASSAY_BUILD_DIR", "build") / "libassay.so"))
        library.assay_version.restype = c_char_p
        library.assay_session_describe.restype = POINTER(SessionInfo)
        library.assay_session_output.restype = POINTER(Tensor)
        self._library = library
        self._error = Error()
        self._session = c_void_p()
        self._data = np.ascontiguousarray(data)  # the session borrows it

        handle = c_void_p()
        options = SessionOptions(size=ctypes.sizeof(SessionOptions), threads=threads)
        model_options = ModelOptions(size=ctypes.sizeof(ModelOptions), rounding=ROUNDING_LITERT)
        dtype = next(number for number, element in ELEMENTS.items() if np.dtype(element) == data.dtype)
        tensor = Tensor(dtype, Shape(data.ndim, data.shape), self._data.ctypes.data)
        self._call("assay_model_open", os.fsencode(model), byref(model_options), byref(handle))
        self._call("assay_session_create", handle, byref(options), byref(self._session))
        self._call("assay_session_set_input", self._session, c_size_t(0), byref(tensor))

        isa = library.assay_session_describe(self._session).contents.isa
        self.version = f"{library.assay_version().decode()} ({isa.decode()})"
        # A bare native call, since some models take microseconds. A run that fails leaves no output.
        self.run: Callable[[], object] = functools.partial(library.assay_session_run, self._session, byref(self._error))

    def output(self) -> Array:
        result = self._library.assay_session_output(self._session, c_size_t(0))
        if not result:
            raise RuntimeError(self._error.message.decode(errors="replace"))
        tensor = result.contents
        if tensor.dtype not in ELEMENTS:
            raise RuntimeError("the output is neither float32 nor int8")
        element = ELEMENTS[tensor.dtype]
        shape = tuple(tensor.shape.dims[: tensor.shape.rank])
        return np.array(np.ctypeslib.as_array(ctypes.cast(tensor.data, POINTER(element)), shape))

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments, byref(self._error)) != 0:
            raise RuntimeError(self._error.message.decode(errors="replace"))
