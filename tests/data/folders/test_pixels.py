import numpy as np
import pytest
from PIL import Image

from capsnet.data import _spool
from capsnet.data._batches import training_batches
from capsnet.data._folders import decoding, fit_arrays, resized
from capsnet.data._inputs import read_inputs
from capsnet.data._open import open_source
from capsnet.data._reading import Reading
from capsnet.data._rows import Rows
from capsnet.errors import InputError
from tests.data.folders.files import as_trained, encoded, fill, opened, said, shade
from tests.formats.samples import pixels, saved

GREY, RGB = pixels(45, 70), pixels(90, 50, 3)
SCAN = np.arange(4096, dtype=np.uint16).reshape(64, 64)


def unlabelled(folder, *pictures, **settings):
    return opened(folder, {f"{i}.png": each for i, each in enumerate(pictures)}, False, **settings)


def predicted(folder, picture, preprocessing, **settings):
    path = fill(folder, {"new.png": picture}) / "new.png"
    _, x, notes = read_inputs([path], preprocessing, Reading(**settings))
    return x[:][0], notes


def test_every_format_and_mode_gives_its_colour(tmp_path):
    image = Image.new("RGB", (9, 7), (200, 100, 50))
    modes = {"1.JPG": "CMYK", "2.jpeg": "RGB", "3.Bmp": "RGB", "4.TIFF": "CMYK", "5.webp": "RGBA"}
    for name, mode in modes.items():
        image.convert(mode).save(tmp_path / name, quality=100 if "TIFF" not in name else None)
    image.quantize().save(tmp_path / "6.gif")
    x = opened(tmp_path, {}, False).train.x[:]
    np.testing.assert_allclose(x.transpose(0, 2, 3, 1), np.tile(image, (6, 1, 1, 1)), atol=2)


@pytest.mark.parametrize(
    ("sizes", "settings", "size", "note"),
    [
        ([(20, 33)] * 2, {}, (20, 33), "read at 20x33"),
        ([(28, 28), (30, 29), (28, 28)], {}, (28, 28), "to 28x28"),
        ([(20, 33)] * 2, {"crop": "center"}, (20, 20), "cropped to 20x20"),
        ([(20, 33), (40, 41)], {}, (32, 32), "about 20x33 to 40x41 are stretched to 32x32"),
        ([(300, 300)], {}, (32, 32), "300x300 are resized to 32x32"),
        ([(300, 300)], {"image_size": (50, 7)}, (50, 7), "to 50x7"),
        ([(1, 900), (900, 1)], {"crop": "random"}, (32, 32), "to 32x32"),
    ],
)
def test_the_size_is_chosen_and_stated(tmp_path, sizes, settings, size, note):
    source = unlabelled(tmp_path, *(shade(9, each) for each in sizes), **settings)
    np.testing.assert_array_equal(source.train.x[:], np.full((len(sizes), 1, *size), 9))
    assert note in source.notes[0]
    assert "--image-size" in source.notes[0]


def test_test_images_have_no_say_in_the_size(tmp_path):
    files = {"train/1.png": shade(1)} | {f"test/{i}.png": shade(1, (9, 9)) for i in range(3)}
    assert opened(tmp_path, files, False).test.x.shape == (3, 1, 4, 6)


def test_an_absurd_size_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 4,096"):
        unlabelled(tmp_path, GREY, image_size=(10**5, 10**5))


def test_stretching_averages_and_cropping_keeps_the_middle(tmp_path):
    bands = np.repeat(np.uint8([[10, 20, 30]]), 40, axis=1).repeat(40, axis=0)
    stretched = unlabelled(tmp_path, bands, image_size=(9, 9)).train.x[:][0, 0]
    assert stretched[:, [1, 4, 7]].tolist() == [[10, 20, 30]] * 9
    cut = unlabelled(tmp_path, bands, bands.T, image_size=(10, 10), crop="center").train.x[:]
    assert (cut[..., 1:-1, 1:-1] == 20).all()


