"""The program's commands as functions."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from assay import _library as library
from assay import _program as program
from assay import _tools as tools
from assay import _values as values
from assay._model import Format, Model, ModelSource, Rounding, Shapes, StrPath, settle_source
from assay._values import ValueInfo
from assay.errors import BadArgumentError, Error
from assay.report import Report, parse_report
from assay.session import Feeds, Session
from assay.trainer import Loss, Optimizer, Samples, frozen_names


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _input_flags(model: Model, inputs: Feeds, folder: Path, flag: str = "input") -> Iterator[str]:
    for index, info in enumerate(model.inputs):
        path = inputs.get(info.name)
        if not _is_path(path):
            path = folder / f"{flag}_{index}.npy"
            np.save(path, values.as_saved(inputs.get(info.name), info), allow_pickle=False)
        yield f"--{flag}={info.name}={path}"


def _flags(options: Mapping[str, object]) -> list[str]:
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]


def _model_file(source: str | bytes, model: Model, folder: Path) -> str:
    if isinstance(source, str):
        return source
    path = folder / f"model.{model.format.split()[0].lower()}"  # some runtimes go by the extension
    path.write_bytes(source)
    return str(path)


def verify(
    model: ModelSource,
    inputs: Feeds | None = None,
    *,
    against: StrPath = "reference",
    atol: float | None = None,
    rtol: float | None = None,
    cumulative: bool = False,
    data: StrPath | Feeds | None = None,
    samples: int | None = None,
    html: StrPath | None = None,
    reduce: StrPath | None = None,
    timeout: float | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    backend: str = "cpu",
    device: int | str | None = None,
    threads: int | None = None,
    rounding: Rounding | None = None,
    signature: str | None = None,
    init_net: StrPath | None = None,
    flags: Sequence[str] = (),
) -> Report:
    """`assay verify`. Results that differ are no exception: see the report.

    `inputs` maps names to arrays or to files. Without any they are random, in `shapes` and from `seed`, or those of the
    folder that `against` names. `reduce` is a folder for the smallest case of each fault. `flags` are more of the
    command's, such as those for pictures. `data` takes the place of `inputs` with many samples: a folder or a file,
    or for each input a file or a stacked array. `html` is a file for the page.
    """
    source = settle_source(model)
    flags = [*flags, *_flags({"samples": samples, "html": html and os.fsdecode(html)})]
    has_files = data is not None or any(map(_is_path, (inputs or {}).values()))
    if against == "reference" and not flags and not reduce and not has_files:
        with Session(
            source,
            backend,
            threads,
            device=device,
            outputs=outputs,
            rounding=rounding,
            signature=signature,
            init_net=init_net,
            timeout=timeout,
        ) as session:
            feeds = session.random_feeds(shapes, seed) if inputs is None else inputs
            return session.verify(feeds, atol=atol, rtol=rtol, cumulative=cumulative)

    # Other runtimes, folders and input files are the program's business.
    opened = Model(source, rounding, signature, init_net)
    arguments = ["verify", f"--against={os.fsdecode(against)}", *flags]
    arguments += _flags({"atol": atol, "rtol": rtol, "cumulative": cumulative, "seed": seed, "backend": backend})
    arguments += _flags({"threads": threads or None, "rounding": rounding, "signature": signature, "timeout": timeout})
    arguments += _flags({"device": device})
    arguments += [f"--init-net={os.fsdecode(init_net)}"] if init_net else []
    arguments += [f"--reduce={os.fsdecode(reduce)}"] if reduce else []
    arguments += [f"--output={name}" for name in outputs or ()]
    arguments += [f"--shape={name}={'x'.join(map(str, dims)) or 'scalar'}" for name, dims in (shapes or {}).items()]
    with tempfile.TemporaryDirectory() as folder:
        if inputs is not None:
            opened.check_feeds(inputs)
            arguments += _input_flags(opened, inputs, Path(folder))
        if isinstance(data, Mapping):
            opened.check_feeds(data)
            arguments += _input_flags(opened, data, Path(folder), "data")
        elif data is not None:
            arguments.append(f"--data={os.fsdecode(data)}")
        return parse_report(program.ask([*arguments, "--", _model_file(source, opened, Path(folder))]))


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
    init_net: StrPath | None = None,
) -> Conversion:
    """`assay convert`. The format is by default the one that the destination's extension names."""
    opened = Model(settle_source(model), signature=signature, init_net=init_net, keep_unsupported=True)
    options = tools.WriteOptions(
        format=library.encode(to), optimize=optimize, input_shapes=opened.shape_pointers(shapes or {})
    )
    library.call(tools.model_write, opened.handle, library.encode(destination), options)
    written = Model(os.fsdecode(destination), keep_unsupported=True)
    return Conversion(Path(destination), written.format, written.inputs, written.outputs)


