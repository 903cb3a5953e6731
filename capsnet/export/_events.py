"""TensorBoard's event files, through its own record writer and messages."""

import io
import os
import time
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def is_installed() -> bool:
    """Whether events can be written. Asking imports nothing."""
    return find_spec("tensorboard") is not None


class EventFile:
    """A new log in `folder`. It grows by whole records, each of which reaches the file at once."""

    def __init__(self, folder: Path) -> None:
        # TensorBoard's EventFileWriter would add a thread, and import TensorFlow if that is there.
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event, self._summary = event_pb2.Event, summary_pb2.Summary
        folder.mkdir(exist_ok=True)
        path = folder / f"events.out.tfevents.{time.time():017.6f}.{os.getpid()}"
        self._records = RecordWriter(path.open("xb", buffering=0))
        self._write(wall_time=time.time(), file_version="brain.Event:2")

    def start_at(self, step: int) -> None:
        """Makes readers drop what this log and earlier ones hold from that step on.

        The first such mark in a folder drops nothing, so every log must begin with one.
        """
        self._write(step=step, wall_time=time.time(), session_log={"status": "START"})

    def scalars(self, values: Mapping[str, float], step: int, wall_time: float) -> None:
        entries = [{"tag": _tag(name), "simple_value": value} for name, value in values.items()]
        self._write(step=step, wall_time=wall_time, summary=self._summary(value=entries))

    def image(self, name: str, encoded: bytes, step: int) -> None:
        """`encoded` is a PNG or GIF file."""
        from PIL import Image

        width, height = Image.open(io.BytesIO(encoded)).size
        image = {"width": width, "height": height, "encoded_image_string": encoded}
        summary = self._summary(value=[{"tag": _tag(name), "image": image}])
        self._write(step=step, wall_time=time.time(), summary=summary)

    def close(self) -> None:
        self._records.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(self._event(**fields).SerializeToString())


def _tag(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
