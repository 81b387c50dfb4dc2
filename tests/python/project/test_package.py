"""The Python package, as a user meets it."""

import copy
import ctypes
import gc
import multiprocessing
import os
import pickle
import re
import subprocess
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import assay
import assay.backend
from assay import _library, _structs, _tools
from onnx_support import floats, make_model, onnx_runtime, single_node
from support import REPOSITORY, assert_agrees, assert_all_agree, run_python
from tflite_models import Operator, Tensor, constant, options, run_litert, save

RNG = np.random.default_rng(0)
X, W = floats(RNG, 64, 96), floats(RNG, 96, 80)
EXPECTED = {"product": X @ W, "positive": np.maximum(X @ W, 0), "negated": -np.maximum(X @ W, 0)}


def network() -> bytes:
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Relu", ["product"], ["positive"]),
        helper.make_node("Neg", ["positive"], ["negated"]),
    ]
    model = make_model(nodes, {"x": X}, {"w": W}, outputs=["positive", "negated"])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return model.SerializeToString()


def open_node(op_type: str, *operands: np.ndarray) -> assay.Session:
    model, _ = single_node(op_type, operands, fed=range(len(operands)), is_open=True)
    return assay.Session(model.SerializeToString())


def threads_alive() -> set[Path]:
    return set(Path("/proc/self/task").iterdir())


def test_structs_match_the_headers(tmp_path: Path) -> None:
    """A struct that holds its own size, or that the library hands out, may be longer in C."""
    whole = {"Error", "Shape", "Tensor", "WrongElement", "MapAxis", "ErrorMap"}
    lines = ["#include <assay/assay.h>"]
    for name, struct in (vars(_structs) | vars(_tools)).items():
        if not (isinstance(struct, type) and issubclass(struct, ctypes.Structure) and hasattr(struct, "_fields_")):
            continue
        tag = "assay" + re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
        facts = [f"sizeof({tag}) {'==' if name in whole else '>='} {ctypes.sizeof(struct)}"]
        for member, kind in struct._fields_:
            facts.append(f"offsetof({tag}, {member}) == {getattr(struct, member).offset}")
            facts.append(f"sizeof((({tag} *)0)->{member}) == {ctypes.sizeof(kind)}")
        lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    assert len(lines) > 100
    (tmp_path / "facts.c").write_text("\n".join(lines))
    subprocess.run(["cc", "-fsyntax-only", f"-I{REPOSITORY}/include", tmp_path / "facts.c"], check=True)


# ---- Running ----


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes, lambda path: bytearray(path.read_bytes())])
def test_model_is_a_path_or_bytes(tmp_path: Path, form, backend: str) -> None:
    (tmp_path / "m.onnx").write_bytes(network())
    outputs = assay.Session(form(tmp_path / "m.onnx"), backend).run(None, {"x": X})
    assert_all_agree(outputs, [EXPECTED["positive"], EXPECTED["negated"]])


@pytest.mark.parametrize("circle", [False, True])
def test_other_formats(tmp_path: Path, circle: bool) -> None:
    operands = [Tensor(X.shape, name="x"), constant(W.T.copy())]
    layer = Operator("FULLY_CONNECTED", operands, [Tensor([64, 80], name="y")], options("FullyConnectedOptions"))
    session = assay.Session(save(tmp_path, layer, circle=circle).read_bytes())
    assert_all_agree(session.run(["y"], {"x": X}), [EXPECTED["product"]])


@pytest.mark.parametrize(
    "names", [["negated"], ["negated", "positive"], ["product"], ["negated", "product", "negated"]]
)
def test_choice_of_outputs(names: list[str]) -> None:
    assert_all_agree(assay.Session(network()).run(names, {"x": X}), [EXPECTED[name] for name in names])


