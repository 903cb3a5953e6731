import csv
import io

import numpy as np
import pytest

from capsnet.export._predictions import as_csv


def read(table):
    return list(csv.reader(io.StringIO(table.decode(), newline="")))


def test_each_number_of_each_output_gets_a_column():
    outputs = {
        "prediction": np.array([1, 0]),
        "scores": np.array([[0.1, 0.7], [0.5, 1e-9]], np.float32),
        "entropy": np.array([-1e-5, 2]),
        "box": np.arange(4).reshape(2, 1, 2),
    }
    assert as_csv(["a.png", "b.png"], outputs, ("no", "yes")).decode().split("\n") == [
        "input,prediction,score_no,score_yes,entropy,box_0,box_1",
        "a.png,yes,0.1,0.7,-1e-05,0,1",
        "b.png,no,0.5,1e-09,2.0,2,3",
        "",
    ]


def table_of(text):
    outputs = {"prediction": np.array([0]), "scores": np.array([[0.5]])}
    return read(as_csv([text], outputs, [text]))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\r=1", " =1", "＝1"])
def test_text_never_runs_as_a_formula(text):
    assert table_of(text)[1] == [f"'{text}", f"'{text}", "0.5"]


@pytest.mark.parametrize("text", ['a,"b"', "two\nlines", "a\r=b", "靴 é", "-1", "a=b"])
def test_other_text_comes_back_as_it_was(text):
    assert table_of(text) == [["input", "prediction", f"score_{text}"], [text, text, "0.5"]]


def test_a_file_name_that_is_not_unicode_is_escaped():
    assert table_of("caf\udce9.png")[1][0] == r"caf\udce9.png"


def test_a_large_target_keeps_the_digits_that_vary():
    outputs = {"lower": np.array([1.7e12 + 0.25]), "upper": np.array([1.7e12 + 2.5])}
    assert read(as_csv(["a"], outputs, (), ["t"]))[1][1:] == ["1700000000000.25", "1700000000002.5"]
