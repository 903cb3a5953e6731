"""A contender in a process of its own, with its own thread pools and its own peak memory."""

import json
import os
import re
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from tools.bench import contenders
from tools.bench.contenders import Entry
from tools.bench.rows import Work

TURN_SECONDS = 0.4


class Turn(NamedTuple):
    milliseconds: list[float]
    other_cores: float  # what everything else on the machine used meanwhile
    peak_megabytes: float


class Worker:
    """The parent's end. The child saves its first results, then runs a turn for each line."""

    def __init__(self, entry: Entry, results: Path) -> None:
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("CAPSNET_", "MALLOC_"))
        }
        work = entry.work.family, entry.work.function, entry.work.sizes
        order = json.dumps([entry.framework, work, entry.options, str(results)])
        self._process = subprocess.Popen(
            [contenders.python_for(entry.framework), "-m", __name__, order],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**inherited, **entry.environment},
        )
        self._entry = entry
        self._answer()

    def turn(self) -> Turn:
        time.sleep(0.15)  # lets the last contender's threads stop spinning
        print(file=self._process.stdin, flush=True)
        return Turn(*json.loads(self._answer()))

    def close(self) -> None:
        self._process.communicate()

    def _answer(self) -> str:
        line = self._process.stdout.readline()
        if not line:
            self.close()
            raise RuntimeError(f"{self._entry} ended with status {self._process.returncode}")
        return line


def _other_cpu_seconds() -> float:
    times = psutil.cpu_times()
    busy = sum(getattr(times, kind, 0) for kind in ("user", "nice", "system", "softirq", "steal"))
    return busy - time.process_time()


def _peak_megabytes() -> float:
    """Linux's high-water mark. Unlike `ru_maxrss`, it does not start at the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def _serve(framework: str, work: list[Any], options: dict[str, Any], results: str) -> None:
    if framework == "torch":  # as the others do. It holds for the whole process.
        import_module("torch").set_flush_denormal(True)
    if framework == "mxnet":  # which would take half of the cores for hyperthreads
        os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    job = contenders.job(framework, Work(*work), **options)
    np.savez(results, **job.results())
    print("ready", flush=True)
    for _ in sys.stdin:
        others, marks = _other_cpu_seconds(), [time.perf_counter()]
        while marks[-1] - marks[0] < TURN_SECONDS:
            job.step()
            marks.append(time.perf_counter())
        cores = (_other_cpu_seconds() - others) / (marks[-1] - marks[0])
        print(json.dumps([list(np.diff(marks) * 1e3), cores, _peak_megabytes()]), flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
