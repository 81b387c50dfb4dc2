"""The OpenCL driver on machines that we do not have: their devices, their failures, and the cache of kernels."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from cli_models import conv_model, make_model, save
from device_support import OPENCL, build_fake, compile_c, require_headers, small_model
from support import REPOSITORY, Argument, assay, assay_json, run_python

Fake = dict[str, str]


@pytest.fixture(scope="module")
def library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_fake(tmp_path_factory.mktemp("fake"))


@pytest.fixture
def fake(library: Path, tmp_path: Path) -> Fake:
    """The environment of a machine with one GPU and an empty cache."""
    return {
        "ASSAY_OPENCL_LIBRARY": str(library),
        "ASSAY_CACHE_DIR": str(tmp_path / "cache"),
        "ASSAY_DEVICE": "",
        "FAKE_DEVICES": "card",
        "FAKE_LOG": str(tmp_path / "log"),
    }


@pytest.fixture
def model(tmp_path: Path) -> Argument:
    return save(tmp_path, small_model())


def test_our_declarations_are_those_of_the_official_header(tmp_path: Path) -> None:
    require_headers(tmp_path)
    ours = (REPOSITORY / "src/backends/gpu/opencl/api.h").read_text()
    constants = re.findall(r"^(?:    |#define )OPENCL_(\w+) ", ours, re.MULTILINE)
    functions = re.findall(r"\(\*([A-Z]\w+)\)", ours)
    assert len(constants) > 30
    tags = {"platform_id": "opencl_platform", "device_id": "opencl_device_id", "command_queue": "opencl_queue"}
    tags |= {"mem": "device_buffer", "kernel": "device_kernel"}
    tags |= {name: f"opencl_{name}" for name in ("context", "program", "event")}
    lines = [f"#define _cl_{theirs} {tag}" for theirs, tag in tags.items()]
    lines += ["#define CL_TARGET_OPENCL_VERSION 120", "#include <CL/cl.h>", '#include "backends/gpu/opencl/api.h"']
    lines += [f'_Static_assert(OPENCL_{name} == CL_{name}, "{name}");' for name in constants]
    lines += ["struct opencl_api api = {", *(f".{name} = cl{name}," for name in functions), "};"]
    lines += [f'_Static_assert(sizeof api == {len(functions)} * sizeof(void *), "all are checked");']
    (tmp_path / "check.c").write_text("\n".join(lines) + "\n")
    folders = (f"-I{REPOSITORY}/src", f"-I{REPOSITORY}/include")
    result = compile_c("-fsyntax-only", "-Wall", "-Werror", *folders, tmp_path / "check.c")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("change", "missing"),
    [
        ({"ASSAY_OPENCL_LIBRARY": "/nowhere/libOpenCL.so"}, "cannot open the OpenCL library"),
        ({"ASSAY_OPENCL_LIBRARY": "libm.so.6"}, "has no function clGetPlatformIDs"),
        ({"FAKE_DEVICES": None}, "finds no driver"),
        ({"FAKE_DEVICES": ""}, '"Pretence" finds no device'),
    ],
)
def test_what_is_missing_is_named(fake: Fake, model: Argument, change: dict[str, str | None], missing: str) -> None:
    env = {name: value for name, value in (fake | change).items() if value is not None}
    found = assay_json("devices", env=env)
    assert found["devices"] == []
    assert missing in found["missing"]
    assert missing in " ".join(assay("devices", env=env).stdout.split())
    assert missing in assay("run", model, *OPENCL, env=env, expect=2).stderr
    assert missing in assay("probe", *OPENCL, env=env, expect=2).stderr
    assert run_python("import assay; print(assay.devices())", env=env) == "[]\n"
    assay("run", model, env=env)


@pytest.mark.parametrize(
    ("name", "obstacle"),
    [
        ("ancient", "older than OpenCL 1.2"),
        ("dated", "older than OpenCL C 1.2"),
        ("absent", "not available"),
        ("mute", "no compiler"),
        ("backwards", "big-endian"),
        ("embedded", "no 64-bit integers"),
        ("narrow", "fewer than 64 items"),
        ("cramped", "16 KB of local memory"),
    ],
)
def test_a_device_that_falls_short_is_refused(fake: Fake, model: Argument, name: str, obstacle: str) -> None:
    env = fake | {"FAKE_DEVICES": f"{name} card,processor"}
    unusable, usable = assay_json("devices", env=env)["devices"]
    assert obstacle in unusable["obstacle"]
    assert (unusable["is_default"], usable["is_default"], usable["obstacle"]) == (False, True, None)
    assert obstacle in assay("devices", env=env).stdout
    assert obstacle in assay("run", model, *OPENCL, "--device", 0, env=env, expect=2).stderr
    assert obstacle in assay("run", model, *OPENCL, env=fake | {"FAKE_DEVICES": name}, expect=2).stderr


MANY = {"FAKE_DEVICES": "processor,embedded long chip,  card 4090 ,card two"}


@pytest.mark.parametrize(
    ("flag", "variable", "chosen"),
    [
        (None, "", "card 4090"),
        ("0", "", "processor"),
        ("3", "", "card two"),
        ("CHIP", "", "embedded long chip"),
        ("4090", "", "card 4090"),
        ("cpu", "", "processor"),
        ("pretence", "", "card 4090"),
        (None, "two", "card two"),
        ("1", "two", "embedded long chip"),
    ],
)
def test_choosing_a_device(fake: Fake, model: Argument, flag: str | None, variable: str, chosen: str) -> None:
    flags = ("--device", flag) if flag else ()
    assert assay_json("run", model, *OPENCL, *flags, env=fake | MANY | {"ASSAY_DEVICE": variable})["device"] == chosen


def test_every_command_heeds_the_choice(fake: Fake, tmp_path: Path) -> None:
    model, env, choice = save(tmp_path, conv_model()), fake | MANY, ("--device", "two")
    for command in ("bench", "inspect", "verify"):
        assert assay_json(command, model, *OPENCL, *choice, env=env, expect=None)["device"] == "card two"
    for arguments in (("probe", *OPENCL), ("verify", model, "--against", "opencl")):
        assert "no device" in assay(*arguments, "--device", "three", env=env, expect=2).stderr
    script = """
        import assay, pickle, sys
        session = pickle.loads(pickle.dumps(assay.Session(sys.argv[1], "opencl", device=0)))
        print(session.device, assay.Trainer(sys.argv[1], "opencl", device="two", loss="squared-error").device, sep="|")
    """
    assert run_python(script, model, env=env) == "processor|card two\n"


@pytest.mark.parametrize("choice", ["4", "99999999999999999999999", "-1", "voodoo"])
def test_an_unknown_device_gets_a_list(fake: Fake, model: Argument, choice: str) -> None:
    message = assay("run", model, *OPENCL, f"--device={choice}", env=fake | MANY, expect=2).stderr
    assert "0 (processor), 1 (embedded long chip), 2 (card 4090), 3 (card two)" in message
    assert "ASSAY_DEVICE" in assay("run", model, *OPENCL, env=fake | {"ASSAY_DEVICE": choice}, expect=2).stderr


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("clCreateContext -2", "the device is not available"),
        ("clCreateCommandQueue -6", "the driver is out of memory"),
        ("clCreateBuffer -4", "out of device memory"),
        ("clEnqueueWriteBuffer -4", "out of device memory"),
        ("clEnqueueNDRangeKernel -4", "out of device memory"),
        ("clEnqueueNDRangeKernel -54", "groups are too large"),
        ("clEnqueueReadBuffer -5", "out of memory or other resources"),
        ("clCreateKernel -9999", "OpenCL error -9999"),
    ],
)
def test_a_failing_call_ends_the_run_cleanly(fake: Fake, model: Argument, failure: str, message: str) -> None:
    assert message in assay("run", model, *OPENCL, env=fake | {"FAKE_FAILS": failure}, expect=3).stderr


def test_more_matrices_than_a_card_has_groups_along_an_axis(fake: Fake, tmp_path: Path) -> None:
    matrices = (np.float32, [70000, 2, 2])
    product = make_model([helper.make_node("MatMul", ["x", "x"], ["y"])], {"x": matrices}, {"y": matrices})
    assay("run", save(tmp_path, product), *OPENCL, env=fake)


def test_a_buffer_beyond_the_largest_allocation(fake: Fake, model: Argument) -> None:
    message = assay("run", model, *OPENCL, env=fake | {"FAKE_DEVICES": "tiny"}, expect=3).stderr
    assert re.search(r'out of device memory: \d+ bytes are needed in one piece, but "tiny" allows 1000', message)


def test_a_failed_build_shows_the_head_of_its_log(fake: Fake, model: Argument) -> None:
    message = assay("run", model, *OPENCL, env=fake | {"FAKE_FAILS": "clBuildProgram -11"}, expect=3).stderr
    assert "1:1: error: not today" in message
    assert "the last word" not in message
    assert not cached_files(fake)


def test_no_buffer_outlives_its_model_whichever_call_fails(fake: Fake, tmp_path: Path) -> None:
    script = """
        import ctypes, gc, itertools, os, sys, assay
        fake = ctypes.CDLL(os.environ["ASSAY_OPENCL_LIBRARY"])
        live, countdown = (ctypes.c_long.in_dll(fake, name) for name in ("fake_live_buffers", "fake_countdown"))
        for calls in itertools.count(1):
            countdown.value = calls
            try:
                with assay.Session(sys.argv[1], "opencl") as session:
                    session.run(None, session.random_feeds())
                    assert live.value > 0
            except assay.NoResourcesError:
                assert countdown.value == 0
            gc.collect()
            assert live.value == 0, calls
            if countdown.value > 0:
                break
        print(calls)
    """
    assert int(run_python(script, save(tmp_path, conv_model()), env=fake)) > 10


def test_a_device_that_computes_nothing_is_caught_and_its_kernel_blamed(fake: Fake, model: Argument) -> None:
    fault = assay_json("verify", model, *OPENCL, env=fake, expect=1)["faults"][0]
    assert (fault["cause"], fault["guilty_kernel"], fault["on_host"]) == ("kernel", fault["kernel"], False)
    assert assay_json("verify", model, "--against", "opencl", env=fake, expect=1)["verdict"] == "fail"


def test_the_probe_replays_a_fault_on_the_same_device(fake: Fake, tmp_path: Path) -> None:
    flags = ("--device", "two", "--ops", "softmax", "--cases", 2, "-o", tmp_path)
    report = assay_json("probe", *OPENCL, *flags, env=fake | MANY, expect=1)
    assert report["device"] == "card two"
    assert "--backend opencl --device two" in report["faults"][0]["replay"]


def cached_files(env: Fake) -> list[Path]:
    return sorted(Path(env["ASSAY_CACHE_DIR"], "kernels").iterdir())


def programs_made(model: Argument, env: Fake) -> set[str]:
    """What a run created its programs from."""
    log = Path(env["FAKE_LOG"])
    log.unlink(missing_ok=True)
    assert not assay("run", model, *OPENCL, env=env).stderr
    return set(log.read_text().splitlines())


def test_a_second_run_compiles_nothing(fake: Fake, model: Argument) -> None:
    assert programs_made(model, fake) == {"source"}
    assert programs_made(model, fake) == {"binary"}


def test_pocl_is_asked_for_a_binary_only_at_the_tenth_build(fake: Fake, model: Argument) -> None:
    env = fake | {"FAKE_PLATFORM": "Portable Computing Language"}
    assert [programs_made(model, env) for _ in range(11)] == 10 * [{"source"}] + [{"binary"}]


@pytest.mark.parametrize("change", [{"FAKE_PLATFORM": "Sham"}, {"FAKE_DRIVER": "2.0"}, {"FAKE_DEVICES": "card two"}])
def test_another_driver_or_device_gets_its_own_binaries(fake: Fake, model: Argument, change: Fake) -> None:
    programs_made(model, fake)
    ours = cached_files(fake)
    assert programs_made(model, fake | change) == {"source"}
    assert programs_made(model, fake) == {"binary"}
    theirs = next(file for file in cached_files(fake) if file not in ours)
    for file in ours:
        file.write_bytes(theirs.read_bytes())
    assert programs_made(model, fake) == {"source"}


def flip(content: bytes, index: int) -> bytes:
    changed = bytearray(content)
    changed[index] ^= 1
    return bytes(changed)


DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "emptied": lambda _: b"",
    "cut in the header": lambda content: content[:20],
    "cut in the binary": lambda content: content[:-1],
    "lengthened": lambda content: content + b"\0",
    "torn": lambda content: content[:-8] + bytes(8),
    "another format": lambda content: flip(content, 6),
    "another length": lambda content: flip(content, 23),
    "another key": lambda content: flip(content, 100),
    "another binary": lambda content: flip(content, -5),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_never_reaches_the_driver_and_is_replaced(fake: Fake, model: Argument, damage: str) -> None:
    programs_made(model, fake)
    for file in cached_files(fake):
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert programs_made(model, fake) == {"source"}
    assert programs_made(model, fake) == {"binary"}


def test_a_binary_that_the_driver_refuses_is_built_again(fake: Fake, model: Argument) -> None:
    programs_made(model, fake)
    assert programs_made(model, fake | {"FAKE_FAILS": "clCreateProgramWithBinary -42"}) == {"binary", "source"}


def test_a_driver_need_not_give_binaries(fake: Fake, model: Argument) -> None:
    programs_made(model, fake | {"FAKE_FAILS": "clGetProgramInfo -30"})
    assert not cached_files(fake)


def test_the_cache_can_be_off_or_have_no_place(fake: Fake, model: Argument, tmp_path: Path) -> None:
    for folder in ("", f"{model}/below a file", "/proc/assay"):
        env = fake | {"ASSAY_CACHE_DIR": folder, "XDG_CACHE_HOME": str(tmp_path / "unused")}
        assert programs_made(model, env) == programs_made(model, env) == {"source"}
    assert not (tmp_path / "unused").exists()
    programs_made(model, fake | {"ASSAY_NO_CACHE": "1"})
    assert not Path(fake["ASSAY_CACHE_DIR"]).exists()


def test_a_folder_that_others_can_write_to_is_not_trusted(fake: Fake, model: Argument) -> None:
    programs_made(model, fake)
    cached_files(fake)[0].parent.chmod(0o777)
    assert programs_made(model, fake) == {"source"}


def test_where_the_cache_lies(fake: Fake, model: Argument, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    del fake["ASSAY_CACHE_DIR"]
    monkeypatch.delenv("ASSAY_CACHE_DIR", raising=False)
    for caches, folder in ((str(tmp_path / "caches"), "caches"), ("", "home/.cache")):
        programs_made(model, fake | {"XDG_CACHE_HOME": caches, "HOME": str(tmp_path / "home")})
        assert list((tmp_path / folder / "assay/kernels").glob("*.entry"))


def test_a_full_cache_loses_what_has_gone_unused_for_longest(fake: Fake, model: Argument) -> None:
    programs_made(model, fake)
    used = cached_files(fake)
    folder = used[0].parent
    ages = {"00000000000a.entry": 3000, "00000000000b.entry": 2000, "00000000000c.entry.7.tmp": 1000, "notes": 0}
    for name, seconds in ages.items():
        with (folder / name).open("wb") as file:
            file.truncate(150 << 20)
        os.utime(folder / name, (seconds, seconds))
    for path in used:
        os.utime(path, (0, 0))
    assert programs_made(model, fake) == {"binary"}
    programs_made(model, fake | {"FAKE_DRIVER": "2.0"})
    assert [name for name in ages if (folder / name).exists()] == ["00000000000a.entry", "notes"]
    assert all(path.exists() for path in used)
