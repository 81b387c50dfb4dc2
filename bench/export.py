"""Exports the convolutional networks to ONNX, each with an input and PyTorch's output for it."""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import timm
import torch
from timm.data.imagenet_info import ImageNetInfo

from bench import random_networks
from bench.models import LABELS_FILE, MODELS, Model, default_folder, write_whole


@dataclass(frozen=True)
class Recipe:
    pretrained: str | None = None  # timm's name for it; without one, the weights are random
    batch: int = 1
    side: int = 224
    keep_batch_norm: bool = False


RECIPES = {
    **{name: Recipe() for name in random_networks.ARCHITECTURES},
    "unet": Recipe(side=256),
    "resnet18": Recipe("resnet18.a1_in1k"),
    "resnet50": Recipe("resnet50.a1_in1k"),
    "resnet50-batch16": Recipe("resnet50.a1_in1k", batch=16),
    "resnet50-unfolded": Recipe("resnet50.a1_in1k", keep_batch_norm=True),
}
NEEDED_BY_TESTS = ["resnet50", "resnet18", "resnet50-unfolded"]


def export_missing(models: Iterable[Model], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / LABELS_FILE).exists():
        write_labels(folder / LABELS_FILE)
    for model in models:
        if not model.is_exported(folder):
            print(f"Exporting {model.file(folder)}", file=sys.stderr)
            export(model, folder)


def write_labels(file: Path) -> None:
    info = ImageNetInfo()
    first_synonyms = (info.index_to_description(index).split(",")[0] for index in range(info.num_classes()))
    file.write_text("".join(f"{name}\n" for name in first_synonyms), encoding="utf-8")


def export(model: Model, folder: Path) -> None:
    recipe = RECIPES[model.name]
    if recipe.pretrained:
        network = timm.create_model(recipe.pretrained, pretrained=True).eval()
    else:
        network = random_networks.create(model.name, recipe.side)
    shape = (recipe.batch, 3, recipe.side, recipe.side)
    example = torch.from_numpy(np.random.default_rng(0).standard_normal(shape, dtype=np.float32))
    with torch.no_grad():
        model.save_tensors(folder, [example.numpy()], [network(example).numpy()])
    exported = to_onnx(network, example, keep_batch_norm=recipe.keep_batch_norm)
    write_whole(model.file(folder), exported.SerializeToString())


def to_onnx(network: torch.nn.Module, example: torch.Tensor, *, keep_batch_norm: bool) -> onnx.ModelProto:
    program = torch.onnx.export(
        network, (example,), input_names=["image"], output_names=["logits"], optimize=not keep_batch_norm, verbose=False
    )
    assert program is not None
    if keep_batch_norm:
        # The exporter's own optimiser, less the rewrites that fold batch norm into the convolutions.
        onnxscript.optimizer.fold_constants(program.model)
        onnxscript.optimizer.remove_unused_nodes(program.model)
    exported: onnx.ModelProto = program.model_proto
    return exported


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export", description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=RECIPES, default=NEEDED_BY_TESTS, help="default: those of the tests"
    )
    parser.add_argument(
        "--folder", type=Path, default=default_folder(), help="default: $ASSAY_MODELS_DIR, or else build/models"
    )
    options = parser.parse_args()
    export_missing((MODELS[name] for name in options.models), options.folder)


if __name__ == "__main__":
    main()
