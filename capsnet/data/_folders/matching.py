"""Finding the picture that a table's cell names, however it was spelled."""

from capsnet.data._folders.entries import Entry
from capsnet.data._folders.tree import suffix_of
from capsnet.formats._cells import tidy
from capsnet.formats._image import IMAGE_SUFFIXES


class Finder:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._deepest = 1 + max(entry.name.count("/") for entry in entries)
        self._folders = {piece for entry in entries for piece in entry.name.split("/")[-2:-1]}
        self._indices: dict[tuple[int, bool], dict[str, tuple[Entry, ...]]] = {}

    def find(self, cell: str) -> tuple[Entry, ...]:
        """The pictures whose paths end as the cell does, for as many folders as any path does.

        Failing an exact match, the suffix, the letter case and leading zeros do not count.
        """
        pieces = _pieces(cell)
        for depth in range(min(len(pieces), self._deepest), 0, -1):
            for is_loose in (False, True):
                found = self._index(depth, is_loose).get(_key(pieces[-depth:], is_loose), ())
                # A missing "cats/a.png" is not "dogs/a.png", but "C:/old/a.png" is any "a.png".
                if found and not self._names_a_folder(pieces[:-depth]):
                    return found
        return ()

    def _names_a_folder(self, pieces: list[str]) -> bool:
        return bool(pieces) and pieces[-1] in self._folders

    def _index(self, depth: int, is_loose: bool) -> dict[str, tuple[Entry, ...]]:
        if (depth, is_loose) not in self._indices:
            index: dict[str, list[Entry]] = {}
            for entry in self._entries:
                index.setdefault(_key(_pieces(entry.name)[-depth:], is_loose), []).append(entry)
            self._indices[depth, is_loose] = {key: tuple(found) for key, found in index.items()}
        return self._indices[depth, is_loose]


def _pieces(path: str) -> list[str]:
    return [piece for piece in tidy(path).replace("\\", "/").split("/") if piece not in ("", ".")]


def _key(pieces: list[str], is_loose: bool) -> str:
    if not is_loose:
        return "/".join(pieces)
    *folders, file = (piece.casefold() for piece in pieces)
    stem = file.rpartition(".")[0] if suffix_of(file) in IMAGE_SUFFIXES else file
    # Spreadsheets make a number of "000123".
    return "/".join([*folders, stem.lstrip("0") if stem.isdecimal() else stem])
