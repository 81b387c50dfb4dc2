"""Shared libraries: onnx-mlir's interface to them, and opening one as a model."""

import ctypes
import json
import shutil
import subprocess
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import helper

from assay import Error, Session
from onnx_support import floats, integers, make_model
from recurrent_cases import rnn, sample
from support import (
    PROGRAM,
    REPOSITORY,
    Argument,
    assay,
    assay_json,
    assert_agrees,
    assert_all_agree,
    require_tools,
    run_model,
)
from tflite_models import REFERENCE, save

HEADERS = REPOSITORY / "include" / "assay" / "onnx-mlir"
RNG = np.random.default_rng(0)
FEEDS = {"a": floats(RNG, 3, 2), "b": floats(RNG, 3, 2), "rows": integers(2, 0)}
SUM = [FEEDS["a"] + FEEDS["b"], (FEEDS["a"] + FEEDS["b"])[[2, 0]]]


def compile_library(model: onnx.ModelProto | Path, library: Path, *flags: Argument) -> Path:
    if not isinstance(model, Path):
        library.with_suffix(".onnx").write_bytes(model.SerializeToString())
        model = library.with_suffix(".onnx")
    assay("compile", model, "-o", library, *flags)
    return library


def two_steps(op_type: str) -> onnx.ModelProto:
    nodes = [helper.make_node(op_type, ["a", "b"], ["whole"]), helper.make_node("Gather", ["whole", "rows"], ["part"])]
    model = make_model(nodes, FEEDS, outputs=["whole", "part"])
    for declared in model.graph.input[:2]:
        declared.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Has sum.so and difference.so, each beside its model."""
    made = tmp_path_factory.mktemp("libraries")
    for name, op_type in ("sum", "Add"), ("difference", "Sub"):
        compile_library(two_steps(op_type), made / f"{name}.so", "--shape", "a=3x2", "--shape", "b=3x2")
    return made


def bind(library: ctypes.CDLL, name: str, result: object, *parameters: object):
    function = library[name]
    function.restype, function.argtypes = result, parameters
    return function


def run_main_graph(library: ctypes.CDLL, x: np.ndarray, like: np.ndarray) -> np.ndarray:
    """For a model of one float input and one output."""
    create = bind(library, "omTensorCreate", c_void_p, c_void_p, POINTER(c_int64), c_int64, c_int)
    tensor = c_void_p(create(x.ctypes.data, (c_int64 * x.ndim)(*x.shape), x.ndim, 1))
    inputs = bind(library, "omTensorListCreate", c_void_p, POINTER(c_void_p), c_int64)(tensor, 1)
    outputs = bind(library, "run_main_graph", c_void_p, c_void_p)(inputs)
    output = bind(library, "omTensorListGetOmtByIndex", c_void_p, c_void_p, c_int64)(outputs, 0)
    data = ctypes.string_at(bind(library, "omTensorGetDataPtr", c_void_p, c_void_p)(output), like.nbytes)
    for tensors in inputs, outputs:
        bind(library, "omTensorListDestroy", None, c_void_p)(tensors)
    return np.frombuffer(data, like.dtype).reshape(like.shape)


@pytest.mark.parametrize("compiler", ["cc", pytest.param("c++", marks=pytest.mark.slow)])
def test_a_program_for_onnx_mlir_runs(folder: Path, tmp_path: Path, compiler: str) -> None:
    require_tools("python", compiler)
    source, program = REPOSITORY / "tests" / "programs" / "onnx_mlir_host.c", tmp_path / "host"
    flags = ["-Wall", "-Wextra", "-Werror", "-pthread", "-I", HEADERS, "-o", program]
    subprocess.run([compiler, *flags, source, folder / "sum.so", folder / "difference.so"], check=True)
    result = subprocess.run([program], capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout == "3x2xfloat: [[1, 2], [3, 4], [5, 6]]\n[-128, 127] [-1.5, inf]\n"
    assert "Wrong rank for the input 0: expect 2, but got 1" in result.stderr


def test_signatures_are_json_whatever_the_names_hold(tmp_path: Path) -> None:
    name = 'a"\\\n*/%s??/é😀 BROKEN'
    nodes = [helper.make_node("Identity", [name], ["y"]), helper.make_node("Identity", ["flag"], ["z"])]
    model = make_model(nodes, {name: np.zeros((2, 0), np.uint16), "flag": np.array(True)}, outputs=["y", "z"])
    path = tmp_path / "odd.onnx"
    path.write_bytes(model.SerializeToString().replace(b"BROKEN", b"\xff\xed\xa0\x80\xc3!"))
    library = ctypes.CDLL(compile_library(path, tmp_path / "Odd-1.2.so"))

    def signature(side: str) -> object:
        return json.loads(bind(library, f"om{side}Signature_odd-1.2", c_char_p, c_char_p)(b"run_main_graph_odd-1.2"))

    types = [{"type": "ui16", "dims": [2, 0]}, {"type": "i1", "dims": []}]
    repaired = name.replace("BROKEN", 5 * "\ufffd" + "!")
    assert signature("Input") == [{**types[0], "name": repaired}, {**types[1], "name": "flag"}]
    assert signature("Output") == [{**types[0], "name": "y"}, {**types[1], "name": "z"}]
    assert "Assay" in json.loads(bind(library, "omCompilationInfo", c_char_p)())["compiler_version"]
    assert library["run_main_graph_odd-1.2"]
    assert library["run_main_graph_odd_1_2"]


def test_only_a_shared_library_has_the_entry_points(folder: Path, tmp_path: Path) -> None:
    assay("compile", folder / "sum.onnx", "-o", tmp_path / "code")
    assert not any(b"run_main_graph" in file.read_bytes() for file in (tmp_path / "code").iterdir())


def test_state_belongs_to_each_session_and_to_the_entry_point(tmp_path: Path) -> None:
    cell = rnn(RNG)
    model, feeds = save(tmp_path, cell), [sample(RNG, cell.inputs[0]) for _ in range(3)]
    interpreter = Interpreter(str(model), experimental_op_resolver_type=REFERENCE)
    interpreter.allocate_tensors()
    path = compile_library(model, tmp_path / "cell.so")
    library, sessions, expected = ctypes.CDLL(path), [Session(path), Session(path)], []
    name = sessions[0].get_inputs()[0].name
    assert sessions[0].stateful
    for x in feeds:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        expected.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
        assert_agrees(run_main_graph(library, x, expected[-1]), expected[-1], 2e-5)
        for session in sessions:
            assert_all_agree(session.run(None, {name: x}), expected[-1:], 2e-5)
    sessions[0].reset()
    assert_all_agree([sessions[0].run(None, {name: x})[0] for x in feeds], expected, 2e-5)


def test_the_commands_take_a_library(folder: Path) -> None:
    library = folder / "sum.so"
    assert_all_agree(run_model(library, FEEDS), SUM, 0)
    assert_all_agree(run_model(library, FEEDS, "--output", "part"), SUM[1:], 0)
    described = assay_json("inspect", library)
    assert [(item["name"], item["shape"]) for item in described["outputs"]] == [("whole", [3, 2]), ("part", [2, 2])]
    timing = assay_json("bench", library, "--runs", 2, "--warmup", 1, "--profile")  # its random indices are valid
    assert (timing["backend"], timing["threads"]) == ("compiled", 1)
    assert [step["on_reference"] for step in timing["steps"]] == [False]


def test_a_library_refuses_what_does_not_suit_it(folder: Path) -> None:
    session = Session(folder / "sum.so")
    with pytest.raises(Error, match="out of range"):
        session.run(None, {**FEEDS, "rows": integers(3, 0)})
    with pytest.raises(Error, match="3x2"):
        session.run(None, {**FEEDS, "a": floats(RNG, 4, 2)})
    assert_all_agree(session.run(None, FEEDS), SUM, 0)


def test_a_library_that_was_replaced_is_loaded_afresh(folder: Path, tmp_path: Path) -> None:
    path, sessions = tmp_path / "model.so", []
    for name in "sum.so", "difference.so":
        Path(shutil.copy(folder / name, tmp_path)).replace(path)
        sessions.append(Session(path))
    assert_all_agree([session.run(["whole"], FEEDS)[0] for session in sessions], [SUM[0], FEEDS["a"] - FEEDS["b"]], 0)


def test_verify_against_a_library(folder: Path) -> None:
    arguments: list[Argument] = ["verify", folder / "sum.onnx", "--against", folder / "sum.so"]
    report = assay_json(*arguments)
    assert (report["verdict"], report["exact"], report["inputs"][0]["shape"]) == ("pass", True, [3, 2])
    report = assay_json(*arguments, "--backend", "reference")
    assert (report["verdict"], report["exact"]) == ("pass", False)
    assert "RMS" in report["rule"]
    assert assay_json(*arguments[:-1], folder / "difference.so", expect=1)["verdict"] == "fail"
    assert "sum.so: " in assay(*arguments, "--shape", "a=1x2", expect=2).stderr
    digits = REPOSITORY / "examples" / "digits" / "digits.onnx"
    assert "has 1 input and 1 output" in assay("verify", digits, *arguments[2:], expect=2).stderr


@pytest.mark.parametrize("command", [["verify"], ["convert", "x.onnx"], ["compile", "-o", "x.so"]], ids=lambda c: c[0])
def test_what_needs_a_graph_refuses_a_library(folder: Path, tmp_path: Path, command: list[str]) -> None:
    rest = [tmp_path / word if "." in word else word for word in command[1:]]
    assert "a compiled library cannot be" in assay(command[0], folder / "sum.so", *rest, expect=2).stderr


def test_code_is_loaded_only_under_the_name_of_a_library(folder: Path, tmp_path: Path) -> None:
    code = (folder / "sum.so").read_bytes()
    for name in "net.onnx", "folder.so/model.onnx":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(code)
        assert "ends in .so" in assay("run", tmp_path / name.split("/")[0], expect=2).stderr
    for source in tmp_path / "net.onnx", code:
        with pytest.raises(Error, match="machine code"):
            Session(source)


# Users keep libraries, so what version 1 describes is spelt out here, apart from the header that the compiler prints.
NEGATION_IN_VERSION_1 = """
#include <stddef.h>
#include <stdint.h>
static int run(void *const *ports, void *arena) { *(float *)ports[1] = -*(float *)ports[0]; return 0; }
static const struct { const char *name; int32_t dtype, onnx_mlir_type, rank; const int64_t *dims; double low, width; }
    ports[] = {{"x", 1, 1, 1, (const int64_t[]){1}}, {"y", 1, 1, 1, (const int64_t[]){1}}};
