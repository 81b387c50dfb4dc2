"""Graphs of any number of nodes, deep or wide in one way each, on tensors so small that only their number counts."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8
node = helper.make_node


def declare(name: str, shape: Sequence[int] | None = (1, WIDTH), dtype: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def names(stem: str, count: int) -> list[str]:
    return [f"{stem}{index}" for index in range(count)]


def model_of(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[str] = ("t0",),
    outputs: Sequence[str] | None = None,
    constants: Iterable[onnx.TensorProto] = (),
) -> onnx.ModelProto:
    results = [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output]
    graph = helper.make_graph(nodes, "large", list(map(declare, inputs)), results, list(constants))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def links(count: int, *operators: str) -> list[onnx.NodeProto]:
    """From t0 to t`count`, by the operators in turn."""
    return [node(operators[index % len(operators)], [f"t{index}"], [f"t{index + 1}"]) for index in range(count)]


def constant(name: str, values: ArrayLike) -> onnx.TensorProto:
    return numpy_helper.from_array(np.asarray(values), name)


def weights(count: int, *shape: int) -> list[onnx.TensorProto]:
    values = np.random.default_rng(0).uniform(-0.5, 0.5, (count, *shape)).astype(np.float32)
    return [constant(name, value) for value, name in zip(values, names("w", count), strict=True)]


def readers(count: int) -> list[onnx.NodeProto]:
    return [node("Add", ["t0", f"w{index}"], [f"r{index}"]) for index in range(count)]


def chain(count: int) -> onnx.ModelProto:
    return model_of(links(count, "Tanh", "Softmax"))


def elementwise_chain(count: int) -> onnx.ModelProto:
    return model_of(links(count, "Tanh", "Sigmoid"))


def views(count: int) -> onnx.ModelProto:
    return model_of(
        [*links(count, "Identity", "Transpose", "Transpose", "Flatten"), node("Tanh", [f"t{count}"], ["y"])]
    )


def layers(count: int) -> onnx.ModelProto:
    nodes = links(count, "MatMul", "Tanh")
    for index, product in enumerate(nodes[::2]):
        product.input.append(f"w{index}")
    return model_of(nodes, constants=weights(len(nodes[::2]), WIDTH, WIDTH))


def residual_blocks(count: int) -> onnx.ModelProto:
    """Every block also reads the first picture."""
    blocks = count // 4
    nodes = [node("Reshape", ["x", "shape"], ["t0"])]
    for index in range(blocks):
        nodes.append(node("Conv", [f"t{index}", f"w{index}"], [f"c{index}"]))
        nodes.append(node("Mul", [f"c{index}", "half"], [f"m{index}"]))
        nodes.append(node("Add", [f"m{index}", "t0"], [f"a{index}"]))
        nodes.append(node("Relu", [f"a{index}"], [f"t{index + 1}"]))
    known = [constant("shape", [1, 2, 2, WIDTH // 4]), constant("half", np.float32(0.5))]
    return model_of(nodes, ["x"], constants=[*known, *weights(blocks, 2, 2, 1, 1)])


def shape_arithmetic(count: int) -> onnx.ModelProto:
    """The input's shape is open, as in an exported transformer."""
    nodes = []
    for index in range(count // 3):
        nodes.append(node("Shape", [f"t{index}"], [f"s{index}"]))
        nodes.append(node("Softmax", [f"t{index}"], [f"m{index}"]))
        nodes.append(node("Reshape", [f"m{index}", f"s{index}"], [f"t{index + 1}"]))
    model = model_of(nodes)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


def quantized_chain(count: int) -> onnx.ModelProto:
    nodes = links(count // 3 * 3, "QuantizeLinear", "DequantizeLinear", "Tanh")
    for link in nodes:
        link.input.extend([] if link.op_type == "Tanh" else ["scale", "zero"])
    return model_of(nodes, constants=[constant("scale", np.float32(0.01)), constant("zero", np.int8(0))])


def folded_chain(count: int) -> onnx.ModelProto:
    nodes = [node("Neg", ["w0"], ["t0"]), *links(count, "Tanh", "Neg"), node("Add", ["x", f"t{count}"], ["y"])]
    return model_of(nodes, ["x"], constants=weights(1, WIDTH))


def sum_of_readers(count: int) -> onnx.ModelProto:
    return model_of([*readers(count), node("Sum", names("r", count), ["y"])], constants=weights(count, WIDTH))


def duplicates(count: int) -> onnx.ModelProto:
    nodes = [node("Tanh", ["t0"], [name]) for name in names("r", count)]
    return model_of([*nodes, node("Sum", names("r", count), ["y"])])


def concat_and_split(count: int) -> onnx.ModelProto:
    half = count // 2
    nodes = [*readers(half), node("Concat", names("r", half), ["joined"], axis=1), node("Tanh", ["joined"], ["whole"])]
    nodes.append(node("Split", ["whole"], names("p", half), axis=1, num_outputs=half))
    nodes += [node("Softmax", [f"p{index}"], [f"s{index}"]) for index in range(half)]
    return model_of([*nodes, node("Concat", names("s", half), ["y"], axis=0)], constants=weights(half, WIDTH))


def live_tensors(count: int) -> onnx.ModelProto:
    """Each tensor of a chain is read again on the way back, as in training."""
    half = count // 2
    nodes = links(half, "Softmax")
    nodes += [
        node("Sub", [f"t{half + index}", f"t{half - index - 1}"], [f"t{half + index + 1}"]) for index in range(half)
    ]
    return model_of(nodes)


def inputs_and_outputs(count: int) -> onnx.ModelProto:
    nodes = [node("Tanh", [f"x{index}"], [f"y{index}"]) for index in range(count)]
    return model_of(nodes, names("x", count), names("y", count))


def branches(count: int) -> onnx.ModelProto:
    """Each If ends a stage, and brings two graphs."""
    nodes = [node("ReduceMax", ["t0"], ["most"], keepdims=0), node("Cast", ["most"], ["which"], to=TensorProto.BOOL)]
    for index in range(count // 4):
        sides = {
            side: helper.make_graph([node(kind, [f"t{2 * index}"], ["r"])], side, [], [declare("r", None)])
            for side, kind in (("then_branch", "Tanh"), ("else_branch", "Neg"))
        }
        nodes.append(node("If", ["which"], [f"t{2 * index + 1}"], None, **sides))
        nodes.append(node("Softmax", [f"t{2 * index + 1}"], [f"t{2 * index + 2}"]))
    return model_of(nodes)


def appending_loop(count: int) -> onnx.ModelProto:
    """So many turns, and not nodes."""
    carried = [declare("turn", (), TensorProto.INT64), declare("go", (), TensorProto.BOOL)]
    carried.append(helper.make_tensor_sequence_value_info("items", TensorProto.FLOAT, None))
    steps = [node("Tanh", ["t0"], ["item"]), node("SequenceInsert", ["items", "item"], ["more"])]
    steps.append(node("Identity", ["go"], ["again"]))
    body = helper.make_graph(steps, "turn", carried, [onnx.ValueInfoProto(name=name) for name in ("again", "more")])
    nodes = [node("SequenceEmpty", [], ["none"]), node("Loop", ["turns", "", "none"], ["all"], body=body)]
    nodes.append(node("ConcatFromSequence", ["all"], ["y"], axis=0))
    return model_of(nodes, constants=[constant("turns", count)])


def caffe2_net(operators: Iterable[tuple[str, Sequence[str], str]], result: str) -> str:
    lines = ['name: "large"', 'external_input: "x"', f'external_output: "{result}"']
    for kind, inputs, output in operators:
        reads = " ".join(f'input: "{name}"' for name in inputs)
        lines.append(f'op {{ {reads} output: "{output}" type: "{kind}" }}')
    return "\n".join(lines)


def caffe2_chain(count: int) -> str:
    """It works in place, as such nets do."""
    return caffe2_net(((("Tanh", "Softmax")[index % 2], ["y" if index else "x"], "y") for index in range(count)), "y")


def caffe2_sum(count: int) -> str:
    blobs = ["x", *names("t", count)]
    return caffe2_net([*(("Softmax", [blobs[i]], blobs[i + 1]) for i in range(count)), ("Sum", blobs, "y")], "y")


ONNX_GRAPHS: list[Callable[[int], onnx.ModelProto]] = [
    chain,
    elementwise_chain,
    views,
    layers,
    residual_blocks,
    shape_arithmetic,
    quantized_chain,
    folded_chain,
    sum_of_readers,
    duplicates,
    concat_and_split,
    live_tensors,
    inputs_and_outputs,
    branches,
    appending_loop,
]
TFLITE_GRAPHS = [chain, layers, sum_of_readers, inputs_and_outputs]
CAFFE2_GRAPHS = [caffe2_chain, caffe2_sum]
