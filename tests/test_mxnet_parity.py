"""The cases of tools/mxnet_parity give what real MXNet 1.9.1 gave."""

import numpy as np
import pytest

import capsnet
from tools.mxnet_parity.harness import run
from tools.mxnet_parity.record import AREAS, cases_of, recording_of

RECORDED = {area: recording_of(area) for area in AREAS}


@pytest.mark.parametrize("area", AREAS)
def test_the_recording_is_up_to_date(area):
    assert list(RECORDED[area]) == list(cases_of(area))


@pytest.mark.parametrize(("area", "name"), [(a, name) for a in AREAS for name in cases_of(a)])
def test_matches_mxnet(area, name):
    for ours, theirs in zip(run(cases_of(area)[name], capsnet), RECORDED[area][name], strict=True):
        if isinstance(theirs, dict):
            assert (ours["dtype"], ours["shape"]) == (theirs["dtype"], theirs["shape"])
            np.testing.assert_allclose(ours["values"], theirs["values"], rtol=3e-5, atol=3e-6)
        elif np.asarray(theirs).dtype.kind == "f":
            assert ours == pytest.approx(theirs, rel=1e-6)
        else:
            assert ours == theirs
