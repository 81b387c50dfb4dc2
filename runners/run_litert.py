"""Runs a .tflite file on the reference kernels of LiteRT or, failing that, TensorFlow. THREAD sets their threads."""

import importlib
import importlib.util
import os
from pathlib import Path
from typing import Any

from protocol import Array, Result, serve

# What each rule makes of 1/4 and -2/4.
ROUNDINGS = {(1, -1): "double", (0, -1): "litert", (0, 0): "single"}


class Runtime:
    def __init__(self) -> None:
        if importlib.util.find_spec("ai_edge_litert") or not importlib.util.find_spec("tensorflow"):
            name, package, modules = "LiteRT", "ai_edge_litert", "ai_edge_litert"
        else:
            name, package, modules = "TensorFlow Lite", "tensorflow", "tensorflow.lite.python"
        self.name = f"{name} {importlib.import_module(package).__version__}"
        self.api = importlib.import_module(f"{modules}.interpreter")
        self.schema = importlib.import_module(f"{modules}.schema_py_generated")

    def run(self, model: bytes, inputs: list[Array]) -> list[Array]:
        interpreter = self.api.Interpreter(
            model_content=model,
            experimental_op_resolver_type=self.api.OpResolverType.BUILTIN_REF,
            num_threads=thread_count(),
        )
        fed = list(zip(interpreter.get_input_details(), inputs, strict=True))
        for detail, array in fed:
            if tuple(detail["shape"]) != array.shape:
                interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
        for detail, array in fed:
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    def probe_rounding(self) -> str | None:
        """Releases differ in FULLY_CONNECTED, and so do builds of one release, so it is measured."""
        import numpy as np

        (quarters,) = self.run(quartering_model(self.schema), [np.array([[1], [-2]], np.int8)])
        return ROUNDINGS.get((int(quarters[0, 0]), int(quarters[1, 0])))


def thread_count() -> int | None:
    setting = os.environ.get("THREAD") or "-1"
    if not setting.removeprefix("-").isdecimal():
        raise ValueError(f'THREAD takes a whole number, not "{setting}"')
    return int(setting) if int(setting) > 0 else None


def quartering_model(schema: Any) -> bytes:
    """An int8 FULLY_CONNECTED that divides each of two numbers by four."""
    import flatbuffers

    def table(name: str, **fields: object) -> Any:
        result = getattr(schema, f"{name}T")()
        vars(result).update(fields)
        return result

    def tensor(rows: int, scale: float, buffer: int = 0) -> Any:
        quantization = table("QuantizationParameters", scale=[scale], zeroPoint=[0])
        return table("Tensor", shape=[rows, 1], type=schema.TensorType.INT8, buffer=buffer, quantization=quantization)

    operator = table(
        "Operator",
        inputs=[0, 1, -1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
        builtinOptions=table("FullyConnectedOptions"),
    )
    tensors = [tensor(2, 1.0), tensor(1, 0.25, buffer=1), tensor(2, 1.0)]
    code = schema.BuiltinOperator.FULLY_CONNECTED
    model = table(
        "Model",
        version=3,
        operatorCodes=[table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, version=6)],
        subgraphs=[table("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[operator])],
        buffers=[table("Buffer"), table("Buffer", data=[1])],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run(model: Path, inputs: list[Array]) -> Result:
    content = model.read_bytes() if model.is_file() else b""
    if content[4:8] != b"TFL3":
        raise ValueError(f"LiteRT reads .tflite files, and {model} is not one; `assay convert` may make one of it")
    runtime = Runtime()
    return Result(runtime.run(content, inputs), f"{runtime.name} (reference kernels)", runtime.probe_rounding())


if __name__ == "__main__":
    serve(run, "ai-edge-litert")
