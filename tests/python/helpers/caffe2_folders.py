"""Caffe2 nets in folders with their inputs, and Glow's nets, which come without any."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import assay
from support import load_numbered

# By the start of the name; the first that fits counts. All other inputs are 2x3x3x3.
SHAPES = {
    "batched_matmul": [(2, 3, 4), (2, 4, 5)],
    "concat_add_axis_at_edge": [(2, 3, 4, 5)] * 3,
    "conv_nhwc": [(1, 3, 3, 1)],
    "convtranspose_nhwc": [(1, 3, 3, 1)],
    "conv": [(1, 1, 4, 4)],
    "predict_net": [(1, 1, 4, 4)],
    "dce_test": [(2, 3), (1, 3, 3, 1)],
    "elementwise_linear_broadcast": [(4, 5), (5,), (5,)],
    "elementwise_linear_default": [(4, 5), (5,), (5,)],
    "elementwise_linear": [(4, 5), (20,), (20,)],
    "fbfcpacked_3d": [(2, 3, 4)],
    "fc_3d": [(2, 3, 4)],
    "fbfcpacked_4d": [(2, 5, 1, 1)],
    "fc_4d_first": [(2, 5, 1, 1)],
    "fc_4d": [(1, 1, 1, 2048)],
    "fcTransposed_4d": [(1, 1, 1, 2048)],
    "fc": [(2, 3)],
    "gather_const_fold": [(2, 3, 4, 5)],
    "layernorm_weight": [(2, 4, 3)],
    "pre_partitioned_multi": [(3, 3)] * 3,
    "prelu": [(2, 3, 4, 4), (3,)],
    "rmsnorm": [(2, 5), (5,), (5,)],
}
INIT_NETS = {
    "convtranspose_net": "init_net",
    "convtranspose_pads": "convtranspose_init",
    "uniform_fill_input_as_shape": "gaussian_fill_input_as_shape_init",
    "pre_partitioned_fill_test_predict_net": "fill_test_init_net",
}


def save_inputs(folder: Path, inputs: Iterable[np.ndarray]) -> None:
    for index, array in enumerate(inputs):
        np.save(folder / f"input_{index}.npy", array)


def run(folder: Path, backend: str) -> list[np.ndarray]:
    session = assay.Session(folder, backend, 1)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, load_numbered(folder, "input"), strict=True)))


def _stage_glow_net(file: Path, folder: Path) -> None:
    stem = file.stem
    namings = [
        INIT_NETS.get(stem),
        re.sub("pred(ict)?", "init", stem),
        f"{stem}_init",
        f"{stem}_init_net",
        "empty_init_net",
    ]
    init = next(file.with_stem(name) for name in namings if name and name != stem and file.with_stem(name).exists())
    folder.mkdir()
    shutil.copy(file, folder / "predict_net.pbtxt")
    shutil.copy(init, folder / "init_net.pbtxt")
    inputs = assay.Session(folder, "reference", 1).get_inputs()
    shapes = next((shapes for start, shapes in SHAPES.items() if stem.startswith(start)), [(2, 3, 3, 3)] * len(inputs))
    random = np.random.default_rng(0)
    save_inputs(folder, (random.uniform(0, 5, shape).astype(x.dtype) for x, shape in zip(inputs, shapes, strict=True)))
    run(folder, "reference")


def stage_glow_nets(corpus: Path, root: Path) -> tuple[list[Path], dict[str, str]]:
    """A folder for each net that Assay runs, and why it refuses each of the others."""
    folders, refusals = [], {}
    for file in sorted(corpus.glob("caffe2-ops/*.pbtxt")):
        if "init" in file.stem:
            continue
        try:
            _stage_glow_net(file, root / file.stem)
            folders.append(root / file.stem)
        except assay.Error as error:
            refusals[file.stem] = str(error)
    return folders, refusals
