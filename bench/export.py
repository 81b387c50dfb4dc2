"""Downloads pretrained models and exports them to ONNX, each with an input and PyTorch's output for it."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import timm
import torch
from timm.data.imagenet_info import ImageNetInfo

from bench.models import FLOAT_MODELS, LABELS_FILE, Model, default_folder


def export_missing(models: Iterable[Model], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / LABELS_FILE).exists():
        write_labels(folder / LABELS_FILE)
    for model in models:
        if not model.is_exported(folder):
            print(f"Exporting {model.source} to {model.file(folder)}", file=sys.stderr)
            export(model, folder)


def write_labels(file: Path) -> None:
    info = ImageNetInfo()
    first_synonyms = (info.index_to_description(index).split(",")[0] for index in range(info.num_classes()))
    file.write_text("".join(f"{name}\n" for name in first_synonyms), encoding="utf-8")


def export(model: Model, folder: Path) -> None:
    network = timm.create_model(model.source.removeprefix("timm/"), pretrained=True).eval()
    example = torch.from_numpy(np.random.default_rng(0).standard_normal(model.input_shape, dtype=np.float32))

    model.input_file(folder).parent.mkdir(exist_ok=True)
    np.save(model.input_file(folder), example.numpy())
    with torch.no_grad():
        np.save(model.expected_file(folder), network(example).numpy())

    # The model comes last and by a rename, so that an interrupted export is not taken for a finished one.
    partial = model.file(folder).with_suffix(".partial")
    onnx.save_model(to_onnx(network, example, keep_batch_norm=model.keep_batch_norm), partial, format="protobuf")
    partial.replace(model.file(folder))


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
    parser.add_argument("--models", nargs="+", choices=FLOAT_MODELS, default=list(FLOAT_MODELS), help="default: all")
    parser.add_argument(
        "--folder", type=Path, default=default_folder(), help="default: $ASSAY_MODELS_DIR, or else build/models"
    )
    options = parser.parse_args()
    export_missing((FLOAT_MODELS[name] for name in options.models), options.folder)


if __name__ == "__main__":
    main()
