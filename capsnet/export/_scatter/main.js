// Puts the parts together.

const colourings = DATA.fields.map(colouringOf);
const thumbnails = DATA.thumbnails && new Thumbnails(DATA.thumbnails);
const space = new Space(DATA.space);
const cards = new Cards(colourings, thumbnails);
let hovered = null;
let selected = null;

writeCaptions();
const plot = new Plot(thumbnails);
plot.onMove = () => hover(null);
if (colourings.length) {
  new Legend(plot, colourings).onColouring = () => select(selected);
} else {
  plot.show(plainColouring(), () => true);
}
watchPointers(plot, { hover, select });
watchKeysAndButtons(plot, { select });
watchSearch();
watchTheme();
watchPicturesButton();
byId("deselect").addEventListener("click", () => select(null));

function writeCaptions() {
  const size = `${plural(COUNT, "point")} in ${plural(DATA.space.width, "dimension")}.`;
  document.title = DATA.title;
  byId("title").textContent = DATA.title;
  byId("summary").textContent = [size, ...DATA.notes].join(" ");
  byId("projection").textContent = DATA.projection;
  byId("metric").textContent = space.caption;
}

function hover(point) {
  if (point === hovered) return;
  hovered = point;
  plot.hover(point);
  const tooltip = byId("tooltip");
  tooltip.hidden = point === null;
  byId("overlay").classList.toggle("pointing", point !== null);
  if (point === null) return;
  tooltip.replaceChildren(...cards.full(point));
  placeTooltip(tooltip, plot.view.locate(point), plot.view);
}

function select(point) {
  selected = point;
  const neighbours = point === null ? [] : space.neighbours(point);
  const points = neighbours.map((near) => near.point);
  plot.select(point, points);
  byId("selection").hidden = point === null;
  byId("selected").replaceChildren(...(point === null ? [] : cards.full(point)));
  byId("neighbours").replaceChildren(...neighbours.map(neighbourItem));
}

function goTo(point) {
  plot.move((view) => view.reveal(point));
  select(point);
}

function neighbourItem(near) {
  const button = cards.neighbour(near, plot.colouring);
  button.addEventListener("click", () => {
    goTo(near.point);
    // The button is gone with the old list, and the keyboard must not lose its place.
    byId("deselect").focus({ preventScroll: true });
  });
  button.addEventListener("pointerenter", () => hover(near.point));
  button.addEventListener("pointerleave", () => hover(null));
  return element("li", "", button);
}

/** Enter selects the point of that very name, and then in turn each whose name holds the text. */
function watchSearch() {
  const input = byId("find");
  input.addEventListener("input", () => input.setCustomValidity(""));
  input.addEventListener("keydown", ({ key }) => {
    if (key !== "Enter" || !input.value) return;
    const wanted = input.value.toLowerCase();
    const names = DATA.ids.map((name) => name.toLowerCase());
    const matches = [...names.keys()].filter((point) => names[point].includes(wanted));
    matches.sort((a, b) => (names[b] === wanted) - (names[a] === wanted));
    const isNew = input.dataset.last !== wanted;
    input.dataset.last = wanted;
    if (matches.length) {
      goTo(matches[isNew ? 0 : (matches.indexOf(selected) + 1) % matches.length]);
    } else {
      input.setCustomValidity("No point's name holds this text.");
      input.reportValidity();
    }
  });
}

function watchTheme() {
  const { style } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => plot.followTheme());
  byId("theme").addEventListener("click", () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : system.matches;
    style.colorScheme = isDark ? "light" : "dark";
    plot.followTheme();
  });
}

function watchPicturesButton() {
  const button = byId("pictures");
  button.hidden = !thumbnails;
  button.addEventListener("click", () => {
    const wanted = button.getAttribute("aria-pressed") !== "true";
    button.setAttribute("aria-pressed", wanted);
    plot.showPictures(wanted);
  });
}
