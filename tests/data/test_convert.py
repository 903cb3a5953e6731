import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import capsnet
from capsnet.data import convert
from capsnet.errors import InputError
from tests.cli.running import capsnet_command
from tests.data.stores import X, Y, labels_of, opened, shrink_limits
from tests.data.test_hdf5 import FUEL
from tests.formats.samples import saved, write
from tests.training.helpers import TINY, UNDRAWN, save_toy, toy_images


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "out.h5"


def save_pictures(folder, as_stored):
    for row, (image, label) in enumerate(zip(*toy_images(24), strict=True)):
        (folder / "bça"[label]).mkdir(parents=True, exist_ok=True)
        name = folder / "bça"[label] / f"patient{row // 4} {row}.png"
        Image.fromarray(as_stored(image)).save(name)
    return folder


def trained(data, out, **settings):
    run = capsnet.train(data=data, out=out, verbose=False, **settings)
    return run, [{**line, "seconds": 0} for line in run.history]


def test_the_file_has_the_layout_that_fuel_writes(out):
    convert(FUEL / "contiguous.hdf5", out)
    with h5py.File(out) as ours, h5py.File(FUEL / "contiguous.hdf5") as fuels:
        assert ours.attrs["split"].dtype == fuels.attrs["split"].dtype
        for field in ("split", "source", "start", "stop", "available", "comment"):
            assert_array_equal(ours.attrs["split"][field], fuels.attrs["split"][field])
        assert not any(ours.attrs["split"]["indices"])
        assert_array_equal(ours["features"][:], fuels["features"][:], strict=True)
        names = ours["class_names"][:][ours["targets"][:]]
        assert_array_equal(names.astype(int), fuels["targets"][:])
        for source in ("features", "targets"):
            assert [d.label for d in ours[source].dims] == [d.label for d in fuels[source].dims]


@pytest.mark.parametrize("name", ["out.h5", "out.tfrecord"])
def test_arrays_keep_their_parts_and_class_names(tmp_path, name):
    names = ("z", "b", "é", "unused")
    convert((X, Y), tmp_path / name, valid=(X[:2], Y[:2]), test=(X[4:5], [2]), class_names=names)
    source = opened(tmp_path / name)
    assert (source.class_names, labels_of(source, "test")) == (names, ["é"])
    assert_array_equal(source.train.x[:], X, strict=True)
    assert_array_equal(source.valid.x[:], X[:2])


def test_streamed_video_without_labels_keeps_its_axes(tmp_path, out, monkeypatch):
    shrink_limits(monkeypatch)
    np.save(tmp_path / "moving.npy", X.swapaxes(0, 1))
    convert(tmp_path / "moving.npy", out, axes="TNHW")
    part = opened(out, needs_labels=False).train
    assert_array_equal(part.x[:], X[:, :, None], strict=True)
    assert part.y is None


def test_a_part_without_labels_is_marked_so(out):
    convert((X, Y), out, test=X[:3])
    with h5py.File(out) as file:
        assert file.attrs["split"]["available"].tolist() == [True, True, True, False]
    assert_array_equal(opened(out, needs_labels=False).test.x, X[:3])


def test_parts_of_two_types_come_to_one_scale(out):
    convert((X, Y), out, test=(X[:3] / 255, Y[:3]))
    np.testing.assert_allclose(opened(out).test.x, X[:3], atol=1e-4)


@pytest.mark.parametrize(
    "as_stored",
    [lambda image: image, lambda image: image[..., 0].astype(np.uint16) * 9 + 100],
    ids=["colour", "12 bits"],
)
def test_converted_pictures_train_as_their_folder_does(tmp_path, out, as_stored):
    folder = save_pictures(tmp_path / "pictures", as_stored)
    capsnet_command("convert", folder, out, "--image-size", "8x9", "--set", r"group=patient\d")
    source, converted = opened(folder, group=r"patient\d"), opened(out)
    assert converted.class_names == ("a", "b", "ç")
    assert_array_equal(converted.train.ids, source.train.ids)
    assert_array_equal(converted.train.groups, source.train.groups)
    settings = TINY | {"epochs": 1, "valid_fraction": 0.3}
    _, expected = trained(folder, tmp_path / "a", image_size=(8, 9), group=r"patient\d", **settings)
    assert trained(out, tmp_path / "b", **settings)[1] == expected


def test_a_converted_file_trains_tests_and_predicts_as_its_source_does(tmp_path, out):
    source = save_toy(tmp_path / "toy.npz")
    assert capsnet_command("convert", source, out).stdout == f"{out}\n"
    (first, expected), (second, history) = (
        trained(data, tmp_path / data.stem, **TINY | {"epochs": 1}) for data in (source, out)
    )
    assert (history, second.evaluate()) == (expected, first.evaluate())
    answers = [capsnet_command("predict", tmp_path / "toy", data).stdout for data in (source, out)]
    assert answers[0].replace(str(source), str(out)) == answers[1]