@dataclass(frozen=True)
class Compilation:
    """The library or the folder that was written, and what the code in it needs."""

    path: Path
    header: Path
    arena_bytes: int
    weight_bytes: int
    reference_steps: int


def compile(  # noqa: A001
    model: ModelSource,
    destination: StrPath,
    *,
    name: str = "model",
    target: str = "host",
    threads: int = 1,
    shapes: Shapes | None = None,
    cc: str | None = None,
    cflags: str | None = None,
    ar: str | None = None,
    rounding: Rounding | None = None,
    signature: str | None = None,
    init_net: StrPath | None = None,
) -> Compilation:
    """`assay compile`, to x.so, x.a or a folder of C. The tools are by default those of CC, CFLAGS and AR."""
    if threads < 1:
        raise BadArgumentError(f"a model needs at least one thread, not {threads}")
    opened = Model(settle_source(model), rounding, signature, init_net)
    words = {"name": name, "target": target, "cc": cc, "cflags": cflags, "ar": ar}
    encoded = {member: library.encode(word) for member, word in words.items()}
    options = tools.CompileOptions(threads=threads, input_shapes=opened.shape_pointers(shapes or {}), **encoded)
    summary = tools.CompileSummary()
    library.call(tools.model_compile, opened.handle, library.encode(destination), options, summary)
    path = Path(destination)
    header = (path if path.is_dir() else path.parent) / f"{name}.h"
    return Compilation(path, header, summary.arena_bytes, summary.weight_bytes, summary.reference_steps)


@dataclass(frozen=True)
class Epoch:
    """What was not measured is None."""

    step: int
    loss: float
    accuracy: float | None
    validation_loss: float | None
    validation_accuracy: float | None


@dataclass(frozen=True)
class Training:
    """The file that was written, and the epochs of this call: a resumed run lacks the earlier ones."""

    path: Path
    steps: int
    classes: list[str]
    epochs: list[Epoch]


def _data_flags(model: Model, prefix: str, data: object, labels: object, folder: Path) -> Iterator[str]:
    if _is_path(data):
        yield f"--{prefix}data={data}"
    elif data is not None:
        yield from _input_flags(model, model.as_feeds(data), folder, f"{prefix}data")
    if labels is not None and not _is_path(labels):
        np.save(folder / f"{prefix}labels.npy", np.asarray(labels), allow_pickle=False)
        labels = folder / f"{prefix}labels.npy"
    yield from _flags({f"{prefix}labels": labels})


def _parse_epoch(entry: Mapping[str, Any]) -> Epoch:
    validation = entry.get("validation", {})
    validation_loss = float(validation["loss"]) if validation else None  # one that is not finite comes as a string
    return Epoch(entry["step"], entry["loss"], entry.get("accuracy"), validation_loss, validation.get("accuracy"))


