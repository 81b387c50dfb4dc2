"""Small PyTorch models, exported to ONNX, train as they do in PyTorch."""

import warnings

import numpy as np
import pytest

import assay

torch = pytest.importorskip("torch")
nn = torch.nn

pytestmark = pytest.mark.peer_torch

BATCH, STEPS, CLASSES = 4, 6, 5


class Residual(nn.Module):
    def __init__(self, *layers, shortcut=None):
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*layers), shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class SqueezeExcite(nn.Module):
    def __init__(self, channels, activation, gate):
        super().__init__()
        squeeze = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, 4, 1), activation]
        self.gate = nn.Sequential(*squeeze, nn.Conv2d(4, channels, 1), gate)

    def forward(self, x):
        return x * self.gate(x)


def conv_norm(inputs, outputs, size, stride=1, groups=1):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def classifier(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES))


def pictures():
    return torch.randn(STEPS * BATCH, 3, 12, 12)


def classes(*shape):
    return torch.randint(CLASSES, (STEPS * BATCH, *shape))


def resnet():
    block = Residual(conv_norm(8, 16, 3, 2), nn.ReLU(), conv_norm(16, 16, 3), shortcut=conv_norm(8, 16, 1, 2))
    stem = [conv_norm(3, 8, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*stem, block, nn.ReLU(), classifier(16)), pictures(), classes()


def inverted_residual(activation, squeeze_excite):
    expand = [conv_norm(8, 24, 1), activation, conv_norm(24, 24, 5, groups=24), activation]
    block = Residual(*expand, squeeze_excite, conv_norm(24, 8, 1))
    stem = [conv_norm(3, 8, 3), activation, conv_norm(8, 8, 3, 2, groups=8), nn.ReLU6()]
    return nn.Sequential(*stem, block, classifier(8)), pictures(), classes()


def mobilenet_v3():
    return inverted_residual(nn.Hardswish(), SqueezeExcite(24, nn.ReLU(), nn.Hardsigmoid()))


def efficientnet():
    return inverted_residual(nn.SiLU(), SqueezeExcite(24, nn.SiLU(), nn.Sigmoid()))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.PReLU(8))
        down = [nn.AvgPool2d(2), nn.Conv2d(8, 8, 3, 2, 1), nn.LeakyReLU()]
        self.bottom = nn.Sequential(*down, nn.ConvTranspose2d(8, 4, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear"))
        self.head = nn.Conv2d(12, CLASSES, 1)

    def forward(self, x):
        top = self.top(x)
        return self.head(torch.cat([top, self.bottom(top)], 1))


def unet():
    return UNet(), pictures(), classes(12, 12)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(20, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, activation="gelu", batch_first=True)
        self.head = nn.Linear(16, CLASSES)

    def forward(self, tokens):
        return self.head(self.layer(self.words(tokens))[:, 0])


def transformer():
    return Transformer(), torch.randint(20, (STEPS * BATCH, 7)), classes()


def export(module, sample, path):
    """Nothing is folded, and no two weights are equal, so each keeps its name."""
    with torch.no_grad():
        for tensor in module.state_dict().values():
            if tensor.is_floating_point():
                tensor.add_(0.05 * torch.randn_like(tensor))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module.eval(), (sample,), path, dynamo=False, do_constant_folding=False, opset_version=17)


# Some gradients are zero but for rounding, such as that of attention's key bias. AdamW would blow that noise up to a
# full step unless its epsilon lay well above it.
OPTIMIZERS = {
    "sgd": (
        {"learning_rate": 0.05, "momentum": 0.9, "l2": 0.01},
        lambda weights: torch.optim.SGD(weights, lr=0.05, momentum=0.9, weight_decay=0.01),
    ),
    "adamw": (
        {"learning_rate": 0.01, "weight_decay": 0.1, "epsilon": 1e-3},
        lambda weights: torch.optim.AdamW(weights, lr=0.01, weight_decay=0.1, eps=1e-3),
    ),
}


def train_in_torch(module, make_optimizer, samples, labels):
    """In double, so that only one side rounds. Returns the losses."""
    optimizer = make_optimizer(module.double().train().parameters())
    samples = samples.double() if samples.is_floating_point() else samples
    losses = []
    for batch, answers in zip(samples.split(BATCH), labels.split(BATCH), strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(module(batch), answers)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("network", [resnet, mobilenet_v3, efficientnet, unet, transformer])
def test_follows_pytorch(network, optimizer, tmp_path):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    module, samples, labels = network()
    path = tmp_path / "model.onnx"
    export(module, samples[:BATCH], path)
    start = {name: value.numpy().copy() for name, value in module.state_dict().items() if value.is_floating_point()}
    options, make_optimizer = OPTIMIZERS[optimizer]
    expected_losses = train_in_torch(module, make_optimizer, samples, labels)

    data = samples.numpy(), labels.numpy()
    for backend in ("reference", "cpu"):
        with assay.Trainer(path, backend, 1, batch_size=BATCH, optimizer=optimizer, **options) as trainer:
            assert trainer.verify(*data).passed
            losses = [trainer.run(*data, steps=1).loss for _ in range(STEPS)]
            weights = trainer.weights()
        np.testing.assert_allclose(losses, expected_losses, rtol=1e-4)
        assert weights.keys() == start.keys()
        # What is compared is how far each weight and running statistic has moved.
        for name, first in start.items():
            moved = module.state_dict()[name].numpy() - first
            allowed = 1e-3 * np.sqrt(np.mean(moved**2)) + STEPS * np.spacing(np.abs(first).max())
            np.testing.assert_allclose(weights[name] - first, moved, rtol=1e-3, atol=allowed, err_msg=name)
