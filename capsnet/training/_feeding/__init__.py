"""Feeding rows to a model on its device, and scoring what comes back."""
