"""Later rows, read under a run's stored columns."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from capsnet.data._inputs import read_inputs
from capsnet.data._kinds import preprocessing_from_json
from capsnet.errors import InputError
from tests.data.tables import CLEAN, SAMPLES, houses, said, save, splits_of
from tests.formats.samples import count_refusals

SPLITS = splits_of(CLEAN, target="price", valid_fraction=0)
RUN, X = SPLITS.preprocessing, SPLITS.train.x
TABLE = houses()
INPUTS = {name: TABLE[name] for name in ("area", "age", "town")}
ROWS = list(zip(*INPUTS.values(), strict=True))


class Frame:
    """As much of a pandas DataFrame as is used."""

    def __init__(self, table):
        self.columns = list(table)
        self.iloc = np.array(list(table.values()), object).T


def same(x, expected=X):
    np.testing.assert_array_equal(x, expected, strict=True)


@pytest.mark.parametrize(
    "x",
    [
        CLEAN,
        str(SAMPLES / "utf-16-tabs.txt"),
        TABLE,
        {"TOWN": TABLE["town"], "extra": 0, "Age": TABLE["age"], "area": np.array(TABLE["area"])},
        [dict(zip(INPUTS, row, strict=True)) for row in ROWS],
        ROWS,
        np.array(ROWS, object),
        np.array(ROWS, [("area", float), ("age", int), ("town", "U9")]),
        Frame(dict(reversed(TABLE.items()))),
    ],
    ids=range(9),
)
def test_rows_in_any_form_give_the_training_features(x):
    same(RUN(x))


@pytest.mark.parametrize("row", [ROWS[0], dict(zip(INPUTS, ROWS[0], strict=True))])
def test_one_row_may_stand_alone(row):
    same(RUN(row), X[:1])


def test_a_flat_array_is_many_rows_of_a_single_input():
    run = splits_of("toy-regression").preprocessing
    mean, std = run.single_input.mean, run.single_input.std
    np.testing.assert_allclose(run([0.0, 1.0])[:, 0], (np.array([0, 1]) - mean) / std, rtol=1e-6)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("[a-z]*")), ids=lambda path: path.name)
def test_every_way_of_saving_gives_the_same_inputs(path):
    same(read_inputs([path], RUN)[1])


@pytest.mark.parametrize("columns", [TABLE, INPUTS])
def test_a_file_without_a_header_is_taken_in_order_aloud(tmp_path, columns):
    _, x, notes = read_inputs([save(tmp_path / "t.csv", columns, header=False)], RUN)
    same(x)
    assert said(notes, "taken as 'area', 'age', 'town'")


def test_unseen_and_missing_cells_count_as_the_mean_aloud():
    x, notes = RUN.read({"area": [None, 42.8], "age": [71, np.nan], "town": ["zürich", "Oslo"]})
    same(x, X[:1] * np.float32([[0, 1, 1, 1, 1], [1, 0, 0, 0, 0]]))
    assert said(notes, "first 'Oslo' in row 1")
    assert said(notes, "2 missing cells (1 in 'area', 1 in 'age')")


def test_a_masked_value_is_missing():
    run = splits_of(([[1, 2], [3, 6]], [0.5, 1]), valid_fraction=0).preprocessing
    assert run(np.ma.array([[3, 9]], mask=[[False, True]])).tolist() == [[1, 0]]


def test_rows_are_named_by_their_id_or_their_place(tmp_path):
    ids = [f"{n:03}" for n in range(60)]
    run = splits_of({"ref": ids} | TABLE, target="price", id_column="REF").preprocessing
    named = save(tmp_path / "a.csv", INPUTS | {"Ref": ["", *ids[1:]]})
    names, x, _ = read_inputs([named, CLEAN], run)
    assert names == [f"{named}:2", *ids[1:], *(f"{CLEAN}:{row}" for row in range(2, 62))]
    same(x[:60], x[60:])


def test_array_files_serve_a_run_on_numbers(tmp_path):
    x = np.random.default_rng(0).normal(size=(5, 3))
    run = splits_of((x, x[:, 0])).preprocessing
    np.save(tmp_path / "a.npy", x)
    names, rows, _ = read_inputs([tmp_path / "a.npy"], run)
    assert names[-1] == f"{tmp_path / 'a.npy'}[4]"
    same(rows, run(x))
    with pytest.raises(InputError, match="has 4 columns, but the run needs 3"):
        run(np.zeros((2, 4)))


@pytest.mark.parametrize(
    ("separator", "other", "expected"),
    [(";", "0.5", 1234), ("\t", "5", 1234), ("\t", "0.5", 1.234), (",", "5", 1.234)],
)
def test_the_runs_decimal_mark_yields_to_a_file_saved_otherwise(
    tmp_path, separator, other, expected
):
    first = save(tmp_path / "a.csv", {"a": ["1,234", "2,500"], "y": ["0,5", "1"]}, ";")
    run = splits_of(first, decimal=",", valid_fraction=0).preprocessing
    later = save(tmp_path / "b.csv", {"a": ["1.234"], "b": [other]}, separator)
    same(run(later), run([expected]))


@pytest.mark.parametrize(
    ("areas", "message"),
    [(["m2", 80], "'m2' in row 2.*Delete the row if it holds units"), ([80, "big"], "in row 3")],
)
def test_a_word_among_later_numbers_is_refused(tmp_path, areas, message):
    path = save(tmp_path / "t.csv", {"area": areas, "age": [1, 2], "town": ["Lyon"] * 2})
    with pytest.raises(InputError, match=message):
        RUN(path)


def test_a_unit_that_training_never_saw_is_said_aloud():
    assert said(RUN.read(INPUTS | {"area": "860 sqft"})[1], "'area' is in 'sqft'")


def test_the_training_table_settles_dates_and_units():
    table = {"day": ["12/31/2023", "01/02/2024"], "fee": ["$1", "$3"], "y": [0.5, 1]}
    splits = splits_of(table, valid_fraction=0)
    run = splits.preprocessing
    for day in ("01/02/2024", "2024-01-02", np.datetime64("2024-01-02T00:00:00.000000000")):
        same(run({"day": day, "fee": 3}), splits.train.x[1:])
    with pytest.raises(InputError, match=r"is in '€', but the run was trained on '\$'"):
        run({"day": "2024-01-02", "fee": "3 €"})


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (
            {"age": 1, "size": 2},
            "lacks 2 columns .*: 'area', 'town'. Its columns are 'age', 'size'",
        ),
        (np.zeros((4, 2)), "has 2 columns, but the run needs 3: 'area', 'age', 'town'"),
        (np.zeros((4, 3, 3)), r"shape \(4, 3, 3\)"),
        (["big", 1, "Lyon"], "'big' in row 0, which is not a number"),
        ([np.inf, 1, "Lyon"], "infinite"),
        ([1e60, 1, "Lyon"], "too far from the training rows"),
        ([], "is empty"),
        (SimpleNamespace(columns=["area"]), "cannot be read as a table"),
        (SAMPLES, "is a folder"),
        ("gone.csv", "does not exist"),
    ],
)
def test_bad_rows_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        RUN(x)


def test_the_preprocessing_survives_json():
    stored = json.loads(json.dumps(RUN.to_json(), allow_nan=False))
    assert preprocessing_from_json(stored) == RUN
    flat = [stored["features"][0] | {"std": 0}]
    for damage in ({"features": []}, {"features": flat}, {"layout": 3}, {"columns": None}):
        with pytest.raises(InputError, match="damaged"):
            preprocessing_from_json(stored | damage)


@pytest.mark.parametrize("name", ["clean.csv", "decimal-comma.csv"])
def test_a_mutated_file_gives_inputs_or_an_input_error(tmp_path, name):
    def read():
        assert np.isfinite(read_inputs([tmp_path / name], RUN)[1]).all()

    assert count_refusals(read, tmp_path / name, (SAMPLES / name).read_bytes()[:400], 100) > 20
