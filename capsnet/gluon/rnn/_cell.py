"""The base class of cells, which unrolls them over a sequence."""

from collections.abc import Sequence
from typing import Any

from capsnet import nd
from capsnet.gluon.nn._options import whole
from capsnet.gluon.rnn._base import Recurrent, time_axis, unstack
from capsnet.nd import NDArray


class RecurrentCell(Recurrent):
    """`cell(x, states)` gives `(output, next states)`.

    A subclass defines `state_info`, and `forward` or `hybrid_forward`.
    """

    def reset(self) -> None:
        """Called before each `unroll`, for a cell of your own that keeps more than its states."""
        for _, cell in self._own(RecurrentCell):
            cell.reset()

    def unroll(
        self,
        length: int,
        inputs: NDArray | Sequence[NDArray],
        begin_state: Sequence[NDArray] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: NDArray | None = None,
    ) -> tuple[Any, list[NDArray]]:
        """Run `length` steps on an array in `layout`, or on a list of `(B, C)` arrays.

        Returns the outputs, as a list or with `merge_outputs` as an array in `layout`, and the
        last states. With `valid_length`, `(B,)`, each row's states stop at its own length and its
        later outputs are 0; the outputs are then one array, unless `merge_outputs` is False.
        """
        axis = time_axis(layout)
        found = inputs.shape[axis] if isinstance(inputs, NDArray) else len(inputs)
        if found != whole("length", length, 1):
            raise ValueError(f"expected {length} steps, got {found}. Is the layout {layout!r}?")
        steps = unstack(inputs, axis) if isinstance(inputs, NDArray) else list(inputs)
        rows = len(steps[0])
        if valid_length is not None and valid_length.shape != (rows,):
            raise ValueError(f"expected valid_length of shape {(rows,)}, got {valid_length.shape}")
        self.reset()
        if begin_state is None:
            begin_state = self.begin_state(rows, ctx=steps[0].context)
        outputs, states = self._sweep(steps, self._checked_states(begin_state, rows), valid_length)
        merge = valid_length is not None if merge_outputs is None else merge_outputs
        return nd.stack(*outputs, axis=axis) if merge else outputs, states

    def _sweep(
        self, steps: list[NDArray], states: list[NDArray], lengths: NDArray | None
    ) -> tuple[list[NDArray], list[NDArray]]:
        """`unroll` from a list of steps to a list of outputs."""
        outputs = []
        # Padding may hold NaN, which would reach the weights' gradients even from an unused row.
        for number, x in enumerate(masked(steps, lengths)):
            output, stepped = self(x, states)
            if lengths is not None:
                pairs = zip(stepped, states, strict=True)
                stepped = [nd.where(lengths > number, new, old) for new, old in pairs]
            states = stepped
            outputs.append(output)
        return masked(outputs, lengths), states


def masked(steps: list[NDArray], lengths: NDArray | None) -> list[NDArray]:
    """With zeros beyond each row's length."""
    if lengths is None:
        return steps
    return [nd.where(lengths > number, x, nd.zeros_like(x)) for number, x in enumerate(steps)]
