import os
import unicodedata

import pytest

from capsnet.errors import InputError
from capsnet.formats import _refusals
from tests.data.folders.files import fill, labels_of, opened, said, shade, shades

DICOM = bytes(128) + b"DICM" + bytes(50)


def test_each_folder_is_a_class_and_junk_is_ignored(tmp_path):
    names = ["10/b.PNG", "2/img 10.Png", "2/img 9.png", "猫/ü/深.png"]
    junk = [".DS_Store", "2/._a.png", "2/Thumbs.db", "__MACOSX/2/a.png", ".git/a.png"]
    run = ["runs/1/config.json", "runs/1/metrics.jsonl", "runs/1/curves.png"]
    (tmp_path / "empty").mkdir()
    source = opened(tmp_path, shades(*names) | dict.fromkeys(junk + run, b"junk"))
    assert source.class_names == ("2", "10", "猫")
    assert source.train.ids.tolist() == [names[i] for i in (2, 1, 0, 3)]
    assert source.train.y.tolist() == [0, 0, 1, 2]
    assert source.train.x[:][:, 0, 0, 0].tolist() == [3, 2, 1, 4]
    assert len(source.notes) == 1


@pytest.mark.parametrize("above", ["", "export/v2/"])
@pytest.mark.parametrize("valid", ["val", "valid", "Validation"])
def test_folders_above_the_classes_are_the_parts(tmp_path, above, valid):
    parts = {
        "train": {"Train/a/1.png": "a", "Train/b/1.png": "b"},
        "valid": {f"{valid}/b/1.png": "b"},
        "test": {"test/test/a/1.png": "a", "test/test/b/2.png": "b"},
    }
    parts = {key: {above + name: y for name, y in part.items()} for key, part in parts.items()}
    source = opened(tmp_path, shades(*(name for part in parts.values() for name in part)))
    assert labels_of(source) == parts
    assert source.test.x[:][:, 0, 0, 0].tolist() == [4, 5]


def test_a_train_among_vehicles_is_a_class(tmp_path):
    source = opened(tmp_path, shades("bus/1.png", "train/1.png"))
    assert source.class_names == ("bus", "train")


@pytest.mark.parametrize("folder", ["test", "test/unknown"])
def test_a_test_folder_without_classes_is_not_scored(tmp_path, folder):
    files = shades("train/a/1.png", "train/b/1.png", f"{folder}/1.png")
    source = opened(tmp_path, files)
    assert source.test is None
    assert said(source, "1 test images have no labels")
    assert labels_of(opened(tmp_path, {}, False))["test"] == {f"{folder}/1.png": None}


@pytest.mark.parametrize("needs_labels", [True, False])
@pytest.mark.parametrize("above", ["", "train/"])
def test_a_stray_picture_is_named_and_left_out(tmp_path, above, needs_labels):
    files = shades(f"{above}a/1.png", f"{above}b/1.png", "preview.png")
    source = opened(tmp_path, files | {"a/notes.pdf": b""}, needs_labels)
    assert list(labels_of(source)["train"].values()) == ["a", "b"]
    assert said(source, ": preview.png")
    assert said(source, "1 × .pdf")


@pytest.mark.parametrize("names", [("1.png", "2.png"), ("photos/1.png", "photos/2.png")])
def test_a_flat_folder_has_no_labels(tmp_path, names):
    source = opened(tmp_path, shades(*names), needs_labels=False)
    assert (labels_of(source), source.class_names) == ({"train": dict.fromkeys(names)}, ())


def test_a_classifier_says_how_to_give_labels(tmp_path):
    with pytest.raises(InputError, match=r"no labels.*folder of its own.*labels=.*conv-vae"):
        opened(tmp_path, shades("1.png", "2.png"))


def test_a_class_keeps_its_name_however_it_is_spelled(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café")
    source = opened(
        tmp_path, shades("train/café/1.png", "train/nan/1.png", f"test/{decomposed}/1.png")
    )
    assert source.class_names == ("café", "nan")
    assert source.test.y.tolist() == [0]


def test_a_name_that_is_not_utf8_can_be_printed(tmp_path):
    try:
        fill(tmp_path, shades(os.fsdecode(b"caf\xe9/\xff.png"), "tea/1.png"))
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode")
    assert labels_of(opened(tmp_path, {}))["train"][r"caf\xe9/\xff.png"] == r"caf\xe9"


def test_a_class_that_training_lacks_is_named(tmp_path):
    with pytest.raises(InputError, match=r"test/c/1\.png is of the class 'c'.*only 'a', 'b'"):
        opened(tmp_path, shades("train/a/1.png", "train/b/1.png", "test/a/1.png", "test/c/1.png"))


def test_links_are_followed_but_not_in_circles(tmp_path):
    fill(tmp_path, shades("data/a/1.png", "elsewhere/1.png"))
    (tmp_path / "data/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/a/up").symlink_to(tmp_path / "data")
    assert labels_of(opened(tmp_path / "data", {})) == {"train": {"a/1.png": "a", "b/1.png": "b"}}
    (tmp_path / "data/a/gone.png").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"gone\.png does not exist"):
        opened(tmp_path / "data", {})


