"""The parts of `capsnet.kernels.torch`."""
