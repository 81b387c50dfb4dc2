"""Small stand-ins for the models, pictures and data sets that the manual names."""

import gzip
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from PIL import Image

import caffe2_wire as wire
from cli_models import encoder_model, make_model
from onnx_support import floats
from support import REPOSITORY, assay
from training_data import idx_bytes

CLASSES = 10
PICTURE, DIGIT = ("n", 3, 224, 224), ("n", 1, 28, 28)
BOARD = """#!/bin/sh
shift $(($# - 3))
exec assay run "$1" -i "$2/input_0.npy" -o "$3"
"""


def classifier(shape: Sequence[int | str], name: str = "image", pads: Sequence[int] = (1, 1, 1, 1)) -> onnx.ModelProto:
    nodes = [
        helper.make_node("Conv", [name, "conv1.weight"], ["features"], "/layer1/Conv", strides=[8, 8], pads=pads),
        helper.make_node("Relu", ["features"], ["/layer1/Relu_output_0"]),
        helper.make_node("GlobalAveragePool", ["/layer1/Relu_output_0"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["relu_3"]),
        helper.make_node("Gemm", ["relu_3", "head.weight"], ["logits"], "head"),
    ]
    rng = np.random.default_rng(0)
    weights = {"conv1.weight": floats(rng, 4, int(shape[1]), 3, 3), "head.weight": floats(rng, 4, CLASSES)}
    return make_model(nodes, {name: (np.float32, shape)}, {"logits": (np.float32, ["n", CLASSES])}, **weights)


def write_caffe2_pair(folder: Path, channels: int) -> None:
    rng = np.random.default_rng(0)
    operators = [
        wire.operator("Conv", ["data", "w", "b"], ["features"], kernel=3, stride=8),
        wire.operator("AveragePool", ["features"], ["scores"], global_pooling=1),
    ]
    weights = [wire.fill("w", floats(rng, CLASSES, channels, 3, 3)), wire.fill("b", floats(rng, CLASSES))]
    folder.mkdir()
    (folder / "predict_net.pb").write_bytes(wire.net(operators, ["data", "w", "b"], ["scores"]))
    (folder / "init_net.pb").write_bytes(wire.net(weights))


def write_data(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name in "cat.png", "cat.jpg", "pictures/0.png", "pictures/1.png":
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).save(folder / name)
    shutil.copytree(folder / "pictures", folder / "samples")
    for index in range(CLASSES):
        shutil.copytree(folder / "pictures", folder / "flowers" / str(index))
    (folder / "classes.txt").write_text("".join(f"class {index}\n" for index in range(CLASSES)))
    x = rng.random((2, *PICTURE[1:]), np.float32)
    for name, array in {"x": x, "samples": x, "digits": x, "input": x[:1], "y": np.arange(2)}.items():
        np.save(folder / name, array)
    np.savez(folder / "inputs", x[:1])
    digits, labels = rng.integers(0, 256, (CLASSES, 28, 28), np.uint8), np.arange(CLASSES, dtype=np.uint8)
    for names, array in (("images", "images-idx3-ubyte"), digits), (("labels", "labels-idx1-ubyte"), labels):
        for name in names:
            (folder / f"train-{name}.gz").write_bytes(gzip.compress(idx_bytes(array)))
    digits[0].tofile(folder / "sample.bin")
    for index in range(2):
        floats(rng, 3).tofile(folder / f"add.circle.input{index}")


def write_models(folder: Path) -> None:
    triple = (np.float32, [3])
    models = {
        **dict.fromkeys(["model", "float", "resnet18", "resnet50"], classifier(PICTURE)),
        "converted": classifier(PICTURE, pads=(0, 0, 1, 1)),
        "lenet": classifier(DIGIT),
        "add": make_model([helper.make_node("Add", ["a", "b"], ["c"])], {"a": triple, "b": triple}, {"c": triple}),
        "minilm/onnx/model": encoder_model(),
    }
    for name, model in models.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / f"{name}.onnx")
    for name in "model.tflite", "model.circle", "converted.tflite", "add.circle":
        assay("convert", (folder / name).with_suffix(".onnx"), folder / name)
    assay("quantize", folder / "float.onnx", "--data", folder / "x.npy", "-o", folder / "int8.onnx")
    for name in "keywords.tflite", "kws.tflite":
        assay(
            "quantize", folder / "lenet.onnx", "--data", folder / "train-images.gz", "--integer-io", "-o", folder / name
        )

    write_caffe2_pair(folder / "squeezenet", channels=3)
    write_caffe2_pair(folder / "lenet", channels=1)
    (folder / "deploy.pbtxt").write_text('op { type: "FC" input: "x" input: "w" input: "b" output: "y" }')
    weights = [wire.fill("w", np.eye(3, dtype=np.float32)), wire.fill("b", np.ones(3, np.float32))]
    (folder / "weights.pb").write_bytes(wire.net(weights))

    (folder / "my_package" / "metadata").mkdir(parents=True)
    shutil.copy(folder / "model.tflite", folder / "my_package")
    manifest = {"major-version": "1", "models": ["model.tflite"], "model-types": ["tflite"]}
    (folder / "my_package" / "metadata" / "MANIFEST").write_text(json.dumps(manifest))


def write_stand_ins(folder: Path) -> None:
    write_data(folder)
    write_models(folder)
    assay("run", folder / "model.onnx", "-i", folder / "input.npy", "-o", folder / "test_data_set_0")
    shutil.copy(folder / "input.npy", folder / "test_data_set_0" / "input_0.npy")
    for name in "examples", "include":
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("build"))
    shutil.copy(folder / "examples" / "nnfw_run.c", folder / "program.c")
    shutil.copy(REPOSITORY / "tests" / "programs" / "library_user.c", folder / "main.c")
    (folder / "host.c").write_text("#include <OnnxMlirRuntime.h>\nint main(void) { return !omQueryEntryPoints(0); }\n")
    (folder / "bin").mkdir()
    for name, script in ("run-on-board.sh", BOARD), ("bin/dot", "#!/bin/sh\ngrep digraph\n"):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)


# Pages that mean another model by model.onnx.
MODELS_OF_PAGES = {
    "README.md": encoder_model(),
    "docs/command-line.md": classifier(("n", 3, "height", "width"), name="input"),
}
