"""Makes MobileNetV2 int8 with TensorFlow's converter. It runs in an environment of its own, which has TensorFlow.

The weights are random. Batch norm's statistics and the quantisation are calibrated on random pictures, so that every
layer uses its range and the logits depend on the input.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from bench.models import MOBILENET, default_folder

SIDE = 224
CALIBRATION_PICTURES = 8


def random_pictures(count: int, generator: np.random.Generator) -> NDArray[np.float32]:
    """Noise at several scales, within -1..1: on white noise alone, all pictures look alike to the last layers."""
    layers = (
        generator.normal(0, 0.25, (count, SIDE // block, SIDE // block, 3)).repeat(block, 1).repeat(block, 2)
        for block in (1, 8, 32, SIDE)
    )
    return np.clip(sum(layers), -1, 1).astype(np.float32)


def calibrated_network(pictures: NDArray[np.float32], generator: np.random.Generator) -> keras.Model:
    keras.utils.set_random_seed(0)
    network = keras.applications.MobileNetV2((SIDE, SIDE, 3), weights=None, classifier_activation=None)
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0  # one batch then sets the statistics
            # Centred on ReLU's bend, a deep random network amplifies every rounding, which no trained one does.
            layer.beta.assign(generator.uniform(0.5, 2.5, layer.beta.shape).astype(np.float32))
    logits = network(pictures, training=True)
    network.layers[-1].bias.assign(-np.mean(logits, axis=0))  # or what all pictures share would fill the range
    picture = keras.Input((SIDE, SIDE, 3), batch_size=1)
    return keras.Model(picture, network(picture))


def export(folder: Path) -> None:
    generator = np.random.default_rng(0)
    pictures = random_pictures(CALIBRATION_PICTURES, generator)
    converter = tf.lite.TFLiteConverter.from_keras_model(calibrated_network(pictures, generator))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([picture[None]] for picture in pictures)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    content = converter.convert()

    MOBILENET.input_file(folder).parent.mkdir(parents=True, exist_ok=True)
    np.save(MOBILENET.input_file(folder), np.round(random_pictures(1, generator) * 127).astype(np.int8))
    # The model comes last and by a rename, so that an interrupted export is not taken for a finished one.
    partial = MOBILENET.file(folder).with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(MOBILENET.file(folder))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export_mobilenet", description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=default_folder(), help="default: $ASSAY_MODELS_DIR, or else build/models"
    )
    export(parser.parse_args().folder)


if __name__ == "__main__":
    main()
