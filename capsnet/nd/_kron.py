"""The Kronecker product."""

from collections.abc import Sequence

import numpy as np

from capsnet._devices import Array, array_module
from capsnet.kernels._memory import empty_like
from capsnet.nd._array import NDArray
from capsnet.nd._op import check_alike, op, track

# Broadcasting over a smaller block would make loops of a few elements, which NumPy runs slowly.
_SMALL_BLOCK = 16


@op
def kron(a: NDArray, b: NDArray) -> NDArray:
    """A copy of the block `b` for each element of `a`, and scaled by it, as `numpy.kron`.

    `kron(images, ones((2, 2)))` doubles the height and the width of `(N, C, H, W)`.
    """
    check_alike(a, b)
    shapes, ndim = (a.shape, b.shape), max(a.ndim, b.ndim)
    x, block = (m.raw.reshape((1,) * (ndim - m.ndim) + m.shape) for m in (a, b))
    pairs = list(zip(x.shape, block.shape, strict=True))
    interleaved = [size for pair in pairs for size in pair]
    outer, inner = tuple(range(0, 2 * ndim, 2)), tuple(range(1, 2 * ndim, 2))
    xp = array_module(x)
    wide_x, wide_block = xp.expand_dims(x, inner), xp.expand_dims(block, outer)
    small = 0 < block.size <= _SMALL_BLOCK

    y = empty_like(x, [m * n for m, n in pairs])
    if small:
        for index in np.ndindex(block.shape):
            xp.multiply(x, block[index], out=_copies_of(index, block, y))
    else:
        xp.multiply(wide_x, wide_block, out=y.reshape(interleaved))

    def pullback(g: Array, needs: Sequence[bool]) -> list[Array | None]:
        gx = gblock = None
        if needs[0]:
            gx = _gathered(g, block) if small else (g.reshape(interleaved) * wide_block).sum(inner)
        if needs[1]:
            gblock = (g.reshape(interleaved) * wide_x).sum(outer)
        return [m if m is None else m.reshape(s) for m, s in zip((gx, gblock), shapes, strict=True)]

    return track(y, (a, b), pullback)


def _copies_of(index: tuple[int, ...], block: Array, product: Array) -> Array:
    """The view of `product` that `block[index]` is a factor of."""
    return product[tuple(slice(i, None, n) for i, n in zip(index, block.shape, strict=True))]


def _gathered(g: Array, block: Array) -> Array:
    """The sum of each block of `g`, weighted by `block`."""
    terms = (_copies_of(index, block, g) * block[index] for index in np.ndindex(block.shape))
    total = next(terms)
    for term in terms:
        total += term
    return total
