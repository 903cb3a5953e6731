// A mark is {colour, shape}: a CSS colour, which follows the theme, and an SVG path.

// Of about equal area, around the origin and within SHAPE_REACH of it.
const SHAPES = {
  disc: "M-1 0a1 1 0 0 0 2 0a1 1 0 0 0-2 0z",
  up: "M0-1.3 1.25.9h-2.5z",
  square: "M-.88-.88H.88V.88H-.88z",
  plus: "M-.38-1.2h.76v.82h.82v.76H.38v.82h-.76V.38h-.82v-.76h.82z",
  diamond: "M0-1.3 1.15 0 0 1.3-1.15 0z",
  down: "M0 1.3 1.25-.9h-2.5z",
  ring: "M-1.15 0a1.15 1.15 0 0 0 2.3 0a1.15 1.15 0 0 0-2.3 0zM-.55 0a.55.55 0 0 1 1.1 0a.55.55 0 0 1-1.1 0z",
  cross: "M-1.1-.6l.5-.5.6.6.6-.6.5.5-.6.6.6.6-.5.5L0 .5l-.6.6-.5-.5.6-.6z",
  star: "M0-1.4.4-.45l1 .05-.78.68.25 1L0 .72l-.87.56.25-1L-1.4-.4l1-.05z",
  bar: "M-1.3-.5h2.6v1h-2.6z",
};
const SHAPE_REACH = 1.4;
const CLASS_COLOURS = 10;
const RAMP_STOPS = 5;

const UNKNOWN_MARK = { colour: "var(--neutral)", shape: SHAPES.ring };
const VERDICT_MARKS = [
  { colour: "var(--neutral)", shape: SHAPES.disc },
  { colour: "var(--mistake)", shape: SHAPES.cross },
];

/** The first ten classes differ in both colour and shape, and the first hundred in one of them. */
function classMark(index) {
  const shapes = Object.values(SHAPES);
  const round = Math.floor(index / CLASS_COLOURS);
  return {
    colour: `var(--class-${index % CLASS_COLOURS})`,
    shape: shapes[(index + round) % shapes.length],
  };
}

function rampMark(fraction) {
  const place = fraction * (RAMP_STOPS - 1);
  const stop = Math.min(Math.floor(place), RAMP_STOPS - 2);
  const share = (100 * (place - stop)).toFixed(1);
  return {
    colour: `color-mix(in oklab, var(--ramp-${stop}), var(--ramp-${stop + 1}) ${share}%)`,
    shape: SHAPES.disc,
  };
}

function swatch({ colour, shape }) {
  const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [svgElement("svg"), svgElement("path")];
  svg.setAttribute("viewBox", "-1.5 -1.5 3 3");
  svg.setAttribute("class", "swatch");
  svg.style.color = colour;
  path.setAttribute("d", shape);
  svg.append(path);
  return svg;
}

function scratchContext(side) {
  return new OffscreenCanvas(side, side).getContext("2d", { willReadFrequently: true });
}

/** CSS colours as a canvas needs them. One palette serves one theme. */
class Palette {
  #resolved = new Map();
  #context = scratchContext(1);

  css(colour) {
    return this.#resolve(colour).css;
  }

  /** The four bytes of a pixel. */
  packed(colour) {
    return this.#resolve(colour).packed;
  }

  #resolve(colour) {
    if (!this.#resolved.has(colour)) {
      const probe = byId("points");
      probe.style.color = colour;
      const css = getComputedStyle(probe).color;
      this.#context.fillStyle = css;
      this.#context.fillRect(0, 0, 1, 1);
      const [packed] = new Int32Array(this.#context.getImageData(0, 0, 1, 1).data.buffer);
      this.#resolved.set(colour, { css, packed });
    }
    return this.#resolved.get(colour);
  }
}
