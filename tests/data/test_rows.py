import errno
import itertools
import threading

import numpy as np
import pytest

from capsnet.data import _batches, _rows, _spool, _survey
from capsnet.data._batches import evaluation_batches, training_batches
from capsnet.data._images import as_images
from capsnet.data._part import Part
from capsnet.data._preprocessing import Preprocessing
from capsnet.data._rows import Rows
from capsnet.errors import InputError
from tests.data.lazy import Watched
from tests.formats.samples import pixels


@pytest.fixture
def small_windows(monkeypatch):
    """Windows of 640 rows of four bytes."""
    monkeypatch.setattr(_batches, "_SHUFFLED_BYTES", 640 * 4)
    monkeypatch.setattr(_batches, "_IN_ORDER_BYTES", 640 * 4)


def numbered(count, chunk, y=None):
    return Part(Watched(np.arange(count, dtype=np.int32).reshape(-1, 1, 1, 1), chunk), y)


def numbers_in(batches):
    return np.concatenate([batch.x.ravel() for batch in batches])


@pytest.mark.parametrize("index", [slice(None), slice(7, 2, -2), slice(5, 5), [4, 1, 4, 8], []])
def test_rows_index_as_an_array_does(index):
    array = pixels(9, 2, 3, 4)
    np.testing.assert_array_equal(Watched(array)[index], array[index], strict=True)


def test_selections_and_maps_read_only_what_is_asked_for():
    array = pixels(9, 2, 3, 4)
    rows = Watched(array, chunk=4)
    view = rows.select(np.array([8, 0, 5, 3])).select(slice(3))
    assert (view.shape, view.chunks().tolist(), rows.reads) == ((3, 2, 3, 4), [2, 0, 1], [])
    halves = view.map(lambda x: x[:, :1] / 2)
    np.testing.assert_array_equal(halves[1:], array[[0, 5], :1] / 2, strict=True)
    assert (halves.shape, rows.reads[-1].tolist()) == ((3, 1, 3, 4), [0, 5])


def test_rows_are_never_loaded_whole_by_accident():
    with pytest.raises(TypeError, match="may not fit in memory"):
        np.asarray(Watched(pixels(3, 1, 2, 2)))
    with pytest.raises(IndexError, match="from 0 to 2"):
        Watched(pixels(3, 1, 2, 2))[[3]]


