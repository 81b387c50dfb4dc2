"""The corpus's TFLite and Circle models, each with its inputs and expected outputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support import REPOSITORY, load_numbered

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
        if not self.name.startswith("tflite-ops/"):
            return load_numbered(self.model.parent, "output")
        return self._read_raw(sorted(self.model.parent.glob(f"{self.model.stem}.out*")), "outputs")

    def _read_raw(self, paths: list[Path], role: str) -> list[np.ndarray]:
        """Such files hold one zero byte and then the elements, whose type and shape the model declares."""
        graph = schema.ModelT.InitFromPackedBuf(self.model.read_bytes(), 0).subgraphs[0]
        tensors = [graph.tensors[index] for index in getattr(graph, role)]
        return [
            np.frombuffer(path.read_bytes()[1:], DTYPES[tensor.type]).reshape(tensor.shape)
            for path, tensor in zip(paths, tensors, strict=bool(paths))
        ]


def list_cases(corpus: Path) -> list[Case]:
    in_folders = [*corpus.glob("tflite/*/model.tflite"), *corpus.glob("circle*/*/model.circle")]
    cases = [Case(str(model.parent.relative_to(corpus)), model) for model in in_folders]
    cases += [Case(f"tflite-ops/{model.stem}", model) for model in corpus.glob("tflite-ops/*.tflite")]
    return sorted(cases, key=lambda case: case.name)


# Empty without a corpus, so a test that is parametrised by these needs a companion that uses the `corpus` fixture.
CASES = {case.name: case for case in list_cases(REPOSITORY.parent / "shared" / "corpus")}
