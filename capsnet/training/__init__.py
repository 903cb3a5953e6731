"""The one training loop, with its settings, run folder and checkpoints. `capsnet.api` calls it."""

__all__: list[str] = []
