import contextlib
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from keras_attnmem import InputError
from keras_attnmem.data import read_table
from keras_attnmem.storage.spreadsheet import write_table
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
    assert read_table(INPUTS / "faq-title.csv") == CLEAN
    assert read_table(INPUTS / "faq-title-two-cells.csv") == CLEAN


@pytest.mark.parametrize("separator", ",;\t|")
def test_columns_are_found_by_heading_or_place(read, separator):
    def table(*rows):
        return "\n".join(separator.join(row.split()) for row in rows)

    assert read(table("id RESPONSE Message", "1 b a")) == [("a", "b")]
    assert read(f"sep={separator}\n" + table("text label id", "a b 1")) == [("a", "b")]
    assert read(table("id q a", "1 x y"), "Q", "a") == [("x", "y")]
    assert read(table("response question", "b a")) == [("a", "b")]
    assert read(table("question answer note", "question answer", "a b")) == [("a", "b")]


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
        ("Export\nFrage,Antwort\nx,y\n", [], "may follow a title"),
        ("id,message\n1,x\n", [], "name both"),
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


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["Export", "Desk{0}March", "A, b; c{0}{0}\n\nBy:{0}Ada", "{0}"])
def test_a_title_above_known_headings_changes_nothing(read, separator, title):
    table = (title + "\n{0}Answer{0}Question\n{0}b{0}a\n").format(separator)
    assert read(table) == [("a", "b")]
    assert read(table * 2) == [("a", "b")] * 2
    assert read(table.replace("Answer", "Reply"), None, "reply") == [("a", "b")]


def test_where_two_tables_could_be_meant_both_are_named(read):
    for text, message in [
        ("question,answer\na,b\nanswer,question\nc,d\n", "in row 1 and in row 3"),
        ("question,answer,,message,response\na,b,,c,d\n", "columns 1 and 4"),
        ("a,b\n" * 11 + "question,answer\nc,d\n", "from row 1 and from row 12"),
    ]:
        with pytest.raises(InputError, match=message):
            read(text)


@given(
    texts=st.lists(st.text("'=-+@ a,\"\n\x1b\u202e_x0D", max_size=12), min_size=2, max_size=2),
    suffix=st.sampled_from([".csv", ".tsv", ".xlsx"]),
)
@example(texts=["-20 degrees", "'-20 _x0041_"], suffix=".csv")
@example(texts=["=1+1", "'-20 _x0041_"], suffix=".xlsx")
def test_a_file_of_mistakes_gives_back_its_texts(texts, suffix, tmp_path_factory):
    message, expected = (texts[0].strip() or "a"), texts[1].strip()
    file = tmp_path_factory.mktemp("mistakes") / f"wrong{suffix}"
    headings = ["message", "predicted", "expected", "confidence", "status"]
    write_table(file, headings, [[message, "other", expected, 0.5, "ok"]])
    assert read_table(file) == [(message, expected)]


def test_an_apostrophe_is_a_guard_only_among_mistakes(read):
    assert read("message,response\n'-a,'=b") == [("'-a", "'=b")]


def test_a_text_too_long_for_a_workbook_is_refused(tmp_path):
    write_table(tmp_path / "a.xlsx", ["message", "response"], [["a", "b" * 32_767]])
    with pytest.raises(InputError, match="Row 2 has a text of 32,768 characters.*CSV"):
        write_table(tmp_path / "a.xlsx", ["message", "response"], [["a", "😀" * 16_384]])
    assert len(read_table(tmp_path / "a.xlsx")[0].response) == 32_767
