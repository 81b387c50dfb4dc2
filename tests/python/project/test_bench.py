"""The benchmark counts an engine's time only if its output is right. Nothing here depends on how long a run takes."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx.parser
import onnx.reference
import pytest

from bench import publish, report
from bench.agreement import disagreement, first_disagreement
from bench.generation import Generation
from bench.measure import Method, measure
from bench.models import GROUPS, MODELS, SUITE, Model
from bench.results import CROWDED, Results, Row, Timing
from bench.twin import write_twin
from support import REPOSITORY

METHOD = Method(rounds=2, starts=1, row_seconds=math.inf, turn_seconds=0)
SMALL = Model("small", "A small model", "small.onnx")
# With two inputs, two outputs, and each pattern that LiteRT's twin rewrites.
SMALL_TEXT = """<ir_version: 8, opset_import: ["" : 17]>
small (float[1, 2, 4, 6] x, float[1, 5] y) => (float[1, 6, 2, 3] picture, float[1, 5] vector)
<int64[5] groups = {1, 3, 2, 2, 3}, int64[4] whole = {1, 6, 2, 3}, float two = {2}> {
    positive = Relu(x)
    a = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(positive)
    b = Pow(a, two)
    pair = Concat<axis = 1>(a, b)
    c = Sigmoid(a)
    triple = Concat<axis = 1>(a, b, c)
    grouped = Reshape(triple, groups)
    swapped = Transpose<perm = [0, 2, 1, 3, 4]>(grouped)
    picture = Reshape(swapped, whole)
    invalid = IsNaN(y)
    guarded = Where(invalid, two, y)
    vector = Tanh(guarded)
}"""


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """The small model, laid out as an exported one, with the outputs of ONNX's reference evaluator."""
    model = onnx.parser.parse_model(SMALL_TEXT)
    onnx.save(model, SMALL.file(tmp_path))
    inputs = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((1, 2, 4, 6), (1, 5))]
    expected = onnx.reference.ReferenceEvaluator(model).run(None, dict(zip("xy", inputs, strict=True)))
    SMALL.save_tensors(tmp_path, inputs, expected)
    return tmp_path


def test_right_outputs_are_timed(folder: Path) -> None:
    write_twin(SMALL.file(folder), [np.load(file) for file in SMALL.input_files(folder)], SMALL.twin(folder))
    row = measure(SMALL, folder, 2, ("assay", "onnxruntime", "litert"), METHOD)
    assert len(row.timings) == 3
    for timing in row.timings.values():
        assert (timing.failure, timing.remark, len(timing.turns_ms)) == (None, None, 2)
        assert timing.start_ms > timing.load_ms > 0
        assert timing.peak_megabytes > 0


def test_a_wrong_second_output_is_not_timed(folder: Path) -> None:
    file = SMALL.expected_files(folder)[1]
    np.save(file, np.load(file) + np.float32([0, 0, 0.01, 0, 0]))
    row = measure(SMALL, folder, 1, ("assay", "onnxruntime"), METHOD)
    assert row.ratio is None
    for timing in row.timings.values():
        assert (timing.is_wrong, timing.median_ms, timing.start_ms) == (True, None, None)
        assert timing.failure == "1 of 5 output elements differ from the expected ones"


def test_an_engine_that_cannot_load_the_model_is_reported(folder: Path) -> None:
    SMALL.file(folder).write_bytes(b"")
    row = measure(SMALL, folder, 1, ("assay", "litert"), METHOD)
    assert list(row.timings) == ["assay"]  # LiteRT has no twin
    assert row.ours.failure
    assert not row.ours.is_wrong


def test_a_missing_output_disagrees() -> None:
    assert first_disagreement([np.ones(1)], [np.ones(1)] * 2, exact=True) == "there are 1 outputs, not 2"


@pytest.mark.parametrize(
    ("actual", "agrees"),
    [([1.0019, -1], True), ([1.0021, -1], False), ([np.nan, -1], False), ([[1, -1]], False)],
)
def test_the_rule_of_agreement(actual: list, agrees: bool) -> None:
    assert (disagreement(np.float32(actual), np.float32([1, -1])) is None) == agrees


