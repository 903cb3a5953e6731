"""Subsets, held-out parts and transforms, as a run meets them."""

from typing import ClassVar

import numpy as np
import pytest

import capsnet
from capsnet import gluon, nd
from capsnet.errors import InputError
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._rows._held_out import any_rows
from capsnet.training._rows._splits import open_splits
from tests.training.helpers import TINY, save_toy, toy_images

QUIET = {"report": False, "tensorboard": False, "verbose": False, "device": "cpu"}


class Echo(capsnet.Model):
    """A linear classifier that keeps what it was fed, and draws it back."""

    defaults: ClassVar = {"epochs": 1, "batch_size": 8}

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.dense = gluon.nn.Dense(len(spec.classes))
        self.fed = []

    def loss(self, x, y, step):
        self.fed.append((capsnet.autograd.is_recording(), x.asnumpy()))
        return {"loss": gluon.loss.SoftmaxCrossEntropyLoss()(self.dense(x), y)}

    def predict(self, x):
        return {"scores": nd.softmax(self.dense(x))}

    def embed(self, x):
        return x.reshape(len(x), -1)

    def reconstruct(self, x):
        return x

    def figures(self, x, y):
        return {"inputs": x}


@pytest.fixture
def toy(tmp_path):
    return str(save_toy(tmp_path / "toy.npz", x_test=None, y_test=None))


def train(data, tmp_path, model=Echo, **settings):
    return capsnet.train(model, data, tmp_path / "run", **QUIET | settings)


def rows_of(run, part=None, data=None):
    return any_rows(run._runner, data, part, run._valid_checksum, False)


def patients(tmp_path):
    path = tmp_path / "visits.csv"
    lines = [f"P{row // 4},{row},{np.sin(row):.4f}" for row in range(80)]
    path.write_text("\n".join(["Patient,dose,y", *lines]))
    return str(path)


def test_a_test_fraction_is_apart_and_found_again(toy, tmp_path):
    run = train(toy, tmp_path, test_fraction=0.2)
    assert (run.result["split"], run.result["count"]) == ("test", 10)
    loaded = capsnet.load(run.path, Echo, "cpu")
    assert loaded.evaluate() == run.result
    parts = [rows_of(loaded, part)[1].ids.tolist() for part in ("train", "valid", "test")]
    assert list(map(len, parts)) == [35, 5, 10]
    assert sorted(np.concatenate(parts)) == list(range(50))
    with pytest.raises(InputError, match="pass training rows off"):
        capsnet.load(run.path, Echo, test_fraction=0.5)


def test_other_settings_do_not_move_the_test_rows(toy):
    changes = [{}, {"valid_fraction": 0.3}, {"valid_fraction": 0, "per_class": 2}]
    found = [open_splits(DataSettings(toy, test_fraction=0.2, **c), {}).test.ids for c in changes]
    assert found[0].tolist() == found[1].tolist() == found[2].tolist()


def test_changed_test_rows_are_noticed(toy, tmp_path):
    run = train(toy, tmp_path, test_fraction=0.2, valid_fraction=0)
    save_toy(toy, x_train=toy_images(50, seed=9)[0], x_test=None, y_test=None)
    with pytest.raises(InputError, match="test rows cannot be found"):
        capsnet.load(run.path, Echo, "cpu").evaluate()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"test_fraction": 0.5, "valid_fraction": 0.5}, "leave no rows to train on"),
        ({"test_fraction": 0.2, "test_data": "other.npz"}, "Leave one out"),
        ({"fraction": 1.5}, "at most 1"),
        ({"resized_crop": 0}, "above 0"),
        ({"image_size": "3x4x5"}, "a height and a width"),
        ({"shift": 10}, "does not suit images"),
    ],
)
def test_impossible_settings_stop_before_anything_is_written(toy, tmp_path, settings, said):
    with pytest.raises(InputError, match=said):
        train(toy, tmp_path, **settings)
    assert not (tmp_path / "run").exists()


