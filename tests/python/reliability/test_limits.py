"""The limits of docs/limits.md that no format's own tests reach, and graphs that are very deep or wide."""

import gzip
import io
import resource
import struct
import subprocess
import zipfile

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import tflite_models as tflite
from assay import BadArgumentError, Trainer
from bench import large_graphs
from bench.large_graphs import WIDTH, declare, model_of, names, node
from onnx_support import floats, integers, make_graph, make_model, onnx_runtime, single_node
from support import PROGRAM, assay, assert_all_agree, refusal, run_model, verify_model

MOST_NODES, LONGEST_NAME, MOST_UNPACKED = 1_000_000, 1 << 20, 16 << 30
X = {"t0": floats(np.random.default_rng(0), 1, WIDTH)}


def refused(folder, name, content):
    (folder / name).write_bytes(content)
    return assay("inspect", folder / name, expect=2).stderr


def onnx_of_many_nodes(count):
    model = model_of([node("Tanh", ["t0"], ["y"])])
    model.graph.MergeFromString(onnx.GraphProto(node=[onnx.NodeProto()]).SerializeToString() * (count - 1))
    return model.SerializeToString()


def tflite_of_many_nodes(count):
    builder = flatbuffers.Builder()
    operators = builder.CreateNumpyVector(np.zeros(count, np.uint32))
    schema.SubGraphStart(builder)
    schema.SubGraphAddOperators(builder, operators)
    subgraph = schema.SubGraphEnd(builder)
    schema.ModelStartSubgraphsVector(builder, 1)
    builder.PrependUOffsetTRelative(subgraph)
    subgraphs = builder.EndVector()
    schema.ModelStart(builder)
    schema.ModelAddVersion(builder, 3)
    schema.ModelAddSubgraphs(builder, subgraphs)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    return builder.Output()


def caffe2_of_many_nodes(count):
    return b"\x12\x06\x22\x04Relu" * count


@pytest.mark.parametrize("write", [onnx_of_many_nodes, tflite_of_many_nodes, caffe2_of_many_nodes])
def test_too_many_nodes(tmp_path, write):
    assert "more than the limit of 1000000 nodes" in refused(tmp_path, "model", write(MOST_NODES + 1))


NAMED = {
    "onnx": lambda name: model_of([node("Tanh", ["t0"], [name])]).SerializeToString(),
    "tflite": lambda name: tflite.build(
        tflite.Operator("TANH", [tflite.Tensor([1, 8])], [tflite.Tensor([1, 8], name=name)])
    ),
    "caffe2": lambda name: large_graphs.caffe2_net([("Tanh", ["x"], name)], name).encode(),
}


@pytest.mark.parametrize("kind", NAMED)
def test_too_long_a_name(tmp_path, kind):
    assert "longer than the limit of 1 MiB" in refused(tmp_path, "model", NAMED[kind]("n" * (LONGEST_NAME + 1)))
    (tmp_path / "model").write_bytes(NAMED[kind]("n" * LONGEST_NAME))
    assay("convert", tmp_path / "model", tmp_path / "copy.onnx", "--shape", "1x8")


def packed_beyond_the_limit(kind):
    """Only the headers are true, and the files are long enough to hold what those promise."""
    filler = bytes(MOST_UNPACKED // 900)
    if kind == "gz":
        return gzip.compress(struct.pack(">4B2I", 0, 0, 8, 2, 17, 1 << 30) + bytes(100)) + filler
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("t0.npy", filler)
        member = archive.infolist()[0]
        member.file_size, member.compress_type = MOST_UNPACKED + 1, zipfile.ZIP_DEFLATED
    return file.getvalue()


@pytest.mark.parametrize("kind", ["gz", "npz"])
def test_too_much_to_unpack(tmp_path, kind):
    (tmp_path / f"x.{kind}").write_bytes(packed_beyond_the_limit(kind))
    assert "more than the limit of 16 GiB" in refusal(large_graphs.chain(1), [], "-i", tmp_path / f"x.{kind}")


def test_too_many_scans_of_a_jpeg(tmp_path):
    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, "JPEG", progressive=True)
    picture = file.getvalue()
    first = picture.index(b"\xff\xda")
    second = picture.index(b"\xff\xc4", first)
    scan = picture[first : first + 9] + b"\0" + picture[first + 10 : second]  # with all its bits, so it may be repeated
    (tmp_path / "x.jpg").write_bytes(picture[:first] + scan * 1001 + picture[second:])
    model = make_model([node("Neg", ["x"], ["y"])], {"x": np.zeros((1, 1, 8, 8), np.float32)})
    assert "more than 1000 scans" in refusal(model, [], "-i", tmp_path / "x.jpg")


