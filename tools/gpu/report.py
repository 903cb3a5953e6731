"""The JSON file and the table."""

import json
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tools.gpu.lab import Outcome, Status
from tools.gpu.rows import OURS, PEERS

_STAND_IN = "STAND-IN RUN: no GPU took part, and these times mean nothing."


@dataclass
class Report:
    path: Path
    stand_in: bool
    parts: dict[str, list[Outcome]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    began: float = field(default_factory=time.time)

    def outcomes(self) -> list[Outcome]:
        return [outcome for part in self.parts.values() for outcome in part]

    def exit_status(self) -> int:
        statuses = {outcome.status for outcome in self.outcomes()}
        if statuses & {Status.FAILED, Status.NOT_RUN}:
            return 1
        return 3 if Status.MISSED in statuses else 0

    def save(self) -> None:
        """Replaces the file in one step, so that it is whole whenever the check is killed."""
        content = {
            **({"warning": _STAND_IN} if self.stand_in else {}),
            "began": datetime.fromtimestamp(self.began, UTC).isoformat(timespec="seconds"),
            "exit_status": self.exit_status(),
            "seconds": self.seconds,
            "outcomes": [asdict(outcome) for outcome in self.outcomes()],
        }
        draft = self.path.with_name(self.path.name + ".part")
        draft.write_text(json.dumps(content, indent=1) + "\n")
        draft.replace(self.path)

    def table(self) -> str:
        lines = [f"Took {time.time() - self.began:.0f} s. The details are in {self.path}", ""]
        lines += _aligned([[each.name, each.status, each.summary] for each in self.outcomes()])
        if timed := [each for each in self.outcomes() if "best_ms" in each.details]:
            header = ["Median ms, forward and backward", OURS, *PEERS, "Ratio", "Target"]
            lines += ["", *_aligned([header, *map(_times, timed)])]
        return "\n".join(lines + ["", _STAND_IN] * self.stand_in)


def _times(outcome: Outcome) -> list[str]:
    details = outcome.details
    return [
        f"{outcome.name.removeprefix('bench: ')} ({', '.join(map(str, details['sizes']))})",
        *(f"{ms:.3f}" if ms else "-" for ms in details["best_ms"].values()),
        f"{details['ratio']:.2f}x" if details["ratio"] else "-",
        f"{details['target']}x" + " (incomplete)" * (outcome.status is Status.FAILED),
    ]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
