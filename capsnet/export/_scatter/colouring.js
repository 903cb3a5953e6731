// A colouring shows one field. It has
//   marks and markOf: how each point is drawn;
//   entries and entryOf: the legend's rows, and each point's row;
//   text(point): the point's value in words.
// An entry is {name, mark, hidden, behind, named}. Points `behind` never cover the others, and a
// `named` entry has its name written on the plot.

const RAMP_LEVELS = 64;
const MOST_INTERVALS = 8;

function colouringOf(field) {
  const values = readArray(field.values);
  const made = field.kind === "numbers" ? byNumber(values) : byGroup(values, field);
  return { name: field.name, kind: field.kind, ...made };
}

function plainColouring() {
  return byGroup(new Int8Array(COUNT), { kind: "plain", groups: [""] });
}

const unknownEntry = () => ({ name: "Unknown", mark: UNKNOWN_MARK, behind: true });

function byGroup(values, { kind, groups }) {
  const entries = groups.map((name, index) =>
    kind === "verdicts"
      ? { name, mark: VERDICT_MARKS[index], behind: index === 0 }
      : { name, mark: classMark(index), named: kind === "classes" },
  );
  entries.push(unknownEntry());
  const entryOf = Int32Array.from(values, (value) => (value < 0 ? groups.length : value));
  const marks = entries.map((entry) => entry.mark);
  return {
    entries,
    entryOf,
    marks,
    markOf: entryOf,
    text: (point) => entries[entryOf[point]].name,
  };
}

function byNumber(values) {
  const sorted = values.filter(Number.isFinite).sort();
  const edges = intervalEdges(sorted);
  const count = edges.length - 1;
  const marks = Array.from({ length: RAMP_LEVELS }, (_, i) => rampMark(i / (RAMP_LEVELS - 1)));
  const level = (value) => {
    const span = edges[count] - edges[0];
    return Math.round(clamp(span ? (value - edges[0]) / span : 0, 0, 1) * (RAMP_LEVELS - 1));
  };
  const interval = (value) =>
    Math.max(
      0,
      edges.findLastIndex((e, i) => i < count && value >= e),
    );
  const entries = intervalNames(edges, sorted).map((name, i) => ({
    name,
    mark: marks[level((edges[i] + edges[i + 1]) / 2)],
  }));
  return {
    entries: [...entries, unknownEntry()],
    entryOf: Int32Array.from(values, (value) => (Number.isNaN(value) ? count : interval(value))),
    marks: [...marks, UNKNOWN_MARK],
    markOf: Int32Array.from(values, (value) => (Number.isNaN(value) ? RAMP_LEVELS : level(value))),
    text: (point) => (Number.isNaN(values[point]) ? "Unknown" : formatNumber(values[point])),
  };
}

/** Round numbers that span all but the outer 1% at each end, which would flatten the scale. */
function intervalEdges(sorted) {
  const tail = Math.floor(sorted.length / 100);
  let [low, high] = [sorted[tail] ?? 0, sorted.at(-1 - tail) ?? 0];
  if (low === high) [low, high] = [sorted[0] ?? 0, sorted.at(-1) ?? 0];
  if (high - low <= Math.abs(high) * 1e-12) return [low, high];
  const rough = high / MOST_INTERVALS - low / MOST_INTERVALS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10, 20].find((multiple) => multiple * power >= rough);
  const first = Math.floor(low / step);
  const length = Math.ceil(high / step) - first + 1;
  // Three tenths must be 0.3, not 0.30000000000000004.
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(15)));
}

function intervalNames(edges, sorted) {
  if (edges[0] === edges[1]) return [formatNumber(edges[0])];
  const texts = edges.map((edge) => formatNumber(edge, 15));
  const names = texts.slice(1).map((upper, i) => `${texts[i]} to ${upper}`);
  if (sorted[0] < edges[0]) names[0] = `under ${texts[1]}`;
  if (sorted.at(-1) > edges.at(-1)) names[names.length - 1] = `${texts.at(-2)} and over`;
  return names;
}
