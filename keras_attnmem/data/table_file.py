"""The one reader of tables: it finds a table in a file, and gives the texts of its fields."""

import contextlib
import itertools
import logging
import os
from typing import NamedTuple

from keras_attnmem.data import rows as text_rows
from keras_attnmem.data.columns import (
    Layout,
    by_heading,
    by_number,
    has_index,
    name_both,
    refuse_ids,
)
from keras_attnmem.data.given import as_text
from keras_attnmem.data.lines import (
    JSON_LINES,
    WORKBOOKS,
    FilePath,
    format_of,
    line_error,
    read_blocks,
    read_lines,
    refuse_json,
)
from keras_attnmem.data.rows import MAX_TITLE_ROWS, Row, Sheet
from keras_attnmem.errors import InputError
from keras_attnmem.printable import unguarded

_MAX_WIDE_TITLE_ROWS = 10
"""More rows of several cells are a table of their own."""
_log = logging.getLogger(__name__)


class Table(NamedTuple):
    """What was read."""

    rows: list[Row]
    """Their cells are the texts of the fields."""
    description: str
    is_mistakes: bool = False
    """Whether `evaluate --mistakes` wrote it."""


def read_table_columns(path: FilePath, encoding: str, layout: Layout) -> Table:
    """Reads the fields of `layout` from a CSV, TSV, `.xlsx` or JSON Lines file."""
    if format_of(path) in WORKBOOKS:
        from keras_attnmem.data.workbooks import read_workbook  # Others need not wait for openpyxl.

        sheets, has_headings = read_workbook(path), True
    else:
        rows, has_headings = _text_rows(path, encoding, layout)
        sheets = [Sheet(rows)]
    headings, rows = _locate(path, sheets, layout)
    is_expected = bool(headings or layout.numbers or any(layout.named))
    if layout.numbers or not has_headings:
        headings = headings or (rows.pop(0) if has_index(rows) else None)
        columns = by_number(path, rows, layout)
        description = f"columns {columns[0] + 1} and {columns[1] + 1}"
        description = description if columns != [0, 1] else "the first two columns"
    else:
        headings = headings or (rows.pop(0) if rows else Row(1, []))
        columns = by_heading(path, headings, layout)
        description = " and ".join(f"{str(headings.cells[c]).strip()!r:.80}" for c in columns)
        if format_of(path) not in WORKBOOKS:
            _refuse_spills(path, [headings, *rows])
    if layout.has_plain_tabs and not is_expected:
        refuse_ids(path, rows, columns)
    names = _picked(headings, columns) if headings else []
    if names:  # Files that were joined repeat them.
        rows = [row for row in rows if _picked(row, columns) != names]
    is_mistakes = bool(headings and "predicted" in headings.names and names[-1] == "expected")
    texts = [_texts(path, row, columns, len(layout.known), is_mistakes) for row in rows]
    return Table(texts, f"{description} of {path}", is_mistakes)


def holds_table(path: FilePath, encoding: str, layout: Layout) -> bool:
    """Whether it is a workbook, or text with the known headings. A pipe is left unread."""
    if format_of(path) in (*WORKBOOKS, *JSON_LINES) or not os.path.isfile(path):
        return format_of(path) in WORKBOOKS
    start = "".join(block for _, block in itertools.islice(read_blocks(path, encoding), 1))
    return bool(text_rows.separator_of_headings(start.split("\n"), layout.are_headings))


def _text_rows(path: FilePath, encoding: str, layout: Layout) -> tuple[list[Row], bool]:
    """The rows, and whether they are taken to have headings."""
    if format_of(path) in (".json", ".md"):
        kind = "JSON" if format_of(path) == ".json" else "Markdown"
        raise InputError(f"{path} is {kind}, not a table. Save it as .xlsx, .csv or .jsonl.")
    lines = [line for _, line in read_lines(path, encoding)]
    if format_of(path) in JSON_LINES:
        return text_rows.json_rows(path, lines), True
    refuse_json(path, lines, "CSV (JSON Lines need a name that ends in .jsonl)")
    if lines and lines[0][:-1] == "sep=":  # Excel's hint is not needed.
        lines[0] = ""
    separator = text_rows.separator_of_headings(lines, layout.are_headings)
    first = next((line for line in lines if line.strip()), "\t")
    if layout.has_plain_tabs and separator in ("\t", None):
        is_csv = format_of(path) != ".tsv" and (format_of(path) == ".csv" or layout.numbers)
        if separator or "\t" in first or not (is_csv or any(layout.named)):
            return _tabbed_rows(path, lines, layout, bool(separator) or any(layout.named))
    if not separator and layout.numbers:
        separator = text_rows.separator_of_all_lines(path, lines, layout.max_width)
    separator = separator or text_rows.separator_of_first_line(lines)
    return text_rows.csv_rows(path, lines, separator), True


