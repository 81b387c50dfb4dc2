"""What all commands share: flags, help, inputs, JSON and manners on a terminal."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from cli_models import assert_identical, conv_model, difference_model, echo_model, make_model, output_of, save
from support import PROGRAM, REPOSITORY, Argument, assay, assay_json, refusal, run_model, stage

COMMANDS = ["run", "verify", "bench", "inspect"]
QUICK = {"bench": ["--runs", "1", "--warmup", "1", "--profile"], "inspect": ["--graph", "--plan"]}
A, B = np.float32([5, 7]), np.float32([1, 4])


def test_version_and_overview() -> None:
    assert re.fullmatch(r"assay \d+\.\d+\.\d+\n", assay("--version").stdout)
    assert all(command in assay("help").stdout for command in COMMANDS)
    assert "assay help" in assay(expect=2).stderr


@pytest.mark.parametrize("command", [*COMMANDS, "convert", "train"])
def test_help_has_examples_and_its_flags_are_documented(command: str) -> None:
    text = assay(command, "--help").stdout
    assert text == assay("help", command).stdout
    assert f"Examples\n  assay {command} " in text
    docs = "".join((REPOSITORY / "docs" / page).read_text() for page in ("command-line.md", "inputs.md", "training.md"))
    assert set(re.findall(r"--[a-z][a-z-]+", text)) <= set(re.findall(r"--[a-z][a-z-]+", docs))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("verfiy m", "did you mean verify?"),
        ("rnu m", "did you mean run?"),
        ("frobnicate m", "unknown command"),
        ("run", "no model"),
        ("run m x.npy", "needs -i"),
        ("run m --thraeds 2", "did you mean --threads?"),
        ("run m -threads 2", "did you mean --threads?"),
        ("run m --runs 2", "does not apply"),
        ("run m --top", "needs a value"),
        ("run m --json --top 1", "needs a value"),
        ("run m --json=", "is empty"),
        ("run m --imagenet=no", "no value"),
        *((f"run m --threads {bad}", "whole number") for bad in ("0", "-1", "2x", "1.5", "9" * 30)),
        ("run m --seed -1", "whole number"),
        ("run m --mean 1,,2", "one for each channel"),
        ("run m --range 1", "black and white"),
        ("run m --layout chw", "nchw or nhwc"),
        *((f"verify m --atol {bad}", "not negative") for bad in ("-1", "nan", "1e-4x")),
        ("verify m --against cuda", "no CUDA driver"),
        ("verify m --against litrt", "did you mean litert?"),
        ("verify m --against litert --output x", "--output does not go with"),
        ("verify m --against refrence", "did you mean reference?"),
    ],
)
def test_bad_usage(line: str, cause: str) -> None:
    result = assay(*line.split(), expect=2)
    assert cause in result.stderr
    assert result.stdout == ""


def test_inputs_go_by_name_and_then_in_order(tmp_path: Path) -> None:
    model = difference_model()
    assert_identical(run_model(model, [A, B])[0], A - B)
    assert_identical(run_model(model, {"b": B, "a": A})[0], A - B)
    np.save(tmp_path / "b=1.npy", B)
    assert_identical(run_model(model, {"a": A}, "-i", tmp_path / "b=1.npy")[0], A - B)


def test_inputs_that_do_not_add_up() -> None:
    model = difference_model()
    assert 'input "b" (float32 2) is missing' in refusal(model, [A])
    assert "one file too many" in refusal(model, [A, B, A])
    assert 'no input "c"; it has "a", "b"' in refusal(model, {"a": A, "c": B})
    assert "did you mean image?" in refusal(echo_model([2], name="image"), {"imgae": A})
    assert "needs NAME=" in refusal(model, (), "--shape", "2")
    assert "a shape such as" in refusal(model, (), "--shape", "a=2x")
    assert "--shape asks for 3" in refusal(echo_model(["n"]), [A], "--shape", "3")
    assert "--shape" in refusal(echo_model(None), ())
    assert "abacus" in refusal(model, (), "--backend", "abacus")


def test_random_inputs_are_seeded_and_announced(tmp_path: Path) -> None:
    model = echo_model(["n", 500])
    first = output_of(model, "--seed", 1, "--shape", "x=2x500")
    assert_identical(output_of(model, "--seed=1", "--shape=2x500"), first)
    assert (output_of(model, "--seed", 2, "--shape", "2x500") != first).all()
    assert -1 <= first.min() < -0.9 < 0.9 < first.max() < 1
    assert "random values (seed 7)" in assay("run", save(tmp_path, model), "--seed", 7).stdout


def test_a_factor_of_an_index_is_not_drawn_over_the_whole_table() -> None:
    nodes = [
        helper.make_node("Mul", ["place", "width"], ["row"]),
        helper.make_node("Add", ["place", "row"], ["diagonal"]),
        helper.make_node("Gather", ["table", "diagonal"], ["y"]),
    ]
    places = (np.int64, [64])
    model = make_model(nodes, {"place": places}, {"y": places}, width=np.array(100), table=np.arange(10000))
    assert (run_model(model, ())[0] % 101 == 0).all()


def test_random_indices_stay_in_their_table_and_masks_are_ones() -> None:
    nodes = [
        helper.make_node("Flatten", ["ids"], ["flat"]),
        helper.make_node("Gather", ["table", "flat"], ["rows"]),
        helper.make_node("Identity", ["attention_mask"], ["kept"]),
    ]
    tokens = (np.int64, ["batch", "length"])
    inputs, outputs = {"ids": tokens, "attention_mask": tokens}, {"rows": tokens, "kept": tokens}
    model = make_model(nodes, inputs, outputs, table=np.arange(3, dtype=np.int64))
    rows, mask = run_model(model, ())
    assert rows.shape == mask.shape
    assert set(rows.ravel()) == {0, 1, 2}
    assert (mask == 1).all()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["n", "m"], ["m", 2, "n"], [5, 2, 3]),
        (["n", "m"], ["n", "k"], [1, 16]),
        (["n", "n"], ["n", 2], [1, 2]),
        (["?", "m"], ["?", 2], [1, 2]),
    ],
)
def test_a_shape_settles_the_inputs_that_share_its_names(
    tmp_path: Path, first: list[str], second: list[str | int], expected: list[int]
) -> None:
    inputs = {"a": (np.float32, first), "b": (np.float32, second)}
    model = make_model([helper.make_node("Relu", ["b"], ["y"])], inputs, {"y": (np.float32, None)})
    assert list(output_of(model, "--shape", "a=3x5").shape) == expected
    if "k" not in second:
        assay("convert", save(tmp_path, model), tmp_path / "model.tflite", "--shape", "a=3x5")
        assert assay_json("inspect", tmp_path / "model.tflite")["inputs"][1]["shape"] == expected


def test_a_folder_without_a_model_says_what_to_name(tmp_path: Path) -> None:
    assert "name the model's file" in assay("run", tmp_path, expect=2).stderr


def test_random_shapes_fit_the_windows_and_the_weights() -> None:
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], dilations=[50, 50])]
    images = (np.float32, ["n", "c", "h", "w"])
    model = make_model(nodes, {"x": images}, {"y": (np.float32, None)}, w=np.ones((2, 3, 3, 3), np.float32))
    assert output_of(model).shape == (1, 2, 1, 1)


def test_random_shapes_fit_windows_in_a_branch_and_a_recurrent_state() -> None:
    result = helper.make_tensor_value_info("z", 1, None)
    branch = helper.make_graph([helper.make_node("MaxPool", ["x"], ["z"], kernel_shape=[100])], "branch", [], [result])
    nodes = [
        helper.make_node("If", ["flag"], ["pooled"], then_branch=branch, else_branch=branch),
        helper.make_node("Add", ["pooled", "state"], ["y"]),
    ]
    inputs = {"x": (np.float32, [None, 1, None]), "state": (np.float32, [2, None, 8]), "flag": (np.bool_, [1])}
    assert output_of(make_model(nodes, inputs, {"y": (np.float32, None)})).shape == (2, 1, 8)


def test_a_picture_flag_without_a_picture_is_pointed_out(tmp_path: Path) -> None:
    assert "--imagenet has no effect" in assay("run", *stage(tmp_path, echo_model([2]), [A]), "--imagenet").stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_hostile_names_reach_neither_terminal_nor_json_raw(tmp_path: Path, command: str) -> None:
    name = "é\x1b[2J\x9b\x07\r@@"
    nodes = [helper.make_node("Relu", [name], [name + "y"], name + "node")]
    model = make_model(nodes, {name: (np.float32, [2])}, {name + "y": (np.float32, [2])})
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"@@", b"\xff\xc0"))
    result = assay(command, tmp_path / "m.onnx", "--json", tmp_path / "out.json", *QUICK.get(command, []))
    assert "é?[2J" in result.stdout
    assert all(line.isprintable() for line in result.stdout.split("\n"))
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["inputs"][0]["name"] == name.replace("@@", "\ufffd\ufffd")


def test_json_survives_numbers_that_it_lacks(tmp_path: Path) -> None:
    arguments = stage(tmp_path, echo_model([3]), [np.float32([np.nan, -np.inf, np.inf])])
    (output,) = assay_json("run", *arguments, "--top", 3)["outputs"]
    assert [item["value"] for item in output["top"]] == ["Infinity", "-Infinity", "NaN"]
    assert output["not_finite"] == 3


def test_results_that_cannot_be_written(tmp_path: Path) -> None:
    model = save(tmp_path, echo_model([2]))
    assert "cannot write" in assay("run", model, "--json", tmp_path / "absent" / "x.json", expect=2).stderr
    assert "cannot create" in assay("run", model, "-o", model, expect=2).stderr
    assert "No space left" in assay("run", model, "--json", "/dev/full", expect=3).stderr


def on_terminal(*arguments: Argument, **env: str) -> bytes:
    controller, terminal = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | env
    subprocess.run([PROGRAM, *map(str, arguments)], stdout=terminal, stderr=terminal, env=environment, check=True)
    shown = os.read(controller, 1 << 16)
    os.close(terminal)
    os.close(controller)
    return shown


def test_colour_and_progress_are_for_terminals(tmp_path: Path) -> None:
    model = save(tmp_path, conv_model())
    assert b"\x1b[" in on_terminal("verify", model)
    plain = on_terminal("verify", model, NO_COLOR="1")
    assert b"\x1b" not in plain
    assert b"judged" in plain
    piped = assay("verify", model)
    assert "\x1b" not in piped.stdout
    assert piped.stderr == ""
