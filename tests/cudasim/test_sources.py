"""Checks that find the kernels under kernels/ themselves, so that none can be left out."""

import re
from pathlib import Path

import numpy as np
import pytest

from capsnet import kernels
from capsnet.kernels import _backend, _launcher
from capsnet.kernels._adam import adam_update
from capsnet.kernels._conv import convolution
from capsnet.kernels._conv import cuda as conv
from capsnet.kernels._gate import gradient_gate
from capsnet.kernels._lstm import lstm_gates
from capsnet.kernels._moments import array as array_moments
from capsnet.kernels._moments import cuda as cuda_moments
from capsnet.kernels._routing import cuda, cuda_plan
from capsnet.kernels._sgd import sgd_update
from capsnet.kernels._updates import MOST_ARRAYS, Update
from tests.cudasim.steps.calling import there_and_back
from tests.cudasim.steps.conv import convolution_steps
from tests.cudasim.steps.em import em_steps
from tests.cudasim.steps.norm import norm_steps
from tests.kernels.checks import assert_close
from tools.cudasim.executor import KernelFault

ROOT = Path(__file__).parents[2] / "kernels"
CUDA_FILES = sorted([*ROOT.rglob("*.cu"), *ROOT.rglob("*.cuh")])

# (B, I, J, D, K)
SHIPPED = (100, 1152, 10, 16, 8)
RAGGED = (11, 5, 10, 16, 8)
MANY_INPUTS = (20_000, 16_000, 10, 16, 8)  # u, the couplings and the votes pass 2^31 elements
MANY_WEIGHTS = (2, 8200, 256, 32, 32)


def every_kernel(make, sizes, **options):
    """Add each new kernel's results here. `make(shape)` gives a NumPy or a CuPy array."""
    B, I, J, D, K = sizes
    return [
        *there_and_back(make, kernels.squash, (B, I, K)),
        *there_and_back(make, kernels.dynamic_routing, (B, I, K), (I, J, D, K), (J, D), **options),
        *there_and_back(make, kernels.route_votes, (B, I, J, D), (J, D), **options),
        *convolution_steps(make, B, I),
        *norm_steps(make, B, I),
        *em_steps(make, B, I, J),
        *moment_steps(make, B, I * K, min(I, 400) + 14),
        *there_and_back(
            make, kernels.soft_crop, (B, 1, I, K), (B, 2), (B, 2), size=(min(I, 32), 2)
        ),
        *there_and_back(make, lstm_gates, (B, 4 * I * K), (B, I * K)),
        *updates(make, [(J, D), (I, J, D, K), (B, I, K)]),
    ]


def moment_steps(make, B, wide, H):
    symmetric = make((B, H, H))
    body = array_moments if isinstance(symmetric, np.ndarray) else cuda_moments
    body.symmetrise(make((B, H, H)), make((B, H)), symmetric)
    mean, var, product = (make((B, wide)) for _ in range(3))
    body.add_product(mean, 2.0, var, var, product)
    body.add_biases(mean, var, make((wide,)), make((wide,)))
    return (
        symmetric,
        product,
        mean,
        var,
        *there_and_back(make, kernels.heaviside_moments, (B, wide), (B, wide)),
        *there_and_back(make, kernels.relu_moments, (B, H), (B, H, H)),
    )


def updates(make, shapes):
    adam = [Update([make(shape) for _ in range(4)], 0.1) for shape in shapes]
    grads = [each.arrays[1] for each in adam]
    gates = [gradient_gate(grads, rescale=1, max_norm=most, skipped=None) for most in (None, 1)]
    adam_update(adam, beta1=0.9, beta2=0.99, epsilon=0.1)
    sgd_update([Update(each.arrays[:3], 0.1) for each in adam], momentum=0.9)
    return gates + [array for each in adam for array in each.arrays]


def launches_for(standin, sizes, dtype=np.float32, blocks=0, **options):
    with standin.recording(last_blocks=blocks) as launches:
        every_kernel(lambda shape: standin.cupy.empty(shape, dtype), sizes, **options)
    return launches


def names_of(launches):
    return {launch.name.partition("<")[0] for launch in launches}


def defined_kernels():
    names = []
    for path in CUDA_FILES:
        code = re.sub(r"//.*|__launch_bounds__\(.*?\)", "", path.read_text(encoding="utf-8"))
        found = re.findall(r"__global__\s+void\s+(\w+)", code)
        assert len(found) == code.count("__global__"), f"cannot read a kernel's name in {path}"
        names += found
    assert len(set(names)) == len(names) > 0
    return set(names)


def compiled(nvrtc, launches, architecture):
    sources = {launch.name: launch.code for launch in launches}
    return {name: nvrtc.compile_kernel(code, name, architecture) for name, code in sources.items()}


