"""Assay: a neural-network compiler and runtime that checks its own answers."""

import importlib
from typing import TYPE_CHECKING

from assay import _library
from assay._values import ValueInfo
from assay.errors import (
    BadArgumentError,
    BadFileError,
    BadInputError,
    BadModelError,
    CancelledError,
    Error,
    InternalError,
    NoResourcesError,
    UnsupportedError,
)
from assay.session import Session

if TYPE_CHECKING:
    from assay._devices import Device, devices
    from assay.commands import (
        Compilation,
        Conversion,
        Epoch,
        Finding,
        OutputDifference,
        Probe,
        Quantization,
        RankedLayer,
        Training,
        compile,  # noqa: A004
        convert,
        probe,
        quantize,
        rank_layers,
        train,
        verify,
    )
    from assay.report import Fault, ReducedCase, Report, Step, WrongElement
    from assay.trainer import Score, Trainer

__version__ = _library.decode(_library.version())
__all__ = [
    "BadArgumentError",
    "BadFileError",
    "BadInputError",
    "BadModelError",
    "CancelledError",
    "Compilation",
    "Conversion",
    "Device",
    "Epoch",
    "Error",
    "Fault",
    "Finding",
    "InternalError",
    "NoResourcesError",
    "OutputDifference",
    "Probe",
    "Quantization",
    "RankedLayer",
    "ReducedCase",
    "Report",
    "Score",
    "Session",
    "Step",
    "Trainer",
    "Training",
    "UnsupportedError",
    "ValueInfo",
    "WrongElement",
    "compile",
    "convert",
    "devices",
    "probe",
    "quantize",
    "rank_layers",
    "train",
    "verify",
]


def __getattr__(name: str) -> object:
    """What running a model does not need is imported on first use, as it takes longer than opening a small model."""
    if name in __all__:
        for module in ("_devices", "report", "trainer", "commands"):
            members = vars(importlib.import_module(f"assay.{module}"))
            if name in members:
                globals()[name] = members[name]
                return members[name]
    raise AttributeError(f"module 'assay' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
