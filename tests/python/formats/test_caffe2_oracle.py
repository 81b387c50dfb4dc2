"""The Caffe2 importer against real Caffe2."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pytest

import assay
import caffe2_wire as wire
from caffe2_cases import FAMILIES, Case
from caffe2_folders import run, save_inputs, stage_glow_nets
from support import BACKENDS, REPOSITORY, assay_json, assert_agrees, assert_all_agree, give_up, load_numbered

pytestmark = pytest.mark.slow

ZOO = [
    "bvlc-alexnet",
    "densenet121",
    "inception-v1",
    "inception-v2",
    "resnet18-from-pytorch",
    "resnet50",
    "squeezenet",
    "vgg19",
    "zfnet512",
]


@pytest.fixture(scope="module")
def python() -> Path:
    file = REPOSITORY / os.environ.get("ASSAY_CAFFE2_DIR", ".venv-caffe2") / "bin" / "python"
    if not file.exists():
        give_up(f"{file} is missing: scripts/prepare-caffe2.sh installs it")
    return file


def ask_caffe2(python: Path, task: str, folders: Iterable[Path]) -> None:
    command = [python, Path(__file__).with_name("caffe2_oracle.py"), task, *folders]
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY / "runners"), "OMP_NUM_THREADS": "1"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]


def write_case(folder: Path, case: Case, fed: int) -> None:
    """The first `fed` operands are inputs, and the others weights."""
    names, outputs = [f"x{i}" for i in range(len(case.inputs))], [f"y{i}" for i in range(case.output_count)]
    folder.mkdir()
    operator = wire.operator(case.kind, names, outputs, **case.arguments)
    (folder / "predict_net.pb").write_bytes(wire.net([operator], names, outputs))
    (folder / "init_net.pb").write_bytes(wire.net(map(wire.fill, names[fed:], case.inputs[fed:])))
    save_inputs(folder, case.inputs[:fed])


@pytest.fixture(scope="module")
def answered(python: Path, tmp_path_factory: pytest.TempPathFactory) -> dict[Path, Case]:
    root, cases = tmp_path_factory.mktemp("cases"), {}
    for family, members in FAMILIES.items():
        for number, case in enumerate(members):
            can_fill = all(x.dtype.name in wire.FILLS for x in case.inputs)
            for fed in {1 if can_fill else len(case.inputs), len(case.inputs)}:
                cases[root / f"{family}-{number}-{fed}"] = case
                write_case(root / f"{family}-{number}-{fed}", case, fed)
    ask_caffe2(python, "run", cases)
    return cases


@pytest.mark.parametrize("family", FAMILIES)
def test_single_operators(answered: dict[Path, Case], family: str, backend: str) -> None:
    failures = []
    for folder in (folder for folder in answered if folder.name.startswith(family)):
        try:
            assert not (folder / "error.txt").exists(), (folder / "error.txt").read_text()
            assert_all_agree(run(folder, backend), load_numbered(folder, "output"))
        except (AssertionError, assay.Error) as error:  # noqa: PERF203
            failures.append(f"{folder.name}: {answered[folder]}: {' '.join(str(error).split())[:250]}")
    assert not failures, "\n".join(failures)


@pytest.fixture(scope="module")
def zoo(python: Path, corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("zoo")
    for name in ZOO:
        (root / name).mkdir()
        shutil.copy(next((corpus / "caffe2" / name).glob("predict_net.*")), root / name)
        save_inputs(root / name, [np.random.default_rng(1).standard_normal((1, 3, 224, 224), np.float32)])
    ask_caffe2(python, "invent", root.iterdir())
    return root


@pytest.mark.parametrize("name", ZOO)
def test_zoo_topologies(zoo: Path, name: str, backend: str) -> None:
    expected = dict(np.load(zoo / name / "expected.npz"))
    session = assay.Session(zoo / name, backend, 1, outputs=list(expected))
    (data,) = session.get_inputs()
    result = expected[session.get_outputs()[0].name]
    assert result.std() > 0.05 * np.abs(result).mean(), "the result is too flat to tell anything"
    outputs = session.run(None, {data.name: np.load(zoo / name / "input_0.npy")})
    assert_all_agree(outputs, list(expected.values()))


@pytest.mark.parametrize("extension", ["onnx", "tflite"])
@pytest.mark.parametrize("name", ZOO)
def test_zoo_topologies_convert(zoo: Path, tmp_path: Path, name: str, extension: str) -> None:
    source, picture = assay.Session(zoo / name, "cpu", 1), np.load(zoo / name / "input_0.npy")
    data, result = source.get_inputs()[0].name, source.get_outputs()[0].name
    written = assay.convert(zoo / name, tmp_path / f"model.{extension}", shapes={data: picture.shape}).path
    (output,) = assay.Session(written, "cpu", 1).run(None, {data: picture})
    assert_agrees(output, np.load(zoo / name / "expected.npz")[result])


def test_the_runner(python: Path, corpus: Path) -> None:
    runner = f"exec:{python} {REPOSITORY / 'runners' / 'run_caffe2.py'}"
    report = assay_json("verify", corpus / "caffe2" / "lenet-mnist", "--shape", "2x1x28x28", "--against", runner)
    assert report["verdict"] == "pass"


# ---- Glow's nets ----

INVALID = {
    "convtranspose_net": "lacks the weight",
    "empty_predict_net": "no operator writes",
    "pre_partitioned_fill_test_predict_net": "it has 2 inputs",
    # Their filters are in NCHW, whatever the order.
    "conv_nhwc_predict_net": "the model takes",
    "convtranspose_nhwc": "the filter has shape",
    "dce_test_predict_net": "the model takes",
}


def normalized(x: np.ndarray, epsilon: float) -> np.ndarray:
    return (x - x.mean((-2, -1), keepdims=True)) / np.sqrt(x.var((-2, -1), keepdims=True) + epsilon)


# Caffe2 lacks a type of these nets, or insists on an argument or an output that they leave out. So NumPy answers, from
# the input and the init net's floats.
BY_FORMULA = {
    "dropout": lambda x, _: [x],
    "fbfcpacked_3d_second_axis_predict": lambda x, w: [x @ w[:20].reshape(5, 4).T + w[20:]],
    "fbfcpacked_4d_first_axis_predict_net": lambda x, w: [x.reshape(2, 5) @ w[:15].reshape(3, 5).T + w[15:]],
    "fill_test_predict_net": lambda _: [np.ones((2, 2), bool)] * 4,
    "gather_const_fold": lambda x, _: [x.reshape(2, 4, 5, 3)],
    "layernorm_neg_axis_pred_net": lambda x, _: [normalized(x, 0.05)],
    "layernorm_pred_net": lambda x, _: [normalized(x, 0.05)],
    "layernorm_weight_bias_pred_net": lambda x, w: [normalized(x, 1e-5) * w[:12].reshape(4, 3) + w[12:].reshape(4, 3)],
}


def expected_outputs(folder: Path) -> list[np.ndarray]:
    if not (folder / "error.txt").exists():
        return load_numbered(folder, "output")
    floats = np.array(re.findall(r"floats: (\S+)", (folder / "init_net.pbtxt").read_text()), np.float32)
    return BY_FORMULA[folder.name](*load_numbered(folder, "input"), floats)


def test_glows_nets(python: Path, corpus: Path, tmp_path: Path) -> None:
    folders, refusals = stage_glow_nets(corpus, tmp_path)
    left_out = "(recommender|Int8) operators are not supported"
    assert {name: why for name, why in refusals.items() if not re.search(INVALID.get(name, left_out), why)} == {}

    ask_caffe2(python, "run", folders)
    for folder in folders:
        for backend in BACKENDS:
            for ours, theirs in zip(run(folder, backend), expected_outputs(folder), strict=True):
                if folder.name.startswith(("gaussian", "uniform")):
                    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
                    assert abs(ours.mean() - theirs.mean()) < 6 * theirs.std() / np.sqrt(theirs.size)
                    assert ours.std() == pytest.approx(theirs.std(), rel=5 / np.sqrt(theirs.size))
                else:
                    assert_agrees(ours, theirs)
