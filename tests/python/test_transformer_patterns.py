"""What exporters spell out for transformers: it is recognised where it is right, and only there."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from assay import BadInputError, Session
from onnx_support import floats, onnx_runtime
from support import assert_all_agree

X = floats(np.random.default_rng(0), 2, 5, 24) * 3
SCALARS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "root2": math.sqrt(2), "eps": 1e-5, "k": 0.044715}
CONSTANTS = {**SCALARS, "near_root2": 1.42, "c": math.sqrt(2 / math.pi), "gamma": X[0, 0], "beta": X[0, 1]}
ERF = "a = Div(x, root2) e = Erf(a) g = Add(e, one)"
CENTRED = "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m)"
SPREAD = "v = ReduceMean<axes=[-1]>(s) w = Add(v, eps) r = Sqrt(w)"


def parse(body: str, declared: str = "float[N, T, 24] x", **constants: np.ndarray) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> test ({declared}) => (y) {{ {body} }}')
    used = {name for node in model.graph.node for name in node.input}
    arrays = {name: np.asarray(value, np.float32) for name, value in CONSTANTS.items() if name in used} | constants
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def kernels_of(model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> list[str]:
    session = Session(model.SerializeToString())
    assert_all_agree(session.run(None, feeds), onnx_runtime(model, feeds), 2e-5)
    report = session.verify(feeds)
    assert report.passed, str(report)
    return [step.kernel for step in report.steps]


@pytest.mark.parametrize(
    ("body", "kernel"),
    [
        (f"{ERF} p = Mul(x, g) y = Mul(p, half)", "gelu"),
        (f"{ERF} p = Mul(half, x) y = Mul(p, g)", "gelu"),
        (f"{ERF} p = Div(g, two) y = Mul(p, x)", "gelu"),
        (
            (
                "p = Pow(x, three) q = Mul(p, k) s = Add(x, q) a = Mul(s, c) t = Tanh(a) g = Add(t, one) "
                "h = Mul(x, half) y = Mul(h, g)"
            ),
            "gelu_tanh",
        ),
        (
            (
                "p = Mul(x, k) q = Mul(p, x) s = Add(one, q) u = Mul(x, c) a = Mul(u, s) t = Tanh(a) g = Add(one, t) "
                "h = Mul(x, half) y = Mul(h, g)"
            ),
            "gelu_tanh",
        ),
        (f"{CENTRED} s = Pow(d, two) {SPREAD} n = Div(d, r) z = Mul(n, gamma) y = Add(z, beta)", "layer_norm"),
        (f"{CENTRED.replace('-1', '2')} s = Mul(d, d) {SPREAD} y = Div(d, r)", "layer_norm"),
        (f"s = Pow(x, two) {SPREAD} i = Div(one, r) n = Mul(x, i) y = Mul(gamma, n)", "layer_norm"),
        (f"s = Pow(x, two) {SPREAD} i = Reciprocal(r) y = Mul(i, x)", "layer_norm"),
    ],
)
def test_a_formula_becomes_one_step(body: str, kernel: str) -> None:
    assert kernels_of(parse(body), {"x": X}) == [kernel]


@pytest.mark.parametrize(
    "body",
    [
        f"{ERF.replace('root2', 'near_root2')} p = Mul(x, g) y = Mul(p, half)",
        f"{ERF.replace('one', 'two')} p = Mul(x, g) y = Mul(p, half)",
        f"{ERF} p = Mul(a, g) y = Mul(p, half)",
        f"{CENTRED} s = Pow(x, two) {SPREAD} y = Div(d, r)",
        f"{CENTRED} s = Pow(d, two) {SPREAD.replace('-1', '1')} y = Div(d, r)",
        f"s = Pow(x, two) {SPREAD} i = Div(two, r) y = Mul(x, i)",
    ],
)
def test_a_formula_that_only_looks_alike_is_left(body: str) -> None:
    assert not {"gelu", "layer_norm"} & set(kernels_of(parse(body), {"x": X}))


@pytest.mark.parametrize("length", [3, 700])
def test_a_table_made_from_shapes_is_folded_only_while_it_is_small(length: int) -> None:
    body = """shape = Shape(x) count = Gather(shape, first) places = Range(first, count, step) row = Cast<to=1>(places)
        column = Unsqueeze(row, last) angles = Mul(column, gamma) soft = Softmax(angles) y = Add(x, soft)"""
    model = parse(body, "float[T, 24] x", first=np.array(0), step=np.array(1), last=np.array([1]))
    kernels = kernels_of(model, {"x": floats(np.random.default_rng(0), length, 24)})
    assert ("softmax" in kernels) == (length == 700)


def test_patches_become_a_sequence_without_a_transposition() -> None:
    rng = np.random.default_rng(0)
    body = "p = Conv<strides=[2, 2]>(x, w) r = Reshape(p, shape) t = Transpose<perm=[0, 2, 1]>(r) y = Add(t, beta)"
    model = parse(body, "float[N, 1, 8, 8] x", w=floats(rng, 24, 1, 2, 2), shape=np.array([0, 24, -1]))
    assert "transpose" not in kernels_of(model, {"x": floats(rng, 2, 1, 8, 8)})


@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_a_token_outside_the_table_is_an_error(backend: str, index: int) -> None:
    session = Session(parse("y = Gather(table, x)", "int64[N] x", table=X[0]).SerializeToString(), backend)
    with pytest.raises(BadInputError, match=f"Gather.*index {index} is out of range for an axis of size 5"):
        session.run(None, {"x": np.array([0, index])})
    np.testing.assert_array_equal(session.run(None, {"x": np.array([4, -5])})[0], X[0, [4, 0]])


def test_a_model_of_over_four_gigabytes_loads_from_external_data(tmp_path: Path) -> None:
    """The file is a hole but for its marked rows."""
    rows, width, tail = 1_100_000, 1024, X[0, 0].repeat(43)[:1024]
    marked = {0: 1.0, 524_288: 2.0, 1_048_577: 3.0, rows - 1: 4.0}
    with (tmp_path / "weights").open("wb") as file:
        for row, value in marked.items():
            file.seek(row * width * 4)
            file.write(np.full(width, value, np.float32).tobytes())
        file.write(tail.tobytes())
    model = parse("found = Gather(table, x) y = Add(found, tail)", "int64[N] x")
    for name, dims, offset in (("table", [rows, width], 0), ("tail", [width], rows * width * 4)):
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        for key, entry in {"location": "weights", "offset": offset, "length": math.prod(dims) * 4}.items():
            tensor.external_data.add(key=key, value=str(entry))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (y,) = Session(tmp_path / "model.onnx").run(None, {"x": np.array([*marked, 7])})
    np.testing.assert_array_equal(y, np.float32([*marked.values(), 0])[:, None] + tail)
