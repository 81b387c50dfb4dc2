"""The cases of ONNX's back end test suite, as the installed onnx package has them, and its rule for judging them."""

import os
import pickle
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import model as model_cases
from onnx.backend.test.case import node as node_cases
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.runner import Runner

from assay import Error
from assay import backend as assay_backend

REPOSITORY = Path(__file__).resolve().parents[1]
BACKENDS = ("cpu", "reference")


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # "node" or "simple"
    operator: str | None  # that it tests; None for a model of several
    serialized: bytes
    data_sets: list[tuple[list[Any], list[Any]]]
    rtol: float
    atol: float

    @property
    def model(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.serialized)


def _as_arrays(values: Sequence[Any]) -> list[Any]:
    return [numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in values]


def _operator(model: onnx.ModelProto) -> str | None:
    names = {f"{node.domain}.{node.op_type}".lstrip(".") for node in model.graph.node}
    return names.pop() if len(names) == 1 else None


def _convert(case: TestCase, models: Mapping[str, onnx.ModelProto]) -> Case:
    """An expanded case spells out the function of the operator that its namesake tests."""
    operator = _operator(models.get(case.name.partition("_expanded")[0], models[case.name]))
    data_sets = [(_as_arrays(inputs), _as_arrays(outputs)) for inputs, outputs in case.data_sets or ()]
    return Case(case.name, case.kind, operator, models[case.name].SerializeToString(), data_sets, case.rtol, case.atol)


def load_cases() -> dict[str, Case]:
    """Making the cases takes many times as long as running them, so they are kept in pytest's cache."""
    key = zlib.crc32(f"{onnx.__version__} {np.__version__}".encode() + Path(__file__).read_bytes())
    cache = REPOSITORY / ".pytest_cache" / f"onnx-cases-{key:08x}.pickle"
    if not cache.exists():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
            made = [*node_cases.collect_testcases(), *model_cases.collect_testcases()]
        models = {case.name: case.model for case in made if case.model}
        cache.parent.mkdir(exist_ok=True)
        draft = cache.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps([_convert(case, models) for case in made if case.name in models]))
        draft.replace(cache)
    return {case.name: case for case in pickle.loads(cache.read_bytes())}


def assert_similar(actual: Any, expected: Any, case: Case) -> None:
    """The suite's own comparison, which by itself would overlook a short sequence and trip over an empty optional."""
    if isinstance(expected, list):
        assert isinstance(actual, list | tuple), f"{actual} is no sequence"
        assert len(actual) == len(expected), f"{len(actual)} items in place of {len(expected)}"
        for ours, theirs in zip(actual, expected, strict=True):
            assert_similar(ours, theirs, case)
    elif expected is None or actual is None:
        assert actual is expected, f"{actual} in place of {expected}"
    else:
        Runner.assert_similar_outputs([np.asarray(expected)], [actual], case.rtol, case.atol)


def run_case(case: Case, backend: str) -> None:
    """Raises unless the case gives its stated outputs and passes verification."""
    prepared = assay_backend.prepare(case.model, backend=backend, threads=1)
    for inputs, expected in case.data_sets:
        assert_similar(prepared.run(inputs), expected, case)
        report = prepared.session.verify(prepared.feeds(inputs))
        assert report.passed, str(report)


def passes(case: Case, backend: str) -> bool:
    try:
        run_case(case, backend)
    except (AssertionError, Error):
        return False
    return True
