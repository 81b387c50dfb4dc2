"""Assay: a neural-network compiler and runtime that checks its own answers."""

from assay import _library
from assay._values import ValueInfo
from assay.commands import (
    Compilation,
    Conversion,
    Epoch,
    Finding,
    Probe,
    Training,
    compile,  # noqa: A004
    convert,
    probe,
    train,
    verify,
)
from assay.errors import (
    BadArgumentError,
    BadFileError,
    BadInputError,
    BadModelError,
    Error,
    InternalError,
    NoResourcesError,
    UnsupportedError,
)
from assay.report import Fault, Report, Step, WrongElement
from assay.session import Session
from assay.trainer import Score, Trainer

__version__ = _library.decode(_library.version())
__all__ = [
    "BadArgumentError",
    "BadFileError",
    "BadInputError",
    "BadModelError",
    "Compilation",
    "Conversion",
    "Epoch",
    "Error",
    "Fault",
    "Finding",
    "InternalError",
    "NoResourcesError",
    "Probe",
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
    "probe",
    "train",
    "verify",
]
