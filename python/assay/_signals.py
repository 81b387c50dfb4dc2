"""Lets Python's signal handlers run during a long call of the library, so that Ctrl-C ends it."""

from __future__ import annotations

from collections.abc import Generator
from ctypes import CFUNCTYPE, c_bool, c_void_p

Poll = CFUNCTYPE(c_bool, c_void_p)
raised: list[BaseException] = []  # by a handler, for the call that it ended to raise


def _polls() -> Generator[bool, object, None]:
    """Handlers run as soon as any Python code does. A generator resumes inside its `try`; a function would not."""
    stops = False
    while True:
        try:
            yield stops
            while True:
                yield False
        except GeneratorExit:  # noqa: PERF203
            return
        except BaseException as exception:  # noqa: BLE001 - raised again
            raised[:] = [exception]
            stops = True


_generator = _polls()
next(_generator)
poll = Poll(_generator.send)
