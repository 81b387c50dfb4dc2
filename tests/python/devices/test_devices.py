"""What a user sees of the back end opencl, on this machine's device."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx import helper

from cli_models import make_model, save
from device_support import OPENCL, default_device, small_model
from support import Argument, assay, assay_json, assert_agrees, run_model, run_python

pytestmark = pytest.mark.opencl


@pytest.fixture(scope="module")
def device() -> Any:
    return default_device()


@pytest.fixture
def model(tmp_path: Path) -> Argument:
    return save(tmp_path, small_model(with_host_step=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run MODEL --backend cuda", "no CUDA driver; use the back end opencl"),
        ("probe --backend cuda", "no CUDA driver"),
        ("run MODEL --device 0", "--device needs --backend opencl"),
        ("verify MODEL --backend reference --against cpu --device 0", "--device needs --backend opencl"),
        ("compile MODEL -o x.so --backend opencl", "code for CPUs alone"),
        ("probe --compiled --backend opencl", "--compiled does not go with --backend opencl"),
        ("devices MODEL", "takes no model"),
    ],
)
def test_refusals(model: Argument, arguments: str, message: str) -> None:
    assert message in assay(*(model if word == "MODEL" else word for word in arguments.split()), expect=2).stderr


def test_the_cpu_has_no_device_and_no_host_steps(model: Argument) -> None:
    report = assay_json("verify", model)
    assert report["device"] is None
    assert not any(step["on_host"] for step in report["steps"])
    assert "host" not in assay("bench", model, "--profile", "--runs", 1).stdout.replace(str(model), "")


def test_the_list_of_devices(device: Any) -> None:
    assert f"{device['number']}: {device['name']} (the default)" in assay("devices").stdout
    assert 0 < device["largest_buffer_bytes"] <= device["memory_bytes"]
    script = "import assay, dataclasses, json; print(json.dumps([dataclasses.asdict(d) for d in assay.devices()]))"
    names = [
        [item[key] for key in ("number", "name", "kind", "platform", "version", "driver", "is_default")]
        for item in (device, json.loads(run_python(script))[device["number"]])
    ]
    assert names[0] == names[1]


@pytest.mark.parametrize("command", ["inspect --plan", "bench --profile --runs 2", "verify"])
def test_reports_name_the_device_and_the_steps_on_the_host(device: Any, model: Argument, command: str) -> None:
    arguments = (*command.split(), model, *OPENCL, "--device", device["number"])
    report = assay_json(*arguments)
    assert (report["backend"], report["device"], report["host_steps"]) == ("opencl", device["name"], 1)
    assert [step["nodes"] for step in report["steps"] if step["on_host"]] == [["det"]]
    assert not report.get("peak_gflops")
    printed = assay(*arguments)
    assert f"on opencl ({device['name']})" in printed.stdout
    assert printed.stdout.count("(host)") == 1
    assert "The host, not the device, runs 1 step." in printed.stdout
    assert "of peak" not in printed.stdout
    assert not printed.stderr


@pytest.mark.usefixtures("device")
def test_a_model_that_lies_wholly_on_the_device(tmp_path: Path) -> None:
    assert "No step runs on the host." in assay("verify", save(tmp_path, small_model()), *OPENCL).stdout


@pytest.mark.usefixtures("device")
def test_a_step_whose_shape_depends_on_data_counts_as_the_hosts(tmp_path: Path) -> None:
    nodes = [helper.make_node("NonZero", ["x"], ["y"])]
    model = save(tmp_path, make_model(nodes, {"x": (np.float32, [4])}, {"y": (np.int64, [1, None])}))
    for command in (["verify"], ["verify", "--against", "cpu"], ["bench", "--runs", "1"]):
        assert assay_json(*command, model, *OPENCL)["host_steps"] == 1
    assert "may run on the host" in assay("inspect", model, *OPENCL).stdout


@pytest.mark.usefixtures("device")
def test_steps_on_the_host_are_counted_against_a_second_model(model: Argument) -> None:
    assert assay_json("verify", model, *OPENCL, "--against", model)["host_steps"] == 1


@pytest.mark.usefixtures("device")
def test_steps_on_the_host_are_counted_where_a_runner_differs(model: Argument, tmp_path: Path) -> None:
    runner = tmp_path / "zeros.py"
    runner.write_text("import sys, numpy\nnumpy.save(sys.argv[-1] + '/output_0.npy', numpy.zeros(8, 'f'))\n")
    report = assay_json("verify", model, *OPENCL, "--against", f"exec:{sys.executable} {runner}", expect=1)
    assert (report["host_steps"], report["pieces"] > 0) == (1, True)


def test_the_probe(device: Any, tmp_path: Path) -> None:
    report = assay_json(
        "probe", *OPENCL, "--device", device["number"], "--ops", "softmax", "--cases", 3, "-o", tmp_path
    )
    assert (report["device"], report["passed"]) == (device["name"], 3)
    assert report["kernels"]


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(("ours", "theirs"), [("cpu", "opencl"), ("opencl", "cpu")])
def test_one_back_end_against_the_other(model: Argument, ours: str, theirs: str) -> None:
    assert f"agrees with the {theirs} back end" in assay("verify", model, "--backend", ours, "--against", theirs).stdout


@pytest.mark.usefixtures("device")
def test_a_compiled_library_does_not_pretend_to_run_on_a_device(tmp_path: Path) -> None:
    model = save(tmp_path, small_model())
    assay("compile", model, "-o", tmp_path / "model.so")
    assert "on the CPU alone" in assay("run", tmp_path / "model.so", *OPENCL, expect=2).stderr
    assay("verify", model, *OPENCL, "--against", tmp_path / "model.so")


@pytest.mark.usefixtures("device")
def test_cached_kernels_give_the_same_bits(tmp_path: Path) -> None:
    x = np.random.default_rng(0).standard_normal((8, 8, 8), np.float32)
    env = {"ASSAY_CACHE_DIR": str(tmp_path)}
    # PoCL's binaries are stored by the tenth run.
    first, *later = (run_model(small_model(), [x], backend="opencl", env=env)[0] for _ in range(11))
    assert_agrees(first, np.tanh(x + np.eye(8, dtype=np.float32)))
    assert all(result.tobytes() == first.tobytes() for result in later)
    assert list(tmp_path.glob("kernels/*.entry"))


def test_python_threads_share_a_device(device: Any, model: Argument) -> None:
    script = """
        import sys, assay, numpy as np
        from concurrent.futures import ThreadPoolExecutor
        session = assay.Session(sys.argv[1], "opencl", device=int(sys.argv[2]))
        def agrees(seed):
            x = np.random.default_rng(seed).standard_normal((8, 8, 8), np.float32)
            return np.allclose(session.run(["y"], {"x": x})[0], np.tanh(x + np.eye(8)), atol=1e-5)
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(agrees, range(200)))
        by_program = assay.verify(sys.argv[1], backend="opencl", flags=["--seed=1"])
        for report in (session.verify(session.random_feeds()), by_program):
            assert report and [step.nodes for step in report.steps if step.on_host] == [("det",)]
        print(session.device)
    """
    assert run_python(script, model, device["number"]).strip() == device["name"]


@pytest.mark.usefixtures("device")
def test_a_forked_child_gets_an_error_in_place_of_a_hang(model: Argument) -> None:
    script = """
        import os, sys, assay
        session = assay.Session(sys.argv[1], "opencl")
        feeds = session.random_feeds()
        session.run(None, feeds)
        if os.fork() == 0:
            try:
                session.run(None, feeds)
            except assay.UnsupportedError as error:
                session.close()
                assay.Session(sys.argv[1]).run(None, feeds)
                print(error, flush=True)
            os._exit(0)
        os.wait()
        session.run(None, feeds)
    """
    assert "forked" in run_python(script, model)
