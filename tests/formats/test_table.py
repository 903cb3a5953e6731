import csv
import datetime
import gzip
import io
import sys

import numpy as np
import openpyxl
import pytest

from capsnet.errors import InputError
from capsnet.formats._layout import Layout
from capsnet.formats._table import is_table_file, read_table
from tests.formats.samples import count_refusals, saved

PLAIN = "a,b,c\n1.5,x,3\n2.5,y,4\n3.5,x,5\n"
CELLS = [["1.5", "2.5", "3.5"], ["x", "y", "x"], ["3", "4", "5"]]
NUMBERED = ["column 0", "column 1", "column 2"]


@pytest.fixture
def read(tmp_path):
    def read(content, names=(), file="t.csv", **layout):
        (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / file, Layout(**layout), names)

    return read


def contents(table):
    return list(table.columns), [[c.strip() for c in table.cells(name)] for name in table.columns]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


SAVED = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", " | "),
    "spaces": "  a  b c\n 1.5 x\t3\n2.5   y 4 \n3.5 x 5",
    "old Mac": PLAIN.replace("\n", "\r"),
    "quoted and padded": '"a" , "b" ,"c" \n"1.5", "x" ,3\n2.5 ,"y",4\n3.5,x,"5" \n',
    "Excel's hint": "sep=:\n" + PLAIN.replace(",", ":"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing in the rows alone": "a,b,c\n1.5,x,3,\n2.5,y,4,\n3.5,x,5,\n",
    "trailing in the header alone": PLAIN.replace("c", "c,"),
    "blank rows": "\n" + PLAIN.replace("4\n", "4\n , ,\n\n   \n"),
    "title": "Sales; by town\n\n" + PLAIN,
    "title that is a name": "c,,\n" + PLAIN,
    "details": "Made:,today\nTarget:,c\n" + PLAIN,
    "comments": "# made today\n" + PLAIN.replace("4\n", "4\n# checked\n"),
    "np.savetxt": "# a b c\n1.5 x 3\n2.5 y 4\n3.5 x 5\n",
    "total and footer": PLAIN + "Total,,12\n\nSource: us,,\n",
    "two files joined": PLAIN.replace("4\n", "4\na,b,c\n"),
    "NUL padding": PLAIN.replace("y", "y\0\0"),
    "UTF-16 BE": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "UTF-32": PLAIN.encode("utf-32"),
    "gzip": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("names", [(), ["C"], ["a", "b", "c"]], ids=["none", "one", "all"])
@pytest.mark.parametrize("how", SAVED)
def test_a_table_is_the_same_however_it_was_saved(read, how, names):
    assert contents(read(SAVED[how], names)) == (["a", "b", "c"], CELLS)


@pytest.mark.parametrize("above", ["", "Sales\n", "0,1,2\n"])
def test_a_table_may_have_no_header(read, above):
    table = read(above + PLAIN.partition("\n")[2])
    assert (table.has_header, contents(table)) == (False, (NUMBERED, CELLS))
    assert table.notes == (("the table starts in row 2",) if above else ())


@pytest.mark.parametrize(
    ("text", "last_row"),
    [
        ("1,5;2,5\n3,5;4,5\n", ["3,5", "4,5"]),
        ("1,5 2,5\n3,5 4,5\n", ["3,5", "4,5"]),
        ("1,5;a;b;c;2,5\n3,5;a;b;c;4,5\n", ["3,5", "a", "b", "c", "4,5"]),
        ("1 2\t3\n4 5\t6\n", ["4", "5", "6"]),
        ("1 234\t5\n2 345\t6\n", ["2 345", "6"]),
        ("n,tags\n1,a;b\n2,c;d\n", ["2", "c;d"]),
        ("n;town\n1;Lyon, France\n2;Bonn, Germany\n", ["2", "Bonn, Germany"]),
        ("Plot 1\t5\nPlot 2\t6\n", ["Plot 2", "6"]),
        ("2024-01-01 10:00,1\n2024-01-02 11:00,2\n", ["2024-01-02 11:00", "2"]),
    ],
)
def test_the_separator_is_the_one_that_leaves_cells_whole(read, text, last_row):
    assert [column[-1] for column in contents(read(text))[1]] == last_row


@pytest.mark.parametrize(
    ("text", "names", "columns"),
    [
        (",0,1\n0,5,6\n1,7,8\n", [], ["column 0", "0", "1"]),
        (",a\n0,1.5\n1,2.5\n", [], ["column 0", "a"]),
        ('"a","b"\n"1",7,8\n"2",9,3\n', [], ["column 0", "a", "b"]),
        ("a,,a,A\n1,2,3,4\n", [], ["a (1)", "column 1", "a (2)", "A"]),
        ("age,2019,2020\n1,2,3\n4,5,6\n", [], ["age", "2019", "2020"]),
        ("400,410\n1,2\n3,4\n", ["400", "410"], ["400", "410"]),
        ("a,b\nx,u\ny,u\n", [], ["a", "b"]),
        ("x,u\ny,u\nx,v\n", [], ["column 0", "column 1"]),
        (",ok,y\n0,y,1\n1,n,2\n", ["y"], ["column 0", "ok", "y"]),
        (PLAIN, ["y"], ["a", "b", "c"]),
        ("a,b\n,\nNA,NA\n1,2\n3,4\n", [], ["a", "b"]),
        ("x\n1,5\n2,5\n", ["x", "y"], ["x"]),
        ("living area\n15\n25\n", ["living area"], ["living area"]),
    ],
)
def test_the_header_is_found(read, text, names, columns):
    assert list(read(text, names).columns) == columns


def test_rows_keep_the_numbers_that_a_spreadsheet_shows(read):
    table = read('Title\n\na,b,c\n1,"two\nlines",3\n\n4,x\n5,y,6\nTotal,,9\n')
    assert table.row_numbers == [4, 6, 7]
    assert contents(table)[1][1:] == [["two\nlines", "x", "y"], ["3", "", "6"]]
    starts = ["the table starts in row 3", "row 8 is left out", "row 6 is too short"]
    assert [note[: len(start)] for note, start in zip(table.notes, starts, strict=True)] == starts


def test_a_header_that_could_be_data_is_taken_aloud(read):
    assert "header_row=0" in read("about 1,2\n3,4\n5,6\n").notes[0]


def test_a_last_row_is_kept_if_total_is_a_category(read):
    assert len(read("kind,n\nTotal,1\nPartial,2\nTotal,3\n")) == 3


def test_settings_settle_what_cannot_be_seen(read):
    assert list(read("400,410\n1,2\n", header_row=1).columns) == ["400", "410"]
    assert len(read("a,b\nx,u\n", header_row=0)) == 2
    assert contents(read("a:b\n1,2:3\n", separator=":")) == (["a", "b"], [["1,2"], ["3"]])
    assert list(read("цена,b\n1,2\n".encode("cp1251"), encoding="cp1251").columns) == ["цена", "b"]
    assert contents(read(PLAIN.encode("utf-16-le"), encoding="utf-16-le"))[1] == CELLS


def test_a_runs_settings_do_not_spoil_a_later_file_that_was_saved_otherwise(read):
    layout = {"separator": ";", "header_row": 3, "encoding": "cp1251", "sheet": "old"}
    table = read(PLAIN.replace("a", "é"), ["é", "b"], **layout)
    assert contents(table) == (["é", "b", "c"], CELLS)


@pytest.mark.parametrize("seed", range(12))
def test_what_the_csv_module_writes_is_read_back(read, seed):
    rng = np.random.default_rng(seed)
    words = ['say "hi"', "a,b", "a;b", "a\tb", "two\nlines", "São Paulo", "", "#1", "猫"]
    count = rng.choice([3, 521, 522, 1100])
    rows = [[str(n), str(rng.choice(words)), repr(rng.normal())] for n in range(count)]
    text = io.StringIO()
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2]
    csv.writer(text, delimiter=",;\t"[seed % 3], quoting=quoting).writerows(
        [["a", "b", "c"], *rows]
    )
    assert contents(read(text.getvalue())) == (["a", "b", "c"], np.transpose(rows).tolist())


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        ("a,b\n", {}, "no rows of data"),
        (PLAIN + "4,5,y,6\n", {}, "row 5 of .* has 4 cells, but the table has 3"),
        ("a,b\n42,8,3\n51,2,4\n", {}, "row 2 of .* has 3 cells"),
        ("1 2 3\n4 5 6\n7 8\n1 2 3\n", {}, "row 3 of .* has 2 cells"),
        (PLAIN.replace("y", '"y'), {}, "row 3 of .* quotation mark"),
        (PLAIN.replace("x", '"x'), {}, "row 2 of .* quotation mark"),
        ('[{"a": 1}]', {}, "holds JSON"),
        (PLAIN.encode("utf-16-le"), {}, "encoding=utf-16-le"),
        (PLAIN.encode("utf-16")[:-1], {}, "not utf-16 text"),
        (b"a,b\n\x81,1\n", {}, "name its encoding"),
        (b"a,b\n\x81,1\n", {"encoding": "klingon"}, "no text encoding 'klingon'"),
        (PLAIN, {"separator": "::"}, "one character"),
        (PLAIN, {"header_row": 9}, "row 9 of .* is empty"),
        (PLAIN, {"file": "t.xls"}, "Save it as CSV or .xlsx"),
        (PLAIN, {"file": "t.xlsx"}, "not a workbook"),
    ],
)
def test_a_bad_file_is_refused(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_workbook_gives_its_values(read):
    day = datetime.date(2024, 1, 31)
    rows = [["Title"], [], [None, "a", "b", "c"], [None, 1.234, day, "007"], [None, 2, None, True]]
    table = read(workbook(notes=[["Read me"]], data=rows), file="t.xlsx")
    columns = [["1.2340", "2"], ["2024-01-31 00:00:00", ""], ["007", "True"]]
    assert (contents(table), table.row_numbers) == ((["a", "b", "c"], columns), [4, 5])
    assert "read the sheet 'data'" in table.notes[0]


def test_a_sheet_is_chosen_by_its_title_or_its_columns(read):
    book = workbook(Big=[["a", "b"], [1, 2], [3, 4]], Small=[["p", "q"], [5, 6]])
    assert list(read(book).columns) == ["a", "b"]
    assert list(read(book, ["q"]).columns) == list(read(book, sheet="small").columns) == ["p", "q"]
    with pytest.raises(InputError, match=r"no sheet 'other'.*'Big', 'Small'"):
        read(book, sheet="other")


def test_a_workbook_without_openpyxl_names_the_extra(read, monkeypatch):
    book = workbook(data=[["a"], [1]])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match="pip install openpyxl"):
        read(book)


