"""From vectors to places on a plane. Every method is seeded."""

import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError

PROJECTIONS = ("pca", "tsne", "umap")
# The module to import, and the package that installs it.
_LIBRARIES = {"tsne": ("sklearn", "scikit-learn"), "umap": ("umap", "umap-learn")}
_TITLES = {"tsne": "t-SNE", "umap": "UMAP"}
_WIDEST_COVARIANCE = 256
# t-SNE and UMAP search for neighbours among this many principal components.
_REDUCED_WIDTH = 50
_FEWEST_POINTS = 5


@dataclass(frozen=True)
class Plane:
    places: NDArray[np.float32]  # (N, 2)
    caption: str


def check_projection(name: str) -> None:
    """Refuse an unknown projection, or one whose library is missing. It imports nothing."""
    if name not in PROJECTIONS:
        raise InputError(f"there is no projection {name!r}. Choose from {', '.join(PROJECTIONS)}.")
    if name in _LIBRARIES:
        module, package = _LIBRARIES[name]
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"the projection {name} needs {package}. Install it (pip install {package}, or "
                f"capsnet's extra {name}), or use the projection pca."
            )


def project(centred: NDArray[np.float32], name: str) -> Plane:
    """Place vectors whose mean is zero and whose squares do not overflow."""
    if name == "pca":
        return _pca(centred)
    if len(centred) < _FEWEST_POINTS or (centred == centred[0]).all():
        plane = _pca(centred)
        return Plane(plane.places, f"{plane.caption} (too few points differ for {_TITLES[name]})")
    reduced = _principal_components(centred, _REDUCED_WIDTH)
    method = _tsne if name == "tsne" else _umap
    return Plane(method(reduced).fit_transform(reduced).astype(np.float32), _TITLES[name])


def _pca(centred: NDArray[np.float32]) -> Plane:
    places = _principal_components(centred, 2)
    total = np.einsum("nd,nd->n", centred, centred).sum(dtype=np.float64)
    if total == 0:
        return Plane(places, "PCA: all vectors are equal")
    across, down = np.square(places, dtype=np.float64).sum(axis=0) / total
    return Plane(places, f"PCA: {across:.0%} of the variance across, {down:.0%} upwards")


def _principal_components(centred: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """At least two columns, and at most `count`. Those that the data lack are zero."""
    if centred.shape[1] > _WIDEST_COVARIANCE:
        centred = centred @ _leading_subspace(centred, count + 14)
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64)).eigenvectors[:, ::-1][:, :count]
    components = centred @ axes.astype(np.float32)
    # An eigenvector's sign is arbitrary, and must not mirror the plot from one LAPACK to the next.
    furthest = np.abs(components).argmax(axis=0)
    components[:, components[furthest, np.arange(len(furthest))] < 0] *= -1
    return np.pad(components, [(0, 0), (0, max(0, 2 - components.shape[1]))])


def _leading_subspace(centred: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    """Randomised subspace iteration, whose cost is linear in the vectors' width."""
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], width), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ np.linalg.qr(centred @ basis).Q).Q
    return basis


def _tsne(vectors: NDArray[np.float32]) -> Any:
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, (len(vectors) - 1) / 3), random_state=0)


def _umap(vectors: NDArray[np.float32]) -> Any:
    from umap import UMAP

    return UMAP(
        n_neighbors=min(15, len(vectors) - 1),
        init="pca",
        # The layout that UMAP has long had. Left open, it would change with a later release.
        compatibility_layout=True,
        random_state=0,
        n_jobs=1,
    )
