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


HEADS = """q3, k3, v3 = Split<axis=2>(x) q4 = Reshape(q3, heads) k4 = Reshape(k3, heads) v4 = Reshape(v3, heads)
    q = Transpose<perm=[0, 2, 1, 3]>(q4) kt = Transpose<perm=[0, 2, 3, 1]>(k4) v = Transpose<perm=[0, 2, 1, 3]>(v4)"""
SCORES = "p = MatMul(q, kt) s = Div(p, root2)"
PRESCALED = "a = Mul(q, half) b = Mul(kt, half) s = MatMul(a, b)"
GUARDED = "u = Softmax(m) bad = IsNaN(u) w = Where(bad, zero, u)"
MERGED = "o = MatMul(w, v) y = Transpose<perm=[0, 2, 1, 3]>(o)"


def attention_kernels(body: str, length: int) -> list[str]:
    """The first query of the first sequence sees no key."""
    rng = np.random.default_rng(0)
    seen = rng.random((2, 1, length, length)) < 0.7
    seen[0, 0, 0] = False
    constants = {"heads": np.array([0, 0, 2, -1]), "zero": np.float32(0), "never": np.float32(-np.inf)}
    model = parse(f"{HEADS} {body} {MERGED}", "float[N, T, 24] x, bool[N, 1, T, T] seen", **constants)
    return kernels_of(model, {"x": floats(rng, 2, length, 24), "seen": seen})


@pytest.mark.parametrize("length", [2, 21])
@pytest.mark.parametrize(
    "body",
    [
        f"{SCORES} w = Softmax(s)",
        f"{PRESCALED} bias = Where(seen, zero, never) m = Add(s, bias) {GUARDED}",
        f"{SCORES} m = Where(seen, s, never) {GUARDED}",
        f"{SCORES} f = Where(seen, three, s) bias = Where(seen, one, two) m = Add(bias, f) w = Softmax(m)",
    ],
)
def test_attention_becomes_one_step(body: str, length: int) -> None:
    assert [kernel for kernel in attention_kernels(body, length) if kernel != "select"] == ["attention"]


@pytest.mark.parametrize(
    "body",
    [
        f"{SCORES} w = Softmax<axis=2>(s)",
        f"{SCORES} w = LogSoftmax(s)",
        f"{SCORES} m = Where(seen, s, never) {GUARDED.replace('zero', 'one')}",
        "p = MatMul(q, kt) bias = Where(seen, one, two) m = Add(p, bias) s = Mul(m, half) w = Softmax(s)",
    ],
)
def test_what_only_looks_like_attention_is_left(body: str) -> None:
    assert "attention" not in attention_kernels(body, 5)


def test_attention_reads_through_slices_and_repeated_heads() -> None:
    body = f"""x4 = Reshape(x, heads) all = Transpose<perm=[0, 2, 1, 3]>(x4) q = Slice(all, at2, at6, axis)
        pair = Slice(all, at0, at6, axis, step) apart = Unsqueeze(pair, at2) twice = Expand(apart, repeats)
        v = Reshape(twice, repeated) kt = Transpose<perm=[0, 1, 3, 2]>(v) {SCORES} w = Softmax(s) {MERGED}"""
    lists = {"heads": [0, 0, 6, 4], "at0": [0], "at2": [2], "at6": [6], "axis": [1], "step": [3]}
    lists |= {"repeats": [2, 1, 1], "repeated": [2, 4, 5, 4]}
    model = parse(body, **{name: np.array(items) for name, items in lists.items()})
    assert [kernel for kernel in kernels_of(model, {"x": X}) if kernel != "view"] == ["attention"]


@pytest.mark.parametrize("length", [1, 9])
def test_the_attention_operator_with_grouped_heads_is_fused(length: int) -> None:
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 23]>
        test (float[N, T, 32] q, float[N, S, 16] k, float[N, S, 16] v, float[T, S] mask) => (y)
        { y = Attention<q_num_heads=4, kv_num_heads=2>(q, k, v, mask) }""")
    rng = np.random.default_rng(0)
    shapes = {"q": (2, length, 32), "k": (2, 11, 16), "v": (2, 11, 16), "mask": (length, 11)}
    assert "attention" in kernels_of(model, {name: floats(rng, *shape) for name, shape in shapes.items()})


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
