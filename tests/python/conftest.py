"""Fixtures for every test."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ASSAY_PYTHON"] = sys.executable  # for the runners: it has the runtimes

pytest.register_assert_rewrite("support")

import support  # noqa: E402

os.environ["XDG_CACHE_HOME"] = str(support.PROGRAM.parent / "cache")  # for compiled objects

PROCESSOR_FLAGS = {"scalar": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"}}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--at-most", type=int, help="cases of each test, spread over them all; for a slow build")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (limit := config.getoption("--at-most")):
        return
    cases: dict[str, list[str]] = {}
    for item in items:
        cases.setdefault(item.nodeid.partition("[")[0], []).append(item.nodeid)
    kept = {name for names in cases.values() for name in random.Random(0).sample(names, min(limit, len(names)))}
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in kept])
    items[:] = [item for item in items if item.nodeid in kept]


@pytest.fixture(scope="session", autouse=True)
def _plain_child_processes() -> None:
    """A sanitizer that is preloaded for the library's sake must overlook Python's leaks. Children need neither."""
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        del os.environ["LD_PRELOAD"]
        os.environ["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "").replace("detect_leaks=0", "detect_leaks=1")


@pytest.fixture(scope="session")
def corpus() -> Path:
    """The published models and their expected outputs."""
    if not support.CORPUS.is_dir():
        support.give_up(f"the model corpus is not at {support.CORPUS}")
    return support.CORPUS


@pytest.fixture(scope="session")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The build, installed and then moved. Naming the only component spares the manifest of a real installation."""
    folder = tmp_path_factory.mktemp("installed")
    command = ["cmake", "--install", support.PROGRAM.parent, "--component", "Unspecified", "--prefix", folder / "first"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(params=support.BACKENDS)
def backend(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(params=PROCESSOR_FLAGS)
def isa(request: pytest.FixtureRequest) -> dict[str, str]:
    """The environment that selects an instruction set."""
    if not PROCESSOR_FLAGS[request.param] <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip(f"this processor lacks {request.param}")
    return {"ASSAY_ISA": request.param}


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)
