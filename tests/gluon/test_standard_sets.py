import gzip
import hashlib
from dataclasses import replace

import numpy as np
import pytest

from capsnet import nd
from capsnet.data import _named
from capsnet.data._catalogue import NAMED_SETS
from capsnet.errors import InputError
from capsnet.gluon.data import DataLoader, vision
from tests.formats.samples import cifar_bytes, idx_bytes, pixels, tar_bytes, write

GREY, COLOUR = pixels(5, 4, 3), pixels(5, 3, 32, 32)
LABELS, FINE = np.uint8([7, 0, 9, 7, 3]), np.uint8([99, 1, 50, 20, 4])
TRAIN, TEST = slice(3), slice(3, None)


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("MXNET_HOME", raising=False)


def idx_files(labels=LABELS):
    return {
        f"{prefix}-{kind}-ubyte.gz": gzip.compress(idx_bytes(array[rows]))
        for prefix, rows in (("train", TRAIN), ("t10k", TEST))
        for kind, array in (("images-idx3", GREY), ("labels-idx1", labels))
    }


def make_official(monkeypatch, name, labels):
    hashes = {
        (part, kind): hashlib.sha256(idx_bytes(array[rows])).hexdigest()
        for part, rows in (("train", TRAIN), ("test", TEST))
        for kind, array in (("images", GREY), ("labels", labels))
    }
    monkeypatch.setitem(NAMED_SETS, name, replace(NAMED_SETS[name], idx_sha256=hashes))


def cifar10_files():
    batches = {"data_batch_1": slice(1), "data_batch_2": slice(1, 3), "test_batch": TEST}
    return {f"{name}.bin": cifar_bytes(COLOUR[at], LABELS[at]) for name, at in batches.items()}


def cifar100_files():
    records = np.c_[LABELS, FINE, COLOUR.reshape(5, -1)]
    return {"train.bin": records[TRAIN].tobytes(), "test.bin": records[TEST].tobytes()}


def assert_holds(open_part, images, labels):
    images = images[..., None] if images.ndim == 3 else images.transpose(0, 2, 3, 1)
    for train, rows in ((True, TRAIN), (False, TEST)):
        dataset = open_part(train=train)
        assert (type(dataset._data), type(dataset._label)) == (nd.NDArray, np.ndarray)
        np.testing.assert_array_equal(dataset._data.asnumpy(), images[rows], strict=True)
        np.testing.assert_array_equal(dataset._label, labels[rows].astype("int32"), strict=True)


@pytest.mark.parametrize(
    ("kind", "name", "files", "images"),
    [
        (vision.MNIST, "mnist", idx_files, GREY),
        (vision.FashionMNIST, "fashion-mnist", idx_files, GREY),
        (vision.CIFAR10, "cifar10", cifar10_files, COLOUR),
        (vision.CIFAR100, "cifar100", cifar100_files, COLOUR),
    ],
)
def test_the_files_that_mxnet_left_are_used(tmp_path, kind, name, files, images):
    write(tmp_path / ".mxnet/datasets" / name, files())
    assert_holds(kind, images, LABELS)


def test_mxnet_home_moves_the_usual_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_HOME", str(tmp_path / "elsewhere"))
    write(tmp_path / "elsewhere/datasets/mnist", idx_files())
    assert_holds(vision.MNIST, GREY, LABELS)


def test_a_root_may_hold_the_archives(tmp_path):
    nested = {f"cifar-100-binary/{name}": content for name, content in cifar100_files().items()}
    archives = {"cifar-10-binary.tar.gz": cifar10_files(), "cifar-100-binary.tar.gz": nested}
    write(tmp_path / "data", {name: tar_bytes(files) for name, files in archives.items()})
    assert_holds(lambda train: vision.CIFAR10("~/data", train), COLOUR, LABELS)
    assert_holds(lambda train: vision.CIFAR100("~/data", True, train), COLOUR, FINE)


def test_a_root_with_the_other_sets_files_is_passed_over(tmp_path, monkeypatch):
    make_official(monkeypatch, "mnist", LABELS)
    make_official(monkeypatch, "fashion-mnist", 9 - LABELS)
    root = write(tmp_path / "data", idx_files())
    write(tmp_path / "capsnet/fashion-mnist", idx_files(9 - LABELS))
    assert_holds(lambda train: vision.FashionMNIST(root, train), GREY, 9 - LABELS)
    assert_holds(lambda train: vision.MNIST(root, train), GREY, LABELS)


def test_cifar100_is_found_where_the_other_sets_are(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPSNET_DATA", str(tmp_path / "sets"))
    write(tmp_path / "sets/cifar100", cifar100_files())
    assert_holds(vision.CIFAR100, COLOUR, LABELS)


def test_cifar100_is_read_from_its_download(monkeypatch):
    def download(file, mirrors, folder):
        write(folder, {file.name: tar_bytes(cifar100_files())})

    monkeypatch.setattr(_named, "download", download)
    assert_holds(vision.CIFAR100, COLOUR, LABELS)


@pytest.mark.parametrize(
    ("kind", "file"),
    [(vision.MNIST, "t10k-images"), (vision.CIFAR10, "-10-bin"), (vision.CIFAR100, "-100-bin")],
)
def test_a_missing_set_says_what_to_fetch_and_leaves_nothing(tmp_path, kind, file):
    with pytest.raises(InputError, match=file):
        kind()
    assert not list(tmp_path.iterdir())


def test_damaged_files_are_named(tmp_path):
    write(tmp_path, idx_files(LABELS[:4]) | {"train.bin": cifar100_files()["train.bin"][:-1]})
    with pytest.raises(InputError, match=r"t10k-images.*do not belong together"):
        vision.MNIST(tmp_path, train=False)
    with pytest.raises(InputError, match=r"train\.bin.*3,074"):
        vision.CIFAR100(tmp_path)


def test_a_program_may_keep_some_rows_by_assigning_them(tmp_path):
    dataset = vision.MNIST(write(tmp_path, idx_files()), transform=lambda x, y: (x[0], y + 1))
    kept = np.flatnonzero(dataset._label > 0)
    dataset._data, dataset._label = dataset._data[kept], dataset._label[kept]
    [(images, labels)] = DataLoader(dataset, 9)
    assert images.asnumpy().tolist() == GREY[[0, 2], 0, :, None].tolist()
    assert (labels.asnumpy().tolist(), labels.dtype) == ([8, 10], np.int32)
