"""Published TFLite and Circle models, against the outputs that TFLite's reference kernels or their authors gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support import assay, assay_json, assert_all_agree, refusal, run_model, verify_model
from tflite_corpus import CASES, CUSTOM, MISREAD, RUNNABLE, Case, assert_expected, each_case, list_cases


def test_no_model_is_missed(corpus: Path) -> None:
    assert len(CASES) == len(list_cases(corpus)) >= 262


@each_case
def test_reference_back_end(case: Case) -> None:
    assert_expected(case, "reference", {})


@each_case
def test_cpu_back_end(case: Case, isa: dict[str, str]) -> None:
    assert_expected(case, "cpu", isa)


@pytest.mark.parametrize("case", RUNNABLE, ids=lambda case: case.name)
def test_every_step_verifies(case: Case) -> None:
    report = verify_model(case.model, case.inputs())
    assert (report["verdict"], report["faults"]) == ("pass", [])


@pytest.mark.usefixtures("corpus")
def test_int16_weights_follow_the_formula(backend: str) -> None:
    case = CASES[MISREAD]
    model = schema.ModelT.InitFromPackedBuf(case.model.read_bytes(), 0)
    x, weights, bias, y = model.subgraphs[0].tensors
    factor = x.quantization.scale * weights.quantization.scale / y.quantization.scale

    def product(weight_type: type) -> np.ndarray:
        matrix = model.buffers[weights.buffer].data.view(weight_type)[: np.prod(weights.shape)].reshape(weights.shape)
        sums = case.inputs()[0].astype(np.int64) @ matrix.T + model.buffers[bias.buffer].data.view(np.int32)
        return np.rint(sums * factor).astype(np.int16)

    assert_all_agree(run_model(case.model, case.inputs(), backend=backend), [product(np.int16)])
    assert_all_agree(case.outputs(), [product(np.int8)])


def test_a_custom_operator_is_refused_by_name(corpus: Path) -> None:
    assert "BatchMatMulV2: unknown custom operator" in refusal(corpus / CUSTOM / "model.circle", [])


def make_package(folder: Path, case: Case, **manifest: object) -> Path:
    (folder / "metadata").mkdir()
    (folder / case.model.name).write_bytes(case.model.read_bytes())
    fields = {"major-version": "1", "models": [case.model.name], "model-types": [case.model.suffix[1:]], **manifest}
    (folder / "metadata" / "MANIFEST").write_text(json.dumps(fields))
    return folder


@pytest.mark.usefixtures("corpus")
@pytest.mark.parametrize(("name", "format_name"), [("tflite/while-dynamic", "TFLite"), ("circle/conv2d", "Circle")])
def test_a_package_stands_for_its_model(tmp_path: Path, name: str, format_name: str) -> None:
    case = CASES[name]
    package = make_package(tmp_path, case)
    assert_all_agree(run_model(package, case.inputs()), case.outputs())
    assert assay_json("inspect", package)["format"] == format_name


@pytest.mark.usefixtures("corpus")
@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"models": []}, "lists no models"),
        ({"models": "model.circle"}, "lists no models"),
        ({"models": ["other.circle"]}, 'lacks "other.circle"'),
        ({"models": ["../model.circle"]}, "may not climb out"),
        ({"model-connect": [{"from": "0:0:0", "to": ["1:0:0"]}]}, "connected models"),
    ],
)
def test_a_bad_manifest_is_explained(tmp_path: Path, manifest: dict[str, object], message: str) -> None:
    assert message in refusal(make_package(tmp_path, CASES["circle/conv2d"], **manifest), [])


@pytest.mark.parametrize("text", ["", '{"models": ['])
def test_a_manifest_must_be_json(tmp_path: Path, text: str) -> None:
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "MANIFEST").write_text(text)
    assert "metadata/MANIFEST: line 1 is not JSON" in assay("run", tmp_path, expect=2).stderr
