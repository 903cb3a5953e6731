"""Capsule layers and the CapsNet."""
