"""The rows of a table, from CSV, TSV, JSON Lines and `.xlsx`. The file's name tells the format."""

import contextlib
import csv
import datetime
import itertools
import json
import logging
import zipfile
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from keras_attnmem.data.lines import (
    MAX_LINE_CHARACTERS,
    FilePath,
    format_of,
    line_error,
    read_lines,
)
from keras_attnmem.errors import InputError, reason

MAX_WORKBOOK_BYTES = 200_000_000
"""Unpacked."""
_SEPARATORS = "\t;|,"
_SNIFFED_LINES = 50
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".ods", ".numbers", ".json")


class Row(NamedTuple):
    """A row that is not blank, with the number of its first line. `text_of` reads a cell."""

    number: int
    cells: list[Any]


def is_json_lines(path: FilePath) -> bool:
    return format_of(path) in (".jsonl", ".ndjson")


def is_separated(path: FilePath) -> bool:
    """Whether the name leaves it to be CSV or TSV."""
    return not is_json_lines(path) and format_of(path) not in (*_WORKBOOKS, *_UNREAD)


def read_rows(path: FilePath, encoding: str, headings: Collection[str] | None) -> list[Row]:
    """The rows of a table. Those of JSON Lines start with one of all the keys.

    Args:
        headings: those to expect, in lower case, or None if the table has none.
    """
    if format_of(path) in _UNREAD:
        raise InputError(f"Cannot read {path} as a table. Save it as .xlsx, .csv or .jsonl.")
    if format_of(path) in _WORKBOOKS:
        return _not_blank(_sheet_rows(path))
    if is_json_lines(path):
        return _not_blank(_json_rows(path, encoding))
    return separated_rows(path, read_lines(path, encoding), headings)


