"""The commands on a run that was trained on a table."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import capsnet
from capsnet.cli._predict import _on_screen
from tests.cli.running import capsnet_command
from tests.data.tables import CLEAN, houses, save
from tests.training.helpers import UNDRAWN

QUICK = UNDRAWN | {"epochs": 1, "hidden": 3, "device": "cpu", "verbose": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    data = shutil.copy(CLEAN, folder / "houses.csv")
    return capsnet.train("dvi", data, folder / "run", target="price", **QUICK)


@pytest.fixture
def data(run, tmp_path, monkeypatch):
    """The run's own table, which a test may change."""
    monkeypatch.chdir(tmp_path)
    path = Path(run.settings["data"])
    yield path
    shutil.copy(CLEAN, path)


def evaluated(run, *flags):
    result = capsnet_command("evaluate", run.path, "--json", "--device", "cpu", *flags)
    return json.loads(result.stdout), result.stderr


def test_a_sorted_table_does_not_pass_training_rows_off_as_validation(run, data):
    save(data, houses(), ";")
    assert evaluated(run)[0] == run.result
    save(data, {name: cells[::-1] for name, cells in houses().items()})
    assert "changed since training" in capsnet_command("evaluate", run.path, status=2).stderr
    figures, notes = evaluated(run, "--data", data)
    assert (figures["split"], figures["count"]) == ("all", 60)
    assert "also those that were trained on" in notes


def test_a_moved_table_is_asked_for_and_known_again(run, data):
    shutil.move(data, "moved.csv")
    assert "--data" in capsnet_command("plot", run.path, status=2).stderr
    assert "holds the run's training rows" in evaluated(run, "--data", "moved.csv")[1]
    save(Path("other.csv"), houses() | {"age": [5] * 60})
    assert not evaluated(run, "--data", "other.csv")[1]


def test_intervals_are_not_calibrated_on_training_rows(tmp_path):
    run = capsnet.train("dvi", CLEAN, tmp_path / "run", target="price", valid_fraction=0, **QUICK)
    with pytest.raises(capsnet.InputError, match="too narrow"):
        run.calibrate(CLEAN)


@pytest.mark.usefixtures("data")
def test_the_decimal_mark_can_be_set_for_a_later_file(run):
    row = {"area": ["80,125"], "age": [3], "town": ["Lyon"], "price": [1000]}
    path = save(Path("new.csv"), row, ";")
    assert "decimal=" in capsnet_command("evaluate", run.path, "--data", path, status=2).stderr
    [mean] = run.predict([80.125, 3, "Lyon"])["mean"]
    figures, _ = evaluated(run, "--data", path, "--set", "decimal=,")
    assert figures["rmse"] == pytest.approx(abs(mean - 1000))
    assert capsnet.load(run.path, device="cpu", decimal=",").predict(path)["mean"] == mean


@pytest.mark.usefixtures("data")
def test_a_later_table_can_have_ids_of_its_own(run):
    save(Path("new.csv"), {"Ref": ["a7"], "area": [80], "age": [3], "town": ["Lyon"]})
    table = capsnet_command("predict", run.path, "new.csv", "--set", "id_column=ref").stdout
    assert [row["input"] for row in csv.DictReader(io.StringIO(table))] == ["a7"]


@pytest.mark.parametrize("change", ["target=age", "ignore=town", "task=classification"])
def test_the_columns_roles_are_fixed_by_training(run, change):
    assert "a new run" in capsnet_command("evaluate", run.path, "--set", change, status=2).stderr


def test_answers_never_replace_an_input_or_the_runs_data(run, data):
    shutil.copy(CLEAN, "new.csv")
    for out in (Path("new.csv").resolve(), data):
        capsnet_command("predict", run.path, "new.csv", "--out", out, status=2)
        assert out.read_bytes() == CLEAN.read_bytes()


def test_a_table_on_a_terminal_sends_it_no_commands():
    assert _on_screen("é\x1b[2J,1\nb,2\n".encode()) == "é\\x1b[2J,1\nb,2\n"


def test_the_fit_shows_dates_as_dates_and_a_long_name_within_the_picture(tmp_path, monkeypatch):
    name = "Net sales after all discounts\nand returns\x1b " * 4
    table = {"day": np.arange("2024-01-01", "2024-12-26", 9, "M8[D]"), name: np.arange(40) / 3}
    run = capsnet.train("dvi", table, tmp_path / "run", target=-1, **QUICK)
    figures, savefig = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda f, *a, **k: savefig(f, *a, **k) or figures.append(f)
    )
    run.plot("fit")
    [panel] = figures[0].axes
    assert "Jun" in [label.get_text() for label in panel.get_xticklabels()]
    box = panel.yaxis.label.get_window_extent()
    assert 0 <= box.y0 < box.y1 <= figures[0].bbox.height
    assert "\x1b" not in panel.get_ylabel()
