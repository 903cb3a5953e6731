import gzip
import pickle
import struct
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from capsnet.data._rows import Rows
from capsnet.data._tables.source import is_table, open_tables
from capsnet.errors import InputError
from capsnet.formats._layout import Layout
from capsnet.formats._refusals import refuse_unread_kind
from tests.data.stores import X, Y, labels_of, opened, save_hdf5, shrink_limits
from tests.formats.samples import count_refusals, saved, write


def save_npz(path, arrays):
    np.savez(path.with_suffix(".npz"), **arrays)
    return path.with_suffix(".npz")


def save_folder(folder, arrays):
    for key, value in arrays.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / key, value)
    return folder


@pytest.mark.parametrize("save", [save_npz, save_hdf5, save_folder])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ("X_{}", "Y_{}"),
        ("{}_images", "{}_labels"),
        ("{}X", "{}Y"),
        ("x{}", "y{}"),
        ("{}_set_x", "{}_set_y"),
        ("{}/data", "{}/label"),
    ],
)
def test_the_usual_names_are_found(tmp_path, save, x, y):
    rows = {"train": slice(12), "val": slice(12, 20), "test": slice(20, 24)}
    arrays = {x.format(part): X[r] for part, r in rows.items()}
    arrays |= {y.format(part): Y[r] for part, r in rows.items()}
    source = opened(save(tmp_path / "data", arrays | {"mean": X[0]}))
    for part, r in zip((source.train, source.valid, source.test), rows.values(), strict=True):
        assert_array_equal(part.x, X[r])
        assert_array_equal(part.y, Y[r])


@pytest.mark.parametrize(
    ("x", "y"),
    [("arr_0", "arr_1"), ("images", "labels"), ("data", "target"), ("scans", "y"), ("a/x", "a/y")],
)
def test_a_lone_pair_is_the_training_part(tmp_path, x, y):
    source = opened(save_npz(tmp_path / "data", {y: Y, x: X}))
    assert_array_equal(source.train.x, X)
    assert_array_equal(source.train.y, Y)


@pytest.mark.parametrize("prefix", ["", "train/", "/train/"])
def test_a_key_names_its_array_in_every_part(tmp_path, prefix):
    arrays = {"train/ct": X, "train/x": X + 1, "train/grade": Y, "train/y": Y[::-1], "train/id": Y}
    path = save_hdf5(tmp_path / "data", arrays | {"test/ct": X[:2], "test/grade": Y[1:3]})
    source = opened(path, x_key=f"{prefix}ct", y_key=f"{prefix}grade", group=f"{prefix}id")
    assert_array_equal(source.train.x, X)
    assert_array_equal(source.train.groups, Y)
    assert (source.train.y.tolist(), source.test.y.tolist()) == (Y.tolist(), [1, 2])


@pytest.mark.parametrize("setting", ["x_key", "y_key", "group"])
def test_a_wrong_key_is_refused_but_later_data_may_use_the_usual_names(tmp_path, setting):
    path = save_npz(tmp_path / "data", {"x": X, "y": Y})
    with pytest.raises(InputError, match=f"no 'ct', which {setting} names. It holds 'x', 'y'"):
        opened(path, **{setting: "ct"})
    assert_array_equal(opened(path, like=(3, 5, 7), **{setting: "ct"}).train.y, Y)


@pytest.mark.parametrize(
    ("y", "names", "expected"),
    [
        (Y, ["z", "b", "m", "unused"], ("z", "b", "m", "unused")),
        (np.eye(3)[Y], [b"z", b"b", b"m"], ("z", "b", "m")),
        (Y + 1, ["z", "b", "m"], ("1", "2", "3")),
        (Y, ["z", "b", "z"], ("0", "1", "2")),
        (Y, np.array(["z", "b", "m"], object), ("0", "1", "2")),
    ],
)
def test_class_names_are_used_where_they_fit_and_else_a_note_says_so(tmp_path, y, names, expected):
    source = opened(save_npz(tmp_path / "data", {"x": X, "y": y, "class_names": names}))
    assert (source.class_names, bool(source.notes)) == (expected, expected[0].isdecimal())


@pytest.mark.parametrize(
    ("x", "y"),
    [("x_test", "y_test"), ("images", "labels"), ("ct_X", "ct_y"), ("scans", "scans_labels")],
)
def test_a_npy_file_takes_its_labels_from_beside_it(tmp_path, x, y):
    save_folder(tmp_path, {x: X, y: Y, "y_train": Y[::-1], "other_labels": Y[::-1]})
    assert_array_equal(opened(tmp_path / f"{x}.npy").train.y, Y)


def test_names_of_rows_that_cannot_be_read_do_not_stop_a_run(tmp_path):
    source = opened(save_npz(tmp_path / "data", {"x": X, "y": Y, "filenames": Y.astype(object)}))
    assert source.train.ids.tolist() == list(range(24))
    assert "object array" in source.notes[0]


