"""ONNX files as they are found: in odd encodings, with external data, beyond what is supported, or no models."""

import gzip
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_support import check, declare, floats, make_graph, make_model, onnx_runtime, single_node
from support import assay, assay_json, refusal, run_model, stage, verify_model

X = np.array([1, -2, 3], np.float32)
W = np.array([10, 20, 30], np.float32)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 102400\n"


def adder() -> onnx.ModelProto:
    return make_model([helper.make_node("Add", ["x", "w"], ["y"], "adder")], {"x": X}, {"w": W})


def checkpoint() -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02.")
    return stream.getvalue()


def safetensors(header_length: int) -> bytes:
    header = json.dumps({"w": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]}}).encode()
    return struct.pack("<Q", header_length) + header.ljust(header_length) + W.tobytes()


NOT_MODELS = {
    "empty": (b"", "the file is empty"),
    "lfs": (LFS_POINTER, "Git LFS pointer"),
    "html": (b"\n\n<!DOCTYPE html>\n<html><body>Not found</body></html>", "HTML page"),
    "checkpoint": (checkpoint(), "PyTorch"),
    "pickle": (b"\x80\x02\x8a\x0a" + bytes(20), "PyTorch checkpoint"),
    "python_pickle": (pickle.dumps({"w": [1.0]}, protocol=4), "Python pickle"),
    "keras": (b"\x89HDF\r\n\x1a\n" + bytes(20), "Keras"),
    "configuration": (json.dumps({"model_type": "bert"}, indent=2).encode(), "JSON"),
    "server_error": (b"Entry not found", "error message"),
    "safetensors": (safetensors(64), "safetensors"),
    "safetensors_starting_like_onnx": (safetensors(0x108), "safetensors"),
    "gzip": (gzip.compress(adder().SerializeToString(), mtime=0), "gzip"),
    "png": (b"\x89PNG\r\n\x1a\n" + bytes(20), "picture"),
    "jpeg": (b"\xff\xd8\xff\xe0" + bytes(20), "picture"),
    "ppm": (b"P6\n1 1\n255\nabc", "picture"),
    "text": (b"Dear reader, this is a letter.\n", "not an ONNX model"),
    "zeros": (bytes(100), "not an ONNX model"),
    "tensor": (numpy_helper.from_array(W).SerializeToString(), "not an ONNX model"),
}


def refusal_of_bytes(folder: Path, contents: bytes) -> str:
    """Without the path, which holds the test's name."""
    (folder / "model.onnx").write_bytes(contents)
    return refusal(folder / "model.onnx", []).replace(str(folder), "")


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_other_files_are_named(tmp_path: Path, kind: str) -> None:
    contents, cause = NOT_MODELS[kind]
    assert cause in refusal_of_bytes(tmp_path, contents)


def test_a_cut_at_any_byte_is_called_truncation(tmp_path: Path) -> None:
    whole = adder().SerializeToString()
    for length in range(1, len(whole)):
        assert "truncated" in refusal_of_bytes(tmp_path, whole[:length]), length


def test_a_damaged_byte_never_crashes(tmp_path: Path) -> None:
    rng = np.random.default_rng(0)
    model, inputs = single_node("MaxPool", [np.ones((1, 2, 4, 4), np.float32)], kernel_shape=[2, 2], pads=[1, 0, 0, 1])
    model.graph.MergeFrom(adder().graph)
    arguments = stage(tmp_path, model, {**inputs, "x": X})
    whole = model.SerializeToString()
    for place in range(len(whole)):
        (tmp_path / "model.onnx").write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        assert assay("run", *arguments, expect=None).returncode in (0, 2), place


def save_with_external_data(folder: Path, location: str, **entries: int | str) -> Path:
    model = adder()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_data_at_any_alignment(tmp_path: Path, offset: int) -> None:
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "w..bin").write_bytes(bytes(offset) + W.tobytes() + b"more")
    check(save_with_external_data(tmp_path, "sub/w..bin", offset=offset, length=12), [X], [X + W])


