"""Parameters on disk, and the report for a set of arrays that does not fit."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from capsnet._devices import Array, current_context
from capsnet._text import printable
from capsnet.errors import InputError
from capsnet.gluon import _names
from capsnet.gluon._parameter import Devices, Parameter, one_device
from capsnet.nd._files import FileName, Stored, is_numeric, read_arrays

if TYPE_CHECKING:
    from capsnet.gluon._block import Block

Layout: TypeAlias = Literal["gluon", "lasagne"]

_RECURRENT_NAME = re.compile(r"[lr]\d+_(i2h|h2h|h2r)_(weight|bias)")


def load_arrays(filename: FileName) -> dict[str, Array]:
    """The arrays in a file that must have names for them."""
    stored = read_arrays(filename)
    if isinstance(stored, list) and stored:
        raise InputError(f"the arrays in {filename} have no names. Save them as a dict.")
    return dict(stored)


def check_fit(
    what: str,
    missing: Sequence[str],
    extra: Sequence[str],
    misshapen: Sequence[str],
    remedy: str = "",
) -> None:
    """Raise one error that lists everything wrong."""
    kinds = {"Missing": missing, "Extra": extra, "Misshapen": misshapen}
    if report := "".join(f" {kind}: {'; '.join(names)}." for kind, names in kinds.items() if names):
        raise InputError(f"{what}, so nothing was loaded.{printable(report)} {remedy}".rstrip())


def fits(parameter: Parameter, array: Array) -> bool:
    return parameter._accepts(array.shape) and is_numeric(array)


def check_parameters(
    parameters: Mapping[str, Parameter],
    arrays: Mapping[str, Array],
    needed: Collection[str],
    ignore_extra: bool,
    what: str,
    remedy: str = "",
) -> None:
    """Refuse arrays that do not fit. A shared parameter needs only one of its names."""
    given = {name: parameter for name, parameter in parameters.items() if name in arrays}
    covered = set(given.values())
    misshapen = [
        f"{name} is {arrays[name].shape} of {np.dtype(arrays[name].dtype)}, not {parameter.shape}"
        for name, parameter in given.items()
        if not fits(parameter, arrays[name])
    ]
    missing = [name for name in needed if parameters[name] not in covered]
    extra = [] if ignore_extra else [name for name in arrays if name not in parameters]
    check_fit(what, missing, extra, misshapen, remedy)


def assign(
    parameters: Mapping[str, Parameter],
    arrays: Mapping[str, Array],
    ctx: Devices = None,
    take_dtypes: bool = False,
) -> None:
    """Copy in arrays that `check_parameters` has passed."""
    device = one_device(ctx)
    for name, parameter in parameters.items():
        if name in arrays:
            target = device or parameter._device() or current_context()
            if take_dtypes and np.dtype(arrays[name].dtype).kind == "f":
                parameter.cast(arrays[name].dtype)
            parameter.set_data(arrays[name])
            parameter.reset_ctx(target)


def takes_dtypes(cast_dtype: bool, dtype_source: str) -> bool:
    """Whether MXNet's two options ask for the file's dtypes."""
    if dtype_source not in ("current", "saved"):
        raise ValueError(f"dtype_source must be 'current' or 'saved', got {dtype_source!r}")
    return cast_dtype and dtype_source == "saved"


def first_paths(block: "Block") -> dict[Parameter, str]:
    """Each parameter once, in order."""
    paths: dict[Parameter, str] = {}
    for path, parameter in block.params_by_path().items():
        paths.setdefault(parameter, path)
    return paths


def stored_form(block: "Block", deduplicate: bool, layout: Layout, flip_filters: bool) -> Stored:
    """What `save_parameters` writes."""
    from capsnet.gluon._lasagne import to_lasagne  # the layers import this module

    if _checked(layout) == "lasagne":
        return to_lasagne(block, flip_filters)
    parameters = block.params_by_path()
    paths = first_paths(block).values() if deduplicate else parameters
    filed = _mxnets_paths(block)
    return {filed.get(path, path): parameters[path].data().asnumpy() for path in paths}


def _mxnets_paths(block: "Block") -> dict[str, str]:
    """The attribute paths that MXNet spells otherwise in its files."""
    from capsnet.gluon.rnn._layers import Layer

    return {
        path + name: path + _names.unfused(name, hasattr(layer, "r0_i2h_weight"))
        for path, layer in block._tree()
        if isinstance(layer, Layer)
        for name, _ in layer._own(Parameter)
        if _RECURRENT_NAME.fullmatch(name)
    }


def read_for(
    block: "Block",
    filename: FileName,
    prefixes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    layout: Layout | None = None,
    flip_filters: bool = True,
) -> dict[str, Array]:
    """The chosen arrays of a file under the block's attribute paths, as far as they have any."""
    stored = read_arrays(filename)
    if layout is not None:
        _checked(layout)
    if isinstance(stored, list):
        stored = _named_in_order(block, stored, layout, flip_filters)
    elif layout == "lasagne":
        raise InputError(f"the arrays in {filename} have names, unlike Lasagne's. Omit layout.")
    arrays = {_names.fused(k): np.atleast_1d(a) for k, a in _names.without_roles(stored).items()}
    paths = first_paths(block)
    full_names = {parameter.name: path for parameter, path in paths.items()}
    arrays = _names.by_path(arrays, full_names, block.prefix)
    arrays = _names.chosen(arrays, prefixes, rename or {}, filename)
    # Renaming may have made full names of the file's.
    return _names.by_path(arrays, full_names, block.prefix)


def _named_in_order(
    block: "Block", arrays: list[Array], layout: Layout | None, flip_filters: bool
) -> dict[str, Array]:
    """Without a `layout`, the arrays are Lasagne's unless more of them fit as they are."""
    from capsnet.gluon._lasagne import from_lasagne

    parameters, paths = block.params_by_path(), list(first_paths(block).values())
    names = paths + [f"arr_{number}" for number in range(len(paths), len(arrays))]
    ours = dict(zip(names, arrays, strict=False))
    if layout == "gluon" or not all(map(is_numeric, arrays)):
        return ours

    def fitting(named: dict[str, Array]) -> int:
        return sum(path in named and fits(parameters[path], named[path]) for path in paths)

    theirs = from_lasagne(block, arrays, flip_filters)
    return theirs if layout or fitting(theirs) >= fitting(ours) else ours


def _checked(layout: Layout) -> Layout:
    if layout not in ("gluon", "lasagne"):
        raise ValueError(f"layout must be 'gluon' or 'lasagne', got {layout!r}")
    return layout
