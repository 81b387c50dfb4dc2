"""Published TFLite and Circle models, against the outputs that TFLite's reference kernels or their authors gave."""

import json
from pathlib import Path

import pytest

from support import assay, assay_json, assert_all_agree, refusal, run_model, verify_model
from tflite_corpus import CASES, Case, list_cases

CUSTOM = "circle/while-000"


@pytest.fixture(params=[name for name in CASES if name != CUSTOM])
def case(request: pytest.FixtureRequest) -> Case:
    return CASES[request.param]


def assert_expected(case: Case, backend: str, env: dict[str, str]) -> None:
    outputs = run_model(case.model, case.inputs(), backend=backend, env=env)
    if expected := case.outputs():
        assert_all_agree(outputs, expected, case.tolerance)


def test_no_model_is_missed(corpus: Path) -> None:
    assert len(CASES) == len(list_cases(corpus)) >= 262


def test_reference_back_end(case: Case) -> None:
    assert_expected(case, "reference", {})


def test_cpu_back_end(case: Case, isa: dict[str, str]) -> None:
    assert_expected(case, "cpu", isa)


def test_every_step_verifies(case: Case) -> None:
    report = verify_model(case.model, case.inputs())
    assert (report["verdict"], report["faults"]) == ("pass", [])


def test_a_custom_operator_is_refused_by_name(corpus: Path) -> None:
    assert "BatchMatMulV2: unknown custom operator" in refusal(corpus / CUSTOM / "model.circle", [])


def make_package(folder: Path, case: Case, **manifest: object) -> Path:
    (folder / "metadata").mkdir()
    (folder / case.model.name).symlink_to(case.model)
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
