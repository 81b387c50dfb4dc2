"""The manual's commands and snippets run, page by page and in their order, on an installed Assay and stand-in files.

A new block is run too. If it cannot be, give the reason in manual_blocks.py; if it names a new file, add that to
manual_files.py.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from manual_blocks import NOT_CODE, NOT_RUN, PAGES, Block, blocks_of, edited
from manual_files import MODELS_OF_PAGES, write_stand_ins
from support import PROGRAM, REPOSITORY, assay, require_tools

# What a snippet takes for granted.
PYTHON_PRELUDE = """
import numpy as np, onnx, assay
images = test_images = np.load("x.npy").repeat(5, axis=0)
labels = test_labels = np.load("y.npy").repeat(5)
image, ids, mask = images[:1], np.array([[1, 2]]), np.array([[1, 1]])
"""
C_PRELUDE = """
#include <assay/assay.h>
#include <stdio.h>
static assay_error error;
static assay_model *model;
static assay_session *session;
static float pixels[3 * 224 * 224];
static void use(const void *data) {}
"""
# A C snippet's includes and functions go before `main`, and its statements into it. These follow a snippet that has
# the key in it, to try what it only declares.
OPEN = 'assay_model_open("model.onnx", NULL, &model, &error)'
C_ENDINGS = {
    "assay_session_options options": f"{OPEN} || assay_session_create(model, &options, &session, &error)",
    "assay_model_options options": 'assay_model_open("model.onnx", &options, &model, &error)',
    "fine_tune(": f"""{OPEN} || fine_tune(model, &(assay_tensor){{ASSAY_FLOAT32, {{4, {{1, 3, 224, 224}}}}, pixels}},
        &(assay_tensor){{ASSAY_INT64, {{1, {{1}}}}, &(int64_t){{3}}}}, &error)""",
    "digits_run(": "status",
}
TOOLS = {
    "--target cortex-m": ("cortex", "arm-none-eabi-gcc"),
    "examples/cortex-m": ("cortex", "qemu-system-arm"),
    "--target aarch64": ("aarch64", "aarch64-linux-gnu-gcc"),
    "mpirun": ("mpi", "mpirun"),
    'cc="clang"': ("clang", "clang"),
}


def needs_device(code: str) -> bool:
    return "opencl" in code


def c_program(snippet: str) -> str:
    outer = re.compile(r"^#[^\n]*$|^(?:static )?\w+ \*?\w+\([^;{]*\) \{$.*?^\}$", re.MULTILINE | re.DOTALL)
    ending = next((ending for key, ending in C_ENDINGS.items() if key in snippet), "0")
    body = f'{outer.sub("", snippet)}\nreturn ({ending}) && fprintf(stderr, "%s\\n", error.message);'
    prelude = "#include <stdio.h>\nstatic struct { char message[1]; } error;" if '#include "' in snippet else C_PRELUDE
    return "\n".join([prelude, *outer.findall(snippet), "int main(void) {", body, "}\n"])


class Reader:
    """Follows a page in a folder of its own."""

    def __init__(self, folder: Path, prefix: Path) -> None:
        libraries = next(prefix.rglob("libassay.so")).parent
        self.folder = folder
        self.environment = {
            **{name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS")},
            "PATH": f"{prefix}/bin:{folder}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
            "CMAKE_PREFIX_PATH": str(prefix),
            "LD_LIBRARY_PATH": str(libraries),
            "PYTHONPATH": str(REPOSITORY / "python"),
        }
        self.c_flags = f"-I{prefix}/include -L{libraries} -lassay"

    def run(self, command: str, expect: int = 0) -> str:
        for sign, (group, tool) in TOOLS.items():
            if sign in command:
                require_tools(group, tool)
        words = ["bash", "-o", "pipefail", "-c", command]
        result = subprocess.run(
            words,
            cwd=self.folder,
            env=self.environment,
            input="",
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == expect, f"{command}\n{result.stdout[-2000:]}{result.stderr}"
        return result.stderr

    def follow_c(self, block: Block) -> None:
        (self.folder / "main.c").write_text(c_program(edited(block.text)))
        libraries = [f"lib{name}.a -lm" for name in re.findall(r'#include "(\w+)\.h"', block.text)] or [self.c_flags]
        self.run(f"cc -std=c11 -Wall -Wno-unused -Werror main.c {' '.join(libraries)} -o snippet")
        assert self.run("./snippet") == ""

    def follow_python(self, block: Block) -> None:
        self.run(shlex.join([sys.executable, "-c", PYTHON_PRELUDE + edited(block.text)]))

    def follow_cmake(self, block: Block) -> None:
        (self.folder / "CMakeLists.txt").write_text(block.text)
        self.run("cmake -B app && cmake --build app")


def steps_of(page: str) -> list[tuple[str, Block]]:
    """Each command that is to be run, or the whole text of a snippet, with its block."""
    return [
        (code, block)
        for block in blocks_of(page)
        if block.is_code
        for code in (block.commands() if block.is_shell else [block.text])
        if not (block.is_shell and any(re.match(pattern, code) for pattern in NOT_RUN))
    ]


CASES = [
    pytest.param(
        page,
        on_device,
        id=page + " on a device" * on_device,
        marks=pytest.mark.opencl if on_device else pytest.mark.slow,
    )
    for page in PAGES
    for on_device in sorted({needs_device(code) for code, _ in steps_of(page)})
]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("stand-ins")
    write_stand_ins(folder)
    (folder / "build").symlink_to(PROGRAM.parent)
    return folder


@pytest.mark.parametrize(("page", "on_device"), CASES)
def test_a_page_runs(stand_ins: Path, prefix: Path, tmp_path: Path, page: str, on_device: bool) -> None:
    reader = Reader(shutil.copytree(stand_ins, tmp_path / "page", symlinks=True), prefix)
    if page in MODELS_OF_PAGES:
        onnx.save(MODELS_OF_PAGES[page], reader.folder / "model.onnx")
    followers = {"c": reader.follow_c, "python": reader.follow_python, "cmake": reader.follow_cmake}
    for code, block in steps_of(page):
        if needs_device(code) != on_device:
            continue
        if block.is_shell:
            reader.run(edited(code), expect=1 if "\nFAIL" in block.text else 0)
        else:
            followers[block.language](block)


def test_every_excuse_is_needed() -> None:
    blocks = [block for page in PAGES for block in blocks_of(page)]
    commands = [command for block in blocks if block.is_shell for command in block.commands()]
    assert [start for start in NOT_CODE if not any(block.text.lstrip().startswith(start) for block in blocks)] == []
    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, command) for command in commands)] == []


def test_the_manual_has_every_flag_and_no_other_function() -> None:
    manual = "".join((REPOSITORY / page).read_text() for page in PAGES)
    commands = re.findall(r"^  ([a-z-]+)  ", assay("help").stdout, re.MULTILINE)
    flags = {flag for command in commands for flag in re.findall(r"--[\w-]+", assay("help", command).stdout)}
    assert flags - set(re.findall(r"--[\w-]+", manual)) == set()
    headers = "".join(header.read_text() for header in (REPOSITORY / "include").rglob("*.h"))
    assert {name for name in re.findall(r"`((?:assay|nnfw)_[a-z_]*[a-z])[`(]", manual) if name not in headers} == set()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page: str) -> None:
    source = REPOSITORY / page
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", source.read_text()):
        target = source.parent / path if path else source
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path
