"""The rarer builtins and the detector against LiteRT's reference kernels, and Circle's own against NumPy."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from support import assay, assert_all_agree, refusal, run_model, stage, verify_model
from tflite_models import Operator, Subgraph, Tensor, circle_options, constant, options, run_litert, save

INSTANCE_NORM, RMS_NORM, ROPE = -2, -6, -7
DETECTOR = {
    "num_classes": 5,
    "max_detections": 12,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.3,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def sample(rng, shape, dtype=np.float32):
    if np.dtype(dtype).kind == "f":
        return rng.uniform(-2, 2, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def typed(shape, dtype):
    return Tensor(shape, dtype, 0.05, 77) if np.dtype(dtype).itemsize == 1 else Tensor(shape, dtype)


def check(folder, operator, inputs, expected=None):
    model = save(folder, operator, circle=expected is not None)
    assert_all_agree(run_model(model, inputs), expected or run_litert(model, inputs), 1e-5)
    assert verify_model(model, inputs)["verdict"] == "pass"


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize("shape", [(3, 1), (200, 2), (2, 3, 20, 7), (40, 300)])
def test_l2_normalization(tmp_path, shape, dtype):
    x, y = sample(np.random.default_rng(shape), shape, dtype), typed(shape, dtype)
    if y.scale:
        y.scale, y.zero_point = 1 / 128, 128 * (dtype == np.uint8)
    x[0] = typed(shape, dtype).zero_point
    check(tmp_path, Operator("L2_NORMALIZATION", [typed(shape, dtype)], [y], options("L2NormOptions")), [x])


@pytest.mark.parametrize(("depth", "dtype"), [(1, np.float32), (2, np.int8), (3, np.int64)])
def test_gather_nd(tmp_path, depth, dtype):
    rng, shape = np.random.default_rng(depth), (4, 3, 5)
    indices = rng.integers(0, shape[:depth], (2, 6, depth)).astype(np.int32)
    inputs = [typed(shape, dtype), Tensor(indices.shape, np.int32)]
    operator = Operator("GATHER_ND", inputs, [typed((2, 6, *shape[depth:]), dtype)])
    x = sample(rng, shape, dtype)
    check(tmp_path, operator, [x, indices])
    indices[1, 2, -1] = 5
    assert "index 5 is out of range" in refusal(save(tmp_path, operator), [x, indices])


@pytest.mark.parametrize(("axis", "dtype"), [(-1, np.float32), (0, np.int32), (1, np.int64), (2, np.float32)])
def test_one_hot(tmp_path, axis, dtype):
    indices = np.array([[0, 3, -1], [4, 2, 1]], np.int32)
    inputs = [Tensor(indices.shape, np.int32), constant(4, np.int32), constant(7, dtype), constant(-2, dtype)]
    y = Tensor(np.insert(indices.shape, axis % 3, 4), dtype)
    check(tmp_path, Operator("ONE_HOT", inputs, [y], options("OneHotOptions", axis=axis)), [indices])


@pytest.mark.parametrize(("axis", "dtype"), [(1, np.float32), (-1, np.int32)])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("exclusive", [False, True])
def test_cumsum(tmp_path, exclusive, reverse, axis, dtype):
    x = np.random.default_rng(0).uniform(-99, 99, (2, 9, 4)).astype(dtype)
    table = options("CumsumOptions", exclusive=exclusive, reverse=reverse)
    inputs = [Tensor(x.shape, dtype), constant(axis, np.int32)]
    check(tmp_path, Operator("CUMSUM", inputs, [Tensor(x.shape, dtype)], table), [x])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("space", "blocks", "margins", "batch"),
    [((2, 5, 4, 3), [2, 3], [[0, 1], [2, 3]], (12, 3, 3, 3)), ((1, 7, 2), [4], [[1, 0]], (4, 2, 2))],
)
def test_space_and_batch(tmp_path, space, blocks, margins, batch, dtype):
    operands = [constant(blocks, np.int32), constant(margins, np.int32)]
    for code, x, y in (("SPACE_TO_BATCH_ND", space, batch), ("BATCH_TO_SPACE_ND", batch, space)):
        operator = Operator(code, [typed(x, dtype), *operands], [typed(y, dtype)])
        check(tmp_path, operator, [sample(np.random.default_rng(0), x, dtype)])


def test_computed_margins(tmp_path):
    """The converter works them out from the input's shape where it leaves a dilated convolution's sizes open."""
    space, batch, margins = (2, 5, 4, 3), (12, 3, 3, 3), np.array([[0, 1], [2, 3]], np.int32)
    for code, x, y in (("SPACE_TO_BATCH_ND", space, batch), ("BATCH_TO_SPACE_ND", batch, space)):
        operator = Operator(code, [Tensor(x), constant([2, 3], np.int32), typed((2, 2), np.int32)], [Tensor(y)])
        check(tmp_path, operator, [sample(np.random.default_rng(0), x), margins])


@pytest.mark.parametrize("code", ["SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"])
@pytest.mark.parametrize("blocks", [[0, 2], [-1, 2], [3, 1]])
def test_blocks_that_do_not_fit_are_refused(tmp_path, code, blocks):
    x = np.zeros((4, 4, 4, 1), np.float32)
    inputs = [Tensor(x.shape), constant(blocks, np.int32), constant(np.zeros((2, 2)), np.int32)]
    assert code in refusal(save(tmp_path, Operator(code, inputs, [Tensor(x.shape)])), [x])


@pytest.mark.parametrize(
    ("shape", "axes", "parameters"),
    [((2, 3, 4, 5), (1, 2), (5,)), ((2, 3, 4, 5), (1, 2), (1,)), ((2, 3, 8), 2, (3, 1))],
)
def test_instance_norm(tmp_path, shape, axes, parameters):
    rng = np.random.default_rng(0)
    x, gamma, beta = sample(rng, shape), sample(rng, parameters), sample(rng, parameters)
    normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + np.float32(0.01))
    inputs = [Tensor(shape), constant(gamma.ravel()), constant(beta.ravel())]
    operator = Operator(INSTANCE_NORM, inputs, [Tensor(shape)], circle_options(254, np.float32(0.01), np.int8(1)))
    check(tmp_path, operator, [x], [np.maximum(normal * gamma + beta, 0)])


def test_rms_norm(tmp_path):
    rng = np.random.default_rng(0)
    x, gamma = sample(rng, (2, 3, 8)), sample(rng, 8)
    table = circle_options(250, np.float32(0.01))
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(0.01)) * gamma
    check(tmp_path, Operator(RMS_NORM, [Tensor(x.shape), constant(gamma)], [Tensor(x.shape)], table), [x], [expected])


def test_rope(tmp_path):
    rng = np.random.default_rng(0)
    x, angles = sample(rng, (1, 2, 3, 8)), sample(rng, (1, 1, 3, 4))
    turned = (x[..., :4] + 1j * x[..., 4:]) * np.exp(1j * angles)
    tables = [constant(np.tile(function(angles), 2)) for function in (np.sin, np.cos)]
    operator = Operator(ROPE, [Tensor(x.shape), *tables], [Tensor(x.shape)], circle_options(249, np.int32(0)))
    check(tmp_path, operator, [x], [np.concatenate([turned.real, turned.imag], -1).astype(np.float32)])
    operator.options = circle_options(249, np.int32(1))
    assert "ROPE" in refusal(save(tmp_path, operator, circle=True), [x])


def detector(encoded_options, dtype=np.float32, score_width=6, boxes=80):
    rng = np.random.default_rng(score_width)
    anchors = rng.uniform(0.2, 0.7, (boxes, 4))
    if dtype == np.uint8:
        tensors = [Tensor((1, boxes, 4), dtype, 0.02, 130), Tensor((1, boxes, score_width), dtype, 1 / 256)]
        tensors.append(constant(anchors * 255, dtype, scale=1 / 255))
    else:
        tensors = [Tensor((1, boxes, 4)), Tensor((1, boxes, score_width)), constant(anchors, dtype)]
    outputs = [Tensor([]) for _ in range(4)]
    operator = Operator("TFLite_Detection_PostProcess", tensors, outputs, custom_options=bytes(encoded_options))
    return operator, [sample(rng, tensor.shape, dtype) for tensor in tensors[:2]]


@pytest.mark.parametrize(("dtype", "score_width"), [(np.float32, 5), (np.uint8, 6)])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
        {"use_regular_nms": True, "max_detections": 300, "nms_score_threshold": 0.9},
    ],
    ids=str,
)
def test_detection(tmp_path, changes, dtype, score_width):
    check(tmp_path, *detector(flexbuffers.Dumps(DETECTOR | changes), dtype, score_width))


def test_detection_of_several_classes_for_a_box(tmp_path):
    check(tmp_path, *detector(flexbuffers.Dumps(DETECTOR | {"max_classes_per_detection": 3})))


def test_ranking_very_many_classes_for_a_box_times_out(tmp_path):
    classes = 400000
    changes = {"num_classes": classes, "max_classes_per_detection": classes, "max_detections": 1}
    operator, _ = detector(flexbuffers.Dumps(DETECTOR | changes), score_width=classes, boxes=1)
    assert "timed out" in assay("run", save(tmp_path, operator), "--timeout", 0.1, expect=3).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_classes": 3}, "do not fit 80 boxes and 3 classes"),
        ({"max_detections": -1}, "out of range"),
        ({"nms_iou_threshold": 0}, "overlap threshold"),
        ({"y_scale": "ten"}, "no number for y_scale"),
    ],
    ids=str,
)
def test_bad_detection_options_are_refused(tmp_path, changes, message):
    operator, inputs = detector(flexbuffers.Dumps(DETECTOR | changes))
    assert message in refusal(save(tmp_path, operator), inputs)


def test_damaged_detection_options_never_crash(tmp_path):
    whole = bytes(flexbuffers.Dumps(DETECTOR))
    cut = [whole[:1], whole[:-1], whole[-3:], whole[60:]]
    for damaged in cut + [whole[:at] + b"\xff" + whole[at + 1 :] for at in (-2, -3, -20)] + [whole[:-1] + b"\xff"]:
        operator, inputs = detector(damaged)
        assert assay("run", *stage(tmp_path, save(tmp_path, operator), inputs), expect=None).returncode in (0, 2)


@pytest.mark.parametrize("step", [1 / 4096, 3 / 8192, 0.0003])
def test_float_hard_swish_between_int16_tensors(tmp_path, backend, step):
    x = np.arange(-32768, 32768).astype(np.int16)
    before, after = Tensor(x.shape), Tensor(x.shape)
    operators = [
        Operator("DEQUANTIZE", [Tensor(x.shape, np.int16, step)], [before], version=3),
        Operator("HARD_SWISH", [before], [after]),
        Operator("QUANTIZE", [after], [Tensor(x.shape, np.int16, step / 2)], version=2),
    ]
    model = save(tmp_path, Subgraph(operators))
    assert_all_agree(run_model(model, [x], backend=backend), run_litert(model, [x]))
