"""Messages with their responses, from CSV and TSV files as spreadsheets save them."""

import contextlib
import csv
import itertools
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from keras_attnmem.data.given import as_text, rows_of
from keras_attnmem.data.lines import FilePath, line_error, read_lines
from keras_attnmem.errors import InputError

_SEPARATORS = ",\t;|"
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
    number, headings = next(rows, (1, []))
    names = [heading.strip().casefold() for heading in headings]
    wanted = (message_column or "message", response_column or "response")
    if len([name for name in names if name]) < 2:
        problem = f"the first row must be two headings or more, found {headings!r:.80}."
        raise line_error(path, number, f"{problem} If it is a title row, remove it.")
    found: dict[int, int] = {}
    for side, (name, given) in enumerate(
        zip(wanted, (message_column, response_column), strict=True)
    ):
        if name.strip().casefold() in names:
            found[side] = names.index(name.strip().casefold())
        elif given:
            raise line_error(path, number, f"no column is headed {given!r}. Found: {headings}")
    spare = (i for i, name in enumerate(names) if name and i not in found.values())
    columns = [found[side] if side in found else next(spare) for side in (0, 1)]

    exchanges = []
    for number, row in rows:
        if any(cell.strip() for cell in row[len(names) :]):
            problem = f"has {len(row)} cells under {len(names)} headings."
            raise line_error(
                path, number, f"{problem} Put a text that holds the separator in quotes."
            )
        cells = [*row, *[""] * len(names)]
        exchanges.append(Exchange(*(as_text("cell", cells[column]) for column in columns)))
    return _complete(exchanges, str(path))


def _rows(path: FilePath, encoding: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its first line."""
    lines = (line + "\n" for _, line in read_lines(path, encoding))
    start = list(itertools.islice(lines, _SNIFFED_LINES))
    separator = ","
    with contextlib.suppress(csv.Error, StopIteration):
        # The headings alone show the separator, while the texts may be full of commas.
        separator = (
            csv.Sniffer().sniff(next(filter(str.strip, start))[:2000], _SEPARATORS).delimiter
        )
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
    exchanges = []
    for index, row in enumerate(rows_of(data, argument)):
        if isinstance(row, str | os.PathLike):
            exchanges += read_table(row, *columns, encoding=encoding)
            continue
        try:
            if isinstance(row, Mapping) and {*Exchange._fields} <= row.keys():
                row = row["message"], row["response"]
            elif not isinstance(row, tuple | list) or len(row) != 2:
                raise ValueError(f"expected a message and a response, found {row!r:.60}.")
            exchanges.append(Exchange(*map(as_text, Exchange._fields, row)))
        except ValueError as error:
            raise InputError(f"{argument}[{index}]: {error}") from None
    return _complete(exchanges, f"`{argument}`")


def _complete(exchanges: list[Exchange], name: str) -> list[Exchange]:
    complete = [exchange for exchange in exchanges if all(exchange)]
    if not complete:
        raise InputError(f"There is no message with a response in {name}.")
    if skipped := len(exchanges) - len(complete):
        _log.warning("Skipped %d of the rows of %s, for an empty side.", skipped, name)
    return complete
