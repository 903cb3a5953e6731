"""capsnet beside PyTorch and JAX on the CPU. Run `python -m tools.bench --help`."""
