"""Tensor files written by NumPy and by the onnx package, and the ways in which they go wrong."""

import gzip
import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from cli_models import assert_identical, difference_model, echo_model, output_of
from support import refusal
from training_data import IDX_DTYPES, idx_bytes

DTYPES = ["float16", "float32", "float64", "bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]
BLOCK = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7
A, B = np.float32([5, 7]), np.float32([1, 4])


def encode(writer: Callable[..., None], *arrays: Any, **keywords: Any) -> bytes:
    stream = io.BytesIO()
    writer(stream, *arrays, **keywords)
    return stream.getvalue()


def write(path: Path, content: bytes) -> Path:
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("byte_order", "<>")
def test_every_type_in_either_byte_order(tmp_path: Path, dtype: str, byte_order: str) -> None:
    array = (BLOCK * 30).astype(dtype)
    np.save(tmp_path / "x.npy", array.astype(array.dtype.newbyteorder(byte_order)))
    assert_identical(output_of(echo_model(array.shape, dtype), "-i", tmp_path / "x.npy"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
def test_versions_and_orders_under_any_name(tmp_path: Path, version: tuple[int, int], order: Any) -> None:
    path = write(tmp_path / "x.bin", encode(np.lib.format.write_array, BLOCK.copy(order), version))
    assert_identical(output_of(echo_model(BLOCK.shape), "-i", path), BLOCK)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (1,) * 12])
def test_unusual_shapes(tmp_path: Path, shape: tuple[int, ...]) -> None:
    array = np.full(shape, 2.5, np.float32)
    np.save(tmp_path / "x.npy", array)
    assert_identical(output_of(echo_model(None), "-i", tmp_path / "x.npy"), array)


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_an_archive_feeds_inputs_by_name(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, writer: Callable[..., None], zip64: bool
) -> None:
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)  # as if the arrays took gigabytes
    content = encode(writer, b=B, spare=BLOCK, a=A)
    assert (b"PK\6\6" in content) == zip64
    assert_identical(output_of(difference_model(), "-i", write(tmp_path / "x.npz", content)), A - B)


def test_an_archive_without_names_feeds_inputs_in_order(tmp_path: Path) -> None:
    np.savez(tmp_path / "x.npz", A, B)
    assert_identical(output_of(difference_model(), "-i", tmp_path / "x.npz"), A - B)


def test_an_archive_of_one_array_needs_no_name(tmp_path: Path) -> None:
    np.savez(tmp_path / "x.npz", anything=BLOCK)
    assert_identical(output_of(echo_model(BLOCK.shape), "-i", tmp_path / "x.npz"), BLOCK)


@pytest.mark.parametrize("name", ["x.pb", "x"])
def test_tensor_protos(tmp_path: Path, name: str) -> None:
    for proto in numpy_helper.from_array(BLOCK), helper.make_tensor("x", TensorProto.FLOAT, BLOCK.shape, BLOCK.ravel()):
        path = write(tmp_path / name, proto.SerializeToString())
        assert_identical(output_of(echo_model(["n", 3, 4]), "-i", path), BLOCK)


@pytest.mark.parametrize(
    ("declared", "flags"), [([2, 3, 4], []), ([2, "n", 4], []), (["a", "b", 4], ["--shape", "2x3x4"])]
)
def test_raw_bytes(tmp_path: Path, declared: list[Any], flags: list[str]) -> None:
    path = write(tmp_path / "x.raw", BLOCK.tobytes())
    assert_identical(output_of(echo_model(declared), "-i", path, *flags), BLOCK)


def test_raw_bytes_settle_one_dimension_only(tmp_path: Path) -> None:
    path = write(tmp_path / "x.raw", BLOCK.tobytes())
    assert "more than one open dimension" in refusal(echo_model(["a", "b", 4]), (), "-i", path)


