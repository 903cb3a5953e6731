import os
import stat

import pytest

from capsnet.formats._atomic import whole_file


def test_the_target_appears_only_at_the_end(tmp_path):
    target = tmp_path / "best.h5"
    with whole_file(target) as temporary:
        temporary.write_text("new")
        assert not target.exists()
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".h5")
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "new"


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_keeps_the_old_file_and_leaves_nothing(tmp_path, failure):
    target = tmp_path / "file"
    target.write_text("old")

    def write_half():
        with whole_file(target) as temporary:
            temporary.write_text("ne")
            raise failure

    with pytest.raises(failure):
        write_half()
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_permissions_are_those_of_a_plain_write(tmp_path):
    plain, target = tmp_path / "plain", tmp_path / "target"
    plain.write_text("")
    with whole_file(target) as temporary:
        temporary.write_text("")
    assert target.stat().st_mode == plain.stat().st_mode
    target.chmod(0o600)
    with whole_file(target) as temporary:
        temporary.write_text("")
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    link.symlink_to(real)
    with whole_file(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert real.read_text() == "new"


def test_a_pipe_is_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with whole_file(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()
