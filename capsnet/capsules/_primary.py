"""The layers that turn feature maps into capsules."""

import math
from typing import Any, Literal

from capsnet import gluon, init, nd
from capsnet.capsules._attention import exponential_squash
from capsnet.capsules._em import MatrixCapsules, pose_side
from capsnet.capsules._grids import listed, side_by_side
from capsnet.capsules._weights import by_fan_in
from capsnet.gluon import nn
from capsnet.gluon.nn._options import whole
from capsnet.nd import NDArray

_SQUASHES = {"quadratic": nd.squash, "exponential": exponential_squash}


class PrimaryCaps(gluon.HybridBlock):
    """A convolution whose channels are cut into `types` capsules of `dim` values, and squashed.

    `(B, C, H, W)` → `(B, H' * W' * types, dim)`, ordered by row, then column, then type. Without
    `flatten` it gives the grid `(B, H', W', types, dim)`, which `ConvCaps` takes. The "quadratic"
    `squash` is `nd.squash`; the "exponential" one gives the length 1 - exp(-|s|).

    The weights start Gaussian with variance 128 / (`dim` · fan-in): whatever the layer's sizes,
    inputs of about 0.1 then give lengths of about 0.5.
    """

    def __init__(
        self,
        types: int,
        dim: int,
        kernel_size: int | tuple[int, int],
        strides: int | tuple[int, int] = 1,
        *,
        padding: int | tuple[int, int] = 0,
        groups: int = 1,
        flatten: bool = True,
        squash: Literal["quadratic", "exponential"] = "quadratic",
        weight_initializer: init.Initializer | str | None = None,
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        types, dim = whole("types", types, 1), whole("dim", dim, 1)
        if squash not in _SQUASHES:
            raise ValueError(f"squash must be 'quadratic' or 'exponential', got {squash!r}")
        self._capsules, self._flatten, self._squash = (types, dim), flatten, _SQUASHES[squash]
        with self.name_scope():
            self.conv = nn.Conv2D(
                types * dim,
                kernel_size,
                strides,
                padding,
                groups=groups,
                weight_initializer=weight_initializer or by_fan_in(128 / dim),
                in_channels=in_channels,
            )

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        # In the order in which the maps lie in memory, the squash needs no copy.
        stored = self.conv(x).transpose((2, 3, 0, 1)).reshape((0, 0, 0, *self._capsules))
        grid = self._squash(stored).transpose((2, 0, 1, 3, 4))
        return listed(grid) if self._flatten else grid


class MultiScaleCaps(gluon.HybridBlock):
    """The primary capsules of MS-CapsNet (Xiang et al., 2018): the deeper, the more dimensions.

    Three branches see the same 9×9 windows at stride 2. One convolution gives `types` capsules of
    4 dimensions, two give as many of 8, and three as many of 12. Each type has its own feature
    maps, as one group of the branch's convolutions.

    `(B, C, H, W)` → `(B, H' * W' * 3 * types, 12)`, or without `flatten` the grid. Zeros fill the
    narrower capsules, which changes no length and no vote, so one `DenseCaps` routes them all.
    """

    def __init__(
        self, types: int, *, flatten: bool = True, in_channels: int = 0, **block: Any
    ) -> None:
        super().__init__(**block)
        self._types, self._flatten = whole("types", types, 1), flatten
        with self.name_scope():
            self.shallow = PrimaryCaps(types, 4, 9, 2, flatten=False, in_channels=in_channels)
            self.middle = nn.HybridSequential()
            self.middle.add(*self._ending(8, 5, strides=2, in_channels=in_channels))
            self.deep = nn.HybridSequential()
            wide: dict[str, Any] = {"weight_initializer": by_fan_in(), "in_channels": in_channels}
            self.deep.add(nn.Conv2D(32 * types, 3, 2, 1, activation="relu", **wide))
            self.deep.add(*self._ending(12, 3, groups=types, in_channels=32 * types))

    def _ending(self, dim: int, kernel_size: int, **conv: Any) -> list[gluon.Block]:
        types, maps = self._types, 16 * self._types
        # The tanh leaves a mean square of 0.4, so these sums have a length of about 1.
        start = by_fan_in(2.5 / dim)
        return [
            nn.Conv2D(maps, kernel_size, use_bias=False, weight_initializer=by_fan_in(), **conv),
            nn.BatchNorm(activation="tanh", in_channels=maps),
            PrimaryCaps(
                types,
                dim,
                3,
                groups=types,
                flatten=False,
                weight_initializer=start,
                in_channels=maps,
            ),
        ]

    def hybrid_forward(self, F: Any, x: NDArray) -> NDArray:
        grid = side_by_side(self.shallow(x), self.middle(x), self.deep(x))
        return listed(grid) if self._flatten else grid


class PrimaryMatrixCaps(gluon.HybridBlock):
    """A convolution whose channels are cut into `types` poses, and as many activations.

    `(B, C, H, W)` → poses `(B, H', W', types, dim)` and activations `(B, H', W', types)`. The
    poses are linear in the input, and the activations pass through a sigmoid. `dim` is a square.
    """

    def __init__(
        self,
        types: int,
        dim: int = 16,
        kernel_size: int | tuple[int, int] = 1,
        strides: int | tuple[int, int] = 1,
        *,
        padding: int | tuple[int, int] = 0,
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self._poses = whole("types", types, 1), pose_side(dim) ** 2
        with self.name_scope():
            self.conv = nn.Conv2D(
                types * (dim + 1),
                kernel_size,
                strides,
                padding,
                weight_initializer=by_fan_in(),
                in_channels=in_channels,
            )

    def hybrid_forward(self, F: Any, x: NDArray) -> MatrixCapsules:
        maps, count = self.conv(x).transpose((0, 2, 3, 1)), math.prod(self._poses)
        poses = maps[:, :, :, :count].reshape((0, 0, 0, *self._poses))
        return poses, nd.sigmoid(maps[:, :, :, count:])