@pytest.mark.parametrize("most_bytes", [0, 200, 10**6])
def test_a_spool_gives_its_rows_back(most_bytes, monkeypatch, tmp_path):
    monkeypatch.setattr(_spool, "_MOST_BYTES_IN_MEMORY", most_bytes)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    array = pixels(11, 2, 3, 4).astype(np.uint16) * 200
    spool = _spool.Spool(array.shape[1:], array.dtype)
    for block in np.array_split(array, 5):
        spool.add(block)
    rows = spool.finish()
    del spool
    assert isinstance(rows, Rows) == (most_bytes < array.nbytes)
    index = np.array([10, 0, 1, 2, 7, 7])
    np.testing.assert_array_equal(rows[index], array[index], strict=True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_full_disk_under_a_spool_is_explained(monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(_spool, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(_spool, "_nameless_file", full)
    with pytest.raises(InputError, match=r"No space left.*XDG_CACHE_HOME"):
        _spool.Spool((2,), np.uint8).add(np.ones((3, 2), np.uint8))


def test_rows_that_fit_one_window_train_as_their_array_does():
    array, options = pixels(35, 2, 5, 6), {"seed": 3, "epoch": 2, "shift": 1, "flip": True}
    both = [training_batches(Part(x), 8, **options) for x in (array, Watched(array, chunk=4))]
    np.testing.assert_array_equal(*map(numbers_in, both), strict=True)


def test_a_large_file_is_shuffled_and_each_chunk_read_about_once(small_windows):
    part = numbered(6403, chunk=10)
    seen = numbers_in(training_batches(part, 32, seed=0, epoch=0))
    assert sorted(seen) == list(range(6403))
    assert abs(np.corrcoef(seen, np.arange(6403))[0, 1]) < 0.15
    assert np.mean(np.abs(np.diff(seen)) < 10) < 0.05
    assert max(map(len, part.x.reads)) == 640
    assert sum(len(np.unique(rows // 10)) for rows in part.x.reads) <= 641 + len(part.x.reads)
    assert threading.current_thread() not in part.x.threads
    assert (seen == numbers_in(training_batches(part, 32, seed=0, epoch=0))).all()
    assert (seen != numbers_in(training_batches(part, 32, seed=0, epoch=1))).mean() > 0.99


def test_a_file_sorted_by_class_in_huge_chunks_still_mixes(small_windows):
    part = numbered(6400, chunk=3200, y=np.arange(6400) // 3200)
    shares = [batch.y.mean() for batch in training_batches(part, 128, seed=0, epoch=0)]
    assert 0.2 < min(shares) < max(shares) < 0.8


def test_balancing_spreads_a_rare_class_over_all_windows(small_windows):
    part = numbered(6400, chunk=10, y=(np.arange(6400) < 20).astype(np.int64))
    shares = [b.y.mean() for b in training_batches(part, 128, seed=0, epoch=0, balance=True)]
    assert np.mean(shares) == 0.5
    assert 0.15 < min(shares) < max(shares) < 0.85


def test_evaluation_reads_ahead_by_one_window_only(small_windows):
    part = numbered(6403, chunk=10)
    batches = evaluation_batches(part, 100)
    first = next(batches)
    assert len(part.x.reads) <= 2
    assert numbers_in([first, *batches]).tolist() == list(range(6403))


def test_a_reader_s_error_reaches_the_loop_and_no_thread_outlives_it(small_windows):
    class Failing(Watched):
        def read(self, rows):
            if len(self.reads) == 2:
                raise InputError("chunk 3 is damaged")
            return super().read(rows)

    rows = Failing(np.zeros((3000, 1, 2, 2), np.uint8))
    with pytest.raises(InputError, match="chunk 3"):
        list(training_batches(Part(rows), 32, seed=0, epoch=0))
    assert not any(thread.is_alive() for thread in rows.threads)


def test_training_takes_each_pass_s_own_variation():
    class Drawn(Watched):
        def vary(self, rng):
            return Watched(self.array + rng.random((len(self), 1, 1, 1)))

    part = Part(Drawn(np.zeros((12, 1, 1, 1)))).take(slice(2, 10))
    first, again, other = (
        sorted(numbers_in(training_batches(part, size, seed=0, epoch=epoch)))
        for size, epoch in [(3, 0), (5, 0), (3, 1)]
    )
    assert first == again != other
    assert not numbers_in(evaluation_batches(part, 3)).any()


class TestScaleOfUnreadRows:
    @pytest.fixture(autouse=True)
    def small_reads(self, monkeypatch):
        monkeypatch.setattr(_survey, "_SAMPLE_BYTES", 1)
        monkeypatch.setattr(_rows, "BLOCK_BYTES", 1000)

    def test_it_is_that_of_the_array(self):
        x = np.random.default_rng(0).normal(size=(300, 2, 3, 3)).astype(np.float32)
        rows = Watched(x)
        assert Preprocessing.fit(Part(rows)) == Preprocessing.fit(Part(x))
        assert max(map(len, rows.reads)) < 20

    def test_other_units_are_converted_as_they_are_read(self):
        x = pixels(40, 1, 3, 3)
        conformed = Preprocessing.fit(Part(x)).conform(Part(Watched(x / np.float32(255))))
        assert isinstance(conformed.x, Rows)
        np.testing.assert_allclose(conformed.x[:], x, atol=1e-3)

    @pytest.mark.parametrize(
        ("value", "said"), [(np.nan, "first in row 123"), (200, "row 123 has")]
    )
    def test_a_bad_row_is_named_by_its_place_in_the_file(self, value, said):
        x = np.random.default_rng(0).random((300, 1, 3, 3))
        x[123, 0, 1, 1] = value
        with pytest.raises(InputError, match=said):
            Preprocessing.fit(Part(Watched(x), ids=np.arange(300)).take(slice(50, None)))

    def test_channel_statistics_are_numpy_s(self):
        x = pixels(50, 4, 3, 5, 2)
        x[:, :, 1] = 7
        mean, std = _survey.channel_statistics(Part(Watched(x)), lambda x: x / np.float32(255))
        np.testing.assert_allclose(mean, x.mean(axis=(0, 1, 3, 4)) / 255, rtol=1e-6)
        expected = x.std(axis=(0, 1, 3, 4)) / 255
        np.testing.assert_allclose(std, [expected[0], 1, expected[2]], rtol=1e-6)


@pytest.mark.parametrize("wrap", [np.asarray, Watched])
@pytest.mark.parametrize("order", ["NHW", "NCHW", "NTHW", "NTCHW"])
def test_axes_name_any_stored_order(order, wrap):
    sizes = {"N": 2, "T": 3, "C": 4, "H": 5, "W": 6}
    x = pixels(*(sizes[axis] for axis in order))
    expected = x if "C" in order else np.expand_dims(x, -3)
    for turn in itertools.permutations(range(len(order))):
        axes = "".join(order[axis] for axis in turn)
        for shape in (None, expected.shape[1:]):
            found = as_images(wrap(x.transpose(turn)), "x", shape, axes.lower())
            np.testing.assert_array_equal(found[:], expected, strict=True)


@pytest.mark.parametrize(
    ("axes", "said"),
    [
        ("NHWW", "once each"),
        ("CHW", "once each"),
        ("NHWX", "once each"),
        ("NHW", "do not describe"),
    ],
)
def test_wrong_axes_are_explained(axes, said):
    with pytest.raises(InputError, match=said):
        as_images(pixels(2, 3, 4, 5), "x", axes=axes)


def test_videos_are_known_by_their_five_axes():
    x = pixels(2, 4, 3, 6, 7)
    for stored in (x, x.transpose(0, 1, 3, 4, 2)):
        np.testing.assert_array_equal(as_images(stored, "x"), x)
        np.testing.assert_array_equal(as_images(stored[0], "x", x.shape[1:]), x[:1])
    with pytest.raises(InputError, match="4 frames of 6×7 with 3 channels"):
        as_images(x[:, :2], "x", x.shape[1:])
