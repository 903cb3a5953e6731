"""Functions that run around a block's forward pass."""

from collections.abc import Callable
from typing import Any, Self


class Hook:
    """A registered function. It runs until `detach()`, or until the end of a `with` on it."""

    def __init__(self, function: Callable[..., object], registered: list["Hook"]) -> None:
        if not callable(function):
            raise TypeError(f"expected a function as the hook, got {function!r}")
        self._function, self._registered = function, registered
        registered.append(self)

    def detach(self) -> None:
        if self in self._registered:
            self._registered.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.detach()


def run_hooks(hooks: list[Hook], *arguments: Any) -> None:
    for hook in tuple(hooks):  # one may detach itself
        hook._function(*arguments)