def test_tflite_subgraphs_nested_too_deep(tmp_path):
    def level(callee):
        which, x, y = tflite.Tensor([1], np.bool_), tflite.Tensor([1]), tflite.Tensor([1])
        calls = tflite.options("IfOptions", thenSubgraphIndex=callee, elseSubgraphIndex=callee)
        return tflite.Subgraph([tflite.Operator("IF", [which, which, x], [y], calls)], [which, x])

    assert "nested more than 32 deep" in refused(tmp_path, "model", tflite.build(*map(level, range(1, 40))))


def test_too_large_a_caffe2_fill(tmp_path):
    fill = 'op { output: "w" type: "ConstantFill" arg { name: "shape" ints: 134217729 } }'
    (tmp_path / "init_net.pbtxt").write_text(fill)
    net = large_graphs.caffe2_net([("Add", ["x", "w"], "y")], "y")
    (tmp_path / "predict_net.pbtxt").write_text(net)
    assert "more than 2^27 elements" in assay("run", tmp_path, "--shape", "1", expect=2).stderr


def test_too_many_samples_of_a_region():
    operands = [np.zeros((1, 1, 2, 2), np.float32), np.float32([[0, 0, 1, 1]]), integers(0)]
    assert "samples in each bin" in refusal(*single_node("RoiAlign", operands, sampling_ratio=5000))


def test_too_many_threads():
    assert "more than the limit of 1024" in refusal(large_graphs.chain(1), X, "--threads", 1025)


def test_too_large_a_batch():
    model = large_graphs.layers(2).SerializeToString()
    with pytest.raises(BadArgumentError, match="at most 16777216 samples"):
        Trainer(model, batch_size=(1 << 24) + 1)


def test_functions_that_expand_to_too_many_bytes():
    def function(name, nodes):
        opsets = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("local", 1)]
        return onnx.helper.make_function("local", name, ["x"], ["y"], nodes, opsets)

    def calls(name):
        return [node(name, ["x"], [result], domain="local") for result in [*names("unused", 19), "y"]]

    model = model_of([node("outer", ["t0"], ["y"], domain="local")])
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    wordy = function("wordy", [node("Tanh", ["x"], ["y"], doc_string="." * (1 << 20))])
    model.functions.extend([wordy, function("inner", calls("wordy")), function("outer", calls("inner"))])
    assert "more than 256 MiB beyond 16 times its size" in refusal(model, X)


def on_a_small_stack(*arguments):
    """Less than 32 bytes for each node, so that any recursion on their number overflows."""
    limit = (96 << 10,) * 2
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        capture_output=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, limit),
    )
    assert result.returncode == 0, (arguments, result.returncode, result.stderr)


def test_nothing_recurses_on_depth(tmp_path):
    model = tmp_path / "deep.onnx"
    onnx.save(large_graphs.layers(4000), model)
    np.save(tmp_path / "x.npy", X["t0"])
    np.save(tmp_path / "labels.npy", integers(0))
    on_a_small_stack("inspect", model, "--graph", "--plan")
    on_a_small_stack("convert", model, tmp_path / "optimized.onnx", "--optimize")
    on_a_small_stack("convert", model, tmp_path / "deep.tflite")
    on_a_small_stack("run", tmp_path / "deep.tflite")
    on_a_small_stack("verify", model)
    on_a_small_stack("compile", model, "-o", tmp_path / "code")
    data = ("--data", tmp_path / "x.npy", "--labels", tmp_path / "labels.npy")
    on_a_small_stack("train", model, *data, "--steps", 1, "--batch", 1, "-o", tmp_path / "trained.onnx")