@pytest.mark.parametrize("offset", range(4))
def test_large_weights_at_any_alignment_and_in_any_use(tmp_path: Path, offset: int) -> None:
    """They are read where the file has them, and its pages are given back in between."""
    rng = np.random.default_rng(0)
    inputs = {"rows": np.array([0, 399, 7]), "x": floats(rng, 400, 384), "picture": floats(rng, 1, 32, 9, 9)}
    constants = {"table": floats(rng, 400, 384), "filter": floats(rng, 32, 32, 3, 3), "scale": floats(rng, 32, 1, 1)}
    nodes = [
        helper.make_node("Gather", ["table", "rows"], ["embedded"]),
        helper.make_node("Transpose", ["table"], ["tied"]),
        helper.make_node("MatMul", ["embedded", "tied"], ["logits"]),
        helper.make_node("MatMul", ["logits", "table"], ["product"]),
        helper.make_node("Add", ["x", "table"], ["sum"]),
        helper.make_node("SequenceConstruct", ["x", "table"], ["list"]),
        helper.make_node("ConcatFromSequence", ["list"], ["joined"], axis=0),
        helper.make_node("Conv", ["picture", "filter"], ["filtered"]),
        helper.make_node("Mul", ["filtered", "scale"], ["scaled"]),
    ]
    model = make_model(nodes, inputs, constants, outputs=["product", "sum", "joined", "scaled"])
    model.producer_name = "x" * (1 + offset)  # which comes before the graph
    onnx.save(model, tmp_path / "model.onnx")
    check(tmp_path / "model.onnx", inputs, onnx_runtime(model, inputs))


def test_external_data_through_the_links_of_a_download_cache(tmp_path: Path) -> None:
    save_with_external_data(tmp_path / "blobs", "w.bin").rename(tmp_path / "blobs" / "1")
    (tmp_path / "blobs" / "2").write_bytes(W.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot" / "w.bin").symlink_to("../blobs/2")
    check(tmp_path / "snapshot" / "model.onnx", [X], [X + W])


@pytest.mark.parametrize(
    ("contents", "entries", "cause"),
    [
        (None, {}, 'external data file "w.bin": it is missing'),
        (b"", {}, 'external data file "w.bin": the file is empty'),
        (bytes(11), {}, 'external data file "w.bin": it is truncated'),
        (bytes(12), {"offset": 1}, "it is truncated"),
        (bytes(12), {"offset": 2**63}, "it is truncated"),
        (bytes(12), {"offset": 2**64}, "not a count of bytes"),
        (bytes(12), {"offset": -1}, "not a count of bytes"),
        (bytes(12), {"length": 8}, "needs 12 bytes"),
        (LFS_POINTER, {}, "Git LFS pointer"),
    ],
    ids=range(9),
)
def test_bad_external_data(tmp_path: Path, contents: bytes | None, entries: dict[str, int], cause: str) -> None:
    if contents is not None:
        (tmp_path / "w.bin").write_bytes(contents)
    assert cause in refusal(save_with_external_data(tmp_path, "w.bin", **entries), [X])


def test_external_data_stays_in_the_folder(tmp_path: Path) -> None:
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    (tmp_path / "model" / "sub").mkdir(parents=True)
    for location, cause in [
        ("../w.bin", "climb out"),
        ("sub/../../w.bin", "climb out"),
        (tmp_path / "w.bin", "absolute"),
    ]:
        assert cause in refusal(save_with_external_data(tmp_path / "model", str(location)), [X])


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"],
)
def test_tensors_that_list_their_elements(dtype: str) -> None:
    values = np.array([0, -1, 100]).astype(dtype)
    model = make_model([helper.make_node("Identity", ["w"], ["y"])], {})
    model.graph.initializer.append(helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values))
    check(model, [], [values], 0)


