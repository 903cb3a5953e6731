"""`tf.train.Example`: named lists of bytes, floats or integers, in a protocol buffer."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError

Values: TypeAlias = list[bytes] | list[float] | list[int]

_LISTS = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
_TENSOR_DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 9: "<i8", 10: "?"}
_TENSOR_DTYPES |= {17: "<u2", 19: "<f2", 22: "<u4", 23: "<u8"}
# What we read of TensorFlow's example.proto and tensor.proto. A descriptor needs no compiler.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Integers"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type: TYPE_MESSAGE type_name: ".Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 type: TYPE_MESSAGE type_name: ".Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 type: TYPE_MESSAGE type_name: ".Integers" oneof_index: 0 } }
message_type { name: "Features"
  nested_type { name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_MESSAGE type_name: ".Feature" } }
  field { name: "feature" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE
          type_name: ".Features.FeatureEntry" } }
message_type { name: "Side" field { name: "size" number: 1 type: TYPE_INT64 } }
message_type { name: "Shape"
  field { name: "dim" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".Side" } }
message_type { name: "Tensor"
  field { name: "dtype" number: 1 type: TYPE_INT32 }
  field { name: "shape" number: 2 type: TYPE_MESSAGE type_name: ".Shape" }
  field { name: "content" number: 4 type: TYPE_BYTES } }
message_type { name: "Example"
  field { name: "features" number: 1 type: TYPE_MESSAGE type_name: ".Features" } }
"""


class Example:
    """One record's features, each turned into a list only when it is asked for."""

    def __init__(self, message: Any, name: str, size: int) -> None:
        self._features = message.features.feature
        self._message = message  # It owns the features' memory.
        self.name = name
        """What to call the record in a message."""
        self.size = size

    def __contains__(self, key: str) -> bool:
        return key in self._features

    def keys(self) -> list[str]:
        return sorted(self._features)

    def get(self, key: str | None) -> list[Any]:
        """The feature's values. There are none if the record lacks it."""
        if key is None or key not in self._features:
            return []
        feature = self._features[key]
        kind = feature.WhichOneof("kind")
        return getattr(feature, kind).value[:] if kind else []


def parse(payload: bytes, name: str) -> Example:
    message_class, decode_error = _protobuf("Example")
    try:
        return Example(message_class.FromString(payload), name, len(payload))
    except (decode_error, UnicodeDecodeError) as error:
        raise InputError(
            f"{name} is not a tf.train.Example. Write each image as one, with its label."
        ) from error


def parse_tensor(content: bytes) -> NDArray[Any] | None:
    """The array that `tf.io.serialize_tensor` made these bytes of, or None if it did not."""
    if content[:1] + content[2:3] != b"\x08\x12":  # The tags of the type and of the shape.
        return None
    message_class, decode_error = _protobuf("Tensor")
    try:
        tensor = message_class.FromString(content)
        values = np.frombuffer(tensor.content, _TENSOR_DTYPES[tensor.dtype])
        return values.reshape([side.size for side in tensor.shape.dim] or 1)
    except (decode_error, KeyError, ValueError):
        return None


def serialize(features: Mapping[str, Values]) -> bytes:
    """The same bytes for the same features. Each must have a value, whose type is the list's."""
    message = _protobuf("Example")[0]()
    for key, values in features.items():
        getattr(message.features.feature[key], _LISTS[type(values[0])]).value.extend(values)
    return message.SerializeToString(deterministic=True)


@cache
def _protobuf(name: str) -> tuple[Any, type[Exception]]:
    """The class of such a message, and the error for bytes that are none."""
    with needing_extra():
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
        from google.protobuf.message import DecodeError

    # A pool of our own cannot clash with TensorFlow's or TensorBoard's.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name)), DecodeError


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            "TFRecord files need capsnet's extra `tfrecord`, which is not installed. Add it with: "
            "pip install google-crc32c protobuf"
        ) from error
