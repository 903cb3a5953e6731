"""The tests marked `gpu`, shared among several processes because NVRTC takes most of their time."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tools.gpu.child import Problem, note
from tools.gpu.lab import ROOT, Child, Lab, Outcome, Status

# The one reason to skip that is no failure. Such tests are still not counted as passed.
_EXCUSE = "needs a second GPU"
_NEIGHBOURS = 8  # they tend to need the same kernels, so they go to one process
_ENVIRONMENT = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OMP_NUM_THREADS": "1"}


def run(lab: Lab, deadline: float) -> list[Outcome]:
    on_stand_in = ["-m", "cudasim", "tests/cudasim/test_standin.py"]
    return [run_tests(lab, deadline, on_stand_in if lab.stand_in else ["-m", "gpu"])]


def run_tests(lab: Lab, deadline: float, selection: Sequence[str]) -> Outcome:
    children = [
        Child(lab, run_share, environment=_ENVIRONMENT, selection=selection, n=n, of=lab.workers)
        for n in range(lab.workers)
    ]
    results: dict[str, dict[str, str]] = {}
    for child in children:
        child.wait(deadline)
        for selected in child.notes("selected"):
            results = {test: {"outcome": "not run"} for test in selected} | results
        results |= {t: {"outcome": "stopped", "why": child.problem()} for t in child.notes("began")}
        results |= dict(child.notes("result"))
    counts = Counter(result["outcome"] for result in results.values())
    bad = {test: r for test, r in results.items() if r["outcome"] not in ("passed", _EXCUSE)}
    broken = [child for child in children if child.problem()]
    words = [f"{count} {outcome}" for outcome, count in sorted(counts.items())] or ["no tests"]
    words += dict.fromkeys(child.problem() for child in broken)
    culprits = [test for test, result in bad.items() if result["outcome"] != "not run"]
    summary = ", ".join(words).replace(_EXCUSE, "skipped for want of a second GPU")
    return Outcome(
        "tests",
        Status.PASSED if counts["passed"] and not bad and not broken else Status.FAILED,
        summary + (f". The first: {culprits[0]}" if culprits else ""),
        {"counts": dict(counts), "not_passed": bad, "logs": [child.log() for child in broken]},
    )


def run_share(selection: Sequence[str], n: int, of: int) -> None:
    import pytest

    options = ["-c", str(ROOT / "pyproject.toml"), "-p", "no:cacheprovider", "--tb=short", "-q"]
    status = pytest.main([*options, "--continue-on-collection-errors", *selection], [_Share(n, of)])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise Problem(f"pytest ended with {pytest.ExitCode(status).name}")


class _Share:
    """A pytest plugin that runs the `n`th share of the tests, and notes each as it goes."""

    def __init__(self, n: int, of: int) -> None:
        self._n, self._of = n, of
        self._passing = True

    def pytest_configure(self, config: Any) -> None:
        self._root = config.rootpath

    def pytest_collectreport(self, report: Any) -> None:
        # A module that skips as a whole shows no marks, so its text must tell if it matters.
        path = self._root / report.fspath
        if report.failed or (report.skipped and re.search("cupy|gpu", path.read_text("utf-8"))):
            self._note(report)

    def pytest_collection_finish(self, session: Any) -> None:
        note(selected=[item.nodeid for item in session.items])
        session.items[:] = [
            item for at, item in enumerate(session.items) if at // _NEIGHBOURS % self._of == self._n
        ]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._passing = True
        note(began=nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if not report.passed or (self._passing and report.when == "teardown"):
            self._passing = False
            self._note(report)

    def _note(self, report: Any) -> None:
        why = report.longreprtext[-4000:]
        outcome = _EXCUSE if report.skipped and _EXCUSE in why else report.outcome
        note(result=[report.nodeid, {"outcome": outcome, "why": why}])
