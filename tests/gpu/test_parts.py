"""Each part of tools/gpu_check.py fails when it should."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

from capsnet import kernels
from tests.kernels import routing_oracle
from tools.bench.capsules.inputs import squash_inputs
from tools.gpu import bench, epochs, sanitizer, suite, trials
from tools.gpu.lab import Outcome, Status
from tools.gpu.report import Report
from tools.gpu.rows import COMPILED, EAGER, GRAPHS, OURS, PEERS, ROWS
from tools.gpu.trials import Trial

pytestmark = pytest.mark.cudasim

SAMPLE = """
import os, pytest
pytestmark = pytest.mark.gpu
@pytest.fixture
def spoilt():
    yield
    raise RuntimeError
def test_passes(): pass
def test_second(): pytest.skip("needs a second GPU")
def test_skips(): pytest.skip("needs a real GPU")
def test_fails(): assert 1 == 2
def test_teardown(spoilt): pass
def test_crashes(): os._exit(3)
def test_never(): pass
def test_never_either(): pass
def test_in_another_process(): pass
"""


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    return ["-m", "gpu", "--rootdir", str(tmp_path), str(tmp_path / "test_sample.py")]


def test_every_test_is_accounted_for(lab, deadline, sample):
    lab.workers = 2
    outcome = suite.run_tests(lab, deadline, sample)
    assert outcome.status is Status.FAILED
    assert outcome.details["counts"]["passed"] == 2
    assert {k.split("::")[1]: v["outcome"] for k, v in outcome.details["not_passed"].items()} == {
        "test_skips": "skipped",
        "test_fails": "failed",
        "test_teardown": "failed",
        "test_crashes": "stopped",
        "test_never": "not run",
        "test_never_either": "not run",
    }


@pytest.mark.parametrize(
    ("chosen", "status"),
    [("passes or second", Status.PASSED), ("passes or skips", Status.FAILED), ("second", "FAILED")],
)
def test_a_skip_is_not_a_pass(lab, deadline, sample, chosen, status):
    assert suite.run_tests(lab, deadline, [*sample, "-k", chosen]).status == status


def test_a_module_of_gpu_tests_may_not_skip_as_a_whole(lab, deadline, sample, tmp_path):
    modules = [tmp_path / f"test_{name}.py" for name in ("gpu", "other")]
    for path in modules:
        path.write_text(f"import pytest\npytest.importorskip('absent_{path.stem}')")
    outcome = suite.run_tests(lab, deadline, [*sample, *map(str, modules), "-k", "passes"])
    assert (outcome.status, list(outcome.details["not_passed"])) == ("FAILED", ["test_gpu.py"])


@pytest.mark.parametrize(
    ("script", "summary"),
    [
        ("echo '========= ERROR SUMMARY: 2 errors'; exit 9", "2 errors"),
        ("echo '========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)'", "hazard"),
        ("echo '========= ERROR SUMMARY: 0 errors'", "ended with status 0"),
    ],
)
def test_the_sanitizer_must_run_the_kernels_and_find_nothing(
    lab, deadline, tmp_path, monkeypatch, script, summary
):
    (tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "compute-sanitizer").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    outcomes = sanitizer.run(lab, deadline)
    assert [(each.status, summary in each.summary) for each in outcomes] == [("FAILED", True)] * 4


def test_an_absent_sanitizer_is_reported(lab, deadline, tmp_path, monkeypatch):
    for name in "PATH", "CUDA_PATH":
        monkeypatch.setenv(name, str(tmp_path))
    assert [each.status for each in sanitizer.run(lab, deadline)] == [Status.UNAVAILABLE]


@pytest.mark.parametrize("losses", [(1, 1, 1), (2, np.nan, 1), (2, 1, 1.1)])
def test_an_epoch_must_learn_and_agree_with_the_cpu(losses):
    assert epochs.judge(*losses) is Status.FAILED


def test_every_public_kernel_has_a_row():
    assert set(kernels.__all__) <= {row.function for row in ROWS.values() if row.peers == PEERS}


def test_a_wrong_result_is_not_timed_and_the_next_trial_is(standin, lab, deadline):
    pytest.importorskip("psutil", reason="needs the bench extra")
    s, _ = squash_inputs(*ROWS["squash"].tiny_sizes)
    np.savez(lab.scratch / "squash", v=np.apply_along_axis(routing_oracle.squash, -1, s))
    np.savez(lab.scratch / "route_votes", v=np.ones((3, 10, 16)))
    team = [Trial("route_votes", OURS, {}), Trial("squash", OURS, {})]
    wrong, right = bench.race(lab, [team], deadline)
    assert "capsnet is wrong: v is off by" in wrong["error"]
    assert ("ms" in wrong, right["ms"] > 0) == (False, True)


@pytest.mark.parametrize(
    ("graphs", "status", "exit_status"),
    [({"ms": 3.1}, "passed", 0), ({"ms": 2.9}, "MISSED", 3), ({"error": "slow"}, "FAILED", 1)],
)
def test_the_target_is_against_the_fastest_form(tmp_path, graphs, status, exit_status):
    times = [(OURS, {"ms": 1}), (EAGER, {"ms": 9}), (COMPILED, {"ms": 5}), (GRAPHS, {"ms": 7})]
    results = [Trial("squash", who, {})._asdict() | t for who, t in [*times, (GRAPHS, graphs)]]
    outcome = bench.judge("squash", results, stand_in=False)
    absent = Outcome("sanitizer", Status.UNAVAILABLE, "")
    report = Report(tmp_path, stand_in=False, parts={"both": [outcome, absent]})
    assert (outcome.status, report.exit_status()) == (status, exit_status)
    assert ("incomplete" in report.table()) == ("error" in graphs)


@pytest.fixture
def backends():
    backends = pytest.importorskip("torch", reason="needs the bench extra").backends
    matmul, cudnn = backends.cuda.matmul, backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark
    yield backends
    matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = before


def test_both_sides_get_the_rows_precision(lab, backends):
    for team in bench._our_teams(lab):
        for name in (trial.row for trial in team):
            tf32 = "TF32" in name
            trials._set_precision(Trial(name, EAGER, {}))
            assert (backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32) == (tf32, tf32)
            assert bench._environment(team[0]) == {"CUPY_TF32": "1" if tf32 else "0"}


def test_a_time_is_that_of_one_call_between_events(standin, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("time.perf_counter", lambda: clock.now)

    def step():
        clock.now += 0.002

    assert trials.measure(step, samples=3) == pytest.approx({"ms": 2, "least_ms": 2, "most_ms": 2})
