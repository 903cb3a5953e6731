"""The examples of docs/architecture.md work, and its layers are those that the linter holds."""

import inspect
import re
import tomllib
from importlib.resources import files

import numpy as np
import pytest

import capsnet
from capsnet import nd
from capsnet.kernels import _backend, _launcher
from tests.manual import DOCS, blocks, executed, text_of
from tests.training.helpers import UNDRAWN, toy_images

PAGE = "architecture.md"
OP, FACE, TEST, ROW, MODEL = blocks(PAGE, "python")


def test_the_layers_are_the_linters():
    project = tomllib.loads((DOCS.parent / "pyproject.toml").read_text("utf-8"))
    _, *layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(r"^\| (`.*?`) \|", text_of(PAGE).partition("## Four rules")[0], re.MULTILINE)
    assert [row.replace("`", "").replace(",", " |") for row in rows] == layers


def test_every_path_that_it_names_exists():
    paths = re.findall(r"`((?:capsnet|kernels|tests|tools)/[\w/.]*)`", text_of(PAGE))
    assert len(paths) > 10
    assert [path for path in paths if not (DOCS.parent / path).exists()] == []


def test_the_op_is_the_real_one():
    x = nd.array([-3, 0, 1])
    assert executed(OP)["softsign"](x).asnumpy().tolist() == [-0.75, 0, 0.5]
    assert OP.splitlines()[-1] in inspect.getsource(nd.softsign)


def test_the_kernels_array_body_passes_its_test(monkeypatch):
    monkeypatch.setattr(_backend, "native", lambda: None)
    executed(FACE + TEST)["test_softsign"]("array", np.random.default_rng(0))


def test_the_kernels_cuda_body_matches_its_array_body(cupy, monkeypatch, tmp_path):
    (tmp_path / "common").symlink_to(files("capsnet.kernels.sources") / "common")
    (tmp_path / "softsign").mkdir()
    for source in blocks(PAGE, "cpp"):
        (tmp_path / source.splitlines()[0].removeprefix("// kernels/")).write_text(source)
    monkeypatch.setattr(_launcher, "files", lambda package: tmp_path)
    monkeypatch.setattr(_backend, "native", lambda: None)
    softsign, (x, g) = executed(FACE)["softsign"], np.random.default_rng(0).normal(size=(2, 9, 31))
    with _backend.watch_bodies() as calls:
        y, pullback = softsign.vjp(cupy.asarray(x))
    assert calls == [("softsign", "cuda")]
    assert y.get() == pytest.approx(softsign(x))
    assert pullback(cupy.asarray(g))[0].get() == pytest.approx(softsign.vjp(x)[1](g)[0])


def test_the_benchmark_row():
    assert executed(ROW)["ROWS"]["softsign"].work.key == "softsign(256, 4096)"


def test_the_model_learns(tmp_path):
    settings = UNDRAWN | {"epochs": 1, "passes": 10, "batch_size": 16, "lr": 0.02}
    model = executed(MODEL)["Softmax"]
    run = capsnet.train(model, toy_images(60), tmp_path / "run", verbose=False, **settings)
    assert run.evaluate(toy_images(30, seed=1))["accuracy"] > 0.9
