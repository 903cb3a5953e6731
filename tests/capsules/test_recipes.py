"""The recipes of docs/results.md, and the command that runs them."""

from pkgutil import resolve_name

import pytest
from click.testing import CliRunner

from capsnet.api import _MODELS
from capsnet.training._config._files import read_config
from capsnet.training._config._settings import resolve
from capsnet.training._run import Run
from tests.manual import text_of
from tests.training.helpers import save_toy
from tools.results.capsules import __main__ as results


@pytest.mark.parametrize("name", results.RECIPES)
def test_a_recipe_is_a_config_file_with_a_result_in_the_manual(name):
    given = read_config(results.RECIPES[name])
    settings, _ = resolve(resolve_name(_MODELS[given["model"]].home), given)
    assert settings.data == given["data"]
    assert f"`{name}`" in text_of("results.md")


def test_the_command_reads_the_test_rows_once_and_reports_a_miss(tmp_path, monkeypatch):
    def run(*flags):
        arguments = ["fashion-cnn", "--out", str(tmp_path / "runs"), "--seeds", "2", *flags]
        return CliRunner().invoke(results.main, arguments, catch_exceptions=False)

    def noted(run, split, part):
        splits.append(split)
        return measure(run, split, part)

    splits, measure, recipe = [], Run._measure, tmp_path / "toy.toml"
    data = save_toy(tmp_path / "toy.npz")
    settings = f"model = 'cnn'\ndata = '{data}'\nchannels = [2]\nepochs = 1\nreport = false\n"
    recipe.write_text(settings)
    monkeypatch.setattr(Run, "_measure", noted)
    monkeypatch.setitem(results.RECIPES, "fashion-cnn", recipe)
    monkeypatch.setitem(results.TARGETS, "fashion-cnn", (1.01, 30))

    assert "| unread |" in run("--validate").stdout
    assert "test" not in splits
    result = run()
    assert splits.count("test") == 2
    assert result.exit_code == 1
    assert "| fashion-cnn | 0, 1 | 1, 1 of 1 |" in result.stdout
    assert "MISSED" in result.stdout
    recipe.write_text(settings.replace("[2]", "[3]"))
    assert "another channels" in run().stderr
