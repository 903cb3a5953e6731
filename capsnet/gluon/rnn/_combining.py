"""Cells that have no weights of their own, most of them made of other cells."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from capsnet import nd
from capsnet.gluon._parameter_dict import ParameterDict
from capsnet.gluon.nn._basic import Dropout
from capsnet.gluon.rnn._base import unstack
from capsnet.gluon.rnn._cell import RecurrentCell, masked
from capsnet.nd import NDArray


def _checked(cell: RecurrentCell) -> RecurrentCell:
    if not isinstance(cell, RecurrentCell):
        raise TypeError(f"expected a cell such as LSTMCell, got a {type(cell).__name__}")
    return cell


class _Container(RecurrentCell):
    """Its states are those of its cells, in one list."""

    def _cells(self) -> list[Any]:
        return list(self._children.values())

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [info for cell in self._cells() for info in cell.state_info(batch_size)]

    def begin_state(self, *args: Any, **kwargs: Any) -> list[NDArray]:
        return [state for cell in self._cells() for state in cell.begin_state(*args, **kwargs)]

    def _dealt(self, states: Sequence[NDArray]) -> Iterator[tuple[RecurrentCell, list[NDArray]]]:
        """Each cell with its own states."""
        rest = iter(states)
        return ((cell, list(islice(rest, len(cell.state_info())))) for cell in self._cells())


class SequentialRNNCell(_Container):
    """Cells stacked so that each takes the output of the one before."""

    def add(self, cell: RecurrentCell) -> None:
        self.register_child(_checked(cell))

    def __len__(self) -> int:
        return len(self._children)

    def __getitem__(self, index: int) -> RecurrentCell:
        return self._cells()[index]

    def forward(self, x: NDArray, states: Sequence[NDArray]) -> tuple[NDArray, list[NDArray]]:
        ends = []
        for cell, own in self._dealt(self._checked_states(states, len(x))):
            x, own = cell(x, own)
            ends += own
        return x, ends

    def _sweep(
        self, steps: list[NDArray], states: list[NDArray], lengths: NDArray | None
    ) -> tuple[list[NDArray], list[NDArray]]:
        ends = []
        for cell, own in self._dealt(states):
            steps, own = cell.unroll(len(steps), steps, own, "NTC", False, lengths)
            ends += own
        return steps, ends


class ResidualCell(_Container):
    """`base_cell`, with each input added to its output."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__()
        self.base_cell = _checked(base_cell)

    def forward(self, x: NDArray, states: Sequence[NDArray]) -> tuple[NDArray, list[NDArray]]:
        output, ends = self.base_cell(x, states)
        return self._added(output, x), ends

    def _sweep(
        self, steps: list[NDArray], states: list[NDArray], lengths: NDArray | None
    ) -> tuple[list[NDArray], list[NDArray]]:
        outputs, ends = self.base_cell.unroll(len(steps), steps, states, "NTC", False, lengths)
        return list(map(self._added, outputs, masked(steps, lengths))), ends

    @staticmethod
    def _added(output: NDArray, x: NDArray) -> NDArray:
        if output.shape != x.shape:
            raise ValueError(
                f"a ResidualCell needs outputs of its inputs' shape {x.shape}, got {output.shape}"
            )
        return output + x


class BidirectionalCell(_Container):
    """`l_cell` forwards and `r_cell` backwards, with their outputs joined. It can only `unroll`.

    `output_prefix` names symbols in MXNet, and has no effect.
    """

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        self.register_child(_checked(l_cell), "l_cell")
        self.register_child(_checked(r_cell), "r_cell")

    def forward(self, *args: Any) -> Any:
        raise NotImplementedError("a BidirectionalCell needs the whole sequence. Call unroll.")

    def _sweep(
        self, steps: list[NDArray], states: list[NDArray], lengths: NDArray | None
    ) -> tuple[list[NDArray], list[NDArray]]:
        def reverse(each: list[NDArray]) -> list[NDArray]:
            if lengths is None:
                return each[::-1]
            return unstack(nd.SequenceReverse(nd.stack(*each), lengths, True), 0)

        (left, lstates), (right, rstates) = self._dealt(states)
        forth, lstates = left.unroll(len(steps), steps, lstates, "NTC", False, lengths)
        back, rstates = right.unroll(len(steps), reverse(steps), rstates, "NTC", False, lengths)
        return list(map(nd.concat, forth, reverse(back))), lstates + rstates


class DropoutCell(RecurrentCell):
    """`nn.Dropout` as a cell without states. `axes` are always those of one step."""

    def __init__(
        self,
        rate: float,
        axes: Sequence[int] = (),
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._dropout = Dropout(rate, axes, prefix="")

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return []

    def forward(self, x: NDArray, states: Sequence[NDArray]) -> tuple[NDArray, list[NDArray]]:
        return self._dropout(x), list(states)

    def _alias(self) -> str:
        return "dropout"

    def __repr__(self) -> str:
        return f"DropoutCell(rate={self._dropout._rate}, axes={self._dropout._axes})"
