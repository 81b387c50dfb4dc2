"""Writing TFLite and Circle: LiteRT's schema module reads what we wrote, and LiteRT itself runs it."""

import io
import zipfile
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from onnx import helper

from onnx_support import floats, integers, make_model, onnx_runtime, single_node
from support import assay, assert_all_agree, load_numbered, run_model
from tflite_corpus import CASES, CUSTOM, as_tflite, list_cases
from tflite_models import (
    OPERATOR_NAMES,
    REFERENCE,
    XNNPACK,
    Operator,
    Tensor,
    build,
    constant,
    options,
    pack,
    run_litert,
)

CIRCLE_ONLY = {"circle-ops/gru_float": "GRU"}
# LiteRT refuses the originals too.
BEYOND_LITERT = {
    "circle-ops/div_int64_no_broadcasting",
    "circle-ops/div_int64_with_broadcasting",
    "tflite/person-detect",
}


def read(path: Path) -> Any:
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def convert(source: Path, target: Path, *flags: str) -> Path:
    assay("convert", source, target, *flags)
    return target


def plain(value: Any) -> Any:
    """The schema's objects as comparable data. What is absent, empty or zero is left out."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if hasattr(value, "__dict__"):
        fields = {name: plain(field) for name, field in vars(value).items() if name != "debugMetadataIndex"}
        return {name: field for name, field in fields.items() if field}
    return value


def contents(path: Path) -> Any:
    """All that a file says, apart from its dialect and the order of its operator codes."""
    model = read(path)
    for op in (op for graph in model.subgraphs for op in graph.operators or ()):
        code = model.operatorCodes[op.opcodeIndex]
        op.opcodeIndex = (code.deprecatedBuiltinCode, code.builtinCode if code.builtinCode > 127 else 0, code.version)
        op.opcodeIndex += (code.customCode or b"",)
        if not plain(op.builtinOptions):
            op.builtinOptionsType = 0
    model.version = model.operatorCodes = model.metadataBuffer = None
    return plain(model)


def operators(path: Path) -> list[str]:
    model = read(path)
    return [OPERATOR_NAMES[model.operatorCodes[op.opcodeIndex].builtinCode] for op in model.subgraphs[0].operators]


def bits(arrays: list[np.ndarray]) -> list[Any]:
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


def test_no_model_is_missed(corpus: Path) -> None:
    assert len(CASES) == len(list_cases(corpus)) > 0


@pytest.mark.parametrize("name", CASES)
def test_a_model_comes_back_the_same(name: str, tmp_path: Path) -> None:
    source = CASES[name].model
    written = [convert(source, tmp_path / "out.circle")]
    if name in CIRCLE_ONLY:
        assert CIRCLE_ONLY[name] in assay("convert", source, tmp_path / "out.tflite", expect=2).stderr
        assert not (tmp_path / "out.tflite").exists()
    else:
        written.append(convert(written[0], tmp_path / "out.tflite"))
    expected = contents(source)
    for path, (identifier, version) in zip(written, [(b"CIR0", 0), (b"TFL3", 3)], strict=False):
        assert (path.read_bytes()[4:8], read(path).version) == (identifier, version)
        assert contents(path) == expected
    if name == CUSTOM:
        return

    inputs = CASES[name].inputs()
    ours = bits(run_model(source, inputs))
    for path in written:
        assert bits(run_model(path, inputs)) == ours
    if name in CIRCLE_ONLY or name in BEYOND_LITERT:
        return
    theirs = run_litert(source if source.suffix == ".tflite" else as_tflite(source), inputs)
    assert bits(run_litert(written[1], inputs)) == bits(theirs)


def small_model() -> Any:
    x, y = Tensor([1, 3]), Tensor([1, 3])
    add = Operator("ADD", [x, constant([1, 2, 3], np.float32)], [y], options("AddOptions"))
    return schema.ModelT.InitFromPackedBuf(build(add), 0)


def test_writing_is_deterministic_and_aligned(corpus: Path, tmp_path: Path) -> None:
    first = convert(corpus / "tflite" / "mlperf-kws-int8" / "model.tflite", tmp_path / "first.tflite")
    data = first.read_bytes()
    assert convert(first, tmp_path / "second.tflite").read_bytes() == data
    model, start = schema.Model.GetRootAs(data), np.frombuffer(data, np.uint8).ctypes.data
    buffers = [model.Buffers(index) for index in range(model.BuffersLength())]
    assert {(b.DataAsNumpy().ctypes.data - start) % 16 for b in buffers if b.DataLength()} == {0}


def test_an_appended_archive_is_kept(tmp_path: Path) -> None:
    source = tmp_path / "in.tflite"
    source.write_bytes(pack(small_model()))
    files = {"labels.txt": b"cat\ndog\n", "vocabulary.txt": b"yes\nno\n"}
    with zipfile.ZipFile(source, "a") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    data = convert(source, tmp_path / "out.circle").read_bytes()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
        assert int.from_bytes(data[-6:-2], "little") == archive.start_dir  # offsets count from the file's start


def test_data_outside_the_flatbuffer_moves_in(tmp_path: Path) -> None:
    model, source = small_model(), tmp_path / "in.tflite"
    weights = model.buffers[1]
    data, weights.data, weights.offset, weights.size = weights.data.tobytes(), None, 1001, 12
    source.write_bytes(pack(model).ljust(1001, b"\0") + data)
    (y,) = run_litert(convert(source, tmp_path / "out.tflite"), [np.ones((1, 3), np.float32)])
    assert y.tolist() == [[2, 3, 4]]
    source.write_bytes(source.read_bytes()[:-1])
    assert "truncated" in assay("inspect", source, expect=2).stderr


VISION_MODELS = {  # with the transposes that their inputs and outputs call for
    "mnist-8": 0,
    "mnist-12": 0,
    "mnist-external-data": 0,
    "espcn-x2": 2,
    "ultraface-rfb-320": 1,
    "yunet-n-dynamic": 1,
    "ppocr-cls": 1,
}


@pytest.mark.parametrize("name", VISION_MODELS)
def test_litert_runs_a_vision_model_from_onnx(name: str, corpus: Path, tmp_path: Path) -> None:
    folder = corpus / "onnx" / name
    (image,), expected = load_numbered(folder, "input"), load_numbered(folder, "output")
    shape = ("--shape", "x".join(map(str, image.shape)))
    written = convert(folder / "model.onnx", tmp_path / "out.tflite", *shape)
    assert operators(written).count("TRANSPOSE") == VISION_MODELS[name]
    assert_all_agree(run_litert(written, [image]), expected)

    graph = onnx.load(folder / "model.onnx").graph
    runner = Interpreter(model_path=str(written)).get_signature_runner("serving_default")
    outputs = runner(**{graph.input[0].name: image})
    assert_all_agree([outputs[output.name] for output in graph.output], expected)
    assert_all_agree(run_model(convert(folder / "model.onnx", tmp_path / "out.circle", *shape), [image]), expected)


def test_activations_are_fused_and_names_are_unique(corpus: Path, tmp_path: Path) -> None:
    written = convert(corpus / "onnx" / "mnist-8" / "model.onnx", tmp_path / "out.tflite")
    assert [name for name in operators(written) if name != "RESHAPE"] == [
        *["CONV_2D", "MAX_POOL_2D"] * 2,
        "FULLY_CONNECTED",
    ]
    names = [tensor.name for tensor in read(written).subgraphs[0].tensors]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("name", ["mlperf-resnet-float", "mlperf-vww-float", "blazeface-short-fp16"])
def test_litert_runs_an_optimised_model(name: str, corpus: Path, tmp_path: Path) -> None:
    folder = corpus / "tflite" / name
    written = convert(folder / "model.tflite", tmp_path / "out.tflite", "--optimize")
    assert "TRANSPOSE" not in operators(written)
    assert_all_agree(run_litert(written, load_numbered(folder, "input"), XNNPACK), load_numbered(folder, "output"))


RNG = np.random.default_rng(0)
IMAGE = floats(RNG, 2, 4, 9, 8)


def f(*shape: int) -> np.ndarray:
    return floats(RNG, *shape)


def node(op_type: str, *operands: np.ndarray | None, **attributes: Any) -> Any:
    return pytest.param(*single_node(op_type, operands, **attributes), id=op_type)


def resize(**attributes: Any) -> Any:
    return node("Resize", IMAGE, None, None, integers(2, 4, 14, 19), **attributes)


NODES = [
    node("Conv", IMAGE, f(6, 4, 3, 3), f(6), pads=[1, 1, 1, 1], strides=[2, 2]),
    node("Conv", IMAGE, f(6, 4, 3, 2), auto_pad="SAME_UPPER", strides=[2, 1]),
    node("Conv", IMAGE, f(6, 2, 3, 3), group=2, pads=[0, 2, 1, 0], dilations=[2, 1]),
    node("Conv", IMAGE, f(8, 1, 3, 3), f(8), group=4, pads=[2, 1, 2, 1], dilations=[2, 1]),
    node("Conv", IMAGE, f(6, 4, 3, 3), fed=(0, 1)),
    node("Conv", f(2, 4, 11), f(6, 4, 3), pads=[2, 0]),
    node("ConvTranspose", IMAGE, f(4, 3, 4, 4), f(3), strides=[2, 2], pads=[1, 1, 1, 1]),
    node("ConvTranspose", IMAGE, f(4, 3, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1]),
    node("ConvTranspose", IMAGE, f(4, 3, 2, 3), strides=[3, 2], output_padding=[2, 1]),
    node("MaxPool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
    node("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    *(
        node("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[s, s], pads=[1] * 4, count_include_pad=c, ceil_mode=1)
        for s in (1, 2)
        for c in (0, 1)
    ),
    node("GlobalAveragePool", IMAGE),
    node("Gemm", f(3, 5), f(4, 5), f(4), transB=1),
    node("MatMul", f(2, 3, 5), f(5, 4)),
    node("MatMul", f(5), f(5, 4)),
    node("MatMul", f(2, 1, 3, 5), f(4, 5, 2), fed=(0, 1)),
    node("MatMul", f(3, 5), f(5)),
    *(node(name, IMAGE) for name in ("Relu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "LeakyRelu", "Selu")),
    *(node(name, IMAGE) for name in ("Gelu", "Softplus", "Mish", "Reciprocal", "Exp", "Round", "Sign", "Identity")),
    node("Clip", IMAGE, np.array(-0.5, np.float32), np.array(0.7, np.float32)),
    *(node(name, IMAGE, f(4, 1, 1)) for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu", "Greater")),
    node("Pow", IMAGE, np.array(2)),
    node("Where", IMAGE > 0, IMAGE, f(8), fed=(0, 1)),
    node("Cast", np.arange(6, dtype=np.uint8), to=onnx.TensorProto.FLOAT),
    node("BatchNormalization", IMAGE, f(4), f(4), f(4), abs(f(4))),
    node("InstanceNormalization", IMAGE, f(4), f(4)),
    node("GroupNormalization", IMAGE, f(4), f(4), num_groups=2),
    node("LayerNormalization", IMAGE, f(9, 8), f(9, 8), axis=2),
    node("Softmax", IMAGE, axis=1),
    node("LogSoftmax", IMAGE),
    *(node(f"Reduce{kind}", IMAGE, integers(1, -1), keepdims=0) for kind in ("Sum", "Mean", "Max", "Min", "L1", "L2")),
    node("ArgMax", IMAGE, axis=1),
    resize(),
    resize(coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    resize(mode="linear"),
    resize(mode="linear", coordinate_transformation_mode="align_corners"),
    resize(mode="cubic"),
    *(node("Pad", IMAGE, integers(0, 0, 1, 2, 0, 1, 3, 0), mode=mode) for mode in ("reflect", "edge", "wrap")),
    node("Pad", IMAGE, integers(0, 0, -1, 2, 0, 1, 3, -2), np.array(1.5, np.float32)),
    node("Slice", IMAGE, integers(1, -1), integers(8, -99), integers(2, 3), integers(3, -1)),
    node("Split", IMAGE, integers(2, 7), axis=2, output_count=2),
    node("Concat", IMAGE, f(2, 1, 9, 8), axis=1),
    node("Gather", IMAGE, integers(-1, 2), axis=2),
    node("Gather", IMAGE, integers(-1, 2), axis=2, fed=(0, 1)),
    *(node("GatherND", IMAGE, np.array([[1, -1], [-2, 2], [0, 3]]), fed=fed) for fed in ((0,), (0, 1))),
    node("GatherND", IMAGE > 0, np.array([[[-1], [0]]]), fed=(0, 1)),
    node("CumSum", IMAGE, np.array(-2)),
    node("CumSum", np.arange(6).reshape(2, 3), np.array(1), exclusive=1, reverse=1),
    node("IsNaN", np.float32([0, np.nan, np.inf])),
    node("Expand", f(3, 1), integers(2, 1, 4)),
    node("Tile", f(3, 2), integers(2, 3)),
    node("Transpose", f(2, 3, 2, 4, 5), perm=[0, 2, 1, 4, 3]),
    *(node("DepthToSpace", f(1, 12, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    node("SpaceToDepth", f(1, 3, 4, 6), blocksize=2),
]


def convert_onnx(model: onnx.ModelProto, folder: Path) -> Path:
    onnx.save(model, folder / "in.onnx")
    return convert(folder / "in.onnx", folder / "out.tflite")


@pytest.mark.parametrize(("model", "inputs"), NODES)
def test_litert_agrees_with_onnx_runtime(model: onnx.ModelProto, inputs: Any, tmp_path: Path) -> None:
    written, expected = convert_onnx(model, tmp_path), onnx_runtime(model, inputs)
    for kernels in (REFERENCE, XNNPACK):
        assert_all_agree(run_litert(written, list(inputs.values()), kernels), expected, 1e-4)
    assert_all_agree(run_model(written, inputs), expected, 1e-4)


def test_random_indices_suit_a_converted_table(tmp_path: Path) -> None:
    model, _ = single_node("Gather", [np.float32([10, 20]), np.zeros(64, np.int64)], fed=(1,))
    assert set(run_model(convert_onnx(model, tmp_path), ())[0]) == {10, 20}


def test_local_response_normalisation(tmp_path: Path) -> None:
    """On LiteRT's default kernels alone: its reference kernel leaves out the last channel of each window."""
    model, inputs = single_node("LRN", [IMAGE], size=3, alpha=0.5)
    assert_all_agree(run_litert(convert_onnx(model, tmp_path), [IMAGE], XNNPACK), onnx_runtime(model, inputs), 1e-4)


