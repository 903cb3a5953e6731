"""Relatives of gradient descent, with one rate for all elements. It is 0.01 by default."""

import math
from typing import Any

from capsnet import nd
from capsnet._devices import Array, context_of
from capsnet.optimizer._base import in_range, register
from capsnet.optimizer._rule import Rule, Step, average_in


@register
class NAG(Rule):
    """Nesterov's momentum. With d = rate · (clip(g) + wd · w):

    w ← w + momentum · (momentum · v - d) - d, then v ← momentum · v - d. As in MXNet, the
    velocity's d is that of the new w.
    """

    def __init__(self, momentum: float = 0.0, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = in_range("momentum", momentum, below=1)
        self._slots = ("velocity",) if momentum else ()

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        change = step.rate * (g + step.wd * w)
        w -= change
        for velocity in slots:
            velocity *= self.momentum
            w += self.momentum * (velocity - change)
            velocity -= step.rate * (g + step.wd * w)


@register
class Signum(Rule):
    """w ← (1 - rate · `wd_lh`) w - rate · sign(m), where m averages clip(g) + wd · w.

    Without momentum, m is g, and `wd` takes the place of `wd_lh`. Bernstein et al. (2018).
    """

    def __init__(
        self,
        learning_rate: float | None = None,
        momentum: float = 0.9,
        wd_lh: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.momentum = in_range("momentum", momentum, below=1)
        self.wd_lh = in_range("wd_lh", wd_lh)
        if wd_lh and not momentum:
            raise ValueError("wd_lh needs momentum. Without it, wd has the same effect.")
        self._slots = ("mean",) if momentum else ()

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        if slots:
            average_in(slots[0], g + step.wd * w, self.momentum)
        direction, decay = (slots[0], self.wd_lh) if slots else (g, step.wd)
        w -= step.rate * (step.xp.sign(direction) + decay * w)


@register
class SGLD(Rule):
    """Langevin dynamics: w ← w - rate / 2 · (clip(g) + wd · w) + Gaussian noise of variance rate.

    Welling and Teh (2011).
    """

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        w -= step.rate / 2 * (g + step.wd * w)
        w += nd.random.normal(0, math.sqrt(step.rate), w.shape, w.dtype, context_of(w)).raw
