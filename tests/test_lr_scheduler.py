import pytest

from capsnet import lr_scheduler as lr
from capsnet import optimizer

SCHEDULES = [
    (lr.ConstantScheduler(1, warmup_steps=2), [0.5, 1, 1, 1, 1]),
    (lr.FactorScheduler(2, 0.25, base_lr=1), [1, 1, 0.25, 0.25, 0.0625]),
    (lr.ExponentialScheduler(2, 0.25, 0.1, base_lr=1), [1, 0.5, 0.25, 0.125, 0.1]),
    (lr.MultiFactorScheduler([1, 3], 0.5, base_lr=1), [1, 0.5, 0.5, 0.25, 0.25]),
    (lr.PiecewiseScheduler([2, 3], [4, 0.5], base_lr=1), [1, 1, 4, 0.5, 0.5]),
    (lr.PolyScheduler(4, 1, pwr=1), [0.75, 0.5, 0.25, 0, 0]),
    (lr.CosineScheduler(3, 1), [0.75, 0.25, 0, 0, 0]),
]


@pytest.mark.parametrize(("scheduler", "rates"), SCHEDULES)
def test_the_rate_depends_on_the_update_number_alone(scheduler, rates):
    assert [scheduler(update) for update in (5, 4, 3, 2, 1)] == pytest.approx(rates[::-1])


def test_the_optimisers_rate_sets_the_whole_schedule():
    scheduler = lr.CosineScheduler(4, warmup_steps=2)
    optimizer.Adam(learning_rate=2, lr_scheduler=scheduler)
    assert [scheduler(update) for update in (1, 2, 3)] == pytest.approx([1, 2, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lr.FactorScheduler(0), "1 or more"),
        (lambda: lr.FactorScheduler(1, 2), "between 0 and 1"),
        (lambda: lr.MultiFactorScheduler([3, 3]), "must increase"),
        (lambda: lr.PiecewiseScheduler([1, 2], [0.1]), "for each of"),
        (lambda: lr.CosineScheduler(5, warmup_steps=5), "above warmup_steps"),
        (lambda: lr.ConstantScheduler(warmup_mode="cosine"), "'linear' or 'constant'"),
        (lambda: lr.ConstantScheduler(warmup_begin_lr=1), "<= base_lr"),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
