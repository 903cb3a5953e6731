"""Checks this checkout on a real GPU, writes a JSON file and prints a table.

The exit status is 1 if a part failed or did not run, and else 3 if a speed target was missed.
"""

import argparse
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tools.gpu import bench, epochs, machine, sanitizer, suite
from tools.gpu.lab import Lab, Outcome, Status, deadlines
from tools.gpu.report import Report

Part = Callable[[Lab, float], list[Outcome]]


class Stage(NamedTuple):
    """Parts that run side by side, and the seconds that they are sure of by default."""

    seconds: float
    parts: Mapping[str, Part]


# The benchmark needs the machine to itself. It comes early, so the tests get what time it leaves.
STAGES = (
    Stage(40, {"machine": machine.run}),
    Stage(240, {"bench": bench.run}),
    Stage(180, {"tests": suite.run, "sanitizer": sanitizer.run, "epochs": epochs.run}),
)
_MOST_WORKERS = 16


def main() -> int:
    options = _parse()
    report = Report(options.json, options.stand_in)
    chosen = {"machine", *options.only} if options.only else None
    stages = [
        Stage(seconds, picked)
        for seconds, parts in STAGES
        if (picked := {name: run for name, run in parts.items() if not chosen or name in chosen})
    ]
    with TemporaryDirectory(prefix="gpu_check-", ignore_cleanup_errors=True) as scratch:
        lab = Lab(Path(scratch), options.stand_in, options.workers)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, lambda *_: setattr(lab, "interrupted", True))
        try:
            run_stages(lab, stages, options.seconds, report)
        except OSError as error:
            print(f"cannot write {report.path}: {error.strerror}. Choose another --json.")
            return 1
        finally:
            lab.end_children()
    print(report.table())
    return report.exit_status()


def run_stages(lab: Lab, stages: Sequence[Stage], seconds: float, report: Report) -> None:
    """Saves the report before anything runs, and again after each part."""
    for stage in stages:
        for name in stage.parts:
            report.parts[name] = [Outcome(name, Status.NOT_RUN, "the check ended before it")]
    report.save()
    ends = deadlines(time.monotonic() + seconds, [stage.seconds for stage in stages])
    for stage, deadline in zip(stages, ends, strict=True):
        if lab.interrupted or any(map(machine.lacks_gpu, report.outcomes())):
            return
        began = time.monotonic()
        print(f"{', '.join(stage.parts)}: at most {deadline - began:.0f} s", file=sys.stderr)
        with ThreadPoolExecutor(len(stage.parts)) as pool:
            names = {pool.submit(run, lab, deadline): name for name, run in stage.parts.items()}
            for future in as_completed(names):
                name, error = names[future], future.exception()
                report.parts[name] = [_broken(name, error)] if error else future.result()
                report.seconds[name] = round(time.monotonic() - began, 1)
                report.save()
        lab.end_children()


def _broken(name: str, error: BaseException) -> Outcome:
    log = "".join(traceback.format_exception(error))
    return Outcome(name, Status.FAILED, f"the check itself failed: {error!r}", {"log": log})


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[name for stage in STAGES for name in stage.parts],
        metavar="PART",
        help="run only these, out of: %(choices)s",
    )
    parser.add_argument(
        "--json",
        type=lambda text: Path(text).absolute(),
        default=str(Path(os.environ.get("OUT", ""), "gpu_check.json")),
        help="the file to write (default: gpu_check.json in $OUT, or else here)",
    )
    parser.add_argument(
        "--seconds",
        type=_positive,
        default=sum(stage.seconds for stage in STAGES),
        help="the time for everything (default: %(default)s)",
    )
    parser.add_argument(
        "--workers",
        type=_positive,
        default=min(len(os.sched_getaffinity(0)), _MOST_WORKERS),
        help="processes that compile or test side by side; lower it if memory runs out",
    )
    parser.add_argument(
        "--stand-in", action="store_true", help="rehearse without a GPU, at tiny sizes"
    )
    options = parser.parse_args()
    if options.json.is_dir():
        parser.error(f"--json takes a file's name, and {options.json} is a folder")
    return options
