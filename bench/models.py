"""The table of models, and where their files lie."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT.parent / "shared" / "corpus" / "tflite"
LABELS_FILE = "imagenet-labels.txt"


@dataclass(frozen=True)
class Model:
    """An ImageNet classifier of timm's in float32, and the way it is exported."""

    engines: ClassVar = ("assay", "onnxruntime", "openvino")
    calls_per_run: ClassVar = 1

    name: str
    source: str  # its name at huggingface.co
    input_shape: tuple[int, ...] = (1, 3, 224, 224)
    keep_batch_norm: bool = False
    timed_by_default: bool = True

    def file(self, folder: Path) -> Path:
        return folder / f"{self.name}.onnx"

    def input_file(self, folder: Path) -> Path:
        return folder / self.name / "input_0.npy"

    def expected_file(self, folder: Path) -> Path:
        """PyTorch's output for the input file."""
        return folder / self.name / "output_0.npy"

    def is_exported(self, folder: Path) -> bool:
        return all(file.exists() for file in (self.file(folder), self.input_file(folder), self.expected_file(folder)))


@dataclass(frozen=True)
class Int8Model:
    """A TFLite model with an int8 input and output. Its expected output is computed when it is timed."""

    engines: ClassVar = ("assay", "litert")
    timed_by_default: ClassVar = True

    name: str
    in_corpus: bool = False
    calls_per_run: int = 1  # timed together, where one is too short for the clock

    def file(self, folder: Path) -> Path:
        return CORPUS / self.name / "model.tflite" if self.in_corpus else folder / f"{self.name}.tflite"

    def input_file(self, folder: Path) -> Path:
        return (CORPUS if self.in_corpus else folder) / self.name / "input_0.npy"

    def is_exported(self, folder: Path) -> bool:
        return self.file(folder).exists() and self.input_file(folder).exists()


FLOAT_MODELS = {
    model.name: model
    for model in (
        Model("resnet50", "timm/resnet50.a1_in1k"),
        Model("resnet18", "timm/resnet18.a1_in1k"),
        Model("resnet50-unfolded", "timm/resnet50.a1_in1k", keep_batch_norm=True, timed_by_default=False),
    )
}
MOBILENET = Int8Model("mobilenetv2-int8")
INT8_MODELS = {
    model.name: model
    for model in (
        MOBILENET,
        Int8Model("mlperf-vww-int8", in_corpus=True, calls_per_run=20),
        Int8Model("mlperf-resnet-int8", in_corpus=True, calls_per_run=20),
        Int8Model("mlperf-kws-int8", in_corpus=True, calls_per_run=50),
        Int8Model("mlperf-anomaly-int8", in_corpus=True, calls_per_run=200),
    )
}
MODELS: dict[str, Model | Int8Model] = {**FLOAT_MODELS, **INT8_MODELS}


def default_folder() -> Path:
    return Path(os.environ.get("ASSAY_MODELS_DIR") or ROOT / "build" / "models")


MINILM = "Xenova/all-MiniLM-L6-v2"  # published as ONNX
TRANSFORMERS = {
    "distilbert": "distilbert/distilbert-base-uncased",
    "vit": "google/vit-base-patch16-224",
    "detr": "facebook/detr-resnet-50",
    "whisper": "openai/whisper-tiny",
    "distilgpt2": "distilbert/distilgpt2",
}
EXPORTERS = ("torchscript", "dynamo")


def transformer_file(folder: Path, name: str, exporter: str | None = None) -> Path:
    return folder / (f"{name}-{exporter}" if exporter else name) / "model.onnx"
