"""The rule by which an engine's output counts as right."""

import numpy as np

from bench.engines import Array

TOLERANCE = 1e-3


def disagreement(actual: Array, expected: Array) -> str | None:
    """None if type and shape match and each element is within TOLERANCE * (|expected| + the RMS of expected)."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"the output is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    wide = expected.astype(np.float64)
    allowed = TOLERANCE * (np.abs(wide) + np.sqrt(np.mean(wide**2)))
    wrong = np.count_nonzero(~(np.abs(actual - wide) <= allowed))  # negated, so that a NaN is wrong
    return f"{wrong} of {expected.size} output elements differ from PyTorch's" if wrong else None