def test_declarations_read_as_in_onnx_runtime() -> None:
    tensor = helper.make_tensor_type_proto(TensorProto.INT64, [2])
    inputs = [
        helper.make_tensor_value_info("a", TensorProto.DOUBLE, ["batch", None, 3]),
        helper.make_tensor_value_info("b", TensorProto.FLOAT, None),
        helper.make_value_info("c", helper.make_sequence_type_proto(tensor)),
        helper.make_value_info("d", helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor))),
    ]
    graph = helper.make_graph([], "test", inputs, inputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
    ours, theirs = assay.Session(model), onnxruntime.InferenceSession(model)
    for mine, other in zip(ours.get_inputs() + ours.get_outputs(), theirs.get_inputs() * 2, strict=True):
        assert (mine.name, mine.type) == (other.name, other.type)
        assert mine.shape == other.shape or "seq" in mine.type  # where it keeps the items' shape to itself
    feeds = {"a": np.ones((0, 1, 3)), "b": 2, "c": [[1, 2], np.array([3, 4])]}
    a, b, c, d = ours.run(None, feeds)
    assert (a.shape, b.dtype, b.tolist(), d) == ((0, 1, 3), np.float32, 2, None)
    assert [item.tolist() for item in c] == [[1, 2], [3, 4]]
    assert ours.run(["d"], {**feeds, "d": []}) == [[]]


UNALIGNED = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "x", [np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], X.astype(">f4"), UNALIGNED, X.tolist(), np.ma.array(X)]
)
def test_input_in_any_layout(x) -> None:
    assert_agrees(assay.Session(network()).run(None, {"x": x})[0], EXPECTED["positive"])


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_types_that_numpy_lacks(dtype) -> None:
    x = np.array([[-3, 0], [1, 6]]).astype(dtype)
    (y,) = open_node("Transpose", x).run(None, {"x0": x})
    assert (y.dtype, y.tolist()) == (x.dtype, x.T.tolist())


def test_nothing_is_copied() -> None:
    x = np.ones(1 << 20, np.float32)
    x.flags.writeable = False
    session = open_node("Neg", x)
    tracemalloc.start()
    (y,) = session.run(None, {"x0": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert y.flags.writeable
    assert (y == -1).all()


@pytest.mark.parametrize(("op_type", "oracle"), [("NonZero", lambda x: np.array(x.nonzero())), ("Identity", np.copy)])
def test_outputs_outlive_later_runs_and_the_session(op_type: str, oracle) -> None:
    inputs = [np.maximum(X[:rows], 0) for rows in (9, 9, 0, 64, 3)]
    expected = list(map(oracle, inputs))
    with open_node(op_type, X) as session:
        outputs = [session.run(None, {"x0": x})[0][:] for x in inputs]
    for x in inputs:
        x.fill(7)
    gc.collect()
    assert_all_agree(outputs, expected, 0)


@pytest.mark.parametrize(
    ("names", "feeds", "kind", "words"),
    [
        (None, {}, assay.BadArgumentError, 'the feeds lack "x"'),
        (None, {"x": X, "xx": X}, assay.BadArgumentError, 'no input "xx"; did you mean "x"'),
        (None, {"x": X.astype(np.float64)}, assay.BadInputError, "has type float64, but the model takes float32"),
        (None, {"x": X[0]}, assay.BadInputError, "the batch axis is missing"),
        (None, {"x": None}, assay.BadInputError, "has type NoneType"),
        (None, {"x": np.array(["a"])}, assay.BadInputError, r"takes tensor\(float\)"),
        (None, {"x": [[1], [2, 3]]}, assay.BadInputError, "cannot be made"),
        (None, {"x": X.reshape(X.shape + (1,) * 11)}, assay.UnsupportedError, "rank of 13"),
        (None, [X], TypeError, "cannot be a list"),
        (["nothing"], {"x": X}, assay.BadArgumentError, 'no tensor named "nothing"'),
        ("negated", {"x": X}, TypeError, "come in a list"),
    ],
)
def test_bad_run(names, feeds, kind: type[Exception], words: str) -> None:
    session = assay.Session(network())
    with pytest.raises(kind, match=words):
        session.run(names, feeds)
    assert_agrees(session.run(None, {"x": X})[0], EXPECTED["positive"])


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        (["missing.onnx"], assay.BadFileError, "missing.onnx"),
        ([b"no model"], assay.BadFileError, "."),
        ([single_node("Imagined", [X])[0].SerializeToString()], assay.UnsupportedError, "Imagined"),
        ([single_node("Softmax", [X], axis=4)[0].SerializeToString()], assay.BadModelError, "axis 4"),
        ([network(), "abacus"], assay.Error, "abacus"),
        ([network(), "cpu", -1], assay.BadArgumentError, "-1 threads"),
        ([7], TypeError, "path or bytes"),
    ],
)
def test_bad_session(arguments: list, kind: type[Exception], words: str) -> None:
    with pytest.raises(kind, match=words):
        assay.Session(*arguments)


