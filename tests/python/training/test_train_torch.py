"""Small PyTorch models, exported to ONNX, train as they do in PyTorch."""

import copy
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

import assay
from support import assert_all_agree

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


class Untrained(nn.Module):
    """Equal weights of every kind, a class token, and a layer that is called twice."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(conv_norm(3, 8, 3, 2), nn.ReLU(), conv_norm(8, 8, 3, 2))
        self.token = nn.Parameter(torch.zeros(1, 1, 8))
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.twice, self.head = nn.Linear(8, 8), nn.Linear(8, CLASSES)

    def forward(self, x):
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), self.stem(x).flatten(2).transpose(1, 2)], 1)
        return self.head(self.twice(self.twice(self.encoder(x)[:, 0])))


def export_untrained(module, sample, path, *, folds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module.eval(), (sample,), path, dynamo=False, do_constant_folding=folds, opset_version=17)


def test_equal_weights_move_apart(tmp_path):
    torch.manual_seed(0)
    module, samples, labels = Untrained(), pictures(), classes()
    export_untrained(module, samples[:BATCH], tmp_path / "model.onnx", folds=False)
    options, make_optimizer = OPTIMIZERS["sgd"]
    expected_losses = train_in_torch(module, make_optimizer, samples, labels)
    with assay.Trainer(tmp_path / "model.onnx", "cpu", 1, batch_size=BATCH, optimizer="sgd", **options) as trainer:
        losses = [trainer.run(samples.numpy(), labels.numpy(), steps=1).loss for _ in range(STEPS)]
        assert trainer.weights().keys() == {k for k, v in module.state_dict().items() if v.is_floating_point()}
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-4)


@pytest.mark.parametrize("ir_version", [3, 8])
def test_the_saved_file_keeps_equal_weights_apart(ir_version, tmp_path):
    """The second norm is frozen, and must not follow the first, whose tensors it was stored as."""
    torch.manual_seed(0)
    module = nn.Sequential(conv_norm(3, 4, 3), nn.ReLU(), conv_norm(4, 4, 3), classifier(4))
    samples, labels, path = pictures()[:BATCH], classes()[:BATCH], tmp_path / "model.onnx"
    export_untrained(module, samples, path, folds=False)
    model = onnx.load(path)
    model.ir_version = ir_version
    onnx.save(model, path)
    with assay.Trainer(path, "cpu", 1, batch_size=BATCH, learning_rate=0.1, frozen=["2.1.*"]) as trainer:
        trainer.run(samples.numpy(), labels.numpy(), steps=3)
        module.load_state_dict({name: torch.tensor(value) for name, value in trainer.weights().items()}, strict=False)
        trainer.write(tmp_path / "trained.onnx")
    assert (module[0][1].weight != 1).all()
    assert (module[2][1].weight == 1).all()
    onnx.checker.check_model(tmp_path / "trained.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "trained.onnx")
    outputs = session.run(None, {session.get_inputs()[0].name: samples.numpy()})
    assert_all_agree(outputs, [module(samples).detach().numpy()])


def test_folded_weights_are_tied_only_in_a_layer_called_twice(tmp_path):
    layer, path = nn.Linear(4, 4), tmp_path / "model.onnx"
    for second, count in ((layer, 2), (copy.deepcopy(layer), 4)):
        export_untrained(nn.Sequential(layer, nn.ReLU(), second), torch.zeros(1, 3, 4), path, folds=True)
        with assay.Trainer(path, "cpu", 1) as trainer:
            assert len(trainer.weights()) == count


def test_an_unoptimised_export_trains_just_the_parameters(tmp_path):
    pytest.importorskip("onnxscript")
    module = nn.Sequential(conv_norm(3, 4, 3), classifier(4)).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (pictures()[:1],), tmp_path / "model.onnx", optimize=False, verbose=False)
    with assay.Trainer(tmp_path / "model.onnx", "cpu", 1) as trainer:
        assert trainer.weights(trained_only=True).keys() == dict(module.named_parameters()).keys()


class Noisy(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.randn_like(x))


@pytest.mark.parametrize("make", [lambda: Noisy(64, 2), lambda: nn.Sequential(nn.Dropout(), nn.Linear(64, 2))])
def test_a_files_own_draws_change_from_step_to_step(make, tmp_path):
    torch.manual_seed(0)
    samples, labels, path = torch.ones(1, 64), np.zeros(1, np.int64), tmp_path / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(make(), (samples,), path, dynamo=False, training=torch.onnx.TrainingMode.TRAINING)
    losses = []
    for seed in (0, 0, 1):
        with assay.Trainer(path, "cpu", 1, batch_size=BATCH, seed=seed) as trainer:
            trainer.learning_rate = 0
            assert trainer.verify(samples.numpy(), labels).passed
            losses += [trainer.run(samples.numpy(), labels, steps=1).loss for _ in range(2)]
    assert losses[:2] == losses[2:4]
    assert len(set(losses)) == 4
