"""The runs of every release open whole, answer as they did, and go on training."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import capsnet
from capsnet.api import _MODELS
from tests.released.runs import FIXTURES, answers

ARCHIVES = sorted(FIXTURES.glob("*/*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def data(request, tmp_path, monkeypatch):
    """The data file, beside `run/` and `answers.npz` in the working directory."""
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return next(Path().glob("rows.*"))


def test_every_model_has_a_stored_run():
    assert {path.stem for path in ARCHIVES} == set(_MODELS)


def test_a_stored_run_gives_the_same_answers(data):
    found = answers(capsnet.load("run", device="cpu", verbose=False), data)
    with np.load("answers.npz") as stored:
        for name, wanted in stored.items():
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found[name], wanted, 1e-4, 1e-5, False, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], wanted, err_msg=name)


def test_a_stored_run_resumes(data):
    before = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    *earlier, last = capsnet.train(resume="run", data=data, epochs=3, verbose=False).history
    assert earlier == before
    assert (last["epoch"], np.isfinite(last["train_loss"])) == (3, True)
