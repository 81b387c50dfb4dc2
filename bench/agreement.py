"""The rule by which an engine's output counts as right."""

from collections.abc import Sequence

import numpy as np

from bench.engines import Array

TOLERANCE = 1e-3
INT8_PEER_TOLERANCE = 0.25


def first_disagreement(actual: Sequence[Array], expected: Sequence[Array], *, exact: bool) -> str | None:
    if len(actual) != len(expected):
        return f"there are {len(actual)} outputs, not {len(expected)}"
    return next(filter(None, (disagreement(*pair, exact=exact) for pair in zip(actual, expected, strict=True))), None)


def disagreement(actual: Array, expected: Array, *, exact: bool = True) -> str | None:
    """None if type, shape and values match. `exact` is about integers: floats never need to be."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"the output is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    if expected.dtype.kind == "f":
        return float_disagreement(actual, expected)
    return exact_disagreement(actual, expected) if exact else rough_disagreement(actual, expected)


def exact_disagreement(actual: Array, expected: Array) -> str | None:
    wrong = np.count_nonzero(actual != expected)
    return f"{wrong} of {expected.size} output elements differ from LiteRT's reference kernels'" if wrong else None


def rough_disagreement(actual: Array, expected: Array) -> str | None:
    """XNNPACK rounds in its own way, and a softmax turns one step into many. So the RMS of the differences may be
    INT8_PEER_TOLERANCE of the standard deviation of the expected values; an unrelated output gives about 1.4."""
    error = np.sqrt(np.mean((actual.astype(np.float64) - expected) ** 2))
    if error <= INT8_PEER_TOLERANCE * np.std(expected):
        return None
    return f"the output is {error:.1f} steps (RMS) away from LiteRT's reference kernels'"


def float_disagreement(actual: Array, expected: Array) -> str | None:
    """Each element may be off by TOLERANCE * (|expected| + the RMS of expected)."""
    wide = expected.astype(np.float64)
    allowed = TOLERANCE * (np.abs(wide) + np.sqrt(np.mean(wide**2)))
    wrong = np.count_nonzero(~(np.abs(actual - wide) <= allowed))  # negated, so that a NaN is wrong
    return f"{wrong} of {expected.size} output elements differ from the expected ones" if wrong else None
