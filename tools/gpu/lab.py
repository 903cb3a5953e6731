"""What the parts share: the settings, the clock, and processes that can be watched and ended."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

# Settings that would change the kernels, the precision, the stream or the choice of tests.
_NOT_INHERITED = (
    "CAPSNET_KERNELS",
    "CUDA_LAUNCH_BLOCKING",
    "CUPY_CUDA_PER_THREAD_DEFAULT_STREAM",
    "CUPY_TF32",
    "NVIDIA_TF32_OVERRIDE",
    "PYTEST_ADDOPTS",
    "TORCHDYNAMO_DISABLE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_COMPILE_DISABLE",
)
_LOG_CHARACTERS = 20_000

Note = dict[str, Any]


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "FAILED"
    MISSED = "MISSED"  # right, but slower than the target
    NOT_RUN = "NOT RUN"
    UNAVAILABLE = "unavailable"  # an optional tool that this machine cannot run


@dataclass
class Outcome:
    """A line of the table. `details` go only to the JSON file."""

    name: str
    status: Status
    summary: str
    details: Note = field(default_factory=dict)


@dataclass
class Lab:
    """The circumstances of one run."""

    scratch: Path
    stand_in: bool
    workers: int
    interrupted: bool = False
    children: list["Child"] = field(default_factory=list)

    def end_children(self) -> None:
        for child in self.children:
            child.end()


class Child:
    """Runs `function(**arguments)` in a new process, and reads the notes that it leaves.

    `wrapper` is a command that starts Python. With `simulated`, `cupy` is the stand-in there.
    """

    def __init__(
        self,
        lab: Lab,
        function: Callable[..., None],
        *,
        wrapper: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        simulated: bool = False,
        **arguments: Any,
    ) -> None:
        self._lab, self._cut_short, self._ended = lab, "", False
        folder = Path(mkdtemp(dir=lab.scratch))
        self._notes, self._log = folder / "notes.jsonl", folder / "log.txt"
        self._notes.touch()
        order = [function.__module__, function.__name__, arguments, simulated]
        (folder / "order.json").write_text(json.dumps(order))
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*wrapper, sys.executable, "-m", "tools.gpu.child", str(folder)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=ROOT,
                env=_environment() | dict(environment or {}),
                process_group=0,
            )
        lab.children.append(self)

    def notes(self, key: str) -> list[Any]:
        """What the process has noted under `key` so far."""
        *whole, _ = self._notes.read_text().split("\n")
        return [note[key] for note in map(json.loads, whole) if key in note]

    def log(self) -> str:
        """The end of its output."""
        return self._log.read_text(errors="replace")[-_LOG_CHARACTERS:]

    def wait(self, deadline: float, until: str = "") -> None:
        """Waits for its end, or for a note with the key `until`. Ends it at the deadline."""
        while self._process.poll() is None:
            if until and self.notes(until):
                return
            if self._lab.interrupted or time.monotonic() > deadline:
                self._cut_short = "interrupted" if self._lab.interrupted else "out of time"
                break
            time.sleep(0.05)
        self.end()

    def resume(self) -> None:
        """Lets it go on from `child.pause`."""
        if not self._ended:
            with suppress(BrokenPipeError):
                self._process.stdin.write(b"\n")

    def end(self) -> None:
        """Ends it and all that it started. On SIGTERM it logs where it was."""
        if self._ended:
            return
        self._ended = True
        for number in signal.SIGTERM, signal.SIGKILL:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, number)
                self._process.wait(0.5)
        self._process.stdin.close()

    def problem(self) -> str:
        """Why the function did not return, or else an empty string."""
        status = self._process.returncode
        if errors := self.notes("error"):
            return errors[0]
        if self._cut_short:
            return self._cut_short
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        return f"ended with status {status}" if status or not self.notes("returned") else ""

    def failure(self, name: str) -> Outcome:
        return Outcome(name, Status.FAILED, self.problem(), {"log": self.log()})


def deadlines(end: float, shares: Sequence[float]) -> Iterator[float]:
    """A deadline for each step in turn. The time that one leaves goes to those after it."""
    for n, share in enumerate(shares):
        now = time.monotonic()
        yield now + (end - now) * share / sum(shares[n:])


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    path = filter(None, [str(ROOT / "tools/gpu/checkout"), kept.get("PYTHONPATH")])
    return kept | {"PYTHONPATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1"}
