"""Gives the ResNet-50 of Caffe2's model zoo the weights of timm's, for pictures that are read by Glow's recipe.

The two have the same layers: both stride in the 3x3 convolutions, pad alike and have an epsilon of 1e-5.
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

import caffe2_wire

Weights = dict[str, NDArray[np.float32]]

BLOCKS = (3, 4, 6, 3)
# "riv" is the variance, whatever its name once stood for.
STATISTICS = {"s": "weight", "b": "bias", "rm": "running_mean", "riv": "running_var"}
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def layers() -> Iterator[tuple[str, str, str, str]]:
    """Each convolution and its batch norm, by the zoo's names and then by timm's."""
    yield "conv1", "res_conv1_bn", "conv1", "bn1"
    for stage, count in enumerate(BLOCKS):
        for block in range(count):
            zoo, timm = f"res{stage + 2}_{block}_branch", f"layer{stage + 1}.{block}"
            for number, letter in enumerate("abc", 1):
                yield f"{zoo}2{letter}", f"{zoo}2{letter}_bn", f"{timm}.conv{number}", f"{timm}.bn{number}"
            if block == 0:
                yield f"{zoo}1", f"{zoo}1_bn", f"{timm}.downsample.0", f"{timm}.downsample.1"


def rename(timm: Weights) -> Weights:
    weights = {"pred_w": timm["fc.weight"], "pred_b": timm["fc.bias"]}
    for conv, norm, timm_conv, timm_norm in layers():
        weights[f"{conv}_w"] = timm[f"{timm_conv}.weight"]
        weights |= {f"{norm}_{ours}": timm[f"{timm_norm}.{theirs}"] for ours, theirs in STATISTICS.items()}
    return weights


def adapt_first_layer(weights: Weights) -> None:
    """Glow puts blue first, but normalises it with red's mean and deviation, and the other way round.

    The filter makes up for the deviations, and the batch norm for the means. Only the padding, which stands for a
    slightly different colour than it did in training, is not made up for.
    """
    filters = weights["conv1_w"][:, ::-1]
    scale, shift = DEVIATION / DEVIATION[::-1], (MEAN - MEAN[::-1]) / DEVIATION[::-1]
    weights["conv1_w"] = (filters * scale[:, None, None]).astype(np.float32)
    weights["res_conv1_bn_rm"] = (weights["res_conv1_bn_rm"] - filters.sum(axis=(2, 3)) @ shift).astype(np.float32)


def write_model(topology: Path, source: Path, folder: Path) -> None:
    initializers = onnx.load(source).graph.initializer
    weights = rename({tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in initializers})
    adapt_first_layer(weights)
    folder.mkdir(parents=True, exist_ok=True)
    fills = (caffe2_wire.fill(f"gpu_0/{name}", array) for name, array in weights.items())
    (folder / "init_net.pb").write_bytes(caffe2_wire.net(fills))
    shutil.copyfile(topology, folder / f"predict_net{topology.suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topology", type=Path, help="the zoo's resnet50/predict_net.pbtxt")
    parser.add_argument("source", type=Path, help="resnet50-unfolded.onnx, which `make models` exports")
    parser.add_argument("folder", type=Path, help="for the pair of nets")
    options = parser.parse_args()
    write_model(options.topology, options.source, options.folder)


if __name__ == "__main__":
    main()
