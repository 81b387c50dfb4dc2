"""Converts a float ONNX model to the TFLite file that suits XNNPACK: channels last, in operators that it takes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

import assay
from bench.engines import Array
from bench.protocol import TO_CHANNELS_FIRST, TO_CHANNELS_LAST


class Graph:
    """What the rewrites look up, and the names of what they add."""

    def __init__(self, proto: onnx.GraphProto) -> None:
        self.proto = proto
        self._initializers = {tensor.name: tensor for tensor in proto.initializer}
        self._producers: dict[str, NodeProto] = {name: node for node in proto.node for name in node.output}
        self._added: list[NodeProto] = []
        self._count = 0

    def producer(self, name: str) -> NodeProto:
        return self._producers.get(name, NodeProto())

    def value(self, name: str) -> Any:
        """Of a constant, as a number or as lists; otherwise None."""
        node = self.producer(name)
        tensor = node.attribute[0].t if node.op_type == "Constant" else self._initializers.get(name)
        return None if tensor is None else numpy_helper.to_array(tensor).tolist()

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self._count += 1
        name = f"twin.{self._count}"
        self._added.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def integers(self, values: Sequence[int]) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def take_added(self) -> list[NodeProto]:
        added, self._added = self._added, []
        return added


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def square_by_multiplying(node: NodeProto, graph: Graph) -> str | None:
    if node.op_type != "Pow" or graph.value(node.input[1]) != 2:
        return None
    return graph.add("Mul", node.input[0], node.input[0])


def drop_nan_guard(node: NodeProto, graph: Graph) -> str | None:
    """PyTorch guards attention against a row that is masked whole, which no input here has."""
    return node.input[2] if node.op_type == "Where" and graph.producer(node.input[0]).op_type == "IsNaN" else None


def pad_pool_with_zeros(node: NodeProto, graph: Graph) -> str | None:
    """After a ReLU, zeros serve as well as minus infinity."""
    if node.op_type != "MaxPool" or graph.producer(node.input[0]).op_type != "Relu":
        return None
    attributes = attributes_of(node)
    top, left, bottom, right = attributes.pop("pads", [0] * 4)
    padded = graph.add("Pad", node.input[0], graph.integers([0, 0, top, left, 0, 0, bottom, right]))
    return graph.add("MaxPool", padded, **attributes)


def shuffle_channels_last(node: NodeProto, graph: Graph) -> str | None:
    """The transposes put around the shuffle cancel those of the convolutions next to it."""
    if node.op_type != "Reshape" or attributes_of(swap := graph.producer(node.input[0])) != {"perm": [0, 2, 1, 3, 4]}:
        return None
    source, grouped_shape = graph.producer(swap.input[0]).input
    batch, groups, channels, height, width = graph.value(grouped_shape)
    x = graph.add("Transpose", source, perm=TO_CHANNELS_LAST)
    x = graph.add("Reshape", x, graph.integers([batch * height * width, groups, channels]))
    x = graph.add("Transpose", x, perm=[0, 2, 1])
    x = graph.add("Reshape", x, graph.integers([batch, height, width, groups * channels]))
    return graph.add("Transpose", x, perm=TO_CHANNELS_FIRST)


def extend_earlier_concat(node: NodeProto, graph: Graph) -> str | None:
    """XNNPACK joins only a few tensors at once. A dense block joins one more than it did before."""
    if node.op_type != "Concat" or len(node.input) <= 2:
        return None
    *known, last = node.input
    for earlier in graph.proto.node:
        if (earlier.op_type, list(earlier.input), earlier.attribute) == ("Concat", known, node.attribute):
            return graph.add("Concat", earlier.output[0], last, **attributes_of(node))
    return None


REWRITES = (square_by_multiplying, drop_nan_guard, pad_pool_with_zeros, shuffle_channels_last, extend_earlier_concat)


def rewritten_nodes(graph: Graph) -> Iterator[NodeProto]:
    for node in graph.proto.node:
        result = next(filter(None, (rewrite(node, graph) for rewrite in REWRITES)), None)
        yield from graph.take_added()
        yield helper.make_node("Identity", [result], node.output) if result else node


def turn_picture(value: onnx.ValueInfoProto) -> None:
    """Makes an input or output channels last, under a new name."""
    shape = value.type.tensor_type.shape
    dimensions = [shape.dim[axis] for axis in TO_CHANNELS_LAST]
    shape.CopyFrom(onnx.TensorShapeProto(dim=dimensions))
    value.name += ".channels_last"


def write_twin(source: Path, inputs: Sequence[Array], destination: Path) -> None:
    model = onnx.load(source)
    graph = model.graph
    nodes = list(rewritten_nodes(Graph(graph)))
    weights = {tensor.name for tensor in graph.initializer}
    fed = [value for value in graph.input if value.name not in weights]
    shapes = {}
    for value, array in zip(fed, inputs, strict=True):
        name, shape = value.name, array.shape
        if array.ndim == 4:
            turn_picture(value)
            shape = array.transpose(TO_CHANNELS_LAST).shape
            nodes.insert(0, helper.make_node("Transpose", [value.name], [name], perm=TO_CHANNELS_FIRST))
        shapes[value.name] = shape
    for value in graph.output:
        name = value.name
        if len(value.type.tensor_type.shape.dim) == 4:
            turn_picture(value)
            nodes.append(helper.make_node("Transpose", [name], [value.name], perm=TO_CHANNELS_LAST))
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    destination.parent.mkdir(parents=True, exist_ok=True)
    assay.convert(model.SerializeToString(), destination, optimize=True, shapes=shapes)
