"""Pieces of a model, run one after another in another runtime, give what the whole does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_size_t, c_void_p, pointer
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper

import tflite_models as tfl
from assay import _library as library
from assay import _structs as c
from assay import _tools as tools
from assay import _values as values
from assay._model import Model
from assay.errors import BadArgumentError
from onnx_support import floats, integers, make_graph, make_model, onnx_runtime
from support import assert_all_agree, load_numbered, stage

NAMES = POINTER(c_char_p)


class Links(Structure):
    _fields_ = (
        ("node", POINTER(c.NodeInfo)),
        ("input_count", c_size_t),
        ("inputs", NAMES),
        ("output_count", c_size_t),
        ("outputs", NAMES),
        ("makes_constants", c_bool),
    )


class Topology(Structure):
    _fields_ = (("node_count", c_size_t), ("nodes", POINTER(POINTER(Links))))


class CutOptions(c.Options):
    _fields_ = (
        ("size", c_size_t),
        ("nodes", POINTER(POINTER(c.NodeInfo))),
        ("node_count", c_size_t),
        ("outputs", NAMES),
        ("output_count", c_size_t),
        ("inputs", NAMES),
        ("input_count", c_size_t),
    )


def bind(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return library.bind(library.holding_gil, name, result, *arguments)


topology = bind("model_topology", POINTER(Topology), c_void_p)
record = bind("model_record", c_int, c_void_p, POINTER(library.TENSOR), c_void_p, library.HANDLE_OUT, library.ERROR)
recording_free = bind("recording_free", None, c_void_p)
model_cut = bind("model_cut", c_int, c_void_p, POINTER(CutOptions), library.HANDLE_OUT, library.ERROR)


@dataclass
class Piece:
    path: Path
    inputs: list[str]
    outputs: list[str]


class Cutter:
    def __init__(self, path: Path, inputs: Sequence[Any], folder: Path) -> None:
        self.model, self.inputs, self.folder, self.kept = Model(str(path)), inputs, folder, []
        lent = [pointer(values.lend(*pair, self.kept)) for pair in zip(inputs, self.model.inputs, strict=True)]
        self.recording = c_void_p()
        library.call(record, self.model.handle, (library.TENSOR * len(lent))(*lent), None, self.recording)
        found = topology(self.model.handle).contents
        self.links = [node.contents for node in found.nodes[: found.node_count]]
        info = library.model_describe(self.model.handle).contents
        self.nodes = {node.contents.name.decode(): node for node in info.nodes[: info.node_count]}

    def cut(self, *nodes: Any, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Piece:
        chosen = [self.nodes[node] if isinstance(node, str) else node for node in nodes]
        options = CutOptions(
            nodes=(POINTER(c.NodeInfo) * len(nodes))(*chosen),
            node_count=len(nodes),
            outputs=(c_char_p * len(outputs))(*map(str.encode, outputs)),
            output_count=len(outputs),
            inputs=(c_char_p * len(inputs))(*map(str.encode, inputs)),
            input_count=len(inputs),
        )
        piece = c_void_p()
        library.call(model_cut, self.recording, options, piece)
        path = self.folder / ("piece.tflite" if self.model.format in ("TFLite", "Circle") else "piece.onnx")
        library.call(tools.model_write, piece, bytes(path), None)
        info = library.model_describe(piece).contents
        ends = info.inputs[: info.input_count], info.outputs[: info.output_count]
        names = [[value.contents.name.decode() for value in end] for end in ends]
        library.model_close(piece)
        return Piece(path, *names)

    def run_in_pieces(self, width: int) -> list[np.ndarray]:
        known = dict(zip(self.model.input_names, self.inputs, strict=True))
        nodes = [links.node for links in self.links if not links.makes_constants]
        for first in range(0, len(nodes), width):
            piece = self.cut(*nodes[first : first + width])
            known.update(zip(piece.outputs, run_elsewhere(piece, known), strict=True))
        return [known[output.name] for output in self.model.outputs]


def run_elsewhere(piece: Piece, known: dict[str, Any]) -> list[np.ndarray]:
    if piece.path.suffix == ".tflite":
        return tfl.run_litert(piece.path, [known[name] for name in piece.inputs])
    return onnx_runtime(onnx.load(piece.path), {name: known[name] for name in piece.inputs})


Opener = Callable[..., Cutter]


@pytest.fixture
def cutter(tmp_path: Path) -> Iterator[Opener]:
    with ExitStack() as stack:

        def start(model: Path | onnx.ModelProto, *inputs: Any) -> Cutter:
            opened = Cutter(Path(stage(tmp_path, model)[0]), inputs, tmp_path)
            stack.callback(lambda: recording_free(opened.recording))
            return opened

        yield start


def slow(*arguments: Any) -> Any:
    return pytest.param(*arguments, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("onnx/mnist-8", 1),
        ("onnx/mnist-external-data", 2),
        ("onnx/micro-kws-qdq", 3),
        ("onnx/micro-kws-qoperator", 1),
        ("onnx/silero-vad", 2),
        ("tflite/mlperf-resnet-int8", 1),
        ("tflite/mnist-lstm-float", 1),
        ("tflite/if-dynamic", 1),
        ("tflite/while-dynamic", 1),
        ("circle/speech-recognition", 2),
        ("caffe2/lenet-mnist", 1),
        slow("onnx/ppocr-cls", 7),
        slow("onnx/yunet-n-dynamic", 9),
        slow("tflite/blazeface-short-fp16", 5),
    ],
)
def test_published_models(cutter: Opener, corpus: Path, name: str, width: int) -> None:
    folder = corpus / name
    opened = cutter(next(folder.glob(f"*.{folder.parent.name}"), folder), *load_numbered(folder, "input"))
    assert_all_agree(opened.run_in_pieces(width), load_numbered(folder, "output"))


RNG = np.random.default_rng(0)
X = floats(RNG, 2, 4)


def quantised_product() -> onnx.ModelProto:
    nodes = [
        helper.make_node("Relu", ["x"], ["a"], "relu"),
        helper.make_node("Neg", ["x"], ["unused"], "dead"),
        helper.make_node("DequantizeLinear", ["stored", "scale"], ["w"], "weights"),
        helper.make_node("Gemm", ["a", "w"], ["b"], "product", alpha=0.5),
        helper.make_node("Shape", ["x"], ["shape"], "shape"),
        helper.make_node("Reshape", ["b", "shape"], ["c"], "reshape"),
        helper.make_node("MatMul", ["c", "w"], ["y"], "again"),
    ]
    constants = {"stored": np.arange(16, dtype=np.int8).reshape(4, 4), "scale": np.array(0.1, np.float32)}
    return make_model(nodes, {"x": X}, constants, opset=13, is_open=True)


def test_the_topology_lists_the_live_nodes(cutter: Opener) -> None:
    opened = cutter(quantised_product(), X)
    seen = {n.node.contents.name: (n.inputs[: n.input_count], n.outputs[0], n.makes_constants) for n in opened.links}
    assert list(seen) == [b"relu", b"weights", b"product", b"shape", b"reshape", b"again"]
    assert seen[b"weights"] == ([], b"w", True)
    assert seen[b"product"] == ([b"a", b"w"], b"b", False)


def test_nodes_and_constants_come_back_as_they_were(cutter: Opener) -> None:
    model = quantised_product()
    piece = cutter(model, X).cut("product", "reshape")
    written = onnx.load(piece.path)
    onnx.checker.check_model(written, full_check=True)
    assert (piece.inputs, piece.outputs) == (["a"], ["c"])
    assert list(written.graph.node) == [model.graph.node[index] for index in (2, 3, 5)]
    assert written.opset_import == model.opset_import
    assert written.graph.initializer[:2] == model.graph.initializer[:]
    assert onnx.numpy_helper.to_array(written.graph.initializer[2]).tolist() == [2, 4]


def test_a_piece_between_tensors(cutter: Opener) -> None:
    piece = cutter(quantised_product(), X).cut(inputs=["b", "w"], outputs=["y", "c"])
    assert (piece.inputs, piece.outputs) == (["x", "w", "b"], ["y", "c"])


@pytest.mark.parametrize(
    ("nodes", "outputs", "message"),
    [
        ([], [], "needs nodes or outputs"),
        (["dead"], [], "lead to no output"),
        ([], ["nothing"], 'no tensor named "nothing"'),
        (["relu"], ["y"], 'no node of the piece makes its output "y"'),
    ],
)
def test_senseless_pieces_are_refused(cutter: Opener, nodes: list[str], outputs: list[str], message: str) -> None:
    with pytest.raises(BadArgumentError, match=message):
        cutter(quantised_product(), X).cut(*nodes, outputs=outputs)


def test_captures_functions_and_sequences(cutter: Opener) -> None:
    then = make_graph([helper.make_node("Add", ["a", "offset"], ["sum"], "inner")], [], ["sum"])
    otherwise = make_graph([helper.make_node("Neg", ["a"], ["negated"])], [], ["negated"])
    nodes = [
        helper.make_node("Twice", ["x"], ["a"], "call", domain="local"),
        helper.make_node("If", ["flag"], ["b"], "choice", then_branch=then, else_branch=otherwise),
        helper.make_node("SequenceConstruct", ["a", "b"], ["both"], "pack"),
        helper.make_node("SequenceAt", ["both", "last"], ["y"], "pick"),
    ]
    inputs = {"x": X, "flag": np.array(True)}
    model = make_model(nodes, inputs, {"offset": X, "last": integers(1).reshape(())})
    body = [helper.make_node("Add", ["v", "v"], ["doubled"], "add")]
    model.functions.append(helper.make_function("local", "Twice", ["v"], ["doubled"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("local", 1))
    opened = cutter(model, *inputs.values())
    assert_all_agree(opened.run_in_pieces(1), [3 * X])
    assert opened.cut("inner").inputs == ["flag", "a"]
    assert opened.cut("call/add").outputs == ["a"]
    assert opened.cut("pick").inputs == opened.cut("pack").inputs == ["a", "b"]


def test_tflite_tensors_of_one_name_are_kept_apart(cutter: Opener, tmp_path: Path) -> None:
    x, a, b = (tfl.Tensor(X.shape, name="same") for _ in range(3))
    operators = [tfl.Operator("NEG", [x], [a]), tfl.Operator("RELU", [a], [b])]
    path = tfl.save(tmp_path, *operators, tfl.Operator("MAXIMUM", [b, x], [tfl.Tensor(X.shape, name="y")]))
    assert_all_agree(cutter(path, X).run_in_pieces(1), [np.abs(X)])
