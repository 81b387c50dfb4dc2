"""Runs a model on OpenVINO's CPU plug-in, held to float32: left alone, it uses bfloat16 where it can."""

import sys
from pathlib import Path

from protocol import Array, Result, serve


def run(model: Path, inputs: list[Array]) -> Result:
    # Importing OpenVINO sends a usage event, unless its telemetry package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    if any(port.element_type == openvino.Type.bf16 for port in (*compiled.inputs, *compiled.outputs)):
        raise ValueError("NumPy has no bfloat16, and OpenVINO would take it for float16")
    return Result(compiled(inputs).to_tuple(), f"OpenVINO {openvino.get_version().split('-')[0]}")


if __name__ == "__main__":
    serve(run, "openvino")
