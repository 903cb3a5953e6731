"""Which column is the target, and what task it sets."""

import numpy as np
import pytest

from capsnet.errors import InputError
from tests.data.tables import CLEAN, houses, said, save, splits_of


@pytest.fixture
def fit(tmp_path):
    def fit(cells, **settings):
        path = save(tmp_path / "t.csv", {"x": range(len(cells)), "y": cells})
        return splits_of(path, valid_fraction=0, **settings)

    return fit


@pytest.mark.parametrize(
    ("cells", "settings", "classes"),
    [
        ([0.5, 1.5] * 9, {}, ()),
        ([3, 4, 5, 6, 7, 8] * 3, {}, ()),
        ([0, 1, 2, 5] * 3, {}, ()),
        ([0, 1, 2, 3, 4], {}, ()),
        ([*range(21)] * 3, {}, ()),
        (["$0", "$1"] * 3, {}, ()),
        ([0, 1] * 9, {"task": "regression"}, ()),
        ([0, 1] * 9, {}, ("0", "1")),
        ([1, -1] * 9, {}, ("-1", "1")),
        (["1.0", "2.000e+00", "3"] * 3, {}, ("1", "2", "3")),
        ([*range(12)] * 3, {}, tuple(map(str, range(12)))),
        ([True, False], {}, ("False", "True")),
        (["yes", "no", "None"] * 2, {}, ("no", "None", "yes")),
        ([3, 8, 10] * 3, {"task": "classification"}, ("3", "8", "10")),
        (["01", "02", "other"] * 3, {"categorical": "y"}, ("01", "02", "other")),
    ],
)
def test_the_task_follows_the_target(fit, cells, settings, classes):
    splits = fit(cells, **settings)
    assert (splits.classes, splits.targets) == (classes, () if classes else ("y",))
    assert splits.train.y.dtype == (np.int64 if classes else np.float64)
    assert splits.train.y.shape == ((len(cells),) if classes else (len(cells), 1))
    task = "classification" if classes else "regression"
    assert said(splits.notes, f"{task}, because") == (not settings)


def test_labels_index_the_classes(fit):
    splits = fit(["dog", "cat", "Dog", "ant", "dog"])
    assert [splits.classes[n] for n in splits.train.y] == ["dog", "cat", "dog", "ant", "dog"]


@pytest.mark.parametrize(
    "cells", [[0.5, "", 2.5, "-", 1], [0, "NA", 1, "-", 1], ["a", "", "b", "?", "a"]]
)
def test_rows_without_a_target_are_left_out_aloud(fit, cells):
    splits = fit(cells)
    only = splits.preprocessing.single_input
    assert (only.name, only.mean) == ("x", 2)
    assert len(splits.train) == 3
    assert said(splits.notes, "left out 2 rows without a target, first row 3")


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        ([2.5] * 4, {}, "column 'y' of .* is constant: it is 2.5"),
        ([1] * 4, {}, "is constant"),
        (["a"] * 4, {}, "is constant: it is always 'a'"),
        ([""] * 4, {}, "no row of .* has a value for 'y'"),
        ([1.5, 2.5, "ask", 4], {}, "'ask' in row 4.*task=classification"),
        (["a", "b"], {"task": "regression"}, "'a' in row 2, which is not a number"),
        ([1.5, "inf", 2], {}, "'inf' in row 3"),
        ([f"n{n}" for n in range(30)], {}, "too many to be classes"),
        (np.arange(30) / 7, {"task": "classification"}, "too many to be classes"),
        (["2024-01-01", "2024-01-05"], {}, "holds dates"),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(fit, cells, settings, message):
    with pytest.raises(InputError, match=message):
        fit(cells, **settings)


@pytest.mark.parametrize(
    "target", [("price", "age"), "PRICE, Age", ("-1", "1"), ("3,age", "price")]
)
def test_several_targets_keep_their_order_and_units(target):
    splits = splits_of(CLEAN, target=target, valid_fraction=0)
    y = np.column_stack([houses()["price"], houses()["age"]])
    assert splits.targets == ("price", "age")
    np.testing.assert_array_equal(splits.train.y, y, strict=True)
    np.testing.assert_allclose(splits.preprocessing.target_mean, y.mean(axis=0))
    np.testing.assert_allclose(splits.preprocessing.target_std, y.std(axis=0))


