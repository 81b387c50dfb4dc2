"""The structs of include/assay: `ModelInfo` is assay_model_info. Those that may grow need only their first members."""

from collections.abc import Sequence
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    sizeof,
)

from assay.errors import UnsupportedError

MAX_RANK = 12


class Options(Structure):
    """A struct that starts with its own size."""

    def __init__(self, **members: object) -> None:
        super().__init__(size=sizeof(self), **members)


class Error(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 2048))


class Shape(Structure):
    _fields_ = (("rank", c_int32), ("dims", c_int64 * MAX_RANK))

    @classmethod
    def of(cls, dims: Sequence[int]) -> "Shape":
        if len(dims) > MAX_RANK:
            raise UnsupportedError(f"a rank of {len(dims)} is more than the limit of {MAX_RANK}")
        return cls(len(dims), tuple(dims))

    def as_tuple(self) -> tuple[int, ...]:
        return tuple(self.dims[: max(self.rank, 0)])


class Tensor(Structure):
    _fields_ = (("dtype", c_int), ("shape", Shape), ("data", c_void_p))


class ModelOptions(Options):
    _fields_ = (
        ("size", c_size_t),
        ("allocator", c_void_p),
        ("keep_unsupported", c_bool),
        ("rounding", c_int),
        ("signature", c_char_p),
        ("custom_operators", c_void_p),
        ("custom_operator_count", c_size_t),
        ("init_net", c_char_p),
        ("allow_library", c_bool),
        ("max_memory", c_size_t),
    )


class ValueInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("shape", Shape),
        ("dim_names", c_char_p * MAX_RANK),
        ("container", c_int),
    )


class NodeInfo(Structure):
    _fields_ = (("name", c_char_p), ("op_type", c_char_p), ("unsupported", c_char_p))


class ModelInfo(Structure):
    _fields_ = (
        ("format", c_char_p),
        ("producer", c_char_p),
        ("input_count", c_size_t),
        ("inputs", POINTER(POINTER(ValueInfo))),
        ("output_count", c_size_t),
        ("outputs", POINTER(POINTER(ValueInfo))),
        ("node_count", c_size_t),
        ("nodes", POINTER(POINTER(NodeInfo))),
        ("weight_bytes", c_uint64),
        ("stateful", c_bool),
        ("roundings_flip", c_bool),
    )


class SessionOptions(Options):
    _fields_ = (
        ("size", c_size_t),
        ("backend", c_char_p),
        ("isa", c_char_p),
        ("threads", c_size_t),
        ("outputs", POINTER(c_char_p)),
        ("output_count", c_size_t),
        ("cached_plans", c_size_t),
        ("device", c_char_p),
        ("timeout", c_double),
    )


class SessionInfo(Structure):
    _fields_ = (
        ("backend", c_char_p),
        ("isa", c_char_p),
        ("threads", c_size_t),
        ("output_count", c_size_t),
        ("output_names", POINTER(c_char_p)),
        ("device", c_char_p),
    )
