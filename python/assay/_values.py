"""Arrays, lists and None on their way into the library and out of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from ctypes import POINTER, addressof, c_char
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from assay import _dtypes as dtypes
from assay import _library as library
from assay import _structs as c
from assay.errors import BadInputError, UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import NDArray

SEQUENCE, OPTIONAL = 1, 2  # the bits of assay_container
LARGEST_COPIED_BYTES = 1 << 15  # of an output; a larger one is handed over more quickly
TensorPointer = POINTER(c.Tensor)


class ValueInfo(SimpleNamespace):  # a dataclass would double the time to import the package
    """An input or output as the model declares it, in ONNX Runtime's notation."""

    name: str
    shape: list[int | str | None]
    """An open dimension is its name, or None. An open rank gives an empty list."""
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    _element: int
    _container: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.to_numpy(self._element)


def describe(info: c.ValueInfo) -> ValueInfo:
    shape: list[int | str | None] = [
        size if size >= 0 else library.decode(info.dim_names[axis]) or None
        for axis, size in enumerate(info.shape.as_tuple())
    ]
    spelling = f"tensor({dtypes.onnx_name(info.dtype)})"
    if info.container & SEQUENCE:
        spelling = f"seq({spelling})"
    if info.container & OPTIONAL:
        spelling = f"optional({spelling})"
    return ValueInfo(
        name=library.decode(info.name), shape=shape, type=spelling, _element=info.dtype, _container=info.container
    )


def is_optional(info: ValueInfo) -> bool:
    return bool(info._container & OPTIONAL)


class OwnedTensor:
    """A tensor of the library's making, which is freed with the last array that looks into it."""

    __slots__ = ("pointer",)

    def __init__(self) -> None:
        self.pointer = TensorPointer()

    def __del__(self, free: Callable[..., None] = library.tensor_free) -> None:  # modules may be gone at exit
        free(self.pointer)


class _View:
    """What NumPy makes an array of, and then keeps as its base."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, tensor: c.Tensor, typestr: str, owner: OwnedTensor | None) -> None:
        shape, data = tensor.shape.as_tuple(), (tensor.data, False)
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": typestr, "data": data}
        self.owner = owner


def _as_array(value: object, info: ValueInfo) -> NDArray[Any]:
    """Python's own numbers take the declared type. An array keeps its type, for the library to check."""
    if type(value) is np.ndarray:
        return value
    try:
        array = np.asarray(value)
        if hasattr(value, "dtype") or array.dtype.kind not in "biuf":
            return array
        if array.size and array.dtype.kind == "f" and info.dtype.kind in "biu":
            return array
        return np.asarray(value, info.dtype)
    except (ValueError, OverflowError) as cause:
        raise BadInputError(f'input "{info.name}" cannot be made a {info.type}: {cause}') from cause


def as_saved(value: object, info: ValueInfo) -> NDArray[Any]:
    """For an .npy file, which knows neither lists nor the types of ml_dtypes."""
    if info._container or info._element not in dtypes.NATIVE:
        raise UnsupportedError(f'input "{info.name}" is a {info.type}, which cannot be handed to another process')
    return np.asarray(_as_array(value, info), order="C")


def _lend_array(value: object, info: ValueInfo, kept: list[object]) -> c.Tensor:
    array = _as_array(value, info)
    number = dtypes.from_numpy(array.dtype)
    if number is None:
        given = array.dtype.name if isinstance(value, np.ndarray) else type(value).__name__
        raise BadInputError(f'input "{info.name}" has type {given}, but the model takes {info.type}')
    return _lend_dense(array, number, kept)


def lend_untyped(value: object, role: str, kept: list[object]) -> c.Tensor:
    """For what the model does not declare. The tensor is valid for as long as `kept` lives."""
    array = np.asarray(value)
    number = dtypes.from_numpy(array.dtype)
    if number is None:
        raise BadInputError(f"{role} cannot have type {array.dtype.name}")
    return _lend_dense(array, number, kept)


