"""The one training loop, with its settings, run folder and checkpoints."""
