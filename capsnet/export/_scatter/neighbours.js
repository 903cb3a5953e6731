// Nearest neighbours by Euclidean distance in the full space, not on the plot.

class Space {
  #description;
  #arrays = {};

  constructor(description) {
    this.#description = description;
  }

  get caption() {
    const { width, values } = this.#description;
    const bits = { int8: 8, int16: 16 }[values?.type];
    const rounding = bits ? `, from values rounded to ${bits} bits` : "";
    return `By Euclidean distance in the full space of ${plural(width, "dimension")}${rounding}.`;
  }

  /** A list of {point, distance}, nearest first. */
  neighbours(point) {
    const { values, unit } = this.#description;
    const found = values ? this.#search(point) : this.#lookUp(point);
    return found.map((near) => ({ point: near.point, distance: near.distance * unit }));
  }

  /** Decoded at the first click, so that the plot appears sooner. */
  #array(name) {
    return (this.#arrays[name] ??= readArray(this.#description[name]));
  }

  #search(point) {
    const { width, count } = this.#description;
    const values = this.#array("values");
    const steps = this.#array("steps");
    const row = values.subarray(point * width, (point + 1) * width);
    const query = Float64Array.from(row, (value) => value * steps[point]);
    const nearest = [];
    for (let other = 0; other < COUNT; other++) {
      if (other === point) continue;
      const distance = distanceTo(query, values, other * width, steps[other]);
      if (nearest.length === count && distance >= nearest[count - 1].distance) continue;
      nearest.push({ point: other, distance });
      nearest.sort(byDistance).splice(count);
    }
    return nearest;
  }

  #lookUp(point) {
    const { count } = this.#description;
    const ofPoint = (name) => this.#array(name).subarray(point * count, (point + 1) * count);
    const distances = ofPoint("distances");
    const found = Array.from(ofPoint("rows"), (row, i) => ({ point: row, distance: distances[i] }));
    return found.sort(byDistance);
  }
}

const byDistance = (a, b) => a.distance - b.distance || a.point - b.point;

function distanceTo(query, values, start, step) {
  let sum = 0;
  for (let i = 0; i < query.length; i++) {
    const gap = values[start + i] * step - query[i];
    sum += gap * gap;
  }
  return Math.sqrt(sum);
}
