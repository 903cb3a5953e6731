import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest

import capsnet
from capsnet import InputError, RunError, autograd
from capsnet.data import _batches, _spool
from capsnet.training._fitting import _signals
from capsnet.training._storage import _checkpoint
from tests.cli.running import TINY_FLAGS, capsnet_command
from tests.small_models import SMALL, small_data
from tests.training.helpers import save_toy, toy_images, tree
from tests.training.models import Noisy, Slope, at_step, outcome, resume, scripted, signal_at, train

pytestmark = pytest.mark.usefixtures("in_empty_folder")

# Four steps to a pass, on 27 training rows.
EVERYTHING = {
    "shift": 2,
    "flip": True,
    "resized_crop": 0.5,
    "balance": True,
    "schedule": "cosine",
    "warmup_steps": 2,
    "passes": 2,
    "max_steps": 7,
}


def interrupted(model, step, data=None, **settings):
    with pytest.raises(KeyboardInterrupt):
        train(model, data, callbacks=[signal_at(step)], **{"out": "run"} | settings)


@pytest.mark.parametrize("step", [1, 4, 5, 7, 8, 14])
def test_a_run_that_stops_after_any_step_ends_as_an_unbroken_one(step):
    whole = train(Noisy, out="whole", **EVERYTHING)
    interrupted(Noisy, step, **EVERYTHING)
    assert capsnet.load("run/last.h5", Noisy).step == step
    capsnet.random.seed(step)
    assert resume(Noisy).result == whole.result
    assert outcome("run") == outcome("whole")


@pytest.mark.parametrize("model", SMALL)
def test_every_model_resumes_exactly_also_twice_in_an_epoch(model):
    data, settings = small_data(model, 30), SMALL[model] | {"epochs": 2, "passes": 1}
    train(model, data, out="whole", **settings)
    interrupted(model, 5, data, **settings)
    with pytest.raises(KeyboardInterrupt):
        resume(None, data=data, callbacks=[signal_at(6, signal.SIGTERM)])
    resume(None, data=data)
    assert outcome("run") == outcome("whole")


def test_a_calibrated_run_validates_as_an_unbroken_one():
    data, settings = small_data("dvi", 60), SMALL["dvi"] | {"passes": 1, "valid_fraction": 0.4}
    settings |= {"calibration_fraction": 0.3}
    whole = train("dvi", data, out="whole", **settings)
    interrupted("dvi", 1, data, **settings)
    assert resume(None, data=data).result == whole.result
    assert outcome("run") == outcome("whole")


def test_rows_on_disk_resume_within_a_window(monkeypatch):
    monkeypatch.setattr(_spool, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(_batches, "_SHUFFLED_BYTES", 16 * 3 * 6 * 6)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
    settings = {"image_size": 6, "crop": "random", "optimizer": "sgd"}
    train(Noisy, out="whole", **settings)
    interrupted(Noisy, 5, **settings)
    resume(Noisy)
    assert outcome("run") == outcome("whole")


def test_a_signal_during_validation_does_not_wait_for_its_end():
    validated = []

    class Stopping(Slope):
        def loss(self, x, y, step):
            if step and not autograd.is_training():
                validated.append(step)
                if len(validated) == 1:
                    signal.raise_signal(signal.SIGTERM)
            return super().loss(x, y, step)

    with pytest.raises(KeyboardInterrupt):
        train(Stopping, out="run", valid_fraction=0.8)
    assert validated == [1]
    resume(Stopping)
    train(Slope, out="whole", valid_fraction=0.8)
    assert outcome("run") == outcome("whole")


def test_a_second_ctrl_c_stops_at_once_and_handlers_are_given_back(monkeypatch):
    monkeypatch.setattr(_signals, "_SECONDS_OF_ONE_PRESS", -1)
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    interrupted(Slope, 6)
    assert capsnet.load("run/last.h5", Slope).step == 4
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before


def test_a_signal_during_the_last_save_is_not_lost():
    with pytest.raises(KeyboardInterrupt, match="resume="):
        train(Slope, epochs=1, callbacks=[lambda *_: signal.raise_signal(signal.SIGTERM)])


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs SIGHUP")
def test_a_hang_up_saves_the_run_unless_it_is_ignored():
    def hang_up(run):
        assert signal.getsignal(signal.SIGHUP) != signal.SIG_DFL
        signal.raise_signal(signal.SIGHUP)

    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt):
            train(Slope, out="run", callbacks=[at_step(2, hang_up)])
        assert capsnet.load("run/last.h5", Slope).step == 2
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        assert resume(Slope, callbacks=[at_step(3, hang_up)]).step == 8
    finally:
        signal.signal(signal.SIGHUP, before)


def test_sigterm_before_training_is_an_interrupt_that_leaves_nothing(tmp_path):
    class Stopping(Slope):
        def __init__(self, spec, options):
            assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        train(Stopping)
    assert not tree(tmp_path)


