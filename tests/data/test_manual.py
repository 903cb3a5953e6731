"""Every command and example of the pages on data."""

from pathlib import Path

import pytest

from tests.data import sources
from tests.data.following import follow, stand_in_for_named_sets
from tests.data.stores import opened


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_your_own_data(monkeypatch):
    stand_in_for_named_sets(monkeypatch)
    sources.photos("photos", 6)
    sources.scans()
    printed, _ = follow("data.md")
    assert "3x48x48" in printed[0]
    assert "It is not affNIST" in printed[-1]


def test_folders():
    sources.photos("photos", 6)
    sources.photos("new-photos", 1)
    printed, names = follow("folders.md")
    assert "new-photos/cat/70 0.jpg," in printed[1]
    assert names["images"].shape == (12, 3, 48, 48)
    assert (names["image"].shape, names["label"]) == ((30, 50, 3), 0)


def test_arrays():
    sources.photos("photos", 3)
    sources.scans()
    printed, _ = follow("arrays.md")
    assert all("3x10x13" in output for output in printed[:3])
    records, small = opened("scans.tfrecord"), opened("small.h5")
    assert (len(records.class_names), len(set(records.train.groups))) == (3, 10)
    assert (small.test.x.shape, small.class_names) == ((2, 3, 32, 32), ("cat", "dog"))


def test_tfrecord():
    sources.photos("photos", 3)
    sources.shards()
    printed, _ = follow("tfrecord.md")
    assert all("3x64x48" in output for output in printed[:2])
    assert len(opened(Path("photos.tfrecord")).train) == 6


def test_tables():
    sources.houses()
    printed, names = follow("tables.md")
    first_row = printed[1].splitlines()[1].split(",")
    assert first_row[0] == "new-houses.csv:2"
    assert names["answers"]["mean"].item() == pytest.approx(float(first_row[1]))
