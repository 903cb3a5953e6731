"""What people call the parts of their data, in the names of files, folders and arrays."""

from collections.abc import Collection

WORDS_OF_PARTS = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "dev"),
    "test": ("test", "testing"),
}
PARTS = tuple(WORDS_OF_PARTS)
PART_OF_WORD = {word: part for part, words in WORDS_OF_PARTS.items() for word in words}


def part_of_eval(present: Collection[str]) -> str:
    """What "eval" is beside the parts that are `present`: with "dev", it tests."""
    return "test" if "valid" in present and "test" not in present else "valid"


def part_called(split: str) -> str | None:
    return PART_OF_WORD.get(split.strip().lower())
