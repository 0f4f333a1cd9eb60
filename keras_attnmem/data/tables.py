"""Messages with their responses, from tables as people keep them."""

import logging
import re
import textwrap
from typing import Any, NamedTuple

from keras_attnmem import checks
from keras_attnmem.data.given import as_text, collect, fields_of
from keras_attnmem.data.lines import FilePath, line_error
from keras_attnmem.data.rows import Row, is_filled, is_json_lines, read_rows, text_of
from keras_attnmem.errors import InputError

_HEADINGS = (
    ("message", "question", "messages", "questions"),
    ("response", "answer", "responses", "answers"),
)
"""Those known for each side, in order of preference."""
_NAME_BOTH = (
    "name both `message_column` and `response_column` (--message-column, --response-column)."
)
_log = logging.getLogger(__name__)

Columns = tuple[str | None, str | None]


class Exchange(NamedTuple):
    """A message and the response to it."""

    message: str
    response: str


class Layout(NamedTuple):
    """How a table is to be read."""

    columns: Columns = (None, None)
    """The headings of the messages and of the responses, which it must have."""
    usual_columns: Columns = (None, None)
    """Those for a side that `columns` leaves open, unless it lacks them and has known ones."""
    has_headings: bool = True
    keeps_empty: bool = False
    """Whether a message without a response is kept."""


def read_table(
    path: FilePath,
    message_column: str | None = None,
    response_column: str | None = None,
    *,
    encoding: str = "utf-8",
    headings: str = "first-row",
    empty_responses: str = "skip",
) -> list[Exchange]:
    """The exchanges in a CSV, TSV, `.xlsx` or JSON Lines file.

    They are in the columns headed `message` or `question`, and `response` or `answer`, in any case
    and number; or else in the first two, unless others are named.

    Args:
        headings: `"none"` if the first row is an exchange too.
        empty_responses: `"decline"` keeps a message without a response. Otherwise rows with an
            empty side are skipped, with a warning.
    """
    layout = Layout(
        columns=(message_column, response_column),
        has_headings=checks.choice("headings", headings, ("first-row", "none")) != "none",
        keeps_empty=checks.choice("empty_responses", empty_responses, ("skip", "decline"))
        != "skip",
    )
    return as_exchanges(path, layout, encoding)


def as_exchanges(
    data: Any, layout: Layout, encoding: str = "utf-8", argument: str = "data"
) -> list[Exchange]:
    """The exchanges in tables, a list of pairs or dicts, or a `tf.data.Dataset`."""

    def parse(row: Any) -> tuple[str | None, Exchange]:
        message, response = fields_of(row, Exchange._fields)
        response = "" if response is None and layout.keeps_empty else response
        return None, Exchange(as_text("message", message), as_text("response", response))

    found = collect(data, argument, parse, lambda path: _read(path, layout, encoding))
    placed = [(place or f"{argument}[{i}]", pair) for i, (place, pair) in enumerate(found)]
    placed = _complete(placed, f"`{argument}`", layout)
    _warn_of_conflicts(placed)
    return [pair for _, pair in placed]


def _read(path: FilePath, layout: Layout, encoding: str) -> list[tuple[Any, Exchange]]:
    """The exchanges of a file, each with its place."""
    named = [name.strip().casefold() for name in (*layout.columns, *layout.usual_columns) if name]
    expected = {*named, *_HEADINGS[0], *_HEADINGS[1]}
    rows = read_rows(path, encoding, expected if layout.has_headings else None)
    if layout.has_headings or is_json_lines(path):
        headings = _names(rows[0]) if rows else []
        columns = _columns(path, rows, layout)
        source = " and ".join(repr(str(rows[0].cells[column]).strip()) for column in columns)
        _refuse_spills(path, rows)
        rows = [row for row in rows[1:] if _names(row) != headings]  # Files that were joined.
    else:
        if any(layout.columns):
            raise InputError("A table without `headings` has no column to name. Omit the names.")
        columns, source = [0, 1], "the first two columns"
        for number, cells in rows:
            if any(map(is_filled, cells[2:])):
                raise line_error(path, number, "has over two cells. Give the table headings.")
    placed = []
    for number, cells in rows:
        try:
            sides = [as_text("cell", text_of(cells[c])) if c < len(cells) else "" for c in columns]
        except ValueError as error:
            raise line_error(path, number, str(error)) from None
        placed.append((f"{path}, line {number}", Exchange(*sides)))
    placed = _complete(placed, str(path), layout)
    first = " → ".join(repr(textwrap.shorten(x, 100, placeholder="…")) for x in placed[0][1])
    _log.info(f"Pairs read from {source} of {path}: {len(placed):,}. The first: {first}")
    return placed


def _names(row: Row) -> list[str]:
    return [str(cell or "").strip().casefold() for cell in row.cells]


def _known(names: list[str]) -> list[int | None]:
    """The column of each side, by its known headings."""
    return [next((names.index(h) for h in side if h in names), None) for side in _HEADINGS]


