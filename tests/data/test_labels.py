import numpy as np
import pytest

from capsnet.data._open import open_source
from capsnet.errors import InputError
from tests.formats.samples import pixels

DIGITS = list(range(10))


def source_of(y):
    return open_source((pixels(len(y), 2, 2), y))


@pytest.mark.parametrize(
    ("y", "names", "indices"),
    [
        ([3, 1, 2], ("1", "2", "3"), [2, 0, 1]),
        ([[10], [2], [10]], ("2", "10"), [1, 0, 1]),
        ([1.0, 0.0, -0.0], ("0", "1"), [1, 0, 0]),
        ([True, False], ("0", "1"), [1, 0]),
        (np.eye(3)[[2, 0, 1]], ("0", "1", "2"), [2, 0, 1]),
        (["dog", "cat", "dog "], ("cat", "dog"), [1, 0, 1]),
        (["c10", "c9"], ("c9", "c10"), [1, 0]),
        (["café".encode(), b"bar"], ("bar", "café"), [1, 0]),
        (["caf\u00e9", "cafe\u0301"], ("café",), [0, 0]),
        (np.array(["b", "a"], object), ("a", "b"), [1, 0]),
        (["0", "1", "2", "255"], ("0", "1", "2", "255"), [0, 1, 2, 3]),
    ],
)
def test_labels_come_back_as_the_users_own(y, names, indices):
    source = source_of(y)
    assert (source.class_names, source.train.y.tolist()) == (names, indices)


@pytest.mark.parametrize(
    "classes",
    [
        *([0, 255], [3, 7], [0, 1, 9], [10, 20, 30], [1, 2, 3, 5], [0, 2, 4, 6, 8], [1990, 2024]),
        *([-1, 1], [-1, 0, 1], [-2, -1, 0, 1, 2], [-100, -50, 0, 50], [-30, 0, 30], [-1, *DIGITS]),
    ],
)
def test_classes_need_not_be_consecutive(classes):
    assert source_of(classes * 20).class_names == tuple(map(str, classes))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([*[0, 1] * 20, -1], "label -1 in row 40"),
        ([*DIGITS * 2, -1], "label -1 in row 20, .* run from 0 to 9"),
        ([0, 1, 2, -100], "label -100 in row 3"),
        (np.arange(100_001), "100,001 classes, and the limit is 100,000"),
        ([0, 1.5, 1], r"label 1\.5 in row 1"),
        ([0, np.nan], "label nan in row 1"),
        ([0, np.inf], "label inf in row 1"),
        ([*DIGITS, 255], "label 255 in row 10, .* run from 0 to 9"),
        ([*DIGITS, 10**9], "label 1000000000 in row 10"),
        ([*DIGITS, 1e30], "in row 10"),
        ([1, 2, 254, 255], "label 254 in row 2, .* run from 1 to 2"),
        ([*DIGITS * 20, 12], "label 12 in row 200"),
        ([[1, 0], [1, 2]], "row 1 is not one-hot or multi-hot: it holds 2"),
        ([[1, 1], [np.nan, 0]], "row 1 is not one-hot or multi-hot: it holds nan"),
        ([[0.9, 0.1], [0, 1]], "row 0 is not one-hot"),
        (["cat", " "], "no label in row 1"),
        (np.array(["cat", np.nan], object), "no label in row 1"),
        (["cat", None], "whole numbers or text"),
        ([b"\xff", b"a"], "not valid text"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
    ],
)
def test_a_label_out_of_range_is_refused(y, message):
    with pytest.raises(InputError, match=message):
        source_of(y)


def test_another_source_is_mapped_by_name():
    other = source_of(["dog", "ant", "dog"])
    assert other.relabel(other.train, ["dog", "cat", "ant"]).y.tolist() == [0, 2, 0]
    numbered = source_of([3, 2])
    assert numbered.relabel(numbered.train, ["1", "2", "3"]).y.tolist() == [2, 1]


def test_only_labels_in_the_part_must_be_known():
    other = source_of(["dog", "yak"])
    assert other.relabel(other.train.take(slice(1)), ["cat", "dog"]).y.tolist() == [1]
    with pytest.raises(InputError, match=r"'yak' in row 1.*the run's classes are 'cat', 'dog'"):
        other.relabel(other.train, ["cat", "dog"])


def test_numbers_match_only_classes_that_have_official_numbers():
    fashion, numbered = open_source(), source_of([9, 4])
    assert numbered.relabel(numbered.train, fashion.class_names).y.tolist() == [9, 4]
    backwards = fashion.relabel(fashion.test, list("9876543210"))
    np.testing.assert_array_equal(backwards.y, 9 - fashion.test.y)
    with pytest.raises(InputError, match="'9' in row 0"):
        numbered.relabel(numbered.train, list("abcdefghij"))
