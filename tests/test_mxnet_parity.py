"""The cases of tools/mxnet_parity give what real MXNet 1.9.1 gave."""

import json

import numpy as np
import pytest

import capsnet
from tools.mxnet_parity import cases, record

RECORDED = dict(map(json.loads, record.FIXTURE.read_text(encoding="utf-8").splitlines()))


def test_the_recording_is_up_to_date():
    assert list(RECORDED) == list(cases.CASES)


@pytest.mark.parametrize("name", cases.CASES)
def test_matches_mxnet(name):
    for ours, theirs in zip(cases.run(name, capsnet), RECORDED[name], strict=True):
        if isinstance(theirs, dict):
            assert (ours["dtype"], ours["shape"]) == (theirs["dtype"], theirs["shape"])
            np.testing.assert_allclose(ours["values"], theirs["values"], rtol=3e-5, atol=3e-6)
        elif np.asarray(theirs).dtype.kind == "f":
            assert ours == pytest.approx(theirs, rel=1e-6)
        else:
            assert ours == theirs
