"""The layers that have Gaussian weights."""

import math
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from capsnet import gluon, init, nd
from capsnet.bayes._gaussian import Gaussian, Value, moments_of
from capsnet.bayes._layers import flatten
from capsnet.bayes._modes import deliver, mode
from capsnet.bayes._priors import PriorName, ScaleName, check_prior
from capsnet.bayes._weights import StartingLogStd, StoredPrior, Weights
from capsnet.gluon._parameter import Init
from capsnet.gluon.nn._options import check_images, pair, whole
from capsnet.kernels._conv import WEIGHT_ORDER
from capsnet.nd import NDArray, _layers
from capsnet.nd._array import Shape

_ACTIVATIONS = "An activation is a layer of its own, such as bayes.ReLU()."


class WeightOptions(TypedDict, total=False):
    """The keywords that `Dense` and `Conv2D` both take."""

    use_bias: bool
    prior: PriorName
    prior_variance: ScaleName | float
    initial_variance: float
    weight_initializer: Init
    bias_initializer: Init
    prefix: str | None
    params: gluon.ParameterDict | None


class Linear(gluon.Block):
    """What `Dense` and `Conv2D` share: the weights, their prior, and the choice of mode."""

    def __init__(
        self,
        shape: tuple[int, ...],
        order: Sequence[int] | None,
        *,
        use_bias: bool = True,
        prior: PriorName = "empirical",
        prior_variance: ScaleName | float = "wider_he",
        initial_variance: float = 1e-5,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        **block: Any,
    ) -> None:
        if "activation" in block:
            raise TypeError(f"there is no option activation. {_ACTIVATIONS}")
        super().__init__(**block)
        check_prior(prior, prior_variance)
        if not 0 < initial_variance < math.inf:
            raise ValueError(f"initial_variance must be positive, got {initial_variance}")
        self._prior, self._prior_variance = prior, prior_variance
        self._initial_variance = initial_variance
        he = init.Xavier("gaussian", "in", magnitude=2)
        weight = self._make("weight", shape, weight_initializer or he, order)
        self.weight_mean, self.weight_log_std, self.weight_prior = weight.parameters
        self._tensors = [weight]
        if use_bias:
            # The bias waits for the weight, whose fan-in sets its first variance.
            size = shape[0] if shape[1] else 0
            bias = self._make("bias", (size,), bias_initializer, None)
            self.bias_mean, self.bias_log_std, self.bias_prior = bias.parameters
            self._tensors.append(bias)

    def _make(
        self, name: str, shape: tuple[int, ...], initializer: Init, order: Sequence[int] | None
    ) -> Weights:
        alike = {"shape": shape, "order": order, "allow_deferred_init": True}
        mean = self.params.get(f"{name}_mean", init=initializer, **alike)
        weight = self.params.get("weight_mean")
        start = StartingLogStd(self._initial_variance, weight)
        log_std = self.params.get(f"{name}_log_std", init=start, wd_mult=0.0, **alike)
        full_name = f"{self.params.prefix}{name}_prior"
        stored: Any = self.params._find(full_name) or StoredPrior(full_name, mean)
        self.params.update({full_name: stored})
        prior, variance = self._prior, self._prior_variance
        return Weights(mean, log_std, stored, weight=weight, prior=prior, prior_variance=variance)

    def _settle(self, inputs: int) -> None:
        """Complete the shapes, which draws the values that waited for them."""
        outputs, _, *kernel = self.weight_mean.shape
        for tensor, shape in zip(
            self._tensors, [(outputs, inputs, *kernel), outputs], strict=False
        ):
            tensor.mean.shape = tensor.log_std.shape = shape

    def _apply(self, mean: NDArray, cov: NDArray | None) -> Value:
        if self.weight_log_std._deferred is not None:
            self._settle(mean.shape[1])
        if mode.name == "mean":
            return self._plain(mean, *[tensor.mean.data() for tensor in self._tensors])
        weights = [each for tensor in self._tensors for each in tensor.moments()]
        return deliver(Gaussian(*self._moments(mean, cov, *weights)))

    def _plain(self, x: NDArray, weight: NDArray, bias: NDArray | None = None) -> NDArray:
        raise NotImplementedError

    def _moments(self, mean: NDArray, cov: NDArray | None, *weights: NDArray) -> Sequence[NDArray]:
        """`weights` are the weight's mean and variance, and then the bias's if there is one."""
        raise NotImplementedError


