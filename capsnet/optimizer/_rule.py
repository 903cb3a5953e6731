"""The base of the optimisers that are plain array code."""

from typing import Any, NamedTuple

from capsnet._devices import Array, array_module, using
from capsnet.nd import NDArray
from capsnet.nd._op import check_alike, quiet
from capsnet.optimizer._base import Optimizer, raw_arrays


class Step(NamedTuple):
    """One update of one parameter. The first has the number 1."""

    xp: Any
    rate: float
    wd: float
    number: int


class Rule(Optimizer):
    # Whether `_apply` gets clip(g + wd · w), and not clip(g).
    _decays_first = False

    @quiet
    def update(self, index: int, weight: NDArray, grad: NDArray, state: Any) -> None:
        check_alike(weight, grad)
        self._update_count(index)
        w, g, *slots = raw_arrays(weight, grad, state)
        rate, wd = float(self._get_lr(index)), float(self._get_wd(index))
        with using(weight.context):
            g = g * self.rescale_grad
            if self._decays_first and wd:
                g += wd * w
            if self.clip_gradient is not None:
                g = g.clip(-self.clip_gradient, self.clip_gradient)
            step = Step(array_module(w), rate, wd, self._index_update_count[index])
            self._apply(w, g, slots, step)

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        """Change `w` and `slots` in place."""
        raise NotImplementedError


def average_in(average: Array, value: Array, keep: float) -> None:
    """Move a running average, which keeps the share `keep` of its old value."""
    average *= keep
    average += (1 - keep) * value
