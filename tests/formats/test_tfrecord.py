import gzip
import sys
import zlib

import numpy as np
import pytest

from capsnet.errors import InputError
from capsnet.formats._tfrecord import is_tfrecord, read_examples, write_examples
from tests.formats.records import REAL, framed, payload_of, records
from tests.formats.refusing import refused_without_allocating
from tests.formats.samples import count_refusals, idx_bytes, mutations, pixels, tar_bytes, write

PACKINGS = pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress], ids=range(3))
PAYLOAD = payload_of({"n": 5})
ONE = framed(PAYLOAD)


def read(folder, content):
    examples = read_examples(write(folder, {"file": content}) / "file")
    return [{key: example.get(key) for key in example.keys()} for example in examples]  # noqa: SIM118


@PACKINGS
def test_a_real_file_is_known_and_read_however_it_is_packed(tmp_path, pack):
    found = read(tmp_path, pack((REAL / "raw.tfrecord").read_bytes() * 5))
    assert is_tfrecord(tmp_path / "file")
    with np.load(REAL / "expected.npz") as expected:
        assert [each["image_raw"] for each in found] == [
            [x.tobytes()] for x in expected["images"]
        ] * 5
        assert [each["signed"] for each in found[:20]] == expected["signed"].tolist()
        assert [each["mean"][0] for each in found[:20]] == expected["mean"].tolist()


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78])
def test_a_length_that_looks_like_compression_is_a_length(tmp_path, length):
    image = bytes(2 * length - len(payload_of({"x": bytes(length)})))
    content = records([{"x": image}])
    assert content[:3] == length.to_bytes(3, "little")
    assert read(tmp_path, content) == [{"x": [image]}]
    assert is_tfrecord(tmp_path / "file")


def test_unpacked_lists_and_empty_features_are_read(tmp_path):
    entries = bytes.fromhex("0a0b 0a016e 1206 1a04 0801 0802") + bytes.fromhex("0a05 0a0165 1200")
    assert read(tmp_path, framed(b"\n\x14" + entries)) == [{"e": [], "n": [1, 2]}]


@pytest.mark.parametrize(
    "content",
    [b"", b"x\x9c", bytes(40), gzip.compress(idx_bytes(pixels(2, 9, 9))), tar_bytes({"a": ONE})],
    ids=range(5),
)
def test_other_files_are_not_taken_for_records(tmp_path, content):
    assert not is_tfrecord(write(tmp_path, {"file": content}) / "file")


@pytest.mark.parametrize(("name", "unpack"), [("file", bytes), ("file.gz", gzip.decompress)])
def test_we_write_what_the_tfrecord_package_writes(tmp_path, name, unpack):
    examples = [{"é": [b"a\0b", b"c"]}, {"f": [0.5, -2.0]}, {"n": [-1, 2**62]}]
    write_examples(tmp_path / name, examples)
    assert unpack((tmp_path / name).read_bytes()) == records(examples)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ONE + ONE[:7], "record 2, at byte 30: the file ends inside its header"),
        (ONE * 2 + ONE[:-1], "record 3, at byte 60: the file ends before its 14 bytes do"),
        (ONE + b"\1" + ONE[1:], "record 2, at byte 30: its length has the wrong checksum"),
        (ONE + ONE.replace(b"n", b"m"), "record 2, at byte 30: its content has the wrong checksum"),
        (gzip.compress(ONE + ONE[:-5]), "record 2, at byte 30 after unpacking: the file ends"),
        (gzip.compress(ONE)[:-2], "record 2, .* ended before"),
        (zlib.compress(ONE)[:-2], "record 2, .* ends too soon"),
        (zlib.compress(ONE) * 2, "more follows"),
        (framed(PAYLOAD, 10**9), "ends before its 1,000,000,000 bytes"),
        (gzip.compress(framed(PAYLOAD, 10**9)), "ends before its 1,000,000,000 bytes"),
        (gzip.compress(framed(PAYLOAD, 2**60)), "the limit is 1,073,741,824"),
        (ONE + framed(b"\xff\xff"), "is not a tf.train.Example"),
    ],
    ids=range(12),
)
def test_damage_is_named_with_its_place_and_allocates_nothing(tmp_path, content, cause):
    read(tmp_path, ONE)
    with refused_without_allocating(f"file .*{cause}"):
        read(tmp_path, content)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    assert is_tfrecord(REAL / "png.tfrecord")
    with pytest.raises(InputError, match=r"extra `tfrecord`.*pip install"):
        read(tmp_path, ONE)


@PACKINGS
def test_mutated_files_give_data_or_an_input_error(tmp_path, pack):
    path, content = tmp_path / "file", pack(records({"x": b"abc", "n": n} for n in range(3)))
    assert count_refusals(lambda: (is_tfrecord(path), [*read_examples(path)]), path, content) > 150


def test_mutated_payloads_with_right_checksums_give_data_or_an_input_error(tmp_path):
    refused = 0
    for payload in mutations(payload_of({"x": b"abc", "n": [1, -2], "f": [0.5]}), 200):
        try:
            read(tmp_path, framed(payload))
        except InputError:
            refused += 1
    assert 50 < refused < 200
