"""Going back after a step that is not finite, and stopping early."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import capsnet
from capsnet import InputError, RunError, autograd, nd
from capsnet.training._storage import _checkpoint
from tests.training.helpers import toy_images, weights_of
from tests.training.models import Slope, at_step, outcome, resume, scripted, signal_at, train

pytestmark = pytest.mark.usefixtures("in_empty_folder")

PLAIN = {"optimizer": "sgd", "momentum": 0, "lr": 0.01, "out": "run"}
SLOPE = np.array([3, 4])


def failing(steps, fault="loss"):
    """A model that goes wrong once for each time that a step is listed."""
    pending = list(steps)

    class Failing(Slope):
        def loss(self, x, y, step):
            terms = super().loss(x, y, step) | {"extra": 0 * y}
            if autograd.is_recording() and step in pending:
                pending.remove(step)
                weight = self.weight.data()
                cusp = nd.sqrt(weight - weight.detach()).sum()
                terms["extra"] = terms["extra"] + (np.inf if fault == "loss" else cusp)
            return terms | {"loss": terms["loss"] + terms["extra"]}

    return Failing


@pytest.mark.parametrize(
    ("fault", "said"),
    [("loss", "loss is inf, extra is inf"), ("gradient", "the gradient of weight is not finite")],
)
def test_a_bad_step_changes_no_weight_and_the_run_goes_back_with_a_lower_rate(fault, said):
    seen = []
    watch = SimpleNamespace(on_step=lambda run, _: seen.append(weights_of(run)["weight"]))
    run = train(failing([7], fault), callbacks=[watch], **PLAIN)
    np.testing.assert_array_equal(seen[7], seen[6])
    np.testing.assert_allclose(weights_of(run)["weight"], 1 - SLOPE * (0.04 + 0.01), atol=1e-6)
    assert [(row["epoch"], row["lr"]) for row in run.history] == [(1, 0.01), (2, 0.0025)]
    log = Path("run/train.log").read_text()
    assert f"training diverged in epoch 2: {said}" in log
    assert "Going back to step 4 with 0.25 times the learning rate (1 of at most 3 times)" in log


@pytest.mark.usefixtures("blank_charts")
def test_the_history_and_the_report_say_that_the_run_went_back():
    run = train(failing([5]), **PLAIN)
    assert [row.get("recoveries") for row in run.history] == [None, 1]
    (page,) = capsnet.load("run", type(run.model)).plot("report", data=toy_images(9))
    assert "diverged, first in epoch 2" in page.read_text(encoding="utf-8")


def test_the_moments_start_afresh_and_the_schedule_goes_on():
    run = train(failing([5]), out="run", schedule="step", decay=0.5)
    state = _checkpoint.read(Path("run/last.h5"), with_optimizer=True).optimizer
    assert (state["num_update"], state["weight.updates"]) == (8, 4)
    np.testing.assert_allclose(state["weight.mean"], SLOPE * (1 - 0.9**4), rtol=1e-5)
    assert run.history[1]["lr"] == pytest.approx(0.001 * 0.5 * 0.25)


def test_a_second_failure_from_one_save_goes_back_to_the_start_of_the_epoch():
    train(failing([6, 6]), checkpoint_steps=1, **PLAIN)
    log = Path("run/train.log").read_text()
    assert log.index("Going back to step 6 with 0.25") < log.index("step 4 with 0.0625")


def test_a_resumed_run_can_still_go_back_to_the_start_of_its_epoch():
    train(failing([6, 6]), checkpoint_steps=2, **PLAIN | {"out": "whole"})
    with pytest.raises(KeyboardInterrupt):
        train(failing([]), checkpoint_steps=2, callbacks=[signal_at(6)], **PLAIN)
    resume(failing([6, 6]))
    assert "step 4 with 0.0625" in Path("run/train.log").read_text()
    assert outcome("run") == outcome("whole")


def test_a_bad_gradient_is_named_though_the_next_would_be_finite():
    with pytest.raises(RunError, match=r"the gradient of weight is not.*well below 0.0025"):
        train(failing([1, 1], "gradient"), max_recoveries=1, **PLAIN)


def test_a_huge_figure_is_shown_briefly():
    train(scripted(1e30), epochs=1, batch_size=99, out="run")
    assert "valid_script 1.0000e+30 " in Path("run/train.log").read_text()


def test_a_run_that_keeps_diverging_stops_and_can_resume_with_a_new_rate():
    model = failing([5] * 3)
    with pytest.raises(RunError, match=r"epoch 2: loss is inf.*gone back 2 times already"):
        train(model, max_recoveries=2, **PLAIN)
    assert capsnet.load("run/last.h5", model).step == 4
    assert "Error: training diverged" in Path("run/train.log").read_text()
    assert resume(model, lr=0.002).history[-1]["lr"] == 0.002


def test_a_resumed_run_keeps_its_lowered_rate():
    train(failing([2]), **PLAIN | {"out": "whole"})
    with pytest.raises(KeyboardInterrupt):
        train(failing([2]), callbacks=[signal_at(6)], **PLAIN)
    resume(failing([]))
    assert outcome("run") == outcome("whole")


def test_a_signal_right_after_a_bad_step_saves_a_good_state():
    with pytest.raises(KeyboardInterrupt):
        train(failing([5]), callbacks=[signal_at(6)], **PLAIN)
    place = _checkpoint.read(Path("run/last.h5")).place
    assert (place.step, place.recoveries) == (4, 1)


def test_a_rate_that_is_really_too_high_is_lowered_until_the_run_converges():
    class Bowl(Slope):
        def loss(self, x, y, step):
            return {"loss": (self.weight.data() ** 4).sum() + 0 * y}

    run = train(Bowl, **PLAIN | {"lr": 4})
    assert run.history[-1]["lr"] == 0.25
    assert run.result["loss"] < 1e-6


@pytest.mark.parametrize(("figures", "kept"), [((np.nan,), 0), ((1, -np.inf), 1)])
def test_a_validation_figure_that_is_not_finite_never_becomes_the_best(figures, kept):
    model = scripted(*figures)
    with pytest.raises(RunError, match=f"epoch {kept + 1}: in validation, script is {figures[-1]}"):
        train(model, epochs=3, batch_size=99, out="run")
    run = capsnet.load("run", model)
    assert run.epoch == len(run.history) == kept


def test_a_bad_weight_that_no_figure_shows_stays_out_of_the_checkpoints():
    class Spare(Slope):
        def __init__(self, spec, options):
            super().__init__(spec, options)
            self.spare = self.params.get("spare", shape=(1,))

    spoil = at_step(6, lambda run: run.model.spare.set_data([np.inf]))
    with pytest.raises(RunError, match="epoch 2: spare is not finite"):
        train(Spare, out="run", max_recoveries=0, callbacks=[spoil])
    assert np.isfinite(weights_of(capsnet.load("run/last.h5", Spare))["spare"]).all()


def test_patience_stops_the_run_and_more_of_it_lets_the_run_go_on():
    model = scripted(3, 1, 2, 2, 0, 5)
    run = train(model, epochs=6, batch_size=99, patience=2, out="run")
    assert (len(run.history), run.epoch) == (4, 2)
    assert "valid_script has not improved since epoch 2" in Path("run/train.log").read_text()
    assert len(resume(model).history) == 4
    run = resume(model, patience=3)
    assert (len(run.history), run.epoch) == (6, 5)


@pytest.mark.parametrize(("monitor", "epochs"), [(None, 2), ("valid_loss", 3)])
def test_the_user_may_choose_the_figure(monitor, epochs):
    run = train(scripted(1, 2, 3), epochs=3, batch_size=99, patience=1, monitor=monitor)
    assert len(run.history) == epochs


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"monitor": "lable"}, "setting monitor is 'lable'.*Did you mean 'label'"),
        ({"patience": 1, "valid_fraction": 0}, "this run has none"),
    ],
)
def test_early_stopping_that_cannot_work_is_refused(settings, said):
    with pytest.raises(InputError, match=said):
        train(Slope, **settings)
