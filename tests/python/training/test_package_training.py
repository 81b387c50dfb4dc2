"""assay.Trainer and assay.train."""

from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import assay
from onnx_support import make_model
from training_data import (
    FLOATS,
    LABELS,
    PIXELS,
    START,
    assert_same_weights,
    classifier,
    cross_entropy,
    descend,
    scores_of,
    weights_of,
)


def open_trainer(backend: str = "cpu", **options) -> assay.Trainer:
    return assay.Trainer(classifier(), backend, 1, batch_size=20, learning_rate=0.1, **options)


def test_run_schedule_and_evaluate(backend: str) -> None:
    trainer = open_trainer(backend, momentum=0.5)
    before = trainer.weights()
    assert trainer.run(FLOATS, LABELS).samples == 60
    trainer.learning_rate = 0.05
    trainer.run({"x": np.asfortranarray(FLOATS)}, LABELS.tolist(), 2)
    expected = descend([0.1, 0.1, 0.1, 0.05, 0.05], momentum=0.5)
    assert (trainer.steps, trainer.learning_rate) == (5, 0.05)
    assert_same_weights(trainer.weights(), expected)
    assert_same_weights(before, START, 0)
    score = trainer.evaluate(FLOATS, LABELS)
    assert score.loss == pytest.approx(cross_entropy(expected), rel=1e-5)
    assert score.accuracy == pytest.approx((scores_of(expected).argmax(1) == LABELS).mean())
    assert trainer.verify(FLOATS, LABELS)


def test_set_save_resume_and_write(tmp_path: Path) -> None:
    first, second = (open_trainer(frozen=["b"], shuffle=True) for _ in range(2))
    first.set_weight("b", [1, 2, 3])
    first.run(FLOATS, LABELS)
    first.save(tmp_path / "state")
    second.resume(tmp_path / "state")
    assert first.run(FLOATS, LABELS) == second.run(FLOATS, LABELS)
    assert list(second.weights(trained_only=True)) == ["w"]
    second.write(tmp_path / "out.onnx")
    second.write(tmp_path / "flat.onnx", into=classifier((1, 24)))
    for name in ("out.onnx", "flat.onnx"):
        assert_same_weights(weights_of(tmp_path / name), first.weights() | {"b": np.float32([1, 2, 3])}, 0)


def normalizer(*operands: str, **options) -> assay.Trainer:
    """A batch norm of one channel, with those as its scale, shift, mean and variance."""
    start = {"scale": 2, "shift": 0.5, "mean": 0, "variance": 1}
    node = helper.make_node("BatchNormalization", ["x", *operands], ["y"])
    model = make_model([node], {"x": COLUMN[:2]}, {name: np.float32([start[name]]) for name in operands})
    return assay.Trainer(model.SerializeToString(), threads=1, batch_size=2, loss="squared-error", **options)


COLUMN = np.float32([[1], [4], [2], [8], [5], [7], [3], [0]])

# Written by the first release after two steps, with a weight of each kind. Users have such files: never write it anew.
CHECKPOINT_OF_VERSION_1 = bytes.fromhex(
    "4153534159434b50010000000000000012010000000000000100000000000000020000000000000009000000000000000100000000000000"
    "02000000000000000400000000000000000000000000c03f000000000000c03f040000000000000001000000000000000100000000000000"
    "010000000000000005000000000000007363616c65b7ef0d4068b599bd35a9133a0000000000000000010000000000000001000000000000"
    "00050000000000000073686966740000003f02000000000000000100000000000000010000000000000004000000000000006d65616e713d"
    "4a3f020000000000000001000000000000000100000000000000080000000000000076617269616e636585eb314005253977"
)


def test_a_stored_checkpoint_goes_on_as_an_unbroken_run(tmp_path: Path) -> None:
    options = {"optimizer": "adamw", "learning_rate": 0.125, "shuffle": True, "seed": 9, "frozen": ["shift"]}
    resumed, unbroken = (normalizer("scale", "shift", "mean", "variance", **options) for _ in range(2))
    (tmp_path / "stored").write_bytes(CHECKPOINT_OF_VERSION_1)
    resumed.resume(tmp_path / "stored")
    assert resumed.steps == 2
    resumed.run(COLUMN, COLUMN, 3)
    unbroken.run(COLUMN, COLUMN, 5)
    assert_same_weights(resumed.weights(), unbroken.weights())


def test_a_statistic_that_is_tied_to_another_weight_is_not_gathered() -> None:
    trainer = normalizer("scale", "shift", "shift", "variance", learning_rate=0.125)
    trainer.run(COLUMN, np.zeros_like(COLUMN), 1)
    normal = (COLUMN[:2] - 0.5) / np.sqrt(1 + 1e-5)
    scale = 2 - 0.125 * np.mean(2 * (2 * normal + 0.5) * normal)
    assert_same_weights(trainer.weights(), {"scale": scale, "shift": 0.5, "variance": 1})


def test_errors() -> None:
    with pytest.raises(assay.BadArgumentError, match='no optimizer "adam"'):
        open_trainer(optimizer="adam")
    with open_trainer() as trainer:
        with pytest.raises(assay.BadInputError, match="48 samples but 47 labels"):
            trainer.run(FLOATS, LABELS[1:])
        with pytest.raises(assay.BadInputError, match="the labels cannot have type"):
            trainer.run(FLOATS, ["cat"] * 48)
        with pytest.raises(assay.BadArgumentError, match="steps cannot be -1"):
            trainer.run(FLOATS, LABELS, -1)
    with pytest.raises(assay.BadArgumentError, match="closed"):
        trainer.weights()


def test_train(tmp_path: Path) -> None:
    np.save(tmp_path / "y.npy", LABELS)
    options = {"optimizer": "sgd", "learning_rate": 0.1, "schedule": "constant", "shuffle": False, "batch_size": 20}
    validation = {"validation_data": {"x": FLOATS}, "validation_labels": tmp_path / "y.npy"}
    result = assay.train(classifier(), PIXELS, LABELS, output=tmp_path / "out.onnx", epochs=2, **options, **validation)
    expected = descend([0.1] * 5)
    assert [epoch.step for epoch in result.epochs] == [3, 5]
    assert result.epochs[-1].validation_loss == pytest.approx(cross_entropy(expected), rel=1e-5)
    assert_same_weights(weights_of(result.path), expected)
    with pytest.raises(assay.Error, match="out of range"):
        assay.train(classifier(), PIXELS, LABELS + 1, output=result.path)
