"""The attention model as users meet it: the commands, the API, the manual and its results."""

import csv
import io

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import capsnet
from capsnet.data._open import open_source
from tests.cli.running import capsnet_command
from tests.small_models import SMALL, small_videos
from tools.results import attention as results

TINY = SMALL["attention"] | {"device": "cpu", "epochs": 1}


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flags(**settings):
    listed = {k: list(v) if isinstance(v, tuple) else v for k, v in (TINY | settings).items()}
    return [word for key, value in listed.items() for word in ("--set", f"{key}={value}")]


def test_it_learns_where_to_look_from_labels_alone():
    sizes = {"glimpse_size": 8, "channels": (), "hidden": 64, "state_size": 48, "batch_size": 32}
    run = capsnet.train("attention", passes=8, boxes=True, verbose=False, **TINY | sizes)
    assert run.result["accuracy"] > 0.35
    scenes = open_source("cluttered-fashion-small").test.x
    answers, places = run.predict(scenes[:]), scenes._arrangement.starts[:, 0]
    for place, edges in zip(places.T, [("top", "bottom"), ("left", "right")], strict=True):
        looked = sum(answers[f"glimpse3_{edge}"] for edge in edges)
        assert np.corrcoef(looked, place)[0, 1] > 0.4


def test_the_commands_train_without_data_and_give_boxes_and_pictures():
    capsnet_command("train", "--model", "attention", "--out", "run", *flags(batch_size=600))
    assert capsnet.load("run", verbose=False).settings["data"] == "cluttered-fashion-small"
    Image.fromarray(np.eye(60, dtype=np.uint8) * 255).save("scene.png")
    plain, boxed = (
        next(
            csv.DictReader(
                io.StringIO(capsnet_command("predict", "run", "scene.png", *more).stdout)
            )
        )
        for more in ([], ["--set", "boxes=true"])
    )
    added = {name: float(boxed.pop(name)) for name in list(boxed) if name not in plain}
    assert boxed == plain
    assert list(added)[-2:] == ["glimpse3_bottom", "glimpse3_right"]
    assert list(added.values())[:4] == [0, 0, 60, 60]
    capsnet_command("plot", "run", "glimpses", "--out", "pictures")
    with (
        Image.open("pictures/glimpses.gif") as animation,
        Image.open("pictures/glimpses.png") as strip,
    ):
        assert animation.n_frames == 3
        assert strip.width > 3 * 180


def test_a_run_on_videos_repeats_and_serves():
    x, y = small_videos(20)
    first, second = (capsnet.train("attention", (x, y), verbose=False, **TINY) for _ in range(2))
    vectors = capsnet.load(first.path, device="cpu", verbose=False).embed(x)
    assert vectors.shape == (20, 4)
    assert np.array_equal(vectors, second.embed(x))


@pytest.mark.parametrize(
    ("errors", "count"),
    [
        ({"still": 1 - 0.97, "video": 0.5}, 0),
        ({"still": 0.031}, 1),
        ({"video": 0.04, "video-fixed": 0.09}, 0),
        ({"video": 0.05, "video-fixed": 0.09}, 1),
        ({"video": np.nan}, 1),
    ],
)
def test_the_results_command_knows_its_targets(errors, count):
    assert len(results.misses(errors)) == count


@pytest.mark.parametrize(("more", "rows"), [([], "500 test"), (["--validate"], "200 validation")])
def test_the_results_command_fails_on_a_miss(more, rows):
    changes = flags(data="cluttered-fashion-small", batch_size=600)
    result = CliRunner().invoke(results.main, ["still", *changes, *more], catch_exceptions=False)
    assert result.exit_code == 1
    assert f"| {rows} |" in result.stdout
    assert "MISSED: still" in result.stdout
