"""The float operators of com.microsoft: against ONNX Runtime, or against NumPy where it has no CPU kernel."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper

from assay import Error, Session, UnsupportedError
from onnx_support import Arrays, check, floats, onnx_runtime, pick, single_node

Operands = Sequence[np.ndarray | None]
BATCH, HEADS, SIZE = 2, 2, 4
WIDTH = HEADS * SIZE


def int32(values: Any) -> np.ndarray:
    return np.array(values, np.int32)


def microsoft_node(op_type: str, operands: Operands, **options: Any) -> tuple[onnx.ModelProto, Arrays]:
    model, inputs = single_node(op_type, operands, fed=range(len(operands)), **options)
    model.graph.node[0].domain = "com.microsoft"
    for output in model.graph.output[3:]:  # ONNX Runtime cannot infer the type of the scores
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, inputs


def check_node(op_type: str, operands: Operands, expected: Sequence[np.ndarray] = (), **options: Any) -> None:
    """With declared shapes and with open ranks. ONNX Runtime gives what is not `expected`."""
    model, inputs = microsoft_node(op_type, operands, **options)
    outputs = [array.astype(np.float32) for array in expected] or onnx_runtime(model, inputs)
    check(model, inputs, outputs)
    check(*microsoft_node(op_type, operands, is_open=True, **options), outputs)


def padding_mask(rng: np.random.Generator, form: str, queries: int, keys: int) -> np.ndarray | None:
    return {
        "none": None,
        "ends": int32([keys, 2]),
        "ranges": int32([keys, keys - 1, 1, 0]),
        "offsets": int32([keys, 2, 0, queries, 2 * queries, 0, keys, 2 * keys]),
        "keys": int32([[0] + [1] * (keys - 1), [1] * (keys - 1) + [0]]),
        "pairs": int32(np.eye(queries, keys) + rng.integers(0, 2, (BATCH, queries, keys)) > 0),
        "dummy": int32([[0]]),
    }[form]


@pytest.mark.parametrize("form", ["none", "ends", "ranges", "offsets", "keys", "pairs", "dummy"])
@pytest.mark.parametrize(("past", "unidirectional"), [(0, 0), (0, 1), (2, 1)])
def test_attention(rng: np.random.Generator, form: str, past: int, unidirectional: int) -> None:
    operands = [floats(rng, BATCH, 3, 6), floats(rng, 6, 3 * WIDTH) / 2, floats(rng, 3 * WIDTH)]
    operands += [padding_mask(rng, form, 3, past + 3), floats(rng, 2, BATCH, HEADS, past, SIZE) if past else None]
    # The lowest float swallows the scores, so that a row which is all padding is exactly uniform.
    lowest = float(np.finfo(np.float32).min)
    options = {"unidirectional": unidirectional, "mask_filter_value": lowest if unidirectional else -5.0}
    check_node("Attention", operands, output_count=2 if past else 1, num_heads=HEADS, **options)


def test_attention_with_a_bias_and_wider_values(rng: np.random.Generator) -> None:
    operands = [floats(rng, BATCH, 3, 6), floats(rng, 6, 28), floats(rng, 28), int32([3, 2]), None]
    operands.append(floats(rng, 1, HEADS, 3, 3))
    check_node("Attention", operands, num_heads=HEADS, qkv_hidden_sizes=[8, 8, 12], scale=0.1)


@pytest.mark.parametrize("form", ["none", "ends", "offsets", "keys", "pairs"])
@pytest.mark.parametrize("keys_are", ["packed", "split", "cached"])
def test_multi_head_attention(rng: np.random.Generator, form: str, keys_are: str) -> None:
    past, keys = (2, 3) if keys_are == "cached" else (0, 5)
    shape = (BATCH, HEADS, keys, SIZE) if keys_are == "split" else (BATCH, keys, WIDTH)
    operands = [floats(rng, BATCH, 3, WIDTH), floats(rng, *shape), floats(rng, *shape), floats(rng, 3 * WIDTH)]
    operands += [padding_mask(rng, form, 3, 5), floats(rng, BATCH, 1, 3, 5)]
    operands += [floats(rng, BATCH, HEADS, past, SIZE) for _ in range(2 if past else 0)]
    check_node("MultiHeadAttention", operands, output_count=4 if past else 1, num_heads=HEADS)


@pytest.mark.parametrize(("queries", "keys"), [(3, 3), (1, 4), (2, 4)])
def test_unidirectional_multi_head_attention(rng: np.random.Generator, queries: int, keys: int) -> None:
    operands = [floats(rng, BATCH, queries, WIDTH), floats(rng, BATCH, keys, WIDTH), floats(rng, BATCH, keys, 12)]
    check_node("MultiHeadAttention", operands, num_heads=HEADS, unidirectional=1)


def test_multi_head_attention_on_interleaved_operands(rng: np.random.Generator) -> None:
    all_three = floats(rng, BATCH, 3, HEADS, 3, SIZE)
    apart = [all_three[:, :, :, part].reshape(BATCH, 3, WIDTH) for part in range(3)]
    expected = onnx_runtime(*microsoft_node("MultiHeadAttention", apart, num_heads=HEADS))
    check_node("MultiHeadAttention", [all_three], expected, num_heads=HEADS)
    check_node("MultiHeadAttention", [apart[0], all_three[:, :, :, 1:].copy()], expected, num_heads=HEADS)


@pytest.mark.parametrize("seed", range(30))
def test_group_query_attention(seed: int) -> None:
    rng = np.random.default_rng(seed)
    # A prompt, one into a roomy cache, the next token of unequal sequences, the same with room, and a later chunk.
    queries, past, ends = [(3, 0, [3, 3]), (3, 6, [3, 3]), (1, 4, [5, 3]), (1, 8, [5, 3]), (2, 3, [5])][seed % 5]
    batch, total = len(ends), max(ends)
    operands = [floats(rng, batch, queries, heads * 16) for heads in (4, 2, 2)]
    if pick(rng, False, True):
        operands = [np.concatenate(operands, 2), None, None]
    operands += [floats(rng, batch, 2, past, 16) if past else None for _ in range(2)]
    operands += [int32(ends) - 1, int32(total)]
    rotates = pick(rng, 0, 1)
    operands += [floats(rng, 9, 8) if rotates else None for _ in range(2)]
    operands.append(pick(rng, None, rng.integers(0, 6, (batch, queries))) if rotates else None)
    operands += [pick(rng, None, floats(rng, batch, 1, queries, total)), pick(rng, None, None, floats(rng, 4))]
    options = {"do_rotary": rotates, "rotary_interleaved": pick(rng, 0, 1), "softcap": pick(rng, 0.0, 2.0)}
    options |= {"local_window_size": pick(rng, -1, 2), "smooth_softmax": pick(rng, 0, 0, 1)}
    check_node("GroupQueryAttention", operands, output_count=3, num_heads=4, kv_num_heads=2, **options)


@pytest.mark.parametrize("causal", [0, 1])
def test_group_query_attention_on_a_padded_prompt(rng: np.random.Generator, causal: int) -> None:
    operands = [*floats(rng, 3, BATCH, 4, 16), None, None, int32([3, 1]), int32(4)]
    check_node("GroupQueryAttention", operands, output_count=3, num_heads=2, kv_num_heads=2, causal=causal)


def test_group_query_attention_checks_its_lengths(rng: np.random.Generator) -> None:
    token, past = floats(rng, 1, 1, 8), floats(rng, 1, 1, 2, 8)
    operands = [token, token, token, past, past, int32([4]), int32(5)]
    model, inputs = microsoft_node("GroupQueryAttention", operands, num_heads=1, kv_num_heads=1)
    with pytest.raises(Error, match="out of range"):
        Session(model.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("shape", [(BATCH, 3, 16), (BATCH, HEADS, 3, 8)])
@pytest.mark.parametrize("options", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4, "num_heads": HEADS}])
def test_rotary_embedding(rng: np.random.Generator, shape: tuple[int, ...], options: dict[str, int]) -> None:
    tables = [floats(rng, 9, options.get("rotary_embedding_dim", 8) // 2) for _ in range(2)]
    for positions in (np.array([2]), rng.integers(0, 9, (BATCH, 3))):
        check_node("RotaryEmbedding", [floats(rng, *shape), positions, *tables], **options)


@pytest.mark.parametrize(("segments", "mask", "positions"), [(0, 0, 0), (1, 1, 0), (0, 1, 1), (1, 0, BATCH)])
def test_embed_layer_normalization(rng: np.random.Generator, segments: int, mask: int, positions: int) -> None:
    operands = [int32(rng.integers(0, 9, (BATCH, 3))), int32(rng.integers(0, 2, (BATCH, 3))) if segments else None]
    operands += [floats(rng, 9, 8), floats(rng, 5, 8), floats(rng, 2, 8) if segments else None]
    operands += [floats(rng, 8), floats(rng, 8), int32([[1, 1, 1], [1, 0, 0]]) if mask else None]
    operands.append(int32(rng.integers(0, 5, (positions, 3))) if positions else None)
    check_node("EmbedLayerNormalization", operands, output_count=3)


@pytest.mark.parametrize("skip", [(BATCH, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(("kind", "vectors"), [("", 1), ("", 2), ("", 3), ("Simplified", 1), ("Simplified", 2)])
def test_skip_layer_normalization(rng: np.random.Generator, kind: str, vectors: int, skip: tuple[int, ...]) -> None:
    operands = [floats(rng, BATCH, 3, 8), floats(rng, *skip), *floats(rng, vectors, 8)]
    model, inputs = microsoft_node(f"Skip{kind}LayerNormalization", operands, output_count=4)
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    check(model, inputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize("op_type", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_normalizations_written_into_old_opsets(rng: np.random.Generator, op_type: str) -> None:
    operands = [floats(rng, 2, 3, 8), floats(rng, 8)]
    model, inputs = single_node(op_type, operands, opset=12, output_count=2, epsilon=0.1)
    check(model, inputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize(
    ("op_type", "shapes", "options"),
    [
        ("Gelu", [(2, 8)], {}),
        ("FastGelu", [(2, 8)], {}),
        ("FastGelu", [(2, 8), (8,)], {}),
        ("BiasGelu", [(2, 3, 8), (8,)], {}),
        ("QuickGelu", [(2, 8)], {}),
        ("QuickGelu", [(2, 8)], {"alpha": 1.0}),
        ("TransposeMatMul", [(2, 4, 3), (4, 5)], {"transA": 1}),
        ("FusedMatMul", [(4,), (5, 4)], {"transA": 1, "transB": 1}),
        ("Trilu", [(3, 4)], {"upper": 0}),
        ("GridSample", [(1, 2, 4, 4), (1, 3, 3, 2)], {"mode": "bilinear", "padding_mode": "border"}),
    ],
)
def test_simple(rng: np.random.Generator, op_type: str, shapes: list[tuple[int, ...]], options: dict[str, Any]) -> None:
    check_node(op_type, [floats(rng, *shape) for shape in shapes], **options)


def test_operators_on_indices(rng: np.random.Generator) -> None:
    check_node("GatherND", [floats(rng, 3, 4), int32([[2, 1], [0, 3]])])
    check_node("ExpandDims", [floats(rng, 3, 4), int32(-2)])
    check_node("Range", [int32(2), int32(6)])


def test_fused_matmul(rng: np.random.Generator) -> None:
    for flags in itertools.product((0, 1), repeat=4):
        options = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        check_node("FusedMatMul", [floats(rng, 3, 3, 3, 3), floats(rng, 3, 3, 3, 3)], alpha=0.5, **options)


PLAIN_ACTIVATIONS = {"Relu": [], "Sigmoid": [], "Tanh": [], "LeakyRelu": [0.2], "HardSigmoid": [0.3, 0.4]}
GEMM_ACTIVATIONS = {"Elu": [0.7], "Selu": [1.5, 1.1], "Softplus": [], "Softsign": [], "ThresholdedRelu": [0.5]}


@pytest.mark.parametrize(("name", "parameters"), (PLAIN_ACTIVATIONS | GEMM_ACTIVATIONS).items())
def test_fused_gemm(rng: np.random.Generator, name: str, parameters: list[float]) -> None:
    names = ("activation_alpha", "activation_gamma" if name == "Selu" else "activation_beta")
    operands = [floats(rng, 3, 4), floats(rng, 5, 4), floats(rng, 5)]
    check_node("FusedGemm", operands, activation=name, transB=1, beta=0.5, **dict(zip(names, parameters, strict=False)))


@pytest.mark.parametrize(("name", "parameters"), (PLAIN_ACTIVATIONS | {"Clip": [-1.0, 2.0]}).items())
def test_fused_conv(rng: np.random.Generator, name: str, parameters: list[float]) -> None:
    operands = [floats(rng, 1, 2, 4, 4), floats(rng, 3, 2, 3, 3), floats(rng, 3), floats(rng, 1, 3, 4, 4)]
    for count in (2, 4):
        check_node("FusedConv", operands[:count], activation=name, activation_params=parameters or None, pads=[1] * 4)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def test_biases(rng: np.random.Generator) -> None:
    x, bias, weights = floats(rng, 2, 3, 8), floats(rng, 8), floats(rng, 8, 8)
    check_node("BiasAdd", [x, bias, x], [x + bias + x])
    left, right = np.split(x + bias, 2, axis=2)
    check_node("BiasSplitGelu", [x, bias], [left * onnx_runtime(*microsoft_node("Gelu", [right]))[0]])
    check_node("GemmFastGelu", [x, weights, bias], onnx_runtime(*microsoft_node("FastGelu", [x @ weights, bias])))
    for is_inner, rows in enumerate((floats(rng, 1, 3, 8), floats(rng, 2, 1, 8))):
        powers = np.exp(x + rows)
        check_node(
            "BiasSoftmax", [x, rows], [powers / powers.sum(2, keepdims=True)], axis=2, is_inner_broadcast=is_inner
        )


def test_group_norm(rng: np.random.Generator) -> None:
    x, (gamma, beta, bias) = floats(rng, 2, 3, 5, 8), floats(rng, 3, 8)

    def normalized(image: np.ndarray) -> np.ndarray:
        groups = image.reshape(2, 15, 2, 4)
        unit = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
        return unit.reshape(image.shape) * gamma + beta

    first = [image.transpose(0, 3, 1, 2).copy() for image in (x, normalized(x))]
    check_node("GroupNorm", [first[0], gamma, beta], first[1:], groups=2, activation=0, channels_last=0)
    for skip in (floats(rng, 2, 8), floats(rng, 2, 1, 1, 8), floats(rng, 2, 3, 5, 8)):
        total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
        expected = [normalized(total) * sigmoid(normalized(total)), total]
        check_node("SkipGroupNorm", [x, gamma, beta, skip, bias], expected, output_count=2, groups=2, activation=1)


@pytest.mark.parametrize("is_bidirectional", [0, 1])
def test_relative_position_bias(rng: np.random.Generator, is_bidirectional: int) -> None:
    def bucket(query: int, key: int) -> int:
        count = 16 if is_bidirectional else 32
        distance, exact = abs(query - key) if is_bidirectional else max(query - key, 0), count // 2
        if distance >= exact:
            distance = min(exact + int(math.log2(distance / exact) / math.log2(128 / exact) * exact), count - 1)
        return distance + (count if is_bidirectional and key > query else 0)

    by_head, length = floats(rng, HEADS, 32), 140
    expected = by_head[None, :, [[bucket(query, key) for key in range(length)] for query in range(length)]]
    operands = [by_head.reshape(32, HEADS), np.array(length), np.array(length)]
    check_node("RelativePositionBias", operands, [expected], max_distance=128, is_bidirectional=is_bidirectional)


def test_gated_relative_position_bias(rng: np.random.Generator) -> None:
    shapes = [(BATCH, 3, WIDTH), (WIDTH,), (1, HEADS, 3, 3), (SIZE, 6), (6,), (1, HEADS, 1, 1)]
    query, query_bias, positions, weights, bias, factors = operands = [floats(rng, *shape) for shape in shapes]
    heads = (query + query_bias).reshape(BATCH, 3, HEADS, SIZE).swapaxes(1, 2)
    update, reset = np.split(sigmoid((heads @ weights + bias).reshape(BATCH, HEADS, 3, 2, 3).sum(4)), 2, axis=3)
    check_node(
        "GatedRelativePositionBias", operands, [(update * (reset * factors - 1) + 2) * positions], num_heads=HEADS
    )


@pytest.mark.parametrize(("option", "cause"), [("do_rotary", "do_rotary"), ("past_present_share_buffer", "buffer")])
def test_refusals(rng: np.random.Generator, option: str, cause: str) -> None:
    model, inputs = microsoft_node("Attention", [floats(rng, 1, 3, 6), floats(rng, 6, 24)], num_heads=2, **{option: 1})
    with pytest.raises(UnsupportedError, match=cause):
        Session(model.SerializeToString()).run(None, inputs)
