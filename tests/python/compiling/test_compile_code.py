"""The code that is generated: every kernel, every kind of control flow, what is refused, and what it links to."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info

import assay
from compile_support import Feeds, Generated, Workshop, assert_same_bits, generate, run_tool
from onnx_support import floats, integers, make_graph, make_model, single_node
from support import REPOSITORY

RNG = np.random.default_rng(0)
X, SWITCH = floats(RNG, 4, 3), {"on": np.array(True)}


@pytest.fixture(scope="module")
def workshop(tmp_path_factory: pytest.TempPathFactory) -> Workshop:
    return Workshop(tmp_path_factory.mktemp("objects"))


def check(
    workshop: Workshop,
    folder: Path,
    model: onnx.ModelProto,
    runs: Sequence[Feeds],
    compiler: str = "gcc",
    threads: int = 1,
) -> Generated:
    code = generate(model.SerializeToString(), runs[0], folder, threads=threads)
    assert_same_bits(model.SerializeToString(), runs, code, workshop.load(code, compiler, "-O0", "-std=c11"))
    return code


def side_by_side(cases: Sequence[tuple[onnx.ModelProto, Feeds]]) -> tuple[onnx.ModelProto, Feeds]:
    graphs = [onnx.compose.add_prefix_graph(model.graph, f"m{i}_") for i, (model, _) in enumerate(cases)]
    feeds = {f"m{i}_{name}": array for i, (_, inputs) in enumerate(cases) for name, array in inputs.items()}
    constants = {item.name: onnx.numpy_helper.to_array(item) for graph in graphs for item in graph.initializer}
    outputs = [output.name for graph in graphs for output in graph.output]
    return make_model([node for graph in graphs for node in graph.node], feeds, constants, outputs=outputs), feeds


# ---- Kernels ----


def table_members(header: str) -> set[str]:
    text = (REPOSITORY / "src/backends/cpu/kernels" / header).read_text()
    return {name for line in re.findall(r"kernel_fn (.*);", text) for name in re.findall(r"\*(\w+)", line)}


def attention_case() -> tuple[onnx.ModelProto, Feeds]:
    nodes = [
        make_node("MatMul", ["q", "k"], ["scores"]),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    feeds = {"q": floats(RNG, 2, 7, 5), "k": floats(RNG, 2, 5, 19), "v": floats(RNG, 2, 19, 3)}
    return make_model(nodes, feeds, {}), feeds


def float_cases() -> list[tuple[onnx.ModelProto, Feeds]]:
    image, scale = floats(RNG, 1, 16, 12, 12), floats(RNG, 16)
    return [
        single_node("Exp", [X]),
        single_node("Mul", [X, X], fed=(0, 1)),
        single_node("Cast", [X], to=TensorProto.FLOAT16),
        single_node("Less", [X, X[0]]),
        single_node("Gather", [X, integers(3, -1)], fed=(0, 1)),
        single_node("Resize", [image, None, np.float32([1, 1, 2, 2])], mode="linear"),
        single_node("Resize", [floats(RNG, 1, 5, 4, 3), None, np.float32([1, 2, 2, 1])], mode="linear"),
        single_node("ReduceSum", [X]),
        single_node("ArgMax", [X]),
        single_node("Softmax", [X]),
        single_node("Softmax", [floats(RNG, 70, 3)]),
        single_node("LogSoftmax", [X]),
        single_node("LayerNormalization", [X, X[0], X[1]]),
        single_node("LRN", [floats(RNG, 1, 16, 1, 1)], size=3),
        single_node("BatchNormalization", [image, scale, scale, scale, abs(scale)], fed=range(5)),
        single_node("Conv", [image, floats(RNG, 16, 1, 3, 3)], group=16),
        single_node("Conv", [image, floats(RNG, 16, 1, 3, 3)], group=16, strides=[3, 3]),
        single_node("ConvTranspose", [image, floats(RNG, 16, 1, 3, 3)], group=16, strides=[2, 2]),
        single_node("ConvTranspose", [floats(RNG, 1, 2, 32, 32), floats(RNG, 2, 3, 2, 2)], fed=(0, 1), strides=[2, 2]),
        single_node("MaxPool", [image], kernel_shape=[2, 2]),
        single_node("AveragePool", [image], kernel_shape=[2, 2]),
        single_node("MatMul", [X, X.T], fed=(0, 1)),
        single_node("MatMul", [floats(RNG, 2, 3), floats(RNG, 3, 70)], fed=(0, 1)),
        attention_case(),
        single_node("Conv", [floats(RNG, 1, 1, 28, 28), floats(RNG, 2, 1, 5, 5)], pads=[2] * 4),
        single_node("Conv", [floats(RNG, 1, 64, 12, 12), floats(RNG, 128, 64, 3, 3)], fed=(0, 1), pads=[1] * 4),
        single_node("LSTM", [X[:, None], floats(RNG, 1, 8, 3), floats(RNG, 1, 8, 2)], fed=range(3), hidden_size=2),
    ]


def integer_cases() -> list[tuple[onnx.ModelProto, Feeds]]:
    image = RNG.integers(-128, 128, (1, 8, 6, 6), np.int8)
    unit = [np.array(0.05, np.float32), np.array(3, np.int8)]
    weight_unit = [np.array(0.01, np.float32), np.array(0, np.int8)]

    def between_integers(op_type: str, count: int = 1, **attributes: object) -> tuple[onnx.ModelProto, Feeds]:
        nodes = [make_node("DequantizeLinear", [f"x{i}", "scale", "zero"], [f"real{i}"]) for i in range(count)]
        nodes.append(make_node(op_type, [f"real{i}" for i in range(count)], ["result"], **attributes))
        nodes.append(make_node("QuantizeLinear", ["result", "scale", "zero"], ["y"]))
        feeds = {f"x{i}": image for i in range(count)}
        return make_model(nodes, feeds, {"scale": unit[0], "zero": unit[1]}), feeds

    def convolution(filters: np.ndarray, group: int) -> tuple[onnx.ModelProto, Feeds]:
        return single_node("QLinearConv", [image, *unit, filters, *weight_unit, *unit], fed=(0, 3), group=group)

    wide_image, wide_filters = (
        RNG.integers(-9, 9, (count, 16, side, side), np.int8) for count, side in ((1, 18), (32, 3))
    )
    return [
        single_node("QLinearConv", [wide_image, *unit, wide_filters, *weight_unit, *unit]),
        convolution(image[0, :, :4, :2].reshape(8, 8, 1, 1), 1),
        convolution(image[0, :, None, :3, :3], 8),
        between_integers("MaxPool", kernel_shape=[2, 2]),
        between_integers("Add", 2),
        between_integers("Sigmoid"),
        single_node("QuantizeLinear", [X, *unit]),
        single_node("DequantizeLinear", [image, *unit]),
        single_node("DynamicQuantizeLinear", [X], output_count=3),
    ]


def test_every_float_kernel(workshop: Workshop, tmp_path: Path) -> None:
    model, feeds = side_by_side(float_cases())
    bad_index = {**feeds, "m4_x1": integers(0, 4)}
    code = check(workshop, tmp_path, model, [feeds, bad_index], threads=4)  # one kernel is for sharing work
    workshop.check_syntax(code, "clang", "-std=c11")
    for_training = {name for name in table_members("table.h") if re.search("gradient|sgd|adamw", name)}
    assert code.kernels == table_members("table.h") - for_training


def test_every_integer_kernel(workshop: Workshop, tmp_path: Path) -> None:
    model, feeds = side_by_side(integer_cases())
    code = check(workshop, tmp_path, model, [feeds], "clang")
    workshop.check_syntax(code, "gcc", "-std=c99")
    # Softmax comes from TFLite alone, and is in the corpus's tests.
    wanted = {f"integer_{name}" for name in table_members("integer/table.h") if not re.match("dsp_|softmax", name)}
    # Winograd takes constant filters only, which are packed beforehand, and stands in for a missing dot product.
    wanted.remove("integer_winograd_pack")
    features = Path("/proc/cpuinfo").read_text().split()
    if "avx2" not in features or "avx512_vnni" in features:
        wanted.remove("integer_winograd")
    assert wanted <= code.kernels


# ---- Control flow ----


def body(nodes: Sequence[onnx.NodeProto], carried: Sequence[str], outputs: Sequence[str]) -> onnx.GraphProto:
    inputs = [make_tensor_value_info("i", TensorProto.INT64, []), make_tensor_value_info("go", TensorProto.BOOL, [])]
    return make_graph(
        nodes, inputs + [make_tensor_value_info(name, TensorProto.FLOAT, None) for name in carried], outputs
    )


def choice(then: onnx.NodeProto, otherwise: onnx.NodeProto, output: str) -> onnx.NodeProto:
    branches = [make_graph([node], [], node.output) for node in (then, otherwise)]
    return make_node("If", ["on"], [output], "choice", then_branch=branches[0], else_branch=branches[1])


CONSTANTS = {"three": np.array(3), "zero": np.array(0), "one": integers(1), "first": integers(0), "yes": np.array(True)}
ROW_AT_COUNTER = [
    make_node("Unsqueeze", ["i", "first"], ["start"]),
    make_node("Add", ["start", "one"], ["end"]),
    make_node("Slice", ["x", "start", "end"], ["row"], "cut"),
]


def test_branches_and_loops_that_stay(workshop: Workshop, tmp_path: Path) -> None:
    swap = body([], ["a", "b"], ["go", "b", "a"])
    nested = body(
        [choice(make_node("Neg", ["a"], ["p"]), make_node("Add", ["a", "x"], ["q"]), "next")],
        ["a"],
        ["go", "next", "a"],
    )
    until = body([make_node("Less", ["i", "n"], ["more"]), make_node("Add", ["a", "a"], ["b"])], ["a"], ["more", "b"])
    rows = [make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("sum", "row")]
    scan = make_graph(
        [make_node("Add", ["sum", "row"], ["next"]), make_node("Neg", ["next"], ["z"])], rows, ["next", "z"]
    )
    nodes = [
        make_node("Neg", ["x"], ["minus"]),
        make_node("Loop", ["n", "", "x", "minus"], ["y0", "y1"], body=swap),
        make_node("Loop", ["three", "yes", "y0"], ["y2", "y3"], body=nested),
        make_node("Loop", ["", "on", "minus"], ["y4"], body=until),
        make_node("Scan", ["start", "y4"], ["y5", "y6"], body=scan, num_scan_inputs=1),
        make_node("Loop", ["zero", "", "x"], ["y7", "y8"], body=nested),
        choice(make_node("Neg", ["y2"], ["p"]), make_node("Reshape", ["x", "one"], ["q"]), "y9"),
    ]
    runs = [{"x": X, "n": np.array(n), "on": np.array(on)} for n, on in ((3, True), (2, True), (0, True), (1, False))]
    for count, outputs in ((len(nodes), range(10)), (len(nodes) - 1, range(9))):
        model = make_model(nodes[:count], runs[0], {**CONSTANTS, "start": X[0]}, outputs=[f"y{i}" for i in outputs])
        code = check(workshop, tmp_path / str(count), model, runs if count < len(nodes) else runs[:3])
        assert code.text().count("for (") == 4


def test_loops_that_are_unrolled(workshop: Workshop, tmp_path: Path) -> None:
    """What is made of the counter in float must not be folded, which would round otherwise."""
    wave = [make_node("Cast", ["i"], ["real"], to=TensorProto.FLOAT), make_node("Erf", ["real"], ["wave"])]
    grow = [*ROW_AT_COUNTER, *wave, make_node("Concat", ["a", "row"], ["b"], axis=0)]
    nodes = [
        make_node("Neg", ["x"], ["minus"]),
        make_node(
            "Loop", ["three", "yes", "minus"], ["y0", "y1", "rows"], body=body(grow, ["a"], ["go", "b", "wave", "row"])
        ),
        make_node("Neg", ["rows"], ["y2"]),
    ]
    code = check(workshop, tmp_path, make_model(nodes, {"x": X}, CONSTANTS, outputs=["y0", "y1", "y2"]), [{"x": X}])
    assert "for (" not in code.text()


def test_tensors_between_branches_share_memory(tmp_path: Path) -> None:
    feeds = {"v0": floats(RNG, 1000), **SWITCH}
    nodes = [
        choice(make_node("Neg", [f"v{i}"], ["p"]), make_node("Abs", [f"v{i}"], ["q"]), f"v{i + 1}") for i in range(20)
    ]
    assert generate(make_model(nodes, feeds).SerializeToString(), feeds, tmp_path).arena_bytes < 4 * 4000


def loop_of_rows(trips: str) -> onnx.NodeProto:
    return make_node("Loop", [trips, ""], ["y"], "loop", body=body(ROW_AT_COUNTER, [], ["go", "row"]))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (make_node("NonZero", ["x"], ["y"], "find"), r'"find" \(NonZero\): the shape of its result depends on data'),
        (make_node("Reshape", ["x", "shape"], ["y"], "fold"), r'"fold" \(Reshape\): its shape depends on the values'),
        (
            choice(make_node("Neg", ["x"], ["p"]), make_node("Transpose", ["x"], ["q"]), "y"),
            r'"choice" \(If\): its branches give different shapes',
        ),
        (loop_of_rows("n"), r'"cut" \(Slice\): its shape depends on the values'),
        (loop_of_rows("many"), r'"cut" \(Slice\): .* too long to unroll'),
        (
            make_node("Loop", ["n", ""], ["y"], "loop", body=body([], [], ["go", "i"])),
            r'"loop" \(Loop\): the number of values that it collects depends on data',
        ),
    ],
)
def test_a_shape_that_depends_on_data_is_refused(tmp_path: Path, node: onnx.NodeProto, message: str) -> None:
    feeds = {"x": floats(RNG, 5000, 1), "shape": integers(-1), "n": np.array(2), **SWITCH}
    model = make_model([node], feeds, {**CONSTANTS, "many": np.array(5000)})
    with pytest.raises(assay.UnsupportedError, match=message):
        generate(model.SerializeToString(), feeds, tmp_path)


# ---- Files and symbols ----

FROM_THE_C_LIBRARY = {"memcpy", "memmove", "memset", "fabs", "ldexp", "frexp", "nearbyint", "copysign", "fmin", "fmax"}


def test_a_reference_brings_no_more_than_it_runs(workshop: Workshop, tmp_path: Path) -> None:
    model, feeds = single_node("GatherElements", [X, np.zeros((2, 3), np.int64)], fed=(0, 1))
    code = check(workshop, tmp_path, model, [feeds, {**feeds, "x1": np.full((2, 3), 9)}])
    assert sorted(file.name for file in tmp_path.glob("model*")) == [
        "model.c",
        "model.h",
        "model_reference.c",
        "model_steps.h",
    ]
    assert not re.search(r"\.infer_\w+ =|printf\(|malloc", code.text("_reference.c").replace("format(printf,", ""))
    objects = workshop.objects(code, "gcc", "-O0", "-std=c11")
    defined, needed = (
        set(run_tool("nm", "-gj", choice, *objects).split()) for choice in ("--defined-only", "--undefined-only")
    )
    assert all(name.startswith("model_") for name in defined)
    assert {name for name in needed - defined if not name.startswith("_")} <= FROM_THE_C_LIBRARY


def test_threads_and_a_name_that_the_sources_have_too(workshop: Workshop, tmp_path: Path) -> None:
    model, feeds = side_by_side([single_node("Hardmax", [X]), single_node("Neg", [floats(RNG, 100_000)])])
    code = generate(model.SerializeToString(), feeds, tmp_path, name="pool", threads=2)
    assert_same_bits(model.SerializeToString(), [feeds], code, workshop.load(code, "gcc", "-O0", "-std=c11"))
