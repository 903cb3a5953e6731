import gzip

import h5py
import numpy as np
import pytest
from PIL import Image

from capsnet.data._inputs import read_inputs
from capsnet.data._open import open_source
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._reading import Reading
from capsnet.data._records import write_records
from capsnet.errors import InputError
from tests.formats.samples import idx_bytes, pixels, saved, tar_bytes, write

GREY = pixels(5, 7)


def run_of(channels=1, black=0.0, white=255.0, dtype="uint8"):
    return Preprocessing((channels, 5, 7), black, white, dtype)


def png(array):
    return saved(Image.fromarray(array).save, "PNG")


def read_one(folder, array, preprocessing):
    return read_inputs([write(folder, {"a.png": png(array)}) / "a.png"], preprocessing)[1][:][0]


def check(actual, expected, atol=1e-6):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), atol=atol)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "array",
    [
        GREY,
        GREY.astype(np.uint16) * 257,
        np.dstack([GREY] * 3),
        np.dstack([GREY] * 3 + [GREY | 255]),
    ],
    ids=["grey", "16-bit", "rgb", "rgba"],
)
def test_a_picture_is_the_same_however_it_was_saved(tmp_path, array, channels):
    x = read_one(tmp_path, array, run_of(channels))
    assert x.shape == (channels, 5, 7)
    check(x, GREY / 255)


def test_colour_is_kept_or_made_grey_as_pillow_does(tmp_path):
    rgb = pixels(5, 7, 3)
    check(read_one(tmp_path, rgb, run_of(3)), rgb.transpose(2, 0, 1) / 255)
    grey = np.asarray(Image.fromarray(rgb).convert("L"))
    check(read_one(tmp_path, rgb, run_of(1)), grey / 255, atol=0.51 / 255)


def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path):
    white_ink, black_ink = np.dstack([GREY | 255, GREY]), np.dstack([GREY * 0, GREY])
    check(read_one(tmp_path, white_ink, run_of()), GREY / 255)
    check(read_one(tmp_path, black_ink, run_of()), 1 - GREY / 255)
    check(read_one(tmp_path, black_ink, run_of(4))[3], GREY / 255)


def test_resizing_averages_and_keeps_the_axes(tmp_path):
    stripes = np.zeros((100, 70), np.uint8)
    stripes[50:, ::2] = 255
    x = read_one(tmp_path, stripes, run_of())
    check(x[0, :, 1:-1], np.array([0, 0, 0.25, 0.5, 0.5])[:, None], atol=0.01)


def test_a_files_bit_depth_gives_its_scale(tmp_path):
    check(read_one(tmp_path, GREY % 2, run_of(white=1.0, dtype="float32")), GREY % 2 / 255)
    check(read_one(tmp_path, GREY.astype(np.uint16), run_of()), GREY / 65535)


def test_a_run_with_its_own_range_takes_only_files_in_that_range(tmp_path):
    scans = run_of(white=4080.0, dtype="uint16")
    check(read_one(tmp_path, GREY.astype(np.uint16) * 16, scans), GREY / 255)
    for preprocessing in (scans, run_of(black=-0.4, white=2.8, dtype="float32")):
        with pytest.raises(InputError, match=r"a\.png has uint8 pixels.*scaled as the training"):
            read_one(tmp_path, GREY, preprocessing)


def test_a_folder_gives_its_pictures_in_natural_order_without_junk(tmp_path):
    wanted = ["img2.png", "img10.PNG", "猫 photos/a, b.png"]
    junk = dict.fromkeys([".DS_Store", "._img2.png", "Thumbs.db", "notes.txt"], b"junk")
    for folder in ("__MACOSX", ".cache", "猫 photos"):
        write(tmp_path / folder, junk | {"a, b.png": b"junk"})
    write(tmp_path, junk | {name: png(GREY * 0 + i) for i, name in enumerate(wanted)})
    (tmp_path / "猫 photos/up").symlink_to(tmp_path)
    names, x, _ = read_inputs([tmp_path], run_of())
    assert names == [str(tmp_path / name) for name in wanted]
    check(x[:], np.arange(3).reshape(3, 1, 1, 1) / 255)


def test_array_files_give_a_name_for_each_row(tmp_path):
    x = pixels(2, 5, 7)
    files = {
        "a.npy": saved(np.save, x / 255),
        "b.npz": saved(np.savez, x_train=x * 0, x_test=x, y_test=[0, 1]),
        "c.npz": saved(np.savez, x[..., None]),
        "d.gz": gzip.compress(idx_bytes(x)),
    }
    names, rows, _ = read_inputs([write(tmp_path, files) / name for name in files], run_of())
    assert names == [f"{tmp_path / name}[{row}]" for name in files for row in (0, 1)]
    check(rows[:][:, 0], np.concatenate([x] * 4) / 255)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.png", None, "does not exist"),
        ("", None, "holds no image files"),
        ("a.png", b"", "not an image"),
        ("a.png", png(GREY)[:60], "damaged or cut off"),
        ("a.npy", b"", "damaged or cut off"),
        ("a.npy", saved(np.save, pixels(2, 9, 9)), "training images are 5×7"),
        ("a.npz", saved(np.savez, p=GREY, q=GREY), "It holds 'p', 'q'"),
        ("a.tif", saved(Image.fromarray(GREY * np.float32("nan")).save, "TIFF"), "NaN"),
    ],
    ids=range(8),
)
def test_a_bad_input_is_named(tmp_path, name, content, message):
    write(tmp_path, {} if content is None else {name: content})
    with pytest.raises(InputError, match=message) as caught:
        read_inputs([tmp_path / name], run_of())
    assert str(tmp_path / name) in str(caught.value)


def test_a_picture_cannot_stand_for_many_bands(tmp_path):
    with pytest.raises(InputError, match=r"6 channels.*\.npy"):
        read_one(tmp_path, GREY, run_of(6))


def test_hdf5_records_and_archives_are_inputs_too(tmp_path):
    pytest.importorskip("google_crc32c")
    x = pixels(2, 5, 7)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["images"] = x
    write_records(open_source(x, needs_labels=False), tmp_path / "b.tfrecord")
    write(tmp_path, {"c.tar": tar_bytes({"2.png": png(x[1]), "1.png": png(x[0])}), "d": png(x[1])})
    files = ["a.h5", "b.tfrecord", "c.tar", "d"]
    names, rows, _ = read_inputs([tmp_path / name for name in files], run_of())
    ends = [
        "a.h5[0]",
        "a.h5[1]",
        "b.tfrecord[0]",
        "b.tfrecord[1]",
        "c.tar/1.png",
        "c.tar/2.png",
        "d",
    ]
    assert names == [f"{tmp_path}/{end}" for end in ends]
    check(rows[1:][:, 0], x[[1, 0, 1, 0, 1, 1]] / 255)


def test_corrupt_inputs_are_skipped_on_request(tmp_path):
    files = {"a.png": b"junk", "b.png": png(GREY)}
    paths = [write(tmp_path, files) / name for name in files]
    names, x, notes = read_inputs(paths, run_of(), Reading(skip_corrupt=True))
    assert (names, len(x)) == ([str(paths[1])], 1)
    assert notes == (f"skipped 1 file that cannot be read: {paths[0]}",)


def test_arrays_take_the_runs_image_size(tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 20, 30), 51, np.uint8))
    _, x, _ = read_inputs([tmp_path / "a.npy"], run_of(), Reading(image_size=(5, 7)))
    assert x.shape == (2, 1, 5, 7)
    check(x[:], 0.2)
