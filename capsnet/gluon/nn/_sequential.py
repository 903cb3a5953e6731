"""Blocks that are made of other blocks, or of a function."""

from collections.abc import Callable, Iterator
from typing import Any

from capsnet import nd
from capsnet.gluon._block import Block
from capsnet.gluon._hybrid import HybridBlock


class Sequential(Block):
    """Blocks applied one after another. It can be indexed and sliced like a list."""

    def add(self, *blocks: Block) -> None:
        for block in blocks:
            self.register_child(block)

    def forward(self, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Block]:
        return iter(self._children.values())

    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            return list(self)[key]
        part = type(self)(prefix=self.prefix)
        part.add(*list(self)[key])
        return part


class HybridSequential(Sequential, HybridBlock):
    """`Sequential` as a HybridBlock, so a subclass may override `hybrid_forward`."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return HybridBlock.forward(self, *args, **kwargs)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return Sequential.forward(self, x)


class Lambda(Block):
    """A function of arrays, or the name of one in `nd`, as a block."""

    def __init__(self, function: Callable[..., Any] | str, prefix: str | None = None) -> None:
        super().__init__(prefix)
        if not (callable(function) or hasattr(nd, str(function))):
            raise ValueError(f"expected a function or the name of one in nd, got {function!r}")
        self._function = function

    def forward(self, *args: Any) -> Any:
        function = self._function
        return (getattr(nd, function) if isinstance(function, str) else function)(*args)

    def _settings(self) -> str:
        return getattr(self._function, "__name__", str(self._function))


class HybridLambda(Lambda, HybridBlock):
    """As `Lambda`, for a function that takes `F` first."""

    def forward(self, *args: Any) -> Any:
        named = isinstance(self._function, str)
        return super().forward(*args) if named else super().forward(nd, *args)
