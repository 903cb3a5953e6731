"""The page as a user meets it: real input goes in, and pixels and text come out."""

import io

import numpy as np
import pytest
from PIL import Image

from capsnet.export._scatter import _space
from tests.browser import chromium, opened, settle
from tests.export.scatter.pages import Written, clusters, exact_neighbours

VECTORS, LABELS = clusters(300)
# The last point lies alone, in the second sheet of thumbnails, and is a mistake.
LONER = 299
VECTORS[LONER] = VECTORS.mean(axis=0)
THUMBNAILS = np.random.default_rng(0).integers(256, size=(300, 5, 7, 3), dtype=np.uint8)
CLASSIFIED = {
    "ids": [f"row {point}" for point in range(300)],
    "labels": LABELS,
    "predictions": np.where(np.arange(300) >= 294, (LABELS + 1) % 3, LABELS),
    "confidence": np.linspace(0.5, 1, 300),
    "classes": ["ant", "bee", "cod"],
    "thumbnails": THUMBNAILS,
}
AWKWARD = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "<img src=x onerror=alert(1)>",
    "<!-- data --> $script ${style} &amp;",
    "\"double\" 'single' `back` \\",
    "tab\tline\nend\u2028",
    "=1+1",
    "靴 حذاء 👟",
    "__proto__",
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    """Writes a page and shows it, always in one tab: opening another takes longer."""
    path = tmp_path_factory.mktemp("page") / "index.html"
    path.touch()
    with opened(browser, path) as page:

        def visit(vectors, **options):
            page.goto(Written(path, vectors, **options).path.as_uri())
            return page

        yield visit


@pytest.fixture
def page(visit):
    return visit(VECTORS, **CLASSIFIED)


@pytest.fixture
def classified(tmp_path):
    return Written(tmp_path / "index.html", VECTORS, **CLASSIFIED).path


def where(page, point):
    """In the window."""
    settle(page)
    box = page.evaluate("document.getElementById('plot').getBoundingClientRect().toJSON()")
    return np.add(page.evaluate("point => plot.view.locate(point)", point), [box["x"], box["y"]])


def pixel(page, point):
    """The colour on the screen where a point belongs."""
    x, y = map(int, where(page, point))
    picture = page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
    return Image.open(io.BytesIO(picture)).convert("RGB").getpixel((0, 0))


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def legend(page):
    return dict(zip(texts(page, ".entry .name"), texts(page, ".entry .count"), strict=True))


def press(page, name):
    page.get_by_role("button", name=name).first.press("Enter")


def find(page, name):
    page.fill("#find", name)
    page.press("#find", "Enter")


def over(paper, colour):
    return pytest.approx(0.15 * np.array(paper) + 0.85 * np.array(colour), abs=3)


def test_a_point_takes_the_colour_of_its_label_prediction_mistake_or_confidence(page):
    white = (255, 255, 255)
    assert pixel(page, LONER) == over(white, (0x15, 0x9A, 0x7A))
    press(page, "Prediction")
    assert pixel(page, LONER) == over(white, (0x2F, 0x6A, 0xDC))
    press(page, "Mistake")
    assert legend(page) == {"Correct": "294", "Mistake": "6"}
    assert pixel(page, LONER) == over(white, (0xC9, 0x3A, 0x14))
    press(page, "Confidence")
    assert list(legend(page))[::4] == ["0.5 to 0.6", "0.9 to 1"]
    assert pixel(page, LONER) == over(white, (0xE3, 0xC5, 0x1C))


def test_the_legend_filters_across_colourings(page):
    page.click(".entry:has-text('cod')")
    assert page.inner_text("#shown") == "200 of 300 shown"
    page.mouse.move(*where(page, LONER))
    assert pixel(page, LONER) == (255, 255, 255)
    assert page.is_hidden("#tooltip")
    press(page, "Show only ant")
    press(page, "Prediction")
    assert legend(page) == {"ant": "98", "bee": "2", "cod": "0"}
    press(page, "Show all")
    assert page.inner_text("#shown") == "300 of 300 shown"


def test_hovering_shows_the_name_and_the_right_thumbnail(page):
    page.mouse.move(*where(page, LONER))
    assert page.inner_text("#tooltip .id") == "row 299"
    assert texts(page, "#tooltip dd") == ["cod", "ant", "Mistake", "1"]
    shown = page.evaluate("""async () => {
      const context = document.querySelector("#tooltip canvas").getContext("2d");
      const read = () => context.getImageData(0, 0, 7, 5).data;
      for (let i = 0; i < 600 && !read()[3]; i++) await new Promise(requestAnimationFrame);
      return [...read()];
    }""")
    np.testing.assert_array_equal(np.reshape(shown, (5, 7, 4))[..., :3], THUMBNAILS[LONER])


