import gzip

import numpy as np
import pytest

from capsnet.data._open import open_source
from capsnet.errors import InputError
from tests.formats.samples import (
    cifar_bytes,
    count_refusals,
    idx_bytes,
    pixels,
    saved,
    tar_bytes,
    write,
)

X, Y = pixels(6, 5, 7), np.array([0, 1, 2, 2, 1, 0], np.uint8)
ARRAYS = {"x_train": X, "y_train": Y, "x_test": X[:2], "y_test": Y[2:4]}
IDX_FILES = {
    "train-images.idx3-ubyte": idx_bytes(X),
    "train-labels-idx1-ubyte.gz": gzip.compress(idx_bytes(Y)),
    "t10k-images-idx3-ubyte": idx_bytes(X[:2]),
    "t10k-labels-idx1-ubyte": idx_bytes(Y[2:4]),
}
CIFAR_FILES = {"data_batch_1.bin": cifar_bytes(pixels(6, 3, 32, 32), Y)}


def open_npz(folder, **changes):
    arrays = {key: value for key, value in (ARRAYS | changes).items() if value is not None}
    np.savez(folder / "data.npz", **arrays)
    return open_source(folder / "data.npz")


def with_pixel(value):
    x = X / 255
    x[4, 1, 2] = value
    return x


def test_the_default_is_the_bundled_slice():
    source = open_source()
    assert (source.name, source.valid) == ("fashion-small", None)
    assert (source.train.x.shape, source.train.x.dtype) == ((2000, 1, 28, 28), np.uint8)
    assert np.bincount(source.train.y).tolist() == [200] * 10
    assert np.bincount(source.test.y).tolist() == [50] * 10
    assert source.class_names[source.train.y[0]] == "Ankle boot"
    assert not {x.tobytes() for x in source.train.x} & {x.tobytes() for x in source.test.x}


def test_npz_and_idx_give_the_same_source(tmp_path):
    for source in (open_npz(tmp_path), open_source(write(tmp_path / "idx", IDX_FILES))):
        np.testing.assert_array_equal(source.train.x, X[:, None], strict=True)
        np.testing.assert_array_equal(source.train.y, Y.astype(np.int64), strict=True)
        np.testing.assert_array_equal(source.test.x, X[:2, None])
        assert source.test.y.tolist() == [2, 2]
        assert source.class_names == ("0", "1", "2")


def test_the_name_opens_the_source_from_anywhere(tmp_path, monkeypatch):
    write(tmp_path / "mnist", IDX_FILES)
    monkeypatch.chdir(tmp_path)
    assert open_source("./mnist").name == str(tmp_path / "mnist")


@pytest.mark.parametrize("keys", [("x_valid", "y_valid"), ("X_val", "Y_val")])
def test_a_validation_part_is_used(tmp_path, keys):
    source = open_npz(tmp_path, x_test=None, y_test=None, **{keys[0]: X[:1], keys[1]: [1]})
    assert (source.valid.y.tolist(), source.test) == ([1], None)


def test_a_folder_may_hold_only_test_files(tmp_path):
    source = open_source(write(tmp_path, {k: v for k, v in IDX_FILES.items() if "t10k" in k}))
    assert (source.train, len(source.test), source.class_names) == (None, 2, ("2",))


def test_cifar_opens_as_a_folder_its_parent_or_an_archive(tmp_path):
    files = CIFAR_FILES | {"batches.meta.txt": b"ant\nbee\ncat\ndog\n"}
    folder = write(tmp_path / "cifar-10-batches-bin", files)
    write(tmp_path, {"archive": tar_bytes(files)})
    for path in (folder, tmp_path, tmp_path / "archive"):
        source = open_source(path)
        assert (source.train.x.shape, source.test) == ((6, 3, 32, 32), None)
        assert source.class_names == ("ant", "bee", "cat", "dog")


@pytest.mark.parametrize(
    "shape", [(1, 5, 7), (3, 5, 7), (3, 7, 7), (2, 9, 6), (20, 8, 8), (6, 9, 11)]
)
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["first", "last"])
def test_channels_may_come_first_or_last(shape, axes):
    x = pixels(6, *shape)
    np.testing.assert_array_equal(open_source((x.transpose(axes), Y)).train.x, x)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.int64, np.float16, np.float64])
def test_the_stored_dtype_is_kept(dtype):
    assert open_source((X.astype(dtype), Y)).train.x.dtype == dtype


