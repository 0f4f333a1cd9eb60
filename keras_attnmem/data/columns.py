"""Finding the two sides of a table's pairs among its columns."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from keras_attnmem.data.given import as_text
from keras_attnmem.data.lines import FilePath, line_error
from keras_attnmem.data.rows import Row, is_filled, is_json_lines, text_of

_log = logging.getLogger(__name__)

Columns = tuple[str | None, str | None]


class Sides(NamedTuple):
    """What a kind of table calls its two sides."""

    headings: tuple[tuple[str, ...], tuple[str, ...]]
    """Those known for each side, in order of preference. The first names the side's option."""
    without_headings: str
    """The options which say that a table has no headings."""

    @property
    def names(self) -> tuple[str, str]:
        return self.headings[0][0], self.headings[1][0]

    @property
    def name_both(self) -> str:
        """The advice where the columns would be a guess."""
        a, b = self.names
        return f"name both `{a}_column` and `{b}_column` (--{a}-column, --{b}-column)."

    def expected(self, *named: str | None) -> set[str]:
        """The known headings and those `named`, in lower case."""
        given = (name.strip().casefold() for name in named if name)
        return {*given, *self.headings[0], *self.headings[1]}

    def are_in(self, row: Row) -> bool:
        """Whether `row` has a known heading for each side."""
        return None not in _known(_names(row), self)


class Selection(NamedTuple):
    """The part of a table that holds its pairs."""

    rows: list[Row]
    columns: list[int]
    description: str

    def texts(self, path: FilePath) -> Iterator[tuple[str, str, str]]:
        """The two sides of each row, and its place."""
        for number, cells in self.rows:
            try:
                first, second = (
                    as_text("cell", text_of(cells[c])) if c < len(cells) else ""
                    for c in self.columns
                )
            except ValueError as error:
                raise line_error(path, number, str(error)) from None
            yield first, second, f"{path}, line {number}"


def select_by_headings(
    path: FilePath, rows: list[Row], sides: Sides, named: Columns, usual: Columns = (None, None)
) -> Selection:
    """The pairs of a table whose first row is its headings.

    Args:
        named: headings that it must have.
        usual: those for a side that `named` leaves open, unless it lacks them and has known ones.
    """
    columns = _columns(path, rows, sides, named, usual)
    _refuse_spills(path, rows)
    description = " and ".join(f"{str(rows[0].cells[c]).strip()!r:.80}" for c in columns)
    headings = _names(rows[0])  # Files that were joined repeat them.
    return Selection([row for row in rows[1:] if _names(row) != headings], columns, description)


def _names(row: Row) -> list[str]:
    return [str(cell or "").strip().casefold() for cell in row.cells]


def _known(names: list[str], sides: Sides) -> list[int | None]:
    """The column of each side, by its known headings."""
    return [next((names.index(h) for h in side if h in names), None) for side in sides.headings]


def _columns(
    path: FilePath, rows: list[Row], sides: Sides, named: Columns, usual: Columns
) -> list[int]:
    """The columns of the two sides."""
    first = rows[0] if rows else Row(1, [])
    names, headings = _names(first), [str(cell or "") for cell in first.cells]
    are_known = [sides.are_in(row) for row in rows[:5]]
    if sum(map(bool, names)) < 2 or (any(are_known) and not are_known[0]):
        problem = f"the first row must be two headings or more, found {headings!r:.80}."
        raise line_error(path, first.number, f"{problem} If it is a title row, remove it.")
    has_usual = all(name.strip().casefold() in names for name in usual if name)
    is_plain = {*sides.names} <= {*names} or (are_known[0] and sum(map(bool, names)) == 2)
    usual = (None, None) if is_plain and not has_usual else usual
    given = [name or other for name, other in zip(named, usual, strict=True)]
    try:
        columns = _find(names, given, sides, is_ordered=not is_json_lines(path))
    except ValueError as error:
        problem = f"{error} The headings are {headings!r:.200}."
        raise line_error(path, first.number, problem) from None
    if not (are_known[0] or any(given) or is_json_lines(path)):
        _log.warning(
            f"Reading {path} with its first row as headings: {headings[columns[0]]!r:.80}, then "
            f"{headings[columns[1]]!r:.80}. If that row is a pair, add {sides.without_headings}. "
            f"--{sides.names[0]}-column and --{sides.names[1]}-column name other columns."
        )
    for column in columns:
        if names.count(names[column]) > 1:
            _log.warning(f"Only the first column headed {headings[column]!r} of {path} is read.")
    return columns


def _find(names: list[str], given: list[str | None], sides: Sides, is_ordered: bool) -> list[int]:
    found: dict[int, int] = {}
    for side, (name, known) in enumerate(zip(given, _known(names, sides), strict=True)):
        if name and name.strip().casefold() not in names:
            raise ValueError(f"no column is headed {name!r}.")
        if name:
            found[side] = names.index(name.strip().casefold())
        elif known is not None:
            is_usual = {*sides.names} <= {*names} or any(given)
            if {*sides.headings[side][:2]} <= {*names} and not is_usual:  # `answer` and `response`.
                raise ValueError(sides.name_both)
            found[side] = known
    if len(found) == 2 and found[0] == found[1]:
        # `question` may be named as the responses' column, but `message` may not.
        unnamed = [side for side in found if not given[side]]
        if not unnamed or names[found[0]] in sides.names:
            raise ValueError(sides.name_both)
        del found[unnamed[0]]
    headed = [column for column, name in enumerate(names) if name]
    spare = [column for column in headed if column not in found.values()]
    if len(found) == 2 or (len(found) == 1 and len(spare) == 1):
        return [found[side] if side in found else spare[0] for side in (0, 1)]
    # The first two are taken only where nothing speaks against them.
    agrees = all(headed[side] == column for side, column in found.items())
    is_named = any(given) or any(names[column] in sides.names for column in found.values())
    starts_with_ids = len(headed) > 2 and names[headed[0]] in ("id", "#", "no", "no.", "nr", "nr.")
    if not (is_ordered and agrees) or is_named or starts_with_ids:
        raise ValueError(sides.name_both)
    return headed[:2]


def _refuse_spills(path: FilePath, rows: list[Row]) -> None:
    """A separator that is not in quotes pushes text past the last heading. A spreadsheet can have
    notes there, but it writes rows of one width."""
    width = len(rows[0].cells)
    if any(len(row.cells) != width for row in rows):
        width = max(i for i, cell in enumerate(rows[0].cells, 1) if is_filled(cell))
    for number, cells in rows:
        if any(map(is_filled, cells[width:])):
            problem = f"has {len(cells)} cells, and only the first {width} have headings."
            advice = "Put a text that holds the separator in quotes."
            raise line_error(path, number, f"{problem} {advice}")
