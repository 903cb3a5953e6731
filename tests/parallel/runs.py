"""Checks of `capsnet.train`, which every rank of a real job runs."""

import io
import os
import signal
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

import capsnet
from capsnet import InputError, RunError, parallel
from capsnet.data._part import Part
from capsnet.training._fitting import _loop
from capsnet.training._storage import _checkpoint
from tests.cli.running import TINY_FLAGS, capsnet_command
from tests.data.lazy import Watched
from tests.parallel.models import Noisy, Plain, Spoilt, is_last_rank
from tests.parallel.own_loops import assert_same_on_all_ranks
from tests.small_models import SMALL, small_data
from tests.training.helpers import (
    UNDRAWN,
    multi_hot_images,
    same_arrays,
    save_toy,
    toy_images,
    weights_of,
)
from tests.training.models import Channels

DATA = toy_images(34, size=(6, 7))
# 25 training rows, so the fourth and last batch has one. Adam would hide a gradient's scale.
SETTINGS = UNDRAWN | {"epochs": 2, "batch_size": 8, "valid_fraction": 9 / 34, "verbose": False}
SETTINGS |= {"optimizer": "sgd", "lr": 0.05, "device": "cpu", "shift": 1, "flip": True}


def train(model, data=DATA, **settings):
    return capsnet.train(model, data, **SETTINGS | settings)


def resume(model, path):
    return capsnet.train(model, DATA, resume=path, verbose=False)


def alone():
    """A scope in which this process trains by itself."""
    return patch.object(parallel, "world", parallel.World)


def assert_close(run, wanted):
    for path, values in weights_of(wanted).items():
        np.testing.assert_allclose(weights_of(run)[path], values, 1e-4, 1e-5, equal_nan=False)
    for row, wanted_row in zip(run.history, wanted.history, strict=True):
        assert row | {"seconds": 0} == pytest.approx(wanted_row | {"seconds": 0}, 1e-4, 1e-6)


def signal_at(step, number):
    def on_step(run, terms):
        if run.step == step and is_last_rank():
            os.kill(os.getpid(), number)

    return [SimpleNamespace(on_step=on_step)]


@contextmanager
def files_opened_to_write():
    paths, is_on = [], True

    def hear(event, arguments):
        if is_on and event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            paths.append(str(arguments[0]))
        if is_on and event in ("os.mkdir", "os.rename", "os.remove"):
            paths.append(str(arguments[0]))

    sys.addaudithook(hear)
    with patch.object(sys, "dont_write_bytecode", True):
        yield paths
    is_on = False


def check_the_weights_are_those_of_one_process(world):
    with alone():
        wanted = train(Plain)
    assert wanted.model.spec.train_size == 25
    for micro_batch_size in (None, 2):
        run = train(Plain, micro_batch_size=micro_batch_size)
        assert_close(run, wanted)
        assert_same_on_all_ranks(weights_of(run))
        assert run.result["accuracy"] == wanted.result["accuracy"]


def check_the_built_in_models(world):
    """Each rank takes some, for the one process that they are compared with."""
    runs = {name: train(name, small_data(name, 34), **_small(name)) for name in SMALL}
    for run in runs.values():
        assert_same_on_all_ranks(weights_of(run))
    for name in ["capsnet", "dvi", "dvi-cnn"][world.rank :: world.size]:
        with alone():
            assert_close(runs[name], train(name, small_data(name, 34), **_small(name)))


def _small(name):
    own = {"shift": 0, "flip": False} if name == "dvi" else {}
    return SMALL[name] | own | {"epochs": 1, "passes": 1, "lr": 0.001}


def check_each_rank_reads_its_own_rows(world):
    runner = train(Plain, epochs=1)._runner
    rows = Watched(DATA[0].transpose(0, 3, 1, 2))
    batches = list(_loop.epoch_batches(runner, Part(rows, DATA[1], "toy"), 0))
    reads = np.bincount(np.concatenate(rows.reads), minlength=34)
    assert reads.sum() == sum(map(len, batches)) <= 34 / world.size + len(batches)
    assert world.sum(reads).tolist() == [1] * 34


