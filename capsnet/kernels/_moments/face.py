"""`linear_moments`, `relu_moments` and `heaviside_moments`: check arguments and pick the body."""

from collections.abc import Sequence

from capsnet._devices import Array, context_of
from capsnet.errors import InputError
from capsnet.kernels._backend import load_body, pick_body
from capsnet.kernels._capacity import memory_size
from capsnet.kernels._kernel import Backward, Kernel, check_shape
from capsnet.kernels._memory import zeros

Moments = tuple[Array, Array]

_SURELY_FITS = 1 << 26  # bytes; asking the device costs more than a small call


@Kernel
def linear_moments(
    differentiable: bool,
    /,
    mean: Array,
    cov: Array | None,
    weight_mean: Array,
    weight_var: Array,
    bias_mean: Array | None = None,
    bias_var: Array | None = None,
    *,
    full: bool | None = None,
) -> tuple[Moments, Backward]:
    """The mean and covariance of `W x + b`, for independent weights (Wu et al., 2019).

    `mean` is (B, I). `cov` is None for a certain input, (B, I) for a diagonal covariance, or
    (B, I, I) for a full one, read as `(C + Cᵀ) / 2`. The weights' means M and variances V are
    (O, I), and the bias's are (O,). For each example the results are

        M mean + bias_mean
        M C Mᵀ + diag(V (diag C + mean²) + bias_var)

    The second is (B, O, O) if `full`, or else its diagonal (B, O). By default it is full if the
    input's is.
    """
    layer = mean, cov, weight_mean, weight_var, bias_mean, bias_var
    _check_moments("linear_moments", mean, cov, "I")
    _check_weights(mean, weight_mean, weight_var, bias_mean, bias_var)
    (B, I), O = mean.shape, len(weight_mean)
    full_input = cov is not None and cov.ndim == 3
    full = full_input if full is None else bool(full)
    if full or full_input:
        # The symmetric input, its product with M, and the result before and after its layout.
        count = full_input * I * I + (cov is not None) * O * I + full * 2 * O * O
        _check_room("linear_moments", mean, max(full_input * I, full * O), B * count)
    body = load_body(__package__, pick_body("linear_moments", mean, tuned=B * I * O > 0))
    return body.linear(layer, full)


@Kernel
def relu_moments(differentiable: bool, /, mean: Array, cov: Array) -> tuple[Moments, Backward]:
    """The mean and covariance of `max(x, 0)` for a Gaussian x.

    `mean` is (B, H). `cov` is (B, H) for a diagonal covariance, or (B, H, H) for a full one, read
    as `(C + Cᵀ) / 2`; the result is of the same kind. Means and variances are in closed form, and
    each covariance is within 1e-4 σj σk. A variance of 0 or less gives the plain function, and no
    gradient for that unit's row and column of `cov`.
    """
    return _activate("relu_moments", mean, cov, step=False)


@Kernel
def heaviside_moments(differentiable: bool, /, mean: Array, cov: Array) -> tuple[Moments, Backward]:
    """The mean and covariance of the step `x > 0` for a Gaussian x.

    Shapes and rules are those of `relu_moments`. Each covariance is within 1e-3.
    """
    return _activate("heaviside_moments", mean, cov, step=True)


def _activate(kernel: str, mean: Array, cov: Array, *, step: bool) -> tuple[Moments, Backward]:
    _check_moments(kernel, mean, cov, "H")
    if cov.ndim == 3:
        _check_room(kernel, mean, mean.shape[1], 2 * cov.size)
    elif not mean.flags.c_contiguous and mean.flags.f_contiguous:
        return _transposed(*_activate(kernel, mean.T, cov.T, step=step))
    body = load_body(__package__, pick_body(kernel, mean, tuned=mean.size > 0))

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        gmean, gcov = gradients
        if gcov is None:
            gcov = zeros(cov.shape, cov)
        gmean, gcov = body.activation_gradient(mean, cov, gmean, gcov, step)
        return gmean if needs[0] else None, gcov if needs[1] else None

    return body.activation(mean, cov, step), backward


def _transposed(results: Moments, backward: Backward) -> tuple[Moments, Backward]:
    """Variances go element by element, so a batch that is stored last needs no copy."""

    def flip(arrays: Sequence[Array | None]) -> list[Array | None]:
        return [None if array is None else array.T for array in arrays]

    return (results[0].T, results[1].T), lambda gs, needs: flip(backward(flip(gs), needs))


def _check_moments(kernel: str, mean: Array, cov: Array | None, units: str) -> None:
    if mean.ndim != 2:
        check_shape(kernel, "mean", mean, ("B", units))
    B, H = mean.shape
    if cov is not None and cov.shape not in ((B, H), (B, H, H)):
        raise ValueError(
            f"{kernel}: for a mean of shape {(B, H)}, cov must have shape {(B, H)} if it is "
            f"diagonal or {(B, H, H)} if it is full, got {cov.shape}"
        )


def _check_weights(
    mean: Array,
    weight_mean: Array,
    weight_var: Array,
    bias_mean: Array | None,
    bias_var: Array | None,
) -> None:
    shape = weight_mean.shape
    if shape[1:] != mean.shape[1:]:
        check_shape("linear_moments", "weight_mean", weight_mean, ("O", mean.shape[1]))
    check_shape("linear_moments", "weight_var", weight_var, shape)
    check_shape("linear_moments", "bias_mean", bias_mean, shape[:1])
    check_shape("linear_moments", "bias_var", bias_var, shape[:1])


def _check_room(kernel: str, mean: Array, units: int, elements: int) -> None:
    """Refuse a call that needs so many elements at once, if the device cannot hold them."""
    needed = elements * mean.itemsize
    if needed <= _SURELY_FITS:
        return
    ctx, B = context_of(mean), len(mean)
    limit = memory_size(ctx)
    if limit is not None and needed > limit:
        raise InputError(
            f"{kernel}: a full covariance of shape {(B, units, units)} takes "
            f"{B * units**2 * mean.itemsize / 1e9:,.1f} GB and this call needs "
            f"{needed / 1e9:,.1f} GB, but {ctx} has {limit / 1e9:,.1f} GB of memory. "
            "Use a diagonal covariance (full=False), fewer units or a smaller batch."
        )
