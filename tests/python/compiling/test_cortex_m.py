"""Compiled models on an emulated Cortex-M, without an operating system, as examples/cortex-m builds them."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from bench import cortex_m
from support import PROGRAM, assay_json, assert_agrees, require_tools
from tflite_corpus import Case
from tflite_models import REFERENCE, XNNPACK, pack, run_litert

FLOATING_POINT_HELPER = re.compile(r"__aeabi_(c?[df]r?(add|sub|mul|div|cmp)|[df]2|u?[il]2[df])")


@pytest.fixture(scope="module")
def _tools() -> None:
    require_tools("cortex", *cortex_m.TOOLS)


def run_firmware(model: Path, data: np.ndarray, **variables: str) -> cortex_m.Run:
    return cortex_m.run_firmware(PROGRAM, model, data.tobytes(), CFLAGS="-Wall -Wextra -Werror", **variables)


def largest_live_set(model: Path) -> int:
    """The most bytes of int8 tensors that the file's operators, in their order, need at once. The model's input and
    output do not count, since the caller holds them."""
    graph = schema.ModelT.InitFromPackedBuf(model.read_bytes()).subgraphs[0]
    last_use = {tensor: step for step, operator in enumerate(graph.operators) for tensor in operator.inputs}
    alive: set[int] = set()
    largest = 0
    for step, operator in enumerate(graph.operators):
        alive |= set(operator.outputs) - set(graph.outputs)
        largest = max(largest, sum(math.prod(map(int, graph.tensors[tensor].shape)) for tensor in alive))
        alive = {tensor for tensor in alive if last_use[tensor] > step}
    return largest


@pytest.mark.parametrize("name", ["mlperf-kws-int8", "mlperf-vww-int8", "mlperf-resnet-int8"])
def test_the_arena_is_little_more_than_the_live_tensors(corpus: Path, tmp_path: Path, name: str) -> None:
    model = corpus / "tflite" / name / "model.tflite"
    summary = assay_json("compile", model, "--target", "cortex-m", "-o", tmp_path / "model")
    assert summary["reference_steps"] == 0
    assert summary["arena_bytes"] <= 1.1 * largest_live_set(model)


@pytest.mark.slow
@pytest.mark.usefixtures("_tools")
@pytest.mark.parametrize(
    ("name", "most_instructions"),
    [
        ("mlperf-kws-int8", 4.6e6),
        ("mlperf-vww-int8", 13.3e6),
        ("mlperf-resnet-int8", 19e6),
        ("mlperf-anomaly-int8", 0.63e6),
    ],
)
def test_mlperf_tiny_gives_tflites_integers(corpus: Path, name: str, most_instructions: float) -> None:
    folder = corpus / "tflite" / name
    run = run_firmware(folder / "model.tflite", np.load(folder / "input_0.npy"))
    assert run.output == np.load(folder / "output_0.npy").tobytes()
    assert not list(filter(FLOATING_POINT_HELPER.match, run.symbols))
    assert run.stack_bytes < 1024
    assert run.instructions < most_instructions


@pytest.mark.slow
@pytest.mark.usefixtures("_tools")
@pytest.mark.parametrize(
    ("core", "board", "rounding", "kernels"),
    [
        ("cortex-m4", "mps2-an386", "double", REFERENCE),
        ("cortex-m4", "mps2-an386", "float", XNNPACK),
        ("cortex-m3", "mps2-an385", "double", REFERENCE),
    ],
)
def test_the_features_before_the_pooling_agree_with_litert(
    corpus: Path, tmp_path: Path, core: str, board: str, rounding: str, kernels: object
) -> None:
    """An average and a softmax would hide a few wrong bytes. The M3 has no DSP extension."""
    folder = corpus / "tflite" / "mlperf-kws-int8"
    model = schema.ModelT.InitFromPackedBuf((folder / "model.tflite").read_bytes())
    graph = model.subgraphs[0]
    graph.operators = graph.operators[:9]
    graph.outputs = graph.operators[-1].outputs
    (tmp_path / "features.tflite").write_bytes(pack(model))
    data = np.load(folder / "input_0.npy")
    (expected,) = run_litert(tmp_path / "features.tflite", [data], kernels)
    flags = f"--target cortex-m --rounding {rounding}"
    run = run_firmware(tmp_path / "features.tflite", data, CORE=f"-mcpu={core} -mthumb", BOARD=board, ASSAY_FLAGS=flags)
    assert expected.size == 8000
    assert run.output == expected.tobytes()


@pytest.mark.slow
@pytest.mark.usefixtures("_tools")
def test_a_float_model_runs_on_the_fpu(corpus: Path) -> None:
    folder = corpus / "tflite" / "mlperf-anomaly-float"
    core = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard"
    run = run_firmware(folder / "model.tflite", np.load(folder / "input_0.npy"), CORE=core)
    expected = np.load(folder / "output_0.npy")
    assert_agrees(np.frombuffer(run.output, np.float32).reshape(expected.shape), expected)


@pytest.mark.slow
@pytest.mark.usefixtures("_tools")
def test_a_step_on_the_reference_runs_in_32_bits(corpus: Path) -> None:
    case = Case("tflite-ops/batchToSpaceNd", corpus / "tflite-ops" / "batchToSpaceNd.tflite")
    assert run_firmware(case.model, *case.inputs()).output == case.outputs()[0].tobytes()


@pytest.mark.slow
@pytest.mark.usefixtures("_tools")
def test_the_example_follows_a_change_of_model(corpus: Path, tmp_path: Path) -> None:
    def make(name: str, data: bytes) -> bytes:
        (tmp_path / "sample.bin").write_bytes(data)
        model = (corpus / "tflite" / name / "model.tflite").resolve()
        settings = f"ASSAY={PROGRAM}", f"MODEL={model}", f"INPUT={tmp_path}/sample.bin", f"BUILD={tmp_path}"
        cortex_m.output_of("make", "-C", cortex_m.ROOT / "examples" / "cortex-m", *settings, "run")
        return (tmp_path / "output.bin").read_bytes()

    for name in ("hello-world-int8", "mlperf-anomaly-int8"):
        data, expected = (np.load(corpus / "tflite" / name / f"{stem}_0.npy").tobytes() for stem in ("input", "output"))
        assert make(name, data) == expected
    with pytest.raises(RuntimeError, match="another size"):
        make(name, data + b"\0")
