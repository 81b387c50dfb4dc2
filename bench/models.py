"""The table of models, and where their files lie."""

import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LABELS_FILE = "imagenet-labels.txt"


@dataclass(frozen=True)
class Model:
    """An ImageNet classifier of timm's, and the way it is exported."""

    name: str
    source: str  # its name at huggingface.co
    input_shape: tuple[int, ...] = (1, 3, 224, 224)
    keep_batch_norm: bool = False
    timed_by_default: bool = True

    def onnx_file(self, folder: Path) -> Path:
        return folder / f"{self.name}.onnx"

    def input_file(self, folder: Path) -> Path:
        return folder / self.name / "input_0.npy"

    def expected_file(self, folder: Path) -> Path:
        """PyTorch's output for the input file."""
        return folder / self.name / "output_0.npy"

    def is_exported(self, folder: Path) -> bool:
        return all(
            file.exists() for file in (self.onnx_file(folder), self.input_file(folder), self.expected_file(folder))
        )


MODELS = {
    model.name: model
    for model in (
        Model("resnet50", "timm/resnet50.a1_in1k"),
        Model("resnet18", "timm/resnet18.a1_in1k"),
        Model("resnet50-unfolded", "timm/resnet50.a1_in1k", keep_batch_norm=True, timed_by_default=False),
    )
}


def default_folder() -> Path:
    return Path(os.environ.get("ASSAY_MODELS_DIR") or ROOT / "build" / "models")
