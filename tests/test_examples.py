"""The programs in examples/gluon print what they printed on real MXNet 1.9.1."""

import re

import pytest

from tools.mxnet_parity.programs import PROGRAMS, output_of, recording_path

FIGURE = re.compile(r"(accuracy )?(\d+\.\d+)")


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_has_mxnets_losses(program):
    ours, theirs = output_of(program, "capsnet"), recording_path(program).read_text("utf-8")
    assert FIGURE.sub("", ours) == FIGURE.sub("", theirs)
    pairs = list(zip(FIGURE.findall(ours), FIGURE.findall(theirs), strict=True))
    assert len(pairs) > 10
    for (is_accuracy, got), (_, wanted) in pairs:
        # One of the 500 test pictures may be a near tie.
        tolerance = {"abs": 0.003} if is_accuracy else {"rel": 1e-4}
        assert float(got) == pytest.approx(float(wanted), **tolerance)
