"""`assay verify --against` a runner finds the nodes that it gets wrong. Faults are planted in ONNX Runtime's copy."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import faulty_runner
import tflite_models as tflite
from onnx_support import floats, integers, make_graph, make_model
from support import assay, assay_json, assert_all_agree, load_numbered, stage, verify_model

WIDTH = 16
X = floats(np.random.default_rng(1), 8, WIDTH)


class Network:
    """Residual blocks of the nodes productN, biasN, tanhN and sumN, with whatever else a test puts between them."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.last = "x"
        self.block_count = 0

    def add(self, op_type: str, name: str, *operands: str | np.ndarray | np.generic, **attributes: Any) -> str:
        names = [operand if isinstance(operand, str) else f"{name}.{i}" for i, operand in enumerate(operands)]
        self.constants |= {key: np.asarray(x) for key, x in zip(names, operands, strict=True) if not isinstance(x, str)}
        self.last = f"{name}.out"
        self.nodes.append(helper.make_node(op_type, names, [self.last], name, **attributes))
        return self.last

    def blocks(self, count: int, *, quantized: bool = False) -> "Network":
        for n in range(self.block_count, self.block_count + count):
            if quantized:
                self.add("QuantizeLinear", f"quantize{n}", self.last, np.float32(0.0437), np.int8(0))
                self.add("DequantizeLinear", f"dequantize{n}", self.last, np.float32(0.0437), np.int8(0))
            start = self.last
            self.add("MatMul", f"product{n}", start, floats(self.rng, WIDTH, WIDTH) / 8)
            self.add("Add", f"bias{n}", self.last, floats(self.rng, WIDTH) / 4)
            self.add("Add", f"sum{n}", self.add("Tanh", f"tanh{n}", self.last), start)
        self.block_count += count
        return self

    def model(self, inputs: dict[str, np.ndarray] | None = None, opset: int = 21) -> onnx.ModelProto:
        return make_model(self.nodes, {"x": X, **(inputs or {})}, self.constants, opset=opset)


@pytest.fixture
def runner(tmp_path: Path) -> Iterator[str]:
    with faulty_runner.serving(tmp_path) as command:
        yield command


def guilty(report: Any) -> list[list[str]]:
    return [fault["nodes"] for fault in report["faults"]]


def narrow(network: Network, runner: str, faults: str, *flags: str) -> Any:
    return verify_model(network.model(), [X], "--against", f"{runner} {faults}", *flags)


@pytest.mark.parametrize("node", ["product0", "tanh5", "sum19"])
def test_one_node_is_found_in_few_runs(runner: str, node: str) -> None:
    report = narrow(Network().blocks(20), runner, f"scale:{node}:1.25")
    (fault,) = report["faults"]
    assert (fault["nodes"], fault["agrees_with_reference"], fault["cause"]) == ([node], "assay", "factor")
    assert report["steps"][fault["step"]]["nodes"] == [node]
    assert report["pieces"] <= 14
    assert "gap" not in report


@pytest.mark.parametrize("nodes", [("tanh2", "product17"), ("product8", "bias8"), ("bias1", "bias2", "bias3")])
def test_every_independent_fault_is_reported(runner: str, nodes: tuple[str, ...]) -> None:
    report = narrow(Network().blocks(20), runner, " ".join(f"scale:{node}:1.1" for node in nodes))
    assert guilty(report) == [[node] for node in nodes]


@pytest.mark.parametrize("block", [2, 9])
def test_a_fault_of_two_neighbours_names_both(runner: str, block: int) -> None:
    report = narrow(Network().blocks(10), runner, f"fused:bias{block}:tanh{block}:1.1")
    assert guilty(report) == [[f"bias{block}", f"tanh{block}"]]
    assert "fusion" in report["faults"][0]["explanation"]


def test_a_fusion_that_is_always_wrong_costs_few_runs_for_each(runner: str) -> None:
    report = narrow(Network().blocks(10), runner, " ".join(f"fused:bias{n}:tanh{n}:1.1" for n in range(10)))
    assert guilty(report) == [[f"bias{n}", f"tanh{n}"] for n in range(10)]
    assert report["pieces"] <= 60


