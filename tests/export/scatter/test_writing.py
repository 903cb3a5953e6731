import io
import sys
import types
from importlib.machinery import ModuleSpec

import numpy as np
import pytest
from PIL import Image

from capsnet.errors import InputError
from capsnet.export._scatter import _space, _thumbnails, check_projection
from tests.export.scatter.pages import Written, clusters, exact_neighbours


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.html"


@pytest.mark.parametrize(("count", "width"), [(200, 7), (200, 300), (9, 1000), (3, 2)])
def test_pca_agrees_with_the_singular_value_decomposition(path, count, width):
    rng = np.random.default_rng(1)
    vectors = 50 + rng.normal(size=(count, width)) / np.arange(1, width + 1)
    left, values, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    expected = left[:, :2] * values[:2]
    page = Written(path, vectors)
    places = page.places * page.data["space"]["unit"]
    signs = np.sign((places * expected).sum(axis=0))
    np.testing.assert_allclose(places, expected * signs, atol=1e-4)
    across, up = values[:2] ** 2 / (values**2).sum()
    assert f"{across:.0%} of the variance across, {up:.0%}" in page.data["projection"]


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("float32", 1e37), ("float32", 1e-30), ("float64", 1e300), ("float64", 1e-300), ("int8", 1)],
)
def test_the_scale_of_the_vectors_does_not_change_the_picture(path, dtype, scale):
    vectors = np.rint(clusters()[0]).astype(np.float64)
    plain, scaled = (Written(path, v).places for v in (vectors, (vectors * scale).astype(dtype)))
    np.testing.assert_allclose(scaled / scaled.max(), plain / plain.max(), atol=1e-4)


def test_a_huge_constant_column_hides_nothing(path):
    vectors, _ = clusters()
    beside = np.column_stack([vectors, np.full(len(vectors), 1e35, np.float32)])
    np.testing.assert_allclose(
        Written(path, beside).places, Written(path, vectors).places, atol=1e-5
    )


def test_the_same_arguments_give_the_same_bytes_and_stay_as_they_were(path):
    vectors, labels = clusters(width=300)
    before = vectors.copy()
    first = Written(path, vectors, labels=labels).path.read_bytes()
    assert Written(path, vectors, labels=labels).path.read_bytes() == first
    np.testing.assert_array_equal(vectors, before)


def test_an_outlier_does_not_coarsen_the_other_vectors(path, monkeypatch):
    monkeypatch.setattr(_space, "_PRECISIONS", {"int8": 10**6})
    vectors, _ = clusters()
    vectors[0] = 1e9
    page = Written(path, vectors)
    space = page.data["space"]
    steps = page.array(space["steps"])[:, None] * space["unit"]
    held = page.array(space["values"]).reshape(vectors.shape) * steps
    np.testing.assert_allclose(held[1:] - held[1], vectors[1:] - vectors[1], atol=0.2)


def test_vectors_too_large_for_the_page_are_replaced_by_their_neighbours(path, monkeypatch):
    monkeypatch.setattr(_space, "_PRECISIONS", {})
    monkeypatch.setattr(_space, "_CHUNK_DISTANCES", 90 * 7)
    vectors, _ = clusters()
    page = Written(path, vectors)
    assert "values" not in page.data["space"]
    for point, rows in enumerate(page.array(page.data["space"]["rows"]).reshape(90, -1)):
        assert set(rows) == set(exact_neighbours(vectors, point)[0])


@pytest.mark.parametrize(("kind", "channels", "error"), [("png", 3, 0), ("jpeg", 1, 2)])
def test_each_thumbnail_lies_in_its_own_cell(path, monkeypatch, kind, channels, error):
    monkeypatch.setattr(_thumbnails, "_MOST_LOSSLESS", 10**6 if kind == "png" else 0)
    colours = np.random.default_rng(0).integers(256, size=(300, 1, 1, channels), dtype=np.uint8)
    thumbnails = np.broadcast_to(colours, (300, 5, 11, channels))
    page = Written(path, clusters(300)[0], thumbnails=thumbnails)
    layout = page.data["thumbnails"]
    assert (layout["type"], layout["size"]) == (f"image/{kind}", [11, 5])
    sheets = [np.atleast_3d(Image.open(io.BytesIO(page.block(name)))) for name in layout["sheets"]]
    for point, thumbnail in enumerate(thumbnails):
        sheet, row, column = np.unravel_index(point, (2, 16, 16))
        cell = sheets[sheet][row * layout["cell"][1] :, column * layout["cell"][0] :][:5, :11]
        assert np.abs(cell.astype(int) - thumbnail).max() <= error


def test_an_unknown_label_is_no_mistake(path):
    known = {"labels": [0, 1, -1, 7], "predictions": [0, 0, 1, 1]}
    fields = Written(path, np.eye(4), classes="ab", **known).fields
    assert fields["Label"].tolist() == [0, 1, -1, -1]
    assert fields["Mistake"].tolist() == [0, 1, -1, -1]


def test_without_classes_each_distinct_value_is_one(path):
    page = Written(path, np.eye(3), labels=["dog", "cat", "dog"], predictions=["dog", "emu", "cat"])
    assert page.data["fields"][0]["groups"] == ["cat", "dog", "emu"]
    assert [v.tolist() for v in page.fields.values()] == [[1, 0, 1], [1, 2, 0], [0, 1, 1]]


def test_a_regression_has_an_error_for_each_target(path):
    known = {"labels": [[1.0, 5], [np.inf, 7]], "predictions": [[1.5, 3], [2, 7]]}
    fields = Written(path, np.eye(2), targets=["age", "size"], **known).fields
    np.testing.assert_array_equal(fields["Error: age"], [0.5, np.nan])
    np.testing.assert_array_equal(fields["Error: size"], [2, 0])


def test_an_unknown_projection_is_refused():
    with pytest.raises(ValueError, match="pca, tsne, umap"):
        check_projection("ica")


@pytest.mark.parametrize(("name", "module"), [("tsne", "sklearn"), ("umap", "umap")])
def test_a_missing_library_is_named(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install .*-learn, or capsnet's extra {name}"):
        check_projection(name)


def test_tsne_keeps_clusters_apart_and_repeats(path):
    pytest.importorskip("sklearn")
    vectors, labels = clusters(24)
    page = Written(path, vectors, projection="tsne")
    assert page.data["projection"] == "t-SNE"
    nearest = [exact_neighbours(page.places, point, 1)[0][0] for point in range(24)]
    np.testing.assert_array_equal(labels[nearest], labels)
    np.testing.assert_array_equal(Written(path, vectors, projection="tsne").places, page.places)


def test_umap_is_seeded_and_is_spared_what_it_cannot_place(path, monkeypatch):
    """With a stand-in, because the library compiles itself for about a minute."""
    calls = []
    library = types.ModuleType("umap")
    library.__spec__ = ModuleSpec("umap", None)

    def reducer(**options):
        calls.append(options)
        return types.SimpleNamespace(fit_transform=lambda x: np.arange(2 * len(x)).reshape(-1, 2))

    library.UMAP = reducer
    monkeypatch.setitem(sys.modules, "umap", library)
    assert Written(path, np.eye(6), projection="umap").places[5].tolist() == [10, 11]
    for vectors in np.eye(2), np.ones((9, 3)):
        assert "too few points" in Written(path, vectors, projection="umap").data["projection"]
    assert [(call["random_state"], call["n_neighbors"]) for call in calls] == [(0, 5)]