def _columns(path: FilePath, rows: list[Row], layout: Layout) -> list[int]:
    """The columns of the messages and of the responses."""
    first = rows[0] if rows else Row(1, [])
    names, headings = _names(first), [str(cell or "") for cell in first.cells]
    are_known = [None not in _known(_names(row)) for row in rows[:5]]
    if sum(map(bool, names)) < 2 or (any(are_known) and not are_known[0]):
        problem = f"the first row must be two headings or more, found {headings!r:.80}."
        raise line_error(path, first.number, f"{problem} If it is a title row, remove it.")
    has_usual = all(name.strip().casefold() in names for name in layout.usual_columns if name)
    is_plain = {*Exchange._fields} <= {*names} or (are_known[0] and sum(map(bool, names)) == 2)
    usual = (None, None) if is_plain and not has_usual else layout.usual_columns
    given = [name or other for name, other in zip(layout.columns, usual, strict=True)]
    try:
        columns = _find(names, given, is_ordered=not is_json_lines(path))
    except ValueError as error:
        problem = f"{error} The headings are {headings!r:.200}."
        raise line_error(path, first.number, problem) from None
    if not (are_known[0] or any(given) or is_json_lines(path)):
        _log.warning(
            f"Reading {path} with its first row as headings: {headings[columns[0]]!r:.80}, then "
            f"{headings[columns[1]]!r:.80}. If that row is a pair, add --headings none. "
            "--message-column and --response-column name other columns."
        )
    for column in columns:
        if names.count(names[column]) > 1:
            _log.warning(f"Only the first column headed {headings[column]!r} of {path} is read.")
    return columns


def _find(names: list[str], given: list[str | None], is_ordered: bool) -> list[int]:
    found: dict[int, int] = {}
    for side, (name, known) in enumerate(zip(given, _known(names), strict=True)):
        if name and name.strip().casefold() not in names:
            raise ValueError(f"no column is headed {name!r}.")
        if name:
            found[side] = names.index(name.strip().casefold())
        elif known is not None:
            is_usual = {*Exchange._fields} <= {*names} or any(given)
            if {*_HEADINGS[side][:2]} <= {*names} and not is_usual:  # Both `answer` and `response`.
                raise ValueError(_NAME_BOTH)
            found[side] = known
    if len(found) == 2 and found[0] == found[1]:
        # `question` may be named as the responses' column, but `message` may not.
        unnamed = [side for side in found if not given[side]]
        if not unnamed or names[found[0]] in Exchange._fields:
            raise ValueError(_NAME_BOTH)
        del found[unnamed[0]]
    headed = [column for column, name in enumerate(names) if name]
    spare = [column for column in headed if column not in found.values()]
    if len(found) == 2 or (len(found) == 1 and len(spare) == 1):
        return [found[side] if side in found else spare[0] for side in (0, 1)]
    # The first two are taken only where nothing speaks against them.
    agrees = all(headed[side] == column for side, column in found.items())
    is_named = any(given) or any(names[column] in Exchange._fields for column in found.values())
    starts_with_ids = len(headed) > 2 and names[headed[0]] in ("id", "#", "no", "no.", "nr", "nr.")
    if not (is_ordered and agrees) or is_named or starts_with_ids:
        raise ValueError(_NAME_BOTH)
    return headed[:2]


def _refuse_spills(path: FilePath, rows: list[Row]) -> None:
    """A separator that is not in quotes pushes text past the last heading. A spreadsheet can have
    notes there, but it writes rows of one width."""
    if not rows:
        return
    width = len(rows[0].cells)
    if any(len(row.cells) != width for row in rows):
        width = max(i for i, cell in enumerate(rows[0].cells, 1) if is_filled(cell))
    for number, cells in rows:
        if any(map(is_filled, cells[width:])):
            problem = f"has {len(cells)} cells, and only the first {width} have headings."
            raise line_error(
                path, number, f"{problem} Put a text that holds the separator in quotes."
            )


def _complete(
    placed: list[tuple[str, Exchange]], name: str, layout: Layout
) -> list[tuple[str, Exchange]]:
    kept = [
        (at, pair) for at, pair in placed if pair.message and (pair.response or layout.keeps_empty)
    ]
    if not kept:
        raise InputError(f"There is no message with a response in {name}.")
    if skipped := len(placed) - len(kept):
        lacks_response = not layout.keeps_empty and any(not pair.response for _, pair in placed)
        advice = " If nothing should answer such messages, add --empty-responses decline."
        _log.warning(
            f"Skipped {skipped} of the rows of {name}, for an empty side."
            + (advice if lacks_response else "")
        )
    return kept


def _warn_of_conflicts(placed: list[tuple[str, Exchange]]) -> None:
    first: dict[str, tuple[str, str]] = {}
    conflicts = []
    for place, (message, response) in placed:
        words = re.sub(r"(\s|[?!’'\"]|[.,](?!\d))+", " ", message.casefold()).strip() or message
        earlier, said = first.setdefault(words, (place, response))
        if said != response:
            conflicts.append(f"{message!r:.80} has two responses, at {earlier} and at {place}.")
    if conflicts:
        more = f" So have {len(conflicts) - 3:,} more." if len(conflicts) > 3 else ""
        _log.warning(" ".join(conflicts[:3]) + more)
