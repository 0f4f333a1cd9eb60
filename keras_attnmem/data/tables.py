"""Messages with their responses, from tables as people keep them."""

import logging
import re
from typing import Any, NamedTuple

from keras_attnmem import checks
from keras_attnmem.data.columns import Columns, Selection, Sides, select_by_headings
from keras_attnmem.data.given import as_text, collect, fields_of
from keras_attnmem.data.lines import FilePath, line_error
from keras_attnmem.data.rows import is_filled, is_json_lines, read_rows
from keras_attnmem.data.summary import log_reading
from keras_attnmem.errors import InputError

_SIDES = Sides(
    headings=(
        ("message", "question", "messages", "questions"),
        ("response", "answer", "responses", "answers"),
    ),
    without_headings="--headings none",
)
_log = logging.getLogger(__name__)


class Exchange(NamedTuple):
    """A message and the response to it: one sample for a `Responder`.

    Args:
        message: What a user writes.
        response: The right response, or an empty string for an out-of-scope message.
    """

    message: str
    response: str


_Placed = list[tuple[str, Exchange]]
"""Exchanges, each after the place where it was read."""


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
    r"""Reads messages and their responses from a CSV, TSV, `.xlsx` or JSON Lines file.

    They are in the columns headed `message` or `question`, and `response` or `answer`, in any case
    and number; or else in the first two, unless others are named.

    Args:
        path: The file, whose suffix tells its format. A text file may be compressed as `.gz`,
            `.bz2` or `.xz`, or be a zip of one file.
        message_column: Heading of the messages. Defaults to `None`, which finds it as above.
        response_column: Heading of the responses. Defaults to `None`, which finds it as above.
        encoding: Text encoding of the file. Defaults to `"utf-8"`.
        headings: `"first-row"`, or `"none"` if the first row is an exchange too. Defaults to
            `"first-row"`.
        empty_responses: `"decline"` keeps a message without a response, as one that is out of
            scope. `"skip"` drops it with a warning, like a row without a message. Defaults to
            `"skip"`.

    Returns:
        A list of `Exchange`s, in the order of the rows.

    Raises:
        InputError: If the file is malformed, its columns are ambiguous, or it holds no exchange.

    Example:

        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "faq.csv")
        ...     _ = path.write_text("question,answer\nWhen do you open?,At nine.\n")
        ...     keras_attnmem.data.read_table(path)
        [Exchange(message='When do you open?', response='At nine.')]
    """
    has_headings = checks.choice("headings", headings, ("first-row", "none")) == "first-row"
    keeps_empty = checks.choice("empty_responses", empty_responses, ("skip", "decline")) != "skip"
    columns = message_column, response_column
    layout = Layout(columns, has_headings=has_headings, keeps_empty=keeps_empty)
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
    expected = _SIDES.expected(*layout.columns, *layout.usual_columns)
    rows = read_rows(path, encoding, expected if layout.has_headings else None)
    if layout.has_headings or is_json_lines(path):
        selection = select_by_headings(path, rows, _SIDES, layout.columns, layout.usual_columns)
    else:
        if any(layout.columns):
            raise InputError("A table without `headings` has no column to name. Omit the names.")
        for number, cells in rows:
            if any(map(is_filled, cells[2:])):
                raise line_error(path, number, "has over two cells. Give the table headings.")
        selection = Selection(rows, [0, 1], "the first two columns")
    placed = [(place, Exchange(*sides)) for *sides, place in selection.texts(path)]
    placed = _complete(placed, str(path), layout)
    log_reading(_log, "Pairs", f"{selection.description} of {path}", len(placed), *placed[0][1])
    return placed


def _complete(placed: _Placed, name: str, layout: Layout) -> _Placed:
    kept = [
        (at, pair) for at, pair in placed if pair.message and (pair.response or layout.keeps_empty)
    ]
    if not kept:
        raise InputError(f"There is no message with a response in {name}.")
    if skipped := len(placed) - len(kept):
        lacks_response = not layout.keeps_empty and any(not pair.response for _, pair in placed)
        advice = " If those are out-of-scope messages, add --empty-responses decline."
        problem = f"Skipped {skipped} of the rows of {name}, for an empty side."
        _log.warning(problem + advice if lacks_response else problem)
    return kept


def _warn_of_conflicts(placed: _Placed) -> None:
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
