"""Downloads pretrained transformers and exports each with both of PyTorch's exporters, with open batch and length."""

import argparse
import functools
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download

from bench.models import EXPORTERS, MINILM, TRANSFORMERS, default_folder, transformer_file

Axes = dict[int, str]
TOKENS: Axes = {0: "batch", 1: "length"}


@dataclass(frozen=True)
class Network:
    pretrained: torch.nn.Module
    call: Callable[..., tuple[torch.Tensor, ...]]  # takes the network, then the inputs
    inputs: dict[str, tuple[torch.Tensor, Axes]]  # an example of each, and the names of its open axes
    outputs: list[str]


class Flattened(torch.nn.Module):
    """Takes and gives plain tensors, as the exporters require."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.pretrained, self.call = network.pretrained, network.call

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.call(self.pretrained, *inputs)


def tokens(length: int) -> torch.Tensor:
    return torch.arange(1000, 1000 + 2 * length).reshape(2, length)


def padding_mask(length: int) -> torch.Tensor:
    """With a token masked, lest the mask be traced away."""
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[1, -1] = 0
    return mask


def distilbert(source: str) -> Network:
    return Network(
        transformers.AutoModel.from_pretrained(source),
        lambda model, ids, mask: (model(input_ids=ids, attention_mask=mask).last_hidden_state,),
        {"input_ids": (tokens(7), TOKENS), "attention_mask": (padding_mask(7), TOKENS)},
        ["last_hidden_state"],
    )


def vit(source: str) -> Network:
    return Network(
        transformers.AutoModelForImageClassification.from_pretrained(source),
        lambda model, pixels: (model(pixel_values=pixels).logits,),
        {"pixel_values": (torch.zeros(2, 3, 224, 224), {0: "batch"})},
        ["logits"],
    )


def detr(source: str) -> Network:
    def detect(model: torch.nn.Module, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = model(pixel_values=pixels)
        return found.logits, found.pred_boxes

    return Network(
        transformers.AutoModelForObjectDetection.from_pretrained(source),
        detect,
        {"pixel_values": (torch.zeros(2, 3, 160, 224), {0: "batch", 2: "height", 3: "width"})},
        ["logits", "pred_boxes"],
    )


def whisper(source: str) -> Network:
    def transcribe(
        model: torch.nn.Module, sound: torch.Tensor, ids: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        return (
            model(input_features=sound, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False).logits,
        )

    inputs = {
        "input_features": (torch.zeros(2, 80, 3000), {0: "batch"}),
        "input_ids": (tokens(4), TOKENS),
        "attention_mask": (padding_mask(4), TOKENS),
    }
    return Network(transformers.AutoModelForSpeechSeq2Seq.from_pretrained(source), transcribe, inputs, ["logits"])


def distilgpt2(source: str) -> Network:
    def extend(
        model: torch.nn.Module, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(part for kept in result.past_key_values.layers for part in (kept.keys, kept.values))

    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    config = model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past_shape = (2, config.n_head, 5, config.n_embd // config.n_head)
    inputs = {
        "input_ids": (tokens(3), TOKENS),
        "attention_mask": (padding_mask(8), {0: "batch", 1: "total_length"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), TOKENS),
        **{f"past.{part}": (torch.zeros(past_shape), {0: "batch", 2: "past_length"}) for part in parts},
    }
    return Network(model, extend, inputs, ["logits", *(f"present.{part}" for part in parts)])


NETWORKS = {load.__name__: load for load in (distilbert, vit, detr, whisper, distilgpt2)}


def export(network: Network, exporter: str, file: Path) -> None:
    examples = tuple(example for example, _ in network.inputs.values())
    open_axes = {name: axes for name, (_, axes) in network.inputs.items()}
    options: dict[str, Any] = {"dynamo": False, "dynamic_axes": open_axes}
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (tuple(open_axes.values()),), "verbose": False}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = Flattened(network).eval()
        torch.onnx.export(module, examples, file, input_names=list(open_axes), output_names=network.outputs, **options)


def produce(file: Path, write: Callable[[Path], object]) -> None:
    """The folder appears by a rename, so that an interrupted export is not taken for a finished one."""
    print(f"Exporting {file}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=file.parent.parent) as scratch:
        partial = Path(scratch) / "model"
        partial.mkdir()
        write(partial / file.name)
        partial.replace(file.parent)


def export_missing(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if name == "minilm":
        if not (file := transformer_file(folder, name)).exists():
            produce(file, lambda to: shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), to))
        return
    missing = [exporter for exporter in EXPORTERS if not transformer_file(folder, name, exporter).exists()]
    if missing:
        network = NETWORKS[name](TRANSFORMERS[name])
        for exporter in missing:
            produce(transformer_file(folder, name, exporter), functools.partial(export, network, exporter))


def main() -> None:
    names = ["minilm", *TRANSFORMERS]
    parser = argparse.ArgumentParser(prog="python -m bench.export_transformers", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument(
        "--folder", type=Path, default=default_folder(), help="default: $ASSAY_MODELS_DIR, or else build/models"
    )
    options = parser.parse_args()
    for name in options.models:
        export_missing(name, options.folder)


if __name__ == "__main__":
    main()
