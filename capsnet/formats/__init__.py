"""Bytes on disk, one module per format. Readers return NumPy arrays or raise `InputError`."""

__all__: list[str] = []
