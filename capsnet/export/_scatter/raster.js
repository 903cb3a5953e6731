// Draws the points by blending stamps into an array of pixels. That is far quicker than a canvas
// call for each point, and unlike WebGL it needs no GPU.

const LARGEST_RADIUS = 6;
const BANDS = 64;

class Raster {
  #context;
  #image;
  #pixels;
  // Spare pixels around the picture, so that a stamp needs no clipping.
  #margin;
  #density;
  #stamps = new Map();

  constructor(canvas) {
    this.#context = canvas.getContext("2d", { alpha: false });
  }

  /** Starts a picture with `density` pixels per CSS pixel, filled with a packed colour. */
  begin(view, density, background) {
    const { canvas } = this.#context;
    const [width, height] = [view.width, view.height].map((side) => Math.ceil(side * density));
    if (width !== canvas.width || height !== canvas.height || density !== this.#density) {
      Object.assign(canvas, { width, height });
      this.#density = density;
      this.#margin = 2 * Math.ceil(LARGEST_RADIUS * SHAPE_REACH * density) + 2;
      this.#image = new ImageData(width + 2 * this.#margin, height + 2 * this.#margin);
      this.#pixels = new Int32Array(this.#image.data.buffer);
      this.#stamps.clear();
    }
    this.#pixels.fill(background);
  }

  /** Draws `points` in order. Each takes `marks[markOf[point]]`, a {shape, packed}. */
  draw(view, points, { marks, markOf, radius, opacity }) {
    const { xs, ys } = view;
    const { width, height } = this.#image;
    const pixels = this.#pixels;
    const edge = this.#margin / 2;
    const scale = view.scale * this.#density;
    const [left, top] = [width / 2 - view.x * scale, height / 2 + view.y * scale];
    const stamps = marks.map(({ shape }) => this.#stamp(shape, radius));
    const strength = Math.round(opacity * 256);
    for (let i = 0; i < points.length; i++) {
      const point = points[i];
      const x = left + xs[point] * scale;
      const y = top - ys[point] * scale;
      if (!(x >= edge && y >= edge && x < width - edge && y < height - edge)) continue;
      const mark = markOf[point];
      blend(pixels, (y | 0) * width + (x | 0), stamps[mark], marks[mark].packed, strength);
    }
  }

  show() {
    this.#context.putImageData(this.#image, -this.#margin, -this.#margin);
  }

  #stamp(shape, radius) {
    const size = Math.round(radius * this.#density * 4) / 4;
    const key = `${size} ${shape}`;
    if (!this.#stamps.has(key)) this.#stamps.set(key, makeStamp(shape, size, this.#image.width));
    return this.#stamps.get(key);
  }
}

/** Pairs of a pixel's offset from the centre, and how much of it the shape covers, up to 255. */
function makeStamp(shape, radius, stride) {
  const reach = Math.floor(radius * SHAPE_REACH + 0.5);
  const side = 2 * reach + 1;
  const context = scratchContext(side);
  context.setTransform(radius, 0, 0, radius, side / 2, side / 2);
  context.fill(new Path2D(shape));
  const { data } = context.getImageData(0, 0, side, side);
  const pairs = [];
  for (let y = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      const cover = data[4 * (y * side + x) + 3];
      if (cover > 16) pairs.push((y - reach) * stride + x - reach, cover);
    }
  }
  return Int32Array.from(pairs);
}

function blend(pixels, centre, stamp, packed, strength) {
  // Red and blue lie a byte apart, so one multiplication serves both.
  const newOuter = packed & 0xff00ff;
  const newInner = packed & 0xff00;
  for (let i = 0; i < stamp.length; i += 2) {
    const at = (centre + stamp[i]) | 0;
    const share = Math.imul(stamp[i + 1], strength) >> 8;
    const oldOuter = pixels[at] & 0xff00ff;
    const oldInner = pixels[at] & 0xff00;
    const outer = (oldOuter + (Math.imul(newOuter - oldOuter, share) >> 8)) & 0xff00ff;
    const inner = (oldInner + (Math.imul(newInner - oldInner, share) >> 8)) & 0xff00;
    pixels[at] = outer | inner | 0xff000000;
  }
}

/** Groups points in horizontal bands, so that a band's pixels stay in the processor's cache. */
function inBands(points, ys) {
  const low = points.reduce((least, point) => Math.min(least, ys[point]), Infinity);
  const high = points.reduce((most, point) => Math.max(most, ys[point]), -Infinity);
  const bands = Array.from({ length: BANDS + 1 }, () => []);
  for (const point of points) {
    bands[Math.floor(((ys[point] - low) / (high - low || 1)) * BANDS)].push(point);
  }
  return Int32Array.from(bands.flat());
}
