"""Small networks, and second models made of any network: disguised, and with faults planted in them."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Builder:
    def __init__(self):
        self.rng, self.nodes, self.constants = np.random.default_rng(0), [], []

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, scale=1.0, centre=0.0):
        return self.constant((centre + scale * self.rng.standard_normal(shape)).astype(np.float32))

    def node(self, operator, *inputs, **attributes):
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def finish(self, input_shape, output):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, input_shape)
        y = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "network", [x], [y], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return onnx.shape_inference.infer_shapes(model)


def small_cnn() -> onnx.ModelProto:
    """A stem, residual blocks and an inverted bottleneck, with batch norms that are not folded."""
    b = Builder()

    def layer(x, inputs, outputs, size, stride=1, groups=1):
        filters = b.weights(outputs, inputs // groups, size, size, scale=(2 * groups / inputs) ** 0.5 / size)
        x = b.node(
            "Conv", x, filters, kernel_shape=[size] * 2, pads=[size // 2] * 4, strides=[stride] * 2, group=groups
        )
        statistics = [b.weights(outputs, scale=0.1, centre=centre) for centre in (1, 0, 0, 1)]
        return b.node("BatchNormalization", x, *statistics, epsilon=1e-5)

    x = b.node("Relu", layer("x", 3, 8, 3, stride=2))
    x = b.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for _ in range(2):
        x = b.node("Relu", b.node("Add", layer(b.node("Relu", layer(x, 8, 8, 3)), 8, 8, 3), x))
    limits = b.constant(np.float32(0)), b.constant(np.float32(6))
    wide = b.node("Clip", layer(b.node("Clip", layer(x, 8, 24, 1), *limits), 24, 24, 3, groups=24), *limits)
    x = b.node("Flatten", b.node("GlobalAveragePool", b.node("Add", layer(wide, 24, 8, 1), x)))
    return b.finish([1, 3, 40, 40], b.node("Softmax", b.node("Gemm", x, b.weights(8, 10, scale=0.1), b.weights(10))))


def small_transformer(tokens: int = 12, width: int = 32, heads: int = 4) -> onnx.ModelProto:
    b = Builder()

    def linear(x, inputs, outputs):
        product = b.node("MatMul", x, b.weights(inputs, outputs, scale=inputs**-0.5))
        return b.node("Add", product, b.weights(outputs, scale=0.1))

    def split_heads(x, order):
        shape = b.constant(np.array([1, tokens, heads, width // heads]))
        return b.node("Transpose", b.node("Reshape", linear(x, width, width), shape), perm=order)

    def add_and_normalize(x, y):
        affine = b.weights(width, scale=0.1, centre=1), b.weights(width, scale=0.1)
        return b.node("LayerNormalization", b.node("Add", x, y), *affine, axis=-1, epsilon=1e-12)

    def scalar(operator, x, number):
        return b.node(operator, x, b.constant(np.float32(number)))

    x = "x"
    for _ in range(2):
        q, k, v = (split_heads(x, order) for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        weights = b.node("Softmax", scalar("Div", b.node("MatMul", q, k), (width // heads) ** 0.5), axis=-1)
        mixed = b.node("Transpose", b.node("MatMul", weights, v), perm=[0, 2, 1, 3])
        x = add_and_normalize(
            x, linear(b.node("Reshape", mixed, b.constant(np.array([1, tokens, width]))), width, width)
        )
        wide = linear(x, width, 2 * width)
        gelu = scalar("Mul", b.node("Mul", wide, scalar("Add", b.node("Erf", scalar("Div", wide, 2**0.5)), 1)), 0.5)
        x = add_and_normalize(x, linear(gelu, 2 * width, width))
    return b.finish([1, tokens, width], x)


def disguise(model: onnx.ModelProto, seed: int = 0) -> dict[str, str]:
    """Deals the model's names out anew, so that each survives and lies, and puts its nodes in another valid order.
    Returns the nodes' new names by their old ones."""
    rng, graph = random.Random(seed), model.graph
    del graph.value_info[:]

    def deal(names):
        return dict(zip(names, rng.sample(names, len(names)), strict=True))

    tensors = deal([name for node in graph.node for name in node.output] + [c.name for c in graph.initializer])
    tensors |= {value.name: f"input{index}" for index, value in enumerate(graph.input)} | {"": ""}
    nodes = deal([node.name for node in graph.node])
    for item in (*graph.input, *graph.output, *graph.initializer):
        item.name = tensors[item.name]
    for node in graph.node:
        node.name = nodes[node.name]
        node.input[:], node.output[:] = [tensors[n] for n in node.input], [tensors[n] for n in node.output]

    made, waiting, order = {item.name for item in (*graph.input, *graph.initializer)} | {""}, list(graph.node), []
    while waiting:
        order.append(waiting.pop(rng.choice([i for i, node in enumerate(waiting) if made.issuperset(node.input)])))
        made.update(order[-1].output)
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in order]
    del graph.node[:]
    graph.node.extend(copies)
    return nodes


