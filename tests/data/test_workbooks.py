import datetime
import re
import tracemalloc
import zipfile

import openpyxl
import pytest
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.worksheet.filters import AutoFilter
from openpyxl.worksheet.table import Table

from keras_attnmem import InputError
from keras_attnmem.data import read_pairs, read_table
from tests.helpers import INPUTS

DAY = datetime.date(2026, 3, 4)


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in [("Question", "Answer"), ("a", "b"), ("c", "d")]:
        book.active.append(row)
    return book


@pytest.fixture
def read(book, tmp_path):
    def read(pattern=b"", new=b"", **options):
        """Saves the book, with `new` for `pattern` in its XML, and reads it."""
        book.save(tmp_path / "saved.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "saved.xlsx") as saved,
            zipfile.ZipFile(tmp_path / "faq.xlsx", "w") as changed,
        ):
            assert any(re.search(pattern, saved.read(name)) for name in saved.namelist())
            for name in saved.namelist():
                changed.writestr(name, re.sub(pattern, new, saved.read(name), count=1))
        return read_table(tmp_path / "faq.xlsx", **options)

    return read


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.2, "0%", "20%"),
        (12.5, '"$"#,##0.00', "$12.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (1234.5, "[$€-x-euro2]\\ #,##0", "€ 1,235"),
        (12.5, BUILTIN_FORMATS[44], "$12.50"),
        (0.375, "[$-F400]h:mm:ss\\ AM/PM", "9:00:00 AM"),
        (1.005, "0.00", "1.01"),
        (501, "00000", "00501"),
        (0, "0.0", "0.0"),
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931, "General", "4006381333931"),
        (True, "General", "TRUE"),
        (DAY, "d mmmm yyyy", "4 March 2026"),
        (DAY, "dd.mm.yyyy", "04.03.2026"),
        (DAY, "[$-40C]d\\ mmmm\\ yyyy;@", "4 mars 2026"),
        (DAY, "[$-x-sysdate]dddd, mmmm dd, yyyy", "Wednesday, March 04, 2026"),
        (DAY, "mm-dd-yy", "2026-03-04"),
        (datetime.time(9), "h:mm AM/PM", "9:00 AM"),
        (datetime.timedelta(hours=36), "[h]:mm", "36:00"),
    ],
)
def test_a_cell_is_read_as_it_is_shown(book, read, value, number_format, shown):
    book.active["B2"] = value
    book.active["B2"].number_format = number_format
    assert read()[0].response == shown
    book.epoch = CALENDAR_MAC_1904
    assert read()[0].response == shown


@pytest.mark.parametrize(
    ("value", "number_format"),
    [("#N/A", "General"), ("=1+1", "General"), (-5, "yyyy"), (3, 'General" kg"'), (1, '0"')],
)
def test_only_a_cell_that_is_needed_must_have_a_value(book, read, value, number_format):
    for name in ("C2", "B3"):
        assert len(read()) == 2
        book.active[name] = value
        book.active[name].number_format = number_format
    with pytest.raises(InputError, match="line 3: the cell B3 "):
        read(empty_responses="decline")


def test_a_stored_zero_counts_only_if_it_was_calculated(book, read):
    with pytest.raises(InputError, match="the cell B2 .* never calculated"):
        read_table(INPUTS / "sheet-formula.xlsx")
    book.active["B2"], book.calculation.fullCalcOnLoad = "=1-1", None
    assert read(b"</f><v( ?/|></v)>", b"</f><v>0</v>")[0].response == "0"


def test_files_of_other_programs():
    for name in ("title", "cover-sheet", "blank-first"):
        assert len(read_table(INPUTS / f"sheet-{name}.xlsx")) == 1
    assert [pair.response for pair in read_table(INPUTS / "faq.xlsx")[2:]] == ["007", "None", "3"]
    escaped = [pair.response for pair in read_table(INPUTS / "sheet-escape.xlsx")]
    assert escaped == ["report_x0041_final and A_x000D_B", "ax005F_b", "a\nb"]
    assert read_pairs(INPUTS / "sheet-dates-pairs.xlsx") == [
        ("4 March 2026", "2026-03-04"),
        ("Wednesday, March 4, 2026", "04/03/2026"),
    ]


def test_two_sheets_with_known_headings_are_both_named(book, read, caplog):
    other = book.copy_worksheet(book.active)
    with pytest.raises(InputError, match="row 1 of 'Sheet' and in row 1 of 'Sheet Copy'"):
        read()
    other["A1"], other["B1"], other["A2"] = "Frage", "Antwort", "e"
    assert read()[0] == ("a", "b") and "only 'Sheet' is read" in caplog.text
    assert read(message_column="Frage", response_column="Antwort")[0] == ("e", "b")
    other["A1"], other["B1"], other.sheet_state = "Question", "Answer", "hidden"
    assert len(read()) == 2


@pytest.mark.parametrize("owner", ["sheet", "table"])
def test_rows_that_a_filter_hides_are_read_and_other_hidden_rows_are_not(book, read, owner, caplog):
    sheet, own_filter = book.active, AutoFilter("A1:B3")
    sheet.row_dimensions[2].hidden = True
    if owner == "sheet":
        sheet.auto_filter = own_filter
    else:
        sheet.add_table(Table(displayName="faq", ref="A1:B3", autoFilter=own_filter))
    assert read() == [("c", "d")] and "hidden rows" in caplog.text and "row 2" in caplog.text
    own_filter.add_filter_column(0, ["c"])
    assert read() == [("a", "b"), ("c", "d")]


def test_memory_follows_the_filled_cells(book, read):
    book.active["Z1048576"].font = openpyxl.styles.Font(bold=True)
    book.active.merge_cells("B2:B3")
    read()
    tracemalloc.start()
    found = read(b'ref="B2:B3"', b'ref="B2:Y1048576"')
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [("a", "b"), ("c", "b")] and peak < 5_000_000


def test_another_file_is_no_workbook(tmp_path):
    (tmp_path / "faq.xlsx").write_text("a,b")
    with pytest.raises(InputError, match="is damaged"):
        read_table(tmp_path / "faq.xlsx")
