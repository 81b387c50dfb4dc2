"""Runs an ONNX model on ONNX Runtime's CPU provider, with its default optimisations: faults hide in fusions too."""

import os
from pathlib import Path

from protocol import Array, Result, serve


def run(model: Path, inputs: list[Array]) -> Result:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised too
    if os.environ.get("ASSAY_ORT_OPTIMIZE") == "0":
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {value.name: array for value, array in zip(session.get_inputs(), inputs, strict=True)}
    return Result(session.run(None, feeds), f"ONNX Runtime {onnxruntime.__version__}")


if __name__ == "__main__":
    serve(run, "onnxruntime")
