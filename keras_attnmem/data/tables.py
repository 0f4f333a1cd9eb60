"""Messages with their responses, from CSV and TSV files as spreadsheets save them."""

import contextlib
import csv
import itertools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from keras_attnmem.data.given import as_text, collect, fields_of
from keras_attnmem.data.lines import FilePath, line_error, read_lines
from keras_attnmem.errors import InputError

_SEPARATORS = "\t;|,"
_SNIFFED_LINES = 50
_log = logging.getLogger(__name__)


class Exchange(NamedTuple):
    """A message and the response to it."""

    message: str
    response: str


Columns = tuple[str | None, str | None]
"""The headings of the messages and of the responses, where they are not the usual ones."""


def read_table(
    path: FilePath,
    message_column: str | None = None,
    response_column: str | None = None,
    *,
    encoding: str = "utf-8",
) -> list[Exchange]:
    """The exchanges in a table whose first row is its headings.

    They are in the columns headed `message` and `response` (in any case), or else in the first
    two, unless others are named. Rows with an empty side are skipped, with a warning.
    """
    rows = _rows(path, encoding)
    start = list(itertools.islice(rows, 5))
    number, headings = start[0] if start else (1, [])
    usual = [{*Exchange._fields} <= {cell.strip().casefold() for cell in row} for _, row in start]
    if sum(map(bool, headings)) < 2 or (any(usual) and not usual[0]):
        problem = f"the first row must be two headings or more, found {headings!r:.80}."
        raise line_error(path, number, f"{problem} If it is a title row, remove it.")
    try:
        columns = _find(headings, (message_column, response_column))
    except ValueError as error:
        raise line_error(path, number, f"{error} The headings are {headings!r:.200}.") from None
    if not (usual[0] or message_column or response_column):
        names = (headings[column] for column in columns)
        _log.warning("Reading %s with its first row as headings: %r, then %r.", path, *names)

    exchanges = []
    for number, row in itertools.chain(start[1:], rows):
        if any(cell.strip() for cell in row[len(headings) :]):
            problem = f"has {len(row)} cells under {len(headings)} headings."
            raise line_error(
                path, number, f"{problem} Put a text that holds the separator in quotes."
            )
        cells = [*row, *[""] * len(headings)]
        exchanges.append(Exchange(*(as_text("cell", cells[column]) for column in columns)))
    return _complete(exchanges, str(path))


def _find(headings: list[str], given: Columns) -> list[int]:
    names = [heading.strip().casefold() for heading in headings]
    found: dict[int, int] = {}
    for side, (name, default) in enumerate(zip(given, Exchange._fields, strict=True)):
        if (wanted := (name or default).strip().casefold()) in names:
            found[side] = names.index(wanted)
        elif name:
            raise ValueError(f"no column is headed {name!r}.")
    spare = [i for i, name in enumerate(names) if name and i not in found.values()]
    is_clear = len(spare) == 1 if len(found) == 1 else len({*found.values(), *spare[:2]}) > 1
    if not is_clear or (len(found) == 2 and found[0] == found[1]):
        raise ValueError("name both `message_column` and `response_column`.")
    return [found[side] if side in found else spare.pop(0) for side in (0, 1)]


def _rows(path: FilePath, encoding: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its first line."""
    lines = (
        "\n" if number == 1 and line[:-1] == "sep=" else line + "\n"  # Excel's hint is not needed.
        for number, line in read_lines(path, encoding)
    )
    start = list(itertools.islice(lines, _SNIFFED_LINES))
    # The headings alone show the separator, while the texts may be full of commas.
    sniffer, separator = csv.Sniffer(), ","
    sniffer.preferred = list(_SEPARATORS)
    with contextlib.suppress(csv.Error, StopIteration):
        separator = sniffer.sniff(next(filter(str.strip, start))[:2000], _SEPARATORS).delimiter
    reader = csv.reader(itertools.chain(start, lines), delimiter=separator, strict=True)
    number = 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise line_error(
            path, number, f"is not CSV ({error}). Check its quotation marks."
        ) from None


def as_exchanges(
    data: Any, columns: Columns, encoding: str = "utf-8", argument: str = "data"
) -> list[Exchange]:
    """The exchanges in tables, a list of pairs or dicts, or a `tf.data.Dataset`."""
    exchanges = collect(
        data,
        argument,
        lambda row: Exchange(*map(as_text, Exchange._fields, fields_of(row, Exchange._fields))),
        lambda path: read_table(path, *columns, encoding=encoding),
    )
    return _complete(exchanges, f"`{argument}`")


def _complete(exchanges: list[Exchange], name: str) -> list[Exchange]:
    complete = [exchange for exchange in exchanges if all(exchange)]
    if not complete:
        raise InputError(f"There is no message with a response in {name}.")
    if skipped := len(exchanges) - len(complete):
        _log.warning("Skipped %d of the rows of %s, for an empty side.", skipped, name)
    return complete
