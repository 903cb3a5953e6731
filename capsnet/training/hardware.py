"""Which device a run uses, and whether the run fits in its memory."""

import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from capsnet.context import Context, cpu, gpu, module_for, num_gpus, probe_gpus
from capsnet.errors import InputError, RunError
from capsnet.kernels._backend import cpu_kernels, forced_to_arrays, num_threads, why_not_native
from capsnet.kernels._capacity import memory_size
from capsnet.kernels._products import tf32_is_on
from capsnet.model import Model

# Training holds each weight, its gradient and Adam's two moments, and needs as much as two more
# for the gradient being made and for a convolution's transformed weights.
_COPIES_IN_TRAINING = 6
_COPIES_IN_PREDICTION = 3
# How CUDA's runtime, its driver and cuBLAS say it, where CuPy's own pool is not involved.
_CUDA_OUT_OF_MEMORY = re.compile("cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|ALLOC_FAILED")


def choose_device(name: str) -> Context:
    """The device called `auto`, `cpu`, `gpu` or `gpu:N`, which is checked to be usable."""
    if name == "cpu" or (name == "auto" and not num_gpus()):
        return cpu()
    match = re.fullmatch(r"auto|gpu(?::(\d+))?", name)
    if not match:
        raise InputError(f"the device must be auto, cpu, gpu or gpu:N, got {name!r}")
    ctx = gpu(int(match[1] or 0))
    module_for(ctx)
    tf32_is_on()  # refuses a value on which CuPy's first product would fail
    return ctx


def describe_device(ctx: Context) -> str:
    """The device and the kernels that run on it."""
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


def count_weights(model: Model) -> int:
    """How many numbers the model learns, among the parameters whose shapes are known."""
    learned = [each for each in model.collect_params().values() if each.grad_req != "null"]
    return sum(math.prod(each.shape or (0,)) for each in learned)


def check_memory(model: Model, batch_size: int, ctx: Context, *, training: bool) -> None:
    """Refuses a model or a batch that cannot fit. Call it before the weights are allocated."""
    with explaining_memory(ctx, "There is no room to start."):
        limit = memory_size(ctx)
    if limit is None:
        return
    weights = count_weights(model)
    fixed = 4 * weights * (_COPIES_IN_TRAINING if training else _COPIES_IN_PREDICTION)
    each = model.bytes_per_example()
    have = f"the {ctx.device_type.upper()} has {_gigabytes(limit)}"
    if fixed + each > limit:
        raise InputError(
            f"the model has {weights:,} parameters and needs about {_gigabytes(fixed + each)} of "
            f"memory, but {have}. To fit, {model.how_to_shrink}."
        )
    if fixed + batch_size * each > limit:
        raise InputError(
            f"a batch of {batch_size} needs about {_gigabytes(fixed + batch_size * each)} of "
            f"memory, but {have}. Lower batch_size to {(limit - fixed) // each} or less, "
            f"or {model.how_to_shrink}."
        )


@contextmanager
def explaining_memory(ctx: Context, remedy: str) -> Iterator[None]:
    """A scope in which running out of memory, on the host or on `ctx`, is a RunError."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        from_cupy = type(error).__module__.startswith("cupy")
        if from_cupy and (isinstance(error, MemoryError) or _CUDA_OUT_OF_MEMORY.search(str(error))):
            raise RunError(
                f"GPU {ctx.device_id} ran out of memory. {remedy} If other programs fill the GPU "
                "(see nvidia-smi), choose another --device."
            ) from error
        if isinstance(error, MemoryError):
            raise RunError(f"the computer ran out of memory. {remedy}") from error
        raise


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"
