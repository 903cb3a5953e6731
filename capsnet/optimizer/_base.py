"""What all optimisers share, and the table of their names."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from capsnet import nd
from capsnet._devices import Array
from capsnet.nd import NDArray

_Kind = TypeVar("_Kind", bound=type["Optimizer"])


def in_range(name: str, value: float, below: float = math.inf) -> float:
    if not 0 <= value < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be at least 0 and {limit}, got {value}")
    return float(value)


def optional_limit(name: str, value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise ValueError(f"{name} must be positive, or None for no clipping, got {value}")
    return None if value is None else float(value)


def arrays_in(state: Any) -> list[NDArray]:
    """The arrays in what `create_state` gave, in order."""
    if isinstance(state, list | tuple | dict):
        parts = state.values() if isinstance(state, dict) else state
        return [array for part in parts for array in arrays_in(part)]
    if state is not None and not isinstance(state, NDArray):
        raise TypeError(
            "create_state must return None, an NDArray, or a tuple, list or dict of those, so that "
            f"the state can be saved and moved. Got {type(state).__name__}."
        )
    return [] if state is None else [state]


def raw_arrays(weight: NDArray, grad: NDArray, state: Any) -> list[Array]:
    return [array.raw for array in (weight, grad, *arrays_in(state))]


class Optimizer:
    """The options that all optimisers take.

    Each gradient is multiplied by `rescale_grad` and divided by the batch size. All are then
    scaled together so that their joint length is at most `clip_global_norm`, and each element is
    limited to ±`clip_gradient`. `wd` is the weight decay. `lr_scheduler` maps the update count,
    which starts from `begin_num_update`, to the rate; `learning_rate`, if given too, becomes its
    `base_lr`. `multi_precision` concerns only float16 weights, and is refused for those.

    As in MXNet, a subclass defines `create_state` and `update`. The latter calls
    `_update_count(index)`, and reads `_get_lr(index)`, `_get_wd(index)`, `rescale_grad`,
    `clip_gradient` and `_index_update_count[index]`.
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
        begin_num_update: int = 0,
        multi_precision: bool = False,
    ) -> None:
        rate = self._default_rate if learning_rate is None else learning_rate
        self.lr = in_range("learning_rate", rate)
        self.wd = in_range("wd", wd)
        self.clip_gradient = optional_limit("clip_gradient", clip_gradient)
        self.clip_global_norm = optional_limit("clip_global_norm", clip_global_norm)
        self.rescale_grad = float(rescale_grad)
        self.lr_scheduler = lr_scheduler
        self.num_update = self._first_count = int(in_range("begin_num_update", begin_num_update))
        self._multi_precision = multi_precision
        self._index_update_count: dict[int, int] = {}
        # A Trainer puts each parameter's (lr_mult, wd_mult) here.
        self._multipliers: dict[int, tuple[float, float]] = {}
        if learning_rate is not None and hasattr(lr_scheduler, "base_lr"):
            lr_scheduler.base_lr = self.lr  # type: ignore[union-attr]

    @staticmethod
    def register(klass: _Kind) -> _Kind:
        """The same as `optimizer.register`."""
        return register(klass)

    @property
    def learning_rate(self) -> float:
        """The rate of the latest update."""
        if self.lr_scheduler is None:
            return self.lr
        return float(self.lr_scheduler(self.num_update))

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise RuntimeError("cannot set the learning rate: this optimiser's lr_scheduler does")
        self.lr = in_range("learning_rate", lr)

    def create_state(self, index: int, weight: NDArray) -> Any:
        """What is kept for one parameter: None, an array, or a tuple of arrays."""
        if self._multi_precision and weight.raw.dtype == "float16":
            raise ValueError(
                "there is no multi_precision for float16 weights. Use net.cast('float32')."
            )
        arrays = tuple(nd.zeros_like(weight) for _ in self._slots)
        return arrays if len(arrays) > 1 else arrays[0] if arrays else None

    def update(self, index: int, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight of the parameter numbered `index`, and its state, in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def _update_count(self, index: int) -> None:
        counts = self._index_update_count
        counts[index] = counts.get(index, self._first_count) + 1
        self.num_update = max(self.num_update, counts[index])

    def _get_lr(self, index: int) -> float:
        return self.learning_rate * self._multipliers.get(index, (1, 1))[0]

    def _get_wd(self, index: int) -> float:
        return self.wd * self._multipliers.get(index, (1, 1))[1]


_BY_NAME: dict[str, type[Optimizer]] = {}


def register(klass: _Kind) -> _Kind:
    """A class decorator that lets `create` and `Trainer` find an optimiser by its name."""
    _BY_NAME[klass.__name__.lower()] = klass
    return klass


def create(name: str, **options: Any) -> Optimizer:
    """The optimiser whose class has this name, in any case."""
    if name.lower() not in _BY_NAME:
        names = ", ".join(sorted(_BY_NAME))
        raise ValueError(f"the optimiser must be one of {names}, got {name!r}")
    if "lr" in options:
        raise TypeError("the option for the rate is called learning_rate, not lr")
    return _BY_NAME[name.lower()](**options)
