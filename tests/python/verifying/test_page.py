"""`assay verify --html`. The slow tests open the page in Chromium."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from browser import Browser, chromium
from cli_models import conv_model, echo_model, make_model, save
from device_support import OPENCL, default_device, small_model
from support import REPOSITORY, Argument, assay, assay_json, require_tools, stage

MARKUP = "</script><!--<script><img src=x onerror='window.ran=1'>&amp;\"\u2028 REPORT_GOES_HERE"


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    require_tools("browser", "chromium")
    with chromium() as running:
        yield running


def page_of(folder: Path, *arguments: Argument, expect: int = 1) -> Path:
    assay("verify", *arguments, "--threads", 1, "--html", folder / "page.html", expect=expect)
    return folder / "page.html"


def page_of_difference(folder: Path, actual: np.ndarray, expected: np.ndarray) -> Path:
    np.save(folder / "output_0.npy", expected)
    return page_of(folder, *stage(folder, echo_model(actual.shape, actual.dtype), [actual]), "--against", folder)


def named_in_markup(folder: Path) -> Path:
    model = conv_model()
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = MARKUP + "BYTES"
    path = folder / "<b>.onnx"
    path.write_bytes(model.SerializeToString().replace(b"BYTES", b"\xff\xc0ok!"))
    return page_of(folder, path, "--atol", 0)


def long_chain(length: int) -> onnx.ModelProto:
    nodes = [helper.make_node("Tanh", [f"t{i}"], [f"t{i + 1}"], f"layer_{i + 1}") for i in range(length)]
    return make_model(nodes, {"t0": (np.float32, [1, 8])}, {f"t{length}": (np.float32, [1, 8])})


def show(browser: Browser, page: Path, **window) -> None:
    """Opens a page, which must raise no error, ask for nothing and fit the window's width."""
    browser.open(page, **window)
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not browser.seen("Runtime.exceptionThrown") + browser.seen("Log.entryAdded")
    asked = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
    assert asked <= {page.resolve().as_uri(), "data:,"}
    assert not re.search(r"undefined|\[object|null", texts(browser, "main")[0])


def texts(browser: Browser, selector: str) -> list[str]:
    return browser.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => it.textContent)")


def tips(browser: Browser, selector: str) -> list[list[str]]:
    return browser.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => it.tip)")


def test_the_page_holds_the_json(tmp_path: Path) -> None:
    page = page_of(tmp_path, save(tmp_path, conv_model()), "--atol", 0, "--json", tmp_path / "report.json")
    held = re.findall(r'<script type="application/json" id="report">(.*?)</script>', page.read_text())
    assert [json.loads(text) for text in held] == [json.loads((tmp_path / "report.json").read_text())]
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "page.html", "report.json"}


def test_no_name_is_written_as_markup(tmp_path: Path) -> None:
    source = named_in_markup(tmp_path).read_text(encoding="utf-8")
    assert source.count("</script>") == 2
    assert not re.search("<img|<!--|<b>", source)


@pytest.mark.parametrize(("path", "message"), [("absent/page.html", "cannot write"), (".", "the name of a file")])
def test_a_bad_path_is_refused_before_the_run(tmp_path: Path, path: str, message: str) -> None:
    result = assay("verify", save(tmp_path, conv_model()), "--html", tmp_path / path, expect=2)
    assert (message in result.stderr, result.stdout) == (True, "")


@pytest.mark.slow
def test_the_verdict_comes_first_in_either_scheme(browser: Browser, tmp_path: Path) -> None:
    page = page_of(tmp_path, save(tmp_path, conv_model()), expect=0)
    for scheme, is_light in (("light", True), ("dark", False)):
        show(browser, page, scheme=scheme)
        assert texts(browser, "main")[0].startswith("PASSmodel.onnx agrees with the reference")
        assert not texts(browser, ".wrong")
        ground = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.findall(r"\d+", ground)[0]) > 128) == is_light