@pytest.mark.parametrize(
    ("header", "row", "kind"),
    [
        ("id,a,b,price", "{n},{third:.0f},{n}.25,{square}", "f"),
        ("a;town;price", "1.{n:03};{town};{square},5", "O"),
        ("a,code,price", "{n},0{third:.0f},{square}", "O"),
        ("", "{n} 0.{n}5 {square}", "f"),
    ],
)
def test_a_converted_table_trains_as_its_source_does(tmp_path, out, header, row, kind):
    lines = [
        row.format(n=n, third=n % 3, square=n * n, town=["Zürich", ""][n % 2]) for n in range(30)
    ]
    source = write(tmp_path, {"a.csv": "\n".join([header, *lines]).encode()}) / "a.csv"
    convert(source, out)
    with h5py.File(out) as file:
        assert file["features"].dtype.kind == kind
    settings = {"epochs": 1, "target": "price" if header else (), **UNDRAWN}
    runs = [trained(data, tmp_path / data.stem, **settings) for data in (source, out)]
    assert runs[0][1] == runs[1][1]


def test_a_table_of_arrays_is_stored_as_fuel_expects(tmp_path, out):
    x, y = X[:, 0, 0].astype(np.float32), np.array(["p", "q", "r"])[Y]
    convert((x, y), out)
    with h5py.File(out) as file:
        assert_array_equal(file["features"][:], x, strict=True)
    runs = [
        trained(d, tmp_path / n, epochs=1, **UNDRAWN) for n, d in {"a": (x, y), "b": out}.items()
    ]
    assert runs[0][1] == runs[1][1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.h5 a.h5", "is the source"),
        ("a.h5 link.h5", "is the source"),
        (". more.tfrecord", "is the source"),
        ("a.h5 best.h5", "checkpoint"),
        ("a.h5 b.npz", "End its name in .h5"),
        ("a.h5 a.h5/b.h5", "cannot write"),
        ("a.h5 b.h5 --set x_kye=x", "Did you mean 'x_key'"),
        ("a.h5 b.h5 --set crop=random", "crop=center"),
        ("a.h5 b.h5 --image-size 0", "at least 1"),
        ("halves.npz b.h5", "label 0.5 in row 1"),
        ("objects.npz b.h5", "object array"),
        ("toy-regression b.tfrecord", "is a table"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FUEL / "contiguous.hdf5", "a.h5")
    (tmp_path / "link.h5").symlink_to("a.h5")
    write(tmp_path, {"halves.npz": saved(np.savez, x=X, y=Y / 2)})
    write(tmp_path, {"objects.npz": saved(np.savez, x=Y, y=Y.astype(object))})
    with h5py.File("best.h5", "w") as file:
        file.attrs["format_version"], file["parameters/weight"] = 1, Y
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in capsnet_command("convert", *arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_leaves_the_old_file(out, monkeypatch):
    convert((X, Y), out)
    usage = shutil.disk_usage(out.parent)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(InputError, match=r"cannot write .* the disk has 100 free"):
        convert((X[:3], Y[:3]), out)
    assert (list(out.parent.iterdir()), len(opened(out).train)) == ([out], 24)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"imagesize": 4}, "no setting 'imagesize'. Did you mean 'image_size'"),
        ({"white": 255}, "no setting 'white'. It has image_size, "),
        ({"image_size": 0}, "image_size takes whole numbers from 1"),
        ({"image_size": (2, 3, 4)}, "a height and a width"),
        ({"header_row": True}, "header_row takes whole numbers"),
        ({"crop": "middle"}, "crop must be one of"),
        ({"axes": ["N", "H"]}, "axes takes text"),
    ],
)
def test_a_bad_setting_is_refused(out, settings, message):
    with pytest.raises(InputError, match=message):
        convert((X, Y), out, **settings)


def test_settings_are_keywords_and_the_result_says_what_was_written(out, tmp_path):
    done = convert((X, Y), out, image_size=[2, 4], color="grey", labels=None)
    assert (done.path, opened(out).train.x.shape) == (out, (24, 1, 2, 4))
    assert str(done) == "Wrote 24 train images, 2×4 with 1 channel, uint8, 3 classes."
    (tmp_path / "a.csv").write_text("a!b\n1!2\n3!4\n")
    assert "2 columns" in convert(tmp_path / "a.csv", out, separator="!", target=1).summary
