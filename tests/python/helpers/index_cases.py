"""Every operator that takes an index, a size, a count, a label, a position or an axis from a tensor."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

import caffe2_wire as wire
import tflite_models as tflite
from onnx_support import Arrays, integers, make_model, reals

MICROSOFT = "com.microsoft"

# Beside the extremes, those that a narrower type, or a product with a stride, would turn into a valid index.
FAR_INTEGERS = (-(2**63), -(2**63) + 1, -(2**41) + 1, 2**41 + 1, 2**61 + 1, 2**62, 2**63 - 1)
FAR_INT32 = (-(2**31), -(2**31) + 1, 2**30 + 1, 2**31 - 1)
FAR_FLOATS = (np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**63, -(2.0**63), 2.0**42, -(2.0**42))


@dataclass(frozen=True)
class Data:
    """The operand under attack, with harmless values. The element at `place` is replaced.

    `valid` holds what the operator's specification lets that be. None where it does not say.
    """

    array: np.ndarray
    valid: Container[float] | None = None
    place: int = -1

    def attacks(self) -> Iterator[tuple[float, np.ndarray]]:
        values: tuple[float, ...] = FAR_FLOATS
        if self.array.dtype.kind == "i":
            values = (*(FAR_INT32 if self.array.dtype == np.int32 else FAR_INTEGERS), *range(-7, 8))
        for value in values:
            attack = self.array.copy()
            attack.flat[self.place] = value
            yield value, attack


class Anything:
    def __contains__(self, _value: object) -> bool:
        return True


ANYTHING = Anything()


@dataclass(frozen=True)
class Case:
    model: bytes
    inputs: Arrays
    attacked: str
    data: Data


def ramp(*shape: int) -> np.ndarray:
    return np.linspace(-1, 2, np.prod(shape), dtype=np.float32).reshape(shape)


def narrow(*values: int) -> np.ndarray:
    return np.array(values, np.int32)


def number(value: int) -> np.ndarray:
    return np.array(value, np.int64)


def case(op_type: str, *operands: np.ndarray | Data | None, outputs: int = 1, **attributes: object) -> Case:
    """The attacked operand is an input, and so is the first if it holds floats. The others are constants."""
    names = ["" if operand is None else f"x{place}" for place, operand in enumerate(operands)]
    node = helper.make_node(op_type, names, [f"y{place}" for place in range(outputs)], op_type, **attributes)
    return graph_case([node], dict(zip(names, operands, strict=True)))


def graph_case(nodes: list[onnx.NodeProto], operands: dict[str, np.ndarray | Data | None]) -> Case:
    ((attacked, data),) = [(name, operand) for name, operand in operands.items() if isinstance(operand, Data)]
    constants = {name: operand for name, operand in operands.items() if isinstance(operand, np.ndarray)}
    inputs = {attacked: data.array}
    if "x0" in constants and constants["x0"].dtype.kind == "f":
        inputs["x0"] = constants.pop("x0")
    model = make_model(nodes, inputs, constants, opset=29)
    model.opset_import.extend([helper.make_opsetid(MICROSOFT, 1), helper.make_opsetid("ai.onnx.ml", 1)])
    return Case(model.SerializeToString(), inputs, attacked, data)


def as_inputs(operands: Sequence[np.ndarray | Data]) -> tuple[dict[str, np.ndarray], str, Data]:
    arrays = {f"x{place}": x.array if isinstance(x, Data) else x for place, x in enumerate(operands)}
    ((attacked, data),) = [(name, x) for name, x in zip(arrays, operands, strict=True) if isinstance(x, Data)]
    return arrays, attacked, data


def caffe2_case(kind: str, *operands: np.ndarray | Data, outputs: int = 1, **arguments: object) -> Case:
    arrays, attacked, data = as_inputs(operands)
    operator = wire.operator(kind, arrays, [f"y{place}" for place in range(outputs)], **arguments)
    return Case(wire.net([operator]), arrays, attacked, data)


def tflite_case(
    code: str, operands: Sequence[np.ndarray | Data], result: Sequence[int], options: object = None
) -> Case:
    arrays, attacked, data = as_inputs(operands)
    tensors = [tflite.Tensor(array.shape, array.dtype, name=name) for name, array in arrays.items()]
    return Case(tflite.build(tflite.Operator(code, tensors, [tflite.Tensor(result)], options)), arrays, attacked, data)


def sequence_case(op_type: str, valid: range, *operands: str) -> Case:
    nodes = [
        helper.make_node("SequenceConstruct", ["x0", "x0", "x0"], ["list"]),
        helper.make_node(op_type, ["list", *operands, "place"], ["changed"]),
    ]
    if op_type != "SequenceAt":
        nodes.append(helper.make_node("ConcatFromSequence", ["changed"], ["y"], axis=0))
    return graph_case(nodes, {"x0": ramp(2, 3), "place": Data(number(1), valid)})


def split_to_sequence(sizes: Data) -> Case:
    nodes = [
        helper.make_node("SplitToSequence", ["x0", "sizes"], ["list"]),
        helper.make_node("ConcatFromSequence", ["list"], ["y"], axis=0),
    ]
    return graph_case(nodes, {"x0": ramp(4, 3), "sizes": sizes})


def cell(op_type: str, gates: int) -> Case:
    weights = ramp(2, gates * 2, 3), ramp(2, gates * 2, 2)
    lengths = Data(narrow(2, 3), range(5))
    return case(op_type, ramp(4, 2, 3), *weights, None, lengths, outputs=2, hidden_size=2, direction="bidirectional")


def embedding(words: np.ndarray | Data, segments: np.ndarray | Data, positions: np.ndarray | Data) -> Case:
    tables = ramp(5, 4), ramp(3, 4), ramp(2, 4), ramp(4), ramp(4)
    return case("EmbedLayerNormalization", words, segments, *tables, None, positions, domain=MICROSOFT)


def crop(mode: str, **attributes: object) -> Case:
    region = Data(reals(0, 0, 0.1, 0.2, 1, 1, 0.8, 0.9))
    return case(
        "Resize",
        *(PICTURE, region, None, integers(1, 2, 3, 3)),
        mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize",
        **attributes,
    )


TABLE, PICTURE, HEADS = ramp(4, 3), ramp(1, 2, 4, 4), ramp(1, 2, 2, 4)
ROW, COLUMN, AXIS = range(-4, 4), range(-3, 3), range(-2, 2)
IDS = narrow(0, 1)[None]
ANGLES = ramp(5, 2), ramp(5, 2)
BOXES = reals(0, 0, 2, 2, 1, 1, 3, 3).reshape(2, 4)
SIGNAL = ramp(1, 6, 1)

# The shapes of these results do not depend on the data, so they can be compiled.
INDICES = {
    "Gather": case("Gather", TABLE, Data(integers(0, 1), ROW)),
    "Gather-int32": case("Gather", TABLE, Data(narrow(0, 1), COLUMN), axis=1),
    "Gather-scalar": case("Gather", TABLE, Data(number(1), ROW)),
    "GatherElements": case("GatherElements", TABLE, Data(integers(0, 1, 2)[None], ROW)),
    "GatherND": case("GatherND", TABLE, Data(integers(0, 1)[None], COLUMN)),
    "GatherND-batched": case("GatherND", TABLE, Data(integers(0, 1, 2, 0)[:, None], COLUMN), batch_dims=1),
    "GatherBlockQuantized": case(
        "GatherBlockQuantized",
        *(np.arange(64, dtype=np.uint8).reshape(4, 16), Data(integers(0, 1), ROW), ramp(4, 1)),
        block_size=16,
        bits=8,
        domain=MICROSOFT,
    ),
    "ArrayFeatureExtractor": case("ArrayFeatureExtractor", TABLE, Data(integers(0, 1), range(3)), domain="ai.onnx.ml"),
    "ScatterElements": case("ScatterElements", TABLE, Data(integers(0, 1, 2)[None], ROW), ramp(1, 3)),
    "ScatterElements-add": case(
        "ScatterElements", TABLE, Data(narrow(0, 1, 2)[None], ROW), ramp(1, 3), reduction="add"
    ),
    "ScatterND": case("ScatterND", TABLE, Data(integers(1)[None], ROW), ramp(1, 3)),
    "TensorScatter": case("TensorScatter", ramp(1, 5, 3), ramp(1, 2, 3), Data(integers(1), range(4))),
    "TensorScatter-circular": case(
        "TensorScatter", ramp(1, 5, 3), ramp(1, 2, 3), Data(integers(1), ANYTHING), mode="circular"
    ),
    "MaxUnpool": case(
        "MaxUnpool", ramp(1, 1, 2), Data(integers(0, 3).reshape(1, 1, 2), range(4)), kernel_shape=[2], strides=[2]
    ),
    "OneHot": case("OneHot", Data(integers(0, 1), ANYTHING), number(3), reals(0, 1)),
    "OneHot-float": case("OneHot", Data(reals(0, 1), ANYTHING), number(3), reals(0, 1)),
    "Trilu": case("Trilu", TABLE, Data(number(1), ANYTHING)),
    "Trilu-lower": case("Trilu", TABLE, Data(number(1), ANYTHING), upper=0),
    "ReverseSequence": case("ReverseSequence", TABLE, Data(integers(1, 2, 3), range(5))),
    "NegativeLogLikelihoodLoss": case("NegativeLogLikelihoodLoss", TABLE, Data(integers(0, 1, 2, 0), range(3))),
    "SoftmaxCrossEntropyLoss": case(
        "SoftmaxCrossEntropyLoss", TABLE, Data(integers(0, 1, 2, 0), (0, 1, 2, -5)), ramp(3) + 2, ignore_index=-5
    ),
    "GroupedMatMul": case("GroupedMatMul", TABLE, ramp(2, 3, 2), Data(integers(0, 1, 1, 0)[:, None], range(2))),
    "RotaryEmbedding": case("RotaryEmbedding", HEADS, *ANGLES, Data(integers(0, 1)[None], range(5))),
    "RotaryEmbedding-microsoft": case(
        "RotaryEmbedding", HEADS, Data(integers(0, 1)[None], range(5)), *ANGLES, domain=MICROSOFT
    ),
    "RotaryEmbedding-offset": case("RotaryEmbedding", HEADS, Data(integers(0), range(4)), *ANGLES, domain=MICROSOFT),
    "EmbedLayerNormalization-words": embedding(Data(IDS, range(5)), IDS, IDS),
    "EmbedLayerNormalization-segments": embedding(IDS, Data(IDS, range(2)), IDS),
    "EmbedLayerNormalization-positions": embedding(IDS, IDS, Data(IDS, range(3))),
    "Attention-lengths": case("Attention", HEADS, HEADS, HEADS, None, None, None, Data(integers(2)), is_causal=1),
    "MultiHeadAttention-lengths": case(
        "MultiHeadAttention", *[ramp(1, 3, 4)] * 3, None, Data(narrow(2)), num_heads=2, domain=MICROSOFT
    ),
    "RoiAlign-images": case("RoiAlign", ramp(2, 2, 4, 4), BOXES, Data(integers(0, 1), range(2))),
    "RoiAlign-boxes": case("RoiAlign", PICTURE, Data(BOXES), integers(0, 0)),
    "RoiAlign-sampled": case("RoiAlign", PICTURE, Data(BOXES, ANYTHING), integers(0, 0), sampling_ratio=2),
    "MaxRoiPool": case("MaxRoiPool", PICTURE, Data(reals(0, 0, 0, 2, 2)[None], ANYTHING), pooled_shape=[2, 2]),
    "MaxRoiPool-images": case("MaxRoiPool", PICTURE, Data(reals(0, 0, 0, 2, 2)[None], (), 0), pooled_shape=[2, 2]),
    "DeformConv": case("DeformConv", PICTURE, ramp(1, 2, 2, 2), Data(ramp(1, 8, 3, 3), ANYTHING)),
    **{
        f"GridSample-{mode}-{padding}": case(
            "GridSample", PICTURE, Data(ramp(1, 2, 2, 2) / 2, ANYTHING), mode=mode, padding_mode=padding
        )
        for mode in ("linear", "nearest", "cubic")
        for padding in ("zeros", "border", "reflection")
    },
}

TFLITE_INDICES = {
    "GATHER": tflite_case("GATHER", [TABLE, Data(narrow(0, 1), range(4))], [2, 3]),
    "GATHER-batched": tflite_case(
        "GATHER",
        [TABLE, Data(narrow(0, 1, 2, 0)[:, None], range(3), 1)],
        [4, 1],
        tflite.options("GatherOptions", axis=1, batchDims=1),
    ),
    "GATHER_ND": tflite_case("GATHER_ND", [TABLE, Data(integers(1)[None], range(4))], [1, 3]),
    "EMBEDDING_LOOKUP": tflite_case("EMBEDDING_LOOKUP", [Data(narrow(0, 1), range(4)), TABLE], [2, 3]),
}

CAFFE2 = {
    "caffe2-Gather": caffe2_case("Gather", TABLE, Data(integers(0, 1), ROW)),
    "caffe2-Gather-unwrapped": caffe2_case("Gather", TABLE, Data(integers(0, 1), range(4)), wrap_indices=0),
    "caffe2-Gather-columns": caffe2_case("Gather", TABLE, Data(integers(0, 1), range(3)), axis=1),
    "caffe2-Gather-wrapped": caffe2_case("Gather", TABLE, Data(integers(0, 1), COLUMN), axis=1, wrap_indices=1),
    "caffe2-BatchGather": caffe2_case("BatchGather", TABLE, Data(integers(0, 1), range(3)), axis=0, wrap_indices=1),
    "caffe2-GatherND": caffe2_case("GatherND", TABLE, Data(integers(0, 1)[None])),
    "caffe2-ScatterAssign": caffe2_case("ScatterAssign", TABLE, Data(integers(1), range(4)), ramp(1, 3)),
    "caffe2-Reshape": caffe2_case("Reshape", TABLE, Data(integers(3, 4), (4, -1))),
    "caffe2-Split": caffe2_case("Split", TABLE, Data(narrow(1, 3), (3,)), outputs=2, axis=0),
    "caffe2-Slice-starts": caffe2_case("Slice", TABLE, Data(integers(0, 1)), integers(-1, -1)),
    "caffe2-Slice-ends": caffe2_case("Slice", TABLE, integers(0, 1), Data(integers(-1, 2))),
    "caffe2-Tile": caffe2_case("Tile", TABLE, Data(integers(2), range(8)), integers(1)),
    "caffe2-Tile-axis": caffe2_case("Tile", TABLE, integers(2), Data(integers(1), AXIS)),
    "caffe2-TopK": caffe2_case("TopK", TABLE, Data(integers(2)), outputs=2),
    "caffe2-ConstantFill": caffe2_case("ConstantFill", Data(integers(4, 2), range(8)), input_as_shape=1),
    "caffe2-ResizeNearest": caffe2_case("ResizeNearest", PICTURE, Data(reals(2, 2), ())),
}

# These values settle a plan.
SIZES = {
    "CumSum": case("CumSum", TABLE, Data(number(1), AXIS)),
    "RNN": cell("RNN", 1),
    "GRU": cell("GRU", 3),
    "LSTM": cell("LSTM", 4),
    "Reshape": case("Reshape", TABLE, Data(integers(3, 4), (4, -1))),
    "Expand": case("Expand", ramp(4, 1), Data(integers(4, 2), range(8))),
    "Tile": case("Tile", TABLE, Data(integers(1, 2), range(8))),
    "ConstantOfShape": case("ConstantOfShape", Data(integers(4, 2), range(8))),
    "Squeeze": case("Squeeze", ramp(4, 1), Data(integers(1), (1, -1))),
    "Unsqueeze": case("Unsqueeze", TABLE, Data(integers(1), range(-3, 3))),
    "ReduceSum": case("ReduceSum", TABLE, Data(integers(1), AXIS)),
    "Split": case("Split", TABLE, Data(integers(1, 3), (3,)), outputs=2),
    "Slice-starts": case("Slice", TABLE, Data(integers(1), ANYTHING), integers(3)),
    "Slice-ends": case("Slice", TABLE, integers(2), Data(integers(0), ANYTHING), integers(0), integers(-1)),
    "Slice-axes": case("Slice", TABLE, integers(1), integers(3), Data(integers(0), AXIS)),
    "Slice-steps": case("Slice", TABLE, integers(2), integers(-9), integers(0), Data(integers(-1))),
    "Pad": case("Pad", TABLE, Data(integers(0, 1, 0, 1))),
    "Pad-reflect": case("Pad", TABLE, Data(integers(0, 1, 0, 1)), mode="reflect"),
    "Pad-axes": case("Pad", TABLE, integers(1, 1), None, Data(integers(0), AXIS)),
    "CenterCropPad": case("CenterCropPad", TABLE, Data(integers(2, 2), range(8))),
    "Col2Im": case("Col2Im", ramp(1, 4, 4), Data(integers(3, 3), (3,)), integers(2, 2)),
    "Col2Im-blocks": case("Col2Im", ramp(1, 4, 4), integers(3, 3), Data(integers(2, 2), (2,))),
    "TopK": case("TopK", TABLE, Data(integers(2), range(4)), outputs=2),
    "OneHot-depth": case("OneHot", integers(0, 1), Data(number(3), range(8)), reals(0, 1)),
    "Range": case("Range", number(0), Data(number(3)), number(1)),
    "Range-step": case("Range", number(0), number(3), Data(number(1))),
    "Range-float": case("Range", reals(0)[0, ...], Data(reals(3)[0, ...]), reals(1)[0, ...]),
    "Resize-sizes": case("Resize", PICTURE, None, None, Data(integers(1, 2, 3, 3)), mode="linear"),
    "Resize-scales": case("Resize", PICTURE, None, Data(reals(1, 1, 2, 2), ()), mode="linear"),
    "Resize-nearest-region": crop("nearest"),
    "Resize-linear-region": crop("linear"),
    "Resize-cubic-region": crop("cubic", antialias=1),
    "AffineGrid": case("AffineGrid", ramp(1, 2, 3), Data(integers(1, 1, 2, 2))),
    "MaxUnpool-shape": case(
        "MaxUnpool",
        *(ramp(1, 1, 2), integers(0, 3).reshape(1, 1, 2), Data(integers(1, 1, 4))),
        kernel_shape=[2],
        strides=[2],
    ),
    "NonMaxSuppression-count": case("NonMaxSuppression", BOXES[None], ramp(1, 1, 2), Data(integers(2))),
    "NonMaxSuppression-boxes": case("NonMaxSuppression", Data(BOXES[None], ANYTHING), ramp(1, 1, 2), integers(2)),
    "DFT-length": case("DFT", SIGNAL, Data(number(4))),
    "DFT-axis": case("DFT", SIGNAL, None, Data(number(1), (0, 1, -2, -3))),
    "STFT-step": case("STFT", SIGNAL, Data(number(2), range(1, 2**63)), None, number(4)),
    "STFT-length": case("STFT", SIGNAL, number(2), None, Data(number(4), range(1, 7))),
    "HannWindow": case("HannWindow", Data(number(4), range(8))),
    "RelativePositionBias": case(
        "RelativePositionBias", TABLE, number(2), Data(number(2), range(8)), max_distance=8, domain=MICROSOFT
    ),
    "MelWeightMatrix-bands": case("MelWeightMatrix", Data(number(2)), number(8), number(800), *reals(0, 400)[:, None]),
    "MelWeightMatrix-rate": case("MelWeightMatrix", number(2), number(8), Data(number(800)), *reals(0, 400)[:, None]),
    "MelWeightMatrix-edge": case("MelWeightMatrix", number(2), number(8), number(800), reals(0), Data(reals(400))),
    "GroupQueryAttention": case(
        "GroupQueryAttention",
        *(*[ramp(1, 1, 8)] * 3, ramp(1, 1, 4, 8), ramp(1, 1, 4, 8), Data(narrow(2), range(4)), narrow(4)),
        outputs=3,
        num_heads=1,
        kv_num_heads=1,
        domain=MICROSOFT,
    ),
    "SLICE": tflite_case("SLICE", [TABLE, Data(narrow(1, 1), range(2)), narrow(2, 2)], [2, 2]),
    "SLICE-size": tflite_case("SLICE", [TABLE, narrow(1, 1), Data(narrow(2, 2), range(-1, 3))], [2, 2]),
    "STRIDED_SLICE": tflite_case(
        "STRIDED_SLICE", [TABLE, Data(narrow(1, 1), ANYTHING), narrow(3, 3), narrow(1, 1)], [2, 2]
    ),
    "REVERSE_V2": tflite_case("REVERSE_V2", [TABLE, Data(narrow(1), AXIS)], [4, 3]),
    "SequenceAt": sequence_case("SequenceAt", range(-3, 3)),
    "SequenceErase": sequence_case("SequenceErase", range(-3, 3)),
    "SequenceInsert": sequence_case("SequenceInsert", range(-3, 4), "x0"),
    "SplitToSequence": split_to_sequence(Data(integers(1, 3), (3,))),
    "SplitToSequence-scalar": split_to_sequence(Data(number(2), range(1, 2**63))),
}
