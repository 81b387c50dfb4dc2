"""ONNX's attention operators and their kin, where the node tests are thin: open ranks, mixed options, bad input."""

from typing import Any

import numpy as np
import pytest
from onnx import TensorProto, helper

from assay import Error, Session
from onnx_support import check, floats, integers, make_graph, make_model, onnx_reference, pick, single_node


def check_node(op_type: str, operands: list[np.ndarray | None], opset: int, **options: Any) -> None:
    for is_open in (False, True):
        model, inputs = single_node(
            op_type, operands, fed=range(len(operands)), opset=opset, is_open=is_open, **options
        )
        check(model, inputs, onnx_reference(model, inputs))


@pytest.mark.parametrize("seed", range(40))
def test_attention(seed: int) -> None:
    rng = np.random.default_rng(seed)
    opset, batch, queries, keys = pick(rng, 23, 24, 25), 2, pick(rng, 1, 4), pick(rng, 3, 5)
    heads, shared = pick(rng, (2, 2), (4, 2), (3, 1))
    options = {
        "is_causal": pick(rng, 0, 1),
        "qk_matmul_output_mode": pick(rng, 1, 2, 3),
        "softcap": pick(rng, 0.0, 1.5),
    }
    operands = [floats(rng, batch, *shape) for shape in ((heads, queries, 4), (shared, keys, 4), (shared, keys, 6))]
    is_packed = pick(rng, False, True)
    if is_packed:
        operands = [x.transpose(0, 2, 1, 3).reshape(batch, x.shape[2], -1) for x in operands]
    if is_packed or opset < 25:
        options |= {"q_num_heads": heads, "kv_num_heads": shared}
    if opset == 25:
        options |= {"left_window_size": pick(rng, -1, 0, 2), "right_window_size": pick(rng, -1, 1)}
    cache = pick(rng, "none", "past", "lengths" if opset > 23 else "past")
    past = pick(rng, 0, 2) if cache == "past" else 0
    scores = floats(rng, *pick(rng, (), (heads,), (batch, 1)), queries, past + keys - pick(rng, 0, int(opset > 23)))
    operands.append(pick(rng, None, scores, scores > 0.3))
    if cache == "past":
        operands += [floats(rng, batch, shared, past, 4), floats(rng, batch, shared, past, 6)]
    if cache == "lengths":
        operands += [None, None, integers(keys, 1)]
    check_node("Attention", operands, opset, output_count=4, **options)


def test_attention_shows_its_products_before_the_cap_and_takes_a_scale_of_zero() -> None:
    rng = np.random.default_rng(0)
    query, key, value = (floats(rng, 1, 2, 3, 4) for _ in range(3))
    model, inputs = single_node("Attention", [query, key, value], opset=23, output_count=4, softcap=0.5)
    products = Session(model.SerializeToString()).run(["y3"], inputs)[0]
    np.testing.assert_allclose(products, query @ key.swapaxes(2, 3) / 2, atol=1e-6)
    check_node("Attention", [query, key, value], 23, scale=0.0)


def test_float16_attention_does_not_overflow() -> None:
    big = np.full((1, 1, 2, 64), 200, np.float16)
    check(*single_node("Attention", [big, big, big], opset=23), [big])


def test_flex_attention_captures_outer_values() -> None:
    rng = np.random.default_rng(0)
    inputs = {"q": floats(rng, 2, 4, 3, 4), "k": floats(rng, 2, 2, 5, 4), "v": floats(rng, 2, 2, 5, 6)}
    inputs["bias"] = floats(rng, 4, 3, 5)
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, None)
    body = make_graph([helper.make_node("Add", ["scores", "bias"], ["biased"])], [scores], ["biased"])
    flex = helper.make_node("FlexAttention", ["q", "k", "v"], ["y"], domain="ai.onnx.preview", score_mod=body)
    model = make_model([flex], inputs, opset=25, is_open=True)
    model.opset_import.append(helper.make_opsetid("ai.onnx.preview", 1))
    plain = make_model([helper.make_node("Attention", list(inputs), ["y"])], inputs, opset=25)
    check(model, inputs, onnx_reference(plain, inputs))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [0, 4])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
def test_rotary_embedding(shape: tuple[int, ...], width: int, interleaved: int) -> None:
    rng = np.random.default_rng(0)
    x, pairs = floats(rng, *shape), (width or 8) // 2
    options = {"num_heads": 2, "rotary_embedding_dim": width, "interleaved": interleaved}
    positions = rng.integers(0, 9, (2, 3))
    check_node("RotaryEmbedding", [x, floats(rng, 9, pairs), floats(rng, 9, pairs), positions], 23, **options)
    check_node("RotaryEmbedding", [x, floats(rng, 2, 3, pairs), floats(rng, 2, 3, pairs)], 23, **options)


@pytest.mark.parametrize("tokens", [0, 3])
@pytest.mark.parametrize(("queries", "values"), [(4, 0), (2, 6)])
def test_linear_attention(queries: int, values: int, tokens: int) -> None:
    rng = np.random.default_rng(0)
    states = values or 2
    query, key, value, decay, beta = (floats(rng, 2, tokens, n) for n in (queries * 3, 6, states * 5, states * 3, 1))
    operands = [query, key, value, floats(rng, 2, states, 3, 5), -abs(decay), beta]
    check_node("LinearAttention", operands, 29, output_count=3, q_num_heads=queries, kv_num_heads=2, v_num_heads=values)


@pytest.mark.parametrize("length", [0, 1, 7])
def test_causal_conv_of_open_length(length: int) -> None:
    rng = np.random.default_rng(0)
    operands = [floats(rng, 2, 4, length), floats(rng, 4, 1, 3), floats(rng, 4), floats(rng, 2, 4, 4)]
    model, inputs = single_node(
        "CausalConvWithState",
        operands,
        fed=(0, 3),
        opset=29,
        is_open=True,
        output_count=2,
        dilation=2,
        activation="silu",
    )
    check(model, inputs, onnx_reference(model, inputs))


def ones(*shape: int) -> np.ndarray:
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("op_type", "operands", "options", "message"),
    [
        ("Attention", [ones(1, 3, 2, 4), ones(1, 2, 2, 4), ones(1, 2, 2, 4)], {}, "cannot be reshaped"),
        ("Attention", [ones(1, 2, 4)] * 3, {}, "q_num_heads"),
        ("Attention", [*[ones(1, 1, 2, 4)] * 3, None, ones(1, 1, 2, 4)], {}, "past_value"),
        ("Attention", [ones(1, 1, 2, 4)] * 3, {"qk_matmul_output_mode": 4}, "0 to 3"),
        ("RotaryEmbedding", [ones(1, 1, 1, 4), ones(3, 2), ones(3, 2), np.array([[3]])], {}, "out of range"),
        ("LinearAttention", [ones(1, 2, 4)] * 3, {"q_num_heads": 2, "kv_num_heads": 2}, "update rule"),
        ("LinearAttention", [ones(1, 2, 4)] * 3, {"q_num_heads": 2, "kv_num_heads": 0}, "at least 1"),
        ("CausalConvWithState", [ones(1, 2, 4), ones(2, 1, 3), None, ones(1, 2, 3)], {}, "cannot be reshaped"),
        ("GroupedMatMul", [ones(2, 3), ones(2, 3, 4), np.array([[0], [2]])], {}, "out of range"),
    ],
)
def test_bad_input(op_type: str, operands: list[np.ndarray | None], options: dict[str, int], message: str) -> None:
    model, inputs = single_node(op_type, operands, opset=29, **options)
    with pytest.raises(Error, match=message):
        Session(model.SerializeToString()).run(None, inputs)
