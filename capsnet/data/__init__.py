"""Data from a name, a path or arrays. `convert` writes any of it as one file that opens quickly.

For a loop of your own, `gluon.data.SourceDataset` opens the same sources.

Inside, `_open` gives a source and its parts, `_splits` cuts them, `_preprocessing` settles their
units and `_batches` reads them. Bad data raises `InputError`, and opening writes nothing lasting
but downloads.
"""

from capsnet.data._convert import Converted, convert

__all__ = ["Converted", "convert"]
