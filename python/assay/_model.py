"""An open assay_model."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from ctypes import POINTER, c_void_p, pointer
from typing import Any, Literal, get_args

from assay import _library as library
from assay import _structs as c
from assay import _values as values
from assay.errors import BadArgumentError

StrPath = str | os.PathLike[str]
ModelSource = StrPath | bytes | bytearray | memoryview
Shapes = Mapping[str, Sequence[int]]
Format = Literal["onnx", "tflite", "circle"]
Rounding = Literal["double", "litert", "single", "float", "double-up"]  # in the order of assay_rounding
ROUNDINGS: tuple[str, ...] = get_args(Rounding)


def settle_source(model: ModelSource) -> str | bytes:
    """A path, or bytes that cannot change while the library borrows them."""
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    raise TypeError(f"a model is a path or bytes, not {type(model).__name__}")


def quoted(names: Iterable[object]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"


def index_of(kind: str, choice: str, choices: Sequence[str]) -> int:
    if choice not in choices:
        raise BadArgumentError(f'there is no {kind} "{choice}"; there are {quoted(choices)}')
    return choices.index(choice)


def _close(handle: c_void_p, _borrowed: str | bytes) -> None:
    library.model_close(handle)


class Model:
    """It closes with the last reference to it."""

    def __init__(
        self,
        source: str | bytes,
        rounding: Rounding | None = None,
        signature: str | None = None,
        init_net: StrPath | None = None,
        *,
        keep_unsupported: bool = False,
        max_memory: int | None = None,
    ) -> None:
        if max_memory is not None and not 0 < max_memory <= sys.maxsize:
            raise BadArgumentError(f"max_memory cannot be {max_memory} bytes")
        options = c.ModelOptions(
            keep_unsupported=keep_unsupported,
            rounding=0 if rounding is None else index_of("rounding", rounding, ROUNDINGS),
            signature=library.encode(signature),
            init_net=library.encode(init_net),
            allow_library=isinstance(source, str) and source.lower().endswith(".so"),
            max_memory=max_memory or 0,
        )
        self.handle = c_void_p()
        if isinstance(source, bytes):
            library.call(library.model_from_memory, source, len(source), options, self.handle)
        else:
            library.call(library.model_open, library.encode(source), options, self.handle)
        self.closer = weakref.finalize(self, _close, self.handle, source)
        self.closer.atexit = False  # a daemon thread may still be running it

        info = library.model_describe(self.handle).contents
        self.format = library.decode(info.format)
        self.stateful: bool = info.stateful
        self.inputs = [values.describe(item.contents) for item in info.inputs[: info.input_count]]
        self.outputs = [values.describe(item.contents) for item in info.outputs[: info.output_count]]
        self.input_names = dict.fromkeys(item.name for item in self.inputs).keys()

    def check_known(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.input_names:
                import difflib  # noqa: PLC0415 - slow to import

                close = difflib.get_close_matches(str(name), self.input_names, 1)
                hint = f"did you mean {quoted(close)}?" if close else f"it has {quoted(self.input_names)}"
                raise BadArgumentError(f'the model has no input "{name}"; {hint}')

    def check_feeds(self, feeds: Mapping[str, object]) -> None:
        if type(feeds) is not dict and not isinstance(feeds, Mapping):  # the first test is far quicker
            raise TypeError(f"feeds map the names of inputs to arrays, and cannot be a {type(feeds).__name__}")
        if feeds.keys() == self.input_names:
            return
        self.check_known(feeds)
        missing = [item.name for item in self.inputs if item.name not in feeds and not values.is_optional(item)]
        if missing:
            raise BadArgumentError(f"the feeds lack {quoted(missing)}; the model takes {quoted(self.input_names)}")

    def as_feeds(self, samples: object) -> Mapping[str, object]:
        """What is no mapping is meant for the first input."""
        feeds = samples if isinstance(samples, Mapping) else dict(zip(self.input_names, [samples], strict=False))
        self.check_feeds(feeds)
        return feeds

    def input_shapes(self, shapes: Shapes) -> list[c.Shape | None]:
        self.check_known(shapes)
        return [c.Shape.of(shapes[item.name]) if item.name in shapes else None for item in self.inputs]

    def shape_pointers(self, shapes: Shapes) -> Any:
        settled = [pointer(shape) if shape else POINTER(c.Shape)() for shape in self.input_shapes(shapes)]
        return (POINTER(c.Shape) * len(settled))(*settled)

    def random_feeds(self, shapes: Shapes, seed: int) -> dict[str, Any]:
        feeds = {}
        for index, shape in enumerate(self.input_shapes(shapes)):
            owner = values.OwnedTensor()
            library.call(library.model_random_input, self.handle, index, shape, seed, owner.pointer)
            feeds[self.inputs[index].name] = values.adopt(owner, self.inputs[index])
        return feeds
