// Points in words and pictures: the tooltip, the selected point and its neighbours.

const TOOLTIP_GAP = 16;

/** A user's text on one line. Where that cuts it short, the whole is in its title. */
function nameElement(text) {
  return Object.assign(element("bdi", "name", text), { title: text });
}

/** Trailing zeros stay, so that a column of distances lines up. */
const formatDistance = (distance) =>
  distance && distance < 100 ? distance.toPrecision(3) : formatNumber(distance, 3);

class Cards {
  #colourings;
  #thumbnails;

  constructor(colourings, thumbnails) {
    this.#colourings = colourings;
    this.#thumbnails = thumbnails;
  }

  /** The children of a card that tells all that is known of a point. */
  full(point) {
    const facts = this.#colourings.flatMap((colouring) => [
      element("dt", "", colouring.name),
      element("dd", "", ...this.#value(colouring, point)),
    ]);
    const name = element("bdi", "id", DATA.ids[point]);
    return [...this.#picture(point), name, element("dl", "", ...facts)];
  }

  /** A button with the point's name, its value under `colouring`, and its distance. */
  neighbour({ point, distance }, colouring) {
    const words = element("span", "words", element("span", "tail", nameElement(DATA.ids[point])));
    if (this.#colourings.length)
      words.append(element("small", "", ...this.#value(colouring, point)));
    const figure = element("span", "count", formatDistance(distance));
    return element("button", "neighbour", ...this.#picture(point), words, figure);
  }

  #picture(point) {
    return this.#thumbnails ? [this.#thumbnails.element(point)] : [];
  }

  #value({ marks, markOf, text }, point) {
    return [swatch(marks[markOf[point]]), nameElement(text(point))];
  }
}

/** Beside the given pixel, on the side that has room, and never outside the plot. */
function placeTooltip(tooltip, [left, top], view) {
  const beside = (at, length, room) => {
    const start = at + TOOLTIP_GAP + length <= room ? at + TOOLTIP_GAP : at - TOOLTIP_GAP - length;
    return Math.round(Math.max(0, Math.min(start, room - length)));
  };
  const x = beside(left, tooltip.offsetWidth, view.width);
  const y = beside(top, tooltip.offsetHeight, view.height);
  tooltip.style.translate = `${x}px ${y}px`;
}
