"""What the corpus leaves out: options, computed operands, control flow and signatures, with LiteRT as the oracle."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support import BACKENDS, assay_json, assert_all_agree, refusal, run_model
from tflite_models import OPTIMISED, Operator, Subgraph, Tensor, build, constant, options, pack, run_litert, save

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RANDOM = np.random.default_rng(7)


def ints(*values: Any) -> Tensor:
    return constant(values, np.int32)


def given(*values: Any) -> Tensor:
    """Integers that the model takes as an input, so that the importer cannot know them."""
    tensor = Tensor(np.shape(values), np.int32)
    FEEDS[tensor] = np.array(values, np.int32)
    return tensor


def x(*shape: int, dtype: Any = np.float32) -> Tensor:
    return Tensor(shape, dtype)


def weights(*shape: int) -> Tensor:
    return constant(RANDOM.normal(size=shape), np.float32)


def bytes_of(*shape: int, scales: int = 1, axis: int = 0) -> Tensor:
    return constant(RANDOM.integers(-127, 128, shape), np.int8, scale=RANDOM.uniform(0.01, 0.02, scales), axis=axis)


def op(code: str, inputs: list[Any], table: str = "", dtype: Any = None, count: int = 1, **fields: Any) -> Operator:
    """Its outputs are declared without shapes, as in a file with dynamic ones."""
    outputs = [Tensor([], dtype or inputs[0].dtype) for _ in range(count)]
    return Operator(code, inputs, outputs, options(table + "Options", **fields) if table else None)


def strided(*lists: Any, make: Any = ints, **masks: Any) -> Operator:
    return op("STRIDED_SLICE", [x(4, 5, 6), *(make(*items) for items in lists)], "StridedSlice", **masks)


def transposed(size: int, kernel: int, stride: int, padding: int, make: Any = ints) -> Operator:
    inputs = [make(1, size, size, 3), weights(3, kernel, kernel, 2), x(1, 4, 4, 2), weights(3)]
    fields = {"padding": padding, "strideW": stride, "strideH": stride}
    return op("TRANSPOSE_CONV", inputs, "TransposeConv", np.float32, **fields)


def resize(code: str, table: str, **fields: Any) -> Operator:
    return op(code, [x(1, 5, 4, 2), ints(8, 3)], table, **fields)


FEEDS: dict[Tensor, np.ndarray] = {}
WINDOW = {"strideW": 2, "strideH": 1}
OPERATORS = {
    "conv_grouped": op("CONV_2D", [x(2, 7, 6, 4), weights(6, 3, 2, 2), weights(6)], "Conv2D", **WINDOW),
    "conv_dilated": op(
        "CONV_2D", [x(1, 9, 8, 2), weights(3, 3, 2, 2), weights(3)], "Conv2D", dilationHFactor=2, **WINDOW
    ),
    "conv_hybrid": op("CONV_2D", [x(2, 5, 5, 2), bytes_of(3, 3, 3, 2), weights(3)], "Conv2D", **WINDOW),
    "conv_hybrid_channels": op(
        "CONV_2D", [x(2, 5, 5, 2), bytes_of(3, 3, 3, 2, scales=3), weights(3)], "Conv2D", **WINDOW
    ),
    "depthwise_hybrid": op(
        "DEPTHWISE_CONV_2D",
        [x(2, 5, 5, 2), bytes_of(1, 3, 3, 4, scales=4, axis=3), weights(4)],
        "DepthwiseConv2D",
        depthMultiplier=2,
        **WINDOW,
    ),
    "transposed_same": transposed(8, 3, 2, SAME),
    "transposed_same_odd": transposed(7, 4, 2, SAME),
    "transposed_with_gaps": transposed(12, 1, 3, SAME),
    "transposed_valid_longer": transposed(10, 3, 2, VALID),
    "transposed_computed_same": transposed(7, 5, 2, SAME, given),
    "transposed_computed_valid": transposed(9, 3, 2, VALID, given),
    "dense_flattens": op("FULLY_CONNECTED", [x(2, 3, 4), weights(5, 6), None], "FullyConnected"),
    "dense_keeps_dims": op(
        "FULLY_CONNECTED", [x(2, 3, 4), weights(5, 4), weights(5)], "FullyConnected", keepNumDims=True
    ),
    "dense_hybrid": op(
        "FULLY_CONNECTED", [x(3, 8), bytes_of(5, 8), None], "FullyConnected", asymmetricQuantizeInputs=True
    ),
    "batch_matmul": op("BATCH_MATMUL", [x(2, 1, 4, 3), x(3, 5, 4)], "BatchMatMul", adjX=True, adjY=True),
    "l2_pool": op("L2_POOL_2D", [x(1, 5, 5, 2)], "Pool2D", filterWidth=3, filterHeight=2, **WINDOW),
    "softmax_beta": op("SOFTMAX", [x(2, 5)], "Softmax", beta=0.4),
    "lrn": op(
        "LOCAL_RESPONSE_NORMALIZATION",
        [x(1, 2, 2, 7)],
        "LocalResponseNormalization",
        radius=2,
        bias=1,
        alpha=0.3,
        beta=0.6,
    ),
    "mean_repeated_axis": op("MEAN", [x(2, 3, 4), ints(1, -2, 0)], "Reducer"),
    "min_computed_axes": op("REDUCE_MIN", [x(2, 3, 4), given(2)], "Reducer", keepDims=True),
    "any": op("REDUCE_ANY", [x(6, 2, dtype=bool), ints(1)], "Reducer"),
    "all": op("REDUCE_ALL", [x(6, 2, dtype=bool), ints(1)], "Reducer"),
    "bilinear_corners": resize("RESIZE_BILINEAR", "ResizeBilinear", alignCorners=True),
    "bilinear_half_pixel": resize("RESIZE_BILINEAR", "ResizeBilinear", halfPixelCenters=True),
    "nearest_corners": resize("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", alignCorners=True),
    "nearest_half_pixel": resize("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", halfPixelCenters=True),
    "gelu": op("GELU", [x(9)], "Gelu", approximate=True),
    "sign": op("SIGN", [x(9)]),
    "relu_0_to_1": op("RELU_0_TO_1", [x(9)]),
    "integer_add_relu6": op("ADD", [x(9, dtype=np.int32), ints(2)], "Add", fusedActivationFunction=3),
    "integer_floor_div": op("FLOOR_DIV", [x(9, 1, dtype=np.int32), ints(-3, 2)]),
    "integer_floor_mod": op("FLOOR_MOD", [x(9, 1, dtype=np.int32), ints(-3, 2)]),
    "xor": op("BITWISE_XOR", [x(9, dtype=np.int32), ints(5)]),
    "select_rows": op("SELECT", [x(4, dtype=bool), x(4, 4), x(4, 4)], dtype=np.float32),
    "reshape_by_option": op("RESHAPE", [x(2, 6)], "Reshape", newShape=[3, -1]),
    "reshape_computed": op("RESHAPE", [x(2, 6), given(-1, 4)]),
    "squeeze_all": op("SQUEEZE", [x(1, 2, 1)], "Squeeze"),
    "squeeze_some": op("SQUEEZE", [x(1, 2, 1)], "Squeeze", squeezeDims=[-1]),
    "broadcast_to": Operator("BROADCAST_TO", [x(2, 1), ints(3, 2, 4)], [x()], version=2),
    "pack_last": op("PACK", [x(2, 3), x(2, 3)], "Pack", valuesCount=2, axis=-1),
    "split_rest": op("SPLIT_V", [x(2, 7), ints(2, -1, 1), ints(-1)], "SplitV", count=3, numSplits=3),
    "gather_batches": op("GATHER", [x(2, 4, 3), given([3, 0], [1, 1])], "Gather", axis=1, batchDims=1),
    "gather_batches_apart": op("GATHER", [x(2, 3, 4, 2), ints([3, 0], [1, 2])], "Gather", axis=-2, batchDims=1),
    "embedding": op("EMBEDDING_LOOKUP", [given(2, 0), bytes_of(3, 4)], dtype=np.float32),
    "slice_computed": op("SLICE", [x(4, 5), given(1, 2), given(-1, 2)]),
    "strided_backwards": strided([0, 3, -2], [0, 0, 1], [-1, -2, -1], beginMask=1, endMask=3),
    "strided_shrinks": strided([-1, 1], [0, 2], [1, 1], shrinkAxisMask=3),
    "strided_ellipsis": strided([0, 0, 0, 2], [0, 0, 0, 3], [1] * 4, newAxisMask=5, ellipsisMask=2, shrinkAxisMask=8),
    "strided_offsets": strided([1, 1, 2], [2, 3, 2], [1, 2, 1], offset=True),
    "strided_computed": strided([1, -1, 4], [3, 0, 0], [1, 1, -2], make=given, shrinkAxisMask=2, endMask=4),
    "reverse": op("REVERSE_V2", [x(2, 3, 4), ints(1, 2)]),
    "pad_value": op("PADV2", [x(2, 3), given([1, 0], [2, 1]), constant(1.5, np.float32)]),
    "pad_reflect": op("MIRROR_PAD", [x(3, 4), ints([2, 0], [1, 3])], "MirrorPad", mode=0),
    "pad_symmetric": op("MIRROR_PAD", [x(3, 4), ints([3, 0], [1, 4])], "MirrorPad", mode=1),
    "rank": op("RANK", [x(2, 3)], dtype=np.int32),
    "range": op("RANGE", [constant(value, np.int32) for value in (9, 1, -3)]),
    "where": op("WHERE", [x(3, 4, dtype=bool)], dtype=np.int64),
}


def feed(tensor: Tensor) -> np.ndarray:
    values = np.random.default_rng([3, *tensor.shape, len(FEEDS)]).normal(0, 4, tensor.shape)
    return FEEDS.setdefault(tensor, values > 0 if tensor.dtype is bool else values.astype(tensor.dtype))


def assert_like_litert(model: Path, inputs: list[np.ndarray]) -> None:
    expected = run_litert(model, inputs, OPTIMISED)  # the reference kernels lack some of these operators
    for backend in BACKENDS:
        assert_all_agree(run_model(model, inputs, backend=backend), expected)


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(tmp_path: Path, name: str) -> None:
    graph = Subgraph([OPERATORS[name]])
    assert_like_litert(save(tmp_path, graph), [feed(tensor) for tensor in graph.inputs])


def test_a_mirror_image_of_an_open_axis(tmp_path: Path) -> None:
    """The file's shape of an inner tensor has 1 for what is open."""
    opened = [Tensor([1, 1], signature=[1, -1]) for _ in range(2)]
    padding = op("MIRROR_PAD", [opened[1], ints([0, 0], [3, 2])], "MirrorPad", mode=1)
    model = save(tmp_path, Operator("RELU", opened[:1], opened[1:]), padding)
    assert_like_litert(model, [feed(x(1, 3))])
    assert "MIRROR_PAD" in refusal(model, [feed(x(1, 2))])


