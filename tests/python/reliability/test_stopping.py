"""Timeouts, cancelling, Ctrl-C and the memory limit."""

import signal
import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import assay
from device_support import default_device
from onnx_support import declare, floats, integers, make_graph, make_model
from support import assay as command
from support import assay_json, stage

ENDLESS = 2**62
SHORT = 0.02
node = helper.make_node


def counting_loop():
    """Adds 1 to x, `trips` times."""
    carried = {"i": np.array(0), "go": np.array(True), "sum": np.zeros(1, np.float32)}
    steps = [node("Add", ["sum", "one"], ["next"]), node("Identity", ["go"], ["again"])]
    body = make_graph(steps, [declare(*item) for item in carried.items()], ["again", "next"])
    loop = node("Loop", ["trips", "", "x"], ["y"], "endless", body=body)
    return make_model([loop], trips(0), {"one": np.ones(1, np.float32)})


def trips(count):
    return {"trips": np.array(count), "x": np.zeros(1, np.float32)}


def long_step(operator, shapes, *, is_constant=False, constants=None, **attributes):
    """One node that takes minutes or more, on tensors of the given shapes that are spread from one number."""
    names = [f"operand{index}" for index in range(len(shapes))]
    spreading = [node("Expand", ["x", f"{name}_shape"], [name]) for name in names]
    x = {"x": np.full(1, 0.5, np.float32)}
    known = {f"{name}_shape": integers(*shape) for name, shape in zip(names, shapes, strict=True)} | (constants or {})
    slow = node(operator, [*names, *(constants or {})], ["y"], "slow", **attributes)
    model = make_model([*spreading, slow], {} if is_constant else x, known | (x if is_constant else {}))
    return model.SerializeToString(), {} if is_constant else x


WIDE = {"pads": [300] * 4}
LONG_STEPS = {
    "Conv": lambda **more: long_step("Conv", [(1, 1, 600, 600), (2, 1, 600, 600)], **WIDE, **more),
    "MaxPool": lambda: long_step("MaxPool", [(1, 1, 700, 700)], kernel_shape=[601, 601], **WIDE),
    "LRN": lambda: long_step("LRN", [(1, 400000, 1, 1)], size=399999),
    "RNN": lambda: long_step("RNN", [(8000, 1, 1), (1, 1500, 1), (1, 1500, 1500)], hidden_size=1500),
    "RoiAlign": lambda: long_step(
        "RoiAlign", [(1, 50000, 2, 2), (1, 4)], constants={"images": integers(0)}, sampling_ratio=4000
    ),
    "GridSample": lambda: long_step(
        "GridSample", [(1,) * 12, (1, 100000, *(1,) * 9, 10)], mode="cubic", padding_mode="border"
    ),
    "NonMaxSuppression": lambda: long_step(
        "NonMaxSuppression", [(1, 200000, 4), (1, 1, 200000)], constants={"most": integers(200000)}
    ),
}


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_an_endless_loop_times_out_and_the_session_goes_on(backend):
    session = assay.Session(counting_loop().SerializeToString(), backend, timeout=0.25)
    with pytest.raises(assay.CancelledError, match=r'"endless".*timed out after 0.25 s'):
        session.run(None, trips(ENDLESS))
    assert session.run(None, trips(3))[0] == 3


def outcome_when_cancelled(session, call):
    outcome = []

    def attempt():
        with pytest.raises(assay.CancelledError) as caught:
            call()
        outcome.append(str(caught.value))

    runner = threading.Thread(target=attempt)
    runner.start()
    while runner.is_alive():
        runner.join(SHORT)
        session.cancel()
    return outcome[0]


@pytest.mark.parametrize("method", ["run", "verify"])
def test_another_thread_cancels(method):
    session = assay.Session(counting_loop().SerializeToString())
    arguments = (None, trips(ENDLESS)) if method == "run" else (trips(ENDLESS),)
    assert "cancelled" in outcome_when_cancelled(session, lambda: getattr(session, method)(*arguments))
    assert session.run(None, trips(3))[0] == 3
    assert session.verify(trips(3))


@pytest.mark.parametrize("operator", LONG_STEPS)
def test_one_long_step_on_the_reference_times_out(operator):
    model, feeds = LONG_STEPS[operator]()
    with pytest.raises(assay.CancelledError, match="timed out"):
        assay.Session(model, "reference", timeout=0.2).run(None, feeds)


