import io
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import capsnet
from capsnet import InputError
from capsnet.capsules import CapsNet
from capsnet.data._part import Part
from capsnet.training._feeding._contract import TASK_FIGURES
from capsnet.training._outputs import _plots
from capsnet.training._outputs._mistakes import find_mistakes
from capsnet.vae import VAE
from tests.manual import blocks, executed, text_of
from tests.training.helpers import save_toy, toy_images, tree
from tests.training.watched import Watched, mislabelled, train

OF_TASK = ["confusion.png", "mistakes.png"]
OF_MODEL = ["examples.png", "examples.gif"]


@pytest.fixture(autouse=True)
def _blank_charts(monkeypatch):
    """These tests ask which files are made. Rendering would take nearly all of their time."""
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **o: Image.new("L", (1, 1)).save(path))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    return train(save_toy(folder / "toy.npz"), folder / "run").path


@pytest.fixture
def run(path):
    return capsnet.load(path, Watched, device="cpu", verbose=False)


def names(paths):
    return [path.name for path in paths]


def test_training_ends_with_one_pass_over_the_held_out_rows(tmp_path):
    def forget(run, figures):
        run.model.seen["predict"] = 0

    test_data = toy_images(41, seed=1)
    run = train(toy_images(30), tmp_path, test_data=test_data, report=True, callbacks=[forget])
    assert run.model.seen["predict"] == 41
    assert names(run.pictures) == ["curves.png", *OF_TASK, *OF_MODEL]
    assert run.report == tmp_path / "report.html"
    assert all(path.is_file() for path in (*run.pictures, run.report))


def test_with_the_report_off_nothing_is_drawn(path):
    assert set(names(path.iterdir())) == {
        "config.json",
        "metrics.jsonl",
        "best.h5",
        "last.h5",
        "train.log",
    }


@pytest.mark.parametrize(
    ("kinds", "files", "predicted", "pictured"),
    [
        (["curves"], ["curves.png"], 0, 0),
        (["examples"], OF_MODEL, 0, 7),
        (["examples.gif"], ["examples.gif"], 0, 7),
        (["confusion", "mistakes", "confusion"], OF_TASK, 7, 0),
        (["report"], ["report.html"], 7, 7),
        ([], ["curves.png", *OF_TASK, *OF_MODEL, "report.html"], 7, 7),
    ],
)
def test_a_kind_computes_only_what_it_needs(run, tmp_path, kinds, files, predicted, pictured):
    assert run.plot(*kinds, out=tmp_path) == [tmp_path / name for name in files]
    assert set(names(tmp_path.iterdir())) == set(files)
    assert run.model.seen == {"predict": predicted, "figures": pictured}


@pytest.mark.parametrize(
    ("kind", "hint"),
    [("confusions", "Did you mean 'confusion'"), ("fit", "Choose from: confusion")],
)
def test_an_unknown_kind_is_refused_before_anything_is_written(run, tmp_path, kind, hint):
    with pytest.raises(InputError, match=f"no figure '{kind}'. {hint}"):
        run.plot("curves", kind, out=tmp_path / "new")
    assert tree(tmp_path) == {}


def test_a_tilde_is_the_home_folder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert run.plot("curves", out="~/new") == [tmp_path / "home/new/curves.png"]


@pytest.mark.parametrize("labels", [None, ["dog"] * 5, ["dog", "yak", "cat", "cat", "cat"]])
def test_a_classifiers_own_figures_need_no_labels(run, tmp_path, monkeypatch, labels):
    x, given = toy_images(5, seed=2)[0], []
    np.savez(tmp_path / "new.npz", x=x, **{"y": labels} if labels else {})
    monkeypatch.setattr(run.model, "figures", lambda x, y: given.append(y) or {"examples": x})
    assert names(run.plot("examples", out=tmp_path, data=tmp_path / "new.npz")) == OF_MODEL[:1]
    wanted = [1] * 5 if labels == ["dog"] * 5 else sorted(run.predict(x)["prediction"])
    assert sorted(given[0].asnumpy()) == wanted


