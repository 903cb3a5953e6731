"""Which files of a folder are pictures, and what becomes of the others."""

from collections import Counter
from itertools import islice
from pathlib import Path

from capsnet.data._folders.tree import Tree, is_archive, open_tree, suffix_of
from capsnet.errors import InputError
from capsnet.formats._image import IMAGE_SUFFIXES
from capsnet.formats._refusals import refuse_unread_kind

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt", ".csv.gz", ".tsv.gz")
_SCANS = (".dcm", ".dicom", ".ima", ".nii", ".nii.gz")
_UNREAD = (".heic", ".heif", ".avif", ".jp2", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw")
_IMAGES = IMAGE_SUFFIXES | {*_SCANS, *_UNREAD}
_NAMES_TRIED = 100_000
_FILES_SNIFFED = 5


def holds_pictures(path: Path) -> bool:
    """Whether `path` is a folder or an archive with image files in it. It stops at the first."""
    if not (path.is_dir() or is_archive(path)):
        return False
    with open_tree(path) as tree:
        return any(suffix_of(name) in _IMAGES for name in islice(tree.walk(), _NAMES_TRIED))


def sort_out(tree: Tree, names: list[str], skip_unread: bool) -> tuple[list[str], list[str]]:
    """The pictures among `names`, and notes on the other files.

    An image of a kind that is not read is refused, unless its converted copy is there too.
    """
    pictures = [name for name in names if suffix_of(name) in IMAGE_SUFFIXES]
    others = [name for name in names if suffix_of(name) not in IMAGE_SUFFIXES]
    if others and not (skip_unread and pictures):
        converted = set(map(_stem, pictures))
        _refuse_unread(tree, [name for name in others if _stem(name) not in converted])
    if not pictures:
        raise InputError(
            f"{tree.path} holds no image files ({', '.join(sorted(IMAGE_SUFFIXES))}). "
            "For a file of arrays, give the file itself."
        )
    kinds = Counter(suffix_of(name) or "no suffix" for name in others)
    listed = [f"{n:,} × {kind}" for kind, n in kinds.most_common() if kind not in TABLE_SUFFIXES]
    return pictures, [f"other files are left out: {', '.join(listed[:6])}"] if listed else []


def _stem(name: str) -> str:
    file = name.rpartition("/")[2]
    return file[: len(file) - len(suffix_of(file))]


def _refuse_unread(tree: Tree, names: list[str]) -> None:
    scans = [name for name in names if suffix_of(name) in _SCANS]
    # Scanners name DICOM files "IM0001" or "1.2.840.113619.2".
    nameless = [name for name in names if not suffix_of(name).strip(".0123456789")]
    for name in scans[:1] + nameless[:_FILES_SNIFFED]:
        with tree.on_disk(name) as path:
            refuse_unread_kind(path)
    if unread := scans + [name for name in names if suffix_of(name) in _UNREAD]:
        kind = suffix_of(unread[0])
        how = (
            "Convert DICOM files with pydicom, and NIfTI volumes with nibabel, to 16-bit PNG"
            if scans
            else f"Convert them, as ImageMagick's `mogrify -format png *{kind}` does"
        )
        raise InputError(
            f"{tree.title(unread[0])} is one of {len(unread):,} images of a kind that is not read. "
            f"{how}, or leave them out with --set skip_corrupt=true."
        )
