"""Samples for the quantiser, and ONNX Runtime as the judge of its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from PIL import Image, ImageEnhance, ImageOps

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def variations(pictures: Sequence[Path], count: int, seed: int) -> np.ndarray:
    """Crops, mirrored and lit at random, as ImageNet's networks take them."""
    rng = np.random.default_rng(seed)
    samples = []
    for index in range(count):
        picture = Image.open(pictures[index % len(pictures)]).convert("RGB")
        side = int(min(picture.size) * rng.uniform(0.5, 1))
        left, top = (int(rng.integers(0, extent - side + 1)) for extent in picture.size)
        picture = picture.crop((left, top, left + side, top + side)).resize((224, 224), Image.Resampling.BILINEAR)
        picture = ImageOps.mirror(picture) if rng.random() < 0.5 else picture
        picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.7, 1.3))
        samples.append(
            ((np.asarray(picture, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)
        )
    return np.stack(samples)


def runtime_session(path: Path, *, fused: bool = True, saved: Path | None = None) -> onnxruntime.InferenceSession:
    """Without VNNI its default integer kernels saturate, so the exact ones are asked for."""
    options = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if fused else levels.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.optimized_model_filepath = str(saved or "")
    return onnxruntime.InferenceSession(path, options)


def runtime_outputs(path: Path, samples: np.ndarray, *, fused: bool = True, batch: int = 1) -> np.ndarray:
    """The first output of a model of one input."""
    session = runtime_session(path, fused=fused)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: samples[i : i + batch]})[0] for i in range(0, len(samples), batch)])


def fused_operators(path: Path) -> list[str]:
    saved = path.with_suffix(".fused.onnx")
    runtime_session(path, saved=saved)
    return [node.op_type for node in onnx.load(saved).graph.node]


def relative_error(actual: Any, expected: Any) -> float:
    return float(np.linalg.norm(np.subtract(actual, expected)) / max(np.linalg.norm(expected), 1e-30))


def quantize_with_onnx_runtime(source: Path, target: Path, samples: list[dict[str, np.ndarray]], **options) -> Path:
    class Reader(quantization.CalibrationDataReader):
        rest = iter(samples)

        def get_next(self):
            return next(self.rest, None)

    quantization.quantize_static(source, target, Reader(), **options)
    return target