def _tabbed_rows(
    path: FilePath, lines: list[str], layout: Layout, has_headings: bool
) -> tuple[list[Row], bool]:
    """Spreadsheets quote cells, and people do not: marks that are no valid quoting are text."""
    rows = [Row(number, line.split("\t")) for number, line in enumerate(lines, 1) if line.strip()]
    has_headings, is_quoted = has_headings or has_index(rows), text_rows.is_quoted(lines)
    if is_quoted and not (has_headings or layout.numbers):
        raise InputError(
            f"{path} is quoted as a spreadsheet saves a table, and has no known headings. If "
            f"{rows[0].cells!r:.80} are headings, {name_both(layout)} If they are a pair, add "
            f"{layout.without_headings}. If the marks are text, give two aligned files."
        )
    if has_headings or is_quoted:
        with contextlib.suppress(InputError):
            rows = [row for row in text_rows.csv_rows(path, lines, "\t") if any(row.names)]
    start = next((i for i, row in enumerate(rows[:MAX_TITLE_ROWS]) if layout.are_headings(row)), 0)
    for number, cells in rows[start:]:
        if len(cells) == 1:
            problem = (
                "has no tab. Put a tab between a sentence and its translation, end the name of a "
                "CSV file in .csv, or give two aligned files."
            )
            raise line_error(path, number, problem)
    return rows, has_headings


def _locate(path: FilePath, sheets: list[Sheet], layout: Layout) -> tuple[Row | None, list[Row]]:
    """The expected headings and the rows below them, or else the rows of the first sheet."""
    sheets = [s._replace(rows=[row for row in s.rows if not row.is_blank]) for s in sheets]
    sheets = [sheet for sheet in sheets if sheet.rows] or [Sheet([])]
    places = [(sheet, row) for sheet in sheets for row in _heading_rows(path, sheet.rows, layout)]
    if len(places) > 1:
        a, b = (f"row {row.number}" + f" of {s.name!r}" * bool(s.name) for s, row in places[:2])
        raise InputError(f"{path} has the headings of two tables, in {a} and in {b}. Keep one.")
    sheet, headings = places[0] if places else (sheets[0], None)
    if any(other is not sheet and (not headings or _num_wide(other.rows) > 1) for other in sheets):
        _log.warning(f"Of the sheets of {path}, only {sheet.name!r} is read.")
    if sheet.hidden:
        count, first = len(sheet.hidden), sheet.hidden[0]
        _log.warning(f"Left out the hidden rows of {path}: {count:,}, from row {first}.")
    if not headings:
        return None, sheet.rows
    start = sheet.rows.index(headings)
    title = [row.names for row in sheet.rows[:start]]
    if (num_wide := _num_wide(sheet.rows[:start])) > _MAX_WIDE_TITLE_ROWS:
        starts = f"from row {sheet.rows[0].number} and from row {headings.number}"
        raise InputError(f"{path} has two tables, {starts}. Keep one.")
    if num_wide:
        _log.warning(f"Left out what is above the headings of {path}, in row {headings.number}.")
    below = sheet.rows[start + 1 :]
    return headings, [row for row in below if row.names not in title] if title else below


def _heading_rows(path: FilePath, rows: list[Row], layout: Layout) -> list[Row]:
    """The first row of expected headings, and later ones that put the fields in other columns."""
    start = rows[: 1 if format_of(path) in JSON_LINES else MAX_TITLE_ROWS]
    first = next(filter(layout.are_headings, start), None)
    if not first or (layout.numbers and _num_wide(rows[: rows.index(first)])):
        return []
    later = filter(layout.are_headings, rows if format_of(path) not in JSON_LINES else [])
    return [first, *(row for row in later if layout.find(row.names) != layout.find(first.names))]


def _num_wide(rows: list[Row]) -> int:
    """How many have several filled cells, as a plain title has not."""
    return sum(sum(map(bool, row.names)) > 1 for row in rows)


def _picked(row: Row, columns: list[int]) -> list[str]:
    names = row.names
    return [names[column] if column < len(names) else "" for column in columns]


def _texts(path: FilePath, row: Row, columns: list[int], count: int, is_guarded: bool) -> Row:
    cells = [row.cells[column] if column < len(row.cells) else "" for column in columns]
    try:
        for cell in cells:
            if isinstance(cell, ValueError):
                raise cell
        texts = [as_text("cell", unguarded(cell) if is_guarded else cell) for cell in cells]
    except ValueError as error:
        raise line_error(path, row.number, str(error)) from None
    return Row(row.number, texts + [""] * (count - len(texts)))


def _refuse_spills(path: FilePath, rows: list[Row]) -> None:
    """A separator that is not in quotes pushes text past the last heading. A spreadsheet can have
    notes there, but it writes rows of one width."""
    width = len(rows[0].cells)
    if any(len(row.cells) != width for row in rows):
        width = max(i for i, name in enumerate(rows[0].names, 1) if name)
    for row in rows:
        if len(row.cells) > width and any(row.names[width:]):
            problem = f"has {len(row.cells)} cells, and only the first {width} have headings."
            advice = "Put a text that holds the separator in quotes."
            raise line_error(path, row.number, f"{problem} {advice}")
