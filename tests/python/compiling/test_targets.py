"""Code that is generated on this machine gives the bits of `assay run` on each target's own instruction set."""

import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from onnx import helper

from onnx_support import floats, integers, make_model
from support import REPOSITORY, assay, assay_json, assert_all_agree, execute, load_numbered, run_model, stage

WARNINGS = ("-Wall", "-Wextra", "-Werror")
C99 = ("-std=c99", "-pedantic", *WARNINGS)
ARM_ASSAY = REPOSITORY / "build-aarch64" / "assay"
ARM_CORES = {"aarch64": "cortex-a53", "aarch64-sdot": "neoverse-n1"}
UNSUPPORTED = 5

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")

DRIVER = r"""
#include "model.h"
#include <stdio.h>

static MODEL_INPUT_0_TYPE x[MODEL_INPUT_0_ELEMENTS];
static MODEL_OUTPUT_0_TYPE y[MODEL_OUTPUT_0_ELEMENTS];
static char arena[MODEL_ARENA_BYTES];

int main(void) {
    FILE *input = fopen("x.bin", "rb"), *output = fopen("y.bin", "wb");
    if (!input || !output || fread(x, sizeof x, 1, input) != 1)
        return 100;
    int status = model_run(x, y, arena);
    return fwrite(y, sizeof y, 1, output) == 1 && fclose(output) == 0 ? status : 100;
}
"""


class Case(NamedTuple):
    model: Path
    x: np.ndarray


