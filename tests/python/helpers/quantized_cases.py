"""Seeded one-operator TFLite models with random shapes, options, scales and zero points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflite_models import Operator, Tensor, constant, options

SAME, VALID = 0, 1
BYTES, SIGNED, ALL = ("uint8", "int8"), ("int8", "int16"), ("uint8", "int8", "int16")


class Draw:
    """The random choices for models of one activation type, and the values of their inputs."""

    def __init__(self, seed: int, dtype: str) -> None:
        self.random = np.random.default_rng(seed)
        self.dtype = dtype
        self.values: dict[Tensor, np.ndarray] = {}

    def integer(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def choice(self, *items: Any) -> Any:
        return items[self.integer(0, len(items) - 1)]

    def factor(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def shape(self, rank: int | None = None, low: int = 2, high: int = 9) -> list[int]:
        return [self.integer(low, high) for _ in range(rank or self.integer(2, 4))]

    def elements(self, shape: Any, dtype: str) -> np.ndarray:
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def tensor(self, shape: Any, span: float, dtype: str | None = None) -> Tensor:
        """One that covers about `span`. Half of the scales are powers of two, which make ties common."""
        limits = np.iinfo(dtype or self.dtype)
        scale = span / 2**limits.bits
        scale = self.choice(2 ** round(np.log2(scale)), scale * self.factor(0.7, 1.4))
        zero_point = self.integer(limits.min + 20, limits.max - 20) if limits.bits == 8 else 0
        return Tensor(shape, limits.dtype.name, np.float32(scale), zero_point)

    def input(self, shape: Any, span: float | None = None) -> Tensor:
        return self.fill(self.tensor(shape, span or self.factor(2, 20)))

    def fill(self, tensor: Tensor) -> Tensor:
        self.values[tensor] = self.elements(tensor.shape, tensor.dtype)
        return tensor

    def activation(self) -> int:
        return self.choice(0, 0, 0, 1, 2, 3)


def span_of(tensor: Tensor) -> float:
    return float(np.max(tensor.scale)) * 2 ** np.iinfo(tensor.dtype).bits


def like(tensor: Tensor, shape: Any = ()) -> Tensor:
    return Tensor(shape, tensor.dtype, tensor.scale, tensor.zero_point)


def linear_operands(draw: Draw, x: Tensor, shape: list[int], axis: int, bias_type: str) -> tuple[Tensor, ...]:
    """Weights, bias and result."""
    channels, weights = shape[axis], draw.tensor(shape, 2, "uint8" if draw.dtype == "uint8" else "int8")
    weights.data = draw.elements(shape, weights.dtype)
    if draw.dtype != "uint8":
        weights.zero_point, weights.data = 0, np.maximum(weights.data, -127)
        if draw.choice(False, True):
            weights.axis = axis
            weights.scale = weights.scale * np.float32([draw.choice(1, draw.factor(0.5, 1)) for _ in range(channels)])
    bias = constant(draw.random.integers(-3000, 3000, channels), bias_type, scale=x.scale * weights.scale)
    y = draw.tensor((), span_of(x) * np.sqrt(np.prod(shape) / channels) * 2)
    if draw.choice(False, True):
        # Whether this quotient is a power of two depends on the precision in which the scales are multiplied.
        product = x.scale * np.max(weights.scale)
        y.scale = np.float32(product * 2 ** round(np.log2(y.scale / product)))
    return weights, bias, y


def bias_type(draw: Draw) -> str:
    return draw.choice("int32", "int64") if draw.dtype == "int16" else "int32"


def window(draw: Draw) -> dict[str, int]:
    return {"padding": draw.choice(SAME, VALID), "strideH": draw.integer(1, 2), "strideW": draw.integer(1, 3)}


def convolution(draw: Draw, code: str) -> Operator:
    channels, size = draw.integer(1, 20), draw.shape(2, 1, 3)
    fields = window(draw) | {"dilationHFactor": draw.integer(1, 2), "dilationWFactor": draw.integer(1, 2)}
    fields["fusedActivationFunction"] = draw.activation()
    if code == "CONV_2D":
        groups = draw.choice(1, 1, 2)
        x = draw.input([draw.integer(1, 2), *draw.shape(2, 5, 12), channels * groups])
        shape = [groups * draw.integer(1, 24), *size, channels]
        weights, bias, y = linear_operands(draw, x, shape, 0, bias_type(draw))
        return Operator(code, [x, weights, bias], [y], options("Conv2DOptions", **fields), version=3)
    multiplier = draw.choice(1, 1, 2, 3)
    x = draw.input([draw.integer(1, 2), *draw.shape(2, 5, 12), channels])
    shape = [1, *size, channels * multiplier]
    weights, bias, y = linear_operands(draw, x, shape, 3, "int64" if draw.dtype == "int16" else "int32")
    chosen = options("DepthwiseConv2DOptions", depthMultiplier=multiplier, **fields)
    return Operator(code, [x, weights, bias], [y], chosen, version=3)


def transposed_convolution(draw: Draw, code: str) -> Operator:
    x, fields = draw.input(draw.shape(4, 1, 7)), window(draw)
    shape = [draw.integer(1, 9), *draw.shape(2, 3, 4), x.shape[3]]
    weights, bias, y = linear_operands(draw, x, shape, 0, bias_type(draw))
    sizes = [
        cells * stride + (taps - stride if fields["padding"] == VALID else 0)
        for cells, taps, stride in zip(x.shape[1:3], shape[1:3], (fields["strideH"], fields["strideW"]), strict=True)
    ]
    inputs = [constant([x.shape[0], *sizes, shape[0]], "int32"), weights, x, *draw.choice([bias], [])]
    chosen = options("TransposeConvOptions", fusedActivationFunction=draw.activation(), **fields)
    return Operator(code, inputs, [y], chosen, version=3)


def fully_connected(draw: Draw, code: str) -> Operator:
    x = draw.input([*draw.shape(draw.integer(1, 2)), draw.choice(draw.integer(1, 4), draw.integer(5, 70))])
    weights, bias, y = linear_operands(draw, x, [draw.integer(1, 70), x.shape[-1]], 0, bias_type(draw))
    fields = {"fusedActivationFunction": draw.activation(), "keepNumDims": draw.choice(False, True)}
    inputs = [x, weights, draw.choice(bias, bias, None)]
    return Operator(code, inputs, [y], options("FullyConnectedOptions", **fields), version=4)


def batch_matmul(draw: Draw, code: str) -> Operator:
    (batch, rows, depth, columns), adjoint = draw.shape(4, 2, 16), (draw.choice(0, 1), draw.choice(0, 1))
    a = draw.input([batch, depth, rows] if adjoint[0] else [batch, rows, depth])
    b = draw.input([*draw.choice([batch], [1], []), *([columns, depth] if adjoint[1] else [depth, columns])])
    y = draw.tensor((), span_of(a) * span_of(b) * np.sqrt(depth))
    return Operator(code, [a, b], [y], options("BatchMatMulOptions", adjX=adjoint[0], adjY=adjoint[1]))


def operand_pair(draw: Draw) -> list[Tensor]:
    shape = [*draw.shape(draw.integer(1, 3)), draw.integer(20, 70)]
    return [draw.input(shape), draw.input([draw.choice(size, size, 1) for size in shape[draw.integer(0, 1) :]])]


def arithmetic(draw: Draw, code: str) -> Operator:
    a, b = operand_pair(draw)[:: draw.choice(1, -1)]
    spans = {"MUL": span_of(a) * span_of(b) / 2, "DIV": 8 * span_of(a) / span_of(b)}
    y = draw.tensor((), spans.get(code, span_of(a) + span_of(b)))
    if code == "DIV":
        draw.values[b][draw.values[b] == b.zero_point] += 1
        # LiteRT's result is undefined for a quotient below one step: it shifts an int32 by more than 31 bits.
        is_small = abs(draw.values[a].astype(int) - a.zero_point) * a.scale < 2 * span_of(b) * y.scale
        limits = np.iinfo(draw.dtype)
        draw.values[a][is_small] = limits.max if a.zero_point < limits.min / 2 + limits.max / 2 else limits.min
    chosen = options(f"{code.title()}Options", fusedActivationFunction=draw.activation())
    if code in ("ADD", "SUB"):
        chosen.potScaleInt16 = False
    return Operator(code, [a, b], [y], chosen)


def power_of_two_sum(draw: Draw, code: str) -> Operator:
    a, b = (draw.input([500]) for _ in range(2))
    a.scale, b.scale = [2**-12, 2 ** -draw.integer(12, 15)][:: draw.choice(1, -1)]
    chosen = options(f"{code.title()}Options", potScaleInt16=True, fusedActivationFunction=draw.activation())
    return Operator(code, [a, b], [Tensor((), "int16", 2**-12)], draw.choice(chosen, chosen, None))


def squared_difference(draw: Draw, code: str) -> Operator:
    a, b = operand_pair(draw)
    return Operator(code, [a, b], [draw.tensor((), (span_of(a) + span_of(b)) ** 2 / 2)])


def prelu(draw: Draw, code: str) -> Operator:
    x = draw.input(draw.shape(low=4))
    slopes = draw.fill(draw.tensor(x.shape[draw.integer(0, 1) :], 2, "uint8" if draw.dtype == "uint8" else "int8"))
    return Operator(code, [x, slopes], [draw.tensor((), span_of(x))])


def extreme(draw: Draw, code: str) -> Operator:
    a, b = operand_pair(draw)
    b.scale, b.zero_point = a.scale, a.zero_point
    return Operator(code, [a, b], [like(a)])


def comparison(draw: Draw, code: str) -> Operator:
    a, b = draw.input([200, 1], draw.factor(0.1, 20)), draw.input([1, 100], draw.factor(0.1, 20))
    return Operator(code, [a, b], [Tensor((), "bool")])


def every_value(draw: Draw, span: float) -> Tensor:
    """All the bytes, or a sample of int16 that reaches every interval of a table."""
    limits = np.iinfo(draw.dtype)
    values = np.append(np.arange(limits.min, limits.max, 1 if limits.bits == 8 else 13), limits.max)
    x = draw.tensor(values.shape, span)
    draw.values[x] = values.astype(draw.dtype)
    return x


def activation(draw: Draw, code: str) -> Operator:
    x = every_value(draw, draw.factor(1, 12 if code == "EXP" else 40))
    chosen = {
        "LEAKY_RELU": options("LeakyReluOptions", alpha=draw.choice(0.25, draw.factor(0.01, 2), -0.3)),
        "GELU": options("GeluOptions", approximate=draw.choice(False, True)),
    }
    if code in ("RSQRT", "SQRT"):
        draw.values[x] = np.maximum(draw.values[x], x.zero_point)
    span = span_of(x) * draw.factor(0.3, 2) if code not in ("RSQRT", "SQRT", "LOG") else 8
    return Operator(code, [x], [draw.tensor((), span)], chosen.get(code))


def sigmoid(draw: Draw, code: str) -> Operator:
    x, limits = every_value(draw, draw.factor(2, 50)), np.iinfo(draw.dtype)
    if draw.dtype == "int16":
        return Operator(code, [x], [Tensor((), draw.dtype, 2**-15)])
    scale, zero_point = (1 / 128, limits.min + 128) if code == "TANH" else (1 / 256, limits.min)
    return Operator(code, [x], [Tensor((), draw.dtype, scale, zero_point)])


def softmax(draw: Draw, code: str) -> Operator:
    x = draw.input([*draw.shape(2), draw.choice(draw.integer(1, 10), draw.integer(10, 300))], draw.factor(1, 100))
    if code == "LOG_SOFTMAX":
        return Operator(code, [x], [Tensor((), draw.dtype, 1 / 16, np.iinfo(draw.dtype).max)])
    limits = np.iinfo(draw.choice(draw.dtype, draw.dtype, "int16"))
    scale, zero_point = (2**-15, 0) if draw.dtype == "int16" else (2**-limits.bits, limits.min)
    chosen = options("SoftmaxOptions", beta=draw.choice(1.0, draw.factor(0.2, 3)))
    return Operator(code, [x], [Tensor((), limits.dtype, scale, zero_point)], chosen)


def pool(draw: Draw, code: str) -> Operator:
    x = draw.input([draw.integer(1, 2), *draw.shape(2, 5, 12), draw.integer(1, 40)])
    fields = window(draw) | {"filterHeight": draw.integer(1, 5), "filterWidth": draw.integer(1, 5)}
    return Operator(code, [x], [like(x)], options("Pool2DOptions", fusedActivationFunction=draw.activation(), **fields))


def reduction(draw: Draw, code: str) -> Operator:
    x = draw.input(draw.shape(draw.integer(3, 4), 2, 3 if code == "REDUCE_PROD" else 12), draw.factor(2, 6))
    rank = len(x.shape)
    axes = draw.choice([1, 2], [-1], draw.random.permutation(rank)[: draw.integer(1, 2)])
    y = draw.tensor((), span_of(x) * (8 if code == "SUM" else 1))
    y = like(x) if code in ("REDUCE_MAX", "REDUCE_MIN") else draw.choice(y, y, like(x))
    chosen = options("ReducerOptions", keepDims=draw.choice(False, True))
    return Operator(code, [x, constant(axes, "int32")], [y], chosen)


def resize(draw: Draw, code: str) -> Operator:
    x = draw.input([draw.integer(1, 2), *draw.shape(2, 1, 16), draw.integer(1, 4)])
    table = "ResizeBilinearOptions" if code == "RESIZE_BILINEAR" else "ResizeNearestNeighborOptions"
    chosen = options(table, **draw.choice({}, {"alignCorners": True}, {"halfPixelCenters": True}))
    return Operator(code, [x, constant(draw.shape(2, 1, 30), "int32")], [like(x)], chosen)


def requantize(draw: Draw, code: str) -> Operator:
    x = every_value(draw, draw.factor(1, 40))
    dtype = draw.choice(*(("int8", "int16") if draw.dtype == "int16" else BYTES))
    return Operator(code, [x], [draw.tensor((), span_of(x) * draw.factor(0.4, 8), dtype)])


def quantize(draw: Draw, code: str) -> Operator:
    x, y = Tensor([1000]), draw.tensor((), draw.factor(1, 40))
    halves = draw.random.integers(-300, 300, 1000) * (127 if draw.dtype == "int16" else 1)
    draw.values[x] = (halves * y.scale / 2).astype(np.float32)
    return Operator(code, [x], [y])


def dequantize(draw: Draw, code: str) -> Operator:
    return Operator(code, [every_value(draw, draw.factor(1, 40))], [Tensor(())])


def concatenation(draw: Draw, code: str) -> Operator:
    shape, y = draw.shape(3), draw.tensor((), 8)
    axis = draw.integer(0, 2)
    parts = [draw.input([*shape[:axis], draw.integer(1, 9), *shape[axis + 1 :]]) for _ in range(draw.integer(2, 4))]
    # TFLite rescales only uint8.
    for part in parts[: 1 if draw.dtype == "uint8" else None]:
        part.scale, part.zero_point = y.scale, y.zero_point
    return Operator(code, parts, [y], options("ConcatenationOptions", axis=draw.choice(axis, axis - 3)))


def arg_extreme(draw: Draw, code: str) -> Operator:
    table, int32 = "ArgMaxOptions" if code == "ARG_MAX" else "ArgMinOptions", 2
    inputs = [draw.input(draw.shape(3, 2, 30)), constant([draw.integer(0, 2)], "int32")]
    return Operator(code, inputs, [Tensor((), "int32")], options(table, outputType=int32))


def select(draw: Draw, code: str) -> Operator:
    a, b = extreme(draw, code).inputs
    condition = Tensor(a.shape, "bool")
    draw.values[condition] = draw.random.random(a.shape) < 0.5
    return Operator(code, [condition, a, b], [like(a)])


Maker = Callable[[Draw, str], Operator]

# With the types for which LiteRT has a kernel.
FAMILIES: list[tuple[Maker, str, tuple[str, ...]]] = [
    (convolution, "CONV_2D DEPTHWISE_CONV_2D", ALL),
    (transposed_convolution, "TRANSPOSE_CONV", ALL),
    (fully_connected, "FULLY_CONNECTED", ALL),
    (batch_matmul, "BATCH_MATMUL", SIGNED),
    (arithmetic, "ADD SUB MUL DIV", ALL),
    (power_of_two_sum, "ADD SUB", ("int16",)),
    (squared_difference, "SQUARED_DIFFERENCE", ("int8",)),
    (prelu, "PRELU", ALL),
    (extreme, "MAXIMUM MINIMUM", ALL),
    (comparison, "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", ALL),
    (activation, "RELU RELU6 LEAKY_RELU GELU", ALL),
    (activation, "RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH", BYTES),
    (activation, "ABS NEG SQRT RSQRT EXP LOG", SIGNED),
    (activation, "ELU", ("int8",)),
    (sigmoid, "LOGISTIC TANH", ALL),
    (softmax, "SOFTMAX", ALL),
    (softmax, "LOG_SOFTMAX", BYTES),
    (pool, "AVERAGE_POOL_2D MAX_POOL_2D", ALL),
    (reduction, "MEAN SUM REDUCE_MAX REDUCE_MIN", ALL),
    (reduction, "REDUCE_PROD", SIGNED),
    (resize, "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", ALL),
    (requantize, "QUANTIZE", ALL),
    (quantize, "QUANTIZE", ALL),
    (dequantize, "DEQUANTIZE", ALL),
    (concatenation, "CONCATENATION", ALL),
    (arg_extreme, "ARG_MAX ARG_MIN", BYTES),
    (select, "SELECT_V2", ALL),
]
CASES = [(maker, code, dtype) for maker, codes, dtypes in FAMILIES for code in codes.split() for dtype in dtypes]
