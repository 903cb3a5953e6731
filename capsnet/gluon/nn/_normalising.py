"""Layers that compute γ (x - mean) / √(var + ε) + β, each with other statistics."""

from typing import Any

from capsnet import autograd, nd
from capsnet.gluon._hybrid import HybridBlock
from capsnet.gluon._parameter import Init, Parameter
from capsnet.gluon.nn._options import whole
from capsnet.kernels._norm.face import check_activation
from capsnet.nd import NDArray, _layers
from capsnet.nd._op import checked_axis


class _Norm(HybridBlock):
    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        if not epsilon > 0:
            raise ValueError(f"epsilon must be positive, got {epsilon}")
        self._axis, self._epsilon = axis, float(epsilon)
        self._channels = whole("in_channels", in_channels, 0)
        self.gamma = self._per_channel("gamma", gamma_initializer, scale)
        self.beta = self._per_channel("beta", beta_initializer, center)

    def _per_channel(self, name: str, init: Init, learned: bool) -> Parameter:
        return self.params.get(
            name, shape=self._channels, init=init, allow_deferred_init=True, differentiable=learned
        )

    def infer_shape(self, x: NDArray) -> None:
        for parameter in self.params.values():
            parameter.shape = x.shape[checked_axis(self._axis, x.ndim)]

    def _settings(self) -> str:
        return f"axis={self._axis}, eps={self._epsilon}, in_channels={self.gamma.shape[0] or None}"


class BatchNorm(_Norm):
    """γ (x - mean) / √(var + ε) + β for each channel along `axis`. Ioffe and Szegedy (2015).

    In training mode the mean and the biased variance are the batch's, and the running ones keep
    the share `momentum` of their old values. Otherwise, or with `use_global_stats`, the running
    ones are used. `scale` and `center` say whether γ and β are learned. `activation`, "relu" or
    "tanh", is applied to the result in the same pass.
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        running_mean_initializer: Init = "zeros",
        running_variance_initializer: Init = "ones",
        in_channels: int = 0,
        *,
        activation: str | None = None,
        **block: Any,
    ) -> None:
        starts = beta_initializer, gamma_initializer
        super().__init__(axis, epsilon, center, scale, *starts, in_channels, **block)
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be between 0 and 1, got {momentum}")
        check_activation(activation)
        self._activation, self._momentum = activation, float(momentum)
        self._scale, self._use_global_stats = scale, use_global_stats
        self.running_mean = self._per_channel("running_mean", running_mean_initializer, False)
        self.running_var = self._per_channel("running_var", running_variance_initializer, False)

    def hybrid_forward(
        self,
        F: Any,
        x: NDArray,
        gamma: NDArray,
        beta: NDArray,
        running_mean: NDArray,
        running_var: NDArray,
    ) -> NDArray:
        return _layers.batch_norm(
            x,
            gamma if self._scale else nd.ones_like(gamma),
            beta,
            running_mean,
            running_var,
            axis=self._axis,
            momentum=self._momentum,
            epsilon=self._epsilon,
            use_batch=autograd.is_training() and not self._use_global_stats,
            activation=self._activation,
        )

    def _settings(self) -> str:
        settings = f"{super()._settings()}, momentum={self._momentum}"
        return settings if self._activation is None else f"{settings}, {self._activation}"


class LayerNorm(_Norm):
    """Normalises each vector along `axis`, where γ and β lie too. Ba et al. (2016).

    `scale` and `center` say whether γ and β are learned.
    """

    def hybrid_forward(self, F: Any, x: NDArray, gamma: NDArray, beta: NDArray) -> NDArray:
        return nd.LayerNorm(x, gamma, beta, self._axis, self._epsilon)


class InstanceNorm(_Norm):
    """Normalises each channel of each example. Ulyanov et al. (2016). γ is fixed by default."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        starts = beta_initializer, gamma_initializer
        super().__init__(axis, epsilon, center, scale, *starts, in_channels, **block)

    def hybrid_forward(self, F: Any, x: NDArray, gamma: NDArray, beta: NDArray) -> NDArray:
        if self._axis == 1:
            return nd.InstanceNorm(x, gamma, beta, self._epsilon)
        y = nd.InstanceNorm(x.swapaxes(1, self._axis), gamma, beta, self._epsilon)
        return y.swapaxes(1, self._axis)


class GroupNorm(_Norm):
    """Normalises each group of an example's channels. Wu and He (2018).

    As in MXNet 1.9, γ and β have one entry for each group.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        **block: Any,
    ) -> None:
        starts, groups = (beta_initializer, gamma_initializer), whole("num_groups", num_groups, 1)
        super().__init__(1, epsilon, center, scale, *starts, groups, **block)

    def hybrid_forward(self, F: Any, x: NDArray, gamma: NDArray, beta: NDArray) -> NDArray:
        if x.ndim < 2 or x.shape[1] % len(gamma):
            raise ValueError(
                f"expected channels on axis 1 that split into {len(gamma)} groups, got {x.shape}"
            )
        groups = x.reshape(0, -4, len(gamma), -1, -2)
        return nd.InstanceNorm(groups, gamma, beta, self._epsilon).reshape(0, -3, -2)

    def _settings(self) -> str:
        return f"num_groups={self._channels}, eps={self._epsilon}"
