"""ONNX Runtime with planted faults, as a runner that takes `FAULT... MODEL IN_DIR OUT_DIR`.

scale:NODE:FACTOR        multiplies the node's result
fused:FIRST:NODE:FACTOR  likewise, but only where NODE alone reads the result of FIRST, and that is no output
truncate:NODE            has a QuantizeLinear round down
refuse:NODE              fails on a model whose last node this is
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def scale(graph: onnx.GraphProto, name: str, factor: str) -> None:
    for place, node in enumerate(graph.node):
        if node.name == name:
            result, node.output[0] = node.output[0], f"{name}.right"
            graph.initializer.append(numpy_helper.from_array(np.float32(factor), f"{name}.factor"))
            graph.node.insert(place + 1, helper.make_node("Mul", [f"{name}.right", f"{name}.factor"], [result]))


def fused(graph: onnx.GraphProto, first: str, name: str, factor: str) -> None:
    for between in [node.output[0] for node in graph.node if node.name == first]:
        readers = [node.name for node in graph.node if between in node.input]
        if readers == [name] and between not in [output.name for output in graph.output]:
            scale(graph, name, factor)


def truncate(graph: onnx.GraphProto, name: str) -> None:
    for place, node in enumerate(graph.node):
        if node.name == name and node.input[0] != f"{name}.lower":
            graph.initializer.append(numpy_helper.from_array(np.float32(0.5), f"{name}.half"))
            graph.node.insert(place, helper.make_node("Sub", [node.input[0], f"{name}.shift"], [f"{name}.lower"]))
            graph.node.insert(place, helper.make_node("Mul", [node.input[1], f"{name}.half"], [f"{name}.shift"]))
            node.input[0] = f"{name}.lower"


def refuse(graph: onnx.GraphProto, name: str) -> None:
    if graph.node[-1].name == name:
        raise RuntimeError(f"no model may end in {name}")


def run(*words: str) -> None:
    *faults, path, in_dir, out_dir = words
    model = onnx.load(path)
    for kind, *arguments in (fault.split(":") for fault in faults):
        {"scale": scale, "fused": fused, "truncate": truncate, "refuse": refuse}[kind](model.graph, *arguments)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = {value.name: np.load(Path(in_dir, f"input_{i}.npy")) for i, value in enumerate(session.get_inputs())}
    for index, output in enumerate(session.run(None, feeds)):
        np.save(Path(out_dir, f"output_{index}.npy"), output)
    Path(out_dir, "runtime.txt").write_text("The mock")


@contextmanager
def serving(folder: Path, answer: Callable[..., None] = run) -> Iterator[str]:
    """An `exec:` runner that hands its words to `answer` in this process, since starting Python is slow."""
    os.mkfifo(requests := folder / "requests")
    os.mkfifo(replies := folder / "replies")
    script = folder / "runner.sh"
    script.write_text(
        f'printf "%s\\n" "$@" > "{requests}"; read -r error < "{replies}"; echo "$error"; [ -z "$error" ]'
    )

    def complaint(words: list[str]) -> str:
        try:
            answer(*words)
        except Exception as error:  # noqa: BLE001 - each runtime has exceptions of its own
            return repr(error)[:300]
        return ""

    def serve() -> None:
        while words := requests.read_text().splitlines():
            replies.write_text(complaint(words) + "\n")

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield f"exec:sh '{script}'"
    finally:
        requests.write_text("")
        thread.join()
