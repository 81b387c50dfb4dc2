"""Makes ResNet-50 and MobileNetV2 int8 with TensorFlow's converter, in an environment of its own.

The weights are random. Batch norm's statistics and the quantisation are calibrated on random pictures, so that every
layer uses its range and the logits depend on the input. Every int8 model also gets its twin for ONNX Runtime.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from numpy.typing import NDArray

from bench.models import MODELS, Model, default_folder, write_whole

SIDE = 224
CALIBRATION_PICTURES = 8
NETWORKS = {"resnet50-int8": keras.applications.ResNet50, "mobilenetv2-int8": keras.applications.MobileNetV2}


def random_pictures(count: int, generator: np.random.Generator) -> NDArray[np.float32]:
    """Noise at several scales, within -1..1: on white noise alone, all pictures look alike to the last layers."""
    layers = (
        generator.normal(0, 0.25, (count, SIDE // block, SIDE // block, 3)).repeat(block, 1).repeat(block, 2)
        for block in (1, 8, 32, SIDE)
    )
    return np.clip(sum(layers), -1, 1).astype(np.float32)


def calibrated_network(name: str, pictures: NDArray[np.float32], generator: np.random.Generator) -> keras.Model:
    keras.utils.set_random_seed(0)
    network = NETWORKS[name](input_shape=(SIDE, SIDE, 3), weights=None, classifier_activation=None)
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0  # one batch then sets the statistics
            # Centred on ReLU's bend, a deep random network amplifies every rounding, which no trained one does.
            layer.beta.assign(generator.uniform(0.5, 2.5, layer.beta.shape).astype(np.float32))
    logits = network(pictures, training=True)
    network.layers[-1].bias.assign(-np.mean(logits, axis=0))  # or what all pictures share would fill the range
    picture = keras.Input((SIDE, SIDE, 3), batch_size=1)
    return keras.Model(picture, network(picture))


def export(model: Model, folder: Path) -> None:
    generator = np.random.default_rng(0)
    pictures = random_pictures(CALIBRATION_PICTURES, generator)
    converter = tf.lite.TFLiteConverter.from_keras_model(calibrated_network(model.name, pictures, generator))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([picture[None]] for picture in pictures)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    content = converter.convert()

    model.save_tensors(folder, [np.round(random_pictures(1, generator) * 127).astype(np.int8)], [])
    write_whole(model.file(folder), content)


def unshare_constants(graph: onnx.GraphProto) -> None:
    """With `session.x64quantprecision`, ONNX Runtime refuses weights that share their zero points."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    del graph.initializer[:]
    for node in graph.node:
        for index, name in enumerate(node.input):
            if name in constants:
                copy = graph.initializer.add()
                copy.CopyFrom(constants[name])
                copy.name = node.input[index] = f"{name}.{len(graph.initializer)}"


def export_twin(model: Model, folder: Path) -> None:
    """The same integers and scales, in QDQ form."""
    twin, _ = tf2onnx.convert.from_tflite(str(model.file(folder)), opset=17)
    unshare_constants(twin.graph)
    write_whole(model.twin(folder), twin.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export_int8", description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=default_folder(), help="default: $ASSAY_MODELS_DIR, or else build/models"
    )
    parser.add_argument("--only", choices=NETWORKS, help="default: all")
    arguments = parser.parse_args()
    folder = arguments.folder
    for model in [MODELS[arguments.only]] if arguments.only else MODELS.values():
        if model.name in NETWORKS and not model.is_exported(folder):
            export(model, folder)
        if model.is_int8 and model.is_exported(folder) and not model.twin(folder).exists():
            export_twin(model, folder)


if __name__ == "__main__":
    main()
