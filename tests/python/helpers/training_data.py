"""A small classifier with its data, and the formulas of training in NumPy."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_support import make_graph

IDX_DTYPES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}

_rng = np.random.default_rng(0)
LABELS = np.repeat(np.arange(3, dtype=np.uint8), 16)
PIXELS = (_rng.integers(0, 200, (3, 4, 6))[LABELS] + _rng.integers(0, 56, (48, 4, 6))).astype(np.uint8)
FLOATS = (PIXELS / 255).astype(np.float32).reshape(48, 1, 4, 6)
START = {"w": _rng.normal(0, 0.1, (24, 3)).astype(np.float32), "b": _rng.normal(0, 0.1, 3).astype(np.float32)}

Weights = dict[str, np.ndarray]


def idx_bytes(array: np.ndarray) -> bytes:
    header = bytes([0, 0, IDX_DTYPES[array.dtype.name], array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def read_mnist(corpus: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """The pictures, as N x 1 x 28 x 28 bytes, and the labels of "train" or "t10k"."""
    images, labels = (
        np.frombuffer(
            gzip.decompress((corpus / "mnist" / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, -1, header
        )
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 1, 28, 28), labels


def classifier(shape: Sequence[int | str] = ("n", 1, 4, 6), *, has_two_inputs: bool = False) -> bytes:
    """x @ w + b, or with two inputs (x - offset) @ w + b."""
    names = ["x", "offset"] if has_two_inputs else ["x"]
    nodes = [
        helper.make_node("Sub" if has_two_inputs else "Identity", names, ["joined"]),
        helper.make_node("Flatten", ["joined"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["scores"], name="dense"),
    ]
    graph = make_graph(
        nodes, [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names], [], START
    )
    graph.output.append(helper.make_tensor_value_info("scores", TensorProto.FLOAT, [shape[0], 3]))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10).SerializeToString()


def weights_of(path: Path) -> Weights:
    return {item.name: numpy_helper.to_array(item) for item in onnx.load(path).graph.initializer}


def scores_of(weights: Weights, x: np.ndarray = FLOATS) -> np.ndarray:
    return x.reshape(len(x), -1).astype(np.float64) @ weights["w"] + weights["b"]


def softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)


def cross_entropy(weights: Weights, x: np.ndarray = FLOATS, labels: np.ndarray = LABELS) -> float:
    return float(-np.log(softmax(scores_of(weights, x))[np.arange(len(x)), labels]).mean())


def descend(rates: Sequence[float], x: np.ndarray = FLOATS, batch: int = 20, momentum: float = 0) -> Weights:
    """SGD on the samples in their order, a step for each rate."""
    weights = {name: value.astype(np.float64) for name, value in START.items()}
    velocity = dict.fromkeys(weights, 0.0)
    for step, rate in enumerate(rates):
        rows = np.arange(step * batch, (step + 1) * batch) % len(x)
        errors = (softmax(scores_of(weights, x[rows])) - np.eye(3)[LABELS[rows]]) / batch
        for name, gradient in {"w": x[rows].reshape(batch, -1).T @ errors, "b": errors.sum(0)}.items():
            velocity[name] = momentum * velocity[name] - rate * gradient
            weights[name] += velocity[name]
    return weights


def assert_same_weights(actual: Weights, expected: Weights, tolerance: float = 1e-5) -> None:
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=tolerance, atol=tolerance, err_msg=name)
