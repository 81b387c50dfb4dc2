"""ONNX Runtime with slower 8-bit products, for a processor without VNNI, on which its usual ones can saturate."""

from bench.engines import onnxruntime


class Runner(onnxruntime.Runner):
    settings = (("session.x64quantprecision", "1"),)
    remark = "wrong by default, so timed with `session.x64quantprecision`"
