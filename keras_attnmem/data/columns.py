"""Which columns of a table hold the fields that a task needs."""

import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

from keras_attnmem.data.lines import JSON_LINES, FilePath, format_of, line_error
from keras_attnmem.data.rows import Row
from keras_attnmem.errors import InputError

_IDS = ("id", "#", "no", "no.", "nr", "nr.")
_log = logging.getLogger(__name__)

Columns = Sequence[str | None]


class Layout(NamedTuple):
    """Which columns of a table to read."""

    known: tuple[tuple[str, ...], ...]
    """The headings of each field, in order of preference. The first names the field's option."""
    without_headings: str = ""
    """The options which say that a table has no headings. If none, it must have `known` ones."""
    named: Columns = ()
    """Headings that it must have."""
    usual: Columns = ()
    """Those for a field that is not `named`, unless it lacks them and has known ones."""
    numbers: Sequence[int] = ()
    """The columns from 0, in place of headings."""
    max_width: int = 10_000
    """Of a table that is read by `numbers`."""
    has_plain_tabs: bool = False
    """Whether lines with tabs, unless they show otherwise, have no headings and no quoting."""
    needs_last: bool = True
    """If not, a table may lack the last field, whose texts are then empty."""

    @property
    def fields(self) -> list[str]:
        return [headings[0] for headings in self.known]

    def find(self, names: list[str]) -> list[int | None]:
        """The column of each field by its known headings. A file of mistakes has `expected`."""
        last = (*self.known[-1], "expected") if "predicted" in names else self.known[-1]
        known = *self.known[:-1], last
        return [next((names.index(h) for h in each if h in names), None) for each in known]

    def are_headings(self, row: Row) -> bool:
        """Whether `row` has a known, named or usual heading for each field."""
        names = row.names
        found = [column is not None for column in self.find(names)]
        for field, name in enumerate(self.usual):
            found[field] |= bool(name) and _folded(name) in names
        for field, name in enumerate(self.named):
            found[field] = _folded(name) in names if name else found[field]
        return all(found) and sum(map(bool, names)) > 1


def by_number(path: FilePath, rows: list[Row], layout: Layout) -> list[int]:
    columns = list(layout.numbers or (0, 1))
    width = max((len(row.cells) for row in rows), default=0)
    if rows and width <= max(columns):
        raise InputError(f"{path} has {width} columns, so none has the number {max(columns) + 1}.")
    for row in rows:
        if len(row.cells) > layout.max_width and any(row.names[layout.max_width :]):
            raise line_error(path, row.number, "has over two cells. Give the table headings.")
    return columns


def by_heading(path: FilePath, first: Row, layout: Layout) -> list[int]:
    names, headings = first.names, list(map(str, first.cells))
    is_known, count = None not in layout.find(names), sum(map(bool, names))
    is_plain = {*layout.fields} <= {*names} or (is_known and (count == 2 or "predicted" in names))
    usual = layout.usual
    if (is_plain or not layout.needs_last) and any(x and _folded(x) not in names for x in usual):
        usual = [x if x and not is_plain and _folded(x) in names else None for x in usual]
    given = {i: _folded(x) for each in (usual, layout.named) for i, x in enumerate(each) if x}
    try:
        if count < 1 + layout.needs_last:
            expected = ", ".join(layout.fields)
            raise ValueError(
                f"expected headings such as {expected}. Only those may follow a title."
            )
        columns = _pick(names, given, layout, is_ordered=format_of(path) not in JSON_LINES)
    except ValueError as error:
        problem = f"{error} The headings are {headings!r:.200}."
        raise line_error(path, first.number, problem) from None
    if not (is_known or given or len(columns) == 1 or format_of(path) in JSON_LINES):
        _log.warning(
            f"Reading {path} with its first row as headings: {headings[columns[0]]!r:.80}, then "
            f"{headings[columns[1]]!r:.80}. If that row is a pair, add {layout.without_headings}. "
            f"--{layout.fields[0]}-column and --{layout.fields[1]}-column name other columns."
        )
    starts, start = [], 1
    for _, group in itertools.groupby(names, bool):  # Empty columns part one table from the next.
        block = list(group)
        starts += [start] if layout.are_headings(Row(0, block)) else []
        start += len(block)
    if len(starts) > 1:
        problem = f"has two tables, at the columns {starts[0]} and {starts[1]}. Keep one."
        raise line_error(path, first.number, problem)
    for column in columns:
        if names.count(names[column]) > 1:
            _log.warning(f"Only the first column headed {headings[column]!r} of {path} is read.")
    return columns