@pytest.mark.parametrize("amounts", [[-1, 0], [0, 4], [4, 0]])
def test_a_mirror_image_must_fit_its_axis(tmp_path: Path, amounts: list[int]) -> None:
    model = save(tmp_path, op("MIRROR_PAD", [x(3), ints(amounts)], "MirrorPad", mode=1))
    assert "MIRROR_PAD" in refusal(model, [feed(x(3))])


@pytest.mark.parametrize(("start", "size"), [(-2, 1), (1, -2), (2, 2), (4, -1)])
def test_a_slice_must_fit_its_axis(tmp_path: Path, start: int, size: int) -> None:
    model = save(tmp_path, op("SLICE", [x(3), ints(start), ints(size)]))
    assert f"axis 0 of shape 3 has no slice of size {size} at {start}" in refusal(model, [feed(x(3))])


def test_a_slice_of_an_open_axis(tmp_path: Path) -> None:
    model = save(tmp_path, op("SLICE", [Tensor([1, 1], signature=[-1, -1]), ints(0, 1), ints(-1, 2)]))
    assert_like_litert(model, [feed(x(2, 3))])
    assert "SLICE" in refusal(model, [feed(x(2, 2))])


def test_open_dimensions(tmp_path: Path) -> None:
    image = Tensor([1, 4, 4, 2], signature=[-1, -1, -1, 2], name="image")
    conv = op("DEPTHWISE_CONV_2D", [image, weights(1, 3, 3, 4), weights(4)], "DepthwiseConv2D", **WINDOW)
    dense = op("FULLY_CONNECTED", [conv.outputs[0], weights(3, 4), None], "FullyConnected")
    model = save(tmp_path, conv, dense)
    for shape in ((1, 4, 4, 2), (3, 5, 7, 2)):
        assert_like_litert(model, [feed(x(*shape))])
    assert "image" in refusal(model, [feed(x(1, 4, 4, 3))])


