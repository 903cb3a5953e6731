"""Checkpoint files: HDF5, with a checksum on every dataset. docs/formats.md has the layout."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from capsnet._devices import Array, to_host
from capsnet.data._kinds import AnyPreprocessing, preprocessing_from_json
from capsnet.errors import InputError
from capsnet.formats._atomic import whole_file
from capsnet.formats._hdf5 import member_names
from capsnet.model import Spec

# Raise it for a new field of Spec, Place or a preprocessing, which older releases take for damage.
# A new setting needs no new version, if its default is what runs did before it.
FORMAT_VERSION = 1
_CHUNK_BYTES = 1 << 20
_REMEDY = "Copy it again, or use the run's other .h5 file."


@dataclass(frozen=True)
class Place:
    """How far a run has come."""

    epoch: int = 0
    step: int = 0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    totals: dict[str, tuple[float, int]] = field(default_factory=dict)
    """Each training term's sum and rows, over the steps since the last finished epoch."""
    seconds: float = 0.0
    """The time that those steps took."""
    rate_factor: float = 1.0
    """What divergences have left of the learning rate."""
    recoveries: int = 0

    @property
    def epochs_begun(self) -> int:
        return self.epoch + bool(self.totals)


@dataclass(frozen=True)
class Checkpoint:
    """All that a trained model needs in order to run again."""

    settings: dict[str, Any]
    spec: Spec
    preprocessing: AnyPreprocessing
    place: Place
    parameters: dict[str, Array]
    calibration: Array | None = None
    """Held-out rows' errors, for conformal intervals: see `Targets`."""
    valid_checksum: int | None = None
    """By which to know the validation rows again."""
    fingerprints: dict[str, Any] = field(default_factory=dict)
    """By which to know that the data is still the same."""
    epoch_start: dict[str, Array] | None = None
    """Within an epoch, the parameters that it began with. They are read with the optimiser."""
    optimizer: dict[str, Array] | None = None
    """Only if it was asked for, and the file has it."""


def write(path: Path, checkpoint: Checkpoint, optimizer: Mapping[str, Array] | None = None) -> None:
    """Writes the file whole or not at all."""
    import h5py

    notes = {
        "settings": checkpoint.settings,
        "spec": asdict(checkpoint.spec),
        "preprocessing": checkpoint.preprocessing.to_json(),
        "place": asdict(checkpoint.place),
        "validation": {"checksum": checkpoint.valid_checksum},
        "data": checkpoint.fingerprints,
    }
    # HDF5 can crash the process when a write fails, so it never meets the disk.
    image = io.BytesIO()
    # From this version of HDF5's format on, the file's own index has checksums too.
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, note in notes.items():
            text = json.dumps(note, allow_nan=False)
            file.create_dataset(name, data=np.array([text.encode()]), fletcher32=True)
        _write_arrays(file.create_group("parameters"), checkpoint.parameters)
        if checkpoint.calibration is not None:
            _write_arrays(file, {"calibration": checkpoint.calibration})
        if checkpoint.epoch_start is not None:
            _write_arrays(file.create_group("epoch_start"), checkpoint.epoch_start)
        if optimizer is not None:
            _write_arrays(file.create_group("optimizer"), optimizer)
    with whole_file(path) as temporary:
        temporary.write_bytes(image.getbuffer())


def _write_arrays(group: Any, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        # HDF5 has no checksums for scalars.
        values = np.atleast_1d(to_host(array))
        # A chunk of whole rows is one piece of memory, which h5py's own guess is not.
        rows = min(len(values), max(1, _CHUNK_BYTES // values[0].nbytes))
        group.create_dataset(name, data=values, chunks=(rows, *values.shape[1:]), fletcher32=True)


def read(path: Path, *, with_optimizer: bool = False, remedy: str = _REMEDY) -> Checkpoint:
    """Reads and verifies the file. Nothing in it is run. `remedy` is for one that is damaged."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            _check_version(path, file.attrs.get("format_version"))
            stored = _contents(file)
            if with_optimizer and "optimizer" in file:
                start = _arrays(file["epoch_start"]) if "epoch_start" in file else None
                optimizer = _optimizer_state(file["optimizer"])
                return replace(stored, epoch_start=start, optimizer=optimizer)
            return stored
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"cannot read {path}: permission denied") from None
    except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a checkpoint ({error}). {remedy}") from None


def _contents(file: Any) -> Checkpoint:
    def note(name: str) -> dict[str, Any]:
        return dict(json.loads(file[name][0]))

    spec: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in note("spec").items()}
    return Checkpoint(
        note("settings"),
        Spec(**spec),
        preprocessing_from_json(note("preprocessing")),
        Place(**note("place")),
        _arrays(file["parameters"]),
        file["calibration"][...] if "calibration" in file else None,
        note("validation")["checksum"] if "validation" in file else None,
        note("data") if "data" in file else {},
    )


def _arrays(group: Any) -> dict[str, Array]:
    return {name: group[name][...] for name in member_names(group)}


def _optimizer_state(group: Any) -> dict[str, Array]:
    arrays = _arrays(group)
    counts = [name for name in arrays if name == "num_update" or name.endswith(".updates")]
    return arrays | {name: arrays[name].reshape(()) for name in counts}


def _check_version(path: Path, version: Any) -> None:
    if version is None:
        raise InputError(
            f"{path} is an HDF5 file but not a checkpoint. Give a run's best.h5 or last.h5."
        )
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {version}, which is newer than this capsnet reads "
            f"({FORMAT_VERSION}). Upgrade capsnet."
        )
