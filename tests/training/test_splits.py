import csv
import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest

from capsnet.data._batches import training_batches
from capsnet.data._tables.source import is_table
from capsnet.errors import InputError
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._rows._held_out import held_out
from capsnet.training._rows._later_data import ARRAYS
from capsnet.training._rows._splits import open_splits
from tests.data.tables import CLEAN, SAMPLES, houses, said, save, splits_of
from tests.formats.samples import count_refusals, idx_bytes, pixels, write

IMAGES, LABELS = pixels(12, 5, 7), np.arange(12) % 3
FLAT = np.random.default_rng(0).normal(size=(12, 4))
NUMBERED = {"x": np.arange(100.0) ** 2, "y": np.arange(100) + 0.5}


def same_rows(part, other):
    np.testing.assert_array_equal(part.x, other.x, strict=True)
    np.testing.assert_array_equal(part.y, other.y, strict=True)


def rows(part):
    return part.y[:, 0].astype(int).tolist()


def trained(needs_labels=True, **settings):
    """The splits, and a function that gives what the stored run would be judged on."""
    settings = DataSettings(**settings)
    splits = open_splits(settings, {}, needs_labels=needs_labels)
    stored = replace(settings, **splits.names)
    model = SimpleNamespace(needs_labels=needs_labels, spec=splits)
    runner = SimpleNamespace(
        model=model, settings=stored, preprocessing=splits.preprocessing, told=()
    )

    def judge(data=None):
        return held_out(runner, data, splits.checksum, verbose=False)

    return splits, judge


@pytest.mark.parametrize("target", ["price", "Town"])
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("[a-z]*")), ids=lambda path: path.name)
def test_every_way_of_saving_gives_the_same_splits(path, target):
    splits, clean = splits_of(path, target=target), splits_of(CLEAN, target=target)
    same_rows(splits.train, clean.train)
    same_rows(splits.valid, clean.valid)
    assert (splits.classes, len(splits.train)) == (clean.classes, 54)