def test_a_source_s_own_test_part_is_not_replaced_in_silence(tmp_path):
    with pytest.raises(InputError, match="test part of its own"):
        train(save_toy(tmp_path / "toy.npz"), tmp_path, test_fraction=0.2)


def test_groups_that_the_data_lacks_are_refused(tmp_path):
    with pytest.raises(InputError, match="nothing to take the group 'site' from"):
        train(toy_images(30), tmp_path, group="site")


def test_a_table_splits_by_a_column_that_is_then_no_input(tmp_path):
    settings = {"group": "patient", "test_fraction": 0.2, "epochs": 1, "hidden": 2}
    run = train(patients(tmp_path), tmp_path, "dvi", **settings)
    assert run.model.spec.shape == (1,)
    loaded = capsnet.load(run.path, device="cpu")
    assert loaded.evaluate() == run.result
    groups = [set(rows_of(loaded, part)[1].groups) for part in ("train", "valid", "test")]
    assert (list(map(len, groups)), len(set.union(*groups))) == ([14, 2, 4], 20)
    assert loaded.evaluate({"dose": [1, 2], "y": [0.5, 0.1]})["count"] == 2


def test_a_table_in_order_is_judged_on_its_last_rows(tmp_path):
    settings = DataSettings(patients(tmp_path), test_fraction=0.25, split="ordered")
    splits = open_splits(settings, {})
    assert splits.valid.ids.tolist() == list(range(52, 60))
    assert splits.test.ids.tolist() == list(range(60, 80))


def test_per_class_names_the_classes_that_have_fewer():
    x, _ = toy_images(30)
    y = np.repeat(["common", "rare", "scarce"], [25, 2, 3])
    splits = open_splits(DataSettings(per_class=3, valid_fraction=0), {"data": (x, y)})
    assert splits.notes == ("per_class asks for 3 training rows, but 'rare' has 2",)


def test_a_fraction_thins_the_training_rows_alone(toy):
    whole, part = (open_splits(DataSettings(toy, fraction=f), {}) for f in (1.0, 0.4))
    assert (len(whole.train), len(part.train)) == (45, 18)
    assert whole.valid.ids.tolist() == part.valid.ids.tolist()


def test_caps_shorten_each_epoch_but_not_the_final_figures(toy, tmp_path):
    caps = {"max_steps": 7, "passes": 3, "max_valid_steps": 1, "valid_fraction": 0.4, "epochs": 2}
    run = train(toy, tmp_path, **caps)
    assert run.model.spec.steps == 14
    fed = run.model.fed[-19:]
    epoch = [(True, n) for n in (8, 8, 8, 6, 8, 8, 8)] + [(False, 8)]
    assert [(is_step, len(x)) for is_step, x in fed[:16]] == epoch * 2
    np.testing.assert_array_equal(fed[7][1], fed[15][1])
    assert run.result["count"] == 20


def test_normalisation_takes_the_training_rows_statistics_and_pictures_undo_it(toy, tmp_path):
    run = train(toy, tmp_path, normalize=True, valid_fraction=0.5)
    seen = np.concatenate([x for is_step, x in run.model.fed if is_step])
    np.testing.assert_allclose(seen.mean(axis=(0, 2, 3)), 0, atol=1e-5)
    np.testing.assert_allclose(seen.std(axis=(0, 2, 3)), 1, atol=1e-5)
    loaded, raw = capsnet.load(run.path, Echo, "cpu"), toy_images(50)[0]
    rows = rows_of(loaded, "train")[1]
    embedded = loaded.embed(raw[rows.ids])
    np.testing.assert_allclose(np.sort(embedded, None), np.sort(seen, None), atol=1e-6)
    np.testing.assert_allclose(loaded.reconstruct(raw), raw.transpose(0, 3, 1, 2) / 255, atol=1e-6)
    figure = loaded._runner.figures(rows.take(slice(1)))["inputs"]
    np.testing.assert_allclose(figure, rows.x[:1] / 255, atol=1e-6)


