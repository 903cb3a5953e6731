"""A capsule model's pictures: what a class capsule encodes, and where routing sends its inputs."""

from collections.abc import Callable

import numpy as np

from capsnet import nd
from capsnet._devices import Array
from capsnet.nd import NDArray

CAPTIONS = {
    "reconstructions": (
        "Inputs, each above what the decoder draws from its predicted class's capsule. Where "
        "inputs have several classes, the rows below show each class's own drawing."
    ),
    "perturbations": (
        "One input's class capsule, redrawn. Each row moves one of its dimensions, from -0.25 on "
        "the left to +0.25 on the right."
    ),
    "couplings": (
        "Where routing sends the capsules of the input on the left. Each column is the "
        "class of the example above it. Red places give that class more than an even share, and "
        "blue ones less."
    ),
}
_MOVES = np.linspace(-0.25, 0.25, 11)
_MOST_DIMENSIONS = 32
_MOST_CLASSES = 10
_LESS, _EVEN, _MORE = (0.13, 0.4, 0.67), (0.97, 0.97, 0.97), (0.7, 0.09, 0.17)


def perturbations(
    capsules: NDArray, scores: NDArray, decode: Callable[[NDArray, NDArray], NDArray]
) -> NDArray:
    """Figure 4 of Sabour et al. for one input's class capsules `(J, D)`: `(D, moves, C, H, W)`."""
    dim, ctx = capsules.shape[1], capsules.context
    chosen = scores.argmax(axis=0).reshape((1,)).tile((len(_MOVES),))
    moves = _MOVES[None, :, None, None] * np.eye(dim)[:_MOST_DIMENSIONS, None, None, :]
    moved = capsules + nd.array(moves, ctx=ctx, dtype=capsules.dtype)
    return nd.stack(*(decode(row, chosen) for row in moved))


def couplings(x: NDArray, y: NDArray, coupled: NDArray, grid: tuple[int, ...]) -> NDArray:
    """For an example of each class, a map of its couplings `(B, I, J)` to each of those classes.

    The examples head the rows and the columns. A map is the mean over the capsule types at each
    place of the `grid`, less the mean over the classes. All share one scale.
    """
    classes, rows = (a[:_MOST_CLASSES] for a in np.unique(y.asnumpy(), return_index=True))
    shares = coupled.asnumpy()[rows].reshape(len(rows), *grid, -1, coupled.shape[2]).mean(axis=3)
    excess = (shares - shares.mean(axis=3, keepdims=True))[..., classes.astype(np.intp)]
    # Rounding alone must not be blown up to full colour where the couplings are even.
    excess /= max(np.abs(excess).max(), 1e-4 * shares.mean())
    images = x.asnumpy()[rows]
    table = np.full((len(rows) + 1, len(rows) + 1, 3, *x.shape[2:]), 0.5, np.float32)
    table[0, 1:] = table[1:, 0] = images if x.shape[1] == 3 else images.mean(axis=1, keepdims=True)
    table[1:, 1:] = _stretched(_coloured(excess.transpose(0, 3, 1, 2)), *x.shape[2:])
    return nd.array(table, ctx=x.context)


def _coloured(maps: Array) -> Array:
    """`(..., H, W)` in [-1, 1] as `(..., 3, H, W)`."""
    channels = zip(_LESS, _EVEN, _MORE, strict=True)
    planes = [np.interp(maps, (-1, 0, 1), stops) for stops in channels]
    return np.stack(planes, axis=-3, dtype=np.float32)


def _stretched(maps: Array, height: int, width: int) -> Array:
    down, across = maps.shape[-2:]
    return maps[
        ..., np.arange(height)[:, None] * down // height, np.arange(width) * across // width
    ]
