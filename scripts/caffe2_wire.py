"""Writes Caffe2 nets in the binary encoding, without Caffe2."""

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

FILLS = {"float32": "GivenTensorFill", "int32": "GivenTensorIntFill", "int64": "GivenTensorInt64Fill"}
FLOATS_TAG = 5 << 3 | 5


def varint(value: int) -> bytes:
    value &= 2**64 - 1
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    contents = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def repeated(number: int, values: Iterable[int | str | bytes]) -> bytes:
    return b"".join(field(number, value) for value in values)


def argument(name: str, value: Any) -> bytes:
    if isinstance(value, int | float | str):
        return field(1, name) + field(2 if isinstance(value, float) else 3 if isinstance(value, int) else 4, value)
    items = np.ravel(value)
    if items.dtype.kind != "f":
        return field(1, name) + repeated(6, items.tolist())
    tagged = np.empty(items.size, [("tag", "u1"), ("value", "<f4")])  # Caffe2 does not pack them
    tagged["tag"], tagged["value"] = FLOATS_TAG, items
    return field(1, name) + tagged.tobytes()


def operator(kind: str, inputs: Iterable[str], outputs: Iterable[str], **arguments: Any) -> bytes:
    listed = repeated(5, (argument(name, value) for name, value in arguments.items()))
    return repeated(1, inputs) + repeated(2, outputs) + field(4, kind) + listed


def fill(name: str, array: NDArray[Any]) -> bytes:
    return operator(FILLS[array.dtype.name], [], [name], shape=array.shape, values=array)


def net(operators: Iterable[bytes], inputs: Iterable[str] = (), outputs: Iterable[str] = ()) -> bytes:
    return repeated(2, operators) + repeated(7, inputs) + repeated(8, outputs)
