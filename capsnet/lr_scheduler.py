"""Learning rates as pure functions of the update count. The first update is number 1.

An optimiser takes any function of the count as its `lr_scheduler`, too.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

__all__ = [
    "ConstantScheduler",
    "CosineScheduler",
    "ExponentialScheduler",
    "FactorScheduler",
    "LRScheduler",
    "MultiFactorScheduler",
    "PiecewiseScheduler",
    "PolyScheduler",
]


class LRScheduler:
    """The base class. A subclass of your own overrides `__call__`.

    Before update `warmup_steps` the rate rises from `warmup_begin_lr` to `base_lr`, or with
    `warmup_mode="constant"` stays at the former. An optimiser's `learning_rate` sets `base_lr`.
    """

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps must be 0 or more, got {warmup_steps}")
        if not 0 <= warmup_begin_lr <= base_lr:
            raise ValueError(
                f"expected 0 <= warmup_begin_lr <= base_lr, got {warmup_begin_lr} and {base_lr}"
            )
        if warmup_mode not in ("linear", "constant"):
            raise ValueError(f"warmup_mode must be 'linear' or 'constant', got {warmup_mode!r}")
        self.base_lr = base_lr
        self.warmup_steps = warmup_steps
        self.warmup_begin_lr = warmup_begin_lr
        self.warmup_mode = warmup_mode

    def __call__(self, num_update: int) -> float:
        if num_update >= self.warmup_steps:
            return self._after_warmup(num_update)
        return self.get_warmup_lr(num_update)

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate of an update before `warmup_steps`."""
        share = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + (self.base_lr - self.warmup_begin_lr) * share

    def _after_warmup(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


def _checked_factor(factor: float) -> float:
    if not 0 <= factor <= 1:
        raise ValueError(f"factor must be between 0 and 1, got {factor}")
    return factor


def _checked_steps(steps: Sequence[int]) -> list[int]:
    if len(steps) == 0 or steps[0] < 1 or any(a >= b for a, b in pairwise(steps)):
        raise ValueError(f"step must be 1 or more, and a list of them must increase, got {steps}")
    return list(steps)


class ConstantScheduler(LRScheduler):
    """`base_lr` throughout, after any warm-up."""

    def _after_warmup(self, num_update: int) -> float:
        return self.base_lr


class FactorScheduler(LRScheduler):
    """The rate is multiplied by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        [self.step] = _checked_steps([step])
        self.factor = _checked_factor(factor)
        self.stop_factor_lr = stop_factor_lr

    def _periods(self, done: int) -> float:
        return done // self.step

    def _after_warmup(self, num_update: int) -> float:
        rate = self.base_lr * self.factor ** self._periods(max(num_update - 1, 0))
        return max(rate, min(self.stop_factor_lr, self.base_lr))


class ExponentialScheduler(FactorScheduler):
    """As `FactorScheduler`, but falling a little at every update."""

    def _periods(self, done: int) -> float:
        return done / self.step


class MultiFactorScheduler(LRScheduler):
    """The rate is multiplied by `factor` after each of the update counts in `step`."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.step = _checked_steps(step)
        self.factor = _checked_factor(factor)

    def _after_warmup(self, num_update: int) -> float:
        return self.base_lr * self.factor ** bisect_left(self.step, num_update)


class PiecewiseScheduler(LRScheduler):
    """`base_lr` at first, and `rates[i]` after update `step[i]`."""

    def __init__(
        self,
        step: Sequence[int],
        rates: Sequence[float],
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.step = _checked_steps(step)
        if len(rates) != len(step) or min(rates) < 0:
            raise ValueError(f"expected a rate of 0 or more for each of {step}, got {rates}")
        self.rates = list(rates)

    def _after_warmup(self, num_update: int) -> float:
        return [self.base_lr, *self.rates][bisect_left(self.step, num_update)]


class _Annealing(LRScheduler):
    """From `base_lr` at the end of the warm-up to `final_lr` at `max_update` and beyond."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update <= self.warmup_steps:
            raise ValueError(
                f"max_update must be above warmup_steps ({self.warmup_steps}), got {max_update}"
            )
        self.max_update = max_update
        self.final_lr = final_lr

    def _remaining(self, progress: float) -> float:
        raise NotImplementedError

    def _after_warmup(self, num_update: int) -> float:
        progress = min((num_update - self.warmup_steps) / (self.max_update - self.warmup_steps), 1)
        return self.final_lr + (self.base_lr - self.final_lr) * self._remaining(progress)


class PolyScheduler(_Annealing):
    """From `base_lr` to `final_lr` at `max_update`, along (1 - progress) to the power `pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _remaining(self, progress: float) -> float:
        return (1 - progress) ** self.power


class CosineScheduler(_Annealing):
    """From `base_lr` to `final_lr` at `max_update`, along half a cosine wave."""

    def _remaining(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
