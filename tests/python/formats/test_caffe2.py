"""Caffe2 models: the corpus's, how files pair up, names, inputs, and what is refused."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import assay
import caffe2_resnet
import caffe2_wire as wire
from bench.models import LABELS_FILE, default_folder
from support import (
    PROGRAM,
    assay_json,
    assert_all_agree,
    find_pretrained,
    load_numbered,
    refusal,
    run_model,
    verify_model,
)

X = np.array([[-1, 2, -3]], np.float32)
FC = wire.operator("FC", ["x", "w", "b"], ["y"])
WEIGHTS = [wire.fill("w", np.eye(3, dtype=np.float32)), wire.fill("b", np.ones(3, np.float32))]


@pytest.fixture(params=["lenet-mnist", "pinn-transistor", pytest.param("super-resolution", marks=pytest.mark.slow)])
def folder(request: pytest.FixtureRequest, corpus: Path) -> Path:
    return corpus / "caffe2" / request.param


@pytest.fixture
def lenet(corpus: Path) -> Path:
    return corpus / "caffe2" / "lenet-mnist"


def test_expected_outputs(folder: Path, backend: str) -> None:
    assert_all_agree(
        run_model(folder, load_numbered(folder, "input"), backend=backend), load_numbered(folder, "output")
    )


def test_every_step_verifies(folder: Path) -> None:
    assert verify_model(folder, load_numbered(folder, "input"))["verdict"] == "pass"


@pytest.mark.parametrize("name", ["lenet-mnist", "pinn-transistor", "super-resolution"])
def test_random_inputs_need_no_shape(corpus: Path, name: str) -> None:
    assert all(output["not_finite"] == 0 for output in assay_json("run", corpus / "caffe2" / name)["outputs"])


def test_onnx_runtime_runs_the_conversion(folder: Path, tmp_path: Path) -> None:
    session = onnxruntime.InferenceSession(assay.convert(folder, tmp_path / "model.onnx").path)
    feeds = {value.name: x for value, x in zip(session.get_inputs(), load_numbered(folder, "input"), strict=True)}
    assert_all_agree(session.run(None, feeds), load_numbered(folder, "output"))


@pytest.mark.parametrize("extension", ["tflite", "circle"])
def test_conversion_to_flatbuffers(lenet: Path, tmp_path: Path, extension: str) -> None:
    written = assay.convert(lenet, tmp_path / f"lenet.{extension}", shapes={"data": (8, 1, 28, 28)}).path
    assert_all_agree(run_model(written, load_numbered(lenet, "input")), load_numbered(lenet, "output"))


@pytest.mark.parametrize(
    ("predict", "init"),
    [
        ("predict_net.pb", "init_net.pb"),
        ("a_predict.model", "a_init.model"),
        ("a_pred_net.pb", "a_init_net.pb"),
        ("model.pb", "model_init.pb"),
    ],
)
def test_namings(tmp_path: Path, predict: str, init: str) -> None:
    (tmp_path / predict).write_bytes(wire.net([FC]))
    (tmp_path / init).write_bytes(wire.net(WEIGHTS))
    for path in (tmp_path, tmp_path / predict):
        assert_all_agree(assay.Session(path).run(None, {"x": X}), [X + 1])


def test_an_init_net_elsewhere(lenet: Path, tmp_path: Path) -> None:
    alone = Path(shutil.copy(lenet / "predict_net.pb", tmp_path / "net"))
    inputs, expected = load_numbered(lenet, "input"), load_numbered(lenet, "output")
    assert "without its weights" in refusal(alone, inputs)
    assert_all_agree(run_model(alone, inputs, "--init-net", lenet / "init_net.pb"), expected)
    session = assay.Session(alone.read_bytes(), init_net=lenet / "init_net.pb")
    assert_all_agree(session.run(None, {"data": inputs[0]}), expected)


@pytest.mark.parametrize("placeholder", [np.zeros((1, 1)), np.zeros(1), np.ones((1, 3))])
def test_a_placeholder_is_an_input(tmp_path: Path, placeholder: np.ndarray) -> None:
    (tmp_path / "predict_net.pb").write_bytes(wire.net([wire.operator("Abs", ["in"], ["x"]), FC], ["w", "b", "in"]))
    (tmp_path / "init_net.pb").write_bytes(wire.net([*WEIGHTS, wire.fill("in", placeholder.astype(np.float32))]))
    assert_all_agree(assay.Session(tmp_path).run(None, {"in": X}), [abs(X) + 1])


def test_the_last_holder_keeps_a_name() -> None:
    steps = [("Negative", "x"), ("Relu", "y"), ("Sqr", "y")]
    session = assay.Session(wire.net(wire.operator(kind, [source], ["y"]) for kind, source in steps))
    assert [value.name for value in session.get_outputs()] == ["y"]
    assert_all_agree(session.run(["y#1", "y#2", "y"], {"x": X}), [-X, np.maximum(-X, 0), np.maximum(-X, 0) ** 2])


def test_scatter_assign() -> None:
    net = wire.net([wire.operator("ScatterAssign", ["x", "rows", "new"], ["x"])])
    feeds = {"x": np.zeros((2, 3), np.float32), "rows": np.array([1]), "new": X}
    assert_all_agree(assay.Session(net).run(None, feeds), [np.vstack([0 * X, X])])


def test_a_fill_keeps_all_64_bits() -> None:
    net = wire.net([wire.operator("ConstantFill", ["x"], ["y"], value=2**53 + 1)])
    assert assay.Session(net).run(None, {"x": X})[0].tolist() == [[2**53 + 1] * 3]


CUBE = np.arange(-11, 13, dtype=np.float32).reshape(2, 3, 4) / 4


@pytest.mark.parametrize(
    ("kind", "inputs", "arguments", "expected"),
    [
        ("GatherND", [CUBE, np.array([[1, 2], [0, 1]])], {}, CUBE[[1, 0], [2, 1]]),
        ("GatherND", [CUBE, np.array([[2], [0]])], {"batch_dims": 1}, CUBE[[0, 1], [2, 0]]),
        ("ReduceProd", [CUBE], {"axes": [1]}, CUBE.prod(1, keepdims=True)),
        ("ReduceSumSquare", [CUBE], {"axes": [0, 2], "keepdims": 0}, (CUBE**2).sum((0, 2))),
        ("ConvRelu", [CUBE[None], np.ones((1, 2, 1, 1), np.float32)], {"kernel": 1}, CUBE.sum(0).clip(0)[None, None]),
        ("FbFCPacked", [X, CUBE[0].T, CUBE[1, 0]], {}, X @ CUBE[0] + CUBE[1, 0]),
        ("ScaleGradient", [X], {"scale": 2.0}, X),
        ("Neg", [X], {}, -X),
        ("Less", [X, -X], {}, X < 0),
        ("FloatToHalf", [X], {}, X.astype(np.float16)),
        ("HalfToFloat", [X.astype(np.float16)], {}, X),
        *((kind, [X], {}, X) for kind in ("Identity", "CopyCPUToMKL", "CopyMKLToCPU", "Free")),
    ],
)
def test_operators_against_numpy(
    tmp_path: Path,
    backend: str,
    *,
    kind: str,
    inputs: list[np.ndarray],
    arguments: dict[str, object],
    expected: np.ndarray,
) -> None:
    names = [f"x{i}" for i in range(len(inputs))]
    (tmp_path / "predict_net.pb").write_bytes(wire.net([wire.operator(kind, names, ["y"], **arguments)]))
    (tmp_path / "init_net.pb").write_bytes(wire.net(map(wire.fill, names[1:], inputs[1:])))
    assert_all_agree(assay.Session(tmp_path, backend, 1).run(None, {"x0": inputs[0]}), [expected])


@pytest.mark.parametrize(
    ("kind", "arguments", "mean", "deviation", "is_uniform"),
    [
        ("XavierFill", {}, 0, (1 / (20 * 9)) ** 0.5, True),
        ("MSRAFill", {}, 0, (2 / (80 * 9)) ** 0.5, False),
        ("UniformFill", {"min": 1.0, "max": 4.0}, 2.5, 3 / 12**0.5, True),
        ("GaussianFill", {"mean": -1.0, "std": 3.0}, -1, 3, False),
    ],
)
def test_random_fills(
    tmp_path: Path, kind: str, arguments: dict[str, float], *, mean: float, deviation: float, is_uniform: bool
) -> None:
    """Xavier goes by the fan-in and MSRA by the fan-out. Of 14,400 draws, the estimates are good to about 1%."""
    (tmp_path / "predict_net.pb").write_bytes(wire.net([wire.operator("Mul", ["x", "w"], ["y"])]))
    fill = wire.operator(kind, [], ["w"], shape=[80, 20, 3, 3], **arguments)
    (tmp_path / "init_net.pb").write_bytes(wire.net([fill]))
    first, second = (assay.Session(tmp_path).run(None, {"x": np.ones(1, np.float32)})[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    standard = (first - mean) / deviation
    np.testing.assert_allclose([standard.mean(), standard.std()], [0, 1], atol=0.03)
    assert (abs(standard).max() < 1.74) == is_uniform


def test_the_text_format() -> None:
    text = b"""# A comment
        op < type: 'Trans' "\\x70os\\145", input: ["x"]; output: "t" arg { name: "axes" ints: [1, 0x0] } >
        op: { type: "Scale" input: "t" output: "y" arg { name: "scale" f: -2.5e0f }
              device_option { node_name: "" } }"""
    assert_all_agree(assay.Session(text).run(None, {"x": X}), [-2.5 * X.T])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'name: "a"\nlayer {}', 'line 2: a Caffe2 net has no field "layer"'),
        (b'op {\n\n type: "Relu', "line 3: a string is left open"),
        (b"op {\n arg { i: 1.5 } }", 'line 2: "1.5" is not an integer'),
        (b'op { type: "Relu"', "truncated"),
        pytest.param(b"arg {" * 10000, "nested more than", id="deep"),
    ],
)
def test_faults_in_text(text: bytes, message: str) -> None:
    with pytest.raises(assay.Error, match=message):
        assay.Session(text)


def test_all_refusals_come_at_once() -> None:
    operators = [
        wire.operator("Int8Quantize", ["x"], ["a"]),
        wire.operator("SparseLengthsSum", ["a"], ["b"]),
        wire.operator("Relu", ["b"], ["c"], slope=2, use_cudnn=1),
        wire.operator("Frobnicate", ["c"], ["d"]),
    ]
    listed = r'(?s)Int8Quantize: .*SparseLengthsSum: recommender.*Relu: argument "slope".*Frobnicate: unknown'
    with pytest.raises(assay.Error, match=listed):
        assay.Session(wire.net(operators))


@pytest.mark.parametrize("name", ["caffe2/lenet-mnist/predict_net.pb", "caffe2-ops/concat_add_axis_predict_net.pbtxt"])
def test_damaged_predict_nets(corpus: Path, tmp_path: Path, name: str) -> None:
    shapes = {"conv1_w": (2, 1, 5, 5), "conv2_w": (2, 2, 5, 5), "fc3_w": (2, 32), "pred_w": (2, 2)}
    shapes |= {weight.replace("_w", "_b"): (2,) for weight in shapes}
    (tmp_path / "init").write_bytes(wire.net(wire.fill(key, np.ones(dims, np.float32)) for key, dims in shapes.items()))
    for damaged in damage((corpus / name).read_bytes()):
        with contextlib.suppress(assay.Error):
            session = assay.Session(damaged, "cpu", 1, init_net=tmp_path / "init")
            session.run(None, {value.name: np.ones((1, 1, 28, 28), np.float32) for value in session.get_inputs()})


def test_damaged_init_nets(tmp_path: Path) -> None:
    for damaged in damage(wire.net(WEIGHTS)):
        (tmp_path / "init").write_bytes(damaged)
        with contextlib.suppress(assay.Error):
            assay.Session(wire.net([FC]), "cpu", 1, init_net=tmp_path / "init").run(None, {"x": X})


def damage(file: bytes) -> list[bytes]:
    """The file cut at each byte, and with each byte changed."""
    others = np.random.default_rng(0).bytes(len(file))
    return [file[:at] + tail for at in range(len(file)) for tail in (b"", others[at : at + 1] + file[at + 1 :])]


@pytest.mark.slow
@pytest.mark.pretrained
def test_resnet_verify_names_the_cat(corpus: Path, tmp_path: Path) -> None:
    source = find_pretrained(default_folder() / "resnet50-unfolded.onnx")
    caffe2_resnet.write_model(corpus / "caffe2" / "resnet50" / "predict_net.pbtxt", source, tmp_path)
    picture = corpus / "images" / "imagenet" / "cat_285.png"
    command = [PROGRAM.parent / "examples" / "resnet_verify", tmp_path, picture, source.with_name(LABELS_FILE)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    *_, verdict, best = result.stdout.splitlines()
    assert verdict.endswith(" 0 faults")
    assert best.startswith("class 281 tabby")
