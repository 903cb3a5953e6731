"""What the columns of a training table become."""

import datetime

import numpy as np
import pytest

from capsnet.errors import InputError
from tests.data.tables import houses, said, save, splits_of, standardised


@pytest.fixture
def fit(tmp_path):
    """The splits of a file with the columns given and a target, without validation rows."""

    def fit(cells, separator=",", others=(), **settings):
        columns = {"a": cells, **dict(others), "y": np.arange(len(cells)) + 0.0625}
        if separator == ";":
            columns["y"] = np.arange(len(cells)) * 7 + 3
        return splits_of(save(tmp_path / "t.csv", columns, separator), valid_fraction=0, **settings)

    return fit


def values_of(splits):
    feature = splits.preprocessing.features[0]
    return splits.train.x[:, 0].astype(float) * feature.std + feature.mean


def test_features_are_standardised_numbers_and_centred_categories():
    table = houses()
    splits = splits_of(table, target="price", valid_fraction=0)
    one_hot = np.array(table["town"])[:, None] == ["Lyon", "São Paulo", "Zürich"]
    numbers = [standardised(table[name]) for name in ("area", "age")]
    expected = np.column_stack([*numbers, one_hot - one_hot.mean(axis=0)])
    np.testing.assert_allclose(splits.train.x, expected, atol=1e-6, equal_nan=False)
    assert splits.train.x.dtype == np.float32
    assert splits.preprocessing.describe() == "3 columns as 5 features"
    assert splits.preprocessing.value_range == pytest.approx((expected.min(), expected.max()))
    assert splits.preprocessing.single_input is None


def test_a_large_offset_keeps_its_precision(fit):
    splits = fit([1_700_000_000_000 + n for n in range(20)])
    np.testing.assert_allclose(splits.train.x[:, 0], standardised(range(20)), atol=1e-6)


@pytest.mark.parametrize(
    ("cells", "separator", "settings", "expected"),
    [
        (["1,234.5", "2,000", "3"], ",", {}, [1234.5, 2000, 3]),
        (["1,234", "2,5", "3"], ",", {}, [1.234, 2.5, 3]),
        (["1.234", "2.500", "3"], ",", {}, [1.234, 2.5, 3]),
        (["1.234", "1.000.000", "3"], ";", {}, [1234, 1e6, 3]),
        (["1,234", "2,500", "3"], ";", {"decimal": ","}, [1.234, 2.5, 3]),
        (["1,234", "2,500", "3"], ";", {"decimal": "."}, [1234, 2500, 3]),
        (["1.234", "2.500", "3"], ";", {"decimal": ","}, [1234, 2500, 3]),
        (["1.234", "2.500", "3.000"], "\t", {}, [1.234, 2.5, 3]),
        (["$5", "7", "-$1.5"], ",", {}, [5, 7, -1.5]),
        (["50%", "12.5 %", "−1%"], ",", {}, [0.5, 0.125, -0.01]),
        (["5 kg", "7 kg", "1 kg"], ",", {}, [5, 7, 1]),
        (["TRUE", "false", "True"], ",", {}, [1, 0, 1]),
    ],
)
def test_numbers_are_read_in_any_spelling(fit, cells, separator, settings, expected):
    np.testing.assert_allclose(
        values_of(fit(cells, separator, **settings)),
        expected,
        atol=0.03 if max(expected) > 1e5 else 1e-4,
    )


def test_thousands_between_tabs_are_not_taken_for_fractions(tmp_path):
    path = save(tmp_path / "t.txt", {"km": ["950", "1.200", "12.500"], "y": [3, 5, 9]}, "\t")
    with pytest.raises(InputError, match=r"could be 1\.2 or 1200"):
        splits_of(path, target="y")


@pytest.mark.parametrize(("cell", "other"), [("1,234", "0.5"), ("1.234", "0,5")])
def test_other_columns_settle_a_mark_in_doubt_aloud(fit, cell, other):
    splits = fit([cell, "5", "7"], ";", {"b": [other, "1", "2"]})
    assert values_of(splits)[0] == pytest.approx(1234)
    assert said(splits.notes, f"'{cell}' is read as 1234")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "2", "3"], "'1,234' in row 2, which could be 1234 or 1.234.*decimal="),
        (["2", "1.234", "3"], "'1.234' in row 3, which could be 1.234 or 1234"),
        (["1.5", "2,5", "3"], "'1.5' in row 2 but '2,5' in row 3, which mixes decimal marks"),
        (["5%", "7", "3%"], "mixes units"),
        (["$5", "7 €", "$3"], "mixes units"),
        (["5 kg", "700 g", "3 kg"], "mixes units"),
        (["1", "2", "about 3", "4"], "column 'a' of .* 'about 3' in row 4.*categorical"),
        (["1", "2", "1_0", "4"], "'1_0' in row 4"),
        (["1", "2", "3", *["unknown"] * 9], "'unknown' in row 5"),
        ([*range(3000), "l2"], "'l2' in row 3002"),
        (["1", "-inf", "3"], "'-inf' in row 3, which is infinite"),
        (["1", "1e999", "$3"], "'1e999' in row 3, which is infinite"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' in row 2.*day or the month"),
        (["2024-01-02", "2024-02-30", "2024-03-01"], "'2024-02-30' in row 3, which is not a date"),
        (["5", "5", "5"], "no column to learn from .*constant"),
    ],
)
def test_a_cell_in_doubt_is_named(fit, cells, message):
    with pytest.raises(InputError, match=message):
        fit(cells, ";")


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%m/%d/%Y %I:%M:%S %p"],
)
def test_dates_are_days_since_1970(fit, form):
    days = np.array([19_000, 19_013, 19_400]) + 0.75 * ("%M" in form)
    moments = [datetime.datetime(1970, 1, 1) + datetime.timedelta(day) for day in days.tolist()]
    splits = fit([moment.strftime(form) for moment in moments])
    np.testing.assert_allclose(values_of(splits), days, rtol=0, atol=1e-4)


