// Which part of the plane is in sight. Both axes have one scale, so distances are not distorted.

// Enough to keep the points clear of the buttons.
const FIT_MARGIN = 48;
const ZOOM_RANGE = [0.25, 1e6];

class View {
  width = 1;
  height = 1;
  // The place in the middle of the plot.
  x = 0;
  y = 0;
  // 1 shows all points.
  zoom = 1;
  #whole;

  /** `xs` and `ys` hold every point's place, with y upwards. */
  constructor(xs, ys) {
    this.xs = xs;
    this.ys = ys;
    this.#whole = this.#bounds(xs.keys());
    [this.x, this.y] = this.#whole.middle;
  }

  /** CSS pixels per unit of the plane. */
  get scale() {
    return this.zoom * this.#scaleToShow(this.#whole);
  }

  /** Where a point is, in CSS pixels from the top left. */
  locate(point, scale = this.scale) {
    return [
      this.width / 2 + (this.xs[point] - this.x) * scale,
      this.height / 2 - (this.ys[point] - this.y) * scale,
    ];
  }

  sees([left, top]) {
    return left >= 0 && top >= 0 && left < this.width && top < this.height;
  }

  /** The one of `points` nearest to a pixel and within `reach` of it, or null. Ties: the last. */
  nearest(points, left, top, reach) {
    const { xs, ys, scale } = this;
    const x = this.x + (left - this.width / 2) / scale;
    const y = this.y - (top - this.height / 2) / scale;
    let [best, least] = [null, (reach / scale) ** 2];
    for (const point of points) {
      const square = (xs[point] - x) ** 2 + (ys[point] - y) ** 2;
      if (square <= least) [best, least] = [point, square];
    }
    return best;
  }

  pan(right, down) {
    this.x -= right / this.scale;
    this.y += down / this.scale;
  }

  /** Whatever is under the given pixel stays there. */
  zoomBy(factor, left = this.width / 2, top = this.height / 2) {
    const [right, down] = [left - this.width / 2, top - this.height / 2];
    this.pan(-right, -down);
    this.zoom = clamp(this.zoom * factor, ...ZOOM_RANGE);
    this.pan(right, down);
  }

  fit(points) {
    const bounds = points.length ? this.#bounds(points) : this.#whole;
    const zoom = this.#scaleToShow(bounds) / this.#scaleToShow(this.#whole);
    [this.x, this.y] = bounds.middle;
    this.zoom = bounds.size.some(Boolean) ? clamp(zoom, ...ZOOM_RANGE) : 1;
  }

  reveal(point) {
    if (!this.sees(this.locate(point))) [this.x, this.y] = [this.xs[point], this.ys[point]];
  }

  #bounds(points) {
    let [left, right, bottom, top] = [Infinity, -Infinity, Infinity, -Infinity];
    for (const point of points) {
      left = Math.min(left, this.xs[point]);
      right = Math.max(right, this.xs[point]);
      bottom = Math.min(bottom, this.ys[point]);
      top = Math.max(top, this.ys[point]);
    }
    return { middle: [(left + right) / 2, (bottom + top) / 2], size: [right - left, top - bottom] };
  }

  #scaleToShow({ size }) {
    const room = (length) => Math.max(length - 2 * FIT_MARGIN, 1);
    const scale = Math.min(room(this.width) / size[0], room(this.height) / size[1]);
    return Number.isFinite(scale) ? scale : 1;
  }
}