class Dense(Linear):
    """x Wᵀ + b with independent Gaussian weights: `(B, ...)` → a Gaussian `(B, units)`.

    The mean and covariance are exact. `full` keeps the covariance between the outputs, which is 0
    when the input is an array. The other options are those of `Conv2D` too:

    `prior` is "empirical" (Gaussian, with a variance fitted to each tensor), "gaussian" or
    "laplace". `prior_variance` is its variance, or the fit's preferred one: a number, or a name.
    The means start by `weight_initializer`, by default with He's variance of 2 / fan-in, and by
    `bias_initializer`. The variances start at `initial_variance` times He's.
    """

    def __init__(
        self, units: int, full: bool = False, *, in_units: int = 0, **options: Unpack[WeightOptions]
    ) -> None:
        if not isinstance(full, bool):
            raise TypeError(f"full must be True or False, got {full!r}. {_ACTIVATIONS}")
        shape = whole("units", units, 1), whole("in_units", in_units, 0)
        super().__init__(shape, None, **options)
        self._full = full

    def forward(self, x: Value) -> Any:
        mean, cov = moments_of(x)
        return self._apply(mean, cov) if mean.ndim == 2 else self._apply(*moments_of(flatten(x)))

    def _plain(self, x: NDArray, weight: NDArray, bias: NDArray | None = None) -> NDArray:
        return _layers.dense(x, weight, bias, True)

    def _moments(self, mean: NDArray, cov: NDArray | None, *weights: NDArray) -> Sequence[NDArray]:
        return nd.linear_moments(mean, cov, *weights, full=self._full and mode.name == "moments")

    def _settings(self) -> str:
        units, inputs = self.weight_mean.shape
        kind = "full" if self._full else "diagonal"
        return f"{inputs or None} -> {units}, {kind}, {self._prior} prior"


class Conv2D(Linear):
    """A convolution with independent Gaussian weights: `(B, C, H, W)` → a diagonal Gaussian.

    Each output's mean and variance are exact for independent input pixels. But all positions share
    one draw of the weights, so their outputs are correlated, and that is dropped: by the diagonal
    moments, and by sampling too. The other options are those of `Dense`.
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Shape,
        strides: Shape = 1,
        padding: Shape = 0,
        *,
        in_channels: int = 0,
        **options: Unpack[WeightOptions],
    ) -> None:
        sizes = whole("channels", channels, 1), whole("in_channels", in_channels, 0)
        super().__init__((*sizes, *pair("kernel_size", kernel_size, 1)), WEIGHT_ORDER, **options)
        self._geometry = {
            "strides": pair("strides", strides, 1),
            "padding": pair("padding", padding, 0),
        }

    def forward(self, x: Value) -> Any:
        mean, var = moments_of(x)
        check_images(mean)
        return self._apply(mean, var)

    def _plain(self, x: NDArray, weight: NDArray, bias: NDArray | None = None) -> NDArray:
        return _layers.convolution(x, weight, bias, **self._geometry)

    def _moments(self, mean: NDArray, cov: NDArray | None, *weights: NDArray) -> Sequence[NDArray]:
        weight_mean, weight_var, *bias = weights
        bias_mean, bias_var = bias or (None, None)
        # The ReLU keeps a fast convolution's rounding from leaving a variance below 0.
        options = {**self._geometry, "relu": True}
        squares = mean.square() if cov is None else mean.square() + cov
        var = _layers.convolution(squares, weight_var, bias_var, **options)
        if cov is not None:
            var = var + _layers.convolution(cov, weight_mean.square(), None, **options)
        return self._plain(mean, weight_mean, bias_mean), var

    def _settings(self) -> str:
        channels, _, *kernel = self.weight_mean.shape
        geometry = ", ".join(f"{name}={value}" for name, value in self._geometry.items())
        return f"{channels}, kernel_size={tuple(kernel)}, {geometry}, {self._prior} prior"