def test_corrupt_files_are_named_or_skipped(tmp_path):
    files = shades("a/1.png", "a/2.png", "b/1.png", "b/2.png", "c/1.png")
    files |= {"a/1.png": shade(1)[:45], "c/1.png": b""}
    with pytest.raises(InputError, match=r"a/1\.png is damaged.*c/1\.png.*skip_corrupt=true"):
        opened(tmp_path, files)
    source = opened(tmp_path, {}, skip_corrupt=True)
    assert labels_of(source) == {"train": {"a/2.png": "a", "b/1.png": "b", "b/2.png": "b"}}
    assert source.train.x[:][:, 0, 0, 0].tolist() == [2, 3, 4]
    assert source.class_names == ("a", "b")
    assert said(source, f"skipped 2 files that cannot be read: {tmp_path}/a/1.png")
    with pytest.raises(InputError, match="none of the images can be read"):
        opened(tmp_path / "c", {}, False, skip_corrupt=True)


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("scan.dcm", DICOM, "pydicom"),
        ("IM0001", DICOM, "pydicom"),
        ("brain.nii", bytes(344) + b"n+1\0", "nibabel"),
        ("brain.nii.gz", b"", "nibabel"),
        ("photo.HEIC", b"", "mogrify"),
    ],
    ids=range(5),
)
def test_images_that_are_not_read_are_refused_with_the_way_out(tmp_path, name, content, remedy):
    with pytest.raises(InputError, match=f"{name}.*{remedy}"):
        opened(tmp_path, shades("a/1.png", "b/1.png") | {f"a/{name}": content})
    assert said(opened(tmp_path, {}, skip_corrupt=True), "other files are left out")
    assert len(opened(tmp_path, shades(f"a/{name.split('.')[0]}.png")).train) == 3


def test_too_many_classes_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(_refusals, "MOST_CLASSES", 2)
    with pytest.raises(InputError, match="3 classes, and the limit is 2"):
        opened(tmp_path, dict.fromkeys(["a/1.png", "b/1.png", "c/1.png"], b"corrupt"))


def test_a_pattern_finds_groups_in_the_path(tmp_path):
    files = shades("a/p1_1.png", "a/p2_1.png", "b/p1_2.png")
    assert opened(tmp_path, files, group=r"p(\d+)_").train.groups.tolist() == ["1", "2", "1"]
    assert opened(tmp_path, {}, group=r"^\w").train.groups.tolist() == ["a", "a", "b"]
    for group, message in [("p1", r"nothing in .*p2_1\.png"), ("(", "nor a regular")]:
        with pytest.raises(InputError, match=message):
            opened(tmp_path, {}, group=group)


@pytest.mark.parametrize(
    "folders",
    [
        {"train": "seg_train/seg_train/{}", "test": "seg_test/seg_test/{}"},
        {"train": "train2017/{}", "valid": "val2017/{}"},
        {"train": "train/{}", "valid": "eval/{}"},
        {"train": "train/{}", "valid": "dev/{}", "test": "eval/{}"},
        {"train": "{}/train", "test": "{}/test"},
    ],
)
def test_parts_are_known_under_their_other_usual_names(tmp_path, folders):
    parts = {key: {f"{at.format(y)}/1.png": y for y in "ab"} for key, at in folders.items()}
    source = opened(tmp_path, shades(*(name for part in parts.values() for name in part)))
    assert labels_of(source) == parts


def test_classes_may_have_the_words_of_parts_in_them(tmp_path):
    source = opened(tmp_path, shades("bullet train/1.png", "test tube/1.png"))
    assert source.class_names == ("bullet train", "test tube")
    assert len(source.notes) == 1


def test_parts_that_pass_for_classes_are_pointed_out(tmp_path):
    source = opened(tmp_path, shades("train/a/1.png", "holdout/a/1.png"))
    assert said(source, "the classes are 'holdout', 'train'; if those are parts")


@pytest.mark.parametrize("place", ["", "map/", "a/"])
def test_an_export_of_embeddings_is_no_picture(tmp_path, place):
    export = {f"{place}{name}": b"x" for name in ("embeddings.h5", "index.html", "metadata.tsv")}
    source = opened(tmp_path, shades("a/1.png", "b/sprite.png", f"{place}sprite.png") | export)
    assert labels_of(source) == {"train": {"a/1.png": "a", "b/sprite.png": "b"}}
    assert len(source.notes) == 1
