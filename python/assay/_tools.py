"""The structs and functions that verify, write, compile and train. Running a model need not wait for them."""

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
    c_uint8,
    c_uint64,
    c_void_p,
)

from assay._library import ERROR, HANDLE_OUT, TENSOR, bind, holding_gil, releasing_gil
from assay._structs import MAX_RANK, NodeInfo, Options, Shape, Tensor

WORST_ELEMENTS = 5
MAP_SIDE = 32
MAP_STRIP = 256
HISTOGRAM_BINS = 22


class StepInfo(Structure):
    _fields_ = (
        ("kernel", c_char_p),
        ("on_reference", c_bool),
        ("on_host", c_bool),
        ("node_count", c_size_t),
        ("nodes", POINTER(POINTER(NodeInfo))),
    )


class WrongElement(Structure):
    _fields_ = (("index", c_int64 * MAX_RANK), ("actual", c_double), ("expected", c_double), ("allowed", c_double))


class MapAxis(Structure):
    _fields_ = (("axis", c_int32), ("cells", c_int32), ("span", c_int64))


class ErrorMap(Structure):
    _fields_ = (
        ("channel_axis", c_int32),
        ("rows", MapAxis),
        ("columns", MapAxis),
        ("across", MapAxis),
        ("plane", c_uint8 * MAP_SIDE * MAP_SIDE),
        ("strip", c_uint8 * MAP_STRIP),
    )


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
        ("map", ErrorMap),
        ("histogram", c_uint64 * HISTOGRAM_BINS),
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
        ("process_index", c_size_t),
        ("process_count", c_size_t),
        ("average", c_void_p),
        ("user", c_void_p),
        ("device", c_char_p),
        ("timeout", c_double),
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
        ("device", c_char_p),
    )


class DeviceInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_char_p),
        ("platform", c_char_p),
        ("version", c_char_p),
        ("driver", c_char_p),
        ("memory_bytes", c_uint64),
        ("largest_buffer_bytes", c_uint64),
        ("compute_units", c_size_t),
        ("obstacle", c_char_p),
        ("is_default", c_bool),
    )


device_count = bind(releasing_gil, "device_count", c_int, POINTER(c_size_t), ERROR)
device_describe = bind(holding_gil, "device_describe", POINTER(DeviceInfo), c_size_t)
model_compile = bind(
    releasing_gil,
    "model_compile",
    c_int,
    c_void_p,
    c_char_p,
    POINTER(CompileOptions),
    POINTER(CompileSummary),
    ERROR,
)
model_write = bind(releasing_gil, "model_write", c_int, c_void_p, c_char_p, POINTER(WriteOptions), ERROR)

verify = bind(releasing_gil, "verify", c_int, c_void_p, POINTER(VerifyOptions), POINTER(POINTER(Report)), ERROR)
report_free = bind(holding_gil, "report_free", None, POINTER(Report))

_DATASET, _SCORE = POINTER(Dataset), POINTER(Score)
trainer_create = bind(releasing_gil, "trainer_create", c_int, c_void_p, POINTER(TrainOptions), HANDLE_OUT, ERROR)
trainer_close = bind(releasing_gil, "trainer_close", None, c_void_p)
trainer_describe = bind(holding_gil, "trainer_describe", POINTER(TrainerInfo), c_void_p)
trainer_fetch_weights = bind(releasing_gil, "trainer_fetch_weights", c_int, c_void_p, ERROR)
trainer_run = bind(releasing_gil, "trainer_run", c_int, c_void_p, _DATASET, c_size_t, _SCORE, ERROR)
trainer_evaluate = bind(releasing_gil, "trainer_evaluate", c_int, c_void_p, _DATASET, _SCORE, ERROR)
trainer_verify = bind(
    releasing_gil,
    "trainer_verify",
    c_int,
    c_void_p,
    _DATASET,
    POINTER(VerifyOptions),
    POINTER(POINTER(Report)),
    ERROR,
)
trainer_set_learning_rate = bind(holding_gil, "trainer_set_learning_rate", c_int, c_void_p, c_double, ERROR)
trainer_set_weight = bind(holding_gil, "trainer_set_weight", c_int, c_void_p, c_char_p, TENSOR, ERROR)
trainer_freeze = bind(releasing_gil, "trainer_freeze", c_int, c_void_p, c_void_p, HANDLE_OUT, ERROR)
trainer_save = bind(releasing_gil, "trainer_save", c_int, c_void_p, c_char_p, ERROR)
trainer_resume = bind(releasing_gil, "trainer_resume", c_int, c_void_p, c_char_p, ERROR)
