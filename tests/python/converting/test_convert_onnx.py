"""`assay convert` to ONNX, from the other family and from ONNX itself, with ONNX Runtime as the judge."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from assay import UnsupportedError
from assay import convert as convert_in_process
from onnx_suite import Case, load_cases
from onnx_support import floats, integers, make_model, onnx_runtime
from support import Argument, assay, assay_json, assert_all_agree
from tflite_corpus import CASES
from tflite_models import OPTIMISED, Operator, Tensor, constant, options, run_litert, save, schema

WINDOWS = {"Conv", "ConvTranspose", "MaxPool", "AveragePool"}
VISION = ["blazeface-short-fp16", "mlperf-kws-float", "mlperf-resnet-float", "mlperf-vww-float"]


def convert(source: Path, folder: Path, *flags: Argument) -> onnx.ModelProto:
    assay("convert", source, folder / "written.onnx", *flags)
    written = onnx.load(folder / "written.onnx", load_external_data=False)
    onnx.checker.check_model(written, full_check=True)
    return written


def run(model: onnx.ModelProto, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    return onnx_runtime(model, {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)})


def operators(model: onnx.ModelProto) -> list[str]:
    return [node.op_type for node in model.graph.node]


def inner_transposes(model: onnx.ModelProto) -> list[str]:
    """Those with a window before them, and a window or a matrix product after them."""
    after_window: set[str] = set()
    for node in model.graph.node:
        if node.op_type in WINDOWS or after_window & set(node.input):
            after_window |= set(node.output)
    before_layer: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type in {*WINDOWS, "Gemm", "MatMul"} or before_layer & set(node.output):
            before_layer |= set(node.input)
    inner = after_window & before_layer
    return [node.name for node in model.graph.node if node.op_type == "Transpose" and node.output[0] in inner]


def obstacle(path: Path) -> str | None:
    """What the file has that ONNX is not to be asked for, in the words of the refusal."""
    model = schema.Model.GetRootAs(path.read_bytes())
    graph = model.Subgraphs(0)
    tensors = [graph.Tensors(index) for index in range(graph.TensorsLength())]
    narrow = (schema.TensorType.INT8, schema.TensorType.UINT8, schema.TensorType.INT16)
    if any(tensor.IsVariable() for tensor in tensors):
        return "state"
    codes = {model.OperatorCodes(index).BuiltinCode() for index in range(model.OperatorCodesLength())}
    if codes == {schema.BuiltinOperator.DEQUANTIZE}:
        return None
    for tensor in tensors:
        is_constant = model.Buffers(tensor.Buffer()).DataLength() > 0
        if (
            tensor.Type() in narrow
            and not is_constant
            and tensor.Quantization()
            and tensor.Quantization().ScaleLength()
        ):
            return "quantised"
    customs = [model.OperatorCodes(index).CustomCode() for index in range(model.OperatorCodesLength())]
    return next((code.decode() for code in customs if code), None)


@pytest.mark.usefixtures("corpus")
def test_the_corpus_is_there() -> None:
    assert {f"tflite/{name}" for name in VISION} <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_corpus_model_converts_or_is_refused_by_name(name: str, tmp_path: Path) -> None:
    case = CASES[name]
    if cause := obstacle(case.model):
        assert cause in assay("convert", case.model, tmp_path / "m.onnx", expect=2).stderr
        assert not list(tmp_path.iterdir())
        return
    written = convert(case.model, tmp_path)
    assert not inner_transposes(written)
    if expected := case.outputs():
        assert_all_agree(run(written, case.inputs()), expected)


def convolution(x: Tensor, y: Tensor, rng: np.random.Generator, stride: int = 1) -> Operator:
    parameters = [constant(floats(rng, y.shape[3], 3, 3, x.shape[3])), constant(floats(rng, y.shape[3]))]
    return Operator("CONV_2D", [x, *parameters], [y], options("Conv2DOptions", strideW=stride, strideH=stride))


def classifier(folder: Path, signature: Sequence[int] | None = None) -> Path:
    rng = np.random.default_rng(0)
    x, wide, narrow = Tensor([1, 8, 6, 3], name="x", signature=signature), Tensor([1, 8, 6, 4]), Tensor([1, 4, 3, 5])
    dense = [narrow, constant(floats(rng, 7, 60)), constant(floats(rng, 7))]
    return save(
        folder,
        convolution(x, wide, rng),
        convolution(wide, narrow, rng, stride=2),
        Operator("FULLY_CONNECTED", dense, [Tensor([1, 7], name="y")], options("FullyConnectedOptions")),
    )


def test_weights_of_a_classifier_take_the_last_transpose(tmp_path: Path) -> None:
    source, inputs = classifier(tmp_path), [floats(np.random.default_rng(1), 1, 8, 6, 3)]
    written = convert(source, tmp_path)
    assert operators(written) == ["Transpose", "Conv", "Conv", "Reshape", "Gemm"]
    assert (written.graph.input[0].name, written.graph.output[0].name) == ("x", "y")
    assert_all_agree(run(written, inputs), run_litert(source, inputs))


def test_open_batch_becomes_one_or_what_is_asked(tmp_path: Path) -> None:
    source, inputs = classifier(tmp_path, [-1, 8, 6, 3]), [floats(np.random.default_rng(1), 3, 8, 6, 3)]
    assert "settled as 1x8x6x3" in assay("convert", source, tmp_path / "m.onnx").stderr
    assert_all_agree(run(convert(source, tmp_path, "--shape", "3x8x6x3"), inputs), run_litert(source, inputs))
    assert "the model takes" in assay("convert", source, tmp_path / "m.onnx", "--shape", "1x8x6x4", expect=2).stderr


def test_other_open_dimensions_need_a_shape(tmp_path: Path) -> None:
    message = assay("convert", classifier(tmp_path, [1, -1, -1, 3]), tmp_path / "m.onnx", expect=2).stderr
    assert '"x"' in message
    assert "--shape" in message


SIZE = constant([9, 4], np.int32)
POOL = options("Pool2DOptions", strideW=2, strideH=2, filterWidth=3, filterHeight=2)


def resizing(table: str, **fields: bool) -> tuple[str, list[Tensor], object, list[int]]:
    code = "RESIZE_BILINEAR" if table == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    return code, [SIZE], options(f"Resize{table}Options", **fields), [1, 9, 4, 4]


@pytest.mark.parametrize(
    ("code", "operands", "settings", "shape"),
    [
        ("AVERAGE_POOL_2D", [], POOL, [1, 3, 3, 4]),
        ("MAX_POOL_2D", [], POOL, [1, 3, 3, 4]),
        ("PRELU", [constant([[[0.1, -2, 3, 0.5]]], np.float32)], None, [1, 6, 6, 4]),
        ("MEAN", [constant([1, 2], np.int32)], options("ReducerOptions", keepDims=True), [1, 1, 1, 4]),
        (
            "MIRROR_PAD",
            [constant([[0, 0], [1, 2], [2, 0], [0, 0]], np.int32)],
            options("MirrorPadOptions"),
            [1, 9, 8, 4],
        ),
        ("DEPTH_TO_SPACE", [], options("DepthToSpaceOptions", blockSize=2), [1, 12, 12, 1]),
        ("SPACE_TO_DEPTH", [], options("SpaceToDepthOptions", blockSize=2), [1, 3, 3, 16]),
        (
            "LOCAL_RESPONSE_NORMALIZATION",
            [],
            options("LocalResponseNormalizationOptions", radius=1, bias=2, alpha=0.1, beta=0.6),
            [1, 6, 6, 4],
        ),
        *[
            resizing(table, **fields)
            for table in ("Bilinear", "NearestNeighbor")
            for fields in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
        ],
    ],
)
def test_operator_between_convolutions_follows_their_layout(
    tmp_path: Path, code: str, operands: list[Tensor], settings: object, shape: list[int]
) -> None:
    rng = np.random.default_rng(2)
    x, before, after, y = Tensor([1, 6, 6, 2]), Tensor([1, 6, 6, 4]), Tensor(shape), Tensor([*shape[:3], 3])
    middle = Operator(code, [before, *operands], [after], settings)
    source, inputs = (
        save(tmp_path, convolution(x, before, rng), middle, convolution(after, y, rng)),
        [floats(rng, *x.shape)],
    )
    written = convert(source, tmp_path)
    assert not inner_transposes(written)
    # The reference kernel for LRN, unlike the optimised one, leaves the window's last channel out.
    assert_all_agree(run(written, inputs), run_litert(source, inputs, OPTIMISED))


# ---- From ONNX ----


def small_network() -> tuple[onnx.ModelProto, list[np.ndarray]]:
    rng = np.random.default_rng(3)
    statistics = {name: np.abs(floats(rng, 4)) for name in ("scale", "bias", "mean", "variance")}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], "first", doc_string="a note"),
        helper.make_node("BatchNormalization", ["a", *statistics], ["b"]),
        helper.make_node("Identity", ["b"], ["c"]),
        helper.make_node("Reshape", ["c", "shape"], ["y"]),
    ]
    x = floats(rng, 2, 3, 5, 5)
    model = make_model(nodes, {"x": x}, {"w": floats(rng, 4, 3, 3, 3), "shape": integers(0, -1), **statistics})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 36]))
    helper.set_model_props(model, {"licence": "none"})
    return model, [x]


def test_onnx_comes_back_byte_for_byte(corpus: Path, tmp_path: Path) -> None:
    unsupported = small_network()[0]
    unsupported.graph.node[2].op_type = "Unheard"
    onnx.save(unsupported, tmp_path / "m.onnx")
    for source in [tmp_path / "m.onnx", *corpus.glob("onnx/*/model.onnx")]:
        if not list(source.parent.glob("*data*")):
            assert assay_json("convert", source, tmp_path / "copy.onnx")["written"] == str(tmp_path / "copy.onnx")
            assert (tmp_path / "copy.onnx").read_bytes() == source.read_bytes()


def test_external_data_moves_into_the_file(tmp_path: Path) -> None:
    (tmp_path / "source").mkdir()
    onnx.save(small_network()[0], tmp_path / "source" / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert convert(tmp_path / "source" / "m.onnx", tmp_path) == small_network()[0]


def test_optimizing_folds_and_keeps_the_interface(tmp_path: Path) -> None:
    model, inputs = small_network()
    onnx.save(model, tmp_path / "m.onnx")
    written = convert(tmp_path / "m.onnx", tmp_path, "--optimize")
    assert operators(written) == ["Conv", "Reshape"]
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)
    assert written.metadata_props == model.metadata_props
    assert_all_agree(run(written, inputs), run(model, inputs))


def first_cases() -> dict[str, Case]:
    """The first of onnx's own cases for each operator."""
    firsts: dict[str, Case] = {}
    for case in load_cases().values():
        if case.kind == "node" and case.operator and "_expanded" not in case.name:
            firsts.setdefault(case.operator, case)
    del firsts["Bernoulli"]  # its stated output is one random draw
    return firsts


