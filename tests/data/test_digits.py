import numpy as np
import pytest
from scipy.ndimage import affine_transform

from capsnet.data import _open
from capsnet.data._batches import training_batches
from capsnet.data._open import open_source
from capsnet.data._part import Part
from capsnet.data._reading import Reading
from capsnet.data._source import Source
from capsnet.errors import InputError


@pytest.fixture(autouse=True)
def mnist(monkeypatch):
    """Digit n of 120 is a ragged blob of the grey n + 60 and the class n % 4."""
    rng = np.random.default_rng(0)
    x = np.zeros((120, 1, 28, 28), np.uint8)
    x[..., 4:24, 6:22] = (rng.random((120, 1, 20, 16)) < 0.7) * np.arange(60, 180).reshape(
        -1, 1, 1, 1
    )
    digits = Part(x, np.arange(120) % 4)
    train, test = digits.take(slice(80)), digits.take(slice(80, None))
    source = Source("mnist", train, None, test, tuple("0123"))
    monkeypatch.setattr(_open, "open_named", lambda name: source)
    return source


def digits_in(placed):
    return placed._digits.x.max(axis=(1, 2, 3)).astype(int)[placed._sources] - 60


def literal(placed):
    canvas = np.zeros(placed.shape, int)
    for image, sources, corners in zip(canvas, placed._sources, placed._corners, strict=True):
        for source, (top, left) in zip(sources, corners, strict=True):
            image[:, top : top + 28, left : left + 28] += placed._digits.x[source]
    return canvas.clip(0, 255)


def test_two_digits_of_different_classes_add_up_and_saturate():
    source = open_source("multi-mnist")
    parts = source.train, source.valid, source.test
    assert [part.x.shape for part in parts] == [(n, 1, 36, 36) for n in (4 * 72, 8, 40)]
    for part in parts:
        np.testing.assert_array_equal(part.x[:], literal(part.x))
        assert (part.y.sum(axis=1) == 2).all()
        assert np.take_along_axis(part.y, digits_in(part.x) % 4, axis=1).all()
    assert source.train.x[:].max() == 255
    assert set(source.train.x._corners.ravel()) == set(range(9))


def test_no_digit_shows_in_two_parts():
    source = open_source("multi-mnist")
    train, valid, test = (
        set(digits_in(p.x).flat) for p in (source.train, source.valid, source.test)
    )
    assert test == set(range(80, 120))
    assert valid == set(range(80)) - train


def test_an_epoch_makes_new_pairs_with_the_same_labels_from_its_own_rows():
    part = open_source("multi-mnist").train.take(slice(30))
    before, after = map(digits_in, (part.x, part.x.vary(np.random.default_rng(0))))
    np.testing.assert_array_equal(after % 4, before % 4)
    assert sorted(after.flat) == sorted(before.flat)
    assert (after != before).any(axis=1).mean() > 0.5


@pytest.mark.parametrize("name", ["multi-mnist", "affine-mnist"])
def test_the_seeds_and_the_epoch_fix_the_images(name):
    def images(data_seed, epoch, batch_size):
        source = open_source(name, reading=Reading(data_seed=data_seed))
        batches = training_batches(source.train, batch_size, seed=0, epoch=epoch)
        return {row.tobytes() for batch in batches for row in batch.x}, source.test.x[:].tobytes()

    first, later, other = images(0, 0, 7), images(0, 1, 7), images(1, 0, 7)
    assert first == images(0, 0, 50)
    assert first[0] != later[0]
    assert first[1] != other[1]
    with pytest.raises(InputError, match="data_seed"):
        images(-1, 0, 7)


def test_training_digits_are_only_shifted(mnist):
    source = open_source("affine-mnist")
    assert source.train.x.shape == (80, 1, 40, 40)
    np.testing.assert_array_equal(source.train.x[:], literal(source.train.x))
    np.testing.assert_array_equal(digits_in(source.train.x)[:, 0] % 4, source.train.y)
    assert set(source.train.x._corners.ravel()) == set(range(13))
    assert "is not affNIST" in source.notes[0]


@pytest.mark.parametrize("share", [0, 1])
def test_a_test_digit_is_scipys_and_stays_inside_at_the_ends_of_its_room(mnist, share):
    viewed = open_source("affine-mnist").test.x
    viewed._shares[:] = share
    for found, digit, forth in zip(viewed[:][:, 0], mnist.test.x[:, 0], viewed._maps, strict=True):
        ink, blur = (np.argwhere(digit) - 13.5) @ forth.T, np.abs(forth).sum(axis=1)
        move = 20 - ink.max(axis=0) - blur if share else -20 - ink.min(axis=0) + blur
        back = np.linalg.inv(forth)
        offset = 13.5 - back @ (24.5 + move)
        wider = affine_transform(digit / 1, back, offset, (50, 50), order=1, mode="grid-constant")
        np.testing.assert_allclose(np.pad(found, 5), wider, atol=0.51, equal_nan=False)


def test_the_maps_span_the_stated_ranges():
    maps = np.concatenate(
        [open_source("affine-mnist", reading=Reading(data_seed=n)).test.x._maps for n in range(20)]
    )
    down, across = (maps[:, 0] + 1j * maps[:, 1]).T
    turn = across / 1j / np.abs(across)
    upright = down / turn
    found = np.degrees(np.angle(turn)), upright.imag / upright.real, upright.real, np.abs(across)
    for values, ends in zip(found, [(-20, 20), (-0.2, 0.2), (0.8, 1.2), (0.8, 1.2)], strict=True):
        np.testing.assert_allclose([values.min(), values.max()], ends, atol=np.ptp(ends) / 100)
