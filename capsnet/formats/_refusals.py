"""What is never read, and how large data may be."""

import re
from pathlib import Path

from capsnet.errors import InputError
from capsnet.formats._reading import open_unzipped, unzipped_suffix

MOST_CLASSES = 100_000
MOST_COLUMNS = 1_000_000

_SAVE = "np.savez('data.npz', x_train=x, y_train=y)"
_PICKLE = (
    "a pickle, which can run code and is never opened. If you trust it, load it in Python "
    f"yourself (pickle.load, joblib.load or torch.load) and save its arrays with {_SAVE}."
)
_DICOM = (
    "a DICOM file, which is not read. Convert it with pydicom: stack each "
    f"pydicom.dcmread(file).pixel_array as x and save it with {_SAVE}, or save 16-bit PNG files."
)
_NIFTI = (
    "a NIfTI volume, which is not read. Convert it with nibabel: take its slices as "
    f"x = nibabel.load(file).get_fdata().transpose(2, 0, 1), and save them with {_SAVE}."
)
_MATLAB = (
    "a MATLAB file older than version 7.3, which is not read. Load it with scipy.io.loadmat, and "
    f"save its arrays with {_SAVE}."
)
_BY_START = {
    _DICOM: rb".{128}DICM(?!.?[\t-~]{2})",
    _NIFTI: rb".{344}n[+i]1\0|.{4}n[+i]2\0\r\n",
    # PyTorch's files are zip archives that start with a pickle.
    _PICKLE: rb"\x80[\x02\x03][]}(c]|\x80[\x04\x05]\x95|PK\x03\x04.{26}[^/\0]+/data\.pkl",
    _MATLAB: rb"MATLAB 5\.0 MAT-file",
}
# Old pickles and bare DICOM files have no mark of their own.
_BY_SUFFIX = {".pkl": _PICKLE, ".pickle": _PICKLE, ".joblib": _PICKLE, ".dcm": _DICOM}


def refuse_unread_kind(path: Path) -> None:
    """Says how to convert a pickle, or a DICOM, NIfTI or old MATLAB file. Others pass."""
    with open_unzipped(path) as stream:
        start = stream.read(348)
    kinds = (kind for kind, pattern in _BY_START.items() if re.match(pattern, start, re.DOTALL))
    if kind := next(kinds, _BY_SUFFIX.get(unzipped_suffix(path))):
        raise InputError(f"{path} is {kind}")


def check_classes(count: int, name: object) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"{name} has {count:,} classes, and the limit is {MOST_CLASSES:,}. Check that these "
            "are labels, and not ids or measurements."
        )


def check_columns(count: int, name: object) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Give a row for each "
            "example, and store images as (N, H, W) or (N, C, H, W)."
        )
