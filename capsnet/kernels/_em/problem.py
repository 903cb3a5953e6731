"""The checked arguments of `em_routing`, as every body takes them."""

import math
from typing import NamedTuple

from capsnet._devices import Array

TINY = 1e-9  # added to a parent's mass, and to its activation inside a logarithm


class Window(NamedTuple):
    """The part of the children's grid that a parent sees, in (rows, columns)."""

    size: tuple[int, int]
    strides: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)

    def positions(self, grid: tuple[int, ...]) -> tuple[int, int]:
        """The parents' grid, given the children's."""
        rows, columns = (
            (side + 2 * pad - size) // stride + 1
            for side, size, stride, pad in zip(grid, *self, strict=True)
        )
        return rows, columns


class Problem(NamedTuple):
    poses: Array  # (B, H, W, T, n * n)
    activations: Array  # (B, H, W, T)
    weight: Array  # (kh, kw, T, J, n, n), or (1, 1, T, J, n, n) for the whole window
    beta_a: Array  # (J,)
    beta_u: Array  # (J,)
    window: Window
    coordinates: bool
    sharpness: tuple[float, ...]  # λ of each iteration
    cost_scale: float
    variance_floor: float
    temperature: float

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.poses, self.activations, self.weight, self.beta_a, self.beta_u

    @property
    def side(self) -> int:
        """n, the side of a pose matrix."""
        return self.weight.shape[-1]

    @property
    def parents_shape(self) -> tuple[int, ...]:
        """(B, H', W', J)."""
        B, *grid, _ = self.activations.shape
        return B, *self.window.positions(tuple(grid)), self.weight.shape[3]

    @property
    def pairs_shape(self) -> tuple[int, ...]:
        """(B, H', W', K, J), where K counts a window's children by row, column and type."""
        *positions, J = self.parents_shape
        return *positions, math.prod(self.window.size) * self.weight.shape[2], J

    @property
    def cost_per_mass(self) -> float:
        """The factor on a parent's cost, which makes up for how many children it can expect."""
        parents, children = self.parents_shape[1:], self.activations.shape[1:]
        return self.cost_scale * math.prod(parents) / math.prod(children)
