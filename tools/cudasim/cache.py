"""Build products, kept outside the tree under a hash of everything that went into them."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path


def cached_file(ingredients: Iterable[str], suffix: str, make: Callable[[Path], None]) -> Path:
    """The file that `make` writes for these ingredients. Processes may share the cache."""
    folder = _folder()
    path = folder / (hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, path.name)
            make(draft)
            draft.replace(path)
    return path


def _folder() -> Path:
    if chosen := os.environ.get("CUDASIM_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "capsnet", "cudasim")
