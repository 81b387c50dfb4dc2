"""The joins, shuffles and changes of scale in convolutional networks, against ONNX Runtime and when compiled."""

from pathlib import Path

import numpy as np
import onnx

from assay import Session
from compile_support import Workshop, assert_same_bits, generate
from onnx_support import floats, integers, onnx_runtime
from support import assert_all_agree

NETWORK = """<ir_version: 8, opset_import: ["": 17]> test (float[2, 3, 6, 10] x) => (y, classes) {
    stem = Conv(x, stem_filter)
    kept, passed = Split<axis=1>(stem)
    branch = Conv<pads=[1, 1, 1, 1]>(passed, branch_filter)
    grown = Concat<axis=1>(kept, passed, branch)
    largest = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(branch)
    joined = Concat<axis=1>(kept, passed, branch, largest)
    groups = Reshape(joined, grouped_shape)
    exchanged = Transpose<perm=[0, 2, 1, 3, 4]>(groups)
    shuffled = Reshape(exchanged, joined_shape)
    mixed = Conv(shuffled, mixing_filter)
    halved = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(mixed)
    doubled = ConvTranspose<strides=[2, 2], pads=[1, 1, 1, 1]>(halved, doubling_filter)
    resized = Resize<mode="linear">(halved, , scales)
    normalized = BatchNormalization(grown, vector, vector, vector, vector)
    rectified = Relu(normalized)
    scores = Concat<axis=1>(doubled, resized, rectified)
    y = Softmax<axis=1>(doubled)
    classes = ArgMax<axis=1, keepdims=0>(scores)
}"""


def test_a_network_of_all_of_them(tmp_path: Path) -> None:
    rng = np.random.default_rng(0)
    constants = {
        "stem_filter": floats(rng, 20, 3, 1, 1),
        "branch_filter": floats(rng, 10, 10, 3, 3) / 8,
        "mixing_filter": floats(rng, 12, 40, 1, 1) / 8,
        "doubling_filter": floats(rng, 12, 9, 4, 4) / 4,
        "vector": abs(floats(rng, 30)) + 0.5,
        "scales": np.float32([1, 1, 2, 2]),
        "grouped_shape": integers(2, 2, 20, 6, 10),
        "joined_shape": integers(2, 40, 6, 10),
    }
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    content, feeds = model.SerializeToString(), {"x": floats(rng, 2, 3, 6, 10)}

    session = Session(content)
    assert_all_agree(session.run(None, feeds), onnx_runtime(model, feeds), 2e-5)
    report = session.verify(feeds)
    assert report.passed, str(report)
    kernels = [step.kernel for step in report.steps]
    assert {"conv_pooled", "conv_transposed_phases", "arg_max"} <= set(kernels)
    assert kernels.count("transpose") == 3  # of the input, of the shuffle's groups, and of y

    code = generate(content, feeds, tmp_path)
    assert_same_bits(content, [feeds], code, Workshop(tmp_path).load(code, "gcc", "-O0", "-std=c99"))