def test_every_kernel_is_simulated(standin):
    with standin.recording() as launches, standin.no_sync():
        every_kernel(lambda shape: standin.cupy.ones(shape, np.float32), (3, 5, 10, 16, 8))
    assert names_of(launches) == defined_kernels()


def compare_with_numpy(cupy, monkeypatch):
    def results(convert):
        def make(shape):
            array = rng.random(shape, np.float32)
            if len(shape) == 3 and shape[1] == shape[2]:  # it may serve as a covariance
                array += np.eye(shape[1])
            return convert(array)

        rng = np.random.default_rng(0)
        return every_kernel(make, RAGGED)

    monkeypatch.setattr(_backend, "native", lambda: None)
    for got, wanted in zip(results(cupy.asarray), results(np.float64), strict=True):
        assert_close(got.get(), wanted, 1e-4)


def test_every_kernel_matches_its_numpy_body(cupy, monkeypatch):
    compare_with_numpy(cupy, monkeypatch)


@pytest.mark.parametrize("name", sorted(defined_kernels()))
def test_that_comparison_notices_a_kernel_that_does_nothing(standin, monkeypatch, name):
    def unless_named(kernel, *template, **arguments):
        if kernel.name != name:
            launch(kernel, *template, **arguments)

    launch = _launcher.CudaKernel.launch
    monkeypatch.setattr(_launcher.CudaKernel, "launch", unless_named)
    with pytest.raises(AssertionError):
        compare_with_numpy(standin.cupy, monkeypatch)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_kernel_compiles_and_stays_in_registers(standin, nvrtc, dtype, architecture):
    launches = launches_for(standin, SHIPPED, dtype)
    assert names_of(launches) == defined_kernels()
    launches += launches_for(standin, SHIPPED, dtype, detach=True)
    launches += launches_for(standin, SHIPPED, dtype, iterations=1)
    resources = compiled(nvrtc, launches, architecture)
    assert {name: used for name, used in resources.items() if used.stack_bytes} == {}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "sizes",
    [
        (32, 2048, 43, 16, 8),
        (64, 288, 5, 12, 4),
        (8, 9, 256, 32, 32),
        (8, 9, 127, 31, 31),
        (2, 1, 1, 1, 1),
    ],
    ids=str,
)
def test_other_shapes_stay_in_registers_in_float32(standin, nvrtc, sizes, architecture):
    resources = compiled(nvrtc, launches_for(standin, sizes, iterations=4), architecture)
    assert {name: used for name, used in resources.items() if used.stack_bytes} == {}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_shipped_layers_and_the_largest_launches_stay_in_registers(
    standin, nvrtc, monkeypatch, dtype, architecture
):
    def make(shape):
        return standin.cupy.empty(shape, dtype)

    monkeypatch.setattr(standin.cupy, "matmul", lambda a, b, out: out)
    with standin.recording(last_blocks=0) as launches:
        there_and_back(make, convolution, (100, 1, 28, 28), (256, 1, 9, 9))
        for method in ("auto", "direct"):
            shapes = (100, 256, 20, 20), (256, 256, 9, 9)
            there_and_back(make, convolution, *shapes, strides=(2, 2), method=method)
        assert names_of(each for each in launches if each.blocks < 132) == {"sum_rows"}
        there_and_back(make, kernels.relu_moments, (64, 50), (64, 50))
        there_and_back(make, kernels.heaviside_moments, (64, 50), (64, 50, 50))
        side = (conv.MOST_SIDE,) * 2
        conv.transform(make(side), make(side), make((*side, 1, 1)), make((*side, 1, 1)), False)
        updates(make, [5] * MOST_ARRAYS)
    resources = compiled(nvrtc, launches, architecture)
    assert {name: used for name, used in resources.items() if used.stack_bytes} == {}


def test_the_largest_shape_fits_in_shared_memory_in_float64(standin, nvrtc):
    resources = compiled(nvrtc, launches_for(standin, (8, 9, 256, 32, 32), np.float64), "sm_90")
    assert 0 < max(used.shared_bytes for used in resources.values()) <= _launcher.MAX_SHARED_BYTES


def test_a_spill_is_reported(nvrtc):
    code = """__global__ void __launch_bounds__(1024, 2) k(volatile float* x) {
      float held[64];
      for (int n = 0; n < 64; ++n) held[n] = x[n];
      for (int n = 0; n < 64; ++n) x[n] = held[63 - n];
    }"""
    used = nvrtc.compile_kernel(code, "k", "sm_90")
    assert used.registers <= 32
    assert used.spilled_bytes > 0
    assert used.stack_bytes > 0


def test_the_shipped_shape_fills_132_multiprocessors(standin):
    short = [launch for launch in launches_for(standin, SHIPPED) if launch.blocks < 132]
    assert names_of(short) == {"sum_rows", "set_gate"}  # they give only a few values


