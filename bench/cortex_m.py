"""Flash, RAM and instruction counts of compiled models on an emulated Cortex-M4, by way of examples/cortex-m."""

import argparse
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import ROOT

TOOLS = ("make", "arm-none-eabi-gcc", "qemu-system-arm")
INSTRUCTIONS_PER_TICK = 40  # the example's Makefile says why


@dataclass(frozen=True)
class Run:
    output: bytes
    flash_bytes: int  # of the whole firmware
    arena_bytes: int
    stack_bytes: int
    instructions: int
    symbols: frozenset[str]


def output_of(*command: str | Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS")}
    result = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600, check=False
    )
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout + result.stderr


def run_firmware(program: Path, model: Path, data: bytes, **variables: str) -> Run:
    """Builds and runs the example. `variables` are those of its Makefile."""
    with tempfile.TemporaryDirectory() as name:
        build = Path(name)
        (sample := build / "sample.bin").write_bytes(data)
        settings = {"ASSAY": program.resolve(), "MODEL": model.resolve(), "INPUT": sample, "BUILD": build, **variables}
        assignments = (f"{variable}={value}" for variable, value in settings.items())
        console = output_of("make", "-C", ROOT / "examples" / "cortex-m", *assignments, "run")
        figures = {label: int(number) for label, number in re.findall(r"^(\w+ \w+): (\d+)$", console, re.MULTILINE)}
        text, initialised = output_of("arm-none-eabi-size", build / "firmware.elf").splitlines()[1].split()[:2]
        return Run(
            output=(build / "output.bin").read_bytes(),
            flash_bytes=int(text) + int(initialised),
            arena_bytes=figures["arena bytes"],
            stack_bytes=figures["stack bytes"],
            instructions=figures["clock ticks"] * INSTRUCTIONS_PER_TICK,
            symbols=frozenset(output_of("arm-none-eabi-nm", "-j", build / "firmware.elf").split()),
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cortex_m", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with model.tflite, input_0.npy and output_0.npy")
    parser.add_argument("--assay", type=Path, default=ROOT / "build" / "assay")
    parser.add_argument("--targets", default="cortex-m,portable")
    arguments = parser.parse_args()
    print("| Model | Target | Flash | Arena | Stack | Instructions |\n|---|---|--:|--:|--:|--:|")
    for folder in arguments.folders:
        data, expected = (np.load(folder / f"{stem}_0.npy").tobytes() for stem in ("input", "output"))
        for target in arguments.targets.split(","):
            run = run_firmware(arguments.assay, folder / "model.tflite", data, ASSAY_FLAGS=f"--target {target}")
            if run.output != expected:
                raise SystemExit(f"{folder.name} does not give the expected bytes on {target}")
            figures = (run.flash_bytes, run.arena_bytes, run.stack_bytes, run.instructions)
            print(f"| {folder.name} | `{target}` | " + " | ".join(f"{figure:,}" for figure in figures) + " |")


if __name__ == "__main__":
    main()
