"""The scatter page at its largest: python -m tools.bench.scatter

It needs Playwright and Chromium, which draws with no GPU here. The thumbnails are the bundled
Fashion-MNIST images, repeated, and the vectors are ten Gaussian clusters.
"""

import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np

from capsnet.export._scatter import MOST_POINTS, write_page
from tests.browser import chromium, opened, settle

WIDTH = 160
WINDOW = (1440, 900)
# One turn of the wheel in every frame, to about 12 times the size and back, twice.
ZOOM_IN_AND_OUT = """async () => {
  const surface = document.getElementById("overlay");
  const times = [];
  for (let frame = 0; frame <= 240; frame++) {
    await new Promise(requestAnimationFrame);
    times.push(performance.now());
    const deltaY = frame % 120 < 60 ? -21 : 21;
    surface.dispatchEvent(new WheelEvent("wheel", { deltaY, clientX: 700, clientY: 480 }));
  }
  return times;
}"""
SELECT = """point => {
  const start = performance.now();
  select(point);
  return performance.now() - start;
}"""


def write(path: Path) -> None:
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=MOST_POINTS)
    vectors = rng.standard_normal((10, WIDTH), np.float32)[labels] / 2
    vectors += rng.standard_normal(vectors.shape, np.float32)
    with np.load(files("capsnet.data") / "bundled/fashion_2000_500.npz") as bundled:
        thumbnails = np.resize(bundled["x_train"], (MOST_POINTS, 28, 28, 1))
    known = {"labels": labels, "predictions": labels, "confidence": rng.random(MOST_POINTS)}
    for name, pictures in [("without", None), ("with", thumbnails)]:
        start = time.perf_counter()
        write_page(path, vectors, ids=range(MOST_POINTS), thumbnails=pictures, **known)
        seconds, megabytes = time.perf_counter() - start, path.stat().st_size / 1e6
        print(f"written {name} thumbnails: {seconds:.2f} s, {megabytes:.0f} MB")


def use(browser, path: Path, density: int) -> None:
    start = time.perf_counter()
    with opened(browser, path, size=WINDOW, device_scale_factor=density) as page:
        settle(page)
        print(f"at pixel density {density}, open after {time.perf_counter() - start:.1f} s")
        median, slow = np.percentile(np.diff(page.evaluate(ZOOM_IN_AND_OUT)), [50, 95])
        print(f"  from frame to frame: median {median:.0f} ms, 95th percentile {slow:.0f} ms")
        first, *later = (page.evaluate(SELECT, point) for point in range(10))
        print(f"  neighbours: {first:.0f} ms at first, then {np.median(later):.0f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder) / "index.html"
        write(path)
        for density in (1, 2):
            use(browser, path, density)


if __name__ == "__main__":
    main()
