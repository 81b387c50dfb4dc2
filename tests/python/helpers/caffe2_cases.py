"""Seeded nets of one operator. Each case is a type, its inputs, its arguments and how many outputs it has."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    kind: str
    inputs: tuple[np.ndarray, ...]
    arguments: dict[str, Any]
    output_count: int

    def __str__(self) -> str:
        return f"{self.kind} {[x.shape for x in self.inputs]} {self.arguments}"


def case(kind: str, *inputs: tuple[int, ...] | np.ndarray, outputs: int = 1, **arguments: Any) -> Case:
    """An input that is given as a shape is random."""
    arrays = (random.standard_normal(x).astype(np.float32) if isinstance(x, tuple) else x for x in inputs)
    return Case(kind, tuple(arrays), arguments, outputs)


def positive(*shape: int) -> np.ndarray:
    return random.uniform(0.1, 2, shape).astype(np.float32)


PADDINGS = [
    {},
    {"pad": 1},
    {"pads": [0, 1, 1, 0]},
    {"pad_t": 1, "pad_l": 0, "pad_b": 0, "pad_r": 1},
    {"pad_t": 1},
    {"legacy_pad": 1},
    {"legacy_pad": 2},
    {"legacy_pad": 3},
    {"legacy_pad": 3, "pad": 1},
]


def windows() -> Iterator[Case]:
    for order, padding, (size, stride) in itertools.product(
        ("NCHW", "NHWC"), PADDINGS, ((3, 1), (3, 2), (2, 2), (2, 3))
    ):
        if padding == {"legacy_pad": 3} and stride > size:
            continue  # refused: the last window may be empty

        def ordered(count: int, channels: int, *sides: int, order: str = order) -> tuple[int, ...]:
            return (count, channels, *sides) if order == "NCHW" else (count, *sides, channels)

        x = ordered(2, 4, *random.integers(5, 11, 2).tolist())
        common = {"order": order, "kernel": size, "stride": stride, **padding}
        yield case("MaxPool", x, **common)
        yield case("AveragePool", x, **common)
        yield case("AveragePool", x, count_include_pad=1, **common)
        yield case("Conv", x, ordered(6, 2, size, size), (6,), group=2, **common)
        if padding.get("legacy_pad") != 3:
            yield case("ConvTranspose", x, ordered(4, 3, size, size), (3,), adj=stride - 1, **common)
    for order, kind in itertools.product(("NCHW", "NHWC"), ("MaxPool", "AveragePool")):
        yield case(kind, (2, 3, 4, 5), global_pooling=1, order=order)
        yield case(kind, (2, 5, 6, 7), kernel_h=2, kernel_w=3, stride_h=1, stride_w=2, global_pooling=0, order=order)
    for rank in (1, 2, 3):
        x = (2, 2, *[5] * rank)
        yield case(f"Conv{rank}D", x, (3, 2, *[2] * rank), (3,), kernels=[2] * rank)
        yield from (case(f"{kind}Pool{rank}D", x, kernels=[2] * rank) for kind in ("Max", "Average"))
    yield case("Conv", (1, 2, 9, 8), (3, 2, 3, 2), kernels=[3, 2], dilation=2)
    yield case("Conv", (1, 2, 9), (3, 2, 3), kernels=[3], pads=[1, 2], strides=[2])
    yield case("Conv", (1, 2, 4, 5, 6), (3, 2, 2, 3, 2), kernels=[2, 3, 2], pads=[1, 0, 1, 0, 1, 1])


def broadcasts() -> Iterator[Case]:
    x = (2, 3, 4, 4)
    aligned = [
        ((3,), 1),
        ((3, 4), 1),
        ((2,), 0),
        ((4,), 2),
        ((4,), -1),
        ((4, 4), -1),
        ((1,), 1),
        ((), -1),
        ((1, 3, 1), 0),
    ]
    for kind in ("Add", "Sub", "Mul", "Div", "LT", "GE"):
        yield from (case(kind, x, shape, broadcast=1, axis=axis) for shape, axis in aligned)
        yield case(kind, (3, 1, 4), (2, 1, 5, 1))
        yield case(kind, x, (4,), axis=2)
    yield case("Add", x, (3,), broadcast=1, axis_str="C")
    yield case("Add", x, (4,), broadcast=1, axis_str="C", order="NHWC")
    yield case("Pow", positive(*x), (3,), broadcast=1, axis=1)
    yield case("Pow", positive(*x), exponent=1.5)
    yield from (case(kind, x, x, x) for kind in ("Sum", "Max", "Min", "Mean"))
    yield from (case(kind, x, x) for kind in ("EQ", "NE", "LE", "GT"))
    yield from (case(kind, positive(3, 4) > 1, positive(3, 4) > 1) for kind in ("And", "Or", "Xor"))


def layers() -> Iterator[Case]:
    x = (2, 4, 3, 6)
    for order, channels in (("NCHW", 4), ("NHWC", 6)):
        yield case(
            "SpatialBN",
            x,
            (channels,),
            (channels,),
            (channels,),
            positive(channels),
            is_test=1,
            epsilon=0.1,
            order=order,
        )
        yield case("InstanceNorm", x, (channels,), (channels,), order=order)
        yield case("LRN", x, size=3, alpha=0.5, beta=0.75, bias=2.0, order=order)
        yield case("PRelu", x, (channels,), order=order)
        yield case("PRelu", x, (1,), order=order)
        yield case("ChannelShuffle", x, group=2, order=order)
        yield case("ResizeNearest", x, height_scale=2.0, width_scale=1.5, order=order)
        yield case("Concat", x, x, outputs=2, order=order)
        yield case("Split", x, outputs=2, order=order)
    for axis, width in ((1, 72), (2, 18), (-1, 6)):
        yield case("FC", x, (5, width), (5,), axis=axis)
        yield case("FCTransposed", x, (width, 5), (5,), axis=axis)
        yield case("Softmax", x, axis=axis)
        yield case("LayerNorm", x, outputs=3, axis=axis)
        yield case("LayerNorm", x, (width,), (width,), outputs=3, axis=axis, elementwise_affine=1)
        yield case("RMSNorm", x, (width,), (width,), outputs=2, axis=axis, eps=0.1)
        yield case("ElementwiseLinear", x, (width,), (width,), axis=axis)
    yield case("FC", x, (1, 1, 5, 72), (5,), axis_w=3)
    yield case("MatMul", (3, 2, 2), (4, 5))
    for a, b in itertools.product((0, 1), repeat=2):
        yield case("MatMul", (3, 3), (3, 3), trans_a=a, trans_b=b)
        yield case("BatchMatMul", (2, 2, 3, 3), (3, 3), trans_a=a, trans_b=b, broadcast=1)


def elementwise() -> Iterator[Case]:
    plain = "Abs Ceil Cos Elu Erf Exp Floor Gelu LeakyRelu Logit Negative Reciprocal Relu "
    plain += "Sigmoid Sign Sin Softplus Softsign Sqr Swish Tanh Alias Copy StopGradient EnsureCPUOutput"
    yield from (case(kind, (3, 5)) for kind in plain.split())
    yield from (case(kind, positive(3, 5)) for kind in ("Log", "Log1p", "Sqrt", "Rsqrt"))
    yield case("EnsureDense", (3, 5))
    yield case("Gelu", (3, 5), fast_gelu=1)
    yield case("Clip", (3, 5), min=-0.5)
    yield case("Scale", (3, 5), scale=-1.5)
    yield case("Dropout", (3, 5), is_test=1, ratio=0.3)
    yield case("Not", positive(3, 4) > 1)
    yield case("ReplaceNaN", np.array([1, np.nan], np.float32), value=3.0)
    yield from (case("Cast", positive(3, 5), to=to) for to in (2, 10, 13, "int32"))
    yield from (case("Mod", np.arange(-5, 5), divisor=3, sign_follow_divisor=sign) for sign in (0, 1))
    yield case("ConstantFill", (2, 3), value=7, extra_shape=[2])
    yield case("ConstantFill", np.array([2, 3]), value=2.5, input_as_shape=1)


def movements() -> Iterator[Case]:
    x = (2, 3, 4)
    yield from (case("Concat", x, x, outputs=2, axis=axis, add_axis=add) for axis in (0, -1) for add in (0, 1))
    yield case("DepthConcat", (2, 3, 4, 4), (2, 1, 4, 4), outputs=2)
    yield case("Split", x, outputs=2, axis=2, split=[1, 3])
    yield case("Split", x, outputs=3, axis=1, add_axis=1)
    yield case("Slice", x, starts=[0, 0, 1], ends=[-1, -1, -2])
    yield case("Slice", x, np.array([0, -3]), np.array([-1, 3]))
    yield case("Reshape", x, outputs=2, shape=[0, -1, 2])
    yield case("Reshape", x, np.array([4, -1]), outputs=2)
    yield from (case("Flatten", x, axis=axis) for axis in range(4))
    yield case("Squeeze", (1, 3, 1), dims=[0, 2])
    yield case("ExpandDims", x, dims=[0, 4])
    yield case("Transpose", x, axes=[1, 2, 0])
    yield from (case(kind, x) for kind in ("Transpose", "NCHW2NHWC", "NHWC2NCHW", "Shape", "FlattenToVec"))
    yield from (case("Tile", x, tiles=2, axis=axis) for axis in (0, 1, -1))
    yield case("Shape", x, axes=[2, 0])
    yield from (case(kind, x, np.array([[1, 0], [1, 1]])) for kind in ("Gather", "BatchGather"))
    yield case("Gather", x, np.array([3, 0]), axis=2)
    yield case("Gather", x, np.array([-1, 0]))
    yield case("Gather", x, np.array([-1, 0]), axis=2, wrap_indices=1)
    yield case("BatchGather", x, np.array([1, 0]), axis=2)


def reductions() -> Iterator[Case]:
    x = (2, 3, 4)
    for kind in ("Sum", "Mean", "Max", "Min", "L1", "L2"):
        yield case(f"Reduce{kind}", x)
        yield case(f"Reduce{kind}", x, axes=[0, 2], keepdims=0)
    for end, kind, count in itertools.product(("Front", "Back"), ("Sum", "Mean", "Max"), (1, 2)):
        yield case(f"Reduce{end}{kind}", x, num_reduce_dim=count)
    yield from (case("LpNorm", x, p=p, average=average) for p in (1, 2) for average in (0, 1))
    yield case("ArgMin", x)
    yield case("ArgMax", x, axis=1, keepdims=0)
    yield case("TopK", x, outputs=2, k=2, axis=1)
    yield from (case("DotProduct", shape, shape) for shape in ((5,), x))
    yield case("AveragedLoss", x)
    yield case("SigmoidCrossEntropyWithLogits", x, positive(*x) / 2)


FAMILIES = {
    family.__name__: list(family()) for family in (windows, broadcasts, layers, elementwise, movements, reductions)
}
