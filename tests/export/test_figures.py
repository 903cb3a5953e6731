import numpy as np
import pytest
from PIL import Image, ImageSequence

from capsnet.export._curves import save_curves
from capsnet.export._figures import save_figure


def test_a_grid_keeps_its_rows_and_clips_its_values(tmp_path):
    shades = np.array([[0.2, 0.4, 0.6], [-1, 0.8, 2]])
    save_figure(tmp_path / "a.png", shades[..., None, None, None] * np.ones((1, 28, 20)))
    pixels = np.asarray(Image.open(tmp_path / "a.png"))
    assert pixels.shape == (3 * (2 * 29 + 1), 3 * (3 * 21 + 1))
    assert pixels[45::87, 30::63].tolist() == [[51, 102, 153], [0, 204, 255]]


@pytest.mark.parametrize(
    ("shape", "size"),
    [((3, 90, 99), (101, 92)), ((2, 3, 90, 99), (201, 92)), ((3, 8, 4798), (2400, 5))],
)
def test_one_image_or_a_row_is_a_figure_too(tmp_path, shape, size):
    save_figure(tmp_path / "a.png", np.zeros(shape))
    with Image.open(tmp_path / "a.png") as picture:
        assert (picture.mode, picture.size) == ("RGB", size)


@pytest.mark.parametrize("epochs", [1, 3])
def test_curves_have_a_panel_for_each_figure_whatever_its_name(tmp_path, epochs):
    history = [
        {"epoch": n, "train_loss": 1 / n, "valid_loss": 2 / n, r"valid_$\x$": n, "seconds": 9}
        for n in range(1, epochs + 1)
    ]
    save_curves(tmp_path / "a.png", history)
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.size == (800, 300)
        colours = {colour for _, colour in picture.convert("RGB").getcolors(1 << 16)}
    assert {(31, 119, 180), (255, 127, 14)} <= colours


def test_an_animation_has_a_frame_for_each_step_and_loops(tmp_path):
    shades = np.array([0.2, 0.4, 1])
    save_figure(tmp_path / "a.gif", shades.reshape(3, 1, 1, 1, 1) * np.ones((2, 3, 90, 99)))
    with Image.open(tmp_path / "a.gif") as film:
        assert (film.format, film.size, film.info["loop"]) == ("GIF", (201, 92), 0)
        frames = [frame.convert("L").getpixel((9, 9)) for frame in ImageSequence.Iterator(film)]
    assert frames == [51, 102, 255]
