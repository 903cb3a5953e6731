"""What the routing face hands to a body, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from capsnet._devices import Array

# The tuned bodies' range. Batch size, input count and iteration count are free.
MAX_CAPSULES = 256
MAX_DIM = 32


class Needs(NamedTuple):
    """Which gradients are wanted."""

    inputs: bool
    weight: bool
    bias: bool


Gradients = tuple[Array | None, Array | None, Array | None]
"""For `inputs`, `weight` and `bias`, with None for each that is not needed."""


@dataclass(frozen=True)
class Problem:
    """Checked arguments: one device, one float dtype, no empty axis, any strides."""

    inputs: Array  # capsules (B, I, K); or, when `weight` is None, the votes (B, I, J, D)
    weight: Array | None  # (I, J, D, K)
    bias: Array | None  # (J, D)
    iterations: int
    leaky: bool
    detach: bool
    return_couplings: bool
    differentiable: bool  # False promises that the pullback is never called

    @property
    def sizes(self) -> tuple[int, int, int, int, int]:
        """B, I, J, D and K, which is 0 for given votes."""
        if self.weight is None:
            B, I, J, D = self.inputs.shape
            return B, I, J, D, 0
        I, J, D, K = self.weight.shape
        return len(self.inputs), I, J, D, K

    @property
    def in_tuned_range(self) -> bool:
        _, _, J, D, K = self.sizes
        return J <= MAX_CAPSULES and max(D, K) <= MAX_DIM

    @property
    def first_coupling(self) -> float:
        """The softmax of all-zero logits. A leak is one more output, whose logit stays 0."""
        return 1 / (self.sizes[2] + self.leaky)


class Routed(NamedTuple):
    """A body's answer. No array in it shares memory with an input or with the pullback's state."""

    capsules: Array  # (B, J, D)
    couplings: Array | None  # (B, I, J), those of the last iteration, if asked for
    pullback: Callable[[Array, Needs], Gradients]  # from a gradient (B, J, D); may be called twice