def separated_rows(
    path: FilePath,
    numbered: Iterable[tuple[int, str]],
    headings: Collection[str] | None,
    widths: Collection[int] = (2,),
) -> list[Row]:
    """The rows in the `numbered` lines of CSV or TSV. Without `headings`, the separator is the one
    that gives all rows one of the `widths`."""
    # The limit is the whole process's, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = (
        "\n" if number == 1 and line[:-1] == "sep=" else line + "\n"  # Excel's hint is not needed.
        for number, line in numbered
    )
    start = list(itertools.islice(lines, _SNIFFED_LINES))
    separator = _separator(path, [line[:2000] for line in start if line.strip()], headings, widths)
    reader = csv.reader(itertools.chain(start, lines), delimiter=separator, strict=True)
    rows, number, width = [], 1, 0
    try:
        for cells in reader:
            width = width or len(cells)
            if any(_holds_rows(cell, separator, len(cells), width) for cell in cells):
                raise csv.Error("a quoted text holds what look like the next rows")
            rows.append(Row(number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        problem = f"is not CSV ({error}). Check its quotation marks."
        raise line_error(path, number, problem) from None
    return _not_blank(rows)


def is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def text_of(cell: Any) -> str:
    """A cell as it is shown. Raises `ValueError` where that is not known."""
    if isinstance(cell, ValueError):
        raise cell
    if not isinstance(cell, str | None):
        raise ValueError(f"expected text or a number, found {json.dumps(cell):.60}.")
    return cell or ""


def _not_blank(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if any(map(is_filled, row.cells))]


def _separator(
    path: FilePath, lines: list[str], headings: Collection[str] | None, widths: Collection[int]
) -> str:
    """The headings alone show the separator, while the texts may be full of commas."""
    if headings is None:
        if format_of(path) == ".tsv":
            return "\t"
        fitting = [separator for separator in _SEPARATORS if _fits(lines, separator, widths)]
        if len(fitting) != 1:
            raise InputError(
                f"Cannot tell how {path} is separated into columns. Give it a first row of "
                "headings, such as message,response or source,target."
            )
        return fitting[0]
    for separator in _SEPARATORS:
        cells = next(csv.reader(lines[:1], delimiter=separator), [])
        if sum(cell.strip().casefold() in headings for cell in cells) > 1:
            return separator
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    with contextlib.suppress(csv.Error):
        return sniffer.sniff("".join(lines[:1]), _SEPARATORS).delimiter
    return ","


def _fits(lines: list[str], separator: str, widths: Collection[int]) -> bool:
    """Whether the rows share one of the `widths`, with no other separator before a quote."""
    rows = list(csv.reader(lines, delimiter=separator))[: _SNIFFED_LINES // 2]
    starts = [other + '"' for other in _SEPARATORS if other != separator]
    is_torn = any(start in row[0] for row in rows for start in starts)
    return len({len(row) for row in rows}) == 1 and len(rows[0]) in widths and not is_torn


def _holds_rows(cell: str, separator: str, num_cells: int, width: int) -> bool:
    """Whether a quotation mark that was meant as text has joined rows into this cell."""
    first, *later = [line for line in cell.split("\n") if line.strip()] or [""]
    if not later or not all(separator in line.strip() for line in later[:-1] or later):
        return False
    # Text has commas of its own, but seldom a tab on each of its lines.
    return separator == "\t" or (num_cells == 1 < width and separator in first)


def _json_rows(path: FilePath, encoding: str) -> Iterator[Row]:
    objects = {}
    for number, line in read_lines(path, encoding):
        if line.strip():
            try:
                objects[number] = dict(json.loads(line, parse_int=str, parse_float=str).items())
            except (ValueError, AttributeError, RecursionError):
                raise line_error(path, number, "expected one JSON object on each line.") from None
    keys = list(dict.fromkeys(key for values in objects.values() for key in values))
    yield Row(min(objects, default=1), keys)
    for number, values in objects.items():
        yield Row(number, [values.get(key, ValueError(f"has no {key!r}.")) for key in keys])


def _sheet_rows(path: FilePath) -> Iterator[Row]:
    import openpyxl  # The other formats need not wait for it.

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        is_small = size <= MAX_WORKBOOK_BYTES
        workbook = openpyxl.load_workbook(path, data_only=True) if is_small else None
        formulas: Any = openpyxl.load_workbook(path) if is_small else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from error
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"{path} is damaged, or is not an .xlsx file.") from error
    if workbook is None:
        raise InputError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
    sheets = [s for s in workbook.worksheets if s.sheet_state == "visible" and any(s.values)]
    if len(sheets) > 1:
        logging.getLogger(__name__).warning(
            f"Only the first of the {len(sheets)} sheets of {path} is read: {sheets[0].title!r}."
        )
    for sheet in sheets[:1]:
        both = sheet.iter_rows(min_row=1, min_col=1), formulas[sheet.title].iter_rows(1, min_col=1)
        rows = [list(map(_shown, *cells)) for cells in zip(*both, strict=True)]
        for area in sheet.merged_cells.ranges:  # A cell that spans rows belongs to each.
            for row in rows[area.min_row : area.max_row]:
                row[area.min_col - 1] = rows[area.min_row - 1][area.min_col - 1]
        yield from itertools.starmap(Row, enumerate(rows, 1))


def _shown(cell: Any, as_typed: Any) -> str | ValueError | None:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e" or (value is None and as_typed.value and cell.data_type == "n"):
        return ValueError(f"the cell {cell.coordinate} has no value, but {as_typed.value!s:.60}.")
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.time):
        return value.isoformat().removesuffix(":00")
    if isinstance(value, datetime.datetime) and {*"dmy"} <= {*cell.number_format.lower()}:
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and cell.number_format in ("General", "@"):
        return f"{value:.15g}"
    if isinstance(value, int) and cell.number_format == "0":
        return str(value)
    if value is None:
        return None
    return ValueError(
        f"the cell {cell.coordinate} holds {value}, shown as {cell.number_format!r}. Type it as "
        "text, or save the sheet as CSV."
    )