@pytest.mark.parametrize("distance", [1, 8])
def test_nodes_that_only_lie_between_two_fused_ones_are_left_out(runner: str, distance: int) -> None:
    network = Network().blocks(3)
    start = network.last
    first = network.add("Neg", "first", start)
    network.last = start
    other = network.blocks(distance).last
    network.add("Add", "join", network.add("Abs", "second", first), other)
    assert guilty(narrow(network.blocks(3), runner, "fused:first:second:1.5")) == [["first", "second"]]


def test_a_small_fault_is_found_beside_a_large_one(runner: str) -> None:
    report = narrow(Network().blocks(12), runner, "scale:sum2:2 scale:product7:1.0002")
    assert guilty(report) == [["sum2"], ["product7"]]


def test_a_small_fault_is_blamed_rather_than_the_node_that_magnifies_it(runner: str) -> None:
    network = Network().blocks(12)
    network.add("Sin", "magnifier", network.add("Mul", "gain", network.last, np.float32(10)))
    assert guilty(narrow(network, runner, "scale:product3:1.0005")) == [["product3"]]


def test_a_fault_in_making_a_constant_is_laid_there(runner: str) -> None:
    network = Network().blocks(2)
    start = network.last
    weights = network.add("Transpose", "flip", floats(network.rng, WIDTH, WIDTH))
    network.add("MatMul", "reader", start, weights)
    assert guilty(narrow(network, runner, "scale:flip:2")) == [["flip"]]


@pytest.mark.parametrize("rounds", [1, pytest.param(12, marks=pytest.mark.slow)])
def test_rounding_that_grows_blames_no_layer(runner: str, rounds: int) -> None:
    network = Network().blocks(3)
    for n in range(rounds):
        network.add(
            "Sin", f"sine{n}", network.add("Mul", f"gain{n}", network.last, np.float32(4 if rounds > 1 else 1e6))
        )
    (fault,) = narrow(network.blocks(1), runner, "")["faults"]
    assert (fault["nodes"], fault["cause"]) == ([], "drift")


def test_a_rule_stricter_than_rounding_blames_no_layer(runner: str) -> None:
    (fault,) = narrow(Network().blocks(8), runner, "", "--atol", "0")["faults"]
    assert (fault["nodes"], fault["cause"]) == ([], "drift")


def test_refused_pieces_are_worked_around(runner: str) -> None:
    refusals = " ".join(f"refuse:sum{n}" for n in range(11))
    report = narrow(Network().blocks(12), runner, f"{refusals} scale:product4:1.5")
    assert guilty(report) == [["product4"]]
    assert report["refused"] > 0


def test_a_runner_with_its_model_built_in_is_blamed_for_no_node(tmp_path: Path) -> None:
    def answer(_model: str, _in_dir: str, out_dir: str) -> None:
        np.save(Path(out_dir, "output_0.npy"), np.zeros(3, np.float32))

    network = Network().blocks(12)
    network.add("Slice", "end", network.add("Reshape", "flat", network.last, integers(-1)), integers(0), integers(3))
    with faulty_runner.serving(tmp_path, answer) as runner:
        report = narrow(network, runner, "")
    assert guilty(report) == [["end.out"]]
    assert "ended early" in report["gap"]


def test_a_runner_that_hangs_on_pieces_ends_the_search(tmp_path: Path) -> None:
    np.save(tmp_path / "zeros.npy", np.zeros_like(X))
    script = tmp_path / "runner.sh"
    script.write_text(f'case "$1" in *piece.onnx) sleep 60;; esac; cp "{tmp_path}/zeros.npy" "$3/output_0.npy"')
    report = narrow(Network().blocks(3), f"exec:sh '{script}'", "", "--timeout", "0.5")
    assert "did not finish in 0.5 s" in report["gap"]
    assert report["pieces"] == 2