def test_a_workbook_gives_the_same_splits(tmp_path):
    book = openpyxl.Workbook()
    for row in [list(houses()), *zip(*houses().values(), strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    same_rows(*(splits_of(path, target="price").train for path in (tmp_path / "t.xlsx", CLEAN)))


def test_the_parts_are_disjoint_and_have_their_shares():
    splits = splits_of(NUMBERED, valid_fraction=0.2, calibration_fraction=0.3)
    parts = [rows(part) for part in (splits.train, splits.valid, splits.calibration)]
    assert list(map(len, parts)) == [50, 20, 30]
    assert sorted(parts[0] + parts[1] + parts[2]) == list(range(100))
    assert rows(splits_of(NUMBERED, valid_fraction=0.2).valid) == parts[1]
    assert rows(splits_of(NUMBERED, valid_fraction=0.2, seed=1).valid) != parts[1]
    assert splits_of(NUMBERED, valid_fraction=0).valid is None


def test_held_out_rows_do_not_touch_the_preprocessing():
    table = NUMBERED | {"kind": np.array(["aa", "bb"] * 50)}
    settings = {"target": "y", "calibration_fraction": 0.2}
    splits = splits_of(table, **settings)
    changed = {name: column.copy() for name, column in table.items()}
    for name, value in {"x": np.nan, "y": 1e6, "kind": "cc"}.items():
        changed[name][rows(splits.valid) + rows(splits.calibration)] = value
    assert splits_of(changed, **settings).preprocessing == splits.preprocessing
    assert splits.preprocessing.target_mean == pytest.approx(splits.train.y.mean(axis=0))


def test_the_toy_problem_is_the_papers_and_has_a_test_part():
    splits = splits_of("toy-regression", valid_fraction=0)
    only = splits.preprocessing.single_input
    assert (only.name, splits.targets, splits.names["data"]) == ("x", ("y",), "toy-regression")
    for part in (splits.train, splits.test):
        x = only.decode(part.x[:, 0].astype(float))
        noise = (part.y[:, 0] + (x + 0.5) * np.sin(3 * np.pi * x)) / (0.45 * (x + 0.5) ** 2)
        assert (len(part), x.min(), x.max()) == pytest.approx((500, -0.5, 0.5), abs=0.02)
        assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.12)
    assert not set(splits.train.y.flat) & set(splits.test.y.flat)
    same_rows(splits_of("toy-regression", valid_fraction=0, seed=5).train, splits.train)


@pytest.mark.parametrize("target", ["price", "town"])
def test_a_run_finds_its_validation_rows_again(tmp_path, target):
    table = houses()
    table[target][3] = ""
    splits, judge = trained(data=str(save(tmp_path / "t.csv", table)), target=(target,), seed=4)
    split, part, _ = judge()
    assert split == "validation"
    same_rows(part, splits.valid)


def test_other_rows_are_read_by_name_under_the_runs_columns(tmp_path):
    splits, judge = trained(data=str(CLEAN), target=("town",), valid_fraction=0)
    table = {name.upper(): cells for name, cells in reversed(houses().items())}
    split, part, _ = judge(save(tmp_path / "t.csv", table, ";"))
    assert (split, judge(CLEAN)[0]) == ("all", "training")
    same_rows(part, splits.train)
    for data, message in [
        (None, "held out no rows"),
        (table | {"TOWN": ["Oslo"] * 60}, "'Oslo' in row 0, but the run's classes are 'Lyon'"),
        ({"area": 1, "age": 2, "price": 3}, "lacks the target, 'town'"),
        ((IMAGES, LABELS), "holds images, but the run was trained on a table"),
        (ARRAYS, "given as arrays"),
    ]:
        with pytest.raises(InputError, match=message):
            judge(data)


def test_test_data_is_read_as_the_training_table_was():
    other = SAMPLES / "decimal-comma.csv"
    splits, judge = trained(
        data=str(CLEAN), test_data=str(other), target=("price",), valid_fraction=0
    )
    same_rows(splits.test, splits.train)
    assert judge()[0] == "test"
    same_rows(judge()[1], splits.test)


def test_a_npz_of_flat_rows_is_a_table_with_its_own_parts(tmp_path):
    parts = {"train": slice(8), "valid": slice(8, 10), "test": slice(10, 12)}
    arrays = {f"x_{key}": FLAT[span] for key, span in parts.items()}
    np.savez(
        tmp_path / "t.npz", **arrays, **{f"y_{key}": FLAT[span, 0] for key, span in parts.items()}
    )
    splits = splits_of(tmp_path / "t.npz")
    expected = (FLAT - FLAT[:8].mean(axis=0)) / FLAT[:8].std(axis=0)
    for key, span in parts.items():
        np.testing.assert_allclose(getattr(splits, key).x, expected[span], atol=1e-6)


def test_what_is_a_table(tmp_path):
    np.savez(tmp_path / "flat.npz", x_train=FLAT)
    np.savez(tmp_path / "images.npz", x_train=IMAGES)
    np.save(tmp_path / "flat.npy", FLAT)
    tables = [CLEAN, "toy-regression", (FLAT, None), (LABELS, LABELS), FLAT.tolist(), NUMBERED]
    tables += [[{"a": 1}, {"a": 2}], tmp_path / "flat.npz", tmp_path / "flat.npy"]
    others = [None, "mnist", "gone", "x" * 300, 3, tmp_path, tmp_path / "images.npz", IMAGES]
    others += [(IMAGES.tolist(), LABELS), (list(IMAGES), LABELS)]
    assert [is_table(data) for data in tables] == [True] * len(tables)
    assert [is_table(data) for data in others] == [False] * len(others)


def test_images_need_no_labels_if_the_model_needs_none(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES)
    np.savez(tmp_path / "b.npz", IMAGES)
    np.savez(tmp_path / "c.npz", x_train=IMAGES, y_train=LABELS.astype(object))
    np.save(tmp_path / "d.npy", IMAGES)
    folder = write(tmp_path / "idx", {"train-images-idx3-ubyte": idx_bytes(IMAGES)})
    files = [*sorted(tmp_path.iterdir()), *folder.iterdir()]
    for data in [IMAGES, (IMAGES, None), (IMAGES, LABELS - 0.5), (IMAGES, LABELS[:3]), *files]:
        splits = splits_of(data, needs_labels=False, valid_fraction=0)
        np.testing.assert_array_equal(splits.train.x, IMAGES[:, None])
        assert (splits.train.y, splits.classes) == (None, ())
        with pytest.raises(InputError):
            splits_of(data)


def test_good_labels_are_kept_but_bind_no_later_images(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES, y_train=LABELS)
    splits, judge = trained(needs_labels=False, data=str(tmp_path / "a.npz"), per_class=2)
    assert np.bincount(splits.train.y).tolist() == [2, 2, 2]
    same_rows(judge()[1], splits.valid)
    assert judge((IMAGES, LABELS + 7))[1].y is judge(IMAGES)[1].y is None


@pytest.mark.parametrize(
    ("target", "features", "classes"), [((), 6, 0), (("price",), 5, 0), (("town",), 3, 3)]
)
def test_a_table_needs_no_target_if_the_model_needs_none(target, features, classes):
    splits, judge = trained(needs_labels=False, data=str(CLEAN), target=target)
    assert (splits.train.x.shape, len(splits.classes)) == ((54, features), classes)
    assert (splits.targets, said(splits.notes, "because")) == ((), False)
    np.testing.assert_array_equal(judge()[1].x, splits.valid.x)
    assert judge({k: v for k, v in houses().items() if k not in target})[1].y is None


def test_the_value_range_is_that_of_float_pixels():
    for x, expected in [(IMAGES, (0, 1)), (IMAGES - 9.0, (IMAGES.min() - 9.0, IMAGES.max() - 9.0))]:
        preprocessing = splits_of((x, LABELS), valid_fraction=0).preprocessing
        assert (preprocessing.value_range, preprocessing.describe()) == (
            expected,
            "images of 1x5x7",
        )


def test_a_table_is_shuffled_but_never_augmented():
    train = splits_of(NUMBERED, valid_fraction=0).train
    (batch,) = training_batches(train, 100, seed=0, epoch=0)
    same_rows(batch, train.take(np.array(rows(batch))))
    assert rows(batch) != sorted(rows(batch)) == rows(train)
    for change in ({"shift": 1}, {"flip": True}):
        with pytest.raises(InputError, match="is a table"):
            training_batches(train, 10, seed=0, epoch=0, **change)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (NUMBERED, {"valid_fraction": 0.5, "calibration_fraction": 0.5}, "no rows to train on"),
        (NUMBERED, {"per_class": 3}, "no labels of classes"),
        (NUMBERED, {"test_data": NUMBERED}, "is the training data"),
        (CLEAN, {"target": "price", "test_data": str(CLEAN)}, "is the training data"),
        (CLEAN, {"target": "town", "calibration_fraction": 0.2}, "intervals of a regression"),
        ({"x": 1, "y": 0.5}, {}, "only one row"),
        ((IMAGES, LABELS), {"calibration_fraction": 0.2}, "intervals of a regression"),
        ((IMAGES, LABELS), {"target": "y"}, "target is for tables"),
        ((IMAGES, LABELS), {"task": "regression"}, "task=regression is for tables"),
        ((IMAGES, LABELS), {"test_data": CLEAN}, "is a table, but the run takes images of 1x5x7"),
    ],
)
def test_settings_that_do_not_suit_the_data_are_refused(data, settings, message):
    with pytest.raises(InputError, match=message):
        splits_of(data, **settings)


