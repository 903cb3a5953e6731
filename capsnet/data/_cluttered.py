"""Images and videos in which a digit or a garment must first be found, among scraps of others.

Cluttered MNIST is from Mnih et al. (2014), "Recurrent Models of Visual Attention".
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from capsnet.data._part import Part
from capsnet.data._reading import Reading
from capsnet.data._rows import Index, Rows
from capsnet.data._source import Source
from capsnet.errors import InputError

_ORIGINALS = ("mnist", "fashion-mnist", "fashion-small")
NAMES = tuple(f"cluttered-{name}{kind}" for name in _ORIGINALS for kind in ("", "-video"))

_CANVAS = (60, 60)
_FRAGMENTS, _FRAGMENT_SIDE = 4, 8
_FRAMES = 8
_SPEEDS = (2, 5)  # in pixels per frame
_SURVEYED = 16


def original_of(name: str) -> str:
    return name.removeprefix("cluttered-").removesuffix("-video")


def cluttered(name: str, original: Source, reading: Reading) -> Source:
    """One of `NAMES`. Each part is made of the original's part of that name, and of no other."""
    canvas = reading.image_size or _CANVAS
    # Scenes that were turned to RGB later would be stored, and so never vary.
    frame = (3 if reading.channels == 3 else 1, *canvas)
    shape = (_FRAMES, *frame) if name.endswith("-video") else frame

    def scenes_of(part: Part | None, purpose: str, key: int) -> Part | None:
        if part is None:
            return None
        images = part.x[:][:, 0]
        _check_room(name, images.shape[1:], canvas)
        rng = np.random.default_rng([reading.data_seed, key])
        scenes = Scenes(images, shape, _draw(np.arange(len(images)), images.shape[1:], rng))
        return replace(part, x=scenes, name=f"the {purpose} part of {name}")

    train, test = scenes_of(original.train, "training", 0), scenes_of(original.test, "test", 1)
    return replace(original, name=name, train=train, test=test)


def _check_room(name: str, subject: tuple[int, ...], canvas: tuple[int, int]) -> None:
    if subject[0] > canvas[0] or subject[1] > canvas[1]:
        raise InputError(
            f"{name} needs room for a picture of {subject[0]}×{subject[1]}, and image_size is "
            f"{canvas[0]}×{canvas[1]}. Raise it: the usual sizes are 60 and 100."
        )


class Arrangement(NamedTuple):
    """All that is random in N scenes. Their first piece is the subject, the rest are fragments."""

    sources: NDArray[np.int64]
    """(N, pieces): the image that each piece is from."""
    cuts: NDArray[np.int64]
    """(N, fragments, 2): the top and left of each fragment in its image."""
    starts: NDArray[np.float32]
    """(N, pieces, 2): where each piece starts, as a share of the room that it has."""
    velocities: NDArray[np.float32]
    """(N, pieces, 2)."""

    def take(self, rows: Index) -> "Arrangement":
        return Arrangement._make(field[rows] for field in self)


def _draw(
    subjects: NDArray[np.int64], sides: tuple[int, ...], rng: np.random.Generator
) -> Arrangement:
    """Each subject's fragments are from the other `subjects`, so none cross into another split."""
    count, pieces = len(subjects), 1 + _FRAGMENTS
    others = np.arange(count)[:, None] + rng.integers(1, max(2, count), (count, _FRAGMENTS))
    cuts = rng.integers(0, np.subtract(sides, _FRAGMENT_SIDE - 1), (count, _FRAGMENTS, 2))
    starts = rng.random((count, pieces, 2), np.float32)
    speeds = rng.uniform(*_SPEEDS, (count, pieces, 1)).astype(np.float32)
    angles = rng.uniform(0, 2 * np.pi, (count, pieces)).astype(np.float32)
    velocities = speeds * np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    sources = np.column_stack([subjects, subjects[others % max(1, count)]])
    return Arrangement(sources, cuts, starts, velocities)


class Scenes(Rows):
    """Grey uint8 scenes of `shape`, (C, H, W) or (T, C, H, W), painted when they are read."""

    def __init__(
        self, images: NDArray[np.uint8], shape: tuple[int, ...], arrangement: Arrangement
    ) -> None:
        super().__init__((len(arrangement.sources), *shape), np.uint8)
        self._images, self._arrangement = images, arrangement

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        sources, cuts, starts, velocities = self._arrangement.take(rows)
        squares = sliding_window_view(self._images, (_FRAGMENT_SIDE,) * 2, axis=(1, 2))
        fragments = squares[sources[:, 1:], cuts[..., 0], cuts[..., 1]]
        frames = self.shape[1] if self.ndim == 5 else 1
        canvas = np.zeros((len(rows), frames, *self.shape[-2:]), np.uint8)
        for i, piece in enumerate((self._images[sources[:, 0]], *fragments.swapaxes(0, 1))):
            _paint(canvas, piece, starts[:, i], velocities[:, i])
        if (channels := self.shape[-3]) > 1:
            canvas = canvas.repeat(channels, axis=1)
        return canvas.reshape(len(rows), *self.shape[1:])

    def select(self, index: Index) -> "Scenes":
        """The same scenes, which from now on `vary` with fragments of their own subjects only."""
        return Scenes(self._images, self.shape[1:], self._arrangement.take(index))

    def vary(self, rng: np.random.Generator) -> "Scenes":
        subjects = self._arrangement.sources[:, 0]
        return Scenes(self._images, self.shape[1:], _draw(subjects, self._images.shape[1:], rng))

    def survey(self) -> NDArray[Any]:
        return self[:_SURVEYED]


def _paint(
    canvas: NDArray[np.uint8],
    pieces: NDArray[np.uint8],
    starts: NDArray[np.float32],
    velocities: NDArray[np.float32],
) -> None:
    """Adds each of N pieces to all frames of its row of `canvas`, (N, T, H, W), up to white."""
    count, frames = canvas.shape[:2]
    windows = sliding_window_view(canvas, pieces.shape[1:], axis=(2, 3), writeable=True)
    places = np.array(windows.shape[2:4])
    time = np.arange(frames)
    travelled = (starts * places)[:, None] + velocities[:, None] * time[:, None]
    # A straight path, folded at the edges, bounces off them.
    folded = np.floor(travelled).astype(np.intp) % (2 * places)
    corners = np.minimum(folded, 2 * places - 1 - folded)
    where = np.arange(count)[:, None], time, corners[..., 0], corners[..., 1]
    below = windows[where]
    windows[where] = below + np.minimum(pieces[:, None], 255 - below)
