import json
from dataclasses import replace

import numpy as np
import pytest

from capsnet.attention import RecurrentAttention
from capsnet.capsules import EfficientCapsNet, MSCapsNet

for package in "psutil", "torch", "jax":
    pytest.importorskip(package, reason="needs the bench extra")

from tools.bench import contenders, report, worker  # noqa: E402
from tools.bench.__main__ import ROWS, _entries, _with_installed_peers  # noqa: E402
from tools.bench.forms import Forms  # noqa: E402
from tools.bench.race import Time, _summary, check, race  # noqa: E402
from tools.bench.rows import EAGER, INSTALLED, JAX, TUNED, Against, Row  # noqa: E402
from tools.bench.variants.inputs import Sizes  # noqa: E402
from tools.bench.variants.with_capsnet import efficient_options, multiscale_options  # noqa: E402

TINY = replace(ROWS["capsules"].work, sizes=(3, 7, 4, 5, 2))


def results(entry):
    found = contenders.job(entry.framework, entry.work, **entry.options).results()
    return {name: np.asarray(value) for name, value in found.items()}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "gives no v"),
        ({"v": np.ones(3)}, r"no v of shape \(2,\)"),
        ({"v": np.array([1, 1.01])}, "v is off by 7.1e-03"),
        ({"v": np.array([1, np.nan])}, "v is off by nan"),
    ],
)
def test_a_wrong_result_stops_the_benchmark(given, message):
    with pytest.raises(RuntimeError, match=message):
        check("peer", given, {"v": np.ones(2)})


def test_every_framework_is_checked_and_then_timed(tmp_path):
    picks = {EAGER: "batch_last", JAX: "matvec"}
    known = {peer: {"routing": pick, "allocator": "retain"} for peer, pick in picks.items()}
    (tmp_path / "forms.json").write_text(json.dumps({TINY.key: known}))
    row = Row("tiny", TINY, (Against((EAGER, JAX)),))
    entries = _entries({"ours": row}, Forms(tmp_path / "forms.json", None))
    assert {peer: entries[peer].options["routing"] for peer in picks} == picks
    wanted = results(contenders.reference(TINY))
    times = race(entries, lambda work: wanted, turns=1)
    assert list(times) == ["ours", EAGER, JAX]
    assert all(time.milliseconds > 0 and time.peak_megabytes > 10 for time in times.values())
    with pytest.raises(RuntimeError, match="ours is wrong: u"):
        race(entries, lambda work: wanted | {"u": -wanted["u"]}, turns=1)


def test_a_looser_tolerance_holds_only_for_its_framework():
    work = replace(TINY, tolerances={"torch": 0.03})
    assert (work.tolerance("torch"), work.tolerance("capsnet")) == (0.03, 0.002)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("relu-moments", (3, 7)),
        ("dvi", (5, 3, 4)),
        ("dvi-cnn", (2, 2)),
        ("vae", (3, 5, 2)),
        ("conv-vae", (3, 1, 8, 2, 3)),
        ("conv-vae-colour", (2, 3, 12, 3, 2)),
        ("attention", (3, 20, 4, 6, 2, 5)),
        ("efficient", (3, 3, 16, 2, 3, 4)),
        ("multiscale", (3, 1, 21, 3, 2, 4)),
        ("gluon-convnet", (3, 2)),
        ("gluon-capsnet", (2, 8)),
        ("crop", (3, 2, 19, 4)),
        ("crop-window", (2, 2, 30, 3)),
    ],
)
def test_our_models_compute_what_the_peers_formulas_do(monkeypatch, name, sizes):
    monkeypatch.setattr("torch.set_num_threads", lambda count: None)
    row = replace(ROWS[name], work=replace(ROWS[name].work, sizes=sizes))
    check(name, results(contenders.ours(row)), results(contenders.reference(row.work)), 1e-4)


def test_the_attention_row_times_the_default_model():
    batch, _, glimpses, size, maps, units = ROWS["attention"].work.sizes
    shipped = RecurrentAttention.Options()
    assert batch == RecurrentAttention.defaults["batch_size"]
    assert (glimpses, size, units) == (shipped.glimpses, shipped.glimpse_size, shipped.state_size)
    assert ((maps, 2 * maps), (units,)) == (shipped.channels, shipped.hidden)


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [
        ("efficient", EfficientCapsNet, efficient_options),
        ("multiscale", MSCapsNet, multiscale_options),
    ],
)
def test_the_capsule_rows_time_the_default_models(name, model, options):
    sizes = Sizes(*ROWS[name].work.sizes)
    assert (sizes.batch, options(sizes)) == (model.defaults["batch_size"], model.Options())


def test_the_search_keeps_the_fastest_form_and_leaves_pytorch_as_installed(monkeypatch, tmp_path):
    def timed(entries, references, turns):
        return {name: Time(1 if name in ("matvec", "retain") else 2, 0, True) for name in entries}

    monkeypatch.setattr("tools.bench.forms.race", timed)
    forms = Forms(tmp_path / "forms.json", None)
    assert forms.entry(EAGER, TINY).environment == contenders.ALLOCATORS["retain"]
    assert forms.entry(INSTALLED, TINY) == ("torch", TINY, {"routing": "matvec"}, {})
    assert list(json.loads((tmp_path / "forms.json").read_text())[TINY.key]) == [EAGER, INSTALLED]


def test_mxnet_races_only_where_its_python_is_named(monkeypatch, capsys):
    monkeypatch.setenv("MXNET_PYTHON", "mxnet-env/bin/python")
    assert _with_installed_peers("step") == ROWS["step"]
    monkeypatch.delenv("MXNET_PYTHON")
    assert [each.peers for each in _with_installed_peers("step").comparisons] == [TUNED]
    assert "MXNET_PYTHON is not set" in capsys.readouterr().err


def test_disturbed_turns_do_not_count():
    turns = [worker.Turn([1, 3], 0.0, 50), worker.Turn([90, 90, 90], 0.5, 60)]
    assert _summary(turns, wanted=1) == Time(2, 60, quiet=True)
    assert not _summary(turns, wanted=2).quiet


@pytest.mark.parametrize(
    ("against", "megabytes", "met"),
    [
        (Against(ratio=2.9), 100, True),
        (Against(ratio=3.1), 100, False),
        (Against(ratio=2.9), 89, False),
        (Against((EAGER,), ratio=9), None, True),
        (Against((EAGER,), memory_share=0.1), None, True),
        (Against(memory_share=0.2), None, False),
        (Against((JAX,), ratio=1, work=replace(TINY, function="cheaper")), None, False),
        (Against((JAX,), work=replace(TINY, function="cheaper")), None, True),
    ],
)
def test_a_target_is_against_the_best_of_the_named_peers(against, megabytes, met):
    run = {peer: Time(99, 999, True) for peer in TUNED} | {"ours": Time(10, 90, True)}
    run |= {JAX: Time(30, 400, True), "JAX (cheaper)": Time(5, 400, True)}
    line = report.compare("ours", Row("tiny", TINY, (against,), megabytes), against, [run])
    assert (line.met, "MISSED" in line.cells[-1]) == (met, not met)