def test_a_tensor_must_fill_its_shape() -> None:
    model = adder()
    model.graph.initializer[0].dims[0] = 2**39
    assert 'tensor "w": it has 12 bytes' in refusal(model, [X])
    model.graph.initializer[0].ClearField("raw_data")
    assert 'tensor "w": it has 0 elements' in refusal(model, [X])


def test_an_input_with_an_initializer_is_a_constant(tmp_path: Path) -> None:
    model = adder()
    model.graph.input.insert(0, declare("w", W))
    assert [value["name"] for value in assay_json("inspect", *stage(tmp_path, model))["inputs"]] == ["x"]
    check(model, [X], [X + W])


def test_outputs_may_be_inputs_constants_or_repeats() -> None:
    model = make_model(adder().graph.node, {"x": X}, {"w": W}, outputs=["x", "w", "y", "y"])
    check(model, [X], [X, W, X + W, X + W])


def test_a_tensor_that_is_only_passed_on_keeps_each_name() -> None:
    nodes = [helper.make_node("Sum", ["x"], ["a"]), helper.make_node("Cast", ["a"], ["b"], to=TensorProto.FLOAT)]
    outputs = run_model(make_model(nodes, {"x": X}), [X], "--output=a", "--output=b", "--output=x")
    np.testing.assert_array_equal(outputs, [X] * 3)


def test_constants_that_become_attributes_are_covered() -> None:
    nodes = [
        helper.make_node("Constant", [], ["six"], value_float=6.0),
        helper.make_node("Identity", ["six"], ["limit"]),
        helper.make_node("Clip", ["x", "", "limit"], ["y"]),
    ]
    report = verify_model(make_model(nodes, {"x": X}), [X])
    assert [step["nodes"] for step in report["steps"]] == [["six", "limit", "y"]]


def test_nodes_in_reverse_order() -> None:
    nodes = [helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(1001)]
    check(make_model(nodes[::-1], {"t0": X}, outputs=["t1001"]), [X], [-X])


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([("absent", "y")], '"absent" is never defined'),
        ([("y", "a"), ("a", "y")], "depends on itself"),
        ([("x", "y"), ("x", "y")], '"y" is defined twice'),
    ],
)
def test_broken_wiring(edges: list[tuple[str, str]], cause: str) -> None:
    assert cause in refusal(make_model([helper.make_node("Neg", [a], [b]) for a, b in edges], {"x": X}), [X])


def test_all_that_is_unsupported_is_listed_at_once(tmp_path: Path) -> None:
    body = make_graph([helper.make_node("Inner", ["row"], ["r"], "inner")], [onnx.ValueInfoProto(name="row")], ["r"])
    nodes = [
        helper.make_node("Mystery", ["x"], ["a"], "mystery"),
        helper.make_node("Gather", ["x", "a"], ["b"], "innocent"),  # its index type can only be guessed
        helper.make_node("Relu", ["b"], ["c"], "decorated", foo=1),
        helper.make_node("Relu", ["x"], ["d"], "foreign", domain="com.example"),
        helper.make_node("Cast", ["x"], ["e"], "text", to=TensorProto.STRING),
        helper.make_node("Scan", ["x"], ["f"], "scan", body=body, num_scan_inputs=1),
        helper.make_node("Reshape", ["x", "shape"], ["g"], "anachronism", allowzero=1),
        helper.make_node("Sqrt", ["shape"], ["h"], "root"),
    ]
    model = make_model(nodes, {"x": X}, {"shape": np.array([3])}, opset=13)
    message = refusal(model, [X])
    for part in (
        "Mystery",
        "Inner",
        "com.example.Relu",
        '"foo"',
        '"allowzero"',
        "string",
        "sqrt does not work on int64",
    ):
        assert part in message
    assert "Gather" not in message
    assert "Gather" not in json.dumps(assay_json("inspect", *stage(tmp_path, model), expect=None)["unsupported"])
