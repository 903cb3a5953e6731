"""Which device a run uses, and what to say of it."""

import re
import shutil

from capsnet import parallel
from capsnet._devices import Context, cpu, gpu, module_for, num_gpus, probe_gpus
from capsnet.errors import InputError
from capsnet.kernels._backend import cpu_kernels, forced_to_arrays, num_threads, why_not_native
from capsnet.kernels._products import tf32_is_on


def choose_device(name: str, local_rank: int = 0) -> Context:
    """The device called `auto`, `cpu`, `gpu` or `gpu:N`, which is checked to be usable.

    The ranks on one machine take its GPUs in turn, unless the name has a number.
    """
    if name == "cpu" or (name == "auto" and not num_gpus()):
        return cpu()
    match = re.fullmatch(r"auto|gpu(?::(\d+))?", name)
    if not match:
        raise InputError(f"the device must be auto, cpu, gpu or gpu:N, got {name!r}")
    ctx = gpu(int(match[1]) if match[1] else local_rank % max(1, num_gpus()))
    module_for(ctx)
    tf32_is_on()  # refuses a value on which CuPy's first product would fail
    return ctx


def describe_device(ctx: Context) -> str:
    """The device and the kernels that run on it, and under MPI the ranks."""
    ranks = parallel.world().size
    return f"{ranks} ranks, the first on " * (ranks > 1) + _describe_own(ctx)


def _describe_own(ctx: Context) -> str:
    if ctx.device_type == "gpu":
        precision = "TF32 products (CUPY_TF32)" if tf32_is_on() else "full float32"
        kernels = "CuPy array code" if forced_to_arrays() else "CUDA kernels"
        return f"GPU {ctx.device_id}, {kernels}, {precision}"
    return f"CPU, {cpu_kernels()} kernels, threads: {num_threads()}"


def missed_speed(ctx: Context, asked_for: str) -> list[str]:
    """What keeps a run on `ctx` from being as fast as this machine allows."""
    if ctx.device_type == "gpu":
        return []
    notes = []
    if reason := why_not_native():
        notes.append(f"the slower NumPy kernels run in place of the C++ ones: {reason}")
    if asked_for == "auto" and shutil.which("nvidia-smi"):
        notes.append(f"there is an NVIDIA driver, but the GPU is not used: {probe_gpus()[1]}")
    return notes