def check_noise_differs_and_statistics_are_shared(world):
    drawn = []
    note = SimpleNamespace(on_step=lambda run, terms: drawn.append(terms["noise"].asnumpy()[0]))
    run = train(Noisy, callbacks=[note])
    everyones = [each for noise in world._gather(np.array(drawn).tolist()) for each in noise]
    assert len(set(everyones)) == len(everyones) == 6 * world.size + 2
    assert_same_on_all_ranks(weights_of(run))
    assert weights_of(run)["net.2.running_mean"].all()


def check_rank_0_alone_writes_and_prints(world):
    with (
        files_opened_to_write() as paths,
        redirect_stderr(io.StringIO()) as shown,
        redirect_stdout(shown),
    ):
        run = train(Plain, verbose=True, checkpoint_steps=3, keep_checkpoints=2)
    assert bool(paths) == bool(shown.getvalue()) == (world.rank == 0)
    assert (run.path / "train.log").read_text().count("epoch 2/2") == 1
    assert len(set(world._gather(str(run.path)))) == 1


def check_a_signal_to_one_rank_saves_and_resumes_exactly(world):
    wanted = train(Noisy, optimizer="adam")
    for step, number in [(2, signal.SIGINT), (7, signal.SIGTERM)]:
        with pytest.raises(KeyboardInterrupt, match="resume"):
            train(Noisy, optimizer="adam", out=number.name, callbacks=signal_at(step, number))
        assert _checkpoint.read(Path(number.name) / "last.h5").place.step == step
        assert same_arrays(weights_of(resume(Noisy, number.name)), weights_of(wanted))


def check_a_run_resumes_at_another_rank_count(world):
    wanted, stop = train(Plain), signal_at(6, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(Plain, out="from-many", callbacks=stop)
    if world.rank == 0:
        with alone():
            assert_close(resume(Plain, "from-many"), wanted)
            with pytest.raises(KeyboardInterrupt):
                train(Plain, out="from-one", callbacks=stop)
    world.sum(0)
    assert_close(resume(Plain, "from-one"), wanted)


def check_all_go_back_after_a_nan_on_one_rank(world):
    run = train(Spoilt)
    with alone():
        assert_close(run, train(Spoilt))
    assert [row["lr"] for row in run.history] == [0.05, 0.05 / 4]
    assert_same_on_all_ranks(weights_of(run))
    with pytest.raises(RunError, match="diverged in epoch 2: loss is nan"):
        train(Spoilt, max_recoveries=0)


def check_one_ranks_trouble_before_training_reaches_all(world):
    with pytest.raises(InputError, match=r"on rank 1: .*absent"):
        train(Plain, "absent.npz" if world.rank == 1 else DATA, out="refused")
    with pytest.raises(InputError, match=f"among {world.size} ranks"):
        train(Plain, batch_size=world.size - 1, out="refused")
    with pytest.raises(InputError, match="differ in their seed"):
        train(Plain, seed=world.rank, out="refused")
    with pytest.raises(InputError, match="differ in their training inputs"):
        train(Plain, toy_images(34, seed=world.rank), out="refused")
    assert not Path("refused").exists()


def check_a_full_disk_on_rank_0_reaches_all(world):
    full = OSError(28, "No space left on device")
    with (
        patch.object(_checkpoint, "write", side_effect=full),
        pytest.raises(RunError, match="No sp"),
    ):
        train(Plain)


def check_bad_input_is_reported_once(world):
    if world.rank == 0:
        save_toy("toy.npz")
    world.sum(0)
    for flags in (
        ["--data", "absent.npz", *TINY_FLAGS],
        ["--data", "toy.npz", *TINY_FLAGS, "--set", "channels=-1"],
        ["--resume", "absent"],
        ["--set", "no-value"],
        ["--epochs", "many"],
    ):
        result = capsnet_command("train", *flags, status=2)
        assert result.output.count("Error") == (world.rank == 0), flags


def check_multi_hot_labels_and_turns_are_as_in_one_process(world):
    settings = {"data": multi_hot_images(34), "rotate": 10, "zoom": 0.1}
    run = train(Channels, out="multi-hot", **settings)
    with alone():
        assert_close(run, train(Channels, out=f"multi-hot-{world.rank}", **settings))
