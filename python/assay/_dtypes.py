"""The element types, under their numbers in the C API and their names in NumPy and ONNX."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from assay.errors import UnsupportedError

LIST = 256


NATIVE = {
    1: ("float32", "float"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("float64", "double"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
}
OF_ML_DTYPES = {
    16: ("bfloat16", "bfloat16"),
    17: ("float8_e4m3fn", "float8e4m3fn"),
    18: ("float8_e4m3fnuz", "float8e4m3fnuz"),
    19: ("float8_e5m2", "float8e5m2"),
    20: ("float8_e5m2fnuz", "float8e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4_e2m1fn", "float4e2m1"),
    24: ("float8_e8m0fnu", "float8e8m0"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6_e2m3fn", "float6e2m3"),
    28: ("float6_e3m2fn", "float6e3m2"),
}
NAMES = NATIVE | OF_ML_DTYPES


@functools.cache
def to_numpy(number: int) -> np.dtype[Any]:
    name = NAMES[number][0]
    if number in NATIVE:
        return np.dtype(name)
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError) as cause:
        raise UnsupportedError(f"NumPy needs help with {name}: pip install --upgrade ml_dtypes") from cause
    return dtype


@functools.cache
def from_numpy(dtype: np.dtype[Any]) -> int | None:
    return next((number for number, (name, _) in NAMES.items() if name == dtype.name), None)


def onnx_name(number: int) -> str:
    return NAMES[number][1] if number in NAMES else "undefined"
