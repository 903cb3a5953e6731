"""How a family describes its work, and what it is to be compared with.

A family is a package here. Its `rows` module has `ROWS`, and each of `with_capsnet`, `with_torch`
and `with_jax` has a function for each work, from its sizes and options to a `Job`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

Choices = Mapping[str, tuple[str, ...]]
"""The values of each option. The search starts from the first ones, and the reference uses them."""

EAGER, COMPILED, JAX = TUNED = "PyTorch eager", "PyTorch compiled", "JAX"
INSTALLED = "PyTorch as installed"
"""Eager and in its fastest form, but with the default allocator."""
MXNET = "MXNet"
"""It needs an old NumPy, and so runs in the Python that the variable MXNET_PYTHON names."""
CAPSNET = "capsnet"
"""Ourselves, on other work."""

# Relative L2 errors against float64. A unit at a ReLU's kink may fall on either side of it.
TOLERANCE = 2e-3


@dataclass(frozen=True)
class Work:
    """`tools.bench.<family>.with_<framework>.<function>(*sizes, **options)`."""

    family: str
    function: str
    sizes: tuple[int, ...]
    choices: Mapping[str, Choices] = field(default_factory=dict, compare=False)  # by framework
    tolerances: Mapping[str, float] = field(default_factory=dict, compare=False)  # likewise

    @property
    def key(self) -> str:
        return f"{self.function}{self.sizes}"

    def tolerance(self, framework: str) -> float:
        return self.tolerances.get(framework, TOLERANCE)


@dataclass(frozen=True)
class Against:
    """A comparison with the fastest of some peers, and its targets, if it has any."""

    peers: tuple[str, ...] = TUNED
    ratio: float | None = None  # their time over ours, at least
    memory_share: float | None = None  # our peak over theirs, at most
    work: Work | None = None  # what they run, if not the row's own work
    note: str = ""

    @property
    def title(self) -> str:
        who = "fastest tuned peer" if self.peers == TUNED else " or ".join(self.peers)
        return f"{who}, {self.note}" if self.note else who


@dataclass(frozen=True)
class Row:
    """Our side of some comparisons. Rows with the same work share their races."""

    title: str
    work: Work
    comparisons: tuple[Against, ...]
    megabytes: int | None = None  # the target for our process's peak
    environment: Mapping[str, str] = field(default_factory=dict)  # ours only
