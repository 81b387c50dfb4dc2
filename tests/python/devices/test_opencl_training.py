"""Training on MNIST with the back end opencl."""

import re
from pathlib import Path

import numpy as np
import pytest

from device_support import OPENCL, default_device
from support import PROGRAM, Argument, assay_json, execute

pytestmark = pytest.mark.opencl

EXAMPLE = PROGRAM.parent / "examples" / "mnist"


@pytest.fixture(scope="module", autouse=True)
def _device() -> None:
    default_device()


def losses_in(output: str) -> list[float]:
    return [float(loss) for loss in re.findall(r"loss ([\d.]+)", output)]


def test_the_example_follows_the_cpu_and_reads_the_test_digits(corpus: Path) -> None:
    output = execute(EXAMPLE, *OPENCL, corpus / "mnist").stdout
    assert int(re.findall(r"test set: (\d+) of 10000 right", output)[0]) > 9200
    # Later a rounding makes another tap win some window, and the two runs part.
    np.testing.assert_allclose(
        losses_in(output)[:3], losses_in(execute(EXAMPLE, corpus / "mnist").stdout)[:3], atol=1e-3
    )


def test_lenet_trains_with_no_step_on_the_host(corpus: Path, tmp_path: Path) -> None:
    digits = {path.name.rsplit("-", 2)[0]: path for path in (corpus / "mnist").iterdir()}
    flags: list[Argument] = ["--data", digits["t10k-images"], "--labels", digits["t10k-labels"], "--redraw"]
    flags += ["--validation-share", "0.05", "--steps", 150, "--batch", 16, "--learning-rate", "0.002", "--verify"]
    report = assay_json("train", corpus / "caffe2" / "lenet-mnist", *flags, *OPENCL, "-o", tmp_path / "out.onnx")
    assert (report["verify"]["verdict"], report["verify"]["host_steps"]) == ("pass", 0)
    assert report["epochs"][-1]["validation"]["accuracy"] > 0.9
