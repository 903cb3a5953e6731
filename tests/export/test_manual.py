"""Every command and example of the pages on embeddings and figures."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import capsnet
from capsnet.export._scatter import _projection
from tests.data import sources
from tests.data.following import follow, stand_in_for_named_sets
from tests.small_models import SMALL
from tests.training.helpers import toy_images


@pytest.fixture(autouse=True)
def _beside_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (x, y), (x_test, y_test) = toy_images(12), toy_images(6, seed=1)
    np.savez("toy.npz", x=x, y=y, x_test=x_test, y_test=y_test)
    train("capsnet")


def train(model):
    settings = SMALL[model] | {"epochs": 1, "image_size": 8, "verbose": False}
    capsnet.train(model, "toy.npz", **settings)


def test_embeddings():
    train("vae")
    sources.photos("photos", 3)
    _, names = follow("embeddings.md")
    assert Path("runs/capsnet-1/embeddings/index.html").exists()
    assert len(np.load("photo-map/embeddings.npz")["vectors"]) == 6
    assert names["done"].knn_accuracy > 0.9


def test_figures(monkeypatch):
    stand_in_for_named_sets(monkeypatch)
    # t-SNE has a test of its own, and is slow to import.
    first_two = SimpleNamespace(fit_transform=lambda vectors: vectors[:, :2])
    monkeypatch.delitem(_projection._LIBRARIES, "tsne")
    monkeypatch.setattr(_projection, "_tsne", lambda vectors: first_two)
    x, y = toy_images(6, seed=2)
    np.savez("new.npz", x=x, y=y)
    _, names = follow("figures.md")
    assert {path.name for path in Path("pictures").iterdir()} == {"confusion.png", "mistakes.png"}
    assert Path("runs/capsnet-1/report.html").exists()
    assert "new.npz" in Path("on-new-data/report.html").read_text("utf-8")
    assert names["grid"].shape == (3, 46, 130)
    assert "t-SNE" in Path("runs/readme/embeddings/index.html").read_text("utf-8")