def test_arrays_may_be_lists_and_may_lack_labels():
    source = open_source((X.tolist(), None))
    assert (source.train.x.shape, source.train.y, source.class_names) == ((6, 1, 5, 7), None, ())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_train": Y[:5]}, "x_train in .* has 6 images, but y_train in .* has 5 labels"),
        (
            {"x_train": with_pixel(np.nan)},
            "NaN or infinite pixels in 1 of 6 images, first in row 4",
        ),
        ({"x_train": with_pixel(1e300)}, "NaN or infinite"),
        ({"x_test": with_pixel(-np.inf)[3:5]}, "x_test .* NaN or infinite .* row 1"),
        ({"x_train": X[:0], "y_train": Y[:0]}, "x_train .* is empty"),
        ({"x_train": X.reshape(6, 35)}, r"\(6, 35\).*reshape"),
        ({"x_train": X.astype(str)}, "not pixels"),
        ({"x_train": X + 0j}, "not pixels"),
        ({"x_test": pixels(2, 7, 5)}, "x_test .* training images are 5×7 with 1 channel"),
        ({"y_train": None, "kind": Y}, "no y_train.* It holds 'x_train', .* 'kind'.*y_key"),
        (dict.fromkeys(ARRAYS) | {"arr_0": X}, "no labels for 'arr_0'. It holds 'arr_0'"),
        ({"x_test": None}, "no x_test for 'y_test'"),
        ({"y_test": [1, 3]}, "y_test .* '3' in row 1.* training rows have only 0 to 2"),
        ({"y_train": Y.astype(object)}, "y_train .* object array"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message) as caught:
        open_npz(tmp_path, **changes)
    assert str(tmp_path / "data.npz") in str(caught.value)


def test_test_rows_without_labels_are_left_out_only_if_labels_are_needed(tmp_path):
    source = open_npz(tmp_path, y_test=None)
    assert (list(source.parts), source.train.y.tolist()) == (["train"], list(Y))
    (note,) = source.notes
    assert note.startswith("x_test in ")
    assert "no labels, such as y_test, so it is left out" in note
    unlabelled = open_source(tmp_path / "data.npz", needs_labels=False)
    assert (len(unlabelled.test), unlabelled.notes) == (2, ())


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ({}, "gone.npz", "gone.npz' does not exist"),
        ({}, "", "It holds nothing"),
        ({"a.pdf": b""}, "", "no data that can be read. It holds 'a.pdf'"),
        ({"a.npz": b""}, "a.npz", "damaged or cut off"),
        ({"a.npz": saved(np.savez, **ARRAYS)[:-30]}, "a.npz", "damaged or cut off"),
        ({"a.npy": saved(np.save, X)}, "a.npy", "np.savez"),
        ({"a.pdf": b"%PDF"}, "a.pdf", "not a kind of data"),
        (IDX_FILES, "t10k-images-idx3-ubyte", "Give its folder"),
        ({"t10k-images-idx3-ubyte": b""}, "", "but no t10k-labels-idx1-ubyte"),
        (IDX_FILES | {"t10k-labels-idx1-ubyte": idx_bytes(Y)}, "", "2 images, but .* 6 labels"),
        ({"data_batch_1": b"\x80\x02"}, "", "Python version of CIFAR"),
        (CIFAR_FILES | {"batches.meta.txt": b"a\nb"}, "", "'2' in row 2, which is out of range"),
        ({}, "x" * 300, "cannot read"),
    ],
    ids=range(13),
)
def test_a_bad_path_is_refused(tmp_path, files, given, message):
    with pytest.raises(InputError, match=message):
        open_source(write(tmp_path, files) / given)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("MNIST", "Did you mean 'mnist'"),
        ("fashion_mnist", "Did you mean 'fashion-mnist'"),
        ("cifar-10", "Did you mean 'cifar10'"),
        ("", "does not exist"),
        (X, "a pair of arrays"),
        (([X[0], X[1, :3]], [0, 1]), "rows that all have one shape"),
    ],
)
def test_a_bad_argument_is_refused(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        open_source(data)


@pytest.mark.parametrize("name", IDX_FILES)
def test_a_mutated_folder_gives_a_source_or_an_input_error(tmp_path, name):
    write(tmp_path, IDX_FILES)
    assert count_refusals(lambda: open_source(tmp_path), tmp_path / name, IDX_FILES[name], 60) > 30


def test_a_mutated_npz_gives_a_source_or_an_input_error(tmp_path):
    path = tmp_path / "data.npz"
    assert count_refusals(lambda: open_source(path), path, saved(np.savez, **ARRAYS)) > 100
