"""Pretrained transformers from both of PyTorch's exporters, against ONNX Runtime at several shapes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from assay import Session
from bench.models import EXPORTERS, TRANSFORMERS, default_folder, transformer_file
from support import assert_all_agree, find_pretrained

pytestmark = pytest.mark.pretrained

Feeds = dict[str, np.ndarray]
GPT2_LAYERS, GPT2_HEADS, GPT2_HEAD_WIDTH = 6, 12, 64
CACHE_NAMES = [f"past.{layer}.{part}" for layer in range(GPT2_LAYERS) for part in ("key", "value")]


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def text(batch: int, length: int) -> Feeds:
    """Each row is a fifth shorter than the one before it, and padded."""
    mask = np.arange(length) < np.maximum(length - np.arange(batch)[:, None] * (length // 5), 1)
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    return {"input_ids": ids * mask, "attention_mask": mask.astype(np.int64)}


def sentences(batch: int, length: int) -> Feeds:
    return {**text(batch, length), "token_type_ids": np.zeros((batch, length), np.int64)}


def pictures(batch: int, height: int = 224, width: int = 224) -> Feeds:
    return {"pixel_values": noise(batch, 3, height, width)}


def speech(batch: int, length: int) -> Feeds:
    return {"input_features": noise(batch, 80, 3000) / 2, **text(batch, length)}


def continuation(batch: int, length: int, past: int) -> Feeds:
    return {
        "input_ids": text(batch, length)["input_ids"],
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        **{name: noise(batch, GPT2_HEADS, past, GPT2_HEAD_WIDTH) for name in CACHE_NAMES},
    }


# The first shape of each is also verified.
CASES: dict[str, tuple[Callable[..., Feeds], list[tuple[int, ...]]]] = {
    "minilm": (sentences, [(2, 40), (1, 1), (1, 128), (5, 17), (1, 512)]),
    "distilbert": (text, [(2, 21), (1, 1), (1, 128), (5, 17)]),
    "vit": (pictures, [(1,), (3,)]),
    "detr": (pictures, [(1, 131, 170), (2, 256, 192), (1, 400, 533)]),
    "whisper": (speech, [(1, 4), (2, 33)]),
    "distilgpt2": (continuation, [(2, 3, 9), (1, 12, 0), (1, 1, 200), (3, 40, 5)]),
}


def model_file(name: str, exporter: str | None) -> Path:
    return find_pretrained(transformer_file(default_folder(), name, exporter))


@pytest.mark.parametrize(
    ("name", "exporter"), [("minilm", None), *((name, exporter) for name in TRANSFORMERS for exporter in EXPORTERS)]
)
def test_it_agrees_with_onnx_runtime_and_verifies(name: str, exporter: str | None) -> None:
    make_feeds, shapes = CASES[name]
    file = model_file(name, exporter)
    ours, theirs = Session(file), onnxruntime.InferenceSession(file)
    for shape in shapes:
        feeds = make_feeds(*shape)
        assert_all_agree(ours.run(None, feeds), theirs.run(None, feeds))
    report = ours.verify(make_feeds(*shapes[0]))
    assert report.passed, str(report)


def generate(session: Session | onnxruntime.InferenceSession, prompt: list[int], count: int) -> list[int]:
    tokens, feeds = list(prompt), continuation(1, len(prompt), 0) | {"input_ids": np.array([prompt])}
    for _ in range(count):
        logits, *cache = session.run(None, feeds)
        tokens.append(int(logits[0, -1].argmax()))
        feeds = {
            "input_ids": np.array([tokens[-1:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.array([[len(tokens) - 1]]),
            **dict(zip(CACHE_NAMES, cache, strict=True)),
        }
    return tokens[len(prompt) :]


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_distilgpt2_generates_the_same_tokens_from_its_cache(exporter: str) -> None:
    prompt = [464, 2106, 286, 262, 7993, 8065, 2540, 618]  # The history of the Roman Empire began when
    file = model_file("distilgpt2", exporter)
    expected = generate(onnxruntime.InferenceSession(file), prompt, 50)
    assert len(set(expected)) > 8
    assert generate(Session(file), prompt, 50) == expected