def test_close_ends_the_threads() -> None:
    before = threads_alive()
    with assay.Session(network(), threads=4) as session:
        workers = threads_alive() - before
        assert session.threads == 4
        assert len(workers) == min(4, len(os.sched_getaffinity(0))) - 1
    deadline = time.monotonic() + 60  # a thread that has been joined stays listed for a moment
    while workers & threads_alive():
        assert time.monotonic() < deadline
    session.close()
    with pytest.raises(assay.BadArgumentError, match="closed"):
        session.run(None, {"x": X})


# ---- Threads and processes ----


def test_threads_share_a_session() -> None:
    session = assay.Session(network(), threads=2)
    batches = [X[: 1 + index % 64] for index in range(200)]
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda x: session.run(None, {"x": x})[0], batches))
    assert_all_agree(outputs, [EXPECTED["positive"][: len(x)] for x in batches])


def test_runs_overlap_without_more_pools(monkeypatch: pytest.MonkeyPatch) -> None:
    session, run = assay.Session(network(), threads=3), _library.session_run
    before, counts = threads_alive(), []
    all_inside = threading.Barrier(4, lambda: counts.append(len(threads_alive() - before)), timeout=60)
    monkeypatch.setattr(_library, "session_run", lambda *arguments: (all_inside.wait(), run(*arguments))[1])
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: session.run(None, {"x": x})[0], [X] * 4))
    assert counts == [4]
    assert_all_agree(outputs, [EXPECTED["positive"]] * 4)


def test_a_run_releases_the_gil() -> None:
    assert not _library.session_run._flags_ & ctypes._FUNCFLAG_PYTHONAPI


def test_pickling(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "m.onnx").write_bytes(network())
    monkeypatch.chdir(tmp_path)
    sessions = [assay.Session(model, "reference", 2, outputs=["product"]) for model in ("m.onnx", network())]
    monkeypatch.chdir("/")
    for twin in [*pickle.loads(pickle.dumps(sessions)), copy.deepcopy(sessions[0])]:
        assert (twin.backend, twin.threads) == ("reference", 2)
        assert_all_agree(twin.run(None, {"x": X}), [EXPECTED["product"]])


INHERITED: list[assay.Session] = []


def run_inherited(rows: int) -> np.ndarray:
    return INHERITED[0].run(None, {"x": X[:rows]})[0]


@pytest.mark.parametrize("parent_is_busy", [False, True])
def test_session_survives_a_fork(parent_is_busy: bool) -> None:
    INHERITED[:] = [assay.Session(network(), threads=3)]
    run_inherited(64)
    with ThreadPoolExecutor(1) as threads:
        work = threads.map(run_inherited, list(range(1, 65)) * 10 * parent_is_busy)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            outputs = pool.map_async(run_inherited, [64, 5, 33]).get(timeout=60)
        list(work)
    assert_all_agree(outputs, [EXPECTED["positive"][:rows] for rows in (64, 5, 33)])
    INHERITED.clear()


def test_threads_take_turns_with_state(tmp_path: Path) -> None:
    x, y, total = Tensor([1, 1], name="x"), Tensor([1, 1], name="y"), Tensor([1, 1], is_variable=True)
    one, zero = constant([[1]], np.float32), constant([0], np.float32)
    session = assay.Session(save(tmp_path, Operator("RNN", [x, one, one, zero, total], [y], options("RNNOptions"))))
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda _: session.run(None, {"x": [[1]]})[0].item(), range(100))
    assert sorted(sums) == list(range(1, 101))
    with pytest.raises(assay.BadArgumentError, match="has state"):
        session.run(["x"], {"x": [[1]]})


# ---- Commands ----


@pytest.mark.parametrize("inputs", [None, {"x": X}])
@pytest.mark.parametrize("against", ["reference", "cpu", "onnxruntime"])
def test_verify_passes(inputs, against: str) -> None:
    report = assay.verify(network(), inputs, against=against, shapes={"x": X.shape})
    assert (bool(report), report.verdict, report.faults) == (True, "pass", ())
    assert report.steps