def test_a_name_may_hold_commas_or_be_a_number():
    table = {"0": [1, 2, 4], "a": [3, 1, 2], "b": [5, 5.5, 7], "a, b": [0.5, 1, 9], "2": [7, 9, 8]}
    assert splits_of(table, target="a, b,2", valid_fraction=0).targets == ("a, b", "2")


def test_without_a_header_the_last_column_is_the_target_aloud(tmp_path):
    path = save(tmp_path / "t.txt", houses(), "\t", header=False)
    splits = splits_of(path)
    np.testing.assert_array_equal(splits.train.x, splits_of(CLEAN, target="price").train.x)
    assert splits.targets == ("column 3",)
    assert said(splits.notes, "the target is the last column, column 3")
    assert said(splits_of(path, target="-1").notes, "no header")
    assert splits_of(path, target="0", ignore="2").preprocessing.inputs == ("column 1", "column 3")
    with pytest.raises(InputError, match=r"no column 'price'.* no header.* from 0 to 3"):
        splits_of(path, target="price")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "columns are 'area', 'age', 'town', 'price'.* --target 'price'"),
        ({"target": "prise"}, "columns are 'area', 'age', 'town', 'price'. Did you mean 'price'"),
        ({"target": "Lyon"}, "no column 'Lyon'.* 'area', 'age'"),
        ({"target": "4"}, "no column '4'"),
        ({"target": "price", "ignore": "size"}, "no column 'size', which the setting ignore"),
        ({"target": "price", "id_column": "price"}, "is the target, so it cannot"),
        ({"target": "price", "id_column": "age,area"}, "takes one column"),
        ({"target": "price", "ignore": "area,age,town"}, "no column left"),
        ({"target": "price,town"}, "'Zürich' in row 2, which is not a number"),
        ({"target": "age,town", "task": "classification"}, "takes one target"),
    ],
)
def test_a_wrong_choice_of_columns_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        splits_of(CLEAN, **settings)


X = np.random.default_rng(0).normal(size=(12, 2))
CODES = np.arange(12) % 3


@pytest.mark.parametrize(
    ("y", "classes", "targets"),
    [
        (X[:, 0], (), ("y",)),
        (X, (), ("y0", "y1")),
        ({"cost": X[:, 0]}, (), ("cost",)),
        (CODES.astype(np.float32), ("0", "1", "2"), ()),
        (np.eye(3, dtype=bool)[CODES], ("0", "1", "2"), ()),
        (np.array([b"a", b"b", b"c"])[CODES], ("a", "b", "c"), ()),
    ],
)
def test_targets_may_come_apart_from_the_inputs(y, classes, targets):
    splits = splits_of((X, y), valid_fraction=0, test_data=(X.copy(), y))
    assert (splits.classes, splits.targets) == (classes, targets)
    assert splits.train.y.ravel()[0] == (0 if classes else X[0, 0])
    np.testing.assert_array_equal(splits.test.y, splits.train.y, strict=True)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ((X, CODES[:5]), {}, "x has 12 rows, but y has 5"),
        ((X, None), {}, "no labels or targets"),
        ((X, CODES), {"target": "0"}, "holds the targets already"),
        (({"a": CODES, "b": CODES}, {"b": CODES}), {}, "holds the target, 'b', too"),
        ((X + 0j, CODES), {}, "complex"),
        ((X[:0], CODES[:0]), {}, "is empty"),
        ({"a": [1, 2], "y": [1, 2, 3]}, {}, r"shapes \(2,\), \(3,\)"),
        (([[1, 2], [3]], [0, 1]), {}, "cannot be read as a table"),
    ],
)
def test_bad_arrays_are_refused(data, settings, message):
    with pytest.raises(InputError, match=message):
        splits_of(data, **settings)
