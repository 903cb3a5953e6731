"""The CUDA bodies of a convolution's steps: the launches. Every array may have any strides."""

from math import prod

from capsnet._devices import Array
from capsnet.kernels._launcher import WARP, CudaKernel, Strided, ceil_div, ceil_power_of_two
from capsnet.kernels._memory import empty
from capsnet.kernels._sums import cuda_sum_rows

MOST_SIDE = 24
"""The longest side of a transform's matrix. A longer one would not fit in shared memory."""

_COPY_PATCHES = CudaKernel("conv/patches.cu", "copy_patches")
_ADD_PATCHES = CudaKernel("conv/patches.cu", "add_patches")
_EPILOGUE = CudaKernel("conv/epilogue.cu", "epilogue")
_EPILOGUE_GRADIENT = CudaKernel("conv/epilogue.cu", "epilogue_gradient")
_TRANSFORM = CudaKernel("conv/transform.cu", "transform")
_TRANSPOSE = CudaKernel("conv/transpose.cu", "transpose")

# As in those files.
_THREADS = 256
_PATCH_RUN = 8
_EPILOGUE_PIXELS = 128
_TRANSFORM_BYTES = 64

Pair = tuple[int, int]


def copy_patches(image: Array, patches: Array, step: Pair, dilation: Pair) -> None:
    image, patches = _with_groups(image, patches)
    rows, columns, height, width, N, G, C = patches.shape
    length = height * width * C
    team = min(WARP, ceil_power_of_two(length))
    teams = rows * columns * N * G * ceil_div(length, _PATCH_RUN * team)
    _COPY_PATCHES.launch(
        *(height, width, G, C, team),
        blocks=ceil_div(teams * team, _THREADS),
        threads=_THREADS,
        inputs=(Strided(image),),
        outputs=(Strided(patches),),
        scalars=(rows, columns, N, *step, *dilation),
    )


def add_patches(patches: Array, image: Array, step: Pair, dilation: Pair) -> None:
    image, patches = _with_groups(image, patches)
    rows, columns, height, width, _, G, C = patches.shape
    _ADD_PATCHES.launch(
        *(height, width, G, C, *step, *dilation),
        blocks=ceil_div(image.size, _THREADS),
        threads=_THREADS,
        inputs=(Strided(patches),),
        outputs=(Strided(image),),
        scalars=(rows, columns, *image.shape[:3]),
    )


def _with_groups(image: Array, patches: Array) -> tuple[Array, Array]:
    return (image, patches) if image.ndim == 5 else (image[..., None, :], patches[..., None, :])


def epilogue(sums: Array, bias: Array | None, relu: bool, y: Array) -> None:
    _EPILOGUE.launch(
        blocks=prod(_epilogue_grid(y)),
        threads=_THREADS,
        inputs=(Strided(sums), bias),
        outputs=(Strided(y),),
        scalars=(*y.shape, bool(relu)),
    )


def epilogue_gradient(gy: Array, gate: Array | None, gsums: Array, gbias: Array) -> None:
    parts, strips = _epilogue_grid(gy)
    totals = empty((parts, len(gbias)), gy)
    _EPILOGUE_GRADIENT.launch(
        blocks=parts * strips,
        threads=_THREADS,
        inputs=(Strided(gy), Strided(gy if gate is None else gate)),
        outputs=(Strided(gsums), totals),
        scalars=(*gy.shape, gate is not None),
    )
    cuda_sum_rows(totals, gbias, threads=_THREADS, add=True)


def _epilogue_grid(block: Array) -> Pair:
    return ceil_div(prod(block.shape[:3]), _EPILOGUE_PIXELS), ceil_div(block.shape[3], WARP)


def transform(left: Array, right: Array, source: Array, out: Array, add: bool) -> None:
    (P, Q, M, N), (I, J) = out.shape, source.shape[:2]
    columns = _TRANSFORM_BYTES // out.itemsize
    _TRANSFORM.launch(
        *(P, I, Q, J),
        blocks=ceil_div(M * N, columns),
        threads=columns * max(P, J),
        inputs=(left, right, Strided(source)),
        outputs=(Strided(out),),
        scalars=(M, N, add),
    )


def transpose(grid: Array) -> Array:
    """`grid.swapaxes(2, 3)`, as a dense array."""
    I, J, M, N = grid.shape
    out = empty((I, J, N, M), grid)
    _TRANSPOSE.launch(
        blocks=I * J * ceil_div(M, WARP) * ceil_div(N, WARP),
        threads=_THREADS,
        inputs=(Strided(grid),),
        outputs=(out,),
        scalars=(J, M, N),
    )
    return out
