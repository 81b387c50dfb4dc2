"""Pictures as inputs, against Pillow and against formulas written out in NumPy."""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image, ImageOps

from cli_models import Shape, assert_identical, echo_model, output_of
from support import Argument, refusal

EXIF_ORIENTATION = 0x112


def noise(*shape: int, dtype: Any = np.uint8) -> np.ndarray:
    return np.random.default_rng(1).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


PIXELS = noise(11, 13, 3)


@pytest.fixture
def picture(tmp_path: Path) -> Path:
    Image.fromarray(PIXELS).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def read(path: Path, shape: Shape, *flags: Argument, dtype: Any = np.float32) -> np.ndarray:
    return output_of(echo_model(shape, dtype), "-i", path, *flags)


def read_pixels(path: Path, *flags: Argument, shape: Shape = ("h", "w", 3)) -> np.ndarray:
    return read(path, shape, "--layout", "nhwc", *flags, dtype=np.uint8)


def pillow_pixels(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGBA").convert("RGB"))


def write_interlaced_png(path: Path, pixels: np.ndarray) -> None:
    """Pillow writes neither interlaced files nor 16-bit colour."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    stored = pixels.astype(pixels.dtype.newbyteorder(">"))
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = b"".join(b"\0" + row.tobytes() for y, x, down, across in passes for row in stored[y::down, x::across])
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8 * pixels.itemsize, 2, 0, 0, 1)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize(
    ("file_format", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "RGB", "RGBA", "P")),
        ("PNG", "P", {"transparency": 3}),
        ("PNG", "P", {"bits": 4}),
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        ("PPM", "RGB", {}),
        ("PPM", "L", {}),
    ],
)
def test_decoding_goes_by_content(tmp_path: Path, file_format: str, mode: str, options: dict[str, Any]) -> None:
    source = Image.fromarray(noise(21, 37, 4), "CMYK" if mode == "CMYK" else "RGBA")
    (source.convert("RGB").quantize(16) if mode == "P" else source.convert(mode)).save(
        tmp_path / "picture", file_format, **options
    )
    assert_identical(read_pixels(tmp_path / "picture"), pillow_pixels(tmp_path / "picture"))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_interlaced_png(tmp_path: Path, dtype: Any) -> None:
    pixels = noise(11, 13, 3, dtype=dtype)
    write_interlaced_png(tmp_path / "x.png", pixels)
    assert_identical(read(tmp_path / "x.png", pixels.shape, dtype=dtype), pixels)


@pytest.mark.parametrize("name", ["x.png", "x.pgm"])
def test_sixteen_bits_keep_their_precision(tmp_path: Path, name: str) -> None:
    pixels = noise(5, 6, dtype=np.uint16)
    Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name, [1, 1, 5, 6])[0, 0], pixels / 65535, atol=2e-7, rtol=0)


def test_pgm_with_comments_and_few_levels(tmp_path: Path) -> None:
    (tmp_path / "x.pgm").write_bytes(b"P5 # made by a test\n3 #wide\r\n1\n15\n" + bytes([10, 0, 15]))
    assert read_pixels(tmp_path / "x.pgm", shape=[1, 3, 1]).ravel().tolist() == [170, 0, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "byte_order"), [("x.jpg", "<"), ("x.png", ">")])
def test_exif_orientation(tmp_path: Path, orientation: int, name: str, byte_order: str) -> None:
    exif = Image.Exif()
    exif.endian = byte_order
    exif[EXIF_ORIENTATION] = orientation
    Image.fromarray(PIXELS).save(tmp_path / name, exif=exif)
    assert_identical(read_pixels(tmp_path / name), np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / name))))


@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("size", "target", "flags", "scaled", "corner"),
    [  # each pair is (width, height); the last two are torchvision's, worked out from its rule
        ((100, 75), (32, 32), [], (42, 32), (5, 0)),
        ((75, 103), (32, 32), [], (32, 43), (0, 6)),
        ((10, 7), (32, 32), [], (45, 32), (6, 0)),
        ((90, 90), (40, 20), [], (40, 40), (0, 10)),
        ((32, 32), (32, 32), [], (32, 32), (0, 0)),
        ((32, 32), (32, 32), ["--resize", 36], (36, 36), (2, 2)),
        ((500, 375), (224, 224), ["--resize", 256], (341, 256), (58, 16)),
        ((100, 25), (32, 48), ["--stretch"], (32, 48), (0, 0)),
    ],
)
def test_resizing_matches_pillow(
    tmp_path: Path, kind: str, size: Any, target: Any, flags: list[Argument], scaled: Any, corner: Any
) -> None:
    source = Image.fromarray(noise(size[1], size[0], 3))
    source.save(tmp_path / "x.ppm")
    resized = source.resize(scaled, Image.Resampling[kind.upper()])
    expected = np.asarray(resized.crop((*corner, corner[0] + target[0], corner[1] + target[1])))
    assert_identical(read_pixels(tmp_path / "x.ppm", "--filter", kind, *flags, shape=expected.shape), expected)


def test_one_open_side_keeps_the_proportions(picture: Path) -> None:
    expected = np.asarray(Image.open(picture).resize((26, 22), Image.Resampling.BILINEAR))
    assert_identical(read_pixels(picture, shape=[22, "w", 3]), expected)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([1, 11, 13, 3], PIXELS[None]),
        ([3, 11, 13], PIXELS.transpose(2, 0, 1)),
        (["n", "c", "h", "w"], PIXELS.transpose(2, 0, 1)[None]),
        (["n", "h", "w", 3], PIXELS[None]),
        (None, PIXELS.transpose(2, 0, 1)[None]),
        ([2, 11, 13, 3], np.stack([PIXELS, PIXELS])),
        ([1, 11, 13, 4], np.asarray(Image.fromarray(PIXELS).convert("RGBA"))[None]),
        ([1, 1, 11, 13], np.asarray(Image.fromarray(PIXELS).convert("L"))[None, None]),
        (["n", 143], np.asarray(Image.fromarray(PIXELS).convert("L")).reshape(1, -1)),
    ],
)
def test_the_shape_decides_layout_and_channels(picture: Path, shape: Shape, expected: np.ndarray) -> None:
    assert_identical(read(picture, shape, dtype=np.uint8), expected)


IMAGENET = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], PIXELS / 255),
        (["--range", "-1,1"], PIXELS / 127.5 - 1),
        (["--range=0,255", "--channel-order", "bgr", "--mean", "104,117,123"], PIXELS[..., ::-1] - [104.0, 117, 123]),
        (["--mean", "0.5", "--std", "0.25"], (PIXELS / 255 - 0.5) * 4),
        (["--imagenet"], IMAGENET),
        (["--imagenet", "--channel-order", "bgr"], IMAGENET[..., ::-1]),
    ],
)
def test_normalisation(picture: Path, flags: list[str], expected: np.ndarray) -> None:
    np.testing.assert_allclose(read(picture, PIXELS.shape, *flags), expected, atol=1e-6, rtol=0)


def test_integers_are_centred_and_saturate(picture: Path) -> None:
    assert_identical(read(picture, PIXELS.shape, dtype=np.int8), (PIXELS.astype(int) - 128).astype(np.int8))
    assert_identical(read_pixels(picture, "--range", "0,510"), np.minimum(PIXELS * 2.0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("mode", "low", "high"), [("0to1", 0, 1), ("neg1to1", -1, 1), ("0to255", 0, 255), ("neg128to127", -128, 127)]
)
def test_glows_recipe_to_the_bit(picture: Path, mode: str, low: int, high: int) -> None:
    mean, deviation = np.float32([123.675, 116.28, 103.53]), np.float32([0.229, 0.224, 0.225])
    scale = np.float32(high - low) / np.float32(255)
    expected = (PIXELS[..., ::-1].astype(np.float32) - mean) / deviation * scale + np.float32(low)
    flags = ["--channel-order", "bgr", "--pixel-mean", "123.675,116.28,103.53", "--pixel-std", "0.229,0.224,0.225"]
    assert_identical(read(picture, [1, 3, 11, 13], "--range", mode, *flags), expected.transpose(2, 0, 1)[None])


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "PPM"])
@pytest.mark.parametrize("kept", [9, 700, -3])
def test_a_truncated_picture(tmp_path: Path, file_format: str, kept: int) -> None:
    path = tmp_path / "x"
    Image.fromarray(noise(40, 40, 3)).save(path, file_format)
    path.write_bytes(path.read_bytes()[:kept])
    message = refusal(echo_model([1, 3, 8, 8]), (), "-i", path)
    assert "truncated" in message.replace(str(path), "")
    assert message.count("\n") == 1, "the decoder must print nothing of its own"


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
def test_a_damaged_picture(tmp_path: Path, file_format: str) -> None:
    path = tmp_path / "x"
    Image.fromarray(noise(40, 40, 3)).save(path, file_format)
    path.write_bytes(path.read_bytes()[:800] + b"\xff\xd9" + path.read_bytes()[802:])
    assert f"{file_format} picture" in refusal(echo_model([1, 3, 8, 8]), (), "-i", path)


def test_other_formats_and_absurd_sizes(tmp_path: Path) -> None:
    Image.fromarray(PIXELS).save(tmp_path / "x.gif")
    assert "GIF picture" in refusal(echo_model([1, 3, 8, 8]), (), "-i", tmp_path / "x.gif")
    (tmp_path / "x.ppm").write_bytes(b"P6 99999 99999 255\n")
    assert "2^28 pixels" in refusal(echo_model([1, 3, 8, 8]), (), "-i", tmp_path / "x.ppm")


@pytest.mark.parametrize(
    ("shape", "flags", "cause"),
    [
        ([1, 5, 8, 8], [], "1, 3 or 4 channels"),
        ([1, 3, 8, 8], ["--layout", "nhwc"], "in that layout"),
        ([7], [], "does not suit"),
        ([1, 100], [], "does not flatten"),
        ([1, 3, 8, 8], ["--resize", "6"], "too small"),
        ([1, 3, 8, 8], ["--resize", "9", "--stretch"], "both"),
        ([1, 1, 8, 8], ["--imagenet"], "3 values, but the input has 1 channel"),
        ([1, 3, 8, 8], ["--std", "1,0,1"], "cannot be 0"),
        ([1, 3, 8, 8], ["--imagenet", "--mean", "0"], "--imagenet sets the mean"),
    ],
)
def test_what_cannot_be_fitted(picture: Path, shape: Shape, flags: list[str], cause: str) -> None:
    assert cause in refusal(echo_model(shape), (), "-i", picture, *flags)
