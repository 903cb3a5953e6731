"""Update rules, with MXNet's formulas. `gluon.Trainer` applies one to a set of parameters."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from capsnet.context import Array
from capsnet.kernels._adam import adam_update
from capsnet.kernels._sgd import sgd_update
from capsnet.kernels._updates import Update

__all__ = ["SGD", "Adam", "Optimizer", "create"]


def _check_range(name: str, value: float, below: float = math.inf) -> float:
    if not 0 <= value < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be at least 0 and {limit}, got {value}")
    return float(value)


def _check_limit(name: str, value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise ValueError(f"{name} must be positive, or None for no clipping, got {value}")
    return None if value is None else float(value)


class Optimizer:
    """The options that all optimisers take.

    Each gradient is multiplied by `rescale_grad` and divided by the batch size. All are then
    scaled together so that their joint length is at most `clip_global_norm`, and each element is
    limited to ±`clip_gradient`. `wd` is the weight decay. `lr_scheduler` maps the update count to
    the rate; `learning_rate`, if given too, becomes its `base_lr`.
    """

    _default_rate = 0.01
    # The names of the arrays that are kept for each parameter. They start as zeros.
    _slots: tuple[str, ...] = ()

    def __init__(
        self,
        *,
        learning_rate: float | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        clip_global_norm: float | None = None,
        lr_scheduler: Callable[[int], float] | None = None,
        rescale_grad: float = 1.0,
    ) -> None:
        rate = self._default_rate if learning_rate is None else learning_rate
        self._rate = _check_range("learning_rate", rate)
        self.wd = _check_range("wd", wd)
        self.clip_gradient = _check_limit("clip_gradient", clip_gradient)
        self.clip_global_norm = _check_limit("clip_global_norm", clip_global_norm)
        self.rescale_grad = float(rescale_grad)
        self.lr_scheduler = lr_scheduler
        self.num_update = 0
        if learning_rate is not None and lr_scheduler is not None:
            lr_scheduler.base_lr = self._rate  # type: ignore[attr-defined]

    @property
    def learning_rate(self) -> float:
        """The rate of the latest update."""
        if self.lr_scheduler is None:
            return self._rate
        return float(self.lr_scheduler(self.num_update))

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise RuntimeError("cannot set the learning rate: this optimiser's lr_scheduler does")
        self._rate = _check_range("learning_rate", lr)

    def _correction(self, number: int) -> float:
        """The factor on the rate of a parameter's update of this number."""
        return 1.0

    def _update(self, updates: Sequence[Update], rescale: float, gate: Array | None) -> None:
        """Change the weights and their slots in place."""
        raise NotImplementedError("use SGD or Adam")


class SGD(Optimizer):
    """Gradient descent: v ← momentum · v - rate · (clip(g) + wd · w), then w ← w + v.

    The velocity includes the rate, unlike PyTorch's. The default rate is 0.01.
    """

    def __init__(self, momentum: float = 0.0, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = _check_range("momentum", momentum, below=1)
        self._slots = ("velocity",) if momentum else ()

    def _update(self, updates: Sequence[Update], rescale: float, gate: Array | None) -> None:
        sgd_update(
            updates, momentum=self.momentum, rescale=rescale, clip=self.clip_gradient, gate=gate
        )


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015) on clip(g + wd · w), in one fused pass.

    The bias correction is folded into the rate, so `epsilon` is added to the uncorrected root.
    The default rate is 0.001.
    """

    _default_rate = 0.001
    _slots = ("mean", "var")

    def __init__(
        self,
        learning_rate: float | None = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.beta1 = _check_range("beta1", beta1, below=1)
        self.beta2 = _check_range("beta2", beta2, below=1)
        self.epsilon = _check_range("epsilon", epsilon)

    def _correction(self, number: int) -> float:
        return math.sqrt(1 - self.beta2**number) / (1 - self.beta1**number)

    def _update(self, updates: Sequence[Update], rescale: float, gate: Array | None) -> None:
        adam_update(
            updates,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            rescale=rescale,
            clip=self.clip_gradient,
            gate=gate,
        )


def create(name: str, **options: Any) -> Optimizer:
    """The optimiser called "sgd" or "adam"."""
    kinds: dict[str, type[Optimizer]] = {"adam": Adam, "sgd": SGD}
    if name.lower() not in kinds:
        raise ValueError(f"the optimiser must be one of {', '.join(kinds)}, got {name!r}")
    if "lr" in options:
        raise TypeError("the option for the rate is called learning_rate, not lr")
    return kinds[name.lower()](**options)
