import numpy as np
import pytest

from capsnet.formats._cells import as_text, name_key, read_number


@pytest.mark.parametrize(
    ("cell", "values", "unit"),
    [
        (" 12 ", {".": 12, ",": 12}, ""),
        ("-1.5e3", {".": -1500}, ""),
        (".5", {".": 0.5}, ""),
        ("5.", {".": 5}, ""),
        ("1,5E-02", {",": 0.015}, ""),
        ("1,234", {".": 1234, ",": 1.234}, ""),
        ("1.234", {".": 1.234, ",": 1234}, ""),
        ("0,123", {",": 0.123}, ""),
        ("1234,567", {",": 1234.567}, ""),
        ("1,234,567", {".": 1234567}, ""),
        ("12,34,567.5", {".": 1234567.5}, ""),
        ("1.234,5", {",": 1234.5}, ""),
        ("1\u202f234,5", {",": 1234.5}, ""),
        ("1’234.5", {".": 1234.5}, ""),
        ("−4.5", {".": -4.5}, ""),
        ("４２．５", {".": 42.5}, ""),
        ("($1,234.50)", {".": -1234.5}, "$"),
        ("-$3.5", {".": -3.5}, "$"),
        ("R$ -3,5", {",": -3.5}, "R$"),
        ("3,5\xa0€", {",": 3.5}, "€"),
        ("12.5%", {".": 0.125}, "%"),
        ("42.5 m²", {".": 42.5}, "m²"),
    ],
)
def test_numbers_are_read_as_people_write_them(cell, values, unit):
    assert read_number(cell) == (values, unit)


@pytest.mark.parametrize(
    "cell",
    ["", ".", "1_0", "1,2,3", "1.2.3", "1 2", "12,34.5", "10²", "1st", "A1", "2024-01-31", "12:30"],
)
def test_other_text_is_no_number(cell):
    assert read_number(cell) is None


def test_a_typed_number_reads_back_as_itself_alone():
    rng = np.random.default_rng(0)
    for value in (rng.normal(size=300) * 10.0 ** rng.integers(-9, 20, 300)).round(3).tolist():
        assert set(read_number(as_text(value)).values.values()) == {value}
    assert read_number(as_text(1.234)).values == {".": 1.234}


def test_names_match_across_case_spacing_and_accents():
    assert name_key(" Sale\nPRICE ") == name_key("sale_price") == name_key("# sale price")
    assert name_key("Gro\u0308ße") == name_key("GRÖSSE") != name_key("grosse")
