"""A pretrained ResNet-50, from PNG files to names, with batch norm folded by the exporter and by Assay."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from bench.models import LABELS_FILE, MODELS, default_folder
from support import assay, assay_json, assert_agrees, find_pretrained

pytestmark = pytest.mark.pretrained

# PyTorch's first choices with timm/resnet50.a1_in1k. It takes the file's Egyptian cat, class 285, for a tabby.
PYTORCH_ANSWERS = [
    ("cat_285.png", 281, "tabby"),
    ("dog_207.png", 207, "golden retriever"),
    ("zebra_340.png", 340, "zebra"),
]


@pytest.fixture(scope="module", params=["resnet50", "resnet50-unfolded"])
def model(request: pytest.FixtureRequest) -> Path:
    return find_pretrained(MODELS[request.param].file(default_folder()))


def preprocess(picture: Path) -> np.ndarray:
    pixels = np.asarray(Image.open(picture).convert("RGB"), np.float32) / 255
    standardised = (pixels - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    return standardised.transpose(2, 0, 1)[None]


def assert_verified_in_full(model: Path, picture: Path) -> None:
    report = assay_json("verify", model, "-i", picture, "--imagenet")
    assert (report["verdict"], report["faults"]) == ("pass", [])
    covered = {name for step in report["steps"] for name in step["nodes"]}
    assert covered == {node.name or node.output[0] for node in onnx.load(model).graph.node}


@pytest.mark.parametrize(("file", "index", "label"), PYTORCH_ANSWERS)
def test_it_names_the_animal(model: Path, corpus: Path, tmp_path: Path, file: str, index: int, label: str) -> None:
    picture = corpus / "images" / "imagenet" / file
    labels = model.with_name(LABELS_FILE)
    result = assay("run", model, "-i", picture, "--imagenet", "--top", 1, "--labels", labels, "-o", tmp_path)
    logits = np.load(tmp_path / "output_0.npy")
    assert logits.argmax() == index
    assert label in result.stdout.replace(file, "")

    (expected,) = onnxruntime.InferenceSession(model).run(None, {"image": preprocess(picture)})
    assert_agrees(logits, expected)


def test_a_photograph_verifies(model: Path, corpus: Path) -> None:
    assert_verified_in_full(model, corpus / "images" / "imagenet" / "cat_285.png")


@pytest.mark.parametrize("colour", ["black", "white"])
def test_a_flat_picture_raises_no_alarm(model: Path, tmp_path: Path, colour: str) -> None:
    picture = tmp_path / "flat.png"
    Image.new("RGB", (224, 224), colour).save(picture)
    assert_verified_in_full(model, picture)
