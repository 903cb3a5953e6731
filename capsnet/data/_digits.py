"""MNIST's digits on a larger canvas: two that overlap, or one from a new viewpoint.

Both tasks are from Sabour et al. (2017), "Dynamic Routing Between Capsules".
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from capsnet.data._part import Part
from capsnet.data._reading import Reading
from capsnet.data._rows import Index, Rows
from capsnet.data._source import Source
from capsnet.data._splits import split_validation
from capsnet.data._warp import rotations, warped

NAMES = MULTI, AFFINE = "multi-mnist", "affine-mnist"

_SIDES = {MULTI: 36, AFFINE: 40}
_TRAINING_PARTNERS = 4
_VALID_FRACTION = 0.1
_MOST_DEGREES, _MOST_SHEAR, _SCALES = 20, 0.2, (0.8, 1.2)
_SURVEYED = 16
_NOT_AFFNIST = (
    f"the test part of {AFFINE} is generated in the style of affNIST. It is not affNIST, so "
    "results on the two do not compare"
)


def rearranged(name: str, mnist: Source, reading: Reading) -> Source:
    """One of `NAMES`. No digit shows in two parts."""
    seed, side = reading.data_seed, _SIDES[name]
    assert mnist.train is not None
    assert mnist.test is not None
    rngs = [np.random.default_rng([seed, key]) for key in range(3)]

    def called(purpose: str, part: Part) -> Part:
        return replace(part, name=f"the {purpose} part of {name}")

    if name == AFFINE:
        train = replace(mnist.train, x=_placed(mnist.train, side, rngs[0]))
        test = replace(mnist.test, x=_viewed(mnist.test, side, rngs[1]))
        parts = called("training", train), None, called("test", test)
        return Source(name, *parts, mnist.class_names, (_NOT_AFFNIST,))

    def paired(digits: Part, partners: int, rng: np.random.Generator) -> Part:
        return _paired(digits, partners, len(mnist.class_names), side, rng)

    train, valid = split_validation(mnist.train, _VALID_FRACTION, seed)
    return Source(
        name,
        called("training", paired(train, _TRAINING_PARTNERS, rngs[0])),
        called("validation", paired(valid, 1, rngs[2])),
        called("test", paired(mnist.test, 1, rngs[1])),
        mnist.class_names,
    )


def _placed(digits: Part, side: int, rng: np.random.Generator) -> "Placed":
    return Placed.at_random(digits, np.arange(len(digits))[:, None], side, rng)


def _paired(digits: Part, partners: int, classes: int, side: int, rng: np.random.Generator) -> Part:
    """Each digit with that many others in turn, drawn evenly from those of other classes."""
    y = np.asarray(digits.y)
    firsts = np.tile(np.arange(len(y)), partners)
    sizes = np.bincount(y)
    # In a ring of all digits sorted by class, those of other classes follow a class's end.
    places = np.cumsum(sizes)[y[firsts]] + rng.integers(0, len(y) - sizes[y[firsts]])
    sources = np.column_stack([firsts, np.argsort(y, kind="stable")[places % len(y)]])
    present = np.zeros((len(sources), classes), bool)
    np.put_along_axis(present, y[sources], True, axis=1)
    return Part(Placed.at_random(digits, sources, side, rng), present, ids=np.arange(len(sources)))


class Placed(Rows):
    """Squares in which some of the `digits` add up to at most white, painted when they are read.

    `sources`, (N, k), are their numbers, and `corners`, (N, k, 2), their tops and lefts.
    """

    def __init__(
        self, digits: Part, sources: NDArray[Any], side: int, corners: NDArray[Any]
    ) -> None:
        super().__init__((len(sources), 1, side, side), np.uint8)
        self._digits, self._sources, self._corners = digits, sources, corners

    @classmethod
    def at_random(
        cls, digits: Part, sources: NDArray[Any], side: int, rng: np.random.Generator
    ) -> "Placed":
        room = side - np.array(digits.x.shape[-2:])
        return cls(digits, sources, side, rng.integers(0, room + 1, (*sources.shape, 2)))

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        canvas = np.zeros((len(rows), *self.shape[1:]), np.uint8)
        sides = self._digits.x.shape[-2:]
        windows = sliding_window_view(canvas[:, 0], sides, axis=(1, 2), writeable=True)
        for sources, corners in zip(
            self._sources[rows].T, self._corners[rows].swapaxes(0, 1), strict=True
        ):
            where = np.arange(len(rows)), *corners.T
            below = windows[where]
            windows[where] = below + np.minimum(self._digits.x[sources][:, 0], 255 - below)
        return canvas

    def select(self, index: Index) -> "Placed":
        """The same squares, which from now on `vary` with their own digits only."""
        return Placed(self._digits, self._sources[index], self.shape[-1], self._corners[index])

    def vary(self, rng: np.random.Generator) -> "Placed":
        """All move, and partners of one class change rows, which leaves each row its labels."""
        sources = self._sources.copy()
        for partners in sources.T[1:]:
            y = np.asarray(self._digits.y)[partners]
            shuffled = rng.permutation(len(y))
            drawn = shuffled[np.argsort(y[shuffled], kind="stable")]
            partners[np.argsort(y, kind="stable")] = partners[drawn]
        return Placed.at_random(self._digits, sources, self.shape[-1], rng)

    def survey(self) -> NDArray[Any]:
        return self[:_SURVEYED]


def _viewed(digits: Part, side: int, rng: np.random.Generator) -> "Viewed":
    """Each digit is stretched along its axes, slanted, and then turned."""
    count = len(digits)
    stretches = np.eye(2) * rng.uniform(*_SCALES, (count, 1, 2))
    slants = np.tile(np.eye(2), (count, 1, 1))
    slants[:, 1, 0] = rng.uniform(-_MOST_SHEAR, _MOST_SHEAR, count)
    turns = rotations(rng.uniform(-_MOST_DEGREES, _MOST_DEGREES, count))
    return Viewed(digits.x[:], side, turns @ slants @ stretches, rng.random((count, 2)))


class Viewed(Rows):
    """Each of the `images` under its linear map, made when it is read.

    `shares`, (N, 2), say where it lies, within the room that keeps all its ink in the square.
    """

    def __init__(
        self, images: NDArray[np.uint8], side: int, maps: NDArray[Any], shares: NDArray[Any]
    ) -> None:
        super().__init__((len(images), 1, side, side), np.uint8)
        self._images, self._maps, self._shares = images, maps, shares

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        images, maps, side = self._images[rows], self._maps[rows], self.shape[-1]
        low, high = _extent(images[:, 0], maps)
        moves = -side / 2 - low + self._shares[rows] * (side - (high - low))
        return warped(images, maps, moves, (side, side)).round().astype(np.uint8)

    def survey(self) -> NDArray[Any]:
        return self[:_SURVEYED]


def _extent(images: NDArray[np.uint8], maps: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The least and the greatest (row, column), from the centre, that each map takes any ink to."""
    height, width = images.shape[1:]
    ink = images > 0
    # A line's ink reaches furthest at one of its two ends.
    ends = np.stack([ink.argmax(axis=2), width - 1 - ink[..., ::-1].argmax(axis=2)], axis=-1)
    downs = maps[:, :, 0, None, None] * (np.arange(height)[:, None] - (height - 1) / 2)
    places = downs + maps[:, :, 1, None, None] * (ends[:, None] - (width - 1) / 2)
    is_inked = ink[:, None].any(axis=3, keepdims=True)
    blur = np.abs(maps).sum(axis=2)  # Bilinear sampling spreads a pixel as far as its neighbours.
    low = places.min(axis=(2, 3), where=is_inked, initial=0)
    high = places.max(axis=(2, 3), where=is_inked, initial=0)
    return low - blur, high + blur