def test_a_random_crop_moves_in_training_only(tmp_path):
    wide = np.tile(np.arange(7, dtype=np.uint8), (4, 1))
    part = unlabelled(tmp_path, wide, wide.T, image_size=(4, 4), crop="random").train
    middle = unlabelled(tmp_path, image_size=(4, 4), crop="center").train.x[:]
    np.testing.assert_array_equal(part.x[:], middle)
    starts = set()
    for epoch in range(30):
        (batch,) = training_batches(part, 2, seed=0, epoch=epoch)
        first, second = batch.x[np.argsort(batch.ids), 0]
        for name, image in [("wide", first), ("tall", second.T)]:
            np.testing.assert_array_equal(image, wide[:, image[0, 0] :][:, :4])
            starts.add((name, image[0, 0]))
    assert len(starts) == 8


def test_a_large_jpeg_is_upright_and_close_to_a_full_decode(tmp_path):
    photo = np.asarray(Image.fromarray(pixels(4, 3, 3)).resize((600, 800)))
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(np.rot90(photo), "JPEG", exif=exif, quality=95)
    x = opened(tmp_path, {"a.jpg": content}, False).train.x[:][0].transpose(1, 2, 0)
    expected = Image.fromarray(photo).resize((32, 32), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(x, np.asarray(expected), atol=6)


def test_colour_follows_the_files_or_the_setting(tmp_path):
    grey, rgb = pixels(5, 7), pixels(5, 7, 3)
    assert unlabelled(tmp_path, grey, color="rgb").train.x.shape[1] == 3
    x = unlabelled(tmp_path, grey, rgb).train.x[:].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(x, [np.dstack([grey] * 3), rgb])
    x = unlabelled(tmp_path, color="grey").train.x[:][:, 0]
    np.testing.assert_allclose(x, [grey, Image.fromarray(rgb).convert("L")], atol=1)


def test_a_twelve_bit_scan_keeps_its_levels_and_its_scale(tmp_path):
    source = unlabelled(tmp_path / "scans", SCAN, SCAN // 2 + 100)
    x, run = as_trained(source)
    np.testing.assert_allclose(x[0, 0], SCAN / 4095, rtol=1e-6)
    assert said(source, "read as 12-bit")
    eight = (SCAN >> 4).astype(np.uint8)
    twins = [(SCAN // 8, SCAN // 8 / 4095), (eight, eight / 255), (SCAN * 16, SCAN * 16 / 65535)]
    for picture, expected in twins:
        np.testing.assert_allclose(predicted(tmp_path, picture, run)[0][0], expected, atol=1 / 8000)


def test_resizing_keeps_more_than_eight_bits(tmp_path):
    x = unlabelled(tmp_path, SCAN.repeat(2, 0).repeat(2, 1), image_size=(64, 64)).train.x[:]
    np.testing.assert_array_equal(x[0, 0, 1:-1, 1:-1], SCAN[1:-1, 1:-1])


def test_a_scan_that_a_run_would_see_as_black_gets_a_note(tmp_path):
    _, run = as_trained(unlabelled(tmp_path / "photos", GREY))
    assert "look dark" in predicted(tmp_path, SCAN, run)[1][0]


@pytest.mark.parametrize("trained_on", [8, 16])
@pytest.mark.parametrize("dimmed", [1, 20])
def test_eight_and_sixteen_bits_give_the_same_input(tmp_path, trained_on, dimmed):
    twins = {8: GREY // dimmed, 16: GREY // dimmed * np.uint16(257)}
    x, run = as_trained(unlabelled(tmp_path / "train", twins[trained_on]))
    for picture in twins.values():
        np.testing.assert_array_equal(predicted(tmp_path, picture, run)[0], x[0])


@pytest.mark.parametrize("crop", ["none", "center", "random"])
@pytest.mark.parametrize("deep", [SCAN, SCAN * 16], ids=["12-bit", "16-bit"])
def test_training_evaluation_and_prediction_see_the_same_pixels(tmp_path, monkeypatch, crop, deep):
    monkeypatch.setattr(_spool, "_MOST_BYTES_IN_MEMORY", 100)
    files = {"0.png": GREY, "1.jpg": encoded(pixels(300, 200, 3), "JPEG"), "2.png": deep}
    files |= {"3.png": pixels(50, 60, 4)}
    x, run = as_trained(opened(tmp_path, files, False, crop=crop))
    assert abs(x.mean(axis=(1, 2, 3)) - [0.5, 0.5, 0.5, 0.25]).max() < 0.02
    later = open_source(tmp_path, needs_labels=False, reading=run.later(Reading(crop=crop)))
    np.testing.assert_array_equal(run.scale(run.conform(later.train).x[:]), x)
    for row, name in enumerate(files):
        alone = read_inputs([tmp_path / name], run, Reading(crop=crop))[1][:]
        np.testing.assert_array_equal(alone[0], x[row])


def test_threads_decode_each_file_once_and_in_order(tmp_path, monkeypatch):
    decoded, decode = [], decoding.decode_image
    monkeypatch.setattr(decoding, "num_threads", lambda: 3)
    monkeypatch.setattr(decoding, "decode_image", lambda *a: decoded.append(a[1]) or decode(*a))
    part = unlabelled(tmp_path, *(shade(level, (130, 130)) for level in range(20))).train
    for _ in range(2):
        assert part.x[:][:, 0, 0, 0].tolist() == list(range(20))
    assert len(decoded) == len(set(decoded)) == 20


def test_float_pictures_keep_their_values_but_do_not_mix(tmp_path):
    heights = np.linspace(-500, 3000, 24, dtype=np.float32).reshape(4, 6)
    x, _ = as_trained(opened(tmp_path, {"a.tif": encoded(heights, "TIFF")}, False))
    np.testing.assert_allclose(x[0, 0], (heights + 500) / 3500, atol=1e-6)
    with pytest.raises(InputError, match=r"a\.tif holds signed.*b\.png is a plain picture"):
        opened(tmp_path, {"b.png": shade(1)}, False)


def test_only_the_first_frame_is_read_and_that_is_said(tmp_path):
    first, second = Image.new("L", (6, 4), 7), Image.new("L", (6, 4), 99)
    content = saved(first.save, "GIF", save_all=True, append_images=[second])
    source = opened(tmp_path, {"a.gif": content}, False)
    np.testing.assert_array_equal(source.train.x[:], np.full((1, 1, 4, 6), 7))
    assert said(source, "1 file with several frames")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float16", "float32", ">f8"])
@pytest.mark.parametrize("middle", [(1,), (5,), (2, 3)])
def test_arrays_and_videos_are_resized_plane_by_plane(dtype, middle):
    levels = pixels(2, *middle, 1, 1)
    x = (levels * np.ones((12, 9))).astype(dtype)
    rows = resized(x, Reading(image_size=(4, 5)))
    assert isinstance(rows, Rows)
    assert rows.dtype.name == x.dtype.name
    np.testing.assert_allclose(rows[:], levels * np.ones((4, 5)), rtol=1e-6)
    assert resized(x, Reading()) is resized(x, Reading(image_size=(12, 9))) is x


def test_an_array_is_resized_as_its_picture_is(tmp_path):
    reading = {"image_size": (20, 20), "crop": "center"}
    expected = unlabelled(tmp_path, RGB, **reading).train.x[:]
    x = resized(RGB.transpose(2, 0, 1)[None], Reading(**reading))
    np.testing.assert_array_equal(x[:], expected)


def test_arrays_of_unlike_channels_are_refused():
    with pytest.raises(InputError, match="2 or 3 channels"):
        fit_arrays([pixels(3, 4, 4), pixels(2, 4, 4)], [(4, 4)] * 2, Reading())
