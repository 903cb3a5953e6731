"""The log is read back by TensorBoard's own reader, which checks each record's checksum."""

import io
import math
import sys

import pytest
from PIL import Image

import capsnet
from capsnet import InputError, RunError
from capsnet.export import _events
from capsnet.training._feeding._measures import Means
from capsnet.training._fitting import _loop
from tests.training.helpers import same_arrays, toy_images, tree, weights_of
from tests.training.watched import Watched, train

reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
serving = pytest.importorskip("tensorboard.backend.event_processing.plugin_event_accumulator")
DATA = toy_images(30)  # Four steps to an epoch.


def read(run):
    return reading.EventAccumulator(str(run / "tensorboard"), {"images": 0}).Reload()


def points(log, tag):
    return {event.step: event.value for event in log.Scalars(tag)}


@pytest.mark.usefixtures("blank_charts")
def test_scalars_come_every_few_steps_and_every_epoch_and_pictures_with_them(tmp_path):
    losses = {}

    class Listener:
        def on_step(self, run, terms):
            losses[run.step] = terms["loss"].asnumpy().mean()

    settings = {"tensorboard": None, "log_every": 3, "epochs": 3, "report": True}
    run = train(DATA, tmp_path, callbacks=[Listener()], **settings)
    log = read(tmp_path)
    assert points(log, "step/loss") == pytest.approx({n: losses[n] for n in (3, 6, 9, 12)})
    for tag, name in [
        ("train/loss", "train_loss"),
        ("valid/loss", "valid_loss"),
        ("progress/lr", "lr"),
    ]:
        assert points(log, tag) == pytest.approx({4 * r["epoch"]: r[name] for r in run.history})
    assert points(log, "result/accuracy") == pytest.approx({run.step: run.result["accuracy"]})

    pictures = log.Images("model/examples")
    assert [picture.step for picture in pictures] == [4, 8, 12]
    decoded = Image.open(io.BytesIO(pictures[0].encoded_image_string))
    assert decoded.size == (pictures[0].width, pictures[0].height) == (43, 12)
    assert log.Images("model/examples.gif")[0].encoded_image_string.startswith(b"GIF")
    [confusion] = log.Images("result/confusion")
    assert confusion.encoded_image_string == (tmp_path / "confusion.png").read_bytes()
    assert "tensorflow" not in sys.modules


def test_a_long_run_is_pictured_ten_times_and_trains_as_without_a_log(tmp_path):
    logged = train(DATA, tmp_path / "a", tensorboard=True, epochs=15, batch_size=30)
    steps = [picture.step for picture in read(logged.path).Images("model/examples")]
    assert steps == [2, 3, 5, 6, 8, 9, 11, 12, 14, 15]
    plain = train(DATA, tmp_path / "b", epochs=15, batch_size=30)
    assert same_arrays(weights_of(logged), weights_of(plain))
    assert not (plain.path / "tensorboard").exists()


def test_no_step_reads_its_figures_from_the_device(tmp_path, monkeypatch):
    reads, counts, read_means = [], [], Means.read
    monkeypatch.setattr(Means, "read", lambda means: reads.append(1) or read_means(means))
    monkeypatch.setattr("capsnet.training._fitting._events._SECONDS_BETWEEN_READS", float("inf"))

    class Listener:
        def on_step(self, run, terms):
            counts.append(len(reads))

    train(DATA, tmp_path, tensorboard=True, log_every=1, epochs=1, callbacks=[Listener()])
    assert counts == 4 * counts[:1]
    assert list(points(read(tmp_path), "step/loss")) == [1, 2, 3, 4]


def test_the_steps_before_a_divergence_are_kept(tmp_path, monkeypatch):
    class Diverging(Watched):
        def loss(self, x, y, step):
            return {"loss": super().loss(x, y, step)["loss"] * (float("inf") if step == 3 else 1)}

    monkeypatch.setattr(_loop, "_SECONDS_BETWEEN_READS", float("inf"))
    with pytest.raises(RunError, match="diverged"):
        train(DATA, tmp_path, Diverging, tensorboard=True, log_every=1)
    assert points(read(tmp_path), "step/loss")[4] == float("inf")


def served_steps(run, tag):
    log = serving.EventAccumulator(str(run / "tensorboard")).Reload()
    return [event.step for event in log.Tensors(tag)]


def test_steps_that_are_taken_again_after_a_divergence_replace_the_first_try(tmp_path):
    faults = [6]

    class Stumbling(Watched):
        def loss(self, x, y, step):
            factor = faults.pop() * math.inf if step in faults else 1
            return {"loss": super().loss(x, y, step)["loss"] * factor}

    train(DATA, tmp_path, Stumbling, tensorboard=True, log_every=1)
    assert not faults
    assert served_steps(tmp_path, "step/loss") == list(range(1, 9))
    assert served_steps(tmp_path, "valid/loss") == [4, 8]
    assert all(map(math.isfinite, points(read(tmp_path), "step/loss").values()))


def test_resuming_replaces_what_was_logged_after_its_checkpoint(tmp_path):
    train(DATA, tmp_path, tensorboard=True, log_every=2, epochs=3, keep_checkpoints=3)
    first = min((tmp_path / "checkpoints").iterdir())
    run = capsnet.train(Watched, DATA, resume=first, epochs=2, lr=0.1, verbose=False)
    assert served_steps(tmp_path, "step/loss") == [2, 4, 6, 8]
    assert served_steps(tmp_path, "valid/loss") == [4, 8]
    wanted = {4 * row["epoch"]: row["valid_loss"] for row in run.history}
    assert points(read(tmp_path), "valid/loss") == pytest.approx(wanted)


def test_a_log_that_cannot_be_written_costs_one_warning(tmp_path, capsys):
    (tmp_path / "tensorboard").write_text("mine")
    assert train(DATA, tmp_path, tensorboard=True, log_every=1).result
    assert capsys.readouterr().err.count("Warning: the log for TensorBoard ends here") == 1
    assert (tmp_path / "tensorboard").read_text() == "mine"


def test_without_the_extra_only_asking_for_a_log_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    assert not _events.is_installed()
    with pytest.raises(InputError, match="pip install tensorboard"):
        train(DATA, tmp_path / "run", tensorboard=True)
    assert tree(tmp_path) == {}
    assert not (train(DATA, tmp_path / "run", tensorboard=None).path / "tensorboard").exists()
