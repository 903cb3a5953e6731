"""Pictures of where the model looked: each frame with its box, and the patch beside it."""

import numpy as np

from capsnet._devices import Array
from capsnet.nd import NDArray

EXAMPLES = 6
_STRIP_STEPS, _ANIMATED_STEPS = 8, 48
_FRAME_PIXELS, _PATCH_PIXELS = 180, 96
_LINE_PIXELS, _GAP_PIXELS = 2, 6
_ORANGE = np.array([1, 0.45, 0], np.float32)[:, None, None]
_PAPER = 0.85


def draw_glimpses(frames: Array, boxes: Array, patches: Array) -> dict[str, NDArray]:
    """The strip and the animation, from `(T, B, C, H, W)`, `(T, B, 4)` and `(T, B, C, n, n)`."""
    steps = _spread(len(frames), _ANIMATED_STEPS)
    cells = np.array([list(map(_cell, frames[t], boxes[t], patches[t])) for t in steps])
    strip = cells[_spread(len(cells), _STRIP_STEPS)].swapaxes(0, 1)
    rows = 1 if cells.shape[1] % 2 else 2
    animation = cells.reshape(len(cells), rows, -1, *cells.shape[2:])
    return {"glimpses": NDArray(strip), "glimpses.gif": NDArray(animation)}


def _spread(count: int, most: int) -> Array:
    """Up to `most` of `count` steps, evenly from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _cell(frame: Array, box: Array, patch: Array) -> Array:
    shown, seen = _resized(frame, _FRAME_PIXELS), _resized(patch, _PATCH_PIXELS)
    zoom = np.divide(shown.shape[1:], frame.shape[1:])
    shown = np.where(_outline(shown.shape[1:], box * np.tile(zoom, 2)), _ORANGE, shown)
    height = max(shown.shape[1], seen.shape[1])
    return np.concatenate([_on_paper(shown, height), _on_paper(seen, height)], axis=2)


def _resized(image: Array, longest: int) -> Array:
    """In RGB, about `longest` pixels on its longer side. Small images keep their square pixels."""
    from PIL import Image

    sides = np.array(image.shape[1:])
    zoom = longest / sides.max()
    zoom = round(zoom) if zoom > 1 else zoom
    height, width = np.maximum(1, sides * zoom).round().astype(int).tolist()
    planes = image if len(image) == 3 else image.mean(axis=0, keepdims=True)
    resized = [
        np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BOX))
        for plane in planes.astype(np.float32)
    ]
    return np.broadcast_to(np.clip(resized, 0, 1), (3, height, width))


def _outline(sides: tuple[int, ...], box: Array) -> Array:
    """The pixels just inside the box. Where it leaves the frame, the line follows the frame."""
    y, x = np.ogrid[: sides[0], : sides[1]]
    # Rounding must not hide a box that is thinner than a pixel of the picture.
    start, stop = box[:2].round(), np.maximum(box[2:].round(), box[:2].round() + 1)
    (top, left), (bottom, right) = start.clip(0, sides), stop.clip(0, sides)
    depth = np.minimum(np.minimum(y - top, bottom - 1 - y), np.minimum(x - left, right - 1 - x))
    return (depth >= 0) & (depth < _LINE_PIXELS)


def _on_paper(image: Array, height: int) -> Array:
    """Centred in `height`, with a margin all round."""
    spare, margin = height - image.shape[1], _GAP_PIXELS // 2
    padding = (0, 0), (margin + spare // 2, margin + spare - spare // 2), (margin, margin)
    return np.pad(image, padding, constant_values=_PAPER)
