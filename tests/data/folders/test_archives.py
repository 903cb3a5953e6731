import zipfile

import pytest

from capsnet.data._open import open_source
from capsnet.data._reading import Reading
from capsnet.errors import InputError
from tests.data.folders.files import labels_of, shades
from tests.formats.samples import count_refusals, saved, tar_bytes

FILES = shades("set/猫/2.png", "set/a/10.png", "set/a/9.png") | {"__MACOSX/set/a/._9.png": b"junk"}


def zip_bytes(files):
    def save(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return saved(save)


PACKERS = {
    "a.zip": zip_bytes,
    "a.tar": lambda files: tar_bytes(files, "w"),
    "a.tar.gz": tar_bytes,
    "a.tar.xz": lambda files: tar_bytes(files, "w:xz"),
}


def unpacked(path, content, **settings):
    path.write_bytes(content)
    return open_source(path, reading=Reading(**settings))


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_opens_as_its_folder_does(tmp_path, name):
    source = unpacked(tmp_path / name, PACKERS[name](FILES))
    assert source.train.ids.tolist() == ["set/a/9.png", "set/a/10.png", "set/猫/2.png"]
    assert source.train.x[:][:, 0, 0, 0].tolist() == [3, 2, 1]
    assert (source.class_names, source.train.y.tolist()) == (("a", "猫"), [0, 0, 1])


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_nothing_is_written_whatever_the_members_are_called(tmp_path, name):
    (tmp_path / "in").mkdir()
    files = shades("../1.png", "./pics\\2.png") | {"../labels.csv": b"id,y\n1,a\n2,b\n"}
    source = unpacked(tmp_path / "in" / name, PACKERS[name](files))
    assert labels_of(source) == {"train": {"1.png": "a", "pics/2.png": "b"}}
    assert sorted(path.name for path in tmp_path.rglob("*")) == [name, "in"]


def test_a_zip_may_hold_utf8_without_saying_so(tmp_path):
    content = zip_bytes(shades("a/1.png", "XYZ/1.png")).replace(b"XYZ", "猫".encode())
    assert unpacked(tmp_path / "a.zip", content).class_names == ("a", "猫")


@pytest.mark.parametrize(("name", "end"), [("a.zip", -30), ("a.tar", 3072), ("a.tar.gz", -5)])
def test_a_cut_archive_is_refused(tmp_path, name, end):
    with pytest.raises(InputError, match=f"{name} is damaged or cut off"):
        unpacked(tmp_path / name, PACKERS[name](FILES)[:end])


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz"])
def test_mutations_give_data_or_an_input_error(tmp_path, name):
    path = tmp_path / name
    assert count_refusals(lambda: open_source(path), path, PACKERS[name](FILES), 80) > 15
