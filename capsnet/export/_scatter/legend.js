// The choice of colouring, and its legend. Filters outlast a change of colouring, so that one can
// keep a single label and then see what was predicted for it.

const LONG_LEGEND = 20;

class Legend {
  onColouring = () => {};

  #plot;
  #colourings;
  #current;
  #rows = [];

  constructor(plot, colourings) {
    this.#plot = plot;
    this.#colourings = colourings;
    byId("colours").hidden = false;
    byId("fields").append(...colourings.map((colouring) => this.#fieldButton(colouring)));
    byId("find-class").addEventListener("input", () => this.#narrow());
    byId("show-all").addEventListener("click", () => this.#showAll());
    this.#choose(colourings[0]);
  }

  #fieldButton(colouring) {
    const button = element("button", "", colouring.name);
    button.addEventListener("click", () => this.#choose(colouring));
    return button;
  }

  #choose(colouring) {
    this.#current = colouring;
    const totals = this.#counts(() => true);
    this.#rows = colouring.entries.flatMap((entry, index) =>
      totals[index] ? [this.#row(entry, index)] : [],
    );
    byId("legend").replaceChildren();
    for (const { item } of this.#rows) byId("legend").append(item);
    Object.assign(byId("find-class"), { value: "", hidden: this.#rows.length <= LONG_LEGEND });
    this.#update();
    this.onColouring();
  }

  #row(entry, index) {
    const count = element("span", "count");
    const toggle = element("button", "entry", swatch(entry.mark), nameElement(entry.name), count);
    const only = element("button", "only link", "only");
    const item = element("li", "", toggle, only);
    only.setAttribute("aria-label", `Show only ${entry.name}`);
    only.addEventListener("click", () => this.#showOnly(entry));
    toggle.addEventListener("click", () => {
      entry.hidden = !entry.hidden;
      this.#update();
    });
    item.addEventListener("pointerenter", ({ pointerType }) => {
      if (pointerType === "mouse" && !entry.hidden) this.#draw(entry);
    });
    item.addEventListener("pointerleave", () => this.#draw());
    return { entry, index, item, toggle, count };
  }

  #showOnly(kept) {
    for (const entry of this.#current.entries) entry.hidden = entry !== kept;
    this.#update();
  }

  #showAll() {
    for (const { entries } of this.#colourings) for (const entry of entries) entry.hidden = false;
    this.#update();
  }

  #narrow() {
    const wanted = byId("find-class").value.toLowerCase();
    for (const { entry, item } of this.#rows) {
      item.hidden = !entry.name.toLowerCase().includes(wanted);
    }
  }

  #update() {
    const others = this.#colourings.filter((colouring) => colouring !== this.#current);
    const counts = this.#counts(filterOf(others));
    for (const { entry, index, toggle, count } of this.#rows) {
      toggle.setAttribute("aria-pressed", !entry.hidden);
      count.textContent = formatCount(counts[index]);
    }
    this.#colourings.forEach((colouring, index) => {
      const button = byId("fields").children[index];
      button.setAttribute("aria-pressed", colouring === this.#current);
      button.classList.toggle("filters", isFiltering(colouring));
    });
    this.#draw();
    const shown = this.#plot.points.length;
    byId("shown").textContent = `${formatCount(shown)} of ${formatCount(COUNT)} shown`;
    byId("show-all").hidden = !this.#colourings.some(isFiltering);
  }

  #draw(emphasise = null) {
    this.#plot.show(this.#current, filterOf(this.#colourings), emphasise);
  }

  #counts(passes) {
    const { entries, entryOf } = this.#current;
    const counts = new Int32Array(entries.length);
    for (let point = 0; point < COUNT; point++) if (passes(point)) counts[entryOf[point]]++;
    return counts;
  }
}

const isFiltering = ({ entries }) => entries.some((entry) => entry.hidden);

function filterOf(colourings) {
  const active = colourings.filter(isFiltering);
  return (point) => active.every(({ entries, entryOf }) => !entries[entryOf[point]].hidden);
}
