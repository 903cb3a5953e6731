"""The array body of `batch_norm`, for any layout. It is also the specification."""

from collections.abc import Sequence

from capsnet._devices import Array, array_module
from capsnet.kernels._kernel import Backward, only_needed
from capsnet.kernels._sums import total


def batch_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    given: Array | None,
    axis: int,
    epsilon: float,
    activation: str | None,
) -> tuple[tuple[Array, Array, Array], Backward]:
    xp, others = array_module(x), tuple(other for other in range(x.ndim) if other != axis)
    channels = tuple(size if each == axis else 1 for each, size in enumerate(x.shape))
    if given is None:
        normal, mean, var = _centred(x, others)
    else:
        mean, var = given[0].reshape(channels), given[2].reshape(channels)
        normal = x - mean
    inverse, scale = 1 / xp.sqrt(var + epsilon), gamma.reshape(channels)
    normal *= inverse
    y = normal * scale
    y += beta.reshape(channels)
    if activation == "relu":
        xp.maximum(y, 0, out=y)
    elif activation == "tanh":
        xp.tanh(y, out=y)
    kept = y if activation else None

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        g = xp.empty_like(normal)  # so that the gradient lies in memory as x does
        g[...] = gradients[0]
        if kept is not None:
            g *= kept > 0 if activation == "relu" else 1 - kept * kept
        ggamma, gbeta = total(g * normal, others), total(g, others)
        if needs[0] and given is None:
            count = g.size // gbeta.size
            g -= gbeta / count
            g -= normal * (ggamma / count)
        g *= scale * inverse
        found = g, ggamma.reshape(-1), gbeta.reshape(-1), None, None
        return only_needed(found, needs)

    return (y, mean.reshape(-1), var.reshape(-1)), backward


def _centred(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """x less its mean, the mean and the variance."""
    sums = total(x, axes)
    count = x.size // sums.size
    rough = sums / count
    centred = x - rough
    # Where the mean dwarfs the deviation, its rounding error would show in the result.
    residual = total(centred, axes) / count
    centred -= residual
    return centred, rough + residual, total(centred * centred, axes) / count
