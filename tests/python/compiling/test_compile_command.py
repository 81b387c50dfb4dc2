"""`assay compile` as its user meets it: the outputs, the programs that use them, the tools, and what goes wrong."""

import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import assay as package
from onnx_support import floats, make_model, onnx_runtime, single_node
from support import PROGRAM, REPOSITORY, Argument, assay, assay_json, assert_agrees

STRICT = ("-Wall", "-Wextra", "-Werror")
# Enough floats to go to the assembler as a file.
MANY = 1 << 18

USE_OF_ONE_MODEL = """
#include "model.h"
#include <stdio.h>

static char arena[MODEL_ARENA_BYTES + 1];

int main(void) {
    float x[MODEL_INPUT_0_ELEMENTS] = {1, 2, 3, 4}, y[MODEL_OUTPUT_0_ELEMENTS];
    int status = model_run(x, y, arena + 1);
    printf("%g %g %g %g", y[0], y[1], y[2], y[3]);
    return status;
}
"""

USE_OF_TWO_MODELS = """
#include "first.h"
#include "second.h"
#include <pthread.h>
#include <stdlib.h>

enum { CALLERS = 4, RUNS = 50 };

static void *call(void *argument) {
    float *x = malloc(FIRST_INPUT_0_BYTES), *y = malloc(FIRST_OUTPUT_0_BYTES), *z = malloc(SECOND_OUTPUT_0_BYTES);
    void *first = malloc(FIRST_ARENA_BYTES), *second = malloc(SECOND_ARENA_BYTES);
    for (int run = 0; run < RUNS; run++) {
        for (int i = 0; i < FIRST_INPUT_0_ELEMENTS; i++)
            x[i] = (float)(i + run + *(int *)argument);
        if (first_run(x, y, first) || second_run(y, z, second))
            exit(2);
        for (int i = 0; i < FIRST_INPUT_0_ELEMENTS; i++)
            if (z[i] != (x[i] * 2 - x[i] * 4) * (3 - 6))
                exit(1);
    }
    return NULL;
}

int main(void) {
    pthread_t callers[CALLERS];
    int starts[CALLERS] = {0, 100, 200, 300};
    for (int i = 0; i < CALLERS; i++)
        pthread_create(&callers[i], NULL, call, &starts[i]);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
}
"""


def execute(*words: Argument, cwd: Path) -> str:
    result = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def save(model: onnx.ModelProto, path: Path) -> Path:
    path.write_bytes(model.SerializeToString())
    return path


def scaling(factors: np.ndarray, x: str = "x", y: str = "y", node: str = "node") -> onnx.ModelProto:
    return make_model([helper.make_node("Mul", [x, "factors"], [y], node)], {x: factors}, {"factors": factors})


def call(library: Path, x: np.ndarray, y_like: np.ndarray, arena_bytes: int) -> np.ndarray:
    y, arena = np.zeros_like(y_like), np.zeros(arena_bytes, np.uint8)
    assert ctypes.CDLL(str(library)).model_run(*(ctypes.c_void_p(a.ctypes.data) for a in (x, y, arena))) == 0
    return y


