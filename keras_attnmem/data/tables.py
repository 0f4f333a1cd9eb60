"""Messages with their responses, from tables as people keep them."""

import logging
import re
from typing import Any, NamedTuple

from keras_attnmem import checks
from keras_attnmem.data.columns import Columns, Layout
from keras_attnmem.data.given import as_text, collect, fields_of
from keras_attnmem.data.lines import JSON_LINES, FilePath, format_of
from keras_attnmem.data.rows import separator_of_headings
from keras_attnmem.data.summary import log_reading
from keras_attnmem.data.table_file import read_table_columns
from keras_attnmem.errors import InputError

_LAYOUT = Layout(
    known=(
        ("message", "question", "messages", "questions"),
        ("response", "answer", "responses", "answers"),
    ),
    without_headings="--headings none",
    max_width=2,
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


class Reading(NamedTuple):
    """How a table is to be read."""

    columns: Columns = ()
    usual_columns: Columns = ()
    """`named` and `usual` of a `Layout`."""
    has_headings: bool = True
    keeps_empty: bool = False
    """Whether a message without a response is kept."""
    needs_responses: bool = True
    """If not, the table may lack their column."""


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
    reading = Reading(columns, has_headings=has_headings, keeps_empty=keeps_empty)
    return as_exchanges(path, reading, encoding)


def as_exchanges(
    data: Any, reading: Reading, encoding: str = "utf-8", argument: str = "data"
) -> list[Exchange]:
    """The exchanges in tables, a list of pairs or dicts, or a `tf.data.Dataset`."""

    def parse(row: Any) -> tuple[str | None, Exchange]:
        message, response = fields_of(row, Exchange._fields)
        response = "" if response is None and reading.keeps_empty else response
        return None, Exchange(as_text("message", message), as_text("response", response))

    found = collect(data, argument, parse, lambda path: _read(path, reading, encoding))
    placed = [(place or f"{argument}[{i}]", pair) for i, (place, pair) in enumerate(found)]
    are_files = all(place for place, _ in found)
    placed = _complete(placed, f"`{argument}`", reading.keeps_empty or are_files)
    _warn_of_conflicts(placed)
    return [pair for _, pair in placed]


def is_list_of_messages(lines: list[str], reading: Reading) -> bool:
    """Whether `lines` show neither tabs nor headings."""
    layout = _LAYOUT._replace(usual=reading.usual_columns)
    if "\t" in lines[0] or lines[0].strip().casefold() in layout.known[0]:
        return False
    return not separator_of_headings(lines, layout.are_headings)


def _read(path: FilePath, reading: Reading, encoding: str) -> list[tuple[Any, Exchange]]:
    """The exchanges of a file, each with its place."""
    layout = _LAYOUT._replace(
        named=reading.columns, usual=reading.usual_columns, needs_last=reading.needs_responses
    )
    if not reading.has_headings and format_of(path) not in JSON_LINES:
        if any(reading.columns):
            raise InputError("A table without `headings` has no column to name. Omit the names.")
        layout = layout._replace(numbers=(0, 1))
    table = read_table_columns(path, encoding, layout)
    placed = [(f"{path}, line {number}", Exchange(*texts)) for number, texts in table.rows]
    # Among mistakes, no response is expected where the message should have been declined.
    placed = _complete(placed, str(path), reading.keeps_empty or table.is_mistakes)
    log_reading(_log, "Pairs", table.description, len(placed), *placed[0][1])
    return placed


def _complete(placed: _Placed, name: str, keeps_empty: bool) -> _Placed:
    kept = [(at, pair) for at, pair in placed if pair.message and (pair.response or keeps_empty)]
    if not kept:
        raise InputError(f"There is no message with a response in {name}.")
    if skipped := len(placed) - len(kept):
        lacks_response = not keeps_empty and any(not pair.response for _, pair in placed)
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
