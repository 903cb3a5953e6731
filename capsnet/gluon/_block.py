"""Blocks: the layers and the nets that are built from them."""

import reprlib
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

from capsnet._devices import Array
from capsnet.gluon import _files, _names
from capsnet.gluon._hooks import Hook, run_hooks
from capsnet.gluon._parameter import Devices, Init, Parameter
from capsnet.gluon._parameter_dict import ParameterDict
from capsnet.gluon._scopes import Scope
from capsnet.nd._array import DType
from capsnet.nd._files import FileName, write_arrays


def _members(path: str, value: object, within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The blocks and parameters in `value`, which may be one or nested containers of them."""
    if isinstance(value, Block | Parameter):
        yield path, value
    elif isinstance(value, list | tuple | dict) and id(value) not in within:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(f"{path}.{key}", item, (*within, id(value)))


class Block:
    """The base class of layers and nets. A subclass defines `forward`.

    Every Block and Parameter that is an attribute, or in a list, tuple or dict that is one,
    belongs to the block. `params=other.params` shares the parameters of another block.
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._scope = Scope(self._alias(), prefix, params)
        self._children: dict[str, Block] = {}
        self._forward_pre_hooks: list[Hook] = []
        self._forward_hooks: list[Hook] = []

    def __setattr__(self, name: str, value: Any) -> None:
        # As in MXNet, whose programs loop over `_children`, and whose Sequential runs them all.
        children = vars(self).get("_children", {})
        if isinstance(value, Block):
            children[name] = value
        elif name in vars(self):
            children.pop(name, None)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._children.pop(name, None)

    def _alias(self) -> str:
        """The stem of the default prefix."""
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        return self._scope.prefix

    @property
    def name(self) -> str:
        return self._scope.prefix.removesuffix("_")

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters. `params.get(name, ...)` makes one."""
        if "_scope" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call super().__init__() first")
        return self._scope.params

    def name_scope(self) -> AbstractContextManager[None]:
        """Blocks made in this scope get this block's prefix before their own. It is optional."""
        return self._scope.opened()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks:
            run_hooks(self._forward_pre_hooks, self, args)
        output = self.forward(*args, **kwargs)
        if self._forward_hooks:
            run_hooks(self._forward_hooks, self, args, output)
        return output

    # Typed loosely, since each subclass takes its own arguments.
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def register_forward_pre_hook(self, hook: Callable[..., object]) -> Hook:
        """Call `hook(block, args)` before each forward pass, until the result's `detach()`."""
        return Hook(hook, self._forward_pre_hooks)

    def register_forward_hook(self, hook: Callable[..., object]) -> Hook:
        """Call `hook(block, args, output)` after each forward pass, likewise."""
        return Hook(hook, self._forward_hooks)

    def summary(self, *inputs: Any) -> None:
        """Run the block on `inputs`, and print each layer's output shape and parameter count."""
        from capsnet.gluon._summary import summary  # the layers import this module

        print(summary(self, inputs))

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        lines = [f"({path}): {child!r}\n" for path, child in self._own(Block)]
        inside = "\n" + textwrap.indent("".join(lines), "  ") if lines else self._settings()
        return f"{type(self).__name__}({inside})"

    def _settings(self) -> str:
        """What `repr` shows of a block without children."""
        return ""

    # The tree

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Adopt a block that is not an attribute, by default under the next number."""
        if not isinstance(block, Block):
            raise TypeError(f"expected a Block, got {block!r}. nn.Lambda makes one of a function.")
        self._children[str(len(self._children)) if name is None else name] = block

    def _own(self, kind: type) -> list[tuple[str, Any]]:
        """The direct children, or the block's own parameters, by attribute path."""
        own = self.params
        found = [
            member
            for name, value in {**vars(self), **self._children}.items()
            if value is not self._children
            for member in _members(name, value)
        ]
        held = {member for _, member in found}
        found += [(name.removeprefix(own.prefix), p) for name, p in own.items() if p not in held]
        return [(path, member) for path, member in found if isinstance(member, kind)]

    def _tree(
        self, path: str = "", ancestors: tuple["Block", ...] = ()
    ) -> Iterator[tuple[str, "Block"]]:
        """This block and all below it, parents first. A link back to an ancestor is skipped."""
        yield path, self
        ancestors = (*ancestors, self)
        for name, child in self._own(Block):
            if child not in ancestors:
                yield from child._tree(f"{path}{name}.", ancestors)

    def apply(self, fn: Callable[["Block"], object]) -> Self:
        """Call `fn` on every block in the tree, children before their parent."""
        done: set[Block] = set()

        def visit(block: Block) -> None:
            done.add(block)
            for _, child in block._own(Block):
                if child not in done:
                    visit(child)
            fn(block)

        visit(self)
        return self

    def params_by_path(self) -> dict[str, Parameter]:
        """All parameters by attribute path, such as `decoder.0.weight`: their names in files.

        A shared parameter appears under each of its paths.
        """
        return {
            path + name: parameter
            for path, block in self._tree()
            for name, parameter in block._own(Parameter)
        }

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """All parameters, each once, by full name; or those whose name `select` matches.

        `select` is a regular expression that is anchored at the start, such as `".*weight"`.
        """
        collected, seen = ParameterDict(self.params.prefix), set()
        for _, block in self._tree():
            for path, parameter in block._own(Parameter):
                if parameter not in seen:
                    seen.add(parameter)
                    # A bare Parameter's own name need not be unique.
                    made_here = parameter in block.params.values()
                    name = parameter.name if made_here else block.prefix + path
                    collected.update({name: parameter})
        return collected if select is None else collected._select(select)

    # All parameters at once

    def initialize(
        self,
        init: Init = None,
        ctx: Devices = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialise each parameter by its own `init`, or else by this one: `Uniform(0.07)`."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **options: Any) -> None:
        """Accepted for Gluon programs, and does nothing: blocks always run imperatively."""

    def cast(self, dtype: DType) -> None:
        """Give all floating-point parameters this dtype."""
        for parameter in self.collect_params().values():
            if parameter._dtype.kind == "f":
                parameter.cast(dtype)

    def set_parameters(
        self,
        arrays: Mapping[str, Array],
        ctx: Devices = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> None:
        """Copy in values by attribute path. They supply any deferred shapes.

        If any are missing, extra or misshapen, the error lists them all and nothing changes.
        Each parameter keeps its dtype, and without `ctx` its device.
        """
        parameters = self.params_by_path()
        what = f"the parameters do not fit this {type(self).__name__}"
        needed = () if allow_missing else parameters
        _files.check_parameters(parameters, arrays, needed, ignore_extra, what)
        _files.assign(parameters, arrays, ctx)

    def save_parameters(
        self,
        filename: FileName,
        deduplicate: bool = False,
        *,
        layout: _files.Layout = "gluon",
        flip_filters: bool = True,
    ) -> None:
        """Write all parameters by attribute path, whole or not at all.

        The format is MXNet's, unless the name ends in .npz. With `layout="lasagne"` the arrays are
        Lasagne's list, for convolutions that have its `flip_filters`.
        """
        write_arrays(filename, _files.stored_form(self, deduplicate, layout, flip_filters))

    def load_parameters(
        self,
        filename: FileName,
        ctx: Devices = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
        *,
        prefix: str | Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        layout: _files.Layout | None = None,
        flip_filters: bool = True,
    ) -> None:
        """`set_parameters` from an MXNet or .npz file.

        `prefix` takes only those layers of the file, and `rename` maps the beginnings of its names
        to this block's: `prefix="features", rename={"features": "body"}`. Arrays without names are
        taken in order, as Lasagne's if `layout` or their shapes do not say "gluon".
        `cast_dtype=True, dtype_source="saved"` gives the parameters the file's dtypes.
        """
        take_dtypes = _files.takes_dtypes(cast_dtype, dtype_source)
        prefixes = [prefix] if isinstance(prefix, str) else prefix
        arrays = _files.read_for(self, filename, prefixes, rename, layout, flip_filters)
        parameters = self.params_by_path()
        wanted = _names.under(parameters, _names.destinations(prefixes, rename or {}))
        needed = () if allow_missing else wanted
        what = f"{filename} does not fit this {type(self).__name__}"
        remedy = "To load a part, use prefix, rename, allow_missing or ignore_extra."
        _files.check_parameters(parameters, arrays, needed, ignore_extra, what, remedy)
        _files.assign(parameters, arrays, ctx, take_dtypes)

    def save_params(self, filename: FileName) -> None:
        """`save_parameters` under its older name."""
        self.save_parameters(filename)

    def load_params(
        self,
        filename: FileName,
        ctx: Devices = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> None:
        """`load_parameters` under its older name."""
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)