def set_attribute(node: onnx.NodeProto, name: str, value) -> None:
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


def get_attribute(node: onnx.NodeProto, name: str):
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), None)


def change_weights(model: onnx.ModelProto, node: onnx.NodeProto, change: Callable[[np.ndarray], None]) -> None:
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == node.input[1])
    array = numpy_helper.to_array(tensor).copy()
    change(array)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def insert_after(
    model: onnx.ModelProto, node: onnx.NodeProto, operator: str, operand: np.ndarray, **attributes
) -> None:
    name, result = f"{node.name}_{operator}", node.output[0]
    node.output[0] = f"{name}_in"
    model.graph.initializer.append(numpy_helper.from_array(operand, f"{name}_operand"))
    model.graph.node.append(helper.make_node(operator, [f"{name}_in", f"{name}_operand"], [result], name, **attributes))


def shift_padding(_, node):
    top, left, bottom, right = get_attribute(node, "pads")
    set_attribute(node, "pads", [top - 1, left - 1, bottom + 1, right + 1])


def swap_channels(model, node):
    def swap(array):
        channels = array if node.op_type == "Conv" else array.T
        channels[[1, 2]] = channels[[2, 1]]

    change_weights(model, node, swap)


def reverse_inputs(model, node):
    change_weights(model, node, lambda array: np.copyto(array, array[:, ::-1].copy()))


def nudge_weight(model, node):
    """The largest one, by 2%: a small one may belong to a channel that is dead."""
    change_weights(model, node, lambda array: np.multiply.at(array.reshape(-1), np.abs(array).argmax(), 1.02))


def change_epsilon(model, node):
    if node.op_type == "Add":  # of a normalisation that is spelt out
        node.input[1] = f"{node.name}_epsilon"
        model.graph.initializer.append(numpy_helper.from_array(np.float32(1e-5), node.input[1]))
    else:
        set_attribute(node, "epsilon", 1e-3 if node.op_type == "BatchNormalization" else 1e-5)


PLANTERS = {
    "padding": shift_padding,
    "stride": lambda _, node: set_attribute(node, "strides", [1, 1]),
    "axis": lambda _, node: set_attribute(node, "axis", -2),
    "epsilon": change_epsilon,
    "channels": swap_channels,
    "bgr": reverse_inputs,
    "weight": nudge_weight,
    "scale": lambda model, node: change_weights(model, node, lambda array: np.multiply(array, 1.1, out=array)),
    "extra_factor": lambda model, node: insert_after(model, node, "Mul", np.float32(0.5)),
    "ceiling": lambda model, node: insert_after(model, node, "Min", np.float32(0.5)),
}


@dataclass(frozen=True)
class Fault:
    kind: str
    operator: str
    index: int  # among the nodes of that operator that can take it
    cause: str | None = None

    def __str__(self):
        return f"{self.kind}-{self.operator}{self.index}"

    def plant(self, model: onnx.ModelProto) -> str:
        """Returns the guilty node's name."""
        stored = {tensor.name for tensor in model.graph.initializer}
        nodes = [node for node in model.graph.node if node.op_type == self.operator]
        if self.kind == "padding":
            nodes = [node for node in nodes if min(get_attribute(node, "pads")) > 0]
        if (self.kind, self.operator) == ("epsilon", "Add"):
            rooted = {node.input[0] for node in model.graph.node if node.op_type == "Sqrt"}
            nodes = [node for node in nodes if node.output[0] in rooted]
        if self.operator == "MatMul":
            nodes = [node for node in nodes if node.input[1] in stored]
        PLANTERS[self.kind](model, nodes[self.index])
        return nodes[self.index].name


def optimize_with_onnx_runtime(source: Path, target: Path, level: str) -> Path:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath, options.log_severity_level, options.intra_op_num_threads = str(target), 3, 1
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return target
