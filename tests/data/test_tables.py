import contextlib
import datetime
import re

import openpyxl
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
        ("id,text,response\n1,x,y\n", [], "name both"),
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


@pytest.mark.parametrize(
    "name", ["-id-first.csv", "-answer-first.csv", "-note-column.csv", "-joined.csv", ".jsonl"]
)
def test_tables_as_people_keep_them(name):
    assert read_table(INPUTS / f"faq{name}") == CLEAN


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("title-two-cells.csv", "line 1: .*title row"),
        ("trailing-comma.csv", "line 2: has 3 cells"),
        ("open-quote.tsv", "line 2: .*quotation marks"),
    ],
)
def test_tables_that_would_be_misread_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_table(INPUTS / f"faq-{name}")


def test_known_headings_change_no_table_that_its_first_two_columns_fit(read):
    for text in ("Question,Reply,Notes\na,b,c", "Text,Answers,Notes\na,b,c", "q,r,\na,b,note"):
        assert read(text) == [("a", "b")]
    assert read("answer,question\na,b", "answer") == [("a", "b")]
    for text in ("id,Question,Reply\n1,a,b", "id,topic,Frage,Antwort\n1,t,a,b"):
        with pytest.raises(InputError, match="--message-column"):
            read(text)
    with pytest.raises(InputError, match="line 2: .*quotation marks"):
        read('q\tr\na\t"b\nc\t6"\n')


def test_options_are_named_by_the_warnings_that_they_answer(read, caplog):
    caplog.set_level("INFO", "keras_attnmem")
    assert read_table(INPUTS / "faq-no-headings.csv", headings="none") == CLEAN
    assert "first two columns" in caplog.text and "'When do you open?' → 'At nine" in caplog.text
    read_table(INPUTS / "faq-no-headings.csv")
    assert read("message,response\na,b\nc,\n") == [("a", "b")]
    assert "--headings none" in caplog.text and "--empty-responses decline" in caplog.text
    read_table(INPUTS / "faq-twice.csv")
    assert re.search("two responses, at .*line 2 and at .*line 7", caplog.text)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    assert [pair.response for pair in read_table(INPUTS / "faq.xlsx")[4:]] == ["3"]
    assert read_table(INPUTS / "faq.xlsx")[:4] == CLEAN
    book, file = openpyxl.Workbook(), tmp_path / "faq.xlsx"
    for row in [("Questions", "Answers"), ("a", datetime.time(9)), ("b", None), ("c", 0.2)]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(file)
    assert read_table(file) == [("a", "09:00"), ("b", "09:00"), ("c", "0.2")]
    book.active["B4"].number_format = "0%"
    book.save(file)
    with pytest.raises(InputError, match="the cell B4 holds 0.2, shown as '0%'"):
        read_table(file)
    file.write_text("a,b")
    with pytest.raises(InputError, match="is damaged"):
        read_table(file)


def test_json_lines_keep_numbers_as_typed_and_name_a_bad_line(tmp_path):
    file, start = tmp_path / "faq.jsonl", '{"id": 1, "Question": "a", "Answer": 2.50}\n'
    file.write_text(start + '{"Question": "b", "Answer": null}\n')
    assert read_table(file, empty_responses="decline") == [("a", "2.50"), ("b", "")]
    for line in ("[1]", '{"Question": "b"}', '{"Question": "b", "Answer": ["c"]}'):
        file.write_text(start + line)
        with pytest.raises(InputError, match="line 2: "):
            read_table(file)


def test_what_would_be_a_guess_is_refused(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_table(tmp_path / name, **options)

    assert read("a.csv", 'Sunday?,"No; Saturday"\n', headings="none") == [
        ("Sunday?", "No; Saturday")
    ]
    assert read("a.csv", "Question,Answer,Responses\na,b,17\n") == [("a", "b")]
    assert read("a.csv", 'q,r\na,b\n"A note, in\ntwo lines"\n') == [("a", "b")]
    for name, text, options, message in [
        ("a.csv", "Open?;Yes, daily\n", {"headings": "none"}, "Cannot tell how"),
        ("a.tsv", "1\ta\tb\n", {"headings": "none"}, "over two cells"),
        ("a.csv", "Question,Answer,Response\na,b,c\n", {}, "name both"),
        ("a.jsonl", '{"completion": "b", "prompt": "a"}\n', {}, "name both"),
        ("a.tsv", 'q\tr\n"Big?\tYes\nPrice?\tFive\nIs it 55"\tNo\n', {}, "line 2"),
        ("a.tsv", 'q\tr\nMotto?\t"Be kind\n\nPrice?\tFive\nSize?\t55"\n', {}, "line 2"),
    ]:
        with pytest.raises(InputError, match=message):
            read(name, text, **options)


@pytest.mark.parametrize("value", ["#N/A", "=1+1"])
def test_a_cell_without_a_value_is_no_response(value, tmp_path):
    book = openpyxl.Workbook()
    for row in [("Question", "Answer"), ("a", value)]:
        book.active.append(row)
    book.save(tmp_path / "faq.xlsx")
    with pytest.raises(InputError, match="the cell B2 has no value"):
        read_table(tmp_path / "faq.xlsx", empty_responses="decline")
