"""Well-known networks with seeded random weights. Time does not depend on weights that keep activations healthy."""

from collections.abc import Callable

import torch
import torchvision
from torch import nn

CALIBRATION_PICTURES = 4


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNetLevel(nn.Module):
    """Halves the picture, goes through the deeper levels, doubles it again and joins it to what came in."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.detour = nn.Sequential(
            nn.MaxPool2d(2),
            double_convolution(channels, 2 * channels),
            UNetLevel(2 * channels, depth - 1) if depth > 1 else nn.Identity(),
            nn.ConvTranspose2d(2 * channels, channels, 2, stride=2),
        )
        self.join = double_convolution(2 * channels, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        joined: torch.Tensor = self.join(torch.cat([x, self.detour(x)], 1))
        return joined


def unet(channels: int = 32, depth: int = 4, classes: int = 2) -> nn.Module:
    return nn.Sequential(double_convolution(3, channels), UNetLevel(channels, depth), nn.Conv2d(channels, classes, 1))


ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "mobilenetv2": torchvision.models.mobilenet_v2,
    "efficientnet-b0": torchvision.models.efficientnet_b0,
    "densenet121": torchvision.models.densenet121,
    "shufflenetv2": torchvision.models.shufflenet_v2_x1_0,
    "convnext-t": torchvision.models.convnext_tiny,
    "unet": unet,
}


def random_pictures(count: int, side: int) -> torch.Tensor:
    """Noise at several scales: on white noise alone, all pictures look alike to the last layers."""
    layers = [
        nn.functional.interpolate(torch.randn(count, 3, side // block, side // block), side)
        for block in (1, 8, 32, side)
    ]
    return torch.stack(layers).sum(0) / 2


def create(name: str, side: int) -> nn.Module:
    """Each layer keeps the scale of its input, and batch norm has the statistics of random pictures."""
    torch.manual_seed(0)
    network = ARCHITECTURES[name]().eval().requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            if layer.bias is not None:
                layer.bias.normal_(0, 0.1)
        if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm):
            layer.weight.uniform_(0.75, 1.25)
            # Centred on ReLU's bend, a deep random network amplifies every rounding, which no trained one does.
            layer.bias.uniform_(0, 1.5)
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0  # one batch then sets the statistics
            layer.train()
    for parameter_name, parameter in network.named_parameters():
        if parameter_name.endswith("layer_scale"):
            parameter.uniform_(0.1, 0.9)
    network(random_pictures(CALIBRATION_PICTURES, side))
    return network.eval()