def _lend_dense(array: NDArray[Any], number: int, kept: list[object]) -> c.Tensor:
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        array = np.array(array, dtypes.to_numpy(number), order="C")
    kept.append(array)
    return c.Tensor(number, c.Shape.of(array.shape), array.ctypes.data)


def _pack(items: list[c.Tensor], kept: list[object]) -> c.Tensor:
    owner = OwnedTensor()
    library.call(library.list_create, (c.Tensor * len(items))(*items), len(items), owner.pointer)
    kept.append(owner)
    return owner.pointer.contents


def _lend_sequence(value: object, info: ValueInfo, kept: list[object]) -> c.Tensor:
    if not isinstance(value, list | tuple):
        raise BadInputError(f'input "{info.name}" has type {type(value).__name__}, but {info.type} takes a list')
    return _pack([_lend_array(item, info, kept) for item in value], kept)


def lend(value: object, info: ValueInfo, kept: list[object]) -> c.Tensor:
    """The tensor is valid for as long as `kept` lives."""
    lend_content = _lend_sequence if info._container & SEQUENCE else _lend_array
    if info._container & OPTIONAL:
        return _pack([] if value is None else [lend_content(value, info, kept)], kept)
    return lend_content(value, info, kept)


class Lender:
    """Lends one input, run after run. Describing an array takes as long as a tiny model, so a description is reused."""

    def __init__(self, info: ValueInfo) -> None:
        self._info = info
        self._tensor = c.Tensor()
        self._described: tuple[np.dtype[Any], tuple[int, ...]] | None = None

    def lend(self, feeds: Mapping[str, object], kept: list[object]) -> c.Tensor:
        value = feeds.get(self._info.name)
        if type(value) is not np.ndarray or not value.flags.carray:
            return lend(value, self._info, kept)
        if (value.dtype, value.shape) == self._described:
            self._tensor.data = addressof(c_char.from_buffer(value.data))
            kept.append(value)
            return self._tensor
        tensor = lend(value, self._info, kept)
        if tensor.dtype in dtypes.NATIVE and value.dtype.isnative and value.size:
            self._tensor, self._described = tensor, (value.dtype, value.shape)
        return tensor


class Copier:
    """Copies one output, run after run, through a view that lasts while the library keeps it in the same place."""

    def __init__(self) -> None:
        self._described = b""
        self._view: NDArray[Any] | None = None

    def copy(self, tensor: c.Tensor) -> NDArray[Any] | None:
        """None if the tensor is better adopted."""
        if (described := bytes(tensor)) != self._described:
            self._described, self._view = described, None
            if tensor.dtype in dtypes.NATIVE:
                view = np.asarray(_View(tensor, dtypes.to_numpy(tensor.dtype).str, None))
                self._view = view if view.nbytes <= LARGEST_COPIED_BYTES else None
        return None if self._view is None else self._view.copy()


def _unpack(tensor: c.Tensor, owner: OwnedTensor) -> Any:
    number = tensor.dtype
    if number == dtypes.LIST:
        items = [c.Tensor() for _ in range(library.list_length(tensor))]
        for index, item in enumerate(items):
            library.call(library.list_item, tensor, index, item)
        return [_unpack(item, owner) for item in items]
    dtype = dtypes.to_numpy(number)
    if number in dtypes.NATIVE:
        return np.asarray(_View(tensor, dtype.str, owner))
    return np.asarray(_View(tensor, f"u{dtype.itemsize}", owner)).view(dtype)


def adopt(owner: OwnedTensor, info: ValueInfo | None) -> Any:
    """An array, a list or None, without a copy. An inner tensor has no `info`."""
    value = _unpack(owner.pointer.contents, owner)
    if info and info._container & OPTIONAL:
        return value[0] if value else None
    return value


def copy(tensor: c.Tensor) -> NDArray[Any]:
    """Of a tensor that the library keeps, in a type that NumPy has."""
    return np.array(_View(tensor, dtypes.to_numpy(tensor.dtype).str, None))