@pytest.mark.parametrize("threads", [1, 2])
def test_one_long_kernel_times_out(threads):
    model, feeds = long_step("Conv", [(1, 16, 400, 400), (16, 16, 101, 101)], pads=[50] * 4)
    with pytest.raises(assay.CancelledError, match="timed out"):
        assay.Session(model, threads=threads, timeout=0.2).run(None, feeds)


def long_pooled_lrn():
    """The pool puts the channels last."""
    nodes = [node("Expand", ["x", "shape"], ["wide"]), node("MaxPool", ["wide"], ["pooled"], kernel_shape=[1, 2])]
    nodes.append(node("LRN", ["pooled"], ["y"], size=999999))
    x = {"x": np.ones(1, np.float32)}
    return make_model(nodes, x, {"shape": integers(1, 1000000, 1, 2)}).SerializeToString(), x


LONG_LINES = {
    "MaxPool": lambda: long_step("MaxPool", [(1, 1, 1000000)], kernel_shape=[500000]),
    "Conv": lambda: long_step("Conv", [(1, 2, 400000), (2, 1, 30000)], group=2),
    "ConvTranspose": lambda: long_step("ConvTranspose", [(1, 2, 200000), (2, 1, 30001)], group=2, strides=[2]),
    "LRN": long_pooled_lrn,
}


@pytest.mark.parametrize("operator", LONG_LINES)
def test_a_line_that_no_kernel_divides_times_out(operator):
    model, feeds = LONG_LINES[operator]()
    with pytest.raises(assay.CancelledError, match="timed out"):
        assay.Session(model, threads=1, timeout=0.1).run(None, feeds)


@pytest.mark.opencl
def test_a_device_times_out_between_its_steps():
    """They could all be queued in a moment. The first session builds the kernels."""
    default_device()
    x, side, count = {"x": np.ones(1, np.float32)}, 2048, 2000
    nodes = [node("Expand", ["x", "shape"], ["t0"])]
    nodes += [node("MatMul", [f"t{index}", "w"], [f"t{index + 1}"]) for index in range(count)]
    model = make_model(nodes, x, {"shape": integers(side, side), "w": np.eye(side, dtype=np.float32)})
    assay.Session(model.SerializeToString(), "opencl").prepare(x)
    with pytest.raises(assay.CancelledError, match="timed out"):
        assay.Session(model.SerializeToString(), "opencl", timeout=0.3).run(None, x)


@pytest.mark.opencl
def test_a_loop_on_a_device_is_cancelled_and_the_session_goes_on():
    default_device()
    session = assay.Session(counting_loop().SerializeToString(), "opencl")
    assert session.run(None, trips(2))[0] == 2
    assert "cancelled" in outcome_when_cancelled(session, lambda: session.run(None, trips(ENDLESS)))
    assert session.run(None, trips(3))[0] == 3


def test_costly_constants_are_left_to_the_run(tmp_path):
    model, _ = LONG_STEPS["Conv"](is_constant=True)
    (tmp_path / "model.onnx").write_bytes(model)
    command("convert", tmp_path / "model.onnx", tmp_path / "folded.onnx", "--optimize")
    assert "Conv" in [item.op_type for item in onnx.load(tmp_path / "folded.onnx").graph.node]
    with pytest.raises(assay.CancelledError, match="timed out"):
        assay.Session(model, "reference", timeout=0.2).run(None, {})


def test_folding_that_settles_a_shape_times_out():
    model = onnx.load_from_string(LONG_STEPS["Conv"](is_constant=True)[0])
    model.graph.node.extend(
        [node("ArgMax", ["y"], ["place"], axis=1), node("ReduceMax", ["place"], ["most"], keepdims=0)]
    )
    model.graph.node.append(node("Range", ["most", "most", "most"], ["z"]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("z", TensorProto.INT64, None))
    with pytest.raises(assay.CancelledError, match="timed out"):
        assay.Session(model.SerializeToString(), timeout=0.2).prepare({})


@pytest.fixture
def ctrl_c():
    """Python's handler of SIGINT, on a signal that the test can have sent to itself later."""
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, SHORT)
    signal.signal(signal.SIGVTALRM, before)


def test_ctrl_c_ends_a_run(ctrl_c):
    session = assay.Session(counting_loop().SerializeToString())
    for _ in range(2):
        ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            session.run(None, trips(ENDLESS))
    assert session.run(None, trips(3))[0] == 3


