"""Picture files as rows of one shape. Training, evaluation and prediction all come this way."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from capsnet._text import counted
from capsnet.data._folders.colours import opaque, with_channels
from capsnet.data._folders.frame import Frame, Size, choose_frame
from capsnet.data._folders.framed import FramedSpool
from capsnet.data._folders.levels import Levels, on_one_scale
from capsnet.data._reading import Reading
from capsnet.data._rows import Rows
from capsnet.errors import InputError
from capsnet.formats._image import decode_image, image_size
from capsnet.kernels._backend import num_threads

T = TypeVar("T")

_SIZES_SAMPLED = 64
_MOST_THREADS = 8
# Smaller pictures spend their time in Python, where threads only wait for each other.
_LEAST_PIXELS_FOR_THREADS = 128 * 128
_DRAFT_GAP = 2
_FILES_AFTER_A_FAULT = 500
_NAMES_SHOWN = 10
_EIGHT_BITS = Levels(8, 0, 255)


class Pictures(NamedTuple):
    rows: Rows
    kept: NDArray[np.int64]
    """Which of the files they are: all, unless corrupt ones were skipped."""
    notes: list[str]


class _Fitted(NamedTuple):
    planes: NDArray[Any]
    levels: Levels
    remark: str | None


_Outcome: TypeAlias = _Fitted | InputError


def fit_files(
    names: Sequence[str],
    content: Callable[[int], bytes],
    reading: Reading,
    deciding: Sequence[int] | None = None,
) -> Pictures:
    """Decode each file once. `content(i)` gives the bytes of the one that messages call `names[i]`.

    It is called on this thread: for a few of the `deciding` files, whose sizes choose the
    frame, and then for all in order. By default all files decide.
    """
    sizes = _sample_sizes(names, content, range(len(names)) if deciding is None else deciding)
    frame, notes = choose_frame(sizes, reading)
    fit = partial(_fit, frame, _channels(reading, names[0]))
    are_large = any(height * width >= _LEAST_PIXELS_FOR_THREADS for height, width in sizes)
    threads = min(num_threads(), _MOST_THREADS) if are_large else 1
    outcomes = _outcomes(names, content, fit, threads)
    with closing(outcomes):
        return _collect(progress(outcomes, len(names), reading), names, frame, reading, notes)


def progress(items: Iterable[T], count: int, reading: Reading) -> Iterable[T]:
    if not reading.verbose:
        return items
    from tqdm import tqdm

    return tqdm(items, "reading", count, leave=False, unit="image", disable=None, delay=1)


def some_files(names: Sequence[str], what: str) -> str:
    """Such as "2 files that are empty: a.png, b.png", with `what` after "files"."""
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    shown = ", ".join(names[:_NAMES_SHOWN])
    return f"{counted(len(names), 'file')} {what}: {shown}{more}"


def _sample_sizes(
    names: Sequence[str], content: Callable[[int], bytes], among: Sequence[int]
) -> list[Size]:
    sizes, count = [], min(len(among), _SIZES_SAMPLED)
    for index in (among[step * len(among) // count] for step in range(count)):
        with suppress(InputError):  # It is named in its turn.
            sizes.append(image_size(content(index), names[index]))
    return sizes


def _channels(reading: Reading, name: str) -> int | None:
    if reading.like and (len(reading.like) != 3 or reading.like[0] > 4):
        inputs = "videos" if len(reading.like) != 3 else f"images with {reading.like[0]} channels"
        raise InputError(
            f"{name} is an image file, but the run was trained on {inputs}. "
            "Give those as a .npy array."
        )
    return reading.channels


def _outcomes(
    names: Sequence[str],
    content: Callable[[int], bytes],
    fit: Callable[[bytes | InputError, str], _Outcome],
    threads: int,
) -> Generator[_Outcome, None, None]:
    files = ((_attempt(content, index), name) for index, name in enumerate(names))
    if threads == 1:
        yield from (fit(*file) for file in files)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[_Outcome]] = deque()
        for file in files:
            waiting.append(pool.submit(fit, *file))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _attempt(content: Callable[[int], bytes], index: int) -> bytes | InputError:
    try:
        return content(index)
    except InputError as error:
        return error


def _fit(frame: Frame, channels: int | None, content: bytes | InputError, name: str) -> _Outcome:
    if isinstance(content, InputError):
        return content
    try:
        planes, remark = decode_image(content, name, _DRAFT_GAP * max(frame.height, frame.width))
        levels = _levels(planes, name)
    except InputError as error:
        return error
    if levels.is_stretched:  # As 8 bits it is rounded exactly as its 8-bit twin is.
        planes = planes.astype(np.uint8)
    elif levels.bits == 32:
        planes = planes.astype(np.float32)
    planes = frame.fit(planes if channels in (2, 4) else opaque(planes))
    planes = with_channels(planes, channels or len(planes))
    return _Fitted(planes * np.uint16(257) if levels.is_stretched else planes, levels, remark)


def _levels(planes: NDArray[Any], name: str) -> Levels:
    if planes.dtype == np.uint8:
        return _EIGHT_BITS
    colours = planes[:-1] if len(planes) in (2, 4) else planes
    low, high = float(colours.min()), float(colours.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{name} has NaN or infinite pixels. Fill them in.")
    if planes.dtype != np.uint16:
        return Levels(32, low, high)
    return Levels(16, low, high, high % 257 == 0 and not (planes % 257).any())


def _collect(
    outcomes: Iterable[_Outcome],
    names: Sequence[str],
    frame: Frame,
    reading: Reading,
    notes: list[str],
) -> Pictures:
    store, kept, levels = FramedSpool(frame), [], []
    remarks: dict[str, list[str]] = {}
    corrupt: list[str] = []
    first_fault, last = "", len(names)
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, InputError):
            if not corrupt:
                # Going on a little names the others, which saves the user a start for each.
                first_fault, last = str(outcome), index + _FILES_AFTER_A_FAULT
            corrupt.append(names[index])
        else:
            store.add(outcome.planes)
            kept.append(index)
            levels.append(outcome.levels)
            if outcome.remark:
                remarks.setdefault(outcome.remark, []).append(names[index])
        if index >= last and not reading.skip_corrupt:
            break
    if corrupt and not (reading.skip_corrupt and kept):
        raise _refusal(first_fault, corrupt[1:], reading)
    if corrupt:
        notes.append(f"skipped {some_files(corrupt, 'that cannot be read')}")
    notes += [some_files(files, remark) for remark, files in remarks.items()]
    rows, said = on_one_scale(store.finish(), levels, [names[i] for i in kept], reading)
    return Pictures(rows, np.array(kept, np.int64), notes + said)


def _refusal(first_fault: str, others: list[str], reading: Reading) -> InputError:
    if reading.skip_corrupt:
        return InputError(f"none of the images can be read: {first_fault}")
    more = f" Also unreadable: {some_files(others, 'after it')}." if others else ""
    return InputError(f"{first_fault}{more} To leave such files out, add --set skip_corrupt=true.")