def script(path: Path, body: str) -> str:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def _usual_tools(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("CC", "CFLAGS", "AR", "MAKEFLAGS", "MAKELEVEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def model(tmp_path: Path) -> Path:
    return save(scaling(np.array([2, 3, 4, 5], np.float32)), tmp_path / "scale.onnx")


@pytest.fixture
def out(tmp_path: Path) -> Path:
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("library", ["libmodel.so", "libmodel.a"])
def test_a_library_serves_c_and_cpp(model: Path, out: Path, library: str) -> None:
    report = assay_json("compile", model, "-o", out / library)
    assert names_in(out) == {library, "model.h"}
    assert (report["written"], report["header"]) == (str(out / library), str(out / "model.h"))
    assert (report["name"], report["threads"], report["reference_steps"]) == ("model", 1, 0)
    assert f"#define MODEL_ARENA_BYTES {report['arena_bytes']}\n" in (out / "model.h").read_text()
    for compiler, standard, source in (("cc", "-std=c99", "main.c"), ("c++", "-std=c++11", "main.cpp")):
        (out / source).write_text(USE_OF_ONE_MODEL)
        execute(compiler, standard, "-pedantic", *STRICT, source, out / library, "-lm", cwd=out)
        assert execute("./a.out", cwd=out) == "2 6 12 20"


def test_a_shared_library_exports_only_its_entry_points(model: Path, out: Path) -> None:
    assay("compile", model, "-o", out / "x.so", "--name", "net", "--threads", 2)
    exported = {line.split()[-1] for line in execute("nm", "-D", "--defined-only", "x.so", cwd=out).splitlines()}
    others = {name for name in exported if not name.startswith(("om", "OM_", "run_main_graph", "assay_compiled"))}
    assert others == {"net_run"}


def test_a_folder_builds_with_make(model: Path, out: Path) -> None:
    folder = out / "generated"
    assay("compile", model, "-o", folder, env={"CC": "no compiler is needed"})
    assert names_in(out) == {"generated"}
    generated = names_in(folder)
    archiver = script(out / "archiver", 'touch ../archived; exec ar "$@"')
    log = execute("make", "CC=cc -DFROM_CC", f"CFLAGS={' '.join(STRICT)}", f"AR={archiver}", cwd=folder)
    assert all("-DFROM_CC" in line and "-Werror" in line for line in log.splitlines() if " -c " in line)
    assert (out / "archived").exists()
    (out / "main.c").write_text(USE_OF_ONE_MODEL)
    for library in ("libmodel.a", "libmodel.so"):
        execute("cc", "-Igenerated", "main.c", folder / library, "-lm", cwd=out)
        assert execute("./a.out", cwd=out) == "2 6 12 20"
    execute("make", "clean", cwd=folder)
    assert names_in(folder) == generated


@pytest.mark.parametrize("extension", ["a", pytest.param("so", marks=pytest.mark.slow)])
def test_two_models_in_one_program_with_concurrent_calls(out: Path, extension: str) -> None:
    nodes = [helper.make_node("Mul", ["x", name], [f"by_{name}"]) for name in "ab"]
    nodes.append(helper.make_node("Sub", ["by_a", "by_b"], ["y"]))
    for name, factor, threads in (("first", 2, 1), ("second", 3, 2)):
        x = np.full(1 << 16, factor, np.float32)
        source = save(make_model(nodes, {"x": x}, {"a": x[:1], "b": 2 * x[:1]}), out / f"{name}.onnx")
        assay("compile", source, "-o", out / f"{name}.{extension}", "--name", name, "--threads", threads)
    (out / "main.c").write_text(USE_OF_TWO_MODELS)
    execute("cc", "-O1", "main.c", out / f"first.{extension}", out / f"second.{extension}", "-lm", "-pthread", cwd=out)
    execute("./a.out", cwd=out)


@pytest.mark.parametrize(("second", "clashes"), [("Net", False), ("net", True), ("assay", False)])
def test_no_header_hides_another(model: Path, out: Path, second: str, clashes: bool) -> None:
    assay("compile", model, "-o", out / "a", "--name", "Net")
    assay("compile", model, "-o", out / "b", "--name", second)
    source = (
        f'#include <assay/model.h>\n#include "a/Net.h"\n#include "b/{second}.h"\nenum {{ N = sizeof &{second}_run }};'
    )
    include = REPOSITORY / "include"
    command = ["cc", *STRICT, f"-I{include}", "-fsyntax-only", "-xc", "-"]
    result = subprocess.run(command, input=source, cwd=out, capture_output=True, text=True, check=False)
    assert (result.returncode != 0, "more than case" in result.stderr) == (clashes, clashes), result.stderr


def test_names_stay_text(out: Path) -> None:
    name = 'a"b */ /* c\\\n#error d ??/\n%s%n \\x41\u00e9\r\t ??) \\'
    source = save(scaling(np.array([2, 3, 4, 5], np.float32), name, name + "y", name + "\\"), out / "model.onnx")
    assay("compile", source, "-o", out / "x.a", env={"CFLAGS": f"-std=c11 {' '.join(STRICT)}"})
    program = USE_OF_ONE_MODEL.replace(
        "return status;", 'fputs(MODEL_INPUT_0_NAME, fopen("name", "w"));\nreturn status;'
    )
    (out / "main.c").write_text(program)
    execute("cc", "-std=c11", *STRICT, "main.c", "x.a", "-lm", cwd=out)
    assert execute("./a.out", cwd=out) == "2 6 12 20"
    assert (out / "name").read_bytes() == name.encode()


def test_paths_are_not_interpreted(out: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    factors = np.arange(MANY, dtype=np.float32)
    folder = Path("-a b,\"c'\\d $HOME *\n\u00e9??")
    monkeypatch.chdir(out)
    folder.mkdir()
    Path("model_weights.bin").write_bytes(bytes(factors.nbytes))  # another model's
    result = package.compile(scaling(factors).SerializeToString(), folder / "@x y.so", cflags="-std=c11")
    assert names_in(folder) == {"@x y.so", "model.h"}
    assert (result.header, result.weight_bytes) == (folder / "model.h", factors.nbytes)
    twos = np.full(MANY, 2, np.float32)
    np.testing.assert_array_equal(call(out / result.path, twos, twos, result.arena_bytes), 2 * factors)


def test_the_users_tools_and_flags(model: Path, out: Path) -> None:
    wrapper = script(out / "my tool", f'printf "<%s>" "$@" >> "{out}/calls"; exec "$@"')
    tools = {"CC": f"'{wrapper}' cc", "CFLAGS": "-O0 '-DWORDS=a b'", "AR": f'"{wrapper}" ar'}
    assay("compile", model, "-o", out / "x.a", env=tools)
    calls = (out / "calls").read_text()
    assert calls.index("<-O2>") < calls.index("<-O0><-DWORDS=a b>") < calls.index("<ar><rcs>")


@pytest.mark.parametrize(
    ("library", "tools", "words"),
    [
        ("x.so", {"CC": "no-such-compiler -O1"}, ['"no-such-compiler"', "No such file", "CC"]),
        ("x.so", {"CFLAGS": "--no-such-flag"}, ["exited with code 1", "--no-such-flag"]),
        ("x.so", {"CFLAGS": "'-O1"}, ["quote", "'-O1"]),
        ("x.so", {"CC": "true"}, ["made no library"]),
        ("x.a", {"CC": "true", "AR": "no-such-archiver"}, ['"no-such-archiver"', "AR"]),
    ],
)
def test_a_failing_tool_changes_nothing(
    model: Path, out: Path, library: str, tools: dict[str, str], words: list[str]
) -> None:
    (out / library).write_text("earlier")
    result = assay("compile", model, "-o", out / library, env=tools, expect=2)
    assert result.stdout == ""
    assert [word for word in words if word not in result.stderr] == []
    assert names_in(out) == {library}
    assert (out / library).read_text() == "earlier"


def test_the_library_quotes_the_compiler_and_prints_nothing(
    model: Path, out: Path, capfd: pytest.CaptureFixture[str]
) -> None:
    compiler = script(out.parent / "compiler", "echo out loud; echo of tune >&2; exit 3")
    with pytest.raises(package.BadArgumentError, match=r"exited with code 3:\nout loud\nof tune$"):
        package.compile(model, out / "x.so", cc=compiler)
    assert capfd.readouterr() == ("", "")


def test_the_cache(model: Path, out: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    calls, cache = tmp_path / "calls", tmp_path / "cache" / "assay"
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    monkeypatch.delenv("ASSAY_NO_CACHE", raising=False)
    # Its object files are copies of the sources.
    body = f'while [ "$1" != -c ]; do shift; done; basename "$2" >> "{calls}"; cp "$2" "$4"'
    compiler = script(tmp_path / "compiler", body)

    def compiled(source: Path = model, cflags: str | None = None) -> set[str]:
        calls.write_text("")
        package.compile(source, out / "x.a", cc=compiler, cflags=cflags)
        return set(calls.read_text().split())

    everything = compiled()
    cold = (out / "x.a").read_bytes()
    warm = compiled()
    assert "model_weights.c" in warm < everything
    assert (out / "x.a").read_bytes() == cold
    assert "model.c" in compiled(save(scaling(np.ones(4, np.float32), x="in the header alone"), out / "other.onnx"))
    assert compiled(cflags="-O1") == everything
    for entry in (cache / "objects").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert compiled() == everything
    script(tmp_path / "compiler", f"{body} # another version")
    assert compiled() == everything
    monkeypatch.setenv("XDG_CACHE_HOME", str(model))  # a file
    assert compiled() == everything
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    monkeypatch.setenv("ASSAY_NO_CACHE", "1")
    assert compiled() == everything


def test_an_interrupt_leaves_nothing(model: Path, out: Path) -> None:
    started = out.parent / "started"
    compiler = script(out.parent / "compiler", f"touch '{started}'; exec sleep 1")
    words = [PROGRAM, "compile", model, "-o", out / "x.so"]
    with subprocess.Popen(words, env={**os.environ, "CC": compiler}, start_new_session=True) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGTERM)
    assert process.returncode == -signal.SIGTERM
    assert names_in(out) == set()


def test_compiling_again_replaces_only_what_was_generated(model: Path, out: Path, tmp_path: Path) -> None:
    (out / "main.c").write_text("mine")
    package.compile(scaling(np.arange(MANY, dtype=np.float32)).SerializeToString(), out, name="earlier")
    for built in ("earlier.o", "libearlier.a"):
        (out / built).touch()
    with (out / ".assay-files").open("a") as manifest:
        manifest.write(f"../{model.name}\n..\n")
    package.compile(model, out)
    package.compile(model, tmp_path / "fresh")
    assert names_in(out) == names_in(tmp_path / "fresh") | {"main.c"}
    assert all(
        (out / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes() for name in ("model.c", "Makefile")
    )


@pytest.mark.parametrize(("name", "output"), [("Makefile", "."), ("model.c", "."), ("model.h", "x.a")])
def test_a_users_file_is_not_replaced(model: Path, out: Path, name: str, output: str) -> None:
    (out / name).write_text("mine\n")
    assert name in assay("compile", model, "-o", out / output, expect=2).stderr
    assert {path.name: path.read_text() for path in out.iterdir()} == {name: "mine\n"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "-o OUT"),
        (["-o", "x", "--name", "9lives"], "C identifier"),
        (["-o", "x", "--name", "../x"], "C identifier"),
        (["-o", "x", "--target", "abacus"], "abacus"),
        (["-o", "x.so", "--target", "cortex-m"], "no shared libraries"),
        (["-o", "x", "--target", "cortex-m", "--threads", "2"], "no threads"),
        (["-o", "missing/x.so"], "No such file"),
        (["-o", "../scale.onnx"], "this is a file"),
        (["-o", "x", "--shape", "5"], "shape"),
    ],
)
def test_bad_usage(model: Path, out: Path, monkeypatch: pytest.MonkeyPatch, flags: list[str], words: str) -> None:
    monkeypatch.chdir(out)
    assert words in assay("compile", model, *flags, expect=2).stderr
    assert names_in(out) == set()


def test_open_shapes(out: Path) -> None:
    def relu(*dims: str | int) -> Path:
        model = make_model([helper.make_node("Relu", ["x"], ["y"])], {})
        model.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, dims))
        return save(model, out / "open.onnx")

    header = out / "c" / "model.h"
    assert "settled as 1x3" in assay("compile", relu("batch", 3), "-o", header.parent).stderr
    assert "MODEL_OUTPUT_0_SHAPE {1, 3}" in header.read_text()
    assert "--shape" in assay("compile", relu("batch", "width"), "-o", header.parent, expect=2).stderr
    assert assay("compile", relu("batch", "width"), "-o", header.parent, "--shape", "x=2x7").stderr == ""
    assert "MODEL_OUTPUT_0_SHAPE {2, 7}" in header.read_text()
    package.compile(relu("batch", "width"), header.parent, shapes={"x": (4, 5)})
    assert "MODEL_OUTPUT_0_SHAPE {4, 5}" in header.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6 * int(os.environ.get("ASSAY_TEST_EFFORT", "1"))))