def dense(width):
    rng = np.random.default_rng(0)
    model = make_model(
        [node("MatMul", ["x", "w"], ["y"])], {"x": floats(rng, 1, width)}, {"w": floats(rng, width, width)}
    )
    return model.SerializeToString(), floats(rng, 64, width), rng.integers(0, width, 64)


def test_interrupted_training_keeps_its_whole_steps(ctrl_c):
    model, samples, labels = dense(8)
    interrupted, calm = assay.Trainer(model, threads=1), assay.Trainer(model, threads=1)
    interrupted.run(samples, labels, 1)
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        interrupted.run(samples, labels, ENDLESS)
    interrupted.run(samples, labels, 1)
    calm.run(samples, labels, interrupted.steps)
    np.testing.assert_array_equal(interrupted.weights()["w"], calm.weights()["w"])


@pytest.mark.parametrize("name", ["run", "verify", "bench"])
def test_the_timeout_flag_exits_3(tmp_path, name):
    result = command(name, *stage(tmp_path, counting_loop(), trips(ENDLESS)), "--timeout", 0.05, expect=3)
    assert "timed out after 0.05 s" in result.stderr


@pytest.mark.parametrize("kind", ["loop", "step"])
def test_comparing_two_models_times_out(tmp_path, kind):
    slow, feeds = long_step("Conv", [(1, 16, 200, 200), (16, 16, 101, 101)], pads=[50] * 4)
    model, inputs = (counting_loop(), trips(ENDLESS)) if kind == "loop" else (onnx.load_from_string(slow), feeds)
    arguments = stage(tmp_path, model, inputs)
    result = command("verify", *arguments, "--against", arguments[0], "--timeout", 0.1, expect=3)
    assert "timed out after 0.1 s" in result.stderr


def spread(count):
    nodes = [node("Expand", ["x", "shape"], ["wide"]), node("ReduceSum", ["wide"], ["y"])]
    return make_model(nodes, {"x": np.ones(1, np.float32), "shape": integers(count)})


def test_a_run_beyond_the_memory_limit_fails_alone():
    session = assay.Session(spread(1).SerializeToString(), max_memory=4 << 20)
    x = np.ones(1, np.float32)
    with pytest.raises(assay.NoResourcesError, match="the memory limit is 4 MiB, and the run needed 8 MiB more"):
        session.run(None, {"x": x, "shape": integers(2 << 20)})
    for _ in range(20):  # what is given back is counted off
        assert session.run(None, {"x": x, "shape": integers(1 << 19)})[0] == 1 << 19
        with pytest.raises(assay.NoResourcesError, match="verifying needed"):
            session.verify({"x": x, "shape": integers(1 << 19)})


def test_the_parts_of_a_split_are_not_counted_one_by_one():
    nodes = [node("SplitToSequence", ["x", "size"], ["parts"]), node("SequenceLength", ["parts"], ["y"])]
    inputs = {"x": np.zeros((1 << 37, 0), np.float32), "size": np.array(2)}
    session = assay.Session(make_model(nodes, inputs).SerializeToString(), max_memory=4 << 20)
    with pytest.raises(assay.NoResourcesError, match=r"needed 2\.5 TiB"):  # five words for each part
        session.run(None, inputs)


def test_a_resize_that_turns_a_column_into_a_row_needs_no_square():
    x, side = {"x": np.arange(1 << 14, dtype=np.float32).reshape(-1, 1)}, 1 << 14
    resize = node("Resize", ["x", "", "", "sizes"], ["y"], mode="linear")
    model = make_model([resize], x, {"sizes": integers(1, side)}).SerializeToString()
    (y,) = assay.Session(model, max_memory=4 << 20).run(None, x)
    np.testing.assert_array_equal(y, np.full((1, side), (side - 1) / 2))


def test_a_vast_dilation_stages_nothing_vast():
    x = {"x": np.full((1, 2, 1, 3), 2, np.uint8)}
    conv = node("ConvInteger", ["x", "w"], ["y"], group=2, dilations=[1, 1 << 30])
    model = make_model([conv], x, {"w": np.full((2, 1, 1, 1), 3, np.int8)}).SerializeToString()
    (y,) = assay.Session(model, max_memory=4 << 20).run(None, x)
    np.testing.assert_array_equal(y, np.full((1, 2, 1, 3), 6))


def test_an_output_outlives_a_limited_model():
    model = make_model([node("Neg", ["x"], ["y"])], {"x": np.ones(1 << 18, np.float32)})
    with assay.Session(model.SerializeToString(), max_memory=4 << 20) as session:
        kept = [session.run(None, {"x": np.ones(1 << 18, np.float32)})[0] for _ in range(2)]
    assert all((array == -1).all() for array in kept)