def float_layers(folder: Path) -> Case:
    """Needs every kernel that packs floats, at widths that fill no panel."""
    rng = np.random.default_rng(0)
    x = floats(rng, 1, 3, 16, 16)
    constants = {
        "stem": floats(rng, 19, 3, 3, 3),
        "winograd": floats(rng, 70, 19, 3, 3) / 50,
        "depthwise": floats(rng, 70, 1, 3, 3) / 3,
        **{name: np.abs(floats(rng, 70)) + 0.5 for name in ("gamma", "beta", "mean", "variance")},
        "steps": integers(70, 1, 64),
        "gates": floats(rng, 1, 4 * 21, 64) / 20,
        "recurrent": floats(rng, 1, 4 * 21, 21) / 5,
        "dense": floats(rng, 21, 10),
    }
    nodes = [
        helper.make_node("Conv", ["x", "stem"], ["a"], pads=[1] * 4),
        helper.make_node("Conv", ["a", "winograd"], ["b"], pads=[1] * 4),
        helper.make_node("Conv", ["b", "depthwise"], ["c"], pads=[1] * 4, group=70),
        helper.make_node("MaxPool", ["c"], ["d"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("BatchNormalization", ["d", "gamma", "beta", "mean", "variance"], ["e"]),
        helper.make_node("Reshape", ["e", "steps"], ["f"]),
        helper.make_node("LSTM", ["f", "gates", "recurrent"], ["g"], hidden_size=21),
        helper.make_node("MatMul", ["g", "dense"], ["h"]),
        helper.make_node("Softmax", ["h"], ["y"]),
    ]
    stage(folder, make_model(nodes, {"x": x}, constants))
    return Case(folder / "model.onnx", x)


def byte_layers(folder: Path) -> Case:
    """Likewise for the kernels that pack bytes."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (1, 5, 9, 9), np.uint8)
    constants = {
        "direct": rng.integers(-127, 128, (70, 5, 3, 3), np.int8),
        "depthwise": rng.integers(-127, 128, (70, 1, 3, 3), np.int8),
        "scale": np.array(0.1, np.float32),
        "zero": np.array(120, np.uint8),
        "scales": rng.uniform(0.001, 0.003, 70).astype(np.float32),
        "zeros": np.zeros(70, np.int8),
        "bias": rng.integers(-999, 999, 70, np.int32),
    }
    rest = ["scales", "zeros", "scale", "zero", "bias"]
    nodes = [
        helper.make_node("QLinearConv", ["x", "scale", "zero", "direct", *rest], ["a"], pads=[1] * 4),
        helper.make_node("QLinearConv", ["a", "scale", "zero", "depthwise", *rest], ["y"], pads=[1] * 4, group=70),
    ]
    stage(folder, make_model(nodes, {"x": x}, constants))
    return Case(folder / "model.onnx", x)


@pytest.fixture(params=[float_layers, byte_layers])
def layers(request: pytest.FixtureRequest, tmp_path: Path) -> Case:
    return request.param(tmp_path)


def build(case: Case, target: str, compiler: Sequence[str], tmp_path: Path) -> Path:
    """A folder with the program `main`, built with no flag that the target would need."""
    folder = tmp_path / target
    assay("compile", case.model, "-o", folder, "--target", target)
    (folder / "main.c").write_text(DRIVER)
    case.x.tofile(folder / "x.bin")
    execute(*compiler, *sorted(folder.glob("*.c")), "-o", "main", "-lm", cwd=folder)
    return folder


def output_of(folder: Path, *emulator: str) -> bytes:
    execute(*emulator, "./main", cwd=folder)
    return (folder / "y.bin").read_bytes()


def runtime_output(case: Case, isa: str) -> bytes:
    return run_model(case.model, [case.x], env={"ASSAY_ISA": isa})[0].tobytes()


def contents(folder: Path) -> dict[str, bytes]:
    """Less the Makefile, which names this machine's tools."""
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != "Makefile"}


def test_a_wrong_name_lists_the_targets(tmp_path: Path) -> None:
    message = assay("compile", byte_layers(tmp_path).model, "-o", tmp_path / "c", "--target", "z80", expect=2).stderr
    for name in ("z80", "host", "portable", "x86-64-avx2", "x86-64-avx512", "aarch64"):
        assert name in message


@pytest.mark.parametrize(
    ("short", "name"), [("c99", "portable"), ("avx2", "x86-64-avx2"), ("avx512", "x86-64-avx512"), ("neon", "aarch64")]
)
def test_short_names(short: str, name: str, tmp_path: Path) -> None:
    model = byte_layers(tmp_path).model
    for target in (short, name):
        assay("compile", model, "-o", tmp_path / target, "--target", target)
    assert contents(tmp_path / short) == contents(tmp_path / name)


def test_the_layers_cover_winograd_and_need_no_reference(layers: Case, tmp_path: Path) -> None:
    assert assay_json("compile", layers.model, "-o", tmp_path / "c")["reference_steps"] == 0
    assert ("conv_winograd_4x4" in assay("inspect", layers.model, "--plan").stdout) == (layers.x.dtype == np.float32)


@pytest.mark.slow
def test_portable_code_needs_no_gnu_compiler(layers: Case, tmp_path: Path) -> None:
    folder = build(layers, "portable", ["tcc", "-Wall", "-Werror"], tmp_path)
    assert output_of(folder) == runtime_output(layers, "scalar")


@pytest.mark.slow
def test_large_portable_weights_need_no_assembler(corpus: Path, tmp_path: Path) -> None:
    source = corpus / "tflite" / "mlperf-vww-float"
    case = Case(source / "model.tflite", np.load(source / "input_0.npy"))
    folder = build(case, "portable", ["tcc"], tmp_path)
    assert (folder / "model_weights.bin").exists()
    assert output_of(folder) == runtime_output(case, "scalar")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_portable_code_is_c99(layers: Case, compiler: str, tmp_path: Path) -> None:
    folder = build(layers, "portable", [compiler, "-O1", *C99], tmp_path)
    assert output_of(folder) == runtime_output(layers, "scalar")


@pytest.mark.slow
def test_portable_code_on_32_bits(layers: Case, tmp_path: Path) -> None:
    folder = build(layers, "portable", ["arm-none-eabi-gcc", "-O1", "--specs=rdimon.specs", *C99], tmp_path)
    assert output_of(folder, "qemu-arm") == runtime_output(layers, "scalar")


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize(("target", "compiler"), [("avx2", "gcc"), ("vnni", "clang")])
def test_x86_runs_only_where_it_can(layers: Case, target: str, compiler: str, tmp_path: Path) -> None:
    folder = build(layers, target, [compiler, "-O2", *WARNINGS], tmp_path)
    older_core = "Nehalem" if target == "avx2" else "Haswell"
    refused = subprocess.run(["qemu-x86_64", "-cpu", older_core, "main"], cwd=folder, capture_output=True, check=False)
    assert refused.returncode == UNSUPPORTED
    if ("avx2" if target == "avx2" else "avx512_vnni") in Path("/proc/cpuinfo").read_text().split():
        assert output_of(folder) == runtime_output(layers, "avx2" if target == "avx2" else "avx512")


def arm_core(target: str) -> list[str]:
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", ARM_CORES[target]]


def check_on_arm(case: Case, target: str, compiler: Sequence[str], tmp_path: Path) -> list[np.ndarray]:
    """The outputs that the generated code and the AArch64 build of Assay both give."""
    folder = build(case, target, [*compiler, "-O2", *WARNINGS], tmp_path)
    execute(*arm_core(target), ARM_ASSAY, "run", *stage(tmp_path, case.model, [case.x]), "-o", tmp_path, cwd=tmp_path)
    outputs = load_numbered(tmp_path, "output")
    assert output_of(folder, *arm_core(target)) == outputs[0].tobytes()
    return outputs


@pytest.mark.aarch64
def test_aarch64_with_clang(layers: Case, tmp_path: Path) -> None:
    check_on_arm(layers, "aarch64-sdot", ["clang", "--target=aarch64-linux-gnu"], tmp_path)
    refused = subprocess.run([*arm_core("aarch64"), "main"], cwd=tmp_path / "aarch64-sdot", check=False)
    assert refused.returncode == UNSUPPORTED


@pytest.mark.aarch64
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("mlperf-vww-float", "aarch64"),
        ("mobilenet-v1-0.25-uint8", "aarch64"),
        ("mobilenet-v1-0.25-uint8", "aarch64-sdot"),
    ],
)
def test_mobilenet_on_aarch64(name: str, target: str, corpus: Path, tmp_path: Path) -> None:
    source = corpus / "tflite" / name
    case = Case(source / "model.tflite", np.load(source / "input_0.npy"))
    assert_all_agree(check_on_arm(case, target, ["aarch64-linux-gnu-gcc"], tmp_path), load_numbered(source, "output"))


@pytest.mark.aarch64
@pytest.mark.parametrize("target", ["portable", "x86-64-avx2", "x86-64-avx512-vnni", "aarch64"])
def test_an_arm_machine_generates_the_same_code(layers: Case, target: str, tmp_path: Path) -> None:
    assay("compile", layers.model, "-o", tmp_path / "here", "--target", target)
    execute(*arm_core("aarch64"), ARM_ASSAY, "compile", layers.model, "-o", "there", "--target", target, cwd=tmp_path)
    assert contents(tmp_path / "here") == contents(tmp_path / "there")
