"""What the loop does for a GPU, whichever the model. tests/cudasim/test_models.py has the rest."""

from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import capsnet
from capsnet import InputError, RunError, autograd, gluon, nd
from capsnet.training._feeding import _measures, _uploads
from capsnet.training._fitting import _loop
from tests.cli.running import TINY_FLAGS, capsnet_command
from tests.manual import blocks, executed
from tests.training.helpers import UNDRAWN, same_arrays, steps_without_sync, toy_images, weights_of

DATA = toy_images(30, size=(6, 7))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Normalised(capsnet.Model):
    how_to_shrink = "drop a layer"

    def __init__(self, spec, options):
        super().__init__(spec, options)
        self.net = gluon.nn.Sequential()
        self.net.add(gluon.nn.Dense(4, use_bias=False), gluon.nn.BatchNorm(), gluon.nn.Dense(3))

    def loss(self, x, y, step):
        return {"loss": gluon.loss.SoftmaxCrossEntropyLoss()(self.net(x), y)}

    def predict(self, x):
        return {"scores": nd.softmax(self.net(x))}


class Cusp(Normalised):
    """In the second step of epoch 2, has a finite loss and an infinite gradient."""

    def loss(self, x, y, step):
        loss = super().loss(x, y, step)["loss"]
        if step == 5 and autograd.is_training():
            bias = self.net[2].bias.data()
            loss = loss + nd.sqrt(bias - bias.detach()).sum()
        return {"loss": loss}


def train(model=Normalised, data=DATA, **settings):
    """Four steps to an epoch."""
    settings = {"epochs": 2, "batch_size": 8, "device": "gpu", "verbose": False} | settings
    return capsnet.train(model, data, **UNDRAWN | settings)


def stored(path):
    with h5py.File(path) as file:
        groups = ("parameters", "optimizer")
        return {(group, name): file[group][name][...] for group in groups for name in file[group]}


def test_checkpoints_are_alike_and_move_between_devices(cupy):
    on_cpu, on_gpu = train(device="cpu"), train()
    wanted, got = stored(on_cpu.path / "last.h5"), stored(on_gpu.path / "last.h5")
    assert got.keys() == wanted.keys()
    for key in wanted:
        np.testing.assert_allclose(got[key], wanted[key], 1e-3, 1e-5, equal_nan=False, strict=True)
    for trained, other in ((on_gpu, "cpu"), (on_cpu, "gpu")):
        moved = capsnet.load(trained.path, Normalised, device=other)
        assert moved.model.net[0].weight.data().context.device_type == other
        assert same_arrays(weights_of(moved), weights_of(trained))
        scores = [run.predict(DATA[0])["scores"] for run in (moved, trained)]
        np.testing.assert_allclose(*scores, atol=1e-5, equal_nan=False)


def test_every_command_keeps_to_the_second_gpu(standin):
    x, y = toy_images(9, size=(6, 7))
    np.savez("toy.npz", x_train=x, y_train=y)
    np.save("new.npy", x[:2])
    with standin.recording() as launches:
        for command in (
            ("train", "--data", "toy.npz", "--out", "run", *TINY_FLAGS, "--epochs", 1),
            ("evaluate", "run"),
            ("predict", "run", "new.npy"),
            ("plot", "run", "reconstructions"),
        ):
            capsnet_command(*command, "--device", "gpu:1")
            assert {launch.device for launch in launches} == {1}
            launches.clear()
    assert "0 to 1" in capsnet_command("evaluate", "run", "--device", "gpu:2", status=2).stderr


def test_the_figures_and_the_held_back_count_come_in_one_read(cupy, no_sync, monkeypatch):
    reads = []
    monkeypatch.setattr(_measures, "to_host", lambda array: reads.append(array.size) or array.get())
    with steps_without_sync(no_sync):
        train(epochs=1)
    # The trial, the first save, the epoch with its count, validation, its save and the test.
    assert reads == [1, 1, 2, 1, 1, 1]


def test_the_host_runs_ahead_by_two_batches_and_no_more(standin):
    queued = []
    note = SimpleNamespace(on_step=lambda run, terms: queued.append(len(standin.in_flight) / 2))
    with steps_without_sync(standin.no_sync):
        train(epochs=1, batch_size=4, callbacks=[note])
    assert queued == [1, 2, 2, 2, 2, 2, 2]


@pytest.mark.parametrize(
    ("owner", "name", "mistake", "message"),
    [
        (_uploads, "_pinned_copy", lambda cupy, array: array, "pageable"),
        (_uploads, "_BATCHES_AHEAD", 0, "no launch behind"),
        (_uploads.Uploader, "_release_oldest", lambda self: self._in_flight.popleft(), "freed"),
    ],
)
def test_a_planted_mistake_in_uploads_is_caught(
    standin, monkeypatch, owner, name, mistake, message
):
    monkeypatch.setattr(owner, name, mistake)
    with pytest.raises(RuntimeError, match=message), steps_without_sync(standin.no_sync):
        train()


