"""The race against PyTorch. Processes prepare side by side, and are timed one at a time."""

import time
from collections.abc import Sequence
from itertools import chain

from tools.gpu.lab import Child, Lab, Note, Outcome, Status, deadlines
from tools.gpu.rows import COMPILED, EAGER, GRAPHS, OURS, PEERS, ROWS
from tools.gpu.trials import Trial, run_trials, save_references

_PREPARING = 0.8  # of a round's time


def run(lab: Lab, deadline: float) -> list[Outcome]:
    steps = deadlines(deadline, [8, 7, 10])  # the references, and then two rounds
    references = Child(lab, save_references, scratch=str(lab.scratch), stand_in=lab.stand_in)
    references.wait(next(steps))
    if references.problem():
        return [references.failure("bench: float64 references")]
    # One process for all eager forms, since cuDNN tunes itself best with the GPU to itself.
    eager = [Trial(name, EAGER, form) for name, row in ROWS.items() for form in row.forms()]
    results = race(lab, [*_our_teams(lab), eager], next(steps))
    results += race(lab, _compiled_teams(lab, results), next(steps))
    return [judge(name, results, lab.stand_in) for name in ROWS]


def race(lab: Lab, teams: Sequence[list[Trial]], deadline: float) -> list[Note]:
    """Runs each team in a process. Gives each trial with its times or its error."""
    ready_by = time.monotonic() * (1 - _PREPARING) + deadline * _PREPARING
    children = [
        Child(
            lab,
            run_trials,
            environment=_environment(team[0]),
            simulated=lab.stand_in,
            trials=team,
            scratch=str(lab.scratch),
            stand_in=lab.stand_in,
            ready_by=ready_by,
        )
        for team in teams
    ]
    for child in children:
        child.wait(ready_by, until="ready")
    results = []
    for team, child in zip(teams, children, strict=True):
        child.resume()
        halfway = (time.monotonic() + deadline) / 2  # one that hangs leaves time for the rest
        child.wait(deadline if child is children[-1] else halfway, until="returned")
        child.end()
        noted = dict(child.notes("trial"))
        lost = {"error": "out of time" if child.notes("returned") else child.problem()}
        entries = [trial._asdict() | noted.get(n, lost) for n, trial in enumerate(team)]
        if failed := [result for result in entries if "error" in result]:
            failed[0]["log"] = child.log()
        results += entries
    return results


def judge(name: str, results: Sequence[Note], stand_in: bool) -> Outcome:
    """A row meets its target only if every form was right and was timed."""
    row = ROWS[name]
    trials = [result for result in results if result["row"] == name]
    best = {who: _fastest(trials, name, who).get("ms") for who in (OURS, *PEERS)}
    peer = min(filter(None, (best[who] for who in PEERS)), default=None)
    ratio = peer / best[OURS] if peer and best[OURS] else None
    if failed := [trial for trial in trials if "error" in trial]:
        status = Status.FAILED
        form = ", ".join([failed[0]["who"], *failed[0]["form"].values()])
        summary = f"{len(failed)} of {len(trials)} forms not timed. {form}: {failed[0]['error']}"
    else:
        status = Status.PASSED if stand_in or ratio >= row.target else Status.MISSED
        summary = f"all {len(trials)} forms match float64"
        summary += f", but ours is under {row.target}x" * (status is Status.MISSED)
    details = {
        "sizes": row.work(stand_in).sizes,
        "best_ms": best,
        "ratio": ratio,
        "target": row.target,
        "trials": trials,
    }
    return Outcome(f"bench: {name}", status, summary, details)


def _fastest(results: Sequence[Note], name: str, who: str) -> Note:
    timed = [r for r in results if (r["row"], r["who"]) == (name, who) and "ms" in r]
    return min(timed, key=lambda result: result["ms"], default={})


def _our_teams(lab: Lab) -> list[list[Trial]]:
    return [
        team
        for tf32 in (False, True)
        for team in _deal(lab, [[Trial(n, OURS, {})] for n, r in ROWS.items() if r.tf32 == tf32])
    ]


def _compiled_teams(lab: Lab, results: Sequence[Note]) -> list[list[Trial]]:
    """Every form, but only around the convolution that was fastest eagerly.

    The compiler leaves convolutions to the same libraries, and all pairs would take too long.
    """
    pairs = []
    for name, row in ROWS.items():
        conv = _fastest(results, name, EAGER).get("form", row.forms()[0]).get("conv")
        forms = [form for form in row.forms() if form.get("conv") == conv]
        for form in forms[: 1 if lab.stand_in else None]:
            pairs.append([Trial(name, who, form) for who in (GRAPHS, COMPILED) if who in row.peers])
    return _deal(lab, list(filter(None, pairs)))


def _deal(lab: Lab, groups: list[list[Trial]]) -> list[list[Trial]]:
    count = min(lab.workers, len(groups))
    return [list(chain(*groups[n::count])) for n in range(count)]


def _environment(trial: Trial) -> dict[str, str]:
    if trial.who == OURS:
        return {"CUPY_TF32": str(int(ROWS[trial.row].tf32))}
    # There is a process for each core already.
    return {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}
