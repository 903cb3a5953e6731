import struct
from pathlib import Path

import numpy as np
import pytest

from capsnet.formats import _mxnet
from capsnet.formats._mxnet import is_mxnet, read_mxnet, write_mxnet
from tests.formats.refusing import refused_without_allocating
from tests.formats.samples import count_refusals, pixels, write

REAL = Path(__file__).parents[1] / "fixtures" / "mxnet"
"""Files that MXNet 1.9.1 wrote. The .npz of the same name holds the values."""
V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA


def file_of(*arrays, names=()):
    start = struct.pack("<3Q", 0x112, 0, len(arrays))
    ends = [struct.pack("<Q", len(name)) + name for name in names]
    return b"".join([start, *arrays, struct.pack("<Q", len(names)), *ends])


def record(shape, code=3, values=b""):
    return struct.pack(f"<Iii{len(shape)}q3i", V2, 0, len(shape), *shape, 1, 0, code) + values


def read(tmp_path, content):
    return read_mxnet(write(tmp_path, {"file": content}) / "file")


@pytest.mark.parametrize("name", ["dict.nd", "np_mode.nd", "gluon_float32.params"])
def test_real_files_are_read(name):
    arrays = read_mxnet(REAL / name)
    with np.load((REAL / name).with_suffix(".npz")) as expected:
        assert list(arrays) == list(expected)
        for key, array in arrays.items():
            np.testing.assert_array_equal(array, expected[key], strict=True)
            assert array.flags.writeable


@pytest.mark.parametrize("name", ["dict.nd", "list.nd", "gluon_export-0000.params"])
def test_real_files_are_written_again_byte_for_byte(tmp_path, name):
    write_mxnet(tmp_path / name, read_mxnet(REAL / name))
    assert (tmp_path / name).read_bytes() == (REAL / name).read_bytes()
    assert is_mxnet(tmp_path / name)
    assert not is_mxnet(REAL / "dict.npz")


@pytest.mark.parametrize(
    "start",
    [
        struct.pack("<3I", 2, 1, 2),
        struct.pack("<Ii2q", V1, 2, 1, 2),
        struct.pack("<Iii2q", V2, 0, 2, 1, 2),
        struct.pack("<Iii2q", V3, 0, 2, 1, 2),
    ],
    ids=range(4),
)
def test_every_version_is_read_though_it_was_saved_from_a_gpu(tmp_path, start):
    (array,) = read(tmp_path, file_of(start + struct.pack("<3i2f", 2, 3, 0, 1.5, -2)))
    np.testing.assert_array_equal(array, np.float32([[1.5, -2]]), strict=True)


def test_a_placeholder_is_an_empty_array(tmp_path):
    blanks = bytes(4), struct.pack("<Ii", V1, 0), struct.pack("<Iii", V2, 0, 0)
    content = file_of(*blanks, struct.pack("<Iii", V3, 0, -1), record([1], values=b"\7"))
    assert [array.tolist() for array in read(tmp_path, content)] == [[], [], [], [], [7]]


def test_type_codes(tmp_path):
    names = "float32 float64 float16 uint8 int32 int8 int64 bool int16 uint16 uint32 uint64"
    for code, name in enumerate(names.split()):
        array = pixels(2, 3).astype(name)
        content = file_of(record((2, 3), code, array.tobytes()))
        np.testing.assert_array_equal(read(tmp_path, content)[0], array, strict=True)
        swapped = np.asfortranarray(array.astype(array.dtype.newbyteorder(">")))
        write_mxnet(tmp_path / "ours", [swapped])
        assert (tmp_path / "ours").read_bytes() == content
    (brain_floats,) = read(tmp_path, file_of(record([2], 12, bytes.fromhex("c03f 20c1"))))
    np.testing.assert_array_equal(brain_floats, np.float32([1.5, -10]), strict=True)


def test_odd_shapes_and_names_come_back(tmp_path):
    write_mxnet(tmp_path / "file", {"重み 1": np.float32(2), "": np.zeros((0, 3))})
    shapes = {name: array.shape for name, array in read_mxnet(tmp_path / "file").items()}
    assert shapes == {"重み 1": (1,), "": (0, 3)}


class Blocks:
    def __init__(self, array, shape):
        self.array, self.shape, self.dtype, self.asked = array, shape, array.dtype, []

    def __getitem__(self, rows):
        self.asked.append((rows.start, rows.stop))
        return self.array[rows]


def test_rows_are_written_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(_mxnet, "_BLOCK_BYTES", 20)
    blocks = Blocks(pixels(7, 6), (7, 6))
    write_mxnet(tmp_path / "file", [blocks])
    assert blocks.asked == [(0, 3), (3, 6), (6, 7)]
    np.testing.assert_array_equal(read_mxnet(tmp_path / "file")[0], blocks.array)


def test_what_cannot_be_written_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match=r"rows 0 to 8 .* \(7, 6\)"):
        write_mxnet(tmp_path / "file", [Blocks(pixels(7, 6), (8, 6))])
    with pytest.raises(TypeError, match="complex"):
        write_mxnet(tmp_path / "file", [np.zeros(2, complex)])
    assert not list(tmp_path.iterdir())


ONE = record([1], values=b"\7")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>", "not an MXNet file"),
        (file_of()[:20], "at byte 8, the header needs 16 more bytes, and 12 are left"),
        (file_of(ONE, ONE)[:-9], "at byte 89, array 2 of 2 needs 1 more"),
        (file_of(ONE) + b"\0", "followed by more"),
        (file_of(record([1], 13)), "unknown type 13"),
        (file_of(record([-1])), r"shape \(-1,\)"),
        (file_of(record([0, 2**62, 2**62])), r"shape \(0, "),
        (file_of(record([1] * 33)), "33 axes, and the limit is 32"),
        (file_of(ONE, names=[b"a", b"b"]), "2 names for 1 arrays"),
        (file_of(ONE, ONE, names=[b"a", b"a"]), "a name twice"),
        (file_of(ONE, names=[b"\xff"]), "not UTF-8"),
        (file_of(record([1000, 1000, 1000])), "needs 1,000,000,000 more bytes, and 8 are left"),
        (struct.pack("<3Q", 0x112, 0, 10**9), "declares 1,000,000,000 arrays"),
        ((REAL / "sparse.nd").read_bytes(), "is sparse.*tostype"),
    ],
    ids=range(14),
)
def test_damage_is_named_with_its_place_and_allocates_nothing(tmp_path, content, cause):
    with refused_without_allocating(f"file .*{cause}"):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["dict.nd", "np_mode.nd"])
def test_mutations_give_data_or_an_input_error(tmp_path, name):
    path = tmp_path / "file"
    assert count_refusals(lambda: read_mxnet(path), path, (REAL / name).read_bytes(), 400) > 200