def test_an_activation_is_not_fused_into_a_tensor_that_others_read(tmp_path: Path) -> None:
    nodes = [helper.make_node("Add", ["x", "x"], ["sum"]), helper.make_node("Relu", ["sum"], ["y"])]
    nodes.append(helper.make_node("Identity", ["y"], ["again"]))
    model = make_model(nodes, {"x": IMAGE}, outputs=["sum", "y", "again"])
    assert_all_agree(run_litert(convert_onnx(model, tmp_path), [IMAGE]), onnx_runtime(model, {"x": IMAGE}))


@pytest.mark.parametrize(
    ("made", "version"),
    [
        (single_node("Conv", [IMAGE, f(6, 4, 3, 3)]), 1),
        (single_node("Conv", [IMAGE, f(6, 2, 3, 3)], group=2), 6),
        (single_node("Conv", [IMAGE, f(4, 1, 3, 3)], group=4, dilations=[2, 2]), 2),
        (single_node("ConvTranspose", [IMAGE, f(4, 3, 2, 2)]), 3),
        (single_node("MatMul", [IMAGE, f(8, 3)]), 5),
    ],
)
def test_operators_have_the_version_that_they_need(made: Any, version: int, tmp_path: Path) -> None:
    assert max(code.version for code in read(convert_onnx(made[0], tmp_path)).operatorCodes) == version


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (single_node("Erf", [IMAGE]), "erf"),
        (single_node("NonZero", [IMAGE]), "NonZero"),
        (single_node("Conv", [f(1, 2, 3, 3, 3), f(2, 2, 2, 2, 2)]), "three axes"),
        (single_node("MaxPool", [IMAGE], kernel_shape=[2, 2], dilations=[2, 2]), "dilation"),
        (single_node("ConvTranspose", [IMAGE, f(4, 1, 2, 2)], group=2), "groups"),
        (single_node("Neg", [IMAGE.astype(np.float64)]), "float64"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(made: Any, message: str, tmp_path: Path) -> None:
    onnx.save(made[0], tmp_path / "in.onnx")
    assert message in assay("convert", tmp_path / "in.onnx", tmp_path / "out.tflite", expect=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]


def test_a_truncated_file_is_named_as_such(corpus: Path, tmp_path: Path) -> None:
    data, path = (corpus / "tflite" / "hello-world-int8" / "model.tflite").read_bytes(), tmp_path / "cut.tflite"
    for length in range(8, len(data) - 8, len(data) // 25):
        path.write_bytes(data[:length])
        assert "truncated" in assay("inspect", path, expect=2).stderr


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("operators", "opcodeIndex", 1, "operator code 1"),
        ("operators", "inputs", [0, 3], "tensor 3"),
        ("operators", "outputs", [-1], "tensor -1"),
        ("tensors", "buffer", 2, "buffer 2"),
    ],
)
def test_a_bad_index_is_refused(part: str, field: str, value: Any, message: str, tmp_path: Path) -> None:
    model = small_model()
    setattr(getattr(model.subgraphs[0], part)[0], field, value)
    (tmp_path / "bad.tflite").write_bytes(pack(model))
    assert message in assay("inspect", tmp_path / "bad.tflite", expect=2).stderr


