"""PyTorch's eager training, with its fused optimiser and with the batches cut beforehand."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch.nn import functional

from bench import networks
from bench.engines import Array


class Runner:
    memory_format = torch.contiguous_format

    def __init__(self, model: Path, inputs: Sequence[Array], threads: int) -> None:
        (data,) = inputs
        torch.set_flush_denormal(True)
        torch.set_num_threads(threads)
        self._network = network = networks.NETWORKS[model.stem]
        parameters = [self._place(numpy_helper.to_array(item)) for item in onnx.load(model).graph.initializer]
        self._layers = list(zip(parameters[::2], parameters[1::2], strict=True))
        self._optimizer = torch.optim.SGD(
            [parameter.requires_grad_() for parameter in parameters],
            lr=network.learning_rate,
            momentum=networks.MOMENTUM,
            weight_decay=networks.L2,
            fused=True,
        )
        pictures, labels = self._place(data), torch.from_numpy(networks.labels())
        self._batches = itertools.cycle(zip(pictures.split(network.batch), labels.split(network.batch), strict=True))
        self._losses = [self._step().item() for _ in range(networks.CHECKED_STEPS)]
        self.version = str(torch.__version__)

    def run(self) -> None:
        for _ in range(networks.STEPS_PER_RUN):
            self._step()

    def outputs(self) -> list[Array]:
        return [np.array(self._losses, np.float32)]

    def _place(self, array: Array) -> torch.Tensor:
        tensor = torch.tensor(array)
        return tensor.to(memory_format=self.memory_format) if array.shape[2:] else tensor

    def _scores(self, x: torch.Tensor) -> torch.Tensor:
        network, convolutions = self._network, len(self._network.channels)
        for weights, bias in self._layers[:convolutions]:
            x = functional.conv2d(x, weights, bias, padding=network.padding)
            x = functional.max_pool2d(x.relu_() if network.convolutions_have_relu else x, network.pool)
        x = x.flatten(1)
        for weights, bias in self._layers[convolutions:-1]:
            x = functional.linear(x, weights, bias).relu_()
        return functional.linear(x, *self._layers[-1])

    def _step(self) -> torch.Tensor:
        pictures, labels = next(self._batches)
        loss = functional.cross_entropy(self._scores(pictures), labels)
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        self._optimizer.step()
        return loss
