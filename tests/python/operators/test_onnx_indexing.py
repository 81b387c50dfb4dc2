"""Gathers, scatters, running totals, Einsum, orderings, patches, losses and random draws, against outside oracles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper

from assay import Error, Session, UnsupportedError
from onnx_support import (
    TOLERANCE,
    Arrays,
    check,
    declare,
    floats,
    integers,
    make_graph,
    make_model,
    onnx_reference,
    onnx_runtime,
    single_node,
)
from support import assay, assert_all_agree, stage

RNG = np.random.default_rng(0)
NAN = np.float32("nan")


def f(*shape: int) -> np.ndarray:
    return floats(RNG, *shape)


def indices(low: int, high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
    return RNG.integers(low, high, shape).astype(dtype)


def run(model: onnx.ModelProto, inputs: Arrays, backend: str = "cpu") -> list[np.ndarray]:
    return Session(model.SerializeToString(), backend).run(None, dict(inputs))


def all_fed(op_type: str, operands: Sequence[np.ndarray | None], **settings: Any) -> tuple[onnx.ModelProto, Arrays]:
    return single_node(op_type, operands, fed=range(len(operands)), **settings)


def scalar(value: float) -> np.ndarray:
    return np.array([value], np.float32)


BOXES = f(2, 60, 4)
TIED = indices(0, 4, 3, 20, 2, dtype=np.float32)
CASES: list[tuple[str, list[Any], dict[str, Any]]] = [
    ("GatherElements", [f(3, 4, 5), indices(-4, 4, 2, 7, 3, dtype=np.int32)], {"axis": -2, "opset": 11}),
    ("GatherElements", [f(3, 4), indices(0, 4, 3, 0)], {"axis": 1}),
    ("GatherND", [f(3, 4, 5), indices(-3, 3, 2, 6, 2)], {"opset": 11}),
    ("GatherND", [f(2, 3, 4, 5), indices(-4, 4, 2, 3, 6, 1)], {"batch_dims": 2}),
    ("Scatter", [f(3, 4), np.array([[3, 0], [1, 2]]), f(2, 2)], {"axis": 1, "opset": 9}),
    ("ScatterND", [f(3, 4), indices(0, 3, 0, 1), f(0, 4)], {}),
    *(
        (op_type, [indices(-9, 9, 3, 4, dtype=dtype), places, indices(-3, 3, 6, 4, dtype=dtype)], {"reduction": how})
        for op_type, places in [("ScatterElements", indices(-3, 3, 6, 4)), ("ScatterND", indices(-3, 3, 6, 1))]
        for how in ["add", "mul", "max", "min"]
        for dtype in [np.float32, np.int32]
    ),
    ("Trilu", [f(2, 3, 5), np.array(-1)], {"upper": 0}),
    ("Trilu", [f(3, 3) > 0], {}),
    ("CumSum", [f(3, 50, 2), np.array(-2, np.int32)], {"exclusive": 1, "reverse": 1, "opset": 11}),
    ("CumSum", [f(3, 0), np.array(1)], {}),
    ("OneHot", [indices(-7, 7, 2, 3), integers(5), f(2)], {"axis": -2}),
    ("EyeLike", [f(3, 5)], {"k": -1, "dtype": onnx.TensorProto.INT64}),
    ("ReverseSequence", [f(5, 3, 2), integers(0, 5, 2)], {}),
    ("ReverseSequence", [f(2, 4), integers(3, 1)], {"batch_axis": 0, "time_axis": 1}),
    ("TopK", [TIED], {"k": 3, "axis": 1, "opset": 9, "output_count": 2}),
    ("TopK", [TIED, integers(20)], {"axis": -2, "largest": 0, "output_count": 2}),
    ("TopK", [f(2, 3), integers(0)], {"output_count": 2}),
    ("Unique", [TIED], {"sorted": 0, "output_count": 4}),
    ("Unique", [indices(-1, 1, 2, 30, 2)], {"axis": -2, "output_count": 4}),
    ("Unique", [indices(0, 2, 30, 3)], {"axis": 0, "sorted": 0, "output_count": 4}),
    ("Compress", [f(3, 4), np.array([True, False, True])], {"axis": -1}),
    ("Compress", [f(3, 4), np.zeros(5, bool)], {}),
    ("NonMaxSuppression", [BOXES, f(2, 3, 60), integers(2**63 - 1), scalar(0.3), scalar(-0.5)], {}),
    ("NonMaxSuppression", [abs(BOXES), f(2, 3, 60).round(), integers(9), scalar(0.1)], {"center_point_box": 1}),
    ("NonMaxSuppression", [BOXES, f(2, 3, 60)], {"opset": 10}),
    ("NonMaxSuppression", [f(1, 0, 4), f(1, 2, 0), integers(5)], {}),
    (
        "MaxUnpool",
        [f(1, 2, 3), np.arange(6).reshape(1, 2, 3) * 2],
        {"kernel_shape": [3], "strides": [2], "pads": [1, 0]},
    ),
    (
        "Col2Im",
        [f(2, 12, 15), integers(6, 7), integers(2, 3)],
        {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 2, 1, 0]},
    ),
    ("Col2Im", [f(1, 8, 12), integers(3, 4, 3), integers(2, 2, 2)], {}),
    ("CenterCropPad", [f(7, 2, 4), integers(7, 4)], {"axes": [-1, 0]}),
    ("Det", [f(2, 3, 6, 6)], {}),
    ("NegativeLogLikelihoodLoss", [f(4, 3, 2), indices(-1, 3, 4, 2), abs(f(3))], {"ignore_index": -1}),
    ("SoftmaxCrossEntropyLoss", [f(4, 3), indices(0, 3, 4)], {"reduction": "none", "output_count": 2}),
]


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(("op_type", "operands", "settings"), CASES)
def test_against_onnx_runtime(op_type, operands, settings, is_open):
    model, inputs = all_fed(op_type, operands, is_open=True, **settings)
    expected = onnx_runtime(model, inputs)
    check(*((model, inputs) if is_open else single_node(op_type, operands, **settings)), expected)


@pytest.mark.parametrize(
    ("op_type", "operands", "settings"),
    [
        ("CumProd", [f(3, 9), np.array(1)], {"exclusive": 1}),
        ("CumProd", [indices(-3, 4, 9, 2), np.array(0)], {"reverse": 1}),
        ("LogCumSumExp", [np.array([[-np.inf, 900, 901, np.inf, 0, NAN], f(6) - 900], np.float32)], {"axis": 1}),
        ("TensorScatter", [f(2, 5, 3, 2), f(2, 3, 3, 2), integers(4, 11)], {"axis": 1, "mode": "circular"}),
        ("TensorScatter", [f(2, 3, 5, 2), f(2, 3, 2, 2)], {}),
        ("ScatterND", [f(3, 4), indices(-3, 3, 7, 1), f(7, 4)], {"reduction": "mean"}),
        ("Dropout", [f(40, 50), np.array(0.3, np.float32), np.array(True)], {"seed": 7, "output_count": 2}),
        ("Dropout", [f(4, 5), np.array(0.3, np.float32), np.array(False)], {"output_count": 2}),
    ],
)
def test_against_onnx_reference(op_type, operands, settings):
    model, inputs = all_fed(op_type, operands, opset=29, is_open=True, **settings)
    check(model, inputs, onnx_reference(model, inputs))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_integer_mean_rounds_down_and_does_not_overflow(dtype):
    limits = np.iinfo(dtype)
    terms = RNG.integers(limits.min, limits.max, (7, 20), dtype)
    operands = [terms[:1], np.zeros((6, 20), np.int64), terms[1:]]
    expected = (terms.astype(object).sum(0, keepdims=True) // 7).astype(dtype)
    check(*all_fed("ScatterElements", operands, opset=29, reduction="mean"), [expected])


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("abcd,dbe->eca", [(2, 3, 4, 5), (5, 3, 6)]),
        ("...d,df->...f", [(2, 3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j...->...i", [(2, 3, 4, 5), (5, 3, 4)]),
        ("ij,...j->i...", [(2, 3), (3,)]),
        ("a...b->b...", [(2, 3, 4, 5)]),
        ("ijk,jkl->li", [(2, 3, 1), (1, 4, 5)]),
        ("i,j", [(3,), (4,)]),
        ("ij,ij->ij", [(3, 4), (1, 4)]),
        ("ij,jk", [(3, 1), (4, 2)]),
        ("ij,k->", [(3, 4), (2,)]),
        (",i->i", [(), (3,)]),
        ("ii", [(4, 4)]),
        ("iji...i->j...i", [(3, 2, 3, 4, 3)]),
        ("ijij,jk->ik", [(2, 3, 2, 3), (3, 4)]),
        (" bA , aZ ", [(2, 3), (4, 5)]),
        ("ab,bc,cd,b->da", [(2, 3), (3, 4), (4, 5), (3,)]),
        ("ij,jk->ik", [(3, 0), (0, 2)]),
        ("bij,bj->bi", [(0, 2, 3), (0, 3)]),
    ],
)
def test_einsum(equation, shapes, is_open):
    operands = [np.asarray(f(*shape)) for shape in shapes]
    check(*all_fed("Einsum", operands, equation=equation, is_open=is_open), [np.einsum(equation, *operands)])


def test_einsum_of_integers_and_over_an_ellipsis():
    a, b = indices(-9, 9, 2, 3, 4), indices(-9, 9, 4, 5)
    check(*all_fed("Einsum", [a, b], equation="...j,jk->k"), [(a @ b).sum((0, 1))])


def test_nan_sorts_above_every_number():
    x = np.array([1, NAN, -np.inf, np.inf, NAN, -0.0, 0], np.float32)
    order = integers(1, 4, 3, 0, 5, 6, 2)
    check(*all_fed("TopK", [x, integers(7)], output_count=2), [x[order], order])
    check(*all_fed("Unique", [x], output_count=4), np.unique(x, True, True, True))


def test_unique_of_nothing():
    check(*all_fed("Unique", [f(0, 3)], output_count=4), [f(0), integers(), integers(), integers()])


def test_suppression_at_the_size_of_a_detector():
    rng = np.random.default_rng(1)
    boxes = rng.random((1, 25000, 4), np.float32) * np.float32([640, 640, 200, 200])
    operands = [boxes, rng.random((1, 80, 25000), np.float32), integers(100), scalar(0.45), scalar(0.25)]
    model, inputs = single_node("NonMaxSuppression", operands, fed=(0, 1), center_point_box=1)
    assert_all_agree(run(model, inputs), onnx_runtime(model, inputs))


@pytest.mark.parametrize(
    ("op_type", "operands", "settings", "complaint"),
    [
        ("GatherElements", [f(3), integers(3)], {}, "index 3 is out of range"),
        ("GatherElements", [f(3, 2), indices(0, 3, 1, 3)], {}, "do not address"),
        ("GatherND", [f(3, 2), indices(0, 2, 2, 1)], {"batch_dims": 1}, "do not address"),
        ("ScatterND", [f(3), np.array([[-4]]), f(1)], {}, "index -4 is out of range"),
        ("ScatterND", [f(3, 2), np.array([[0]]), f(1, 3)], {}, "the updates have shape"),
        ("TensorScatter", [f(1, 4, 2), f(1, 2, 2), integers(3)], {"opset": 24}, "index 4 is out of range"),
        ("ReverseSequence", [f(3, 1), integers(4)], {}, "out of range"),
        ("Compress", [f(2), np.array([False, False, True])], {}, "out of range"),
        ("TopK", [f(3), integers(4)], {"output_count": 2}, "k is 4"),
        ("NonMaxSuppression", [f(1, 3, 4), f(1, 1, 2)], {}, "do not fit"),
        ("NonMaxSuppression", [f(1, 3, 4), f(1, 1, 3), integers(1), scalar(2)], {}, "outside"),
        ("MaxUnpool", [f(1, 1, 1), np.array([[[2]]])], {"kernel_shape": [2]}, "out of range"),
        ("Col2Im", [f(1, 2, 3), integers(3), integers(2)], {}, "cannot be reshaped"),
        ("Det", [f(2, 3)], {}, "square"),
        ("SoftmaxCrossEntropyLoss", [f(1, 3), integers(3)], {}, "out of range"),
        ("Einsum", [f(2, 3)], {"equation": "ij->k"}, "no equation"),
        ("Einsum", [f(2, 3)], {"equation": "ij,jk"}, "no equation"),
        ("Einsum", [f(2, 3)], {"equation": "i..j"}, "no equation"),
        ("Einsum", [f(2, 3)], {"equation": "i->"}, "rank|axes"),
        ("Einsum", [f(2, 3)], {"equation": "ii"}, "cannot be reshaped"),
        ("Einsum", [f(2, 3), f(3, 2)], {"equation": "ij,ij->"}, "broadcast|expand"),
    ],
)
def test_bad_input_is_an_error(op_type, operands, settings, complaint):
    model, inputs = all_fed(op_type, operands, is_open=True, **settings)
    with pytest.raises(Error, match=complaint):
        run(model, inputs)


@pytest.mark.parametrize(
    ("op_type", "operands", "settings"),
    [
        ("ArrayFeatureExtractor", [f(5), integers(4, 0)], {}),
        ("Binarizer", [f(3, 4)], {"threshold": 0.5}),
        ("Scaler", [indices(0, 9, 3, 2)], {"offset": [1.5, 2.0], "scale": [0.5, 3.0]}),
        *(("Normalizer", [f(3, 4) * np.float32([[1], [0], [1]])], {"norm": norm}) for norm in ["MAX", "L1", "L2"]),
        ("LinearRegressor", [f(3, 4)], {"targets": 2, "coefficients": f(8).tolist(), "intercepts": [1.0, 2.0]}),
    ],
)
def test_features(op_type, operands, settings):
    model, inputs = all_fed(op_type, operands, domain="ai.onnx.ml", is_open=True, **settings)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    check(model, inputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize(
    ("op_type", "operands", "settings"),
    [
        ("GatherND", [f(2, 3, 4), indices(-3, 3, 2, 5, 1)], {"batch_dims": 1}),
        ("ReverseSequence", [f(5, 3, 2), integers(0, 5, 2)], {}),
        ("ScatterElements", [f(3, 4), indices(-4, 4, 3, 6), f(3, 6)], {"axis": 1, "reduction": "max"}),
        ("TopK", [TIED, integers(3)], {"axis": 1, "largest": 0, "output_count": 2}),
        ("Einsum", [f(2, 3, 4), f(4, 5)], {"equation": "...j,jk->k..."}),
    ],
)
def test_optimized_model_is_written(tmp_path, op_type, operands, settings):
    model, inputs = single_node(op_type, operands, **settings)
    assay("convert", *stage(tmp_path, model), tmp_path / "out.onnx", "--optimize")
    assert_all_agree(onnx_runtime(onnx.load(tmp_path / "out.onnx"), inputs), onnx_runtime(model, inputs), TOLERANCE)


@pytest.mark.parametrize(
    ("op_type", "operands", "settings"), [case for case in CASES if case[0].startswith(("Gather", "Scatter"))]
)
def test_made_up_indices_are_valid(op_type, operands, settings):
    session = Session(all_fed(op_type, operands, **settings)[0].SerializeToString())
    assert session.verify(session.random_feeds()).passed


# ---- Random draws ----

DRAWS = 20000


def drawn(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    """The outputs, which must be the same in every session."""
    outputs = run(model, inputs)
    check(model, inputs, outputs)
    return outputs


def test_the_stream_is_philox():
    """Random123's known answer for a key and a counter of zeros starts with these two words."""
    (y,) = drawn(*single_node("RandomUniform", [], shape=[1], dtype=onnx.TensorProto.DOUBLE))
    assert y[0] == (0x6627E8D5 >> 5) / 2**27 + (0xE169C58D >> 6) / 2**53


