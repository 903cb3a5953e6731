"""With read_test=false, only `evaluate` shows the test rows to the model."""

from typing import ClassVar

import numpy as np
import pytest

import capsnet
from tests.training.helpers import save_toy, toy_images
from tests.training.models import Noisy, train

pytestmark = pytest.mark.usefixtures("in_empty_folder")


class Watched(Noisy):
    """Knows a test image by its white corner."""

    corners: ClassVar[list[float]] = []

    def predict(self, x):
        self.corners.append(x.asnumpy()[:, 0, 0, 0].max())
        return super().predict(x)

    def embed(self, x):
        return self.predict(x)["scores"]


@pytest.fixture
def toy():
    x = toy_images(7, seed=1)[0]
    x[:, 0, 0] = 255
    Watched.corners.clear()
    return str(save_toy("toy.npz", x_test=x))


@pytest.mark.usefixtures("blank_charts")
def test_results_figures_and_vectors_are_of_the_validation_rows(toy):
    trained = train(Watched, toy, read_test=False, epochs=1)
    assert (trained.result["split"], trained.result["count"]) == ("validation", 5)
    runs = trained, capsnet.load(trained.path, Watched, verbose=False)
    for run in runs:
        run.plot("mistakes")
        assert "5 validation rows" in run.export_embeddings().notes[0]
    assert "On 5 validation rows" in runs[1].plot("report")[0].read_text()
    assert max(Watched.corners) < 1
    assert [run.evaluate()["split"] for run in runs] == ["test", "test"]
    assert max(Watched.corners) == 1


def test_without_validation_rows_there_is_no_result(toy):
    run = train(Watched, toy, read_test=False, valid_fraction=0, epochs=1)
    assert run.result == {}
    assert max(Watched.corners) < 1
    assert run.evaluate()["count"] == 7


def test_arrays_that_are_still_in_memory_serve():
    x, y = toy_images(30)
    run = train(Watched, (x, y), test_data=(np.flip(x, 1), y), read_test=False, epochs=1)
    assert "3 validation rows" in run.export_embeddings().notes[0]
