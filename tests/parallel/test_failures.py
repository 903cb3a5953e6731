"""Jobs that end badly, as their launcher sees them."""

import signal
import time

import numpy as np
import pytest

from capsnet.training._storage import _checkpoint
from tests.parallel.launching import MOST_SECONDS, ended, launch, needs_mpi, started
from tests.training.helpers import save_toy

pytestmark = needs_mpi

TRAIN = "-m", "capsnet", "train", "--model", "tests.parallel.models:Unlucky"
RESUME = *TRAIN, "--resume", "run"
NEW = *TRAIN, "--data", "toy.npz", "--epochs", 3, "--batch-size", 8, "--device", "cpu"
NEW += "--set", "checkpoint_steps=2", "--set", "report=false", "--set", "tensorboard=false"
IN_TURN = "from capsnet.cli import main\nfor words in {}: main(words, standalone_mode=False)"


def signalled(folder, number, step):
    with started(2, *RESUME, cwd=folder, MISHAP=f"{step} signal") as job:
        deadline = time.monotonic() + MOST_SECONDS
        while not (folder / "waiting").exists():
            assert job.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.01)
        (folder / "waiting").unlink()
        job.send_signal(number)
        return ended(job)


def test_a_run_outlives_every_way_of_losing_a_rank(tmp_path):
    def saved(run="run"):
        return _checkpoint.read(tmp_path / run / "last.h5")

    save_toy(tmp_path / "toy.npz")
    job = launch(2, *NEW, "--out", "run", cwd=tmp_path, MISHAP="3 bug")
    assert (job.status, job.stderr.count("ZeroDivisionError: the planted bug")) == (1, 1)
    assert saved().place.step == 2

    job = launch(2, *RESUME, cwd=tmp_path, MISHAP="5 refusal")
    assert (job.status, job.stderr.count("Rank 1: Error: the planted refusal")) == (2, 1)
    assert "Traceback" not in job.stderr

    job = launch(2, *RESUME, cwd=tmp_path, MISHAP="7 exit")
    assert (job.status, job.stderr.count("rank 1 has exited")) == (1, 1)

    assert launch(2, *RESUME, cwd=tmp_path, MISHAP="9 kill").status != 0
    assert saved().place.step == 8

    job = signalled(tmp_path, signal.SIGTERM, 10)  # runs.py sends SIGINT too.
    assert job.stderr.count("capsnet train --resume run") == 1
    assert (job.status, saved().place.step) == (130, 11)

    commands = [list(map(str, words[2:])) for words in (RESUME, (*NEW, "--out", "whole"))]
    job = launch(2, "-c", IN_TURN.format(commands), cwd=tmp_path)
    assert (job.status, job.stdout.count("test accuracy")) == (0, 2)
    np.testing.assert_equal(saved().parameters, saved("whole").parameters)
    assert (tmp_path / "run/metrics.jsonl").read_text().count("\n") == 3


def test_a_refusal_in_a_script_is_reported_once(tmp_path):
    job = launch(2, "-c", "import capsnet; capsnet.train(resume='absent')", cwd=tmp_path)
    assert (job.status, job.stderr.count("\ncapsnet.errors.InputError")) == (1, 1)


CAUGHT_INTERRUPT = """
import contextlib, pathlib, signal, time, capsnet.parallel
world, caught = capsnet.parallel.world(), pathlib.Path("caught")
if world.rank:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        world.sum(1)
    caught.touch()
else:
    while not caught.exists():
        time.sleep(0.01)
    {}
"""


@pytest.mark.parametrize(("then", "status"), [("pass", 0), ("world.sum(1)", 130)])
def test_a_rank_that_stops_waiting_ends_the_job_only_if_it_is_needed(tmp_path, then, status):
    job = launch(2, "-c", CAUGHT_INTERRUPT.format(then), cwd=tmp_path)
    assert (job.status, "Rank 1 was interrupted" in job.stderr) == (status, bool(status))
