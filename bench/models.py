"""The table of models, and where their files lie."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import ROOT
from bench.engines import Array

CORPUS = ROOT.parent / "shared" / "corpus"
LABELS_FILE = "imagenet-labels.txt"


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    stored_as: str  # under the folder of models, or under the corpus
    in_corpus: bool = False
    tokens: int = 0  # that a run generates, if this is a language model with a cache

    @property
    def is_int8(self) -> bool:
        return self.stored_as.endswith(".tflite")

    def file(self, folder: Path) -> Path:
        return (CORPUS if self.in_corpus else folder) / self.stored_as

    def twin(self, folder: Path) -> Path:
        """The same network in the other format, for the peer that cannot read the file."""
        return folder / self.name / ("twin.onnx" if self.is_int8 else "twin.tflite")

    def tensor_folder(self, folder: Path) -> Path:
        return self.file(folder).parent if self.in_corpus else folder / self.name

    def input_files(self, folder: Path) -> list[Path]:
        return numbered_files(self.tensor_folder(folder), "input")

    def expected_files(self, folder: Path) -> list[Path]:
        return numbered_files(self.tensor_folder(folder), "output")

    def save_tensors(self, folder: Path, inputs: Sequence[Array], expected: Sequence[Array]) -> None:
        """The first input comes last, so that an interrupted export is not taken for a finished one."""
        self.tensor_folder(folder).mkdir(parents=True, exist_ok=True)
        for stem, tensors in (("output", expected), ("input", inputs)):
            for index in reversed(range(len(tensors))):
                np.save(self.tensor_folder(folder) / f"{stem}_{index}.npy", tensors[index])

    def is_exported(self, folder: Path) -> bool:
        return self.file(folder).exists() and bool(self.input_files(folder))


def numbered_files(folder: Path, stem: str) -> list[Path]:
    return list(itertools.takewhile(Path.exists, (folder / f"{stem}_{index}.npy" for index in itertools.count())))


def write_whole(file: Path, content: bytes) -> None:
    """By a rename, so that an interrupted export is not taken for a finished one."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(file)


def exported(name: str, title: str, suffix: str = ".onnx") -> Model:
    return Model(name, title, name + suffix)


def mlperf(name: str, title: str) -> Model:
    return Model(name, title, f"tflite/{name}/model.tflite", in_corpus=True)


SUITE = (
    exported("resnet50", "ResNet-50"),
    exported("resnet18", "ResNet-18"),
    exported("mobilenetv2", "MobileNetV2"),
    exported("efficientnet-b0", "EfficientNet-B0"),
    Model("minilm", "all-MiniLM-L6-v2", "minilm/model.onnx"),
    Model("ultraface-rfb-320", "UltraFace RFB-320", "onnx/ultraface-rfb-320/model.onnx", in_corpus=True),
    exported("resnet50-int8", "ResNet-50, int8", ".tflite"),
    exported("mobilenetv2-int8", "MobileNetV2, int8", ".tflite"),
    mlperf("mlperf-vww-int8", "MLPerf wake words, int8"),
    mlperf("mlperf-kws-int8", "MLPerf keywords, int8"),
)
OTHER_NETWORKS = (
    exported("densenet121", "DenseNet-121"),
    exported("shufflenetv2", "ShuffleNetV2"),
    exported("convnext-t", "ConvNeXt-T"),
    Model("vit", "ViT-B/16", "vit-dynamo/model.onnx"),
    exported("unet", "U-Net"),
)
OTHER_USES = (
    exported("resnet50-batch16", "ResNet-50, batch 16"),
    Model("distilgpt2", "distilgpt2, per token", "distilgpt2-dynamo/model.onnx", tokens=32),
)
EXTRAS = (
    exported("resnet50-unfolded", "ResNet-50, batch norm not folded"),
    mlperf("mlperf-resnet-int8", "MLPerf ResNet, int8"),
    mlperf("mlperf-anomaly-int8", "MLPerf anomalies, int8"),
)


@dataclass(frozen=True)
class Group:
    title: str
    models: tuple[Model, ...]
    has_mean: bool = False
    timed_by_default: bool = True


GROUPS = {
    "suite": Group("The suite", SUITE, has_mean=True),
    "networks": Group("Other networks", OTHER_NETWORKS, has_mean=True),
    "uses": Group("Other uses", OTHER_USES),
    "extras": Group("Extras", EXTRAS, timed_by_default=False),
}
MODELS = {model.name: model for group in GROUPS.values() for model in group.models}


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
