"""The VAEs as users meet them: through the commands, the API, the manual and its results."""

import csv
import io
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import capsnet
from tests.cli.running import capsnet_command
from tests.manual import blocks, executed, text_of
from tests.training.helpers import UNDRAWN, same_arrays, weights_of
from tools.results import vae as results

SMALL = UNDRAWN | {"hidden": 16, "latents": 2, "epochs": 1, "nll_samples": 20, "device": "cpu"}
SMALL_FLAGS = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bars(count, seed=0):
    """7x9 images of one white row. Their entropy is log 7."""
    x = np.zeros((count, 7, 9), np.uint8)
    x[np.arange(count), np.random.default_rng(seed).integers(7, size=count)] = 255
    return x


def train(model, x, **settings):
    return capsnet.train(model, (x, None), verbose=False, **SMALL | settings)


@pytest.mark.parametrize(
    ("model", "settings"),
    [("vae", {"hidden": (32, 32)}), ("conv-vae", {"importance_samples": 3, "channels": 8})],
)
def test_a_model_nears_the_datas_entropy_and_scores_anomalies_low(model, settings):
    run = train(model, bars(500), epochs=3, passes=15, batch_size=64, lr=0.01, **settings)
    figures = run.evaluate((bars(100, seed=1), None))
    # A model that made no use of its code could do no better than 25.8.
    assert np.log(7) - 0.1 < figures["nll"] < min(5, -figures["elbo"])
    assert figures["active_units"] >= 1
    assert run.epoch == 1 + np.argmax([row["valid_elbo"] for row in run.history])
    usual, odd = bars(20), bars(20) | 255 * np.eye(7, 9, dtype=np.uint8)
    assert run.predict(odd)["elbo"].max() < run.predict(usual)["elbo"].min()
    assert np.abs(run.reconstruct(usual)[:, 0] - usual / 255).mean() < 0.02


def test_uint8_and_unit_floats_give_the_same_run(rng):
    x = rng.integers(0, 256, (30, 7, 7), dtype=np.uint8)
    first, second = train("vae", x), train("vae", x / 255)
    assert same_arrays(weights_of(first), weights_of(second))
    assert first.evaluate() == second.evaluate()
    assert same_arrays(first.predict(x / 255), second.predict(x))


@pytest.mark.parametrize("model", ["vae", "conv-vae"])
def test_floats_up_to_300_are_refused_and_the_remedy_works(rng, model):
    np.save("x.npy", rng.uniform(0, 300, (30, 7, 7)))
    command = ("train", "--model", model, "--data", "x.npy", "--out", "run", *SMALL_FLAGS)
    message = " ".join(capsnet_command(*command, status=2).stderr.split())
    assert "needs pixels from 0 to 1" in message
    assert "--set likelihood=gaussian" in message
    assert not Path("run").exists()
    assert "Gaussian likelihood" in capsnet_command(*command, "--set", "likelihood=gaussian").stderr
    assert Path("run/best.h5").exists()


def test_a_loaded_run_answers_the_same_at_any_batch_size(rng):
    x = rng.integers(0, 256, (30, 7, 7), dtype=np.uint8)
    run = train("conv-vae", x)
    assert np.array_equal(capsnet.load(run.path, device="cpu").embed(x), run.embed(x))
    elbo = capsnet.load(run.path, batch_size=7).predict(x)["elbo"]
    assert elbo == pytest.approx(run.predict(x)["elbo"], rel=1e-5)
    for name, value in {"binarize": "fixed", "activation": "tanh", "min_log_std": 0}.items():
        with pytest.raises(capsnet.InputError, match=name):
            capsnet.load(run.path, **{name: value})


def test_the_manuals_commands():
    Image.fromarray(np.eye(28, dtype=np.uint8) * 255).save("shoe.png")
    commands = [
        shlex.split(line, comments=True)[1:] for line in blocks("vae.md", "sh")[0].split("\n")
    ]
    drawn = [*SMALL_FLAGS, "--set", "report=true"]
    assert "dynamic binarisation" in capsnet_command(*commands[0], *drawn).stderr
    figures, scores, _ = (capsnet_command(*words).stdout for words in commands[1:4])
    figures = json.loads(figures)
    assert figures["elbo"] == pytest.approx(-figures["reconstruction"] - figures["kl"])
    assert 200 < figures["nll"] < -figures["elbo"]
    (row,) = csv.DictReader(io.StringIO(scores))
    assert list(row) == ["input", "elbo", "reconstruction", "kl"]
    assert float(row["elbo"]) < 0
    for picture in Path("runs/vae").glob("*.png"):
        assert f"`{picture.stem}`" in text_of("vae.md") or picture.stem == "curves"
    assert len(list(Path("runs/vae").glob("*.png"))) == 6


def test_the_manuals_examples(monkeypatch):
    def briefly(model, data, **settings):
        shorter = {"epochs": 1, "passes": 60} if model == "vae" else {"report": False}
        return whole(model, data, tensorboard=False, **shorter | settings)

    whole = capsnet.train
    monkeypatch.setattr(capsnet, "train", briefly)
    images, table, layers = map(executed, blocks("vae.md", "python"))
    shapes = [images[name].shape for name in ("codes", "redrawn", "new", "way")]
    assert shapes == [(40, 8), (40, 3, 15, 22), (5, 3, 15, 22), (2, 7, 3, 15, 22)]
    assert table["odd"] < table["usual"] - 50
    assert [path.stem for path in table["run"].pictures] == ["curves"]
    assert layers["loss"].shape == (6,)
    assert layers["net"].nll.log_std.data().asnumpy().all()


@pytest.mark.parametrize(("flags", "rows"), [([], "9 test"), (["--validate"], "5 validation")])
def test_the_results_command_measures_the_rows_it_names_and_reports_a_miss(rng, flags, rows):
    noise = rng.integers(0, 256, (59, 14, 14), dtype=np.uint8)
    np.savez("noise.npz", x_train=noise[:50], x_test=noise[50:])
    arguments = ["mnist", "--set", "data=noise.npz", *SMALL_FLAGS, *flags]
    result = CliRunner().invoke(results.main, arguments, catch_exceptions=False)
    assert result.exit_code == 1
    assert f"| mnist | {rows} |" in result.stdout
    assert "MISSED" in result.stdout
