"""Blocks in the style of MXNet's symbolic ones, which here run as all others do."""

from typing import Any, NoReturn

from capsnet import nd
from capsnet.gluon._block import Block
from capsnet.gluon._inferring import InferringOps, Pending
from capsnet.gluon._parameter import Parameter


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, x, ..., **params)`.

    `F` is `nd`. Each Parameter attribute arrives as an array, under the attribute's name.
    A deferred shape comes from `infer_shape`, or else from the layer operator that first gets
    the parameter, such as `F.FullyConnected`.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        vars(self).pop("_attribute_names", None)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        attributes = vars(self)
        if "_attribute_names" not in attributes:
            names = [name for name, value in attributes.items() if isinstance(value, Parameter)]
            attributes["_attribute_names"] = names
        ops: Any = nd
        for name in attributes["_attribute_names"]:
            parameter = attributes[name]
            if parameter._deferred is not None:
                self.infer_shape(*args)
            if parameter._deferred is None:
                kwargs[name] = parameter.data()
            else:
                kwargs[name], ops = Pending(parameter), InferringOps()
        return self.hybrid_forward(ops, *args, **kwargs)

    def hybrid_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward")

    def infer_shape(self, *args: Any, **kwargs: Any) -> None:
        """Given the first inputs, assign the `shape` of each parameter that is deferred."""

    def export(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused, since it writes a symbol."""
        raise NotImplementedError(
            "capsnet has no symbols, so a net cannot be exported. Use save_parameters, and "
            "load_parameters on a net that the same code builds."
        )
