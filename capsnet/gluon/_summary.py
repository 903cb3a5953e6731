"""The table that `Block.summary` prints."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from capsnet.gluon import nn
from capsnet.gluon._block import Block
from capsnet.gluon._parameter import Parameter

_ROW = "{:>20}  {:>42} {:>15}"


def summary(net: Block, inputs: Sequence[Any]) -> str:
    """Run `net`, and give a row to each block in the order in which they finish."""
    rows = [_ROW.format("Input", _shapes(inputs), 0)]
    used: list[Parameter] = []

    def note(block: Block, args: object, output: object) -> None:
        own = list({parameter for _, parameter in block._own(Parameter)})
        used.extend(own)
        rows.append(_ROW.format(f"{type(block).__name__}-{len(rows)}", _shapes(output), _size(own)))

    with ExitStack() as hooks:
        for block in {block for _, block in net._tree() if not isinstance(block, nn.Sequential)}:
            hooks.enter_context(block.register_forward_hook(note))
        net(*inputs)
    unique = list(set(used))
    trained = _size([parameter for parameter in unique if parameter.grad_req != "null"])
    totals = [
        f"Total params: {_size(unique)}",
        f"Trainable params: {trained}",
        f"Non-trainable params: {_size(unique) - trained}",
    ]
    heading = _ROW.format("Layer (type)", "Output Shape", "Param #")
    return "\n".join(["-" * 80, heading, "=" * 80, *rows, "=" * 80, *totals, "-" * 80])


def _size(parameters: list[Parameter]) -> int:
    return sum(each.data().size for each in parameters if each._data is not None)


def _shapes(value: Any, depth: int = 0) -> str:
    if isinstance(value, list | tuple):
        inside = ", ".join(_shapes(item, depth + 1) for item in value)
        return f"[{inside}]" if depth else inside
    return str(getattr(value, "shape", type(value).__name__))
