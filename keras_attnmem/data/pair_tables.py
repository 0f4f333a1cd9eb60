"""Which rows and columns of one file are its sentence pairs."""

import contextlib
import re
from collections.abc import Sequence

from keras_attnmem import checks
from keras_attnmem.data.columns import Columns, Selection, Sides, select_by_headings
from keras_attnmem.data.lines import FilePath, format_of, line_error, read_lines
from keras_attnmem.data.rows import (
    Row,
    is_filled,
    is_json_lines,
    is_separated,
    read_rows,
    separated_rows,
)
from keras_attnmem.errors import InputError

_SIDES = Sides(
    headings=(("source", "src", "sources"), ("target", "tgt", "trg", "targets")),
    without_headings="--source-column 1 --target-column 2",
)
_MAX_COLUMNS = 10_000

_Lines = list[tuple[int, str]]


def select_pairs(path: FilePath, encoding: str, columns: Columns) -> Selection:
    """The pairs in lines with tabs, which seldom have headings, or in a table, which has them
    unless the `columns` are numbers."""
    for side, column in zip(_SIDES.names, columns, strict=True):
        if not isinstance(column, str | None):
            raise checks.refuse(f"{side}_column", "a heading, or a number such as '2'", column)
    numbers = None if is_json_lines(path) else _numbers(columns)
    named = (None, None) if numbers else columns
    if is_separated(path):
        rows, has_headings = _text_rows(path, list(read_lines(path, encoding)), named, numbers)
    else:
        rows, has_headings = read_rows(path, encoding, None), True
    if numbers:
        return _select_by_numbers(path, rows, numbers)
    if has_headings:
        selection = select_by_headings(path, rows, _SIDES, named)
    else:
        selection = Selection(rows, [0, 1], "the first two columns")
    if rows and not any(named) and not _SIDES.are_in(rows[0]):
        _refuse_ids(path, selection)
    return selection


def _numbers(columns: Columns) -> list[int] | None:
    """The columns from 0, if they are given by number."""
    are_numbers = [bool(re.fullmatch("[0-9]{1,4}", column)) for column in columns if column]
    if not any(are_numbers):
        return None
    if all(are_numbers):
        numbers = [int(columns[0] or 1) - 1, int(columns[1] or 2) - 1]
        if min(numbers) >= 0 and numbers[0] != numbers[1]:
            return numbers
    raise InputError(
        "`source_column` and `target_column` (--source-column, --target-column) must be two "
        f"headings, or two different numbers from 1. Received: {columns!r:.80}"
    )


def _text_rows(
    path: FilePath, lines: _Lines, named: Columns, numbers: list[int] | None
) -> tuple[list[Row], bool]:
    """The rows of CSV or of lines with tabs, and whether the first is taken for headings."""
    rows = [Row(number, line.split("\t")) for number, line in lines if line.strip()]
    if not rows:
        return [], False
    expected = _SIDES.expected(*named)
    if len(rows[0].cells) == 1:
        words = Row(1, re.split('[,;|"]', rows[0].cells[0]))
        if numbers and format_of(path) != ".tsv" and not _SIDES.are_in(words):
            return separated_rows(path, lines, None, range(2, _MAX_COLUMNS)), False
        if format_of(path) == ".csv" or any(named) or _SIDES.are_in(words):
            return separated_rows(path, lines, expected), True
    # Headings below a title count too, so that the title is reported.
    start = [Row(number, [cell.strip('"') for cell in cells]) for number, cells in rows[:5]]
    has_headings = any(named) or any(map(_SIDES.are_in, start)) or _has_index(rows)
    if has_headings:
        # Spreadsheets quote cells, and people do not: marks that are no valid quoting are text.
        with contextlib.suppress(InputError):
            quoted = separated_rows(path, lines, expected)
            if len(quoted[0].cells) == len(rows[0].cells):
                rows = quoted
    for number, cells in rows:
        if len(cells) == 1:
            problem = (
                "has no tab. Put a tab between a sentence and its translation, end the name of a "
                "CSV file in .csv, or give two aligned files."
            )
            raise line_error(path, number, problem)
    return rows, has_headings


def _select_by_numbers(path: FilePath, rows: list[Row], numbers: list[int]) -> Selection:
    width = max((len(row.cells) for row in rows), default=0)
    if rows and width <= max(numbers):
        raise InputError(f"{path} has {width} columns, so none has the number {max(numbers) + 1}.")
    has_headings = bool(rows) and (_SIDES.are_in(rows[0]) or _has_index(rows))
    description = f"columns {numbers[0] + 1} and {numbers[1] + 1}"
    return Selection(rows[1:] if has_headings else rows, numbers, description)


def _has_index(rows: list[Row]) -> bool:
    """Whether the first row heads all but a column of row numbers, as pandas writes a table."""
    corner, *headings = rows[0].cells
    starts = [row.cells[0] for row in rows[1:2]]
    return not is_filled(corner) and sum(map(is_filled, headings)) > 1 and _are_numbers(starts)


def _refuse_ids(path: FilePath, selection: Selection) -> None:
    """Numbers may be sources, as of `17<TAB>seventeen`, but not beside two columns of text. One
    whose cells all start alike is a note, such as a licence."""
    rows, (source, target) = selection.rows[:1000], selection.columns
    body = [row.cells for row in rows]
    if body[1:] and not _are_numbers(body[0][source : source + 1]):
        del body[0]  # Headings that are not known.
    if not _are_numbers([cell for cells in body for cell in cells[source : source + 1]]):
        return
    for column in range(target + 1, max(map(len, body))):
        texts = [str(c[column]) for c in body if column < len(c) and is_filled(c[column])]
        is_note = len(texts) > 1 and len({text.split()[0] for text in texts}) == 1
        if 2 * len(texts) > len(body) and not is_note and not _are_numbers(texts):
            problem = (
                f"column {source + 1} holds numbers, which look like ids. Pick the columns by "
                f"heading or by number, as in --source-column {target + 1} --target-column "
                f"{column + 1} (`source_column`, `target_column`)."
            )
            raise line_error(path, rows[0].number, problem)


def _are_numbers(cells: Sequence[object]) -> bool:
    return bool(cells) and all(str(cell).strip().isdecimal() for cell in cells)
