"""Making small ONNX models, asking outside oracles about them, and holding Assay to the answers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from assay import Session
from support import BACKENDS, assert_all_agree

Arrays = Mapping[str, np.ndarray]

# For one operator on a few numbers; whole networks are allowed 1e-3.
TOLERANCE = 2e-5


def floats(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape).astype(np.float32)


def reals(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def draw(rng: np.random.Generator, low: int, high: int, count: int) -> list[int]:
    """From low to high, both included."""
    return rng.integers(low, high + 1, count).tolist()


def pick(rng: np.random.Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def declare(name: str, array: np.ndarray, *, is_open: bool = False) -> onnx.ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, None if is_open else array.shape)


def make_graph(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[str],
    constants: Arrays | None = None,
) -> onnx.GraphProto:
    initializers = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    return helper.make_graph(nodes, "test", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], initializers)


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Arrays,
    constants: Arrays | None = None,
    *,
    outputs: Sequence[str] | None = None,
    opset: int = 21,
    is_open: bool = False,
) -> onnx.ModelProto:
    """The outputs default to the last node's. `is_open` leaves even the inputs' ranks undeclared."""
    declared = [declare(name, array, is_open=is_open) for name, array in inputs.items()]
    graph = make_graph(nodes, declared, outputs or [name for name in nodes[-1].output if name], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def single_node(
    op_type: str,
    operands: Sequence[np.ndarray | None],
    *,
    fed: Collection[int] = (0,),
    output_count: int = 1,
    opset: int = 21,
    is_open: bool = False,
    **attributes: Any,
) -> tuple[onnx.ModelProto, Arrays]:
    """A model and its inputs. The operands whose places are in `fed` are inputs, and the others constants."""
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    present = [(index, operand) for index, operand in enumerate(operands) if operand is not None]
    inputs = {names[index]: operand for index, operand in present if index in fed}
    constants = {names[index]: operand for index, operand in present if index not in fed}
    node = helper.make_node(op_type, names, [f"y{index}" for index in range(output_count)], "node", **attributes)
    return make_model([node], inputs, constants, opset=opset, is_open=is_open), inputs


def walk_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk_nodes(attribute.g)


def onnx_runtime(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, dict(inputs))


def onnx_reference(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, dict(inputs))]


def outputs_of_each_back_end(
    model: onnx.ModelProto | Path, inputs: Arrays | Sequence[np.ndarray]
) -> list[list[np.ndarray]]:
    """The model must also pass verification. Inputs go by name or in the graph's order."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    sessions = {backend: Session(source, backend) for backend in BACKENDS}
    names = [value.name for value in sessions[BACKENDS[-1]].get_inputs()]
    feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
    outputs = [session.run(None, feeds) for session in sessions.values()]
    report = sessions[BACKENDS[-1]].verify(feeds)
    assert report.passed, str(report)
    return outputs


def check(
    model: onnx.ModelProto | Path,
    inputs: Arrays | Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    tolerance: float = TOLERANCE,
) -> None:
    for outputs in outputs_of_each_back_end(model, inputs):
        assert_all_agree(outputs, [np.asarray(array) for array in expected], tolerance)


def check_against_onnx_runtime(model: onnx.ModelProto, inputs: Arrays) -> None:
    check(model, inputs, onnx_runtime(model, inputs))
