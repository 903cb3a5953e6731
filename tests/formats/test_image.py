import io
import struct
from zlib import compress, crc32

import numpy as np
import pytest
from PIL import Image, ImageOps

from capsnet.errors import InputError
from capsnet.formats._image import decode_image, image_size, read_content
from tests.formats.samples import count_refusals, pixels, saved


def read_image(path):
    return decode_image(read_content(path), str(path)).pixels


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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_as_pillow_turns_it(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(Image.fromarray(pixels(5, 7)).save, "JPEG", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    np.testing.assert_array_equal(decode_image(content, "a").pixels[0], expected)
    assert image_size(content, "a") == expected.shape


def test_broken_exif_does_not_hide_a_picture():
    content = saved(Image.fromarray(pixels(5, 7)).save, "PNG", exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(decode_image(content, "a").pixels[0], pixels(5, 7))


def png_of(samples, declared=None):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", crc32(kind + body))

    height, width, channels = samples.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBB3x", *(declared or (width, height)), 16, colour_type)
    lines = compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in samples))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def tiff_of(samples, order, is_compressed, photometric=2):
    height, width, channels = samples.shape
    strip = samples.astype(f"{order}u2").tobytes()
    strip = compress(strip) if is_compressed else strip
    tags = {256: width, 257: height, 258: 16, 259: 8 if is_compressed else 1, 273: 8}
    tags |= {262: photometric, 277: channels, 278: height, 279: len(strip)}
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, n) for tag, n in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(strip))
    return start + strip + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def planar_tiff_of(planes):
    _, height, width = planes.shape
    size = planes[0].nbytes
    # Lists of three lie between the header and the planes, and their tags say where.
    lists = struct.pack("<9H", 16, 16, 16, 26, 26 + size, 26 + 2 * size, size, size, size)
    tags = [(256, 1, width), (257, 1, height), (258, 3, 8), (262, 1, 2), (273, 3, 14)]
    tags += [(277, 1, 3), (278, 1, height), (279, 3, 20), (284, 1, 2)]
    entries = b"".join(struct.pack("<HHII", tag, 3, count, value) for tag, count, value in tags)
    start = b"II" + struct.pack("<HI", 42, 26 + 3 * size) + lists
    return start + planes.astype("<u2").tobytes() + struct.pack("<H", 9) + entries + bytes(4)


def deep_pixels(channels):
    return np.random.default_rng(0).integers(0, 2**16, (5, 7, channels), np.uint16)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_png_keeps_sixteen_bits_of_colour(channels):
    read = decode_image(png_of(deep_pixels(channels)), "a").pixels
    np.testing.assert_array_equal(read.transpose(1, 2, 0), deep_pixels(channels), strict=True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_tiff_keeps_sixteen_bits_of_colour(order, is_compressed):
    read = decode_image(tiff_of(deep_pixels(3), order, is_compressed), "a").pixels
    np.testing.assert_array_equal(read.transpose(1, 2, 0), deep_pixels(3), strict=True)


def test_a_tiff_may_hold_its_colours_plane_by_plane():
    planes = deep_pixels(3).transpose(2, 0, 1)
    np.testing.assert_array_equal(decode_image(planar_tiff_of(planes), "a").pixels, planes)


def test_a_sixteen_bit_tiff_whose_zero_is_white_is_inverted():
    content = tiff_of(deep_pixels(1), "<", False, photometric=0)
    np.testing.assert_array_equal(decode_image(content, "a").pixels[0], ~deep_pixels(1)[..., 0])


def test_sixteen_bits_that_are_lost_are_remarked_on():
    picture = decode_image(tiff_of(deep_pixels(4), "<", False, photometric=5), "cmyk")
    assert picture.pixels.dtype == np.uint8
    assert "read at 8 bits" in picture.remark


def test_a_png_with_a_wrong_checksum_is_refused_with_the_place():
    content = bytearray(png_of(deep_pixels(1)))
    content[-13] ^= 1
    with pytest.raises(InputError, match="chunk at byte 33 has a wrong checksum"):
        decode_image(bytes(content), "a")


@pytest.mark.parametrize(
    ("side", "message"), [(9000, "bytes cannot hold 9,000×9,000"), (20000, "limit is 178,956,970")]
)
def test_a_declared_size_is_checked_before_decoding(side, message):
    with pytest.raises(InputError, match=message):
        decode_image(png_of(deep_pixels(1), (side, side)), "a")


def test_a_jpeg_has_a_limit_of_its_own():
    content = saved(Image.new("L", (300, 300)).save, "JPEG")
    with pytest.raises(InputError, match="250,000,000 for JPEG"):
        decode_image(content.replace(struct.pack(">HH", 300, 300), b"\x50\0\x50\0"), "a")
