"""The files below a folder, or inside a .zip or .tar, which is read in place."""

import lzma
import os
import tarfile
import tempfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from capsnet.data._labels import natural_order
from capsnet.errors import InputError
from capsnet.formats._image import check_file_size, read_content
from capsnet.formats._reading import damaged, open_file, unreadable

_JUNK = frozenset(["__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"])
_RUN_FILES = frozenset(["config.json", "metrics.jsonl", "last.h5"])
_EXPORT_FILES = frozenset(["embeddings.h5", "projector_config.pbtxt", "vectors.tsv"])
_OF_AN_EXPORT = _EXPORT_FILES | {"sprite.png", "metadata.tsv", "index.html"}
_ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, ValueError, KeyError, OverflowError, NotImplementedError),
)
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800


class Tree:
    """A folder. Names are relative to it, with "/" between their pieces."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def walk(self) -> Iterator[str]:
        """The names of all files but hidden ones and what systems leave behind, in any order."""
        return _walk(self.path, "", frozenset())

    def read(self, name: str) -> bytes:
        return read_content(self.path / name)

    def title(self, name: str) -> str:
        """What messages and predictions call the file."""
        return escaped_name(name if self.path == Path() else f"{self.path}/{name}")

    def reading_order(self, names: Sequence[str]) -> list[int]:
        """The places in `names`, in the order in which the files are read fastest."""
        return list(range(len(names)))

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        """The file, or a passing copy of it, for readers that take only a path."""
        yield self.path / name

    def names(self) -> list[str]:
        """What `walk` gives, with "img2" before "img10" in each folder."""
        by_folder: dict[str, list[str]] = {}
        for name in self.walk():
            by_folder.setdefault(name.rpartition("/")[0], []).append(name)
        folders = sorted(by_folder, key=lambda name: list(map(natural_order, name.split("/"))))
        files = (sorted(_without_export(by_folder[key]), key=natural_order) for key in folders)
        return [name for names in files for name in names]


@contextmanager
def open_tree(path: Path) -> Iterator[Tree]:
    """The folder or archive at `path`."""
    if path.is_dir():
        yield Tree(path)
        return
    with _explaining(path):
        archive = zipfile.ZipFile(path) if _is_zip(path) else tarfile.open(path)  # noqa: SIM115
    with archive:
        yield _Zip(path, archive) if isinstance(archive, zipfile.ZipFile) else _Tar(path, archive)


def is_archive(path: Path) -> bool:
    if _is_zip(path):
        return True
    with suppress(*_ARCHIVE_ERRORS):
        return tarfile.is_tarfile(path)
    return False


def suffix_of(name: str) -> str:
    """In lower case, and looking through ".gz"."""
    stem, dot, suffix = name.rpartition("/")[2].lower().rpartition(".")
    return suffix_of(stem) + ".gz" if suffix == "gz" else dot + suffix if dot else ""


def escaped_name(name: str) -> str:
    """Bytes of a file's name that are not UTF-8 become escapes, which can be printed and saved."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _without_export(names: list[str]) -> list[str]:
    """One folder's files, less those of `capsnet embed`, whose sprite would pass for a picture."""
    files = [name.rpartition("/")[2] for name in names]
    if _EXPORT_FILES.isdisjoint(files):
        return names
    return [name for name, file in zip(names, files, strict=True) if file not in _OF_AN_EXPORT]


def _is_junk(piece: str) -> bool:
    return piece.startswith((".", "~$")) or piece.lower() in _JUNK


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in above:  # A link led back up.
        return
    try:
        with os.scandir(folder) as listed:
            entries = [entry for entry in listed if not _is_junk(entry.name)]
        if prefix and sum(entry.name in _RUN_FILES for entry in entries) > 1:
            return  # After `--data .`, a run and its plots lie among the classes.
        folders = [entry.name for entry in entries if entry.is_dir()]
        # A broken link stays, to be named as a file that is missing.
        files = [e.name for e in entries if e.is_file() or not Path(e.path).exists()]
    except OSError as error:
        raise unreadable(folder, error) from error
    yield from (prefix + name for name in files)
    for name in folders:
        yield from _walk(folder / name, f"{prefix}{name}/", above | {real})


def _is_zip(path: Path) -> bool:
    with open_file(path) as file:
        return file.read(4) == b"PK\x03\x04"


@contextmanager
def _explaining(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _ARCHIVE_ERRORS as error:
        raise damaged(name, error) from error


class _Archive(Tree, ABC):
    def __init__(self, path: Path, archive: Any) -> None:
        super().__init__(path)
        self._archive = archive
        self._members: dict[str, tuple[int, Any]] = {}

    def walk(self) -> Iterator[str]:
        with _explaining(self.path):
            for place, (stored_name, member) in enumerate(self._files()):
                pieces = stored_name.replace("\\", "/").split("/")
                pieces = [piece for piece in pieces if piece not in ("", ".", "..")]
                name = "/".join(pieces)
                if pieces and not any(map(_is_junk, pieces)):
                    is_new = name not in self._members
                    self._members[name] = place, member  # Of two, the later is the update.
                    if is_new:
                        yield name

    def read(self, name: str) -> bytes:
        with _explaining(self.title(name)):
            return self._content(self._members[name][1], self.title(name))

    def reading_order(self, names: Sequence[str]) -> list[int]:
        # Each step back in a compressed .tar unpacks it again from its start.
        return sorted(range(len(names)), key=lambda index: self._members[names[index]][0])

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy" + suffix_of(name))
            copy.write_bytes(self.read(name))
            try:
                yield copy
            except InputError as error:
                raise InputError(str(error).replace(str(copy), self.title(name))) from error

    @abstractmethod
    def _files(self) -> Iterator[tuple[str, Any]]: ...

    @abstractmethod
    def _content(self, member: Any, title: str) -> bytes: ...


class _Zip(_Archive):
    def _files(self) -> Iterator[tuple[str, zipfile.ZipInfo]]:
        for member in self._archive.infolist():
            name = member.filename
            if not member.flag_bits & _ZIP_UTF8:
                with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so.
                    name = name.encode("cp437").decode()
            if not name.endswith(("/", "\\")):
                yield name, member

    def _content(self, member: zipfile.ZipInfo, title: str) -> bytes:
        if member.flag_bits & _ZIP_ENCRYPTED:
            raise InputError(f"{title} has a password. Unpack the archive, and give its folder.")
        check_file_size(member.file_size, title)
        with self._archive.open(member) as file:
            return file.read(member.file_size + 1)


class _Tar(_Archive):
    def _files(self) -> Iterator[tuple[str, tarfile.TarInfo]]:
        yield from ((m.name, m) for m in self._archive if m.isfile() or m.islnk())
        # tarfile takes a cut or a broken header for the end, and stops short of gzip's checksum.
        stream, end = self._archive.fileobj, self._archive.offset
        stream.seek(end)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError(f"it breaks off at byte {end:,} of its files")
        while stream.read(1 << 20):
            pass

    def _content(self, member: tarfile.TarInfo, title: str) -> bytes:
        check_file_size(member.size, title)
        return self._archive.extractfile(member).read()