NPY, NPZ = encode(np.save, BLOCK), encode(np.savez, x=BLOCK)
BAD_FILES = {
    "empty.npy": (b"", "empty"),
    "lfs.npy": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 224\n", "Git LFS pointer"),
    "page.npy": (b"\n<!DOCTYPE html><html>Not found</html>", "HTML page"),
    "page.raw": (b"<html>".ljust(BLOCK.nbytes), "HTML page"),
    "words.npy": (b"x" * BLOCK.nbytes, "misnamed"),
    "cut-data.npy": (NPY[:-1], "truncated"),
    "cut-header.npy": (NPY[:30], "truncated"),
    "cut-signature.npy": (NPY[:3], "truncated"),
    "surplus.npy": (NPY + b"1234", "too long"),
    "key.npy": (NPY.replace(b"shape", b"shope"), "header is damaged"),
    "vast.npy": (NPY.replace(b"(2, 3, 4), }" + b" " * 14, b"(9999999, 99999999999), }".ljust(26)), "2^40"),
    "strings.npy": (encode(np.save, np.array(["a"])), "'<U1'"),
    "imaginary.npy": (encode(np.save, np.complex64([1])), "'<c8'"),
    "objects.npy": (encode(np.save, np.array([{}])), "pickled"),
    "fields.npy": (encode(np.save, np.zeros(1, "f4,i4")), "records"),
    "cut.npz": (NPZ[:-30], "truncated"),
    "flipped.npz": (NPZ.replace(BLOCK.tobytes(), BLOCK[::-1].tobytes()), "checksum"),
    "others.npz": (encode(np.savez, p=A, q=B), '"p", "q"'),
    "cut.pb": (numpy_helper.from_array(BLOCK).SerializeToString()[:-5], "truncated"),
    "short.raw": (BLOCK.tobytes()[:-4], "has 92, but float32 2x3x4 takes 96"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(tmp_path: Path, name: str) -> None:
    content, cause = BAD_FILES[name]
    path = write(tmp_path / name, content)
    message = refusal(echo_model(BLOCK.shape), (), "-i", path)
    assert str(path) in message
    assert cause in message.replace(str(path), "")


def test_a_missing_file_and_a_folder(tmp_path: Path) -> None:
    assert "No such file" in refusal(echo_model([1]), (), "-i", tmp_path / "absent.npy")
    assert "is a folder" in refusal(echo_model([1]), (), "-i", tmp_path)


@pytest.mark.parametrize("dtype", IDX_DTYPES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda idx: gzip.compress(idx[:9]) + gzip.compress(idx[9:])])
def test_idx(tmp_path: Path, dtype: str, pack: Callable[[bytes], bytes]) -> None:
    array = (BLOCK * 30 - (0 if dtype == "uint8" else 40)).astype(dtype)
    path = write(tmp_path / "x", pack(idx_bytes(array)))
    assert_identical(output_of(echo_model(array.shape, dtype), "-i", path), array)


def test_raw_bytes_may_start_like_idx(tmp_path: Path) -> None:
    array = np.uint8([0, 0, 8, 1, 5, 3, 2, 7, 4])
    assert_identical(output_of(echo_model(array.shape, "uint8"), "-i", write(tmp_path / "x", array.tobytes())), array)


IDX = idx_bytes(BLOCK)
HUGE_IDX = IDX[:4] + b"\0\0\x10\0" * 3 + IDX[16:]
BAD_IDX = {
    "truncated within its IDX header": IDX[:11],
    "truncated: its IDX header promises float32 2x3x4": IDX[:-1],
    "too long: its IDX header": IDX + b"\0",
    "truncated: its IDX header promises float32 4096x4096x4096": HUGE_IDX,
    "more than 2^40 elements": IDX[:4] + b"\xff" * 12 + IDX[16:],
}


@pytest.mark.parametrize("words", BAD_IDX)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx_header_that_lies(tmp_path: Path, words: str, pack: Callable[[bytes], bytes]) -> None:
    assert words in refusal(echo_model(BLOCK.shape), [], "-i", write(tmp_path / "x", pack(BAD_IDX[words])))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (gzip.compress(IDX, mtime=0)[:-3], "the gzip file is truncated"),
        (gzip.compress(IDX, mtime=0)[:-8] + bytes(8), "the gzip file is damaged"),
        (gzip.compress(b"some text", mtime=0), "holds no IDX array"),
    ],
    ids=["truncated", "checksum", "text"],
)
def test_bad_gzip_file(tmp_path: Path, content: bytes, words: str) -> None:
    assert words in refusal(echo_model(BLOCK.shape), [], "-i", write(tmp_path / "x.gz", content))
