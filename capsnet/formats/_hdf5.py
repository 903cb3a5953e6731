"""Other people's HDF5 files: their datasets, checked before anything is read from them."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._reading import damaged, open_file, unreadable

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# A block of the writer's own may come first, as in MATLAB's files.
_SIGNATURE_PLACES = (0, *(512 << doubling for doubling in range(8)))
_DEEPEST = 4
# h5py maps HDF5's errors onto all of these.
_ERRORS = (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError, IndexError)
_CUT_OFF = re.compile(r"truncated file: eof = (\d+).*stored_eof = (\d+)")
_COPY_IN = "Give that file, or copy the values into this one with h5py."


def is_hdf5(path: Path) -> bool:
    with open_file(path) as file:
        for place in _SIGNATURE_PLACES:
            file.seek(place)
            if file.read(len(_SIGNATURE)) == _SIGNATURE:
                return True
    return False


@contextmanager
def explaining(name: object) -> Iterator[None]:
    """Turns what h5py raises into `InputError`."""
    try:
        yield
    except InputError:
        raise
    except _ERRORS as error:
        if cut := _CUT_OFF.search(str(error)):
            raise damaged(name, f"it ends at byte {int(cut[1]):,} of {int(cut[2]):,}") from error
        if re.search("unable to lock|already open for write", str(error)):
            raise InputError(
                f"{name} is open for writing. Close it in the program that writes it."
            ) from error
        if isinstance(error, FileNotFoundError | PermissionError):
            raise unreadable(Path(str(name)), error) from error
        raise damaged(name, error) from error


def open_hdf5(path: Path) -> Any:
    """The `h5py.File`, for reading. Use it under `explaining`."""
    import h5py

    with explaining(path):
        return h5py.File(path, "r")


def with_cache(file: Any, key: str, size: int) -> Any:
    """The dataset, with `size` bytes to keep its chunks in."""
    import h5py

    access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
    access.set_chunk_cache(521, size, 1.0)
    return h5py.Dataset(h5py.h5d.open(file.id, key.encode(), access), readonly=True)


def member_names(group: Any) -> list[str]:
    """The names in `group` that are UTF-8, sorted."""
    import h5py

    # HDF5 1.14 crashes if it has to sort a damaged group, as it does for `for name in group`.
    stored: list[bytes] = []
    group.id.links.iterate(stored.append, order=h5py.h5.ITER_NATIVE)
    names = []
    for name in sorted(stored):
        with suppress(UnicodeDecodeError):
            names.append(name.decode())
    return names


def dataset_names(group: Any, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[str]:
    """The paths of the datasets in and below `group`, and of links that may be datasets."""
    import h5py

    for name in member_names(group):
        if name.startswith("#"):  # MATLAB keeps its own in "#refs#".
            continue
        is_external = isinstance(group.get(name, getlink=True), h5py.ExternalLink)
        member = None if is_external else group.get(name)
        if not isinstance(member, h5py.Group):
            yield prefix + name
        elif len(above) < _DEEPEST and member not in (*above, group):
            yield from dataset_names(member, f"{prefix}{name}/", (*above, group))


def checked_dataset(file: Any, key: str, name: str) -> Any:
    """The dataset at `key`, if this file holds all the values that its shape declares."""
    import h5py

    link = file.get(key, getlink=True)
    if isinstance(link, h5py.ExternalLink):
        raise InputError(f"{name} is a link to {link.path} in {link.filename}. {_COPY_IN}")
    dataset = file[key]
    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
        raise InputError(f"{name} is not an array. Name a dataset that holds one.")
    if dataset.file != file or dataset.is_virtual or dataset.external:
        raise InputError(f"{name} keeps its values in another file or dataset. {_COPY_IN}")
    _check_filters(dataset, name)
    _check_storage(dataset, name)
    return dataset


def plain_offset(dataset: Any) -> int | None:
    """Where the dataset lies in its file, if it lies there as NumPy would hold it."""
    import h5py

    is_plain = dataset.dtype.kind in "buif" and dataset.chunks is None
    if is_plain and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True):
        return dataset.id.get_offset()
    return None


def axis_labels(dataset: Any) -> list[str]:
    return [decoded(label) for label in np.ravel(dataset.attrs.get("DIMENSION_LABELS", ()))]


def row_scales(dataset: Any) -> dict[str, Any]:
    """The dimension scales of the first axis. HDF5's own search can crash on a damaged file."""
    references = dataset.attrs.get("DIMENSION_LIST", [()])[0]
    scales = [dataset.file[reference] for reference in references]
    return {
        decoded(scale.attrs.get("NAME", "")): checked_dataset(
            dataset.file, scale.name, f"{scale.name} in {dataset.file.filename}"
        )
        for scale in scales
    }


def read_values(dataset: Any) -> NDArray[Any]:
    """All of a dataset in native byte order, with its text and its enumerations as str."""
    import h5py

    values = np.asarray(dataset[()])
    if h5py.check_string_dtype(dataset.dtype):
        texts = [text.decode() for text in values.ravel().tolist()]
        return np.array(texts, object).reshape(values.shape)
    if codes := h5py.check_enum_dtype(dataset.dtype):
        names = {code: decoded(name) for name, code in codes.items()}
        texts = [names.get(code, "") for code in values.ravel().tolist()]
        return np.array(texts, object).reshape(values.shape)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def decoded(text: Any) -> str:
    return text.decode() if isinstance(text, bytes) else str(text)


def _check_filters(dataset: Any, name: str) -> None:
    import h5py

    properties = dataset.id.get_create_plist()
    for place in range(properties.get_nfilters()):
        code, _, _, title = properties.get_filter(place)
        if not h5py.h5z.filter_avail(code) and not _has_plugin(code):
            called = title.decode(errors="replace").split(";")[0] or "without a name"
            raise InputError(
                f"{name} is compressed with HDF5 filter {code} ({called}), which is not installed. "
                "Run `pip install hdf5plugin`, or save the file with compression='gzip'."
            )


def _has_plugin(code: int) -> bool:
    import h5py

    try:
        import_module("hdf5plugin")  # That registers its filters.
    except ImportError:
        return False
    return h5py.h5z.filter_avail(code)


def _check_storage(dataset: Any, name: str) -> None:
    """HDF5 gives zeros for what was never written, however large the shape says that is."""
    count = math.prod(dataset.shape)
    if dataset.chunks:
        sides = zip(dataset.shape, dataset.chunks, strict=True)
        needed, unit = math.prod(-(-side // chunk) for side, chunk in sides), "chunks"
        held = dataset.id.get_num_chunks()
    else:
        is_fixed = not dataset.dtype.hasobject
        needed, unit = count * (dataset.id.get_type().get_size() if is_fixed else 8), "bytes"
        held = min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
    if held < needed:
        raise InputError(
            f"{name} was not written to its end: the shape {dataset.shape} takes {needed:,} "
            f"{unit}, and the file holds {held:,}. Write it again, or resize it to its real rows."
        )