@pytest.mark.parametrize("name", ["title-rows.csv", "decimal-comma.csv", "utf-16-tabs.txt"])
def test_a_mutated_file_gives_splits_or_an_input_error(tmp_path, name):
    def read():
        splits = splits_of(tmp_path / name, target="price")
        assert np.isfinite(splits.train.x).all()
        assert np.isfinite(splits.train.y).all()

    assert count_refusals(read, tmp_path / name, (SAMPLES / name).read_bytes()[:400], 80) > 15


ODD_CELLS = [
    *("", " ", "NA", "-", "0", "1", "2", "-0", "1.5", "1,5", "1,234", "1.234", "1e308", "1e-320"),
    *("inf", "$3", "5%", "2 kg", "true", "x", "y", "id", "Total", "#", "# c", '"', "\n", "٣", "é"),
    *("2024-01-31", "01/02/2024", "0001-01-01T00:00+23:00", "9" * 400, "column 1", "a,b", "a;b"),
]


@pytest.mark.parametrize("seed", range(4))
def test_a_table_of_odd_cells_gives_splits_or_an_input_error(tmp_path, seed):
    rng, path, opened = np.random.default_rng(seed), tmp_path / "t.csv", 0
    for _ in range(80):
        shape = rng.integers(1, 12), rng.integers(1, 5)
        pools = [rng.choice(ODD_CELLS, rng.integers(1, 4)) for _ in range(shape[1])]
        cells = np.array([rng.choice(pool, shape[0]) for pool in pools], object).T
        cells[:, rng.random(shape[1]) < 0.6] = rng.integers(0, 4, (shape[0], 1))
        text = io.StringIO()
        csv.writer(text, delimiter=rng.choice([*",;\t "])).writerows(cells)
        path.write_text("a,b,y\n" * (rng.random() < 0.2) + text.getvalue(), "utf-8")
        try:
            splits = splits_of(path, target="-1", valid_fraction=0)
        except InputError:
            continue
        opened += 1
        assert np.isfinite(splits.train.x).all()
        # Whatever it made of the file, prediction makes the same of it.
        again = splits.preprocessing(path)
        assert {row.tobytes() for row in splits.train.x} <= {row.tobytes() for row in again}
    assert opened > 5
