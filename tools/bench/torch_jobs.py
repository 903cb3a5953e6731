"""The usual kinds of job in PyTorch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tools.bench.jobs import Arrays, Job

Layer = Callable[..., Any]


@dataclass(frozen=True)
class Setup:
    """The options that every workload takes."""

    compiled: bool | dict[str, Any] = False  # or the keywords for `torch.compile`
    exact: bool = False  # in float64: the reference for everybody's results
    device: str = "cpu"
    threads: str = "all threads"  # or "one thread", which may suit tiny work

    def __post_init__(self) -> None:
        if self.threads == "one thread":
            torch.set_num_threads(1)

    def tensor(self, array: Any) -> torch.Tensor:
        dtype = torch.float64 if self.exact else torch.float32
        return torch.tensor(array, dtype=dtype, device=self.device)

    def tensors(self, arrays: Arrays) -> dict[str, torch.Tensor]:
        return {name: self.tensor(array) for name, array in arrays.items()}

    def there_and_back(
        self, layer: Layer, tensors: Sequence[Any], names: Sequence[str], outputs: int = 1
    ) -> Job:
        """The tensors end with an upstream gradient for each output."""
        leaves, upstream = [t.requires_grad_() for t in tensors[:-outputs]], tensors[-outputs:]
        forward = self._compile(layer, leaves)

        def step() -> tuple[torch.Tensor, ...]:
            made = forward(*leaves) if outputs > 1 else [forward(*leaves)]
            return *(t.detach() for t in made), *torch.autograd.grad(made, leaves, upstream)

        return Job(step, lambda: dict(zip(names, (t.cpu().numpy() for t in step()), strict=True)))

    def training(
        self,
        mean_loss: Layer,
        parameters: dict[str, torch.Tensor],
        data: Sequence[torch.Tensor],
        noise: Sequence[torch.Tensor] = (),
    ) -> Job:
        """Fused Adam steps on `mean_loss(*noise)`. The timed steps draw normal noise anew."""
        leaves = [tensor.requires_grad_() for tensor in parameters.values()]
        optimizer = torch.optim.Adam(leaves, 1e-3, fused=True)
        forward = self._compile(mean_loss, [*leaves, *data])

        def update(*draws: torch.Tensor) -> torch.Tensor:
            optimizer.zero_grad()
            loss = forward(*draws)
            loss.backward()
            optimizer.step()
            return loss

        def results() -> Arrays:
            loss = update(*noise).item()
            gradients = {name: t.grad.cpu().numpy().copy() for name, t in parameters.items()}
            return {"loss": loss, **gradients, "next_loss": update(*noise).item()}

        def step() -> object:
            loss = update(*map(torch.randn_like, noise))
            return loss.item() if self.device == "cpu" else loss

        return Job(step, results)

    def _compile(self, function: Layer, inputs: Iterable[torch.Tensor]) -> Layer:
        if isinstance(self.compiled, bool):
            return torch.compile(function) if self.compiled else function
        for tensor in inputs:  # a CUDA graph would otherwise copy it at each call
            torch._dynamo.mark_static_address(tensor)
        return torch.compile(function, **self.compiled)


def in_layout(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    """Images and filters as "channels_first", or else with their channels last."""
    if tensor.ndim != 4 or layout == "channels_first":
        return tensor
    return tensor.to(memory_format=torch.channels_last)
