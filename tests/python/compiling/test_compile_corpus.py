"""The corpus, compiled. ASSAY_TEST_EFFORT builds every model, and not just a sample."""

import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import assay
from caffe2_folders import stage_glow_nets
from compile_support import COMPILERS, Feeds, Generated, Workshop, assert_same_bits, generate
from support import load_numbered
from tflite_corpus import CASES, CUSTOM


@dataclass(frozen=True)
class Subject:
    name: str
    model: Path
    feeds: Feeds


def subject(name: str, model: Path, inputs: list[np.ndarray]) -> Subject:
    with assay.Session(model, threads=1) as session:
        names = [value.name for value in session.get_inputs()]
        return Subject(name, model, dict(zip(names, inputs, strict=True)) if inputs else session.random_feeds())


def list_subjects(corpus: Path, staging: Path) -> Iterator[Subject]:
    """All that the runtime can run. Most of Caffe2's zoo comes without weights."""
    yield from (subject(name, case.model, case.inputs()) for name, case in CASES.items() if name != CUSTOM)
    for folder in sorted([*corpus.glob("onnx/*"), *corpus.glob("edge-cases/*")]):
        model = next(file for file in folder.iterdir() if file.suffix in (".onnx", ".tflite"))
        yield subject(str(folder.relative_to(corpus)), model, load_numbered(folder, "input"))
    for weights in sorted(corpus.glob("caffe2/*/init_net.pb")):
        yield subject(f"caffe2/{weights.parent.name}", weights.parent, load_numbered(weights.parent, "input"))
    for folder in stage_glow_nets(corpus, staging)[0]:  # the importer's tests say which nets are refused
        yield subject(f"caffe2-ops/{folder.name}", folder, load_numbered(folder, "input"))


Survey = list[tuple[Subject, Generated]]


@pytest.fixture(scope="module")
def survey(corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Survey:
    root = tmp_path_factory.mktemp("generated")
    subjects = list_subjects(corpus, tmp_path_factory.mktemp("nets"))
    return [(item, generate(item.model, item.feeds, root / item.name.replace("/", "-"))) for item in subjects]


def covering_sample(generated: Survey) -> Iterator[tuple[Subject, Generated]]:
    """Takes whichever model has the most carried files that none before it had."""
    files = [code.carried_files for _, code in generated]
    while most := max(files, key=len):
        yield generated[files.index(most)]
        files = [each - most for each in files]


@pytest.mark.slow
def test_no_model_is_refused(survey: Survey) -> None:
    assert len(survey) >= 369


def find_fault(workshop: Workshop, item: Subject, code: Generated) -> str | None:
    """The two compilers take turns to build a model and to look for warnings in it. Like files get the same turn."""
    turn = zlib.crc32((code.text("_kernels.c") or code.text("_integer_kernels.c") or code.text()).encode()) % 2
    try:
        workshop.check_syntax(code, COMPILERS[turn], "-std=c11" if code.text("_reference.c") else "-std=c99")
        library = workshop.load(code, COMPILERS[1 - turn], "-std=gnu11", "-O0")
        assert_same_bits(item.model, [item.feeds], code, library)
    except AssertionError as error:
        print(item.name, error, flush=True)
        return item.name
    return None


@pytest.mark.slow
def test_models_build_and_give_the_same_bits(survey: Survey, tmp_path: Path) -> None:
    workshop = Workshop(tmp_path)
    chosen = survey if os.environ.get("ASSAY_TEST_EFFORT") else list(covering_sample(survey))
    with ThreadPoolExecutor() as pool:
        faults = list(filter(None, pool.map(lambda pair: find_fault(workshop, *pair), chosen)))
    print(f"{len(chosen)} built, {len(faults)} failed")
    assert faults == []


@pytest.mark.parametrize(("name", "compiler"), [("tflite/mnist-lstm-int8", "gcc"), ("tflite/while-dynamic", "clang")])
def test_state_and_an_unrolled_loop(corpus: Path, tmp_path: Path, name: str, compiler: str) -> None:
    item = subject(name, corpus / name / "model.tflite", load_numbered(corpus / name, "input"))
    code = generate(item.model, item.feeds, tmp_path / "code")
    assert_same_bits(item.model, [item.feeds], code, Workshop(tmp_path).load(code, compiler, "-O0"))