def many_live_sizes(count):
    """More tensors are alive at once than the planner looks for gaps between. Later ones take their cells."""
    nodes, constants = [], {}
    for wave in "ab":
        sizes = [8 * (1 + index % 5) for index in range(count)]
        constants |= {f"{wave}w{i}": floats(np.random.default_rng(i), 1, size) for i, size in enumerate(sizes)}
        nodes.append(node("ReduceMean", ["t0" if wave == "a" else "a"], [f"{wave}_mean"]))
        nodes += [node("Add", [f"{wave}_mean", f"{wave}w{i}"], [f"{wave}{i}"]) for i in range(count)]
        nodes += [node("Transpose", [f"{wave}{i}"], [f"{wave}t{i}"]) for i in range(count)]
        nodes.append(node("Concat", names(f"{wave}t", count), [wave], axis=0))
    return make_model(nodes, X, constants, outputs=["a", "b"]), constants


def test_thousands_of_live_tensors_keep_their_values():
    count = 2500
    model, constants = many_live_sizes(count)
    expected = [X["t0"]]
    for wave in "ab":
        expected.append(expected[-1].mean() + np.hstack([constants[name] for name in names(f"{wave}w", count)]).T)
    assert_all_agree(run_model(model, X), expected[1:])


@pytest.mark.parametrize("stride", [0, 1, -1])
def test_the_readers_of_a_folded_chain_do_not_each_replay_it(stride):
    count = 400
    chain = [node("Neg", ["w0"], ["t0"]), *large_graphs.links(count, "Tanh", "Neg")]
    readers = [node("Add", [f"r{i}", f"t{(stride * i - 1) % count}"], [f"r{i + 1}"]) for i in range(count)]
    model = model_of([*chain, *readers], ["r0"], [f"r{count}", "t120"], large_graphs.weights(1, WIDTH))
    report = verify_model(model, {"r0": X["t0"]})
    assert report["verdict"] == "pass"
    assert sum(len(step["nodes"]) for step in report["steps"]) <= count * 66
    assert {name for step in report["steps"] for name in step["nodes"]} >= set(names("t", count))


@pytest.mark.parametrize("make", [large_graphs.views, large_graphs.duplicates])
def test_more_equal_values_than_may_merge(make):
    model = make(1000)
    assert_all_agree(run_model(model, X), onnx_runtime(model, X))
    assert verify_model(model, X)["verdict"] == "pass"


@pytest.mark.parametrize("reads_length", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 5])
def test_a_loop_appends_to_what_it_was_given(backend, turns, reads_length):
    """A body that also reads the sequence must get all of it."""
    carried = [declare("turn", (), onnx.TensorProto.INT64), declare("go", (), onnx.TensorProto.BOOL)]
    carried.append(onnx.helper.make_tensor_sequence_value_info("items", onnx.TensorProto.INT64, None))
    steps = [
        node("SequenceLength", ["items"], ["end"]) if reads_length else node("Identity", ["turn"], ["end"]),
        node("Range", ["zero", "end", "one"], ["ragged"]),
        node("SequenceInsert", ["items", "ragged"], ["more"]),
        node("SequenceInsert", ["more", "x"], ["most"]),
        node("Identity", ["go"], ["again"]),
    ]
    nodes = [
        node("SequenceConstruct", ["x", "x"], ["first"]),
        node("Loop", ["turns", "true", "first"], ["all"], body=make_graph(steps, carried, ["again", "most"])),
        node("ConcatFromSequence", ["all"], ["y"], axis=0),
    ]
    inputs = {"x": integers(-1, -2), "turns": np.array(turns)}
    model = make_model(nodes, inputs, {"zero": np.array(0), "one": np.array(1), "true": np.array(True)})
    expected = [-1, -2, -1, -2]
    for turn in range(turns):
        expected += [*range(2 + 2 * turn if reads_length else turn), -1, -2]
    assert run_model(model, inputs, backend=backend)[0].tolist() == expected
    assert verify_model(model, inputs, "--backend", backend)["verdict"] == "pass"