def doubling(name: str = "main") -> Subgraph:
    value = x(2)
    return Subgraph([op("CONCATENATION", [value, value], "Concatenation")], name=name)


def negating(name: str = "main") -> Subgraph:
    return Subgraph([op("NEG", [x(2)])], name=name)


@pytest.mark.parametrize("condition", [True, False])
def test_if(tmp_path: Path, condition: bool) -> None:
    choice = op("IF", [x(1, dtype=bool), x(2)], "If", np.float32, thenSubgraphIndex=1, elseSubgraphIndex=2)
    model = save(tmp_path, Subgraph([choice]), doubling(), negating())
    assert_like_litert(model, [np.array([condition]), feed(x(2))])


@pytest.mark.parametrize("start", [0, 3])
def test_while_may_grow_a_value_or_never_run(tmp_path: Path, start: int) -> None:
    loop = op("WHILE", [x(1, dtype=np.int32), x(2)], "While", count=2, condSubgraphIndex=1, bodySubgraphIndex=2)
    loop.outputs[1].dtype = np.float32
    test = op("LESS", [x(1, dtype=np.int32), ints(3)], dtype=bool)
    count, grow = op("ADD", [x(1, dtype=np.int32), ints(1)], "Add"), doubling().operators[0]
    condition = Subgraph([test], inputs=[test.inputs[0], x(2)])
    model = save(
        tmp_path, Subgraph([loop]), condition, Subgraph([count, grow], outputs=[*count.outputs, *grow.outputs])
    )
    assert_like_litert(model, [np.array([start], np.int32), feed(x(2))])


