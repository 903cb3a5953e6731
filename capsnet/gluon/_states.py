"""An optimiser's state for each parameter, and its form as named arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from capsnet._devices import Array, to_context
from capsnet.gluon._files import check_fit, fits
from capsnet.gluon._parameter import Parameter
from capsnet.nd import NDArray
from capsnet.nd._files import is_numeric
from capsnet.optimizer import Optimizer
from capsnet.optimizer._base import arrays_in


class Entry:
    """One parameter, with the optimiser's state for it."""

    def __init__(self, optimizer: Optimizer, index: int, name: str, parameter: Parameter) -> None:
        self.index, self.name, self.parameter = index, name, parameter
        self.updates = 0
        self._optimizer = optimizer
        self._state: Any = None
        self._slots: list[Array] = []
        self._laid_out_for: NDArray | None = None

    def state(self) -> Any:
        """What `create_state` gave. It follows the parameter through `cast` and `reset_ctx`."""
        data = self.parameter.data()
        if data is not self._laid_out_for:
            state = self._optimizer.create_state(self.index, data)
            for new, old in zip(arrays_in(state), arrays_in(self._state), strict=False):
                new[:] = NDArray(to_context(old.raw, new.context))
            self._state, self._laid_out_for = state, data
            self._slots = [array.raw for array in arrays_in(state)]
        return self._state

    def slots(self) -> list[Array]:
        """The state as raw arrays, for an optimiser that changes them in place."""
        self.state()
        return self._slots

    def restore(self, updates: int, arrays: list[Array]) -> None:
        self.updates, self._state, self._laid_out_for = updates, list(map(NDArray, arrays)), None

    def layout(self) -> dict[str, tuple[int, ...] | None]:
        """The state arrays' names and shapes. None is the parameter's, which may be deferred."""
        optimizer = self._optimizer
        if type(optimizer).create_state is Optimizer.create_state:
            return {f"{self.name}.{slot}": None for slot in optimizer._slots}
        arrays = arrays_in(self.state())
        return {f"{self.name}.state{number}": array.shape for number, array in enumerate(arrays)}


def as_arrays(entries: Sequence[Entry], num_update: int) -> dict[str, Array]:
    named = {"num_update": np.array(num_update, np.int64)}
    for entry in entries:
        named[f"{entry.name}.updates"] = np.array(entry.updates, np.int64)
        if entry.updates:
            for name, array in zip(entry.layout(), arrays_in(entry.state()), strict=True):
                named[name] = array.asnumpy()
    return named


def restore(entries: Sequence[Entry], named: Mapping[str, Array]) -> int:
    """The inverse of `as_arrays`, which returns `num_update`. It checks everything first."""
    arrays = {name: np.array(array) for name, array in named.items()}
    counts = ["num_update", *(f"{entry.name}.updates" for entry in entries)]
    valid = {name: int(arrays[name]) for name in counts if _is_count(arrays.get(name))}
    layouts = {each: each.layout() if valid.get(f"{each.name}.updates") else {} for each in entries}
    expected = [*counts, *(name for layout in layouts.values() for name in layout)]
    misshapen = [f"{name} is not a count" for name in counts if name in arrays.keys() - valid]
    misshapen += [
        f"{name} is {array.shape} of {array.dtype}, not {shape or entry.parameter.shape}"
        for entry, layout in layouts.items()
        for name, shape in layout.items()
        if (array := arrays.get(name)) is not None and not _fits(array, shape, entry.parameter)
    ]
    check_fit(
        "the optimiser state does not fit this Trainer",
        [name for name in expected if name not in arrays],
        [name for name in arrays if name not in expected],
        misshapen,
    )
    for entry, layout in layouts.items():
        entry.restore(valid[f"{entry.name}.updates"], [arrays[name] for name in layout])
    return valid["num_update"]


def _fits(array: Array, shape: tuple[int, ...] | None, parameter: Parameter) -> bool:
    return fits(parameter, array) if shape is None else array.shape == shape and is_numeric(array)


def _is_count(array: Array | None) -> bool:
    return array is not None and array.shape == () and array.dtype.kind in "iu" and array >= 0
