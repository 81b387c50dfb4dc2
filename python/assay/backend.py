"""Assay behind ONNX's back end interface. This module, unlike the rest of the package, needs the onnx package.

The module itself will do where a back end is asked for. Keyword arguments go to `Session`: `backend="reference"`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from assay.errors import BadArgumentError, UnsupportedError
from assay.session import Feeds, Session

SESSION_OPTIONS = ("backend", "threads")  # ONNX's test runner passes its tolerances along with them


class BackendRep(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [item.name for item in session.get_outputs()])

    def feeds(self, inputs: Any) -> Feeds:
        """Inputs come by name, in the graph's order, or as a lone array."""
        if isinstance(inputs, Mapping):
            return inputs
        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        names = [item.name for item in self.session.get_inputs()]
        if len(given) > len(names):
            raise BadArgumentError(f"{len(given)} inputs were given, but the model has {len(names)}")
        return dict(zip(names, given, strict=False))

    def run(self, inputs: Any, **_options: Any) -> tuple[Any, ...]:
        return self._outputs(*self.session.run(None, self.feeds(inputs)))


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        dtype = np.asarray(value[0]).dtype if value else np.dtype(np.float32)
        return helper.make_tensor_sequence_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
    array = np.asarray(value)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        try:
            cls.prepare(model, device, **options)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f'the device "{device}" is not supported; "CPU" is')
        chosen = {name: options[name] for name in SESSION_OPTIONS if name in options}
        return BackendRep(Session(model.SerializeToString(), **chosen))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,  # noqa: ARG003
        **options: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` is that of the node's domain, and by default the newest. Assay infers the outputs."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise BadArgumentError(f"{len(inputs)} inputs were given, but the node has {len(names)}")
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        declared = [_declare(name, value) for name, value in feeds.items()]
        graph = helper.make_graph([node], "node", declared, [onnx.ValueInfoProto(name=n) for n in node.output if n])
        versions = {"": onnx.defs.onnx_opset_version()}
        versions[node.domain] = options.get("opset_version", versions.get(node.domain, 1))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*item) for item in versions.items()])
        return cls.run_model(model, feeds, device, **options)


supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
