"""The tree is as docs/architecture.md says."""

import os
import re
from pathlib import Path

import pytest

from support import REPOSITORY

PAGE = (REPOSITORY / "docs" / "architecture.md").read_text()
FOLDERS = re.findall(r"^\| `((?:src|include)/\w+/)` \|", PAGE, re.MULTILINE)
EXCERPTS = re.findall(r"^```c\n/\* (src/\S+) \*/\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
FORMATS = ("caffe2", "onnx", "tflite")


def includes_of(path: Path) -> list[str]:
    """The files of the tree that it includes, found as the compiler finds them."""
    names = re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.MULTILINE)
    roots = (path.parent, REPOSITORY / "src", REPOSITORY / "include", REPOSITORY / "src/cli")
    found = (next((root / name for root in roots if (root / name).is_file()), None) for name in names)
    return [os.path.relpath(file, REPOSITORY) for file in found if file]


@pytest.fixture(scope="module")
def includes() -> list[tuple[str, str]]:
    return [
        (str(path.relative_to(REPOSITORY)), included)
        for folder in FOLDERS
        for path in (REPOSITORY / folder).rglob("*")
        if path.suffix in (".c", ".h", ".inc", ".cl")
        for included in includes_of(path)
    ]


def height(file: str) -> int:
    return FOLDERS.index("/".join(file.split("/")[:2]) + "/")


def part_of(folder: str, file: str) -> str | None:
    """The folder directly below `folder` that holds the file."""
    match = re.match(rf"{folder}/(\w+)/", file)
    return match[1] if match else None


def test_the_table_names_every_folder() -> None:
    folders = {f"src/{path.name}/" for path in (REPOSITORY / "src").iterdir() if path.is_dir()}
    assert set(FOLDERS) == folders | {"include/assay/"}


def test_a_folder_includes_only_those_above_it(includes: list[tuple[str, str]]) -> None:
    assert ("src/ops/ops.h", "src/graph/op.h") in includes
    assert [(file, included) for file, included in includes if height(included) > height(file)] == []


def test_the_program_and_other_runtimes_apis_see_the_public_api_alone(includes: list[tuple[str, str]]) -> None:
    private = {
        (part_of("src", file), included)
        for file, included in includes
        if part_of("src", file) in ("cli", "compat") and part_of("src", included) not in (None, part_of("src", file))
    }
    on_libc_alone = {f"src/base/{path.name}" for path in (REPOSITORY / "src/base").glob("*.h") if not includes_of(path)}
    assert private - {("cli", header) for header in on_libc_alone} == set()


def test_no_format_or_back_end_includes_anothers_insides(includes: list[tuple[str, str]]) -> None:
    formats = {(part_of("src/formats", file), part_of("src/formats", included)) for file, included in includes}
    assert {(a, b) for a, b in formats if a != b and a in FORMATS and b in FORMATS} == set()
    foreign = {
        (own, included)
        for file, included in includes
        if (own := part_of("src/backends", file)) and included.startswith("src/backends/")
        if part_of("src/backends", included) not in (own, "common")
    }
    assert foreign == {("gpu", "src/backends/cpu/backend.h")}


def test_the_excerpts_stand_in_their_files() -> None:
    assert len(EXCERPTS) == PAGE.count("```c") > 0
    for file, excerpt in EXCERPTS:
        for piece in excerpt.split("...\n"):
            assert piece in (REPOSITORY / file).read_text(), file
