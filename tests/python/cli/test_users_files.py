"""Files as users save them give the clean result, or a message with the cause."""

from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from cli_models import assert_identical, conv_model, echo_model, make_model, output_of, save
from support import assay, assay_json, refusal, run_model, stage

NAMES = ["tench, Tinca tinca", "café", "3 wood"]
LABEL_FILES = {
    "plain": "tench, Tinca tinca\ncafé\n3 wood",
    "notepad": "\ufefftench, Tinca tinca\r\ncafé\r\n3 wood\r\n\r\n",
    "carriage_returns": "tench, Tinca tinca\rcafé\r3 wood\r",
    "synsets": "n01440764 tench, Tinca tinca\nn01443537\tcafé\nn01484850: 3 wood\n",
    "numbers": "0 tench, Tinca tinca\n1  café\n2\t3 wood\n",
    "numbers_out_of_order": "\ufeff2: 3 wood\r\n0: tench, Tinca tinca\r\n1: café\r\n",
    "numbers_from_one": "1:tench, Tinca tinca\n2:café\n3:3 wood\n",
    "numbers_and_synsets": '0,n01440764,tench, Tinca tinca\n1,"café"\n2,3 wood\n',
    "python": "{0: 'tench, Tinca tinca',\n 1: \"café\",\n 2: '3 wood'}\n",
}
SCORES = np.float32([[3, 2, 1]])


def ranked_labels(folder: Path, contents: str) -> list[str]:
    (folder / "labels.txt").write_bytes(contents.encode())
    report = assay_json("run", *stage(folder, echo_model([1, 3]), [SCORES]), "--labels", folder / "labels.txt")
    return [entry["label"] for entry in report["outputs"][0]["top"]]


@pytest.mark.parametrize("kind", LABEL_FILES)
def test_label_files(tmp_path: Path, kind: str) -> None:
    assert ranked_labels(tmp_path, LABEL_FILES[kind]) == NAMES


@pytest.mark.parametrize(
    "names",
    [["1 star", "2 stars", "3 stars"], ["20 km/h", "30 km/h", "50 km/h"], ["0", "1", "2"], ["[PAD]", "", "n01440764"]],
)
def test_names_that_only_look_numbered(tmp_path: Path, names: list[str]) -> None:
    assert ranked_labels(tmp_path, "\n".join(names)) == names


@pytest.mark.parametrize(
    ("contents", "cause"),
    [("a\nb\nc".encode("utf-16"), "not UTF-8"), (b'[\n"a",\n"b"]', "JSON"), (b'{"0": "a"}', "JSON"), (b"", "empty")],
)
def test_label_files_that_are_refused(tmp_path: Path, contents: bytes, cause: str) -> None:
    (tmp_path / "labels.txt").write_bytes(contents)
    assert cause in refusal(echo_model([1, 3]), [SCORES], "--labels", tmp_path / "labels.txt").split(".txt")[-1]


@pytest.mark.parametrize(("saved", "taken"), [("float64", "float32"), ("int32", "int64")])
def test_numpys_default_types(saved: str, taken: str) -> None:
    message = refusal(echo_model([3], taken), [np.zeros(3, saved)])
    assert f"has type {saved}, but the model takes {taken}" in message
    assert f"cast it to {taken}" in message


def test_a_missing_batch_axis() -> None:
    assert "batch axis is missing" in refusal(conv_model(), [np.zeros((16, 8, 8), np.float32)])
    assert "missing batch axis" in refusal(conv_model(), [np.zeros((8, 8, 16), np.float32)])


@pytest.mark.parametrize("name", ["X.NPY", "x.npz", "x.jpg", "x.pb", "x"])
def test_an_input_is_known_by_its_content(tmp_path: Path, name: str) -> None:
    with (tmp_path / name).open("wb") as file:
        np.save(file, SCORES)
    assert_identical(output_of(echo_model([1, 3]), "-i", tmp_path / name), SCORES)


def test_numbers_in_text_are_not_taken_for_raw_bytes(tmp_path: Path) -> None:
    np.savetxt(tmp_path / "X.CSV", SCORES, "%.1f", ",")
    assert (tmp_path / "X.CSV").stat().st_size == SCORES.nbytes
    assert ".csv files are not read" in refusal(echo_model([1, 3]), [], "-i", tmp_path / "X.CSV")


def test_extensions_of_outputs_in_upper_case(tmp_path: Path) -> None:
    model = save(tmp_path, echo_model([1, 3]))
    assay("convert", model, tmp_path / "A.ONNX")
    assay("convert", model, tmp_path / "B.TFLite")
    assay("compile", model, "-o", tmp_path / "C.SO")
    assert (tmp_path / "B.TFLite").read_bytes()[4:8] == b"TFL3"
    (tmp_path / "D.onnx").write_bytes((tmp_path / "B.TFLite").read_bytes())
    for name in ("A.ONNX", "B.TFLite", "C.SO", "D.onnx"):
        assert_identical(run_model(tmp_path / name, [SCORES])[0], SCORES)
    assert ".onnx" in assay("convert", model, tmp_path / "model.pt", expect=2).stderr.split("model.pt")[-1]


@pytest.mark.parametrize("span", ["total_length", "past_length + 1", "past_length + length"])
def test_a_guessed_mask_covers_the_cache_and_the_new_tokens(tmp_path: Path, span: str) -> None:
    nodes = [
        helper.make_node("Concat", ["past", "new"], ["all"], axis=1),
        helper.make_node("Mul", ["all", "mask"], ["y"]),
    ]
    lengths = {"past": "past_length", "new": "length", "mask": span}
    inputs = {name: (np.float32, ["batch", length]) for name, length in lengths.items()}
    model = save(tmp_path, make_model(nodes, inputs, {"y": (np.float32, None)}))
    assert assay_json("run", model)["outputs"][0]["shape"] == [1, 32]
