"""The two failures that the commands report without a traceback."""

__all__ = ["InputError", "RunError"]


class InputError(ValueError):
    """Bad data, settings or usage. The message gives the cause and the remedy. Exit status 2."""


class RunError(RuntimeError):
    """A run that started and could not finish. Exit status 1."""