def with_signatures(folder: Path) -> Path:
    model = schema.ModelT.InitFromPackedBuf(build(doubling(), negating()), 0)
    model.signatureDefs = []
    for index, key in enumerate(["double", "negate"]):
        signature, argument, result = schema.SignatureDefT(), schema.TensorMapT(), schema.TensorMapT()
        argument.name, argument.tensorIndex, result.name, result.tensorIndex = "argument", 0, "result", 1
        signature.signatureKey, signature.subgraphIndex = key, index
        signature.inputs, signature.outputs = [argument], [result]
        model.signatureDefs.append(signature)
    (folder / "model.tflite").write_bytes(pack(model))
    return folder / "model.tflite"


def test_signatures(tmp_path: Path) -> None:
    model, value = with_signatures(tmp_path), feed(x(2))
    assert_all_agree(run_model(model, {"t0": value}), [np.tile(value, 2)])
    assert_all_agree(run_model(model, {"argument": value}, "--signature", "negate"), [-value])
    assert_all_agree(run_model(model, [value], "--signature", "negate", "--output", "result"), [-value])
    assert assay_json("run", model, "--signature", "double")["outputs"][0]["name"] == "result"
    assert 'no signature "halve"; the model has "double", "negate"' in refusal(model, [], "--signature", "halve")


def test_every_unsupported_operator_is_listed(tmp_path: Path) -> None:
    first = op("Frobnicate", [x(2, 4)])
    second = op("FULLY_CONNECTED", [first.outputs[0], weights(3, 4), None], "FullyConnected", weightsFormat=1)
    third = op("TRANSPOSE", [second.outputs[0], given(1, 0)])
    fourth = op("LSH_PROJECTION", [third.outputs[0]])
    fifth = op("CAST", [fourth.outputs[0]], dtype=np.complex64)
    message = refusal(save(tmp_path, first, second, third, fourth, fifth), [])
    assert "Frobnicate: unknown custom operator" in message
    assert "FULLY_CONNECTED: field 1 of its options" in message
    assert "TRANSPOSE: the permutation must be a constant" in message
    assert "LSH_PROJECTION: unknown operator" in message
    assert "CAST: element type complex64 is not supported" in message


def branching(index: int) -> Subgraph:
    return Subgraph([op("IF", [x(1, dtype=bool)] * 2, "If", thenSubgraphIndex=index, elseSubgraphIndex=index)])


INVALID = {
    "subgraph 0 calls itself": [branching(0)],
    "there is no subgraph 4": [branching(4)],
    "call each other too often": [
        *(branching(i + 1) for i in range(25)),
        Subgraph([op("LOGICAL_NOT", [x(1, dtype=bool)])]),
    ],
    "has 8 bytes of data": [Subgraph([op("NEG", [Tensor([3], data=np.zeros(2, np.float32))])])],
    "no earlier operator": [Subgraph([op("NEG", [x(2)])], inputs=[])],
    "input 1 is missing": [Subgraph([op("ADD", [x(2), None])])],
    "do not broadcast": [Subgraph([op("ADD", [x(2), x(3)])])],
}


@pytest.mark.parametrize("message", INVALID)
def test_an_invalid_model_is_explained(tmp_path: Path, message: str) -> None:
    assert message in refusal(save(tmp_path, *INVALID[message]), [])
