"""The kernels on CUDA tensors: on a real GPU, and on host tensors that pose as CUDA ones."""

import sys
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from capsnet import InputError
from capsnet._devices import probe_gpus
from tests.kernels.torch_cases import (
    BIAS,
    WEIGHT,
    U,
    every_case,
    kernel,
    leaves,
    ours,
    outcome,
    torch,
)

assert_close = torch.testing.assert_close


class OnCuda(torch.Tensor):
    device = torch.device("cuda", 1)


def posing(tensors):
    return [tensor.detach().as_subclass(OnCuda).requires_grad_() for tensor in tensors]


@pytest.fixture
def real_cupy():
    return pytest.importorskip("cupy", reason="the stand-in needs CuPy, though no GPU")


@pytest.fixture
def machine(real_cupy, standin, monkeypatch):
    """Joins the CuPy stand-in to a mock of `torch.cuda`. CuPy's allocator hooks are the real ones.

    Every exchange insists that both libraries are on the tensors' device and on one stream.
    """
    from tools.cudasim.standin.array import host_view

    cupy, from_dlpack = standin.cupy, torch.from_dlpack
    machine = SimpleNamespace(device=0, streams=[cupy.cuda.Stream(), cupy.cuda.Stream()])

    @contextmanager
    def device(index):
        before, machine.device = machine.device, index
        try:
            yield
        finally:
            machine.device = before

    def check_in_step():
        assert machine.device == cupy.cuda.Device().id == 1
        assert cupy.cuda.get_current_stream() is machine.streams[1]

    def to_cupy(tensor):
        check_in_step()
        return cupy.ndarray(np.from_dlpack(tensor), cupy.cuda.Device())

    def to_torch(array):
        if isinstance(array, np.ndarray):
            return from_dlpack(array)
        check_in_step()
        return from_dlpack(host_view(array))

    monkeypatch.setattr(torch, "from_dlpack", to_torch)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: machine.device)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: machine.streams[machine.device])
    monkeypatch.setitem(vars(cupy), "from_dlpack", to_cupy)
    monkeypatch.setattr(cupy.cuda.Stream, "from_external", lambda stream: stream, raising=False)
    for name in ("MemoryPointer", "UnownedMemory", "using_allocator"):
        monkeypatch.setitem(vars(cupy.cuda), name, getattr(real_cupy.cuda, name))
    return machine


def test_the_mocked_stream_protocol_exists(real_cupy):
    assert callable(real_cupy.cuda.Stream.from_external)
    assert callable(torch.cuda.Stream.__cuda_stream__)


def test_launches_go_to_the_tensors_device_and_torchs_current_stream(machine, standin):
    tensors = leaves(U, WEIGHT, BIAS)
    want = outcome(ours.dynamic_routing, tensors)
    (upstream,) = leaves(want[0].shape)
    on_cuda = posing(tensors)
    with standin.no_sync(), standin.recording() as forward:
        v = ours.dynamic_routing(*on_cuda)
    first_stream, machine.streams[1] = machine.streams[1], standin.cupy.cuda.Stream()
    with standin.no_sync(), standin.recording() as backward:
        gradients = torch.autograd.grad(v, on_cuda, upstream)
    assert {(each.device, each.stream) for each in forward} == {(1, first_stream)}
    assert {(each.device, each.stream) for each in backward} == {(1, machine.streams[1])}
    assert_close([each.as_subclass(torch.Tensor) for each in (v, *gradients)], list(want))


def test_devices_and_streams_are_restored_after_an_error(machine, standin, real_cupy):
    cuda, allocator = standin.cupy.cuda, real_cupy.cuda.get_allocator()
    with pytest.raises(ValueError, match="votes must have shape"):
        ours.route_votes(*posing(leaves(U)))
    assert (machine.device, cuda.Device().id, cuda.get_current_stream()) == (0, 0, cuda.Stream.null)
    assert real_cupy.cuda.get_allocator() == allocator


def test_cupy_borrows_torchs_memory_for_as_long_as_it_points_to_it(machine, real_cupy, monkeypatch):
    from capsnet.kernels._torch.arrays import arrays_beside

    blocks = []

    def new_empty(self, size, dtype):
        blocks.append(torch.empty(size, dtype=dtype))
        return blocks[-1]

    monkeypatch.setattr(OnCuda, "new_empty", new_empty)
    with arrays_beside(*posing(leaves(U))):
        pointer = real_cupy.cuda.alloc(96)
    block = weakref.ref(blocks.pop())
    assert (pointer.ptr, pointer.device_id, block().nbytes) == (block().data_ptr(), 1, 96)
    del pointer
    assert block() is None


def test_mixed_devices_are_named():
    u, weight = leaves(U, WEIGHT)
    with pytest.raises(ValueError, match="weight is on cuda:1 but u is on cpu"):
        ours.dynamic_routing(u, *posing([weight]))


def test_without_cupy_the_error_says_where_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match=r"CuPy is not installed .*cuda13"):
        ours.squash(*posing(leaves(U)))


@pytest.fixture
def card():
    """The last GPU, which is not the current one where there are several."""
    if reason := probe_gpus()[1]:
        pytest.skip(f"needs a real GPU: {reason}")
    if not torch.cuda.is_available():
        pytest.skip("needs a build of PyTorch with CUDA")
    return torch.device("cuda", torch.cuda.device_count() - 1)


@pytest.mark.gpu
@every_case
def test_a_real_gpu_gives_the_cpus_numbers(card, name, shapes, options):
    function = kernel(name, options)
    want = outcome(function, leaves(*shapes))
    for form in (function, torch.compile(function, backend="aot_eager", fullgraph=True)):
        got = outcome(form, leaves(*shapes, device=card))
        assert {each.device for each in got} == {card}
        assert_close(got, want, check_device=False)


@pytest.mark.gpu
def test_a_real_gpu_keeps_the_order_of_a_busy_side_stream(card):
    tensors = leaves(U, WEIGHT, device=card)
    want = outcome(ours.dynamic_routing, tensors)  # compiles too, which would outlast the delay
    late = [torch.zeros_like(tensor) for tensor in tensors]
    torch.cuda.synchronize(card)
    with torch.cuda.device(card), torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a launch on any other stream would read the zeros
        for target, tensor in zip(late, tensors, strict=True):
            target.copy_(tensor.detach()).requires_grad_()
        got = outcome(ours.dynamic_routing, late)
    torch.cuda.synchronize(card)
    assert_close(got, want, rtol=0, atol=0)


@pytest.mark.gpu
def test_a_real_gpus_results_live_in_torchs_memory(card):
    s = torch.ones(1024, 16, device=card)
    before = torch.cuda.memory_allocated(card)
    v = ours.squash(s)
    assert torch.cuda.memory_allocated(card) == before + v.nbytes
    del v
    assert torch.cuda.memory_allocated(card) == before
