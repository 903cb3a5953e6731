import itertools

import numpy as np
import pytest

from capsnet.data._batches import evaluation_batches, training_batches
from capsnet.data._part import Part
from capsnet.errors import InputError
from tests.formats.samples import pixels


def numbered(count):
    return Part(pixels(count, 2, 5, 6), np.arange(count))


def epoch_of(part, batch_size=16, **options):
    batches = list(training_batches(part, batch_size, **{"seed": 0, "epoch": 0} | options))
    return np.concatenate([b.x for b in batches]), np.concatenate([b.y for b in batches])


def moved(image, down, right, fill):
    result = np.full_like(image, fill)
    _, height, width = image.shape
    for row, column in np.ndindex(height, width):
        if 0 <= row - down < height and 0 <= column - right < width:
            result[:, row, column] = image[:, row - down, column - right]
    return result


def test_evaluation_keeps_the_order_and_the_short_batch():
    batches = evaluation_batches(numbered(7), 3)
    assert [batch.y.tolist() for batch in batches] == [[0, 1, 2], [3, 4, 5], [6]]


def test_training_sees_each_row_once_with_its_label():
    part = numbered(35)
    assert [len(batch) for batch in training_batches(part, 16, seed=0, epoch=0)] == [16, 16, 3]
    x, y = epoch_of(part)
    assert y.tolist() != sorted(y) == list(range(35))
    np.testing.assert_array_equal(x, part.x[y], strict=True)


@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_an_epoch_does_not_depend_on_the_batch_size(batch_size):
    part = numbered(35)
    expected = epoch_of(part, shift=2, flip=True)
    np.testing.assert_equal(epoch_of(part, batch_size, shift=2, flip=True), expected)
    np.testing.assert_array_equal(part.x, numbered(35).x)


def test_a_row_is_augmented_alike_whatever_the_other_rows_are():
    part = numbered(35)
    x, y = epoch_of(part, shift=2, flip=True)
    few_x, few_y = epoch_of(part.take(slice(9)), shift=2, flip=True)
    np.testing.assert_array_equal(few_x[few_y.argsort()], x[y.argsort()][:9])


@pytest.mark.parametrize("change", [{"seed": 1}, {"epoch": 1}])
def test_order_and_augmentation_follow_the_seed_and_the_epoch(change):
    x, y = epoch_of(numbered(35), shift=1)
    other_x, other_y = epoch_of(numbered(35), shift=1, **change)
    assert not np.array_equal(y, other_y)
    assert not np.array_equal(x[y.argsort()], other_x[other_y.argsort()])


@pytest.mark.parametrize(("shift", "flip"), [(0, True), (1, False), (2, True)])
def test_exactly_the_allowed_shifts_and_flips_occur_about_equally(shift, flip):
    image = pixels(2, 5, 6).astype(np.float32)
    views = [image, image[:, :, ::-1]] if flip else [image]
    steps = range(-shift, shift + 1)
    allowed = [moved(*case, -3).tobytes() for case in itertools.product(views, steps, steps)]
    count = 100 * len(allowed)
    part = Part(np.stack([image] * count), np.arange(count))
    x, _ = epoch_of(part, 500, shift=shift, flip=flip, fill=-3)
    seen = np.bincount([allowed.index(each.tobytes()) for each in x], minlength=len(allowed))
    assert 60 < seen.min() <= seen.max() < 140


@pytest.mark.parametrize(
    ("batch_size", "shift", "message"),
    [(0, 0, "batch size"), (4, 5, "between 0 and 4"), (4, -1, "between 0 and 4")],
)
def test_bad_arguments_are_refused_before_the_first_batch(batch_size, shift, message):
    with pytest.raises(InputError, match=message):
        training_batches(numbered(3), batch_size, seed=0, epoch=0, shift=shift)
