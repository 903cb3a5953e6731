"""Fused kernels on raw NumPy or CuPy arrays."""
