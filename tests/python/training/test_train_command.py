"""`assay train`: its data files, flags, checkpoints and ranks."""

import gzip
import json
import os
import pty
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from support import PROGRAM, Argument, assay, assay_json, assert_agrees, execute, give_up, run_model
from training_data import (
    FLOATS,
    LABELS,
    PIXELS,
    START,
    assert_same_weights,
    classifier,
    cross_entropy,
    descend,
    idx_bytes,
    read_mnist,
    scores_of,
    weights_of,
)

TRAIN = ["train", "model.onnx", "-o", "out.onnx", "--threads", "1"]
DATA = ["--data", "x.npy", "--labels", "y.npy"]
SGD = ["--optimizer", "sgd", "--learning-rate", "0.1", "--no-shuffle", "--batch", "20"]
FIVE_STEPS = [*SGD, "--schedule", "constant", "--steps", "5"]
OUT = Path("out.onnx")


@pytest.fixture(autouse=True)
def _files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(classifier())
    np.save("x.npy", FLOATS)
    np.save("y.npy", LABELS)


def trained(*arguments: Argument) -> dict[str, np.ndarray]:
    assay(*TRAIN, *arguments)
    return weights_of(OUT)


def checkpoints() -> list[Path]:
    return sorted(Path().glob("*.checkpoint"))


def write_class_folders(root: str, names: tuple[str, ...] = ("Zebra", "ant", "bee")) -> None:
    for index, (picture, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        Path(root, names[label]).mkdir(parents=True, exist_ok=True)
        Path(root, names[label], f"{index:02}.pgm").write_bytes(b"P5 6 4 255\n" + picture.tobytes())


# ---- Data ----


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ("x.npy", "y.npy"),
        ("x.idx", "y.idx.gz"),
        ("x.bin", "y.bin"),
        ("flat.npy", "y.npy"),
        ("last.npy", "y.npy"),
        ("both.npz", "both.npz"),
        ("named.npz:images", "named.npz:digits"),
    ],
)
def test_files(data: str, labels: str) -> None:
    Path("x.idx").write_bytes(idx_bytes(PIXELS))
    Path("y.idx.gz").write_bytes(gzip.compress(idx_bytes(LABELS)))
    FLOATS.tofile("x.bin")
    LABELS.tofile("y.bin")
    np.save("flat.npy", FLOATS.reshape(48, 24).astype(np.float64))
    np.save("last.npy", PIXELS[..., None])
    np.savez("both.npz", x=PIXELS, y=LABELS.astype(np.int64))
    np.savez("named.npz", images=PIXELS, digits=LABELS[:, None])
    assert_same_weights(trained("--data", data, "--labels", labels, *FIVE_STEPS), descend([0.1] * 5))


@pytest.mark.parametrize("shape", [(1, 24), ("n", 1, "h", "w"), ("n", "c", "h", "w"), (7, 4, 6)])
def test_samples_are_fitted_to_the_input(shape: tuple[int | str, ...]) -> None:
    Path("model.onnx").write_bytes(classifier(shape))
    np.save("x.npy", PIXELS)
    assert_same_weights(trained(*DATA, *FIVE_STEPS), descend([0.1] * 5))


@pytest.mark.parametrize("shape", [(2, 3, 4), (4, 3, 2)])
def test_scaling_of_bytes(shape: tuple[int, ...]) -> None:
    Path("model.onnx").write_bytes(classifier(("n", *shape)))
    np.save("x.npy", PIXELS.reshape(-1, *shape))
    mean = np.reshape([0.1, 0.3], (2, 1, 1) if shape[0] == 2 else 2)
    expected = descend([0.1] * 5, (FLOATS.reshape(-1, *shape) * 2 - 1 - mean) / 2)
    assert_same_weights(trained(*DATA, *FIVE_STEPS, "--range=-1,1", "--mean", "0.1,0.3", "--std", 2), expected)


@pytest.mark.parametrize("words", [["offset=offset.npy", "x.npy"], ["all.npz"]])
def test_several_inputs(words: list[str]) -> None:
    Path("model.onnx").write_bytes(classifier(has_two_inputs=True))
    np.save("offset.npy", FLOATS[::-1])
    np.savez("all.npz", offset=FLOATS[::-1], x=FLOATS)
    weights = trained(*(f"--data={word}" for word in words), "--labels", "y.npy", *FIVE_STEPS)
    assert_same_weights(weights, descend([0.1] * 5, FLOATS - FLOATS[::-1]))
    assert 'no data for input "offset"' in assay(*TRAIN, *DATA, expect=2).stderr


