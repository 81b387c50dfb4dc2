"""`assay probe`: a short campaign, its coverage of the operators, and what it does with a case that fails."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import assay as package
import faulty_runner
from support import PROGRAM, REPOSITORY, assay, assay_json

NOT_PROBED = {
    "they take subgraphs": "if loop",
    "they work on lists, or are the user's own code": "list custom",
    "they make a tensor from settings alone, and have no kernel": "range random mel_weights affine_grid",
    "they need data of a certain meaning, and have no kernel": "detect suppress roi_align roi_max_pool deform_taps",
    "they have only their reference, which the probe would hold to itself": "dft stft svdf gguf_decode pack unpack",
    "their state and settings belong together, and the trainer's tests hold them to formulas": "sgd adamw",
    "they are reached through QDQ groups and the pattern dynamic_product": "look_up integer_matmul",
    "it is reached through the pattern transition": "pooled_conv",
    "a pass makes it for a device, of the element-wise nodes that the probe draws": "chain",
    "only importers and passes make them, around their own quantisation parameters": "integer_conv reinterpret",
}
KERNELS = """conv_direct conv_pointwise conv_depthwise conv_transposed conv_winograd_4x4 matmul max_pool layer_norm gelu
    conv_direct_int8 conv_depthwise_int8 matmul_int8 add_int8 look_up_int8 transpose lstm attention conv_pooled empty
    conv_expand_depthwise"""

# A runtime that is right, but for the last of more than two elements.
FAULTY_RUNNER = """set -e
"$1" run "$2" $(for f in "$3"/input_*.npy; do echo -i "$f"; done) -o "$4" --threads 1
[ "$(wc -c < "$4/output_0.npy")" -le 136 ] && exit
printf '\\177\\177' | dd of="$4/output_0.npy" bs=1 seek=$(($(wc -c < "$4/output_0.npy") - 2)) conv=notrunc
"""


def test_a_short_campaign_is_clean_and_reaches_the_kernels(tmp_path: Path) -> None:
    report = assay_json("probe", "--cases", 1000, "-o", tmp_path)
    assert (report["verdict"], report["faults"]) == ("pass", [])
    assert report["passed"] > 980
    assert set(KERNELS.split()) <= set(report["kernels"])
    assert not list(tmp_path.iterdir())


def test_every_operator_is_probed_or_has_a_reason() -> None:
    sources = "".join(path.read_text() for path in (REPOSITORY / "src" / "ops").rglob("*.c"))
    operators = set(re.findall(r"^const struct op op_(\w+) =", sources, re.MULTILINE))
    probed = set(assay_json("probe", "--cases", 1)["operators"])
    excused = set(" ".join(NOT_PROBED.values()).split())
    assert operators - probed - excused == set()
    assert probed & excused == set()


def test_each_operator_gives_cases_on_its_own(tmp_path: Path) -> None:
    for name in assay_json("probe", "--cases", 1)["operators"]:
        assay("probe", "--ops", name, "--cases", 3, "--threads", 1, "-o", tmp_path)


def test_a_difference_is_shrunk_saved_and_replayed(tmp_path: Path) -> None:
    script = tmp_path / "runner.sh"
    script.write_text(FAULTY_RUNNER)
    against = f"exec:sh {script} {PROGRAM}"
    found = package.probe(["conv"], cases=6, against=against, output_dir=tmp_path)
    assert found.verdict == "fail"
    fault = found.faults[0]
    assert fault.model
    assert fault.model_shows_fault
    assert np.load(fault.model.parent / "input_0.npy").size < 20
    words = shlex.split(fault.replay)
    again = assay_json(*words[words.index("assay") + 1 :], "-o", tmp_path, expect=1)["faults"][0]
    assert (again["case"], again["graph"]) == (fault.case, fault.graph)
    assert isinstance(again["operators"], list)
    assert len(again["operators"]) == len(again["nodes"])


def test_a_crash_is_a_failure_with_its_replay_command(tmp_path: Path) -> None:
    """The runner ends the process that is judging the case, which started it."""
    against = "exec:sh -c 'kill -KILL $PPID'"
    arguments = ["probe", "--ops", "transpose", "--cases", 4, "--against", against, "-o", tmp_path]
    fault = assay_json(*arguments, env={"TMPDIR": str(tmp_path)}, expect=1)["faults"][0]
    assert "signal 9" in fault["error"]
    assert f"--first {fault['case']} --cases 1 --ops transpose" in fault["replay"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("model.onnx", "makes its own models"),
        ("--ops conv,cnov", '"cnov" is none of the operators'),
        ("--against cpu", "the probe takes reference"),
        ("--backend gpu", "gpu"),
        ("--compiled --backend reference", "does not go with"),
        ("--against exec:false --cases 5", "no case could be judged"),
    ],
)
def test_bad_usage(line: str, cause: str) -> None:
    assert cause in assay("probe", *line.split(), expect=2).stderr


def test_a_runner_gets_no_case_whose_result_is_left_open(tmp_path: Path) -> None:
    with faulty_runner.serving(tmp_path) as runner:
        arguments = ["--ops", "cast,binary,quantize", "--cases", 40, "--against", runner, "-o", tmp_path]
        assert assay_json("probe", *arguments)["passed"] >= 15


def test_flags_are_documented() -> None:
    flags = set(re.findall(r"--[a-z][a-z-]+", assay("probe", "--help").stdout)) - {"--help"}
    assert flags <= set(re.findall(r"--[a-z][a-z-]+", (REPOSITORY / "docs" / "probe.md").read_text()))


@pytest.mark.slow
def test_compiled_cases_give_the_runtimes_bits(tmp_path: Path) -> None:
    assert assay_json("probe", "--compiled", "--cases", 5, "-o", tmp_path)["passed"] >= 4


@pytest.mark.slow
def test_onnx_runtime_agrees_on_products(tmp_path: Path) -> None:
    arguments = ["probe", "--ops", "matmul", "--cases", 4, "--against", "onnxruntime", "-o", tmp_path]
    assert assay_json(*arguments, env={"ASSAY_PYTHON": sys.executable})["passed"] > 0
