"""Capsule layers. A capsule is a vector whose length, below 1, says how likely its entity is."""

import math
from typing import Any

from capsnet import gluon, init, nd
from capsnet.gluon import nn
from capsnet.nd import NDArray


class PrimaryCaps(gluon.HybridBlock):
    """A convolution whose channels are cut into `types` capsules of `dim` values, and squashed.

    `(B, C, H, W)` → `(B, H' * W' * types, dim)`, ordered by row, then column, then type. The
    weights start Gaussian with variance 8 / (`dim` · fan-in), so that the lengths do not depend
    on the layer's sizes.
    """

    def __init__(
        self,
        types: int,
        dim: int,
        kernel_size: int | tuple[int, int],
        strides: int | tuple[int, int] = 1,
        *,
        padding: int | tuple[int, int] = 0,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        _check_sizes(types=types, dim=dim)
        self._dim = dim
        with self.name_scope():
            self.conv = nn.Conv2D(
                types * dim,
                kernel_size,
                strides,
                padding,
                weight_initializer=init.Xavier("gaussian", "in", magnitude=8 / dim),
                in_channels=in_channels,
            )

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        maps = self.conv(x)
        count = math.prod(maps.shape[1:]) // self._dim
        return nd.squash(maps.transpose((0, 2, 3, 1)).reshape((0, count, self._dim)))


class DenseCaps(gluon.HybridBlock):
    """Every input capsule votes for every output capsule, and routing weighs the votes.

    `(B, I, K)` → `(B, capsules, dim)`, by `nd.dynamic_routing` (Sabour et al., 2017), whose
    options `iterations`, `leaky` and `detach` are. `bias` adds a learned vector, at first 0, to
    each output capsule before its squash.

    `weight` is `(I, capsules, dim, K)`. It starts Gaussian with a deviation in proportion to
    `capsules` / √(I · `dim`), which keeps the lengths of stacked layers away from 0 and 1.
    """

    def __init__(
        self,
        capsules: int,
        dim: int,
        iterations: int = 3,
        routing: str = "dynamic",
        *,
        bias: bool = False,
        leaky: bool = False,
        detach: bool = False,
        weight_initializer: init.Initializer | str | None = None,
        in_capsules: int = 0,
        in_dim: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        _check_sizes(capsules=capsules, dim=dim, iterations=iterations)
        if routing != "dynamic":
            raise ValueError(f"routing must be 'dynamic', got {routing!r}")
        self._outputs = (capsules, dim)
        self._routing: dict[str, Any] = {"iterations": iterations, "leaky": leaky, "detach": detach}
        self.weight = self.params.get(
            "weight",
            shape=(in_capsules, capsules, dim, in_dim),
            init=weight_initializer or _VoteWeights(),
            allow_deferred_init=True,
        )
        self.bias = self.params.get("bias", shape=(capsules, dim), init="zeros") if bias else None

    def infer_shape(self, u: NDArray) -> None:
        """The number and size of the input capsules come from the first batch."""
        if u.ndim != 3:
            raise ValueError(f"expected capsules of shape (B, I, K), got {u.shape}")
        self.weight.shape = (u.shape[1], *self._outputs, u.shape[2])

    def hybrid_forward(
        self, F: Any, u: NDArray, weight: NDArray, bias: NDArray | None = None
    ) -> NDArray:
        return nd.dynamic_routing(u, weight, bias, **self._routing)


class _VoteWeights(init.Initializer):
    """With equal couplings 1/J, a sum of votes is `_GAIN` times as long as a typical input."""

    _GAIN = 2.0

    def _init_weight(self, name: str, arr: NDArray) -> None:
        inputs, outputs, dim, _ = arr.shape
        init.Normal(self._GAIN * outputs / math.sqrt(inputs * dim))(name, arr)


def _check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise ValueError(f"{name} must be at least 1, got {size}")
