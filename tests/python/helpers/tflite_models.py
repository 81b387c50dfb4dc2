"""Small TFLite and Circle files, built with LiteRT's schema module, and LiteRT as their oracle."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

REFERENCE = OpResolverType.BUILTIN_REF
OPTIMISED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
XNNPACK = OpResolverType.BUILTIN
OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}


@dataclass(eq=False)
class Tensor:
    """A constant if it has data. Several scales go along `axis`."""

    shape: Sequence[int]
    dtype: Any = np.float32
    scale: Any = None
    zero_point: Any = 0
    axis: int = 0
    data: np.ndarray | None = None
    name: str | None = None
    is_variable: bool = False
    signature: Sequence[int] | None = None  # the shape, with -1 for what may change


def constant(data: Any, dtype: Any = None, **details: Any) -> Tensor:
    array = np.asarray(data, dtype)
    return Tensor(array.shape, array.dtype, data=array, **details)


def options(table: str, **fields: Any) -> Any:
    """options("Conv2DOptions", strideW=2), with the schema module's names."""
    result = getattr(schema, table + "T")()
    for name, value in fields.items():
        assert hasattr(result, name), f"{table} has no {name}"
        setattr(result, name, value)
    return result


@dataclass
class CircleOptions:
    """One of Circle's own tables, which LiteRT's schema lacks: its tag, and a NumPy scalar for each slot."""

    tag: int
    slots: Sequence[Any]

    def Pack(self, builder: flatbuffers.Builder) -> int:  # noqa: N802 (the schema module calls it)
        builder.StartObject(len(self.slots))
        for slot, value in enumerate(self.slots):
            getattr(builder, f"Prepend{value.dtype.name.title()}Slot")(slot, value.item(), 0)
        return builder.EndObject()


def circle_options(tag: int, *slots: Any) -> CircleOptions:
    return CircleOptions(tag, slots)


@dataclass
class Operator:
    code: str | int  # a builtin's name or number, or else the name of a custom operator
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Any = None
    version: int = 1
    intermediates: Sequence[Tensor] = ()
    custom_options: bytes | None = None


@dataclass
class Subgraph:
    """By default the inputs are what nothing gives a value, and the outputs are the last operator's."""

    operators: Sequence[Operator]
    inputs: Sequence[Tensor] | None = None
    outputs: Sequence[Tensor] | None = None
    name: str = "main"
    tensors: list[Tensor] = field(init=False)

    def __post_init__(self) -> None:
        used = [t for op in self.operators for t in (*op.inputs, *op.outputs, *op.intermediates) if t]
        made = [t for op in self.operators for t in (*op.outputs, *op.intermediates)]
        self.tensors = list(dict.fromkeys([*(self.inputs or ()), *used, *(self.outputs or ())]))
        if self.inputs is None:
            self.inputs = [t for t in self.tensors if t.data is None and not t.is_variable and t not in made]
        if self.outputs is None:
            self.outputs = self.operators[-1].outputs

    def indices(self, tensors: Sequence[Tensor | None]) -> list[int]:
        return [self.tensors.index(tensor) if tensor else -1 for tensor in tensors]


def _encode_tensor(model: Any, tensor: Tensor, index: int) -> Any:
    result = schema.TensorT()
    result.name = tensor.name or f"t{index}"
    result.shape = [int(size) for size in tensor.shape]
    result.shapeSignature = tensor.signature
    result.type = getattr(schema.TensorType, np.dtype(tensor.dtype).name.upper())
    result.isVariable = tensor.is_variable
    if tensor.data is not None:
        result.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(tensor.data.tobytes(), np.uint8)
    if tensor.scale is not None:
        scales = np.atleast_1d(np.asarray(tensor.scale, np.float32))
        result.quantization = schema.QuantizationParametersT()
        result.quantization.scale = scales
        result.quantization.zeroPoint = np.broadcast_to(tensor.zero_point, scales.shape).astype(np.int64)
        result.quantization.quantizedDimension = tensor.axis
    return result


def _encode_code(operator: Operator) -> Any:
    result = schema.OperatorCodeT()
    code = operator.code
    if isinstance(code, str):
        result.customCode = None if hasattr(schema.BuiltinOperator, code) else code
        code = getattr(schema.BuiltinOperator, code, schema.BuiltinOperator.CUSTOM)
    result.builtinCode, result.deprecatedBuiltinCode, result.version = code, min(code, 127), operator.version
    return result


def _encode_operator(model: Any, subgraph: Subgraph, operator: Operator) -> Any:
    result = schema.OperatorT()
    code = _encode_code(operator)
    known = [vars(other) for other in model.operatorCodes]
    result.opcodeIndex = known.index(vars(code)) if vars(code) in known else len(known)
    if result.opcodeIndex == len(known):
        model.operatorCodes.append(code)
    result.inputs, result.outputs = subgraph.indices(operator.inputs), subgraph.indices(operator.outputs)
    result.intermediates = subgraph.indices(operator.intermediates) or None
    result.customOptions = list(operator.custom_options) if operator.custom_options else None
    if isinstance(operator.options, CircleOptions):
        result.builtinOptions, result.builtinOptionsType = operator.options, operator.options.tag
    elif operator.options:
        result.builtinOptions = operator.options
        result.builtinOptionsType = getattr(schema.BuiltinOptions, type(operator.options).__name__[:-1])
    return result


def pack(model: Any, *, circle: bool = False) -> bytes:
    """The file of one of the schema module's ModelT."""
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"CIR0" if circle else b"TFL3")
    return bytes(builder.Output())


def build(*parts: Operator | Subgraph, circle: bool = False) -> bytes:
    """A file of these subgraphs, or of one subgraph with these operators."""
    model = schema.ModelT()
    model.version, model.buffers, model.operatorCodes, model.subgraphs = 0 if circle else 3, [schema.BufferT()], [], []
    for subgraph in parts if isinstance(parts[0], Subgraph) else [Subgraph(parts)]:
        encoded = schema.SubGraphT()
        encoded.name = subgraph.name
        encoded.tensors = [_encode_tensor(model, tensor, index) for index, tensor in enumerate(subgraph.tensors)]
        encoded.operators = [_encode_operator(model, subgraph, operator) for operator in subgraph.operators]
        encoded.inputs, encoded.outputs = subgraph.indices(subgraph.inputs), subgraph.indices(subgraph.outputs)
        model.subgraphs.append(encoded)
    return pack(model, circle=circle)


def save(folder: Path, *parts: Operator | Subgraph, circle: bool = False) -> Path:
    path = folder / ("model.circle" if circle else "model.tflite")
    path.write_bytes(build(*parts, circle=circle))
    return path


def run_litert(model: bytes | Path, inputs: Sequence[np.ndarray], kernels: Any = REFERENCE) -> list[np.ndarray]:
    content = model.read_bytes() if isinstance(model, Path) else model
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels, num_threads=1)
    details = interpreter.get_input_details()
    for detail, array in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