def test_a_later_report_lists_the_settings_that_the_run_ended_with(tmp_path):
    data = save_toy(tmp_path / "toy.npz")
    # No epoch can beat the first, so the best weights are from before the run was extended.
    path = train(data, tmp_path / "run", optimizer="sgd", lr=1e-30).path
    capsnet.train(Watched, resume=path, epochs=3, verbose=False)
    loaded = capsnet.load(path, Watched, batch_size=5)
    assert (loaded.epoch, loaded.settings["epochs"]) == (1, 3)
    page = loaded.plot("report")[0].read_text(encoding="utf-8")
    for name, value in [("training", "3 epochs in"), ("epochs", "3<"), ("batch_size", "8<")]:
        assert f"<dt>{name}</dt><dd>{value}" in page


def test_a_figure_that_fails_costs_neither_the_run_nor_the_others(tmp_path, monkeypatch, capsys):
    class Fragile(Watched):
        def figures(self, x, y):
            return super().figures(x, y) if not self.seen["figures"] else 1 / 0

    monkeypatch.setattr(_plots, "save_confusion", lambda path, **rows: Path("/").read_text())
    run = train(toy_images(30), tmp_path, Fragile, report=True)
    assert names(run.pictures) == ["curves.png", "mistakes.png"]
    assert run.report.is_file()
    assert run.result["count"] == 3
    said = capsys.readouterr().err
    assert "cannot draw the model's figures (ZeroDivisionError" in said
    assert "cannot draw confusion.png" in said
    with pytest.raises(ZeroDivisionError):
        run.plot("examples")


def test_without_held_out_rows_the_models_figures_show_training_rows(tmp_path):
    data = save_toy(tmp_path / "toy.npz", x_test=None, y_test=None)
    run = train(data, tmp_path / "run", valid_fraction=0, report=True)
    assert (run.result, names(run.pictures)) == ({}, ["curves.png", *OF_MODEL])
    assert "No rows were held out" in run.report.read_text(encoding="utf-8")
    loaded = capsnet.load(run.path, Watched)
    assert loaded.plot() == [*run.pictures, run.report]
    with pytest.raises(InputError, match=r"held out no rows.*--data"):
        loaded.plot("confusion")
    assert names(loaded.plot("confusion", data=data)) == ["confusion.png"]


def test_a_users_own_report_is_not_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"already holds report\.html"):
        train(toy_images(30), tmp_path, report=True)
    assert tree(tmp_path) == {tmp_path / "report.html": b"mine"}


def test_a_model_cannot_take_the_name_of_a_tasks_figure(tmp_path):
    class Clashing(Watched):
        def figures(self, x, y):
            return {"Mistakes": x}

    with pytest.raises(InputError, match="plain file names other than"):
        train(toy_images(30), tmp_path, Clashing)


def test_mistakes_show_plain_pixels_under_normalisation(tmp_path):
    run = train(toy_images(30), tmp_path, normalize=True)
    x, y = mislabelled(toy_images(9, seed=1), [4])
    part = Part(x.transpose(0, 3, 1, 2), y, ids=np.array(list("abcdefghi")))
    [found] = find_mistakes(run._runner, part, run._runner.answers(part)["scores"])
    assert (found.name, found.true, found.predicted) == ("e", "2", "1")
    assert found.picture.getpixel((0, 0)) == tuple(x[4, 0, 0])


def test_a_tables_mistakes_show_its_cells_as_they_were_typed(tmp_path):
    rows = [
        [
            f"{1000 * n}.5",
            "" if n % 3 == 0 else f"{n % 4}",
            "rgb"[n % 3],
            f"2021-{1 + n % 12:02}-09",
        ]
        for n in range(30)
    ]
    lines = [
        "size,gaps,colour,day,kind",
        *(",".join([*r, "xy"[n % 2]]) for n, r in enumerate(rows)),
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    run = train(tmp_path / "t.csv", tmp_path / "run", target="kind", valid_fraction=0)
    part = run._shown[1].take(slice(12))
    found = find_mistakes(run._runner, part, np.eye(2)[1 - part.y])
    assert list(found[0].cells) == ["size", "gaps", "colour", "day"]
    assert [list(each.cells.values()) for each in found] == rows[:12]


def test_the_manual_names_every_kind_and_its_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in (*TASK_FIGURES, *CapsNet.captions, *VAE.captions):
        assert f"`{kind}`" in text_of("figures.md")
    assert executed(blocks("figures.md", "python")[0])["grid"].shape == (3, 46, 130)
    assert Image.open(io.BytesIO(Path("grid.png").read_bytes())).size == (260, 92)
