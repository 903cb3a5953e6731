"""The simulator runs right kernels right, and catches each kind of bug that it claims to."""

import numpy as np
import pytest

from tools.cudasim.build import CompileError
from tools.cudasim.executor import KernelFault


@pytest.fixture
def cupy_sim(standin):
    return standin.cupy


def kernel_of(cupy, body):
    code = f"""extern "C" __global__ void __launch_bounds__(64)
    k(const float* x, float* y, int n) {{
      const int t = threadIdx.x, at = blockIdx.x * blockDim.x + t;
      {body}
    }}"""
    return cupy.RawKernel(code, "k")


def run(cupy, body, blocks=2, threads=64, shared_mem=256):
    x, y = cupy.arange(128, dtype=np.float32), cupy.zeros(128, np.float32)
    kernel_of(cupy, body)((blocks,), (threads,), (x, y, np.int32(128)), shared_mem=shared_mem)
    return y.get()


X = np.arange(128, dtype=np.float32)
MIRRORED = X.reshape(2, 64)[:, ::-1].ravel()
MIRROR = "__shared__ float s[64]; s[t] = x[at]; __syncthreads(); y[at] = s[63 - t];"

RIGHT = {
    "static shared": (MIRROR, MIRRORED),
    "dynamic shared": (
        MIRROR.replace("__shared__ float s[64]", "extern __shared__ float s[]"),
        MIRRORED,
    ),
    "warp barrier": (
        "__shared__ float s[64]; s[t] = x[at]; __syncwarp(); y[at] = s[t ^ 1];",
        X[np.arange(128) ^ 1],
    ),
    "shuffle": ("y[at] = __shfl_sync(~0u, x[at], 3, 8);", X // 8 * 8 + 3),
    "shuffle xor": ("y[at] = __shfl_xor_sync(~0u, x[at], 5);", X[np.arange(128) ^ 5]),
    "shuffle down": ("y[at] = __shfl_down_sync(~0u, x[at], 2, 16);", X + 2 * (X % 16 < 14)),
    "shuffle in half a warp": (
        "if (t % 32 < 16) y[at] = __shfl_sync(0xffffu, x[at], 1);",
        (X // 32 * 32 + 1) * (X % 32 < 16),
    ),
    "atomics": ("atomicAdd(y, x[at]);", X.sum() * (X == 0)),
    "vectors": ("if (at < n / 4) ((float4*)y)[at] = ((const float4*)x)[at];", X),
}


@pytest.mark.parametrize("case", RIGHT)
def test_a_right_kernel_gives_what_cuda_specifies(cupy, case):
    body, expected = RIGHT[case]
    np.testing.assert_array_equal(run(cupy, body), expected)


PLANTED = {
    "missing barrier": (MIRROR.replace("__syncthreads();", ""), "uninitialised shared|race"),
    "missing second barrier": (MIRROR + "s[t] = 0;", "race"),
    "write under a reader": (
        "if (at == 0) y[1] = y[0]; if (at == 1) y[0] = 1;",
        "write after read",
    ),
    "missing barrier after a second write": (
        "__shared__ float s[64]; s[t] = 0; __syncthreads(); s[t] = 1; if (t) y[at] = s[0];",
        "race: read after write",
    ),
    "warp barrier across warps": (
        "__shared__ float s[64]; s[t] = x[at]; __syncwarp(); y[at] = s[t % 32];",
        "race: read after write",
    ),
    "shuffle taken for a barrier": (
        "__shared__ float s[64]; s[t] = x[at]; __shfl_sync(~0u, n, 0); y[at] = s[t ^ 1];",
        "race: read after write",
    ),
    "blocks overlap": ("y[t] = x[at];", "race: write after write"),
    "same value from two threads": ("y[at / 2] = 1;", "race: write after write"),
    "sum without atomics": ("y[0] += x[at];", "race"),
    "read after atomic": ("atomicAdd(y, 1.f); if (at == 9) y[1] = y[0];", "access after atomic"),
    "write past the end": ("y[at + 1] = 0;", "out-of-bounds write"),
    "read before the start": ("y[at] = x[at - 1];", "out-of-bounds read"),
    "static shared overrun": ("__shared__ float s[63]; s[t] = 0;", "out-of-bounds"),
    "dynamic shared overrun": ("extern __shared__ float s[]; s[t + 1] = 0;", "out-of-bounds write"),
    "local array overrun": ("float a[4] = {}; a[t] = 1; y[at] = a[n % 4];", "out-of-bounds array"),
    "shared left by the last block": (
        "__shared__ float s[64]; if (at < 64) s[t] = 1; __syncthreads(); y[at] = s[t];",
        "uninitialised shared",
    ),
    "too much shared": ("__shared__ float s[12288]; s[t] = 0;", "48 KiB"),
    "misaligned vector": ("if (!at) *(float4*)y = *(const float4*)(x + 1);", "misaligned"),
    "vector in scalar shared": ("__shared__ float s[4]; if (!t) *(float4*)s = {};", "misaligned"),
    "barrier in a branch": (
        "if (t < 32) __syncthreads();\n else __syncthreads();",
        "waits at a different one",
    ),
    "return before a barrier": ("if (t > 40) return; __syncthreads();", "has returned"),
    "full-mask shuffle in a branch": (
        "if (t % 2) y[at] = __shfl_xor_sync(~0u, x[at], 2); __syncthreads();",
        "divergent warp",
    ),
    "shuffle from a lane that returned": (
        "if (t > 47) return; y[at] = __shfl_xor_sync(~0u, x[at], 16);",
        "takes no part",
    ),
    "32-bit offset": ("y[at] = x[at * (n << 18) % n];", "integer overflow"),
    "division by zero": ("y[at] = n / t;", "division by zero"),
}


@pytest.mark.parametrize("case", PLANTED)
def test_a_planted_bug_is_caught(cupy_sim, case):
    body, message = PLANTED[case]
    with pytest.raises(KernelFault, match=message):
        run(cupy_sim, body)


def test_a_fault_names_its_thread_and_line_and_spoils_no_later_launch(cupy_sim):
    with pytest.raises(KernelFault, match=r"in k, block 1, thread 63\n  at kernel.cu:4"):
        run(cupy_sim, PLANTED["write past the end"][0])
    np.testing.assert_array_equal(run(cupy_sim, MIRROR), MIRRORED)


def test_a_block_must_suit_the_kernel(cupy_sim):
    body = RIGHT["shuffle xor"][0]
    with pytest.raises(KernelFault, match="takes no part"):
        run(cupy_sim, body, threads=36)
    with pytest.raises(KernelFault, match="__launch_bounds__"):
        run(cupy_sim, body, blocks=1, threads=65)


def test_a_race_between_overlapping_arguments_is_caught(cupy_sim):
    both = cupy_sim.zeros(132, np.float32)
    with pytest.raises(KernelFault, match="race"):
        kernel_of(cupy_sim, "y[at] = x[at];")((2,), (64,), (both[:128], both[4:], np.int32(0)))


def test_arguments_must_have_the_kernels_types(cupy_sim):
    kernel = kernel_of(cupy_sim, MIRROR)
    x, n = cupy_sim.zeros(128, np.float32), np.int32(1)
    for arguments, message in [
        ((x, x, 1), "must be a scalar int32, got a scalar int64"),
        ((x, x, np.float32(1)), "must be a scalar int32, got a scalar float32"),
        ((x, x, x), "must be a scalar int32, got an array"),
        ((x, n, n), "must be an array of float32, got a scalar"),
        ((x.astype(np.float64), x, n), "must be an array of float32, got an array of float64"),
        ((x[::2], x, n), "strided"),
        ((np.zeros(128, np.float32), x, n), "Unsupported type"),
        ((x, x), "takes 3 arguments, got 2"),
    ]:
        with pytest.raises(TypeError, match=message):
            kernel((1,), (64,), arguments)


@pytest.mark.parametrize(
    ("grid", "block", "shared_mem"),
    [
        ((0,), (1,), 0),
        ((1, 65536), (1,), 0),
        ((1,), (1025,), 0),
        ((1,), (64, 32), 0),
        ((1,), (1,), 48 * 1024 + 1),
    ],
)
def test_a_launch_past_a_limit_is_refused(cupy, grid, block, shared_mem):
    kernel = cupy.RawKernel('extern "C" __global__ void k() {}', "k")
    with pytest.raises(RuntimeError, match=r"(?i)invalid"):
        kernel(grid, block, (), shared_mem=shared_mem)


def test_templates_and_three_dimensions(cupy):
    code = """template <class T> __global__ void number(T* y, T step) {
      const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      const int at = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x;
      y[at + threadIdx.x] = (at + threadIdx.x) * step;
    }"""
    module = cupy.RawModule(code=code, name_expressions=["number<double>"])
    y = cupy.empty(720)
    module.get_function("number<double>")((2, 3, 4), (5, 2, 3), (y, 0.5))
    np.testing.assert_array_equal(y.get(), np.arange(720) / 2)


def test_what_nvrtc_lacks_the_simulator_lacks_too(cupy_sim, nvrtc):
    code = '#include <math.h>\nextern "C" __global__ void k() {}'
    with pytest.raises(CompileError, match=r"math\.h"):
        cupy_sim.RawKernel(code, "k")((1,), (1,), ())
    with pytest.raises(CompileError, match=r"math\.h"):
        nvrtc.compile_kernel(code, "k", "sm_90")


def test_the_portable_switch_runs_and_checks_alike(cupy_sim, monkeypatch):
    monkeypatch.setenv("CUDASIM_PORTABLE", "1")
    for case in ("static shared", "shuffle xor"):
        np.testing.assert_array_equal(run(cupy_sim, RIGHT[case][0]), RIGHT[case][1])
    with pytest.raises(KernelFault, match="race"):
        run(cupy_sim, PLANTED["missing second barrier"][0])
