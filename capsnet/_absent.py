"""The parts of MXNet that capsnet lacks, and what to tell those who ask for one."""

import sys

_SYMBOLS = "capsnet has no symbols. Write a gluon.HybridBlock, whose F is nd, or call nd itself."
_KVSTORE = (
    "capsnet has no KVStore. A gluon.Trainer updates the parameters of one device; "
    "for several, run one process on each under MPI (capsnet.parallel)."
)
_MODULE = "capsnet has no Module API. Train a gluon.Block with autograd.record and a gluon.Trainer."
_NUMPY = (
    "capsnet has no np or npx dialect. Use nd, as MXNet 1.5 programs do; "
    "nd.array(a) and x.asnumpy() convert from and to NumPy."
)
_CONTRIB = "capsnet has none of MXNet's contrib. Write it from nd ops, with Python's if and for."
_RECORDIO = (
    "capsnet reads no RecordIO. Keep the pictures in a folder for each class, and use "
    "gluon.data.vision.ImageFolderDataset or gluon.data.SourceDataset."
)
_ITERATORS = "capsnet's only iterator is io.NDArrayIter. Use it, or gluon.data.DataLoader."
NO_SPARSE = "capsnet has no sparse arrays. Use dense ones, whose stype is 'default'."

_REMEDIES = {
    **dict.fromkeys(["sym", "symbol"], _SYMBOLS),
    "gluon.SymbolBlock": f"{_SYMBOLS} load_parameters() reads an exported .params file.",
    **dict.fromkeys(["kv", "kvstore"], _KVSTORE),
    **dict.fromkeys(["mod", "module", "callback", "executor"], _MODULE),
    **dict.fromkeys(["nd.SoftmaxOutput", "nd.MakeLoss", "nd.make_loss"], _MODULE),
    **dict.fromkeys(["np", "npx", "numpy", "numpy_extension"], _NUMPY),
    **dict.fromkeys(["contrib", "nd.contrib", "gluon.contrib"], _CONTRIB),
    **dict.fromkeys(["nd.sparse", "nd.cast_storage"], NO_SPARSE),
    **dict.fromkeys(
        ["viz", "visualization"], "capsnet draws no graphs. Use print(net) or net.summary(x)."
    ),
    **dict.fromkeys(["recordio", "io.ImageRecordIter", "io.ImageDetRecordIter"], _RECORDIO),
    **dict.fromkeys(
        ["gluon.data.RecordFileDataset", "gluon.data.vision.ImageRecordDataset"], _RECORDIO
    ),
    **dict.fromkeys(["io.CSVIter", "io.LibSVMIter", "io.MNISTIter", "io.ResizeIter"], _ITERATORS),
    **dict.fromkeys(["io.PrefetchingIter", "image.ImageIter", "image.ImageDetIter"], _ITERATORS),
    "image.CreateAugmenter": "capsnet has no augmenters. Use gluon.data.vision.transforms.",
    "operator": "capsnet has no custom operators. Subclass autograd.Function.",
    "nd.image": "capsnet has no nd.image. Use gluon.data.vision.transforms.",
    "nd.SoftmaxActivation": "Use nd.softmax, with the axis of the classes.",
    "nd.RNN": "capsnet has no RNN operator. Use gluon.rnn.",
    "gluon.model_zoo": "capsnet has no model zoo. Define the net, and load_parameters() its file.",
}


def _remedy(path: str) -> str | None:
    """What to say of the dotted `path`, which does not exist, if it is a part of MXNet."""
    return _REMEDIES.get(path.replace("capsnet.ndarray.", "capsnet.nd.").removeprefix("capsnet."))


def no_attribute(module: str, name: str) -> AttributeError:
    """The error for a module's `__getattr__`: with a remedy, or else the nearest public name."""
    message = f"module {module!r} has no attribute {name!r}"
    advice = _remedy(f"{module}.{name}") or _nearest(module, name)
    return AttributeError(f"{message}. {advice}" if advice else message)


def _nearest(module: str, name: str) -> str | None:
    if name.startswith("_"):
        return None
    from difflib import get_close_matches

    # A package that is still being imported may have no `__all__` yet.
    names = {known.lower(): known for known in vars(sys.modules[module]).get("__all__", ())}
    matches = get_close_matches(name.lower(), names, n=1)
    return f"The nearest is {names[matches[0]]}." if matches else None


class _Finder:
    """Explains a failed import. `from capsnet import sym` would swallow an AttributeError.

    It is asked last, so only about modules that do not exist, and it ignores other packages.
    """

    @staticmethod
    def find_spec(fullname: str, path: object = None, target: object = None) -> None:
        if not fullname.startswith("capsnet."):
            return
        package, _, name = fullname.rpartition(".")
        is_op = package in ("capsnet.nd", "capsnet.ndarray")
        if advice := _remedy(fullname) or (is_op and _nearest(package, name)):
            # It has no `name`, or the import system would swallow this too.
            raise ModuleNotFoundError(f"cannot import {fullname}. {advice}")


def explain_imports() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.append(_Finder)


def check_dense(stype: str | None) -> None:
    if stype not in (None, "default"):
        raise NotImplementedError(f"got stype {stype!r}, but {NO_SPARSE}")
