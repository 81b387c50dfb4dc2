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
from support import BACKENDS, REPOSITORY, assay_json, assert_agrees, assert_all_agree, load_numbered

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
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{file} is missing: scripts/prepare-caffe2.sh installs it"
        )
    return file


def ask_caffe2(python: Path, task: str, folders: Iterable[Path]) -> None:
    command = [python, Path(__file__).with_name("caffe2_oracle.py"), task, *folders]
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY / "runners"), "OMP_NUM_THREADS": "1"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]


def save_inputs(folder: Path, inputs: Iterable[np.ndarray]) -> None:
    for index, array in enumerate(inputs):
        np.save(folder / f"input_{index}.npy", array)


def run(folder: Path, backend: str) -> list[np.ndarray]:
    session = assay.Session(folder, backend, 1)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, load_numbered(folder, "input"), strict=True)))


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
        except (AssertionError, assay.Error) as error:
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


def test_the_runner(python: Path, corpus: Path) -> None:
    runner = f"exec:{python} {REPOSITORY / 'runners' / 'run_caffe2.py'}"
    report = assay_json("verify", corpus / "caffe2" / "lenet-mnist", "--shape", "2x1x28x28", "--against", runner)
    assert report["verdict"] == "pass"


# ---- Glow's nets, which come without inputs ----

# By the start of the name; the first that fits counts. All other inputs are 2x3x3x3.
SHAPES = {
    "batched_matmul": [(2, 3, 4), (2, 4, 5)],
    "concat_add_axis_at_edge": [(2, 3, 4, 5)] * 3,
    "conv_nhwc": [(1, 3, 3, 1)],
    "convtranspose_nhwc": [(1, 3, 3, 1)],
    "conv": [(1, 1, 4, 4)],
    "predict_net": [(1, 1, 4, 4)],
    "dce_test": [(2, 3), (1, 3, 3, 1)],
    "elementwise_linear_broadcast": [(4, 5), (5,), (5,)],
    "elementwise_linear_default": [(4, 5), (5,), (5,)],
    "elementwise_linear": [(4, 5), (20,), (20,)],
    "fbfcpacked_3d": [(2, 3, 4)],
    "fc_3d": [(2, 3, 4)],
    "fbfcpacked_4d": [(2, 5, 1, 1)],
    "fc_4d_first": [(2, 5, 1, 1)],
    "fc_4d": [(1, 1, 1, 2048)],
    "fcTransposed_4d": [(1, 1, 1, 2048)],
    "fc": [(2, 3)],
    "layernorm_weight": [(2, 4, 3)],
    "pre_partitioned_multi": [(3, 3)] * 3,
    "prelu": [(2, 3, 4, 4), (3,)],
    "rmsnorm": [(2, 5), (5,), (5,)],
}
INIT_NETS = {
    "convtranspose_net": "init_net",
    "convtranspose_pads": "convtranspose_init",
    "uniform_fill_input_as_shape": "gaussian_fill_input_as_shape_init",
    "pre_partitioned_fill_test_predict_net": "fill_test_init_net",
}
NOT_FOR_CAFFE2 = set()
INVALID = {
    "empty_predict_net": "no operator writes",
    "pre_partitioned_fill_test_predict_net": "it has 2 inputs",
    # Their filters are in NCHW, whatever the order.
    "conv_nhwc_predict_net": "filter",
    "convtranspose_nhwc": "filter",
    "dce_test_predict_net": "filter",
}


def stage_glow_net(file: Path, folder: Path) -> None:
    stem = file.stem
    namings = [
        INIT_NETS.get(stem),
        re.sub("pred(ict)?", "init", stem),
        f"{stem}_init",
        f"{stem}_init_net",
        "empty_init_net",
    ]
    init = next(file.with_stem(name) for name in namings if name and name != stem and file.with_stem(name).exists())
    folder.mkdir()
    shutil.copy(file, folder / "predict_net.pbtxt")
    shutil.copy(init, folder / "init_net.pbtxt")
    inputs = assay.Session(folder, "reference", 1).get_inputs()
    shapes = next((shapes for start, shapes in SHAPES.items() if stem.startswith(start)), [(2, 3, 3, 3)] * len(inputs))
    random = np.random.default_rng(0)
    save_inputs(folder, (random.uniform(0, 5, shape).astype(x.dtype) for x, shape in zip(inputs, shapes, strict=True)))
    run(folder, "reference")


def test_glows_nets(python: Path, corpus: Path, tmp_path: Path) -> None:
    folders, refusals = [], {}
    for file in sorted((corpus / "caffe2-ops").glob("*.pbtxt")):
        try:
            if "init" not in file.stem:
                stage_glow_net(file, tmp_path / file.stem)
                folders.append(tmp_path / file.stem)
        except assay.Error as error:
            refusals[file.stem] = str(error)
    left_out = "(recommender|Int8) operators are not supported"
    assert {name: why for name, why in refusals.items() if not re.search(INVALID.get(name, left_out), why)} == {}

    ask_caffe2(python, "run", folders)
    unanswered = {folder.name for folder in folders if (folder / "error.txt").exists()}
    assert unanswered == NOT_FOR_CAFFE2
    for folder in (folder for folder in folders if folder.name not in unanswered):
        for backend in BACKENDS:
            for ours, theirs in zip(run(folder, backend), load_numbered(folder, "output"), strict=True):
                if folder.name.startswith(("gaussian", "uniform")):
                    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
                    assert abs(ours.mean() - theirs.mean()) < 6 * theirs.std() / np.sqrt(theirs.size)
                    assert ours.std() == pytest.approx(theirs.std(), rel=5 / np.sqrt(theirs.size))
                else:
                    assert_agrees(ours, theirs)
