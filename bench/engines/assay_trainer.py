"""Assay's trainer, through this checkout's Python package and the library in $ASSAY_BUILD_DIR or else build/."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench import networks
from bench.engines import Array
from bench.models import ROOT

sys.path.insert(0, str(ROOT / "python"))

from assay import Trainer, __version__


class Runner:
    def __init__(self, model: Path, data: Array, threads: int) -> None:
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

    def output(self) -> Array:
        return np.array(self._losses, np.float32)
