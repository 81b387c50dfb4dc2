"""Training a model on arrays."""

import operator
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, c_char_p, c_void_p, pointer
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from assay import _library as library
from assay import _structs as c
from assay import _tools as tools
from assay import _values as values
from assay._model import Format, Model, ModelSource, Shapes, StrPath, index_of, settle_source
from assay.errors import BadArgumentError
from assay.report import Report, read_report

Loss = Literal["cross-entropy", "squared-error"]  # in the order of assay_loss
Optimizer = Literal["sgd", "adamw"]  # in the order of assay_optimizer
Samples = ArrayLike | Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Score:
    samples: int
    loss: float
    """The mean over the samples, without any decay."""
    accuracy: float
    """The share of labels that have the highest score; 0 for squared error."""


def _close(handle: c_void_p, creator: int, _model: Model) -> None:
    """The model's bytes must outlive this call. A forked child lacks the threads that closing would wait for."""
    if os.getpid() == creator:
        tools.trainer_close(handle)


def _natural(name: str, number: int) -> int:
    if operator.index(number) < 0:
        raise BadArgumentError(f"{name} cannot be {number}")
    return int(number)


def frozen_names(names: Sequence[str]) -> Sequence[str]:
    if isinstance(names, str):
        raise TypeError(f'the names of what is frozen come in a list, as in ["{names}"]')
    return names