def test_a_trainer_is_held_to_the_memory_limit():
    model, samples, labels = dense(512)
    with pytest.raises(assay.NoResourcesError, match="the memory limit is 1 MiB, and creating a trainer needed"):
        assay.Trainer(model, max_memory=1 << 20)
    assert assay.Trainer(model, max_memory=16 << 20).run(samples, labels).samples == len(labels)


@pytest.mark.parametrize(
    ("size", "said"), [("1000", "1000 bytes, and loading"), ("1.5M", "1.5 MiB, and the run"), ("2048kib", "2 MiB")]
)
def test_the_memory_flag_exits_3(tmp_path, size, said):
    arguments = stage(tmp_path, spread(1), {"x": np.ones(1, np.float32), "shape": integers(1 << 20)})
    assert f"the memory limit is {said}" in command("run", *arguments, "--max-memory", size, expect=3).stderr
    command("run", *arguments, "--max-memory", "6MB")


def test_no_input_beyond_the_memory_limit_is_drawn(tmp_path):
    model = make_model([node("Neg", ["x"], ["y"])], {"x": np.ones(1, np.float32)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1 << 31
    said = command("run", *stage(tmp_path, model), "--max-memory", "1G", expect=3).stderr
    assert 'input "x": its 8589934592 bytes exceed the memory limit' in said


def test_inspect_makes_no_large_input(tmp_path):
    model = make_model([node("Shape", ["x"], ["y"])], {"x": np.ones((1, 1), np.float32)})
    batch, length = model.graph.input[0].type.tensor_type.shape.dim
    batch.dim_param, length.dim_value = "batch", 1 << 31
    report = assay_json("inspect", *stage(tmp_path, model), "--max-memory", "16M")
    assert report["planned_inputs"][0]["shape"] == [1, 1 << 31]


def test_a_second_model_is_held_to_the_memory_limit(tmp_path):
    x = {"x": np.ones(1, np.float32)}
    chain = [node("Neg", [f"t{i}" if i else "x"], [f"t{i + 1}"]) for i in range(5000)]
    onnx.save(make_model(chain, x), tmp_path / "second.onnx")
    arguments = *stage(tmp_path, make_model(chain[:2], x)), "--against", tmp_path / "second.onnx"
    assert "second.onnx" in command("verify", *arguments, "--max-memory", "1M", expect=3).stderr


def test_verify_in_python_times_out():
    with pytest.raises(assay.CancelledError):
        assay.verify(counting_loop().SerializeToString(), trips(ENDLESS), timeout=SHORT)


@pytest.mark.parametrize("size", ["0", "-1", "12Q", "1e30", "G"])
def test_a_bad_size_is_refused(size):
    assert "a size such as 512M" in command("run", "model.onnx", "--max-memory", size, expect=2).stderr


def long_attention():
    nodes = [node("Expand", ["x", "shape"], ["q"]), node("Transpose", ["q"], ["k"], perm=[0, 1, 3, 2])]
    nodes += [node("MatMul", ["q", "k"], ["s"]), node("Softmax", ["s"], ["p"]), node("MatMul", ["p", "q"], ["y"])]
    x = {"x": np.ones(1, np.float32)}
    return make_model(nodes, x, {"shape": integers(1, 1, 100000, 16)}).SerializeToString(), x


@pytest.mark.parametrize("make", [long_attention, LONG_STEPS["RNN"]])
def test_a_kernel_that_one_thread_could_take_whole_times_out(make):
    model, feeds = make()
    with pytest.raises(assay.CancelledError, match="timed out"):
        assay.Session(model, threads=1, timeout=0.1).run(None, feeds)


def test_a_recurrence_in_several_launches_is_whole():
    """Each step adds one to every unit, and there are more than one launch may take."""
    steps, units = 1100, 2048
    constants = {"w": np.ones((1, units, 1), np.float32), "r": np.eye(units, dtype=np.float32)[None]}
    inputs = {"x": np.ones((steps, 1, 1), np.float32)}
    cell = node("RNN", ["x", "w", "r"], ["y"], hidden_size=units, activations=["Relu"], direction="reverse")
    (y,) = assay.Session(make_model([cell], inputs, constants).SerializeToString()).run(None, inputs)
    assert (y.reshape(steps, units) == np.arange(steps, 0, -1)[:, None]).all()
