"""The search for each peer's fastest form."""

import json
from pathlib import Path

from tools.bench import contenders
from tools.bench.contenders import Entry
from tools.bench.race import References, logged, race
from tools.bench.rows import Work


class Forms:
    """The forms found so far, which are kept in the JSON file at `path` if there is one."""

    def __init__(self, path: Path | None, references: References) -> None:
        self._path, self._references = path, references
        self._known = json.loads(path.read_text()) if path and path.exists() else {}
        self.used: dict[str, str] = {}

    def entry(self, peer: str, work: Work) -> Entry:
        known = self._known.setdefault(work.key, {})
        if peer not in known:
            known[peer] = self._search(peer, work)
            if self._path:
                self._path.write_text(json.dumps(self._known, indent=2))
        self.used[f"{work.key}, {peer}"] = ", ".join(known[peer].values())
        return contenders.peer_entry(peer, work, known[peer])

    def _search(self, peer: str, work: Work) -> dict[str, str]:
        """Settles one choice at a time, by a short race between its alternatives."""
        choices = contenders.choices(peer, work)
        picks = contenders.first_picks(choices)
        for choice, values in choices.items():
            if len(values) > 1:
                entries = {
                    v: contenders.peer_entry(peer, work, picks | {choice: v}) for v in values
                }
                times = logged(f"{work.key}, {peer}", race(entries, self._references, turns=2))
                picks[choice] = min(times, key=times.__getitem__)
        return picks
