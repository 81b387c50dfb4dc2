"""Trains the demo's digit classifier on MNIST and writes it as ONNX."""

import argparse
import gzip
import struct
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

EPOCHS = 4
BATCH = 64
PEAK_LEARNING_RATE = 0.01
MAX_SHIFT = 2  # pixels


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs))


class Digits(nn.Module):
    """From N x 1 x 28 x 28 pixels, white on black in 0..1, to ten logits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(1, 16, stride=2)
        self.widen = convolution(16, 32, stride=2)
        self.block1 = convolution(32, 32)
        self.block2 = convolution(32, 32)
        self.classifier = nn.Linear(32 * 3 * 3, 10)

    def forward(self, image: Tensor) -> Tensor:
        x = self.widen(self.stem(image).relu()).relu()
        x = (x + self.block2(self.block1(x).relu())).relu()
        logits: Tensor = self.classifier(functional.max_pool2d(x, 3, stride=2).flatten(1))
        return logits


def read_idx(folder: Path, name: str) -> NDArray[np.uint8]:
    plain = folder / name
    data = plain.read_bytes() if plain.exists() else gzip.decompress((folder / f"{name}.gz").read_bytes())
    rank = data[3]
    shape = struct.unpack_from(f">{rank}I", data, 4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    images = read_idx(folder, f"{split}-images-idx3-ubyte").astype(np.float32) / 255
    labels = read_idx(folder, f"{split}-labels-idx1-ubyte").astype(np.int64)
    return torch.from_numpy(images).unsqueeze(1), torch.from_numpy(labels)


def shifted(images: Tensor) -> Tensor:
    """MNIST is centred; a digit that someone draws is not."""
    top, left = torch.randint(2 * MAX_SHIFT + 1, (2,)).tolist()
    return functional.pad(images, [MAX_SHIFT] * 4)[..., top : top + 28, left : left + 28]


def train(network: Digits, images: Tensor, labels: Tensor) -> None:
    batches = len(images) // BATCH
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_LEARNING_RATE, total_steps=EPOCHS * batches)
    network.train()
    for epoch in range(EPOCHS):
        total = 0.0
        for batch in torch.randperm(len(images))[: batches * BATCH].view(batches, BATCH):
            loss = functional.cross_entropy(network(shifted(images[batch])), labels[batch])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: mean loss {total / batches:.4f}", flush=True)
    network.eval()


def count_correct(network: Digits, images: Tensor, labels: Tensor) -> int:
    with torch.no_grad():
        return int((network(images).argmax(1) == labels).sum())


def export(network: Digits, file: Path) -> None:
    # The exporter's optimiser would fold batch norm away, and the demo is to show Assay doing that.
    program = torch.onnx.export(
        nn.Sequential(network, nn.Softmax(1)).eval(),
        (torch.zeros(1, 1, 28, 28),),
        input_names=["image"],
        output_names=["probabilities"],
        optimize=False,
        verbose=False,
    )
    assert program is not None
    onnxscript.optimizer.fold_constants(program.model)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    tidy(model.graph)
    onnx.checker.check_model(model, full_check=True)
    onnx.save_model(model, file)


def tidy(graph: onnx.GraphProto) -> None:
    """Numbers the nodes by operator, and drops the exporter's notes, whose stack traces hold local paths."""
    for index, node in enumerate(graph.node):
        ordinal = sum(earlier.op_type == node.op_type for earlier in graph.node[: index + 1])
        node.name = f"{node.op_type.lower()}{ordinal}"
    del graph.value_info[:]
    for annotated in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del annotated.metadata_props[:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="a folder with MNIST's four IDX files, gzipped or not")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("digits.onnx"))
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = Digits()
    train(network, *read_split(options.mnist, "train"))
    images, labels = read_split(options.mnist, "t10k")
    print(f"{count_correct(network, images, labels)} of {len(labels)} test digits are classified correctly")
    export(network, options.output)


if __name__ == "__main__":
    main()
