"""Relatives of Adam, which scale each element's step by its past gradients."""

import math
from typing import Any

from capsnet._devices import Array
from capsnet.optimizer._base import in_range, optional_limit, register
from capsnet.optimizer._rule import Rule, Step, average_in


@register
class AdaGrad(Rule):
    """w ← w - rate · (g / √(Σ g² + `eps`) + wd · w), by default at 0.01. Duchi et al. (2011)."""

    _slots = ("squares",)

    def __init__(self, eps: float = 1e-7, **options: Any) -> None:
        super().__init__(**options)
        self._epsilon = in_range("eps", eps)

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        [squares] = slots
        squares += g * g
        w -= step.rate * (g / step.xp.sqrt(squares + self._epsilon) + step.wd * w)


@register
class AdaDelta(Rule):
    """w ← w - d - wd · w, where d = g √(avg d² + ε) / √(avg g² + ε). Zeiler (2012).

    The averages keep the share `rho`. As in MXNet, the learning rate plays no part.
    """

    _slots = ("var", "change_var")

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **options: Any) -> None:
        super().__init__(**options)
        self.rho = in_range("rho", rho, below=1)
        self.epsilon = in_range("epsilon", epsilon)

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        var, change_var = slots
        average_in(var, g * g, self.rho)
        change = g * step.xp.sqrt((change_var + self.epsilon) / (var + self.epsilon))
        average_in(change_var, change * change, self.rho)
        w -= change + step.wd * w


@register
class RMSProp(Rule):
    """w ← w - rate · g / √(avg g² + ε) on clip(g + wd · w), by default at 0.001.

    The average keeps the share `gamma1`. `centered` subtracts (avg g)² under the root and adds
    the momentum `gamma2` (Graves, 2013). The weights are then limited to ±`clip_weights`.
    """

    _default_rate = 0.001
    _decays_first = True

    def __init__(
        self,
        learning_rate: float | None = None,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.gamma1 = in_range("gamma1", gamma1, below=1)
        self.gamma2 = in_range("gamma2", gamma2, below=1)
        self.epsilon = in_range("epsilon", epsilon)
        self.clip_weights = optional_limit("clip_weights", clip_weights)
        self._slots = ("var", "mean", "velocity") if centered else ("var",)

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        var, *centring = slots
        average_in(var, g * g, self.gamma1)
        if centring:
            mean, velocity = centring
            average_in(mean, g, self.gamma1)
            # Under a steady gradient, rounding can take the difference below 0.
            spread = step.xp.maximum(var - mean * mean, 0)
            velocity *= self.gamma2
            velocity -= step.rate * g / step.xp.sqrt(spread + self.epsilon)
            w += velocity
        else:
            w -= step.rate * g / step.xp.sqrt(var + self.epsilon)
        if self.clip_weights is not None:
            w[...] = w.clip(-self.clip_weights, self.clip_weights)


@register
class Ftrl(Rule):
    """Follow the regularised leader, with the L1 penalty `lamda1`, by default at 0.1.

    Each element's rate is rate / (`beta` + √Σ g²). McMahan et al. (2013).
    """

    _default_rate = 0.1
    _slots = ("z", "squares")

    def __init__(
        self,
        lamda1: float = 0.01,
        learning_rate: float | None = None,
        beta: float = 1,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.lamda1 = in_range("lamda1", lamda1)
        self.beta = in_range("beta", beta)

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        if not step.rate:  # as at the end of a schedule; the formula divides by it
            return
        (z, squares), xp = slots, step.xp
        before = xp.sqrt(squares)
        squares += g * g
        root = xp.sqrt(squares)
        z += g - (root - before) * w / step.rate
        shrunk = (xp.sign(z) * self.lamda1 - z) / ((self.beta + root) / step.rate + step.wd)
        w[...] = xp.where(abs(z) <= self.lamda1, 0, shrunk)


class _Moments(Rule):
    """Two running averages of clip(g + wd · w), which keep the shares `beta1` and `beta2`."""

    _decays_first = True
    _slots: tuple[str, ...] = ("mean", "var")

    def __init__(self, beta1: float, beta2: float, **options: Any) -> None:
        super().__init__(**options)
        self.beta1 = in_range("beta1", beta1, below=1)
        self.beta2 = in_range("beta2", beta2, below=1)

    def _root(self, var: Array, g: Array, step: Step) -> Array:
        """Take g² into `var`, and give the root of that, corrected for its start at 0."""
        average_in(var, g * g, self.beta2)
        return step.xp.sqrt(var / (1 - self.beta2**step.number))


@register
class Adamax(_Moments):
    """Adam with a decaying maximum of |g| for the root, by default at 0.002.

    Kingma and Ba (2015).
    """

    _default_rate = 0.002
    _slots = ("mean", "peak")

    def __init__(
        self,
        learning_rate: float | None = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        **options: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **options)

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        mean, peak = slots
        average_in(mean, g, self.beta1)
        peak[...] = step.xp.maximum(self.beta2 * peak, abs(g))
        # An element whose gradient has always been 0 would get 0 / 0.
        w -= step.rate / (1 - self.beta1**step.number) * step.xp.where(peak == 0, 0, mean / peak)


@register
class Nadam(_Moments):
    """Adam with Nesterov's momentum, which warms up by `schedule_decay`, by default at 0.001.

    Dozat (2016). As in MXNet, the bias correction advances with every parameter that is updated,
    so it fades sooner than the paper's.
    """

    _default_rate = 0.001

    def __init__(
        self,
        learning_rate: float | None = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **options: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **options)
        self.epsilon = in_range("epsilon", epsilon)
        self.schedule_decay = in_range("schedule_decay", schedule_decay)
        self._products = [1.0]

    def _momentum(self, number: int) -> float:
        return self.beta1 * (1 - 0.5 * 0.96 ** (number * self.schedule_decay))

    def _product(self, count: int) -> float:
        """That of the first `count` momenta. Derived from the counts, it need not be saved."""
        products = self._products
        while len(products) <= count and products[-1] > 1e-17:
            products.append(products[-1] * self._momentum(len(products)))
        return products[min(count, len(products) - 1)]

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        mean, var = slots
        average_in(mean, g, self.beta1)
        now, then = self._momentum(step.number), self._momentum(step.number + 1)
        product = math.prod(map(self._product, self._index_update_count.values()))
        ahead = (1 - now) / (1 - product) * g + then / (1 - product * then) * mean
        w -= step.rate * ahead / (self._root(var, g, step) + self.epsilon)


@register
class FTML(_Moments):
    """Follow the moving leader, by default at 0.01. Zheng and Kwok (2017)."""

    _slots = ("d", "var", "z")

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **options: Any
    ) -> None:
        super().__init__(beta1, beta2, **options)
        self.epsilon = in_range("epsilon", epsilon)

    def _apply(self, w: Array, g: Array, slots: list[Array], step: Step) -> None:
        if not step.rate:  # as at the end of a schedule; the formula divides by it
            return
        d, var, z = slots
        new = (1 - self.beta1**step.number) / step.rate * (self._root(var, g, step) + self.epsilon)
        average_in(z, g, self.beta1)
        z -= (new - self.beta1 * d) * w
        d[...] = new
        w[...] = -z / d
