"""Users' hooks into the loop."""

from collections.abc import Callable, Iterable

from capsnet.errors import InputError

_EVENTS = ("on_step", "on_epoch", "on_end")


class Callbacks:
    """Objects with any of `on_step(run, terms)`, `on_epoch(run, figures)` and `on_end(run)`.

    A plain function counts as `on_epoch`.
    """

    def __init__(self, callbacks: Iterable[object]) -> None:
        if not isinstance(callbacks, Iterable):
            callbacks = [callbacks]
        self._hooks: dict[str, list[Callable[..., object]]] = {event: [] for event in _EVENTS}
        for callback in callbacks:
            for event, hook in _hooks_of(callback).items():
                self._hooks[event].append(hook)

    def add_first(self, callback: object) -> None:
        """Adds one of the package's own, which hears an event even if a user's then raises."""
        for event, hook in _hooks_of(callback).items():
            self._hooks[event].insert(0, hook)

    def fire(self, event: str, *arguments: object) -> None:
        for hook in self._hooks[event]:
            hook(*arguments)


def _hooks_of(callback: object) -> dict[str, Callable[..., object]]:
    hooks = {event: getattr(callback, event) for event in _EVENTS if hasattr(callback, event)}
    if not isinstance(callback, type):
        if hooks:
            return hooks
        if callable(callback):
            return {"on_epoch": callback}
    raise InputError(
        f"a callback must be a function, or an instance with any of the methods "
        f"{', '.join(_EVENTS)}; got {callback!r}"
    )
