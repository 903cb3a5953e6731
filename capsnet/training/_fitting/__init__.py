"""The loop, and all that happens within it."""
