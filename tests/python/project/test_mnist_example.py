"""examples/mnist.c, and the script that downloads its data."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest

from support import PROGRAM, REPOSITORY, execute
from training_data import read_mnist

EXAMPLE = PROGRAM.parent / "examples" / "mnist"
SCRIPT = REPOSITORY / "scripts" / "download-mnist.sh"
BATCH = 8


def read_training_set(corpus: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    images, labels = read_mnist(corpus, "train")
    return images[:count, 0].astype(np.float32) / 256, labels[:count].astype(np.int64)


@pytest.mark.parametrize(
    "backend", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("reference", marks=pytest.mark.exhaustive)]
)
def test_both_parts_read_the_test_digits(corpus: Path, backend: str) -> None:
    output = execute(EXAMPLE, "--backend", backend, corpus / "mnist", corpus / "caffe2" / "lenet-mnist").stdout
    scores = [int(right) for right in re.findall(r"test set: (\d+) of 10000 right", output)]
    assert len(scores) == 2
    assert min(scores) > 9200
    assert len(re.findall(r"samples 240 to 319: \d+ of 80 right; Glow's check, which asks for 74", output)) == 2

    images, labels = read_training_set(corpus, 240 + BATCH)
    for image, label in zip(images[240:], labels[240:], strict=True):
        characters = np.select([image > 0.8, image > 0.6, image > 0.4, image > 0.2], list("o:,."), " ")
        drawing = "".join("".join(row) + "\n" for row in characters)
        assert output.count(f"{drawing}expected {label}, guessed ") == 2


def glows_initial_weights() -> list[np.ndarray]:
    """In the order of part one's layers, with filters as [out, height, width, in] and the matrix as [in, out]."""
    stream = np.random.RandomState(5489)  # MT19937 at its standard start
    weights = []
    for shape, fan_in, width in [((16, 5, 5, 1), 25, 16), ((16, 5, 5, 16), 400, 16), ((144, 10), 144, 10)]:
        words = stream.randint(2**32, size=(*shape, 2), dtype=np.uint32).astype(np.float64)
        uniform = (words[..., 0] + words[..., 1] * 2**32) / 2**64
        weights += [(2 * uniform - 1) * np.sqrt(3 / fan_in), np.full(width, 0.1)]
    return weights


def pytorch_losses(images: np.ndarray, labels: np.ndarray) -> list[float]:
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    torch.set_num_threads(1)
    weights = [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in glows_initial_weights()]
    # Glow divides the summed gradient and the decay alike by the batch size.
    optimizer = torch.optim.SGD(weights, lr=0.001, momentum=0.9, weight_decay=0.001 / BATCH)
    losses = []
    for x, y in zip(torch.tensor(images)[:, None].split(BATCH), torch.tensor(labels).split(BATCH), strict=True):
        features = x
        for kernel, bias in (weights[0:2], weights[2:4]):
            features = functional.conv2d(features, kernel.permute(0, 3, 1, 2), bias, padding=2)
            features = functional.max_pool2d(features.relu(), 3)
        loss = functional.cross_entropy(features.permute(0, 2, 3, 1).flatten(1) @ weights[4] + weights[5], y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.peer_torch
def test_the_first_steps_follow_pytorch(corpus: Path) -> None:
    steps = 100
    expected = pytorch_losses(*read_training_set(corpus, steps * BATCH))
    output = execute(EXAMPLE, "--verbose", "--threads", 1, corpus / "mnist").stdout
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", output)]
    assert len(losses) == 60 * 30
    np.testing.assert_allclose(losses[:steps], expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("arguments", [[], ["--threads", "many", "a"], ["a", "--backend"], ["a", "b", "c"]])
def test_wrong_arguments_show_the_usage(arguments: list[str]) -> None:
    assert execute(EXAMPLE, *arguments, expect=2).stderr.startswith("usage: ")


def test_the_script_downloads_what_is_missing_or_damaged(corpus: Path, tmp_path: Path) -> None:
    mirror, folder = corpus / "mnist", tmp_path / "new folder"
    execute(SCRIPT, folder, mirror.as_uri())
    (folder / "t10k-labels-idx1-ubyte.gz").write_bytes(b"damaged")
    assert execute(SCRIPT, folder, mirror.as_uri()).stderr.count("downloading") == 1
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == {
        file.name: file.read_bytes() for file in mirror.glob("*.gz")
    }


def test_the_script_keeps_no_file_with_a_wrong_checksum(tmp_path: Path) -> None:
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"other digits"))
    assert "wrong checksum" in execute(SCRIPT, tmp_path / "mnist", tmp_path.as_uri(), expect=1).stderr
    assert not list((tmp_path / "mnist").iterdir())
