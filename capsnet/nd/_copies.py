"""The same values in another dtype, on another device, or cut off from the gradient."""

from capsnet._devices import Array, Context, context_of, to_context
from capsnet.nd._array import DType, NDArray
from capsnet.nd._creation import checked_dtype
from capsnet.nd._op import not_an_array, op, snapshot, track


@op
def cast(data: NDArray, dtype: DType) -> NDArray:
    """A copy in `dtype`. Integers carry no gradient."""
    before, y = data.raw.dtype, data.raw.astype(checked_dtype(dtype))
    if y.dtype.kind != "f":
        return NDArray(y)
    return track(y, (data,), lambda g, needs: (g.astype(before, copy=False),))


@op
def identity(data: NDArray) -> NDArray:
    """A copy."""
    return cast(data, data.raw.dtype)


@op
def stop_gradient(data: NDArray) -> NDArray:
    """The same values, with a gradient of zero. Unlike `detach`, it leaves no `.grad` stale."""
    return track(snapshot(data.raw, data), (data,), lambda g, needs: (None,))


@op
def copy_to(data: NDArray, other: NDArray | Context) -> NDArray:
    if isinstance(other, Context):
        return _move(data, other)
    if not isinstance(other, NDArray):
        raise not_an_array(other)
    if other.shape != data.shape:
        raise ValueError(f"cannot copy an array of shape {data.shape} into one of {other.shape}")
    other[:] = data.as_in_context(other.context)
    return other


def _move(data: NDArray, ctx: Context) -> NDArray:
    def copy(raw: Array, destination: Context) -> Array:
        same = context_of(raw) == destination
        return raw.copy(order="K") if same else to_context(raw, destination)

    home = data.context
    return track(copy(data.raw, ctx), (data,), lambda g, needs: (copy(g, home),))
