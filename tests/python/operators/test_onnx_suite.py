"""ONNX's own back end tests, unmodified: each case passes and verifies, or is refused for a known cause."""

import dataclasses
import re
from collections import Counter

import numpy as np
import onnx
import pytest

from assay import UnsupportedError
from assay.backend import prepare
from onnx_suite import BACKENDS, Case, assert_similar, load_cases, passes, run_case
from onnx_support import Arrays, onnx_reference, onnx_runtime
from operator_table import PAGE, START, count_by_operator, untested_operators

CASES = load_cases()
REQUIRED_SHARE = 0.92

# The names of the cases that may be refused, and what the refusal must say. Any other refusal is a regression.
REFUSALS = {
    r"string|strnorm|regex_full_match": r"(?i)string|Regex",
    r"ai_onnx_ml": r"ai\.onnx\.ml",
    r"adagrad|adam|momentum|gradient": r"training",
    r"image_decoder": r"ImageDecoder",
    r"tfidfvectorizer": r"TfIdfVectorizer",
}


def onnx_reference_in_double(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    wide = {name: x.astype(np.float64) if x.dtype == np.float32 else x for name, x in inputs.items()}
    return [y.astype(np.float32) for y in onnx_reference(model, wide)]


# Cases whose stated output is not what their own graph gives. They count as failures, and are held to another oracle.
ERRATA = {
    # They state NumPy's float32 rounding noise, 1.9e-7, where the exact result is 0 and 1e-7 is allowed.
    "test_dft_inverse": onnx_reference_in_double,
    "test_dft_inverse_opset19": onnx_reference_in_double,
    # It counts the overhang of ceil_mode as padding, which the cases without dilations do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": onnx_runtime,
    # They state the result of LogSoftmax, but their ReduceSum must round 1 + tiny to 1. Opset 29 mends that function.
    **{name: onnx_reference for name in CASES if re.search(r"logsoftmax_small_log_prob.*_expanded(_ver18)?$", name)},
}

# Cases that state one random draw, which the model does not determine. They count as failures; any other draw is right.
DRAWS = [name for name in CASES if name.startswith("test_bernoulli")]

# It states the roundings inside NumPy's float16 softmax. Ours rounds only the result.
ROUNDS_INSIDE = pytest.mark.xfail(strict=True, reason="2 of 192 elements lie 1.2e-3 off, where 1e-3 is allowed")
MISSES = {"test_attention_4d_causal_fp16_expanded": ROUNDS_INSIDE}


def corrected(case: Case) -> Case:
    ((inputs, stated),) = case.data_sets
    named = {value.name: array for value, array in zip(case.model.graph.input, inputs, strict=True)}
    outputs = ERRATA[case.name](case.model, named)
    with pytest.raises(AssertionError):
        assert_similar(outputs, stated, case)
    return dataclasses.replace(case, data_sets=[(inputs, outputs)])


@pytest.mark.parametrize("name", DRAWS)
def test_case_that_states_a_draw(name: str, backend: str) -> None:
    ((inputs, (stated,)),) = CASES[name].data_sets
    (drawn,) = prepare(CASES[name].model, backend=backend).run(inputs)
    assert (drawn.dtype, drawn.shape) == (stated.dtype, stated.shape)
    assert set(drawn.tolist()) <= {0, 1}
    run_case(dataclasses.replace(CASES[name], data_sets=[(inputs, [drawn])]), backend)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=MISSES.get(name, ())) for name in CASES if name not in DRAWS]
)
def test_case(name: str, backend: str) -> None:
    try:
        run_case(corrected(CASES[name]) if name in ERRATA else CASES[name], backend)
    except UnsupportedError as refusal:
        if not any(re.search(names, name) and re.search(cause, str(refusal)) for names, cause in REFUSALS.items()):
            raise pytest.fail.Exception(f"refused: {refusal}", pytrace=False) from None


@pytest.mark.parametrize("backend", BACKENDS)
def test_share_of_passes_and_its_table(backend: str) -> None:
    cases = [case for case in CASES.values() if case.kind == "node"]
    verdicts = [passes(case, backend) for case in cases]
    assert sum(verdicts) >= REQUIRED_SHARE * len(verdicts), f"{sum(verdicts)} of {len(verdicts)} pass"

    generated = PAGE.read_text("utf-8").partition(START)[2]
    rows = re.findall(r"^\| (\S+) \| \d+ \| (\d+) \| (\d+) \|", generated, re.MULTILINE)
    stated = Counter({name: int(counts[BACKENDS.index(backend)]) for name, *counts in rows})
    assert stated == count_by_operator(cases, verdicts), "run scripts/operator_table.py"
    assert untested_operators(cases) in generated, "run scripts/operator_table.py"
