"""An assay_session serves one thread at a time. Threads that run a model at once each get one: a lane."""

from __future__ import annotations

import os
import weakref
from _thread import allocate_lock
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_void_p, pointer
from typing import TYPE_CHECKING, Any, TypeVar

from assay import _library as library
from assay import _structs as c
from assay import _values as values
from assay._model import Model
from assay.errors import CancelledError

if TYPE_CHECKING:
    from assay.report import Report

Result = TypeVar("Result")


def _close(handle: c_void_p, creator: int, _model: Model) -> None:
    """The model must outlive this call. A forked child lacks the threads that closing would wait for."""
    if os.getpid() == creator:
        library.session_close(handle)


class Lane:
    """`outputs` is None for the model's own."""

    def __init__(
        self,
        model: Model,
        backend: str,
        device: int | str | None,
        threads: int,
        outputs: Sequence[str] | None,
        timeout: float,
    ) -> None:
        names = [library.encode(name) for name in outputs or ()]
        options = c.SessionOptions(
            backend=library.encode(backend),
            device=library.encode_device(device),
            threads=threads,
            outputs=(c_char_p * len(names))(*names),
            output_count=len(names),
            timeout=timeout,
        )
        self.handle = c_void_p()
        library.call(library.session_create, model.handle, options, self.handle)
        weakref.finalize(self, _close, self.handle, os.getpid(), model).atexit = False
        info = library.session_describe(self.handle).contents
        self.isa = library.decode(info.isa)
        self.device = library.decode(info.device) or None
        self.threads: int = info.threads
        declared = {item.name: item for item in model.outputs}
        self._inputs = [values.Lender(item) for item in model.inputs]
        self._outputs = [declared.get(name) for name in outputs] if outputs else list(model.outputs)
        self._copiers = [values.Copier() for _ in self._outputs]
        self._error = pointer(c.Error())
        self._call = self._cancelled_call = 0

    def perform(self, action: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
        """A cancellation that came too late for its own call ends the next, which then starts again."""
        self._call += 1
        try:
            return action(self, *arguments)
        except CancelledError:
            cancelled, self._cancelled_call = self._cancelled_call, 0
            if cancelled in (0, self._call):
                raise
        return action(self, *arguments)

    def feed(self, feeds: Mapping[str, object]) -> list[object]:
        """Returns what the session now borrows."""
        kept: list[object] = []
        for index, lender in enumerate(self._inputs):
            if library.session_set_input(self.handle, index, lender.lend(feeds, kept), self._error):
                raise library.exception(self._error.contents)
        return kept

    def cancel(self) -> None:
        self._cancelled_call = self._call
        library.session_cancel(self.handle)

    def take(self, index: int) -> Any:
        output = library.session_output(self.handle, index)
        if output and (array := self._copiers[index].copy(output.contents)) is not None:
            return array
        owner = values.OwnedTensor()
        if library.session_take_output(self.handle, index, owner.pointer, self._error):
            raise library.exception(self._error.contents)
        return values.adopt(owner, self._outputs[index])

    def prepare(self, feeds: Mapping[str, object]) -> None:
        _borrowed = self.feed(feeds)
        library.call(library.session_prepare, self.handle)

    def run(self, feeds: Mapping[str, object], indices: Sequence[int] | None) -> list[Any]:
        _borrowed = self.feed(feeds)
        if library.session_run(self.handle, self._error):
            raise library.exception(self._error.contents)
        if indices is None:
            return [self.take(index) for index in range(len(self._outputs))]
        taken = {index: self.take(index) for index in set(indices)}
        return [taken[index] for index in indices]

    def verify(self, feeds: Mapping[str, object], atol: float | None, rtol: float | None, cumulative: bool) -> Report:
        from assay.report import verify_session  # noqa: PLC0415 - slow to import

        _borrowed = self.feed(feeds)
        return verify_session(self.handle, atol, rtol, cumulative)


class Lanes:
    """The lanes for one choice of outputs, which share their packed weights.

    Only the first has worker threads. A caller that finds it busy computes on its own thread, so that many callers do
    not make many pools. The state of a model lives in the first lane, and so its callers wait for that.
    """

    def __init__(
        self,
        model: Model,
        backend: str,
        device: int | str | None,
        threads: int,
        outputs: Sequence[str] | None,
        timeout: float,
    ) -> None:
        self.first = Lane(model, backend, device, threads, outputs, timeout)
        self._model, self._backend, self._device, self._outputs = model, backend, device, outputs
        self._timeout = timeout
        self._first_in_use = allocate_lock()
        self._spares: list[Lane] = []

    def acquire(self) -> Lane:
        if self._first_in_use.acquire(self._model.stateful):
            return self.first
        try:
            return self._spares.pop()
        except IndexError:
            return Lane(self._model, self._backend, self._device, 1, self._outputs, self._timeout)

    def release(self, lane: Lane) -> None:
        if lane is self.first:
            self._first_in_use.release()
        else:
            self._spares.append(lane)
