"""What `cmake --install` leaves, used from outside the checkout after the prefix has been moved."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import abi
from compile_support import run_tool
from support import PROGRAM, REPOSITORY, assay, require_tools

pytestmark = pytest.mark.slow

DIGITS = REPOSITORY / "examples" / "digits"
USER = REPOSITORY / "tests" / "programs" / "library_user.c"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user C CXX)
find_package(assay 0.1 REQUIRED)
foreach(language c cpp)
  foreach(library assay static)
    add_executable(${language}_${library} user.${language})
    target_link_libraries(${language}_${library} PRIVATE assay::${library})
  endforeach()
endforeach()
"""


def folder_of_libraries(prefix: Path) -> Path:
    return next(prefix.rglob("libassay.a")).parent


def check_user(program: Path, *, is_static: bool) -> None:
    assert run_tool(program, DIGITS / "digits.onnx", DIGITS / "three.png") == "3\n"
    assert ("[libassay.so.0]" not in run_tool("readelf", "--dynamic", program)) == is_static


def test_the_program_finds_its_library_and_runners(prefix: Path) -> None:
    assert str(prefix) in run_tool("ldd", prefix / "bin" / "assay")
    assert "PASS" in run_tool(prefix / "bin" / "assay", "verify", DIGITS / "digits.onnx", "--against", "onnxruntime")


def test_no_text_names_the_checkout_or_the_prefix(prefix: Path) -> None:
    absolute = re.compile(rf"(?<![\w}}.])({re.escape(str(REPOSITORY))}|{re.escape(str(prefix.parent))})\b")
    for file in prefix.rglob("*"):
        if not file.is_file() or file.suffix == ".pyc":  # a runner that has run leaves bytecode
            continue
        if not (content := file.read_bytes()).startswith((b"\x7fELF", b"!<arch>")):
            assert not absolute.search(content.decode()), file


@pytest.mark.parametrize("flags", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]], ids=["c", "c++"])
def test_each_header_compiles_alone(prefix: Path, tmp_path: Path, flags: list[str]) -> None:
    names = [header.relative_to(REPOSITORY / "include") for header in (REPOSITORY / "include").rglob("*.h")]
    assert len(names) > 20
    for index, name in enumerate(names):
        (tmp_path / f"{index}.c").write_text(f"#include <{name}>\n#include <{name}>\n")
    run_tool(*flags, *STRICT, "-fsyntax-only", f"-I{prefix}/include", *tmp_path.iterdir())


def test_the_static_library_has_no_names_but_the_public_ones(prefix: Path) -> None:
    libraries = folder_of_libraries(prefix)
    assert abi.exported_symbols(libraries / "libassay.a") == abi.exported_symbols(libraries / "libassay.so")


@pytest.mark.parametrize("compiler", ["cc", "c++"])
@pytest.mark.parametrize("is_static", [False, True], ids=["shared", "static"])
def test_a_program_builds_by_pkg_config(
    prefix: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, compiler: str, is_static: bool
) -> None:
    require_tools("manual", "pkg-config")
    libraries = folder_of_libraries(prefix)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(libraries / "pkgconfig"))
    assert f"assay {run_tool('pkg-config', '--modversion', 'assay')}" == assay("--version").stdout
    flags = run_tool("pkg-config", "--cflags", "--libs", *(["--static"] * is_static), "assay")
    flags = flags.replace("-lassay", "-l:libassay.a") if is_static else f"{flags} -Wl,-rpath,{libraries}"
    run_tool(compiler, *STRICT, shutil.copy(USER, tmp_path), *flags.split(), "-o", tmp_path / "user")
    check_user(tmp_path / "user", is_static=is_static)


def test_programs_build_by_find_package(prefix: Path, tmp_path: Path) -> None:
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    for language in "c", "cpp":
        shutil.copy(USER, tmp_path / f"user.{language}")
    run_tool("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", folder=tmp_path)
    run_tool("cmake", "--build", "build", folder=tmp_path)
    for name in "c_assay", "c_static", "cpp_assay", "cpp_static":
        check_user(tmp_path / "build" / name, is_static=name.endswith("static"))


def commands() -> list[str]:
    return re.findall(r"^  (\S+)", assay("help").stdout.split("Commands\n")[1].split("\n\n")[0], re.MULTILINE)


def flags_of(command: str) -> set[str]:
    """None for a stand-in for another project's tool, whose flags are not in the table."""
    text = assay("help", command).stdout
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)) if "[FLAGS]" in text else set()


def test_the_man_page_has_every_command_and_flag(prefix: Path) -> None:
    require_tools("manual", "groff")
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", prefix / "share/man/man1/assay.1"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert re.findall(r"^   assay (\S+)", result.stdout, re.MULTILINE) == commands()
    listed = re.findall(r"^       (?:-\w, )?(--[\w-]+)", result.stdout, re.MULTILINE)
    assert set(listed) == set().union(*map(flags_of, commands()))


def test_the_man_page_has_every_variable_of_the_environment(prefix: Path) -> None:
    files = [*(REPOSITORY / "src").rglob("*.c"), *(REPOSITORY / "runners").glob("*.py")]
    sources = "".join(file.read_text() for file in files if file.parent.name != "manual")
    read = set(re.findall(r'(?:getenv\(|environ\.get\(|variable\[\] = |choose\(\S+ )"([A-Z_]+)"', sources))
    page = (prefix / "share/man/man1/assay.1").read_text()
    section = page[page.index(".SH ENVIRONMENT") : page.index(".SH EXIT STATUS")]
    assert read - set(re.findall(r"\w+", section)) == {"PATH", "TERM"}
    assert set(re.findall(r"ASSAY_\w+", section)) <= read


# Each prints what the shell offers for the last word of the line $2, by the files under $1.
COMPLETERS = {
    "bash": """source $1/bash-completion/completions/assay; read -ra COMP_WORDS <<<"$2"
        [[ $2 != *' ' ]] || COMP_WORDS+=(''); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p assay | sed 's/.*-F //; s/ .*//') assay "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\\n' "${COMPREPLY[@]}" """,
    "fish": """source $argv[2]/fish/vendor_completions.d/assay.fish
        complete -C $argv[3] | string replace -r '\\t.*' ''""",
    # zsh completes only on a terminal, and tells its offers to compadd.
    "zsh": """zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath=($1/zsh/site-functions \\$fpath); autoload compinit; compinit -uD; comppostfuncs=(exit)"
        zpty -w shell 'compadd() { [[ " $* " == *" -"[ADO]" "* ]] || { local -a m; builtin compadd -O m "$@"
            print -l "" "OFFER "$^m }; builtin compadd "$@" }'
        zpty -w shell "$2"$'\\t'
        zpty -r shell >~/screen; sed -n 's/^OFFER //p' ~/screen""",
}


@pytest.mark.parametrize("shell", COMPLETERS)
def test_shells_complete_commands_flags_and_values(prefix: Path, tmp_path: Path, shell: str) -> None:
    require_tools("manual", shell)

    def offers(line: str) -> set[str]:
        command = [shell, "-c", COMPLETERS[shell], shell, prefix / "share", line]
        environment = {"HOME": str(tmp_path), "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "TERM": "xterm"}
        return set(subprocess.check_output(command, env=environment, text=True, timeout=60).split())

    assert offers("assay ") == {"help", *commands()}
    assert offers("assay help ver") == {"verify"}
    for command in "train", "compile":
        assert offers(f"assay {command} model.onnx --") == flags_of(command)
    assert offers("assay run model.onnx --channel-order ") == {"rgb", "bgr"}
