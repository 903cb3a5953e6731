"""EM routing of matrix capsules (Hinton, Sabour and Frosst, 2018).

They travel as a pair `(poses, activations)`, with each pose flat along the last axis.
"""

import math
from typing import Any, NamedTuple

from capsnet import gluon, init, nd
from capsnet.capsules._weights import ClippedNormal, VoteMatrices
from capsnet.gluon.nn._options import whole
from capsnet.kernels._em.problem import TINY, Window
from capsnet.nd import NDArray
from capsnet.nd._kernels import em_couplings, em_routing

MatrixCapsules = tuple[NDArray, NDArray]


class Constants(NamedTuple):
    """The numbers in EM routing that are not learned, and where β_a starts."""

    sharpness: float  # λ of iteration t is this times 1 - 0.95^(t + 1)
    cost_scale: float
    variance_floor: float
    temperature: float
    beta_a: tuple[float, float]  # mean and deviation


PUBLISHED = Constants(0.01, 100.0, TINY, temperature=1.0, beta_a=(-1000.0, 500.0))
# The same λ times cost, with β_a in units that an optimiser's steps can move. The temperature
# keeps a third iteration from making routing all-or-nothing, which stalls a stack of layers.
QUICK = Constants(10.0, 0.1, 0.01, temperature=3.0, beta_a=(-1.0, 0.0))


def as_vectors(poses: NDArray, activations: NDArray) -> NDArray:
    """Each pose, scaled to be as long as its activation."""
    lengths = nd.norm(poses, axis=-1, keepdims=True)
    return poses * (activations.expand_dims(-1) / nd.maximum(lengths, 1e-12))


class EMRouting(gluon.HybridBlock):
    """What `DenseCaps` and `ConvCaps` hold for `routing="em"`. `kernels._em.face` has the maths.

    | `kernel_size` | Activations in | Activations out | `weight` |
    |---|---|---|---|
    | None | `(B, I)` | `(B, J)` | `(I, J, n, n)` |
    | None | `(B, H, W, T)` | `(B, J)` | `(T, J, n, n)`, for all positions |
    | `(kh, kw)` | `(B, H, W, T)` | `(B, H', W', J)` | `(kh, kw, T, J, n, n)` |

    Poses have a further axis of `dim` = n² values. `in_capsules` is I or T. `coordinates` adds a
    child's place in the grid to its votes. `published` picks the published constants, and not
    those that learn quickly.
    """

    def __init__(
        self,
        capsules: int,
        dim: int,
        iterations: int,
        *,
        kernel_size: tuple[int, int] | None = None,
        strides: tuple[int, int] = (1, 1),
        padding: tuple[int, int] = (0, 0),
        coordinates: bool = False,
        published: bool = False,
        weight_initializer: init.Initializer | str | None = None,
        in_capsules: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        n, constants = pose_side(dim), PUBLISHED if published else QUICK
        capsules, iterations = whole("capsules", capsules, 1), whole("iterations", iterations, 1)
        self._dim = dim
        self._window = None if kernel_size is None else Window(kernel_size, strides, padding)
        self._options: dict[str, Any] = {
            "sharpness": [constants.sharpness * (1 - 0.95 ** (t + 1)) for t in range(iterations)],
            "cost_scale": constants.cost_scale,
            "variance_floor": constants.variance_floor,
            "temperature": constants.temperature,
            "coordinates": coordinates,
        }
        self.weight = self.params.get(
            "weight",
            shape=(*(kernel_size or ()), in_capsules, capsules, n, n),
            init=weight_initializer or VoteMatrices(),
            allow_deferred_init=True,
        )
        self.beta_a = self.params.get(
            "beta_a", shape=(capsules,), init=ClippedNormal(*constants.beta_a)
        )
        self.beta_u = self.params.get("beta_u", shape=(capsules,), init="zeros")

    def infer_shape(self, poses: NDArray, activations: NDArray) -> None:
        """The number of input capsules, or of their types, comes from the first batch."""
        self._check(poses, activations)
        shape = self.weight.shape
        self.weight.shape = (*shape[:-4], poses.shape[-2], *shape[-3:])

    def hybrid_forward(
        self,
        F: Any,
        poses: NDArray,
        activations: NDArray,
        weight: NDArray,
        beta_a: NDArray,
        beta_u: NDArray,
    ) -> MatrixCapsules:
        poses, activations, weight, window = self._on_a_grid(poses, activations, weight)
        poses, activations = em_routing(
            poses, activations, weight, beta_a, beta_u, window=window, **self._options
        )
        if self._window is None:
            B, J = len(poses), len(beta_a)
            return poses.reshape((B, J, self._dim)), activations.reshape((B, J))
        return poses, activations

    def couplings(self, poses: NDArray, activations: NDArray) -> NDArray:
        """How the last round shares out each child. Has no gradient.

        `(B, I, J)`, or with a kernel `(B, H', W', kh * kw * T, J)`; children go by row, column
        and type. A child's shares sum to 1 over all the parents that see it.
        """
        if self.weight._deferred is not None:
            self.infer_shape(poses, activations)
        *grid, window = self._on_a_grid(poses, activations, self.weight.data())
        betas = self.beta_a.data(), self.beta_u.data()
        shares = em_couplings(*grid, *betas, window=window, **self._options)
        return shares if self._window else shares[:, 0, 0]

    def _on_a_grid(
        self, poses: NDArray, activations: NDArray, weight: NDArray
    ) -> tuple[NDArray, NDArray, NDArray, Window]:
        """A dense layer is a convolution with one window, and a list a grid with one position."""
        self._check(poses, activations)
        if poses.shape[-2] != weight.shape[-4]:
            raise ValueError(
                f"this layer has matrices for {weight.shape[-4]} input capsules or types, "
                f"got poses of shape {poses.shape}"
            )
        if self._window:
            return poses, activations, weight, self._window
        if poses.ndim == 3:
            poses, activations = poses[:, None, None], activations[:, None, None]
        return poses, activations, weight[None, None], Window((poses.shape[1], poses.shape[2]))

    def _check(self, poses: NDArray, activations: NDArray) -> None:
        takes_list = not (self._window or self._options["coordinates"])
        if not (poses.ndim == 5 or (poses.ndim == 3 and takes_list)):
            shapes = "(B, I, dim) or " * takes_list + "(B, H, W, types, dim)"
            raise ValueError(f"expected poses of shape {shapes}, got {poses.shape}")
        if activations.shape != poses.shape[:-1]:
            raise ValueError(
                f"expected an activation for each pose, {poses.shape[:-1]}, got {activations.shape}"
            )
        if (in_dim := poses.shape[-1]) != self._dim:
            raise ValueError(
                f"EM routing keeps the size of a pose, but dim is {self._dim} and the input's "
                f"poses have {in_dim} values. Give both layers the same dim."
            )


def pose_side(dim: int) -> int:
    """The side of a pose that has `dim` values."""
    side = math.isqrt(max(dim, 0))
    if dim < 1 or side * side != dim:
        raise ValueError(
            f"a pose is a square matrix, so dim must be a square such as 4, 9 or 16, got {dim}"
        )
    return side
