// Mouse, touch and keyboard on the plot.

const ZOOM_STEP = 1.5;
const KEY_STEP = 60;
// In CSS pixels: how far a click may slip, and how far from a point it may land.
const CLICK_SLIP = 5;
const MOUSE_REACH = 12;
const FINGER_REACH = 24;

/** `hover` and `select` are called with a point, or with null. */
function watchPointers(plot, { hover, select }) {
  const surface = byId("overlay");
  const pressed = new Map();
  let travelled = 0;

  const placeOf = (event) => {
    const { left, top } = surface.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const pointAt = (event) =>
    plot.pointNear(...placeOf(event), event.pointerType === "touch" ? FINGER_REACH : MOUSE_REACH);

  surface.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    // A second finger makes it a pinch, never a tap.
    travelled = pressed.size ? Infinity : 0;
    pressed.set(event.pointerId, placeOf(event));
    surface.setPointerCapture(event.pointerId);
  });
  surface.addEventListener("pointermove", (event) => {
    if (!pressed.has(event.pointerId)) return hover(pointAt(event));
    const before = grip(pressed);
    pressed.set(event.pointerId, placeOf(event));
    const after = grip(pressed);
    const [right, down] = [after.left - before.left, after.top - before.top];
    travelled += Math.hypot(right, down);
    plot.move((view) => {
      view.pan(right, down);
      if (before.spread && after.spread) {
        view.zoomBy(after.spread / before.spread, after.left, after.top);
      }
    });
  });
  surface.addEventListener("pointerup", (event) => {
    if (pressed.delete(event.pointerId) && travelled <= CLICK_SLIP) select(pointAt(event));
  });
  surface.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  surface.addEventListener("pointerleave", () => hover(null));
  surface.addEventListener("wheel", (event) => {
    event.preventDefault();
    plot.move((view) => view.zoomBy(wheelFactor(event), ...placeOf(event)));
  });
}

/** The middle of the first two pointers, and the distance between them. */
function grip(pressed) {
  const [first, second = first] = pressed.values();
  return {
    left: (first[0] + second[0]) / 2,
    top: (first[1] + second[1]) / 2,
    spread: Math.hypot(first[0] - second[0], first[1] - second[1]),
  };
}

function wheelFactor({ deltaY, deltaMode, ctrlKey }) {
  const pixels = deltaMode === WheelEvent.DOM_DELTA_PIXEL ? deltaY : deltaY * 30;
  // A pinch on a trackpad arrives as small turns of the wheel with Ctrl held.
  return Math.exp(clamp(-pixels * (ctrlKey ? 0.01 : 0.002), -0.5, 0.5));
}

function watchKeysAndButtons(plot, { select }) {
  const pan = (right, down) => () => plot.move((view) => view.pan(right, down));
  const zoom = (factor) => () => plot.move((view) => view.zoomBy(factor));
  const fit = () => plot.move((view) => view.fit(plot.points));
  const keys = {
    ArrowLeft: pan(KEY_STEP, 0),
    ArrowRight: pan(-KEY_STEP, 0),
    ArrowUp: pan(0, KEY_STEP),
    ArrowDown: pan(0, -KEY_STEP),
    "+": zoom(ZOOM_STEP),
    "=": zoom(ZOOM_STEP),
    "-": zoom(1 / ZOOM_STEP),
    0: fit,
    Enter: () => select(plot.pointNear(plot.view.width / 2, plot.view.height / 2, Infinity)),
    Escape: () => select(null),
  };
  byId("plot").addEventListener("keydown", (event) => {
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    const pressesButton = event.key === "Enter" && event.target !== event.currentTarget;
    if (isShortcut || pressesButton || !(event.key in keys)) return;
    event.preventDefault();
    keys[event.key]();
  });
  byId("zoom-in").addEventListener("click", keys["+"]);
  byId("zoom-out").addEventListener("click", keys["-"]);
  byId("fit").addEventListener("click", fit);
}