def test_a_table_is_known_by_its_name_or_its_content(tmp_path):
    files = {
        "a.CSV": (b"", True),
        "a.csv.gz": (gzip.compress(b"1,2"), True),
        "export": (PLAIN.encode(), True),
        "download": (workbook(data=[[1]]), True),
        "b.dat": (saved(np.save, np.zeros(3)), False),
        "b.data": (saved(np.savez, x=np.zeros(3)), False),
        "b.npz": (b"Not found\n", False),
        "b.png": (b"\x89PNG\r\n\x1a\n\0\0", False),
    }
    for name, (content, expected) in files.items():
        (tmp_path / name).write_bytes(content)
        assert is_table_file(tmp_path / name) == expected, name


def test_a_mutated_workbook_gives_a_table_or_an_input_error(tmp_path):
    path, book = tmp_path / "t.xlsx", workbook(data=[["a", "b"], [1, "x"], [2, "y"]])
    assert count_refusals(lambda: read_table(path, Layout()), path, book, 80) > 20


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (PLAIN + ",z,\n", [2, 3, 4, 5]),
        ("a,b,c\nx,1,2\ny,3,4\nx,,\n", [2, 3, 4]),
        ("7,,,\n1,2,3,4\n5,6,7,8\n", [1, 2, 3]),
    ],
)
def test_a_row_with_gaps_is_neither_a_footer_nor_a_title(read, content, rows):
    assert read(content).row_numbers == rows


def test_r_keeps_the_old_row_numbers_of_a_subset(read):
    table = read('"a" "b"\n"5" 1.5 "x"\n"2" 2.5 "y"\n')
    assert contents(table) == (["column 0", "a", "b"], [["5", "2"], ["1.5", "2.5"], ["x", "y"]])
    with pytest.raises(InputError, match="has 3 cells"):
        read("a,b\n80,5,x\n91,2,y\n")
