"""Fixtures for every test."""

import os
import sys
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ASSAY_PYTHON"] = sys.executable  # for the runners: it has the runtimes

pytest.register_assert_rewrite("support")

import support  # noqa: E402


@pytest.fixture(scope="session")
def corpus() -> Path:
    return support.find_corpus()


@pytest.fixture(params=support.BACKENDS)
def backend(request: pytest.FixtureRequest) -> str:
    return request.param
