"""The settings for reading take effect on every kind of data, or say that they do not."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import capsnet
from capsnet.data import convert
from capsnet.data._folders import decoding
from capsnet.data._inputs import read_inputs
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._reading import Reading
from capsnet.data._records.shards import find_shards
from capsnet.errors import InputError
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._rows._splits import open_splits
from tests.data.folders.files import as_trained, fill, said, shades
from tests.data.stores import X, Y, opened, save_hdf5
from tests.training.helpers import TINY, toy_images

DARK = np.array([[0, 300], [600, 900]], np.uint16)
PARTED = [f"{part}/{y}/{n}.png" for part in ("train", "val", "test") for y in "ab" for n in "12"]


def trained(tmp_path, data, **settings):
    capsnet.train(data=data, out=tmp_path / "run", **TINY | {"epochs": 1} | settings)
    return capsnet.load(tmp_path / "run")


def test_color_gives_arrays_the_pixels_that_it_gives_files(tmp_path):
    fill(tmp_path, {f"{row}.png": image.transpose(1, 2, 0) for row, image in enumerate(X)})
    settings = {"color": "grey", "image_size": (4, 4)}
    grey = opened((X, Y), **settings).train.x[:]
    assert grey.shape == (24, 1, 4, 4)
    assert_array_equal(grey, opened(tmp_path, False, **settings).train.x[:])
    assert_array_equal(opened((X[:, 0], Y), color="rgb").train.x[:], X[:, [0, 0, 0]])
    with pytest.raises(InputError, match="these have 2 channels"):
        opened((X[:, :2], Y), color="grey")


def test_a_grey_run_takes_one_colour_array_for_one_picture(tmp_path):
    x, y = toy_images(24)
    run = trained(tmp_path, (x[..., 0], y), image_size=10)
    fill(tmp_path, {"one.png": x[0]})
    from_file = run.predict_files([tmp_path / "one.png"])[1]["scores"]
    assert_array_equal(run.predict(x[0])["scores"], from_file)
    with pytest.raises(InputError, match=r"the shape \(10, 13, 4\)"):
        run.predict(x[0][..., [0, 1, 2, 0]])


def test_bit_depth_overrules_the_guess_from_dark_pictures(tmp_path):
    fill(tmp_path, {"a.png": DARK})
    assert said(opened(tmp_path, False), "10-bit, with white at 1,023; --set bit_depth")
    for depth in (12, 16):
        pixels, _ = as_trained(opened(tmp_path, False, bit_depth=depth))
        assert_allclose(pixels[0, 0], DARK / (2**depth - 1), rtol=1e-6)
    with pytest.raises(InputError, match=r"a\.png reaches 900, which is more than 8 bits"):
        opened(tmp_path, False, bit_depth=8)
    with pytest.raises(InputError, match="bit_depth must be one of"):
        Reading(bit_depth=11)


@pytest.mark.parametrize(("white", "dtype"), [(255, "uint8"), (1023, "uint16"), (65535, "uint16")])
def test_bit_depth_brings_later_pictures_to_the_runs_white(tmp_path, white, dtype):
    run = Preprocessing((1, 2, 2), 0, white, dtype)
    reading = run.later(Reading(bit_depth=12))
    later = opened(fill(tmp_path, {"a.png": DARK}), False, **vars(reading)).train
    assert_allclose(run.scale(run.conform(later).x[:])[0, 0], DARK / 4095, atol=1e-3)


def test_only_the_part_that_is_wanted_is_decoded(tmp_path, monkeypatch):
    run = trained(tmp_path, fill(tmp_path / "photos", shades(*PARTED)), image_size=10)
    decode, parts = decoding.decode_image, []

    def spy(content, name, side):
        parts.append(name.split("/")[-3])
        return decode(content, name, side)

    monkeypatch.setattr(decoding, "decode_image", spy)
    assert run.evaluate()["split"] == "test"
    run.export_embeddings(part="valid")
    assert parts == ["test"] * 4 + ["val"] * 4


def test_test_data_may_not_be_files_that_are_trained_on(tmp_path):
    folder = fill(tmp_path / "photos", shades(*PARTED))
    with pytest.raises(InputError, match="4 of the test data's 4 files are training files too"):
        trained(tmp_path, folder, test_data=folder / "train", image_size=10)


def test_settings_for_other_kinds_of_data_do_not_pass_in_silence(tmp_path):
    folder = fill(tmp_path / "photos", shades(*PARTED))
    assert said(opened(folder, x_key="ct", axes="NCWH"), "no use of x_key and axes")
    assert said(opened((X, Y), axes="NCHW", record_shape=(3,)), "no use of record_shape")
    with pytest.raises(InputError, match="labels is for pictures and array files"):
        opened("fashion-small", labels="mine.csv")


@pytest.mark.parametrize("name", ["data.h5", "plain.h5", "data.tfrecord"])
def test_later_data_without_the_runs_key_says_so(tmp_path, name):
    if name == "plain.h5":
        save_hdf5(tmp_path / name, {"x": X, "y": Y})
    else:
        convert((X, Y), tmp_path / name)
    assert said(opened(tmp_path / name, y_key="fine", like=X.shape[1:]), "has no 'fine'")


def test_labels_for_a_later_array_must_fit_it(tmp_path):
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    np.save(tmp_path / "few.npy", Y[:5])
    with pytest.raises(InputError, match="has 5 labels"):
        opened(tmp_path / "data.npz", labels=str(tmp_path / "few.npy"), like=X.shape[1:])


def test_y_key_names_the_file_beside_an_array(tmp_path):
    for name, array in {"x": X, "y": Y, "grade": Y[::-1]}.items():
        np.save(tmp_path / name, array)
    assert_array_equal(opened(tmp_path / "x.npy", y_key="grade").train.y, Y[::-1])
    with pytest.raises(InputError, match="no file of 'age' beside it, which y_key names"):
        opened(tmp_path / "x.npy", y_key="age")


@pytest.mark.parametrize("other", [{"arr_2": X}, {"split": Y}, {"is_train": Y}])
def test_arrays_that_may_be_a_part_are_named_if_unused(tmp_path, other):
    np.savez(tmp_path / "data.npz", X, Y, weights=Y, **other)
    assert said(opened(tmp_path / "data.npz"), f"no use is made of {next(iter(other))!r};")


def test_eval_shards_beside_dev_shards_are_the_test_part(tmp_path):
    fill(tmp_path, {f"{name}.tfrecord": b"" for name in ("train", "dev", "eval")})
    found = {
        part: [file.stem for file in files] for part, files in find_shards(tmp_path)[0].items()
    }
    assert found == {"train": ["train"], "valid": ["dev"], "test": ["eval"]}


def test_converted_records_keep_their_groups_unasked(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y, site=np.arange(24) // 6, x_test=X[:2], y_test=Y[:2])
    convert(tmp_path / "a.npz", tmp_path / "a.tfrecord", group="site")
    groups = opened(tmp_path / "a.tfrecord").train.groups
    assert_array_equal(groups.astype(int), np.arange(24) // 6)


@pytest.mark.parametrize("kind", ["npz", "h5"])
def test_labels_may_be_an_array_file_of_their_own(tmp_path, kind):
    images, labels = save_hdf5(tmp_path / "x.h5", {"x": X}), tmp_path / f"y.{kind}"

    def labelled(arrays, **settings):
        save_hdf5(labels, arrays) if kind == "h5" else np.savez(labels, **arrays)
        return opened(images, labels=str(labels), **settings).train.y

    assert_array_equal(labelled({"any": Y.reshape(-1, 1, 1, 1)}), Y)
    assert_array_equal(labelled({"y": Y, "fine": Y[::-1]}, y_key="fine"), Y[::-1])
    with pytest.raises(InputError, match="cannot tell where the labels are"):
        labelled({"a": Y, "b": Y})


@pytest.mark.parametrize(
    "setting", [{"labels": "y.csv"}, {"y_key": "a"}, {"color": "grey"}, {"crop": "center"}]
)
def test_a_table_refuses_the_settings_that_it_would_ignore(tmp_path, setting):
    fill(tmp_path, {"t.csv": "a,b\n" + "".join(f"{n},{n % 7}.5\n" for n in range(20))})
    with pytest.raises(InputError, match=f"{next(iter(setting))} is for "):
        open_splits(DataSettings(data=str(tmp_path / "t.csv"), **setting), {})


def test_predictions_name_an_array_files_rows_and_part(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x_train=X, x_test=X[:2], ids_test=["p", "q"])
    names, _, notes = read_inputs([path], Preprocessing(X.shape[1:], 0, 255, "uint8"))
    assert names == [f"{path}[p]", f"{path}[q]"]
    assert notes == (f"the inputs are the test part of {path}",)


@pytest.mark.parametrize("name", ["ct.h5", "ct.tfrecord"])
def test_converted_scans_keep_their_white(tmp_path, name):
    convert(fill(tmp_path / "ct", {"a.png": DARK + 2000}), tmp_path / name)
    _, preprocessing = as_trained(opened(tmp_path / name, False))
    assert (preprocessing.black, preprocessing.white) == (0, 4095)


def test_a_full_picture_among_later_scans_is_not_called_clipped(tmp_path):
    fill(tmp_path, {"scan.png": DARK * 4, "full.png": DARK * 70})
    assert not opened(tmp_path, False, like=(1, 2, 2), white=4095).notes


@pytest.mark.parametrize(("fraction", "part", "count"), [(0, None, 2), (0.25, "test", 4)])
def test_a_partly_labelled_folder_is_embedded_as_it_was_cut(tmp_path, fraction, part, count):
    table = "file,label\n" + "".join(f"{n}.png,{'ab'[n % 2]}\n" for n in range(16))
    folder = fill(tmp_path / "photos", shades(*(f"{n}.png" for n in range(20))) | {"a.csv": table})
    run = trained(tmp_path, folder, image_size=10, test_fraction=fraction)
    run.export_embeddings(tmp_path / "map", part=part)
    with h5py.File(tmp_path / "map" / "embeddings.h5") as file:
        assert len(file["vectors"]) == count