WORDS = ["sea lion", "ant", "big brown bear"] * 8


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (saved(np.save, WORDS), WORDS),
        ("\n".join(WORDS).encode(), WORDS),
        ("\r\n".join(["species", *WORDS, ""]).encode("utf-16"), WORDS),
        ("\n".join(["a b", "c d"] * 12).encode(), ["a b", "c d"] * 12),
        ("\n".join(["id;Label", *(f"{n};{w}" for n, w in enumerate(WORDS))]).encode(), WORDS),
        (saved(np.savetxt, Y), Y.astype(str).tolist()),
    ],
    ids=range(6),
)
def test_the_setting_names_a_file_of_labels(tmp_path, content, expected):
    write(tmp_path, {"a.npy": saved(np.save, X), "answers": content})
    assert labels_of(opened(tmp_path / "a.npy", labels="answers")) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["label", *WORDS[1:]], r"24 images, but .* 23 labels"),
        ([*map(str, range(25))], r"24 images, but .* 25 labels"),
        (["id,label", *["1,a"] * 9, "2,b,c", *["1,a"] * 14], "row 11 .* has 3 cells"),
        (["id,kind", *["1,a"] * 24], "which column .* --target"),
    ],
)
def test_a_file_of_labels_that_does_not_fit_is_refused(tmp_path, lines, message):
    write(tmp_path, {"a.npy": saved(np.save, X), "b": "\n".join(lines).encode()})
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "a.npy", labels="b")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("axes", "dtype"), [("NCHW", "u1"), ("NHWC", ">f4"), ("CNWH", "u2")])
def test_streamed_rows_are_right(tmp_path, monkeypatch, save, order, axes, dtype):
    shrink_limits(monkeypatch)
    stored = X.transpose(["NCHW".index(axis) for axis in axes]).astype(dtype, order=order)
    write(tmp_path, {"data": saved(save, stored)})
    x = opened(tmp_path / "data", needs_labels=False, axes=axes).train.x
    assert isinstance(x, Rows) or order == "F" or axes == "CNWH" or save is np.savez_compressed
    for rows in (slice(None), np.array([23, 4, 5, 0, 4, 13])):
        assert_array_equal(x[rows], X[rows].astype(dtype[-2:]), strict=True)


def test_a_streamed_archive_must_pass_its_checksum(tmp_path, monkeypatch):
    shrink_limits(monkeypatch)
    write(tmp_path, {"data": saved(np.savez, x=X, y=Y).replace(X[9].tobytes(), X[8].tobytes())})
    with pytest.raises(InputError, match=r"CRC.*x\.npy"):
        opened(tmp_path / "data")


def test_a_file_that_shrinks_in_training_is_named(tmp_path, monkeypatch):
    shrink_limits(monkeypatch)
    x = opened(save_folder(tmp_path, {"x": X, "y": Y})).train.x
    np.save(tmp_path / "x.npy", X[:1])
    with pytest.raises(InputError, match=r"x\.npy has changed"):
        x[20:]


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_mutated_streamed_file_gives_data_or_an_input_error(tmp_path, monkeypatch, save):
    shrink_limits(monkeypatch)
    path = tmp_path / "data"
    content = saved(save, X[:2])
    assert count_refusals(lambda: opened(path, False).train.x[:], path, content, 100) > 50


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_a_mutated_text_table_gives_rows_or_an_input_error(tmp_path, separator):
    path = tmp_path / "data.csv"
    content = 'a,b,c\n1,"x y",2.5\n3,"é",4\n5,z,\n'.replace(",\n", ",6\n").replace(",", separator)
    assert count_refusals(lambda: open_tables(path, Layout()), path, content.encode(), 80) > 3


def test_a_mutated_file_of_labels_gives_data_or_an_input_error(tmp_path):
    np.save(tmp_path / "a.npy", X)
    path, content = tmp_path / "answers", "\n".join(WORDS).encode()
    assert count_refusals(lambda: opened(tmp_path / "a.npy", labels=str(path)), path, content, 60)


def test_pictures_win_over_arrays_beside_them_only_if_they_have_folders(tmp_path):
    save_folder(tmp_path, {"features": X, "labels": Y})
    for name, count in {"cats": 24, "dogs": 2}.items():
        (tmp_path / name).mkdir()
        Image.fromarray(X[0, 0]).save(tmp_path / name / "a.png")
        assert len(opened(tmp_path).train) == count


def torch_file(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))


NIFTI = struct.pack("<i", 348) + bytes(340) + b"n+1\0"


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("data", pickle.dumps({"x": "a\n"}, 2), "pickle.load"),
        ("data.npy", pickle.dumps([X]), "pickle.load"),
        ("mnist.pkl.gz", gzip.compress(pickle.dumps([1], 0)), "pickle.load"),
        ("data.pt", saved(torch_file), "torch.load"),
        ("IM0001", bytes(128) + b"DICM", "pydicom"),
        ("brain.nii.gz", gzip.compress(NIFTI), "nibabel"),
        ("digits.mat", b"MATLAB 5.0 MAT-file\n", "loadmat"),
    ],
    ids=range(7),
)
def test_other_kinds_are_refused_with_the_way_to_convert_them(tmp_path, name, content, remedy):
    write(tmp_path, {name: content})
    assert not is_table(tmp_path / name)
    for path in (tmp_path / name, tmp_path):
        if (name, path) != ("data.npy", tmp_path):
            with pytest.raises(InputError, match=f"{name} .*{remedy}"):
                opened(path)


def test_text_is_never_taken_for_another_kind(tmp_path):
    content = ("a" * 128 + "DICM,b\n1,2\n").encode()
    assert refuse_unread_kind(write(tmp_path, {"a.csv": content}) / "a.csv") is None


@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 1_000_001), "1,000,001 columns"), ((1, 2**14, 2**14 + 1), "limit is 268,435,456")],
)
def test_the_limits_are_checked_before_reading(tmp_path, shape, message):
    path = tmp_path / "a.npy"
    np.lib.format.open_memmap(path, "w+", np.uint8, shape)  # A hole, which takes no space.
    with pytest.raises(InputError, match=message):
        open_tables(path, Layout()) if is_table(path) else opened(path, False)
