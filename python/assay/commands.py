"""The program's commands as functions."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from assay import _library as library
from assay import _program as program
from assay import _values as values
from assay._model import Format, Model, ModelSource, Rounding, Shapes, StrPath, settle_source
from assay._values import ValueInfo
from assay.report import Report, parse_report
from assay.session import Feeds, Session


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _input_flags(model: Model, inputs: Feeds, folder: Path) -> Iterator[str]:
    for index, info in enumerate(model.inputs):
        path = inputs.get(info.name)
        if not _is_path(path):
            path = folder / f"input_{index}.npy"
            np.save(path, values.as_saved(inputs.get(info.name), info), allow_pickle=False)
        yield f"--input={info.name}={path}"


def _flags(options: Mapping[str, object]) -> list[str]:
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]


def verify(
    model: ModelSource,
    inputs: Feeds | None = None,
    *,
    against: StrPath = "reference",
    atol: float | None = None,
    rtol: float | None = None,
    cumulative: bool = False,
    outputs: Sequence[str] | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    backend: str = "cpu",
    threads: int | None = None,
    rounding: Rounding | None = None,
    signature: str | None = None,
    flags: Sequence[str] = (),
) -> Report:
    """`assay verify`. Results that differ are no exception: see the report.

    `inputs` maps names to arrays or to files. Without any they are random, in `shapes` and from `seed`, or those of the
    folder that `against` names. `flags` are more of the command's, such as those for pictures.
    """
    source = settle_source(model)
    if against == "reference" and not flags and not any(map(_is_path, (inputs or {}).values())):
        with Session(source, backend, threads, outputs=outputs, rounding=rounding, signature=signature) as session:
            feeds = session.random_feeds(shapes, seed) if inputs is None else inputs
            return session.verify(feeds, atol=atol, rtol=rtol, cumulative=cumulative)

    # Other runtimes, folders and input files are the program's business.
    opened = Model(source, rounding, signature)
    arguments = ["verify", f"--against={os.fsdecode(against)}", *flags]
    arguments += _flags({"atol": atol, "rtol": rtol, "cumulative": cumulative, "seed": seed, "backend": backend})
    arguments += _flags({"threads": threads or None, "rounding": rounding, "signature": signature})
    arguments += [f"--output={name}" for name in outputs or ()]
    arguments += [f"--shape={name}={'x'.join(map(str, dims)) or 'scalar'}" for name, dims in (shapes or {}).items()]
    with tempfile.TemporaryDirectory() as folder:
        if inputs is not None:
            opened.check_feeds(inputs)
            arguments += _input_flags(opened, inputs, Path(folder))
        if isinstance(source, bytes):
            path = Path(folder, f"model.{opened.format.split()[0].lower()}")  # some runtimes go by the extension
            path.write_bytes(source)
            source = str(path)
        return parse_report(program.ask([*arguments, "--", source]))


@dataclass(frozen=True)
class Conversion:
    """The file that was written, with the shapes that its format may have settled."""

    path: Path
    format: str
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]


def convert(
    model: ModelSource,
    destination: StrPath,
    *,
    to: Format | None = None,
    optimize: bool = False,
    shapes: Shapes | None = None,
    signature: str | None = None,
) -> Conversion:
    """`assay convert`. The format is by default the one that the destination's extension names."""
    opened = Model(settle_source(model), signature=signature, keep_unsupported=True)
    options = opened.write_options(to, optimize, shapes or {})
    library.call(library.model_write, opened.handle, library.encode(destination), options)
    written = Model(os.fsdecode(destination), keep_unsupported=True)
    return Conversion(Path(destination), written.format, written.inputs, written.outputs)
