"""Greedy decoding with a growing cache: the same loop around each engine."""

from collections.abc import Sequence

import numpy as np

from bench.engines import Array, Decoder


class Generation:
    """The model takes tokens, a mask, positions and the cache, and gives logits and the longer cache.

    The prompt is read once, which gives the first result. Every run goes on from there.
    """

    def __init__(self, decoder: Decoder, prompt: Sequence[Array], tokens: int) -> None:
        logits, *cache = decoder.step(prompt)
        self._decoder, self.version = decoder, decoder.version
        self._prompt_length = logits.shape[1]
        self._first_token = logits[:, -1:].argmax(-1)
        self._prompt_cache = [np.array(part) for part in cache]
        self._logits = np.empty((tokens, logits.shape[2]), logits.dtype)

    def run(self) -> None:
        token, cache = self._first_token, self._prompt_cache
        for position, kept in enumerate(self._logits, self._prompt_length):
            mask = np.ones((1, position + 1), np.int64)
            logits, *cache = self._decoder.step([token, mask, np.array([[position]]), *cache])
            token = logits.argmax(-1)
            kept[:] = logits

    def outputs(self) -> list[Array]:
        return [self._logits]