@pytest.mark.parametrize(("fault", "node"), [("scale:product4:1.5", "product4"), ("truncate:quantize6", "quantize6")])
def test_a_quantised_model(runner: str, fault: str, node: str) -> None:
    assert guilty(narrow(Network().blocks(10, quantized=True), runner, fault)) == [[node]]


def test_control_flow_is_one_node(runner: str) -> None:
    network = Network().blocks(2)
    then, otherwise = (
        make_graph([helper.make_node(op_type, [network.last], [op_type])], [], [op_type]) for op_type in ("Neg", "Abs")
    )
    positive = network.add("Greater", "test", network.add("ReduceMax", "top", network.last, keepdims=0), np.float32(0))
    network.add("If", "branch", positive, then_branch=then, else_branch=otherwise)
    assert guilty(narrow(network.blocks(2), runner, "scale:branch:2 scale:tanh3:2")) == [["branch"], ["tanh3"]]


@pytest.mark.slow
def test_another_rounding_in_litert_is_found(tmp_path: Path) -> None:
    x, middle, y = (tflite.Tensor((256, 1), np.int8, scale=1) for _ in range(3))
    options = tflite.options("FullyConnectedOptions")
    exact = tflite.Operator(
        "FULLY_CONNECTED", [x, tflite.constant([[1]], np.int8, scale=1), None], [middle], options, 6
    )
    weights = tflite.constant([[1]], np.int8, scale=0.25)
    model = tflite.save(tmp_path, exact, tflite.Operator("FULLY_CONNECTED", [middle, weights, None], [y], options, 6))
    inputs = [np.arange(-128, 128).astype(np.int8)[:, None]]
    report = verify_model(model, inputs, "--against", "litert", "--rounding", "double")
    assert [(step["verdict"], len(step["nodes"])) for step in report["steps"]][-1] == ("fail", 1)
    assert report["faults"][0]["cause"] == "rounding"


def test_the_report_fits_a_screen(tmp_path: Path, runner: str) -> None:
    against = f"{runner} " + " ".join(f"scale:tanh{n}:2" for n in range(12))
    arguments = stage(tmp_path, Network().blocks(12).model(), [X])
    lines = assay("verify", *arguments, "--against", against, expect=1).stdout.splitlines()
    assert len(lines) <= 40
    assert lines[5] == "The mock is wrong at tanh0 (Tanh)"


@pytest.mark.parametrize(("faults", "count"), [("fused:bias1:tanh1:2", 2), ("scale:product1:1.0004 scale:sum3:2", 1)])
def test_a_fault_is_reduced(tmp_path: Path, runner: str, faults: str, count: int) -> None:
    reduced = narrow(Network().blocks(4), runner, faults, "--reduce", str(tmp_path / "bug"))["faults"][0]["reduced"]
    assert reduced["still_fails"]
    assert len(onnx.load(reduced["model"]).graph.node) == count


# ---- The corpus's edge cases, on ONNX Runtime as it is ----


def run_as_it_is(*words: str) -> None:
    *_, path, in_dir, out_dir = words
    session = onnxruntime.InferenceSession(path)
    inputs = load_numbered(Path(in_dir), "input")
    feeds = {value.name: array for value, array in zip(session.get_inputs(), inputs, strict=True)}
    for index, output in enumerate(session.run(None, feeds)):
        np.save(Path(out_dir, f"output_{index}.npy"), output)


def exit_code_deserved(case: Path, scratch: Path) -> int:
    try:
        run_as_it_is(str(case / "model.onnx"), str(case), str(scratch))
    except Exception:  # noqa: BLE001 - ONNX Runtime's have no common base
        return 2
    try:
        assert_all_agree(load_numbered(scratch, "output"), load_numbered(case, "output"))
    except AssertionError:
        return 1
    return 0


