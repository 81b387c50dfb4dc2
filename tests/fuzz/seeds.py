"""usage: seeds.py FOLDER. Writes FOLDER/TARGET/NAME for the formats that Assay reads but does not write."""

import gzip
import io
import json
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import caffe2_wire as wire
from caffe2_cases import FAMILIES, Case

INIT_NET = 15
CAFFE2_CASES = [
    case for family in FAMILIES.values() for case in family if all(x.dtype.name in wire.FILLS for x in case.inputs)
]


def caffe2_operators(case: Case, fed: int, spell: Callable) -> tuple[list, list]:
    """The predict net's and the init net's. Floats are drawn by the net, so that a mutation can change their shape."""
    names, outputs = [f"x{i}" for i in range(len(case.inputs))], [f"y{i}" for i in range(case.output_count)]
    fills = [
        spell("UniformFill", [], [name], shape=x.shape, min=0.5, max=1.5)
        if x.dtype.kind == "f" and x.size > 8
        else spell(wire.FILLS[x.dtype.name], [], [name], shape=x.shape, values=x)
        for name, x in zip(names[fed:], case.inputs[fed:], strict=True)
    ]
    return [spell(case.kind, names, outputs, **case.arguments)], fills


def caffe2() -> Iterator[bytes]:
    for index, case in enumerate(CAFFE2_CASES):
        predict, init = caffe2_operators(case, index % 2, wire.operator)
        yield wire.net(predict, ["x0"]) + wire.field(INIT_NET, wire.net(init))


def text_argument(name: str, value: object) -> str:
    if isinstance(value, int | float | str):
        values = [f"{type(value).__name__[0]}: {json.dumps(value)}"]
    else:
        values = [f"{type(item).__name__}s: {item}" for item in np.ravel(value).tolist()]
    return f'arg {{ name: "{name}" {" ".join(values)} }}'


def text_operator(kind: str, inputs: list[str], outputs: list[str], **arguments: object) -> str:
    lines = [f'input: "{name}"' for name in inputs] + [f"output: '{name}'" for name in outputs]
    return "\n".join(["op {", *lines, f'type: "{kind}"', *map(text_argument, arguments, arguments.values()), "}\n"])


def caffe2_text() -> Iterator[bytes]:
    for index, case in enumerate(CAFFE2_CASES):
        predict, init = caffe2_operators(case, index % 2, text_operator)
        yield "".join([*predict, 'external_input: ["x0"] # a comment\n\f', 'name: "\\x41\\101\\n"\n', *init]).encode()


def nnpackage() -> Iterator[bytes]:
    for extra in ({}, {"model-connect": [{"from": "0:0:0", "to": ["1:0:0"]}]}):
        yield json.dumps({"major-version": "1", "models": ["model"], **extra}, indent=1).encode()


def saved(write: Callable, *arguments: object, **options: object) -> bytes:
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def npy() -> Iterator[bytes]:
    for version in (1, 2, 3):
        for dtype in (">f8", "<i2", "V2", [("a", "u1")]):
            yield saved(np.lib.format.write_array, np.zeros((2, 3, 2), dtype, "F"), (version, 0))


def npz() -> Iterator[bytes]:
    for write in (np.savez, np.savez_compressed):
        yield saved(write, a=np.arange(3))
        yield (archive := saved(write, a=np.ones((2, 2), ">f4"), b=np.eye(2, dtype=bool)))
        count, size, start = struct.unpack("<HII", archive[-12:-2])
        zip64_end = struct.pack("<4sQ12x4Q", b"PK\6\6", 44, count, count, size, start)
        yield archive[:-22] + zip64_end + struct.pack("<4sIQI", b"PK\6\7", 0, len(archive) - 22, 1) + archive[-22:]


def idx() -> Iterator[bytes]:
    for code, dtype in {0x08: "u1", 0x0B: ">i2", 0x0D: ">f4", 0x0E: ">f8"}.items():
        file = struct.pack(">HBB3I", 0, code, 3, 2, 3, 4) + np.arange(24, dtype=dtype).tobytes()
        yield from (file, gzip.compress(file, 0), gzip.compress(file[:20]) + gzip.compress(file[20:]))


def ppm() -> Iterator[bytes]:
    for kind, channels in (("P5", 1), ("P6", 3)):
        for white in (255, 1000):
            yield f"{kind}\n# a comment\n5 4\n{white}\n".encode() + bytes(range(40 * channels))


def picture() -> Iterator[bytes]:
    colours = Image.fromarray(np.arange(90, dtype=np.uint8).reshape(5, 6, 3))
    for kind, modes in {"PNG": ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"), "JPEG": ("L", "RGB", "CMYK")}.items():
        for index, mode in enumerate(modes):
            exif = Image.Exif()
            exif[0x112], exif.endian = 8 - index, "<>"[index % 2]
            source = colours.convert("L") if mode == "I;16" else colours
            yield saved(source.convert(mode).save, kind, exif=exif, progressive=index == 1)


def main() -> None:
    for target in (caffe2, caffe2_text, nnpackage, npy, npz, idx, ppm, picture):
        folder = Path(sys.argv[1]) / target.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(target()):
            (folder / f"script-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
