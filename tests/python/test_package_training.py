"""assay.Trainer and assay.train."""

from pathlib import Path

import numpy as np
import pytest

import assay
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
