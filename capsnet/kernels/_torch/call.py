"""A kernel's call on tensors, and the rules for its gradient that eager and compiled code share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from torch import Tensor

from capsnet.kernels._kernel import Kernel, Pullback
from capsnet.kernels._torch.arrays import arrays_beside, as_arrays, as_tensors


@dataclass(frozen=True)
class Call:
    """A kernel with its options. Takes a tensor or None for each array, and gives tuples."""

    kernel: Kernel[...]
    options: dict[str, Any]
    constant: tuple[int, ...]  # which results carry no gradient

    def results(self, *tensors: Any) -> tuple[Tensor, ...]:
        with arrays_beside(tensors[0]) as xp:
            return as_tensors(self.kernel(*as_arrays(xp, tensors), **self.options))

    def vjp(self, *tensors: Any) -> tuple[tuple[Tensor, ...], Pullback]:
        first = tensors[0].detach()
        with arrays_beside(first) as xp:
            result, array_pullback = self.kernel.vjp(*as_arrays(xp, tensors), **self.options)
            results = as_tensors(result)

        def pullback(*gradients: Any, needs: Sequence[bool] | None = None) -> tuple[Any, ...]:
            with arrays_beside(first) as xp:
                return as_tensors(array_pullback(*as_arrays(xp, gradients), needs=needs))

        return results, pullback


def mark_constant(ctx: Any, results: Sequence[Tensor], constant: tuple[int, ...]) -> None:
    ctx.mark_non_differentiable(*(each for n, each in enumerate(results) if n in constant))


def refuse_second_derivative(name: str, *_: object) -> NoReturn:
    raise NotImplementedError(
        f"{name} has no second derivative. Detach its gradients before you differentiate them, "
        "or write this layer in torch's own operations."
    )
