"""The manual's fenced blocks, and all that keeps one from being run as it stands."""

import re
import textwrap
from dataclasses import dataclass

from support import REPOSITORY

PAGES = [
    str(path.relative_to(REPOSITORY))
    for pattern in ("README.md", "docs/*.md", "examples/*/README.md")
    for path in sorted(REPOSITORY.glob(pattern))
]

# A block is matched by its start.
NOT_CODE = {
    "file ─► formats": "a diagram",
    "/* src/": "an excerpt, which test_layout.py finds in that file",
    "assay run     MODEL": "a synopsis",
    "step  operator": "output",
    "0: pthread-": "output",
    "v = (p - pixel_mean)": "a formula",
}

# So is a command, by a pattern.
NOT_RUN = {
    r"assay (eval-tester MODEL|tflite-loader \[)": "a synopsis",
    r"make (demo|test|models)\b": "CI runs it",
    r"make install": "it builds the checkout; the pages are run on what its second half installs",
    r"make (figures|bench|int8)|\.venv-bench/bin/python -m bench": "a benchmark of minutes; test_bench.py runs a part",
    r"pip install|hf download|scripts/download-mnist\.sh": "it downloads",
    r"assay verify MODEL --against .exec:\.venv-caffe2": "it needs Caffe2, on which test_caffe2_oracle.py runs it",
    r".*(caffe2_resnet\.py|resnet_verify) ": "it needs the real ResNet-50, on which test_caffe2.py runs it",
    r"build/examples/mnist": "it needs the real MNIST, on which test_mnist_example.py runs it",
    r"build/tests/c/fault_campaign": "it needs the real ResNet-50, and takes minutes",
    r"python examples/digits/": "it writes over the demo's files",
}

# Edits that keep a run short, or that suit any machine.
EDITS = {
    r"^(assay probe --(compiled|backend|against).*)": r"\1 --cases 2",
    r"^(assay probe (?!.* --cases 2$).*)": r"\1 --cases 20",
    r"^(assay bench .*)": r"\1 --runs 2 --warmup 1",
    r"^mpirun -n 4": "mpirun -n 2 --allow-run-as-root --oversubscribe",
    r"--device 1": "--device 0",
    r'device( = "1"|="radeon")': 'device="0"',
    r"data, 100,": "data, 1,",
}


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def is_code(self) -> bool:
        return not self.text.lstrip().startswith(tuple(NOT_CODE))

    @property
    def is_shell(self) -> bool:
        return self.is_code and self.language in ("", "sh")

    def commands(self) -> list[str]:
        """Those behind a prompt, in a block that also shows output."""
        lines = self.text.replace("\\\n", "").splitlines()
        lines = [line[2:] for line in lines if line.startswith("$ ")] or lines
        return [command for line in lines if (command := re.sub(r"(^| +)# .*", "", line))]


def blocks_of(page: str) -> list[Block]:
    text = (REPOSITORY / page).read_text()
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    assert 2 * len(found) == text.count("```"), f"{page} has a fence that this test cannot read"
    return [Block(language, textwrap.dedent(body)) for language, body in found]


def edited(code: str) -> str:
    for pattern, replacement in EDITS.items():
        code = re.sub(pattern, replacement, code)
    return code
