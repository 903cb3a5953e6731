"""report.html in a real browser. `opened` fails on any error, dialog or request."""

import numpy as np
import pytest

from tests.browser import chromium, opened
from tests.training.helpers import toy_images
from tests.training.watched import mislabelled, train

NAMES = ['</script><img src=x onerror="alert(1)">', "$style &amp; 猫 $x$", "two\nlines" + "-x" * 90]
SHOWN = [name.replace("\n", r"\n") for name in NAMES]
MOST_LINES = """cells => Math.max(...cells.map(cell => {
  const range = new Range();
  range.selectNodeContents(cell);
  return range.getClientRects().length;
}))"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def named(data):
        return data[0], np.array(NAMES)[data[1]]

    out = tmp_path_factory.mktemp("reported") / "<i>$title"
    test_data = named(mislabelled(toy_images(12, seed=1), [0]))
    return train(named(toy_images(30)), out, test_data=test_data, epochs=3, report=True)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def test_the_page_holds_the_whole_run_and_its_names_stay_text(run, browser, tmp_path):
    alone = tmp_path / "alone.html"
    alone.write_bytes(run.report.read_bytes())
    with opened(browser, alone) as page:

        def texts(selector):
            return page.locator(selector).all_text_contents()

        assert texts("h1") == ["<i>$title"]
        assert texts(".leading dd") == ["91.67%"]
        assert texts("figure .numbers tbody th") == sorted(SHOWN)
        assert texts("figure .numbers tbody tr:nth-child(1) td") == ["80.00%", "100.00%", "5"]
        assert texts(".gallery dd") == [SHOWN[1], SHOWN[0]]
        assert "<b>Some</b> inputs." in texts("figcaption p")
        assert texts("#epochs tbody th") == ["1", "2", "3"]
        settings = dict(zip(texts(".settings dt"), texts(".settings dd"), strict=True))
        assert settings.keys() == run.settings.keys()
        assert (settings["lr"], settings["report"]) == ("0.02", "true")
        images = page.evaluate("[...document.images].map(i => [i.alt, i.naturalWidth > 0])")
        shown = ["curves", "confusion", "row 0", "examples", "examples, animated"]
        assert images == [[alt, True] for alt in shown]
        assert texts("script, i, b") == []


def test_it_fits_a_phone_and_only_charts_change_in_the_dark(run, browser):
    with opened(browser, run.report, size=(360, 700)) as page:

        def style(selector, name):
            return page.eval_on_selector(selector, f"node => getComputedStyle(node).{name}")

        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.eval_on_selector_all("#epochs td", MOST_LINES) == 1
        for scheme, is_dark in [("light", False), ("dark", True)]:
            page.emulate_media(color_scheme=scheme)
            assert (int(style("body", "backgroundColor")[4:].split(",")[0]) < 128) == is_dark
            assert (style(".chart img", "filter") != "none") == is_dark
            assert style(".picture img", "filter") == style(".gallery img", "filter") == "none"