@pytest.mark.parametrize("dtype", ["u1", "?", ">i2", "f2", ">f4", "f8", "g"])
def test_a_batch_goes_up_as_it_is_stored(cupy, no_sync, dtype):
    batch = np.arange(24).reshape(2, 3, 4).astype(dtype).transpose(2, 0, 1)
    wanted, upload = batch.copy(), _uploads.Uploader(capsnet.gpu())
    with no_sync():
        (copy,) = upload(batch)
    batch[...] = 0
    assert copy.itemsize == (4 if wanted.itemsize > 8 else wanted.itemsize)
    np.testing.assert_array_equal(copy.get(), wanted)


def test_a_bad_label_is_refused_on_the_host(cupy):
    with pytest.raises(InputError, match="7"):
        train(test_data=(DATA[0][:2], [0, 7]))


def diverge(device, message, **settings):
    """The weights after each step of a run that meets a bad gradient."""
    seen = []
    note = SimpleNamespace(on_step=lambda run, terms: seen.append(weights_of(run)))
    with pytest.raises(RunError, match=f"diverged in epoch 2: {message}"):
        train(Cusp, device=device, out="run", callbacks=[note], max_recoveries=0, **settings)
    for file in ("run/best.h5", "run/last.h5"):
        assert same_arrays(weights_of(capsnet.load(file, Cusp, device="cpu")), seen[3])
    return [weights["net.2.bias"] for weights in seen]


@pytest.mark.parametrize("seconds", [0, np.inf])
def test_a_bad_gradient_is_held_back_and_ends_the_run(cupy, monkeypatch, seconds):
    monkeypatch.setattr(_loop, "_SECONDS_BETWEEN_READS", seconds)
    biases = diverge("gpu", "(a|the) gradient.* is not finite")
    assert len(biases) == (8 if seconds else 6)
    assert np.array_equal(biases[5], biases[4])
    assert np.isfinite(biases).all()


@pytest.mark.parametrize("settings", [{}, {"clip_value": 1}, {"clip_norm": 1}])
def test_a_bad_gradient_is_held_back_on_the_cpu_too(settings):
    biases = diverge("cpu", "(a|the) gradient.* is not finite", **settings)
    assert np.array_equal(biases[5], biases[4])


def test_a_full_gpu_names_the_setting_to_lower(standin):
    np.savez("toy.npz", x_train=DATA[0], y_train=DATA[1])
    run, images = train(batch_size=30, epochs=1), DATA[0]
    lower = "GPU 0 ran out of memory. Lower --batch-size .* from 30"
    with standin.largest_allocation(images.nbytes // 2):
        with pytest.raises(RunError, match=f"{lower}.*drop a layer"):
            train(batch_size=30)
        for use in (lambda: run.predict(images), lambda: run.evaluate(toy_images(40, size=(6, 7)))):
            with pytest.raises(RunError, match=lower):
                use()
        flags = ("--data", "toy.npz", *TINY_FLAGS, "--device", "gpu", "--batch-size", 30)
        assert "Lower --batch-size" in capsnet_command("train", *flags, status=1).stderr
    with standin.largest_allocation(8), pytest.raises(RunError, match="weights do not fit"):
        capsnet.load(run.path, Normalised, device="gpu")


@pytest.mark.parametrize(("status", "raised"), [(2, "ran out of memory"), (700, "IllegalAddress")])
def test_of_cudas_own_errors_only_a_lack_of_memory_is_explained(cupy, status, raised):
    def fail(run, figures):
        raise cupy.cuda.runtime.CUDARuntimeError(status)

    with pytest.raises(RuntimeError, match=raised):
        train(callbacks=[fail])


@pytest.mark.parametrize(("value", "precision"), [("0", "full float32"), ("1", "TF32 products")])
def test_the_opening_lines_give_the_precision(standin, monkeypatch, capsys, value, precision):
    monkeypatch.setenv("CUPY_TF32", value)
    train(epochs=1, device="auto", verbose=True)
    assert f"GPU 0, CUDA kernels, {precision}" in capsys.readouterr().err


def test_a_bad_tf32_value_is_refused_before_anything_is_written(standin, monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_TF32", "yes")
    with pytest.raises(InputError, match="CUPY_TF32"):
        train()
    assert not list(tmp_path.iterdir())


def test_the_manuals_example_takes_the_gpu(cupy):
    names = executed(blocks("gpu.md", "python")[0])
    assert (names["x"].context, names["scores"].shape) == (capsnet.gpu(), (4, 10))
    with pytest.raises(ValueError, match=r"cpu\(0\).*gpu\(0\)|gpu\(0\).*cpu\(0\)"):
        names["net"](nd.ones((4, 20)))
