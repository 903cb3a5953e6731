import csv
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import capsnet
from capsnet.cli import main
from capsnet.kernels import _backend
from capsnet.training._feeding import _devices
from capsnet.training._fitting import _loop
from tests.cli.running import TINY_FLAGS, capsnet_command
from tests.small_models import small_videos
from tests.training.helpers import CLASSES, same_arrays, save_toy, toy_images, weights_of

UNDRAWN = ("--set", "report=false")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on RGB, non-square images of three classes, in a folder whose name needs quoting."""
    folder = tmp_path_factory.mktemp("trained")
    run = folder / "my run; $(x)"
    data = save_toy(folder / "toy.npz")
    flags = [*TINY_FLAGS, "--epochs", 6, "--set", "report=true"]
    return run, capsnet_command("train", "--data", data, "--out", run, *flags)


@pytest.fixture
def run(trained):
    return trained[0]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_new_process(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def save_picture(path, label):
    Image.fromarray(toy_images(3, seed=7)[0][label]).save(path)


def test_train_says_its_plan_and_progress_on_stderr_and_its_result_on_stdout(trained):
    run, result = trained
    for fact in ("3x10x13", "45 training, 5 validation, 7 test", "3 classes", "parameters", "CPU"):
        assert fact in result.stderr
    assert [line[:9] for line in result.stderr.splitlines()[-6:]] == [
        f"epoch {n}/6" for n in range(1, 7)
    ]
    assert "\r" not in result.stderr
    assert result.stdout.startswith("test accuracy 100.00% on 7 rows")
    assert f"reconstructions: {run / 'reconstructions.png'}" in result.stdout
    assert f"report: {run / 'report.html'}" in result.stdout


def test_the_suggested_commands_run_as_printed(trained):
    save_picture("your-image.png", 0)
    commands = [shlex.split(line) for line in trained[1].stdout.split("Next:\n")[1].splitlines()]
    assert [command[:2] for command in commands] == [
        ["capsnet", "evaluate"],
        ["capsnet", "predict"],
        ["capsnet", "embed"],
    ]
    for command, word in zip(commands, ["cat", "cat", "index.html"], strict=True):
        assert word in capsnet_command(*command[1:]).stdout


def test_a_run_on_videos_suggests_an_input_that_it_takes():
    x, y = small_videos(20)
    np.savez("videos.npz", x=x, y=y)
    np.save("your-videos.npy", x[:1])
    flags = ("--epochs", 1, "--set", "report=false", "--set", "tensorboard=false")
    result = capsnet_command("train", "--model", "attention", "--data", "videos.npz", *flags)
    [line] = (line for line in result.stdout.splitlines() if "capsnet predict" in line)
    assert "your-videos.npy[0]," in capsnet_command(*shlex.split(line)[1:]).stdout


def test_without_data_train_takes_the_bundled_slice():
    flags = ("--per-class", 2, "--batch-size", 100, "--set", "strides=3")
    result = capsnet_command("train", *TINY_FLAGS, *flags)
    assert "20 training, 200 validation, 500 test" in result.stderr
    assert "Ankle boot" in capsnet_command("evaluate", "runs/capsnet-1").stdout


def test_flags_beat_the_file_and_its_config_repeats_a_run(run):
    Path("mine.toml").write_text("epochs = 9\nseed = 4\nshift = 3\nweight_decay = 0.5\n")
    flags = ("--config", "mine.toml", "--set", "shift=2", "--set", "seed=5", "--seed", 6)
    capsnet_command("train", "--data", os.path.relpath(run.parent / "toy.npz"), *TINY_FLAGS, *flags)
    config = json.loads(Path("runs/capsnet-1/config.json").read_text())
    assert [config[key] for key in ("epochs", "seed", "shift", "weight_decay")] == [2, 6, 2, 0.5]
    assert Path(config["data"]).is_absolute()
    capsnet_command("train", "--config", "runs/capsnet-1/config.json")
    first, second = (capsnet.load(f"runs/capsnet-{n}/last.h5") for n in (1, 2))
    assert same_arrays(weights_of(first), weights_of(second))


def test_evaluate(run):
    figures = json.loads(capsnet_command("evaluate", run, "--json", "--batch-size", 3).stdout)
    assert (figures["split"], figures["count"]) == ("test", 7)
    assert figures["accuracy"] == figures["balanced_accuracy"] == 1
    assert figures["per_class"]["dog"] == {"recall": 1, "precision": 1, "count": 2}
    rows = [line.split() for line in capsnet_command("evaluate", run).stdout.splitlines()]
    assert ["loss", f"{figures['loss']:.4f}"] in rows
    assert ["dog", "100.00%", "100.00%", "2"] in rows


def test_any_class_name_prints_on_one_row_in_any_encoding():
    x, y = toy_images(12)
    np.savez("odd.npz", x=x, y=np.array(["靴", "a\nb", "\x1b[2J"])[y])
    capsnet_command("train", "--data", "odd.npz", "--out", "run", *TINY_FLAGS)
    printed = CliRunner(charset="cp1252").invoke(main, ["evaluate", "run"]).stdout
    names = {line.split()[0] for line in printed.splitlines()[-3:]}
    assert names == {r"\u9774", r"a\nb", r"\x1b[2J"}


def test_test_data_replaces_the_sources_own_for_good(run):
    x, y = toy_images(4, seed=9)
    np.savez("other.npz", x=x, y=np.array(CLASSES)[y])
    capsnet_command("train", "--config", run / "config.json", "--test-data", "other.npz", *UNDRAWN)
    figures = json.loads(capsnet_command("evaluate", "runs/capsnet-1", "--json").stdout)
    assert (figures["split"], figures["count"]) == ("test", 4)


def test_predict_takes_pictures_folders_and_arrays(run):
    Path("photos").mkdir()
    save_picture("photos/a.png", 2)
    save_picture("=b.bmp", 1)
    np.save("c.npy", toy_images(2)[0])
    inputs = ("photos", "=b.bmp", "c.npy")
    printed = capsnet_command("predict", run, *inputs).stdout
    header, *rows = csv.reader(io.StringIO(printed))
    assert header == ["input", "prediction", "score_cat", "score_dog", "score_eel"]
    assert [row[:2] for row in rows] == [
        [str(Path("photos/a.png")), "eel"],
        ["'=b.bmp", "dog"],
        ["c.npy[0]", "cat"],
        ["c.npy[1]", "dog"],
    ]
    capsnet_command("predict", run, *inputs, "--out", "new/answers.csv")
    assert Path("new/answers.csv").read_text() == printed


def test_a_new_process_predicts_one_png_from_the_checkpoint_alone(run):
    shutil.copy(run / "last.h5", "model.h5")
    save_picture("one.png", 1)
    printed = in_new_process("-m", "capsnet", "predict", "model.h5", "one.png").stdout
    [row] = csv.DictReader(io.StringIO(printed))
    scores = capsnet.load("model.h5").predict(toy_images(3, seed=7)[0][1])["scores"][0]
    assert row["prediction"] == "dog"
    assert [float(row[f"score_{name}"]) for name in CLASSES] == pytest.approx(scores, abs=1e-6)


def test_plot_draws_inputs_over_their_reconstructions(run):
    listed = capsnet_command("plot", run, "--out", "all").stdout.split()
    assert [Path(path).name for path in listed] == [
        *("curves.png", "confusion.png", "mistakes.png"),
        *("reconstructions.png", "perturbations.png", "couplings.png", "report.html"),
    ]
    capsnet_command("plot", run, "reconstructions", "--out", "one")
    assert os.listdir("one") == ["reconstructions.png"]  # noqa: PTH208
    pixels = np.asarray(Image.open("one/reconstructions.png"))[::6, ::6]
    assert pixels.shape == (2 * 11 + 1, 7 * 14 + 1, 3)
    assert np.array_equal(pixels[1:11, 1:14], toy_images(7, seed=1)[0][0])
    assert pixels[12:22, 1:14].mean(axis=(0, 1)).argmax() == 0


def test_figures_of_other_data_leave_the_runs_own_alone(run):
    before = (run / "reconstructions.png").read_bytes()
    save_toy("new.npz", x_test=toy_images(7, seed=5)[0])
    [path] = capsnet_command(
        "plot", run, "reconstructions", "--data", "new.npz"
    ).stdout.splitlines()
    assert Path(path) == run / "plots/new-npz/reconstructions.png"
    assert (run / "reconstructions.png").read_bytes() == before != Path(path).read_bytes()


def test_the_runs_own_x_key_is_only_a_guess_for_other_files():
    x, y = toy_images(12)
    np.savez("scans.npz", ct=x, mask=x, y=y)
    np.savez("new.npz", x=x[:1])
    capsnet_command(
        "train", "--data", "scans.npz", "--set", "x_key=ct", "--out", "run", *TINY_FLAGS
    )
    assert capsnet.load("run").predict_files("new.npz")[0] == ["new.npz[0]"]
    capsnet_command("predict", "run", "new.npz", "--set", "x_key=ct", status=2)


def test_info():
    facts = json.loads(capsnet_command("info", "--json").stdout)
    assert facts["version"] == capsnet.__version__
    assert facts["cpu_kernels"] == _backend.cpu_kernels()
    assert facts["threads"] == _backend.num_threads()
    assert bool(facts["gpus"]) != bool(facts["why_no_gpu"])
    assert facts["cpu_kernels"] in capsnet_command("info").stdout
    assert capsnet_command("--version").stdout == f"capsnet {capsnet.__version__}\n"


def test_train_warns_of_missing_kernels_and_of_an_unused_gpu(run, monkeypatch):
    monkeypatch.setattr(_devices, "why_not_native", lambda: "no compiler")
    monkeypatch.setattr(_devices.shutil, "which", lambda name: name)
    monkeypatch.setitem(sys.modules, "cupy", None)
    again = ("train", "--config", run / "config.json", "--epochs", 1, *UNDRAWN, "--device")
    said = capsnet_command(*again, "auto").stderr
    assert "NumPy kernels run in place of the C++ ones: no compiler" in said
    assert "NVIDIA driver, but the GPU is not used: CuPy is not installed" in said
    assert "NVIDIA" not in capsnet_command(*again, "cpu").stderr


def test_a_run_that_diverges_ends_with_status_1(run):
    flags = ("--set", "optimizer=sgd", "--lr", 1e38)
    result = capsnet_command("train", "--config", run / "config.json", *flags, status=1)
    assert "diverged in epoch 1" in result.stderr
    assert not result.stdout
    assert "untrained" in capsnet_command("evaluate", "runs/capsnet-1").stderr


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [(KeyboardInterrupt, 130, "Interrupted"), (MemoryError, 1, "Lower --batch-size")],
)
def test_a_run_that_is_cut_short_keeps_its_finished_epochs(
    run, monkeypatch, failure, status, message
):
    def batches(runner, part, epoch, done, real=_loop.epoch_batches):
        if epoch == 2:
            raise failure
        return real(runner, part, epoch, done)

    monkeypatch.setattr(_loop, "epoch_batches", batches)
    result = capsnet_command("train", "--config", run / "config.json", status=status)
    assert message in result.stderr
    assert capsnet.load("runs/capsnet-1/last.h5").epoch == 2
