"""The library keeps what programs that were linked earlier rely on, and promises nothing by accident."""

import re

import abi
from support import PROGRAM, REPOSITORY


def assert_as_listed(name: str, found: list[str]) -> None:
    listed = set((abi.LISTS / name).read_text().splitlines())
    gone, new = sorted(listed - set(found)), sorted(set(found) - listed)
    assert not gone, f"Programs that use these would break. Restore them, or raise the major version: {gone}"
    assert not new, f"If these are meant to be public, list them with `make && python3 scripts/abi.py`: {new}"


def test_the_library_exports_the_listed_symbols() -> None:
    assert_as_listed("symbols.txt", abi.exported_symbols(PROGRAM.with_name("libassay.so")))


def test_the_headers_declare_the_listed_symbols() -> None:
    text = "".join(header.read_text() for header in (REPOSITORY / "include").rglob("*.h"))
    assert_as_listed("symbols.txt", re.findall(r"^(?:ASSAY|NNFW)_API [^(]*?(\w+)\(", text, re.MULTILINE))


def test_structs_and_enums_are_as_listed() -> None:
    assert_as_listed("layouts.txt", abi.layouts())
