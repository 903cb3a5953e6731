from dataclasses import replace

import pytest

from capsnet.data._catalogue import NAMED_SETS

pytest_plugins = ["tools.cudasim.plugin"]


def pytest_addoption(parser):
    parser.addoption(
        "--only-gpu-tests-may-skip",
        action="store_true",
        help="fail the run if a test skips for want of anything but a real GPU",
    )


def pytest_configure(config):
    """With `-n`, a file's tests share a process and so its fixtures, and files start in order.

    By default those with few tests would come last, and they are the slow ones.
    """
    if getattr(config.option, "dist", "no") == "load":
        config.option.dist, config.option.loadscopereorder = "loadfile", False


def pytest_sessionfinish(session):
    is_worker = hasattr(session.config, "workerinput")
    if is_worker or not session.config.getoption("--only-gpu-tests-may-skip"):
        return
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in terminal.stats.get("skipped", []):
        if "needs a real GPU" not in str(report.longrepr):
            terminal.write_line(f"{report.nodeid} must not skip", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def no_official_sources(monkeypatch):
    """Keeps every test away from the network, and from the data sets that this system has."""
    monkeypatch.delenv("CAPSNET_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    for name, named in NAMED_SETS.items():
        monkeypatch.setitem(NAMED_SETS, name, replace(named, mirrors=(), debian_folder=None))


@pytest.fixture
def blank_charts(monkeypatch):
    """Matplotlib's charts take longer than training a tiny net. This writes a pixel for each."""
    from PIL import Image

    from capsnet.export import _uncertainty
    from capsnet.training._outputs import _plots

    def blank(path, *arguments, **keywords):
        Image.new("L", (1, 1)).save(path)

    for module in (_plots, _uncertainty):
        for name in vars(module):
            if name.startswith("save_") and name != "save_figure":
                monkeypatch.setattr(module, name, blank)
