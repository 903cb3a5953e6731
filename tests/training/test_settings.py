import json
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsnet import InputError, Model
from capsnet.capsules import CapsNet
from capsnet.training._config._files import read_config
from capsnet.training._config._settings import Settings, flatten, resolve
from capsnet.training._fitting._optimizing import make_schedule


def resolved(model=CapsNet, /, **values):
    return flatten(*resolve(model, values))


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("epochs", " 3 ", 3),
        ("epochs", 3.0, 3),
        ("epochs", np.int64(3), 3),
        ("lr", "1e-4", 0.0001),
        ("lr", 1, 1.0),
        ("flip", "True", True),
        ("flip", "0", False),
        ("clip_norm", "none", None),
        ("clip_norm", "5", 5.0),
        ("decoder_units", "64,32", (64, 32)),
        ("decoder_units", "[64, 32]", (64, 32)),
        ("decoder_units", 64, (64,)),
        ("decoder_units", "", ()),
        ("data", "2024", "2024"),
        ("data", Path("a.npz"), "a.npz"),
        ("optimizer", "sgd", "sgd"),
    ],
)
def test_values_take_the_declared_type(key, value, expected):
    found = resolved(**{key: value})[key]
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epochs": "three"}, "epochs must be a whole number, got 'three'"),
        ({"epochs": 2.5}, "a whole number"),
        ({"epochs": True}, "a whole number"),
        ({"epochs": None}, "a whole number"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"lr": "nan"}, "a finite number"),
        ({"lr": "0,001"}, "a finite number"),
        ({"lr": 0}, "lr must be above 0"),
        ({"valid_fraction": 1}, "must be below 1"),
        ({"flip": "maybe"}, "true or false"),
        ({"schedule": "linear"}, "one of constant, step, exponential, cosine, piecewise"),
        ({"decoder_units": [8, 0]}, "at least 1"),
        ({"epoch": 3}, "no setting 'epoch'. Did you mean 'epochs'"),
        ({"Batch-Size": 3}, "Did you mean 'batch_size'"),
        ({"chanels": 3}, "Did you mean 'channels'"),
        ({"zzz": 3, "model": "capsnet"}, "no setting 'zzz'. `capsnet info --model capsnet` lists"),
        ({"schedule": "piecewise"}, "needs milestones"),
        ({"schedule": "piecewise", "milestones": [1, 2], "rates": [0.1]}, "got 2 and 1"),
        ({"schedule": "piecewise", "milestones": [2, 1], "rates": [1, 1]}, "must increase"),
        ({"decay": 0.5}, "no effect on the cosine schedule"),
        ({"milestones": [2]}, "Set schedule=piecewise"),
    ],
)
def test_bad_settings_are_named(values, message):
    with pytest.raises(InputError, match=message):
        resolved(**values)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(sorted(resolved())),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=4
    ),
)
def test_any_value_is_refused_or_survives_a_config_file(key, value):
    try:
        accepted = resolved(**{key: value})
    except InputError:
        return
    assert resolved(**json.loads(json.dumps(accepted, allow_nan=False))) == accepted


def test_a_models_defaults_come_between_the_general_ones_and_those_given():
    class Patient(Model):
        defaults = {"epochs": 77, "lr": 0.5}  # noqa: RUF012

        @dataclass
        class Options:
            widths: tuple[int, ...] = field(default_factory=lambda: (3, 4))

    found = resolved(Patient, lr=0.25)
    assert [found[key] for key in ("epochs", "lr", "seed", "widths")] == [77, 0.25, 0, (3, 4)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (type("Options", (), {"width": 3}), "must be a dataclass"),
        (make_dataclass("Options", [("lr", float, 0.1)]), "'lr', which is a training setting"),
        (make_dataclass("Options", [("width", int)]), "width needs a default"),
        (make_dataclass("Options", [("table", dict, None)]), "a settings file cannot hold"),
    ],
)
def test_options_that_cannot_be_settings_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        resolved(type("Mine", (Model,), {"Options": options}))


JSON, TOML = '{\n  "epochs": 3,\n  "data": "é.npz"\n}\n', '# mine\nepochs = 3\ndata = "é.npz"\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        *(("a.json", JSON, code) for code in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")),
        *(("A.TOML", TOML, code) for code in ("utf-8", "utf-8-sig")),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text, encoding, newline):
    (tmp_path / name).write_text(text, encoding, newline=newline)
    assert read_config(tmp_path / name) == {"epochs": 3, "data": "é.npz"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.toml", TOML.encode("utf-16"), "Save it again as UTF-8"),
        ("a.json", JSON.encode("cp1252"), "Save it again as UTF-8"),
        ("a.json", b'{"epochs": 3,}', "not valid JSON.*line 1"),
        ("a.json", b'{"lr": 1, "lr": 2}', "'lr' is given twice"),
        ("a.json", b"[3]", "one object of settings"),
        ("a.toml", b"epochs: 3", "not valid TOML.*line 1"),
        ("a.toml", b"[train]\nepochs = 3", "section 'train'"),
        ("a.yaml", b"epochs: 3", "must be a .json or a .toml"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_config(tmp_path / name)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"schedule": "constant"}, [1] * 6),
        ({"schedule": "constant", "warmup_steps": 2}, [0.5, 1, 1, 1, 1, 1]),
        ({"schedule": "cosine", "warmup_steps": 10}, np.arange(1, 7) / 10),
        ({"schedule": "step", "decay": 0.5}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ({"schedule": "step", "decay": 0.5, "decay_epochs": 2}, [1, 1, 1, 1, 0.5, 0.5]),
        ({"schedule": "exponential", "decay": 0.25}, 0.5 ** np.arange(6)),
        ({"schedule": "cosine"}, np.cos(np.pi * np.arange(1, 7) / 14) ** 2),
        (
            {"schedule": "piecewise", "milestones": (1, 2), "rates": (3, 0.1)},
            [1, 1, 3, 3, 0.1, 0.1],
        ),
    ],
)
def test_the_rate_of_each_update_in_three_epochs_of_two(values, expected):
    schedule = make_schedule(Settings(lr=1.0, epochs=3, **values), steps_per_epoch=2)
    assert [schedule(update) for update in range(1, 7)] == pytest.approx(expected)
