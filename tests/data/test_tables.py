import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem import InputError
from keras_attnmem.data import read_table
from tests.helpers import INPUTS

CLEAN = [
    ("When do you open?", "At nine, every day."),
    ("Is there a café?", "Yes.\nIt is upstairs."),
    ("What is the door code?", "007"),
    ("Any fees?", "None"),
]


@pytest.fixture
def read(tmp_path):
    def read(text, *columns):
        (tmp_path / "table").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table", *columns)

    return read


def test_tables_as_spreadsheets_save_them():
    assert (
        read_table(INPUTS / "faq-clean.csv") == read_table(INPUTS / "faq-spreadsheet.csv") == CLEAN
    )
    assert read_table(INPUTS / "faq-cp1252.csv", encoding="cp1252") == CLEAN
    with pytest.raises(InputError, match="faq-cp1252.csv.*`encoding`"):
        read_table(INPUTS / "faq-cp1252.csv")
    with pytest.raises(InputError, match="line 1: .*Help desk export.*title row"):
        read_table(INPUTS / "faq-title.csv")


@pytest.mark.parametrize("separator", ",;\t|")
def test_columns_are_found_by_heading_or_place(read, separator):
    def table(*rows):
        return "\n".join(separator.join(row.split()) for row in rows)

    assert read(table("id RESPONSE Message", "1 b a")) == [("a", "b")]
    assert read(f"sep={separator}\n" + table("text label id", "a b 1")) == [("a", "b")]
    assert read(table("id q a", "1 x y"), "Q", "a") == [("x", "y")]
    assert read(table("response question", "b a")) == [("a", "b")]


def test_a_comma_in_a_heading_is_not_the_separator(read, caplog):
    for separator in ";\t":
        assert read(f"Frage{separator}Antwort (kurz, nett)\na, b{separator}c") == [("a, b", "c")]
    assert "first row as headings: 'Frage'" in caplog.text


def test_mistakes_are_named(read):
    for text, columns, message in [
        ("a,b\nx,y\n", ["text"], "no column is headed 'text'"),
        ("a,b\nx,y\nWell, hello,z\n", [], "line 3: has 3 cells"),
        ('a,b\nx,"y\nz,w\n', [], "line 2: .*quotation marks"),
        ('a\tb\nx\t"y\nz\tw\n', [], "line 2: .*quotation marks"),
        ("id,question,response\n1,x,y\n", [], "name both"),
        ("message,response\nx,y\n", ["response"], "name both"),
        ("Export, March\nResponse,Message\nx,y\n", [], "title row"),
        ("a,b\n", [], "no message"),
        ("", [], "headings"),
    ]:
        with pytest.raises(InputError, match=message):
            read(text, *columns)


@given(text=st.text('ab,;\t"\n\r \0') | st.text(max_size=30))
def test_any_table_gives_pairs_or_our_own_error(text, tmp_path_factory):
    file = tmp_path_factory.mktemp("fuzz") / "table"
    file.write_text(text, encoding="utf-8")
    with contextlib.suppress(InputError):
        assert all(map(all, read_table(file)))
