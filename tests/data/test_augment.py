import numpy as np
import pytest
from scipy.ndimage import affine_transform, map_coordinates

from capsnet.data._augment import _boxes, _cropped
from capsnet.data._batches import training_batches
from capsnet.data._part import Part
from capsnet.data._warp import warped
from capsnet.errors import InputError
from tests.formats.samples import pixels

EVERYTHING = {"seed": 0, "epoch": 0, "shift": 2, "flip": True, "resized_crop": 0.3}
EVERYTHING |= {"rotate": 30, "zoom": 0.2}


def joined(part, batch_size, **options):
    batches = list(training_batches(part, batch_size, **options))
    return np.concatenate([b.x for b in batches]), np.concatenate([b.y for b in batches])


@pytest.mark.parametrize("size", [(7, 10), (1, 5), (9, 1)])
def test_a_resized_crop_is_bilinear_sampling_of_its_box(size):
    x = pixels(6, 2, *size)
    corners, sides = _boxes(np.random.default_rng(0).random((6, 4)), 0.1)
    for image, found, corner, side in zip(
        x, _cropped(x, corners, sides), corners, sides, strict=True
    ):
        lines = [
            n * start + (np.arange(n) + 0.5) * share - 0.5
            for n, start, share in zip(size, corner, side, strict=True)
        ]
        grid = np.meshgrid(*lines, indexing="ij")
        expected = [map_coordinates(p.astype(float), grid, order=1, mode="nearest") for p in image]
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("size", "to"), [((7, 10), None), ((1, 5), (4, 3)), ((9, 1), (2, 11)), ((28, 28), (70, 81))]
)
def test_an_affine_map_is_scipys(size, to):
    rng = np.random.default_rng(0)
    x, moves = pixels(6, 2, *size), rng.uniform(-2, 2, (6, 2))
    maps = np.eye(2) + rng.uniform(-0.45, 0.45, (6, 2, 2))
    maps[0], maps[1] = maps[0] / 1000, -maps[1] * 1000
    for image, found, forth, move in zip(
        x, warped(x, maps, moves, to, 9), maps, moves, strict=True
    ):
        back = np.linalg.inv(forth)
        offset = np.subtract(size, 1) / 2 - back @ (np.subtract(to or size, 1) / 2 + move)
        options = {"output_shape": to, "order": 1, "mode": "grid-constant", "cval": 9}
        expected = [affine_transform(p.astype(float), back, offset, **options) for p in image]
        np.testing.assert_allclose(found, expected, atol=0.01, equal_nan=False)


@pytest.mark.parametrize(("rotate", "zoom"), [(25, 0), (0, 0.3), (170, 0.1)])
def test_turns_and_zooms_span_their_ranges_about_the_centre(rotate, zoom):
    x = np.zeros((400, 1, 35, 41), np.uint8)
    x[:, :, 16:19, 29:32] = 255
    found = joined(Part(x, np.arange(400)), 64, seed=0, epoch=0, rotate=rotate, zoom=zoom)[0][:, 0]
    plane = np.arange(-20, 21) + 1j * np.arange(-17, 18)[:, None]
    centres = (found * plane).sum(axis=(1, 2)) / found.sum(axis=(1, 2)) / 10
    for values, most in ((np.angle(centres), np.radians(rotate)), (np.abs(centres) - 1, zoom)):
        spread = np.quantile(values, [0, 0.25, 0.75, 1])
        np.testing.assert_allclose(
            spread, np.array([-1, -0.5, 0.5, 1]) * most, atol=0.01 + most / 8
        )


def test_what_a_turn_uncovers_is_the_fill():
    part = Part(np.full((20, 1, 9, 9), -3, np.float32), np.arange(20))
    assert (joined(part, 8, fill=-3, **EVERYTHING)[0] == -3).all()


def test_boxes_lie_inside_and_span_the_allowed_areas_and_shapes():
    corners, sides = _boxes(np.random.default_rng(0).random((5000, 4)), 0.25)
    assert corners.min() >= 0
    assert (corners + sides).max() <= 1
    areas, ratios = sides.prod(axis=1), sides[:, 0] / sides[:, 1]
    np.testing.assert_allclose(np.quantile(areas, [0, 0.5, 1]), [0.25, 0.625, 1], atol=0.02)
    np.testing.assert_allclose([ratios.min(), ratios.max()], [3 / 4, 4 / 3], atol=0.01)


def test_what_happens_to_a_row_does_not_depend_on_the_batch_size():
    part = Part(pixels(23, 3, 8, 9), np.arange(23))
    before = part.x.copy()
    first, second = (joined(part, size, **EVERYTHING)[0] for size in (4, 23))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(part.x, before)


def test_all_frames_of_a_video_change_alike():
    images = pixels(9, 2, 8, 9)
    videos = Part(np.repeat(images[:, None], 3, axis=1), np.arange(9))
    expected = joined(Part(images, videos.y), 4, **EVERYTHING)[0]
    for frames in joined(videos, 4, **EVERYTHING)[0].swapaxes(0, 1):
        np.testing.assert_array_equal(frames, expected)


def test_balancing_draws_each_class_equally_and_its_rows_in_turn():
    y = np.repeat([0, 2, 3], [90, 7, 3])
    part = Part(np.arange(100, dtype=np.float32)[:, None], y)
    x, labels = joined(part, 16, seed=0, epoch=0, balance=True)
    rows = x.ravel().astype(int)
    np.testing.assert_array_equal(labels, y[rows])
    assert sorted(np.bincount(labels)) == [0, 33, 33, 34]
    uses = np.bincount(rows, minlength=100)
    assert [np.ptp(uses[y == label]) <= 1 for label in (0, 2, 3)] == [True] * 3
    later = joined(part, 16, seed=0, epoch=1, balance=True)[0]
    assert set(later.ravel()) != set(rows)


def test_the_copies_of_a_rare_row_are_augmented_apart():
    part = Part(pixels(20, 1, 8, 8), (np.arange(20) == 0).astype(np.int64))
    x, y = joined(part, 8, balance=True, **EVERYTHING)
    assert len({image.tobytes() for image in x[y == 1]}) == 10


def test_steps_takes_the_start_of_the_same_pass():
    part = Part(pixels(23, 1, 8, 9), np.arange(23))
    whole, start = (joined(part, 4, steps=slice(steps), **EVERYTHING)[0] for steps in (99, 2))
    np.testing.assert_array_equal(start, whole[:8])
    assert len(whole) == 23


@pytest.mark.parametrize(
    ("options", "said"),
    [({"balance": True}, "no labels")]
    + [({name: 0.5}, "is a table") for name in ("resized_crop", "rotate", "zoom")],
)
def test_options_that_do_not_suit_the_rows_are_refused_at_once(options, said):
    with pytest.raises(InputError, match=said):
        training_batches(Part(np.ones((4, 3))), 2, seed=0, epoch=0, **options)
