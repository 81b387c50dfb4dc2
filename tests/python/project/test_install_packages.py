"""scripts/install-packages.sh, on a PATH that holds nothing but stand-ins."""

import subprocess
from pathlib import Path

from support import REPOSITORY

CLANG_TOOLS = {"clang": "", "clang-format": "", "clang-tidy": ""}
ECHOING = {name: f'echo "> {name} $*"' for name in ("apt-get", "env", "sudo")}
ROOT = {"id": "echo 0"}


def install(folder: Path, programs: dict[str, str], *arguments: str) -> subprocess.CompletedProcess[str]:
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    command = [REPOSITORY / "scripts" / "install-packages.sh", *arguments]
    return subprocess.run(command, env={"PATH": str(folder)}, capture_output=True, text=True, check=False)


def test_it_does_nothing_when_nothing_is_missing(tmp_path: Path) -> None:
    result = install(tmp_path, CLANG_TOOLS | ECHOING | ROOT, "clang")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_it_announces_and_installs_only_what_is_missing(tmp_path: Path) -> None:
    result = install(tmp_path, {"clang": "", "clang-format": ""} | ECHOING | ROOT, "clang")
    announcement, _, command = result.stdout.splitlines()
    assert announcement == "Installing with apt-get: clang-tidy"
    assert command.endswith("apt-get install -qq --no-install-recommends clang-tidy")


def test_an_ordinary_user_goes_through_sudo(tmp_path: Path) -> None:
    result = install(tmp_path, ECHOING | {"id": "echo 1000"}, "clang")
    assert [line.split()[1] for line in result.stdout.splitlines()[1:]] == ["sudo", "sudo"]


def test_without_apt_it_names_the_packages(tmp_path: Path) -> None:
    result = install(tmp_path, ROOT, "build")
    assert result.returncode == 1
    assert "gcc libc6-dev make cmake libpng-dev" in result.stderr


def test_a_check_installs_nothing(tmp_path: Path) -> None:
    result = install(tmp_path, ECHOING | ROOT, "--check", "clang")
    assert (result.returncode, result.stdout) == (1, "")
