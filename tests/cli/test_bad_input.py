"""Bad input gets one message and status 2 before training starts, and changes nothing on disk."""

import re
import shlex
import sys
import tracemalloc

import numpy as np
import pytest

from capsnet import cpu
from capsnet.kernels import _capacity
from capsnet.training._feeding import _memory
from tests.cli.running import TINY_FLAGS, capsnet_command
from tests.training.helpers import save_toy, toy_images, tree


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    x, y = toy_images(50)
    good = save_toy(folder / "good.npz")
    save_toy(folder / "counts.npz", y_train=y[:49])
    save_toy(folder / "nan.npz", x_train=np.where(x == 7, np.nan, x))
    save_toy(folder / "nan-test.npz", x_test=np.full((7, 10, 13, 3), np.nan))
    save_toy(folder / "small.npz", x_train=x[:, :4], x_test=x[:7, :4])
    save_toy(folder / "label.npz", y_train=y, y_test=[0, 1, 2, 3, 0, 1, 2])
    save_toy(folder / "negative.npz", y_train=np.r_[-1, y[1:]], y_test=y[:7])
    save_toy(folder / "one-class.npz", y_train=0 * y, y_test=0 * y[:7])
    save_toy(folder / "test-only.npz", x_train=None, y_train=None)
    capsnet_command("train", "--data", good, "--out", folder / "run", *TINY_FLAGS)
    capsnet_command("convert", good, folder / "good.tfrecord")
    (folder / "cut.npz").write_bytes(good.read_bytes()[:9000])
    (folder / "cut.h5").write_bytes((folder / "run/best.h5").read_bytes()[:9000])
    (folder / "typo.json").write_text('{"epoch": 3}')
    (folder / "pictures").mkdir()
    (folder / "pictures/reconstructions.png").write_text("mine")
    return folder


@pytest.fixture
def refusal(folder, monkeypatch):
    """Runs a command that must be refused, and gives the message."""
    monkeypatch.chdir(folder)
    monkeypatch.setitem(sys.modules, "cupy", None)

    def refused(*arguments):
        before = tree(folder)
        result = capsnet_command(*arguments, status=2)
        assert tree(folder) == before
        assert not result.stdout
        assert result.stderr.startswith("Error: ")
        assert result.stderr.count("Error: ") == 1 + result.stderr.count("NotFoundError: ")
        return result.stderr

    return refused


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--data missing.npz", "'missing.npz' does not exist"),
        ("--data cut.npz", "cut.npz"),
        ("--data counts.npz", "50 images, but .* 49 labels"),
        ("--data nan.npz", "x_train .* NaN"),
        ("--data nan-test.npz", "x_test .* NaN"),
        ("--data small.npz", "4x13, too small .* at least 5x5"),
        ("--data label.npz", "label '3' .* out of range"),
        ("--data negative.npz", "label -1 .* out of range"),
        ("--data one-class.npz", "at least 2 classes"),
        ("--data test-only.npz", "no training part"),
        ("--test-data missing.npz", "does not exist"),
        ("--test-data small.npz", "the training images are 10×13"),
        ("--device gpu", "CuPy is not installed"),
        ("--device cuda", "auto, cpu, gpu or gpu:N"),
        ("--out run", "already holds a run"),
        ("--out pictures --set report=true", "already holds reconstructions.png"),
        ("--out good.npz", "is a file"),
        ("--out good.npz/run", "cannot start a run"),
        ("--out new/run --set shift=10", "shift of 10"),
        ("--epochs 0", "epochs must be at least 1"),
        ("--lr nan", "finite number"),
        ("--set epochs", "KEY=VALUE"),
        ("--set chanels=3", "Did you mean 'channels'"),
        ("--set verbose=1", "no setting 'verbose'.*`capsnet info --model capsnet`"),
        ("--set level=0.5", "this run is no regression"),
        ("--config typo.json", "Did you mean 'epochs'"),
        ("--config missing.toml", "cannot read the settings file"),
        ("--model capsnett", "Did you mean 'capsnet'"),
        ("--model nowhere:Net", "No module named 'nowhere'"),
        ("--model json:loads", "subclass of capsnet.Model"),
    ],
)
def test_train(refusal, flags, message):
    assert re.search(message, refusal("train", "--data", "good.npz", *TINY_FLAGS, *flags.split()))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate nowhere", "does not exist"),
        ("evaluate pictures", "holds neither best.h5 nor last.h5"),
        ("evaluate cut.h5", "cut.h5 is damaged"),
        ("evaluate good.npz", "not a checkpoint"),
        ("evaluate run --data one-class.npz", "the run's classes are 'cat', 'dog', 'eel'"),
        ("evaluate run --data small.npz", "the training images are 10×13"),
        ("evaluate run --device gpu", "CuPy is not installed"),
        ("evaluate run --batch-size 0", "at least 1"),
        ("predict run missing.png --out new/a.csv", "missing.png"),
        ("predict run pictures/reconstructions.png", "reconstructions.png"),
        ("predict run nan-test.npz", "NaN"),
        ("predict run good.npz --out good.npz", "is not a CSV file"),
        ("predict run good.npz --out a.xlsx", "the answers are CSV, not .xlsx"),
        ("predict run good.npz --out good.npz/a.csv", "cannot write"),
        ("predict run good.npz --level 0.9", "this run is no regression"),
        ("predict run good.npz --set x_key=typo", "'typo', which x_key names"),
        ("predict run good.tfrecord --set x_key=typo", "has no 'typo'"),
        ("evaluate run --data good.tfrecord --set y_key=typo", "has no 'typo'"),
        ("evaluate run --set shift=3", "shift acts only in training"),
        ("info --model vea", "Did you mean 'vae'"),
        ("plot run curves reconstruction --out new", "Did you mean 'reconstructions'"),
        ("plot run --out good.npz", "cannot write pictures"),
    ],
)
def test_the_commands_that_take_a_run(refusal, command, message):
    assert re.search(message, refusal(*shlex.split(command)))


def test_a_net_too_large_for_memory_is_refused_before_it_is_allocated(refusal):
    tracemalloc.start()
    try:
        message = refusal("train", "--data", "good.npz", *TINY_FLAGS, "--set", f"types={10**10}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "lower types" in message
    assert peak < 50e6


def test_a_batch_too_large_for_memory_is_told_the_size_that_fits(refusal, monkeypatch, tmp_path):
    monkeypatch.setattr(_memory, "memory_size", lambda ctx: 1_000_000)
    train = ("train", "--data", "good.npz", "--out", tmp_path, *TINY_FLAGS, "--batch-size")
    fits = int(re.search(r"Lower batch_size to (\d+)", refusal(*train, 45))[1])
    refusal(*train, fits + 1)
    capsnet_command(*train, fits)


def test_a_containers_limit_counts_as_the_memory(monkeypatch, tmp_path):
    limits = [tmp_path / name for name in ("unlimited", "limited", "absent")]
    limits[0].write_text("max\n")
    limits[1].write_text("123456\n")
    monkeypatch.setattr(_capacity, "_CONTAINER_LIMITS", limits)
    assert _memory.memory_size(cpu()) == 123456
