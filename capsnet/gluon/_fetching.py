"""Fetching a file that a program names by its address."""

import hashlib
import shutil
from pathlib import Path

from capsnet.data._download import TIMEOUT_SECONDS
from capsnet.formats._atomic import whole_file
from capsnet.nd._files import FileName


def check_sha1(filename: FileName, sha1_hash: str) -> bool:
    """Whether the file has this SHA-1, in hexadecimal."""
    with Path(filename).open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash.lower()


def download(
    url: str,
    path: FileName | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
) -> str:
    """Fetch `url` into the file or existing folder `path`, whole or not at all, and name the file.

    A file that is there already is kept, unless `overwrite` is set or `sha1_hash` is not its own.
    """
    from http.client import HTTPException

    if retries < 0:
        raise ValueError(f"retries must be 0 or more, got {retries}")
    target = Path(path or ".").expanduser()
    if target.is_dir():
        target /= url.rpartition("/")[2]
    if target.is_dir():
        raise ValueError(f"{url} does not end in a file's name. Give one as path.")
    if not overwrite and target.exists() and (not sha1_hash or check_sha1(target, sha1_hash)):
        return str(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(retries + 1):
        try:
            _fetch(url, target, sha1_hash)
            return str(target)
        except (OSError, HTTPException) as error:
            cause = str(error)
    raise OSError(f"cannot download {url}: {cause}. If you have the file, put it at {target}.")


def _fetch(url: str, target: Path, sha1_hash: str | None) -> None:
    from urllib.error import HTTPError
    from urllib.request import urlopen

    try:
        response = urlopen(url, timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        raise
    with response, whole_file(target) as temporary:
        with temporary.open("wb") as file:
            shutil.copyfileobj(response, file)
        # Reading in pieces does not raise when the connection closes early.
        if missing := getattr(response, "length", None):
            raise OSError(f"it ended {missing:,} bytes early")
        if sha1_hash and not check_sha1(temporary, sha1_hash):
            raise OSError(f"its SHA-1 is not {sha1_hash}")
