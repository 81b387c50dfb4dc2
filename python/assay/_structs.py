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
WORST_ELEMENTS = 5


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
    )


class SessionInfo(Structure):
    _fields_ = (("backend", c_char_p), ("isa", c_char_p), ("threads", c_size_t))


class StepInfo(Structure):
    _fields_ = (
        ("kernel", c_char_p),
        ("on_reference", c_bool),
        ("node_count", c_size_t),
        ("nodes", POINTER(POINTER(NodeInfo))),
    )


class WrongElement(Structure):
    _fields_ = (("index", c_int64 * MAX_RANK), ("actual", c_double), ("expected", c_double), ("allowed", c_double))


class Difference(Structure):
    _fields_ = (
        ("agrees", c_bool),
        ("comparable", c_bool),
        ("shape", Shape),
        ("count", c_uint64),
        ("differing", c_uint64),
        ("not_finite", c_uint64),
        ("max_error", c_double),
        ("max_ratio", c_double),
        ("where", c_char * 160),
        ("worst_count", c_size_t),
        ("worst", WrongElement * WORST_ELEMENTS),
    )


class VerifyOptions(Options):
    _fields_ = (
        ("size", c_size_t),
        ("fixed_rule", c_bool),
        ("atol", c_double),
        ("rtol", c_double),
        ("cumulative", c_bool),
    )

    @classmethod
    def of(cls, atol: float | None, rtol: float | None, cumulative: bool) -> "VerifyOptions":
        fixed_rule = atol is not None or rtol is not None
        return cls(fixed_rule=fixed_rule, atol=atol or 0, rtol=rtol or 0, cumulative=cumulative)


class StepVerdict(Structure):
    _fields_ = (("step", POINTER(StepInfo)), ("tensor", c_char_p), ("difference", POINTER(Difference)))


class Report(Structure):
    _fields_ = (
        ("fault_count", c_size_t),
        ("step_count", c_size_t),
        ("steps", POINTER(POINTER(StepVerdict))),
        ("uncovered_count", c_size_t),
        ("uncovered", POINTER(POINTER(NodeInfo))),
    )


class WriteOptions(Options):
    _fields_ = (
        ("size", c_size_t),
        ("format", c_char_p),
        ("optimize", c_bool),
        ("input_shapes", POINTER(POINTER(Shape))),
    )


class CompileOptions(Options):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("target", c_char_p),
        ("threads", c_size_t),
        ("input_shapes", POINTER(POINTER(Shape))),
        ("cc", c_char_p),
        ("cflags", c_char_p),
        ("ar", c_char_p),
    )


class CompileSummary(Options):
    _fields_ = (
        ("size", c_size_t),
        ("arena_bytes", c_uint64),
        ("weight_bytes", c_uint64),
        ("reference_steps", c_size_t),
    )


class TrainOptions(Options):
    _fields_ = (
        ("size", c_size_t),
        ("backend", c_char_p),
        ("threads", c_size_t),
        ("batch_size", c_size_t),
        ("loss", c_int),
        ("optimizer", c_int),
        ("learning_rate", c_double),
        ("momentum", c_double),
        ("l1", c_double),
        ("l2", c_double),
        ("weight_decay", c_double),
        ("beta1", c_double),
        ("beta2", c_double),
        ("epsilon", c_double),
        ("glow_formula", c_bool),
        ("seed", c_uint64),
        ("shuffle", c_bool),
        ("redraw", c_bool),
        ("frozen", POINTER(c_char_p)),
        ("frozen_count", c_size_t),
    )


class Dataset(Options):
    _fields_ = (("size", c_size_t), ("inputs", POINTER(Tensor)), ("input_count", c_size_t), ("labels", POINTER(Tensor)))


class Score(Options):
    _fields_ = (("size", c_size_t), ("samples", c_uint64), ("loss", c_double), ("accuracy", c_double))


class Weight(Structure):
    _fields_ = (("name", c_char_p), ("tensor", Tensor), ("is_trained", c_bool))


class TrainerInfo(Structure):
    _fields_ = (
        ("backend", c_char_p),
        ("isa", c_char_p),
        ("threads", c_size_t),
        ("batch_size", c_size_t),
        ("learning_rate", c_double),
        ("steps", c_uint64),
        ("weight_count", c_size_t),
        ("weights", POINTER(POINTER(Weight))),
    )
