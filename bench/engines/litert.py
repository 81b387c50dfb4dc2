"""LiteRT with its default delegate, XNNPACK; and its reference kernels, which say what an int8 model must give."""

import functools
import importlib.metadata
from collections.abc import Callable
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.engines import Array


class Runner:
    def __init__(self, model: Path, data: Array, threads: int) -> None:
        self._interpreter = Interpreter(str(model), num_threads=threads)
        feed(self._interpreter, data)
        if not any(node["op_name"] == "DELEGATE" for node in self._interpreter._get_ops_details()):
            raise RuntimeError("XNNPACK took no part of the model")
        # The native call under `invoke`, so that no more Python is timed here than for Assay.
        self.run: Callable[[], object] = functools.partial(self._interpreter._interpreter.Invoke, 0)
        self.version = importlib.metadata.version("ai-edge-litert")

    def output(self) -> Array:
        return result_of(self._interpreter)


def feed(interpreter: Interpreter, data: Array) -> None:
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], data)


def result_of(interpreter: Interpreter) -> Array:
    result: Array = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    return result


def reference_output(model: Path, data: Array) -> Array:
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    feed(interpreter, data)
    interpreter.invoke()
    return result_of(interpreter)
