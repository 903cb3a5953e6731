"""Gradients that live on a GPU, exchanged with an imaginary rank that is this one's twin."""

from types import SimpleNamespace

import numpy as np
import pytest

import capsnet
from capsnet import InputError, autograd, gluon, nd, parallel
from capsnet.parallel import _buffers
from capsnet.training._feeding import _devices
from tests.parallel.models import Noisy
from tests.parallel.own_loops import SGD, Branches, values_of
from tests.parallel.runs import train


class Twins:
    """A communicator of two. It notes the buffers that it sums."""

    rank, size = 0, 2

    def __init__(self):
        self.summed = []

    def Iallgather(self, mine, both):
        both[:] = mine
        return SimpleNamespace(Test=lambda: True)

    def Allgatherv(self, mine, both):
        both[0][:] = np.tile(mine, 2)

    def Bcast(self, buffer, source):
        assert type(buffer) is np.ndarray

    def Allreduce(self, in_place, buffer):
        assert buffer.flags.c_contiguous
        self.summed.append(buffer)
        buffer *= 2


@pytest.fixture
def twins(monkeypatch):
    comm = Twins()
    mpi = SimpleNamespace(IN_PLACE=None, Get_processor_name=lambda: "here", __file__="absent")
    mpi.COMM_WORLD = SimpleNamespace(Dup=lambda: comm)
    world = parallel.World()
    world._join(mpi)
    monkeypatch.setattr(parallel, "world", lambda: world)
    return comm


def stepped(ctx, distributed):
    capsnet.random.seed(0)
    net = Branches()
    net.initialize(ctx=ctx)
    trainer = gluon.Trainer(net.collect_params(), *SGD, distributed=distributed)
    for x in np.random.default_rng(0).normal(size=(2, 3, 2, 3, 3)):
        with autograd.record():
            loss = net(nd.array(x, ctx), True)
        loss.backward()
        trainer.step(3, ignore_stale_grad=True)
    return values_of(net)


@pytest.mark.parametrize(("aware", "on_device"), [("", 0), ("0", 0), ("1", 4)])
def test_either_way_gives_the_cpus_weights(cupy, twins, monkeypatch, aware, on_device):
    monkeypatch.setenv("CAPSNET_CUDA_AWARE_MPI", aware)
    got, wanted = stepped(capsnet.gpu(), True), stepped(capsnet.cpu(), False)
    for path in wanted:
        np.testing.assert_allclose(got[path], wanted[path], 2e-3, 1e-6, equal_nan=False)
    assert sum(isinstance(each, cupy.ndarray) for each in twins.summed) == on_device


def test_staging_is_pinned_and_over_when_the_step_goes_on(standin, twins):
    buffer = _buffers.FlatBuffer(parallel.world(), [(2, 3), (1,)], np.float32, capsnet.gpu(1))
    buffer.add_up()
    assert standin.transfers.pinned_memory_of(twins.summed[0]) is not None
    assert not standin.in_flight
    assert buffer.views[0].device.id == 1


def test_mpi_gets_device_memory_only_after_the_queued_work(standin, twins, monkeypatch):
    monkeypatch.setenv("CAPSNET_CUDA_AWARE_MPI", "1")
    buffer = _buffers.FlatBuffer(parallel.world(), [(3,)], np.float32, capsnet.gpu(1))
    with pytest.raises(RuntimeError, match=r"Stream\.synchronize"), standin.no_sync():
        buffer.add_up()
    assert not twins.summed


@pytest.mark.parametrize("answer", [0, 1])
def test_the_library_says_whether_it_is_cuda_aware(monkeypatch, answer):
    library = SimpleNamespace(MPIX_Query_cuda_support=lambda: answer)
    monkeypatch.setattr(_buffers.ctypes, "CDLL", lambda file: library)
    assert _buffers.is_cuda_aware(SimpleNamespace(__file__="MPI.so")) == answer
    monkeypatch.setenv("CAPSNET_CUDA_AWARE_MPI", "yes")
    with pytest.raises(InputError, match="CAPSNET_CUDA_AWARE_MPI"):
        _buffers.is_cuda_aware(None)


def test_ranks_take_the_gpus_in_turn(standin):
    assert [_devices.choose_device("auto", rank).device_id for rank in range(3)] == [0, 1, 0]
    assert _devices.choose_device("gpu:1", 2).device_id == 1


def test_a_whole_run_keeps_to_its_ranks_gpu(standin, twins, tmp_path):

    parallel.world().local_rank = 1
    with standin.recording() as launches:
        run = train(Noisy, device="gpu", epochs=1, valid_fraction=0, out=tmp_path / "run")
    assert {launch.device for launch in launches} == {1}
    assert np.isfinite(run.history[0]["train_loss"])
