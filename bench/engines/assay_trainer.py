"""Assay's trainer."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from assay import Trainer, __version__
from bench import networks
from bench.engines import Array


class Runner:
    def __init__(self, model: Path, inputs: Sequence[Array], threads: int) -> None:
        (data,) = inputs
        network, labels = networks.NETWORKS[model.stem], networks.labels()
        trainer = Trainer(
            model,
            threads=threads,
            batch_size=network.batch,
            learning_rate=network.learning_rate,
            momentum=networks.MOMENTUM,
            l2=networks.L2,
        )
        self._losses = [trainer.run(data, labels, 1).loss for _ in range(networks.CHECKED_STEPS)]
        self.version = f"{__version__} ({trainer.isa})"
        self.run: Callable[[], object] = functools.partial(trainer.run, data, labels, networks.STEPS_PER_RUN)

    def outputs(self) -> list[Array]:
        return [np.array(self._losses, np.float32)]
