"""Parameters by name."""

import re
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from capsnet._devices import Context
from capsnet.gluon import _files, _names
from capsnet.gluon._parameter import Constant, Devices, Init, Parameter
from capsnet.nd._files import FileName, write_arrays


class ParameterDict:
    """Parameters by their full names. `get` looks in `shared` before it creates one."""

    def __init__(self, prefix: str = "", shared: "ParameterDict | None" = None) -> None:
        self.prefix = prefix
        self._shared = shared
        self._params: dict[str, Parameter] = {}

    def __repr__(self) -> str:
        lines = "".join(f"  {parameter}\n" for parameter in self.values())
        return f"{self.prefix} (\n{lines})".lstrip()

    def __getitem__(self, name: str) -> Parameter:
        return self._params[name]

    def __contains__(self, name: object) -> bool:
        return name in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    def _find(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **options: Any) -> Parameter:
        """The parameter called `prefix + name`, made with `options` if there is none yet."""
        name = self.prefix + name
        parameter = self._find(name)
        if parameter is None:
            parameter = self._params[name] = Parameter(name, **options)
        elif options.get("shape") is not None:
            parameter.shape = options["shape"]
        return parameter

    def get_constant(self, name: str, value: Any = None) -> Parameter:
        """The constant called `prefix + name`, made from `value` if there is none yet."""
        name = self.prefix + name
        constant = self._find(name)
        if constant is None:
            if value is None:
                raise KeyError(f"there is no constant {name}. Give a value to make it.")
            constant = self._params[name] = Constant(name, value)
        return constant

    def update(self, other: "ParameterDict | Mapping[str, Parameter]") -> None:
        """Add the parameters of `other`."""
        for name, parameter in other.items():
            if self._params.setdefault(name, parameter) is not parameter:
                raise ValueError(
                    f"two different parameters are called {name}. "
                    "Give their blocks different prefixes, or none."
                )

    def _select(self, pattern: str) -> "ParameterDict":
        chosen = ParameterDict(self.prefix)
        chosen.update({name: self[name] for name in self if re.match(pattern, name)})
        return chosen

    def initialize(
        self,
        init: Init = None,
        ctx: Devices = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialise each parameter by its own `init`, or else by this one: `Uniform(0.07)`."""
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit)

    def zero_grad(self) -> None:
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Devices) -> None:
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The devices that the parameters are on."""
        return list(dict.fromkeys(ctx for each in self.values() for ctx in each.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, on every parameter."""
        for parameter in self.values():
            if not hasattr(parameter, name):
                raise AttributeError(f"a Parameter has no attribute {name!r}")
            setattr(parameter, name, value)

    def save(self, filename: FileName, strip_prefix: str = "") -> None:
        """Write the values under their full names, less `strip_prefix`, as `nd.save` does."""
        if strays := [name for name in self if not name.startswith(strip_prefix)]:
            raise ValueError(f"expected names that start with {strip_prefix!r}, got {strays[0]}")
        arrays = {name.removeprefix(strip_prefix): p.data().asnumpy() for name, p in self.items()}
        write_arrays(filename, arrays)

    def load(
        self,
        filename: FileName,
        ctx: Devices = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read values by full name, with `restore_prefix` put before the names in the file."""
        take_dtypes = _files.takes_dtypes(cast_dtype, dtype_source)
        stored = _names.without_roles(_files.load_arrays(filename))
        arrays = {restore_prefix + name: array for name, array in stored.items()}
        needed, what = () if allow_missing else self._params, f"{filename} does not fit"
        _files.check_parameters(self._params, arrays, needed, ignore_extra, what)
        _files.assign(self._params, arrays, ctx, take_dtypes)