@pytest.fixture
def run_huge(standin, monkeypatch):
    """Runs only each grid's last block, on memory that is reserved but never filled."""
    monkeypatch.setattr(cuda_plan, "_MULTIPROCESSORS", 10**9)  # so that a block has little to do
    monkeypatch.setattr("capsnet.kernels._moments.face.memory_size", lambda ctx: None)
    for plan in ("plan_sweep", "plan_gradient"):
        monkeypatch.setattr(cuda, plan, getattr(cuda_plan, plan).__wrapped__)

    def run(sizes):
        try:
            return launches_for(standin, sizes, blocks=1)
        except OSError as error:
            pytest.skip(f"cannot reserve the address space ({error})")

    return run


@pytest.fixture
def plant(monkeypatch):
    """Changes a kernel's text on its way to the compiler."""
    source_of, planted = _launcher.source_of, {}
    monkeypatch.setattr(_launcher, "source_of", lambda path: planted.get(path) or source_of(path))
    monkeypatch.setattr(_launcher, "_instantiate", _launcher._instantiate.__wrapped__)

    def change(path, right, wrong):
        assert right in source_of(path)
        planted[path] = source_of(path).replace(right, wrong)

    return change


@pytest.mark.parametrize("sizes", [MANY_INPUTS, MANY_WEIGHTS], ids=str)
def test_offsets_pass_32_bits(run_huge, sizes):
    assert names_of(run_huge(sizes)) == defined_kernels()


def test_a_32_bit_offset_planted_in_a_real_kernel_is_caught(run_huge, plant):
    plant("routing/sweep.cu", "inputs + b * I *", "inputs + int(b * I) *")
    with pytest.raises(KernelFault, match="integer overflow"):
        run_huge(MANY_INPUTS)


@pytest.mark.cudasim
@pytest.mark.parametrize("path", CUDA_FILES, ids=lambda path: path.name)
def test_a_source_uses_no_atomics_and_states_its_costs(path):
    text = path.read_text(encoding="utf-8")
    header = text.partition("\n#")[0]
    assert "atomic" not in re.sub(r"//.*", "", text)
    assert path.suffix == ".cuh" or all(word in header for word in ("MB", "FLOP", "floor"))


@pytest.mark.parametrize(
    ("path", "right", "wrong", "message"),
    [
        ("routing/sweep.cu", "__syncthreads();\n      if", "if", "uninitialised|race"),
        ("routing/sweep.cu", "__syncthreads();\n#pragma", "\n#pragma", "uninitialised|race"),
        ("routing/sweep.cu", "holds && b < B", "holds", "out-of-bounds write|race"),
        ("routing/gradient.cu", "__syncthreads();\n      const", "const", "uninitialised|race"),
        ("routing/gradient.cu", "__syncthreads();\n    }", "}", "race"),
        ("routing/finish.cu", "if (!at.exists) return;", "", "race"),
        ("routing/weights.cu", "if (at.i >= I) return;", "", "out-of-bounds"),
        ("routing/squash.cu", "slab < outer ?", "true ?", "out-of-bounds read"),
        ("common/sum_rows.cu", "__syncthreads();", "", "uninitialised|race"),
        ("conv/patches.cu", "if (at.h >= rows) return;", "", "out-of-bounds"),
        ("conv/patches.cu", "patch >= 0 && ", "", "out-of-bounds read"),
        ("conv/epilogue.cu", "__syncthreads();", "", "uninitialised|race"),
        ("conv/transform.cu", "__syncthreads();\n  if (line", "if (line", "uninitialised|race"),
        ("conv/transform.cu", "__syncthreads();\n  if (m", "if (m", "uninitialised|race"),
        ("conv/transpose.cu", "__syncthreads();", "", "uninitialised|race"),
        ("crop/crop.cu", "__syncthreads();\n    const", "const", "uninitialised|race"),
        ("crop/crop.cu", "if (j > last) return;", "", "out-of-bounds write|race"),
        ("crop/gradients.cu", "if (b >= B) return;", "", "out-of-bounds"),
        ("moments/pairs.cu", "__syncthreads();\n  T value", "T value", "uninitialised|race"),
        ("moments/pairs.cu", " && unit < H", "", "out-of-bounds write|race"),
        ("moments/units.cu", "if (n >= count) return;", "", "out-of-bounds"),
        ("updates/gate.cu", "__syncthreads();", "", "uninitialised|race"),
    ],
)
def test_a_bug_planted_in_a_real_kernel_is_caught(standin, plant, path, right, wrong, message):
    plant(path, right, wrong)
    with pytest.raises(KernelFault, match=f"(?s)({message}).*{Path(path).name}:"):
        every_kernel(lambda shape: standin.cupy.ones(shape, np.float32), RAGGED)
