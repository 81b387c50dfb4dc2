"""The networks whose training is timed: two convolutions with max pools, then dense layers, on 28x28 pictures."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

SIDE, CLASSES, KERNEL = 28, 10, 5
SAMPLES = 6400
MOMENTUM, L2 = 0.9, 0.001
CHECKED_STEPS = 30  # whose losses must agree
STEPS_PER_RUN = 20


@dataclass(frozen=True)
class Network:
    channels: tuple[int, int]
    padding: int
    pool: int
    convolutions_have_relu: bool
    hidden: tuple[int, ...]
    batch: int
    learning_rate: float

    def weight_shapes(self) -> list[tuple[int, ...]]:
        side = SIDE
        for _ in self.channels:
            side = (side + 2 * self.padding - KERNEL + 1) // self.pool
        widths = (self.channels[-1] * side * side, *self.hidden, CLASSES)
        filters = [(outputs, inputs, KERNEL, KERNEL) for inputs, outputs in itertools.pairwise((1, *self.channels))]
        return [*filters, *((outputs, inputs) for inputs, outputs in itertools.pairwise(widths))]


NETWORKS = {
    "small": Network((16, 16), padding=2, pool=3, convolutions_have_relu=True, hidden=(), batch=8, learning_rate=0.001),
    "lenet": Network(
        (20, 50), padding=0, pool=2, convolutions_have_relu=False, hidden=(500,), batch=64, learning_rate=0.001
    ),
}


def labels() -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(CLASSES, size=SAMPLES)


def pictures() -> NDArray[np.float32]:
    """A faint pattern for each class, under so much noise that the loss falls slowly."""
    random = np.random.default_rng(1)
    patterns = random.random((CLASSES, 1, SIDE, SIDE), np.float32)
    return np.asarray(0.2 * patterns[labels()] + random.random((SAMPLES, 1, SIDE, SIDE), np.float32), np.float32)


def write_model(network: Network, path: Path) -> None:
    """The initializers are each layer's weights and bias in turn."""
    random = np.random.default_rng(2)
    nodes: list[onnx.NodeProto] = []
    initializers: list[onnx.TensorProto] = []

    def add(op_type: str, *parameters: str, **attributes: int | list[int]) -> None:
        name, source = f"{op_type.lower()}{len(nodes)}", nodes[-1].output[0] if nodes else "pictures"
        nodes.append(helper.make_node(op_type, [source, *parameters], [name], name))
        nodes[-1].attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())

    for layer, shape in enumerate(network.weight_shapes()):
        limit = np.sqrt(3 / np.prod(shape[1:]))
        names = f"weights{layer}", f"bias{layer}"
        for name, values in zip(names, (random.uniform(-limit, limit, shape), np.full(shape[0], 0.1)), strict=True):
            initializers.append(numpy_helper.from_array(values.astype(np.float32), name))
        if layer < len(network.channels):
            add("Conv", *names, pads=[network.padding] * 4)
            if network.convolutions_have_relu:
                add("Relu")
            add("MaxPool", kernel_shape=[network.pool] * 2, strides=[network.pool] * 2)
        else:
            add("Flatten" if layer == len(network.channels) else "Relu")
            add("Gemm", *names, transB=1)
    inputs = [helper.make_tensor_value_info("pictures", onnx.TensorProto.FLOAT, ["batch", 1, SIDE, SIDE])]
    outputs = [helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, ["batch", CLASSES])]
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
