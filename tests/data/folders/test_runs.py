import numpy as np

import capsnet
from tests.data.sources import photos
from tests.training.helpers import TINY


def test_a_run_learns_a_folder_and_names_its_classes(tmp_path):
    folder = photos(tmp_path / "photos")
    settings = TINY | {"epochs": 4, "image_size": 10, "crop": "random"}
    capsnet.train(data=folder, out=tmp_path / "run", **settings)
    run = capsnet.load(tmp_path / "run")
    names, answers = run.predict_files([folder])
    assert len(names) == 48
    predicted = np.array(run.classes)[answers["prediction"]]
    assert predicted.tolist() == [name.split("/")[-2] for name in names]
