import matplotlib
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from PIL import Image

from capsnet.export import _fonts
from capsnet.export._canvas import label, pixels_wide
from capsnet.export._confusion import save_confusion
from capsnet.export._curves import save_curves
from capsnet.export._mistakes import Mistake, most_confident, save_mistakes, thumbnail

ODD_NAMES = (r"$\x^$", "two\nlines", "猫", "犬", "caf\udce9", "long-" * 40 + "end")


@pytest.fixture
def saved(monkeypatch):
    """Each matplotlib figure that is saved."""
    figures, savefig = [], Figure.savefig

    def watched(figure, *arguments, **options):
        savefig(figure, *arguments, **options)
        figures.append(figure)

    monkeypatch.setattr(Figure, "savefig", watched)
    return figures


def texts(items):
    return [item.get_text() for item in items]


def assert_inside(figure, items):
    for item in items:
        box = item.get_window_extent()
        assert figure.bbox.contains(*box.min), item
        assert figure.bbox.contains(*box.max), item


@pytest.mark.parametrize("sign", [1, -1])
def test_an_epoch_that_nearly_diverged_does_not_flatten_the_others(tmp_path, saved, sign):
    losses = sign * np.array([9, 3e6, 2, 1, 0.5])
    history = [{"epoch": n, "train_loss": v, "train_kl": n} for n, v in enumerate(losses, 1)]
    save_curves(tmp_path / "a.png", history)
    spiked, plain = saved[0].axes
    first, *_, last = spiked.transData.transform([(1, loss) for loss in losses])[:, 1]
    assert abs(first - last) > 20
    assert not any("$" in text for text in texts(spiked.get_yticklabels()))
    assert (spiked.get_title(), plain.get_yscale()) == ("loss (log scale)", "linear")


def test_a_row_is_a_true_class_and_is_shaded_by_its_own_total(tmp_path, saved):
    true, predicted = np.array([0, 0, 0, 0, 2]), np.array([0, 1, 1, 1, 0])
    save_confusion(tmp_path / "a.png", true, predicted, ["a", "b", "c"])
    panel = saved[0].axes[0]
    assert panel.images[0].get_array().tolist() == [[0.25, 0.75, 0], [0, 0, 0], [1, 0, 0]]
    counts = {text.get_position(): text.get_text() for text in panel.texts}
    assert counts == {(0, 0): "1", (1, 0): "3", (0, 2): "1"}
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("predicted", "true")


def test_with_many_classes_the_commonest_confusions_are_named(tmp_path, saved):
    true = np.array([*range(700), 5, 5, 5, 699])
    predicted = np.array([*range(700), 9, 9, 1, 0])
    save_confusion(tmp_path / "a.png", true, predicted, [f"c{n}" for n in range(700)])
    bars = saved[0].axes[1]
    assert texts(bars.get_yticklabels()) == ["c5 → c9", "c5 → c1", "c699 → c0"]
    assert [bar.get_width() for bar in bars.patches] == [2, 1, 1]


def test_names_stay_text_whatever_the_users_own_style(tmp_path, saved):
    with matplotlib.rc_context({"text.usetex": True}):
        save_confusion(tmp_path / "a.png", np.arange(6), np.arange(6), ODD_NAMES)
    panel = saved[0].axes[0]
    names = texts(panel.get_yticklabels())
    assert names[:2] == [r"$\x^$", "two lines"]
    assert len(set(names)) == 6
    assert not any(text.get_usetex() for text in saved[0].findobj(Text))
    assert_inside(saved[0], [*panel.get_xticklabels(), *panel.get_yticklabels()])


def test_a_long_name_keeps_both_its_ends():
    narrow, wide = (label(f"n01-{letter * 99}-7", 120) for letter in "iW")
    assert narrow.replace("i", "") == wide.replace("W", "") == "n01-…-7"
    assert 95 < pixels_wide(wide) <= 120
    assert narrow.count("i") > 2 * wide.count("W")


@pytest.fixture
def only_fonts(monkeypatch):
    """Leaves matplotlib its own fonts alone, until a test installs more."""
    own = [f for f in fontManager.ttflist if f.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(fontManager, "ttflist", own)
    _fonts._families.cache_clear()
    yield
    _fonts._families.cache_clear()


def install_font(path, letter):
    """A font of one letter, which is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((0, 900))
    pen.lineTo((900, 0))
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "letter"])
    font.setupCharacterMap({ord(letter): "letter"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "letter": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "letter": (1000, 0)})
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "One Letter", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    fontManager.addfont(path)


@pytest.mark.usefixtures("only_fonts")
def test_a_letter_comes_from_any_installed_font_or_is_spelt_out(tmp_path, saved):
    install_font(tmp_path / "one.ttf", "猫")
    save_confusion(tmp_path / "a.png", np.arange(3), np.arange(3), ["猫", "犬", "кот"])
    names = saved[0].axes[0].get_yticklabels()
    assert texts(names) == ["猫", r"\u72ac", "кот"]
    assert names[0].get_fontfamily() == ["DejaVu Sans", "One Letter"]


def test_mistakes_are_the_wrong_rows_by_falling_score():
    scores = np.array([[0.99, 0.0], [0.6, 0.1], [0.2, 0.9], [0.7, 0.3]])
    rows, highest = most_confident(scores, scores.argmax(axis=1), np.array([0, 1, 0, 1]))
    assert rows.tolist() == [2, 3, 1]
    np.testing.assert_array_equal(highest, scores.max(axis=1)[rows])


@pytest.mark.parametrize("shape", [(3, 10, 13), (1, 400, 3), (2, 300, 500), (9, 1, 8, 8)])
def test_a_gallery_shows_each_picture_with_its_names(tmp_path, saved, shape):
    picture = thumbnail(np.full(shape, 0.2))
    mistakes = [Mistake(name, name, name, 0.5, picture) for name in ("7", *ODD_NAMES)]
    save_mistakes(tmp_path / "a.png", mistakes)
    assert texts(saved[0].texts[:3]) == ["true: 7", "predicted: 7", "0.500 · row 7"]
    assert_inside(saved[0], saved[0].texts)
    drawn, each = (
        np.asarray(i.convert("L")) == 51 for i in (Image.open(tmp_path / "a.png"), picture)
    )
    assert drawn.sum() >= 7 * each.sum() > 0


def test_a_video_shows_frames_from_its_first_to_its_last():
    video = np.arange(10).reshape(10, 1, 1, 1) / 255 * np.ones((1, 8, 8))
    strip = np.asarray(thumbnail(video))
    assert list(dict.fromkeys(strip[len(strip) // 2])) == [128, 0, 3, 6, 9]


def test_a_tables_mistakes_are_rows_and_none_are_said_to_be_none(tmp_path, saved):
    save_mistakes(tmp_path / "a.png", [Mistake("id", "a", "b", 0.5, cells={"$x$": "=1"})])
    save_mistakes(tmp_path / "b.png", [])
    cells = ["row", "id", "true", "a", "predicted", "b", "score", "0.500", "$x$", "=1"]
    assert texts(saved[0].texts) == cells
    assert texts(saved[1].texts) == ["No mistakes on these rows."]
