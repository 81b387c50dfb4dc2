"""Makes the README's diagnosis anew: its output and docs/diagnosis.png. It needs `make`, `make models` and Chromium.

ResNet-18 goes to TFLite with a mistake that converters make: one layer is padded as TensorFlow's SAME would pad it.
"""

import io
import re
import subprocess
import tempfile
from pathlib import Path

import onnx
from PIL import Image

from browser import chromium

REPOSITORY = Path(__file__).resolve().parents[1]
PROGRAM = REPOSITORY / "build" / "assay"
ORIGINAL = REPOSITORY / "build" / "models" / "resnet18.onnx"
COMMAND = "assay verify resnet18.onnx --against converted.tflite --html report.html"


def attribute(node: onnx.NodeProto, name: str) -> onnx.AttributeProto:
    found: onnx.AttributeProto = next(each for each in node.attribute if each.name == name)
    return found


def convert_wrongly(folder: Path) -> None:
    model = onnx.load(ORIGINAL)
    convolutions = (node for node in model.graph.node if node.op_type == "Conv")
    halving = [
        node
        for node in convolutions
        if attribute(node, "strides").ints[0] == 2 and attribute(node, "pads").ints[0] == 1
    ]
    attribute(halving[1], "pads").ints[:] = [0, 0, 1, 1]
    onnx.save(model, folder / "wrong.onnx")
    subprocess.run([PROGRAM, "convert", "wrong.onnx", "converted.tflite"], cwd=folder, check=True)


def photograph(page: Path, picture: Path) -> None:
    with chromium() as browser:
        browser.open(page, width=1000)
        bottom = browser.evaluate("document.querySelector('.fault').getBoundingClientRect().bottom")
        shot = Image.open(io.BytesIO(browser.screenshot(bottom + 24, scale=1.5)))
    shot.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(picture, optimize=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / ORIGINAL.name).symlink_to(ORIGINAL)
        convert_wrongly(folder)
        result = subprocess.run(
            [PROGRAM, *COMMAND.split()[1:]], cwd=folder, stdout=subprocess.PIPE, text=True, check=False
        )
        if result.returncode != 1:
            raise SystemExit(f"`{COMMAND}` should have found the fault, but exited with {result.returncode}")
        photograph(folder / "report.html", REPOSITORY / "docs" / "diagnosis.png")
    session = f"$ {COMMAND}\n...\n{result.stdout[result.stdout.index('Fault 1') :]}"
    readme = REPOSITORY / "README.md"
    block = re.compile(rf"^\$ {re.escape(COMMAND)}\n.*?(?=^```)", re.DOTALL | re.MULTILINE)
    readme.write_text(block.sub(lambda _: session, readme.read_text(encoding="utf-8")), encoding="utf-8")
    print(session)


if __name__ == "__main__":
    main()
