"""The work that is timed on a GPU, and the ways to write it in PyTorch."""

from dataclasses import dataclass
from itertools import product

from tools.bench.formulas import ROUTINGS

Form = dict[str, str]


@dataclass(frozen=True)
class Row:
    work: str  # the function in tools.bench.with_capsnet and with_torch
    sizes: tuple[int, ...]
    tiny_sizes: tuple[int, ...]  # for the stand-in
    choices: dict[str, tuple[str, ...]]
    target: float = 3  # against the fastest form in PyTorch
    tf32: bool = False
    repeats: bool = True  # whether every call gives the same results

    def forms(self) -> list[Form]:
        """Every combination of the choices."""
        combinations = product(*self.choices.values())
        return [dict(zip(self.choices, picks, strict=True)) for picks in combinations]


def _step(*, tf32: bool) -> Row:
    choices = {"routing": (*ROUTINGS,), "conv": ("channels_last", "channels_first", "patches")}
    return Row("capsnet_step", (100,), (2, 8), choices, 1.5, tf32, repeats=False)


# A kernel's row has its name, and its shapes in CapsNet.
ROWS = {
    "squash": Row("squash", (100, 1152, 8), (3, 5, 8), {"length": ("sum", "norm")}),
    "dynamic_routing": Row(
        "dynamic_routing", (100, 1152, 10, 16, 8), (3, 5, 10, 16, 8), {"routing": (*ROUTINGS,)}
    ),
    "route_votes": Row(
        "route_votes",
        (100, 1152, 10, 16),
        (3, 5, 10, 16),
        {"routing": ("matvec", "batch_first", "batch_last")},
    ),
    "CapsNet step": _step(tf32=False),
    "CapsNet step, TF32": _step(tf32=True),
}

OURS, EAGER, COMPILED, GRAPHS = "capsnet", "eager", "compiled", "CUDA graphs"
PEERS = (EAGER, COMPILED, GRAPHS)