static const struct {
    int32_t version; const char *producer, *target, *isa; size_t threads, arena_bytes, weight_bytes; double flops;
    int32_t roundings_flip; size_t inputs, outputs; const void *ports, *run, *reset, *for_onnx_mlir[6];
} library = {VERSION, "Assay", "portable", "scalar", 1, 0, 0, 0, 0, 1, 1, ports, run};
const void *const assay_compiled_library = &library;
"""


def test_a_library_of_version_1_loads_and_a_later_one_is_refused(tmp_path: Path) -> None:
    source = tmp_path / "negation.c"
    source.write_text(NEGATION_IN_VERSION_1)
    for version in 1, 2:
        flags = ["-shared", "-fPIC", f"-DVERSION={version}", "-o", tmp_path / f"{version}.so"]
        subprocess.run(["cc", *flags, source], check=True)
    assert run_model(tmp_path / "1.so", {"x": np.float32([3])})[0].tolist() == [-3]
    assert "another version of Assay" in assay("run", tmp_path / "2.so", expect=2).stderr


def test_libraries_that_cannot_be_loaded_are_explained(folder: Path, tmp_path: Path) -> None:
    code = (folder / "sum.so").read_bytes()
    risc_v = (243).to_bytes(2, "little")
    for content, message in [
        (code[:40], "cut short"),
        (code[: len(code) // 2], "cut short"),
        (code[:18] + risc_v + code[20:], "is for another kind of processor"),
        (code.replace(b"assay_compiled_library", b"other_compiled_library"), "one of onnx-mlir's"),
    ]:
        (tmp_path / "bad.so").write_bytes(content)
        assert message in assay("run", tmp_path / "bad.so", expect=2).stderr
    assert "no model that Assay can load" in assay("run", PROGRAM.with_name("libassay.so"), expect=2).stderr