def bury(case: Path) -> tuple[onnx.ModelProto, list[np.ndarray], set[str]]:
    """The case amid 160 other nodes, which feed it and take in its result. Also its inputs, and the case's nodes."""
    inner = onnx.load(case / "model.onnx")
    (given,), (expected,) = load_numbered(case, "input"), load_numbered(case, "output")
    network = Network().blocks(20)
    trunk = network.last
    nothing = network.add("Mul", "nothing", network.add("ReduceSum", "total", trunk, keepdims=0), np.float32(0))
    network.add(
        "Cast", "feed", network.add("Add", "tie", "given", nothing), to=inner.graph.input[0].type.tensor_type.elem_type
    )
    network.nodes[-1].output[0] = "case." + inner.graph.input[0].name
    for index, node in enumerate(inner.graph.node):
        node.name = f"case{index}"
        node.input[:] = [name and f"case.{name}" for name in node.input]
        node.output[:] = [f"case.{name}" for name in node.output]
    network.nodes += inner.graph.node
    network.constants |= {f"case.{tensor.name}": numpy_helper.to_array(tensor) for tensor in inner.graph.initializer}
    network.add("Cast", "widen", "case." + inner.graph.output[0].name, to=TensorProto.FLOAT)
    network.add("Reshape", "row", network.last, integers(1, expected.size))
    size = np.float32(max(np.linalg.norm(expected.astype(np.float64)), 1))
    network.add(
        "Add",
        "join",
        network.add("MatMul", "mix", network.last, floats(network.rng, expected.size, WIDTH) / size),
        trunk,
    )
    given = given.astype(np.float32)
    model = network.blocks(20).model({"given": given}, inner.opset_import[0].version)
    return model, [X, given], {node.name for node in inner.graph.node}


@pytest.mark.slow
def test_exactly_the_edge_cases_that_onnx_runtime_gets_wrong_are_reported(corpus: Path, tmp_path: Path) -> None:
    with faulty_runner.serving(tmp_path, run_as_it_is) as runner:
        for path in sorted(corpus.glob("edge-cases/*/model.onnx")):
            code = exit_code_deserved(path.parent, tmp_path)
            assay("verify", path, "-i", path.parent / "input_0.npy", "--against", runner, expect=code)
            model, inputs, nodes = bury(path.parent)
            arguments = ["verify", *stage(tmp_path, model, inputs), "--against", runner]
            if code == 1:
                (found,) = guilty(assay_json(*arguments, expect=1))
                assert set() < set(found) <= nodes, path
            else:
                assay(*arguments, expect=code)


def test_outputs_in_another_order_are_pointed_out(tmp_path: Path) -> None:
    def reverse(model: str, in_dir: str, out_dir: str) -> None:
        faulty_runner.run(model, in_dir, out_dir)
        paths = sorted(Path(out_dir).glob("output_*.npy"))
        for path, array in zip(paths, [np.load(path) for path in reversed(paths)], strict=True):
            np.save(path, array)

    model = make_model([helper.make_node("Tanh", ["x"], ["a"]), helper.make_node("Neg", ["x"], ["b"])], {"x": X}, {})
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, X.shape) for name in "ab")
    onnx.save(model, tmp_path / "model.onnx")
    with faulty_runner.serving(tmp_path, reverse) as command:
        result = assay("verify", tmp_path / "model.onnx", "--against", command, expect=1)
    assert 'output_0 is the model\'s output 1, "b"' in result.stderr


def test_equal_outputs_that_round_otherwise_are_not_called_misplaced(tmp_path: Path) -> None:
    def nudge(model: str, in_dir: str, out_dir: str) -> None:
        faulty_runner.run(model, in_dir, out_dir)
        for path in Path(out_dir).glob("output_*.npy"):
            np.save(path, np.load(path) * np.float32(1.00001))

    model = make_model([helper.make_node("Neg", ["x"], [name]) for name in "ab"], {"x": X}, {})
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, X.shape) for name in "ab")
    onnx.save(model, tmp_path / "model.onnx")
    with faulty_runner.serving(tmp_path, nudge) as command:
        result = assay("verify", tmp_path / "model.onnx", "--against", command, "--atol", 0, "--rtol", 0, expect=1)
    assert "is the model's output" not in result.stderr
