"""All that the records say besides their images, from one pass that also verifies the files."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._records.keys import Keys
from capsnet.data._records.shards import PART_WORDS
from capsnet.errors import InputError
from capsnet.formats._example import Example
from capsnet.formats._tfrecord import read_examples

_SAMPLE_SIZE = 64
_MOST_SAMPLE_BYTES = 64 << 20
_LONGEST_TEXT = 1000


def each_record(shards: Mapping[str, Sequence[Path]]) -> Iterator[tuple[str, Path, Example]]:
    """Every record, with the part that its file's name gives."""
    for part, files in shards.items():
        for file in files:
            yield from ((part, file, example) for example in read_examples(file))


class Contents:
    """A list with an entry per record for each thing that they say, and a `sample` of them."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self.counts: Counter[Path] = Counter()
        self.parts: list[str] = []
        self.ids: list[Any] = []
        self.groups: list[Any] = []
        self._labels: list[Any] = []
        self.sample: dict[int, Example] = {}
        """Some records by their numbers, evenly spread."""
        self.faults: dict[str, InputError] = {}
        """For a part in which not every record has a label, the first that has none."""
        self._stride = 1
        self._named: dict[tuple[Any, str | None], None] = {}
        self._listed: dict[str, None] = {}
        self._class_names: list[str | None] = []

    def add(self, part: str, file: Path, example: Example) -> None:
        keys = self._keys
        if part == "train":
            part = PART_WORDS.get((keys.text(example, "split") or "").lower(), part)
        self._keep_some(example)
        self.counts[file] += 1
        self.parts.append(part)
        self.ids.append(_single(example, keys.others.get("id_column")))
        if "group" in keys.others:
            read = _required if part == "train" else _single  # Only training rows are ever split.
            self.groups.append(read(example, keys.others["group"]))
        try:
            label = _label(example, keys.y) if keys.y else None
        except InputError as error:
            label = None
            self.faults.setdefault(part, error)
        name = keys.text(example, "class_name")
        self._labels.append(label)
        self._class_names.append(name and sys.intern(name))
        self._listed |= dict.fromkeys(keys.texts(example, "class_names"))
        if label is not None:
            self._named[label, name] = None

    def _keep_some(self, example: Example) -> None:
        if (number := len(self.parts)) % self._stride:
            return
        self.sample[number] = example
        size = sum(each.size for each in self.sample.values())
        if len(self.sample) > _SAMPLE_SIZE or size > _MOST_SAMPLE_BYTES:
            self._stride *= 2
            self.sample = {n: each for n, each in self.sample.items() if not n % self._stride}

    def has_labels(self, rows: NDArray[np.int64]) -> bool:
        """TensorFlow Datasets gives -1 to every row of a part whose labels are withheld."""
        return any(self._labels[row] not in (None, -1) for row in rows)

    def class_names(self) -> tuple[str, ...] | None:
        """The classes in their order, if the records name them."""
        pairs = list(self._named)
        names = [name for _, name in pairs if name]
        if len(names) < len(pairs) or not all(isinstance(label, int) for label, _ in pairs):
            return None
        if self._listed:
            return tuple(dict.fromkeys([*self._listed, *names]))
        # ImageNet has two classes that are called "crane".
        is_one_to_one = len(set(names)) == len({label for label, _ in pairs}) == len(pairs)
        return tuple(str(name) for _, name in sorted(pairs)) if pairs and is_one_to_one else None

    def labels(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Those rows' labels as they are stored, or as indices into `class_names` if it has any."""
        if names := self.class_names():
            places = {name: place for place, name in enumerate(names)}
            return np.array([places[str(self._class_names[row])] for row in rows])
        labels = [self._labels[row] for row in rows]
        if _are_packed_numbers([label for label, _ in self._named]):
            labels = [int.from_bytes(label, "little", signed=len(label) > 1) for label in labels]
        return np.array(labels)


def _label(example: Example, key: str) -> Any:
    values = example.get(key)
    if len(values) > 1:
        if values.count(1) != 1 or values.count(0) != len(values) - 1:
            raise InputError(
                f"{key!r} in {example.name} has {len(values):,} values, and they are not one-hot. "
                "Give each image one class, or name another feature with --set y_key."
            )
        return values.index(1)
    return _required(example, key, decodes=False)


def _are_packed_numbers(labels: Sequence[Any]) -> bool:
    """Whether they are NumPy integers' `tobytes()`, in which 0 and 1 are bytes that no text has."""
    sizes = {len(label) if isinstance(label, bytes) else 0 for label in labels}
    return sizes in ({1}, {2}, {4}, {8}) and any(min(label) <= 1 for label in labels)


def _single(example: Example, key: str | None, decodes: bool = True) -> Any:
    """The feature's only value, if it has one and that is short."""
    values = example.get(key)
    if len(values) != 1:
        return None
    if not isinstance(value := values[0], bytes):
        return value
    if len(value) > _LONGEST_TEXT:
        return None
    return value.decode(errors="replace") if decodes else value


def _required(example: Example, key: str, decodes: bool = True) -> Any:
    if (value := _single(example, key, decodes)) is None:
        raise InputError(
            f"{example.name} has no {key!r} that is one number, or one text of at most "
            f"{_LONGEST_TEXT:,} bytes. Give every record one."
        )
    return value
