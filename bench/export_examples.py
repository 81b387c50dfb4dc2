"""Exports the transformers that are timed, each with inputs and the outputs that an outside oracle gives for them."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.reference
import torch
import transformers

from bench import export_transformers
from bench.engines import Array
from bench.models import MODELS, TRANSFORMERS, Model, default_folder

SENTENCE_TOKENS, PROMPT_TOKENS = 128, 32
PROMPT = (
    "The history of the Roman Empire began when the Senate gave Octavian the name of Augustus, and with it the command "
    "of the armies. In the two centuries of peace that followed, roads and aqueducts were built in every province."
)

Example = tuple[list[Array], list[Array]]


def minilm(model: Model, folder: Path) -> Example:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, SENTENCE_TOKENS))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    outputs = onnx.reference.ReferenceEvaluator(str(model.file(folder))).run(None, feeds)
    return list(feeds.values()), [np.asarray(output) for output in outputs]


def vit(model: Model, _folder: Path) -> Example:
    network = transformers.AutoModelForImageClassification.from_pretrained(TRANSFORMERS[model.name])
    pixels = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    return [pixels], [network(torch.from_numpy(pixels)).logits.numpy()]


def distilgpt2(model: Model, _folder: Path) -> Example:
    """The inputs hold the prompt and an empty cache. The output is the logits of each later step of greedy decoding."""
    source = TRANSFORMERS[model.name]
    network = transformers.AutoModelForCausalLM.from_pretrained(source)
    ids = np.array([transformers.AutoTokenizer.from_pretrained(source).encode(PROMPT)[:PROMPT_TOKENS]])
    mask, config = np.ones_like(ids), network.config
    generated = network.generate(
        torch.from_numpy(ids),
        attention_mask=torch.from_numpy(mask),
        do_sample=False,
        max_new_tokens=1 + model.tokens,
        output_logits=True,
        return_dict_in_generate=True,
    )
    cache = [np.zeros((1, config.n_head, 0, config.n_embd // config.n_head), np.float32)] * (2 * config.n_layer)
    return [ids, mask, np.arange(PROMPT_TOKENS)[None], *cache], [torch.cat(generated.logits[1:]).numpy()]


EXAMPLES: dict[str, Callable[[Model, Path], Example]] = {make.__name__: make for make in (minilm, vit, distilgpt2)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export_examples", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=EXAMPLES, default=list(EXAMPLES), help="default: all")
    parser.add_argument(
        "--folder", type=Path, default=default_folder(), help="default: $ASSAY_MODELS_DIR, or else build/models"
    )
    options = parser.parse_args()
    for name in options.models:
        export_transformers.export_missing(name, options.folder)
        with torch.no_grad():
            MODELS[name].save_tensors(options.folder, *EXAMPLES[name](MODELS[name], options.folder))


if __name__ == "__main__":
    main()