def train(
    model: ModelSource,
    data: Samples | StrPath,
    labels: ArrayLike | StrPath | None = None,
    *,
    output: StrPath,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    learning_rate: float | None = None,
    schedule: Literal["cosine", "constant"] | None = None,
    momentum: float | None = None,
    weight_decay: float | None = None,
    redraw: bool = False,
    frozen: Sequence[str] = (),
    shuffle: bool = True,
    validation_data: Samples | StrPath | None = None,
    validation_labels: ArrayLike | StrPath | None = None,
    validation_share: float | None = None,
    seed: int = 0,
    backend: str = "cpu",
    device: int | str | None = None,
    threads: int | None = None,
    flags: Sequence[str] = (),
) -> Training:
    """`assay train`, with its defaults and its checkpoints. Data and labels are arrays or paths.

    `flags` are more of the command's, such as those for pictures.
    """
    source = settle_source(model)
    opened = Model(source)
    arguments = ["train", f"--output-file={os.fsdecode(output)}", *flags]
    arguments += _flags({"epochs": epochs, "steps": steps, "batch": batch_size, "loss": loss, "optimizer": optimizer})
    arguments += _flags({"learning-rate": learning_rate, "schedule": schedule, "momentum": momentum})
    arguments += _flags({"weight-decay": weight_decay, "redraw": redraw, "no-shuffle": not shuffle, "seed": seed})
    arguments += _flags({"validation-share": validation_share})
    arguments += _flags({"backend": backend, "device": device, "threads": threads or None})
    arguments += [f"--freeze={name}" for name in frozen_names(frozen)]
    with tempfile.TemporaryDirectory() as folder:
        arguments += _data_flags(opened, "", data, labels, Path(folder))
        arguments += _data_flags(opened, "validation-", validation_data, validation_labels, Path(folder))
        result = program.ask([*arguments, "--", _model_file(source, opened, Path(folder))])
    if result["written"] is None:
        raise Error(
            f"the first step differs from the reference, so nothing was trained\n{parse_report(result['verify'])}"
        )
    return Training(Path(output), result["steps"], result["classes"], list(map(_parse_epoch, result["epochs"])))


@dataclass(frozen=True)
class OutputDifference:
    """How far an output lies from the float model's. `top1_agreement` is None unless the output holds scores."""

    name: str
    relative_error: float
    max_error: float
    top1_agreement: float | None


@dataclass(frozen=True)
class RankedLayer:
    """The error at the outputs with this layer alone quantised, and the nodes to keep in float to be rid of it."""

    node: str
    operator: str
    error: float
    weights_error: float
    result_error: float
    repair: list[str]
    explanation: str | None


def _parse_ranked_layer(entry: Mapping[str, Any]) -> RankedLayer:
    errors = float(entry["error"]), float(entry["weights_error"]), float(entry["result_error"])
    return RankedLayer(entry["nodes"][0], entry["operators"][0], *errors, entry["repair"], entry.get("explanation"))


@dataclass(frozen=True)
class Quantization:
    """The file that was written, and its error on the samples."""

    path: Path
    format: str
    file_bytes: int
    samples: int
    integer_nodes: int
    kept_in_float: list[str]
    outputs: list[OutputDifference]
    ranking: list[RankedLayer]


def _parse_output_difference(entry: Mapping[str, Any]) -> OutputDifference:
    errors = float(entry["relative_error"]), float(entry["max_error"])  # one that is not finite comes as a string
    return OutputDifference(entry["name"], *errors, entry.get("top1_agreement"))