def test_no_tile_that_is_needed_is_dropped(out: Path, seed: int) -> None:
    """One product in a model leaves the fewest variants of the kernels."""
    rng = np.random.default_rng(seed)
    inputs, outputs, height, width = (int(n) for n in rng.integers((1, 1, 1, 1), (70, 90, 24, 24)))
    image = floats(rng, int(rng.integers(1, 3)), inputs, height, width)
    operator, operands, attributes = [
        ("MatMul", [floats(rng, height, inputs), floats(rng, inputs, outputs)], {}),
        ("Conv", [image, floats(rng, outputs, inputs, 1, 1)], {}),
        ("Conv", [image, floats(rng, outputs, inputs, 3, 3)], {"pads": [1] * 4}),
        ("Conv", [image, floats(rng, outputs, inputs, 3, 2)], {"pads": [1] * 4, "strides": [2, 2]}),
        ("Conv", [image[:, :3].copy(), floats(rng, outputs, min(inputs, 3), 5, 5)], {"pads": [2] * 4}),
        ("ConvTranspose", [image, floats(rng, inputs, outputs, 3, 3)], {"strides": [2, 2]}),
    ][seed % 6]
    model, feeds = single_node(operator, operands, **attributes)
    (expected,) = onnx_runtime(model, feeds)
    result = package.compile(model.SerializeToString(), out / "x.so", threads=int(rng.integers(1, 4)))
    assert_agrees(call(result.path, operands[0], expected, result.arena_bytes), expected)
