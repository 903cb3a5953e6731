import numpy as np
import pytest

import capsnet
from tests.training.helpers import TINY, toy_images


def test_a_run_on_a_gpu_matches_the_cpus_and_its_checkpoint_moves_between_them(cupy, tmp_path):
    x, y = toy_images(9, size=(6, 7))
    cpu, gpu = (
        capsnet.train(data=(x, y), out=tmp_path / device, **TINY | {"device": device, "epochs": 1})
        for device in ("cpu", "gpu")
    )
    assert gpu.model.routing.weight.data().context == capsnet.gpu()
    for name in ("train_loss", "valid_loss"):
        assert gpu.history[0][name] == pytest.approx(cpu.history[0][name], rel=1e-3)
    for trained, other in ((gpu, "cpu"), (cpu, "gpu")):
        moved = capsnet.load(trained.path, device=other)
        np.testing.assert_allclose(moved.embed(x), trained.embed(x), atol=1e-4, equal_nan=False)
