"""Rewrites tests/abi from a build and the public headers: what programs that were linked earlier rely on.

usage: python3 scripts/abi.py [LIBRARY]    The default is build/libassay.so.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
LISTS = REPOSITORY / "tests" / "abi"
PUBLIC_NAME = re.compile("(assay|nnfw|om)_?", re.IGNORECASE)


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def exported_symbols(library: Path) -> list[str]:
    table = "--extern-only" if library.suffix == ".a" else "--dynamic"
    rows = [line.split() for line in output_of("nm", table, "--defined-only", library).splitlines()]
    return sorted(row[2] for row in rows if len(row) == 3)


@dataclass
class Entry:
    """Of the debugging information."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Entry"] = field(default_factory=list)


def describe_headers() -> dict[int, Entry]:
    """The compiler's account of every type that the public headers see, by the offsets that refer to them."""
    includes = [word for header in sorted((REPOSITORY / "include").rglob("*.h")) for word in ("-include", str(header))]
    flags = ["-std=c11", "-gdwarf-4", "-fno-eliminate-unused-debug-types", f"-I{REPOSITORY}/include", *includes]
    with tempfile.TemporaryDirectory() as folder:
        output_of("cc", *flags, "-c", "-x", "c", "/dev/null", "-o", f"{folder}/headers.o")
        dump = output_of("readelf", "--debug-dump=info", f"{folder}/headers.o")
    entries: dict[int, Entry] = {}
    path = [Entry("file")]
    for line in dump.splitlines():
        if opening := re.match(r" <(\d+)><(\w+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)", line):
            entry = entries[int(opening[2], 16)] = Entry(opening[3])
            del path[int(opening[1]) + 1 :]
            path[-1].children.append(entry)
            path.append(entry)
        elif attribute := re.match(r" +<\w+> +DW_AT_(\w+) *: (?:\(.*\): )?(.*)", line):
            path[-1].attributes[attribute[1]] = attribute[2].strip()
    return entries


def layouts() -> list[str]:
    """A line for each constant of an enum, and for each member of a struct. They hold on every 64-bit target."""
    entries = describe_headers()

    def type_of(entry: Entry) -> Entry:
        return entries[int(entry.attributes["type"].strip("<>"), 16)]

    def size_of(entry: Entry) -> int:
        if "byte_size" in entry.attributes:
            return int(entry.attributes["byte_size"], 0)
        size = size_of(type_of(entry))
        for axis in entry.children:
            size *= int(axis.attributes["upper_bound"], 0) + 1
        return size

    def lines_of(name: str, entry: Entry) -> Iterator[str]:
        for child in entry.children:
            member = child.attributes.get("name", "")
            if child.tag == "enumerator":
                yield f"{member} = {int(child.attributes['const_value'], 0)}"
            elif child.tag == "member":
                offset = int(child.attributes.get("data_member_location", "0"), 0)
                yield f"{name}.{member}: {size_of(child)} bytes at {offset}"
                if "name" not in type_of(child).attributes:
                    yield from lines_of(f"{name}.{member}", type_of(child))

    def padding_of(name: str, entry: Entry) -> Iterator[str]:
        """In a struct that the caller fills in, padding may hold anything, so it can never become a member."""
        if not entry.children or entry.children[0].attributes.get("name") != "size":
            return
        starts = [int(child.attributes["data_member_location"], 0) for child in entry.children] + [size_of(entry)]
        for child, start, following in zip(entry.children, starts, starts[1:], strict=False):
            if start + size_of(child) < following:
                yield f"{name}: padding from {start + size_of(child)} to {following}"

    types = {
        entry.attributes["name"]: type_of(entry) if entry.tag == "typedef" else entry
        for entry in entries.values()
        if entry.tag in ("typedef", "structure_type", "enumeration_type")
        and PUBLIC_NAME.match(entry.attributes.get("name", ""))
    }
    lines = [line for name in sorted(types) for line in (*lines_of(name, types[name]), *padding_of(name, types[name]))]
    constants = (line for entry in entries.values() if entry.tag == "enumeration_type" for line in lines_of("", entry))
    return lines + sorted({line for line in constants if PUBLIC_NAME.match(line)} - set(lines))


def main() -> None:
    library = Path(sys.argv[1]) if len(sys.argv) > 1 else REPOSITORY / "build" / "libassay.so"
    for name, lines in ("symbols.txt", exported_symbols(library)), ("layouts.txt", layouts()):
        (LISTS / name).write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
