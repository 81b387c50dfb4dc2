"""PyTorch's eager training, with pictures and filters stored channels last."""

import torch

from bench.engines import pytorch


class Runner(pytorch.Runner):
    memory_format = torch.channels_last