def test_a_thumbnail_on_the_plot_stands_for_its_point(page):
    beside = where(page, LONER) + np.array([15, 0])
    page.mouse.click(*beside)
    assert page.is_hidden("#selection")
    press(page, "Show thumbnails")
    page.mouse.click(*beside)
    assert page.inner_text("#selected .id") == "row 299"
    page.evaluate("select(null), hover(null)")
    assert pixel(page, LONER) == tuple(THUMBNAILS[LONER, 2, 3])


def test_a_click_lists_the_neighbours_in_the_full_space(page):
    page.mouse.click(*where(page, LONER))
    nearest, _ = exact_neighbours(VECTORS, LONER)
    assert texts(page, ".tail") == [f"row {point}" for point in nearest]
    page.click(".neighbour")
    assert page.inner_text("#selected .id") == f"row {nearest[0]}"
    page.press("#plot", "Escape")
    assert page.is_hidden("#selection")


@pytest.mark.parametrize("precision", ["int16", "int8", None])
def test_larger_pages_find_the_same_neighbours(visit, monkeypatch, precision):
    monkeypatch.setattr(_space, "_PRECISIONS", {precision: 10**6} if precision else {})
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(20, 300)) * 1.3 ** rng.permutation(20)[:, None]
    point = np.abs(vectors).sum(axis=1).argmin()
    page = visit(vectors)
    find(page, str(point))
    nearest, distances = exact_neighbours(vectors, point)
    assert texts(page, ".tail") == list(map(str, nearest))
    np.testing.assert_allclose(np.double(texts(page, ".neighbour .count")), distances, rtol=0.01)
    assert ("rounded" in page.inner_text("#metric")) == bool(precision)


def test_the_mouse_pans_and_zooms_about_the_pointer(page):
    start, other = where(page, LONER), where(page, 0)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*(start + 40))
    page.mouse.up()
    assert where(page, LONER) == pytest.approx(start + 40, abs=0.1)
    assert page.is_hidden("#selection")
    page.mouse.wheel(0, -200)
    settle(page)
    assert where(page, LONER) == pytest.approx(start + 40, abs=1)
    assert where(page, 0) - where(page, LONER) == pytest.approx((other - start) * np.exp(0.4))


def test_the_keyboard_pans_zooms_fits_and_selects(page):
    start, other = where(page, LONER), where(page, 0)
    page.press("#plot", "ArrowUp")
    assert where(page, LONER) - start == pytest.approx([0, 60])
    page.keyboard.press("+")
    assert where(page, 0) - where(page, LONER) == pytest.approx((other - start) * 1.5)
    page.keyboard.press("0")
    assert where(page, LONER) == pytest.approx(start)
    page.keyboard.press("Enter")
    assert page.inner_text("#selected .id") == "row 299"


def test_on_a_dark_phone(browser, classified):
    phone = {"has_touch": True, "device_scale_factor": 2, "color_scheme": "dark"}
    with opened(browser, classified, size=(340, 700), **phone) as page:
        x, y = start = where(page, LONER)
        gap = where(page, 0) - start
        assert pixel(page, LONER) == over((0x12, 0x15, 0x1C), (0x2B, 0xB3, 0x88))
        press(page, "light and dark")
        assert pixel(page, LONER) == over((255, 255, 255), (0x15, 0x9A, 0x7A))

        screen = page.context.new_cdp_session(page)
        for kind, offsets in ("Start", [-30, 30]), ("Move", [-60, 60]), ("End", []):
            fingers = [{"x": x + offset, "y": y} for offset in offsets]
            screen.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers}
            )
        assert where(page, 0) - where(page, LONER) == pytest.approx(2 * gap, rel=0.01)
        assert page.is_hidden("#selection")
        page.touchscreen.tap(x + 15, y)
        assert page.inner_text("#selected .id") == "row 299"
        assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_crowded_page_is_sharp_again_after_a_move_in_an_older_browser(browser, tmp_path):
    path = Written(tmp_path / "index.html", clusters(20_001, 2)[0]).path
    with opened(browser, path, size=(400, 500), device_scale_factor=2) as page:
        page.add_init_script("delete Uint8Array.fromBase64")
        page.reload()
        # The timer is held back, or on a busy machine it could beat the frame.
        density = page.evaluate("""async () => {
          const [startTimer, held] = [setTimeout, []];
          window.setTimeout = (...timer) => held.push(timer);
          document.getElementById("zoom-in").click();
          window.setTimeout = startTimer;
          await new Promise(requestAnimationFrame);
          for (const timer of held) setTimeout(...timer);
          return document.getElementById("points").width / innerWidth;
        }""")
        assert density == 1
        page.wait_for_selector("#points[width='800']")


