"""The rows of a table in a text file: CSV, lines with tabs, or JSON Lines."""

import contextlib
import csv
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras_attnmem.data.lines import MAX_LINE_CHARACTERS, FilePath, format_of, line_error
from keras_attnmem.errors import InputError

MAX_TITLE_ROWS = 50
"""Headings are looked for in this many rows."""
_SEPARATORS = "\t;|,"
_QUOTED_CELL = re.compile(r'"(?<![^\t\n]")((?:[^"\t]|"")*+)"(?![^\t\n])')


class Row(NamedTuple):
    """A row, with the number of its first line. A cell that cannot be read is a `ValueError`."""

    number: int
    cells: list[Any]

    @property
    def names(self) -> list[str]:
        """The cells as headings, to be compared."""
        return [str(cell).strip().casefold() for cell in self.cells]

    @property
    def is_blank(self) -> bool:
        return not any(str(cell).strip() for cell in self.cells)


class Sheet(NamedTuple):
    """The rows of a text file, or of one sheet of a workbook."""

    rows: list[Row]
    name: str = ""
    hidden: Sequence[int] = ()
    """The numbers of the rows that were left out."""


def json_rows(path: FilePath, lines: list[str]) -> list[Row]:
    """A row of all the keys, and one for each object. Numbers stay as they were typed."""
    objects = {n: json_object(path, n, line) for n, line in enumerate(lines, 1) if line.strip()}
    keys = list(dict.fromkeys(key for values in objects.values() for key in values))
    rows = [Row(min(objects, default=1), keys)]
    for number, values in objects.items():
        rows.append(Row(number, [_json_cell(values, key) for key in keys]))
    return rows


def json_object(path: FilePath, number: int, line: str) -> dict[str, Any]:
    """One line of JSON Lines, with its numbers as text."""
    try:
        return dict(json.loads(line, parse_int=str, parse_float=str).items())
    except (ValueError, RecursionError) as error:
        problem = f"is not JSON ({error}). Write one whole object a line."
    except AttributeError:
        problem = "expected one JSON object a line."
    raise line_error(path, number, problem)


def _json_cell(values: dict[str, Any], key: str) -> str | ValueError:
    if key not in values:
        return ValueError(f"has no {key!r}.")
    if not isinstance(values[key], str | None):
        return ValueError(f"expected text or a number, found {json.dumps(values[key]):.60}.")
    return values[key] or ""


def separator_of_headings(lines: list[str], are_headings: Callable[[Row], bool]) -> str | None:
    """The separator with which one of the first lines is the headings. A later line is only a
    sentence if another separator is in it and in all the lines above."""
    in_all = set(_SEPARATORS)
    for index, line in enumerate(_start(lines)):
        in_all &= set(line)
        for separator in _SEPARATORS:
            row = Row(0, next(csv.reader([line], delimiter=separator)))
            if are_headings(row) and (not index or not in_all or separator in in_all):
                return separator
    return None


def separator_of_first_line(lines: list[str]) -> str:
    """The headings alone show it, while the texts may be full of commas."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    with contextlib.suppress(csv.Error):
        return sniffer.sniff("".join(_start(lines)[:1]), _SEPARATORS).delimiter
    return ","


def separator_of_all_lines(path: FilePath, lines: list[str], max_width: int) -> str:
    """The one that gives all rows one width, with no other separator before a quotation mark."""
    fitting = []
    for separator in _SEPARATORS:
        rows = list(csv.reader(_start(lines), delimiter=separator))[: MAX_TITLE_ROWS // 2]
        is_torn = any(x + '"' in row[0] for row in rows for x in _SEPARATORS if x != separator)
        if len({*map(len, rows)}) == 1 and 2 <= len(rows[0]) <= max_width and not is_torn:
            fitting.append(separator)
    if len(fitting) != 1 and format_of(path) != ".tsv":
        raise InputError(
            f"Cannot tell how {path} is separated into columns. Give it a first row of "
            "headings, such as message,response or source,target."
        )
    return "\t" if format_of(path) == ".tsv" else fitting[0]


def csv_rows(path: FilePath, lines: list[str], separator: str) -> list[Row]:
    """The rows of lines in which quotation marks are quoting."""
    # The limit is the whole process's, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, strict=True)
    rows, number = [], 1
    try:
        for cells in reader:
            if any(_holds_rows(cell, separator, len(cells) == 1) for cell in cells):
                raise csv.Error("a quoted text holds what look like the next rows")
            rows.append(Row(number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        problem = f"is not CSV ({error}). Check its quotation marks."
        raise line_error(path, number, problem) from None
    return rows


def is_quoted(lines: list[str]) -> bool:
    """Whether the quotation marks in lines with tabs are a spreadsheet's: nearly all are around
    whole cells, and those need them or are all the cells."""
    text = "\n".join(lines)
    cells = _QUOTED_CELL.findall(text)
    if 4 * _QUOTED_CELL.sub("", text).count('"') >= text.count('"'):
        return False
    return len(cells) > text.count("\t") or any(re.search('[,;"\n]', cell) for cell in cells)


def _start(lines: list[str]) -> list[str]:
    return [line[:2000] for line in lines[: 4 * MAX_TITLE_ROWS] if line.strip()][:MAX_TITLE_ROWS]


def _holds_rows(cell: str, separator: str, is_alone: bool) -> bool:
    """Whether a quotation mark that was meant as text has joined rows into this cell."""
    first, *later = [line for line in cell.split("\n") if line.strip()] or [""]
    if not later or not all(separator in line.strip() for line in later[:-1] or later):
        return False
    # Text has commas of its own, but seldom a tab on each of its lines.
    return separator == "\t" or (is_alone and separator in first)
