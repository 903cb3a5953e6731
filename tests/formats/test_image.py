import numpy as np
import pytest
from PIL import Image

from capsnet.errors import InputError
from capsnet.formats.image import read_image
from tests.formats.samples import count_refusals, pixels, saved


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_channels_come_first(tmp_path, channels):
    planes = pixels(channels, 5, 7)
    Image.fromarray(planes.transpose(1, 2, 0).squeeze()).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), planes, strict=True)


def test_a_palette_gives_colours_and_transparency(tmp_path):
    image = Image.fromarray(np.array([[1, 0]], np.uint8))
    image.putpalette([10, 20, 30, 200, 100, 50])
    image.save(tmp_path / "a.png", transparency=0)
    assert read_image(tmp_path / "a.png")[:, 0].T.tolist() == [[200, 100, 50, 255], [10, 20, 30, 0]]


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "<u2"), ("a.tif", ">u2"), ("a.pgm", "<i4")])
def test_sixteen_bits_keep_their_precision(tmp_path, name, dtype):
    levels = np.array([[0, 1, 257, 4095, 65535]], np.uint16)
    Image.fromarray(levels.astype(dtype)).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), levels[None], strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, name):
    upright = pixels(5, 7)
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn a quarter clockwise to view.
    Image.fromarray(np.rot90(upright)).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / name)[0], upright)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    Image.fromarray(pixels(9, 9)).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(InputError, match="too large"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"])
def test_mutations_give_data_or_an_input_error(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    path = tmp_path / "picture"
    content = saved(Image.fromarray(pixels(6, 7, 3)).save, kind)
    assert count_refusals(lambda: read_image(path), path, content, 100) > 20