def test_users_text_stays_text(visit):
    count, joined = len(AWKWARD), " ".join(AWKWARD)
    named = {"classes": AWKWARD, "title": joined, "notes": AWKWARD}
    # A file's name that is not UTF-8 reaches Python with a lone surrogate.
    ids = [*AWKWARD, "caf\udce9"]
    page = visit(np.eye(count + 1), ids=ids, labels=range(count + 1), **named)
    assert texts(page, "h1") == [joined]
    assert texts(page, "#summary")[0].endswith(joined)
    assert list(legend(page)) == [*AWKWARD, "Unknown"]
    find(page, "caf")
    assert sorted(texts(page, ".tail")) == sorted(AWKWARD)
    assert page.locator("img").count() == 0


def test_the_policy_stops_scripts_and_loads_from_outside(browser, classified):
    with browser.new_page() as page:
        page.goto(classified.as_uri())
        stopped = page.evaluate("""() => new Promise((done) => {
          const rules = [];
          setTimeout(() => done(rules), 5000);
          document.addEventListener("securitypolicyviolation", ({ effectiveDirective }) => {
            if (rules.push(effectiveDirective) === 3) done(rules);
          });
          document.body.append(Object.assign(document.createElement("script"), { text: "1" }));
          new Image().src = "beside.png";
          fetch("beside.json").catch(() => {});
        })""")
    assert sorted(stopped) == ["connect-src", "img-src", "script-src-elem"]


@pytest.mark.parametrize("vectors", [[[3, 4]], [[1], [2], [9]], [[5, 5]] * 4], ids=str)
def test_one_point_one_dimension_or_equal_vectors_without_labels(visit, vectors):
    page = visit(vectors)
    assert page.is_hidden("#colours")
    assert pixel(page, 0)[0] < 100
    page.mouse.click(*where(page, 0))
    assert page.is_visible("#selected")
    assert page.locator(".neighbour").count() == len(vectors) - 1


def test_a_regression_has_round_intervals_that_an_outlier_does_not_stretch(visit):
    labels = np.append(np.linspace(10, 39, 298), [1e9, np.nan])
    known = {"labels": labels, "predictions": np.full(300, 2.5)}
    page = visit(VECTORS, **known)
    assert texts(page, "#fields button") == ["Label", "Prediction", "Error"]
    names = ["10 to 15", "15 to 20", "20 to 25", "25 to 30", "30 to 35", "35 and over", "Unknown"]
    counts = [*np.histogram(labels[:-1], [10, 15, 20, 25, 30, 35, np.inf])[0], 1]
    assert legend(page) == dict(zip(names, map(str, counts), strict=True))
    press(page, "Prediction")
    assert legend(page) == {"2.5": "300"}


def test_hundreds_of_classes_can_be_told_apart_and_searched(visit):
    page = visit(VECTORS, labels=range(300))
    marks = page.locator(".entry svg").evaluate_all("all => all.map(mark => mark.outerHTML)")
    assert len(set(marks[:100])) == 100
    page.fill("#find-class", "99")
    assert texts(page, ".entry:visible .name") == ["99", "199", "299"]


def test_the_name_of_a_class_at_the_edge_is_not_cut_off(visit):
    page = visit(np.eye(2), ids=["a", "b"], labels=[0, 1], classes=["W" * 20, "M" * 20])
    page.evaluate("""() => {
      const draw = drawName;
      window.boxes = [];
      drawName = (context, palette, box, ...rest) => {
        boxes.push([box.x - box.width / 2, context.canvas.clientWidth - box.x - box.width / 2]);
        draw(context, palette, box, ...rest);
      };
    }""")
    page.locator('[tabindex="0"]').first.press("0")
    page.wait_for_function("() => boxes.length >= 2")
    assert np.min(page.evaluate("boxes")) >= 0