def test_a_closed_pipe_does_not_change_the_exit_status():
    command = [sys.executable, "-m", "capsnet", "train", "--data", save_toy("toy.npz"), *TINY_FLAGS]
    reader, writer = os.pipe()
    os.close(reader)
    statuses = [
        subprocess.run([*command, "--out", "run"], stdout=writer, stderr=writer).returncode
        for _ in ("trains", "is refused")
    ]
    os.close(writer)
    assert statuses == [0, 2]


def test_a_run_may_train_in_a_thread():
    thread = threading.Thread(target=train, args=(Slope,), kwargs={"out": "run"})
    thread.start()
    thread.join()
    assert capsnet.load("run", Slope).epoch == 2


def test_more_epochs_extend_a_finished_run():
    train(Noisy, out="whole", epochs=4, schedule="exponential")
    train(Noisy, out="run", schedule="exponential")
    before = outcome("run")
    resume(Noisy)
    assert outcome("run") == before
    resume(Noisy, epochs=4)
    assert outcome("run") == outcome("whole")
    assert json.loads(Path("run/config.json").read_text())["epochs"] == 4


def test_the_command_says_how_to_go_on_and_that_works(monkeypatch):
    save_toy("toy.npz")
    model = "tests.training.models:Slope"
    start = ["train", "--model", model, "--data", "toy.npz", "--out", "my run", "--epochs", "2"]
    with monkeypatch.context() as patch:
        patch.setattr(Slope, "summarize", lambda *_: stop_once_started() or {}, raising=False)
        said = capsnet_command(*start, "--set", "report=false", status=130).stderr
    command = shlex.split(said.splitlines()[-1])
    assert command == ["capsnet", "train", "--resume", "my run", "--model", model]
    shown = capsnet_command(*command[1:])
    assert "resuming after step 1, with 1 of 2 epochs done" in shown.stderr
    log = Path("my run/train.log").read_text()
    for line in (said + shown.stderr + shown.stdout).splitlines():
        assert line in log


def test_the_command_to_go_on_does_not_take_a_folder_for_a_flag():
    with pytest.raises(KeyboardInterrupt, match=r"--resume \./-run "):
        train(Slope, save_toy("toy.npz"), out="-run", callbacks=[signal_at(1)])


def stop_once_started():
    if Path("my run/last.h5").exists():
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x, y: (x[:-10], y[:-10]), "its 27 training rows are now 18"),
        (lambda x, y: (np.where(x == 7, 8, x), y), "training inputs"),
        (lambda x, y: (x, np.array([*"abc"])[y]), "class names differ"),
        (lambda x, y: (x, (y + 1) % 3), "training labels"),
    ],
)
def test_changed_data_is_noticed_and_named(change, said, tmp_path):
    interrupted(Slope, 2)
    before = tree(tmp_path)
    with pytest.raises(InputError, match=f"has changed since this run started: .*{said}"):
        resume(Slope, data=change(*toy_images(30)))
    assert tree(tmp_path) == before


def test_a_run_and_its_data_may_move_and_its_origin_may_go():
    data = save_toy("toy.npz")
    train(Noisy, data, out="first", epochs=1)
    train(Noisy, data, out="whole", init_from="first")
    interrupted(Noisy, 3, data, init_from="first")
    shutil.rmtree("first")
    Path("run").rename("moved")
    Path(data).rename("other.npz")
    with pytest.raises(InputError, match="does not exist"):
        capsnet.train(Noisy, resume="moved")
    resume(Noisy, "moved", "other.npz")
    assert outcome("moved") == outcome("whole")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"batch_size": 4}, "batch_size=8, and with another value"),
        ({"seed": 1}, "seed=0"),
        ({"epochs": 1}, "has reached epoch 2"),
        ({"out": "other"}, "keeps its own folder"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"resume": "run/best.h5"}, "without their optimiser"),
        ({"resume": "nothing"}, "does not exist, so there is nothing to resume"),
        ({"resume": "."}, "has no last.h5"),
        ({"data": None}, "was given as arrays"),
        ({"model": None}, "never imports code"),
    ],
)
def test_what_cannot_resume_says_why_and_changes_nothing(changes, said, tmp_path):
    interrupted(Slope, 5)
    before = tree(tmp_path)
    with pytest.raises(InputError, match=said):
        capsnet.train(**{"model": Slope, "data": toy_images(30), "resume": "run"} | changes)
    assert tree(tmp_path) == before


def test_a_second_process_on_the_same_run_is_refused():
    refusals = []

    def intrude(run):
        for attempt in (lambda: resume(Slope), lambda: train(Slope, out="run")):
            with pytest.raises(InputError) as refusal:
                attempt()
            refusals.append(str(refusal.value))

    train(Slope, out="run", callbacks=[at_step(2, intrude)])
    assert "another process is training in run" in refusals[0]
    assert "already holds a run, which --resume continues" in refusals[1]
    assert resume(Slope, epochs=3).epoch == 3


def test_a_checkpoint_with_any_byte_changed_is_called_damaged_or_reads_the_same():
    interrupted(Noisy, 5)
    path, expected = Path("run/last.h5"), outcome("run")
    whole, refusals = path.read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(whole), size=40):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            assert outcome("run") == expected
        except InputError:
            refusals += 1
    assert refusals > 20
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"last.h5 is damaged.*init_from=run/best.h5"):
        resume(Noisy)


