"""Activation functions as layers."""

from typing import Any

from capsnet import init, nd
from capsnet.gluon._hybrid import HybridBlock
from capsnet.gluon._parameter import Init
from capsnet.gluon.nn._options import activation_named, whole
from capsnet.nd import NDArray


class Activation(HybridBlock):
    """One of "relu", "sigmoid", "softplus" (or "softrelu"), "softsign" and "tanh"."""

    def __init__(self, activation: str, **block: Any) -> None:
        self._act_type, self._function = activation, activation_named(activation)
        super().__init__(**block)

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return self._function(x)

    def _alias(self) -> str:
        return self._act_type

    def _settings(self) -> str:
        return self._act_type


class LeakyReLU(HybridBlock):
    """x where it is positive, and `alpha` · x elsewhere."""

    def __init__(self, alpha: float, **block: Any) -> None:
        super().__init__(**block)
        if not alpha >= 0:
            raise ValueError(f"alpha must be 0 or more, got {alpha}")
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return nd.LeakyReLU(x, slope=self._alpha)

    def _settings(self) -> str:
        return str(self._alpha)


class PReLU(HybridBlock):
    """`LeakyReLU` with a learned `alpha` that starts at 0.25: one, or one for each of axis 1.

    He et al. (2015).
    """

    def __init__(self, alpha_initializer: Init = None, in_channels: int = 1, **block: Any) -> None:
        super().__init__(**block)
        start = alpha_initializer or init.Constant(0.25)
        self.alpha = self.params.get(
            "alpha", shape=whole("in_channels", in_channels, 1), init=start
        )

    def hybrid_forward(self, F: Any, x: NDArray, alpha: NDArray) -> NDArray:
        return nd.LeakyReLU(x, alpha, "prelu")


class ELU(HybridBlock):
    """x where it is positive, and `alpha` · (eˣ - 1) elsewhere. Clevert et al. (2016)."""

    def __init__(self, alpha: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return nd.LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(HybridBlock):
    """1.0507 times `ELU(1.6733)`, which keeps a variance of 1. Klambauer et al. (2017)."""

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return nd.LeakyReLU(x, act_type="selu")


class GELU(HybridBlock):
    """x Φ(x), where Φ is the standard normal distribution function. Hendrycks and Gimpel (2016)."""

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return nd.LeakyReLU(x, act_type="gelu")


class Swish(HybridBlock):
    """x · sigmoid(`beta` · x). Ramachandran et al. (2017)."""

    def __init__(self, beta: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self._beta = beta

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        return x * nd.sigmoid(self._beta * x)
