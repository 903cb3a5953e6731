// The plot's state, and its drawing: at most once a frame, and only the layer that changed.

const FADED = 0.07;
const MOST_DENSITY = 2;
// On a dense screen, more points than this are drawn coarsely until they have rested a moment.
const MOST_SHARP_IN_MOTION = 20000;
const REST_MILLISECONDS = 200;

const pixelDensity = () => Math.min(devicePixelRatio, MOST_DENSITY);

class Plot {
  view = new View(readArray(DATA.x), readArray(DATA.y));
  palette = new Palette();
  colouring = plainColouring();
  // Those that pass the filters, in the order in which they are drawn.
  points = new Int32Array();
  onMove = () => {};

  #thumbnails;
  #raster = new Raster(byId("points"));
  #overlay = byId("overlay").getContext("2d");
  // Drawn in the file's order, the last class of a sorted file would cover the others.
  #shuffled = shuffledPoints();
  #layers = [];
  #anchors = [];
  #pictures = false;
  #hovered = null;
  #selection = null;
  #pointsAreStale = true;
  #frame = null;
  #restTimer = null;

  constructor(thumbnails) {
    this.#thumbnails = thumbnails;
    this.#resize();
    new ResizeObserver(() => this.#resize()).observe(byId("plot"));
  }

  /** Shows the points for which `passes` holds. Given an entry to `emphasise`, fades all others. */
  show(colouring, passes, emphasise = null) {
    const entry = (point) => colouring.entries[colouring.entryOf[point]];
    const isBehind = (point) => (emphasise ? entry(point) !== emphasise : entry(point).behind);
    const shown = this.#shuffled.filter(passes);
    const [back, front] = [shown.filter(isBehind), shown.filter((point) => !isBehind(point))];
    this.colouring = colouring;
    this.points = new Int32Array(shown.length);
    this.points.set(back);
    this.points.set(front, back.length);
    this.#layers = [
      { points: inBands(back, this.view.ys), opacity: emphasise ? FADED : 0.6 },
      { points: inBands(front, this.view.ys), opacity: 0.85 },
    ];
    this.#anchors = nameAnchors(this.view, front, colouring);
    this.#redrawAll();
  }

  move(change) {
    change(this.view);
    this.onMove();
    if (pixelDensity() > 1 && this.points.length > MOST_SHARP_IN_MOTION) this.#awaitRest();
    this.#redrawAll();
  }

  /** A thumbnail stands for its own point, not for those that it covers. */
  pointNear(left, top, reach) {
    const pictured = this.view.nearest(this.#pictured(), left, top, PICTURE_SIDE * 0.6);
    return pictured ?? this.view.nearest(this.points, left, top, reach);
  }

  hover(point) {
    this.#hovered = point;
    this.#redrawOverlay();
  }

  select(point, neighbours) {
    this.#selection = point === null ? null : { point, neighbours };
    this.#redrawOverlay();
  }

  showPictures(wanted) {
    this.#pictures = wanted;
    this.#redrawOverlay();
  }

  followTheme() {
    this.palette = new Palette();
    this.#redrawAll();
  }

  #awaitRest() {
    clearTimeout(this.#restTimer);
    this.#restTimer = setTimeout(() => {
      this.#restTimer = null;
      this.#redrawAll();
    }, REST_MILLISECONDS);
  }

  #pictured() {
    return this.#pictures ? spacedPoints(this.view, this.points, PICTURE_SIDE + 8) : [];
  }

  #resize() {
    const { clientWidth, clientHeight } = byId("plot");
    const density = pixelDensity();
    const [width, height] = [clientWidth, clientHeight].map((side) => Math.ceil(side * density));
    Object.assign(this.view, { width: clientWidth, height: clientHeight });
    Object.assign(this.#overlay.canvas, { width, height });
    this.#overlay.scale(density, density);
    // Resizing blanks a canvas, which would flicker if the drawing waited for the next frame.
    this.#drawPoints();
    this.#drawOverlay();
  }

  #redrawAll() {
    this.#pointsAreStale = true;
    this.#redrawOverlay();
  }

  #redrawOverlay = () => {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (this.#pointsAreStale) this.#drawPoints();
      this.#drawOverlay();
    });
  };

  #drawPoints() {
    const { view, palette } = this;
    const { markOf } = this.colouring;
    const marks = this.colouring.marks.map(({ colour, shape }) => ({
      shape,
      packed: palette.packed(colour),
    }));
    // Marks grow with the room that each has, until their shapes are plain to see.
    const room = (view.width * view.height) / this.points.length;
    const radius = clamp(0.8 * room ** 0.25 * view.zoom ** 0.4, 1.25, LARGEST_RADIUS);
    const density = this.#restTimer === null ? pixelDensity() : 1;
    this.#raster.begin(view, density, palette.packed("var(--paper)"));
    for (const { points, opacity } of this.#layers) {
      this.#raster.draw(view, points, { marks, markOf, radius, opacity });
    }
    this.#raster.show();
    this.#pointsAreStale = false;
  }

  #drawOverlay() {
    const context = this.#overlay;
    context.clearRect(0, 0, this.view.width + 1, this.view.height + 1);
    if (this.#pictures) {
      drawPictures(context, this, this.#pictured(), this.#thumbnails, this.#redrawOverlay);
    } else {
      drawNames(context, this, this.#anchors);
    }
    if (this.#selection) {
      const { point, neighbours } = this.#selection;
      drawLinks(context, this, point, neighbours);
      for (const neighbour of neighbours) drawRinged(context, this, neighbour, 6);
      drawRinged(context, this, point, 10);
    }
    if (this.#hovered !== null) drawRinged(context, this, this.#hovered, 9);
  }
}

/** The same order at every visit. */
function shuffledPoints() {
  const points = Int32Array.from({ length: COUNT }, (_, point) => point);
  let state = 1;
  for (let i = COUNT - 1; i > 0; i--) {
    state = (state * 48271) % 2147483647;
    const j = state % (i + 1);
    [points[i], points[j]] = [points[j], points[i]];
  }
  return points;
}