@pytest.mark.parametrize(
    ("actual", "exact", "agrees"),
    [([100, -100], True, True), ([99, -100], True, False), ([75, -75], False, True), ([74, -75], False, False)],
)
def test_the_rule_for_int8(actual: list, exact: bool, agrees: bool) -> None:
    assert (disagreement(np.int8(actual), np.int8([100, -100]), exact=exact) is None) == agrees


@pytest.mark.usefixtures("corpus")
def test_an_int8_model_is_timed_beside_litert(tmp_path: Path) -> None:
    row = measure(MODELS["mlperf-kws-int8"], tmp_path, 2, ("assay", "onnxruntime", "litert"), METHOD)
    assert {engine: timing.failure for engine, timing in row.timings.items()} == dict.fromkeys(
        ["assay", "litert", CROWDED]
    )


class Fibonacci:
    """A language model whose next token is the sum of the last two, of which one must come from its cache."""

    version = ""

    def step(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        tokens, mask, positions, past = inputs
        cache = np.concatenate([past, tokens], 1)
        assert mask.shape == cache.shape
        assert positions.tolist() == [list(range(past.size, cache.size))]
        return [np.eye(30)[tokens + cache[0, -2]], cache]


def test_every_run_generates_from_the_prompt() -> None:
    prompt = [np.array([[1, 2]]), np.ones((1, 2)), np.array([[0, 1]]), np.zeros((1, 0), int)]
    generation = Generation(Fibonacci(), prompt, 4)
    for _ in range(2):
        generation.run()
        assert generation.outputs()[0].argmax(1).tolist() == [5, 8, 13, 21]


def row_of(model: Model, peer_ms: float) -> Row:
    timings = {
        "assay": Timing("1.0", turns_ms=[1, 2, 9], start_ms=70),
        "onnxruntime": Timing(turns_ms=[peer_ms, peer_ms, 99], start_ms=90),
        "openvino": Timing(failure="it is far off", is_wrong=True),
        "litert": Timing(turns_ms=[50], start_ms=80),
        CROWDED: Timing(turns_ms=[1]),
    }
    return Row(model.name, 1, timings, flops=1e8)


def test_the_ratio_is_against_the_fastest_peer() -> None:
    assert row_of(SMALL, 3).ratio == 1.5


def test_a_mean_needs_every_row_of_its_group() -> None:
    results = Results("a machine", rows=[row_of(model, 2 if model.is_int8 else 8) for model in SUITE[1:]])
    assert results.means(GROUPS["suite"]) == {}
    results.add(row_of(SUITE[0], 8))
    results.add(row_of(SUITE[1], 2))  # in place of an 8, which leaves five ratios of 4 and five of 1
    assert results.means(GROUPS["suite"]) == {1: pytest.approx(2)}


def test_the_table_and_the_chart_come_from_the_saved_results(tmp_path: Path) -> None:
    Results("a machine", core_gflops=100, rows=[row_of(MODELS["resnet18"], 3)]).save(tmp_path / "results.json")
    page = Path(shutil.copy(REPOSITORY / "docs" / "performance.md", tmp_path))
    publish.publish(Results.load(tmp_path / "results.json"), page)
    text = " ".join(page.read_text().split())
    assert "| ResNet-18 | 1 | 2.00 | 3.00 | wrong | 50.0 | 1.50 | 50% | 70 / 80 |" in text
    assert "OpenVINO on ResNet-18: it is far off." in text
    assert {"ResNet-18", "1.50"} <= set(ElementTree.parse(page.with_suffix(".svg")).getroot().itertext())


def test_the_published_table_is_that_of_the_published_results() -> None:
    results = Results.load(publish.DOCS / "performance.json")
    assert report.as_text(results) in (publish.DOCS / "performance.md").read_text(encoding="utf-8")