def test_verify_finds_the_same_in_this_process_as_in_the_program(tmp_path: Path) -> None:
    np.save(tmp_path / "x.npy", X)
    report = assay.verify(network(), {"x": X}, atol=0)
    assert not report
    assert "product" in report.faults[0].nodes
    assert "elements differ" in str(report)
    assert report == assay.verify(network(), {"x": tmp_path / "x.npy"}, atol=0)


def test_verify_against_a_folder(tmp_path: Path) -> None:
    wrong = EXPECTED["negated"].copy()
    wrong[3, 5] = np.nan
    for name, array in {"input_0": X, "output_0": EXPECTED["positive"], "output_1": wrong}.items():
        np.save(tmp_path / name, array)
    (fault,) = assay.verify(network(), against=tmp_path).faults
    assert (fault.tensor, fault.differing, fault.worst[0].index) == ("negated", 1, (3, 5))
    with pytest.raises(assay.Error, match="no such back end"):
        assay.verify(network(), against=tmp_path / "missing")


def test_convert(tmp_path: Path) -> None:
    written = assay.convert(network(), tmp_path / "m.bin", to="tflite", shapes={"x": X.shape})
    assert written.inputs[0].shape == list(X.shape)
    assert_all_agree(run_litert(written.path, [X]), [EXPECTED["positive"], EXPECTED["negated"]])
    back = assay.convert(written.path, tmp_path / "m.onnx", optimize=True)
    assert_agrees(onnx_runtime(onnx.load(back.path), {"x": X})[0], EXPECTED["positive"])
    with pytest.raises(assay.BadArgumentError, match="must end in"):
        assay.convert(network(), tmp_path / "m.bin")


def test_onnx_backend() -> None:
    model = onnx.load_from_string(network())
    assert assay.backend.supports_device("CPU")
    assert not assay.backend.supports_device("CUDA:0")
    assert assay.backend.is_compatible(model)
    assert not assay.backend.is_compatible(single_node("Imagined", [X])[0])
    assert_agrees(assay.backend.run_model(model, X, backend="reference")["negated"], EXPECTED["negated"])
    assert_all_agree(assay.backend.run_node(helper.make_node("Mul", ["a", "a"], ["b"]), [X, X]), [X * X])
    squeeze = helper.make_node("Squeeze", ["a"], ["b"], axes=[0])
    assert_all_agree(assay.backend.run_node(squeeze, [X[None]], opset_version=11), [X])


def test_running_imports_no_more_than_it_needs() -> None:
    script = "import sys, assay; print(*sys.modules); [getattr(assay, name) for name in assay.__all__]"
    modules = run_python(script).split()
    assert not {"assay._tools", "assay.commands", "assay.report", "assay.trainer"} & set(modules)
    assert set(assay.__all__) <= set(dir(assay))
    assert not hasattr(assay, "Path")


def test_runs_in_a_row_take_any_array_and_keep_earlier_results() -> None:
    session = open_node("Neg", X)
    read_only = X[:8].copy()
    read_only.flags.writeable = False
    swapped = X[:8].astype(X.dtype.newbyteorder())
    large = np.tile(X, (4, 1))
    given = [X[:8], X[8:16], read_only, X[:16:2], swapped, swapped, X[:8].reshape(96, 8), X[:0], X[:0], large, X[:8]]
    results = [session.run(None, {"x0": array})[0] for array in given]
    for array, result in zip(given, results, strict=True):
        np.testing.assert_array_equal(result, -array)
    with pytest.raises(assay.BadInputError):
        session.run(None, {"x0": X[:8].view(np.int32)})


def test_packed_weights_take_the_place_of_the_file_in_memory(tmp_path: Path) -> None:
    x, w = floats(RNG, 8, 1024), floats(RNG, 1024, 2048)
    model, feeds = single_node("MatMul", [x, w])
    onnx.save(model, tmp_path / "model.onnx")
    session = assay.Session(tmp_path / "model.onnx")
    assert_agrees(session.run(None, feeds)[0], x @ w)
    mapping = Path("/proc/self/smaps").read_text().partition(str(tmp_path / "model.onnx"))[2]
    assert 1024 * int(re.findall(r"Rss: +(\d+) kB", mapping)[0]) < w.nbytes / 2
