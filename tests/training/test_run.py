import shutil

import h5py
import numpy as np
import pytest

import capsnet
from capsnet import InputError
from capsnet.training._storage import _checkpoint
from tests.training.helpers import CLASSES, TINY, same_arrays, save_toy, toy_images, weights_of


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    data = save_toy(folder / "toy.npz")
    return capsnet.train(data=data, out=folder / "run", verbose=False, **TINY | {"epochs": 6})


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copyfile(run.path / "best.h5", tmp_path / "copy.h5")


def test_a_loaded_run_is_the_trained_one(run):
    loaded = capsnet.load(run.path, device="cpu")
    assert same_arrays(weights_of(loaded), weights_of(run))
    assert (loaded.classes, loaded.settings, loaded.history) == (CLASSES, run.settings, run.history)
    assert loaded.evaluate() == run.result


def test_a_checkpoint_alone_serves_whatever_the_defaults_become(run, copy, monkeypatch):
    monkeypatch.setattr(capsnet.capsules.CapsNet, "defaults", {"iterations": 1, "leaky": True})
    x, _ = toy_images(7, seed=3)
    assert same_arrays(capsnet.load(copy, device="cpu").predict(x), run.predict(x))


def test_raw_inputs_get_the_runs_preprocessing(run):
    x, y = toy_images(7, seed=3)
    outputs = run.predict(x)
    assert outputs["prediction"].tolist() == y.tolist()
    for same in (x / 255, x.transpose(0, 3, 1, 2)):
        np.testing.assert_allclose(run.predict(same)["scores"], outputs["scores"], atol=1e-5)
    lengths = np.linalg.norm(run.embed(x), axis=1)
    assert lengths.tolist() == pytest.approx(outputs["scores"].max(axis=1), abs=1e-6)
    assert run.embed(x[0]).shape == (1, 6)


@pytest.mark.parametrize("batch_size", [1, 3, 100])
def test_the_batch_size_changes_no_result(run, batch_size):
    figures = capsnet.load(run.path, batch_size=batch_size).evaluate()
    assert figures["loss"] == pytest.approx(run.result["loss"], rel=1e-5)
    assert figures["per_class"] == run.result["per_class"]


def test_other_data_is_matched_by_class_name_and_taken_whole(run):
    x, y = toy_images(12, seed=4)
    figures = run.evaluate((x[y > 0], np.array(CLASSES)[y[y > 0]]))
    assert (figures["split"], figures["count"], figures["accuracy"]) == ("all", 8, 1)
    assert figures["per_class"]["cat"]["count"] == 0


def test_without_a_test_part_the_validation_rows_are_found_again(tmp_path):
    data = save_toy(tmp_path / "toy.npz", x_test=None, y_test=None)
    run = capsnet.train(data=data, out=tmp_path / "run", seed=3, per_class=9, **TINY)
    loaded = capsnet.load(run.path)
    for figures in (loaded.evaluate(), loaded.evaluate(data)):
        assert (figures["split"], figures["count"]) == ("validation", 5)
        assert figures["loss"] == pytest.approx(run.history[run.epoch - 1]["valid_loss"])


@pytest.mark.usefixtures("blank_charts")
def test_a_run_on_arrays_asks_for_data_and_does_not_take_the_bundled_slice(tmp_path):
    capsnet.train(data=toy_images(20), out=tmp_path, **TINY)
    with pytest.raises(InputError, match="given as arrays"):
        capsnet.load(tmp_path).evaluate()
    with pytest.raises(InputError, match="given as arrays"):
        capsnet.train(config=tmp_path / "config.json", out=tmp_path / "again")
    assert capsnet.load(tmp_path).plot("curves") == [tmp_path / "curves.png"]


def test_a_setting_can_change_unless_the_weights_depend_on_it(run):
    assert capsnet.load(run.path, iterations=1).evaluate()["loss"] != run.result["loss"]
    with pytest.raises(InputError, match=r"(?s)do not fit.*conv\.weight"):
        capsnet.load(run.path, channels=9)


def test_a_flipped_bit_or_a_cut_is_noticed_or_harmless(run, copy):
    whole, noticed = copy.read_bytes(), 0
    for number, place in enumerate(np.random.default_rng(0).integers(len(whole), size=80)):
        flipped = bytes([whole[place] ^ 1 << number % 8])
        copy.write_bytes(whole[:place] + (flipped + whole[place + 1 :] if number % 10 else b""))
        try:
            loaded = capsnet.load(copy, device="cpu")
        except InputError as error:
            noticed += "copy.h5 is damaged" in str(error)
        else:
            assert same_arrays(weights_of(loaded), weights_of(run))
            assert loaded.settings == run.settings
    assert noticed > 50


def test_a_newer_format_says_to_upgrade(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        capsnet.load(copy)


def rewrite_settings(path, change):
    stored = _checkpoint.read(path, with_optimizer=True)
    change(stored.settings)
    _checkpoint.write(path, stored, stored.optimizer)


def test_a_run_from_before_some_settings_were_added_opens_and_resumes(run, tmp_path):
    old = shutil.copytree(run.path, tmp_path / "old")
    for name in ("best.h5", "last.h5"):
        rewrite_settings(old / name, lambda stored: [*map(stored.pop, ("leaky", "zoom", "axes"))])
    assert capsnet.load(old).evaluate() == run.result
    assert len(capsnet.train(resume=old, epochs=7, verbose=False).history) == 7


def test_a_setting_from_a_later_release_says_to_upgrade(copy):
    rewrite_settings(copy, lambda stored: stored.update(mixup=0.2))
    with pytest.raises(InputError, match=r"has the setting 'mixup'.*upgrade"):
        capsnet.load(copy)


def test_evaluation_heeds_a_subclass_that_changes_only_predict(run):
    class Contrary(capsnet.capsules.CapsNet):
        def predict(self, x):
            return {"scores": 1 - super().predict(x)["scores"]}

    assert run.result["accuracy"] == 1
    assert capsnet.load(run.path, Contrary).evaluate()["accuracy"] == 0


def test_another_hdf5_file_is_not_taken_for_a_checkpoint(tmp_path):
    h5py.File(tmp_path / "data.h5", "w").close()
    with pytest.raises(InputError, match="HDF5 file but not a checkpoint"):
        capsnet.load(tmp_path / "data.h5")
