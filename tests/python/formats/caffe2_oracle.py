"""Runs in Caffe2's own Python, once for many cases: `caffe2_oracle.py run|invent FOLDER...`."""

import sys
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, workspace

import run_caffe2

CHANNELS, CLASSES = 8, 10


def run(folder):
    """Leaves output_N.npy, or else error.txt."""
    inputs = [np.load(file) for file in sorted(folder.glob("input_*.npy"))]
    try:
        for index, output in enumerate(run_caffe2.run(folder, inputs).outputs):
            np.save(folder / f"output_{index}.npy", output)
    except RuntimeError as error:
        (folder / "error.txt").write_text(str(error))


def invent_weight(op, operand, random):
    """Narrow layers, which keep their results near unit size."""
    if op.type in ("Gather", "Concat"):  # the constants of x.view(x.size(0), -1)
        return np.array(0 if op.type == "Gather" else [-1], np.int64)
    x = workspace.FetchBlob(op.input[0])
    arguments = {argument.name: argument for argument in op.arg}
    if op.type not in ("Conv", "FC"):
        is_factor = (op.type, operand) in (("SpatialBN", 1), ("SpatialBN", 4), ("Mul", 1))
        return random.uniform(0.7, 1.3, x.shape[1]) if is_factor else random.normal(0, 0.2, x.shape[1])
    if operand == 2:
        return random.normal(0, 0.2, CHANNELS if op.type == "Conv" else CLASSES)
    if op.type == "FC":
        shape = (1,) * (arguments["axis_w"].i - 1 if "axis_w" in arguments else 0) + (CLASSES, x[0].size)
    else:
        kernel = list(arguments["kernels"].ints) if "kernels" in arguments else [arguments["kernel"].i] * 2
        shape = (CHANNELS, x.shape[1] // (arguments["group"].i if "group" in arguments else 1), *kernel)
    fan_in = shape[-1] if op.type == "FC" else np.prod(shape[1:])
    return random.normal(0, 1 / np.sqrt(fan_in * np.mean(x**2)), shape)


def invent(folder):
    """Writes an init net for a topology, and in expected.npz the last contents of some of its blobs."""
    net, init, random = (
        run_caffe2.read_net(run_caffe2.find_net(folder, "predict_net")),
        caffe2_pb2.NetDef(),
        np.random.default_rng(0),
    )
    workspace.ResetWorkspace()
    workspace.FeedBlob(net.op[0].input[0], np.load(folder / "input_0.npy"))
    for op in net.op:
        for operand, name in enumerate(op.input):
            if not workspace.HasBlob(name):
                weight = invent_weight(op, operand, random)
                kind = "GivenTensorFill" if weight.dtype.kind == "f" else "GivenTensorInt64Fill"
                init.op.append(
                    core.CreateOperator(kind, [], [name], shape=weight.shape, values=weight.ravel().tolist())
                )
                workspace.RunOperatorOnce(init.op[-1])
        workspace.RunOperatorOnce(op)
    (folder / "init_net.pb").write_bytes(init.SerializeToString())
    names = [op.output[0] for op in [*net.op[:: len(net.op) // 8], *net.op[-3:]]]
    np.savez(folder / "expected.npz", **{name: workspace.FetchBlob(name) for name in names})


if __name__ == "__main__":
    for case in sys.argv[2:]:
        {"run": run, "invent": invent}[sys.argv[1]](Path(case))