def quantize(
    model: ModelSource,
    data: Samples | StrPath,
    *,
    output: StrPath,
    calibration: Literal["minmax", "percentile", "kl"] = "minmax",
    percentile: float | None = None,
    keep_float: Sequence[str] = (),
    integer_io: bool = False,
    budget: float | None = None,
    rank: bool = True,
    samples: int | None = None,
    threads: int | None = None,
    signature: str | None = None,
    init_net: StrPath | None = None,
    flags: Sequence[str] = (),
) -> Quantization:
    """`assay quantize`. The data is a path, or arrays with the samples along their first axis.

    `flags` are more of the command's, such as those for pictures. A budget that cannot be met is an error.
    """
    source = settle_source(model)
    opened = Model(source, signature=signature, init_net=init_net)
    arguments = ["quantize", f"--output-file={os.fsdecode(output)}", *flags]
    arguments += _flags({"budget": budget, "no-ranking": not rank})
    arguments += _flags({"calibration": calibration, "percentile": percentile, "samples": samples})
    arguments += _flags({"threads": threads or None, "signature": signature, "init-net": init_net})
    arguments += [f"--keep-float={name}" for name in ([keep_float] if isinstance(keep_float, str) else keep_float)]
    arguments += ["--integer-io"] if integer_io else []
    with tempfile.TemporaryDirectory() as folder:
        arguments += _data_flags(opened, "", data, None, Path(folder))
        result = program.ask([*arguments, "--", _model_file(source, opened, Path(folder))])
    if "written" not in result:
        raise Error(f"the budget cannot be met: the least error was {float(result['budget']['error']):.3g}")
    return Quantization(
        path=Path(output),
        format=result["format"],
        file_bytes=result["file_bytes"],
        samples=result["samples"],
        integer_nodes=result["integer_nodes"],
        kept_in_float=result["kept_in_float"],
        outputs=list(map(_parse_output_difference, result["outputs"])),
        ranking=list(map(_parse_ranked_layer, result.get("ranking", []))),
    )


def rank_layers(
    model: StrPath,
    quantized: StrPath,
    data: Samples | StrPath,
    *,
    samples: int | None = None,
    threads: int | None = None,
    flags: Sequence[str] = (),
) -> list[RankedLayer]:
    """`assay quantize --against`: the layers of what another tool made of the float model, the most harmful first."""
    arguments = ["quantize", f"--against={os.fsdecode(quantized)}", *flags]
    arguments += _flags({"samples": samples, "threads": threads or None})
    with tempfile.TemporaryDirectory() as folder:
        arguments += _data_flags(Model(settle_source(model)), "", data, None, Path(folder))
        result = program.ask([*arguments, "--", os.fsdecode(model)])
    return list(map(_parse_ranked_layer, result["ranking"]))


@dataclass(frozen=True)
class Finding:
    """A case that failed. Only the first of each kind is shrunk and saved; the others have no graph and no model."""

    case: int
    nodes: tuple[str, ...]
    kernel: str
    error: str | None
    """What went wrong, if the case crashed or gave an error rather than a wrong result."""
    replay: str
    graph: str | None
    model: Path | None
    model_shows_fault: bool


@dataclass(frozen=True)
class Probe:
    """True if no case failed."""

    passed: int
    unwritable: int
    refused: int
    faults: tuple[Finding, ...]
    kernels: dict[str, int]
    """How many steps each fast kernel ran."""

    @property
    def verdict(self) -> str:
        return "fail" if self.faults else "pass"

    def __bool__(self) -> bool:
        return not self.faults


def _parse_finding(entry: Mapping[str, Any]) -> Finding:
    place = (entry["case"], tuple(entry["nodes"]), entry["kernel"], entry.get("error"), entry["replay"])
    model = Path(entry["model"]) if entry.get("model") else None
    return Finding(*place, entry.get("graph"), model, entry.get("model_shows_fault", False))


def probe(
    ops: Sequence[str] | None = None,
    *,
    cases: int | None = None,
    seed: int = 0,
    first: int = 0,
    backend: str = "cpu",
    device: int | str | None = None,
    threads: int | None = None,
    compiled: bool = False,
    against: str = "reference",
    timeout: float | None = None,
    output_dir: StrPath | None = None,
) -> Probe:
    """`assay probe`. Cases that fail are no exception: see the result."""
    names = ops if ops is None or isinstance(ops, str) else ",".join(ops)
    arguments = ["probe", *_flags({"ops": names, "cases": cases, "seed": seed, "first": first})]
    arguments += _flags({"backend": backend, "device": device})
    arguments += _flags({"threads": threads or None, "compiled": compiled, "against": against, "timeout": timeout})
    arguments += [f"--output-dir={os.fsdecode(output_dir)}"] if output_dir else []
    result = program.ask(arguments)
    faults = tuple(map(_parse_finding, result["faults"]))
    return Probe(result["passed"], result["unwritable"], result["refused"], faults, result["kernels"])
