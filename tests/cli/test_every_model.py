"""Every command with every built-in model."""

import csv
import io
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from capsnet.api import _MODELS
from tests.cli.running import capsnet_command
from tests.small_models import SMALL, small_data

pytestmark = pytest.mark.usefixtures("blank_charts")


@pytest.mark.parametrize("model", _MODELS)
def test_every_command(model, tmp_path, monkeypatch):
    def printed(*arguments):
        return capsnet_command(*arguments).stdout

    monkeypatch.chdir(tmp_path)
    (x, y), (x_test, y_test) = small_data(model, 12), small_data(model, 4, seed=1)
    np.savez("a.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    Path("small.json").write_text(json.dumps(SMALL[model] | {"epochs": 1, "device": "cpu"}))
    printed("convert", "a.npz", "a.h5")
    printed("train", "--model", model, "--data", "a.h5", "--config", "small.json", "--out", "run")
    printed("train", "--resume", "run", "--epochs", 2)
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) == 2
    listed = json.loads(printed("info", "--model", model, "--json"))["settings"]
    assert listed.keys() == json.loads(Path("run/config.json").read_text()).keys()

    figures = json.loads(printed("evaluate", "run", "--json"))
    assert (figures["split"], figures["count"]) == ("test", 4)
    if model.endswith("vae"):
        assert (figures["binarize"], figures["nll_samples"]) == ("none", 3)
    rows = list(csv.DictReader(io.StringIO(printed("predict", "run", "a.npz"))))
    assert [row["input"] for row in rows] == [f"a.npz[{row}]" for row in range(4)]
    printed("embed", "run")
    with h5py.File("run/embeddings/embeddings.h5") as file:
        assert len(file["vectors"]) == 4
    drawn = list(map(Path, printed("plot", "run").splitlines()))
    assert Path("run/report.html") in drawn
    assert all(path.stat().st_size for path in drawn)
