"""Downloads that are checked against a hash before they reach their folder."""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from capsnet.data._catalogue import RemoteFile
from capsnet.errors import InputError
from capsnet.formats._atomic import whole_file

TIMEOUT_SECONDS = 20.0
_CHUNK_BYTES = 1 << 16


class DownloadError(Exception):
    """No mirror gave the right bytes. `args` says what went wrong with each."""


def download(file: RemoteFile, mirrors: Sequence[str], folder: Path) -> None:
    """Put `file` in `folder`, from the first mirror that has it, unless it is there already."""
    from http.client import HTTPException

    if _is_in(folder, file):
        return
    failures = []
    for url in (mirror + file.name for mirror in mirrors):
        # A nameless file, so that a failure leaves nothing behind, not even the folder.
        with tempfile.TemporaryFile() as scratch:
            try:
                _receive(url, file, scratch)
            except (OSError, HTTPException, DownloadError) as error:
                failures.append(f"{url}: {getattr(error, 'reason', None) or error}")
            else:
                _keep(scratch, folder / file.name)
                return
    raise DownloadError(*failures)


def _is_in(folder: Path, file: RemoteFile) -> bool:
    try:
        with (folder / file.name).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256
    except OSError:
        return False


def _receive(url: str, file: RemoteFile, scratch: IO[bytes]) -> None:
    from urllib.error import HTTPError
    from urllib.request import urlopen

    from tqdm import tqdm

    print(f"Downloading {url} ({file.size / 1e6:.1f} MB)", file=sys.stderr)
    try:
        response = urlopen(url, timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        raise DownloadError(error) from error
    digest = hashlib.sha256()
    bar = tqdm(total=file.size, unit="B", unit_scale=True, leave=False, disable=None)
    with response, bar:
        while scratch.tell() <= file.size and (chunk := response.read(_CHUNK_BYTES)):
            scratch.write(chunk)
            digest.update(chunk)
            bar.update(len(chunk))
    if scratch.tell() < file.size:
        raise DownloadError(f"it ended after {scratch.tell():,} of {file.size:,} bytes")
    if digest.hexdigest() != file.sha256:
        raise DownloadError("its SHA-256 is not that of the official file")


def _keep(scratch: IO[bytes], path: Path) -> None:
    scratch.seek(0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as temporary, temporary.open("wb") as target:
            shutil.copyfileobj(scratch, target)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror}). "
            "Set XDG_CACHE_HOME to a folder that you can write to and that has room."
        ) from error