def _pick(names: list[str], given: dict[int, str], layout: Layout, is_ordered: bool) -> list[int]:
    """The column of each field. Raises `ValueError` where that would be a guess."""
    found = {field: c for field, c in enumerate(layout.find(names)) if c is not None}
    if not layout.without_headings:
        needed = layout.known if layout.needs_last else layout.known[:-1]
        if any(field not in found for field in range(len(needed))):
            raise ValueError(f"expected the headings {', '.join(layout.fields)}.")
        return list(found.values())
    for field, name in given.items():
        if name not in names:
            raise ValueError(f"no column is headed {name!r}.")
        found[field] = names.index(name)
    has_synonyms = any({*each[:2]} <= {*names} for each in layout.known)  # `answer` and `response`.
    if has_synonyms and not (given or {*layout.fields} <= {*names}):
        raise ValueError(name_both(layout))
    if len(found) == 2 and found[0] == found[1]:
        # `question` may be named as the responses' column, but `message` may not.
        if len(given) == 2 or names[found[0]] in layout.fields:
            raise ValueError(name_both(layout))
        found = {field: found[field] for field in given}
    headed = [column for column, name in enumerate(names) if name]
    spare = [c for c in headed if c not in found.values() and (names[c] not in _IDS or not found)]
    if len(found) == 2 or (len(found) == len(spare) == 1 and len(headed) == 2):
        return [found[field] if field in found else spare[0] for field in (0, 1)]
    if 0 in found and not layout.needs_last:
        return [found[0]]
    # The first two are taken only where nothing speaks against them.
    agrees = len(headed) > 1 and all(headed[field] == c for field, c in found.items())
    is_named = given or any(names[column] in layout.fields for column in found.values())
    has_ids = names[headed[0]] in _IDS and (len(headed) > 2 or found)
    if not (is_ordered and agrees) or is_named or has_ids:
        raise ValueError(name_both(layout))
    return headed[:2]


def refuse_ids(path: FilePath, rows: list[Row], columns: list[int]) -> None:
    """Numbers may be sources, as of `17<TAB>seventeen`, but not beside two columns of text. One
    whose cells all start alike is a note, such as a licence."""
    body, (source, target) = [row.names for row in rows[:1000]], columns
    if body[1:] and not _are_numbers(body[0][source : source + 1]):
        del body[0]  # Headings that are not known.
    if not _are_numbers([cell for cells in body for cell in cells[source : source + 1]]):
        return
    for column in range(target + 1, max(map(len, body))):
        texts = [cells[column] for cells in body if column < len(cells) and cells[column]]
        is_note = len(texts) > 1 and len({text.split()[0] for text in texts}) == 1
        if 2 * len(texts) > len(body) and not is_note and not _are_numbers(texts):
            problem = (
                f"column {source + 1} holds numbers, which look like ids. Pick the columns by "
                f"heading or by number, as in --source-column {target + 1} --target-column "
                f"{column + 1} (`source_column`, `target_column`)."
            )
            raise line_error(path, rows[0].number, problem)


def has_index(rows: list[Row]) -> bool:
    """Whether the first row heads all but a column of row numbers, as pandas writes a table."""
    if len(rows) < 2:
        return False
    corner, *headings = rows[0].names
    return not corner and sum(map(bool, headings)) > 1 and _are_numbers(rows[1].names[:1])


def name_both(layout: Layout) -> str:
    a, b = layout.fields
    return f"name both `{a}_column` and `{b}_column` (--{a}-column, --{b}-column)."


def _are_numbers(texts: list[str]) -> bool:
    return bool(texts) and all(map(str.isdecimal, texts))


def _folded(heading: str | None) -> str:
    return (heading or "").strip().casefold()
