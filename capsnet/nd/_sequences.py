"""Batches of sequences that differ in length. Time is axis 0, or with `axis=1` the second."""

from capsnet._devices import Array, array_module
from capsnet.nd._array import NDArray
from capsnet.nd._op import check_device, op, track


def _lengths(data: NDArray, given: NDArray | None, used: bool, axis: int) -> Array:
    """The length of each sequence as an integer, at most that of the time axis."""
    if axis not in (0, 1) or data.ndim < 2:
        raise ValueError(
            f"expected axes for time and batch, and axis 0 or 1, got shape {data.shape} and {axis}"
        )
    if used != (given is not None):
        raise ValueError("give sequence_length and use_sequence_length=True together, or neither")
    steps, batch = data.shape[axis], data.shape[1 - axis]
    if given is None:
        return array_module(data.raw).full(batch, steps, "int64")
    check_device(data, given)
    if given.shape != (batch,):
        raise ValueError(f"expected a sequence_length of shape {(batch,)}, got {given.shape}")
    return given.raw.astype("int64").clip(0, steps)


@op
def SequenceMask(
    data: NDArray,
    sequence_length: NDArray | None = None,
    use_sequence_length: bool = False,
    value: float = 0,
    axis: int = 0,
) -> NDArray:
    """The array with `value` after the end of each sequence."""
    xp, lengths = array_module(data.raw), _lengths(data, sequence_length, use_sequence_length, axis)
    kept = xp.arange(data.shape[axis])[:, None] < lengths
    kept = (kept.T if axis else kept).reshape(data.shape[:2] + (1,) * (data.ndim - 2))
    y = xp.where(kept, data.raw, data.dtype(value))
    return track(y, (data,), lambda g, needs: (xp.where(kept, g, 0),))


@op
def SequenceLast(
    data: NDArray,
    sequence_length: NDArray | None = None,
    use_sequence_length: bool = False,
    axis: int = 0,
) -> NDArray:
    """The last step of each sequence."""
    last = _lengths(data, sequence_length, use_sequence_length, axis).clip(1, None) - 1
    steps, rows = NDArray(last), NDArray(array_module(last).arange(len(last)))
    return data[rows, steps] if axis else data[steps, rows]


@op
def SequenceReverse(
    data: NDArray, sequence_length: NDArray | None = None, use_sequence_length: bool = False
) -> NDArray:
    """Each sequence backwards along the first axis. What lies after its end stays in place."""
    xp, lengths = array_module(data.raw), _lengths(data, sequence_length, use_sequence_length, 0)
    steps = xp.arange(len(data))[:, None]
    sources = xp.where(steps < lengths, lengths - 1 - steps, steps)
    return data[NDArray(sources), NDArray(xp.arange(len(lengths)))]