FIRST_CASES = first_cases()
FEWEST_WRITTEN = 158


def write_anew(case: Case, folder: Path) -> onnx.ModelProto | None:
    """None if the case is refused."""
    try:
        return onnx.load(convert_in_process(case.serialized, folder / "written.onnx", optimize=True).path)
    except UnsupportedError:
        return None


@pytest.mark.parametrize("operator", sorted(FIRST_CASES))
def test_operator_written_anew_or_refused(tmp_path: Path, operator: str) -> None:
    if written := write_anew(FIRST_CASES[operator], tmp_path):
        onnx.checker.check_model(written, full_check=True)
        ((inputs, expected),) = FIRST_CASES[operator].data_sets
        assert_all_agree(run(written, list(map(np.asarray, inputs))), list(map(np.asarray, expected)))


def test_most_operators_are_written_anew(tmp_path: Path) -> None:
    assert sum(write_anew(case, tmp_path) is not None for case in FIRST_CASES.values()) >= FEWEST_WRITTEN


def test_loops_without_a_condition_are_written_anew(tmp_path: Path) -> None:
    """Each gets a constant one from the writer, which is no value of its body."""
    body = "body = inner (int64 i, bool c, float[4] a) => (bool d, float[4] b) { d = Identity(c) b = Tanh(a) }"
    loops = " ".join(f"t{index + 1} = Loop<{body}>(turns, , t{index})" for index in range(8))
    signature = "outer (float[4] t0) => (float[4] t8) <int64 turns = {3}>"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {signature} {{ {loops} }}')
    onnx.save(model, tmp_path / "model.onnx")
    x = [np.float32([-2, -1, 0, 1])]
    assert_all_agree(run(convert(tmp_path / "model.onnx", tmp_path, "--optimize"), x), run(model, x))


