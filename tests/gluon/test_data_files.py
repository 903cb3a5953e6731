import h5py
import numpy as np
import pytest

from capsnet import gluon, random
from capsnet.data import _spool
from capsnet.errors import InputError
from capsnet.gluon.data import DataLoader, SourceDataset, _source
from tests.data.folders.files import fill, shades
from tests.formats.samples import pixels


def test_a_folder_gives_pictures_as_gluon_does(tmp_path):
    rgb, grey = pixels(5, 7, 3), pixels(4, 3)
    files = {"9/a.png": rgb, "10/b.PNG": grey * np.uint16(257), ".hidden/c.png": rgb}
    data = gluon.data.vision.ImageFolderDataset(fill(tmp_path, files))
    assert data.synsets == ["10", "9"]
    assert data.items == [(str(tmp_path / "10/b.PNG"), 0), (str(tmp_path / "9/a.png"), 1)]
    for (image, label), expected in zip(data, [np.dstack([grey] * 3), rgb], strict=True):
        np.testing.assert_array_equal(image.asnumpy(), expected, strict=True)
        assert label == (expected is rgb)
    shapes = gluon.data.vision.ImageFolderDataset(tmp_path, 0, lambda x, y: (x.shape, y))
    assert list(shapes) == [((4, 3, 1), 0), ((5, 7, 1), 1)]
    with pytest.raises(InputError, match="no folders of images"):
        gluon.data.vision.ImageFolderDataset(tmp_path / "9")


def test_a_source_gives_scaled_images_of_the_chosen_part(tmp_path):
    fill(tmp_path, shades("train/a/1.png", "train/b/1.png", "test/b/1.png"))
    data = SourceDataset(tmp_path, "test", image_size=3, color="rgb")
    ((image, label),) = data
    np.testing.assert_array_equal(image.asnumpy(), np.full((3, 3, 3), 3 / 255, "f4"), strict=True)
    assert data.synsets[label] == "b"
    (batch,) = DataLoader(SourceDataset(tmp_path, labelled=False), 2)
    assert batch.shape == (2, 1, 4, 6)
    with pytest.raises(InputError, match=r"no part 'valid'\. It has train, test"):
        SourceDataset(tmp_path, "valid")


@pytest.mark.parametrize("settings", [{"size": 3}, {"crop": "middle"}, {"image_size": 0}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SourceDataset("fashion-small", **settings)


def test_an_hdf5_file_is_a_data_set(tmp_path):
    x = pixels(5, 4, 6, 3)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["pics"], file["labels"] = x, [3, 4, 3, 4, 4]
    ((images, labels),) = DataLoader(SourceDataset(tmp_path / "a.h5", x_key="pics"), 9)
    np.testing.assert_allclose(images.asnumpy(), x.transpose(0, 3, 1, 2) / 255, rtol=1e-6)
    assert labels.asnumpy().tolist() == [0, 1, 0, 1, 1]


@pytest.mark.parametrize("derived", [False, True])
def test_a_loader_reads_rows_on_disk_a_window_at_a_time(tmp_path, monkeypatch, derived):
    monkeypatch.setattr(_spool, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(_source, "_WINDOW_BYTES", 8 * 24)
    data = SourceDataset(fill(tmp_path, shades(*(f"{i // 11}/{i}.png" for i in range(22)))))
    reads, read = [], _spool._Spooled.read
    monkeypatch.setattr(_spool._Spooled, "read", lambda *a: reads.append(len(a[1])) or read(*a))
    data = data.sample(range(21, -1, -1)).transform_first(abs) if derived else data

    def two_passes(workers=0):
        random.seed(1)
        loader = DataLoader(data, 4, shuffle=True, last_batch="rollover", num_workers=workers)
        x, y = (np.concatenate(parts) for parts in zip(*loader, *loader, strict=True))
        rows = np.rint(x[:, 0, 0, 0] * 255) - 1
        assert y.tolist() == (rows // 11).tolist()
        return rows.tolist()

    rows = two_passes()
    assert len(reads) == 6
    assert sorted(rows[:22]) == sorted(rows[22:]) == list(range(22))
    assert rows[:22] != rows[22:]
    assert two_passes(workers=2) == rows
