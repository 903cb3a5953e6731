"""Keeps the copies of some parameters on all ranks equal, by summing their gradients."""

from collections.abc import Iterable, Sequence

import numpy as np

from capsnet._devices import Array, to_host, using
from capsnet.gluon._parameter import Parameter
from capsnet.parallel import World
from capsnet.parallel._buffers import FlatBuffer


class Replicas:
    """Every rank must make the same calls, with parameters of the same shapes."""

    def __init__(self, world: World, parameters: Sequence[Parameter]) -> None:
        self._world, self._parameters = world, parameters
        self._unshared = list(parameters)
        self._buffers: list[tuple[FlatBuffer, list[Parameter]]] = []
        self._layout: list[object] = []
        self._counts = True
        self._is_added_up = False
        self._share_new_values()

    def add_up_early(self) -> None:
        """Sums the gradients before the step's rows are known."""
        if not self._is_added_up:
            self._add_up(0)
            self._is_added_up = True

    def finish_step(self, rows: float) -> float:
        """Sums the gradients unless that is done, and returns the sum of `rows`."""
        if not self._is_added_up:
            return self._add_up(rows)
        self._is_added_up = False
        return float(self._world.sum([rows * self._counts])[0])

    def _add_up(self, rows: float) -> float:
        """Replaces each gradient by its sum over the ranks, and returns the sum of `rows`.

        A gradient that only some ranks have reached counts as zero on the others.
        """
        # A rank that drew other first weights has gradients of a net that no longer exists.
        counts = self._counts = not self._share_new_values()
        learned = [p for p in self._parameters if p._data is not None and p.grad_req != "null"]
        total, *reached = self._world.sum([rows * counts, *(p._variable().fresh for p in learned)])
        wanted = {parameter for parameter, ranks in zip(learned, reached, strict=True) if ranks}
        for buffer, members in self._buffers_for(learned):
            with using(members[0].data().context):
                for view, parameter in zip(buffer.views, members, strict=True):
                    if counts and parameter._variable().fresh:
                        view[...] = _stored_gradient(parameter)
                    else:
                        view.fill(0)
                buffer.add_up()
                for view, parameter in zip(buffer.views, members, strict=True):
                    if parameter in wanted:
                        _stored_gradient(parameter)[...] = view
                        parameter._variable().fresh = True
        return float(total)

    def _share_new_values(self) -> bool:
        """Copies each parameter from the first rank that has values for it, once one has.

        A deferred parameter has none until a batch reaches it. Returns whether this rank lost any.
        """
        if not self._unshared:
            return False
        ranks = self._world._gather([_form(each) for each in self._unshared])
        forms = [list(filter(None, each)) for each in zip(*ranks, strict=False)]
        if len(set(map(len, ranks))) > 1 or any(f != each[0] for each in forms for f in each):
            raise self._world._shared(
                ValueError(
                    "the ranks' parameters differ in their number, shapes or dtypes. Build the "
                    "same net on every rank."
                )
            )
        lost = False
        for parameter, known, *each in zip(self._unshared, forms, *ranks, strict=True):
            if known:
                lost |= _take(self._world, parameter, each.index(known[0]), known[0]["shape"])
        self._unshared = [each for each in self._unshared if each._data is None]
        return lost

    def _buffers_for(self, learned: list[Parameter]) -> list[tuple[FlatBuffer, list[Parameter]]]:
        """One for each dtype, kept until a parameter is cast, moved or frozen."""
        layout: list[object] = [(each, each.dtype, each.data().context) for each in learned]
        if layout != self._layout:
            kinds: dict[tuple[object, object], list[Parameter]] = {}
            for each in learned:
                # MPI cannot add half precision.
                dtype = np.promote_types(each.dtype, np.float32)
                kinds.setdefault((dtype, each.data().context), []).append(each)
            self._layout, self._buffers = layout, []
            for (kind, _), members in kinds.items():
                shapes = [_stored_gradient(each).shape for each in members]
                buffer = FlatBuffer(self._world, shapes, kind, members[0].data().context)
                self._buffers.append((buffer, members))
        return self._buffers


def take_from_first(world: World, parameters: Iterable[Parameter]) -> None:
    """Gives every rank the values that rank 0 has."""
    for parameter in parameters if world.size > 1 else ():
        _take(world, parameter, 0, parameter.shape)


def _take(world: World, parameter: Parameter, source: int, shape: Sequence[int]) -> bool:
    """Gives every rank the values that `source` has. Returns whether this one had others."""
    mine = None if parameter._data is None else to_host(parameter.data().raw)
    values = np.empty(shape, parameter.dtype) if mine is None else np.array(mine, order="C")
    world._broadcast(values.reshape(-1), source)
    if mine is not None and (world.rank == source or np.array_equal(mine, values)):
        return False
    parameter.set_data(values)
    return mine is not None


def _form(parameter: Parameter) -> dict[str, object] | None:
    if parameter._data is None:
        return None
    return {"shape": parameter.shape, "dtype": np.dtype(parameter.dtype).name}


def _stored_gradient(parameter: Parameter) -> Array:
    """With its axes as they lie in memory, so that copying it is one sweep."""
    grad = parameter.grad().raw
    return grad.transpose(parameter._order) if parameter._order else grad