def test_a_small_file_cannot_describe_a_vast_model(tmp_path: Path) -> None:
    builder = flatbuffers.Builder()
    table = schema.TensorT().Pack(builder)
    for slot in (0, 2):  # a subgraph's tensors, then the model's subgraphs: each 5000 times the same one
        builder.StartVector(4, 5000, 4)
        for _ in range(5000):
            builder.PrependUOffsetTRelative(table)
        vector = builder.EndVector()
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        table = builder.EndObject()
    builder.Finish(table, b"TFL3")
    (tmp_path / "vast.tflite").write_bytes(builder.Output())
    assert "far more than" in assay("inspect", tmp_path / "vast.tflite", expect=2).stderr


def test_damaged_files_are_converted_or_refused(corpus: Path, tmp_path: Path) -> None:
    original = np.fromfile(corpus / "tflite" / "while-dynamic" / "model.tflite", np.uint8)
    rng = np.random.default_rng(1)
    for _ in range(100):
        damaged = original.copy()
        damaged[rng.integers(damaged.size, size=3)] = rng.choice([0, 1, 127, 128, 255], 3)
        damaged.tofile(tmp_path / "damaged.tflite")
        result = assay("convert", tmp_path / "damaged.tflite", tmp_path / "out.circle", expect=None)
        assert result.returncode in (0, 2), result.stderr
