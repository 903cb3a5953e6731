// Thumbnails, cut from sheets that are decoded when first needed.

class Thumbnails {
  #layout;
  #sheets = new Map();

  constructor(layout) {
    this.#layout = layout;
  }

  /** The width and height of a thumbnail whose longer side is `side`. */
  size(side) {
    const longer = Math.max(...this.#layout.size);
    return this.#layout.size.map((length) => Math.max(1, Math.round((length * side) / longer)));
  }

  /** An element that shows the thumbnail at its own resolution, for CSS to scale. */
  element(point) {
    const canvas = element("canvas", "thumbnail");
    [canvas.width, canvas.height] = this.#layout.size;
    const draw = () =>
      this.draw(canvas.getContext("2d"), point, [0, 0, ...this.#layout.size], draw);
    draw();
    return canvas;
  }

  /** Draws into `box` if the sheet is ready. Otherwise calls `retry` once it is. */
  draw(context, point, box, retry) {
    const { columns, cell, size } = this.#layout;
    const sheet = this.#sheet(Math.floor(point / columns ** 2));
    if (!sheet.complete) {
      sheet.addEventListener("load", retry, { once: true });
      return;
    }
    const left = (point % columns) * cell[0];
    const top = (Math.floor(point / columns) % columns) * cell[1];
    context.drawImage(sheet, left, top, ...size, ...box);
  }

  #sheet(index) {
    if (!this.#sheets.has(index)) {
      const { type, sheets } = this.#layout;
      const image = new Image();
      image.src = `data:${type};base64,${byId(sheets[index]).textContent}`;
      this.#sheets.set(index, image);
    }
    return this.#sheets.get(index);
  }
}
