"""Building generated code with the strictest warnings, and holding it to the runtime's bits."""

import ctypes
import hashlib
import re
import shutil
import subprocess
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import assay
from support import give_up

Feeds = Mapping[str, np.ndarray]

COMPILERS = ("gcc", "clang")
FLAGS = ("-Wall", "-Wextra", "-Werror", "-fPIC", "-fno-stack-protector", "-pipe")
GUARD_BYTES, JUNK = 256, 0xA5
BAD_INPUT = 4


def run_tool(*words: str | Path, folder: Path | None = None) -> str:
    if not shutil.which(words[0]):
        give_up(f"{words[0]} is not installed")
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), f"{words}\n{result.stderr[:3000]}"
    return result.stdout


@dataclass(frozen=True)
class Generated:
    folder: Path
    arena_bytes: int
    name: str = "model"

    def text(self, suffix: str = ".c") -> str:
        """Empty for a file that the model does not need."""
        file = self.folder / f"{self.name}{suffix}"
        return file.read_text() if file.exists() else ""

    @property
    def kernels(self) -> set[str]:
        return set(re.findall(rf"^kernel_fn {self.name}__(\w+);", self.text(), re.MULTILINE))

    @property
    def carried_files(self) -> set[str]:
        texts = map(self.text, ("_steps.h", "_kernels.c", "_integer_kernels.c", "_reference.c"))
        return set(re.findall(r"^/\* =+ (\S+) =+ \*/$", "".join(texts), re.MULTILINE))


def generate(model: Path | bytes, feeds: Feeds, folder: Path, name: str = "model", threads: int = 1) -> Generated:
    shapes = {input_name: array.shape for input_name, array in feeds.items()}
    compilation = assay.compile(model, folder, name=name, threads=threads, shapes=shapes)
    return Generated(folder, compilation.arena_bytes, name)


class Workshop:
    """Many models have some files alike, and each is put through a compiler once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.checked, self.locks = folder, set(), defaultdict(threading.Lock)

    def _key(self, code: Generated, source: Path, words: Sequence[str]) -> str:
        parts = [source]
        if source.stem == code.name:
            parts += sorted(code.folder.glob("*.h"))
        if source.stem.endswith("_weights"):
            parts += code.folder.glob("*.bin")
        return hashlib.sha256(b"".join([" ".join(words).encode(), *map(Path.read_bytes, parts)])).hexdigest()

    def check_syntax(self, code: Generated, *words: str) -> None:
        keys = {self._key(code, source, words): source for source in code.folder.glob("*.c")}
        if sources := [source for key, source in keys.items() if key not in self.checked]:
            run_tool(*words, *FLAGS, "-fsyntax-only", *sources)
        self.checked |= set(keys)

    def objects(self, code: Generated, *words: str) -> list[Path]:
        objects = {source: self.folder / f"{self._key(code, source, words)}.o" for source in code.folder.glob("*.c")}
        for source, file in objects.items():
            with self.locks[file]:
                if not file.exists():
                    run_tool(*words, *FLAGS, "-c", source, "-o", file, folder=code.folder)
        return list(objects.values())

    def load(self, code: Generated, *words: str) -> ctypes.CDLL:
        library = code.folder / "built.so"
        run_tool(*words, "-shared", "-Wl,-z,defs", *self.objects(code, *words), "-o", library, "-lm", "-pthread")
        return ctypes.CDLL(str(library))


class Guarded:
    """Memory that is full of junk, between two margins that nothing may touch."""

    def __init__(self, size: int, misalignment: int = 0) -> None:
        self.start, self.size = GUARD_BYTES + misalignment, size
        self.memory = np.full(self.start + size + GUARD_BYTES, JUNK, np.uint8)
        self.address = ctypes.c_void_p(self.memory.ctypes.data + self.start)

    def content(self) -> bytes:
        assert (self.memory[: self.start] == JUNK).all()
        assert (self.memory[self.start + self.size :] == JUNK).all()
        return self.memory[self.start : self.start + self.size].tobytes()


def declared_shape(code: Generated, output: int) -> tuple[int, ...]:
    found = re.search(rf"OUTPUT_{output}_RANK (\d+)\n.*_SHAPE {{(.*)}}", code.text(".h"))
    assert found
    return tuple(map(int, found[2].split(",")))[: int(found[1])]


def assert_same_run(session: assay.Session, code: Generated, run: Any, arena: Guarded, feeds: Feeds) -> None:
    inputs = [np.ascontiguousarray(feeds[value.name]) for value in session.get_inputs()]
    try:
        expected, status = session.run(None, feeds), 0
    except assay.BadInputError:
        expected, status = [], BAD_INPUT
    outputs = [Guarded(int(size)) for size in re.findall(r"OUTPUT_\d+_BYTES (\d+)", code.text(".h"))]
    addresses = [*(ctypes.c_void_p(array.ctypes.data) for array in inputs), *(output.address for output in outputs)]
    assert run(*addresses, arena.address) == status
    arena.content()
    for index, array in enumerate(expected):
        assert declared_shape(code, index) == array.shape
        assert outputs[index].content() == array.tobytes(), f"output {index} differs"


def assert_same_bits(model: Path | bytes, runs: Sequence[Feeds], code: Generated, library: ctypes.CDLL) -> None:
    """The runs share an arena. A model with state has each three times, and all again after a reset."""
    arena = Guarded(code.arena_bytes, misalignment=1)
    with assay.Session(model, threads=1) as session:
        assert hasattr(library, f"{code.name}_reset") == session.stateful
        for _ in range(2 if session.stateful else 1):
            for feeds in list(runs) * (3 if session.stateful else 1):
                assert_same_run(session, code, library[f"{code.name}_run"], arena, feeds)
            if session.stateful:
                session.reset()
                library[f"{code.name}_reset"](arena.address)
