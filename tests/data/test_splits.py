import numpy as np
import pytest

from capsnet.data._part import Part
from capsnet.data._splits import per_class, split_validation, subset
from capsnet.errors import InputError


def part_with(class_sizes):
    """Shuffled rows whose one pixel is their row number."""
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    return Part(np.arange(len(y)).reshape(-1, 1, 1, 1), y)


def rows(part):
    return part.x.ravel().tolist()


@pytest.mark.parametrize(
    ("sizes", "fraction", "expected"),
    [
        ([100, 50, 0, 10], 0.1, [10, 5, 0, 1]),
        ([20, 1, 2], 0.5, [11, 0, 1]),
        ([3, 2, 1], 0.99, [2, 1, 0]),
        ([3, 2], 0.01, [1, 0]),
    ],
)
def test_the_split_is_stratified_and_disjoint(sizes, fraction, expected):
    part = part_with(sizes)
    train, valid = split_validation(part, fraction, seed=3)
    assert np.bincount(valid.y, minlength=len(sizes)).tolist() == expected
    assert sorted(rows(train) + rows(valid)) == rows(part)
    for piece in (train, valid):
        np.testing.assert_array_equal(piece.y, part.y[rows(piece)])


def test_many_tiny_classes_still_give_the_fraction():
    _, valid = split_validation(part_with([3] * 100), 0.1, seed=0)
    assert len(set(valid.y)) == len(valid) == 30


def test_unlabelled_rows_are_split_too():
    train, valid = split_validation(Part(part_with([20]).x), 0.25, seed=0)
    assert (len(train), len(valid), valid.y) == (15, 5, None)


@pytest.mark.parametrize(
    "choose",
    [
        lambda part, seed: split_validation(part, 0.2, seed)[1],
        lambda part, seed: per_class(part, 5, seed),
    ],
)
def test_the_seed_decides(choose):
    part = part_with([50, 50])
    assert rows(choose(part, 1)) == rows(choose(part, 1)) != rows(choose(part, 2))


def test_per_class_keeps_small_classes_and_smaller_subsets():
    part = part_with([30, 2, 9])
    few, more = per_class(part, 3, seed=1), per_class(part, 8, seed=1)
    assert np.bincount(more.y).tolist() == [8, 2, 8]
    assert set(rows(few)) < set(rows(more))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: split_validation(part_with([1, 1]), 0.5, 0), "leaves none for validation"),
        (lambda: split_validation(part_with([9]), 1.0, 0), "between 0 and 1"),
        (lambda: split_validation(part_with([9]), np.nan, 0), "between 0 and 1"),
        (lambda: split_validation(part_with([9]), 0.1, -1), "seed must be"),
        (lambda: per_class(part_with([9]), 0, 0), "at least 1"),
        (lambda: per_class(Part(part_with([9]).x), 1, 0), "no labels"),
    ],
)
def test_impossible_requests_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def labelled_rows(y, groups=None):
    return Part(np.arange(len(y)), np.asarray(y), groups=groups)


def test_an_ordered_split_holds_out_the_last_rows():
    train, valid = split_validation(labelled_rows(np.arange(20) % 3), 0.25, 0, ordered=True)
    assert (train.x.tolist(), valid.x.tolist()) == (list(range(15)), list(range(15, 20)))


def test_an_ordered_split_of_rows_sorted_by_class_takes_the_last_of_each():
    part = labelled_rows(np.repeat([2, 0, 1], [10, 5, 5]))
    assert split_validation(part, 0.2, 0, ordered=True)[1].x.tolist() == [8, 9, 14, 19]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("ordered", [False, True])
def test_no_group_is_parted_and_the_shares_stay_near(seed, ordered):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 120, 900)
    y = group % 3 if seed % 2 else rng.integers(0, 3, 900)
    part = labelled_rows(y, np.array([f"patient {number}" for number in group]))
    train, valid = split_validation(part, 0.2, seed, ordered=ordered)
    assert not set(train.groups) & set(valid.groups)
    assert sorted([*train.x, *valid.x]) == list(range(900))
    assert abs(len(valid) - 180) < 20
    if ordered:
        starts = {name: np.argmax(part.groups == name) for name in set(part.groups)}
        assert max(map(starts.get, train.groups)) < min(map(starts.get, valid.groups))
    else:
        np.testing.assert_allclose(np.bincount(valid.y), np.bincount(y) * 0.2, atol=12)


@pytest.mark.parametrize("seed", range(4))
def test_few_large_groups_give_up_the_nearest_one_that_training_can_spare(seed):
    part = labelled_rows(
        np.repeat([0, 0, 0, 1], [50, 40, 45, 5]), np.repeat([*"abcd"], [50, 40, 45, 5])
    )
    assert set(split_validation(part, 0.05, seed)[1].groups) == {"b"}


@pytest.mark.parametrize("ordered", [False, True])
def test_a_single_group_cannot_be_split(ordered):
    with pytest.raises(InputError, match="only one group"):
        split_validation(labelled_rows([0, 1, 0, 1], np.zeros(4)), 0.5, 0, ordered=ordered)


def test_a_subset_keeps_every_class_and_the_rows_of_smaller_subsets():
    part = labelled_rows(np.repeat([0, 1, 2], [800, 198, 2]))
    small, large = subset(part, 10, 0), subset(part, 100, 0)
    assert np.bincount(small.y).tolist() == [7, 2, 1]
    assert np.bincount(large.y).tolist() == [79, 20, 1]
    assert set(small.x) < set(large.x) != set(subset(part, 100, 1).x)
