"""The element types, under their numbers in the C API and their names in NumPy and ONNX."""

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np

from assay.errors import UnsupportedError

LIST = 256


class Names(NamedTuple):
    numpy: str
    onnx: str


NATIVE = {
    1: Names("float32", "float"),
    2: Names("uint8", "uint8"),
    3: Names("int8", "int8"),
    4: Names("uint16", "uint16"),
    5: Names("int16", "int16"),
    6: Names("int32", "int32"),
    7: Names("int64", "int64"),
    9: Names("bool", "bool"),
    10: Names("float16", "float16"),
    11: Names("float64", "double"),
    12: Names("uint32", "uint32"),
    13: Names("uint64", "uint64"),
}
OF_ML_DTYPES = {
    16: Names("bfloat16", "bfloat16"),
    17: Names("float8_e4m3fn", "float8e4m3fn"),
    18: Names("float8_e4m3fnuz", "float8e4m3fnuz"),
    19: Names("float8_e5m2", "float8e5m2"),
    20: Names("float8_e5m2fnuz", "float8e5m2fnuz"),
    21: Names("uint4", "uint4"),
    22: Names("int4", "int4"),
    23: Names("float4_e2m1fn", "float4e2m1"),
    24: Names("float8_e8m0fnu", "float8e8m0"),
    25: Names("uint2", "uint2"),
    26: Names("int2", "int2"),
    27: Names("float6_e2m3fn", "float6e2m3"),
    28: Names("float6_e3m2fn", "float6e3m2"),
}
NAMES = NATIVE | OF_ML_DTYPES


@functools.cache
def to_numpy(number: int) -> np.dtype[Any]:
    name = NAMES[number].numpy
    if number in NATIVE:
        return np.dtype(name)
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError) as cause:
        raise UnsupportedError(f"NumPy needs help with {name}: pip install --upgrade ml_dtypes") from cause
    return dtype


@functools.cache
def from_numpy(dtype: np.dtype[Any]) -> int | None:
    return next((number for number, names in NAMES.items() if names.numpy == dtype.name), None)


def onnx_name(number: int) -> str:
    return NAMES[number].onnx if number in NAMES else "undefined"
