"""Tiny models for the tests of the command line and of its input files."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support import Argument, assay, stage

Shape = Sequence[int | str | None] | None
Declared = Mapping[str, tuple[Any, Shape]]


def make_model(
    nodes: Sequence[onnx.NodeProto], inputs: Declared, outputs: Declared, **weights: np.ndarray
) -> onnx.ModelProto:
    def declare(values: Declared) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in values.items()
        ]

    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "test", declare(inputs), declare(outputs), initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def echo_model(shape: Shape, dtype: Any = np.float32, name: str = "x") -> onnx.ModelProto:
    """Gives back its input, and so shows what Assay made of a file."""
    return make_model([helper.make_node("Identity", [name], ["y"])], {name: (dtype, shape)}, {"y": (dtype, shape)})


def difference_model() -> onnx.ModelProto:
    """y = a - b"""
    pair = (np.float32, [2])
    return make_model([helper.make_node("Sub", ["a", "b"], ["y"], "sub")], {"a": pair, "b": pair}, {"y": pair})


def conv_model(height: int | str = 8, width: int | str = 8) -> onnx.ModelProto:
    """A padded 3x3 convolution from 16 channels to 4, a ReLU without a name, and a pooling."""
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["features"], "conv", pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["features"], ["rectified"]),
        helper.make_node("GlobalAveragePool", ["rectified"], ["y"], "pool"),
    ]
    weights = np.random.default_rng(0).standard_normal((4, 16, 3, 3), np.float32)
    return make_model(nodes, {"x": (np.float32, [1, 16, height, width])}, {"y": (np.float32, [1, 4, 1, 1])}, w=weights)


def encoder_model() -> onnx.ModelProto:
    """A vector for each token, with the inputs of a text encoder from Hugging Face."""
    nodes = [
        helper.make_node("Mul", ["attention_mask", "input_ids"], ["seen"]),
        helper.make_node("Gather", ["table", "seen"], ["states"]),
    ]
    tokens = (np.int64, ["batch", "length"])
    table = np.random.default_rng(0).standard_normal((8000, 4), np.float32)
    outputs = {"states": (np.float32, ["batch", "length", 4])}
    return make_model(nodes, {"attention_mask": tokens, "input_ids": tokens}, outputs, table=table)


def save(folder: Path, model: onnx.ModelProto) -> Argument:
    return stage(folder, model)[0]


def output_of(model: onnx.ModelProto, *flags: Argument) -> np.ndarray:
    """The first output, from a run that has nothing to complain of."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        assert assay("run", save(folder, model), "--threads", 1, "-o", folder, *flags).stderr == ""
        return np.load(folder / "output_0.npy")


def assert_identical(actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_array_equal(actual, expected, strict=True)
