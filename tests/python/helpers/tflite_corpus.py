"""The corpus's TFLite and Circle models, each with its inputs and expected outputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support import CORPUS, assert_all_agree, load_numbered, run_model
from tflite_models import pack, run_litert

# The outputs that came with these differ from those of TFLite's reference kernel, which wins.
DISPUTED = {"circle-ops/squared_difference_int8", "circle-ops/squared_difference_int8_with_broadcasting"}
# These declare no shape for their output.
SHAPELESS = {"tflite-ops/strided_slice_test4", "tflite-ops/strided_slice_test5"}
# With dynamic-range weights TFLite quantises the activations too.
REDUCED_PRECISION = {"tflite/dtln-hybrid", "tflite/mlperf-kws-float"}

DTYPES = {
    schema.TensorType.FLOAT32: np.float32,
    schema.TensorType.INT32: np.int32,
    schema.TensorType.INT64: np.int64,
    schema.TensorType.BOOL: np.bool_,
}


@dataclass(frozen=True)
class Case:
    name: str  # such as "tflite/micro-speech" or "tflite-ops/abs"
    model: Path

    def inputs(self) -> list[np.ndarray]:
        if not self.name.startswith("tflite-ops/"):
            return load_numbered(self.model.parent, "input")
        if "detection" in self.name:
            stem = "tflite_detection_post_processing"
            return self._read_raw(
                [self.model.with_name(f"{stem}_{part}.bin") for part in ("boxes", "scores")], "inputs"
            )
        return self._read_raw(sorted(self.model.parent.glob(f"{self.model.stem}.inp*")), "inputs")

    def outputs(self) -> list[np.ndarray]:
        """Empty for a model that comes without expected outputs."""
        if self.name in DISPUTED:
            return run_litert(as_tflite(self.model), self.inputs())
        if not self.name.startswith("tflite-ops/"):
            return load_numbered(self.model.parent, "output")
        arrays = self._read_raw(sorted(self.model.parent.glob(f"{self.model.stem}.out*")), "outputs")
        if self.name in SHAPELESS:
            return [arrays[0].reshape(run_litert(self.model, self.inputs())[0].shape)]
        return arrays

    @property
    def tolerance(self) -> float:
        """For floats. Where TFLite rounds to 8 bits inside a float result, a rounding can flip."""
        return 5e-2 if self.name in REDUCED_PRECISION else 1e-3

    def _read_raw(self, paths: list[Path], role: str) -> list[np.ndarray]:
        """Such files hold one zero byte and then the elements, whose type and shape the model declares."""
        graph = schema.ModelT.InitFromPackedBuf(self.model.read_bytes(), 0).subgraphs[0]
        tensors = [graph.tensors[index] for index in getattr(graph, role)]
        is_flat = role == "outputs" and self.name in SHAPELESS
        return [
            np.frombuffer(path.read_bytes()[1:], DTYPES[tensor.type]).reshape(-1 if is_flat else tensor.shape)
            for path, tensor in zip(paths, tensors, strict=bool(paths))
        ]


def as_tflite(circle: Path) -> bytes:
    """The same graph under TFLite's identifier and version."""
    model = schema.ModelT.InitFromPackedBuf(circle.read_bytes(), 0)
    model.version = 3
    return pack(model)


def list_cases(corpus: Path) -> list[Case]:
    in_folders = [*corpus.glob("tflite/*/model.tflite"), *corpus.glob("circle*/*/model.circle")]
    cases = [Case(str(model.parent.relative_to(corpus)), model) for model in in_folders]
    cases += [Case(f"tflite-ops/{model.stem}", model) for model in corpus.glob("tflite-ops/*.tflite")]
    return sorted(cases, key=lambda case: case.name)


# Empty without a corpus, so a test that is parametrised by these needs a companion that uses the `corpus` fixture.
CASES = {case.name: case for case in list_cases(CORPUS)}

CUSTOM = "circle/while-000"  # it has a custom operator
MISREAD = "circle-ops/s16_fully_connected"
MISREAD_MARK = pytest.mark.xfail(strict=True, reason="its expected outputs come from reading int16 weights as int8")
RUNNABLE = [case for case in CASES.values() if case.name != CUSTOM]
each_case = pytest.mark.parametrize(
    "case", [pytest.param(case, id=case.name, marks=[MISREAD_MARK] * (case.name == MISREAD)) for case in RUNNABLE]
)


def assert_expected(case: Case, backend: str, env: dict[str, str]) -> None:
    outputs = run_model(case.model, case.inputs(), backend=backend, env=env)
    if expected := case.outputs():
        assert_all_agree(outputs, expected, case.tolerance)