def test_a_time_zone_is_applied(fit):
    splits = fit(["1970-01-02T06:00:00+06:00", "1970-01-03T00:00Z", "1970-01-04 12:00:00"])
    np.testing.assert_allclose(values_of(splits), [1, 2, 3.5], atol=1e-6)


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NAN", "?", "-", "None", "#DIV/0!"])
def test_a_missing_number_is_the_mean_and_a_flag(fit, gap):
    splits = fit([1, gap, 3, 5])
    expected = [[-(1.5**0.5), -0.25], [0, 0.75], [0, -0.25], [1.5**0.5, -0.25]]
    np.testing.assert_allclose(splits.train.x, expected, atol=1e-6)
    assert said(splits.notes, "1 missing cell (1 in 'a')")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["b10", "b9", "b10", "b9"], ("b9", "b10")),
        (["Bonn", "BONN.", " Bonn ", "Köln", "Ko\u0308ln"], ("Bonn", "Köln")),
        (["AA", "Aa", "AA", "Aa"], ("AA", "Aa")),
        (["None", "None", "NA", "", "gas", "gas"], ("", "gas", "None")),
        (["x", "x", "y", "y", "once"], ("x", "y")),
        (["1", "", "1", ""], ("", "1")),
        (["1st", "2nd", "1st", "2nd"], ("1st", "2nd")),
    ],
)
def test_text_becomes_categories(fit, cells, labels):
    splits = fit(cells)
    assert splits.preprocessing.features[0].labels == labels
    assert said(splits.notes, f"has {len(labels)} categories")


def test_numbers_are_categories_on_request_and_stay_as_written(fit):
    splits = fit(["01", "01", "10", "10.0", "2", "2", "4+", "4+"], categorical="A")
    assert splits.preprocessing.features[0].labels == ("01", "2", "4+", "10")


def test_only_the_hundred_commonest_categories_get_a_feature(fit):
    splits = fit([f"c{n}" for n in range(120) for _ in range(3 if n < 20 else 4)])
    assert splits.preprocessing.features[0].labels == tuple(f"c{n}" for n in range(20, 120))
    assert not splits.train.x[:60].any()
    assert said(splits.notes, "60 cells with a category that is rare")


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("b", [7] * 30, "constant or empty"),
        ("b", [0.3, 0.1 + 0.2] * 15, "constant or empty"),
        ("b", [""] * 30, "constant or empty"),
        ("b", ["same"] * 30, "constant or empty"),
        ("b", [f"note {n % 20}" for n in range(30)], "different in most rows"),
        ("PassengerId", range(30), "only tells the rows apart"),
    ],
)
def test_a_column_that_teaches_nothing_is_left_out_aloud(fit, name, cells, reason):
    splits = fit(range(30), others={name: cells})
    only = splits.preprocessing.single_input
    assert (only.name, only.mean, only.std) == ("a", 14.5, pytest.approx(np.std(range(30))))
    assert [note for note in splits.notes if repr(name) in note and reason in note]


@pytest.mark.parametrize(
    ("name", "cells"), [("shop_id", [1, 2] * 3), ("index", np.arange(6) / 7), ("acid", range(6))]
)
def test_a_column_that_only_sounds_like_an_id_is_kept(fit, name, cells):
    assert fit(range(6), others={name: cells}).preprocessing.shape == (2,)


def test_the_index_of_pandas_is_no_input(tmp_path):
    path = save(tmp_path / "t.csv", {"": [*range(30)] * 2} | houses())
    assert splits_of(path, target="price").preprocessing.inputs == ("area", "age", "town")


def test_dates_with_points_may_have_short_years(fit):
    only = fit(["30.01.24", "31.01.24", "01.02.24"]).preprocessing.single_input
    assert only.decode(np.zeros(1)) == np.datetime64("2024-01-31")
