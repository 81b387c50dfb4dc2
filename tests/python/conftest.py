"""Fixtures for every test."""

import os
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest.register_assert_rewrite("support")

import support  # noqa: E402


@pytest.fixture(scope="session")
def corpus() -> Path:
    return support.find_corpus()


@pytest.fixture(params=support.BACKENDS)
def backend(request: pytest.FixtureRequest) -> str:
    return request.param