def test_class_folders() -> None:
    write_class_folders("pictures")
    write_class_folders("held")
    shutil.rmtree("held/Zebra")
    for stray in ("README", "ant/notes.txt", "ant/.hidden.png"):
        Path("pictures", stray).write_text("no picture")
    result = assay(*TRAIN, "--data", "pictures", "--validation-data", "held", *FIVE_STEPS, "--json", "run.json")
    assert "class 0: Zebra\n  class 1: ant\n  class 2: bee\n" in result.stdout
    assert "passing over 2 files" in result.stderr
    expected = descend([0.1] * 5)
    assert_same_weights(weights_of(OUT), expected)
    validation = json.loads(Path("run.json").read_text())["epochs"][-1]["validation"]
    assert validation["loss"] == pytest.approx(cross_entropy(expected, FLOATS[16:], LABELS[16:]), rel=1e-4)


def test_broken_pictures_are_all_named_before_training() -> None:
    write_class_folders("pictures")
    Path("pictures/ant/cut.pgm").write_bytes(b"P5 6 4 255\nabc")
    Path("pictures/bee/empty.jpg").touch()
    result = assay(*TRAIN, "--data", "pictures", expect=2)
    assert all(words in result.stderr for words in ("cannot read 2 pictures", "ant/cut.pgm", "bee/empty.jpg"))
    assert not result.stdout


# ---- Flags ----


def test_defaults_train_a_classifier() -> None:
    np.save("x.npy", np.tile(FLOATS, (40, 1, 1, 1)))
    np.save("y.npy", np.tile(LABELS, 40))
    lines = assay(*TRAIN, *DATA).stdout.splitlines()
    assert sum(line.startswith("Epoch") for line in lines) == 10
    assert (scores_of(weights_of(OUT)).argmax(1) == LABELS).all()
    assert sorted(os.listdir()) == ["model.onnx", "out.onnx", "x.npy", "y.npy"]  # noqa: PTH208


def test_cosine_schedule_and_epochs() -> None:
    report = assay_json(*TRAIN, *DATA, *SGD, "--epochs", 3, "--momentum", 0.5)
    assert [epoch["step"] for epoch in report["epochs"]] == [3, 5, 8]
    assert_same_weights(weights_of(OUT), descend(0.05 * (1 + np.cos(np.pi * np.arange(8) / 8)), momentum=0.5))


def test_squared_error_with_raw_targets() -> None:
    np.eye(3, dtype=np.float32)[LABELS].tofile("y.bin")
    flags = ["--data", "x.npy", "--labels", "y.bin", "--loss", "squared-error", "--batch", 48, "--steps", 1]
    (epoch,) = assay_json(*TRAIN, *flags)["epochs"]
    assert epoch["loss"] == pytest.approx(((scores_of(START) - np.eye(3)[LABELS]) ** 2).mean(), rel=1e-5)
    assert "accuracy" not in epoch


def test_held_out_share_is_apart_from_the_rest() -> None:
    flags = ["--validation-share", 0.25, "--batch", 36, "--steps", 1, "--learning-rate", 1e-12]
    report = assay_json(*TRAIN, *DATA, *flags)
    assert (report["samples"], report["validation_samples"]) == (36, 12)
    (epoch,) = report["epochs"]
    assert 0.75 * epoch["loss"] + 0.25 * epoch["validation"]["loss"] == pytest.approx(cross_entropy(START), rel=1e-5)


def test_seed_redraw_and_freeze() -> None:
    first, again, other = (trained(*DATA, "--redraw", "--freeze", "b", "--seed", seed) for seed in (1, 1, 2))
    assert_same_weights(first, again | {"b": START["b"]}, 0)
    assert np.abs(first["w"] - other["w"]).max() > 0.1


@pytest.mark.parametrize("extension", ["tflite", "circle"])
def test_other_formats_in_a_new_folder(extension: str) -> None:
    Path("model.onnx").write_bytes(classifier(("n", 1, "h", "w")))
    path = Path(f"new/out.{extension}")
    assay(*TRAIN, *DATA, *FIVE_STEPS, "-o", path)
    expected = scores_of(descend([0.1] * 5), FLOATS[:1]).astype(np.float32)
    assert_agrees(run_model(path, [FLOATS[:1]])[0], expected)


def test_verify() -> None:
    report = assay_json(*TRAIN, *DATA, *FIVE_STEPS, "--verify")
    assert (report["verify"]["verdict"], report["verify"]["faults"]) == ("pass", [])
    assert_same_weights(weights_of(OUT), descend([0.1] * 5))


