import pickle

import numpy as np
import pytest

from capsnet.errors import InputError
from capsnet.formats._cifar import read_cifar
from tests.formats.samples import cifar_bytes, count_refusals, pixels, tar_bytes, write

IMAGES = pixels(4, 3, 32, 32)
FILES = {
    "data_batch_10.bin": cifar_bytes(IMAGES[2:3], [0]),
    "data_batch_2.bin": cifar_bytes(IMAGES[:2], [1, 0]),
    "test_batch.bin": cifar_bytes(IMAGES[3:], [1]),
    "batches.meta.txt": b"cat\nsea lion\n\n",
}


def check(cifar):
    np.testing.assert_array_equal(cifar.parts["train"][0], IMAGES[:3], strict=True)
    np.testing.assert_array_equal(cifar.parts["test"][0], IMAGES[3:], strict=True)
    assert [labels.tolist() for _, labels in cifar.parts.values()] == [[1, 0, 0], [1]]
    assert cifar.class_names == ("cat", "sea lion")


def test_a_folder_is_read_in_batch_order(tmp_path):
    check(read_cifar(write(tmp_path, FILES)))


@pytest.mark.parametrize("folder", ["cifar-10-batches-bin", "..", "{tmp}/absolute"])
def test_an_archive_is_read_and_nothing_is_unpacked(tmp_path, monkeypatch, folder):
    members = {f"{folder.format(tmp=tmp_path)}/{name}": data for name, data in FILES.items()}
    inner = write(tmp_path / "inner", {"cifar.tar.gz": tar_bytes(members)})
    monkeypatch.chdir(inner)
    check(read_cifar(inner / "cifar.tar.gz"))
    assert sorted(tmp_path.rglob("*")) == [inner, inner / "cifar.tar.gz"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n"])
def test_names_are_read_however_they_were_saved(tmp_path, encoding, newline):
    names = f"café{newline}sea lion".encode(encoding)
    cifar = read_cifar(write(tmp_path, FILES | {"batches.meta.txt": names}))
    assert cifar.class_names == ("café", "sea lion")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("test_batch.bin", bytes(3072), "3,072 bytes, and each image takes 3,073"),
        ("data_batch_2.bin", b"", "0 bytes"),
        ("batches.meta.txt", b"\n", "names no class"),
        ("batches.meta.txt", b"cat\ncat\n", "'cat' 2 times"),
        ("batches.meta.txt", "café\n".encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=range(5),
)
def test_damage_is_named(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_cifar(write(tmp_path, FILES | {name: content}))


def test_the_pickled_version_is_refused(tmp_path):
    files = {"data_batch_1": pickle.dumps({})}
    write(tmp_path, files | {"python.tar.gz": tar_bytes(files)})
    for path in (tmp_path, tmp_path / "python.tar.gz"):
        with pytest.raises(InputError, match=r"pickles.*cifar-10-binary"):
            read_cifar(path)


def test_an_archive_with_a_wrong_checksum_is_refused(tmp_path):
    content = bytearray(tar_bytes(FILES))
    content[-6] ^= 1
    with pytest.raises(InputError, match="CRC"):
        read_cifar(write(tmp_path, {"file": content}) / "file")


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_mutated_archives_give_data_or_an_input_error(tmp_path, mode):
    path = tmp_path / "file"
    assert count_refusals(lambda: read_cifar(path), path, tar_bytes(FILES, mode)) > 50


@pytest.mark.parametrize("name", ["test_batch.bin", "batches.meta.txt"])
def test_mutated_folders_give_data_or_an_input_error(tmp_path, name):
    write(tmp_path, FILES)
    assert count_refusals(lambda: read_cifar(tmp_path), tmp_path / name, FILES[name]) > 20
