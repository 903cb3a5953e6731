from dataclasses import replace

import numpy as np
import pytest

from capsnet.data import _open
from capsnet.data._batches import training_batches
from capsnet.data._cluttered import NAMES
from capsnet.data._open import open_source
from capsnet.data._part import Part
from capsnet.data._reading import Reading
from capsnet.data._source import Source
from capsnet.data._splits import split_validation
from capsnet.errors import InputError


@pytest.fixture
def flat_originals(monkeypatch):
    """Originals that are each one grey: 1 to 20 in training, and 21 to 30 in the test part."""

    def part(greys):
        return Part(
            np.ones((1, 1, 28, 28), np.uint8) * np.uint8(greys)[:, None, None, None], greys % 2
        )

    source = Source("flat", part(np.arange(1, 21)), None, part(np.arange(21, 31)), ("even", "odd"))
    monkeypatch.setattr(_open, "open_named", lambda name: source)


def scenes(name="cluttered-mnist", **reading):
    return _open.open_source(name, reading=Reading(**reading))


def literal(rows, row, frame):
    """One frame, by moving each piece in small steps and turning it round at the walls."""
    sources, cuts, starts, velocities = (field[row] for field in rows._arrangement)
    pieces = [rows._images[sources[0]]]
    pieces += [
        rows._images[i][y : y + 8, x : x + 8] for i, (y, x) in zip(sources[1:], cuts, strict=True)
    ]
    canvas = np.zeros(rows.shape[-2:], int)
    for piece, start, velocity in zip(pieces, starts, velocities.astype(float), strict=True):
        room = np.subtract(canvas.shape, piece.shape) + 1
        place = start * room + velocity * frame
        while ((place < 0) | (place > room)).any():
            place = np.where(place > room, 2 * room - place, abs(place))
        y, x = place.astype(int)
        canvas[y : y + len(piece), x : x + len(piece)] += piece
    return canvas.clip(0, 255)


@pytest.mark.parametrize(("kind", "frames"), [("", ()), ("-video", (8,))])
@pytest.mark.parametrize("size", [None, (28, 100)])
def test_scenes_are_their_pieces_added_up(kind, frames, size):
    source = open_source(f"cluttered-fashion-small{kind}", reading=Reading(image_size=size))
    original, x = open_source("fashion-small"), source.test.x
    assert source.train.x.shape == (2000, *frames, 1, *(size or (60, 60)))
    assert source.class_names == original.class_names
    assert np.array_equal(source.test.y, original.test.y)
    assert np.array_equal(x._images[x._arrangement.sources[:, 0]], original.test.x[:][:, 0])
    rows = np.array([499, 3, 3, 40])
    for row, scene in zip(rows, x[rows], strict=True):
        for number, frame in enumerate(scene.reshape(-1, *x.shape[-2:])):
            assert np.array_equal(frame, literal(x, row, number))


@pytest.mark.usefixtures("flat_originals")
def test_fragments_never_cross_from_held_out_rows_into_training():
    source = scenes(image_size=(300, 300))

    def fragment_greys(part):
        """A grey that covers exactly one fragment's area is that of an unobstructed fragment."""
        counts = [np.bincount(scene.ravel()) for scene in part.x[:]]
        return {grey for count in counts for grey in np.flatnonzero(count == 64).tolist()}

    def subject_greys(part):
        return {int(np.bincount(scene.ravel())[1:].argmax()) + 1 for scene in part.x[:]}

    train, valid = split_validation(source.train, 0.5, seed=0)
    [batch] = training_batches(train, 10, seed=0, epoch=0)
    assert subject_greys(batch) == subject_greys(train) == set(range(1, 21)) - subject_greys(valid)
    assert len(fragment_greys(batch)) > 5
    assert fragment_greys(batch) <= subject_greys(train)
    assert len(fragment_greys(source.test)) > 5
    assert fragment_greys(source.test) <= set(range(21, 31))


@pytest.mark.usefixtures("flat_originals")
def test_the_seed_fixes_the_scenes_and_each_pass_of_training_has_new_ones():
    first, again, other = (scenes(data_seed=seed).train for seed in (5, 5, 6))
    assert np.array_equal(first.x[:], again.x[:])
    assert not np.array_equal(first.x[:], other.x[:])

    def one_pass(epoch, batch_size):
        batches = training_batches(replace(first, y=np.arange(20)), batch_size, seed=0, epoch=epoch)
        return {y: x.tobytes() for b in batches for x, y in zip(b.x[:], b.y, strict=True)}

    assert one_pass(0, 20) == one_pass(0, 3)
    assert not set(one_pass(0, 20).values()) & set(one_pass(1, 20).values())
    assert np.array_equal(first.x[:], again.x[:])


@pytest.mark.parametrize("name", ["cluttered-fashion-small", "cluttered-fashion-small-video"])
def test_in_rgb_the_scenes_are_the_same_and_still_vary(name):
    def one_pass(color):
        train = open_source(name, reading=Reading(color=color)).train
        rows, _ = split_validation(train, 0.99, seed=0)
        return next(iter(training_batches(rows, 5, seed=0, epoch=1))).x[:]

    assert np.array_equal(one_pass("rgb"), one_pass("auto").repeat(3, axis=-3))


def test_subjects_reach_every_place_and_move_in_videos():
    _, _, starts, velocities = scenes("cluttered-fashion-small-video").train.x._arrangement
    assert set((starts[:, 0] * 33).astype(int).ravel()) == set(range(33))
    speeds = np.linalg.norm(velocities, axis=2)
    assert (speeds.min(), speeds.max()) == pytest.approx((2, 5), abs=0.01)


@pytest.mark.usefixtures("flat_originals")
@pytest.mark.parametrize("name", NAMES)
def test_every_name_opens_and_refuses_a_canvas_that_is_too_small(name):
    assert scenes(name).name == name
    with pytest.raises(InputError, match="room for a picture of 28×28"):
        scenes(name, image_size=(60, 27))
