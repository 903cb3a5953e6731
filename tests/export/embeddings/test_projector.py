"""The projector's rules, and the real TensorBoard server reading an export."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image

from capsnet.export import _scatter, embeddings
from capsnet.export._embeddings import projector, rows
from capsnet.export._embeddings.text import decimal_lines
from tests.export.embeddings.helpers import (
    AWKWARD,
    cells_of,
    metadata,
    metadata_in,
    random_images,
    random_vectors,
    stored,
)

# As the projector shows them, but for an invisible first character.
SHOWN = [*AWKWARD[:3], r"tab\there", r"two\nlines\r", *AWKWARD[5:-1], r"a\u2028b"]


@contextmanager
def tensorboard(folder, scratch):
    """The address of a server for `folder`."""
    flags = [f"--logdir={folder}", "--host=127.0.0.1", "--port=0", "--load_fast=false"]
    command = [sys.executable, "-m", "tensorboard.main", *flags]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield address[0]
        finally:
            server.kill()


def cell_size(folder):
    """Height and width, which the config gives the other way round."""
    config = (folder / "projector_config.pbtxt").read_text()
    return json.loads(re.search(r"single_image_dim: (\[.*\])", config)[1])[::-1]


def test_tensorboard_serves_a_folder_that_was_moved(tmp_path):
    pytest.importorskip("tensorboard")
    count = len(AWKWARD)
    vectors, images = random_vectors(count), random_images(count, 5, 8, 3)
    embeddings(vectors, tmp_path / "here", AWKWARD, images)
    with tensorboard((tmp_path / "here").rename(tmp_path / "there"), tmp_path) as address:

        def get(route):
            url = f"{address}/data/plugin/projector/{route}?run=.&name=embeddings"
            with urlopen(url, timeout=60) as response:
                return response.read()

        assert json.loads(get("runs")) == ["."]
        (info,) = json.loads(get("info"))["embeddings"]
        served = np.frombuffer(get("tensor"), np.float32).reshape(info["tensorShape"])
        table = metadata_in(get("metadata").decode())
        width, height = info["sprite"]["singleImageDim"]
        cells = cells_of(io.BytesIO(get("sprite_image")), height, width)
    assert np.array_equal(served, vectors)
    assert [row["label"].removeprefix("\u2060") for row in table] == SHOWN
    assert np.array_equal(cells[:count], images)


@pytest.mark.parametrize("labels", [None, AWKWARD], ids=["one column", "two columns"])
def test_metadata_has_a_header_only_over_several_columns(tmp_path, labels):
    embeddings(random_vectors(len(AWKWARD)), tmp_path, labels, ids=AWKWARD)
    text = (tmp_path / "metadata.tsv").read_text("utf-8")
    assert text.startswith("label\tid\n" if labels else "</script>\n")
    assert len(text.splitlines()) == len(AWKWARD) + bool(labels)
    cells = [row["label"] for row in metadata_in(text)]
    assert [cell.removeprefix("\u2060") for cell in cells] == SHOWN
    # A reader that honours quotes sees the same cells.
    assert [row[0] for row in csv.reader(io.StringIO(text), delimiter="\t")][-len(cells) :] == cells


def test_only_text_that_would_be_misread_is_marked(tmp_path):
    plain = ["7", "-3", "0", "0.5", "7up", "cat", "a=b", "e5"]
    misread = ["007", "1.10", "1e3", "0x1F", " 7", "Infinity", "9" * 20, "=A1", " @x", "+1", "-a"]
    embeddings(random_vectors(len(plain + misread)), tmp_path, ids=plain + misread)
    assert [row["label"] for row in metadata(tmp_path)] == plain + ["\u2060" + t for t in misread]


def test_every_float32_comes_back_exactly():
    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    tens, limits = np.float32([float(f"1e{e}") for e in range(-45, 39)]), np.finfo(np.float32)
    edges = [tens, np.nextafter(tens, 0), np.nextafter(tens, np.inf), [-0.0, limits.max]]
    values = np.concatenate([bits[np.isfinite(bits)], *edges], dtype=np.float32)
    table = np.column_stack([values, -values])
    lines = decimal_lines(table, ",").decode().splitlines()
    assert np.float32([json.loads(f"[{line}]") for line in lines]).tobytes() == table.tobytes()


def test_short_vectors_get_the_three_columns_that_the_projector_draws(tmp_path):
    embeddings([[1], [2], [3]], tmp_path)
    assert np.loadtxt(tmp_path / "vectors.tsv").tolist() == [[1, 0, 0], [2, 0, 0], [3, 0, 0]]
    assert stored(tmp_path)["vectors"].shape == (3, 1)


@pytest.mark.parametrize("count", [1, 2, 4, 5])
def test_the_grid_is_square(tmp_path, count):
    images = random_images(count, 6, 9)
    embeddings(random_vectors(count), tmp_path, images=images)
    cells = cells_of(tmp_path / "sprite.png", *cell_size(tmp_path))
    assert len(cells) == np.ceil(np.sqrt(count)) ** 2
    assert np.array_equal(cells[:count, ..., 0], images)


def test_large_images_shrink_by_their_mean(tmp_path):
    images = random_images(3, 3, 96, 192)
    embeddings(random_vectors(3), tmp_path, images=images)
    means = images.reshape(3, 3, 32, 3, 64, 3).mean(axis=(3, 5)).transpose(0, 2, 3, 1)
    assert np.abs(cells_of(tmp_path / "sprite.png", 32, 64)[:3] - means).max() < 0.501


def test_thumbnails_shrink_until_the_sprite_fits(tmp_path):
    count = 257**2  # At 32 pixels, one cell too many across.
    greys = (np.arange(count) % 251).astype(np.uint8)
    images = np.broadcast_to(greys[:, None, None, None], (count, 1, 1, 32))
    embeddings(random_vectors(count, 2), tmp_path, images=images)
    with Image.open(tmp_path / "sprite.png") as sprite:
        assert 8192 - 257 < sprite.width <= 8192
    cells = cells_of(tmp_path / "sprite.png", *cell_size(tmp_path))
    assert (cells == greys[:, None, None, None]).all()


def test_past_the_limits_every_class_is_sampled_and_rows_stay_together(tmp_path, monkeypatch):
    monkeypatch.setattr(projector, "MOST_ROWS", 22)
    monkeypatch.setattr(_scatter, "MOST_POINTS", 9)
    monkeypatch.setattr(rows, "_MOST_ROWS_AT_ONCE", 7)
    labels = np.repeat([0, 1, 2], [70, 28, 2])
    vectors, images = random_vectors(100), random_images(100, 4, 4, 3)
    done = embeddings(vectors, tmp_path, labels, images)
    table = metadata(tmp_path)
    chosen = [int(row["id"]) for row in table]
    assert Counter(labels[chosen]) == {0: 10, 1: 10, 2: 2}
    assert [int(row["label"]) for row in table] == labels[chosen].tolist()
    assert np.array_equal(np.loadtxt(tmp_path / "vectors.tsv", np.float32), vectors[chosen])
    assert np.array_equal(cells_of(tmp_path / "sprite.png", 4, 4)[:22], images[chosen])
    assert len(stored(tmp_path)["vectors"]) == 100
    assert "The projector shows 22 of the 100 rows, sampled evenly across the classes" in str(done)
    assert "a sample, 22 of 100" in (tmp_path / "projector_config.pbtxt").read_text()
    assert "The page shows 9 of the 100 rows" in (tmp_path / "index.html").read_text("utf-8")
