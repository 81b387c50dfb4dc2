"""LiteRT with its default delegate, XNNPACK; and its reference kernels, which say what an int8 model must give."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import ai_edge_litert
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.engines import Array


class Runner:
    version: str = ai_edge_litert.__version__

    def __init__(self, model: Path, inputs: Sequence[Array], threads: int) -> None:
        self._interpreter = Interpreter(str(model), num_threads=threads)
        feed(self._interpreter, inputs)
        self.run: Callable[[], object] = functools.partial(self._interpreter._interpreter.Invoke, 0)
        self.run()

    @functools.cached_property
    def remark(self) -> str | None:
        """Names what XNNPACK has left to LiteRT's slower kernels."""
        # The delegate's nodes come last, and so displace those that they stand for.
        producers = {tensor: node for node in self._interpreter._get_ops_details() for tensor in node["outputs"]}
        pending, operators = [output["index"] for output in self._interpreter.get_output_details()], set()
        while pending:
            if node := producers.pop(pending.pop(), None):
                operators.add(node["op_name"])
                pending.extend(node["inputs"])
        if "DELEGATE" not in operators:
            raise RuntimeError("XNNPACK took no part of the model")
        left = sorted(operators - {"DELEGATE"})
        return f"{', '.join(left)} outside XNNPACK" if left else None

    def outputs(self) -> list[Array]:
        return results_of(self._interpreter)


def feed(interpreter: Interpreter, inputs: Sequence[Array]) -> None:
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)


def results_of(interpreter: Interpreter) -> list[Array]:
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def reference_outputs(model: Path, inputs: Sequence[Array]) -> list[Array]:
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    feed(interpreter, inputs)
    interpreter.invoke()
    return results_of(interpreter)
