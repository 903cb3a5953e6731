"""Ops on grids of capsules, `(B, H, W, types, dim)`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product

from capsnet._devices import Array
from capsnet.nd import NDArray
from capsnet.nd._op import floats, op, track

Pair = tuple[int, int]


def positions(
    sides: Sequence[int], kernel_size: int, stride: int = 1, padding: Sequence[int] = (0, 0)
) -> tuple[int, ...]:
    """The sides of a convolution's output."""
    pairs = zip(sides, padding, strict=True)
    return tuple((side + 2 * pad - kernel_size) // stride + 1 for side, pad in pairs)


@op
def windows(grid: NDArray, size: Pair, strides: Pair, padding: Pair) -> NDArray:
    """Each window's capsules, by row, column and type: `(B, H', W', h · w · types, dim)`."""
    xp, raw = floats(grid)
    B, H, W, T, K = raw.shape
    padded_shape = (B, H + 2 * padding[0], W + 2 * padding[1], T, K)
    rows, columns = ((padded_shape[n + 1] - size[n]) // strides[n] + 1 for n in (0, 1))
    if min(rows, columns) < 1:
        raise ValueError(
            f"a {size[0]}x{size[1]} kernel does not fit a grid of {H}x{W} capsules. "
            "Use a smaller kernel or more padding."
        )
    inside = (slice(None), slice(padding[0], padding[0] + H), slice(padding[1], padding[1] + W))
    taps = [
        (slice(None), _every(y, rows, strides[0]), _every(x, columns, strides[1]))
        for y, x in product(*map(range, size))
    ]
    padded = xp.zeros(padded_shape, raw.dtype)
    padded[inside] = raw

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array]:
        gpadded = xp.zeros(padded_shape, g.dtype)
        for n, tap in enumerate(taps):
            gpadded[tap] += g[:, :, :, n * T : (n + 1) * T]
        return (gpadded[inside],)

    return track(xp.concatenate([padded[tap] for tap in taps], axis=3), (grid,), pullback)


def _every(start: int, count: int, stride: int) -> slice:
    return slice(start, start + (count - 1) * stride + 1, stride)


@op
def side_by_side(*grids: NDArray) -> NDArray:
    """Grids of one size joined along their types, with zeros that fill the narrower capsules."""
    xp, first = floats(grids[0])
    ends = list(accumulate((grid.shape[3] for grid in grids), initial=0))
    places = [
        (..., slice(*types), slice(grid.shape[4]))
        for grid, types in zip(grids, pairwise(ends), strict=True)
    ]
    widest = max(grid.shape[4] for grid in grids)
    joined = xp.zeros((*first.shape[:3], ends[-1], widest), first.dtype)
    for grid, place in zip(grids, places, strict=True):
        joined[place] = grid.raw
    return track(joined, grids, lambda g, needs: [g[place] for place in places])


def listed(grid: NDArray) -> NDArray:
    """`(B, H · W · types, dim)`, ordered by row, then column, then type."""
    _, H, W, T, K = grid.shape
    return grid.reshape((0, H * W * T, K))
