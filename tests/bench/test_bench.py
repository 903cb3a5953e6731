import numpy as np
import pytest

for package in "psutil", "torch", "jax":
    pytest.importorskip(package, reason="needs the bench extra")

from tools.bench import contenders, formulas, worker  # noqa: E402
from tools.bench.__main__ import _report  # noqa: E402
from tools.bench.race import Time, _summary, check, race, results_of  # noqa: E402
from tools.bench.workloads import Row  # noqa: E402

TINY = Row("tiny", "capsule_layer", (3, 7, 4, 5, 2), ratio=3, megabytes=100)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({}, "gives no v"),
        ({"v": np.ones(3)}, r"no v of shape \(2,\)"),
        ({"v": np.array([1, 1.01])}, "v is off by 7.1e-03"),
        ({"v": np.array([1, np.nan])}, "v is off by nan"),
    ],
)
def test_a_wrong_result_stops_the_benchmark(results, message):
    with pytest.raises(RuntimeError, match=message):
        check("peer", results, {"v": np.ones(2)})


def test_every_framework_is_checked_and_then_timed():
    entries = {"ours": contenders.ours(TINY)}
    for peer, routing in zip(["PyTorch eager", "JAX"], [*formulas.ROUTINGS][1:], strict=True):
        picks = {"routing": routing, "allocator": "retain"}
        entries[peer] = contenders.peer_entry(peer, TINY, picks)
    reference = results_of(contenders.reference(TINY))
    times = race(entries, reference, turns=1)
    assert list(times) == list(entries)
    assert all(time.milliseconds > 0 and time.peak_megabytes > 10 for time in times.values())
    with pytest.raises(RuntimeError, match="ours is wrong: u"):
        race(entries, reference | {"u": -reference["u"]}, turns=1)


def test_disturbed_turns_do_not_count():
    turns = [worker.Turn([1, 3], 0.0, 50), worker.Turn([90, 90, 90], 0.5, 60)]
    assert _summary(turns, wanted=1) == Time(2, 60, quiet=True)
    assert not _summary(turns, wanted=2).quiet


@pytest.mark.parametrize(("fastest", "megabytes", "met"), [(31, 90, 1), (29, 90, 0), (31, 101, 0)])
def test_the_target_is_against_the_fastest_peer(fastest, megabytes, met):
    run = {peer: Time(99, 999, True) for peer in contenders.PEERS}
    run |= {"JAX": Time(fastest, 999, True), "ours": Time(10, megabytes, True)}
    cells, on_target = _report("ours", TINY, [run])
    assert (on_target, "MISSED" in cells[-1]) == (met, not met)
