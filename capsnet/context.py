"""Devices: the CPU, the GPUs, and which of them is the default."""

from capsnet._devices import Context, cpu, current_context, gpu, num_gpus, try_gpu

__all__ = ["Context", "cpu", "current_context", "gpu", "num_gpus", "try_gpu"]