@pytest.mark.parametrize(("model", "settings"), [("capsnet", TINY), ("vae", {"hidden": 4})])
def test_models_that_redraw_pixels_normalise_inside(toy, tmp_path, model, settings):
    settings = settings | {"epochs": 1, "lr": 1e-9}
    plain = train(toy, tmp_path / "a", model, **settings)
    run = train(toy, tmp_path / "b", model, normalize=True, **settings)
    raw, spec = toy_images(4)[0], run.model.spec
    standard = (raw / 255 - spec.pixel_mean) / spec.pixel_std
    expected = plain.model.embed(nd.array(standard.transpose(0, 3, 1, 2))).asnumpy()
    np.testing.assert_allclose(run.embed(raw), expected, atol=1e-4)
    assert 0 <= run.reconstruct(raw).min() <= run.reconstruct(raw).max() <= 1


def test_raw_inputs_are_read_by_the_run_s_axes(tmp_path):
    x, y = toy_images(30, size=(6, 6))
    stored = x.transpose(0, 3, 2, 1)
    run = train((stored, y), tmp_path, axes="NCWH")
    np.testing.assert_allclose(run.reconstruct(stored[0])[0] * 255, x[0].transpose(2, 0, 1), 1e-6)


def test_videos_are_refused_by_a_model_of_images(tmp_path):
    x, y = toy_images(12)
    with pytest.raises(InputError, match=r"holds videos.*--model attention"):
        train((np.stack([x, x], axis=1), y), tmp_path)


def test_any_rows_keep_classes_that_the_run_never_saw(toy, tmp_path):
    run, x = train(toy, tmp_path), toy_images(3)[0]
    split, rows, classes, _ = rows_of(run, data=(x, ["yak", "dog", "ant"]))
    assert (split, classes) == ("all", ("cat", "dog", "eel", "ant", "yak"))
    assert rows.y.tolist() == [4, 1, 3]
    assert rows_of(run, data=x)[1].y is None
    with pytest.raises(InputError, match="has no test part"):
        rows_of(run, "test")


def test_an_image_size_applies_to_arrays_and_to_all_later_inputs(toy, tmp_path):
    run = train(toy, tmp_path, image_size="4x5")
    loaded = capsnet.load(run.path, Echo, "cpu")
    assert (loaded.model.spec.shape, loaded.evaluate()) == ((3, 4, 5), run.result)
    large = np.zeros((40, 60, 3), np.uint8)
    large[:20, :, 1] = 255
    redrawn = loaded.reconstruct(large)
    assert redrawn.shape == (1, 3, 4, 5)
    np.testing.assert_allclose(redrawn[0, :, [0, 3], 2], [[0, 1, 0], [0, 0, 0]], atol=0.02)
    assert loaded.evaluate((large[None], ["dog"]))["count"] == 1


def test_a_crop_needs_a_size_to_cut_arrays_to(toy, tmp_path):
    with pytest.raises(InputError, match="Give --image-size too"):
        train(toy, tmp_path, crop="random")


def test_a_later_table_keeps_its_labels_beside_blanks_and_says_when_it_cannot(tmp_path):
    table = {"a": np.arange(20.0), "label": ["x", "y"] * 10}
    run = train(table, tmp_path, "dvi", epochs=1, hidden=2)
    _, rows, _, notes = rows_of(run, data={"a": [1, 2, 3], "label": ["x", "", "y"]})
    assert (rows.y.tolist(), notes) == ([0, -1, 1], ())
    _, rows, _, notes = rows_of(run, data={"a": [1, 2, 3], "label": ["x", "z", "y"]})
    assert rows.y is None
    assert "the labels are left out" in notes[0]


def test_a_path_in_place_of_images_is_pointed_to_the_right_method(toy, tmp_path):
    with pytest.raises(InputError, match="use predict_files"):
        train(toy, tmp_path).predict(toy)
