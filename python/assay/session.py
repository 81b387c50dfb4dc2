"""Running a model."""

from __future__ import annotations

import functools
import os
import weakref
from _thread import RLock  # as threading has it, which is slow to import
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from assay import _library as library
from assay._lanes import Lane, Lanes, Result
from assay._model import Model, ModelSource, Rounding, Shapes, StrPath, quoted, settle_source
from assay._values import ValueInfo
from assay.errors import BadArgumentError

if TYPE_CHECKING:
    from assay.report import Report

Feeds = Mapping[str, object]
Outputs = tuple[str, ...] | None

_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _names(names: Sequence[str] | None) -> Outputs:
    if isinstance(names, str):
        raise TypeError(f'the names of outputs come in a list, as in ["{names}"]')
    return tuple(names) if names else None


def _absolute(path: StrPath) -> str:
    """Unlike os.path.abspath it keeps "..", which after a symbolic link is not the folder before it."""
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


class Session:
    """A model that is ready to run, with the habits of ONNX Runtime's InferenceSession. Threads may share it.

    `model` is a path or the bytes of a file, in any format that Assay reads. `threads` defaults to the processors that
    the process may use. `outputs` names the tensors that a run computes, in place of the model's outputs. `rounding`
    and `signature` concern TFLite and Circle models. `init_net` names the weights of a Caffe2 net, if they do not
    lie beside it. `device` is for the back end "opencl": a number or a part of a name, as `devices()` has them.
    `timeout` is in seconds for each run, and `max_memory` in bytes for the model and all its runs together.
    """

    def __init__(
        self,
        model: ModelSource,
        backend: str = "cpu",
        threads: int | None = None,
        *,
        device: int | str | None = None,
        outputs: Sequence[str] | None = None,
        rounding: Rounding | None = None,
        signature: str | None = None,
        init_net: StrPath | None = None,
        timeout: float | None = None,
        max_memory: int | None = None,
    ) -> None:
        if threads is not None and threads < 0:
            raise BadArgumentError(f"a session cannot have {threads} threads")
        source = settle_source(model)
        self._model: Model | None = Model(source, rounding, signature, init_net, max_memory=max_memory)
        self._timeout, self._max_memory = timeout, max_memory
        self._init_net = None if init_net is None else _absolute(init_net)
        self._source = source if isinstance(source, bytes) else _absolute(source)
        self._backend, self._threads, self._rounding, self._signature = backend, threads, rounding, signature
        self._device, self._outputs = device, _names(outputs)
        names = self._outputs or [item.name for item in self._model.outputs]
        self._output_indices = {name: index for index, name in enumerate(names)}
        self._closed = False
        self._forget_lanes()
        first = self._lanes_for(self._outputs).first
        self.backend, self.isa, self.device, self.threads = backend, first.isa, first.device, first.threads
        _sessions.add(self)

    def _forget_lanes(self) -> None:
        self._lanes: dict[Outputs, Lanes] = {}
        self._setting_up = RLock()
        self._calls: list[None] = []  # one item for each in progress: unlike a count, a list changes atomically
        self._busy: set[Lane] = set()

    def get_inputs(self) -> list[ValueInfo]:
        return list(self._open_model().inputs)

    def get_outputs(self) -> list[ValueInfo]:
        """Those that the model declares, whatever `outputs=` names."""
        return list(self._open_model().outputs)

    @property
    def stateful(self) -> bool:
        """Whether the model carries values from one run to the next. Its runs then take turns."""
        return self._open_model().stateful

    def run(self, output_names: Sequence[str] | None, input_feed: Feeds, run_options: None = None) -> list[Any]:
        """The tensors named, inner ones too, or with None all outputs. A sequence is a list, an empty optional None."""
        if run_options is not None:
            raise BadArgumentError("run_options has its place for ONNX Runtime's callers, and must be None")
        model = self._open_model()
        model.check_feeds(input_feed)
        names = _names(output_names)
        if names is None:
            return self._on_lane(self._outputs, Lane.run, input_feed, None)
        # Another choice of outputs is compiled apart and has its own threads, so a mere subset is picked from all.
        if all(name in self._output_indices for name in names):
            return self._on_lane(self._outputs, Lane.run, input_feed, [self._output_indices[name] for name in names])
        if model.stateful:
            others = quoted(name for name in names if name not in self._output_indices)
            raise BadArgumentError(f"the model has state, so {others} must be among the session's outputs=")
        chosen = tuple(sorted(set(names)))
        return self._on_lane(chosen, Lane.run, input_feed, [chosen.index(name) for name in names])

    def prepare(self, input_feed: Feeds) -> None:
        """Does ahead of time the planning and packing that the first run on these shapes would do."""
        self._open_model().check_feeds(input_feed)
        self._on_lane(self._outputs, Lane.prepare, input_feed)

    def verify(
        self, input_feed: Feeds, *, atol: float | None = None, rtol: float | None = None, cumulative: bool = False
    ) -> Report:
        """Runs once, and holds every step against the reference. `atol` and `rtol` give a fixed rule."""
        self._open_model().check_feeds(input_feed)
        return self._on_lane(self._outputs, Lane.verify, input_feed, atol, rtol, cumulative)

    def random_feeds(self, shapes: Shapes | None = None, seed: int = 0) -> dict[str, Any]:
        """Values that suit each input: indices stay within what they index, and masks are ones."""
        return self._open_model().random_feeds(shapes or {}, seed)

    def cancel(self) -> None:
        """Ends the runs in progress on other threads with CancelledError. The state is that from before them."""
        for lane in self._busy.copy():
            lane.cancel()

    def reset(self) -> None:
        """Returns the model's state to its initial value."""
        self._on_lane(self._outputs, lambda lane: library.session_reset(lane.handle))

    def close(self) -> None:
        """Frees the model and the threads, once the runs in progress are over. Arrays that it gave stay valid."""
        with self._setting_up:
            self._closed, self._model, self._lanes, self._source = True, None, {}, b""

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[[], Session], tuple[()]]:
        """The copy opens the same path or bytes, and starts from the initial state."""
        self._open_model()
        options: dict[str, Any] = {"outputs": self._outputs, "rounding": self._rounding, "signature": self._signature}
        options |= {"init_net": self._init_net, "device": self._device}
        options |= {"timeout": self._timeout, "max_memory": self._max_memory}
        return functools.partial(Session, self._source, self._backend, self._threads, **options), ()

    def _open_model(self) -> Model:
        if model := self._model:
            return model
        with self._setting_up:
            if self._closed:
                raise BadArgumentError("the session is closed")
            self._model = self._model or Model(
                self._source, self._rounding, self._signature, self._init_net, max_memory=self._max_memory
            )
            return self._model

    def _lanes_for(self, outputs: Outputs) -> Lanes:
        if lanes := self._lanes.get(outputs):
            return lanes
        with self._setting_up:
            if outputs not in self._lanes:
                self._lanes[outputs] = Lanes(
                    self._open_model(), self._backend, self._device, self._threads or 0, outputs, self._timeout or 0
                )
            return self._lanes[outputs]

    def _on_lane(self, outputs: Outputs, action: Callable[..., Result], *arguments: object) -> Result:
        self._calls.append(None)
        try:
            lanes = self._lanes_for(outputs)
            lane = lanes.acquire()
            try:
                self._busy.add(lane)
                return lane.perform(action, arguments)
            finally:
                self._busy.discard(lane)
                lanes.release(lane)
        finally:
            self._calls.pop()

    def _recover_from_fork(self) -> None:
        """The model stays, and shares the parent's packed weights, unless a lost thread may hold one of its locks."""
        if self._calls and self._model:
            self._model.closer.detach()
            self._model = None
        self._forget_lanes()


def _recover_all_from_fork() -> None:
    for session in _sessions:
        session._recover_from_fork()


os.register_at_fork(after_in_child=_recover_all_from_fork)
