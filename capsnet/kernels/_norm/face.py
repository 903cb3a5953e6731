"""`batch_norm`: checks the arguments, picks the body, and shows the tuned ones rows of channels."""

from collections.abc import Sequence

from capsnet._devices import Array, array_module
from capsnet.kernels._backend import pick_body
from capsnet.kernels._kernel import Backward, Kernel, check_shape
from capsnet.kernels._memory import contiguous, empty, memory_order
from capsnet.kernels._norm import array, cuda, native

ACTIVATIONS = (None, "relu", "tanh")
"""In the order of their numbers in kernels/norm/maths.h."""


@Kernel
def batch_norm(
    differentiable: bool,
    /,
    x: Array,
    gamma: Array,
    beta: Array,
    mean: Array | None = None,
    var: Array | None = None,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    activation: str | None = None,
) -> tuple[tuple[Array, Array, Array], Backward]:
    """y = activation(γ (x - mean) / √(var + ε) + β) for each channel along `axis`.

    Without `mean` and `var` they are the batch's, and the variance is the biased one. Returns
    (y, mean, var). Given or returned, those two carry no gradient. y and the gradient of x lie in
    memory as x does, and the tuned bodies take any x that is dense with its channels side by side.
    """
    _check(x, gamma, beta, mean, var, axis, activation)
    axis %= x.ndim
    # As the bodies hold them: the mean, what rounding took from it, and the variance.
    xp = array_module(x)
    given = None if mean is None else xp.stack([mean, xp.zeros_like(mean), var])
    order = [*(other for other in memory_order(x) if other != axis), axis]
    stored = x.transpose(order)
    name = pick_body("batch_norm", x, tuned=x.size > 0 and stored.flags.c_contiguous)
    if name == "array":
        return array.batch_norm(x, gamma, beta, given, axis, epsilon, activation)

    body = cuda if name == "cuda" else native
    axes = [order.index(each) for each in range(x.ndim)]
    rows = contiguous(stored).reshape(-1, len(gamma))
    statistics = body.statistics(rows) if given is None else given
    inputs = rows, statistics, contiguous(gamma), contiguous(beta)
    options = float(epsilon), ACTIVATIONS.index(activation)
    y = empty(rows.shape, x)
    body.normalise(inputs, y, *options)
    kept = y if activation == "tanh" else None

    def shaped(result: Array) -> Array:
        return result.reshape(stored.shape).transpose(axes)

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        g = contiguous(gradients[0].transpose(order)).reshape(rows.shape)
        sums, gx = empty((2, len(gamma)), g), empty(rows.shape, g) if needs[0] else None
        body.gradient((*inputs, kept, g), sums, gx, *options, own=given is None)
        ggamma, gbeta = (sums[n] if needs[n + 1] else None for n in (0, 1))
        return None if gx is None else shaped(gx), ggamma, gbeta, None, None

    return (shaped(y), statistics[0], statistics[2]), backward


def check_activation(activation: str | None) -> None:
    if activation not in ACTIVATIONS:
        raise ValueError(
            f"the activation must be None, 'relu' or 'tanh', got {activation!r}. "
            "Apply any other to the result."
        )


def _check(
    x: Array,
    gamma: Array,
    beta: Array,
    mean: Array | None,
    var: Array | None,
    axis: int,
    activation: str | None,
) -> None:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"batch_norm: axis {axis} is out of range for shape {x.shape}")
    for name, each in ("gamma", gamma), ("beta", beta), ("mean", mean), ("var", var):
        check_shape("batch_norm", name, each, (x.shape[axis],))
    if (mean is None) != (var is None):
        raise ValueError("batch_norm: give both mean and var, or neither")
    if mean is None and x.size == 0:
        raise ValueError(f"batch_norm: shape {x.shape} has no statistics. Give mean and var.")
    check_activation(activation)