def test_progress_bar_on_a_terminal() -> None:
    screen, terminal = pty.openpty()
    subprocess.run(
        [PROGRAM, *TRAIN, *DATA, *FIVE_STEPS], stderr=terminal, env={**os.environ, "TERM": "xterm"}, check=True
    )
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "[###" in shown
    assert "accuracy" in shown


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--labels", "high.npy"], "the label of sample 40 is 3, which is out of range"),
        (["--labels", "high.npy", "--validation-share", "0.5"], "the label of sample 40 is 3"),
        (["--validation-data", "x.npy", "--validation-labels", "high.npy"], "x.npy and high.npy: the label of"),
        (["--labels", "short.bin"], "x.npy has 48 samples, but short.bin has 47 labels"),
        (["--validation-data", "turned.npy", "--validation-labels", "y.npy"], "turned.npy"),
        (["--validation-data", "x.npy"], "needs --validation-labels"),
        (["--validation-share", "0.001"], "leaves none for validation"),
        (["-o", "out.txt"], "out.txt could not be written after training"),
        (["-o", "x.npy/out.onnx"], "x.npy: cannot create this folder"),
        (["-o", "."], "is a folder"),
        (["--checkpoint-dir", "x.npy"], "cannot create this folder"),
        (["--epochs", "1", "--steps", "1"], "give one"),
        (["--momentum", "0.9"], "are SGD's"),
        (["--learning-rate", "0"], "a number above 0"),
        (["--freeze", "nothing"], "nothing"),
        (["--freeze", "*"], "every weight is frozen"),
        (["--data", "y.npy"], "one file too many"),
        (["-i", "x.npy"], "does not apply"),
    ],
)
def test_refused_before_training(flags: list[str], words: str) -> None:
    np.save("high.npy", np.where(np.arange(48) == 40, 3, LABELS))
    np.save("turned.npy", FLOATS.reshape(48, 6, 4))
    LABELS[1:].tofile("short.bin")
    result = assay(*TRAIN, *DATA, *flags, expect=2)
    assert words in result.stderr
    assert not result.stdout
    assert not OUT.exists()


# ---- Checkpoints ----

LONG = [*TRAIN, *DATA, "--batch", "8", "--steps", "3000", "--checkpoint-every", "0"]