@pytest.mark.slow
def test_names_stay_text(browser: Browser, tmp_path: Path) -> None:
    show(browser, named_in_markup(tmp_path), width=360)
    assert texts(browser, ".fault h3 code")[0] == MARKUP + "\ufffd\ufffdok!"
    assert browser.evaluate("[window.ran ?? 0, document.querySelectorAll('img, b').length]") == [0, 0]


@pytest.mark.slow
def test_a_fault_is_drawn_where_it_lies(browser: Browser, tmp_path: Path) -> None:
    expected = np.ones((1, 6, 10, 12), np.float32)
    actual = expected.copy()
    actual[0, 4, 0, 3:5] += 0.1  # 50 times the bound of 2e-3
    show(browser, page_of_difference(tmp_path, actual, expected))
    assert tips(browser, ".cell") == [["About 17% wrong", f"row: 0, column: {column}"] for column in (3, 4)]
    assert tips(browser, ".slot:has(.wrong)") == [
        ["About 2% wrong", "channel: 4"],
        ["2 elements", "31.6\u00d7 to 100\u00d7 of the bound"],
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("actual", "expected", "figures"),
    [
        (np.float32(np.nan), np.float32(1), 1),
        (np.arange(1000, dtype=np.int64), np.zeros(1000, np.int64), 2),
        (np.ones((1, 40, 300), np.float32), np.zeros((1, 40, 300), np.float32), 3),
        (np.ones((2, 2, 3, 3, 3), np.float32), np.full((2, 2, 3, 3, 3), np.inf, np.float32), 3),
        (np.ones(3, np.float32), np.ones(4, np.float32), 0),
    ],
)
def test_every_rank_is_drawn(browser: Browser, tmp_path: Path, actual, expected, figures: int) -> None:
    show(browser, page_of_difference(tmp_path, actual, expected), width=360)
    assert len(texts(browser, ".fault figure")) == figures


@pytest.mark.slow
def test_a_quantised_model_gets_its_ranking(browser: Browser, tmp_path: Path) -> None:
    digits, quantized = REPOSITORY / "examples" / "digits", tmp_path / "int8.onnx"
    assay("quantize", digits / "digits.onnx", "--data", digits / "three.png", "-o", quantized)
    flags = ("--against", quantized, "--data", digits / "three.png", "--html", tmp_path / "page.html")
    report = assay_json("verify", digits / "digits.onnx", *flags, expect=None)
    show(browser, tmp_path / "page.html", width=360)
    assert texts(browser, "#ranking code") == [layer["nodes"][0] for layer in report["ranking"]] != []
    assert "Top-1 agreement100%" in texts(browser, "header")[0]


@pytest.mark.slow
def test_five_thousand_steps_stay_usable(browser: Browser, tmp_path: Path) -> None:
    show(browser, page_of(tmp_path, save(tmp_path, long_chain(5000)), "--atol", 0))
    assert texts(browser, ".tally") == ["5,000 steps"]
    assert browser.evaluate("document.querySelectorAll('*').length") < 5000

    browser.evaluate("document.querySelector('input[type=search]').focus()")
    browser.call("Input.insertText", text="LAYER_4321")
    assert texts(browser, "#steps td.name") == ["layer_4321"]

    last_bar = "document.querySelector('#network .slot:last-child')"
    browser.evaluate(f"{last_bar}.click()")
    assert texts(browser, ".chosen code")[0] == browser.evaluate(f"{last_bar}.tip[0]")
    assert browser.evaluate("document.querySelectorAll('*').length") < 10000


@pytest.mark.slow
def test_the_device_and_the_steps_on_the_host(browser: Browser, tmp_path: Path) -> None:
    name = default_device()["name"]
    show(browser, page_of(tmp_path, save(tmp_path, small_model(with_host_step=True)), *OPENCL, expect=0))
    assert {name, "1 step"} <= set(texts(browser, "header dd"))
    assert sum(cell.endswith("(host)") for cell in texts(browser, "td")) == 1
