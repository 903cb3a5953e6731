"""What the optimisers' updates share: the gate, and on a GPU one launch for many parameters."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from capsnet._devices import Array, array_module, context_of, to_context
from capsnet.kernels._launcher import CudaKernel, ceil_div, is_dense, runs_cuda
from capsnet.kernels._memory import in_pieces

Item = TypeVar("Item")

THREADS = 256  # as in kernels/updates/many.cuh
MOST_ARRAYS = 16  # in one launch
_SMALL = 1 << 16  # elements, too few to cut into pieces


class Update(NamedTuple):
    """One parameter's weight, gradient and state arrays, with its own rate and weight decay."""

    arrays: Sequence[Array]
    rate: float
    wd: float = 0.0


UpdateAll = Callable[[Sequence[Update], float], None]
"""Updates parameters on one device, whose gradients are to be multiplied by the float."""


def apply(
    updates: Sequence[Update],
    gate: Array | None,
    rescale: float,
    update_all: UpdateAll,
    kernel: CudaKernel,
    settings: Sequence[float],
    *,
    slots: int,
) -> None:
    """Run `kernel`, which takes `settings` and so many state arrays, or else `update_all`.

    `gate` is what `gradient_gate` gave.
    """
    for update in updates:
        _check(kernel.name, update.arrays)
    on_host, fused = [], []
    for update in updates:
        weight = update.arrays[0]
        if isinstance(weight, np.ndarray):
            on_host.append(update)
            continue
        arrays = in_memory_order(update.arrays)
        if all(map(is_dense, (arrays[0], *arrays[2:]))) and runs_cuda(kernel.name, weight):
            fused.append(Update(arrays, update.rate, update.wd))
        else:
            with weight.device:
                _update_through_gate(update, beside(weight, gate), rescale, update_all)
    if on_host and not (factor := 1.0 if gate is None else float(gate[0])) < 0:
        update_all(on_host, rescale * factor)
    for group in launch_groups(fused, lambda update: update.arrays[0]):
        _launch(kernel, group, gate, (rescale, *settings), slots)


def _check(kernel: str, arrays: Sequence[Array]) -> None:
    shape, dtype = arrays[0].shape, arrays[0].dtype
    for array in arrays:
        if array.shape != shape or array.dtype != dtype:
            found = ", ".join(f"{each.dtype}{each.shape}" for each in arrays)
            raise ValueError(f"{kernel}: a parameter's arrays must match, got {found}")


def _update_through_gate(
    update: Update, gate: Array | None, rescale: float, update_all: UpdateAll
) -> None:
    """For array code on a GPU, where reading the gate would make the host wait."""
    if gate is None:
        update_all([update], rescale)
        return
    weight, grad, *state = update.arrays
    xp, gate = array_module(weight), gate.reshape(())
    new_weight, *new_state = (array.copy(order="K") for array in (weight, *state))
    scaled = (grad * gate).astype(grad.dtype)
    update_all([update._replace(arrays=(new_weight, scaled, *new_state))], rescale)
    for array, new in zip((weight, *state), (new_weight, *new_state), strict=True):
        array[...] = xp.where(gate < 0, array, new)


def _launch(
    kernel: CudaKernel,
    group: list[Update],
    gate: Array | None,
    settings: Sequence[float],
    slots: int,
) -> None:
    weights, grads, *states = zip(*(update.arrays for update in group), strict=True)
    sizes = [weight.size for weight in weights]
    missing = [None] * (len(group) * (slots - len(states)))
    reals = *(update.rate for update in group), *(update.wd for update in group), *settings
    kernel.launch(
        *range(len(group)),
        blocks=sum(ceil_div(size, 4 * THREADS) for size in sizes),
        threads=THREADS,
        inputs=grads,
        outputs=(*weights, *(array for state in states for array in state), *missing),
        tallies=(beside(weights[0], gate),),
        scalars=(*sizes, *map(float, reals)),
    )


def launch_groups(items: Sequence[Item], array_of: Callable[[Item], Array]) -> Iterator[list[Item]]:
    """`items` in lists whose GPU arrays can share a launch."""
    alike: dict[Any, list[Item]] = {}
    for item in items:
        array = array_of(item)
        alike.setdefault((array.device.id, array.dtype), []).append(item)
    for group in alike.values():
        for start in range(0, len(group), MOST_ARRAYS):
            yield group[start : start + MOST_ARRAYS]


def in_memory_order(arrays: Sequence[Array]) -> Sequence[Array]:
    """Arrays of one shape, with their axes in the order that the first one's have in memory."""
    if arrays[0].flags.c_contiguous:
        return arrays
    strides = arrays[0].strides
    order = sorted(range(len(strides)), key=strides.__getitem__, reverse=True)
    return [array.transpose(order) for array in arrays]


def in_flat_pieces(task: Callable[..., object], *arrays: Array, **options: int) -> None:
    """`in_pieces`, without its cost for a small parameter."""
    if arrays[0].size <= _SMALL and all(array.flags.c_contiguous for array in arrays):
        task(*[array.ravel() for array in arrays])
    else:
        in_pieces(task, *arrays, **options)


def beside(other: Array, array: Array | None) -> Array | None:
    """`array` on the device of `other`."""
    if array is None or context_of(array) == context_of(other):
        return array
    return to_context(array, context_of(other))
