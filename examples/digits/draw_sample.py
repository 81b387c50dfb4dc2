"""Draws the demo's picture: a 3, white on black like the digits of MNIST."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIDE = 112
OVERSAMPLING = 4  # drawn large and scaled down, for smooth edges
PEN_RADIUS = 0.045
# The control points of cubic Bezier curves, as x + yj in a unit square with y pointing down.
STROKES = (
    (0.31 + 0.27j, 0.52 + 0.08j, 0.90 + 0.27j, 0.46 + 0.48j),
    (0.46 + 0.48j, 0.92 + 0.52j, 0.62 + 1.00j, 0.26 + 0.75j),
)


def main() -> None:
    side = SIDE * OVERSAMPLING
    picture = Image.new("L", (side, side))
    pen = ImageDraw.Draw(picture)
    for a, b, c, d in STROKES:
        for t in np.linspace(0, 1, side).tolist():
            point = side * ((1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d)
            pen.circle((point.real, point.imag), side * PEN_RADIUS, fill=255)
    picture.reduce(OVERSAMPLING).save(Path(__file__).with_name("three.png"), optimize=True)


if __name__ == "__main__":
    main()
