"""Runs a Caffe2 pair on real Caffe2, whose last Python is 3.9: `--against "exec:PYTHON run_caffe2.py"`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from protocol import Array, Result, serve


def read_net(file: Path) -> Any:
    from caffe2.proto import caffe2_pb2
    from google.protobuf import text_format

    if file.suffix == ".pbtxt":
        return text_format.Parse(file.read_text(encoding="utf-8"), caffe2_pb2.NetDef())
    return caffe2_pb2.NetDef.FromString(file.read_bytes())


def find_net(folder: Path, stem: str) -> Path:
    for file in (folder / f"{stem}.pb", folder / f"{stem}.pbtxt"):
        if file.exists():
            return file
    raise FileNotFoundError(f"{folder} holds neither {stem}.pb nor {stem}.pbtxt")


def find_inputs(net: Any, filled: set[str], count: int) -> list[str]:
    """What nothing fills, or else the data of the first operators, which exporters fill with placeholders."""
    written: set[str] = set()
    unfilled, data = [], []
    for op in net.op:
        unfilled += [name for name in op.input if name not in written and name not in filled]
        data += [name for name in op.input[:1] if name not in written and name in filled]
        written.update(op.output)
    names = list(dict.fromkeys(unfilled + data))[:count]
    if len(names) < count:
        raise ValueError(f"the net has {len(names)} inputs, not {count}")
    return sorted(names, key=[*net.external_input, *names].index)


def run(model: Path, inputs: list[Array]) -> Result:
    import torch
    from caffe2.python import workspace

    file = find_net(model, "predict_net") if model.is_dir() else model
    net = read_net(file)
    workspace.ResetWorkspace()
    workspace.RunNetOnce(read_net(find_net(file.parent, file.stem.replace("predict", "init"))))
    for index, name in enumerate(find_inputs(net, set(workspace.Blobs()), len(inputs))):
        workspace.FeedBlob(name, inputs[index])
    for op in net.op:  # as a whole, a net fails on an external_input that nothing reads
        workspace.RunOperatorOnce(op)
    outputs = net.external_output or net.op[-1].output[:1]
    return Result([workspace.FetchBlob(name) for name in outputs], f"Caffe2 of PyTorch {torch.__version__}")


if __name__ == "__main__":
    serve(run, "torch==1.10.2")
