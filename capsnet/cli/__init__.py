"""The `capsnet` command. It parses, calls `capsnet.api` and prints; its help needs no NumPy."""

from capsnet.cli._main import main

__all__ = ["main"]
