"""The commands that reproduce the manual's results, on tiny made-up data."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from tests.training.helpers import save_toy
from tools.results import dvi_mnist, uci


def invoke(command, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def naval(tmp_path):
    """Runs the command on 40 rows whose first feature is their number."""
    table = np.random.default_rng(0).normal(size=(40, 18))
    table[:, 0] = range(40)
    np.savetxt(tmp_path / "naval.txt", table)
    fixed = tmp_path, "naval", "--out", tmp_path, "--set", "epochs=1"
    return table, lambda *more: invoke(uci.main, *fixed, *more)


@pytest.fixture
def measured(monkeypatch):
    calls, measure = [], uci.measure
    monkeypatch.setattr(uci, "measure", lambda *given: calls.append(given) or measure(*given))
    return calls


def test_uci_reports_the_standard_splits_and_goes_on_where_it_stopped(naval, measured, tmp_path):
    table, run = naval
    run("--splits", 1)
    result = run("--splits", 2)
    random = np.random.RandomState(1)
    assert len(measured) == 2
    for train, test, *_ in measured:
        order = random.permutation(40)
        for (x, y), rows in ((train, order[:36]), (test, order[36:])):
            assert np.array_equal(np.column_stack([x, y]), table[rows, :17])
    a, b = (each["log_likelihood"] for each in json.loads((tmp_path / "naval.json").read_text()))
    assert f"| naval | {(a + b) / 2:.3f} ± {abs(a - b) / 2:.3f} | 4.45" in result.stdout
    assert (result.exit_code, "MISSED" in result.stdout) == (1, True)
    run("--splits", 1, "--set", "seed=7")
    np.savetxt(tmp_path / "naval.txt", 2 * table)
    assert "nan" not in run("--splits", 1).stdout
    assert len(measured) == 4


def test_uci_can_judge_a_recipe_without_the_test_rows(naval, measured):
    assert "on the validation rows" in naval[1]("--splits", 1, "--validate").stdout
    seen = [number for x, _ in measured[0][:2] for number in x[:, 0]]
    assert seen == list(np.random.RandomState(1).permutation(40)[:36])


def test_uci_names_a_missing_file(tmp_path):
    result = invoke(uci.main, tmp_path, "yacht", "--out", tmp_path)
    assert (result.exit_code, "yacht.txt" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("value", "coverage", "met"), [(-0.2, 0.9, True), (-0.3, 0.9, False), (-0.2, 0.96, False)]
)
def test_a_set_needs_its_log_likelihood_and_its_coverage(value, coverage, met):
    assert (
        uci.report("yacht", [{"log_likelihood": value, "rmse": 1, "coverage90": coverage}])[1]
        == met
    )


def test_auroc_counts_pairs():
    assert dvi_mnist.auroc(np.array([1, 2, 3]), np.array([2, 4])) == 4.5 / 6


def test_the_image_command_prints_its_table(tmp_path):
    data = save_toy(tmp_path / "toy.npz")
    fixed = "--data", data, "--other", data, "--out", tmp_path / "run"
    result = invoke(dvi_mnist.main, *fixed, "--set", "epochs=1", "--set", "hidden=4")
    assert "| 0.500 | 0.500 |" in result.stdout
