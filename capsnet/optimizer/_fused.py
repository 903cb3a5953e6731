"""The optimisers that have a kernel, which updates many parameters in one call."""

import math
from collections.abc import Sequence
from typing import Any

from capsnet._devices import Array
from capsnet.kernels._adam import adam_update
from capsnet.kernels._sgd import sgd_update
from capsnet.kernels._updates import Update
from capsnet.nd import NDArray
from capsnet.optimizer._base import Optimizer, in_range, raw_arrays, register


class Fused(Optimizer):
    def update(self, index: int, weight: NDArray, grad: NDArray, state: Any) -> None:
        self._update_count(index)
        rate = self._get_lr(index) * self._correction(self._index_update_count[index])
        update = Update(raw_arrays(weight, grad, state), rate, self._get_wd(index))
        self._update_all([update], self.rescale_grad, None)

    def _correction(self, number: int) -> float:
        """The factor on the rate of a parameter's update of this number."""
        return 1.0

    def _update_all(self, updates: Sequence[Update], rescale: float, gate: Array | None) -> None:
        """Change the weights and their slots in place."""
        raise NotImplementedError


@register
class SGD(Fused):
    """Gradient descent: v ← momentum · v - rate · (clip(g) + wd · w), then w ← w + v.

    The velocity includes the rate, unlike PyTorch's. The default rate is 0.01. `lazy_update`
    concerns only sparse gradients, and so changes nothing.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = in_range("momentum", momentum, below=1)
        self._slots = ("velocity",) if momentum else ()

    def _update_all(self, updates: Sequence[Update], rescale: float, gate: Array | None) -> None:
        sgd_update(
            updates, momentum=self.momentum, rescale=rescale, clip=self.clip_gradient, gate=gate
        )


@register
class Adam(Fused):
    """Adam (Kingma and Ba, 2015) on clip(g + wd · w), in one pass.

    The bias correction is folded into the rate, so `epsilon` is added to the uncorrected root.
    The default rate is 0.001. `lazy_update` concerns only sparse gradients, and so changes nothing.
    """

    _default_rate = 0.001
    _slots = ("mean", "var")

    def __init__(
        self,
        learning_rate: float | None = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.beta1 = in_range("beta1", beta1, below=1)
        self.beta2 = in_range("beta2", beta2, below=1)
        self.epsilon = in_range("epsilon", epsilon)

    def _correction(self, number: int) -> float:
        return math.sqrt(1 - self.beta2**number) / (1 - self.beta1**number)

    def _update_all(self, updates: Sequence[Update], rescale: float, gate: Array | None) -> None:
        adam_update(
            updates,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            rescale=rescale,
            clip=self.clip_gradient,
            gate=gate,
        )
