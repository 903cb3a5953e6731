// What lies over the points: thumbnails, the classes' names, and the selection.

const PICTURE_SIDE = 32;
const MOST_NAMES = 20;
const LONGEST_NAME = 24;
const NAME_HEIGHT = 20;
const NAME_SAMPLE = 128;

function drawPictures(context, { view, colouring, palette }, points, thumbnails, retry) {
  const [width, height] = thumbnails.size(PICTURE_SIDE);
  context.imageSmoothingEnabled = false;
  for (const point of points) {
    const [x, y] = view.locate(point);
    const [left, top] = [Math.round(x - width / 2), Math.round(y - height / 2)];
    context.fillStyle = palette.css(colouring.marks[colouring.markOf[point]].colour);
    context.fillRect(left - 2, top - 2, width + 4, height + 4);
    thumbnails.draw(context, point, [left, top, width, height], retry);
  }
}

/**
 * Points in sight, no two within `gap` pixels of each other along both axes. The choice is made on
 * a grid that moves with the plane and at a few fixed scales, so that it holds still in a gesture.
 */
function spacedPoints(view, points, gap) {
  const { xs, ys, scale } = view;
  const cell = 2 ** (Math.ceil(4 * Math.log2(gap / scale)) / 4);
  const firstColumn = Math.floor((view.x - view.width / 2 / scale) / cell) - 3;
  const firstRow = Math.floor((view.y - view.height / 2 / scale) / cell) - 3;
  const [columns, rows] = [view.width, view.height].map((side) => Math.ceil(side / gap) + 7);
  const owners = new Int32Array(columns * rows).fill(-1);
  const around = [-1, 0, 1].flatMap((row) => [-1, 0, 1].map((column) => row * columns + column));
  const chosen = [];
  for (let i = points.length - 1; i >= 0; i--) {
    const point = points[i];
    const column = Math.floor(xs[point] / cell) - firstColumn;
    const row = Math.floor(ys[point] / cell) - firstRow;
    const at = row * columns + column;
    if (column < 1 || row < 1 || column >= columns - 1 || row >= rows - 1 || owners[at] >= 0)
      continue;
    const crowded = around.some((step) => {
      const other = owners[at + step];
      if (other < 0) return false;
      return Math.abs(xs[other] - xs[point]) < cell && Math.abs(ys[other] - ys[point]) < cell;
    });
    if (crowded) continue;
    owners[at] = point;
    chosen.push(point);
  }
  return chosen;
}

/** For each named entry, a point in the thick of its own. None if the names would be too many. */
function nameAnchors({ xs, ys }, points, { entries, entryOf }) {
  const samples = new Map();
  for (const point of points) {
    const entry = entries[entryOf[point]];
    if (!entry.named) continue;
    if (!samples.has(entry)) samples.set(entry, []);
    if (samples.size > MOST_NAMES) return [];
    if (samples.get(entry).length < NAME_SAMPLE) samples.get(entry).push(point);
  }
  // With roots of distances, a class in two clusters is named on the larger, not between them.
  const remoteness = (a, sample) =>
    sample.reduce((sum, b) => sum + Math.sqrt(Math.hypot(xs[a] - xs[b], ys[a] - ys[b])), 0);
  return Array.from(samples, ([entry, sample]) => {
    const scores = sample.map((point) => remoteness(point, sample));
    return { entry, point: sample[scores.indexOf(Math.min(...scores))] };
  });
}

/** Each name goes above its anchor or below it, or is left out where both are taken. */
function drawNames(context, { view, palette }, anchors) {
  context.font = "600 12px system-ui, sans-serif";
  context.textBaseline = "middle";
  const boxes = [];
  for (const { entry, point } of anchors) {
    const letters = [...entry.name];
    const text = letters.slice(0, LONGEST_NAME).join("") + (letters[LONGEST_NAME] ? "…" : "");
    const width = context.measureText(text).width + 27;
    const [across, y] = view.locate(point);
    if (across < 0 || across > view.width) continue;
    const x = Math.max(width / 2 + 1, Math.min(across, view.width - width / 2 - 1));
    const choices = [y - NAME_HEIGHT, y + NAME_HEIGHT].map((middle) => ({ x, y: middle, width }));
    const box = choices.find((choice) => !boxes.some((other) => overlap(choice, other)));
    if (!box) continue;
    boxes.push(box);
    drawName(context, palette, box, entry.mark, text);
  }
}

const overlap = (a, b) =>
  Math.abs(a.y - b.y) <= NAME_HEIGHT && Math.abs(a.x - b.x) <= (a.width + b.width) / 2;

function drawName(context, palette, { x, y, width }, mark, text) {
  const left = x - width / 2;
  context.beginPath();
  context.roundRect(left, y - NAME_HEIGHT / 2, width, NAME_HEIGHT, NAME_HEIGHT / 2);
  context.fillStyle = palette.css("var(--raised)");
  context.fill();
  context.strokeStyle = palette.css(mark.colour);
  context.lineWidth = 1;
  context.stroke();
  context.fillStyle = palette.css("var(--text)");
  context.fillText(text, left + 19, y + 1);
  drawMark(context, palette, mark, [left + 10, y], 4);
}

function drawLinks(context, { view, palette }, point, others) {
  context.beginPath();
  for (const other of others) {
    context.moveTo(...view.locate(point));
    context.lineTo(...view.locate(other));
  }
  context.strokeStyle = palette.css("var(--text)");
  context.lineWidth = 1;
  context.stroke();
}

function drawRinged(context, { view, colouring, palette }, point, radius) {
  const place = view.locate(point);
  context.beginPath();
  context.arc(...place, radius, 0, 2 * Math.PI);
  context.fillStyle = palette.css("var(--paper)");
  context.fill();
  context.strokeStyle = palette.css("var(--text)");
  context.lineWidth = radius / 5;
  context.stroke();
  drawMark(context, palette, colouring.marks[colouring.markOf[point]], place, radius * 0.55);
}

function drawMark(context, palette, { colour, shape }, [x, y], radius) {
  context.save();
  context.transform(radius, 0, 0, radius, x, y);
  context.fillStyle = palette.css(colour);
  context.fill(new Path2D(shape));
  context.restore();
}
