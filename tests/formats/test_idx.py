import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from capsnet.errors import InputError
from capsnet.formats._idx import find_idx_files, read_idx
from tests.formats.samples import IDX_CODES, count_refusals, idx_bytes, pixels, write

VALID = idx_bytes(pixels(3, 4, 5))
PACKINGS = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


def test_values_are_big_endian(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(bytes.fromhex("00000b01 00000002 0102 fffe"))
    assert read_idx(path).tolist() == [258, -2]


@PACKINGS
@pytest.mark.parametrize("name", ["file", "file.gz"])
@pytest.mark.parametrize("dtype", IDX_CODES)
def test_every_type_is_read_whatever_the_name_says(tmp_path, dtype, name, pack):
    array = (pixels(3, 4, 5) - 100.25).astype(np.int64 if "int" in dtype else dtype).astype(dtype)
    (tmp_path / name).write_bytes(pack(idx_bytes(array)))
    np.testing.assert_array_equal(read_idx(tmp_path / name), array, strict=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "ends inside its header"),
        (VALID[:10], "ends inside its header"),
        (VALID[:-1], "takes 60 bytes, and it holds 59"),
        (VALID + b"\0", "holds more"),
        (gzip.compress(VALID)[:-3], "cut off"),
        (b"<html>404</html>", "not an IDX file"),
    ],
    ids=range(6),
)
def test_damage_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"broken.*{cause}"):
        read_idx(write(tmp_path, {"broken": content}) / "broken")


@PACKINGS
def test_a_false_size_allocates_nothing(tmp_path, pack):
    write(tmp_path, {"file": pack(struct.pack(">4I", 0x803, 1000, 1000, 1000) + bytes(9))})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="1,000,000,000 bytes, and it holds 9"):
            read_idx(tmp_path / "file")
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("train-images-idx3-ubyte.gz", ("train", "images")),
        ("train-images.idx3-ubyte", ("train", "images")),
        ("t10k-labels.idx1-ubyte", ("test", "labels")),
        ("TRAIN_LABELS_IDX1_UBYTE.GZ", ("train", "labels")),
        ("emnist-letters-test-images-idx3-ubyte.gz", ("test", "images")),
        ("test-images.idx", ("test", "images")),
    ],
)
def test_spellings_are_found_among_other_files(tmp_path, name, key):
    junk = [f"._{name}", f"{name}.md5", "train-labels.csv", "README"]
    write(tmp_path, dict.fromkeys([name, *junk], b""))
    assert find_idx_files(tmp_path) == {key: tmp_path / name}


def test_two_sets_in_one_folder_are_not_mixed(tmp_path):
    write(tmp_path, {"a-train-images-idx3-ubyte": b"", "b-train-labels-idx1-ubyte": b""})
    with pytest.raises(InputError, match="several data sets"):
        find_idx_files(tmp_path)


@PACKINGS
def test_mutations_give_data_or_an_input_error(tmp_path, pack):
    path = tmp_path / "file"
    assert count_refusals(lambda: read_idx(path), path, pack(VALID)) > 100
