"""Which TFRecord files a path means, and which part each of them holds."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from capsnet.data._labels import listing, natural_order
from capsnet.data._part_names import PART_OF_WORD, PARTS, part_of_eval
from capsnet.errors import InputError
from capsnet.formats._image import IMAGE_SUFFIXES
from capsnet.formats._tfrecord import has_tfrecord_name, is_tfrecord

PART_WORDS = PART_OF_WORD | {"eval": "valid"}
_SHARD = re.compile(r"(?P<before>.*-)(?P<number>\d{1,9})(?P<after>-of-(?P<count>\d{1,9}).*)")
_FILES_TRIED = 50


def is_records(path: Path) -> bool:
    """Whether `path` is a TFRecord file, a folder of them, or a pattern that matches some."""
    if path.is_file():
        return is_tfrecord(path) or has_tfrecord_name(path)
    return any(map(_is_shard, islice(_candidates(path), _FILES_TRIED)))


def find_shards(path: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """Each part's files in order, and notes. A file on its own is training data."""
    if path.is_file():
        return {"train": [path]}, []
    files = sorted(filter(_is_shard, _candidates(path)), key=lambda file: natural_order(str(file)))
    # An unpacked file and its .gz would give every row twice.
    present = set(files)
    files = [f for f in files if not (f.suffix == ".gz" and f.with_suffix("") in present)]
    if not files:
        raise InputError(f"there are no TFRecord files at {path}. Check the path.")
    if path.is_dir():
        _check_complete(files)
    base = path if path.is_dir() else Path(os.path.commonpath([file.parent for file in files]))
    parts = _by_part({file: str(file.relative_to(base)).lower() for file in files})
    others = parts.pop("", [])
    if "train" not in parts and others:
        parts["train"], others = others, []
    unused = listing([file.name for file in others])
    notes = [f"left out {unused}: not named train, valid or test"] if others else []
    return {part: parts[part] for part in PARTS if part in parts}, notes


def _candidates(path: Path) -> Iterator[Path]:
    """The files that a pattern matches, or those in a folder and in its folders for parts."""
    if not path.is_dir():
        yield from (file for name in glob.iglob(str(path)) if (file := Path(name)).is_file())  # noqa: PTH207
        return
    with os.scandir(path) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name in PART_WORDS and entry.is_dir():
                yield from _candidates(path / entry.name)
            elif name[0] != "." and name[name.rfind(".") :] not in IMAGE_SUFFIXES:
                yield from [path / entry.name] * entry.is_file()


def _is_shard(file: Path) -> bool:
    """A damaged shard counts by its name, so that it is reported and not passed over."""
    if has_tfrecord_name(file):
        return True
    if (shard := _SHARD.fullmatch(file.name)) and shard["after"].endswith(shard["count"]):
        return True
    return is_tfrecord(file)


def _by_part(names: dict[Path, str]) -> dict[str, list[Path]]:
    """By the last word in each name that tells. Failing that, by "trainset" and the like."""
    words = {file: re.findall(r"[a-z]+", name) for file, name in names.items()}
    if not any(PART_WORDS.get(word) == "train" for each in words.values() for word in each):
        inside = {file: re.findall("|".join(PARTS), name) for file, name in names.items()}
        if any("train" in each for each in inside.values()):
            words = {file: inside[file] + words[file] for file in names}
    present = {PART_OF_WORD[w] for each in words.values() for w in each if w in PART_OF_WORD}
    part_of = PART_OF_WORD | {"eval": part_of_eval(present)}
    parts = defaultdict(list)
    for file, each in words.items():
        parts[next((part_of[w] for w in reversed(each) if w in part_of), "")].append(file)
    return parts


def _check_complete(files: list[Path]) -> None:
    series: dict[tuple[Path, str, int], list[int]] = defaultdict(list)
    for file in files:
        if shard := _SHARD.fullmatch(file.name):
            series[file.parent, shard["before"], int(shard["count"])].append(int(shard["number"]))
    for (folder, start, count), numbers in series.items():
        if len(numbers) < count:
            raise InputError(
                f"{folder} has {len(numbers):,} of the {count:,} shards {start}*. Copy the rest. "
                f"To use only those, give a pattern in quotes, such as '{folder / '*'}'."
            )
