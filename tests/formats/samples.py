"""Small valid files, written without the code under test, and ways to damage them."""

import io
import struct
import tarfile

import numpy as np

from capsnet.errors import InputError

IDX_CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def idx_bytes(array):
    header = struct.pack(
        f">HBB{array.ndim}I", 0, IDX_CODES[array.dtype.name], array.ndim, *array.shape
    )
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def cifar_bytes(images, labels):
    return b"".join(
        bytes([label]) + image.tobytes() for image, label in zip(images, labels, strict=True)
    )


def tar_bytes(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def saved(save, *args, **kwargs):
    """The bytes that `save(file, ...)` writes."""
    buffer = io.BytesIO()
    save(buffer, *args, **kwargs)
    return buffer.getvalue()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def mutations(content, count, seed=0):
    """Damaged copies of `content`. Half of the damage is at the start, where headers are."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        damaged = bytearray(content)
        at = rng.integers(min(len(content), rng.choice([8, 140, len(content), len(content)])))
        match rng.integers(6):
            case 0:
                del damaged[at:]
            case 1:
                del damaged[at : at + rng.integers(1, 9)]
            case 2:
                damaged[at:at] = rng.bytes(rng.integers(1, 9))
            case 3:
                damaged[at : at + 4] = bytes([rng.choice([0, 0x7F, 0xFF])] * 4)
            case 4:
                damaged[at] ^= 1 << rng.integers(8)
            case _:
                damaged[at] = rng.integers(256)
        yield bytes(damaged)


def count_refusals(read, path, content, count=200):
    """Call `read()` on mutations of the file at `path`. Only InputError may come out."""
    path.write_bytes(content)
    read()
    messages = []
    for damaged in mutations(content, count):
        path.unlink()  # Some file systems flush a file that is written over.
        path.write_bytes(damaged)
        try:
            read()
        except InputError as error:
            messages.append(str(error))
    assert [message for message in messages if str(path.parent) not in message] == []
    return len(messages)