def interrupt(command: list[Argument], number: int) -> str:
    """Nothing reads the epochs' lines until the signal is sent, so the run cannot end before it."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096, text=True) as process:
        while not checkpoints() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(number)
        _, errors = process.communicate()
    assert process.returncode == -number, errors
    return errors


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_same_command_resumes_to_the_same_bits(number: int) -> None:
    errors = interrupt([PROGRAM, *LONG], number)
    assert ("the same command goes on" in errors) == (number == signal.SIGTERM)
    assert not OUT.exists()
    assert assay_json(*LONG)["first_step"] > 0
    resumed = OUT.read_bytes()
    assert not list(Path().glob("*.checkpoint*"))
    assert assay_json(*LONG, "--checkpoint-every", 100)["first_step"] == 0
    assert OUT.read_bytes() == resumed


def stop_at_a_nan() -> list[Argument]:
    """Returns a command whose loss is NaN at its fifth step, and which has left a checkpoint."""
    np.save("x.npy", np.where(np.arange(48).reshape(-1, 1, 1, 1) == 35, np.float32("nan"), FLOATS))
    command: list[Argument] = [*TRAIN, *DATA, *FIVE_STEPS, "--batch", 8, "--checkpoint-every", 0]
    assert "the loss is NaN at step 5" in assay(*command, expect=2).stderr
    assert (len(checkpoints()), OUT.exists()) == (1, False)
    return command


def test_checkpoint_outlasts_a_nan_and_serves_mended_data() -> None:
    command = stop_at_a_nan()
    np.save("x.npy", FLOATS)
    assert assay_json(*command, "--resume", *checkpoints())["first_step"] > 0
    assert_same_weights(weights_of(OUT), descend([0.1] * 5, batch=8))


@pytest.mark.parametrize("change", ["data", "labels", "model", "rate"])
def test_checkpoint_of_another_run_is_left_alone(change: str) -> None:
    command = stop_at_a_nan()
    (old,) = checkpoints()
    np.save("y.npy", LABELS[::-1] if change == "labels" else LABELS)
    if change == "data":
        np.save("x.npy", FLOATS)
    if change == "model":
        Path("model.onnx").write_bytes(classifier().replace(START["b"].tobytes(), bytes(12)))
    result = assay(*command, "--learning-rate", 0.2 if change == "rate" else 0.1, expect=None)
    assert "starts afresh" in result.stderr
    assert "Resuming" not in result.stdout
    assert old.exists()


def test_damaged_checkpoint() -> None:
    command = stop_at_a_nan()
    checkpoints()[0].write_bytes(checkpoints()[0].read_bytes()[:-9])
    assert "--restart starts afresh" in assay(*command, expect=2).stderr
    assert "the loss is NaN" in assay(*command, "--restart", expect=2).stderr


# ---- MPI ----

# Open MPI keeps to this machine, runs in a container as its only user, and leaks.
MPI_ENVIRONMENT = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "ASAN_OPTIONS": "detect_leaks=0",
}


def mpirun(*arguments: Argument, expect: int = 0) -> subprocess.CompletedProcess[str]:
    if not (shutil.which("mpirun") and PROGRAM.with_name("assay_mpi.so").exists()):
        give_up("this build has no MPI")
    # Launchers that run at once race to make and remove a folder in TMPDIR.
    return execute("mpirun", *arguments, env=MPI_ENVIRONMENT | {"TMPDIR": str(Path.cwd())}, expect=expect)


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_match_one_process_at_their_whole_batch(ranks: int) -> None:
    flags = [*DATA, "--redraw", "--epochs", 4, "--validation-share", 0.25, "--learning-rate", 0.02]
    alone = assay_json(*TRAIN, *flags, "--batch", 12, "-o", "alone.onnx")
    result = mpirun("-n", ranks, PROGRAM, *TRAIN[:-2], *flags, "--batch", 12 // ranks, "--json", "-")
    together = json.loads(result.stdout)
    assert (together["ranks"], together["batch"]) == (ranks, 12)
    assert together["threads"] <= max(1, len(os.sched_getaffinity(0)) // ranks)
    assert [item["loss"] for item in together["epochs"]] == pytest.approx(
        [item["loss"] for item in alone["epochs"]], 1e-5
    )
    assert_same_weights(weights_of(OUT), weights_of(Path("alone.onnx")))


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--labels", "missing.npy"], "rank 1: missing.npy"), (["--seed", "1"], "assay: the ranks differ")],
)
def test_one_rank_ends_all(flags: list[str], words: str) -> None:
    command = ["-n", 1, PROGRAM, *TRAIN, *DATA]
    assert mpirun(*command, ":", *command, *flags, expect=2).stderr.count(words) == 1
    assert not OUT.exists()


def test_ranks_resume() -> None:
    command = ["-n", 2, PROGRAM, *stop_at_a_nan(), "--batch", 4]
    np.save("x.npy", FLOATS)
    assert mpirun(*command, "--resume", *checkpoints()).stdout.count("Resuming") == 1
    assert_same_weights(weights_of(OUT), descend([0.1] * 5, batch=8))


def test_without_mpi_it_refuses_to_be_one_of_several() -> None:
    for file in [PROGRAM, *PROGRAM.parent.glob("libassay.so.?")]:
        shutil.copy(file, ".")
    environment = {**os.environ, "OMPI_COMM_WORLD_SIZE": "2"}
    result = subprocess.run(["./assay", *TRAIN, *DATA], env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "this build has no MPI" in result.stderr


# ---- MNIST ----

LENET_SETTINGS = ["--epochs", 3, "--batch", 64, "--learning-rate", 0.002]  # chosen on a held-out share


@pytest.mark.slow
def test_lenet_reaches_99_percent(corpus: Path) -> None:
    digits = {path.name.rsplit("-", 2)[0]: path for path in (corpus / "mnist").iterdir()}
    flags = ["--data", digits["train-images"], "--labels", digits["train-labels"], "--redraw", *LENET_SETTINGS]
    flags += ["--validation-data", digits["t10k-images"], "--validation-labels", digits["t10k-labels"]]
    report = assay_json("train", corpus / "caffe2" / "lenet-mnist", *flags, "--threads", 1, "-o", OUT)
    accuracy = report["epochs"][-1]["validation"]["accuracy"]
    assert accuracy >= 0.99, report["epochs"]

    images, labels = read_mnist(corpus, "t10k")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(OUT, options)
    feeds = ({session.get_inputs()[0].name: image} for image in images.reshape(-1, 1, 1, 28, 28) / np.float32(255))
    assert sum(
        session.run(None, feed)[0].argmax() == label for feed, label in zip(feeds, labels, strict=True)
    ) == round(accuracy * len(labels))