@pytest.mark.parametrize(
    ("op_type", "settings", "oracle"),
    [
        ("RandomUniformLike", {"low": -1.0, "high": 3.0}, RNG.uniform(-1, 3, DRAWS)),
        ("RandomNormalLike", {"mean": 2.0, "scale": 0.5, "seed": 1.5}, RNG.normal(2, 0.5, DRAWS)),
        ("Bernoulli", {}, RNG.binomial(1, 0.3, DRAWS)),
    ],
)
def test_distribution(op_type, settings, oracle):
    (y,) = drawn(*single_node(op_type, [np.full(DRAWS, 0.3, np.float32)], is_open=True, **settings))
    assert y.dtype == np.float32
    # Kolmogorov and Smirnov's distance, which honest samples exceed once in a thousand.
    distance = abs(np.searchsorted(np.sort(y), oracle) - np.searchsorted(np.sort(oracle), oracle)).max() / DRAWS
    assert distance < 1.95 * np.sqrt(2 / DRAWS)


def test_multinomial():
    chances = np.array([[0.1, 0.6, 0, 0.3], [0.5, 0, 0, 0.5]], np.float32)
    with np.errstate(divide="ignore"):
        (y,) = drawn(*single_node("Multinomial", [np.log(chances) + 500], sample_size=DRAWS // 4))
    assert y.dtype == np.int32
    shares = (y[..., None] == np.arange(4)).mean(1)
    np.testing.assert_allclose(shares, chances, rtol=0.15)


def test_twin_nodes_draw_apart():
    nodes = [helper.make_node("RandomNormal", [], [name], shape=[DRAWS], seed=1.0) for name in "ab"]
    a, b = drawn(make_model(nodes, {}, outputs=["a", "b"]), {})
    assert abs(np.corrcoef(a, b)[0, 1]) < 4 / np.sqrt(DRAWS)


def test_each_iteration_draws_afresh():
    step, going = np.array(0), np.array(True)
    draw = helper.make_node("RandomUniform", [], ["drawn"], shape=[4])
    nodes = [draw, helper.make_node("Identity", ["going"], ["again"])]
    body = make_graph(nodes, [declare("step", step), declare("going", going)], ["again", "drawn"])
    model, inputs = single_node("Loop", [np.array(5), going], body=body)
    (y,) = drawn(model, inputs)
    assert len(np.unique(y)) == 20

    nodes[0] = helper.make_node("Loop", ["step", "going"], ["inner"], body=body)
    outer = make_graph(nodes, [declare("step", step), declare("going", going)], ["again", "inner"])
    with pytest.raises(UnsupportedError, match="random draws"):
        run(*single_node("Loop", [np.array(5), going], body=outer))
