import io
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from capsnet.data._arrays import chunks
from capsnet.data._reading import Reading
from capsnet.data._rows import Rows
from capsnet.data._tables.source import is_table
from capsnet.errors import InputError
from tests.data.stores import X, Y, add_splits, labels_of, opened, save_hdf5, shrink_limits
from tests.formats.samples import pixels

FUEL = Path(__file__).parents[1] / "fixtures" / "fuel"
PAIR = {"features": X, "targets": Y[:, None]}
STORAGES = {
    "contiguous": {},
    "big-endian": {"dtype": ">u2"},
    "plain chunks": {"chunks": (10, 3, 5, 7)},
    "gzip": {"chunks": (3, 3, 5, 7), "compression": "gzip"},
    "tiles": {"chunks": (5, 2, 2, 3), "compression": "lzf", "shuffle": True, "dtype": ">f4"},
    "plain tiles": {"chunks": (2, 1, 4, 4)},
    "columns": {"chunks": (24, 1, 1, 1), "fletcher32": True},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


@pytest.fixture(params=["in memory", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        shrink_limits(monkeypatch)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("name", ["contiguous", "indexed"])
def test_files_that_fuel_wrote_read_as_fuel_reads_them(name):
    source = opened(FUEL / f"{name}.hdf5", needs_labels=False)
    with np.load(FUEL / f"{name}.npz") as expected:
        for part in ("train", "test"):
            x, y = expected[f"{part}_features"], expected[f"{part}_targets"]
            assert_array_equal(getattr(source, part).x[:], x, strict=True)
            assert labels_of(source, part) == y[:, 0].astype(str).tolist()
    assert any("'unlabeled'" in note for note in source.notes) == (name == "indexed")


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("storage", STORAGES)
def test_any_rows_are_right_however_they_are_stored(path, storage):
    rows = [23, 0, 1, 2, 3, 4, 9, 11, 12, 17, 18, 9]
    add_splits(save_hdf5(path, PAIR, **STORAGES[storage]), {"train": rows, "test": (5, 9)})
    source = opened(path)
    kept, rng = np.unique(rows), np.random.default_rng(0)
    assert source.train.x.dtype.isnative
    assert_array_equal(source.train.y, Y[kept])
    assert_array_equal(source.test.x[:], X[5:9])
    for size in (1, 3, 8, 30):
        asked = rng.integers(len(kept), size=size)
        assert_array_equal(source.train.x[asked], X[kept][asked])


@pytest.mark.parametrize(("storage", "rows"), [("contiguous", 2), ("plain chunks", 2), ("gzip", 3)])
def test_a_large_dataset_stays_unread_and_tells_its_chunks(path, monkeypatch, storage, rows):
    shrink_limits(monkeypatch)
    x = opened(save_hdf5(path, PAIR, **STORAGES[storage])).train.x
    assert isinstance(x, Rows)
    assert_array_equal(x.chunks(), np.arange(24) // rows)


@pytest.mark.parametrize(
    ("storage", "free", "copies"),
    [("gzip", 10**9, [0, 0, 1, 1]), ("gzip", 3000, [0, 0, 0, 0]), ("columns", 3000, [0, 1, 1, 1])],
)
def test_packed_rows_are_copied_once_and_only_if_that_pays(
    path, monkeypatch, storage, free, copies
):
    shrink_limits(monkeypatch)
    made = Mock(wraps=chunks.spooled)
    monkeypatch.setattr(chunks, "spooled", made)
    monkeypatch.setattr(chunks, "_free_bytes", lambda: free)
    x = opened(save_hdf5(path, PAIR, **STORAGES[storage])).train.x
    before = x.chunks()
    for rows, count in zip(([0], [5, 6, 20], [2, 23], [1, 7]), copies, strict=True):
        assert_array_equal(x[np.array(rows)], X[rows])
        assert made.call_count == count
    assert_array_equal(x.chunks(), before)


@pytest.mark.usefixtures("either_way")
def test_a_block_before_the_file_shifts_nothing(path):
    with h5py.File(path, "w", userblock_size=1024) as file:
        file["x"], file["y"] = X, Y[None].astype(float)
    source = opened(path)
    assert_array_equal(source.train.x[:], X)
    assert_array_equal(source.train.y, Y)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("storage", [{}, {"chunks": True, "compression": "gzip"}])
@pytest.mark.parametrize("axes", ["NCWH", "NHWC", "HWCN", "CNHW"])
def test_the_axes_come_from_the_setting_or_the_dimension_labels(path, axes, storage):
    stored = X.transpose(["NCHW".index(axis) for axis in axes])
    save_hdf5(path, {"x": stored, "y": Y}, **storage)
    assert_array_equal(opened(path, axes=axes.lower()).train.x[:], X)
    words = {"N": "batch", "C": "channel", "H": "height", "W": "width"}
    with h5py.File(path, "a") as file:
        for dimension, axis in zip(file["x"].dims, axes, strict=True):
            dimension.label = words[axis]
    assert_array_equal(opened(path).train.x[:], X)
    assert_array_equal(opened(path, axes="NCHW", like=(3, 5, 7)).train.x[:], X)


def test_text_labels_names_and_groups_are_read(path):
    names = np.array(["é", "sea lion", "z"], object)
    files = np.array([f"{row}.png" for row in range(24)], "S")
    save_hdf5(path, {"images": X, "labels": names[Y], "ids": files, "site": np.arange(24) // 6})
    source = opened(path, group="site")
    assert labels_of(source) == names[Y].tolist()
    assert (source.train.ids[3], source.train.groups[7]) == ("3.png", 1)


def test_an_enumeration_gives_its_names(path):
    kinds = h5py.enum_dtype({"ant": 0, "bee": 1, "cat": 2}, "i1")
    assert labels_of(opened(save_hdf5(path, {"x": X, "y": Y.astype(kinds)})))[:2] == ["ant", "bee"]


def test_a_test_split_without_targets_is_left_out_unless_none_are_needed(path):
    splits = {"train": (0, 20), "test": {"features": (20, 24)}}
    add_splits(save_hdf5(path, PAIR), splits)
    assert opened(path).test is None
    assert "'test' lacks" in opened(path).notes[0]
    assert_array_equal(opened(path, needs_labels=False).test.x, X[20:])


def test_each_source_has_rows_of_its_own(path):
    save_hdf5(path, {"features": X, "coarse": Y % 2, "fine": Y[::-1]})
    rows = {"features": (0, 6), "coarse": (0, 6), "fine": (18, 24)}
    add_splits(path, {"all": rows}, list(rows))
    assert_array_equal(opened(path, y_key="fine").train.y, Y[::-1][18:])
    with pytest.raises(InputError, match=r"It holds 'features', 'coarse', 'fine'.*y_key"):
        opened(path)


def test_a_dataset_that_is_no_source_gives_groups_if_it_has_every_row(path):
    save_hdf5(path, PAIR | {"site": np.arange(24) // 2, "short": Y[:9], "ids": 3})
    add_splits(path, {"train": (4, 10)})
    assert opened(path, group="site").train.groups.tolist() == [2, 2, 3, 3, 4, 4]
    with pytest.raises(InputError, match=r"short in .* no row 9"):
        opened(path, group="short")


def test_splits_that_share_rows_are_pointed_out(path):
    add_splits(save_hdf5(path, PAIR), {"train": (0, 20), "valid": [3, 19, 20]})
    assert "'train' and 'valid' share 2 rows" in opened(path).notes[0]


def save_ragged(path, rows, shapes=None, labels=None):
    with h5py.File(path, "w") as file:
        features = file.create_dataset("features", len(rows), h5py.vlen_dtype(np.uint8))
        for place, row in enumerate(rows):
            features[place] = row.ravel()
        file["targets"] = Y[: len(rows)]
        for name, scale in {"shapes": shapes, "shape_labels": labels}.items():
            if scale is not None:
                file.create_dataset(f"features_{name}", data=scale).make_scale(name)
                features.dims[0].attach_scale(file[f"features_{name}"])
    return add_splits(path, {"train": (0, 4), "test": (4, len(rows))})


@pytest.mark.parametrize("labels", [[b"height", b"width", b"channel"], None])
def test_ragged_images_are_brought_to_one_size(path, labels):
    sizes = [(5, 7)] * 3 + [(9, 4), (12, 12)]
    images = [np.full((*size, 3), (10 * n, 1, 2), np.uint8) for n, size in enumerate(sizes)]
    images[0] = X[0].transpose(1, 2, 0)
    save_ragged(path, images, [image.shape for image in images], labels)
    source = opened(path)
    assert not is_table(path)
    assert_array_equal(source.train.x[:1], X[:1])
    assert_array_equal(source.test.x[:], np.ones((1, 3, 5, 7)) * [[[40]], [[1]], [[2]]])
    assert opened(path, image_size=(4, 4)).test.x.shape == (1, 3, 4, 4)


def test_a_ragged_row_must_fill_its_shape(path):
    save_ragged(path, X[:5], [(3, 5, 7)] * 4 + [(3, 10**6, 10**6)])
    with pytest.raises(InputError, match=r"row 4 of features .* 105 values for the shape"):
        opened(path)


def test_ragged_rows_may_be_picture_files(path):
    files = []
    for image in X[:6]:
        Image.fromarray(image.transpose(1, 2, 0)).save(content := io.BytesIO(), "PNG")
        files.append(np.frombuffer(content.getvalue(), np.uint8))
    files[0] = files[0][:50]
    with pytest.raises(InputError, match="row 0 of features"):
        opened(save_ragged(path, files))
    source = opened(path, skip_corrupt=True)
    assert_array_equal(source.train.x[:], X[1:4])
    assert (source.train.y.tolist(), source.train.ids.tolist()) == ([1, 2, 0], [1, 2, 3])


def test_flat_rows_are_a_table(path):
    save_hdf5(path, {"measured": np.ones((4, 2)), "scans": X})
    assert [is_table(path, Reading(x_key=key)) for key in ("measured", "scans")] == [True, False]


def link_outside(file):
    file["x"] = h5py.ExternalLink("other.h5", "/scans")


def virtual(file):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("other.h5", "scans", X.shape)
    file.create_virtual_dataset("x", layout)


def unknown_filter(file):
    x = file.create_dataset(
        "x", X.shape, "u1", chunks=X.shape, compression=511, allow_unknown_filter=True
    )
    x.id.write_direct_chunk((0, 0, 0, 0), b"packed")


def half_written(file):
    file.create_dataset("x", (10**12, 3, 5, 7), "u1", chunks=(12, 3, 5, 7))[:24] = X


def checkpoint(file):
    file.attrs["format_version"] = 1
    file.create_group("parameters")


def pandas_frame(file):
    file.attrs["PYTABLES_FORMAT_VERSION"] = "2.1"
    file.create_group("df").attrs["pandas_type"] = "frame"


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (link_outside, "x in .* is a link to /scans in other.h5"),
        (virtual, "keeps its values in another file"),
        (unknown_filter, "filter 511 .*pip install hdf5plugin"),
        (half_written, "takes 83,333,333,334 chunks, and the file holds 2"),
        (lambda file: file.create_dataset("x", (10**9, 9, 9), "u1"), "the file holds 0"),
        (lambda file: file.create_dataset("x", data=h5py.Empty("f")), "is not an array"),
        (lambda file: file.create_dataset("x", data=3), r"shape \(\)"),
        (lambda file: file.update(x=h5py.SoftLink("/gone")), "x in .* is damaged"),
        (lambda file: file.update(a=X, b=X), "'a' and 'b' could both be them.*x_key"),
        (checkpoint, "checkpoint, and not data"),
        (pandas_frame, "read_hdf"),
    ],
)
def test_a_file_that_does_not_hold_its_data_is_refused(path, write, message):
    with h5py.File(path, "w") as file:
        file["y"] = Y
        write(file)
    with pytest.raises(InputError, match=message):
        opened(path)
    h5py.File(path, "w").close()  # It was not left open.


def test_a_cut_off_file_is_named_with_the_place(path):
    content = save_hdf5(path, PAIR).read_bytes()
    path.write_bytes(content[:3000])
    with pytest.raises(InputError, match=f"data.h5 .* ends at byte 3,000 of {len(content):,}"):
        opened(path)


def test_a_damaged_chunk_is_named_with_its_rows(path, monkeypatch):
    shrink_limits(monkeypatch)
    save_hdf5(path, PAIR, chunks=(2, 3, 5, 7), fletcher32=True)
    path.write_bytes(path.read_bytes().replace(X[8].tobytes(), pixels(105, seed=1).tobytes()))
    with pytest.raises(InputError, match=r"features in .*, in rows 8 to 11, is damaged"):
        opened(path).train.x[:]


def test_a_damaged_list_of_many_names_is_an_error_and_no_crash(path):
    with h5py.File(path, "w", libver="latest") as file:
        file.update(PAIR | {f"note {number}": number for number in range(12)})
    content = path.read_bytes()
    assert content.count(b"note 7") == 1
    path.write_bytes(content.replace(b"note 7", b"nose 7"))
    with pytest.raises(InputError, match=r"data.h5 is damaged"):
        opened(path)


def test_a_mutated_split_table_gives_data_or_an_input_error(path):
    rng = np.random.default_rng(0)
    add_splits(save_hdf5(path, PAIR), {"train": (0, 18), "test": [20, 22]})
    with h5py.File(path, "a") as file:
        valid = file.attrs["split"]
        odd = {"a": [-1], "b": [24], "c": [0.5], "d": "text", "e": np.zeros(0), "f": 3, "g": X}
        references = [file.create_dataset(key, data=value).ref for key, value in odd.items()]
        references += [file.ref, h5py.Reference()]
    numbers = [-(2**63), -1, 0, 5, 24, 25, 2**63 - 1]
    choices = {"start": numbers, "stop": numbers, "indices": references, "available": [False]}
    choices |= dict.fromkeys(("split", "source"), (b"", b"\xff", b"test", b"targets", b"f", b"/"))
    messages = []
    for _ in range(100):
        table = valid.copy()
        for field in rng.choice(list(choices), rng.integers(1, 3)):
            table[field][rng.integers(4)] = choices[field][rng.integers(len(choices[field]))]
        with h5py.File(path, "a") as file:
            file.attrs["split"] = table
        try:
            opened(path)
        except InputError as error:
            messages.append(str(error))
    assert 30 < len(messages) < 100
    assert [message for message in messages if str(path) not in message] == []