def test_damage_to_any_dataset_is_named_and_changes_nothing(tmp_path):
    interrupted(Slope, 2)
    path, places = Path("run/last.h5"), []
    with h5py.File(path) as file:
        file.visititems(
            lambda _, each: (
                places.append(each.id.get_chunk_info(0).byte_offset)
                if isinstance(each, h5py.Dataset)
                else None
            )
        )
    assert len(places) == 12
    whole = path.read_bytes()
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        before = tree(tmp_path)
        with pytest.raises(InputError, match=r"is damaged.*\)\. Copy it again, or start a new run"):
            resume(Slope)
        assert tree(tmp_path) == before


def test_a_checkpoint_from_a_newer_release_says_to_upgrade():
    interrupted(Slope, 2)
    with h5py.File("run/last.h5", "r+") as file:
        file.attrs["format_version"] = _checkpoint.FORMAT_VERSION + 1
    with pytest.raises(InputError, match=r"Upgrade capsnet\.$"):
        resume(Slope)


def test_the_latest_checkpoints_are_kept_and_stand_in_for_a_damaged_one():
    settings = {"checkpoint_steps": 3, "keep_checkpoints": 3}
    train(Noisy, out="whole", **settings)
    kept = sorted(Path("whole/checkpoints").iterdir())
    assert [capsnet.load(path, Noisy).step for path in kept] == [4, 6, 8]
    interrupted(Noisy, 7, **settings)
    os.truncate("run/last.h5", 1000)
    with pytest.raises(InputError, match=r"--resume run/checkpoints/step-000000006.h5"):
        resume(Noisy)
    resume(Noisy, "run/checkpoints/step-000000006.h5")
    assert outcome("run") == outcome("whole")


@pytest.mark.parametrize(("kept", "best"), [(4, 1), (3, 2)])
def test_going_back_to_a_kept_checkpoint_leaves_the_later_best_behind(kept, best):
    model = scripted(1, 2, 3, 0)
    train(model, out="run", epochs=4, batch_size=99, keep_checkpoints=kept)
    run = resume(model, "run/checkpoints/step-000000002.h5", epochs=2)
    assert run.epoch == capsnet.load("run", model).epoch == best


def test_the_best_checkpoint_learns_where_the_data_has_moved():
    model = scripted(1, 2, 3)
    train(model, save_toy("toy.npz"), out="run", batch_size=99)
    run = resume(model, data=Path("toy.npz").rename("moved.npz"), epochs=3)
    loaded = capsnet.load("run", model)
    assert (loaded.epoch, loaded.model.spec) == (1, run.model.spec)
    assert loaded.evaluate() == run.result


def test_a_stray_checkpoint_takes_over_no_folder(tmp_path):
    train(Slope, out="run")
    train(Slope, out="other", seed=1)
    shutil.copy("run/last.h5", "other/copy.h5")
    Path("notes.txt").write_text("mine")
    before = tree(tmp_path)
    for file, said in [("other/copy.h5", "a folder of its own"), ("notes.txt", "not a checkpoint")]:
        with pytest.raises(InputError, match=said):
            resume(Slope, file)
    assert tree(tmp_path) == before


def test_another_model_or_a_path_that_cannot_be_read_is_refused():
    train("vae", out="run", **SMALL["vae"])
    with pytest.raises(InputError, match="this run trains the model vae"):
        resume("conv-vae")
    with pytest.raises(InputError):
        resume(None, "x" * 300)


def test_the_clock_saves_too_and_changes_nothing():
    saved = []
    watch = at_step(3, lambda run: saved.append(capsnet.load("run/last.h5", Noisy).step))
    train(Noisy, out="run", checkpoint_minutes=1e-9, callbacks=[watch])
    train(Noisy, out="whole")
    assert saved == [2]
    assert outcome("run") == outcome("whole")


@pytest.mark.parametrize("step", [5, 8])
def test_a_lost_best_checkpoint_does_not_lose_the_run(step):
    interrupted(Slope, step)
    Path("run/best.h5").write_bytes(b"")
    assert resume(Slope).epoch == capsnet.load("run", Slope).epoch == 2
    assert "best.h5 is missing or damaged" in Path("run/train.log").read_text()


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run_goes_on_later(tmp_path):
    resource = pytest.importorskip("resource")
    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), {}

    def fill_disk(run, figures):
        before.update(tree(tmp_path))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))

    try:
        with pytest.raises(RunError, match=r"cannot write to run: File too large.*--resume"):
            train(Noisy, out="run", callbacks=[fill_disk])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    changed = [path.name for path, content in tree(tmp_path).items() if before[path] != content]
    assert changed == ["train.log"]
    resume(Noisy)
    train(Noisy, out="whole")
    assert outcome("run") == outcome("whole")


def test_a_folder_that_goes_away_is_a_clear_error():
    with pytest.raises(RunError, match="cannot write to run: No such file"):
        train(Slope, out="run", callbacks=[at_step(2, lambda run: Path("run").rename("moved"))])
    assert resume(Slope, "moved").epoch == 2
