"""Whether a run fits in its device's memory, and what to say when it does not."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from capsnet import parallel
from capsnet._devices import Context
from capsnet.errors import InputError, RunError
from capsnet.kernels._capacity import memory_size
from capsnet.model import Model
from capsnet.nd import NDArray

# Training holds each weight, its gradient and Adam's two moments, and needs as much as two more
# for the gradient being made and for a convolution's transformed weights. Two more are states to
# go back to.
_COPIES_IN_TRAINING = 8
_COPIES_IN_PREDICTION = 3
# Between two steps, a save copies the weights and the moments, and makes its file in memory.
_COPIES_IN_SAVING = 14
# How CUDA's runtime, its driver and cuBLAS say it, where CuPy's own pool is not involved.
_CUDA_OUT_OF_MEMORY = re.compile("cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|ALLOC_FAILED")


def count_weights(model: Model) -> int:
    """How many numbers the model learns, among the parameters whose shapes are known."""
    learned = [each for each in model.collect_params().values() if each.grad_req != "null"]
    return sum(math.prod(each.shape or (0,)) for each in learned)


def check_memory(
    model: Model, batch_size: int, ctx: Context, *, training: bool, each: int | None = None
) -> None:
    """Refuses a model or a batch that cannot fit. Call it before the weights are allocated.

    `each` is the bytes for a row, by default as the model says. `batch_size` is this process's.
    """
    with explaining_memory(ctx, "There is no room to start."):
        limit = memory_size(ctx)
    if limit is None:
        return
    world = parallel.world() if training else parallel.World()
    sharers = world._local_size if ctx.device_type == "cpu" else 1
    limit //= sharers
    weights = count_weights(model)
    copies = _COPIES_IN_TRAINING + (world.size > 1) if training else _COPIES_IN_PREDICTION
    fixed, each = 4 * weights * copies, model.bytes_per_example() if each is None else each
    have = f"the {ctx.device_type.upper()} has {_gigabytes(limit)}"
    have += f" for each of its {sharers} ranks" * (sharers > 1)
    saving = 4 * weights * _COPIES_IN_SAVING if training and ctx.device_type == "cpu" else 0
    if (least := max(fixed + each, saving)) > limit:
        raise InputError(
            f"the model has {weights:,} parameters and needs about {_gigabytes(least)} of "
            f"memory, but {have}. To fit, {model.how_to_shrink}."
        )
    if fixed + batch_size * each > limit:
        most = (limit - fixed) // each
        pieces = f"set micro_batch_size={most} to keep the batch and take it in pieces, " * training
        raise InputError(
            f"a batch of {batch_size} needs about {_gigabytes(fixed + batch_size * each)} of "
            f"memory, but {have}. Lower batch_size to {most * world.size} or less, {pieces}"
            f"or {model.how_to_shrink}."
        )


def recorded_bytes(loss: NDArray) -> int:
    """The size of the values that were recorded on the way to `loss`, as float32."""
    pending = [loss._node] if loss._node else []
    seen = set(pending)
    while pending:
        found = set(filter(None, pending.pop().parents)) - seen
        seen |= found
        pending += found
    return 4 * sum(math.prod(node.shape) for node in seen)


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
