"""The layers that route capsules. A capsule's length, below 1, says how likely its entity is."""

import math
from typing import Any

from capsnet import gluon, init, nd
from capsnet.capsules._attention import attention_routing
from capsnet.capsules._em import EMRouting, MatrixCapsules, as_vectors
from capsnet.capsules._grids import listed, windows
from capsnet.capsules._weights import AttentionVotes, DynamicVotes
from capsnet.gluon.nn._options import pair, whole
from capsnet.nd import NDArray

Capsules = NDArray | MatrixCapsules
"""Vectors, or for EM routing also the pair of poses and activations."""

_OWN_OPTIONS = {
    "dynamic": ("use_bias", "leaky", "detach"),
    "attention": (),
    "em": ("coordinates", "published"),
}


class _RoutedCaps(gluon.Block):
    """What the dense and the convolutional layer share. They differ in who votes for whom."""

    def __init__(
        self,
        capsules: int,
        dim: int,
        iterations: int,
        routing: str,
        *,
        flags: dict[str, bool],
        window: dict[str, Any],
        weight_initializer: init.Initializer | str | None,
        in_capsules: int,
        in_dim: int,
        **block: Any,
    ) -> None:
        """`window` is empty, or has a convolution's `kernel_size`, `strides` and `padding`."""
        super().__init__(**block)
        self._outputs = whole("capsules", capsules, 1), whole("dim", dim, 1)
        whole("iterations", iterations, 1)
        _check_routing(routing, flags)
        self._routing = routing
        self._dynamic = {"iterations": iterations} | {k: flags[k] for k in ("leaky", "detach")}
        if routing == "em":
            self._check_fits_a_pose(in_dim)
            with self.name_scope():
                self.em = EMRouting(
                    capsules,
                    dim,
                    iterations,
                    coordinates=flags.get("coordinates", False),
                    published=flags["published"],
                    weight_initializer=weight_initializer,
                    in_capsules=in_capsules,
                    **window,
                )
            return
        start = DynamicVotes(iterations) if routing == "dynamic" else AttentionVotes()
        shape = (math.prod(window.get("kernel_size", ())) * in_capsules, capsules, dim, in_dim)
        self.weight = self._parameter("weight", shape, weight_initializer or start)
        self.bias = self._parameter("bias", (capsules, dim)) if flags["use_bias"] else None
        self.prior = self._parameter("prior", shape[:2]) if routing == "attention" else None

    def forward(self, u: Capsules) -> Any:
        if self._routing != "em":
            return self._route(u, couplings=False)
        routed = self.em(*self._as_pair(u))
        return as_vectors(*routed) if isinstance(u, NDArray) else routed

    def couplings(self, u: Capsules) -> NDArray:
        """How routing's last round shares out each input among the outputs. Has no gradient.

        `(B, I, capsules)`, or from a `ConvCaps` `(B, H', W', I, capsules)` with I in each window.
        """
        if self._routing != "em":
            return nd.stop_gradient(self._route(u, couplings=True))
        return self.em.couplings(*self._as_pair(u))

    def _voters(self, u: NDArray) -> NDArray:
        """`(..., I, K)`: the inputs of each routing."""
        raise NotImplementedError

    def _route(self, u: Capsules, *, couplings: bool) -> NDArray:
        if not isinstance(u, NDArray):
            raise TypeError(
                f"{self._routing} routing takes one NDArray of capsules, got {type(u).__name__}. "
                "Only routing='em' takes poses and activations."
            )
        voters = self._voters(u)
        *places, I, K = voters.shape
        if voters.ndim > 3:
            voters = voters.reshape((math.prod(places), I, K))
        if self.weight._deferred is not None:
            self.weight.shape = (I, *self._outputs, K)
        if self.prior is not None:
            self.prior.shape = self.weight.shape[:2]
            routed = attention_routing(voters, self.weight.data(), self.prior.data())[couplings]
        else:
            bias = None if self.bias is None else self.bias.data()
            options: dict[str, Any] = self._dynamic | {"return_couplings": couplings}
            routed = nd.dynamic_routing(voters, self.weight.data(), bias, **options)
            routed = routed[1] if couplings else routed
        return routed.reshape((*places, *routed.shape[1:])) if len(places) > 1 else routed

    def _as_pair(self, u: Capsules) -> MatrixCapsules:
        """Poses and activations. Vectors shorter than a pose are repeated to fill it."""
        if isinstance(u, tuple | list) and len(u) == 2:
            return u
        if not isinstance(u, NDArray):
            raise TypeError(
                "em routing takes one NDArray of capsules, or a pair of poses and activations, "
                f"got {type(u).__name__}"
            )
        dim, given = self._outputs[1], u.shape[-1]
        self._check_fits_a_pose(given)
        poses = u if given == dim else nd.concat(*[u] * -(-dim // given), dim=-1)[..., :dim]
        return poses, nd.norm(u, axis=-1)

    def _check_fits_a_pose(self, in_dim: int) -> None:
        if in_dim > (dim := self._outputs[1]):
            raise ValueError(
                f"EM routing keeps a pose's size, so dim must be at least the input's {in_dim}, "
                f"got {dim}"
            )

    def _settings(self) -> str:
        return "{}, {}, {}".format(*self._outputs, self._routing)

    def _parameter(
        self, name: str, shape: tuple[int, ...], start: Any = "zeros"
    ) -> gluon.Parameter:
        return self.params.get(name, shape=shape, init=start, allow_deferred_init=True)


class DenseCaps(_RoutedCaps):
    """Every input capsule votes for every output capsule, and routing weighs the votes.

    `(B, I, K)` or a grid `(B, H, W, types, K)` → `(B, capsules, dim)`. `routing` is one of:

    - "dynamic": `nd.dynamic_routing` (Sabour et al., 2017), whose options `iterations`, `leaky`
      and `detach` are. `use_bias` adds a learned vector, at first 0, before each squash.
    - "attention": one pass of self-attention (Mazzia et al., 2021), whatever `iterations` is. A
      learned `prior`, `(I, capsules)` and at first 0, is added to the couplings.
    - "em": EM routing of square pose matrices (Hinton et al., 2018). The pair of poses and
      activations gives such a pair; vectors give vectors as long as their activations. On a grid,
      all positions share their matrices, and `coordinates` adds each one's place to its votes.
      `published` takes the paper's constants, which learn slowly with three iterations.

    In the first two, `weight` is `(I, capsules, dim, K)`. It starts Gaussian with a deviation of
    the order of `capsules` / √(I · `dim`), which keeps stacked layers' lengths away from 0 and 1.
    """

    def __init__(
        self,
        capsules: int,
        dim: int,
        iterations: int = 3,
        routing: str = "dynamic",
        *,
        use_bias: bool = False,
        leaky: bool = False,
        detach: bool = False,
        coordinates: bool = False,
        published: bool = False,
        weight_initializer: init.Initializer | str | None = None,
        in_capsules: int = 0,
        in_dim: int = 0,
        **block: Any,
    ) -> None:
        flags = {"use_bias": use_bias, "leaky": leaky, "detach": detach, "published": published}
        super().__init__(
            capsules,
            dim,
            iterations,
            routing,
            flags=flags | {"coordinates": coordinates},
            window={},
            weight_initializer=weight_initializer,
            in_capsules=in_capsules,
            in_dim=in_dim,
            **block,
        )

    def _voters(self, u: NDArray) -> NDArray:
        if u.ndim not in (3, 5):
            raise ValueError(f"expected a grid or capsules of shape (B, I, K), got {u.shape}")
        return u if u.ndim == 3 else listed(u)


class ConvCaps(_RoutedCaps):
    """A `DenseCaps` that slides over a grid, with the same weights at each position.

    `(B, H, W, in_types, K)` → `(B, H', W', types, dim)`, with H' and W' as in a convolution.
    Dynamic and attention routing treat each window on its own. In EM routing, the outputs at all
    positions that see an input compete for it.
    """

    def __init__(
        self,
        types: int,
        dim: int,
        kernel_size: int | tuple[int, int],
        strides: int | tuple[int, int] = 1,
        *,
        padding: int | tuple[int, int] = 0,
        iterations: int = 3,
        routing: str = "dynamic",
        use_bias: bool = False,
        leaky: bool = False,
        detach: bool = False,
        published: bool = False,
        weight_initializer: init.Initializer | str | None = None,
        in_types: int = 0,
        in_dim: int = 0,
        **block: Any,
    ) -> None:
        window = {
            "kernel_size": pair("kernel_size", kernel_size, 1),
            "strides": pair("strides", strides, 1),
            "padding": pair("padding", padding, 0),
        }
        super().__init__(
            whole("types", types, 1),
            dim,
            iterations,
            routing,
            flags={"use_bias": use_bias, "leaky": leaky, "detach": detach, "published": published},
            window=window,
            weight_initializer=weight_initializer,
            in_capsules=in_types,
            in_dim=in_dim,
            **block,
        )
        self._window = tuple(window.values())

    def _voters(self, u: NDArray) -> NDArray:
        if u.ndim != 5:
            raise ValueError(
                f"expected a grid of shape (B, H, W, types, K), got {u.shape}. "
                "PrimaryCaps(..., flatten=False) gives one."
            )
        return windows(u, *self._window)


def _check_routing(routing: str, flags: dict[str, bool]) -> None:
    if routing not in _OWN_OPTIONS:
        raise ValueError(f"routing must be 'dynamic', 'attention' or 'em', got {routing!r}")
    for name, given in flags.items():
        if given and name not in _OWN_OPTIONS[routing]:
            raise ValueError(f"{routing} routing has no option {name}. Leave it out.")