class Trainer:
    """Holds its own copy of a model's weights, and trains them against labels for the first output.

    The options are those of assay_train_options, and 0 likewise stands for a default. Samples are an array, or arrays
    by the names of the inputs, in the model's own types and with a first axis that counts them. Threads take turns.
    """

    def __init__(
        self,
        model: ModelSource,
        backend: str = "cpu",
        threads: int | None = None,
        *,
        device: int | str | None = None,
        batch_size: int = 0,
        loss: Loss = "cross-entropy",
        optimizer: Optimizer = "sgd",
        learning_rate: float = 0,
        momentum: float = 0,
        l1: float = 0,
        l2: float = 0,
        weight_decay: float = 0,
        beta1: float = 0,
        beta2: float = 0,
        epsilon: float = 0,
        glow_formula: bool = False,
        seed: int = 0,
        shuffle: bool = False,
        redraw: bool = False,
        frozen: Sequence[str] = (),
        timeout: float | None = None,
        max_memory: int | None = None,
    ) -> None:
        options = tools.TrainOptions(
            backend=library.encode(backend),
            device=library.encode_device(device),
            threads=_natural("threads", threads or 0),
            batch_size=_natural("batch_size", batch_size),
            loss=index_of("loss", loss, get_args(Loss)),
            optimizer=index_of("optimizer", optimizer, get_args(Optimizer)),
            learning_rate=learning_rate,
            momentum=momentum,
            l1=l1,
            l2=l2,
            weight_decay=weight_decay,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            glow_formula=glow_formula,
            seed=_natural("seed", seed),
            shuffle=shuffle,
            redraw=redraw,
            frozen=(c_char_p * len(frozen))(*map(library.encode, frozen_names(frozen))),
            frozen_count=len(frozen),
            timeout=timeout or 0,
        )
        self._model = Model(settle_source(model), max_memory=max_memory)
        self._is_in_call = False
        self._handle, self._in_use, self._creator = c_void_p(), threading.RLock(), os.getpid()
        library.call(tools.trainer_create, self._model.handle, options, self._handle)
        self._closer = weakref.finalize(self, _close, self._handle, self._creator, self._model)
        self._closer.atexit = False
        info = self._describe()
        self.backend, self.isa = backend, library.decode(info.isa)
        self.device = library.decode(info.device) or None
        self.threads: int = info.threads
        self.batch_size: int = info.batch_size

    @property
    def steps(self) -> int:
        """Taken so far."""
        with self._in_use:
            return int(self._describe().steps)

    @property
    def learning_rate(self) -> float:
        """May be set between runs, for a schedule."""
        with self._in_use:
            return float(self._describe().learning_rate)

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._call(tools.trainer_set_learning_rate, rate)

    def run(self, samples: Samples, labels: ArrayLike, steps: int | None = None) -> Score:
        """Takes so many steps, by default enough to see every sample. Batches go on from where the last run ended."""
        kept: list[object] = []
        data, score = self._dataset(samples, labels, kept), tools.Score()
        steps = -(-data.labels.contents.shape.dims[0] // self.batch_size) if steps is None else steps
        self._call(tools.trainer_run, data, _natural("steps", steps), score)
        return Score(score.samples, score.loss, score.accuracy)

    def evaluate(self, samples: Samples, labels: ArrayLike) -> Score:
        """Scores every sample once, without dropout and with the running statistics."""
        kept: list[object] = []
        score = tools.Score()
        self._call(tools.trainer_evaluate, self._dataset(samples, labels, kept), score)
        return Score(score.samples, score.loss, score.accuracy)

    def verify(
        self,
        samples: Samples,
        labels: ArrayLike,
        *,
        atol: float | None = None,
        rtol: float | None = None,
        cumulative: bool = False,
    ) -> Report:
        """Holds the forward and backward pass on the next batch against the reference. No step is taken."""
        kept: list[object] = []
        report, options = POINTER(tools.Report)(), tools.VerifyOptions.of(atol, rtol, cumulative)
        with self._in_use:
            self._call(tools.trainer_verify, self._dataset(samples, labels, kept), options, report)
            try:
                return read_report(report.contents)
            finally:
                tools.report_free(report)

    def weights(self, *, trained_only: bool = False) -> dict[str, NDArray[np.float32]]:
        """Copies, by name. `trained_only` leaves out running statistics and what is frozen."""
        with self._in_use:
            self._call(tools.trainer_fetch_weights)
            info = self._describe()
            found = [item.contents for item in info.weights[: info.weight_count]]
            return {
                library.decode(item.name): values.copy(item.tensor)
                for item in found
                if item.is_trained or not trained_only
            }

    def set_weight(self, name: str, value: ArrayLike) -> None:
        kept: list[object] = []
        tensor = values.lend_untyped(np.asarray(value, np.float32), f'weight "{name}"', kept)
        self._call(tools.trainer_set_weight, library.encode(name), tensor)

    def save(self, path: StrPath) -> None:
        """Writes a checkpoint: the weights, the optimiser's state and the place in the data."""
        self._call(tools.trainer_save, library.encode(path))

    def resume(self, path: StrPath) -> None:
        """Goes on from a checkpoint of a trainer with the same model and options."""
        self._call(tools.trainer_resume, library.encode(path))

    def write(
        self,
        destination: StrPath,
        *,
        into: ModelSource | None = None,
        to: Format | None = None,
        optimize: bool = False,
        shapes: Shapes | None = None,
    ) -> None:
        """Writes the model, or the model `into`, with the present weights. The rest is as for `convert`."""
        target = self._model if into is None else Model(settle_source(into))
        frozen = c_void_p()
        self._call(tools.trainer_freeze, None if into is None else target.handle, frozen)
        try:
            options = tools.WriteOptions(
                format=library.encode(to), optimize=optimize, input_shapes=target.shape_pointers(shapes or {})
            )
            library.call(tools.model_write, frozen, library.encode(destination), options)
        finally:
            library.model_close(frozen)

    def close(self) -> None:
        with self._in_use:
            self._refuse_reentry()
            self._closer()

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _open_handle(self) -> c_void_p:
        if not self._closer.alive:
            raise BadArgumentError("the trainer is closed")
        if os.getpid() != self._creator:
            raise BadArgumentError("a trainer does not survive a fork: save it, and resume in the child")
        return self._handle

    def _describe(self) -> Any:
        return tools.trainer_describe(self._open_handle()).contents

    def _call(self, function: Callable[..., int], *arguments: object) -> None:
        with self._in_use:
            self._refuse_reentry()
            try:
                self._is_in_call = True
                library.call(function, self._open_handle(), *arguments)
            finally:
                self._is_in_call = False

    def _refuse_reentry(self) -> None:
        if self._is_in_call:
            raise BadArgumentError("a signal handler cannot use a trainer in the middle of a step: raise an exception")

    def _dataset(self, samples: Samples, labels: ArrayLike, kept: list[object]) -> tools.Dataset:
        """It is valid for as long as `kept` lives."""
        feeds = self._model.as_feeds(samples)
        inputs = [values.lend(feeds.get(info.name), info, kept) for info in self._model.inputs]
        return tools.Dataset(
            inputs=(c.Tensor * len(inputs))(*inputs),
            input_count=len(inputs),
            labels=pointer(values.lend_untyped(labels, "the labels", kept)),
        )
