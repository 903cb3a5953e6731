import numpy as np
import pytest

from capsnet.errors import InputError
from capsnet.formats._npy import npz_keys, read_npy, read_npz
from tests.formats.samples import count_refusals, pixels, saved

ARRAY = pixels(3, 4, 5)


@pytest.mark.parametrize(
    "array",
    [
        ARRAY,
        ARRAY.T,
        ARRAY.astype(">f4"),
        ARRAY > 9,
        np.array(["é", "dog"]),
        np.array(3),
        ARRAY[:0],
    ],
    ids=["plain", "fortran", "big-endian", "bool", "text", "scalar", "empty"],
)
def test_arrays_come_back_in_native_byte_order(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", x=array)
    for read in (read_npy(tmp_path / "a.npy"), read_npz(tmp_path / "a.npz", "x")):
        np.testing.assert_array_equal(
            read, array.astype(array.dtype.newbyteorder("=")), strict=True
        )


def test_an_object_array_is_refused_and_its_neighbours_are_read(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x=ARRAY, y=np.array(["cat", None]))
    assert npz_keys(path) == ["x", "y"]
    np.testing.assert_array_equal(read_npz(path, "x"), ARRAY)
    with pytest.raises(InputError, match=r"y in .*a\.npz is an object array.*astype\(str\)"):
        read_npz(path, "y")


def test_a_false_shape_is_checked_against_the_file(tmp_path):
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**6, 10**6)}
    (tmp_path / "a.npy").write_bytes(saved(np.lib.format.write_array_header_1_0, header) + bytes(7))
    with pytest.raises(InputError, match="it holds 7"):
        read_npy(tmp_path / "a.npy")


def test_a_changed_pixel_fails_the_checksum(tmp_path):
    content = saved(np.savez, x=ARRAY).replace(ARRAY.tobytes(), ARRAY[::-1].tobytes())
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(InputError, match="CRC"):
        read_npz(tmp_path / "a.npz", "x")


def test_mutated_npy_gives_data_or_an_input_error(tmp_path):
    path = tmp_path / "a.npy"
    assert count_refusals(lambda: read_npy(path), path, saved(np.save, ARRAY)) > 100


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_mutated_npz_gives_data_or_an_input_error(tmp_path, save):
    path = tmp_path / "a.npz"
    content = saved(save, x=ARRAY, y=np.arange(3))
    assert (
        count_refusals(lambda: [read_npz(path, key) for key in npz_keys(path)], path, content) > 80
    )
