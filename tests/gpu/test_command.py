"""tools/gpu_check.py as a whole: what it runs, and what it reports when things go wrong."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from capsnet.api import _MODELS
from tests.gpu import mishaps
from tools.gpu import sanitizer
from tools.gpu.command import STAGES, Stage, run_stages
from tools.gpu.lab import ROOT, Child, Outcome, Status, deadlines
from tools.gpu.report import Report
from tools.gpu.rows import OURS, ROWS

pytestmark = pytest.mark.cudasim

SCRIPT = ROOT / "tools/gpu_check.py"


def outcomes_in(path):
    return {each["name"]: each for each in json.loads(path.read_text())["outcomes"]}


def part(function):
    def run(lab, deadline):
        child = Child(lab, function)
        child.wait(deadline)
        name = function.__name__
        return [child.failure(name) if child.problem() else Outcome(name, Status.PASSED, "")]

    return run


def test_a_rehearsal_runs_every_part_and_says_that_its_times_mean_nothing(standin, tmp_path):
    pytest.importorskip("torch", reason="needs the bench extra")
    program = tmp_path / "compute-sanitizer"
    program.write_text(
        '#!/bin/sh\nif [ "$2" != memcheck ]; then echo "Device not supported"; exit 9; fi\n'
        'shift 8; "$@" && echo "========= ERROR SUMMARY: 0 errors"\n'
    )
    program.chmod(0o755)
    changes = {"OUT": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, SCRIPT, "--stand-in", "--workers", "1"],
        env=os.environ | changes | {"CAPSNET_KERNELS": "numpy"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("these times mean nothing.\n")
    assert "mean nothing" in json.loads((tmp_path / "gpu_check.json").read_text())["warning"]
    outcomes = outcomes_in(tmp_path / "gpu_check.json")
    passed = ["machine", "tests", "sanitizer: memcheck"]
    passed += [f"bench: {name}" for name in ROWS] + [f"epoch: {name}" for name in _MODELS]
    assert {name: each["status"] for name, each in outcomes.items()} == {
        **{f"sanitizer: {tool}": "unavailable" for tool in sanitizer.TOOLS},
        **dict.fromkeys(passed, "passed"),
    }
    assert outcomes["machine"]["details"]["card"] == "Simulated GPU"
    for name, row in ROWS.items():
        best = outcomes[f"bench: {name}"]["details"]["best_ms"]
        assert [who for who, ms in best.items() if ms] == [OURS, *row.peers]


def test_a_part_that_goes_wrong_hides_no_other(lab, tmp_path):
    bad = mishaps.fail, mishaps.crash, mishaps.leave_quietly, mishaps.lack_a_package
    first = {each.__name__: part(each) for each in bad} | {"buggy": lambda lab, deadline: 1 / 0}
    report = Report(tmp_path / "report.json", stand_in=False)
    run_stages(lab, [Stage(1, first), Stage(1, {"last": part(mishaps.succeed)})], 300, report)
    outcomes = outcomes_in(report.path)
    assert [each["status"] for each in outcomes.values()] == ["FAILED"] * 5 + ["passed"]
    assert outcomes["fail"]["summary"] == "ValueError: no such luck"
    assert "Traceback" in outcomes["fail"]["details"]["log"]
    assert outcomes["crash"]["summary"] == "crashed (Killed)"
    assert 'pip install "not_installed_anywhere"' in outcomes["lack_a_package"]["summary"]
    assert "ZeroDivisionError" in outcomes["buggy"]["summary"]
    assert report.exit_status() == 1
    assert "mean nothing" not in report.table()


def test_a_hang_is_ended_with_all_that_it_started_and_the_next_stage_runs(lab, deadline, tmp_path):
    child = Child(lab, mishaps.hang)
    child.wait(deadline, until="helper")

    def hanging(lab, deadline):
        child.wait(deadline)
        return [child.failure("hang")]

    report = Report(tmp_path / "report.json", stand_in=False)
    stages = [Stage(1, {"hang": hanging}), Stage(999, {"last": part(mishaps.succeed)})]
    run_stages(lab, stages, 300, report)
    hung, last = report.outcomes()
    assert (hung.summary, last.status) == ("out of time", Status.PASSED)
    assert "in hang" in hung.details["log"]
    assert not mishaps.is_running(*child.notes("helper"))


def test_the_budget_is_under_8_minutes_and_unused_time_passes_on(monkeypatch):
    assert sum(stage.seconds for stage in STAGES) < 470
    monkeypatch.setattr(time, "monotonic", iter([0, 4, 70]).__next__)
    assert list(deadlines(100, [1, 6, 3])) == [10, 68, 100]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_still_leaves_the_file_and_the_table(tmp_path, number):
    path = tmp_path / "chosen.json"
    command = [sys.executable, SCRIPT, "--stand-in", "--json", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(number)
        table = process.communicate()[0].decode()
    assert process.returncode == 1
    assert "interrupted" in table
    assert outcomes_in(path)["tests"]["status"] == "NOT RUN"


def test_without_a_gpu_it_gives_the_remedy(standin, tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "OUT"} | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "`nvidia-smi` lists a GPU" in done.stdout
    assert outcomes_in(tmp_path / "gpu_check.json")["bench"]["status"] == "NOT RUN"


def test_a_bare_python_and_a_copy_of_the_tree_are_enough_to_say_what_is_missing(tmp_path):
    copy, bare = tmp_path / "a copy", tmp_path / "bare/bin/python"
    for folder in "capsnet", "kernels", "tools":
        ignored = shutil.ignore_patterns("*.so", "bundled", "__pycache__")
        shutil.copytree(ROOT / folder, copy / folder, ignore=ignored)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "others/tools").mkdir(parents=True)
    (tmp_path / "others/tools/__init__.py").touch()  # some packages install such a name

    def run(*arguments, path):
        options = {"env": {"PYTHONPATH": str(path)}, "capture_output": True, "text": True}
        return subprocess.run([bare, *arguments], cwd=tmp_path, **options)

    done = run(copy / "tools/gpu_check.py", path=tmp_path / "others")
    assert done.returncode == 1
    assert 'pip install "click" "cupy-cuda13x[ctk]"' in done.stdout
    where = "from importlib.util import find_spec; print(find_spec('capsnet').origin)"
    found = run("-c", where, path=copy / "tools/gpu/checkout")
    assert found.stdout == f"{copy}/capsnet/__init__.py\n"


def test_the_cuda_sources_come_from_the_checkout(tmp_path):
    checkout = shutil.copytree(ROOT / "tools/gpu/checkout", tmp_path / "tools/gpu/checkout")
    shutil.copytree(ROOT / "kernels", tmp_path / "kernels")
    (tmp_path / "capsnet").symlink_to(ROOT / "capsnet")
    (tmp_path / "kernels/new.cu").write_text("// only in the copy")
    code = "from capsnet.kernels._launcher import source_of; print(source_of('new.cu'))"
    found = subprocess.check_output([sys.executable, "-c", code], env={"PYTHONPATH": checkout})
    assert b"only in the copy" in found