# ---- Failures ----


def test_refusal_names_the_node_and_leaves_the_file(tmp_path: Path) -> None:
    x, y = Tensor([4], np.int8, 0.5), Tensor([4], np.int8, 0.25, name="total")
    source, written = save(tmp_path, Operator("ADD", [x, x], [y], options("AddOptions"))), tmp_path / "m.onnx"
    written.write_bytes(b"before")
    message = assay("convert", source, written, expect=2).stderr
    assert all(word in message for word in ("ADD", "total", "quantised"))
    assert written.read_bytes() == b"before"
    assert set(tmp_path.iterdir()) == {source, written}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no file to write"),
        (["m.bin"], "must end in .onnx, .tflite or .circle"),
        (["missing/m.onnx"], "cannot write"),
        (["a.onnx", "b.onnx"], "one file too many"),
    ],
)
def test_bad_destination(tmp_path: Path, arguments: list[str], cause: str) -> None:
    paths = [tmp_path / argument for argument in arguments]
    assert cause in assay("convert", classifier(tmp_path), *paths, expect=2).stderr


@pytest.mark.parametrize("name", ["written.onnx", "written.tflite"])
def test_a_random_draw_is_not_folded_into_a_constant(tmp_path: Path, name: str) -> None:
    nodes = [
        helper.make_node("RandomNormalLike", ["x"], ["noise"], "dice"),
        helper.make_node("Add", ["x", "noise"], ["y"]),
    ]
    source = tmp_path / "model.onnx"
    onnx.save(make_model(nodes, {"x": np.zeros(3, np.float32)}), source)
    message = assay("convert", source, tmp_path / name, "--optimize", expect=2).stderr
    assert '"dice" (RandomNormalLike): it draws random numbers' in message
    assay("convert", source, tmp_path / "copy.onnx")
