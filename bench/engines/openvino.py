"""OpenVINO's CPU plug-in, set for latency and held to float32: left alone, it uses bfloat16 where it can."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bench.engines import Array

# Importing OpenVINO sends a usage event, unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

VERSION: str = openvino.get_version().split("-")[0]


def compile_for(core: openvino.Core, model: openvino.Model, threads: int) -> openvino.CompiledModel:
    # OpenVINO silently caps the threads at the physical cores, unless it is allowed their siblings too.
    for siblings in (False, True):
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": siblings,
        }
        compiled = core.compile_model(model, "CPU", settings)
        if compiled.get_property("INFERENCE_NUM_THREADS") == threads:
            return compiled
    raise RuntimeError(f"OpenVINO will not use {threads} threads on this machine")


class Runner:
    version = VERSION

    def __init__(self, model: Path, inputs: Sequence[Array], threads: int) -> None:
        core = openvino.Core()
        graph = core.read_model(model)
        if graph.is_dynamic():
            graph.reshape({index: list(array.shape) for index, array in enumerate(inputs)})
        self._request = compile_for(core, graph, threads).create_infer_request()
        self._inputs = inputs
        for index, array in enumerate(inputs):
            self._request.set_input_tensor(index, openvino.Tensor(array, shared_memory=True))
        native = openvino._pyopenvino.InferRequest.infer
        self.run: Callable[[], object] = functools.partial(native, self._request, {}, True, False)
        self.run()

    def outputs(self) -> list[Array]:
        return [np.array(tensor.data) for tensor in self._request.output_tensors]


class Decoder:
    """Two requests take turns, so that each reads the cache in the place where the other has left it."""

    version = VERSION

    def __init__(self, model: Path, threads: int) -> None:
        core = openvino.Core()
        graph = core.read_model(model)
        graph.reshape({value: [1, *list(value.partial_shape)[1:]] for value in graph.inputs})
        compiled = compile_for(core, graph, threads)
        self._requests = [compiled.create_infer_request() for _ in range(2)]

    def step(self, inputs: Sequence[Array]) -> Sequence[Array]:
        self._requests.reverse()
        return list(self._requests[0].infer(list(inputs), share_inputs=True, share_outputs=True).values())
